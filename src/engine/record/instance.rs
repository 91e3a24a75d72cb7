//! The record of an instance of a Module. Its outputs stand where a resource has its remote object, so readers take both alike.

use std::collections::HashSet;

use bytes::Bytes;
use jiff::Timestamp;

use super::{Record, RemoteObject};
use crate::{
    engine::Stop,
    graph::Links,
    manifest::{Deletion, Lifecycle, Manifest, ObjectRef},
    module::{inventory::Inventory, revision},
    status::{
        Action, Cause, Change, PlanSummary,
        audit::{Approval, AuditEntry, AuditResult},
    },
    value::Value,
};

#[derive(Clone)]
pub struct InstanceRecord {
    record: Record,
    approved: Option<AuditEntry>,
    pub inventory: Inventory,
    /// The last that was valid.
    pub lifecycle: Lifecycle,
    /// Absent until they all have had a value.
    pub outputs: Option<Value>,
    /// What its history has gained since it was opened.
    pub audit: Vec<AuditEntry>,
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
        Ok(Self { outputs: record.ready_view(), inventory, lifecycle, record, approved: None, audit: Vec::new() })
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

    /// The plan is approved. It comes into the history when the record is sealed.
    pub fn note_approval(&mut self, plan: &PlanSummary, approval: Approval, now: Timestamp) {
        let entry = AuditEntry::of_plan(now, plan, Some(approval));
        self.approved = Some(AuditEntry { result: AuditResult::Approved, cause: None, ..entry });
    }

    fn note(&mut self, entry: AuditEntry) {
        self.record.note_done(entry.clone());
        self.audit.push(entry);
    }

    /// The children tell their own changes, but the record of one that has left is gone.
    fn audit_inventory(&mut self, now: Timestamp) {
        if let Some(entry) = self.approved.take() {
            self.note(entry);
        }
        let mut before = self.record.inventory.clone().unwrap_or_default();
        if before.revision != self.inventory.revision {
            let action = if before.revision.is_empty() { Action::Create } else { Action::Update };
            let [old, new] =
                [&before, &self.inventory].map(|it| (!it.revision.is_empty()).then(|| it.revision.as_str().into()));
            let change = Change {
                field: "status.revision".into(),
                before: old,
                after: new,
                cause: Cause::Spec,
                ..Change::default()
            };
            self.note(AuditEntry { changes: vec![change], ..AuditEntry::new(now, action, AuditResult::Revised) });
        }
        let staying = HashSet::<_>::from_iter(self.inventory.children.iter().map(|child| &child.object));
        before.children.retain(|child| !staying.contains(&child.object));
        for child in before.children {
            let approval = self.approval_to_delete(&child.address);
            let entry = AuditEntry::new(now, Action::Delete, AuditResult::Removed);
            self.note(AuditEntry { address: Some(child.address), approval, ..entry });
        }
    }

    /// The latest, unless an earlier child of that address has used it.
    fn approval_to_delete(&self, address: &str) -> Option<Approval> {
        let since = self.record.history().iter().rev().take_while(|it| it.address.as_deref() != Some(address));
        let lists =
            |it: &&AuditEntry| it.resources.iter().any(|it| it.address == address && it.action == Action::Delete);
        since.into_iter().find(lists)?.approval.clone()
    }

    /// With its links, unless nothing has changed. Its serial is then past `last_seen`.
    pub fn seal(&mut self, last_seen: Option<u64>, now: Timestamp) -> Option<(Bytes, Links)> {
        let before = self.record.encode();
        self.audit_inventory(now);
        let Self { record, inventory, lifecycle, outputs, .. } = self;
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
