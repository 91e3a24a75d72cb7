//! The record of an instance of a Module. Its outputs stand where a resource has its remote object, so readers take both alike.

use bytes::Bytes;
use jiff::Timestamp;

use super::{Record, RemoteObject};
use crate::{
    engine::Stop,
    graph::Links,
    manifest::{Deletion, Lifecycle, Manifest, ObjectRef},
    module::{inventory::Inventory, revision},
    value::Value,
};

#[derive(Clone)]
pub struct InstanceRecord {
    record: Record,
    pub inventory: Inventory,
    /// The last that was valid.
    pub lifecycle: Lifecycle,
    /// Absent until they all have had a value.
    pub outputs: Option<Value>,
}

impl InstanceRecord {
    /// A new one, if nothing is stored.
    pub fn open(id: &ObjectRef, stored: Option<&[u8]>) -> Result<Self, String> {
        let mut record = stored.map_or_else(|| Ok(Record::new(id.clone())), Record::decode)?;
        if record.object != *id || (stored.is_some() && record.inventory.is_none()) {
            return Err(format!("the record is that of {} in namespace {}", record.object, record.object.namespace));
        }
        record.ensure_key();
        let (inventory, lifecycle) = (record.inventory.clone().unwrap_or_default(), record.lifecycle.clone());
        Ok(Self { outputs: record.ready_view(), inventory, lifecycle, record })
    }

    /// Takes the instance's lifecycle, unless its spec is too broken to tell that. It never errs towards deleting.
    pub fn take_in(&mut self, instance: &Manifest, now: &str) {
        let lifecycle = &instance.spec.lifecycle;
        let is_broken = instance.problems.iter().any(|problem| problem.field.starts_with("spec.lifecycle"))
            || (!instance.problems.is_empty() && instance.raw_spec()["lifecycle"].is_null());
        if !is_broken {
            self.lifecycle =
                Lifecycle { mode: lifecycle.mode, interval: lifecycle.interval.clone(), ..Lifecycle::default() };
        }
        if !is_broken || lifecycle.deletion == Deletion::Abandon {
            self.lifecycle.deletion = lifecycle.deletion;
        }
        if self.inventory.time.is_empty() {
            now.clone_into(&mut self.inventory.time);
        }
    }

    pub fn hindrance(&self, instance: &Manifest, is_deleting: bool) -> Option<Stop> {
        self.record.hindrance(instance, is_deleting)
    }

    pub fn has_moved(&self) -> bool {
        self.record.went_to().is_some()
    }

    pub fn key(&self) -> &str {
        &self.record.key
    }

    /// Zero before it is first stored.
    pub fn serial(&self) -> u64 {
        self.record.serial
    }

    /// With its links, unless nothing has changed. Its serial is then past `last_seen`.
    pub fn seal(&mut self, last_seen: Option<u64>, now: Timestamp) -> Option<(Bytes, Links)> {
        let (before, Self { record, inventory, lifecycle, outputs }) = (self.record.encode(), self);
        // The revision is among its sources so that whoever sees only the links can tell which revisions are in use.
        let revision =
            (!inventory.revision.is_empty()).then(|| revision::record_name(&inventory.module, &inventory.revision));
        record.reads = inventory.reads.iter().cloned().chain(revision).collect();
        (record.inventory, record.lifecycle) = (Some(inventory.clone()), lifecycle.clone());
        record.current = outputs.as_ref().map(|outputs| RemoteObject {
            view: outputs.reveal(),
            secret_paths: outputs.secret_paths(),
            ..RemoteObject::default()
        });
        (record.encode() != before || last_seen > Some(record.serial)).then(|| {
            record.advance_serial(record.serial, last_seen, now);
            (record.encode(), record.links())
        })
    }
}

/// What a status shows of outputs: those that have a value and hold nothing secret.
pub fn public_outputs(outputs: &Value) -> serde_json::Value {
    let public =
        outputs.entries().into_iter().flatten().filter(|(_, it)| !it.has_secret() && !it.is_null() && it.is_known());
    public.map(|(name, value)| (name, value.reveal())).collect()
}
