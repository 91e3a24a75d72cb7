//! One resource's calls to the engine, and storing what they return.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use tokio::time::Instant;

use super::{
    Context, Run, Unit,
    reporter::{Activity, Event},
};
use crate::{
    engine::{Done, Next, Outcome, RecordChange, Request, ReviewedPlan, Verb},
    status::{ProblemReason, Reason},
    system,
};

/// How long a run waits for a new object to become visible. A later run goes on waiting.
const VISIBILITY_PATIENCE: Duration = Duration::from_secs(60);
const VISIBILITY_POLL: Duration = Duration::from_secs(2);

impl Run {
    /// One call, repeated until the engine knows its readers and who holds its claims.
    /// `None` if the record cannot be read, which the unit's status then says.
    pub async fn ask(&self, at: usize, verb: Verb, request: Request) -> Option<Outcome> {
        let unit = &self.units[at];
        let file = || self.context.store.path(&unit.id).display().to_string();
        if let Some(who) = self.who_changes(unit, verb) {
            unit.state().busy = true;
            self.set_synced(
                &mut unit.state(),
                Reason::Applying,
                &format!("{who} is changing it now. Plan again when that has finished."),
            );
            return None;
        }
        if let Some(why) = &unit.unreadable {
            let message = format!("cannot read the record {}: {why}", file());
            self.fail(unit, Reason::InvalidRecord, ProblemReason::InvalidRecord, message);
            return None;
        }
        let unmoved = unit.state().unmoved.clone();
        if let Some(stop) = unmoved {
            self.set_synced(&mut unit.state(), stop.reason, &stop.message);
            Arc::make_mut(&mut unit.state().status).problems = stop.into_problems();
            return None;
        }
        let mut outcome = match &unit.instance {
            Some(instance) => Box::pin(self.answer_for_instance(unit, instance, verb, &request)).await,
            None => Box::pin(self.answer(at, verb, request)).await,
        };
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

    async fn answer(&self, at: usize, verb: Verb, mut request: Request) -> Outcome {
        let (unit, began) = (&self.units[at], Instant::now());
        if let Some(outcome) = self.plan_at_rest(at).filter(|_| verb == Verb::Plan) {
            return outcome;
        }
        loop {
            let earlier = unit.state().earlier_plan.take();
            let mut outcome = match (earlier, verb) {
                (Some(outcome), Verb::Plan) => outcome,
                _ => self.context.engine.run(verb, request.clone()).await,
            };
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
        let (unit, reporter, stop) = (&self.units[at], &self.context.reporter, &self.context.stop);
        let first = reporter.during(&unit.id, Activity::Reading, self.ask(at, verb, request.clone())).await;
        // A call without an operation has changed nothing, so its intent can be dropped.
        let goes_on = |outcome: &Outcome| outcome.operation.is_some() || !stop.asked.is_cancelled();
        let Some(mut outcome) = first.filter(goes_on) else { return self.restore_claims(unit) };
        let mut since = Instant::now();
        loop {
            let (next, done, operation) = (outcome.next, outcome.done, outcome.operation.take());
            let activity = next_activity(&outcome);
            let (change, untracked) = (std::mem::take(&mut outcome.record), std::mem::take(&mut outcome.untracked));
            unit.state().note(outcome);
            unit.state().done.extend(done);
            if !self.save(unit, &change, operation.is_some()).await {
                return self.restore_claims(unit);
            }
            for id in untracked {
                reporter.report(&unit.id, Event::Untracked(id));
            }
            if let Some(operation) = operation {
                self.context.engine.acknowledge(&operation);
            }
            if let Some(done) = done {
                reporter.report(&unit.id, Event::Done(done, since.elapsed()));
                since = Instant::now();
            }
            // An intent that is stored and not carried out would look like a lost result.
            if next != Next::Continue || stop.insisted.is_cancelled() && !unit.state().summary.is_pending {
                return;
            }
            if verb == Verb::Apply && matches!(done, Some(Done::Created | Done::Updated)) {
                request.reviewed = Some(ReviewedPlan::default());
            }
            request.record = unit.state().record.clone();
            let call = self.ask(at, verb, request.clone());
            let Some(answer) = reporter.during(&unit.id, activity, call).await else { return };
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
        let write = system::blocking({
            let (store, id, record) = (store.clone(), id.clone(), record.clone());
            move || store.put(&id, record.as_deref())
        });
        let Err(error) = write.await.unwrap_or_else(|panic| Err(panic.into())) else {
            unit.state().set_record(record);
            return true;
        };
        unit.state().is_in_doubt = true;
        let mut message = format!("cannot write the record {}: {error}", store.path(id).display());
        if let (Some(record), true) = (record, precious) {
            message = format!("{message}. {}", self.rescue(unit, &record).await);
            self.context.reporter.report(id, Event::Trouble(message.clone()));
        }
        self.fail(unit, Reason::ApplyFailed, ProblemReason::InvalidRecord, message);
        false
    }

    async fn rescue(&self, unit: &Unit, record: &Bytes) -> String {
        loop {
            if let Some(path) = self.context.store.rescue(record) {
                return format!("It is saved as {}: move it there before the next run", path.display());
            }
            let message = "no folder takes its record; free some space. Retrying";
            self.context.reporter.report(&unit.id, Event::Trouble(message.into()));
            let pause = tokio::time::sleep(Duration::from_secs(5));
            if self.context.stop.insisted.run_until_cancelled(pause).await.is_none() {
                return format!("It is lost: import {} again", unit.status().id.as_deref().unwrap_or("the object"));
            }
        }
    }
}

fn next_activity(outcome: &Outcome) -> Activity {
    let is_prepared =
        outcome.status.reason() == Some(Reason::Applying) && outcome.done.is_none_or(|done| done == Done::Imported);
    if is_prepared { Activity::Changing(outcome.status.action()) } else { Activity::Reading }
}
