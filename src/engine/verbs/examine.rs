//! Looking at a remote object for a restore. Nothing changes, and no record comes of it.

use super::refuse_broken_spec;
use crate::{
    engine::{
        import, observe,
        pass::{Notes, Pass},
        record::Record,
        resolve::{desired, target::Target},
        stop::{Step, Stop},
    },
    status::Reason,
    value::Value,
};

/// The IDs are those that a status may show.
#[derive(Clone, Debug, PartialEq)]
pub enum Sighting {
    Found(Option<String>),
    /// A later object has the name.
    Reborn(Option<String>),
    Gone,
    /// With the reason.
    Unread(String),
}

/// Reads the object of the request's record, with no use for the spec but for its provider config.
pub async fn recorded(pass: &Pass<'_>, notes: &mut Notes) -> Step<Sighting> {
    let mut record =
        Record::decode(pass.request.record.as_deref().unwrap_or_default()).map_err(Stop::invalid_record)?;
    let Some(stored) = record.present().cloned() else { return Ok(Sighting::Gone) };
    notes.secrets.learn(&stored.view());
    refuse_broken_spec(pass, notes)?;
    let target = Target::of(pass, &mut record, notes).await?;
    match observe::read(pass, &target, &stored, &Value::Null, record.key(), notes).await? {
        Some(found) => {
            let id = found.object.public_id().map(str::to_owned);
            Ok(if found.object.is_reborn(&stored) { Sighting::Reborn(id) } else { Sighting::Found(id) })
        }
        None if target.has_left(&record) => {
            Err(Stop::new(Reason::RemoteMissing, "It was not found, but its provider config now points elsewhere."))
        }
        None => Ok(Sighting::Gone),
    }
}

/// Looks for the object that `spec.import` names.
pub async fn named(pass: &Pass<'_>, notes: &mut Notes) -> Step<Sighting> {
    refuse_broken_spec(pass, notes)?;
    let mut record = Record::new(pass.id().clone());
    let target = Target::of(pass, &mut record, notes).await?;
    let desired = desired::evaluate(pass, target.block(), &mut record, notes).await;
    if let Some(stop) = &desired.blocked {
        return Err(stop.clone());
    }
    if !desired.problems.is_empty() || !desired.written.is_known() {
        return Err(Stop::failed(Reason::InvalidSpec, desired.problems));
    }
    import::adopt(pass, &target, &desired, &mut record, notes).await?;
    Ok(record.present().map_or(Sighting::Gone, |found| Sighting::Found(found.public_id().map(str::to_owned))))
}
