//! The record: all that is known of one managed resource. It holds secrets.

pub mod export;
pub mod inspect;
pub mod object;
pub mod restore;
pub mod summary;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use self::{export::InTerraform, object::RemoteObject};
use crate::{
    graph::Links,
    manifest::{ConfigRef, Lifecycle, Mode, ObjectRef},
    plan::{changes::AppliedConfig, id::digest},
    status::{Action, Readiness},
    value::Path,
};

/// Raise it with any change that an earlier release could not read, and keep a sample of each in `samples/`.
const FORMAT: u32 = 2;
const MAX_PREDECESSORS: usize = 8;

/// Optional parts must be written as null: a record that had lost `current` would pass for one with nothing created.
/// Those with a default are absent from format 1.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Record {
    format: u32,
    pub object: ObjectRef,
    pub type_name: String,
    /// Keys this record's digests. Made when there is first something to record.
    pub key: String,
    /// The last one that found or changed the object, whatever the spec has named since.
    pub provider_config: ConfigRef,
    pub lifecycle: Lifecycle,
    /// The resources that its remote objects were made from, whatever the spec has named since.
    pub reads: Vec<ObjectRef>,
    /// Part of every plan id, which is what makes an approval good only once.
    pub approved_attempts: u64,
    #[serde(deserialize_with = "Option::deserialize")]
    pub current: Option<RemoteObject>,
    /// The old objects of create-first replacements, until they are deleted.
    pub deposed: Vec<RemoteObject>,
    /// A change that may have started.
    #[serde(deserialize_with = "Option::deserialize")]
    pub intent: Option<Intent>,
    /// The old object is deleted and the new one is still to be made.
    pub replacing: bool,
    pub last_applied: AppliedConfig,
    /// Where the remote object has changed since the last apply.
    pub remote_changes: Vec<Path>,
    /// The applies since a plan last found nothing to do.
    #[serde(deserialize_with = "Option::deserialize")]
    pub unsettled: Option<ConvergenceAttempts>,
    /// Where format 1 has the claim of `current`.
    #[serde(default, skip_serializing)]
    claim: Option<String>,
    pub terraform: InTerraform,
    /// A keyed digest of the last config to which the provider's validation had nothing to say. It only saves a call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub validated: Option<String>,
    /// Rises with every change, also from one record of an object to the next. Zero before the first.
    #[serde(default)]
    pub serial: u64,
    /// The serial past which it was last accepted although it was older. Part of every plan id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restored: Option<u64>,
    /// Of the resource in a cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
    /// The claim by name of the object that a change under way will make.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reserved: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub eviction: Option<Eviction>,
    /// Its object was deleted for a source's replacement, whose approval covers the spec with this keyed digest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub evicted: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub import: Option<ImportCheck>,
    /// A deletion of the current object was started, and the resource has not been reconciled since.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub deletion_tried: bool,
    /// The resources that handed its object over, the latest last.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub predecessors: Vec<ObjectRef>,
    /// The claim by config of the current object.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub config_claim: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input_changes: Option<InputChanges>,
}

/// A replacement that may go ahead once its readers are deleted.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Eviction {
    /// A keyed digest of the config that it is for.
    pub config: String,
    /// Each comes after its sources.
    pub readers: Vec<ObjectRef>,
    /// Readers that are being deleted anyway.
    pub leaving: Vec<ObjectRef>,
}

/// What `spec.import` named when it was last looked up.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ImportCheck {
    /// A keyed digest of all that it went by.
    pub digest: String,
    /// That is not the record's object.
    pub is_other: bool,
}

/// Where inputs changed a config that is not applied yet. Renaming their source does not make that an edit.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct InputChanges {
    /// A keyed digest.
    pub config: String,
    pub paths: Vec<Path>,
}

impl Eviction {
    pub fn waits_for(&self, reader: &ObjectRef) -> bool {
        self.readers.contains(reader) || self.leaving.contains(reader)
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Intent {
    pub operation: String,
    /// Create, Update or Delete.
    pub action: Action,
    /// It used up an approval.
    pub approved: bool,
    /// Why the result is lost, if that is known.
    pub failure: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ConvergenceAttempts {
    /// A keyed digest of the config that they were for.
    pub config: String,
    pub applies: u32,
    /// Of the last one, in seconds since the Unix epoch.
    pub time: i64,
    /// Whether the last one was a replacement.
    pub replaced: bool,
}

impl Record {
    pub fn new(object: ObjectRef) -> Self {
        Self { format: FORMAT, object, ..Self::default() }
    }

    /// The error never quotes the record.
    pub fn decode(bytes: &[u8]) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }
        match serde_json::from_slice::<Self>(bytes) {
            Ok(record) if (1..=FORMAT).contains(&record.format) => Ok(record.migrated()),
            decoded => Err(match (serde_json::from_slice(bytes), decoded) {
                (Ok(Version { format }), _) if format > FORMAT => {
                    format!("the record has format {format}, from a newer tfbridge; this one reads up to {FORMAT}")
                }
                (_, Err(error)) => format!("the record is corrupt at line {}, column {}", error.line(), error.column()),
                _ => "the record is corrupt".to_owned(),
            }),
        }
    }

    fn migrated(mut self) -> Self {
        if let (Some(claim), Some(current)) = (self.claim.take(), &mut self.current) {
            (current.claims.id, current.claims.is_format_1) = (Some(claim), true);
        }
        if let Some(current) = self.current.as_mut().filter(|_| self.format == 1) {
            current.observed = self.lifecycle.mode == Mode::Observe;
        }
        Self { format: FORMAT, ..self }
    }

    pub fn encode(&self) -> Bytes {
        #[expect(clippy::expect_used, reason = "every map in a record has text keys")]
        serde_json::to_vec(self).expect("records serialise").into()
    }

    pub fn is_empty(&self) -> bool {
        self.current.is_none()
            && self.deposed.is_empty()
            && self.intent.is_none()
            && !self.replacing
            && self.approved_attempts == 0
    }

    pub fn ensure_key(&mut self) {
        if self.key.is_empty() {
            self.key = random_hex();
        }
    }

    pub fn digest_of(&self, asked: &AppliedConfig) -> String {
        digest(self.key.as_bytes(), &asked.config)
    }

    pub fn objects(&self) -> impl Iterator<Item = &RemoteObject> {
        self.current.iter().chain(&self.deposed)
    }

    pub fn claim(&self) -> Option<String> {
        self.current.as_ref()?.claims.id.clone()
    }

    pub fn links(&self) -> Links {
        let mut claims = Vec::new();
        for claim in
            self.objects().flat_map(|stored| stored.claims.all()).chain(&self.reserved).chain(&self.config_claim)
        {
            claims.extend((!claims.contains(claim)).then(|| claim.clone()));
        }
        Links {
            claims,
            reads: self.reads.clone(),
            predecessors: self.predecessors.clone(),
            is_evicting: self.eviction.is_some(),
        }
    }

    pub fn old_names(&self) -> Vec<String> {
        let is_current = |name: &&str| self.current.iter().flat_map(RemoteObject::names).any(|own| own == *name);
        self.deposed.iter().flat_map(RemoteObject::names).filter(|name| !is_current(name)).map(str::to_owned).collect()
    }

    pub fn succeed(&mut self, predecessor: &Self) {
        self.predecessors = [&predecessor.predecessors[..], std::slice::from_ref(&predecessor.object)].concat();
        self.predecessors.retain(|name| *name != self.object);
        self.predecessors.drain(..self.predecessors.len().saturating_sub(MAX_PREDECESSORS));
    }

    pub fn add_reads(&mut self, reads: &[ObjectRef]) {
        self.reads.extend_from_slice(reads);
        self.reads.sort();
        self.reads.dedup();
    }

    /// For when the current object is made from `reads` alone. An old object still holds on to its own sources.
    pub fn settle_reads(&mut self, reads: &[ObjectRef]) {
        if self.deposed.is_empty() {
            self.reads.clear();
        }
        self.add_reads(reads);
    }

    /// Makes the current object an old one, to be deleted once its successor is whole.
    pub fn depose(&mut self) {
        let old = self.current.take().map(|old| RemoteObject { asked: Some(self.last_applied.clone()), ..old });
        self.deposed.extend(old);
    }

    /// Drops what only a change under way, or an object, has a use for.
    pub fn tidy(&mut self) {
        if self.intent.is_none() && !self.replacing && self.eviction.is_none() {
            self.reserved = None;
        }
        if self.intent.is_none() && self.objects().next().is_none() {
            self.reads.clear();
        }
        if self.present().is_none_or(|stored| stored.claims.id.is_none() || stored.claims.name.is_some()) {
            self.config_claim = None;
        }
    }

    /// The remote object, unless it has vanished.
    pub fn present(&self) -> Option<&RemoteObject> {
        self.current.as_ref().filter(|stored| !stored.missing)
    }

    pub fn readiness(&self) -> Readiness {
        match (&self.current, &self.intent) {
            (Some(stored), _) if !stored.missing && stored.tainted => Readiness::Tainted,
            (Some(stored), _) if !stored.missing => Readiness::Available,
            (_, Some(intent)) if intent.action == Action::Create => Readiness::Creating,
            (Some(_), _) => Readiness::Missing,
            (None, _) => Readiness::NotCreated,
        }
    }

    /// Takes back an intent that certainly changed nothing, and the approval that it used.
    pub fn withdraw_intent(&mut self) {
        if self.intent.take().is_some_and(|intent| intent.approved) {
            self.approved_attempts = self.approved_attempts.saturating_sub(1);
        }
    }
}

pub fn random_hex() -> String {
    let mut bytes = [0; 16];
    #[expect(clippy::expect_used, reason = "nothing can be kept private without randomness")]
    getrandom::fill(&mut bytes).expect("the system gives random bytes");
    hex::encode(bytes)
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
        assert!(is_filled(&sample()));
        let record = Record::decode(SAMPLE.as_bytes()).unwrap();
        let encoded = record.encode();
        assert_eq!(serde_json::from_slice::<Json>(&encoded).unwrap(), sample());
        assert_eq!(Record::decode(&encoded).unwrap().encode(), encoded);

        let current = record.current.unwrap();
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
