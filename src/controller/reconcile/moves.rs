//! Carries out `spec.movedFrom`. The heir's worker writes both records, whichever shard the source is in.

use std::{collections::HashMap, sync::Arc, time::Duration};

use bytes::Bytes;
use jiff::Timestamp;

use super::{
    handover,
    inputs::{Inputs, Source},
    report, secret,
};
use crate::{
    controller::{
        context::Context,
        error::Error,
        index::RECORD_WATCH,
        queue::{Priority, Requeue, Task},
        retry::{LONG_BACK_OFF, SHORT_BACK_OFF, WHEN_LISTED},
    },
    engine::{
        Movable, Outcome, Stop,
        moves::{self, Halt, Ledger, Party},
        rename_time_left,
    },
    graph::first_seen_from,
    manifest::{Manifest, ObjectRef},
    status::Reason,
    store::{
        envelope::Labels,
        secrets::{self, StoredRecord},
    },
};

struct Cluster<'a> {
    context: &'a Context,
    /// As last read or written.
    stored: HashMap<ObjectRef, StoredRecord>,
    has_written: bool,
}

impl Ledger for Cluster<'_> {
    type Error = Error;

    fn now(&self) -> Timestamp {
        self.context.clock.now()
    }

    fn needs_consent(&self) -> bool {
        true
    }

    async fn look_up(&mut self, id: &ObjectRef) -> Result<Party, Error> {
        let context = self.context;
        // The status comes first, so that the record is never older than it.
        let manifest = context.cluster.get(id).await?;
        let stored = match context.records.read(id).await {
            Err(error @ secrets::Error::Unreadable(_)) => Err(error),
            stored => Ok(stored?),
        };
        let party = Party::new(id, manifest, stored.as_ref().map(|it| it.as_ref().map(|it| &*it.record)));
        let stored = stored.ok().flatten();
        let is_own = stored.as_ref().and_then(StoredRecord::busy_worker) == Some(&context.workers.own());
        let is_busy = is_own || handover::is_busy(context, id, stored.as_ref()).await?;
        self.stored.remove(id);
        self.stored.extend(stored.map(|stored| (id.clone(), stored)));
        Ok(Party { is_busy, ..party })
    }

    async fn swap(&mut self, record: &Movable) -> Result<(), Error> {
        let (context, id, claim, links) = (self.context, record.id(), record.claim(), record.links());
        let labels = Labels { claim: claim.as_deref(), links: Some(&links), ..Labels::default() };
        // With no worker in its labels, the watch wakes the owner and its readers in every shard.
        let stored = context.records.write(id, self.stored.get(id), &record.encode(), labels).await?;
        self.stored.insert(id.clone(), stored);
        self.has_written = true;
        Ok(())
    }

    async fn translate(&mut self, heir: &Arc<Manifest>, source: Bytes) -> Result<Outcome, Halt<Error>> {
        let request = Inputs::gather(self.context, heir.clone(), &[], Source::Live).await?.request;
        Ok(self.context.bridge.move_record(&request, source).await.map_err(Error::from)?)
    }
}

/// Comes before the engine is asked. `Some` ends the reconciliation.
pub async fn attend(
    context: &Context,
    object: &Arc<Manifest>,
    stored: Option<&StoredRecord>,
) -> Result<Option<Requeue>, Error> {
    let key = &object.id;
    if object.is_child() || object.is_paused() {
        return Ok(None);
    }
    // Until then, a name that has moved away would pass for a new one.
    if stored.is_none() && !context.index.lock().is_listed(RECORD_WATCH) {
        return Ok(Some(WHEN_LISTED));
    }
    // Neither a tombstone nor an arriving copy has claims, so most records need not be opened.
    if object.spec.moved_from.is_none() && !object.is_deleting() && stored.is_some_and(|it| !it.links.claims.is_empty())
    {
        return Ok(None);
    }
    let heirs = Vec::from_iter(context.index.lock().dependencies.heirs(key).cloned());
    let own = Party::new(key, Some(object.clone()), Ok::<_, ()>(stored.map(|it| &*it.record)));
    let mut ledger = Cluster { context, stored: HashMap::new(), has_written: false };
    if own.may_receive(!heirs.is_empty()) {
        match Box::pin(moves::arrive(&mut ledger, key, &heirs)).await {
            Ok(Some(source)) => note_arrival(context, object, &source).await?,
            Ok(None) => {}
            Err(Halt::Stopped(stop)) => {
                return report::stopped(context, object, stop).await.map(|()| Some(Requeue::BackOff(LONG_BACK_OFF)));
            }
            Err(Halt::Failed(error)) => return Err(error),
        }
    }
    match ledger.has_written {
        true => Ok(Some(Requeue::After(Duration::ZERO))),
        false if object.is_deleting() => Box::pin(hold_deletion(&mut ledger, object, &own)).await,
        false => Ok(None),
    }
}

async fn note_arrival(context: &Context, heir: &Manifest, source: &ObjectRef) -> Result<(), Error> {
    report::moved(context, heir, source).await;
    context.queue.wake([(Task::Reconcile(source.clone()), Priority::Urgent)]);
    match context.cluster.get(source).await? {
        Some(source) => secret::pass_on(context, &source, [&heir.id]).await,
        None => Ok(()),
    }
}

async fn hold_deletion(
    ledger: &mut Cluster<'_>,
    object: &Arc<Manifest>,
    own: &Party,
) -> Result<Option<Requeue>, Error> {
    let context = ledger.context;
    let takers = context.index.lock().takers(&object.id);
    let held = moves::awaited_heir(ledger, own, &takers).await?;
    let Some(stop) = held.or_else(|| awaited_namers(context, own)) else {
        // The engine gives that time to every object that a new resource could find by itself.
        let left = rename_time_left(object.metadata.deleted_at, context.clock.now());
        return Ok(left.filter(|_| own.record.is_owner() && own.record.is_irreplaceable()).map(Requeue::After));
    };
    // The heir waits for a change that was started.
    if context.workers.has_to_finish(&object.id) {
        return handover::finish(context, &object.id).await.map(Some);
    }
    if stop.reason == Reason::WaitingForSuccessor {
        context.queue.wake(stop.awaited.iter().map(|heir| (Task::Reconcile(heir.clone()), Priority::Urgent)));
    }
    report::stopped(context, object, stop).await.map(|()| Some(Requeue::BackOff(SHORT_BACK_OFF)))
}

/// Only the tombstone can tell a reader of the old name where its source has gone. If the heir is being deleted too,
/// the reader holds that one, and the name must be free for a revert to bring it back.
fn awaited_namers(context: &Context, own: &Party) -> Option<Stop> {
    let (id, heir, dependencies) = (own.id(), own.record.went_to()?, &context.index.lock().dependencies);
    let mut namers = dependencies.blocking_readers(id);
    namers.retain(|reader| dependencies.named(reader).contains(id) && !dependencies.is_deleting(reader));
    if dependencies.is_deleting(heir) {
        return None;
    }
    let (named, heir) = (first_seen_from(&namers, id)?, heir.seen_from(id));
    let message = format!("The deletion waits for {named}, which still read this name and not {heir}.");
    Some(Stop::new(Reason::WaitingForReaders, message).awaiting(&namers))
}
