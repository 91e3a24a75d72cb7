//! Attends a call that changes nothing and takes long, as when a provider config leads to a server that hangs.

use std::{sync::Arc, time::Duration};

use super::report;
use crate::{controller::context::Context, manifest::Manifest, status::Reason};

/// A call that ends sooner is worth neither a status nor a second start.
const PATIENCE: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_secs(1);
const SLOW: &str =
    "The provider is taking long to answer. If this lasts, check that its provider config can reach the cloud.";

/// Returns once the call is outdated. `basis` is the index's `call_fingerprint` from before its inputs were read.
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
