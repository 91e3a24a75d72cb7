//! Follows the records of all replicas and shards.

use std::{collections::BTreeSet, sync::Arc};

use futures::StreamExt;
use kube::{
    Api,
    api::{ApiResource, GroupVersionKind, ObjectMeta},
    runtime::watcher::{Config, Event},
};

use super::Metadata;
use crate::{
    controller::{
        context::Context,
        index::{RECORD_WATCH, Wakes},
        queue::{Priority, Task},
        watch,
    },
    graph::Links,
    manifest::ObjectRef,
    store::envelope::{self, RECORD_LABEL},
};

/// Watches the metadata of all records, to learn what other replicas and shards have stored.
pub async fn follow(context: Arc<Context>) {
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("", "v1", "Secret"));
    let api = Api::<Metadata>::namespaced_with(context.cluster.client(), context.records.namespace(), &resource);
    let mut events = watch::events(api, Config::default().labels(RECORD_LABEL), RECORD_WATCH.into());
    // Those that were known before the list under way, and that it has not shown yet.
    let (mut known, mut unlisted) = (BTreeSet::new(), BTreeSet::new());
    while let Some(event) = events.next().await {
        let (secret, priority, exists) = match event {
            Event::InitApply(secret) => (secret, Priority::Routine, true),
            Event::Apply(secret) => (secret, Priority::Urgent, true),
            Event::Delete(secret) => (secret, Priority::Urgent, false),
            Event::Init => {
                context.copies.forget_records();
                unlisted.append(&mut known);
                continue;
            }
            Event::InitDone => {
                std::mem::take(&mut unlisted)
                    .into_iter()
                    .for_each(|owner| note_links(&context, &owner, &Links::default(), false, true));
                context.key_census.retain(|head| context.copies.knows_record(head));
                context.index.lock().set_listed(RECORD_WATCH, true);
                continue;
            }
        };
        let head = secret.metadata;
        context.copies.note_record(&head, exists);
        let Some(owner) = envelope::owner_of_head(&head) else { continue };
        context.key_census.note(&head, exists);
        let links = if exists { envelope::links(&head) } else { Links::default() };
        note_links(&context, &owner, &links, envelope::is_unfinished(&head), !exists || priority == Priority::Routine);
        unlisted.remove(&owner);
        match links == Links::default() {
            true => known.remove(&owner),
            false => known.insert(owner.clone()),
        };
        take_in(&context, owner, &head, priority, exists);
    }
}

fn note_links(context: &Context, owner: &ObjectRef, links: &Links, is_unfinished: bool, is_final: bool) {
    let has_let_go = context.claims.note(owner, &links.claims, is_unfinished, is_final);
    context.update(|index| {
        let blocked = if has_let_go { index.families.blocked_by(owner) } else { Vec::new() };
        let wakes = blocked.into_iter().map(|other| (Task::Reconcile(other), Priority::Urgent));
        Wakes::from_iter(wakes.chain(index.put_record(owner, links)))
    });
}

fn is_staying(context: &Context, owner: &ObjectRef) -> bool {
    let index = context.index.lock();
    index.version(owner).is_some() && !index.dependencies.is_deleting(owner)
}

fn take_in(context: &Context, owner: ObjectRef, head: &ObjectMeta, priority: Priority, exists: bool) {
    let (worker, unfinished) = (envelope::worker(head), envelope::is_unfinished(head));
    context.workers.note(&owner, if unfinished && exists { worker } else { None });
    let is_own = worker == Some(&context.workers.own());
    if unfinished && exists {
        // Only a list can show one that an earlier controller left with this sidecar.
        context
            .queue
            .wake((is_own && priority == Priority::Routine).then_some((Task::Reconcile(owner), Priority::Urgent)));
    } else if !is_own && (exists || unfinished) {
        // A secret attribute changes the record and not the status.
        context.update(|index| index.wake_dependents(&owner, priority));
        context.queue.wake([(Task::Reconcile(owner), priority)]);
    } else if !exists && is_staying(context, &owner) {
        // A person has removed it, perhaps to let an import take its place.
        context.queue.wake([(Task::Reconcile(owner), priority)]);
    }
}
