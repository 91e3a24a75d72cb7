//! Looking for remote objects that have no record: all of a type, or the one that a manifest names.

use super::refuse_broken_spec;
use crate::{
    engine::{
        Listing, import,
        observe::claims,
        outcome::Draft,
        pass::{Notes, Pass},
        record::Record,
        resolve::{desired, provider, target::Target},
        stop::{Step, Stop, check, translate},
    },
    manifest::config,
    plugin::Purpose,
    status::{ProblemReason, Reason, diagnostics::Translator},
    value::Value,
};

pub async fn find(pass: &Pass<'_>, Draft { record, notes, findings, .. }: &mut Draft) -> Step<Stop> {
    refuse_broken_spec(pass, notes)?;
    let target = Target::of(pass, record, notes).await?;
    let desired = desired::evaluate(pass, target.block(), record, notes).await;
    let Some(observed) = import::adopt(pass, &target, &desired, record, notes).await? else {
        return Ok(Stop::new(Reason::RemoteMissing, "The object does not exist."));
    };
    notes.assumed_free.extend(claims::of_imported(&target, &observed));
    findings.planned = Some(observed.view);
    Ok(Stop::new(Reason::UpToDate, ""))
}

pub async fn list(pass: &Pass<'_>, arguments: &Value, root: &str) -> Step<Listing> {
    let notes = &mut Notes::default();
    let Target { schema, connection, .. } = Target::of(pass, &mut Record::new(pass.id().clone()), notes).await?;
    let takes = connection.provider.schemas.list(&schema.type_name);
    let takes = takes.map_err(|error| Stop::unavailable(&error, &notes.secrets))?;
    let (Some(takes), Some(identity)) = (takes, &schema.identity) else {
        return Err(Stop::invalid_spec(ProblemReason::NotAllowed, "kind", "its objects cannot be listed"));
    };
    let written = config::convert(&takes.block, arguments, root);
    check(written.problems, Reason::InvalidSpec, &mut notes.warnings)?;
    notes.secrets.learn_config(&written.view);
    let config = takes.block.fill_absent(written.value);

    // It reads objects of any make, as an import does, and may crash as that may.
    let lease = provider::lease(pass, &connection, Purpose::Import, notes).await?;
    let validated = lease.validate_list(&schema.type_name, &takes, &config).await;
    let ((), problems) = translate(validated, &Translator { root, ..notes.translator(&takes.block, true) })?;
    check(problems, Reason::InvalidSpec, &mut notes.warnings)?;
    let listed = lease.list(&schema, &takes, &config).await;
    let (identities, problems) = translate(listed, &Translator { root, ..notes.translator(&takes.block, false) })?;
    let identities = identities.iter().map(|found| identity.block.view(found)).collect();
    Ok(Listing { identities, problems: [std::mem::take(&mut notes.warnings), problems].concat() })
}
