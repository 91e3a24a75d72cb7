//! One remote object, as a record holds it.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, value::RawValue};

use crate::{
    claim::Claims,
    install::Binary,
    plan::changes::AppliedConfig,
    plugin::ResourceState,
    schema::ResourceSchema,
    value::{CodecError, Path, Value, json},
};

/// The attributes that name an object, and those that say where that name counts.
const NAMES: [&str; 4] = ["id", "arn", "selfLink", "name"];
const PLACES: [&str; 7] = ["region", "zone", "location", "project", "namespace", "path", "filename"];

/// The parts with a default are absent from format 1.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct RemoteObject {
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
    /// A keyed digest of the location where it was last seen; in format 1, of all the provider settings.
    /// Empty if nothing shows that the provider config reaches it.
    #[serde(rename = "seenThrough")]
    pub location_digest: String,
    /// Its creation failed partway.
    pub tainted: bool,
    /// It was imported, handed over or restored, so the spec may differ from it through no edit.
    pub adopted: bool,
    /// The last read did not find it. The state stays, in case the next one does.
    pub missing: bool,
    /// Empty while it is only observed, or another record has it.
    #[serde(default)]
    pub claims: Claims,
    /// When it was created, in seconds since the Unix epoch, as long as no read has found it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unseen_since: Option<i64>,
    /// It was last read by an observer, which did not choose it to manage.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub observed: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failed_update: Option<FailedUpdate>,
    /// For an old object: what was last applied to it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub asked: Option<AppliedConfig>,
    /// For an old object: the spec went back from it to its predecessor, and nobody has approved its deletion.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reverted: bool,
}

/// Until an update succeeds, each of these fields may have its earlier value or the one in `state`.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FailedUpdate {
    pub fields: Vec<String>,
    pub state: Box<RawValue>,
    /// What the updates since the last success set out to apply.
    #[serde(default)]
    pub configs: Vec<Json>,
}

/// The fields of `config` that have that value in `view`. Null if there are none.
fn shown_in(config: &Json, view: &Json) -> Json {
    let Json::Object(fields) = config else { return if config == view { config.clone() } else { Json::Null } };
    let shown = fields.iter().map(|(key, field)| (key.clone(), shown_in(field, &view[key])));
    let shown = serde_json::Map::from_iter(shown.filter(|(_, field)| !field.is_null()));
    if shown.is_empty() { Json::Null } else { shown.into() }
}

/// `config` with the fields that only `other` has, at any depth.
pub fn with_fields_of(mut config: Json, other: &Json) -> Json {
    match (&mut config, other) {
        (Json::Object(own), Json::Object(others)) => {
            for (key, other) in others {
                let field = own.entry(key).or_insert(Json::Null);
                *field = with_fields_of(field.take(), other);
            }
        }
        (Json::Null, other) => config.clone_from(other),
        _ => {}
    }
    config
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StoredIdentity {
    pub version: i64,
    pub value: Box<RawValue>,
}

impl RemoteObject {
    pub fn new(
        binary: &Binary,
        schema: &ResourceSchema,
        instance: &ResourceState,
        view: &Value,
        location_digest: String,
    ) -> Result<Self, CodecError> {
        let identity = if instance.identity.is_null() { None } else { schema.identity.as_ref() };
        let identity = identity.and_then(|identity| {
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
            location_digest,
            ..Self::default()
        })
    }

    /// The same object with the state of `newer`.
    pub fn updated(&self, newer: Self) -> Self {
        let Self { tainted, adopted, reverted, observed, .. } = *self;
        let (claims, asked, failed_update) = (self.claims.clone(), self.asked.clone(), self.failed_update.clone());
        Self { tainted, adopted, reverted, observed, claims, asked, failed_update, ..newer }
    }

    /// What its failed updates did set, going by the last read.
    pub fn landed_config(&self) -> Json {
        let configs = self.failed_update.iter().flat_map(|failed| &failed.configs);
        configs.fold(Json::Null, |landed, config| with_fields_of(landed, &shown_in(config, &self.view)))
    }

    /// Its ID, unless it has none or that is secret.
    pub fn public_id(&self) -> Option<&str> {
        let is_secret = self.secret_paths.iter().any(|path| path.overlaps(&Path::default().child("id")));
        if is_secret { None } else { self.view["id"].as_str() }
    }

    /// The texts by which other objects refer to it.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        NAMES.into_iter().filter_map(|key| self.view[key].as_str()).filter(|name| !name.is_empty())
    }

    pub fn private(&self) -> Option<Vec<u8>> {
        STANDARD.decode(&self.private).ok()
    }

    /// With its secret marks.
    pub fn view(&self) -> Value {
        Value::from(&self.view).with_secrets(&self.secret_paths)
    }

    /// Whether both name one remote object, so that deleting the old would delete the new.
    /// Equal IDs are not enough: many are unique only in a region, or are a hash of the content.
    pub fn is_same_object(&self, other: &Self) -> bool {
        if let (Some(own), Some(others)) = (&self.claims.name, &other.claims.name) {
            // The ARN shows a part that the name fields lack. It repeats an S3 key as that was spelt.
            let arn = |stored: &Self| stored.view["arn"].as_str().map(|arn| arn.replace("/./", "/").replace('/', ""));
            return own == others && arn(self).zip(arn(other)).is_none_or(|(own, others)| own == others);
        }
        let equal = |key: &str| {
            let (own, others) = (&self.view[key], &other.view[key]);
            (!own.is_null() && !others.is_null()).then(|| own == others)
        };
        let identity = self.identity.as_ref().zip(other.identity.as_ref());
        let identity = identity.map(|(own, others)| own.value.get() == others.value.get());
        let by_name = Vec::from_iter(NAMES.into_iter().filter_map(equal).chain(identity));
        !by_name.is_empty() && by_name.into_iter().chain(PLACES.into_iter().filter_map(equal)).all(|is_equal| is_equal)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn any_difference_in_name_or_place_outranks_an_equal_id() {
        for (one, other, expected) in [
            (json!({"id": "a", "tags": 1}), json!({"id": "a", "tags": 2}), true),
            (json!({"id": "a", "arn": "x"}), json!({"id": "a"}), true),
            (json!({"id": "a", "arn": "x"}), json!({"id": "a", "arn": "y"}), false),
            (json!({"id": "a", "region": "x"}), json!({"id": "a", "region": "y"}), false),
            (json!({"id": "a", "filename": "x"}), json!({"id": "a", "filename": "y"}), false),
            (json!({"region": "x"}), json!({"region": "x"}), false),
        ] {
            let stored = |view: &Json| RemoteObject { view: view.clone(), ..RemoteObject::default() };
            assert_eq!(stored(&one).is_same_object(&stored(&other)), expected, "{one} {other}");
        }
    }
}
