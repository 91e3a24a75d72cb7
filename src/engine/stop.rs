//! How a pass ends.

use super::Next;
use crate::{
    manifest::{ObjectRef, PAUSED_ANNOTATION},
    plugin::{PluginError, Reply},
    schema::Diagnostic,
    status::{Problem, ProblemReason, Reason, Secrets, clipped, diagnostics::Translator},
};

/// A part of a pass, which may end it early.
pub type Step<T> = Result<T, Stop>;

#[derive(Clone, Debug)]
pub struct Stop {
    pub reason: Reason,
    pub message: String,
    pub problems: Vec<Problem>,
    /// The accepted import IDs, after an import has failed.
    pub import_formats: Vec<String>,
    /// The objects that it waits for.
    pub awaited: Vec<ObjectRef>,
    /// Where it does not follow from the reason.
    pub next: Option<Next>,
    /// The record of the request stays as it is, whatever the pass has done to its copy.
    pub discards_changes: bool,
}

impl Stop {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        let (problems, import_formats, awaited) = Default::default();
        Self { reason, message: message.into(), problems, import_formats, awaited, next: None, discards_changes: false }
    }

    pub fn paused() -> Self {
        Self::new(Reason::Paused, format!("Nothing is read, changed or deleted while {PAUSED_ANNOTATION} is \"true\"."))
    }

    /// Takes its message from the first error.
    pub fn failed(reason: Reason, mut problems: Vec<Problem>) -> Self {
        // Providers report in any order, and a status that keeps changing keeps being written.
        problems.sort_by(|a, b| (&a.field, &a.message).cmp(&(&b.field, &b.message)));
        let mut errors = problems.iter().filter(|problem| problem.is_error());
        let first = errors.next().map(|problem| problem.message.clone()).unwrap_or_default();
        let message = match errors.count() {
            0 => first,
            more => format!("{first} (and {more} more)"),
        };
        Self { problems, ..Self::new(reason, message) }
    }

    pub fn problem(reason: Reason, problem: Problem) -> Self {
        Self::failed(reason, vec![problem])
    }

    pub fn waiting(message: impl Into<String>) -> Self {
        Self::new(Reason::WaitingForDependency, message)
    }

    pub fn awaiting<'a>(self, objects: impl IntoIterator<Item = &'a ObjectRef>) -> Self {
        Self { awaited: objects.into_iter().cloned().collect(), ..self }
    }

    pub fn then(self, next: Next) -> Self {
        Self { next: Some(next), ..self }
    }

    pub fn discarding(self) -> Self {
        Self { discards_changes: true, ..self }
    }

    pub fn invalid_spec(reason: ProblemReason, field: impl Into<String>, complaint: impl std::fmt::Display) -> Self {
        Self::problem(Reason::InvalidSpec, Problem::at(reason, field, complaint))
    }

    pub fn invalid_record(complaint: impl Into<String>) -> Self {
        let problem = Problem::error(ProblemReason::InvalidRecord, "", complaint);
        let hint = "The record is left as it is. Remove it with `tfbridge state rm`, and then restore a backup or import the object.";
        Self::problem(Reason::InvalidRecord, problem.hint(hint))
    }

    pub fn unavailable(error: &PluginError, secrets: &Secrets) -> Self {
        let reason = if matches!(error, PluginError::BadReply(_)) {
            ProblemReason::ProviderBug
        } else {
            ProblemReason::ProviderError
        };
        Self::problem(
            Reason::ProviderUnavailable,
            Problem::error(reason, "", clipped(&error.message().scrubbed(secrets), 3000)),
        )
    }

    pub fn into_problems(self) -> Vec<Problem> {
        if self.problems.is_empty() {
            vec![Problem::error(ProblemReason::NotFound, "", self.message)]
        } else {
            self.problems
        }
    }
}

/// Passes if there is no error, and keeps the warnings.
pub fn check(problems: Vec<Problem>, reason: Reason, warnings: &mut Vec<Problem>) -> Step<()> {
    if problems.iter().any(Problem::is_error) {
        return Err(Stop::failed(reason, problems));
    }
    warnings.extend(problems);
    Ok(())
}

/// The value of a provider's reply and its diagnostics as problems.
pub fn translate<T>(reply: Result<Reply<T>, PluginError>, translator: &Translator) -> Step<(T, Vec<Problem>)> {
    let reply = reply.map_err(|error| Stop::unavailable(&error, translator.secrets))?;
    Ok((reply.value, problems_of(&reply.diagnostics, translator)))
}

pub fn problems_of(diagnostics: &[Diagnostic], translator: &Translator) -> Vec<Problem> {
    diagnostics.iter().map(|diagnostic| translator.problem(diagnostic)).collect()
}
