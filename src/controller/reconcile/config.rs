//! Gives a provider config a status.

use serde::Deserialize;
use serde_json::json;

use super::{
    inputs::{Inputs, Source},
    report,
};
use crate::{
    controller::{
        context::Context,
        error::Error,
        index::failures::{Failure, LAST_FAILURE},
        queue::Requeue,
        retry::SHORT_BACK_OFF,
    },
    engine::{Next, Verb},
    manifest::{Manifest, ObjectRef},
    status::{Readiness, Reason},
};

/// Shards share provider configs. One that has no failure leaves that of another, until the config is edited.
fn last_failure(context: &Context, config: &Manifest) -> Option<Failure> {
    let mut own = context.index.lock().failures.last(&config.id).cloned();
    own.iter_mut().for_each(|failure| failure.shard.clone_from(&context.shard.name));
    let shown = || Failure::deserialize(&config.raw_status()[LAST_FAILURE]).ok();
    own.or_else(|| shown().filter(|failure| failure.shard != context.shard.name && config.is_observed()))
}

pub async fn reconcile(context: &Context, key: &ObjectRef) -> Result<Requeue, Error> {
    let Some(config) = context.cluster.get(key).await? else { return Ok(Requeue::Never) };
    let request = Inputs::gather(context, config, &[], Source::Live).await?.request;
    let outcome = context.bridge.run(Verb::Validate, &request).await?;
    let mut status = outcome.status;
    let failure = last_failure(context, &request.manifest);
    // One of several shards cannot tell that no other logs in.
    let readiness = if !status.reason().is_some_and(Reason::is_synced) {
        Readiness::Unknown
    } else if !context.shard.is_one_of_several() && context.index.lock().has_failing_login(key) {
        Readiness::Failing
    } else {
        Readiness::Available
    };
    status.set_ready(readiness, &context.clock.now_text());
    let details = Vec::from_iter(failure.map(|failure| (LAST_FAILURE, json!(failure))));
    report::status_with(context, &request.manifest, status, details).await?;
    Ok(if outcome.next == Next::Retry { Requeue::BackOff(SHORT_BACK_OFF) } else { Requeue::Never })
}
