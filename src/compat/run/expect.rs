//! What a step expects, and how a plan, its problems and an object compare with that. Each mismatch is a sentence.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::{Map, Value as Json};

use super::scenario::text;
use crate::{
    schema::{Block, Shape},
    status::{Action, FOR_PROVIDER, PlanSummary, Problem, ProblemReason, clipped},
    value::{Path, Step, Value},
};

const MAX_SHOWN: usize = 200;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase", expecting = "an object, with keys such as action")]
pub struct Expect {
    pub action: Option<Action>,
    pub fields: Option<BTreeSet<String>>,
    pub problems: Vec<ExpectedProblem>,
    pub at_provider: Map<String, Json>,
    pub settles: Option<bool>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an object, with reason, field or message")]
pub struct ExpectedProblem {
    pub reason: Option<ProblemReason>,
    field: Option<String>,
    #[serde(deserialize_with = "text")]
    message: Option<String>,
}

impl ExpectedProblem {
    fn fits(&self, problem: &Problem) -> bool {
        let is_field = |field: &String| *field == problem.field || format!("{FOR_PROVIDER}.{field}") == problem.field;
        self.reason.is_none_or(|reason| reason == problem.reason)
            && self.field.as_ref().is_none_or(is_field)
            && self.message.as_ref().is_none_or(|part| problem.message.contains(part))
    }

    fn describe(&self) -> String {
        let reason = self.reason.map_or("an error".to_owned(), |reason| format!("{reason:?}"));
        let field = self.field.as_ref().map(|field| format!(" at {field}")).unwrap_or_default();
        let message = self.message.as_ref().map(|part| format!(" that says {part:?}")).unwrap_or_default();
        format!("{reason}{field}{message}")
    }
}

/// The top-level fields that force a replacement, or else those that change to a known value.
pub fn fields_of(plan: &PlanSummary) -> BTreeSet<String> {
    let counts = |forces: bool, unknown: bool| if plan.action == Action::Replace { forces } else { !unknown };
    let changes = plan.changes.iter().filter(|change| counts(change.forces_replacement, change.unknown));
    changes.filter_map(|change| top_field(&change.field)).collect()
}

pub fn top_field(field: &str) -> Option<String> {
    Some(field.strip_prefix(FOR_PROVIDER)?.strip_prefix('.')?.split(['.', '[']).next()?.to_owned())
}

pub fn listed(fields: &BTreeSet<String>) -> String {
    format!("[{}]", Vec::from_iter(fields.iter().map(String::as_str)).join(", "))
}

pub fn describe(problem: &Problem) -> String {
    format!("{:?}: {}", problem.reason, problem.message)
}

pub fn shown(value: &Value) -> String {
    if value.has_secret() { "(sensitive)".to_owned() } else { clipped(&value.public().to_string(), MAX_SHOWN) }
}

impl Expect {
    pub fn needs_plan(&self) -> bool {
        self.action.is_some() || self.fields.is_some() || self.settles.is_some() || !self.at_provider.is_empty()
    }

    pub fn of_plan(&self, plan: &PlanSummary) -> Option<String> {
        let (action, found) = (plan.action, fields_of(plan));
        match (self.action, &self.fields) {
            (Some(wanted), _) if wanted != action => {
                let fields = if found.is_empty() { String::new() } else { format!(" for {}", listed(&found)) };
                Some(format!("expected the action {wanted:?}, but the plan is {action:?}{fields}"))
            }
            (_, Some(wanted)) if *wanted != found => {
                Some(format!("expected the fields {}, but the {action:?} is for {}", listed(wanted), listed(&found)))
            }
            _ => None,
        }
    }

    pub fn of_errors(&self, errors: &[&Problem]) -> Vec<String> {
        let owners = pair(&self.problems, errors, |wanted, error| wanted.fits(error));
        let surplus = errors.iter().zip(&owners).filter(|(_, owner)| owner.is_none());
        let absent = self.problems.iter().enumerate().filter(|(at, _)| !owners.contains(&Some(*at)));
        let surplus = surplus.map(|(error, _)| format!("unexpected {}", describe(error)));
        surplus.chain(absent.map(|(_, wanted)| format!("expected {}, but there is none", wanted.describe()))).collect()
    }

    /// `view` is the object with its secret marks. A secret is compared, and neither side of it is shown.
    pub fn of_object(&self, block: &Block, view: &Value) -> Vec<String> {
        misfits(block, &Value::from(&Json::Object(self.at_provider.clone())), view, &Path::default())
    }
}

fn misfits(block: &Block, wanted: &Value, found: &Value, path: &Path) -> Vec<String> {
    let field = path.under("atProvider");
    let inside = |step: Step, wanted, found| misfits(block, wanted, found, &path.join(step));
    let is_set = || {
        let last = block.wire_path(path).ok().and_then(|(_, fields)| fields.last().copied());
        last.is_some_and(|field| matches!(field.shape, Shape::Set(_)))
    };
    let fits = match (wanted, found) {
        _ if block.wire_path(path).is_err() => return vec![format!("{field}: the provider has no such field")],
        (_, Value::Secret(inner)) if misfits(block, wanted, inner, path).is_empty() => true,
        (_, Value::Secret(_)) => return vec![format!("{field} is sensitive, and is not what was expected")],
        (Value::Object(entries) | Value::Map(entries), Value::Object(_) | Value::Map(_)) if !entries.is_empty() => {
            return entries.iter().flat_map(|(key, it)| inside(Step::Name(key.clone()), it, found.get(key))).collect();
        }
        (Value::List(wanted), Value::List(found) | Value::Set(found)) if wanted.len() == found.len() => {
            if !is_set() {
                let pairs = wanted.iter().zip(found).enumerate();
                return pairs.flat_map(|(at, (wanted, found))| inside(Step::Index(at), wanted, found)).collect();
            }
            let fits = |wanted: &Value, found: &Value| misfits(block, wanted, found, &path.join(Step::Index(0)));
            pair(wanted, found, |wanted, found| fits(wanted, found).is_empty()).iter().all(Option::is_some)
        }
        (Value::String(text), Value::Number(number)) => text.parse().ok().as_ref() == Some(number),
        _ => wanted == found || wanted.to_text().is_some_and(|text| Some(text) == found.to_text()),
    };
    match (fits, found.has_secret() || is_meant_secret(block, wanted, path)) {
        (true, _) => Vec::new(),
        (false, true) => vec![format!("{field} is sensitive, and is not what was expected")],
        (false, false) => vec![format!("expected {field} to be {}, but it is {}", shown(wanted), shown(found))],
    }
}

/// Whether an expected value is for a sensitive field, which the object may lack and then does not mark.
fn is_meant_secret(block: &Block, wanted: &Value, path: &Path) -> bool {
    let entries = wanted.entries().into_iter().flatten().map(|(key, it)| (Step::Name(key.clone()), it));
    let items = wanted.items().into_iter().flatten().enumerate().map(|(at, it)| (Step::Index(at), it));
    block.wire_path(path).is_ok_and(|(_, fields)| fields.iter().any(|field| field.sensitive || field.write_only))
        || entries.chain(items).any(|(step, it)| is_meant_secret(block, it, &path.join(step)))
}

/// Pairs as many as can be, each once. Returns for each of `found` the index of its partner.
fn pair<A, B>(wanted: &[A], found: &[B], fits: impl Fn(&A, &B) -> bool) -> Vec<Option<usize>> {
    fn place(at: usize, options: &[Vec<usize>], owners: &mut [Option<usize>], tried: &mut [bool]) -> bool {
        options[at].iter().any(|&slot| {
            let is_free = !std::mem::replace(&mut tried[slot], true)
                && owners[slot].is_none_or(|owner| place(owner, options, owners, tried));
            if is_free {
                owners[slot] = Some(at);
            }
            is_free
        })
    }
    let options_of = |one| (0..found.len()).filter(|&slot| fits(one, &found[slot])).collect();
    let options: Vec<Vec<usize>> = wanted.iter().map(options_of).collect();
    let mut owners = vec![None; found.len()];
    for at in 0..wanted.len() {
        place(at, &options, &mut owners, &mut vec![false; found.len()]);
    }
    owners
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        schema::{Field, Nesting},
        value::Type,
    };

    fn expect(json: Json) -> Expect {
        serde_json::from_value(json).unwrap()
    }

    #[test]
    fn a_vague_problem_leaves_the_error_that_a_precise_one_needs() {
        let errors = ["a", "b"].map(|it| Problem::at(ProblemReason::Conflict, format!("spec.forProvider.{it}"), "no"));
        let errors = Vec::from_iter(&errors);
        assert!(expect(json!({"problems": [{"reason": "Conflict"}, {"field": "a"}]})).of_errors(&errors).is_empty());
        assert_eq!(
            expect(json!({"problems": [{"field": "a"}, {"field": "a", "message": "no"}]})).of_errors(&errors).len(),
            2
        );
    }

    #[test]
    fn an_expected_secret_is_not_shown_where_the_object_has_none() {
        let key = Field { sensitive: true, ..Field::attribute("key", &Type::String) };
        let block = Block::new(vec![Field::block("users", Nesting::List, Block::new(vec![key]), 0, 0)]);
        let wanted = expect(json!({"atProvider": {"users": [{"key": "k3y"}]}}));
        let found = wanted.of_object(&block, &Value::from(&json!({"users": []})));
        assert_eq!(found, ["atProvider.users is sensitive, and is not what was expected"]);
    }

    #[test]
    fn an_object_holds_a_subset() {
        let text = || Box::new(Type::String);
        let types = [("n", Type::Number), ("list", Type::List(text())), ("set", Type::Set(text()))];
        let types = types.into_iter().chain([("tags", Type::Map(text())), ("key", Type::String)]);
        let block = Block::new(types.map(|(name, ty)| Field::attribute(name, &ty)).collect());
        let view = json!({"n": 1.5, "list": ["a", "b"], "set": ["a", "b"], "tags": {"x": "1", "y": "2"}, "key": "k3y"});
        let view = Value::from(&view).with_secrets([&Path::default().child("key")]);
        for (wanted, expected) in [
            (json!({"n": "1.50", "set": ["b", "a"], "tags": {"x": 1, "z": null}, "key": "k3y"}), ""),
            (json!({"list": ["a", "a"]}), r#"expected atProvider.list[1] to be "a", but it is "b""#),
            (json!({"set": ["a", "a"]}), r#"expected atProvider.set to be ["a","a"], but it is ["a","b"]"#),
            (json!({"tags": {}}), r#"expected atProvider.tags to be {}, but it is {"x":"1","y":"2"}"#),
            (json!({"key": "other"}), "atProvider.key is sensitive, and is not what was expected"),
            (json!({"typo": null}), "atProvider.typo: the provider has no such field"),
        ] {
            assert_eq!(expect(json!({"atProvider": wanted})).of_object(&block, &view).concat(), expected);
        }
    }
}
