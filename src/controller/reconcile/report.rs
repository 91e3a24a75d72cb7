//! Statuses and Events.

use std::sync::Arc;

use serde_json::{Value as Json, json};

use crate::{
    cluster::{
        decode,
        meta::{is_settled, status_of},
    },
    controller::{context::Context, error::Error},
    engine::{Done, Outcome},
    manifest::{self, Class, ObjectRef},
    status::{ConditionType, Problem, ProblemReason, Readiness, Reason, Status, clipped},
};

const MAX_NOTE: usize = 1024;

pub fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}

/// Writes a status if it differs. Returns the object as it then is, or `None` if it is gone.
pub async fn status(
    context: &Context,
    key: &ObjectRef,
    object: &Arc<Json>,
    status: Status,
) -> Result<Option<Arc<Json>>, Error> {
    status_with(context, key, object, status, Vec::new()).await
}

/// The same, with fields that only this kind of object has.
pub async fn status_with(
    context: &Context,
    key: &ObjectRef,
    object: &Arc<Json>,
    mut status: Status,
    details: Vec<(&str, Json)>,
) -> Result<Option<Arc<Json>>, Error> {
    if status.reason() == Some(Reason::ProviderUnavailable) && is_served_elsewhere(context, key, object) {
        return Ok(Some(object.clone()));
    }
    if let (Some(Reason::InvalidSpec), Some(problem)) = (status.reason(), decode::problem(object)) {
        status.set_synced(Reason::InvalidSpec, &problem.message, &now());
        status.problems = vec![problem];
    }
    let mut whole = json!(status);
    for (field, value) in details {
        whole[field] = value;
    }
    if object["status"] == whole {
        return Ok(Some(object.clone()));
    }
    let stored = context.cluster.set_status(key, object, &whole).await?.map(Arc::new);
    if let (Some(reason), Some(synced)) = (status.reason(), status.condition(ConditionType::Synced))
        && stored.is_some()
        && status_of(object).reason() != Some(reason)
    {
        tracing::info!(reason = synced.reason, "the status changed");
        let warning = reason.is_stalled() || status.errors().next().is_some();
        let note = if synced.message.is_empty() { &synced.reason } else { &synced.message };
        event(context, key, object, warning, &synced.reason, note).await;
    }
    Ok(stored)
}

/// Shards share Providers and provider configs. One that lacks a provider does not contradict one that has it.
pub fn is_served_elsewhere(context: &Context, key: &ObjectRef, object: &Json) -> bool {
    context.shard.is_one_of_several() && key.class() != Class::Resource && is_settled(object)
}

/// Makes Synced false for a cause that only the controller sees. A graver reason stays.
pub fn hold_back(status: &mut Status, manifest: &Json, reason: Reason, message: &str) {
    if status.reason().is_some_and(Reason::is_synced) {
        // The engine took Synced for true. Going by that would move its transition time on every pass.
        let before = status_of(manifest);
        let unsynced = before.condition(ConditionType::Synced).filter(|synced| !synced.is_true());
        let since = unsynced.map_or_else(now, |synced| synced.last_transition_time.clone());
        status.set_synced(reason, message, &since);
    }
}

/// Says what the object waits for while the engine has no answer, and keeps the rest of its status.
pub async fn waiting(
    context: &Context,
    key: &ObjectRef,
    object: &Arc<Json>,
    reason: Reason,
    message: &str,
) -> Result<(), Error> {
    status(context, key, object, interim(object, reason, message)).await.map(drop)
}

fn interim(object: &Json, reason: Reason, message: &str) -> Status {
    let (observed_generation, now) = (manifest::generation(object), now());
    let mut status = Status { observed_generation, problems: Vec::new(), plan: None, ..status_of(object) };
    if status.condition(ConditionType::Ready).is_none() {
        status.set_ready(Readiness::Unknown, &now);
    }
    status.set_synced(reason, message, &now);
    status
}

/// Says in the status why the engine could not be asked, and keeps the rest of it.
pub async fn failure(context: &Context, key: &ObjectRef, error: &Error) -> Result<(), Error> {
    let Some(object) = context.cluster.get(key).await? else { return Ok(()) };
    let (reason, problem) = match error {
        Error::Bridge(_) => (Reason::ProviderUnavailable, ProblemReason::ProviderError),
        Error::UnreadableRecord { .. } => (Reason::InvalidRecord, ProblemReason::InvalidRecord),
        Error::Api(_) | Error::Endless => (Reason::ApplyFailed, ProblemReason::ProviderError),
    };
    let message = error.to_string();
    let problems = vec![Problem::error(problem, "", clipped(&message, MAX_NOTE))];
    let status = Status { problems, ..interim(&object, reason, &message) };
    let kept = ["version", "kinds"].into_iter().filter(|_| key.class() == Class::Provider);
    let details = kept.filter_map(|field| Some((field, object["status"].get(field)?.clone()))).collect();
    status_with(context, key, &object.into(), status, details).await.map(drop)
}

/// Publishes what a call did, once its record is stored.
pub async fn effects(context: &Context, key: &ObjectRef, object: &Json, outcome: &Outcome) {
    if let Some(what) = outcome.done {
        done(context, key, object, what).await;
    }
    for id in &outcome.untracked {
        untracked(context, key, object, id).await;
    }
}

pub async fn untracked(context: &Context, key: &ObjectRef, object: &Json, id: &str) {
    let note = format!("The remote object {id:?} is no longer tracked, and was not deleted");
    tracing::warn!("{note}");
    event(context, key, object, true, "Untracked", &note).await;
}

pub async fn done(context: &Context, key: &ObjectRef, object: &Json, done: Done) {
    let note = match done {
        Done::Imported => "Imported the remote object",
        Done::Created => "Created the remote object",
        Done::Updated => "Updated the remote object",
        Done::Deleted => "Deleted the remote object",
        Done::DeletedOld => "Deleted the remote object that was replaced",
        Done::Abandoned => "Left the remote object in place",
        Done::HandedOver => "Left the remote object to the resource that manages it",
    };
    tracing::info!("{note}");
    event(context, key, object, false, &format!("{done:?}"), note).await;
}

async fn event(context: &Context, key: &ObjectRef, object: &Json, warning: bool, reason: &str, note: &str) {
    let now = now();
    let event = json!({
        "metadata": {"generateName": format!("{}-", key.name)},
        "involvedObject": {
            "apiVersion": key.api_version(),
            "kind": key.kind,
            "namespace": key.namespace,
            "name": key.name,
            "uid": object["metadata"]["uid"],
        },
        "type": if warning { "Warning" } else { "Normal" },
        "reason": reason,
        "message": clipped(note, MAX_NOTE),
        "source": {"component": "tfbridge"},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    });
    // A namespace that is being deleted takes no Events.
    if let Err(error) = context.cluster.create(&ObjectRef::new("", "Event", &key.namespace, ""), &event).await {
        tracing::debug!(%error, "cannot publish an Event");
    }
}
