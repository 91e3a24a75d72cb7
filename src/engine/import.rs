//! Adopting an object that already exists.

use super::{
    Done,
    desire::Desire,
    import_name::Named,
    observe::{Observed, marked, settled},
    pass::{Pass, Target},
    record::Stored,
    stop::{Step, Stop, problems_of},
};
use crate::{
    import_id::{Format, Refusal, Table, classify},
    manifest::{IfMissing, Import, Mode},
    plugin::{Instance, Lane, Lease, PluginError, Reply},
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
    pub async fn adopt(&mut self, target: &Target, desire: &Desire) -> Step<Option<Observed>> {
        let observing = self.spec.lifecycle.mode == Mode::Observe;
        let lost = self.create_is_lost();
        let vacant = self.record.current.is_none() && !self.record.replacing;
        let import = self.spec.import.clone().or_else(|| observing.then(Import::default));
        let Some(import) = import.filter(|_| vacant || lost) else { return Ok(None) };
        let table = self.engine.format_table().map_err(refused)?;
        let found = self.find(target, desire, &import, &table).await;
        if found.as_ref().is_err_and(|stop| stop.reason == Reason::ImportFailed) {
            self.list_formats(target, &table).await;
        }
        let Some(instance) = found? else { return Ok(None) };
        let instance = settled(target.block(), instance);
        let observed =
            Observed { view: marked(target.block(), &instance.state, &desire.view, &mut self.secrets), instance };
        self.record.ensure_key();
        let stored = Stored { adopted: true, ..target.store(&observed, &self.record.key)? };
        // After a lost create-first replacement, the import may still name the old object.
        if self.record.present().is_some_and(|old| old.is_same_object(&stored)) {
            return Ok(None);
        }
        let old = self.record.current.replace(stored).filter(|old| !old.missing);
        self.record.deposed.extend(old);
        (self.record.intent, self.record.replacing, self.record.claim) = (None, false, None);
        self.findings.done = Some(Done::Imported);
        Ok(Some(observed))
    }

    /// The object that `import` names. `None` means that the pass goes on without one.
    async fn find(
        &mut self,
        target: &Target,
        desire: &Desire,
        import: &Import,
        table: &Table,
    ) -> Step<Option<Instance>> {
        let observing = self.spec.lifecycle.mode == Mode::Observe;
        let may_create = import.if_missing == IfMissing::Create && !observing;
        let lookup = match self.name_object(target, desire, import, table).await? {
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
        if may_create || self.create_is_lost() {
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
    pub async fn look_up(&self, target: &Target, lookup: &Lookup) -> Step<Reply<Option<Instance>>> {
        let attempt = async || {
            let lease = self.lease(&target.connection, Lane::Import).await?;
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

    /// Takes the claim on an object that was just read, unless it is only observed.
    pub fn take_claim(&mut self, target: &Target, observed: &Observed) -> Step<()> {
        let claim = target.claim(&observed.instance).filter(|_| self.spec.lifecycle.mode != Mode::Observe);
        let is_new = claim.is_some() && self.record.claim.is_none();
        if let Some(owner) = self.request.claimed_by.as_ref().filter(|_| is_new) {
            let problem = Problem::at(
                ProblemReason::Conflict,
                IMPORT_FIELD,
                format!("{owner} already manages this remote object"),
            );
            self.forget_changes();
            return Err(refused(problem.hint("Set lifecycle.mode to Observe to read it without managing it.")));
        }
        (self.record.claim, self.findings.adopted) = (claim, is_new);
        Ok(())
    }
}

/// The read belongs to the import, because many types parse the ID only then.
async fn import_and_read(
    lease: &Lease,
    schema: &ResourceSchema,
    lookup: &Lookup,
) -> Result<Reply<Vec<Instance>>, PluginError> {
    let mut reply = lease.import(schema, &lookup.id, &lookup.identity).await?;
    reply.value.retain(|stub| !stub.state.is_null());
    if let ([stub], true) = (reply.value.as_slice(), lookup.reads && !reply.has_errors()) {
        let read = lease.read(schema, stub).await?;
        reply = Reply { value: vec![read.value], diagnostics: read.diagnostics };
        reply.value.retain(|found| !found.state.is_null());
    }
    Ok(reply)
}
