//! `lifecycle.ignoreChanges`: the provider is told that the user wants what is already there.

use crate::{
    schema::{Block, Shape},
    status::{Problem, ProblemReason},
    value::{Path, Step, Value},
};

/// The entry that ignores every field.
const ALL: &str = "*";

#[derive(Clone, Debug, Default)]
pub struct Ignored {
    all: bool,
    /// Wire paths.
    paths: Vec<Path>,
}

impl Ignored {
    /// Some of the problems may be only warnings.
    pub fn parse(block: &Block, entries: &[String]) -> (Self, Vec<Problem>) {
        let (mut ignored, mut problems) = (Self::default(), Vec::new());
        for (index, entry) in entries.iter().enumerate() {
            let field = format!("spec.lifecycle.ignoreChanges[{index}]");
            match entry.parse::<Path>().map(|path| block.wire_path(&path)) {
                _ if entry == ALL => ignored.all = true,
                Ok(Ok((_, fields))) if fields.iter().any(|field| field.is_computed_only()) => {}
                Ok(Ok((path, _))) => {
                    problems.extend(set_on_the_way(block, &path).map(|set| inside_set(field, &set)));
                    ignored.paths.push(path);
                }
                Ok(Err(missing)) => {
                    let problem = Problem::at(
                        ProblemReason::UnknownField,
                        field,
                        format!("forProvider has no field {}", missing.path),
                    );
                    problems.push(problem.did_you_mean(missing.suggestion.as_deref()));
                }
                Err(error) => problems.push(Problem::at(ProblemReason::InvalidValue, field, error)),
            }
        }
        (ignored, problems)
    }

    pub fn in_config(&self, block: &Block, prior: &Value, config: Value) -> Value {
        if !self.all && self.paths.is_empty() {
            config
        } else {
            self.in_plan(&block.without_computed_only(prior.clone()), config)
        }
    }

    /// The plugin SDK may plan a change to an ignored field all the same.
    pub fn in_plan(&self, prior: &Value, mut planned: Value) -> Value {
        if self.all {
            return prior.clone();
        }
        for path in &self.paths {
            copy(prior, &mut planned, path);
        }
        planned
    }
}

/// The manifest's path of the first set that a wire path leads into. A single block is none, however it is held.
fn set_on_the_way(block: &Block, path: &Path) -> Option<Path> {
    let mut field = block.by_name(path.first()?.text()?)?;
    let mut shape = &field.shape;
    for (at, step) in path.iter().enumerate().skip(1) {
        shape = match shape {
            Shape::Set(_) if !field.is_wrapped() => return Some(block.view_path(&path[..at])),
            Shape::Object(inside) => {
                field = inside.by_name(step.text()?)?;
                &field.shape
            }
            other => other.element(step)?,
        };
    }
    None
}

fn inside_set(field: String, set: &Path) -> Problem {
    let complaint = format!("{set} is a set, whose items have no order, so nothing is ignored once it has several");
    Problem::at(ProblemReason::InvalidValue, field, complaint)
        .hint(format!("List {set} to ignore all of it."))
        .warning()
}

fn copy(prior: &Value, into: &mut Value, path: &Path) -> Option<()> {
    let has_several = |side: &Value, end| matches!(side.at(&path[..end]), Some(Value::Set(items)) if items.len() > 1);
    let crosses_set = (0..path.len()).any(|end| has_several(prior, end) || has_several(into, end));
    match path.split_last()? {
        _ if crosses_set => {}
        (Step::Key(key), map) => {
            match (prior.at(map)?.entries().and_then(|entries| entries.get(key)), into.at_mut(map)?) {
                (Some(kept), map @ Value::Null) => *map = Value::Map([(key.clone(), kept.clone())].into()),
                (Some(kept), map) => drop(map.entries_mut()?.insert(key.clone(), kept.clone())),
                (None, map) => drop(map.entries_mut()?.remove(key)),
            }
        }
        _ => *into.at_mut(path)? = prior.at(path)?.clone(),
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::schema::fixtures::{pool, wire};

    #[test]
    fn ignored_paths_take_the_prior_value() {
        let prior = wire(
            json!({"arn": "x", "name": "old", "labels": {"a": "1"}, "node_config": [{"image": "i", "serial": "s"}]}),
        );
        for (entry, config, expected) in [
            ("name", json!({"name": "new"}), json!({"name": "old"})),
            ("arn", json!({}), json!({})),
            (r#"labels["a"]"#, json!({"labels": {"a": "2", "b": "2"}}), json!({"labels": {"a": "1", "b": "2"}})),
            ("labels.a", json!({}), json!({"labels": {"a": "1"}})),
            (r#"labels["b"]"#, json!({"labels": {"b": "2"}}), json!({"labels": {}})),
            (r#"labels["b"]"#, json!({}), json!({})),
            ("nodeConfig.image", json!({"node_config": [{"image": "j"}]}), json!({"node_config": [{"image": "i"}]})),
            ("nodeConfig.image", json!({}), json!({})),
            ("*", json!({"zone": "z"}), json!({"name": "old", "labels": {"a": "1"}, "node_config": [{"image": "i"}]})),
        ] {
            let (ignored, problems) = Ignored::parse(&pool().block, &[entry.to_owned()]);
            assert_eq!(
                (ignored.in_config(&pool().block, &prior, wire(config)), problems),
                (wire(expected), vec![]),
                "{entry}"
            );
        }
    }

    #[test]
    fn a_path_into_a_set_gets_a_warning_and_takes_no_other_items_value() {
        let entries = ["rule", "nodeConfig.tags[0]", "rule[0]", "rule[0].note"].map(String::from);
        let (_, problems) = Ignored::parse(&pool().block, &entries);
        let found = Vec::from_iter(problems.iter().map(|problem| (problem.field.as_str(), problem.is_error())));
        assert_eq!(found, [("spec.lifecycle.ignoreChanges[2]", false), ("spec.lifecycle.ignoreChanges[3]", false)]);

        let prior = wire(json!({"rule": [{"from_port": 1, "note": "a"}, {"from_port": 2, "note": "b"}]}));
        let config = wire(json!({"rule": [{"from_port": 2, "note": "b"}]}));
        let (ignored, _) = Ignored::parse(&pool().block, &entries[3..]);
        assert_eq!(ignored.in_config(&pool().block, &prior, config.clone()), config);
    }

    #[test]
    fn a_path_that_the_schema_lacks_is_a_problem() {
        let (_, problems) = Ignored::parse(&pool().block, &["name".into(), "lables".into()]);
        assert_eq!(
            problems[0].message,
            "spec.lifecycle.ignoreChanges[1]: forProvider has no field lables; did you mean labels?"
        );
    }
}
