//! Drives one managed resource through the engine's protocol.

use std::{sync::Arc, time::Duration};

use serde_json::{Value as Json, json};
use tokio::sync::OwnedSemaphorePermit;

use super::{
    handover,
    inputs::{Inputs, Source},
    inquiry::Inquiry,
    persist, readers, report, secret, slow,
};
use crate::{
    cluster::meta::{FINALIZER, finalizers, is_deleting, version},
    controller::{
        context::Context,
        error::Error,
        index::{
            RECORD_WATCH,
            copies::{Copy, Seen},
        },
        queue::{Priority, QueuePermit, Requeue, Task, WorkItem},
        retry::{LONG_BACK_OFF, WHEN_LISTED},
    },
    engine::{Done, Next, Outcome, RecordChange, Verb},
    graph::{self, Forecast, Impact},
    manifest::{Class, ObjectRef, Spec},
    status::{Action, Reason, Status},
    store::secrets::{self, StoredRecord},
};

/// Far more than a replacement takes.
const MAX_ROUNDS: usize = 32;
/// The first list of a new CRD ends sooner, and is not worth a status.
const LIST_TIME: Duration = Duration::from_secs(5);

enum Flow<T> {
    Go(T),
    Stop(Requeue),
}

struct Reconciliation<'a> {
    context: &'a Context,
    key: &'a ObjectRef,
    /// Held until there is something to change.
    permit: Option<QueuePermit<Task>>,
    /// Held from then on.
    applying: Option<OwnedSemaphorePermit>,
    extra_needs: Vec<ObjectRef>,
    /// As last read or written, which may be newer than the manifest that the engine is working from.
    object: Arc<Json>,
    stored: Option<StoredRecord>,
    /// From the last round.
    copy: Option<Copy>,
    /// `object` is from that copy, so nothing may be written for it.
    is_copied: bool,
    priority: Priority,
    record_changed: bool,
    has_created: bool,
    /// The fingerprint of the inputs under which the readers were found to have left the old object of a replacement.
    readers_moved: Option<u64>,
    /// For [`slow::attend`].
    basis: u64,
}

pub async fn reconcile(
    context: &Context,
    key: &ObjectRef,
    item: &WorkItem<Task>,
    permit: QueuePermit<Task>,
) -> Result<Requeue, Error> {
    let extra_needs = context.index.lock().extra_needs(key);
    let mut pass = Reconciliation {
        context,
        key,
        permit: Some(permit),
        applying: None,
        extra_needs,
        object: Arc::default(),
        stored: None,
        copy: None,
        is_copied: false,
        priority: item.priority,
        record_changed: false,
        has_created: false,
        readers_moved: None,
        basis: 0,
    };
    let result = pass.run(item.due).await;
    if pass.record_changed {
        // A secret attribute changes the record and not the status.
        context.update(|index| index.wake_dependents(key, Priority::Urgent));
    }
    if pass.has_created {
        // What lay in an earlier object of the same name went with it, although none of its inputs has changed.
        let readers = context.index.lock().dependencies.standing_downstream(key);
        readers.iter().for_each(|reader| drop(context.seen.lock().remove(reader)));
        context.queue.wake(readers.into_iter().map(|reader| (Task::Reconcile(reader), Priority::Urgent)));
    }
    result
}

impl Reconciliation<'_> {
    async fn run(&mut self, due: bool) -> Result<Requeue, Error> {
        let mut seen = self.context.seen.lock().remove(self.key);
        self.copy = seen.as_mut().and_then(|seen| seen.copy.take());
        seen.take_if(|_| due);
        let mut source = if due { Source::Index } else { Source::Live };
        for _ in 0..MAX_ROUNDS {
            let inputs = match self.load(source).await? {
                Flow::Go(inputs) => inputs,
                Flow::Stop(requeue) => return Ok(requeue),
            };
            if let Some(seen) = seen.take()
                && (seen.inputs, &seen.record) == (inputs.fingerprint(), &self.record_version())
                && secret::is_unchanged(self.context, seen.secret.as_ref()).await?
            {
                secret::remove_earlier(self.context, self.key, &inputs.request.manifest).await?;
                self.remember(seen);
                return Ok(Requeue::AsPlanned);
            }
            if let Flow::Stop(requeue) = self.round(inputs).await? {
                return Ok(requeue);
            }
            source = Source::Live;
        }
        Err(Error::Endless)
    }

    fn remember(&mut self, seen: Seen) {
        let at_rest = self.stored.as_ref().filter(|stored| !stored.unfinished && !is_deleting(&self.object));
        let copy = at_rest.and_then(|stored| self.context.copies.renew(self.copy.take(), &self.object, stored));
        let seen = Seen { record: self.record_version(), copy, ..seen };
        self.context.seen.lock().insert(self.key.clone(), seen);
    }

    /// The object and its record, if the watches know of no change since the last round.
    fn copied(&self) -> Option<(Json, StoredRecord)> {
        let watched = self.context.index.lock().version(self.key);
        let copy = self.copy.as_ref().filter(|copy| self.context.copies.is_current(self.key, copy, watched))?;
        Some((copy.object()?, copy.stored.clone()))
    }

    fn record_version(&self) -> Option<String> {
        self.stored.as_ref().map(|stored| stored.version.clone())
    }

    fn is_owner(&self) -> bool {
        self.context.owns(self.key) && self.context.shard.selector.matches(&self.object)
    }

    /// For when the object has become another replica's. A change that was started here is still seen through.
    async fn hand_over<T>(&mut self) -> Result<Flow<T>, Error> {
        if !self.context.workers.has_to_finish(self.key) {
            // By then the term may have been renewed, or the labels changed back, with no wake-up to say so.
            return Ok(Flow::Stop(handover::WHEN_FREE));
        }
        if !self.try_to_apply() {
            self.permit = None;
        }
        self.record_changed = true;
        handover::finish(self.context, self.key).await.map(Flow::Stop)
    }

    /// Reads the object, what it needs and its record, if it is this replica's to work on.
    async fn load(&mut self, source: Source) -> Result<Flow<Inputs>, Error> {
        self.basis = self.context.index.lock().call_fingerprint(self.key);
        let (object, stored) = (source == Source::Index).then(|| self.copied()).flatten().unzip();
        self.is_copied = object.is_some();
        let object = if self.is_copied { object } else { self.context.cluster.get(self.key).await? };
        let Some(object) = object else { return self.hand_over().await };
        self.object = Arc::new(object);
        if !self.is_owner() {
            return self.hand_over().await;
        }
        let mut inputs = match self.gather(source).await? {
            Flow::Go(inputs) => inputs,
            stop => return Ok(stop),
        };
        self.object = inputs.request.manifest.clone();
        inputs.request.routine = self.priority == Priority::Routine;
        let stored = if stored.is_some() { Ok(stored) } else { self.context.records.read(self.key).await };
        self.stored = match stored {
            Err(secrets::Error::Unreadable(_))
                if inputs.verb == Verb::Delete
                    && Spec::parse(&self.object, Class::Resource).0.lifecycle.spares_remote() =>
            {
                return self.abandon(&self.object, "its lifecycle says so and the record cannot be read").await;
            }
            stored => stored?,
        };
        if handover::is_busy(self.context, self.key, self.stored.as_ref()).await? {
            tracing::debug!("waiting for the replica that started a change");
            return Ok(Flow::Stop(handover::WHEN_FREE));
        }
        // Its own record decides this, since the index may not know yet that it is evicting.
        let is_evicting = self.stored.as_ref().is_some_and(|stored| stored.links.is_evicting);
        if inputs.verb == Verb::Apply && (is_evicting || !inputs.request.evicting.is_empty()) {
            if !self.context.index.lock().is_complete() {
                return self.wait_for_lists(&self.object).await;
            }
            inputs.request.readers = self.context.index.lock().dependencies.standing_downstream(self.key);
        }
        Ok(Flow::Go(inputs))
    }

    /// Why it cannot be told whether the object has readers, once that has lasted.
    fn unlisted(&self) -> Option<String> {
        let watch = self.context.index.lock().overdue(LIST_TIME)?;
        Some(format!(
            "Nothing is deleted or replaced while the controller cannot list {watch}, because a reader of this object \
             may be among them. Its log has the cause, which is usually a missing permission."
        ))
    }

    async fn wait_for_lists<T>(&self, object: &Arc<Json>) -> Result<Flow<T>, Error> {
        if let Some(message) = self.unlisted() {
            report::waiting(self.context, self.key, object, Reason::WaitingForReaders, &message).await?;
        }
        Ok(Flow::Stop(WHEN_LISTED))
    }

    /// Puts the finalizer on the object before anything else happens.
    async fn gather(&self, source: Source) -> Result<Flow<Inputs>, Error> {
        let (cluster, key) = (&self.context.cluster, self.key);
        let is_guarded = |object: &Arc<Json>| finalizers(object).any(|name| name == FINALIZER);
        let object = match is_guarded(&self.object) {
            true => Some(self.object.clone()),
            false => cluster.set_finalizer(key, &self.object, FINALIZER, true).await?.map(Arc::new),
        };
        let Some(object) = object.filter(is_guarded) else {
            return Ok(Flow::Stop(Requeue::Never));
        };
        if is_deleting(&object) {
            // Deleting a CRD deletes its objects, and their events may arrive before its own.
            if cluster.is_kind_leaving(key).await? {
                return self.abandon(&object, "its CRD is being deleted").await;
            }
            if !self.context.index.lock().is_complete() {
                return self.wait_for_lists(&object).await;
            }
        }
        Inputs::gather(self.context, key, object, &self.extra_needs, source).await.map(Flow::Go)
    }

    async fn abandon<T>(&self, object: &Json, why: &str) -> Result<Flow<T>, Error> {
        tracing::warn!("leaving the remote object and its record, because {why}");
        report::done(self.context, self.key, object, Done::Abandoned).await;
        if let Some(id) = object["status"]["id"].as_str() {
            report::untracked(self.context, self.key, object, id).await;
        }
        self.context.cluster.set_finalizer(self.key, object, FINALIZER, false).await?;
        Ok(Flow::Stop(Requeue::Never))
    }

    /// Calls the engine with one set of inputs. `Go` asks for another round with fresh ones.
    async fn round(&mut self, mut inputs: Inputs) -> Result<Flow<()>, Error> {
        inputs.request.keep_deposed &= self.readers_moved.take().is_none_or(|moved| moved != inputs.fingerprint());
        let mut inquiry = Inquiry::default();
        if self.stored.as_ref().is_some_and(|stored| stored.unfinished)
            && (!self.try_to_apply() || inputs.source == Source::Index)
        {
            return Ok(self.wait_to_apply().await);
        }
        for _ in 0..MAX_ROUNDS {
            // A replica that is stopping still starts what it has announced. One that cannot renew does not.
            if !self.context.holds_lease() {
                return self.hand_over().await;
            }
            inputs.request.record = self.stored.as_ref().map(|stored| stored.record.clone());
            let mut outcome = match self.call(&inputs).await? {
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
            if self.is_copied && self.is_outdated_for(&outcome).await? {
                return Ok(Flow::Go(()));
            }
            if !self.store(&mut inputs, &outcome, &mut inquiry).await? {
                continue;
            }
            report::effects(self.context, self.key, &self.object, &outcome).await;
            if outcome.next != Next::Continue {
                return self.conclude(&inputs, outcome).await;
            }
            let is_current = self.show_progress(&mut inputs, outcome.status).await;
            // A read or a change may have taken long, and the user may have spoken since.
            if is_result || !is_current {
                return Ok(Flow::Go(()));
            }
        }
        Err(Error::Endless)
    }

    /// Only a call that may carry out a change is waited for. Any other gives way to a stop, and to newer inputs.
    async fn call(&self, inputs: &Inputs) -> Result<Result<Outcome, Flow<()>>, Error> {
        let call = self.context.bridge.run(inputs.verb, &inputs.request);
        if self.stored.as_ref().is_some_and(|stored| stored.unfinished) {
            return Ok(Ok(call.await?));
        }
        tokio::select! {
            outcome = call => Ok(Ok(outcome?)),
            () = self.context.stop.cancelled() => Ok(Err(Flow::Stop(Requeue::Never))),
            () = slow::attend(self.context, self.key, &self.object, self.basis) => Ok(Err(Flow::Go(()))),
        }
    }

    /// Puts into the request what a replacement does to the readers.
    async fn find_affected_readers(&self, inputs: &mut Inputs, forecast: Forecast) -> Result<Flow<()>, Error> {
        if !self.context.index.lock().is_complete() {
            return self.wait_for_lists(&self.object).await;
        }
        tokio::select! {
            found = readers::affected_readers(self.context, self.key, forecast) => {
                (inputs.request.affected_readers, inputs.request.wants_forecast) = (found?, false);
                Ok(Flow::Go(()))
            }
            () = self.context.stop.cancelled() => Ok(Flow::Stop(Requeue::Never)),
            () = slow::attend(self.context, self.key, &self.object, self.basis) => Ok(Flow::Stop(Requeue::After(Duration::ZERO))),
        }
    }

    /// Returns whether the object still asks for what `inputs` do. A status that cannot be written holds up no intent.
    async fn show_progress(&mut self, inputs: &mut Inputs, status: Status) -> bool {
        match report::status(self.context, self.key, &self.object, status).await {
            Ok(Some(object)) => {
                // The next status takes its transition times from this one.
                Arc::make_mut(&mut inputs.request.manifest)["status"] = object["status"].clone();
                self.object = object;
            }
            Ok(None) => return false,
            Err(error) => tracing::warn!(%error, "cannot write the status"),
        }
        let (newest, planned) = (&self.object["metadata"], &inputs.request.manifest["metadata"]);
        ["generation", "annotations", "deletionTimestamp"].iter().all(|key| newest[key] == planned[key])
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
            && self.object["status"] == json!(outcome.status)
        {
            return Ok(false);
        }
        self.is_copied = false;
        Ok(self.context.cluster.get(self.key).await?.is_none_or(|live| version(&live) != version(&self.object)))
    }

    fn try_to_apply(&mut self) -> bool {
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

    /// Stores the record and then acknowledges it. Returns false instead if the engine must hear of a rival first.
    async fn store(&mut self, inputs: &mut Inputs, outcome: &Outcome, inquiry: &mut Inquiry) -> Result<bool, Error> {
        let (context, key, request) = (self.context, self.key, &mut inputs.request);
        // After a result, the record stays this worker's until the status is written, whoever owns the object by then.
        let unfinished = outcome.next == Next::Continue || outcome.operation.is_some();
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
            let found = context.records.adopt(claim, known, store).await;
            if let Some(owner) = found.inspect_err(|_| context.claims.release(key))? {
                context.claims.release(key);
                inquiry.look_into(context, key, request, (claim.clone(), owner)).await?;
                return Ok(false);
            }
        } else {
            store.await?;
        }
        self.record_changed |= outcome.record != RecordChange::Keep;
        self.has_created |= outcome.done == Some(Done::Created);
        Ok(true)
    }

    async fn conclude(&mut self, inputs: &Inputs, outcome: Outcome) -> Result<Flow<()>, Error> {
        let Some(reported) = self.report(inputs, outcome).await.transpose() else { return Ok(Flow::Go(())) };
        persist::release(self.context, self.key, &mut self.stored).await?;
        let (requeue, seen) = reported?;
        seen.into_iter().for_each(|seen| self.remember(seen));
        Ok(Flow::Stop(requeue))
    }

    /// Writes the Secret and the status. `None` if the old object of a replacement can go first.
    async fn report(&mut self, inputs: &Inputs, outcome: Outcome) -> Result<Option<(Requeue, Option<Seen>)>, Error> {
        let (context, key, object, request) = (self.context, self.key, &self.object, &inputs.request);
        let mut requeue = match outcome.next {
            Next::Gone => {
                if outcome.done == Some(Done::HandedOver) {
                    secret::pass_on(context, key, object, &request.claim_holders).await?;
                }
                context.cluster.set_finalizer(key, object, FINALIZER, false).await?;
                return Ok(Some((Requeue::Never, None)));
            }
            // A reader that could not be planned may well be next time.
            Next::Wait(_) if request.affected_readers.iter().any(|it| it.impact == Impact::AtRisk) => {
                Requeue::BackOff(LONG_BACK_OFF)
            }
            Next::Wait(interval) => Requeue::After(interval),
            Next::Retry | Next::Continue => Requeue::BackOff(LONG_BACK_OFF),
        };
        let mut status = outcome.status;
        let mut secret = None;
        // Before the readers are asked, since some of them learn of the new object only through it.
        if let Some(wanted) = outcome.secret {
            let (seen, refusal) = secret::write(context, key, object, &wanted).await?;
            secret = Some(seen);
            if let Some(problem) = refusal.filter(|_| inputs.verb == Verb::Apply) {
                report::hold_back(&mut status, object, Reason::SecretNotWritten, &problem.message);
                status.problems.push(problem);
                requeue = Requeue::BackOff(LONG_BACK_OFF);
            }
        }
        let holds_on = outcome.has_deposed || outcome.has_former_sources;
        if holds_on && request.keep_deposed && matches!(outcome.next, Next::Wait(_)) {
            let Some(message) = self.why_it_holds_on(outcome.has_deposed, &outcome.old_names).await? else {
                self.readers_moved = Some(inputs.fingerprint());
                return Ok(None);
            };
            report::hold_back(&mut status, object, Reason::WaitingForReaders, &message);
            requeue = Requeue::BackOff(LONG_BACK_OFF);
        }
        if !self.is_copied {
            let Some(object) = report::status(context, key, object, status).await? else {
                return Ok(Some((Requeue::Never, None)));
            };
            secret::remove_earlier(context, key, &object).await?;
            self.object = object;
        }
        // What its rivals and its readers do is in no fingerprint.
        let stands_alone = request.claim_holders.is_empty() && !holds_on && !self.awaits_replacement();
        let seen = Seen { inputs: inputs.fingerprint(), record: None, secret, copy: None };
        Ok(Some((requeue, stands_alone.then_some(seen))))
    }

    fn awaits_replacement(&self) -> bool {
        self.object["status"]["plan"]["action"] == json!(Action::Replace)
    }

    async fn why_it_holds_on(&self, has_deposed: bool, old_names: &[String]) -> Result<Option<String>, Error> {
        let message = if has_deposed { graph::old_object_stays } else { graph::former_sources_stay };
        if !self.context.index.lock().is_complete() {
            return Ok(self.unlisted().or_else(|| Some(message("its readers".to_owned()))));
        }
        Ok(readers::unmoved_reader(self.context, self.key, old_names).await?.map(|reader| message(reader.to_string())))
    }
}
