//! The warnings of a step that are worth reading.
//!
//! The plugin SDK fills in defaults and cannot tell null from empty, so nearly every resource of a legacy provider
//! breaks the contract in those two ways. Only its other breaches are noted.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::expect::{listed, top_field};
use crate::{
    status::{Breach, Problem},
    value::Value,
};

/// The views of one object through a step.
#[derive(Default)]
pub struct Course {
    pub asked: Value,
    pub planned: Value,
    pub result: Value,
}

impl Course {
    fn is_trivial(&self, field: &str, how: Breach) -> bool {
        let [asked, planned, result] = [&self.asked, &self.planned, &self.result].map(|view| view.get(field));
        let was_put_right = planned == result && !planned.is_blank();
        match how {
            // `result` is from the next read, which has undone whatever the apply returned.
            Breach::ResultDiffers if was_put_right => false,
            Breach::ResultDiffers => keeps(planned, result, &|it| matches!(it, Value::Unknown)),
            Breach::ObjectNotPlanned | Breach::PlanDiffers => keeps(asked, planned, &Value::is_null),
            Breach::WriteOnlyPlanned => false,
        }
    }
}

/// Whether `after` is `before`, but for blanks and for the values that `before` leaves open.
fn keeps(before: &Value, after: &Value, is_open: &impl Fn(&Value) -> bool) -> bool {
    let (before, after) = (before.bare(), after.bare());
    let is_object = |value: &Value| value.is_null() || value.entries().is_some();
    match (before.items(), after.items()) {
        _ if is_open(before) || before == after || before.is_blank() && after.is_blank() => true,
        (Some(old), Some(new)) if matches!(after, Value::Set(_)) => {
            old.iter().all(|old| new.iter().any(|new| keeps(old, new, is_open)))
                && new.iter().all(|new| old.iter().any(|old| keeps(old, new, is_open)))
        }
        (Some(old), Some(new)) => {
            old.len() == new.len() && old.iter().zip(new).all(|(old, new)| keeps(old, new, is_open))
        }
        _ if is_object(before) && is_object(after) => {
            let mut keys = [before, after].into_iter().filter_map(Value::entries).flat_map(|entries| entries.keys());
            keys.all(|key| keeps(before.get(key), after.get(key), is_open))
        }
        _ => false,
    }
}

/// The warnings that are news, with the excused breaches of each rule on one line.
pub fn of_warnings(all: &[Problem], course: &Course, noted: &mut HashSet<String>) -> Vec<String> {
    let (mut notes, mut breaches) = (Vec::new(), BTreeMap::<Breach, BTreeSet<String>>::new());
    for warning in all {
        let breach = top_field(&warning.field).zip(warning.breach());
        let is_trivial = breach.as_ref().is_some_and(|(field, how)| course.is_trivial(field, *how));
        if is_trivial || !noted.insert(warning.message.clone()) {
            continue;
        }
        match breach {
            Some((field, how)) => breaches.entry(how).or_default().extend([field]),
            None => notes.push(format!("warning: {}", warning.message)),
        }
    }
    let line = |(how, fields)| format!("excused in a legacy SDK provider: {how} for {}", listed(&fields));
    notes.extend(breaches.into_iter().map(line));
    notes
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn defaults_and_blanks_are_trivial_and_changed_values_are_not() {
        let (plan, result) = (Breach::PlanDiffers, Breach::ResultDiffers);
        for (how, before, after, is_trivial) in [
            (plan, json!(null), json!("default"), true),
            (plan, json!([{"a": 1}]), json!([{"a": 1, "b": "default"}]), true),
            (plan, json!({}), json!(null), true),
            (plan, json!("A"), json!("a"), false),
            (plan, json!(false), json!(true), false),
            (plan, json!([{"a": 1}]), json!([]), false),
            (result, json!(null), json!(""), true),
            (result, json!([{"a": null}]), json!([{"a": []}]), true),
            (result, json!(null), json!("surprise"), false),
            (result, json!("x"), json!("x"), false),
            (result, json!({"a": "1"}), json!({"a": "1", "b": "2"}), false),
            (Breach::WriteOnlyPlanned, json!(null), json!("x"), false),
        ] {
            let [old, new] = [&before, &after].map(|it| Value::from(&json!({"f": it})));
            let course = match how == result {
                true => Course { planned: old, result: new, ..Course::default() },
                false => Course { asked: old, planned: new, ..Course::default() },
            };
            assert_eq!(course.is_trivial("f", how), is_trivial, "{how}: {before} to {after}");
        }
    }
}
