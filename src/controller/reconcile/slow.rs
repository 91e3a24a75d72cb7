//! Attends a call that changes nothing and takes long, as when a provider config leads to a server that hangs.

use std::{sync::Arc, time::Duration};

use serde_json::Value as Json;

use super::report;
use crate::{
    cluster::meta::status_of,
    controller::context::Context,
    manifest::{self, ObjectRef},
    status::Reason,
};

/// A call that ends sooner is worth neither a status nor a second start.
const PATIENCE: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_secs(1);
const SLOW: &str =
    "The provider is taking long to answer. If this lasts, check that its provider config can reach the cloud.";

/// Returns once the call is outdated. `basis` is the index's `call_fingerprint` from before its inputs were read.
pub async fn attend(context: &Context, key: &ObjectRef, object: &Arc<Json>, basis: u64) {
    tokio::time::sleep(PATIENCE).await;
    let is_outdated = || context.index.lock().call_fingerprint(key) != basis;
    if status_of(object).observed_generation != manifest::generation(object)
        && context.owns(key)
        && let Err(error) = report::waiting(context, key, object, Reason::Planning, SLOW).await
    {
        tracing::warn!(%error, "cannot write the status");
    }
    while !is_outdated() {
        tokio::time::sleep(POLL).await;
    }
}
