//! Drives an instance of a Module: asks the sidecar for its next step, and writes its children.

mod ask;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use bytes::Bytes;
use serde_json::Value as Json;

use self::ask::ask;
use super::{handover, moves, persist, readers, report, secret, sharing};
use crate::{
    cluster::{ApiError, meta::FINALIZER},
    controller::{
        context::Context,
        error::Error,
        put_off,
        queue::{Priority, Requeue},
        retry::{LONG_BACK_OFF, SHORT_BACK_OFF, WHEN_LISTED},
    },
    engine::{Next, Outcome, QUICK_CHANGE, RecordSummary, Verb},
    graph::Forecast,
    manifest::{Manifest, ObjectRef},
    module::rollout::Write,
    sidecar::InstanceOutcome,
    status::{Problem, ProblemReason, Reason},
    store::{envelope::Labels, secrets::StoredRecord},
};

pub async fn reconcile(context: &Context, key: &ObjectRef) -> Result<Requeue, Error> {
    // A child of a kind that is not followed yet would seem to be gone.
    if !context.index.lock().is_complete() {
        return Ok(WHEN_LISTED);
    }
    let basis = put_off::basis(context, key);
    let Some(object) = context.read_own(key).await? else { return Ok(Requeue::Never) };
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
    let asked = Box::pin(async {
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
    });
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
    let is_first = stored.is_none() && object.is_new() && outcome.status.reason() == Some(Reason::Applying);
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
    let requeue = match is_first && refusal.is_none() {
        // Children that are quick to make need no status in between.
        true => Requeue::Within(QUICK_CHANGE),
        false => conclude(context, &object, outcome, refusal, unmoved).await?,
    };
    put_off::note_step(context, key, basis);
    Ok(requeue)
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
    for mut write in writes {
        let id = write.target().unwrap_or_default();
        if let (Write::Put(object), true) = (&mut write, id.has_record()) {
            guard_if_new(object);
        }
        // Its copy would pass for current until the watch tells of this write.
        context.seen.lock().get_mut(&id).into_iter().for_each(|seen| seen.copy = None);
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

/// Saves a new child the write of its own finalizer.
fn guard_if_new(child: &mut Json) {
    let metadata = &mut child["metadata"];
    if let (true, Some(finalizers)) = (metadata["resourceVersion"].is_null(), metadata["finalizers"].as_array_mut()) {
        finalizers.push(FINALIZER.into());
    }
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
