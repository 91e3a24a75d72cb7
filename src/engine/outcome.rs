//! The end of a pass: its status, its record, and when to call again.

use std::sync::Arc;

use super::{
    Done, Next, Outcome, RecordChange, Verb, WrittenSecret,
    apply::audit,
    pass::{Notes, Pass},
    record::{Progress, Record},
    resolve::write_secret,
    stop::Stop,
};
use crate::{
    graph::{Forecast, Links},
    manifest::{self, Mode},
    status::{Action, Drift, ImportHelp, PlanSummary, Readiness, Reason, Status},
    value::Value,
};

/// A status has to fit in an object, however wrong its spec is.
const MAX_PROBLEMS: usize = 100;

/// The outcome as far as the pass has come. Only the verbs see all of it; each step gets the parts that it needs.
pub struct Draft {
    /// The next record.
    pub record: Record,
    pub notes: Notes,
    pub findings: Findings,
    /// The record of the request.
    stored: Snapshot,
    /// Whether `record` may take its place. Not until that has been read and found current.
    pub is_open: bool,
}

/// What a pass has to report besides how it ended. [`Outcome`] and [`Status`] describe the fields.
#[derive(Default)]
pub struct Findings {
    pub plan: Option<PlanSummary>,
    pub drift: Vec<Drift>,
    pub done: Option<Done>,
    pub operation: Option<String>,
    pub adopted: bool,
    pub has_former_sources: bool,
    pub planned: Option<Value>,
    pub forecast: Option<Forecast>,
    /// The claim by name of the object that the plan would make.
    pub reserves: Option<String>,
}

/// As much of a record as the end of a pass compares.
#[derive(Clone, Default)]
struct Snapshot {
    serial: u64,
    progress: Progress,
    ids: Vec<String>,
    claim: Option<String>,
    links: Links,
}

impl From<&Record> for Snapshot {
    fn from(record: &Record) -> Self {
        let ids = record.objects().filter_map(|object| object.public_id()).map(str::to_owned).collect();
        Self { serial: record.serial(), progress: record.progress(), ids, claim: record.claim(), links: record.links() }
    }
}

impl Draft {
    pub fn new(pass: &Pass) -> Self {
        let notes = Notes { warnings: manifest::annotation_warnings(pass.manifest.json()), ..Notes::default() };
        let (findings, stored) = Default::default();
        Self { record: Record::new(pass.id().clone()), notes, findings, stored, is_open: false }
    }

    pub fn start_from(&mut self, stored: Record) {
        stored.objects().for_each(|object| self.notes.secrets.learn(&object.view()));
        (self.stored, self.record) = ((&stored).into(), stored);
    }

    pub fn finish(mut self, pass: &Pass, mut stop: Stop) -> Outcome {
        if stop.discards_changes {
            let stored = pass.request.record.as_deref().and_then(|bytes| Record::decode(bytes).ok());
            self.record = stored.unwrap_or_else(|| Record::new(pass.id().clone()));
            (self.is_open, self.findings.done, self.findings.adopted) = (false, None, false);
            self.notes.audit.clear();
        }
        self.audit_custody(pass);
        let secret = self.secret(pass, &mut stop);
        let next = stop.next.unwrap_or_else(|| next_after(pass, stop.reason));
        self.record.tidy();
        if self.record.progress() != self.stored.progress {
            self.record.advance_serial(self.stored.serial, pass.last_serial(), pass.engine.clock.now());
        } else {
            self.record.keep_serial(self.stored.serial);
        }
        let (change, after) = (self.record_change(pass, next), Snapshot::from(&self.record));
        let untracked = self.untracked(pass, &after, next);
        let kept = match &change {
            RecordChange::Remove => Snapshot::default(),
            _ if self.is_open => after,
            _ => self.stored.clone(),
        };
        // The record of a plan may be dropped, and a status must never be ahead of the stored one.
        let serial = if pass.may_act() { kept.serial } else { self.stored.serial };
        let status = self.status(pass, stop, (serial > 0).then_some(serial));
        let (Self { record, mut notes, findings, .. }, mut links) = (self, kept.links);
        if pass.verb == Verb::Plan {
            links.claims.extend(findings.reserves.filter(|name| !links.claims.contains(name)));
        }
        notes.assumed_free.sort();
        notes.assumed_free.dedup();
        Outcome {
            status,
            record: change,
            next,
            operation: findings.operation,
            done: findings.done,
            audit: notes.audit,
            secret,
            claim: kept.claim,
            adopted: findings.adopted,
            links,
            assumed_free: notes.assumed_free,
            forecast: findings.forecast,
            untracked,
            needs: pass.manifest.needs(|id| pass.related(id)).into_iter().chain(notes.looked_up).collect(),
            planned: findings.planned.map(Arc::new),
            has_deposed: !record.deposed().is_empty(),
            old_names: record.old_names(),
            has_former_sources: findings.has_former_sources,
        }
    }

    /// An operation makes its own entry.
    fn audit_custody(&mut self, pass: &Pass) {
        let Some(done) = self.findings.done.filter(|_| self.findings.operation.is_none()) else { return };
        let id = match done {
            Done::Abandoned | Done::HandedOver => self.stored.ids.first().map(String::as_str),
            _ => self.record.current().and_then(|object| object.public_id()),
        };
        let entry = audit::of_custody(pass, done, id);
        self.record.note_done(entry.clone());
        self.notes.audit.push(entry);
    }

    fn untracked(&self, pass: &Pass, after: &Snapshot, next: Next) -> Vec<String> {
        let (before, status) = (&self.stored.ids, pass.manifest.status());
        // The spec of a resource that is being deleted may be too broken to say so.
        let is_observer = pass.is_observer() || (pass.is_deleting() && self.record.lifecycle().mode == Mode::Observe);
        match (self.findings.done, next) {
            _ if !self.is_open || !pass.may_act() || is_observer => Vec::new(),
            (Some(Done::Deleted | Done::DeletedOld | Done::Updated | Done::HandedOver), _) => Vec::new(),
            // A deletion's last step removes the record. Otherwise the status was the last trace of the object.
            (_, Next::Gone) if pass.request.record.is_none() && status.action() == Action::Delete => Vec::new(),
            (_, Next::Gone) if pass.request.record.is_none() => Vec::from_iter(status.id.clone()),
            (_, Next::Gone) => before.clone(),
            // A read may change the ID of the same object.
            (None, _) if before.len() <= after.ids.len() => Vec::new(),
            _ => before.iter().filter(|id| !after.ids.contains(id)).cloned().collect(),
        }
    }

    fn secret(&self, pass: &Pass, stop: &mut Stop) -> Option<WrittenSecret> {
        // Any other deletion gets one: the garbage collector takes the Secret as soon as a foreground deletion is asked
        // for, even if that is refused.
        if matches!(stop.reason, Reason::Paused | Reason::Deleted | Reason::InvalidRecord | Reason::Conflict) {
            return None;
        }
        pass.manifest.spec.write_secret.as_ref()?;
        let view = self.findings.planned.clone().or_else(|| self.record.ready_view())?;
        let failed = |problems| {
            if stop.reason == Reason::UpToDate {
                *stop = Stop::failed(Reason::SecretNotWritten, problems);
            }
        };
        let recorded = pass.is_deleting().then(|| write_secret::recorded_inputs(pass.manifest, &pass.request.related));
        let inputs = recorded.as_ref().unwrap_or(&self.notes.secret_inputs);
        write_secret::contents(&pass.manifest.spec, view, inputs, &self.notes.work).map_err(failed).ok()?
    }

    fn status(&mut self, pass: &Pass, stop: Stop, record_serial: Option<u64>) -> Status {
        let (last, now) = (pass.manifest.status(), pass.engine.clock.now_text());
        let mut problems = stop.problems;
        problems.append(&mut self.notes.warnings);
        problems.sort_by(|a, b| (a.severity, &a.field, &a.message).cmp(&(b.severity, &b.field, &b.message)));
        problems.dedup();
        problems.truncate(MAX_PROBLEMS);
        let formats = stop.import_formats;
        let mut status = Status {
            observed_generation: pass.manifest.metadata.generation,
            conditions: last.conditions.clone(),
            record_serial,
            last_handled_reconcile_at: pass.manifest.reconcile_request(),
            plan: self.findings.plan.take(),
            drift: std::mem::take(&mut self.findings.drift),
            problems,
            import: (!formats.is_empty()).then_some(ImportHelp { formats }),
            ..Status::default()
        };
        match stop.reason {
            _ if pass.verb == Verb::Validate => {}
            Reason::InvalidRecord => {
                // With the record unusable, the status may be the last trace of the remote object.
                (status.id, status.record_serial) = (last.id.clone(), pass.last_serial().or(Some(0)));
                status.set_ready(Readiness::Unknown, &now);
            }
            Reason::Deleted => status.set_ready(Readiness::NotCreated, &now),
            _ => self.record.describe(&mut status, &now),
        }
        status.set_synced(stop.reason, &stop.message, &now);
        status.wait_for(&stop.awaited);
        if pass.engine.policy.fits_status {
            status.fit_beside(pass.manifest.raw_spec());
        }
        status
    }

    fn record_change(&self, pass: &Pass, next: Next) -> RecordChange {
        let stored = pass.request.record.as_ref();
        if !self.is_open || pass.verb == Verb::PlanDelete {
            return RecordChange::Keep;
        }
        if next == Next::Gone || self.record.is_empty() {
            return stored.map_or(RecordChange::Keep, |_| RecordChange::Remove);
        }
        let bytes = self.record.encode();
        if stored == Some(&bytes) { RecordChange::Keep } else { RecordChange::Write(bytes) }
    }
}

fn next_after(pass: &Pass, reason: Reason) -> Next {
    use Reason::*;
    match reason {
        Deleted => Next::Gone,
        ImportFailed | ReadFailed | PlanFailed | ApplyFailed | ProviderUnavailable | Applying => Next::Retry,
        _ => Next::Wait(pass.lifecycle.interval()),
    }
}
