//! Statuses and Events.

use std::sync::Arc;

use k8s_openapi::{
    api::core::v1::{Event, EventSource, ObjectReference},
    apimachinery::pkg::apis::meta::v1::Time,
};
use kube::api::ObjectMeta;
use serde_json::{Value as Json, json};

use super::audit;
use crate::{
    cluster::decode,
    controller::{context::Context, error::Error},
    engine::{Done, Outcome, Stop},
    manifest::{Coordinates, DEFAULT_NAMESPACE, Manifest, ObjectRef},
    status::{Action, ConditionType, Problem, ProblemReason, Readiness, Reason, Status, audit::AuditEntry, clipped},
};

const MAX_NOTE: usize = 1024;

/// Writes a status if it differs. Returns the object as it then is, or `None` if it is gone.
pub async fn status(context: &Context, object: &Arc<Manifest>, status: Status) -> Result<Option<Arc<Manifest>>, Error> {
    status_with(context, object, status, Vec::new()).await
}

/// The same, when an Event has just told of a change. Being up to date after that is worth no other.
pub async fn status_after_change(
    context: &Context,
    object: &Arc<Manifest>,
    status: Status,
) -> Result<Option<Arc<Manifest>>, Error> {
    match status.reason() {
        Some(Reason::UpToDate) => Ok(context.cluster.set_status(object, &json!(status)).await?),
        _ => self::status(context, object, status).await,
    }
}

/// As [`status`], with fields that only this kind of object has.
pub async fn status_with(
    context: &Context,
    object: &Arc<Manifest>,
    mut status: Status,
    details: Vec<(&str, Json)>,
) -> Result<Option<Arc<Manifest>>, Error> {
    if status.reason() == Some(Reason::ProviderUnavailable) && is_served_elsewhere(context, object) {
        return Ok(Some(object.clone()));
    }
    if let (Some(Reason::InvalidSpec), Some(problem)) = (status.reason(), decode::problem(object.json())) {
        status.set_synced(Reason::InvalidSpec, &problem.message, &context.clock.now_text());
        status.problems = vec![problem];
    }
    let mut whole = json!(status);
    for (field, value) in details {
        whole[field] = value;
    }
    if *object.raw_status() == whole {
        return Ok(Some(object.clone()));
    }
    let stored = context.cluster.set_status(object, &whole).await?;
    if let (Some(reason), Some(synced)) = (status.reason(), status.condition(ConditionType::Synced))
        && stored.is_some()
        && object.status().reason() != Some(reason)
    {
        tracing::info!(reason = synced.reason, "the status changed");
        let warning = reason.is_stalled() || status.errors().next().is_some();
        let note = if synced.message.is_empty() { &synced.reason } else { &synced.message };
        event(context, object, warning, &synced.reason, note).await;
    }
    Ok(stored)
}

/// Shards share Providers and provider configs. One that lacks a provider does not contradict one that has it.
pub fn is_served_elsewhere(context: &Context, object: &Manifest) -> bool {
    context.shard.is_one_of_several() && !object.id.has_record() && object.is_settled()
}

/// Makes Synced false for a cause that only the controller sees. A graver reason stays.
pub fn set_unsynced(context: &Context, status: &mut Status, manifest: &Manifest, reason: Reason, message: &str) {
    if status.reason().is_some_and(Reason::is_synced) {
        // The engine took Synced for true. Going by that would move its transition time on every pass.
        let before = manifest.status();
        let unsynced = before.condition(ConditionType::Synced).filter(|synced| !synced.is_true());
        let since = unsynced.map_or_else(|| context.clock.now_text(), |synced| synced.last_transition_time.clone());
        status.set_synced(reason, message, &since);
    }
}

/// Says what the object waits for while the engine has no answer, and keeps the rest of its status.
pub async fn waiting(context: &Context, object: &Arc<Manifest>, reason: Reason, message: &str) -> Result<(), Error> {
    status(context, object, interim(context, object, reason, message)).await.map(drop)
}

/// The same, with the problems of a step that comes before the engine.
pub async fn stopped(context: &Context, object: &Arc<Manifest>, stop: Stop) -> Result<(), Error> {
    let mut interim = interim(context, object, stop.reason, &stop.message);
    interim.wait_for(&stop.awaited);
    status(context, object, Status { problems: stop.problems, ..interim }).await.map(drop)
}

pub async fn moved(context: &Context, object: &Manifest, source: &ObjectRef) {
    audit::publish(context, object, &AuditEntry::of_move(context.clock.now(), source.seen_from(&object.id))).await;
}

/// The status that the object has, with another reason.
pub fn interim(context: &Context, object: &Manifest, reason: Reason, message: &str) -> Status {
    let (observed_generation, now) = (object.metadata.generation, context.clock.now_text());
    let mut status = Status { observed_generation, problems: Vec::new(), plan: None, ..Status::clone(object.status()) };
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
        Error::HandOverPending(_) => (Reason::WaitingForSuccessor, ProblemReason::Conflict),
        Error::Api(_) | Error::Endless => (Reason::ApplyFailed, ProblemReason::ProviderError),
    };
    let message = error.to_string();
    let problems = vec![Problem::error(problem, "", clipped(&message, MAX_NOTE))];
    let status = Status { problems, ..interim(context, &object, reason, &message) };
    let known = json!(object.status());
    let own = object.raw_status().as_object().into_iter().flatten().filter(|(field, _)| known.get(field).is_none());
    let details = own.filter(|_| !key.has_record()).map(|(field, value)| (field.as_str(), value.clone())).collect();
    status_with(context, &object, status, details).await.map(drop)
}

/// Publishes what a call did, once its record is stored.
pub async fn effects(context: &Context, object: &Manifest, outcome: &Outcome) {
    for entry in &outcome.audit {
        audit::publish(context, object, entry).await;
    }
    // An older sidecar sends no entries, and an older record has none for its intent.
    if let Some(what) = outcome.done.filter(|_| outcome.audit.is_empty()) {
        done(context, object, what).await;
    }
    for id in &outcome.untracked {
        untracked(context, object, id).await;
    }
}

pub async fn untracked(context: &Context, object: &Manifest, id: &str) {
    let note = format!("The remote object {id:?} is no longer tracked, and was not deleted");
    tracing::warn!("{note}");
    event(context, object, true, "Untracked", &note).await;
}

/// For a change of which no more is known.
pub async fn done(context: &Context, object: &Manifest, done: Done) {
    audit::publish(context, object, &AuditEntry::new(context.clock.now(), Action::None, done.into())).await;
}

async fn event(context: &Context, object: &Manifest, warning: bool, reason: &str, note: &str) {
    event_with(context, object, warning, (reason, note), None).await;
}

pub async fn event_with(
    context: &Context,
    object: &Manifest,
    warning: bool,
    (reason, note): (&str, &str),
    annotation: Option<(String, String)>,
) {
    let (Coordinates { kind, namespace, name, .. }, now) = (&*object.id, Time(context.clock.now()));
    let event = Event {
        metadata: ObjectMeta {
            generate_name: Some(format!("{name}-")),
            annotations: annotation.map(|it| [it].into()),
            ..ObjectMeta::default()
        },
        involved_object: ObjectReference {
            api_version: Some(object.id.api_version()),
            kind: Some(kind.clone()),
            namespace: Some(namespace.clone()),
            name: Some(name.clone()),
            uid: object.metadata.uid.clone(),
            ..ObjectReference::default()
        },
        type_: Some(if warning { "Warning" } else { "Normal" }.into()),
        reason: Some(reason.into()),
        message: Some(clipped(note, MAX_NOTE).to_string()),
        source: Some(EventSource { component: Some("tfbridge".into()), host: None }),
        first_timestamp: Some(now.clone()),
        last_timestamp: Some(now),
        count: Some(1),
        ..Event::default()
    };
    let events = context.cluster.objects(if namespace.is_empty() { DEFAULT_NAMESPACE } else { namespace });
    // A namespace that is being deleted takes no Events.
    if let Err(error) = events.create(&event).await {
        tracing::debug!(%error, "cannot publish an Event");
    }
}
