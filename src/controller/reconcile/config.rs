//! Gives a provider config a status.

use super::{
    inputs::{Inputs, Source},
    report,
};
use crate::{
    controller::{context::Context, error::Error, queue::Again, retry::SHORT_BACK_OFF},
    engine::{Next, Verb},
    manifest::ObjectRef,
    status::{Readiness, Reason},
};

pub async fn reconcile(context: &Context, key: &ObjectRef) -> Result<Again, Error> {
    let Some(config) = context.cluster.get(key).await? else { return Ok(Again::Never) };
    let request = Inputs::gather(context, key, config.into(), &[], Source::Live).await?.request;
    let outcome = context.bridge.run(Verb::Validate, &request).await?;
    let mut status = outcome.status;
    let valid = status.reason().is_some_and(Reason::is_synced);
    status.set_ready(if valid { Readiness::Available } else { Readiness::Unknown }, &report::now());
    report::status(context, key, &request.manifest, status).await?;
    Ok(if outcome.next == Next::Retry { Again::BackOff(SHORT_BACK_OFF) } else { Again::Never })
}
