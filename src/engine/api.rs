//! What goes into the engine and what comes out.
//!
//! The engine stores nothing. A caller drives one object like this:
//!
//! 1. Call [`Engine::run`](super::Engine::run) with the manifest, its record and the objects that it needs.
//! 2. Carry out [`Outcome::record`] with a compare-and-swap, durably.
//! 3. Only then acknowledge [`Outcome::operation`] and write the status.
//! 4. While [`Outcome::next`] is [`Next::Continue`], go back to 1 with the new record.
//!
//! A change takes two calls. The first changes nothing and returns a record that holds the intent.
//! The second, made with that record, carries it out. Repeating the second call joins the running
//! operation or returns its result again, until the result is acknowledged.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use serde_json::Value as Json;

use crate::{
    manifest::ObjectRef,
    status::{Action, Status},
    value::Value,
};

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
    pub manifest: Arc<Json>,
    pub record: Option<Bytes>,
    /// Those of [`crate::manifest::needs`] that exist.
    pub related: HashMap<ObjectRef, Related>,
    /// Approved plan ids, besides the one in the manifest's annotation.
    pub approvals: Vec<String>,
    /// The cycle of inputs that this object is part of, beginning with it.
    pub cycle: Vec<ObjectRef>,
    /// The objects that still read this one. A deletion waits for them.
    pub readers: Vec<ObjectRef>,
    /// Set when repeating a call whose [`Outcome::adopted`] claim turned out to be taken: who has it.
    pub claimed_by: Option<String>,
    /// A private key that keeps plan ids from revealing secrets before the object has a record.
    pub digest_key: Bytes,
    /// The command line that a waiting plan's message tells a person to repeat with `--approve`.
    pub command: Option<String>,
    /// Skips the back-off of an object that does not converge, because a person asked.
    pub retry_now: bool,
    /// Leaves the old object of a create-first replacement in the record, until its readers have moved.
    pub keep_deposed: bool,
    /// Only joins the change that the record announces, or withdraws it if it has not started.
    pub join_only: bool,
    /// A periodic check, which gives way to other calls where the provider's rate is used up.
    pub routine: bool,
    /// Holds back, as `ChangesPending`, any change that goes beyond the plan that a person saw.
    pub shown: Option<Shown>,
}

/// An object that the manifest needs.
#[derive(Clone, Default)]
pub struct Related {
    pub object: Arc<Json>,
    /// For a managed resource: its status, if that is newer than the one in `object`.
    pub status: Option<Arc<Status>>,
    /// For a managed resource: its record.
    pub record: Option<Bytes>,
    /// What readers see instead, ready or not: an [`Outcome::planned`] or a [`WrittenSecret::values`].
    pub planned: Option<Arc<Value>>,
}

/// A plan as it was shown, perhaps before the values of its inputs were known.
#[derive(Clone, Debug, Default)]
pub struct Shown {
    pub action: Action,
    /// The fields of its changes, and of those that force a replacement.
    pub fields: Vec<String>,
    pub forcing: Vec<String>,
    /// Whether it was approved. That covers the final plan, if that stays within what was shown.
    pub approved: bool,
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
    /// What the Secret of `spec.writeSecret` should hold.
    pub secret: Option<WrittenSecret>,
    /// Names the remote object that the record manages. No two records may have the same claim.
    pub claim: Option<String>,
    /// The claim is new and was not made by a create: check that it is free before storing `record`.
    pub adopted: bool,
    /// Every object that the engine looks up for this manifest, supplied or not.
    pub needs: BTreeSet<ObjectRef>,
    /// From `Plan`: the object as readers would see it afterwards, with unknowns and secret marks.
    pub planned: Option<Arc<Value>>,
    /// The record holds the old object of a create-first replacement.
    pub has_deposed: bool,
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
}

#[derive(Clone)]
pub struct WrittenSecret {
    pub name: String,
    /// A map of strings, marked secret. Only a plan leaves unknowns in it.
    pub values: Arc<Value>,
}
