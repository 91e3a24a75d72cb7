//! Changes that outlast a replica's right to an object, because it lost the Lease or the object left its shard.

use std::{collections::HashSet, sync::Arc, time::Duration};

use futures::StreamExt;
use kube::{
    Api,
    api::{ApiResource, GroupVersionKind},
    runtime::watcher::{Config, Event},
};
use serde_json::{Value as Json, json};

use super::{
    Context, Error,
    claims::Inquiry,
    envelope::{self, RECORD_LABEL},
    index::{Job, RECORD_WATCH, Wakes},
    queue::{Again, Lane},
    records::Stored,
    report, store,
    watch::{self, Metadata},
};
use crate::{
    engine::{Request, Verb},
    graph::Links,
    manifest::ObjectRef,
};

/// The record's watch tells when another worker has finished. Only looking tells that it has died.
pub const WHEN_FREE: Again = Again::After(Duration::from_secs(3));

/// Whether another replica is carrying out this record's change, or has just done so.
pub async fn is_busy(context: &Context, key: &ObjectRef, stored: Option<&Stored>) -> Result<bool, Error> {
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
pub async fn finish(context: &Context, key: &ObjectRef) -> Result<Again, Error> {
    let mut stored = context.records.read(key).await?;
    let Some(own) = stored.as_ref().filter(|stored| stored.busy_worker() == Some(&context.workers.own())) else {
        context.workers.note(key, stored.as_ref().and_then(Stored::busy_worker));
        return Ok(Again::Never);
    };
    // Somebody may have taken the finalizer off. The result is still worth keeping.
    let metadata = json!({"name": key.name, "namespace": key.namespace});
    let bare = || json!({"apiVersion": key.api_version(), "kind": key.kind, "metadata": metadata});
    let manifest = Arc::new(context.cluster.get(key).await?.unwrap_or_else(bare));
    let mut request = Request { manifest, record: Some(own.record.clone()), join_only: true, ..Request::default() };
    let mut inquiry = Inquiry::default();
    let outcome = loop {
        let outcome = context.bridge.run(Verb::Apply, &request).await?;
        if !inquiry.finds_rivals(context, key, &mut request, &outcome).await? {
            break outcome;
        }
    };
    // The record stays this worker's until the status is written, which so cannot undo the next owner's.
    store::outcome(context, key, &mut stored, &outcome, true).await?;
    report::effects(context, key, &request.manifest, &outcome).await;
    if outcome.operation.is_some() && stored.is_some() {
        report::status(context, key, &request.manifest, outcome.status).await?;
    }
    store::release(context, key, &mut stored).await?;
    // This replica may be the owner again by now.
    Ok(Again::After(Duration::ZERO))
}

/// A last try, before the controller ends, at the results whose jobs were waiting to be tried again.
pub async fn finish_all(context: &Context) {
    for key in context.workers.own_unfinished() {
        if let Err(error) = finish(context, &key).await {
            tracing::warn!(%error, namespace = key.namespace, "cannot store the result of {key}");
        }
    }
}

/// Watches the metadata of all records, to learn what other replicas and shards have stored.
pub async fn follow_records(context: Arc<Context>) {
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("", "v1", "Secret"));
    let api = Api::<Metadata>::namespaced_with(context.cluster.client(), context.records.namespace(), &resource);
    let mut events = watch::events(api, Config::default().labels(RECORD_LABEL), RECORD_WATCH.into());
    // Those that were known before the list under way, and that it has not shown yet.
    let (mut known, mut unlisted) = (HashSet::new(), HashSet::new());
    while let Some(event) = events.next().await {
        let (secret, lane, exists) = match event {
            Event::InitApply(secret) => (secret, Lane::Routine, true),
            Event::Apply(secret) => (secret, Lane::Urgent, true),
            Event::Delete(secret) => (secret, Lane::Urgent, false),
            Event::Init => {
                context.copies.forget_records();
                unlisted.extend(known.drain());
                continue;
            }
            Event::InitDone => {
                unlisted.drain().for_each(|owner| note_links(&context, &owner, &Links::default(), true));
                context.index.lock().set_listed(RECORD_WATCH, true);
                continue;
            }
        };
        let head = json!({"metadata": secret.metadata});
        context.copies.note_record(&head, exists);
        let Some(owner) = envelope::owner_of_head(&head) else { continue };
        let links = if exists { envelope::links(&head) } else { Links::default() };
        note_links(&context, &owner, &links, !exists || lane == Lane::Routine);
        unlisted.remove(&owner);
        match links == Links::default() {
            true => known.remove(&owner),
            false => known.insert(owner.clone()),
        };
        take_in(&context, owner, &head, lane, exists);
    }
}

fn note_links(context: &Context, owner: &ObjectRef, links: &Links, is_final: bool) {
    let has_let_go = context.claims.note(owner, &links.claims, is_final);
    context.update(|index| {
        let blocked = if has_let_go { index.families.blocked_by(owner) } else { Vec::new() };
        let wakes = blocked.into_iter().map(|other| (Job::Reconcile(other), Lane::Urgent));
        Wakes::from_iter(wakes.chain(index.put_record(owner, links)))
    });
}

fn take_in(context: &Context, owner: ObjectRef, head: &Json, lane: Lane, exists: bool) {
    let (worker, unfinished) = (envelope::worker(head), envelope::is_unfinished(head));
    context.workers.note(&owner, worker.filter(|_| unfinished && exists));
    let is_own = worker == Some(&context.workers.own());
    if unfinished && exists {
        // Only a list can show one that an earlier controller left with this sidecar.
        context.queue.wake((is_own && lane == Lane::Routine).then_some((Job::Reconcile(owner), Lane::Urgent)));
    } else if !is_own && (exists || unfinished) {
        // A secret attribute changes the record and not the status.
        context.update(|index| index.wake_dependents(&owner, lane));
        context.queue.wake([(Job::Reconcile(owner), lane)]);
    }
}
