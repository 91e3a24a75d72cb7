//! Adopting an object that already exists.

pub mod formats;
pub mod name;
pub mod take_over;

use serde_json::json;

use self::name::Named;
use super::{
    Done,
    observe::{Observed, marked, settled},
    pass::{Pass, Target},
    record::{ImportCheck, object::RemoteObject},
    resolve::desired::DesiredConfig,
    stop::{Step, Stop, problems_of},
};
use crate::{
    claim::Claims,
    import_id::{Format, Refusal, Table, classify},
    manifest::{IfMissing, Import, Mode},
    plan::id::digest,
    plugin::{Lease, PluginError, Purpose, Reply, ResourceState},
    schema::{Diagnostic, ResourceSchema},
    status::{Problem, ProblemReason, Reason, Secrets, diagnostics::full_text},
    value::Value,
};

pub const IMPORT_FIELD: &str = "spec.import";
pub const ID_FIELD: &str = "spec.import.id";

/// What a provider is asked to import: an identity unless that is null, else an ID.
pub struct Lookup {
    pub id: String,
    identity: Value,
    reads: bool,
}

impl Lookup {
    pub fn id(id: String) -> Self {
        Self { id, identity: Value::Null, reads: true }
    }

    pub fn identity(identity: Value) -> Self {
        Self { id: String::new(), identity, reads: true }
    }

    /// Stops before the read, to hear only whether the ID is accepted.
    pub fn unread(self) -> Self {
        Self { reads: false, ..self }
    }

    fn described(&self, secrets: &Secrets) -> String {
        let Some(parts) = self.identity.entries() else { return format!("the ID \"{}\"", secrets.scrub(&self.id)) };
        let parts =
            parts.iter().filter_map(|(name, value)| Some(format!("{name} \"{}\"", secrets.scrub(&value.to_text()?))));
        format!("the identity ({})", parts.collect::<Vec<_>>().join(", "))
    }
}

pub fn refused(problem: Problem) -> Stop {
    Stop::problem(Reason::ImportFailed, problem)
}

pub fn unsupported(target: &Target) -> Stop {
    refused(Problem::at(
        ProblemReason::NotAllowed,
        IMPORT_FIELD,
        format!("{} cannot be imported", target.schema.type_name),
    ))
}

pub fn error_text(diagnostics: &[Diagnostic]) -> String {
    diagnostics.iter().filter(|diagnostic| diagnostic.is_error).map(full_text).collect::<Vec<_>>().join("\n")
}

impl Pass<'_> {
    /// Imports, if the spec asks for it and the record has no state or has lost the result of a create.
    /// An import that was edited also takes the place of an object that has vanished.
    pub async fn adopt(&mut self, target: &Target, desired: &DesiredConfig) -> Step<Option<Observed>> {
        let Some(import) = self.wanted_import() else { return Ok(None) };
        let is_due = match &self.record.current {
            None => !self.record.replacing,
            Some(stored) => stored.missing && import.is_explicit() && !self.is_checked(target, desired, &import),
        };
        if !is_due && !self.create_is_lost() {
            return Ok(None);
        }
        let found = self.find_stored(target, desired, &import).await?;
        self.note_import(target, desired, &import, false);
        // After a lost create-first replacement, the import may still name the old object.
        let Some((observed, stored)) = found.filter(|(_, stored)| !self.is_current(stored)) else { return Ok(None) };
        if self.record.present().is_some() {
            self.record.depose();
        }
        (self.record.intent, self.record.replacing) = (None, false);
        Ok(Some(self.take_imported(observed, stored)))
    }

    /// An observer owns nothing, so it turns to whichever object its spec names now.
    pub async fn follow_import(&mut self, target: &Target, desired: &DesiredConfig) -> Step<Option<Observed>> {
        let (Some(import), Some(stored)) = (self.wanted_import(), &self.record.current) else { return Ok(None) };
        let was_looked_up = stored.adopted || self.spec.import.is_some();
        // The edit that makes it an owner may also name the object to own.
        let is_observer = self.spec.lifecycle.mode == Mode::Observe || (stored.observed && import.is_explicit());
        let is_due = is_observer && was_looked_up && desired.is_evaluated;
        if !is_due || self.is_checked(target, desired, &import) {
            return Ok(None);
        }
        let found = match self.find_stored(target, desired, &import).await {
            // The ID may be taken out of the spec once it has served.
            Err(stop)
                if !import.is_explicit() && stop.problems.iter().any(|it| it.reason == ProblemReason::MissingField) =>
            {
                self.findings.import_formats.clear();
                None
            }
            found => found?,
        };
        self.note_import(target, desired, &import, false);
        if found.is_none() && import.is_explicit() {
            self.record.current = None;
        }
        let other = found.filter(|(_, stored)| !self.is_current(stored));
        Ok(other.map(|(observed, stored)| self.take_imported(observed, stored)))
    }

    /// Warns if `spec.import` has come to name another object than the managed one, which it does not displace.
    pub async fn compare_import(&mut self, target: &Target, desired: &DesiredConfig) -> Step<()> {
        let Some(import) = self.spec.import.clone().filter(Import::is_explicit) else { return Ok(()) };
        if !self.is_checked(target, desired, &import) && desired.is_evaluated {
            let found = self.find_stored(target, desired, &import).await;
            self.findings.import_formats.clear();
            match found {
                Ok(found) => {
                    let is_other = found.is_none_or(|(_, stored)| !self.is_current(&stored));
                    self.note_import(target, desired, &import, is_other);
                }
                Err(stop) if stop.problems.iter().any(|it| it.reason != ProblemReason::ProviderError) => {
                    self.note_import(target, desired, &import, true);
                }
                // A failure that may pass says nothing about the ID.
                Err(_) => return Ok(()),
            }
        }
        if self.record.import.as_ref().is_some_and(|check| check.is_other) {
            let complaint = "does not name the object that this resource manages, and has no effect while there is one";
            let hint = "To manage another object, set lifecycle.deletion to Abandon, then delete this resource and create it again.";
            self.findings
                .warnings
                .push(Problem::at(ProblemReason::Conflict, IMPORT_FIELD, complaint).hint(hint).warning());
        }
        Ok(())
    }

    fn wanted_import(&self) -> Option<Import> {
        self.spec.import.clone().or_else(|| (self.spec.lifecycle.mode == Mode::Observe).then(Import::default))
    }

    fn is_current(&self, found: &RemoteObject) -> bool {
        self.record.present().is_some_and(|current| current.is_same_object(found))
    }

    fn take_imported(&mut self, observed: Observed, stored: RemoteObject) -> Observed {
        // The claims are taken once they are known to be free.
        self.record.current = Some(RemoteObject { adopted: true, claims: Claims::default(), ..stored });
        self.findings.done = Some(Done::Imported);
        observed
    }

    /// Stands for all that chooses the object. A managed object's own fields do not: they are edited to change it.
    fn import_digest(&self, target: &Target, desired: &DesiredConfig, import: &Import) -> String {
        let is_built = import.id.is_none() && self.spec.lifecycle.mode == Mode::Observe;
        let parts = is_built.then(|| json!([desired.asked.config, target.location]));
        digest(self.record.key.as_bytes(), &json!([import.id, import.fields, parts]))
    }

    fn is_checked(&self, target: &Target, desired: &DesiredConfig, import: &Import) -> bool {
        self.record.import.as_ref().is_some_and(|check| check.digest == self.import_digest(target, desired, import))
    }

    fn note_import(&mut self, target: &Target, desired: &DesiredConfig, import: &Import, is_other: bool) {
        self.record.ensure_key();
        self.record.import = Some(ImportCheck { digest: self.import_digest(target, desired, import), is_other });
    }

    async fn find_stored(
        &mut self,
        target: &Target,
        desired: &DesiredConfig,
        import: &Import,
    ) -> Step<Option<(Observed, RemoteObject)>> {
        let table = self.engine.format_table().map_err(refused)?;
        let found = self.find(target, desired, import, &table).await;
        if found.as_ref().is_err_and(|stop| stop.reason == Reason::ImportFailed) {
            self.list_formats(target, &table).await;
        }
        let Some(instance) = found? else { return Ok(None) };
        let instance = settled(target.block(), instance);
        let observed =
            Observed { view: marked(target.block(), &instance.state, &desired.view, &mut self.secrets), instance };
        self.record.ensure_key();
        let stored = RemoteObject { claims: target.claims(&observed), ..target.store(&observed, &self.record.key)? };
        Ok(Some((observed, stored)))
    }

    /// The object that `import` names. `None` means that the pass goes on without one.
    async fn find(
        &mut self,
        target: &Target,
        desired: &DesiredConfig,
        import: &Import,
        table: &Table,
    ) -> Step<Option<ResourceState>> {
        let observing = self.spec.lifecycle.mode == Mode::Observe;
        let may_create = import.if_missing == IfMissing::Create && !observing;
        let lookup = match self.name_object(target, desired, import, table).await? {
            Named::Object(lookup) => lookup,
            Named::NotYet(fields) => return self.await_name(&fields, may_create).map(|()| None),
        };
        let field = if import.id.is_some() { ID_FIELD } else { IMPORT_FIELD };
        let reply = self.look_up(target, &lookup).await?;
        if reply.has_errors() {
            self.explain_refusal(target, &lookup, field, &reply.diagnostics)?;
        } else if reply.value.is_some() {
            return Ok(reply.value);
        }
        let is_owner = !observing && self.record.current.as_ref().is_some_and(|stored| !stored.observed);
        if may_create || self.create_is_lost() || is_owner {
            return Ok(None);
        }
        let complaint = format!("no remote object has {}", lookup.described(&self.secrets));
        let hint = if observing { "" } else { "Set spec.import.ifMissing to Create to make it instead." };
        Err(refused(Problem::at(ProblemReason::NotFound, field, complaint).hint(hint)))
    }

    /// Passes if a plan can show a create for now.
    fn await_name(&mut self, fields: &[String], may_create: bool) -> Step<()> {
        let fields = fields.join(" and ");
        if !may_create || self.may_act() {
            return Err(Stop::waiting(format!("The object to import is named by {fields}, known only after apply.")));
        }
        let complaint = format!("the object is adopted instead if it exists, which depends on {fields}");
        self.findings.warnings.push(Problem::at(ProblemReason::NotFound, IMPORT_FIELD, complaint).warning());
        Ok(())
    }

    /// Tries twice, because another resource's import may have crashed the process that they share.
    pub async fn look_up(&self, target: &Target, lookup: &Lookup) -> Step<Reply<Option<ResourceState>>> {
        let attempt = async || {
            let lease = self.lease(&target.connection, Purpose::Import).await?;
            Step::Ok(import_and_read(&lease, &target.schema, lookup).await)
        };
        let mut outcome = attempt().await?;
        if matches!(outcome, Err(PluginError::Lost(_) | PluginError::Unavailable(_))) {
            outcome = attempt().await?;
        }
        let Reply { mut value, diagnostics } = outcome
            .map_err(|error| Stop { reason: Reason::ImportFailed, ..Stop::unavailable(&error, &self.secrets) })?;
        if value.len() > 1 {
            let problem = Problem::at(ProblemReason::InvalidImportId, IMPORT_FIELD, "it names more than one object");
            return Err(refused(problem));
        }
        Ok(Reply { value: value.pop(), diagnostics })
    }

    /// Passes if the errors say only that the object does not exist.
    fn explain_refusal(
        &mut self,
        target: &Target,
        lookup: &Lookup,
        field: &str,
        diagnostics: &[Diagnostic],
    ) -> Step<()> {
        let failure =
            Stop::failed(Reason::ImportFailed, problems_of(diagnostics, &self.translator(target.block(), false)));
        Err(match classify(&error_text(diagnostics), &lookup.id) {
            Refusal::NotFound => return Ok(()),
            Refusal::Other => failure,
            Refusal::Unsupported => unsupported(target),
            Refusal::BadId(formats) => {
                self.findings.import_formats =
                    formats.iter().map(|format| self.secrets.scrub(&format.to_string())).collect();
                let complaint = match self.findings.import_formats.as_slice() {
                    [] => failure.message,
                    formats => {
                        let named = lookup.described(&self.secrets);
                        format!("{named} has none of the accepted formats: {}", formats.join(", "))
                    }
                };
                refused(Problem::at(ProblemReason::InvalidImportId, field, complaint))
            }
        })
    }

    /// Adds every known format to those that the failure itself stated.
    async fn list_formats(&mut self, target: &Target, table: &Table) {
        for format in self.known_formats(target, table).await.iter().map(Format::to_string) {
            if !self.findings.import_formats.contains(&format) {
                self.findings.import_formats.push(format);
            }
        }
    }
}

/// The read belongs to the import, because many types parse the ID only then.
async fn import_and_read(
    lease: &Lease,
    schema: &ResourceSchema,
    lookup: &Lookup,
) -> Result<Reply<Vec<ResourceState>>, PluginError> {
    let mut reply = lease.import(schema, &lookup.id, &lookup.identity).await?;
    reply.value.retain(|stub| !stub.state.is_null());
    if let ([stub], true) = (reply.value.as_slice(), lookup.reads && !reply.has_errors()) {
        let read = lease.read(schema, stub).await?;
        reply = Reply { value: vec![read.value], diagnostics: read.diagnostics };
        reply.value.retain(|found| !found.state.is_null());
    }
    Ok(reply)
}
