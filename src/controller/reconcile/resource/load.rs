//! Reads what one round needs.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use super::{Flow, Reconciliation};
use crate::{
    cluster::meta::FINALIZER,
    controller::{
        error::Error,
        queue::{Priority, Requeue},
        reconcile::{
            handover,
            inputs::{Inputs, Source},
            moves, report, sharing,
        },
        retry::WHEN_LISTED,
    },
    engine::{Done, Verb},
    manifest::{Manifest, module::HELD_FINALIZER},
    status::Reason,
    store::secrets::{self, StoredRecord},
};

/// The first list of a new CRD ends sooner, and is not worth a status.
const LIST_TIME: Duration = Duration::from_secs(5);

impl Reconciliation<'_> {
    /// The object and its record, if the watches know of no change since the last round.
    fn copied(&self) -> Option<(Arc<Manifest>, StoredRecord)> {
        let watched = self.context.index.lock().version(self.key);
        let copy = self.copy.as_ref().filter(|copy| self.context.copies.is_current(self.key, copy, watched))?;
        Some((copy.object()?, copy.stored.clone()))
    }

    fn seems_unrecorded(&self) -> bool {
        let context = self.context;
        self.object.starts_afresh() && !context.copies.has_record(self.key) && !context.workers.has_to_finish(self.key)
    }

    /// Reads the object, what it needs and its record, if it is this replica's to work on.
    pub(super) async fn load(&mut self, source: Source) -> Result<Flow<Inputs>, Error> {
        self.basis = self.context.index.lock().call_fingerprint(self.key);
        let (object, stored) = (source == Source::Index).then(|| self.copied()).flatten().unzip();
        self.is_copied = object.is_some();
        let object = if self.is_copied { object } else { self.context.read_own(self.key).await? };
        let Some(object) = object else { return self.hand_over().await };
        self.object = object;
        if !self.is_owner() {
            return self.hand_over().await;
        }
        if self.object.is_deleting() && self.object.has_finalizer(HELD_FINALIZER) {
            return self.wait_for_instance().await;
        }
        let mut inputs = match self.gather(source).await? {
            Flow::Go(inputs) => inputs,
            stop => return Ok(stop),
        };
        self.object = inputs.request.manifest.clone();
        inputs.request.routine = self.priority == Priority::Routine;
        self.takes_record_for_absent &= stored.is_none() && self.seems_unrecorded();
        let is_known = stored.is_some() || self.takes_record_for_absent;
        let stored = if is_known { Ok(stored) } else { self.context.records.read(self.key).await };
        self.stored = match stored {
            Err(secrets::Error::Unreadable(_))
                if inputs.verb == Verb::Delete && self.object.spec.lifecycle.spares_remote() =>
            {
                return self.abandon(&self.object, "its lifecycle says so and the record cannot be read").await;
            }
            stored => stored?,
        };
        if handover::is_busy(self.context, self.key, self.stored.as_ref()).await? {
            tracing::debug!("waiting for the replica that started a change");
            return Ok(Flow::Stop(handover::WHEN_FREE));
        }
        if let Some(requeue) = moves::attend(self.context, &self.object, self.stored.as_ref()).await? {
            return Ok(Flow::Stop(requeue));
        }
        // Its own record decides this, since the index may not know yet that it is evicting.
        let is_evicting = self.stored.as_ref().is_some_and(|stored| stored.links.is_evicting);
        if inputs.verb == Verb::Apply && (is_evicting || !inputs.request.evicting.is_empty()) {
            if !self.context.index.lock().is_complete() {
                return self.wait_for_lists(&self.object).await;
            }
            let readers = {
                let dependencies = &self.context.index.lock().dependencies;
                let sources = inputs.request.evicting.iter();
                let ahead = sources.flat_map(|source| dependencies.foreign_ahead_of(self.key, &source.object.id));
                Vec::from_iter(BTreeSet::from_iter(ahead.chain(dependencies.standing_downstream(self.key))))
            };
            inputs.request.readers = sharing::confirmed(self.context, self.key, readers).await?;
        }
        Ok(Flow::Go(inputs))
    }

    /// A change that was started is still seen through.
    async fn wait_for_instance<T>(&mut self) -> Result<Flow<T>, Error> {
        if self.context.workers.has_to_finish(self.key) {
            return self.hand_over().await;
        }
        let message = format!(
            "The remote object is deleted only if the instance that this is a child of lets go of it. If that instance \
             is gone for good, remove the finalizer {HELD_FINALIZER}."
        );
        report::waiting(self.context, &self.object, Reason::WaitingForDependency, &message).await?;
        Ok(Flow::Stop(Requeue::Never))
    }

    /// Why it cannot be told whether the object has readers, once that has lasted.
    pub(super) fn unlisted(&self) -> Option<String> {
        let watch = self.context.index.lock().overdue(LIST_TIME)?;
        Some(format!(
            "Nothing is deleted or replaced while the controller cannot list {watch}, because a reader of this object \
             may be among them. Its log has the cause, which is usually a missing permission."
        ))
    }

    pub(super) async fn wait_for_lists<T>(&self, object: &Arc<Manifest>) -> Result<Flow<T>, Error> {
        if let Some(message) = self.unlisted() {
            report::waiting(self.context, object, Reason::WaitingForReaders, &message).await?;
        }
        Ok(Flow::Stop(WHEN_LISTED))
    }

    /// Puts the finalizer on the object before anything else happens.
    async fn gather(&self, source: Source) -> Result<Flow<Inputs>, Error> {
        let (cluster, key) = (&self.context.cluster, self.key);
        let object = cluster.set_finalizer(&self.object, FINALIZER, true).await?;
        let Some(object) = object.filter(|object| object.has_finalizer(FINALIZER)) else {
            return Ok(Flow::Stop(Requeue::Never));
        };
        if object.is_deleting() {
            // Deleting a CRD deletes its objects, and their events may arrive before its own.
            if cluster.is_kind_leaving(key).await? {
                return self.abandon(&object, "its CRD is being deleted").await;
            }
            if !self.context.index.lock().is_complete() {
                return self.wait_for_lists(&object).await;
            }
        }
        Inputs::gather(self.context, object, &self.extra_needs, source).await.map(Flow::Go)
    }

    async fn abandon<T>(&self, object: &Arc<Manifest>, why: &str) -> Result<Flow<T>, Error> {
        tracing::warn!("leaving the remote object and its record, because {why}");
        report::done(self.context, object, Done::Abandoned).await;
        if let Some(id) = &object.status().id {
            report::untracked(self.context, object, id).await;
        }
        self.context.cluster.set_finalizer(object, FINALIZER, false).await?;
        Ok(Flow::Stop(Requeue::Never))
    }
}
