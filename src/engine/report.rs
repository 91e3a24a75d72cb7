//! The end of a pass: its status, its record, and when to call again.

use std::sync::Arc;

use super::{
    Done, Next, Outcome, RecordChange, Setting, Verb, WrittenSecret,
    pass::Pass,
    record::{Record, summary::now},
    resolve::write_secret,
    stop::Stop,
};
use crate::{
    graph::Links,
    manifest::{self, Mode},
    status::{Action, ImportHelp, Readiness, Reason, Status},
};

/// A status has to fit in an object, however wrong its spec is.
const MAX_PROBLEMS: usize = 100;

/// What a pass found in the record, as far as its end is compared with that.
#[derive(Clone, Default)]
pub struct Opened {
    serial: u64,
    progress: Progress,
    ids: Vec<String>,
    claim: Option<String>,
    links: Links,
}

/// Differs between two records of which the older must not take the place of the newer.
type Progress = (Option<String>, u64, bool, Option<u64>, usize, Option<String>);

impl From<&Record> for Opened {
    fn from(record: &Record) -> Self {
        let ids = Vec::from_iter(record.objects().filter_map(|stored| stored.public_id()).map(str::to_owned));
        let operation = record.intent.as_ref().map(|intent| intent.operation.clone());
        let (evicts, objects) = (record.eviction.is_some(), record.objects().count());
        let progress = (operation, record.approved_attempts, evicts, record.restored, objects, ids.first().cloned());
        Self { serial: record.serial, progress, ids, claim: record.claim(), links: record.links() }
    }
}

impl Pass<'_> {
    pub fn finish(mut self, mut stop: Stop) -> Outcome {
        let secret = self.secret(&mut stop);
        let next = stop.next.unwrap_or_else(|| self.next_after(stop.reason));
        self.record.tidy();
        let (before, mut after) = (self.opened.take().unwrap_or_default(), Opened::from(&self.record));
        if after.progress != before.progress {
            // A first record starts at the time, past the serials of this object's earlier ones.
            let start = if before.serial == 0 { jiff::Timestamp::now().as_millisecond().unsigned_abs() } else { 0 };
            after.serial = start.max(before.serial.max(self.last_serial().unwrap_or_default()) + 1);
        }
        self.record.serial = after.serial;
        let record = self.record_change(next);
        let untracked =
            if self.may_write && self.may_act() { self.untracked(&before, &after, next) } else { Vec::new() };
        let kept = match &record {
            RecordChange::Remove => Opened::default(),
            _ if self.may_write => after,
            _ => before.clone(),
        };
        // The record of a plan may be dropped, and a status must never be ahead of the stored one.
        let serial = if self.may_act() { kept.serial } else { before.serial };
        let status = self.status(stop, Some(serial).filter(|serial| *serial > 0));
        let mut links = kept.links;
        links
            .claims
            .extend(self.findings.reserves.filter(|name| self.verb == Verb::Plan && !links.claims.contains(name)));
        let related = &self.request.related;
        let mut needs =
            manifest::needs(&self.request.manifest, |wanted| related.get(wanted).map(|found| &found.object));
        needs.extend(self.findings.needs);
        self.findings.assumed_free.sort();
        self.findings.assumed_free.dedup();
        Outcome {
            status,
            record,
            next,
            operation: self.findings.operation,
            done: self.findings.done,
            secret,
            claim: kept.claim,
            adopted: self.findings.adopted,
            links,
            assumed_free: self.findings.assumed_free,
            forecast: self.findings.forecast,
            untracked,
            needs,
            planned: self.findings.planned.map(Arc::new),
            has_deposed: !self.record.deposed.is_empty(),
            old_names: self.record.old_names(),
            has_former_sources: self.findings.has_former_sources,
        }
    }

    fn untracked(&self, before: &Opened, after: &Opened, next: Next) -> Vec<String> {
        let is_observer = self.spec.lifecycle.mode == Mode::Observe;
        match (self.findings.done, next) {
            _ if is_observer => Vec::new(),
            (Some(Done::Deleted | Done::DeletedOld | Done::Updated | Done::HandedOver), _) => Vec::new(),
            // The status was the last trace of it, unless that says that the deletion was under way.
            (_, Next::Gone) if self.request.record.is_none() => {
                let was_deleting = self.last_status.action() == Action::Delete;
                Vec::from_iter(self.last_status.id.clone().filter(|_| !was_deleting))
            }
            (_, Next::Gone) => before.ids.clone(),
            // A read may change the ID of the same object.
            (None, _) if before.ids.len() <= after.ids.len() => Vec::new(),
            _ => before.ids.iter().filter(|id| !after.ids.contains(id)).cloned().collect(),
        }
    }

    fn secret(&self, stop: &mut Stop) -> Option<WrittenSecret> {
        // The garbage collector takes the Secret as soon as a foreground deletion is asked for, even if that is refused.
        let is_idle =
            matches!(stop.reason, Reason::Paused | Reason::Deleted | Reason::InvalidRecord | Reason::Conflict);
        let wanted = self.spec.write_secret.as_ref().filter(|_| !is_idle)?;
        let view = self.findings.planned.clone().or_else(|| self.record.ready_view())?;
        let failed = |problems| {
            if stop.reason == Reason::UpToDate {
                *stop = Stop::failed(Reason::SecretNotWritten, problems);
            }
        };
        write_secret::contents(wanted, view, &self.findings.work).map_err(failed).ok()
    }

    fn next_after(&self, reason: Reason) -> Next {
        use Reason::*;
        match reason {
            Deleted => Next::Gone,
            ImportFailed | ReadFailed | PlanFailed | ApplyFailed | ProviderUnavailable | Applying => Next::Retry,
            _ => Next::Wait(self.spec.lifecycle.interval()),
        }
    }

    fn status(&mut self, stop: Stop, record_serial: Option<u64>) -> Status {
        let manifest = &self.request.manifest;
        let mut problems = stop.problems;
        problems.append(&mut self.findings.warnings);
        problems.sort_by(|a, b| (a.severity, &a.field, &a.message).cmp(&(b.severity, &b.field, &b.message)));
        problems.dedup();
        problems.truncate(MAX_PROBLEMS);
        let formats = std::mem::take(&mut self.findings.import_formats);
        let mut status = Status {
            observed_generation: manifest::generation(manifest),
            conditions: std::mem::take(&mut self.last_status.conditions),
            record_serial,
            plan: self.findings.plan.take(),
            drift: std::mem::take(&mut self.findings.drift),
            problems,
            import: (!formats.is_empty()).then_some(ImportHelp { formats }),
            ..Status::default()
        };
        let now = now();
        match stop.reason {
            _ if self.verb == Verb::Validate => {}
            Reason::InvalidRecord => {
                // It may be the last trace of the remote object.
                (status.id, status.record_serial) = (self.last_status.id.take(), self.last_serial().or(Some(0)));
                status.set_ready(Readiness::Unknown, &now);
            }
            Reason::Deleted => status.set_ready(Readiness::NotCreated, &now),
            _ => self.record.describe(&mut status, &now),
        }
        status.set_synced(stop.reason, &stop.message, &now);
        if self.engine.setting == Setting::Cluster {
            status.fit_beside(&manifest["spec"]);
        }
        status
    }

    fn record_change(&self, next: Next) -> RecordChange {
        let stored = self.request.record.as_ref();
        if !self.may_write || self.verb == Verb::PlanDelete {
            RecordChange::Keep
        } else if next == Next::Gone || self.record.is_empty() {
            stored.map_or(RecordChange::Keep, |_| RecordChange::Remove)
        } else {
            Some(self.record.encode())
                .filter(|bytes| stored != Some(bytes))
                .map_or(RecordChange::Keep, RecordChange::Write)
        }
    }
}
