//! How a record is stored.
//!
//! The types here repeat those of manifests and statuses on purpose: a field that the API gains or renames must not
//! change what is stored. Raise [`FORMAT`] with any change that an earlier release could not read, and keep a sample of
//! each format in `samples/`.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{
    ConvergenceAttempts, Eviction, ImportCheck, InputChanges, Intent, OperationState, Record, RemoteObject,
    ReplacementState, export::InTerraform, history::History, moving::Moves,
};
use crate::{manifest, module::inventory::Inventory, plan::changes::AppliedConfig, status, value::Path};

const FORMAT: u32 = 2;

/// Optional parts must be written as null: a record that had lost `current` would pass for one with nothing created.
/// Those with a default are absent from format 1.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct File {
    format: u32,
    object: Name,
    type_name: String,
    key: String,
    provider_config: ConfigName,
    lifecycle: Lifecycle,
    reads: Vec<Name>,
    approved_attempts: u64,
    #[serde(deserialize_with = "Option::deserialize")]
    current: Option<RemoteObject>,
    deposed: Vec<RemoteObject>,
    #[serde(deserialize_with = "Option::deserialize")]
    intent: Option<StoredIntent>,
    replacing: bool,
    last_applied: AppliedConfig,
    remote_changes: Vec<Path>,
    #[serde(deserialize_with = "Option::deserialize")]
    unsettled: Option<ConvergenceAttempts>,
    /// Where format 1 has the claim of `current`.
    #[serde(default, skip_serializing)]
    claim: Option<String>,
    terraform: InTerraform,
    #[serde(default)]
    serial: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    validated: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    restored: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    uid: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    reserved: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    eviction: Option<StoredEviction>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    evicted: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    import: Option<ImportCheck>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    config_claim: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    input_changes: Option<InputChanges>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    deletion_tried: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    predecessors: Vec<Name>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    granted_reads: Vec<Name>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    inventory: Option<Inventory>,
    #[serde(default, skip_serializing_if = "Moves::is_none")]
    moves: Moves,
    #[serde(default, skip_serializing_if = "History::is_empty")]
    history: History,
}

#[derive(Serialize, Deserialize)]
struct Name {
    group: String,
    kind: String,
    namespace: String,
    name: String,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct ConfigName {
    kind: ConfigKind,
    name: String,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Lifecycle {
    mode: Mode,
    replace: Replace,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    replace_on: Option<Vec<Cause>>,
    replace_order: ReplaceOrder,
    recreate: Recreate,
    deletion: Deletion,
    unset_fields: UnsetFields,
    ignore_changes: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    interval: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredIntent {
    operation: String,
    action: Action,
    approved: bool,
    /// Why the result is lost, if that is known.
    failure: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    attempt: Option<super::FailedUpdate>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct StoredEviction {
    config: String,
    readers: Vec<Name>,
    leaving: Vec<Name>,
    #[serde(default)]
    is_partial: bool,
}

/// The stored twin of each of the API's choices. A new choice there does not compile until it is added here.
macro_rules! stored_choices {
    ($($module:ident::$name:ident { $($choice:ident),+ })+) => {$(
        #[derive(Serialize, Deserialize)]
        #[allow(clippy::enum_variant_names, reason = "they are spelt as in a manifest")]
        enum $name { $($choice),+ }

        impl From<$module::$name> for $name {
            fn from(choice: $module::$name) -> Self {
                match choice { $($module::$name::$choice => Self::$choice),+ }
            }
        }

        impl From<$name> for $module::$name {
            fn from(choice: $name) -> Self {
                match choice { $($name::$choice => Self::$choice),+ }
            }
        }
    )+};
}

stored_choices! {
    manifest::ConfigKind { ProviderConfig, ClusterProviderConfig }
    manifest::Mode { Manage, Observe, Approve }
    manifest::Replace { Approve, Auto, Never }
    manifest::ReplaceOrder { DestroyFirst, CreateFirst, ReadersFirst }
    manifest::Recreate { Auto, Approve }
    manifest::Deletion { Delete, Abandon }
    manifest::UnsetFields { Ignore, Enforce }
    status::Cause { Spec, Input, Remote, Provider }
    status::Action { None, Create, Update, Replace, Delete }
}

fn each<A, B: From<A>>(all: Vec<A>) -> Vec<B> {
    all.into_iter().map(B::from).collect()
}

/// Converts a struct to its twin, whose fields have the same names.
macro_rules! twins {
    ($a:ty, $b:ty, $convert:tt) => {
        twins!(@from $a, $b, $convert);
        twins!(@from $b, $a, $convert);
    };
    (@from $from:ty, $to:ty, { $($field:ident $(: $with:expr)?),+ }) => {
        impl From<$from> for $to {
            fn from(from: $from) -> Self {
                Self { $($field: twins!(@field from.$field $(, $with)?)),+ }
            }
        }
    };
    (@field $value:expr) => { $value };
    (@field $value:expr, $with:expr) => { $with($value) };
}

fn each_if_any<A, B: From<A>>(all: Option<Vec<A>>) -> Option<Vec<B>> {
    all.map(each)
}

impl From<Name> for manifest::ObjectRef {
    fn from(Name { group, kind, namespace, name }: Name) -> Self {
        manifest::Coordinates { group, kind, namespace, name }.into()
    }
}

impl From<manifest::ObjectRef> for Name {
    fn from(object: manifest::ObjectRef) -> Self {
        let manifest::Coordinates { group, kind, namespace, name } = (*object).clone();
        Self { group, kind, namespace, name }
    }
}

twins!(ConfigName, manifest::ConfigRef, { kind: Into::into, name });
twins!(StoredEviction, Eviction, { config, readers: each, leaving: each, is_partial });

/// A deletion has no use for triggers, so they are not stored.
macro_rules! lifecycle_twins {
    ($($field:ident $(: $with:expr)?),+) => {
        twins!(@from manifest::Lifecycle, Lifecycle, { $($field $(: $with)?),+ });

        impl From<Lifecycle> for manifest::Lifecycle {
            fn from(from: Lifecycle) -> Self {
                Self { $($field: twins!(@field from.$field $(, $with)?)),+, replace_triggered_by: Default::default() }
            }
        }
    };
}

lifecycle_twins! {
    mode: Into::into, replace: Into::into, replace_on: each_if_any, replace_order: Into::into, recreate: Into::into,
    deletion: Into::into, unset_fields: Into::into, ignore_changes, interval
}

impl Record {
    /// The error never quotes the record.
    pub fn decode(bytes: &[u8]) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }
        match serde_json::from_slice::<File>(bytes) {
            Ok(file) if (1..=FORMAT).contains(&file.format) => Ok(file.migrated().into()),
            decoded => Err(match (serde_json::from_slice(bytes), decoded) {
                (Ok(Version { format }), _) if format > FORMAT => {
                    format!("the record has format {format}, from a newer tfbridge; this one reads up to {FORMAT}")
                }
                (_, Err(error)) => format!("the record is corrupt at line {}, column {}", error.line(), error.column()),
                _ => "the record is corrupt".to_owned(),
            }),
        }
    }

    pub fn encode(&self) -> Bytes {
        serde_json::to_vec(&File::from(self.clone())).expect("every map in a record has text keys").into()
    }
}

impl File {
    fn migrated(mut self) -> Self {
        if let (1, Some(current)) = (self.format, &mut self.current) {
            current.observed = matches!(self.lifecycle.mode, Mode::Observe);
            (current.claims.is_format_1, current.claims.id) = (self.claim.is_some(), self.claim.take());
        }
        self
    }
}

impl From<File> for Record {
    fn from(file: File) -> Self {
        let operation = file.intent.map_or(
            OperationState::Idle,
            |StoredIntent { operation, action, approved, failure, attempt }| {
                let intent = Intent { operation, action: action.into(), approved, attempt };
                if failure.is_some() {
                    OperationState::CreateLost { intent, failure }
                } else {
                    OperationState::Announced(intent)
                }
            },
        );
        let replacement = match (file.eviction, file.replacing, file.evicted) {
            (Some(eviction), ..) => ReplacementState::Evicting(eviction.into()),
            (None, true, Some(spec)) => ReplacementState::Evicted { spec },
            (None, true, None) => ReplacementState::OldDeleted,
            (None, false, _) => ReplacementState::None,
        };
        Self {
            operation,
            replacement,
            attempts: file.unsettled,
            object: file.object.into(),
            provider_config: file.provider_config.into(),
            lifecycle: file.lifecycle.into(),
            reads: each(file.reads),
            granted_reads: each(file.granted_reads),
            predecessors: each(file.predecessors),
            type_name: file.type_name,
            key: file.key,
            uid: file.uid,
            serial: file.serial,
            restored: file.restored,
            approved_attempts: file.approved_attempts,
            current: file.current,
            deposed: file.deposed,
            reserved: file.reserved,
            config_claim: file.config_claim,
            last_applied: file.last_applied,
            remote_changes: file.remote_changes,
            input_changes: file.input_changes,
            deletion_tried: file.deletion_tried,
            import: file.import,
            validated: file.validated,
            terraform: file.terraform,
            inventory: file.inventory,
            moves: file.moves,
            history: file.history,
        }
    }
}

impl From<Record> for File {
    fn from(record: Record) -> Self {
        let stored = |Intent { operation, action, approved, attempt }, failure| {
            Some(StoredIntent { operation, action: Action::from(action), approved, failure, attempt })
        };
        let intent = match record.operation {
            OperationState::Idle => None,
            OperationState::Announced(intent) => stored(intent, None),
            OperationState::CreateLost { intent, failure } => stored(intent, failure),
        };
        let (eviction, replacing, evicted) = match record.replacement {
            ReplacementState::None => (None, false, None),
            ReplacementState::Evicting(eviction) => (Some(eviction.into()), false, None),
            ReplacementState::OldDeleted => (None, true, None),
            ReplacementState::Evicted { spec } => (None, true, Some(spec)),
        };
        Self {
            format: FORMAT,
            claim: None,
            intent,
            eviction,
            replacing,
            evicted,
            unsettled: record.attempts,
            object: record.object.into(),
            provider_config: record.provider_config.into(),
            lifecycle: record.lifecycle.into(),
            reads: each(record.reads),
            granted_reads: each(record.granted_reads),
            predecessors: each(record.predecessors),
            type_name: record.type_name,
            key: record.key,
            uid: record.uid,
            serial: record.serial,
            restored: record.restored,
            approved_attempts: record.approved_attempts,
            current: record.current,
            deposed: record.deposed,
            reserved: record.reserved,
            config_claim: record.config_claim,
            last_applied: record.last_applied,
            remote_changes: record.remote_changes,
            input_changes: record.input_changes,
            deletion_tried: record.deletion_tried,
            import: record.import,
            validated: record.validated,
            terraform: record.terraform,
            inventory: record.inventory,
            moves: record.moves,
            history: record.history,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::*;

    const FORMAT_1: &str = include_str!("samples/record-1.json");
    const SAMPLE: &str = include_str!("samples/record-2.json");

    fn sample() -> Json {
        serde_json::from_str(SAMPLE).unwrap()
    }

    fn is_filled(json: &Json) -> bool {
        match json {
            Json::Array(items) => !items.is_empty() && items.iter().all(is_filled),
            Json::Object(entries) => !entries.is_empty() && entries.values().all(is_filled),
            other => !other.is_null() && other != "",
        }
    }

    #[test]
    fn a_record_of_format_1_loses_nothing_when_it_is_migrated() {
        let mut expected: Json = serde_json::from_str(FORMAT_1).unwrap();
        assert!(is_filled(&expected));
        let claim = expected.as_object_mut().unwrap().remove("claim");
        expected["current"]["claims"] = json!({"id": claim, "isFormat1": true});
        expected["deposed"][0]["claims"] = json!({});
        (expected["format"], expected["serial"]) = (json!(2), json!(0));
        let encoded = Record::decode(FORMAT_1.as_bytes()).unwrap().encode();
        assert_eq!(serde_json::from_slice::<Json>(&encoded).unwrap(), expected);
    }

    #[test]
    fn a_record_of_format_2_decodes_whole_and_encodes_the_same() {
        let mut evicted = sample();
        evicted.as_object_mut().unwrap().remove("eviction");
        (evicted["replacing"], evicted["evicted"]) = (json!(true), json!("3b1f5a7c9e0d2468"));
        let mut instance = sample();
        instance["inventory"] = serde_json::from_str(include_str!("samples/inventory-2.json")).unwrap();
        for stored in [sample(), evicted, instance] {
            assert!(is_filled(&stored));
            let encoded = Record::decode(stored.to_string().as_bytes()).unwrap().encode();
            assert_eq!(serde_json::from_slice::<Json>(&encoded).unwrap(), stored);
            assert_eq!(Record::decode(&encoded).unwrap().encode(), encoded);
        }
        let current = Record::decode(SAMPLE.as_bytes()).unwrap().current.unwrap();
        assert_eq!(current.private().unwrap(), b"\xff\0");
        assert!(current.state.get().contains("9007199254740993"));
        assert!(current.view().get("password").has_secret());
    }

    #[test]
    fn a_corrupt_or_newer_record_is_refused_and_never_quoted() {
        let edited = |key: &str, value: Json| {
            let mut record = sample();
            record[key] = value;
            record.to_string()
        };
        for (text, expected) in [
            (String::new(), "corrupt"),
            ("{}".to_owned(), "corrupt"),
            (SAMPLE[..SAMPLE.len() / 2].to_owned(), "corrupt"),
            (format!("{SAMPLE}{SAMPLE}"), "corrupt"),
            (SAMPLE.replace("\"current\"", "\"hunter2\""), "corrupt"),
            (edited("approvedAttempts", json!("hunter2")), "corrupt"),
            (edited("format", json!(0)), "corrupt"),
            (edited("format", json!(3)), "format 3, from a newer tfbridge"),
            (json!({"format": 3, "sealed": "hunter2"}).to_string(), "format 3, from a newer tfbridge"),
        ] {
            let error = Record::decode(text.as_bytes()).err().unwrap();
            assert!(error.contains(expected) && !error.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn a_record_that_lacks_a_part_is_refused() {
        let first: Json = serde_json::from_str(FORMAT_1).unwrap();
        for key in first.as_object().unwrap().keys().filter(|key| !["validated", "claim"].contains(&key.as_str())) {
            let mut record = sample();
            record.as_object_mut().unwrap().remove(key);
            assert!(Record::decode(record.to_string().as_bytes()).is_err(), "{key}");
        }
    }
}
