//! The status of an InputGrant, and the readers and sources in namespaces that only another shard watches.

use futures::future::try_join_all;

use super::report;
use crate::{
    controller::{context::Context, error::Error, queue::Requeue},
    manifest::{ObjectRef, input_grant::InputGrant},
    status::{Readiness, Reason, Status},
};

pub async fn reconcile(context: &Context, key: &ObjectRef) -> Result<Requeue, Error> {
    if !context.shard.watches(key) {
        return Ok(Requeue::Never);
    }
    let Some(grant) = context.cluster.get(key).await? else { return Ok(Requeue::Never) };
    let problems = InputGrant::parse(grant.json()).err().unwrap_or_default();
    let (readiness, reason, message) = match problems.first() {
        Some(first) => (Readiness::Unknown, Reason::InvalidSpec, format!("It shares nothing: {}", first.message)),
        None => (Readiness::Available, Reason::Valid, String::new()),
    };
    let (observed_generation, now) = (grant.metadata.generation, context.clock.now_text());
    let mut status = Status { observed_generation, problems, ..Status::clone(grant.status()) };
    status.set_ready(readiness, &now);
    status.set_synced(reason, &message, &now);
    report::status(context, &grant, status).await?;
    Ok(Requeue::Never)
}

/// Of another shard's readers the index has only the records. This drops those whose resources are gone, and those
/// that are being deleted and wait for this one in turn.
pub async fn confirmed(context: &Context, key: &ObjectRef, readers: Vec<ObjectRef>) -> Result<Vec<ObjectRef>, Error> {
    let (mut confirmed, unwatched): (Vec<_>, Vec<_>) = readers.into_iter().partition(|it| context.shard.watches(it));
    let found = try_join_all(unwatched.iter().map(|reader| context.cluster.get(reader))).await?;
    let index = context.index.lock();
    for reader in found.into_iter().flatten() {
        if !reader.is_deleting() || index.dependencies.upstream(key).all(|source| *source != reader.id) {
            confirmed.push(reader.id.clone());
        }
    }
    Ok(confirmed)
}

/// Whether it may be waiting for a status of which no event will tell this shard.
pub fn awaits_another_shard(context: &Context, key: &ObjectRef, status: &Status) -> bool {
    status.reason() == Some(Reason::WaitingForDependency)
        && context.index.lock().dependencies.sources(key).any(|source| !context.shard.watches(source))
}
