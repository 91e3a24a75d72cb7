//! Changes that outlast a replica's right to an object, because it lost the Lease or the object left its shard.

use std::{sync::Arc, time::Duration};

use serde_json::json;

use super::{inquiry::Inquiry, persist, report, slow};
use crate::{
    controller::{context::Context, error::Error, queue::Requeue},
    engine::{Request, Verb},
    manifest::{Manifest, ObjectRef},
    store::secrets::StoredRecord,
};

/// A worker that finishes writes the record, which wakes the object. One that dies sends no event, so this polls.
pub const WHEN_FREE: Requeue = Requeue::After(Duration::from_secs(3));

/// Whether another replica is carrying out this record's change, or has just done so.
pub async fn is_busy(context: &Context, key: &ObjectRef, stored: Option<&StoredRecord>) -> Result<bool, Error> {
    let Some((stored, worker)) = stored.and_then(|stored| Some((stored, stored.busy_worker()?))) else {
        return Ok(false);
    };
    if worker == context.workers.own() {
        return Ok(false);
    }
    // A worker that stored its result and left, after the record was read, looks like one that died.
    Ok(context.workers.is_alive_elsewhere(worker).await?
        || context.records.read(key).await?.is_none_or(|newest| newest.version != stored.version))
}

/// Stores the result of this worker's change, or withdraws one that has not started, and lets go of the record.
pub async fn finish(context: &Context, key: &ObjectRef) -> Result<Requeue, Error> {
    let mut stored = context.records.read(key).await?;
    let Some(own) = stored.as_ref().filter(|stored| stored.busy_worker() == Some(&context.workers.own())) else {
        context.workers.note(key, stored.as_ref().and_then(StoredRecord::busy_worker));
        return Ok(Requeue::Never);
    };
    // The object is gone if somebody took its finalizer off. A restored one would find the record, so it is still stored.
    let metadata = json!({"name": key.name, "namespace": key.namespace});
    let bare =
        || Arc::new(Manifest::from(json!({"apiVersion": key.api_version(), "kind": key.kind, "metadata": metadata})));
    let manifest = context.cluster.get(key).await?.unwrap_or_else(bare);
    let mut request = Request { manifest, record: Some(own.record.clone()), join_only: true, ..Request::default() };
    let mut inquiry = Inquiry::default();
    let mut object = request.manifest.clone();
    let outcome = loop {
        let outcome = slow::see_through(context, &mut object, None, context.bridge.run(Verb::Apply, &request)).await?;
        if !inquiry.finds_holders(context, key, &mut request, &outcome).await? {
            break outcome;
        }
    };
    // The next owner starts as soon as the record is released. A status written after that could replace a newer one
    // of theirs, so the record stays unfinished until the status is written.
    persist::outcome(context, key, &mut stored, &outcome, true).await?;
    report::effects(context, &object, &outcome).await;
    if outcome.operation.is_some() && stored.is_some() {
        report::status(context, &object, outcome.status).await?;
    }
    persist::release(context, key, &mut stored).await?;
    // This replica may be the owner again by now.
    Ok(Requeue::After(Duration::ZERO))
}

/// A last try, before the controller ends, at the results whose tasks were waiting to be tried again.
pub async fn finish_all(context: &Context) {
    for key in context.workers.own_unfinished() {
        if let Err(error) = finish(context, &key).await {
            tracing::warn!(%error, namespace = key.namespace, "cannot store the result of {key}");
        }
    }
}
