//! Keeps the outputs of a converted state file true, since other configurations read them.

use std::{collections::BTreeMap, sync::Arc};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::{
    Value as Json,
    value::{RawValue, to_raw_value},
};

use crate::{
    engine::{self, Engine, Related, Request},
    manifest::{Manifest, ObjectRef},
    terraform::Output,
    value::{Type, Value, json},
};

/// How to work out an output.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Formula {
    manifest: Json,
    secret: Option<Json>,
}

/// An output in a state file.
#[derive(Serialize, Deserialize)]
struct Entry {
    value: Box<RawValue>,
    #[serde(rename = "type")]
    ty: Box<RawValue>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    sensitive: bool,
}

/// Leaves out those that read a data source: an export calls no cloud.
pub fn formulas(outputs: &[Output]) -> BTreeMap<String, Formula> {
    let is_offline = |output: &&Output| {
        let inputs = output.object.manifest["spec"]["inputs"].as_object();
        inputs.into_iter().flatten().all(|(_, input)| input["data"].is_null())
    };
    let formula = |Output { object, secret, .. }: &Output| {
        let secret = secret.as_ref().map(|secret| Json::clone(&secret.manifest));
        (object.id.name.clone(), Formula { manifest: Json::clone(&object.manifest), secret })
    };
    outputs.iter().filter(is_offline).map(formula).collect()
}

impl Formula {
    /// The entry with today's value, if that can be worked out and has the entry's type.
    pub async fn update(
        &self,
        entry: &RawValue,
        records: &[(ObjectRef, Bytes)],
        engine: &Engine,
    ) -> Option<Box<RawValue>> {
        let old: Entry = serde_json::from_str(entry.get()).ok()?;
        let ty = Type::parse(old.ty.get().as_bytes()).ok()?;
        let fields = self.evaluate(records, engine).await?;
        let decoded = |raw: &RawValue| json::decode(raw.get().as_bytes(), &ty).ok();
        let value = json::encode(fields.get("value"), &ty).ok()?;
        if decoded(&value) == decoded(&old.value) {
            return Some(entry.to_owned());
        }
        to_raw_value(&Entry { value, ty: old.ty, sensitive: old.sensitive || fields.has_secret() }).ok()
    }

    async fn evaluate(&self, records: &[(ObjectRef, Bytes)], engine: &Engine) -> Option<Value> {
        let manifest = Arc::new(Manifest::from(self.manifest.clone()));
        let reads = manifest.direct_needs();
        let resources = records.iter().filter(|(id, _)| reads.contains(id)).map(|(id, record)| {
            (id.clone(), Related { planned: engine::recorded_view(record).map(Arc::new), ..Related::default() })
        });
        let secret =
            self.secret.iter().filter_map(|secret| Some((ObjectRef::of(secret)?, Related::of(secret.clone()))));
        let related = resources.chain(secret).collect();
        engine.evaluate(Request { manifest, related, ..Request::default() }).await.ok()
    }
}
