//! Drives an instance of a Module: asks the sidecar for its next step, and writes its children.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use futures::future::try_join_all;

use super::{
    handover,
    inputs::{Inputs, Source},
    moves, persist, readers, report, secret, sharing,
};
use crate::{
    cluster::{
        ApiError,
        meta::{FINALIZER, version},
    },
    controller::{
        context::Context,
        error::Error,
        queue::{Priority, Requeue, Task},
        retry::{LONG_BACK_OFF, SHORT_BACK_OFF, WHEN_LISTED},
    },
    engine::{Next, Outcome, RecordSummary, Related, Verb},
    graph::Forecast,
    manifest::{Class, Manifest, ObjectRef, module::rollout_of},
    module::{revision, rollout::Write},
    schema::names,
    sidecar::{InstanceOutcome, InstanceRequest, Serving},
    status::{Problem, ProblemReason, Reason},
    store::{envelope::Labels, secrets::StoredRecord},
};

/// Provider configs, children and new children each take one.
const MAX_CALLS: usize = 16;

pub async fn reconcile(context: &Context, key: &ObjectRef) -> Result<Requeue, Error> {
    // A child of a kind that is not followed yet would seem to be gone.
    if !context.index.lock().is_complete() {
        return Ok(WHEN_LISTED);
    }
    let Some(object) = context.cluster.get(key).await? else { return Ok(Requeue::Never) };
    let object = context.cluster.set_finalizer(&object, FINALIZER, true).await?;
    let Some(object) = object.filter(|object| object.has_finalizer(FINALIZER)) else { return Ok(Requeue::Never) };
    if object.is_deleting() && context.cluster.is_kind_leaving(key).await? {
        tracing::warn!("leaving its children and its record, because its CRD is being deleted");
        return Ok(context.cluster.set_finalizer(&object, FINALIZER, false).await.map(|_| Requeue::Never)?);
    }
    let mut stored = context.records.read(key).await?;
    if let Some(requeue) = moves::attend(context, &object, stored.as_ref()).await? {
        return Ok(requeue);
    }
    let asked = async {
        let (mut request, mut answer) = ask(context, &object, stored.as_ref(), Verb::Apply, BTreeMap::new()).await?;
        let mut unmoved = None;
        // The readers can follow only outputs that are stored.
        if answer.outcome.has_former_sources && answer.outcome.record == Default::default() {
            unmoved = readers::unmoved_reader(context, &object, &[]).await?;
            request.request.keep_deposed = unmoved.is_some();
            if unmoved.is_none() {
                answer = context.bridge.expand(Verb::Apply, &request).await?;
            }
        }
        Ok::<_, Error>((answer, unmoved))
    };
    let Some(asked) = context.stop.run_until_cancelled(asked).await else { return Ok(Requeue::Never) };
    let (InstanceOutcome { outcome, records, writes, .. }, unmoved) = asked?;
    if !context.owns(key) || !context.shard.selector.matches(&object.metadata.labels) {
        return Ok(handover::WHEN_FREE);
    }
    if outcome.status.reason().is_none() {
        return Ok(Requeue::After(Duration::ZERO));
    }
    for (child, record) in &records {
        store_moved(context, child, record).await?;
    }
    persist::outcome(context, key, &mut stored, &outcome, false).await?;
    report::effects(context, &object, &outcome).await;
    if outcome.record != Default::default() {
        // A secret output changes the record and not the status.
        context.update(|index| index.wake_dependents(key, Priority::Urgent));
    }
    let refusal = match carry_out(context, writes).await {
        Err(error) if error.is_conflict() => return Ok(Requeue::BackOff(SHORT_BACK_OFF)),
        result => result?,
    };
    conclude(context, &object, outcome, refusal, unmoved).await
}

/// What a plan of a reader answers, for a reader that is an instance.
pub async fn forecast(
    context: &Context,
    object: &Arc<Manifest>,
    stored: StoredRecord,
    forecasts: BTreeMap<ObjectRef, Forecast>,
) -> Result<Outcome, Error> {
    Ok(ask(context, object, Some(&stored), Verb::Plan, forecasts).await?.1.outcome)
}

/// Calls until the sidecar has all that it needs.
async fn ask(
    context: &Context,
    object: &Arc<Manifest>,
    stored: Option<&StoredRecord>,
    verb: Verb,
    forecasts: BTreeMap<ObjectRef, Forecast>,
) -> Result<(InstanceRequest, InstanceOutcome), Error> {
    let key = &object.id;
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
        let mut request = gather(context, object, &extra, verb).await?;
        (request.request.record, request.request.forecasts) = (stored.map(|it| it.record.clone()), forecasts.clone());
        request.module = module.clone();
        let answer = context.bridge.expand(verb, &request).await?;
        if let (true, Some(serving)) = (answer.wants_revision, &mut module) {
            let stored = context.records.read(&revision::record_name(&serving.name, &serving.revision_id)).await?;
            serving.revision = Some(stored.map(|stored| stored.record).unwrap_or_default());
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

async fn gather(
    context: &Context,
    object: &Arc<Manifest>,
    extra: &BTreeSet<ObjectRef>,
    verb: Verb,
) -> Result<InstanceRequest, Error> {
    let children = Vec::from_iter(extra.iter().filter(|id| id.class() == Class::Resource));
    // Before and after the reads, since a child that finishes in between was read as it was before.
    let is_woken =
        |child: &&&ObjectRef| verb == Verb::Apply && context.queue.is_stirring(&Task::Reconcile((**child).clone()));
    let mut stirring = BTreeSet::from_iter(children.iter().filter(is_woken).map(|child| (*child).clone()));
    let Inputs { mut request, named, .. } =
        Inputs::gather(context, object.clone(), &Vec::from_iter(extra.iter().cloned()), Source::Live).await?;
    let gone = Vec::from_iter(children.iter().copied().filter(|child| !request.related.contains_key(child)));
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
    stirring.extend(children.iter().filter(is_woken).map(|child| (*child).clone()));
    let module = index.module_serving(&object.id.kind).filter(|_| object.spec.revision.is_some());
    for shared in index.all_of(names::PROVIDER).chain(module) {
        request.related.entry(shared.id.clone()).or_insert(Related { object: shared.clone(), ..Related::default() });
    }
    let (looked_up, shard_labels) = (&named | extra, context.shard.selector.keys());
    Ok(InstanceRequest { request, looked_up, strays, module: None, stirring, shard_labels })
}

async fn store_moved(context: &Context, child: &ObjectRef, record: &Bytes) -> Result<(), Error> {
    let (old, summary) = (context.records.read(child).await?, RecordSummary::of(record).ok());
    let (claim, links) = (summary.as_ref().and_then(|it| it.claim.as_deref()), summary.as_ref().map(|it| &it.links));
    Ok(context
        .records
        .write(child, old.as_ref(), record, Labels { claim, links, ..Labels::default() })
        .await
        .map(drop)?)
}

/// Stops at the first write that the API server refuses, since later ones may depend on it, and returns why.
async fn carry_out(context: &Context, writes: Vec<Write>) -> Result<Option<Problem>, ApiError> {
    for write in writes {
        let id = write.target().unwrap_or_default();
        let is_served = context.cluster.kind(&id.group, &id.kind).is_some();
        let result = match &write {
            Write::Put(object) => context.cluster.put(&id, object).await.map(|_| is_served),
            Write::Delete(_, version) => context.cluster.delete(&id, version).await.map(|()| true),
        };
        let complaint = match result {
            Err(error) if error.is_passing() || error.is_conflict() => return Err(error),
            Err(error) => error.to_string(),
            Ok(false) => "the API server does not serve its kind".to_owned(),
            Ok(true) => {
                // A child whose Secret has changed must not pass for settled until the watch tells of that.
                context.update(
                    |index| if id.has_record() { Vec::new() } else { index.wake_dependents(&id, Priority::Urgent) },
                );
                continue;
            }
        };
        return Ok(Some(Problem::error(ProblemReason::NotAllowed, "", format!("{id} cannot be written: {complaint}"))));
    }
    Ok(None)
}

async fn conclude(
    context: &Context,
    object: &Arc<Manifest>,
    Outcome { mut status, next, secret, has_former_sources, .. }: Outcome,
    refusal: Option<Problem>,
    unmoved: Option<ObjectRef>,
) -> Result<Requeue, Error> {
    let mut requeue = match next {
        Next::Gone => {
            return Ok(context.cluster.set_finalizer(object, FINALIZER, false).await.map(|_| Requeue::Never)?);
        }
        _ if has_former_sources => Requeue::BackOff(LONG_BACK_OFF),
        Next::Wait(_) if sharing::awaits_another_shard(context, &object.id, &status) => {
            Requeue::BackOff(SHORT_BACK_OFF)
        }
        Next::Wait(wait) => Requeue::After(wait),
        Next::Retry | Next::Continue => Requeue::BackOff(LONG_BACK_OFF),
    };
    if let (Some(reader), Some(Reason::WaitingForReaders)) = (unmoved, status.reason()) {
        let title = reader.seen_from(&object.id);
        let message =
            format!("The children that are no longer wanted are kept until {title} has followed the outputs.");
        status.set_synced(Reason::WaitingForReaders, &message, &context.clock.now_text());
        status.wait_for([&reader]);
    }
    if let Some(problem) = refusal {
        status.set_synced(Reason::ApplyFailed, &problem.message, &context.clock.now_text());
        status.problems.push(problem);
        requeue = Requeue::BackOff(SHORT_BACK_OFF);
    }
    if let Some(wanted) = secret
        && let (_, Some(problem)) = secret::write(context, object, &wanted).await?
        && !object.is_deleting()
    {
        requeue = secret::report_refusal(context, &mut status, object, problem);
    }
    if let Some(object) = report::status(context, object, status).await? {
        secret::remove_earlier(context, &object).await?;
    }
    Ok(requeue)
}
