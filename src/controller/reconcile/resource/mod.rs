//! Drives one managed resource through the engine's protocol.
//!
//! A reconciliation is a series of rounds. `load` reads the object and what it needs, `round` calls the engine and
//! stores each record, and `conclude` writes the Secret and the status. A round ends early when what it read may have
//! become stale, and the next one reads again.

mod conclude;
mod load;
mod round;

use std::sync::Arc;

use tokio::{sync::OwnedSemaphorePermit, time::Instant};

use super::{handover, inputs::Source, secret};
use crate::{
    controller::{
        context::Context,
        error::Error,
        index::copies::{Copy, Seen},
        queue::{Priority, QueuePermit, Requeue, Task, WorkItem},
    },
    manifest::{Manifest, ObjectRef},
    store::secrets::StoredRecord,
};

/// Far more than a replacement takes.
const MAX_ROUNDS: usize = 32;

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
    object: Arc<Manifest>,
    stored: Option<StoredRecord>,
    /// From the last round.
    copy: Option<Box<Copy>>,
    /// `object` is from that copy, so nothing may be written for it.
    is_copied: bool,
    /// `stored` was not read, since nothing speaks of a record. The write of a first one fails if there is any.
    takes_record_for_absent: bool,
    priority: Priority,
    record_changed: bool,
    has_created: bool,
    /// An Event has told of a change.
    has_told: bool,
    /// The fingerprint of the inputs under which the readers were found to have left the old object of a replacement.
    readers_moved: Option<u64>,
    /// For [`super::slow::attend`].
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
        takes_record_for_absent: item.failures == 0,
        priority: item.priority,
        record_changed: false,
        has_created: false,
        has_told: false,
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
        if due {
            seen = None;
        }
        let mut source = if due { Source::Index } else { Source::Live };
        for _ in 0..MAX_ROUNDS {
            let began = Instant::now();
            let inputs = match self.load(source).await? {
                Flow::Go(inputs) => inputs,
                Flow::Stop(requeue) => return Ok(requeue),
            };
            if let Some(seen) = seen.take()
                && (seen.inputs, &seen.record) == (inputs.fingerprint(), &self.record_version())
                && secret::is_unchanged(self.context, seen.secret.as_ref()).await?
            {
                secret::remove_earlier(self.context, &inputs.request.manifest).await?;
                self.remember(seen);
                return Ok(Requeue::AsPlanned);
            }
            if let Flow::Stop(requeue) = self.round(inputs, began).await? {
                return Ok(requeue);
            }
            (source, self.takes_record_for_absent) = (Source::Live, false);
        }
        Err(Error::Endless)
    }

    fn remember(&mut self, seen: Seen) {
        let at_rest = self.stored.as_ref().filter(|stored| !stored.unfinished && !self.object.is_deleting());
        let copy = at_rest.and_then(|stored| self.context.copies.renew(self.copy.take(), &self.object, stored));
        let seen = Seen { record: self.record_version(), copy, ..seen };
        self.context.seen.lock().insert(self.key.clone(), seen);
    }

    fn record_version(&self) -> Option<String> {
        self.stored.as_ref().map(|stored| stored.version.clone())
    }

    fn is_owner(&self) -> bool {
        self.context.owns(self.key) && self.context.shard.selector.matches(&self.object.metadata.labels)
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
        Box::pin(handover::finish(self.context, self.key)).await.map(Flow::Stop)
    }
}
