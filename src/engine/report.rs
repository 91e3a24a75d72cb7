//! The end of a pass: its status, its record, and when to call again.

use std::sync::Arc;

use serde::Deserialize;

use super::{
    Next, Outcome, RecordChange, Setting, Verb, WrittenSecret, pass::Pass, stop::Stop, summary::now, write_secret,
};
use crate::{
    manifest,
    status::{Condition, ImportHelp, Readiness, Reason, Status},
};

/// A status has to fit in an object, however wrong its spec is.
const MAX_PROBLEMS: usize = 100;

impl Pass<'_> {
    pub fn finish(mut self, mut stop: Stop) -> Outcome {
        let secret = self.secret(&mut stop);
        let next = stop.next.unwrap_or_else(|| self.next_after(stop.reason));
        let status = self.status(stop);
        let related = &self.request.related;
        Outcome {
            status,
            record: self.record_change(next),
            next,
            operation: self.findings.operation,
            done: self.findings.done,
            secret,
            claim: self.record.claim,
            adopted: self.findings.adopted,
            needs: manifest::needs(&self.request.manifest, |wanted| related.get(wanted).map(|found| &found.object)),
            planned: self.findings.planned.map(Arc::new),
            has_deposed: !self.record.deposed.is_empty(),
        }
    }

    fn secret(&self, stop: &mut Stop) -> Option<WrittenSecret> {
        let wanted =
            self.spec.write_secret.as_ref().filter(|_| !self.is_deleting() && stop.reason != Reason::Paused)?;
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

    fn status(&mut self, stop: Stop) -> Status {
        let manifest = &self.request.manifest;
        let mut problems = stop.problems;
        problems.append(&mut self.findings.warnings);
        problems.sort_by(|a, b| (a.severity, &a.field, &a.message).cmp(&(b.severity, &b.field, &b.message)));
        problems.dedup();
        problems.truncate(MAX_PROBLEMS);
        let formats = std::mem::take(&mut self.findings.import_formats);
        let mut status = Status {
            observed_generation: manifest::generation(manifest),
            conditions: Vec::<Condition>::deserialize(&manifest["status"]["conditions"]).unwrap_or_default(),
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
                status.id = manifest["status"]["id"].as_str().map(str::to_owned);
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
