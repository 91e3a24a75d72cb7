//! Calls the engine with one set of inputs, and stores each record before the next call.

use std::{sync::Arc, time::Duration};

use serde_json::json;
use tokio::time::Instant;

use super::{Flow, MAX_ROUNDS, Reconciliation};
use crate::{
    cluster::meta::{request_fingerprint, version},
    controller::{
        error::Error,
        index::RECORD_WATCH,
        queue::Requeue,
        reconcile::{
            inputs::{Inputs, Source},
            inquiry::Inquiry,
            persist, readers, report, slow,
        },
        retry::WHEN_LISTED,
    },
    engine::{Done, Next, Outcome, QUICK_CHANGE, RecordChange, Verb},
    graph::Forecast,
    manifest::ObjectRef,
    status::{Action, Reason, Status},
};

impl Reconciliation<'_> {
    /// `began` is from before the inputs were read. `Go` asks for another round with fresh ones.
    pub(super) async fn round(&mut self, mut inputs: Inputs, began: Instant) -> Result<Flow<()>, Error> {
        inputs.request.keep_deposed &= self.readers_moved.take().is_none_or(|moved| moved != inputs.fingerprint());
        let mut inquiry = Inquiry::default();
        if self.stored.as_ref().is_some_and(|stored| stored.unfinished)
            && (!self.try_to_apply() || inputs.source == Source::Index)
        {
            return Ok(self.wait_to_apply().await);
        }
        let mut unshown = None;
        for _ in 0..MAX_ROUNDS {
            // A replica that is stopping still starts what it has announced. One that cannot renew does not.
            if !self.context.holds_lease() {
                return self.hand_over().await;
            }
            inputs.request.record = self.stored.as_ref().map(|stored| stored.record.clone());
            let mut outcome = match self.call(&inputs, unshown.take()).await? {
                Ok(outcome) => outcome,
                Err(flow) => return Ok(flow),
            };
            let is_result = outcome.operation.is_some();
            // A call without an operation has changed nothing, so its outcome can still be dropped.
            if !is_result && !self.is_owner() {
                return self.hand_over().await;
            }
            if let Some(forecast) = outcome.forecast.take() {
                match self.find_affected_readers(&mut inputs, forecast).await? {
                    Flow::Go(()) => continue,
                    stop => return Ok(stop),
                }
            }
            if !is_result && let Some(flow) = self.reconsider(&inputs, &outcome).await {
                return Ok(flow);
            }
            if self.is_copied && self.is_outdated_for(&outcome).await? || self.finds_a_record(&outcome).await? {
                return Ok(Flow::Go(()));
            }
            let is_first = self.stored.is_none() && !self.object.status().implies_record();
            if !self.store(&mut inputs, &outcome, &mut inquiry).await? {
                continue;
            }
            report::effects(self.context, &self.object, &outcome).await;
            self.has_told |= outcome.done.is_some();
            if outcome.next != Next::Continue {
                return self.conclude(&inputs, outcome).await;
            }
            let is_create = outcome.status.action() == Action::Create;
            let mut needs_check = !is_create;
            if is_first && is_create && outcome.done.is_none() {
                let is_asked = self.is_still_asked(&inputs, began).await;
                if is_asked == Some(true) {
                    unshown = Some(outcome.status);
                    continue;
                }
                needs_check = is_asked.is_some();
            }
            let is_current = self.show_progress(&mut inputs, outcome.status, needs_check).await;
            // A read or a change may have taken long, and the user may have spoken since.
            if is_result || !is_current {
                return Ok(Flow::Go(()));
            }
        }
        Err(Error::Endless)
    }

    /// Whether there has been no edit, pause or deletion since the round `began`. A watch may lag without a sign, so
    /// it is believed only about a short time. `None` if the API server does not say.
    async fn is_still_asked(&self, inputs: &Inputs, began: Instant) -> Option<bool> {
        if began.elapsed() < QUICK_CHANGE {
            return Some(self.is_as_watched(inputs));
        }
        let live = self.context.cluster.get(self.key).await.ok()?;
        Some(live.is_some_and(|live| request_fingerprint(&live) == request_fingerprint(&inputs.request.manifest)))
    }

    fn is_as_watched(&self, inputs: &Inputs) -> bool {
        self.context.index.lock().request(self.key) == Some(request_fingerprint(&inputs.request.manifest))
    }

    /// Only a call that may carry out a change is waited for. Any other gives way to a stop, and to newer inputs.
    async fn call(&mut self, inputs: &Inputs, unshown: Option<Status>) -> Result<Result<Outcome, Flow<()>>, Error> {
        let call = self.context.bridge.run(inputs.verb, &inputs.request);
        if self.stored.as_ref().is_some_and(|stored| stored.unfinished) {
            return Ok(Ok(slow::see_through(self.context, &mut self.object, unshown, call).await?));
        }
        tokio::select! {
            biased;
            outcome = call => Ok(Ok(outcome?)),
            () = self.context.stop.cancelled() => Ok(Err(Flow::Stop(Requeue::Never))),
            () = slow::attend(self.context, &self.object, self.basis) => Ok(Err(Flow::Go(()))),
        }
    }

    /// Asks the API server for a record that was taken for absent, unless the outcome's write is going to.
    async fn finds_a_record(&mut self, outcome: &Outcome) -> Result<bool, Error> {
        if !self.takes_record_for_absent || matches!(outcome.record, RecordChange::Write(_)) {
            return Ok(false);
        }
        self.takes_record_for_absent = false;
        Ok(self.context.records.read(self.key).await?.is_some())
    }

    /// Puts into the request what a replacement does to the readers.
    async fn find_affected_readers(&self, inputs: &mut Inputs, forecast: Forecast) -> Result<Flow<()>, Error> {
        if !self.context.index.lock().is_complete() {
            return self.wait_for_lists(&self.object).await;
        }
        tokio::select! {
            biased;
            found = readers::affected_readers(self.context, self.key, forecast) => {
                (inputs.request.affected_readers, inputs.request.wants_forecast) = (found?, false);
                Ok(Flow::Go(()))
            }
            () = self.context.stop.cancelled() => Ok(Flow::Stop(Requeue::Never)),
            () = slow::attend(self.context, &self.object, self.basis) => Ok(Flow::Stop(Requeue::After(Duration::ZERO))),
        }
    }

    /// Returns whether the object is known to still ask for what `inputs` do, which the answer to the write shows.
    ///
    /// A successor may take the remote object over as soon as the resource is being deleted, so a change to that object
    /// `needs_check`. A create that nothing speaks against does not, since an intent left lying looks like a lost result.
    async fn show_progress(&mut self, inputs: &mut Inputs, status: Status, needs_check: bool) -> bool {
        let before = self.object.clone();
        match report::status(self.context, &self.object, status).await {
            Ok(Some(object)) => {
                // The next status takes its transition times from this one.
                inputs.request.manifest = Arc::new(inputs.request.manifest.with_status_of(&object));
                self.object = object;
            }
            Ok(None) => return false,
            Err(error) => tracing::warn!(%error, "cannot write the status"),
        }
        let (newest, planned) = (&self.object.metadata, &inputs.request.manifest.metadata);
        // A write that fails may have hung first, so the watch is asked after it.
        (version(&before) != version(&self.object) || (!needs_check && self.is_as_watched(inputs)))
            && (newest.generation, &newest.annotations, newest.deleted_at)
                == (planned.generation, &planned.annotations, planned.deleted_at)
    }

    /// What to do instead of acting on an outcome, if it is too early to act on it.
    async fn reconsider(&mut self, inputs: &Inputs, outcome: &Outcome) -> Option<Flow<()>> {
        let extra = Vec::from_iter(outcome.needs.difference(&inputs.named).cloned());
        let unsupplied = Vec::from_iter(extra.iter().filter(|need| !self.extra_needs.contains(need)).cloned());
        self.context.update(|index| index.set_extra_needs(self.key, extra));
        let acts = outcome.record != RecordChange::Keep || matches!(outcome.next, Next::Continue | Next::Gone);
        if !unsupplied.is_empty() || (acts && inputs.source == Source::Index) {
            self.extra_needs.extend(unsupplied);
            return Some(Flow::Go(()));
        }
        if !outcome.assumed_free.is_empty() && !self.context.index.lock().is_listed(RECORD_WATCH) {
            return Some(Flow::Stop(WHEN_LISTED));
        }
        // An intent is stored only if it can be carried out at once: one that is left lying looks like a lost result.
        if outcome.next == Next::Continue && !self.try_to_apply() {
            return Some(self.wait_to_apply().await);
        }
        None
    }

    /// If the outcome calls for a write, asks the API server whether the copy is still the object.
    async fn is_outdated_for(&mut self, outcome: &Outcome) -> Result<bool, Error> {
        if outcome.secret.is_none()
            && !outcome.has_deposed
            && !outcome.has_former_sources
            && *self.object.raw_status() == json!(outcome.status)
        {
            return Ok(false);
        }
        self.is_copied = false;
        Ok(self.context.cluster.get(self.key).await?.is_none_or(|live| version(&live) != version(&self.object)))
    }

    pub(super) fn try_to_apply(&mut self) -> bool {
        if self.applying.is_none()
            && let Ok(permit) = self.context.applies.clone().try_acquire_owned()
        {
            (self.permit, self.applying) = (None, Some(permit));
        }
        self.applying.is_some()
    }

    async fn wait_to_apply(&mut self) -> Flow<()> {
        if self.applying.is_none() {
            self.permit = None;
            let permit = self.context.stop.run_until_cancelled(self.context.applies.clone().acquire_owned()).await;
            self.applying = permit.and_then(Result::ok);
        }
        Flow::Go(())
    }

    /// Stores the record and then acknowledges it. Returns false instead if the engine must hear of a claim's holder first.
    async fn store(&mut self, inputs: &mut Inputs, outcome: &Outcome, inquiry: &mut Inquiry) -> Result<bool, Error> {
        let (context, key, request) = (self.context, self.key, &mut inputs.request);
        // After a result, the record stays this worker's until the status is written, whoever owns the object by then.
        // One that comes checked ends as any other check by the owner does.
        let is_checked = outcome.status.reason() == Some(Reason::UpToDate) && self.is_owner();
        let unfinished = outcome.next == Next::Continue || (outcome.operation.is_some() && !is_checked);
        let is_intent = unfinished && outcome.operation.is_none();
        if is_intent {
            context.workers.announce().await?;
        }
        if inquiry.finds_holders(context, key, request, outcome).await? {
            return Ok(false);
        }
        // The watch may not have shown yet what another shard has just stored.
        let is_risky =
            outcome.adopted || (is_intent && inputs.verb == Verb::Delete && context.shard.is_one_of_several());
        let store = persist::outcome(context, key, &mut self.stored, outcome, unfinished);
        if let Some(claim) = outcome.claim.as_ref().filter(|claim| is_risky && outcome.assumed_free.contains(claim)) {
            let known = |other: &ObjectRef| other == key || inquiry.knows(request, &(claim.clone(), other.clone()));
            let found = Box::pin(context.records.adopt(claim, known, store)).await;
            if let Some(owner) = found.inspect_err(|_| context.claims.release(key))? {
                context.claims.release(key);
                inquiry.look_into(context, key, request, (claim.clone(), owner)).await?;
                return Ok(false);
            }
        } else {
            store.await?;
        }
        self.takes_record_for_absent = false;
        self.record_changed |= outcome.record != RecordChange::Keep;
        self.has_created |= outcome.done == Some(Done::Created);
        Ok(true)
    }
}
