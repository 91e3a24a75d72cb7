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
    expression::types::to_wire,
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
    let is_offline = |output: &&Output| {
        let inputs = output.formula.object.manifest["spec"]["inputs"].as_object();
        !output.is_provisional && inputs.into_iter().flatten().all(|(_, input)| input["data"].is_null())
    };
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
        let old: StateOutput = serde_json::from_str(entry.get()).ok()?;
        let ty = Type::parse(old.ty.get().as_bytes()).ok()?;
        let fields = self.evaluate(records, engine).await?;
        let decoded = |raw: &RawValue| json::decode(raw.get().as_bytes(), &ty).ok();
        let value = json::encode(&to_wire(fields.get("value").clone().unmarked(), &ty).ok()?, &ty).ok()?;
        if decoded(&value) == decoded(&old.value) {
            return Some(entry.to_owned());
        }
        to_raw_value(&StateOutput { value, ty: old.ty, sensitive: old.sensitive || fields.has_secret() }).ok()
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
