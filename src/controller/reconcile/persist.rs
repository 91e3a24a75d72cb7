//! Carries out what an outcome says about the record.

use crate::{
    controller::{context::Context, error::Error, retry},
    engine::{Outcome, RecordChange},
    manifest::ObjectRef,
    store::{envelope::Labels, secrets::StoredRecord},
};

/// Swaps `stored` for the outcome's record, and then acknowledges it. An `unfinished` one stays this worker's.
pub async fn outcome(
    context: &Context,
    key: &ObjectRef,
    stored: &mut Option<StoredRecord>,
    outcome: &Outcome,
    unfinished: bool,
) -> Result<(), Error> {
    let (records, old, worker) = (&context.records, stored.as_ref(), context.workers.own());
    // The sidecar keeps a result too, but it may be restarted while the API server is away.
    match &outcome.record {
        RecordChange::Keep => {}
        RecordChange::Write(record) => {
            let labels =
                Labels { claim: outcome.claim.as_deref(), links: Some(&outcome.links), worker: &worker, unfinished };
            let written = retry::persist(|| async { Ok(records.write(key, old, record, labels).await?) }).await;
            *stored = Some(written.inspect_err(|_| context.claims.release(key))?);
        }
        RecordChange::Remove => {
            retry::persist(|| async { Ok(records.remove(key, old).await?) }).await?;
            *stored = None;
        }
    }
    context.workers.note(key, stored.as_ref().and_then(StoredRecord::busy_worker));
    if let Some(operation) = &outcome.operation
        && let Err(error) = context.bridge.acknowledge(operation).await
    {
        tracing::warn!(%error, "cannot acknowledge a stored result");
    }
    Ok(())
}

/// Tells the other replicas that this worker has nothing more to add to the record.
pub async fn release(context: &Context, key: &ObjectRef, stored: &mut Option<StoredRecord>) -> Result<(), Error> {
    if let Some(own) = stored.as_mut().filter(|stored| stored.busy_worker() == Some(&context.workers.own())) {
        context.records.mark_finished(key, own).await?;
        context.workers.note(key, None);
    }
    Ok(())
}
