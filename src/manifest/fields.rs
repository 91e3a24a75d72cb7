//! Puts the results of `expressions` among the literal fields.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::{Deref, DerefMut},
};

use serde_json::Value as Json;

use super::{Compiled, Expressions};
use crate::{
    expression::{Expression, Work, size, types::is_set},
    schema::names,
    status::{Problem, ProblemReason},
    value::{Entries, Path, Step, Value},
};

/// For all the results that go into one configuration.
const MAX_RESULTS_MIB: usize = 16;

/// The values of an object's inputs, by name. All that is evaluated in it or in a clone shares one limit on work.
#[derive(Clone, Default)]
pub struct Scope {
    values: Entries,
    pub work: Work,
    /// The inputs from other namespaces.
    pub foreign: BTreeSet<String>,
}

impl<const N: usize> From<[(String, Value); N]> for Scope {
    fn from(values: [(String, Value); N]) -> Self {
        Self { values: values.into(), ..Self::default() }
    }
}

impl Deref for Scope {
    type Target = Entries;

    fn deref(&self) -> &Entries {
        &self.values
    }
}

impl DerefMut for Scope {
    fn deref_mut(&mut self) -> &mut Entries {
        &mut self.values
    }
}

/// The literal fields with each expression's result in its place. A failed expression leaves an unknown.
/// So do those after the one that passed the limit on work, which alone has a problem.
/// `root` is where `expressions` stands in the manifest.
pub fn evaluate_fields(literal: &Json, expressions: &Expressions, scope: &Scope, root: &str) -> (Value, Vec<Problem>) {
    let mut fields = Value::from(literal);
    let mut problems = Vec::new();
    let mut placed = Vec::new();
    for (target, text) in expressions {
        let field = Path(vec![Step::Key(target.clone())]).under(root);
        match target.parse::<Path>() {
            Ok(path) => placed.push((path, text, field)),
            Err(error) => problems.push(Problem::at(ProblemReason::InvalidValue, field, error)),
        }
    }
    // Item 2 of a list must be placed before item 10.
    placed.sort_by_cached_key(|(path, ..)| {
        path.iter().map(|step| if let Step::Index(index) = step { *index } else { 0 }).collect::<Vec<_>>()
    });
    let mut room = Some(MAX_RESULTS_MIB << 20);
    for (path, text, field) in placed {
        let may_run = room.is_some() && !scope.work.is_past_limit();
        let result = if may_run { evaluate(text, scope, &field) } else { Ok(Value::Unknown) };
        let value = result.unwrap_or_else(|problem| {
            problems.push(problem);
            Value::Unknown
        });
        if !text.get().is_ok_and(Expression::is_tree) {
            room = room.and_then(|room| room.checked_sub(size(&value)));
        }
        if let Err(complaint) = place(&mut fields, &path, value) {
            problems.push(Problem::at(ProblemReason::Conflict, field, complaint));
        }
    }
    if room.is_none() {
        let complaint = format!("together the results pass the limit of {MAX_RESULTS_MIB} MiB");
        problems.push(Problem::at(ProblemReason::InvalidExpression, root, complaint));
    }
    (fields, problems)
}

/// Evaluates the expression that stands at `field` in the manifest.
pub fn evaluate(compiled: &Compiled, scope: &Scope, field: &str) -> Result<Value, Problem> {
    // The argument of `sensitive` may be a literal, which an excerpt of the expression would show.
    let invalid = |complaint: String| {
        Problem::at(ProblemReason::InvalidExpression, field, complaint).secret_if(compiled.may_mark_secrets())
    };
    let expression = compiled.get().map_err(|error| invalid(error.clone()))?;
    // Checked apart, because try() and an untaken branch would hide the mistake.
    if let Some(name) = expression.variables().iter().find(|name| !scope.contains_key(*name)) {
        let names = || scope.keys().map(String::as_str);
        let hint = format!(
            "It can read: {}. Text goes in double quotes.",
            if scope.is_empty() { "nothing".to_owned() } else { names().collect::<Vec<_>>().join(", ") }
        );
        return Err(invalid(format!("there is no input named {name}"))
            .hint(hint)
            .did_you_mean(names::nearest(name, names())));
    }
    expression.evaluate_within(scope, &scope.work).map_err(|error| {
        let problem = invalid(error.to_string());
        match expression.variables().into_iter().find(|name| scope.foreign.contains(name)) {
            Some(name) => problem.hint(format!("{name} is in another namespace, so its secret fields are not shared.")),
            None => problem,
        }
    })
}

fn place(into: &mut Value, path: &[Step], value: Value) -> Result<(), &'static str> {
    let Some((step, rest)) = path.split_first() else {
        return if into.is_null() {
            *into = value;
            Ok(())
        } else {
            Err("this field is also set literally or by another expression")
        };
    };
    if into.is_null() {
        *into = if matches!(step, Step::Index(_)) { Value::List(Vec::new()) } else { Value::Object(BTreeMap::new()) };
    }
    // A list or a map that takes an addition may no longer have elements of one type.
    if matches!(into, Value::Dynamic(_)) && !into.is_unknown() && !is_set(into) {
        *into = std::mem::take(into).into_bare();
    }
    let slot = match (step, into) {
        // The result of an outer expression takes additions whether or not it is secret or known yet.
        (_, Value::Secret(inner)) => return place(inner, path, value),
        (_, unknown) if unknown.is_unknown() => return Ok(()),
        (Step::Name(key) | Step::Key(key), Value::Object(entries) | Value::Map(entries)) => {
            entries.entry(key.clone()).or_default()
        }
        (Step::Index(index), Value::List(items)) => {
            if *index == items.len() {
                items.push(Value::Null);
            }
            items.get_mut(*index).ok_or("the list has no items before this one")?
        }
        _ => return Err("this path leads into a value that is set as a whole, or is of another type"),
    };
    place(slot, rest, value)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn evaluated(literal: Json, expressions: Json) -> (Json, Vec<String>) {
        let scope = Scope::from([("db".to_owned(), Value::from(&json!({"port": 5432})))]);
        let (fields, problems) =
            evaluate_fields(&literal, &serde_json::from_value(expressions).unwrap(), &scope, "spec.expressions");
        (fields.reveal(), problems.into_iter().map(|problem| problem.message).collect())
    }

    #[test]
    fn results_land_at_any_depth_and_literals_stay_text() {
        let expressions =
            json!({"rule[0].to": "db.port", "rule[1].to": "db.port + 1", "tags[\"a.b\"]": "\"p${db.port}\""});
        let expected =
            json!({"name": "${x}", "rule": [{"from": 1, "to": 5432}, {"to": 5433}], "tags": {"a.b": "p5432"}});
        assert_eq!(evaluated(json!({"name": "${x}", "rule": [{"from": 1}]}), expressions), (expected, vec![]));
    }

    #[test]
    fn a_typed_result_takes_additions_unless_it_is_a_set() {
        let expressions = json!({"m": "tomap({a = 1})", "m.b": "true", "l": "tolist([1])", "l[1]": "[]"});
        assert_eq!(evaluated(Json::Null, expressions), (json!({"m": {"a": 1, "b": true}, "l": [1, []]}), vec![]));
        assert_eq!(evaluated(Json::Null, json!({"s": "toset([1])", "s[1]": "2"})).1.len(), 1);
    }

    #[test]
    fn a_list_of_more_than_ten_expressions_keeps_its_order() {
        let expressions: Json = (0..12).map(|index| (format!("list[{index}]"), index.to_string())).collect();
        assert_eq!(evaluated(Json::Null, expressions), (json!({"list": Vec::from_iter(0..12)}), vec![]));
    }

    #[test]
    fn clashes_and_unknown_inputs_are_problems() {
        let (_, problems) =
            evaluated(json!({"name": "a"}), json!({"name": "1", "list[3]": "1", "port": "try(dv.port, 1)"}));
        assert_eq!(
            problems,
            [
                r#"spec.expressions["name"]: this field is also set literally or by another expression"#,
                r#"spec.expressions["port"]: there is no input named dv; did you mean db?"#,
                r#"spec.expressions["list[3]"]: the list has no items before this one"#,
            ]
        );
    }
}
