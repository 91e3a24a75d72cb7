//! Drives one managed resource through the engine's protocol.

use std::sync::Arc;

use serde_json::{Value as Json, json};
use tokio::sync::OwnedSemaphorePermit;

use super::{
    Context, Error, FINALIZER,
    copies::Copy,
    deposed, handover,
    index::Job,
    inputs::{Inputs, Source},
    queue::{Again, Lane, Place, Turn},
    records::Stored,
    report, store,
    summary::{finalizers, is_deleting, version},
    work::{LONG_BACK_OFF, WHEN_LISTED},
    written,
};
use crate::{
    engine::{Done, Next, Outcome, RecordChange, Verb},
    manifest::{Class, ObjectRef, Spec},
    status::{Reason, Status},
};

/// Far more than a replacement takes.
const MAX_ROUNDS: usize = 32;

/// What the last provider round was based on. A wake-up that changes none of it needs no other.
pub struct Seen {
    inputs: u64,
    record: Option<String>,
    secret: Option<written::Seen>,
    copy: Option<Copy>,
}

enum Flow<T> {
    Go(T),
    Stop(Again),
}

struct Pass<'a> {
    context: &'a Context,
    key: &'a ObjectRef,
    /// Held until there is something to change.
    place: Option<Place<Job>>,
    /// Held from then on.
    applying: Option<OwnedSemaphorePermit>,
    extra_needs: Vec<ObjectRef>,
    /// As last read or written, which may be newer than the manifest that the engine is working from.
    object: Arc<Json>,
    stored: Option<Stored>,
    /// From the last round.
    copy: Option<Copy>,
    /// `object` is from that copy, so nothing may be written for it.
    is_copied: bool,
    lane: Lane,
    record_changed: bool,
    /// The readers were found to have left the old object of a replacement.
    readers_moved: bool,
}

pub async fn reconcile(
    context: &Context,
    key: &ObjectRef,
    turn: &Turn<Job>,
    place: Place<Job>,
) -> Result<Again, Error> {
    let extra_needs = context.index.lock().extra_needs(key);
    let mut pass = Pass {
        context,
        key,
        place: Some(place),
        applying: None,
        extra_needs,
        object: Arc::default(),
        stored: None,
        copy: None,
        is_copied: false,
        lane: turn.lane,
        record_changed: false,
        readers_moved: false,
    };
    let result = pass.run(turn.due).await;
    if pass.record_changed {
        // A secret attribute changes the record and not the status.
        context.update(|index| index.wake_dependents(key, Lane::Urgent));
    }
    result
}

impl Pass<'_> {
    async fn run(&mut self, due: bool) -> Result<Again, Error> {
        let mut seen = self.context.seen.lock().remove(self.key);
        self.copy = seen.as_mut().and_then(|seen| seen.copy.take());
        seen.take_if(|_| due);
        let mut source = if due { Source::Index } else { Source::Live };
        for _ in 0..MAX_ROUNDS {
            let inputs = match self.load(source).await? {
                Flow::Go(inputs) => inputs,
                Flow::Stop(again) => return Ok(again),
            };
            if let Some(seen) = seen.take()
                && (seen.inputs, &seen.record) == (inputs.fingerprint(), &self.record_version())
                && written::is_unchanged(self.context, seen.secret.as_ref()).await?
            {
                written::remove_earlier(self.context, self.key, &inputs.request.manifest).await?;
                self.remember(seen);
                return Ok(Again::AsPlanned);
            }
            if let Flow::Stop(again) = self.round(inputs).await? {
                return Ok(again);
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
    fn copied(&self) -> Option<(Json, Stored)> {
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
            self.place = None;
        }
        self.record_changed = true;
        handover::finish(self.context, self.key).await.map(Flow::Stop)
    }

    /// Reads the object, what it needs and its record, if it is this replica's to work on.
    async fn load(&mut self, source: Source) -> Result<Flow<Inputs>, Error> {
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
        inputs.request.routine = self.lane == Lane::Routine;
        let stored = if stored.is_some() { Ok(stored) } else { self.context.records.read(self.key).await };
        self.stored = match stored {
            Err(Error::UnreadableRecord { .. })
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
        Ok(Flow::Go(inputs))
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
            return Ok(Flow::Stop(Again::Never));
        };
        if is_deleting(&object) {
            // Deleting a CRD deletes its objects, and their events may arrive before its own.
            if cluster.is_kind_leaving(key).await? {
                return self.abandon(&object, "its CRD is being deleted").await;
            }
            if !self.context.index.lock().is_complete() {
                return Ok(Flow::Stop(WHEN_LISTED));
            }
        }
        Inputs::gather(self.context, key, object, &self.extra_needs, source).await.map(Flow::Go)
    }

    async fn abandon<T>(&self, object: &Json, why: &str) -> Result<Flow<T>, Error> {
        tracing::warn!("leaving the remote object and its record, because {why}");
        report::done(self.context, self.key, object, Done::Abandoned).await;
        self.context.cluster.set_finalizer(self.key, object, FINALIZER, false).await?;
        Ok(Flow::Stop(Again::Never))
    }

    /// Calls the engine with one set of inputs. `Go` asks for another round with fresh ones.
    async fn round(&mut self, mut inputs: Inputs) -> Result<Flow<()>, Error> {
        inputs.request.keep_deposed &= !std::mem::take(&mut self.readers_moved);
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
            let Some(outcome) = self.call(&inputs).await? else { return Ok(Flow::Stop(Again::Never)) };
            let is_result = outcome.operation.is_some();
            // A call without an operation has changed nothing, so its outcome can still be dropped.
            if !is_result && !self.is_owner() {
                return self.hand_over().await;
            }
            if !is_result && let Some(flow) = self.reconsider(&inputs, &outcome).await {
                return Ok(flow);
            }
            if self.is_copied && self.is_outdated_for(&outcome).await? {
                return Ok(Flow::Go(()));
            }
            if let Some(owner) = self.store(&outcome).await? {
                inputs.request.claimed_by = Some(owner);
                continue;
            }
            if let Some(done) = outcome.done {
                report::done(self.context, self.key, &self.object, done).await;
            }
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

    /// `None` if a stop came first. Only a call that may carry out a change is waited for.
    async fn call(&self, inputs: &Inputs) -> Result<Option<Outcome>, Error> {
        let call = self.context.bridge.run(inputs.verb, &inputs.request);
        let may_change = self.stored.as_ref().is_some_and(|stored| stored.unfinished);
        Ok(if may_change { Some(call.await) } else { self.context.stop.run_until_cancelled(call).await }.transpose()?)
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
        // An intent is stored only if it can be carried out at once: one that is left lying looks like a lost result.
        if outcome.next == Next::Continue && !self.try_to_apply() {
            return Some(self.wait_to_apply().await);
        }
        None
    }

    /// If the outcome calls for a write, asks the API server whether the copy is still the object.
    async fn is_outdated_for(&mut self, outcome: &Outcome) -> Result<bool, Error> {
        if outcome.secret.is_none() && !outcome.has_deposed && self.object["status"] == json!(outcome.status) {
            return Ok(false);
        }
        self.is_copied = false;
        Ok(self.context.cluster.get(self.key).await?.is_none_or(|live| version(&live) != version(&self.object)))
    }

    fn try_to_apply(&mut self) -> bool {
        if self.applying.is_none()
            && let Ok(permit) = self.context.applies.clone().try_acquire_owned()
        {
            (self.place, self.applying) = (None, Some(permit));
        }
        self.applying.is_some()
    }

    async fn wait_to_apply(&mut self) -> Flow<()> {
        if self.applying.is_none() {
            self.place = None;
            let permit = self.context.stop.run_until_cancelled(self.context.applies.clone().acquire_owned()).await;
            self.applying = permit.and_then(Result::ok);
        }
        Flow::Go(())
    }

    /// Stores the record and then acknowledges it. If another record has its claim, returns whose instead.
    async fn store(&mut self, outcome: &Outcome) -> Result<Option<String>, Error> {
        let (context, key) = (self.context, self.key);
        // After a result, the record stays this worker's until the status is written, whoever owns the object by then.
        let unfinished = outcome.next == Next::Continue || outcome.operation.is_some();
        if unfinished && outcome.operation.is_none() {
            context.workers.announce().await?;
        }
        let store = store::outcome(context, key, &mut self.stored, outcome, unfinished);
        let owner = match outcome.claim.as_ref().filter(|_| outcome.adopted) {
            Some(claim) => context.records.adopt(key, claim, store).await?,
            None => store.await.map(|()| None)?,
        };
        self.record_changed |= owner.is_none() && outcome.record != RecordChange::Keep;
        Ok(owner)
    }

    async fn conclude(&mut self, inputs: &Inputs, mut outcome: Outcome) -> Result<Flow<()>, Error> {
        let mut waits = false;
        if outcome.has_deposed && inputs.request.keep_deposed && matches!(outcome.next, Next::Wait(_)) {
            if !self.context.index.lock().is_complete() {
                return Ok(Flow::Stop(WHEN_LISTED));
            }
            let Some(reader) = deposed::unmoved_reader(self.context, self.key).await? else {
                self.readers_moved = true;
                return Ok(Flow::Go(()));
            };
            let message = format!("The old object of a replacement is kept until {reader} is up to date.");
            report::hold_back(&mut outcome.status, &self.object, Reason::WaitingForReaders, &message);
            (waits, outcome.next) = (true, Next::Retry);
        }
        let reported = self.report(inputs, outcome).await;
        store::release(self.context, self.key, &mut self.stored).await?;
        let (again, seen) = reported?;
        // What the readers do is in no fingerprint.
        if let Some(seen) = seen.filter(|_| !waits) {
            self.remember(seen);
        }
        Ok(Flow::Stop(again))
    }

    async fn report(&mut self, inputs: &Inputs, outcome: Outcome) -> Result<(Again, Option<Seen>), Error> {
        let (context, key, object) = (self.context, self.key, &self.object);
        let mut again = match outcome.next {
            Next::Gone => {
                context.cluster.set_finalizer(key, object, FINALIZER, false).await?;
                return Ok((Again::Never, None));
            }
            Next::Wait(interval) => Again::After(interval),
            Next::Retry | Next::Continue => Again::BackOff(LONG_BACK_OFF),
        };
        let mut status = outcome.status;
        let mut secret = None;
        if let Some(wanted) = outcome.secret.filter(|_| inputs.verb == Verb::Apply) {
            let (seen, refusal) = written::write(context, key, object, &wanted).await?;
            secret = Some(seen);
            if let Some(problem) = refusal {
                report::hold_back(&mut status, object, Reason::SecretNotWritten, &problem.message);
                status.problems.push(problem);
                again = Again::BackOff(LONG_BACK_OFF);
            }
        }
        if !self.is_copied {
            let Some(object) = report::status(context, key, object, status).await? else {
                return Ok((Again::Never, None));
            };
            written::remove_earlier(context, key, &object).await?;
            self.object = object;
        }
        Ok((again, Some(Seen { inputs: inputs.fingerprint(), record: None, secret, copy: None })))
    }
}
