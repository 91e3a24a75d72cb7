//! Whether a resource may be another one renamed, so that the other's deletion should wait and hand its object over.
//!
//! Only a plan tells for sure, and a successor may have none yet: it has just arrived, its inputs are renamed too, or
//! its spec has a mistake. So the answer goes by its manifest and its status, and errs towards waiting.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use crate::{
    claim::kind_family,
    manifest::{Manifest, Mode, ObjectRef},
    status::{Action, FOR_PROVIDER, Reason, Status},
    value::{Path, Value},
};

/// No name is longer, or lies deeper than `manifest.metadata.name`.
const MAX_NAME: usize = 2048;
const MAX_DEPTH: usize = 3;

/// A resource that has yet to get the remote object that its spec asks for.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct Successor {
    pub object: ObjectRef,
    /// By their path under `forProvider`, the texts that its spec sets. `None` where an expression is still open.
    pub fields: BTreeMap<String, Option<String>>,
    pub imports: bool,
    /// Its latest pass found that another record has its object, or could not tell: its create failed, or its spec has a mistake.
    pub has_conflict: bool,
    /// It has a remote object, or a plan that met no other record.
    pub has_own_way: bool,
}

/// Only resources with equal families can succeed each other.
pub fn family(object: &ObjectRef) -> (String, String, String) {
    // The objects of `google-beta` are those of `google`.
    let provider = object.provider_name().and_then(|name| name.split('-').next()).unwrap_or_default();
    (object.namespace.clone(), provider.to_owned(), kind_family(&object.kind))
}

impl Successor {
    /// `None` for a resource that is in sync or only observes.
    pub fn of(manifest: &Manifest, status: &Status) -> Option<Self> {
        let is_current = status.observed_generation == manifest.metadata.generation;
        // One that is to be renamed in place keeps its own object, and only needs the name to be free.
        if is_current && (status.reason().is_some_and(Reason::is_synced) || status.action() == Action::Update) {
            return None;
        }
        let (object, spec) = (manifest.id.clone(), &manifest.spec);
        if spec.lifecycle.mode == Mode::Observe {
            return None;
        }
        let mut fields = BTreeMap::new();
        collect(manifest.for_provider(), &Path::default(), &mut fields);
        fields.extend(spec.expressions.keys().map(|path| (path.clone(), None)));
        let plan = status.plan.as_ref().filter(|plan| is_current && plan.action != Action::None);
        for change in plan.iter().flat_map(|plan| &plan.changes).filter(|change| !change.unknown) {
            let path = change.field.strip_prefix(FOR_PROVIDER).and_then(|rest| rest.strip_prefix('.'));
            if let (Some(open @ None), Some(after)) = (path.and_then(|path| fields.get_mut(path)), &change.after) {
                *open = Value::from(after).to_text();
            }
        }
        let has_failed =
            matches!(status.reason(), Some(Reason::ApplyFailed | Reason::InvalidSpec)) && !status.is_ready();
        let has_conflict = is_current && (has_failed || status.reason() == Some(Reason::Conflict));
        let has_own_way = !has_conflict && (status.is_ready() || plan.is_some());
        // Its movedFrom may be a typo for the resource that is leaving.
        let imports = spec.import.is_some() || spec.moved_from.is_some();
        Some(Self { object, fields, imports, has_conflict, has_own_way })
    }

    /// `name_fields` are those that name the object in `view`. There are none if the cloud chose its name,
    /// or if nothing says which they are.
    pub fn may_want(&self, name_fields: &[Path], view: &Value) -> bool {
        if name_fields.is_empty() {
            return !self.has_own_way && (self.imports || self.resembles(view));
        }
        let (mut is_equal, mut is_open) = (false, false);
        for path in name_fields {
            let (key, own) = (path.to_string(), view.at(path).and_then(Value::to_text).unwrap_or_default());
            let outer = || self.fields.get(path.first()?.text()?).filter(|text| text.is_none());
            match self.fields.get(&key).or_else(outer) {
                Some(Some(text)) if text.eq_ignore_ascii_case(&own) => is_equal = true,
                Some(Some(_)) => return false,
                Some(None) => is_open = true,
                None => {}
            }
        }
        match self.has_own_way {
            true => is_equal && !is_open,
            false => is_equal || is_open || self.imports || self.has_conflict,
        }
    }

    /// Whether its literals are the object's. After a conflict, one is enough, unless a name says otherwise.
    fn resembles(&self, view: &Value) -> bool {
        let compared = self.fields.iter().filter_map(|(path, text)| {
            let own = view.at(&path.parse::<Path>().ok()?)?.to_text()?;
            Some((path.to_ascii_lowercase().ends_with("name"), *text.as_ref()? == own))
        });
        let compared = Vec::from_iter(compared);
        let agrees = compared.iter().all(|(_, is_equal)| *is_equal);
        let names_agree = compared.iter().all(|(is_name, is_equal)| *is_equal || !is_name);
        agrees || (self.has_conflict && names_agree && compared.iter().any(|(_, is_equal)| *is_equal))
    }
}

fn collect(json: &Json, path: &Path, fields: &mut BTreeMap<String, Option<String>>) {
    match json {
        Json::Object(entries) if path.len() < MAX_DEPTH => {
            entries.iter().for_each(|(key, item)| collect(item, &path.child(key), fields));
        }
        Json::Object(_) | Json::Array(_) | Json::Null => {}
        Json::String(text) if text.len() > MAX_NAME => {}
        scalar => drop(fields.insert(path.to_string(), Value::from(scalar).to_text())),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    #[rustfmt::skip]
    fn a_resource_may_want_an_object_until_its_name_is_known_to_differ() {
        let synced = |reason: &str| json!({"type": "Synced", "status": "False", "reason": reason});
        let planned = |reason, name: &str| json!({
            "conditions": [synced(reason)],
            "plan": {"action": "Create", "changes": [{"field": "spec.forProvider.name", "after": name}]},
        });
        let ready = json!({"conditions": [{"type": "Ready", "status": "True", "reason": "Available"}]});
        let computed = json!({"forProvider": {"database": "shop"}, "expressions": {"name": "x.name"}});
        for (spec, status, expected) in [
            (json!({"forProvider": {"database": "shop", "name": "app"}}), json!({}), true),
            (json!({"forProvider": {"name": "app", "tpyo": 1}}), json!({"conditions": [synced("InvalidSpec")]}), true),
            (json!({"forProvider": {"database": "shop", "name": "other"}}), json!({}), false),
            (json!({"forProvider": {"namePrefix": "app"}}), json!({}), false),
            (json!({"import": {"id": "x"}}), json!({}), true),
            (json!({"forProvider": {"name": "other"}, "import": {}}), json!({}), false),
            (json!({"forProvider": {"name": "app"}, "lifecycle": {"mode": "Observe"}}), json!({}), false),
            (json!({"forProvider": {"name": "app"}}), json!({"conditions": [synced("UpToDate")]}), false),
            (computed.clone(), json!({}), true),
            (computed.clone(), planned("Conflict", "app"), true),
            (computed.clone(), planned("Conflict", "other"), false),
            (computed.clone(), planned("ApplyFailed", "other"), false),
            (computed, ready, false),
        ] {
            let manifest = json!({"apiVersion": "a.tfbridge.dev/v1", "kind": "A", "metadata": {"name": "a"}, "spec": spec});
            let successor = Successor::of(&manifest.into(), &serde_json::from_value(status.clone()).unwrap());
            let (fields, view) = (["database", "name"].map(|path| path.parse().unwrap()), json!({"database": "shop", "name": "app"}));
            assert_eq!(successor.is_some_and(|it| it.may_want(&fields, &(&view).into())), expected, "{spec} {status}");
        }
    }
}
