//! `lifecycle.replaceTriggeredBy`: values that an object is replaced for, though none of its fields holds them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::changes::partial;
use crate::{
    status::{Cause, Change},
    value::{Entries, Path, Step, Value},
};

/// By label.
pub type Triggers = BTreeMap<String, Trigger>;

/// A value as a record keeps it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Trigger {
    value: Json,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    secret: bool,
}

/// A label whose value is no longer the one on record.
pub struct Fired<'a> {
    label: &'a str,
    before: &'a Trigger,
    pub after: &'a Value,
}

pub fn field_of(label: &str) -> String {
    Path(vec![Step::Key(label.to_owned())]).under("spec.lifecycle.replaceTriggeredBy")
}

/// Without blank attributes: a provider's new version may add some, and the older SDK swaps null for zero on a read.
fn comparable(value: &Value) -> Json {
    fn pruned(mut value: Value) -> Value {
        value = value.map_children(pruned);
        value.entries_mut().into_iter().for_each(|entries| entries.retain(|_, item| !item.is_blank()));
        value
    }
    pruned(Value::from(&value.reveal())).reveal()
}

/// Those of the values that are known.
pub fn to_keep(values: &Entries) -> Triggers {
    let known = values.iter().filter(|(_, value)| value.is_known());
    known
        .map(|(label, value)| (label.clone(), Trigger { value: comparable(value), secret: value.has_secret() }))
        .collect()
}

/// A label that only one side has fires nothing.
pub fn fired<'a>(kept: &'a Triggers, now: &'a Entries) -> Vec<Fired<'a>> {
    let both = now.iter().filter_map(|(label, after)| Some(Fired { label, before: kept.get(label)?, after }));
    both.filter(|it| !it.after.is_known() || comparable(it.after) != it.before.value).collect()
}

impl Fired<'_> {
    /// What a plan's id takes from it.
    pub fn facts(&self) -> Json {
        serde_json::json!([self.label, comparable(self.after)])
    }

    pub fn show(&self) -> Change {
        // The record does not say which part was secret, and the other side may hold the same one.
        let sensitive = self.before.secret || self.after.has_secret();
        let hidden = |value: Value| if sensitive { value.secret() } else { value };
        let [before, after] = partial::shown(&hidden(Value::from(&self.before.value)), &hidden(self.after.clone()));
        let (field, unknown) = (field_of(self.label), !self.after.is_known());
        Change { field, before, after, sensitive, unknown, cause: Cause::Input, forces_replacement: true }
    }
}
