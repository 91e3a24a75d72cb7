//! One resource's calls to the engine, and storing what they return.

use std::time::{Duration, Instant};

use bytes::Bytes;

use super::{Context, Run, Unit};
use crate::{
    engine::{Done, Next, Outcome, RecordChange, Request, ReviewedPlan, Verb},
    status::{Action, ProblemReason, Reason},
    store::folder,
};

/// How long a run waits for a new object to become visible. A later run goes on waiting.
const VISIBILITY_PATIENCE: Duration = Duration::from_secs(60);
const VISIBILITY_POLL: Duration = Duration::from_secs(2);

impl Run {
    /// One call, repeated until the engine knows its rivals and readers.
    /// `None` if the record cannot be read, which the unit's status then says.
    pub async fn ask(&self, at: usize, verb: Verb, request: Request) -> Option<Outcome> {
        let unit = &self.units[at];
        let file = || match &self.context.cluster {
            Some(cluster) => format!("in {}", cluster.access.url),
            None => self.context.store.path(&unit.id).display().to_string(),
        };
        if let Some(who) = self.who_changes(unit, verb) {
            unit.state().busy = true;
            unit.state()
                .set_synced(Reason::Applying, &format!("{who} is changing it now. Plan again when that has finished."));
            return None;
        }
        if let Some(why) = &unit.unreadable {
            let message = format!("cannot read the record {}: {why}", file());
            unit.state().fail(Reason::InvalidRecord, ProblemReason::InvalidRecord, message);
            return None;
        }
        let mut outcome = self.answer(unit, verb, request).await;
        for problem in
            outcome.status.problems.iter_mut().filter(|problem| problem.reason == ProblemReason::InvalidRecord)
        {
            problem.message = format!("{}: {}", file(), problem.message);
        }
        Some(outcome)
    }

    fn who_changes(&self, unit: &Unit, verb: Verb) -> Option<&'static str> {
        let Context { cluster, store, .. } = &self.context;
        match cluster {
            Some(cluster) => cluster.is_busy(&unit.id).then_some("The cluster"),
            None if !matches!(verb, Verb::Plan | Verb::PlanDelete) || !unit.state().summary.is_pending => None,
            // The other run may have finished since the record was read.
            None => (store.is_locked_elsewhere() || store.read(&unit.id).ok().flatten() != unit.state().record)
                .then_some("Another run"),
        }
    }

    async fn answer(&self, unit: &Unit, verb: Verb, mut request: Request) -> Outcome {
        let began = Instant::now();
        loop {
            let mut outcome = self.context.engine.run(verb, request.clone()).await;
            if let Some(forecast) = outcome.forecast.take() {
                (request.affected_readers, request.wants_forecast) =
                    (Box::pin(self.affected_readers(unit, forecast)).await, false);
                unit.state().affected_readers.clone_from(&request.affected_readers);
            } else if outcome.status.reason() == Some(Reason::NotYetVisible) && began.elapsed() < VISIBILITY_PATIENCE {
                let pause = tokio::time::sleep(VISIBILITY_POLL);
                if self.context.stop.asked.run_until_cancelled(pause).await.is_none() {
                    return outcome;
                }
            } else if !self.finds_holders(unit, verb, &mut request, &outcome).await {
                return outcome;
            }
        }
    }

    /// Calls the engine until it has no next step, and stores each record before the next call.
    pub async fn drive(&self, at: usize, verb: Verb, mut request: Request) {
        let (unit, progress, stop) = (&self.units[at], &self.context.progress, &self.context.stop);
        let working = format!("{}: reading", unit.id);
        let first = progress.reminding(&working, self.ask(at, verb, request.clone())).await;
        // A call without an operation has changed nothing, so its intent can be dropped.
        let goes_on = |outcome: &Outcome| outcome.operation.is_some() || !stop.asked.is_cancelled();
        let Some(mut outcome) = first.filter(goes_on) else { return self.restore_claims(unit) };
        let mut since = Instant::now();
        loop {
            let (next, done, operation) = (outcome.next, outcome.done, outcome.operation.take());
            let doing = doing(&outcome).map(|doing| format!("{}: {doing}", unit.id));
            let (change, untracked) = (std::mem::take(&mut outcome.record), std::mem::take(&mut outcome.untracked));
            unit.state().note(outcome);
            unit.state().done.extend(done);
            if !self.save(unit, &change, operation.is_some()).await {
                return self.restore_claims(unit);
            }
            for id in untracked {
                progress
                    .say(&format!("{}: the remote object {id:?} is no longer tracked, and was not deleted", unit.id));
            }
            operation.inspect(|operation| self.context.engine.acknowledge(operation));
            if let Some(done) = done {
                progress.say(&format!("{}: {} ({:.1}s)", unit.id, past(done), since.elapsed().as_secs_f32()));
                since = Instant::now();
            }
            // An intent that is stored and not carried out would look like a lost result.
            if next != Next::Continue || stop.insisted.is_cancelled() && !unit.state().summary.is_pending {
                return;
            }
            if verb == Verb::Apply && matches!(done, Some(Done::Created | Done::Updated)) {
                request.shown = Some(ReviewedPlan::default());
            }
            request.record = unit.state().record.clone();
            let call = self.ask(at, verb, request.clone());
            let answer = match doing {
                Some(doing) => progress.during(&doing, call).await,
                None => progress.reminding(&working, call).await,
            };
            let Some(answer) = answer else { return };
            outcome = answer;
        }
    }

    /// Returns whether the change is on disk. A `precious` record holds the only copy of an apply's result.
    pub async fn save(&self, unit: &Unit, change: &RecordChange, precious: bool) -> bool {
        let record = unit.state().record_after(change);
        if record == unit.state().record {
            return true;
        }
        let (store, id) = (&self.context.store, &unit.id);
        let write = tokio::task::spawn_blocking({
            let (store, id, record) = (store.clone(), id.clone(), record.clone());
            move || store.put(&id, record.as_deref())
        });
        let Err(error) = write.await.unwrap_or_else(|panic| Err(panic.into())) else {
            unit.state().set_record(record);
            return true;
        };
        let mut message = format!("cannot write the record {}: {error}", store.path(id).display());
        if let Some(record) = record.filter(|_| precious) {
            message = format!("{message}. {}", self.rescue(unit, &record).await);
            self.context.progress.say(&format!("{id}: {message}"));
        }
        unit.state().fail(Reason::ApplyFailed, ProblemReason::InvalidRecord, message);
        false
    }

    async fn rescue(&self, unit: &Unit, record: &Bytes) -> String {
        loop {
            if let Some(path) = folder::rescue(record) {
                return format!("It is saved as {}: move it there before the next run", path.display());
            }
            self.context.progress.say(&format!("{}: no folder takes its record; free some space. Retrying", unit.id));
            let pause = tokio::time::sleep(Duration::from_secs(5));
            if self.context.stop.insisted.run_until_cancelled(pause).await.is_none() {
                return format!("It is lost: import {} again", unit.status().id.as_deref().unwrap_or("the object"));
            }
        }
    }
}

/// The change that the next call makes, if any.
fn doing(outcome: &Outcome) -> Option<&'static str> {
    let is_prepared =
        outcome.status.reason() == Some(Reason::Applying) && outcome.done.is_none_or(|done| done == Done::Imported);
    is_prepared.then_some(match outcome.status.action() {
        Action::Create => "creating",
        Action::Update => "updating",
        Action::Replace => "replacing",
        Action::Delete => "deleting",
        Action::None => "deleting the old object",
    })
}

fn past(done: Done) -> &'static str {
    match done {
        Done::Imported => "imported",
        Done::Created => "created",
        Done::Updated => "updated",
        Done::Deleted => "deleted",
        Done::DeletedOld => "deleted the old object",
        Done::Abandoned => "forgotten, and the remote object left alone",
        Done::HandedOver => "handed over",
    }
}
