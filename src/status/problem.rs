//! An error or a warning, at the field that the user wrote.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Eq, Serialize, Deserialize)]
pub struct Problem {
    pub severity: Severity,
    pub reason: ProblemReason,
    /// A path from the root of the manifest, or empty.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub field: String,
    pub message: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub hint: String,
    /// In an instance's status: the child that has the problem.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub address: String,
    #[serde(skip)]
    pub facts: Box<ProblemFacts>,
}

/// A status that was read back has lost its facts, and must still equal the one that was written.
impl PartialEq for Problem {
    fn eq(&self, other: &Self) -> bool {
        let Self { severity, reason, field, message, hint, address, facts: _ } = self;
        (severity, reason, field, message, hint, address)
            == (&other.severity, &other.reason, &other.field, &other.message, &other.hint, &other.address)
    }
}

/// What a problem's wording says, as data, so that nobody has to read the wording. Known only in the process that
/// found the problem.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ProblemFacts {
    /// The field that the message names. A problem that is restated at another field no longer names its own.
    named_field: String,
    message_has_hint: bool,
    involves_secret: bool,
    breach: Option<Breach>,
}

/// How a provider broke the contract of a plan or an apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Breach {
    ObjectNotPlanned,
    WriteOnlyPlanned,
    PlanDiffers,
    ResultDiffers,
}

impl fmt::Display for Breach {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::ObjectNotPlanned => "the plan does not have the configured object",
            Self::WriteOnlyPlanned => "the plan holds a write-only value",
            Self::PlanDiffers => "the planned value is not the configured one",
            Self::ResultDiffers => "the result is not the planned value",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ProblemReason {
    UnknownKind,
    UnknownField,
    MissingField,
    InvalidValue,
    InvalidExpression,
    Conflict,
    InvalidImportId,
    NotFound,
    NotAllowed,
    InvalidRecord,
    ProviderError,
    /// The provider broke the plan and apply contract.
    ProviderBug,
    Deprecated,
    /// Parts of the status are left out.
    TooLarge,
    /// A child of an instance cannot go on, and has no error of its own.
    ChildStalled,
    /// From a newer sidecar.
    #[serde(other)]
    Other,
}

impl Problem {
    /// An error whose message does not name its field.
    pub fn error(reason: ProblemReason, field: impl Into<String>, message: impl Into<String>) -> Self {
        let (field, message) = (field.into(), message.into());
        let (hint, address, facts) = Default::default();
        Self { severity: Severity::Error, reason, field, message, hint, address, facts }
    }

    /// An error whose message starts with its field.
    pub fn at(reason: ProblemReason, field: impl Into<String>, complaint: impl fmt::Display) -> Self {
        let field = field.into();
        let message = format!("{field}: {complaint}");
        Self::naming(reason, field, message)
    }

    /// An error whose message names its field somewhere.
    pub(super) fn naming(reason: ProblemReason, field: String, message: String) -> Self {
        let facts = Box::new(ProblemFacts { named_field: field.clone(), ..ProblemFacts::default() });
        Self { facts, ..Self::error(reason, field, message) }
    }

    pub fn of_breach(field: impl Into<String>, breach: Breach) -> Self {
        let mut problem = Self::at(ProblemReason::ProviderBug, field, breach);
        problem.facts.breach = Some(breach);
        problem
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        (self.hint, self.facts.message_has_hint) = (hint.into(), false);
        self
    }

    pub fn did_you_mean(mut self, suggestion: Option<&str>) -> Self {
        if let Some(name) = suggestion {
            self.message = format!("{}; did you mean {name}?", self.message);
            (self.hint, self.facts.message_has_hint) = (format!("Did you mean {name}?"), true);
        }
        self
    }

    /// A child's problem, as its instance has it. The field is one of the child, so only the message names it.
    pub fn of_child(&self, address: &str) -> Self {
        let message = format!("{address}: {}", self.with_field());
        Self { field: String::new(), message, address: address.to_owned(), ..self.clone() }
    }

    pub fn warning(self) -> Self {
        Self { severity: Severity::Warning, ..self }
    }

    /// Notes that the field's value may be a secret, whatever its schema says.
    pub fn secret_if(mut self, is_secret: bool) -> Self {
        self.facts.involves_secret |= is_secret;
        self
    }

    /// Replaces the message with one that has neither the field nor the hint.
    pub fn reword(&mut self, message: impl Into<String>) {
        self.message = message.into();
        (self.facts.named_field, self.facts.message_has_hint) = (String::new(), false);
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    pub fn involves_secret(&self) -> bool {
        self.facts.involves_secret
    }

    pub fn breach(&self) -> Option<Breach> {
        self.facts.breach
    }

    /// The message, after the field unless it names that by itself.
    pub fn with_field(&self) -> String {
        match self.field.is_empty() || self.field == self.facts.named_field {
            true => self.message.clone(),
            false => format!("{}: {}", self.field, self.message),
        }
    }

    /// The hint, if it adds anything to the message.
    pub fn further_hint(&self) -> Option<&str> {
        (!self.hint.is_empty() && !self.facts.message_has_hint).then_some(&self.hint)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn facts_are_neither_published_nor_compared() {
        let problem = Problem::of_breach("a", Breach::ResultDiffers).secret_if(true);
        let message = "a: the result is not the planned value";
        let published = json!({"severity": "Error", "reason": "ProviderBug", "field": "a", "message": message});
        assert_eq!(json!(problem), published);
        assert_eq!(serde_json::from_value::<Problem>(published).unwrap(), problem);
    }

    #[test]
    fn the_field_and_the_hint_are_said_once() {
        let problem = Problem::at(ProblemReason::UnknownField, "a", "no such field").did_you_mean(Some("b"));
        assert_eq!(
            (problem.with_field().as_str(), problem.further_hint()),
            ("a: no such field; did you mean b?", None)
        );
        let restated = Problem { field: "c".into(), ..problem }.hint("Remove it.");
        assert_eq!(restated.with_field(), "c: a: no such field; did you mean b?");
        assert_eq!(restated.further_hint(), Some("Remove it."));
    }
}
