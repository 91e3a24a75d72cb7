//! Inputs from other namespaces: whether they are granted, and what of them is shared.

use crate::{
    engine::{
        Verb,
        pass::Pass,
        stop::{Step, Stop},
    },
    manifest::{Class, ObjectRef, input_grant::is_granted},
    value::{Entries, Value},
};

/// Its answer does not depend on whether the source exists.
pub fn check_grant(pass: &Pass, reader: &ObjectRef, source: &ObjectRef) -> Step<()> {
    let namespace = ObjectRef::namespace(&reader.namespace);
    // Without the Namespace at hand, a selector such as NotIn would match for want of labels.
    if pass.related(&namespace).is_none() && !pass.engine.policy.has_implicit_objects {
        return Err(Stop::waiting(format!("Waiting for {namespace}, whose labels say which InputGrants select it.")));
    }
    if !is_granted(reader, source, |id| pass.related(id)) {
        return Err(Stop::waiting(format!(
            "Waiting for an InputGrant in the namespace {} that shares {source} with the namespace {}.",
            source.namespace, reader.namespace
        )));
    }
    // Another shard learns of a reader only from its record, which would come too late to hold the deletion.
    let is_new = pass.verb == Verb::Apply && pass.request.record.is_none();
    if is_new && pass.related(source).is_some_and(|found| found.is_deleting()) {
        return Err(Stop::waiting(format!("Waiting for {}, which is being deleted.", source.seen_from(reader))));
    }
    Ok(())
}

/// As much of the source's view as its status shows. A secret field is absent and not null, so reading it fails.
pub fn part_of(source: &ObjectRef, view: Value) -> Value {
    match view {
        Value::Secret(_) => Value::Object(Entries::new()),
        Value::Object(mut outputs) if source.class() == Class::Instance => {
            outputs.retain(|_, output| !output.has_secret());
            Value::Object(outputs)
        }
        view => without_secrets(view),
    }
}

fn without_secrets(value: Value) -> Value {
    let is_hidden = |item: &Value| matches!(item, Value::Secret(_));
    match value {
        _ if !value.has_secret() => value,
        // An item of a list, whose neighbours keep their places.
        Value::Secret(_) => Value::Null,
        Value::Dynamic(typed) => without_secrets(typed.1),
        Value::Map(entries) | Value::Object(entries) => {
            let open = entries.into_iter().filter(|(_, item)| !is_hidden(item));
            Value::Object(open.map(|(key, item)| (key, without_secrets(item))).collect())
        }
        other => other.map_children(without_secrets),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn no_secret_is_shared_at_any_depth() {
        let view = Value::from(&json!({"id": "a", "key": "s", "auth": [{"user": "u", "key": "s"}, "s"]}));
        let view = view.with_secrets(&["key", "auth[0].key", "auth[1]"].map(|path| path.parse().unwrap()));
        let shared = |group: &str, view: Value| part_of(&ObjectRef::new(group, "Db", "", "a"), view).reveal();
        assert_eq!(shared("a.tfbridge.dev", view.clone()), json!({"id": "a", "auth": [{"user": "u"}, null]}));
        assert_eq!(shared("modules.tfbridge.dev", view.clone()), json!({"id": "a"}));
        assert_eq!(shared("a.tfbridge.dev", view.secret()), json!({}));
    }
}
