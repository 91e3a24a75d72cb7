//! One resource in a run, and what is known of it so far.

use std::{collections::BTreeSet, io, sync::Arc};

use bytes::Bytes;
use parking_lot::{Mutex, MutexGuard};

use super::instance::local::Instance;
use crate::{
    engine::{Done, Outcome, RecordChange, RecordSummary, ReviewedPlan, Stop, WrittenSecret},
    graph::{AffectedReader, Links},
    manifest::{Lifecycle, Manifest, ObjectRef, stack::Object},
    schema::ResourceSchema,
    source::{Location, Origin, SourceError},
    statefile::address::{ADDRESS_ANNOTATION, Address},
    status::{Action, ConditionType, PlanSummary, Problem, Reason, Status, audit::Approval},
    terraform::Condition,
    value::Value,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Goal {
    Converge,
    Delete,
    /// A record without a manifest. It still holds its claim and its inputs.
    LeaveAlone,
}

pub struct Unit {
    pub id: ObjectRef,
    pub manifest: Arc<Manifest>,
    /// Absent for a record without a manifest.
    pub origin: Option<Arc<Origin>>,
    pub goal: Goal,
    pub needs: BTreeSet<ObjectRef>,
    pub cycle: Vec<ObjectRef>,
    /// Present for an instance of a Module, for which the runner answers in the engine's place.
    pub instance: Option<Arc<Instance>>,
    /// Why the engine cannot even be asked about the record.
    pub unreadable: Option<String>,
    /// Held while it is deleted out of turn, which the replacements of two sources may both ask for.
    pub making_way: tokio::sync::Mutex<()>,
    state: Mutex<State>,
}

/// What the run needs to know of a record without opening it again.
#[derive(Clone, Default)]
pub struct Summary {
    pub links: Links,
    pub serial: u64,
    pub is_outdated: bool,
    pub is_pending: bool,
    pub has_moved: bool,
    pub evicts: Vec<ObjectRef>,
    pub awaits: Vec<ObjectRef>,
}

#[derive(Default)]
pub struct State {
    /// What is on disk.
    pub record: Option<Bytes>,
    pub summary: Summary,
    /// A write failed, perhaps only after it took effect, so `record` may not be what is on disk.
    pub is_in_doubt: bool,
    /// A record of format 1 as it would be after a read, for a resource that takes its object over.
    pub surveyed: Option<Bytes>,
    /// Of the newest record that an earlier run stored here.
    pub last_serial: Option<u64>,
    pub status: Arc<Status>,
    /// What the plan would store.
    pub unsaved: RecordChange,
    pub planned: Option<Arc<Value>>,
    pub secret: Option<WrittenSecret>,
    pub has_deposed: bool,
    pub old_names: Vec<String>,
    pub has_former_sources: bool,
    /// It or something upstream got a new remote object in this run.
    pub is_renewed: bool,
    /// A source's plan lists it, so it may be made again if that takes its object along.
    pub is_listed: bool,
    /// The plan adopts a remote object.
    pub imports: bool,
    /// The plan waits for values that this apply will bring.
    pub deferred: bool,
    /// A person approved the waiting plan at the prompt.
    pub confirmed: bool,
    /// The apply left it exactly as its readers' plans saw it.
    pub untouched: bool,
    /// Its deletion leaves the remote object to another record.
    pub hands_over: bool,
    /// The plan showed that it cannot be deleted.
    pub is_spared: bool,
    /// The readers that the plan's replacement affects.
    pub affected_readers: Vec<AffectedReader>,
    /// The source whose replacement, if it goes ahead, deletes this object first.
    pub evicted_by: Option<ObjectRef>,
    /// The plan as it was when the apply began.
    pub reviewed: ReviewedPlan,
    pub done: Vec<Done>,
    /// The address or the resource that its record had before this run.
    pub moved_from: Option<String>,
    /// Why it has not got the record that its `movedFrom` asks for.
    pub unmoved: Option<Stop>,
    /// Its spec has unknowns that only another expansion can fill, so it is planned and not applied.
    pub is_provisional: bool,
    pub conditions: Vec<Condition>,
    /// The instance whose approval covers its plan.
    pub parent: Option<ObjectRef>,
    /// That approval, once it is given.
    pub granted: Option<Approval>,
    /// Of an instance: the plan that this apply has an approval for, and since when.
    pub approved_plan: Option<(PlanSummary, jiff::Timestamp)>,
    /// It is not applied, because that approval is lacking.
    pub is_held: bool,
    /// It is an instance whose unwanted children go with no approval, because `--prune` was given.
    pub prunes: bool,
    /// It is an instance whose children may now be deleted.
    pub has_let_go: bool,
    /// The answer to a plan that was made for an expansion, and need not be made again.
    pub earlier_plan: Option<Outcome>,
    /// Of every call so far, whereas `status` has only the last one's.
    pub warnings: Vec<Problem>,
    /// A cluster or another run is carrying out a change, so there is nothing to plan against yet.
    pub busy: bool,
    /// Says which values a problem's excerpt may show.
    pub schema: Option<Arc<ResourceSchema>>,
}

impl Unit {
    pub fn written(object: &Object, goal: Goal, record: io::Result<Option<Bytes>>) -> Self {
        Self {
            manifest: Arc::new(object.parse()),
            origin: Some(object.origin.clone()),
            ..Self::new(record, object.id.clone(), goal)
        }
    }

    pub fn recorded(record: io::Result<Option<Bytes>>, id: ObjectRef, goal: Goal) -> Self {
        let mut unit = Self::new(record, id, goal);
        match unit.state.get_mut().record.as_deref().map(RecordSummary::of) {
            Some(Ok(summary)) if summary.object == unit.id => unit.manifest = Arc::new(summary.manifest.into()),
            Some(Ok(summary)) => unit.unreadable = Some(format!("it belongs to {}", summary.object)),
            Some(Err(why)) => unit.unreadable = Some(why),
            None => {}
        }
        unit
    }

    pub fn abandoning(self) -> Self {
        self.edited(|manifest| manifest["spec"]["lifecycle"]["deletion"] = "Abandon".into())
    }

    pub fn edited(self, edit: impl FnOnce(&mut serde_json::Value)) -> Self {
        let mut manifest = serde_json::Value::clone(self.manifest.json());
        edit(&mut manifest);
        Self { manifest: Arc::new(Manifest::named(self.id.clone(), manifest.into())), ..self }
    }

    /// A resource outside any run, to show its status.
    pub fn reported(id: ObjectRef, manifest: Arc<Manifest>, status: Status) -> Self {
        let unit = Self { manifest, ..Self::new(Ok(None), id, Goal::Converge) };
        unit.state().status = Arc::new(status);
        unit
    }

    fn new(record: io::Result<Option<Bytes>>, id: ObjectRef, goal: Goal) -> Self {
        let (unreadable, mut state) = (record.as_ref().err().map(io::Error::to_string), State::default());
        state.set_record(record.ok().flatten());
        Self {
            id,
            manifest: Arc::default(),
            origin: None,
            goal,
            needs: BTreeSet::new(),
            cycle: Vec::new(),
            instance: None,
            unreadable,
            making_way: Default::default(),
            state: Mutex::new(state),
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub fn status(&self) -> Arc<Status> {
        self.state().status.clone()
    }

    pub fn summary(&self) -> Option<RecordSummary> {
        let record = self.state().record.clone()?;
        RecordSummary::of(&record).ok()
    }

    /// How Terraform files know it.
    pub fn address(&self) -> Option<Address> {
        match &self.origin {
            Some(_) => self.manifest.annotation(ADDRESS_ANNOTATION)?.parse().ok(),
            None => self.summary()?.address,
        }
    }

    /// Why its last call failed, as errors in the files. Never empty.
    pub fn errors(&self) -> Vec<SourceError> {
        let status = self.status();
        let error = |field: &str, message: &str| {
            let location = self.origin.as_ref().map_or_else(|| Location::named(""), |origin| origin.location(field));
            location.error(format!("{}: {}", self.id, message.trim_end()))
        };
        let of_problem = |problem: &Problem| error(&problem.field, &format!("{}\n  {}", problem.message, problem.hint));
        let errors: Vec<_> = status.errors().map(of_problem).collect();
        let why = status.condition(ConditionType::Synced).map_or("no record was made", |synced| &synced.message);
        if errors.is_empty() { vec![error("", why)] } else { errors }
    }

    pub fn has_record(&self) -> bool {
        self.unreadable.is_some() || self.state().record.is_some()
    }

    pub fn lifecycle(&self) -> &Lifecycle {
        &self.manifest.spec.lifecycle
    }

    /// The id of its plan, if that waits and an approval would release it.
    pub fn awaited_approval(&self) -> Option<String> {
        self.manifest.awaited_approval(&self.status()).map(str::to_owned)
    }

    /// The same, unless it is a child, whose instance asks in its place.
    pub fn own_approval(&self) -> Option<String> {
        self.awaited_approval().filter(|_| self.state().parent.is_none())
    }

    pub fn is_approved(&self, plan_id: &str, approvals: &[String]) -> bool {
        let mut named = approvals.iter().map(String::as_str).chain(self.manifest.approvals());
        self.state().confirmed || named.any(|approved| approved == plan_id)
    }

    /// Whether an apply would do something that a person should agree to.
    pub fn has_changes(&self) -> bool {
        let state = self.state();
        match self.goal {
            _ if state.busy => true,
            Goal::Converge => {
                state.status.action() != Action::None || state.imports || state.has_deposed || state.deferred
            }
            Goal::Delete => state.record.is_some(),
            Goal::LeaveAlone => false,
        }
    }

    pub fn awaits_person(&self) -> bool {
        self.status().awaits_person()
    }
}

impl State {
    pub fn set_record(&mut self, record: Option<Bytes>) {
        let summary = record.as_deref().and_then(|record| RecordSummary::of(record).ok());
        self.summary = summary.map_or_else(Summary::default, |found| {
            let RecordSummary { links, serial, is_outdated, evicts, awaits, pending, has_moved, .. } = found;
            Summary { links, serial, is_outdated, is_pending: pending.is_some(), has_moved, evicts, awaits }
        });
        (self.record, self.surveyed) = (record, None);
    }

    pub fn record_after(&self, change: &RecordChange) -> Option<Bytes> {
        match change {
            RecordChange::Keep => self.record.clone(),
            RecordChange::Write(record) => Some(record.clone()),
            RecordChange::Remove => None,
        }
    }

    pub fn note(&mut self, outcome: Outcome) {
        self.warnings.extend(outcome.status.problems.iter().filter(|problem| !problem.is_error()).cloned());
        self.status = Arc::new(outcome.status);
        self.planned = outcome.planned;
        self.secret = outcome.secret;
        self.has_deposed = outcome.has_deposed;
        (self.old_names, self.has_former_sources) = (outcome.old_names, outcome.has_former_sources);
    }

    pub fn is_synced(&self) -> bool {
        self.status.reason().is_some_and(Reason::is_synced) && self.status.errors().next().is_none()
    }
}
