//! Attends a call that takes long: a change, or a plan whose provider config leads to a server that hangs.

use std::{pin::pin, sync::Arc, time::Duration};

use super::report;
use crate::{
    controller::context::Context,
    engine::QUICK_CHANGE,
    manifest::Manifest,
    status::{Reason, Status},
};

/// A call that ends sooner is worth neither a status nor a second start.
const PATIENCE: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_secs(1);
const SLOW: &str =
    "The provider is taking long to answer. If this lasts, check that its provider config can reach the cloud.";

/// Waits for a call that may carry out a change. Unless that ends quickly and well, `unshown` is written meanwhile.
pub async fn see_through<T, E>(
    context: &Context,
    object: &mut Arc<Manifest>,
    unshown: Option<Status>,
    call: impl Future<Output = Result<T, E>>,
) -> Result<T, E> {
    // An earlier controller may have ended before it showed anything.
    let joined = || report::interim(context, object, Reason::Applying, "A change is under way.");
    let is_unheard_of = object.is_new() && object.metadata.uid.is_some();
    let Some(status) = unshown.or_else(|| is_unheard_of.then(joined)) else { return call.await };
    let mut call = pin!(call);
    let early = tokio::time::timeout(QUICK_CHANGE, &mut call).await.ok();
    if !matches!(early, Some(Ok(_))) {
        match report::status(context, object, status).await {
            Ok(written) => written.into_iter().for_each(|written| *object = written),
            Err(error) => tracing::warn!(%error, "cannot write the status"),
        }
    }
    match early {
        Some(result) => result,
        None => call.await,
    }
}

/// For a call that changes nothing. Returns once the call is outdated. `basis` is the index's `call_fingerprint` from before its inputs were read.
pub async fn attend(context: &Context, object: &Arc<Manifest>, basis: u64) {
    tokio::time::sleep(PATIENCE).await;
    let is_outdated = || context.index.lock().call_fingerprint(&object.id) != basis;
    if !object.is_observed()
        && context.owns(&object.id)
        && let Err(error) = report::waiting(context, object, Reason::Planning, SLOW).await
    {
        tracing::warn!(%error, "cannot write the status");
    }
    while !is_outdated() {
        tokio::time::sleep(POLL).await;
    }
}
