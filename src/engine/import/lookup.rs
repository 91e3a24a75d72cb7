//! Asking a provider to import an ID or an identity.

use crate::{
    engine::{
        pass::{Notes, Pass},
        resolve::{provider, target::Target},
        stop::{Step, Stop},
    },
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

    pub fn described(&self, secrets: &Secrets) -> String {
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

/// Tries twice, because another resource's import may have crashed the process that they share.
pub async fn look_up(
    pass: &Pass<'_>,
    target: &Target,
    lookup: &Lookup,
    notes: &Notes,
) -> Step<Reply<Option<ResourceState>>> {
    let attempt = async || {
        let lease = provider::lease(pass, &target.connection, Purpose::Import, notes).await?;
        Step::Ok(import_and_read(&lease, &target.schema, lookup).await)
    };
    let mut outcome = attempt().await?;
    if matches!(outcome, Err(PluginError::Lost(_) | PluginError::Unavailable(_))) {
        outcome = attempt().await?;
    }
    let Reply { mut value, diagnostics } =
        outcome.map_err(|error| Stop { reason: Reason::ImportFailed, ..Stop::unavailable(&error, &notes.secrets) })?;
    if value.len() > 1 {
        let problem = Problem::at(ProblemReason::InvalidImportId, IMPORT_FIELD, "it names more than one object");
        return Err(refused(problem));
    }
    Ok(Reply { value: value.pop(), diagnostics })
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
