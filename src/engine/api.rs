//! What goes into the engine and what comes out.
//!
//! The engine stores nothing. A caller drives one object like this:
//!
//! 1. Call [`Engine::run`](super::Engine::run) with the manifest, its record and the objects that it needs.
//! 2. If another record holds one of [`Outcome::assumed_free`], or there is a [`Outcome::forecast`], drop the outcome
//!    and call again with [`Request::claim_holders`] or [`Request::affected_readers`].
//! 3. Carry out [`Outcome::record`] with a compare-and-swap, durably.
//! 4. Only then acknowledge [`Outcome::operation`] and write the status.
//! 5. While [`Outcome::next`] is [`Next::Continue`], go back to 1 with the new record.
//!
//! A change takes two calls. The first changes nothing and returns a record that holds the intent.
//! The second, made with that record, carries it out. Repeating the second call joins the running
//! operation or returns its result again, until the result is acknowledged.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;

use super::SharedReads;
use crate::{
    graph::{AffectedReader, Forecast, Links, Successor},
    manifest::{Manifest, ObjectRef},
    plan::reviewed::ReviewedPlan,
    plugin::RatePriority,
    status::{
        Problem, Status,
        audit::{Approval, AuditEntry},
    },
    value::Value,
};

/// The rules that differ between a cluster and a person's own machine.
#[derive(Clone, Copy)]
pub struct Policy {
    /// An absent Provider, default provider config or Namespace counts as an empty one.
    pub has_implicit_objects: bool,
    /// Inputs may use data sources and ephemeral resources that the Provider does not list.
    pub allows_any_data_source: bool,
    /// Providers get all of this process's variables.
    pub inherits_environment: bool,
    /// An input with errors blocks its readers, even if its reason alone would not.
    pub blocks_on_input_errors: bool,
    /// A status is cut to what an API server stores.
    pub fits_status: bool,
    /// The breaches of contract from which the plugin SDK is excused get a `ProviderBug` warning.
    pub audits_providers: bool,
    /// What a person runs to approve a plan id, unless the request has a `command`.
    pub approval_command: fn(&ObjectRef, &str) -> String,
    /// The flags, each after a space, with which a `state` command finds the records.
    pub state_flags: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    /// Checks a resource or a provider config without credentials, records or the values of inputs.
    Validate,
    /// Reads and plans. The record that it returns may be stored or dropped.
    Plan,
    /// One step towards the spec.
    Apply,
    /// Says what `Delete` would do. Its record must be dropped.
    PlanDelete,
    /// One step towards deletion.
    Delete,
}

#[derive(Clone, Default)]
pub struct Request {
    /// The whole object. Its `status`, if any, lends its transition times to the new one.
    pub manifest: Arc<Manifest>,
    pub record: Option<Bytes>,
    /// Those of [`Manifest::needs`] that exist.
    pub related: BTreeMap<ObjectRef, Related>,
    /// Approved plan ids, besides the one in the manifest's annotation.
    pub approvals: Vec<String>,
    /// The cycle of inputs that this object is part of, beginning with it.
    pub cycle: Vec<ObjectRef>,
    /// On deletion, the objects that still read this one. During a replacement that deletes readers first, those that
    /// read it, directly or not, and still have a remote object.
    pub readers: Vec<ObjectRef>,
    /// The readers that its replacement waits for as leaving, and whose manifests have come back.
    pub returned_readers: Vec<ObjectRef>,
    /// Set when repeating a call whose [`Outcome::adopted`] claim turned out to be taken: who has it.
    pub claimed_by: Option<String>,
    /// The other records that hold claims which an earlier call took to be free.
    pub claim_holders: Vec<ClaimHolder>,
    /// On deletion, the resources of its family that have yet to get their object.
    pub successors: Vec<Successor>,
    /// It has readers. A replacement then stops with an [`Outcome::forecast`], from which to find the `affected_readers`.
    pub wants_forecast: bool,
    pub affected_readers: Vec<AffectedReader>,
    /// Turns a plan into the question what these changes of its sources would do to the object.
    pub forecasts: BTreeMap<ObjectRef, Forecast>,
    /// The resources upstream whose records say [`Links::is_evicting`].
    pub evicting: Vec<Related>,
    /// A new object must be of a type that its Provider lists in `spec.resources`.
    pub only_listed_types: bool,
    /// For a caller that keeps no status: the [`Status::record_serial`] that it saw last.
    pub last_serial: Option<u64>,
    /// A private key that keeps plan ids from revealing secrets before the object has a record.
    pub digest_key: Bytes,
    /// The command line that a waiting plan's message tells a person to repeat with `--approve`.
    pub command: Option<String>,
    /// The flags, each after a space, with which a `state` command finds this record, besides those of the policy.
    pub state_flags: String,
    /// Skips the back-off of an object that does not converge, because a person asked.
    pub retry_now: bool,
    /// Leaves the old object of a create-first replacement in the record, and the resources that the spec no longer
    /// reads, until its own readers have moved.
    pub keep_deposed: bool,
    /// Only joins the change that the record announces, or withdraws it if it has not started.
    pub join_only: bool,
    /// The call that carries out a quick create or update also checks its result, if that is quick too.
    pub checks_result: bool,
    /// A periodic check, which gives way to other calls where the provider's rate is used up.
    pub routine: bool,
    /// Holds back, as `ChangesPending`, any change that goes beyond the plan that a person saw.
    pub reviewed: Option<ReviewedPlan>,
    /// The approval of its instance that covers its change, for the audit. In a cluster an annotation has it.
    pub granted: Option<Approval>,
    /// What the passes of one local run read and open only once. It does not travel to a sidecar.
    pub shared: Option<Arc<SharedReads>>,
    /// A data source's answer is shared only among passes that have the same. It does not travel either.
    pub read_epoch: String,
}

impl Request {
    pub(super) fn rate_priority(&self) -> RatePriority {
        if self.routine { RatePriority::Routine } else { RatePriority::Normal }
    }
}

/// Another record with a claim.
#[derive(Clone)]
pub struct ClaimHolder {
    pub claim: String,
    pub owner: ObjectRef,
    /// Its resource is being deleted, and is not paused.
    pub is_leaving: bool,
    /// Only for a holder in the same namespace, since nothing is handed to another.
    pub record: Option<Bytes>,
}

/// An object that the manifest needs.
#[derive(Clone, Default)]
pub struct Related {
    pub object: Arc<Manifest>,
    /// For a managed resource: its status, if that is newer than the one in `object`.
    pub status: Option<Arc<Status>>,
    /// For a managed resource: its record.
    pub record: Option<Bytes>,
    /// What readers see instead, ready or not: an [`Outcome::planned`] or a [`WrittenSecret::values`].
    pub planned: Option<Arc<Value>>,
}

impl Related {
    pub fn of(object: impl Into<Manifest>) -> Self {
        Self { object: Arc::new(object.into()), ..Self::default() }
    }

    pub(super) fn status(&self) -> &Status {
        self.status.as_ref().unwrap_or(self.object.status())
    }
}

#[derive(Clone, Default)]
pub struct Outcome {
    pub status: Status,
    pub record: RecordChange,
    pub next: Next,
    /// To be acknowledged once `record` is stored.
    pub operation: Option<String>,
    /// What this call did to the remote object or the record.
    pub done: Option<Done>,
    /// The entries that this call adds to the history, to be published once `record` is stored.
    pub audit: Vec<AuditEntry>,
    /// What the Secret of `spec.writeSecret` should hold.
    pub secret: Option<WrittenSecret>,
    /// Names by its ID the remote object that the record manages.
    pub claim: Option<String>,
    /// The claim is new and was not made by a create: check that it is free before storing `record`.
    pub adopted: bool,
    /// Of the record as it is afterwards. Those of a plan also claim the name of an object that it would make.
    pub links: Links,
    /// This outcome holds only if no other record has one of these claims, but for the request's `claim_holders`.
    pub assumed_free: Vec<String>,
    /// The answer to [`Request::wants_forecast`] or to [`Request::forecasts`].
    pub forecast: Option<Forecast>,
    /// The IDs of the remote objects that the record no longer tracks, although they were not deleted.
    pub untracked: Vec<String>,
    /// Every object that the engine looks up for this manifest, supplied or not.
    pub needs: BTreeSet<ObjectRef>,
    /// From `Plan`: the object as readers would see it afterwards, with unknowns and secret marks.
    pub planned: Option<Arc<Value>>,
    /// The record holds the old object of a create-first replacement.
    pub has_deposed: bool,
    /// Those of the old objects that the current one does not share, for [`Forecast::of_old_object`].
    pub old_names: Vec<String>,
    /// It is in sync, and still counts as a reader of resources that its spec has left.
    pub has_former_sources: bool,
}

pub struct Listing {
    /// Views, each of which names one object.
    pub identities: Vec<Value>,
    /// With an error among them, there may be more objects.
    pub problems: Vec<Problem>,
}

#[derive(Clone, Default, PartialEq)]
pub enum RecordChange {
    #[default]
    Keep,
    Write(Bytes),
    Remove,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Next {
    /// Call again at once, with the record just stored.
    Continue,
    /// Nothing to do until something changes or this much time has passed.
    Wait(Duration),
    /// Something failed that may pass: call again with back-off.
    #[default]
    Retry,
    /// The deletion is complete.
    Gone,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Done {
    Imported,
    Created,
    Updated,
    Deleted,
    /// The old object of a replacement was deleted.
    DeletedOld,
    Abandoned,
    /// Another record has the remote object now.
    HandedOver,
}

#[derive(Clone, Default)]
pub struct WrittenSecret {
    pub name: String,
    /// A map of strings, marked secret. Only a plan leaves unknowns in it.
    pub values: Arc<Value>,
    /// Empty for `Opaque`.
    pub type_name: String,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
}
