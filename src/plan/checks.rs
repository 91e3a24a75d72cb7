//! The contract that a provider's plan and its result must keep.

use super::proposed::objects;
use crate::{
    schema::{Block, Field, Shape},
    status::Breach,
    value::{Path, Step, Value},
};

/// Where the contract was broken, as a wire path, and how. It never quotes a value.
#[derive(Debug, PartialEq)]
pub struct Violation(pub Path, pub Breach);

/// A plan may fill in computed attributes and keep prior values, and must otherwise follow the configuration.
pub fn plan_violations(block: &Block, prior: &Value, config: &Value, planned: &Value) -> Vec<Violation> {
    let mut found = Vec::new();
    check_object(block, [prior, config, planned], &Path::default(), &mut found);
    found
}

fn check_object(block: &Block, sides: [&Value; 3], path: &Path, found: &mut Vec<Violation>) {
    let [_, config, planned] = sides;
    if config.entries().is_none() || planned.entries().is_none() {
        return found.extend((config != planned).then(|| Violation(path.clone(), Breach::ObjectNotPlanned)));
    }
    for field in block.fields() {
        let sides = sides.map(|side| side.get(&field.name));
        if !is_allowed(field, sides) {
            check_inside(field, sides, &path.child(&field.name), found);
        }
    }
}

fn is_allowed(field: &Field, [prior, config, planned]: [&Value; 3]) -> bool {
    let keeps_prior = planned == prior && !prior.is_null() && !config.is_null();
    if field.write_only {
        planned.is_null()
    } else {
        planned == config || (!field.is_block() && (keeps_prior || (field.computed && config.is_null())))
    }
}

fn check_inside(field: &Field, sides: [&Value; 3], path: &Path, found: &mut Vec<Violation>) {
    let [prior, config, planned] = sides;
    match (field.nested(), &field.shape, config, planned) {
        _ if field.write_only => found.push(Violation(path.clone(), Breach::WriteOnlyPlanned)),
        (Some(inside), Shape::Object(_), ..) => check_object(inside, sides, path, found),
        (Some(inside), _, Value::List(configs), Value::List(plans)) if configs.len() == plans.len() => {
            let priors = objects(field, prior);
            for (index, (config, planned)) in configs.iter().zip(plans).enumerate() {
                let prior = priors.get(index).copied().unwrap_or(&Value::Null);
                check_object(inside, [prior, config, planned], &path.join(Step::Index(index)), found);
            }
        }
        (Some(inside), _, Value::Map(configs), Value::Map(plans)) if configs.keys().eq(plans.keys()) => {
            configs.keys().for_each(|key| {
                check_object(inside, sides.map(|side| side.get(key)), &path.join(Step::Key(key.clone())), found)
            });
        }
        // Items of a set cannot be paired.
        (Some(_), _, Value::Set(configs), Value::Set(plans))
            if field.is_block() || configs.len() == plans.len() || !config.is_known() => {}
        _ => found.push(Violation(path.clone(), Breach::PlanDiffers)),
    }
}

/// A result may fill in unknowns, and must otherwise be what was planned.
pub fn result_violations(planned: &Value, result: &Value) -> Vec<Violation> {
    let inside: Vec<(Step, &Value, &Value)> = match (planned.bare(), result.bare()) {
        (Value::Unknown, _) => return Vec::new(),
        (planned, result) if planned == result => return Vec::new(),
        (Value::List(plans), Value::List(results)) if plans.len() == results.len() => plans
            .iter()
            .zip(results)
            .enumerate()
            .map(|(index, (planned, result))| (Step::Index(index), planned, result))
            .collect(),
        (Value::Map(plans) | Value::Object(plans), Value::Map(results) | Value::Object(results))
            if plans.keys().eq(results.keys()) =>
        {
            plans
                .iter()
                .zip(results.values())
                .map(|((key, planned), result)| (Step::Name(key.clone()), planned, result))
                .collect()
        }
        (Value::Set(plans), Value::Set(results)) if results.len() <= plans.len() && sets_agree(plans, results) => {
            return Vec::new();
        }
        _ => return vec![Violation(Path::default(), Breach::ResultDiffers)],
    };
    let under = |(step, planned, result): (Step, _, _)| {
        result_violations(planned, result)
            .into_iter()
            .map(move |Violation(path, how)| Violation(Path([step.clone()].into_iter().chain(path.0).collect()), how))
    };
    inside.into_iter().flat_map(under).collect()
}

fn sets_agree(plans: &[Value], results: &[Value]) -> bool {
    let fits = |planned, result| result_violations(planned, result).is_empty();
    plans.iter().all(|planned| results.iter().any(|result| fits(planned, result)))
        && results.iter().all(|result| plans.iter().any(|planned| fits(planned, result)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::schema::fixtures::{pool, wire};

    fn places(violations: Vec<Violation>) -> String {
        violations.iter().map(|violation| violation.0.to_string()).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_plan_follows_the_config() {
        let prior = wire(json!({"name": "OLD"}));
        for (config, planned, broken) in [
            (json!({"name": "a"}), json!({"name": "a", "zone": "?", "arn": "x"}), ""),
            (json!({"name": "old"}), json!({"name": "OLD"}), ""),
            (json!({"name": "a"}), json!({"name": "b", "description": "d"}), "description name"),
            (json!({"token_wo": "t"}), json!({}), ""),
            (json!({"token_wo": "t"}), json!({"token_wo": "t"}), "token_wo"),
            (
                json!({"node_config": [{"image": "i"}]}),
                json!({"node_config": [{"image": "j", "serial": "?"}]}),
                "node_config[0].image",
            ),
            (json!({"node_config": [{}]}), json!({}), "node_config"),
            (json!({"network": {"cidr": "c"}}), json!({"network": {"cidr": "c", "gateway": "?"}}), ""),
            (json!({"network": {"cidr": "c"}}), json!({}), "network"),
            (json!({"rule": [{"from_port": 1}]}), json!({"rule": [{"from_port": 1, "rule_id": "?"}]}), ""),
        ] {
            assert_eq!(
                places(plan_violations(&pool().block, &prior, &wire(config), &wire(planned.clone()))),
                broken,
                "{planned}"
            );
        }
    }

    #[test]
    fn a_result_keeps_what_was_planned() {
        for (planned, result, broken) in [
            (json!({"name": "a", "arn": "?"}), json!({"name": "a", "arn": "x"}), ""),
            (json!({"name": "a", "labels": {"k": "v"}}), json!({"name": "b", "labels": {}}), "labels name"),
            (json!({"rule": [{"rule_id": "?"}, {"rule_id": "?"}]}), json!({"rule": [{"rule_id": "x"}]}), ""),
            (json!({"rule": [{"rule_id": "?"}]}), json!({"rule": [{"rule_id": "x"}, {"rule_id": "y"}]}), "rule"),
        ] {
            assert_eq!(places(result_violations(&wire(planned), &wire(result.clone()))), broken, "{result}");
        }
    }
}
