//! Publishes the outcome of the last call, and says when to look again.

use super::{Flow, Reconciliation};
use crate::{
    cluster::meta::FINALIZER,
    controller::{
        error::Error,
        index::copies::Seen,
        queue::Requeue,
        reconcile::{inputs::Inputs, persist, readers, report, secret, sharing},
        retry::{LONG_BACK_OFF, SHORT_BACK_OFF},
    },
    engine::{Done, Next, Outcome, Stop, Verb},
    graph::{self, Impact},
    status::{Action, Reason},
};

impl Reconciliation<'_> {
    pub(super) async fn conclude(&mut self, inputs: &Inputs, outcome: Outcome) -> Result<Flow<()>, Error> {
        let Some(reported) = self.report(inputs, outcome).await.transpose() else { return Ok(Flow::Go(())) };
        persist::release(self.context, self.key, &mut self.stored).await?;
        let (requeue, seen) = reported?;
        seen.into_iter().for_each(|seen| self.remember(seen));
        Ok(Flow::Stop(requeue))
    }

    /// Writes the Secret and the status. `None` if the old object of a replacement can go first.
    async fn report(&mut self, inputs: &Inputs, outcome: Outcome) -> Result<Option<(Requeue, Option<Seen>)>, Error> {
        let (context, object, request) = (self.context, &self.object, &inputs.request);
        let mut requeue = match outcome.next {
            Next::Gone => {
                if outcome.done == Some(Done::HandedOver) {
                    secret::pass_on(context, object, Vec::from_iter(request.claim_holders.iter().map(|it| &it.owner)))
                        .await?;
                }
                context.cluster.set_finalizer(object, FINALIZER, false).await?;
                return Ok(Some((Requeue::Never, None)));
            }
            // A reader that could not be planned may well be next time.
            Next::Wait(_) if request.affected_readers.iter().any(|it| it.impact == Impact::AtRisk) => {
                Requeue::BackOff(LONG_BACK_OFF)
            }
            Next::Wait(_) if sharing::awaits_another_shard(context, self.key, &outcome.status) => {
                Requeue::BackOff(SHORT_BACK_OFF)
            }
            Next::Wait(wait) if wait == object.spec.lifecycle.interval() => Requeue::Check(wait),
            Next::Wait(wait) => Requeue::After(wait),
            Next::Retry | Next::Continue => Requeue::BackOff(LONG_BACK_OFF),
        };
        let mut status = outcome.status;
        let mut secret = None;
        // Before the readers are asked, since some of them learn of the new object only through it.
        if let Some(wanted) = outcome.secret {
            let (seen, refusal) = secret::write(context, object, &wanted).await?;
            secret = Some(seen);
            if let (Some(problem), Verb::Apply) = (refusal, inputs.verb) {
                requeue = secret::report_refusal(context, &mut status, object, problem);
            }
        }
        let keeps_old = outcome.has_deposed || outcome.has_former_sources;
        if keeps_old && request.keep_deposed && matches!(outcome.next, Next::Wait(_)) {
            let Some(stop) = self.why_old_stays(outcome.has_deposed, &outcome.old_names).await? else {
                self.readers_moved = Some(inputs.fingerprint());
                return Ok(None);
            };
            let is_shown = status.reason().is_some_and(Reason::is_synced);
            report::set_unsynced(context, &mut status, object, stop.reason, &stop.message);
            if is_shown {
                status.wait_for(&stop.awaited);
            }
            requeue = Requeue::BackOff(LONG_BACK_OFF);
        }
        if !self.is_copied {
            let written = match self.has_told {
                true => report::status_after_change(context, object, status).await?,
                false => report::status(context, object, status).await?,
            };
            let Some(object) = written else { return Ok(Some((Requeue::Never, None))) };
            secret::remove_earlier(context, &object).await?;
            self.object = object;
        }
        // What the holders of its claims and its readers do is in no fingerprint.
        let stands_alone = request.claim_holders.is_empty() && !keeps_old && !self.awaits_replacement();
        let seen = Seen { inputs: inputs.fingerprint(), record: None, secret, copy: None };
        Ok(Some((requeue, stands_alone.then_some(seen))))
    }

    fn awaits_replacement(&self) -> bool {
        self.object.status().action() == Action::Replace
    }

    async fn why_old_stays(&self, has_deposed: bool, old_names: &[String]) -> Result<Option<Stop>, Error> {
        let stop = |message| Stop::new(Reason::WaitingForReaders, message);
        let message = if has_deposed { graph::old_object_stays } else { graph::former_sources_stay };
        if !self.context.index.lock().is_complete() {
            return Ok(Some(stop(self.unlisted().unwrap_or_else(|| message("its readers".to_owned())))));
        }
        Ok(readers::unmoved_reader(self.context, &self.object, old_names)
            .await?
            .map(|reader| stop(message(reader.seen_from(self.key))).awaiting([&reader])))
    }
}
