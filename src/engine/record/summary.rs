//! What can be learned from a record without a provider.

use serde_json::{Value as Json, json};

use super::Record;
use crate::{
    graph::Links,
    manifest::{ObjectRef, module::INSTANCE_LIFECYCLE},
    statefile::address::Address,
    status::{Action, Status},
    system::{Clock, SystemClock},
    value::Value,
};

pub struct RecordSummary {
    pub object: ObjectRef,
    pub type_name: String,
    /// How Terraform files know it.
    pub address: Option<Address>,
    pub provider_version: String,
    /// `id`, `atProvider` and the Ready condition, as last seen.
    pub status: Status,
    pub claim: Option<String>,
    pub links: Links,
    pub serial: u64,
    /// Equal for a record and those that were made from it by moves to other types, and for no others.
    pub lineage: String,
    /// Its claims are of format 1, so only a read tells which other resources ask for its object.
    pub is_outdated: bool,
    /// The readers that its replacement deletes first, each after its sources, and then those that it waits for.
    pub evicts: Vec<ObjectRef>,
    /// The latter alone.
    pub awaits: Vec<ObjectRef>,
    /// A manifest with the stored provider config and lifecycle: enough to delete with.
    pub manifest: Json,
    pub has_objects: bool,
    pub has_moved: bool,
    pub deposed: usize,
    /// A change was started and its result is not in the record.
    pub pending: Option<Action>,
}

impl RecordSummary {
    pub fn of(record: &[u8]) -> Result<Self, String> {
        let record = Record::decode(record)?;
        let mut status = Status::default();
        record.describe(&mut status, &SystemClock.now_text());
        let object = record.object.clone();
        let lifecycle = json!(record.lifecycle);
        let spec = match record.inventory {
            Some(_) => {
                json!({"lifecycle": Json::from_iter(INSTANCE_LIFECYCLE.map(|key| (key, lifecycle[key].clone())))})
            }
            None => json!({"providerConfigRef": record.provider_config, "lifecycle": lifecycle}),
        };
        Ok(Self {
            manifest: json!({
                "apiVersion": object.api_version(),
                "kind": object.kind,
                "metadata": {"name": object.name, "namespace": object.namespace},
                "spec": spec,
            }),
            address: record.terraform.address.parse().ok(),
            claim: record.claim(),
            links: record.links(),
            serial: record.serial,
            lineage: record.digest(&"lineage".into()),
            is_outdated: record.current.as_ref().is_some_and(|stored| stored.claims.is_format_1),
            has_objects: record.has_objects(),
            has_moved: record.went_to().is_some(),
            pending: record.intent().map(|intent| intent.action),
            evicts: record.eviction().map(|it| [&it.readers[..], &it.leaving].concat()).unwrap_or_default(),
            awaits: record.eviction().map(|it| it.leaving.clone()).unwrap_or_default(),
            provider_version: record.current.map(|stored| stored.provider_version).unwrap_or_default(),
            object,
            type_name: record.type_name,
            status,
            deposed: record.deposed.len(),
        })
    }
}

/// The remote object as last seen, with its secret marks.
pub fn recorded_view(record: &[u8]) -> Option<Value> {
    Some(Record::decode(record).ok()?.present()?.view())
}
