//! Checking an object without credentials, records or the values of inputs.

use super::refuse_cycle;
use crate::{
    engine::{
        outcome::Draft,
        pass::{Notes, Pass},
        resolve::{desired, evaluate_fields, inputs, provider, target::resource_schema},
        stop::{Step, Stop, check, translate},
    },
    manifest::config,
    status::{FOR_PROVIDER, Reason},
};

pub async fn resource(pass: &Pass<'_>, Draft { record, notes, findings, .. }: &mut Draft) -> Step<Stop> {
    refuse_cycle(pass)?;
    let provider = provider::find(pass, &pass.own_config(), notes).await?;
    let schema = resource_schema(pass, &provider, record, notes)?;
    // Lets the expressions of its readers be checked against its fields.
    findings.planned = Some(schema.state.block.unknown_view());
    let desired = desired::evaluate(pass, &schema.state.block, record, notes).await;
    let lease = provider::unconfigured(pass, &provider, notes).await?;
    desired::validate(pass, &lease, &schema, &desired, notes).await?;
    Ok(desired.blocked.unwrap_or_else(|| Stop::new(Reason::Valid, "")))
}

pub async fn config(pass: &Pass<'_>, notes: &mut Notes) -> Step<Stop> {
    let (manifest, provider) = (pass.manifest, provider::find(pass, &pass.own_config(), notes).await?);
    let block = &provider.settings.block;
    let inputs = inputs::gather(pass, pass.id(), &manifest.spec, notes).await;
    let (fields, evaluation) =
        evaluate_fields(manifest.for_provider(), &manifest.spec.expressions, &inputs.scope, "spec.expressions").await;
    let written = config::convert(block, &fields, FOR_PROVIDER);
    notes.secrets.learn_credentials(&written.view);
    let lease = provider::unconfigured(pass, &provider, notes).await?;
    let reply = lease.validate_provider(&block.fill_absent(written.value)).await;
    let ((), theirs) = translate(reply, &notes.translator(block, true))?;
    let problems = [manifest.problems.clone(), inputs.problems, evaluation, written.problems, theirs].concat();
    check(problems, Reason::InvalidSpec, &mut notes.warnings)?;
    Ok(inputs.blocked.unwrap_or_else(|| Stop::new(Reason::Valid, "")))
}
