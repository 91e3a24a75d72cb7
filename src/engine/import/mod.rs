//! Adopting an object that already exists.

pub mod formats;
mod lookup;
mod name;

use serde_json::json;

pub use self::lookup::error_text;
use self::{
    lookup::{ID_FIELD, IMPORT_FIELD, Lookup, look_up, refused, unsupported},
    name::Named,
};
use super::{
    observe::{Observed, marked, settled},
    pass::{Notes, Pass},
    record::{ImportCheck, Record, RemoteObject},
    resolve::{desired::DesiredConfig, target::Target},
    stop::{Step, Stop, problems_of},
};
use crate::{
    import_id::{Format, Refusal, Table, classify},
    manifest::{IfMissing, Import},
    plugin::ResourceState,
    schema::Diagnostic,
    status::{Problem, ProblemReason, Reason},
};

/// The object that a spec names.
struct Subject<'a> {
    pass: &'a Pass<'a>,
    target: &'a Target,
    desired: &'a DesiredConfig,
    import: Import,
}

/// Imports, if the spec asks for it and the record has no state or has lost the result of a create.
/// An import that was edited also takes the place of an object that has vanished.
pub async fn adopt(
    pass: &Pass<'_>,
    target: &Target,
    desired: &DesiredConfig,
    record: &mut Record,
    notes: &mut Notes,
) -> Step<Option<Observed>> {
    let Some(subject) = Subject::of(pass, target, desired) else { return Ok(None) };
    let is_due = match record.current() {
        None => !record.is_replacing(),
        Some(object) => object.missing && subject.import.is_explicit() && !subject.is_checked(record),
    };
    if !is_due && !record.create_is_lost() {
        return Ok(None);
    }
    let found = subject.find(record, notes).await?;
    subject.note(record, false);
    // After a lost create-first replacement, the import may still name an earlier object, which the create did not make.
    let is_old = |object: &RemoteObject| record.deposed().iter().any(|old| old.is_same_object(object));
    let is_new = |object: &RemoteObject| !(is_current(record, object) || (record.create_is_lost() && is_old(object)));
    let Some((observed, object)) = found.filter(|(_, object)| is_new(object)) else { return Ok(None) };
    record.adopt(object);
    Ok(Some(observed))
}

/// An observer owns nothing, so it turns to whichever object its spec names now.
pub async fn follow(
    pass: &Pass<'_>,
    target: &Target,
    desired: &DesiredConfig,
    record: &mut Record,
    notes: &mut Notes,
) -> Step<Option<Observed>> {
    let (Some(subject), Some(object)) = (Subject::of(pass, target, desired), record.current()) else { return Ok(None) };
    let is_explicit = subject.import.is_explicit();
    let was_looked_up = object.adopted || pass.manifest.spec.import.is_some();
    // The edit that makes it an owner may also name the object to own.
    let is_observer = pass.is_observer() || (object.observed && is_explicit);
    if !is_observer || !was_looked_up || !desired.is_evaluated || subject.is_checked(record) {
        return Ok(None);
    }
    let found = match subject.find(record, notes).await {
        // The ID may be taken out of the spec once it has served.
        Err(stop) if !is_explicit && stop.problems.iter().any(|it| it.reason == ProblemReason::MissingField) => None,
        found => found?,
    };
    subject.note(record, false);
    if found.is_none() && is_explicit {
        record.forget_current();
    }
    let Some((observed, object)) = found.filter(|(_, object)| !is_current(record, object)) else { return Ok(None) };
    record.turn_to(object);
    Ok(Some(observed))
}

/// Warns if `spec.import` has come to name another object than the managed one, which it does not displace.
pub async fn compare(
    pass: &Pass<'_>,
    target: &Target,
    desired: &DesiredConfig,
    record: &mut Record,
    notes: &mut Notes,
) {
    let Some(subject) = Subject::of(pass, target, desired).filter(|it| it.import.is_explicit()) else { return };
    if !subject.is_checked(record) && desired.is_evaluated {
        let is_other = match subject.find(record, notes).await {
            Ok(found) => found.is_none_or(|(_, object)| !is_current(record, &object)),
            Err(stop) if stop.problems.iter().any(|it| it.reason != ProblemReason::ProviderError) => true,
            // A failure that may pass says nothing about the ID.
            Err(_) => return,
        };
        subject.note(record, is_other);
    }
    if record.import().as_ref().is_some_and(|check| check.is_other) {
        let complaint = "does not name the object that this resource manages, and has no effect while there is one";
        let hint = "To manage another object, set lifecycle.deletion to Abandon, then delete this resource and create it again.";
        notes.warnings.push(Problem::at(ProblemReason::Conflict, IMPORT_FIELD, complaint).hint(hint).warning());
    }
}

fn is_current(record: &Record, found: &RemoteObject) -> bool {
    record.present().is_some_and(|current| current.is_same_object(found))
}

impl<'a> Subject<'a> {
    fn of(pass: &'a Pass<'a>, target: &'a Target, desired: &'a DesiredConfig) -> Option<Self> {
        let import = pass.manifest.spec.import.clone().or_else(|| pass.is_observer().then(Import::default))?;
        Some(Self { pass, target, desired, import })
    }

    /// Stands for all that chooses the object. A managed object's own fields do not: they are edited to change it.
    fn digest(&self, record: &Record) -> String {
        let is_built = self.import.id.is_none() && self.pass.is_observer();
        let parts = is_built.then(|| json!([self.desired.applied.config, self.target.location]));
        record.digest(&json!([self.import.id, self.import.fields, parts]))
    }

    fn is_checked(&self, record: &Record) -> bool {
        record.import().as_ref().is_some_and(|check| check.digest == self.digest(record))
    }

    fn note(&self, record: &mut Record, is_other: bool) {
        record.ensure_key();
        record.note_import(ImportCheck { digest: self.digest(record), is_other });
    }

    /// `None` means that the pass goes on without it.
    async fn find(&self, record: &mut Record, notes: &mut Notes) -> Step<Option<(Observed, RemoteObject)>> {
        let Self { pass, target, desired, .. } = *self;
        let table = pass.engine.providers.import_formats().map_err(refused)?;
        let mut found = self.find_state(&table, record, notes).await;
        if let Err(stop @ Stop { reason: Reason::ImportFailed, .. }) = &mut found {
            for format in formats::known(pass, target, &table, notes).await.iter().map(Format::to_string) {
                stop.import_formats.extend((!stop.import_formats.contains(&format)).then_some(format));
            }
        }
        let Some(instance) = found? else { return Ok(None) };
        let instance = settled(target.block(), instance);
        let view = marked(target.block(), &instance.state, &desired.view, &mut notes.secrets);
        let observed = Observed { view, instance };
        record.ensure_key();
        let object = RemoteObject { claims: observed.claims(target), ..observed.to_record(target, record.key())? };
        Ok(Some((observed, object)))
    }

    async fn find_state(&self, table: &Table, record: &Record, notes: &mut Notes) -> Step<Option<ResourceState>> {
        let Self { pass, target, desired, ref import, .. } = *self;
        let may_create = import.if_missing == IfMissing::Create && !pass.is_observer();
        let lookup = match name::name_object(pass, target, desired, import, table, notes).await? {
            Named::Object(lookup) => lookup,
            Named::NotYet(fields) => return await_name(&fields, may_create && !pass.may_act(), notes).map(|()| None),
        };
        let field = if import.id.is_some() { ID_FIELD } else { IMPORT_FIELD };
        let reply = look_up(pass, target, &lookup, notes).await?;
        if reply.has_errors() {
            explain_refusal(target, &lookup, field, &reply.diagnostics, notes)?;
        } else if reply.value.is_some() {
            return Ok(reply.value);
        }
        let is_owner = !pass.is_observer() && record.current().is_some_and(|object| !object.observed);
        if may_create || record.create_is_lost() || is_owner {
            return Ok(None);
        }
        let complaint = format!("no remote object has {}", lookup.described(&notes.secrets));
        let hint = if pass.is_observer() { "" } else { "Set spec.import.ifMissing to Create to make it instead." };
        Err(refused(Problem::at(ProblemReason::NotFound, field, complaint).hint(hint)))
    }
}

/// Passes if a plan can show a create for now.
fn await_name(fields: &[String], may_plan_create: bool, notes: &mut Notes) -> Step<()> {
    let fields = fields.join(" and ");
    if !may_plan_create {
        return Err(Stop::waiting(format!("The object to import is named by {fields}, known only after apply.")));
    }
    let complaint = format!("the object is adopted instead if it exists, which depends on {fields}");
    notes.warnings.push(Problem::at(ProblemReason::NotFound, IMPORT_FIELD, complaint).warning());
    Ok(())
}

/// Passes if the errors say only that the object does not exist.
fn explain_refusal(
    target: &Target,
    lookup: &Lookup,
    field: &str,
    diagnostics: &[Diagnostic],
    notes: &Notes,
) -> Step<()> {
    let failure =
        Stop::failed(Reason::ImportFailed, problems_of(diagnostics, &notes.translator(target.block(), false)));
    Err(match classify(&error_text(diagnostics), &lookup.id) {
        Refusal::NotFound => return Ok(()),
        Refusal::Other => failure,
        Refusal::Unsupported => unsupported(target),
        Refusal::BadId(formats) => {
            let import_formats = Vec::from_iter(formats.iter().map(|format| notes.secrets.scrub(&format.to_string())));
            let complaint = match import_formats.as_slice() {
                [] => failure.message,
                all => {
                    format!("{} has none of the accepted formats: {}", lookup.described(&notes.secrets), all.join(", "))
                }
            };
            Stop { import_formats, ..refused(Problem::at(ProblemReason::InvalidImportId, field, complaint)) }
        }
    })
}
