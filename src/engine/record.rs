//! The record: all that is known of one managed resource. It holds secrets.

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, value::RawValue};

use super::export::InTerraform;
use crate::{
    install::Binary,
    manifest::{ConfigRef, Lifecycle, ObjectRef},
    plan::{changes::Asked, id::digest},
    plugin::Instance,
    schema::ResourceSchema,
    status::{Action, Readiness},
    value::{CodecError, Path, Value, json},
};

/// Raise it with any change that an earlier release could not read, and keep a sample of each in `samples/`.
const FORMAT: u32 = 1;

/// Optional parts must be written as null: a record that had lost `current` would pass for one with nothing created.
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
    pub reads: Vec<ObjectRef>,
    /// Part of every plan id, which is what makes an approval good only once.
    pub approved_attempts: u64,
    #[serde(deserialize_with = "Option::deserialize")]
    pub current: Option<Stored>,
    /// The old objects of create-first replacements, until they are deleted.
    pub deposed: Vec<Stored>,
    /// A change that may have started.
    #[serde(deserialize_with = "Option::deserialize")]
    pub intent: Option<Intent>,
    /// The old object is deleted and the new one is still to be made.
    pub replacing: bool,
    pub last_applied: Asked,
    /// Where the remote object has changed since the last apply.
    pub remote_changes: Vec<Path>,
    /// The applies since a plan last found nothing to do.
    #[serde(deserialize_with = "Option::deserialize")]
    pub unsettled: Option<Unsettled>,
    #[serde(deserialize_with = "Option::deserialize")]
    pub claim: Option<String>,
    pub terraform: InTerraform,
    /// A keyed digest of the last config to which the provider's validation had nothing to say. It only saves a call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub validated: Option<String>,
}

/// One remote object.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Stored {
    pub provider_source: String,
    pub provider_version: String,
    pub schema_version: i64,
    /// As in a Terraform state file.
    pub state: Box<RawValue>,
    /// Base64.
    pub private: String,
    pub identity: Option<StoredIdentity>,
    /// The state with the manifest's names, so that status and readers need no provider.
    pub view: Json,
    pub secret_paths: Vec<Path>,
    /// A keyed digest of the provider settings through which it was last seen.
    pub seen_through: String,
    /// Its creation failed partway.
    pub tainted: bool,
    /// It was imported.
    pub adopted: bool,
    /// The last read did not find it. The state stays, in case the next one does.
    pub missing: bool,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StoredIdentity {
    pub version: i64,
    pub value: Box<RawValue>,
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
pub struct Unsettled {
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
            Ok(record) if record.format == FORMAT => Ok(record),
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

    pub fn digest_of(&self, asked: &Asked) -> String {
        digest(self.key.as_bytes(), &asked.config)
    }

    /// Calls off a create-first replacement that has no new object, once the spec is the old object's again.
    /// A create would only collide with that object.
    pub fn reinstate_deposed(&mut self, asked: &Asked) {
        let is_called_off = self.current.is_none() && self.intent.is_none() && self.last_applied.config == asked.config;
        if let Some(old) = self.deposed.pop_if(|_| is_called_off) {
            (self.current, self.replacing, self.unsettled) = (Some(old), false, None);
        }
    }

    /// The remote object, unless it has vanished.
    pub fn present(&self) -> Option<&Stored> {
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

impl Stored {
    pub fn new(
        binary: &Binary,
        schema: &ResourceSchema,
        instance: &Instance,
        view: &Value,
        seen_through: String,
    ) -> Result<Self, CodecError> {
        let identity = schema.identity.as_ref().filter(|_| !instance.identity.is_null()).and_then(|identity| {
            Some(StoredIdentity {
                version: identity.version,
                value: json::encode(&instance.identity, &identity.ty).ok()?,
            })
        });
        Ok(Self {
            provider_source: binary.source.clone(),
            provider_version: binary.version.clone(),
            schema_version: schema.state.version,
            state: json::encode(&instance.state, &schema.state.ty)?,
            private: STANDARD.encode(&instance.private),
            identity,
            view: view.reveal(),
            secret_paths: view.secret_paths(),
            seen_through,
            tainted: false,
            adopted: false,
            missing: false,
        })
    }

    pub fn private(&self) -> Option<Vec<u8>> {
        STANDARD.decode(&self.private).ok()
    }

    /// With its secret marks.
    pub fn view(&self) -> Value {
        Value::from(&self.view).with_secrets(&self.secret_paths)
    }

    /// Whether both name one remote object, so that deleting the old would delete the new.
    pub fn is_same_object(&self, other: &Self) -> bool {
        let differs = |key: &str| {
            (!self.view[key].is_null() && !other.view[key].is_null()).then(|| self.view[key] != other.view[key])
        };
        let identity_differs = || Some(self.identity.as_ref()?.value.get() != other.identity.as_ref()?.value.get());
        !differs("id").or_else(identity_differs).or_else(|| differs("arn")).or_else(|| differs("name")).unwrap_or(true)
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
    use serde_json::json;

    use super::*;

    const SAMPLE: &str = include_str!("samples/record-1.json");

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
    fn a_record_of_format_1_decodes_whole_and_encodes_the_same() {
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
            (edited("format", json!(2)), "format 2, from a newer tfbridge"),
            (json!({"format": 2, "sealed": "hunter2"}).to_string(), "format 2, from a newer tfbridge"),
        ] {
            let error = Record::decode(text.as_bytes()).err().unwrap();
            assert!(error.contains(expected) && !error.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn a_record_that_lacks_a_part_is_refused() {
        for key in sample().as_object().unwrap().keys().filter(|key| *key != "validated") {
            let mut record = sample();
            record.as_object_mut().unwrap().remove(key);
            assert!(Record::decode(record.to_string().as_bytes()).is_err(), "{key}");
        }
    }
}
