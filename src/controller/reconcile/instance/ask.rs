//! Gathers what the sidecar needs to know about an instance and its children, and asks it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use futures::future::try_join_all;

use crate::{
    cluster::meta::version,
    controller::{
        context::Context,
        error::Error,
        put_off,
        queue::Task,
        reconcile::inputs::{Inputs, Source},
    },
    engine::{Related, Verb},
    graph::Forecast,
    manifest::{Class, Manifest, ObjectRef, module::rollout_of},
    module::revision,
    schema::names,
    sidecar::{InstanceOutcome, InstanceRequest, Serving},
    store::secrets::StoredRecord,
};

/// Provider configs, children and new children each take one.
const MAX_CALLS: usize = 16;

/// What the watches are believed about the children, in the place of a read.
#[derive(Clone, Copy, PartialEq)]
enum Trust {
    Nothing,
    /// For a new instance, which only creates. A create fails if the name is taken, and so does a child's first record.
    Absence,
    /// Good enough to find that no child has to be written.
    Copies,
}

impl Trust {
    /// The inner `None` is for a child that has neither a resource nor a record.
    fn knows(self, context: &Context, child: &ObjectRef) -> Option<Option<Related>> {
        let watched = context.index.lock().version(child);
        match self {
            Self::Nothing => None,
            Self::Absence => (watched.is_none() && !context.copies.has_record(child)).then_some(None),
            Self::Copies => {
                let seen = context.seen.lock();
                let copy = seen.get(child)?.copy.as_ref().filter(|it| context.copies.is_current(child, it, watched))?;
                let record = Some(copy.stored.record.clone());
                Some(Some(Related { object: copy.object()?, record, ..Related::default() }))
            }
        }
    }
}

/// Calls until the sidecar has all that it needs.
pub async fn ask(
    context: &Context,
    object: &Arc<Manifest>,
    stored: Option<&StoredRecord>,
    verb: Verb,
    forecasts: BTreeMap<ObjectRef, Forecast>,
) -> Result<(InstanceRequest, InstanceOutcome), Error> {
    let key = &object.id;
    let mut trust = match verb {
        Verb::Apply if stored.is_none() && object.starts_afresh() => Trust::Absence,
        Verb::Apply if !object.is_deleting() && put_off::has_taken_in_all(context, key) => Trust::Copies,
        _ => Trust::Nothing,
    };
    let (mut extra, mut module) = {
        let index = context.index.lock();
        let module = index.module_serving(&key.kind).map(|module| Serving {
            name: module.id.name.clone(),
            rollout: rollout_of(module),
            revision_id: object.spec.revision.clone().or(module.status().revision.clone()).unwrap_or_default(),
            revision: None,
        });
        (BTreeSet::from_iter(index.extra_needs(key)), module)
    };
    for _ in 0..MAX_CALLS {
        let mut request = gather(context, object, &extra, verb, trust).await?;
        (request.request.record, request.request.forecasts) = (stored.map(|it| it.record.clone()), forecasts.clone());
        request.module = module.clone();
        let answer = context.bridge.expand(verb, &request).await?;
        if let (true, Some(serving)) = (answer.wants_revision, &mut module) {
            let stored = context.records.read(&revision::record_name(&serving.name, &serving.revision_id)).await?;
            serving.revision = Some(stored.map(|stored| stored.record).unwrap_or_default());
        } else if trust == Trust::Copies && leads_to_writes(&answer) {
            trust = Trust::Nothing;
        } else if answer.outcome.needs.is_subset(&request.looked_up) {
            // Before any child is written, so that none of its events is missed.
            context.update(|index| index.set_extra_needs(key, answer.outcome.needs.iter().cloned().collect()));
            return Ok((request, answer));
        } else {
            extra.extend(answer.outcome.needs);
        }
    }
    Err(Error::Endless)
}

/// One that waits for its readers is asked again with the same request, and may then prune.
fn leads_to_writes(answer: &InstanceOutcome) -> bool {
    !answer.writes.is_empty() || !answer.records.is_empty() || answer.outcome.has_former_sources
}

async fn gather(
    context: &Context,
    object: &Arc<Manifest>,
    extra: &BTreeSet<ObjectRef>,
    verb: Verb,
    trust: Trust,
) -> Result<InstanceRequest, Error> {
    let children = Vec::from_iter(extra.iter().filter(|id| id.class() == Class::Resource));
    // Before and after the reads, since a child that finishes in between was read as it was before.
    let is_woken =
        |child: &&&ObjectRef| verb == Verb::Apply && context.queue.is_stirring(&Task::Reconcile((**child).clone()));
    let mut stirring = BTreeSet::from_iter(children.iter().filter(is_woken).map(|child| (*child).clone()));
    let known = BTreeMap::from_iter(children.iter().filter_map(|child| Some((*child, trust.knows(context, child)?))));
    let unknown = Vec::from_iter(extra.iter().filter(|id| !known.contains_key(id)).cloned());
    let Inputs { mut request, named, .. } = Inputs::gather(context, object.clone(), &unknown, Source::Live).await?;
    let is_gone = |child: &&ObjectRef| !request.related.contains_key(child) && !known.contains_key(child);
    let gone = Vec::from_iter(children.iter().copied().filter(is_gone));
    for (child, copy) in known.into_iter().filter_map(|(child, found)| Some((child, found?))) {
        request.related.entry(child.clone()).or_insert(copy);
    }
    let records = try_join_all(gone.iter().map(|child| context.records.read(child))).await?;
    let strays =
        gone.into_iter().zip(records).filter_map(|(child, stored)| Some((child.clone(), stored?.record))).collect();
    let namespace = ObjectRef::namespace(&object.id.namespace);
    // Only a child that is being deleted makes it matter whether the namespace is too.
    if children.iter().filter_map(|child| request.related.get(child)).any(|child| child.object.is_deleting()) {
        let live = context.cluster.get(&namespace).await?;
        request.related.extend(live.map(|object| (namespace, Related { object, ..Related::default() })));
    }
    let index = context.index.lock();
    // An event that the watch has yet to deliver will wake the readers of that child.
    let is_unseen =
        |id: &ObjectRef| request.related.get(id).is_some_and(|it| index.version(id) != Some(version(&it.object)));
    let unseen =
        children.iter().filter(|child| verb == Verb::Apply && context.shard.watches(child) && is_unseen(child));
    stirring.extend(unseen.flat_map(|child| index.dependencies.readers(child)).cloned());
    let module = index.module_serving(&object.id.kind).filter(|_| object.spec.revision.is_some());
    for shared in index.all_of(names::PROVIDER).chain(module) {
        request.related.entry(shared.id.clone()).or_insert(Related { object: shared.clone(), ..Related::default() });
    }
    drop(index);
    stirring.extend(children.iter().filter(is_woken).map(|child| (*child).clone()));
    let (looked_up, shard_labels) = (&named | extra, context.shard.selector.keys());
    Ok(InstanceRequest { request, looked_up, strays, module: None, stirring, shard_labels })
}
