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
    expression::types::{to_wire, type_of},
    manifest::{Manifest, ObjectRef},
    statefile::StateOutput,
    terraform::{self, Output},
    value::{Type, Value, json},
};

/// How to work out an output.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Formula {
    manifest: Json,
    secret: Option<Json>,
}

/// Leaves out those that read a data source: an export calls no cloud.
pub fn formulas(outputs: &[Output]) -> BTreeMap<String, Formula> {
    let is_offline = |output: &&Output| !output.is_provisional && !output.reads_data();
    let formula = |Output { formula: terraform::Formula { object, secret }, .. }: &Output| {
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
        let fields = self.evaluate(records, engine).await?;
        let value = fields.get("value").clone();
        updated(entry, &if fields.has_secret() { value.secret() } else { value })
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

/// The entry with this value, if that has the entry's type.
pub fn updated(entry: &RawValue, new: &Value) -> Option<Box<RawValue>> {
    let old: StateOutput = serde_json::from_str(entry.get()).ok()?;
    let ty = Type::parse(old.ty.get().as_bytes()).ok()?;
    let decoded = |raw: &RawValue| json::decode(raw.get().as_bytes(), &ty).ok();
    let value = json::encode(&to_wire(new.clone().unmarked(), &ty).ok()?, &ty).ok()?;
    if decoded(&value) == decoded(&old.value) {
        return Some(entry.to_owned());
    }
    to_raw_value(&StateOutput { value, ty: old.ty, sensitive: old.sensitive || new.has_secret() }).ok()
}

/// An entry with the type that a literal of this value has.
pub fn untyped(value: &Value) -> Option<Box<RawValue>> {
    let plain = value.reveal();
    let ty = to_raw_value(&type_of(&Value::from(&plain)).to_json()).ok()?;
    to_raw_value(&StateOutput { value: to_raw_value(&plain).ok()?, ty, sensitive: value.has_secret() }).ok()
}
