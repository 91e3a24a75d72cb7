//! Gives a provider config a status.

use super::{
    inputs::{Inputs, Source},
    report,
};
use crate::{
    controller::{context::Context, error::Error, queue::Requeue, retry::SHORT_BACK_OFF},
    engine::{Next, Verb},
    manifest::ObjectRef,
    status::{Readiness, Reason},
};

pub async fn reconcile(context: &Context, key: &ObjectRef) -> Result<Requeue, Error> {
    let Some(config) = context.cluster.get(key).await? else { return Ok(Requeue::Never) };
    let request = Inputs::gather(context, config, &[], Source::Live).await?.request;
    let outcome = context.bridge.run(Verb::Validate, &request).await?;
    let mut status = outcome.status;
    let valid = status.reason().is_some_and(Reason::is_synced);
    status.set_ready(if valid { Readiness::Available } else { Readiness::Unknown }, &context.clock.now_text());
    report::status(context, &request.manifest, status).await?;
    Ok(if outcome.next == Next::Retry { Requeue::BackOff(SHORT_BACK_OFF) } else { Requeue::Never })
}
