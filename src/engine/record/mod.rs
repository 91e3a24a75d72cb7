//! The record: all that is known of one managed resource. It holds secrets.
//!
//! This file has its states and what can be asked of it. Every change is a method in `transitions`, and `format` is how
//! it is stored.

pub mod export;
mod format;
pub mod history;
pub mod inspect;
pub mod instance;
pub mod moving;
pub mod object;
pub mod restoring;
pub mod summary;
mod transitions;

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use self::export::InTerraform;
use self::object::FailedUpdate;
pub use self::{object::RemoteObject, transitions::Predecessor};
use crate::{
    graph::Links,
    manifest::{ConfigRef, Lifecycle, ObjectRef},
    module::inventory::Inventory,
    plan::{changes::AppliedConfig, id::digest},
    status::{Action, Readiness, Status},
    value::{Path, Value},
};

#[derive(Clone, Default)]
pub struct Record {
    object: ObjectRef,
    type_name: String,
    /// Keys this record's digests. Made when there is first something to record.
    key: String,
    /// Of the resource in a cluster.
    uid: Option<String>,
    /// Rises with every change, also from one record of an object to the next. Zero before the first.
    serial: u64,
    /// The serial past which it was last accepted although it was older. Part of every plan id.
    restored: Option<u64>,
    /// Part of every plan id, which is what makes an approval good only once.
    approved_attempts: u64,

    operation: OperationState,
    replacement: ReplacementState,
    current: Option<RemoteObject>,
    /// The old objects of create-first replacements, until they are deleted.
    deposed: Vec<RemoteObject>,

    /// The last one that found or changed the object, whatever the spec has named since.
    provider_config: ConfigRef,
    lifecycle: Lifecycle,
    /// The resources that its remote objects were made from, whatever the spec has named since.
    reads: Vec<ObjectRef>,
    /// Those of them that it has by an InputGrant.
    granted_reads: Vec<ObjectRef>,
    /// The resources that handed its object over, the latest last.
    predecessors: Vec<ObjectRef>,
    /// The claim by name of the object that a change under way will make.
    reserved: Option<String>,
    /// The claim by config of the current object.
    config_claim: Option<String>,

    last_applied: AppliedConfig,
    /// Where the remote object has changed since the last apply.
    remote_changes: Vec<Path>,
    input_changes: Option<InputChanges>,
    attempts: Option<ConvergenceAttempts>,
    /// A deletion of the current object was started, and the resource has not been reconciled since.
    deletion_tried: bool,
    import: Option<ImportCheck>,
    /// A keyed digest of the last config to which the provider's validation had nothing to say. It only saves a call.
    validated: Option<String>,
    terraform: InTerraform,
    /// Only an instance of a Module has one.
    inventory: Option<Inventory>,
    moves: moving::Moves,
    history: history::History,
}

/// Where the record stands with the one provider call that changes something.
#[derive(Clone, Default)]
pub enum OperationState {
    #[default]
    Idle,
    /// The call may have started. Only the process that prepared it knows.
    Announced(Intent),
    /// A create may or may not have happened, and no read can tell, because there is no state to read by.
    CreateLost { intent: Intent, failure: Option<String> },
}

/// How far a replacement has come that deletes before it creates.
#[derive(Clone, Default, PartialEq)]
pub enum ReplacementState {
    #[default]
    None,
    /// It may go ahead once its readers are deleted.
    Evicting(Eviction),
    /// The old object is deleted, and the new one is still to be made.
    OldDeleted,
    /// The same, for a source's replacement, whose approval covers the spec with this keyed digest.
    Evicted { spec: String },
}

#[derive(Clone)]
pub struct Intent {
    pub operation: String,
    /// Create, Update or Delete.
    pub action: Action,
    /// It used up an approval.
    pub approved: bool,
    /// Of an update: what is in doubt if it fails or its result is lost.
    pub attempt: Option<FailedUpdate>,
}

#[derive(Clone, PartialEq)]
pub struct Eviction {
    /// A keyed digest of the config that it is for.
    pub config: String,
    /// Each comes after its sources.
    pub readers: Vec<ObjectRef>,
    /// Readers that are being deleted anyway.
    pub leaving: Vec<ObjectRef>,
    /// It leaves a reader standing that was only at risk.
    pub is_partial: bool,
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

/// The applies since a plan last found nothing to do.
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

/// Differs between two records of which the older must not take the place of the newer.
#[derive(Clone, Default, PartialEq)]
pub struct Progress {
    operation: Option<String>,
    approved_attempts: u64,
    restored: Option<u64>,
    is_evicting: bool,
    objects: usize,
    id: Option<String>,
}

impl Eviction {
    pub fn waits_for(&self, reader: &ObjectRef) -> bool {
        self.readers.contains(reader) || self.leaving.contains(reader)
    }
}

macro_rules! getters {
    ($($field:ident: $type:ty),+ $(,)?) => {$(
        pub fn $field(&self) -> &$type {
            &self.$field
        }
    )+};
}

impl Record {
    getters! {
        object: ObjectRef,
        type_name: str,
        key: str,
        operation: OperationState,
        replacement: ReplacementState,
        deposed: [RemoteObject],
        provider_config: ConfigRef,
        lifecycle: Lifecycle,
        reads: [ObjectRef],
        last_applied: AppliedConfig,
        remote_changes: [Path],
        attempts: Option<ConvergenceAttempts>,
        import: Option<ImportCheck>,
        validated: Option<String>,
    }

    pub fn new(object: ObjectRef) -> Self {
        Self { object, ..Self::default() }
    }

    pub fn serial(&self) -> u64 {
        self.serial
    }

    /// The count of used approvals, and the serial of a restore.
    pub fn approval_epoch(&self) -> (u64, Option<u64>) {
        (self.approved_attempts, self.restored)
    }

    pub fn has_reserved(&self) -> bool {
        self.reserved.is_some()
    }

    pub fn is_restored(&self) -> bool {
        self.restored.is_some()
    }

    /// It was restored and has not read its object since, whose name another resource may have taken meanwhile.
    pub fn is_unconfirmed(&self) -> bool {
        self.is_restored() && self.current().is_some_and(|object| object.location_digest.is_empty())
    }

    /// Of two records with one object, whether this one came by it later, and so knows what was last done to it.
    /// A resource that was renamed and renamed back is in the other's list too, and then the serials tell.
    pub fn cmp_recency(&self, other: &Self) -> Ordering {
        let rank = |own: &Self, other: &Self| (own.is_heir_of(&other.object), own.serial);
        rank(self, other).cmp(&rank(other, self)).then_with(|| other.object.cmp(&self.object))
    }

    pub fn is_heir_of(&self, resource: &ObjectRef) -> bool {
        self.predecessors.contains(resource)
    }

    /// Whether it has taken over the object that `other` still has. Two heirs of one resource count the same way.
    pub fn has_succeeded(&self, other: &Self) -> bool {
        let is_linked = |name: &ObjectRef| *name == other.object || other.predecessors.last() == Some(name);
        let shares_object = self.present().zip(other.present()).is_some_and(|(own, its)| own.is_same_object(its));
        shares_object && self.predecessors.iter().any(is_linked) && self.cmp_recency(other).is_gt()
    }

    pub fn deletion_tried(&self) -> bool {
        self.deletion_tried
    }

    pub fn config_claim(&self) -> Option<&String> {
        self.config_claim.as_ref()
    }

    /// Whether there is nothing in it worth storing.
    pub fn is_empty(&self) -> bool {
        !self.has_objects()
            && self.intent().is_none()
            && !self.is_replacing()
            && self.approved_attempts == 0
            && self.went_to().is_none()
    }

    /// The fields that the spec has set, also by an update that did not succeed as a whole.
    pub fn owned_config(&self) -> serde_json::Value {
        let landed = self.current().map(RemoteObject::landed_config).unwrap_or_default();
        object::with_fields_of(self.last_applied.config.clone(), &landed)
    }

    pub fn intent(&self) -> Option<&Intent> {
        match &self.operation {
            OperationState::Idle => None,
            OperationState::Announced(intent) | OperationState::CreateLost { intent, .. } => Some(intent),
        }
    }

    pub fn create_is_lost(&self) -> bool {
        matches!(self.operation, OperationState::CreateLost { .. })
    }

    pub fn eviction(&self) -> Option<&Eviction> {
        match &self.replacement {
            ReplacementState::Evicting(eviction) => Some(eviction),
            _ => None,
        }
    }

    /// Whether it is between the two halves of a replacement.
    pub fn is_replacing(&self) -> bool {
        matches!(self.replacement, ReplacementState::OldDeleted | ReplacementState::Evicted { .. })
    }

    /// Also one that has vanished.
    pub fn current(&self) -> Option<&RemoteObject> {
        self.current.as_ref()
    }

    /// The remote object, unless it has vanished.
    pub fn present(&self) -> Option<&RemoteObject> {
        self.current().filter(|object| !object.missing)
    }

    pub fn objects(&self) -> impl Iterator<Item = &RemoteObject> {
        self.current.iter().chain(&self.deposed)
    }

    pub fn has_objects(&self) -> bool {
        self.objects().next().is_some()
    }

    pub fn readiness(&self) -> Readiness {
        match (self.present(), self.intent()) {
            _ if self.went_to().is_some() => Readiness::Moved,
            (Some(object), _) if object.tainted => Readiness::Tainted,
            (Some(_), _) => Readiness::Available,
            (_, Some(intent)) if intent.action == Action::Create => Readiness::Creating,
            _ if self.current.is_some() => Readiness::Missing,
            _ => Readiness::NotCreated,
        }
    }

    /// What its readers may see.
    pub fn ready_view(&self) -> Option<Value> {
        self.present().filter(|object| !object.tainted).map(RemoteObject::view)
    }

    /// Fills in `id`, `atProvider` and Ready.
    pub fn describe(&self, status: &mut Status, now: &str) {
        if let Some(inventory) = &self.inventory {
            status.outputs = self.ready_view().as_ref().map(instance::public_outputs);
            status.revision = Some(inventory.revision.clone());
            return status.set_ready(self.readiness(), now);
        }
        status.at_provider = self.present().map(|object| object.view().public());
        status.id = status.at_provider.as_ref().and_then(|shown| Some(shown["id"].as_str()?.to_owned()));
        status.set_ready(self.readiness(), now);
    }

    pub fn digest(&self, json: &serde_json::Value) -> String {
        digest(self.key.as_bytes(), json)
    }

    pub fn claim(&self) -> Option<String> {
        self.current().filter(|_| !self.is_arriving())?.claims.id.clone()
    }

    /// The object on which it holds this claim.
    pub fn claimed(&self, claim: &str) -> Option<&RemoteObject> {
        if self.config_claim.as_deref() == Some(claim) {
            return self.current();
        }
        self.objects().find(|object| object.claims.all().any(|own| own == claim))
    }

    pub fn links(&self) -> Links {
        let mut claims = Vec::new();
        let of_objects = self.objects().flat_map(|object| object.claims.all());
        // The source would take an arriving copy for an heir that has its object already.
        for claim in of_objects.chain(&self.reserved).chain(&self.config_claim).filter(|_| !self.is_arriving()) {
            claims.extend((!claims.contains(claim)).then(|| claim.clone()));
        }
        let (reads, predecessors) = (self.reads.clone(), self.predecessors.clone());
        Links {
            claims,
            reads,
            granted_reads: self.granted_reads.clone(),
            predecessors,
            is_evicting: self.eviction().is_some(),
        }
    }

    /// Those of the old objects that the current one does not share.
    pub fn old_names(&self) -> Vec<String> {
        let is_current = |name: &&str| self.current.iter().flat_map(RemoteObject::names).any(|own| own == *name);
        self.deposed.iter().flat_map(RemoteObject::names).filter(|name| !is_current(name)).map(str::to_owned).collect()
    }

    pub fn progress(&self) -> Progress {
        Progress {
            operation: self.intent().map(|intent| intent.operation.clone()),
            approved_attempts: self.approved_attempts,
            restored: self.restored,
            is_evicting: self.eviction().is_some(),
            objects: self.objects().count(),
            id: self.objects().find_map(RemoteObject::public_id).map(str::to_owned),
        }
    }
}
