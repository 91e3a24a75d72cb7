//! Values of which only a part can be shown, because the rest is secret or known only after apply.

use serde_json::Value as Json;

use crate::{
    status::{Change, clipped},
    value::Value,
};

/// These stand in the place of such a part.
pub const UNKNOWN: &str = "(known after apply)";
pub const SENSITIVE: &str = "(sensitive)";

/// What a message gives to one value, and to a list, whose items are longer.
const VALUE_BYTES: usize = 80;
const LIST_BYTES: usize = 220;

/// The two sides of a change as they may be shown. What a secret replaces is hidden too: it may be an older one.
pub fn shown(before: &Value, after: &Value) -> [Option<Json>; 2] {
    let sides = [before.clone().marked_like(after), after.clone().marked_as_before(before)];
    let is_hidden = sides.iter().any(|side| matches!(side, Value::Secret(_)));
    sides.map(|side| (!is_hidden && !side.is_null() && !side.is_unknown()).then(|| with_placeholders(side).public()))
}

/// A set is sorted anew, so its order says nothing about its secrets.
fn with_placeholders(value: Value) -> Value {
    match value {
        _ if value.is_unknown() => UNKNOWN.into(),
        Value::Secret(_) => SENSITIVE.into(),
        Value::Set(items) => {
            let mut items = Vec::from_iter(items.into_iter().map(with_placeholders));
            items.sort();
            Value::List(items)
        }
        other => other.map_children(with_placeholders),
    }
}

/// A planned view with what the configuration knows of its unknowns.
/// The plugin SDK plans a whole list or map as unknown for one unknown item.
pub fn refined(planned: Value, config: &Value) -> Value {
    if planned.is_known() || config.is_known() {
        return planned;
    }
    let inner = match (planned, config.bare()) {
        (Value::Secret(planned), _) => refined(*planned, config).secret(),
        // A provider may fill in the fields that a block leaves out.
        (Value::Unknown, block @ Value::Object(_)) => {
            block.clone().map_children(|field| if field.is_null() { Value::Unknown } else { field })
        }
        (Value::Unknown, partly) => partly.clone(),
        (Value::List(items), Value::List(configs)) if items.len() == configs.len() => {
            Value::List(items.into_iter().zip(configs).map(|(item, config)| refined(item, config)).collect())
        }
        (Value::Set(items), Value::Set(configs)) => refined_set(items, configs),
        (mut other, _) => {
            for (key, item) in other.entries_mut().into_iter().flatten() {
                *item = refined(std::mem::take(item), config.get(key));
            }
            other
        }
    };
    if matches!(config, Value::Secret(_)) { inner.secret() } else { inner }
}

fn refined_set(items: Vec<Value>, configs: &[Value]) -> Value {
    let mut unpaired = Vec::from_iter(configs.iter().filter(|config| !config.is_known()));
    let pair = |item: Value| match unpaired.iter().position(|config| !item.is_known() && agrees(&item, config)) {
        Some(index) => refined(item, unpaired.remove(index)),
        None => item,
    };
    let mut items = Vec::from_iter(items.into_iter().map(pair));
    // Items that differ only inside such unknowns are planned as one.
    let merged = configs.len().saturating_sub(items.len());
    items.extend(unpaired.into_iter().take(merged).cloned());
    Value::set(items)
}

/// Whether a plan could be that of this configuration, which leaves its nulls to the provider.
fn agrees(planned: &Value, config: &Value) -> bool {
    match (planned.bare(), config.bare()) {
        (Value::Unknown, _) => config.is_null() || !config.is_known(),
        (_, Value::Null) => true,
        (_, Value::Map(entries) | Value::Object(entries)) => {
            entries.iter().all(|(key, config)| agrees(planned.get(key), config))
        }
        (Value::List(items) | Value::Set(items), Value::List(configs) | Value::Set(configs)) => {
            items.iter().all(|item| configs.iter().any(|config| agrees(item, config)))
                && items.is_empty() == configs.is_empty()
        }
        (planned, config) => planned == config,
    }
}

/// The values of a change for a message, such as `from 20 to 50`.
pub fn in_words(change: &Change) -> String {
    let side = |value: &Option<Json>, other: &Option<Json>| value.as_ref().map(|value| brief(value, other.as_ref()));
    match (side(&change.before, &change.after), side(&change.after, &change.before)) {
        (None, None) if change.sensitive => SENSITIVE.to_owned(),
        (before, after) => {
            let absent = if change.unknown { "a value known after apply" } else { "unset" };
            let after = after.map_or(absent.to_owned(), |(text, room)| clipped(&text, room));
            format!("from {} to {after}", before.map_or("unset".to_owned(), |(text, _)| clipped(&text, VALUE_BYTES)))
        }
    }
}

/// A value's text and the room that it deserves. A long list leaves out the items of `other` and its own blank fields.
fn brief(value: &Json, other: Option<&Json>) -> (String, usize) {
    let text = value.to_string();
    let (Some(items), true) = (value.as_array(), text.len() > VALUE_BYTES) else { return (text, VALUE_BYTES) };
    let is_new = |item: &&Json| other.and_then(Json::as_array).is_none_or(|others| !others.contains(item));
    let mut parts = Vec::from_iter(items.iter().filter(is_new).map(|item| without_blanks(item).to_string()));
    parts.extend((parts.len() < items.len()).then(|| "…".to_owned()));
    (format!("[{}]", parts.join(",")), LIST_BYTES)
}

/// Without the fields that the plugin SDK fills with zero values.
pub fn without_blanks(json: &Json) -> Json {
    let is_set = |(_, value): &(&String, &Json)| !Value::from(*value).is_blank();
    match json {
        Json::Array(items) => items.iter().map(without_blanks).collect(),
        Json::Object(entries) => {
            entries.iter().filter(is_set).map(|(key, it)| (key.clone(), without_blanks(it))).collect()
        }
        other => other.clone(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// "?" is unknown, text that starts with "!" is secret, and the outermost list is a set.
    fn value(json: Json) -> Value {
        fn marked(value: Value) -> Value {
            match value.as_str() {
                Some("?") => Value::Unknown,
                Some(text) if text.starts_with('!') => Value::from(&text[1..]).secret(),
                _ => value.map_children(marked),
            }
        }
        match marked(Value::from(&json)) {
            Value::List(items) => Value::set(items),
            other => other,
        }
    }

    #[test]
    #[rustfmt::skip]
    fn only_the_leaves_that_cannot_be_shown_are_hidden() {
        for (before, after, expected) in [
            (json!(null), json!([{"a": 1, "b": "?"}]), json!([null, [{"a": 1, "b": UNKNOWN}]])),
            (json!(["x"]), json!("?"), json!([["x"], null])),
            (json!([{"a": 1, "b": "was"}]), json!([{"a": 2, "b": "!s"}]), json!([[{"a": 1, "b": SENSITIVE}], [{"a": 2, "b": SENSITIVE}]])),
            (json!([{"b": "!s"}]), json!([{"a": 2, "b": "s"}]), json!([[{"b": SENSITIVE}], [{"a": 2, "b": SENSITIVE}]])),
            (json!(null), json!(["m", "!a", "!z"]), json!([null, [SENSITIVE, SENSITIVE, "m"]])),
            (json!("open"), json!("!s"), json!([null, null])),
            (json!("s"), json!(["!s"]), json!([null, null])),
        ] {
            assert_eq!(json!(shown(&value(before), &value(after.clone()))), expected, "{after}");
        }
    }

    #[test]
    #[rustfmt::skip]
    fn the_config_fills_in_what_a_plan_calls_unknown() {
        for (planned, config, expected) in [
            (json!({"list": "?", "arn": "?"}), json!({"list": ["a", "?"]}), json!({"list": ["a", "?"], "arn": "?"})),
            (json!({"list": "?"}), json!({"list": ["!a", "?"]}), json!({"list": ["!a", "?"]})),
            (json!([{"p": 1, "l": "?"}, {"p": 2, "l": "?"}]), json!([{"p": 2, "l": ["a", "?"]}, {"p": 1, "l": ["b", "?"]}]), json!([{"p": 1, "l": ["b", "?"]}, {"p": 2, "l": ["a", "?"]}])),
            (json!([{"l": "?"}]), json!([{"l": ["a", "?"]}, {"l": ["b", "?"]}]), json!([{"l": ["a", "?"]}, {"l": ["b", "?"]}])),
        ] {
            let found = refined(value(planned), &value(config));
            assert!(found.is_identical(&value(expected)), "{found:?}");
        }
        assert!(matches!(refined(Value::Unknown, &value(json!(["a", "?"])).secret()), Value::Secret(_)));
    }

    #[test]
    fn a_message_gives_the_items_that_differ() {
        let kept = json!({"port": 1, "note": "x".repeat(300)});
        let (before, after) = (json!([kept]), json!([kept, {"port": 22, "note": "", "peer": UNKNOWN}]));
        let change = Change { before: Some(before), after: Some(after), unknown: true, ..Change::default() };
        assert_eq!(in_words(&change), r#"from […] to [{"peer":"(known after apply)","port":22},…]"#);
    }
}
