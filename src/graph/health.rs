//! What an object's status comes to, for a person who looks at many.

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use crate::{
    manifest::Manifest,
    status::{ConditionType, Reason},
};

/// An object that has had no status for this long is not served by any controller.
const PATIENCE: SignedDuration = SignedDuration::from_mins(5);

/// The gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Health {
    Failing,
    AwaitingApproval,
    Missing,
    Waiting,
    Drifted,
    Progressing,
    Paused,
    /// It was not looked at, or may not be.
    Unknown,
    Healthy,
}

impl Health {
    pub fn of(object: &Manifest, now: Timestamp) -> Self {
        use Reason::*;
        let status = object.status();
        let has_errors = status.errors().next().is_some();
        match status.reason() {
            _ if is_neglected(object, now) => Self::Failing,
            _ if !object.is_observed() => Self::Progressing,
            _ if object.awaited_approval(status).is_some_and(|id| object.approvals().any(|it| it == id)) => {
                Self::Progressing
            }
            _ if object.awaited_approval(status).is_some() => Self::AwaitingApproval,
            Some(Paused) => Self::Paused,
            Some(WaitingForDependency | WaitingForReaders | WaitingForSuccessor) if !has_errors => Self::Waiting,
            Some(Planning | Applying | NotYetVisible) if !has_errors => Self::Progressing,
            Some(ChangesPending) if !has_errors => Self::Drifted,
            Some(reason) if reason.is_synced() && !has_errors && status.drift.is_empty() => Self::Healthy,
            Some(reason) if reason.is_synced() && !has_errors => Self::Drifted,
            Some(_) => Self::Failing,
            // A newer controller has a word that this build lacks.
            None => match status.condition(ConditionType::Synced) {
                Some(synced) if synced.is_true() => Self::Healthy,
                _ if has_errors || status.condition(ConditionType::Stalled).is_some() => Self::Failing,
                _ => Self::Progressing,
            },
        }
    }
}

fn is_neglected(object: &Manifest, now: Timestamp) -> bool {
    object.status().conditions.is_empty()
        && object.created_at().is_some_and(|created| now.duration_since(created) > PATIENCE)
}

/// What to do about an object that is failing, if none of its problems has a hint.
pub fn remedy(reason: Option<Reason>) -> &'static str {
    use Reason::*;
    match reason {
        None => "Check that a controller runs, and serves this namespace and these labels.",
        Some(InvalidSpec) => "Correct the manifest.",
        Some(InvalidRecord) => "Restore the record, or remove it and import the object.",
        Some(Conflict) => "Choose another name, observe the object, or delete the other resource.",
        Some(DependencyCycle) => "Remove one of these inputs.",
        Some(ReplacementRequired) => "Undo the edit, ignore the field, or lift the protection.",
        Some(ImportFailed) => "Correct spec.import.",
        Some(ReadFailed) => "Check the credentials and their permissions. It is tried again.",
        Some(NotConverging) => "Make the spec match the object, or list the field in lifecycle.ignoreChanges.",
        Some(CreateOutcomeUnknown) => "Look for the object, and name it in spec.import.",
        Some(ProviderTooOld) => "Run the provider version that wrote the record.",
        Some(ProviderUnavailable) => "Check the Provider, its binary and its config. It is tried again.",
        Some(SecretNotWritten) => "Choose another name for the Secret, or correct the key.",
        Some(_) => "Remove the cause of the error. It is tried again.",
    }
}
