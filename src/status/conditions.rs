//! Ready and Synced, and the Reconciling and Stalled conditions that follow from them.

use serde::{Deserialize, Serialize};

use super::{Status, clipped};

const MAX_MESSAGE: usize = 4096;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: ConditionType,
    /// "True" or "False".
    pub status: String,
    pub reason: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    #[serde(default)]
    pub last_transition_time: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ConditionType {
    Ready,
    Synced,
    Reconciling,
    Stalled,
}

/// The reason of the Ready condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Readiness {
    Available,
    NotCreated,
    Creating,
    /// Its creation failed partway.
    Tainted,
    Missing,
    /// Its object is another resource's now. The condition holds, or kstatus would wait for it for ever.
    Moved,
    /// Of a provider config: none of its resources can be read.
    Failing,
    Unknown,
}

/// The reason of the Synced condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Reason {
    UpToDate,
    /// Only `validate` gives this: it has not looked at the remote object.
    Valid,
    ChangesPending,
    /// The provider takes long over the first look at a new spec.
    Planning,
    Applying,
    /// The object was created, and no read has found it yet.
    NotYetVisible,
    Deleted,
    /// Another resource has taken its record over.
    Moved,
    InvalidSpec,
    InvalidRecord,
    WaitingForDependency,
    WaitingForReaders,
    /// A deletion waits for a resource that may be this one renamed.
    WaitingForSuccessor,
    /// Another record has the remote object.
    Conflict,
    DependencyCycle,
    ApprovalRequired,
    ReplacementRequired,
    ImportFailed,
    ReadFailed,
    PlanFailed,
    ApplyFailed,
    NotConverging,
    CreateOutcomeUnknown,
    RemoteMissing,
    ProviderTooOld,
    ProviderUnavailable,
    /// The Secret of `writeSecret` could not be written.
    SecretNotWritten,
    Paused,
}

impl Reason {
    pub fn is_synced(self) -> bool {
        matches!(self, Self::UpToDate | Self::Valid | Self::Deleted | Self::Moved)
    }

    /// Whether only a person can help.
    pub fn is_stalled(self) -> bool {
        use Reason::*;
        matches!(
            self,
            InvalidSpec
                | InvalidRecord
                | Conflict
                | DependencyCycle
                | ApprovalRequired
                | ReplacementRequired
                | ImportFailed
                | CreateOutcomeUnknown
                | RemoteMissing
                | ProviderTooOld
        )
    }
}

impl Condition {
    pub fn is_true(&self) -> bool {
        self.status == "True"
    }
}

impl Status {
    pub fn condition(&self, kind: ConditionType) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.kind == kind)
    }

    pub fn is_ready(&self) -> bool {
        self.has_readiness(Readiness::Available)
    }

    fn has_readiness(&self, readiness: Readiness) -> bool {
        self.condition(ConditionType::Ready).is_some_and(|ready| ready.reason == format!("{readiness:?}"))
    }

    /// Whether it speaks of a remote object that exists, may exist or has moved, which only a record can account for.
    pub fn implies_record(&self) -> bool {
        self.id.is_some()
            || self.is_ready()
            || self.has_readiness(Readiness::Tainted)
            || self.has_readiness(Readiness::Moved)
            || (self.has_readiness(Readiness::Unknown) && self.record_serial.is_some())
            || self.reason() == Some(Reason::CreateOutcomeUnknown)
    }

    /// The reason of the Synced condition.
    pub fn reason(&self) -> Option<Reason> {
        serde_json::from_value(self.condition(ConditionType::Synced)?.reason.as_str().into()).ok()
    }

    pub fn set_ready(&mut self, readiness: Readiness, now: &str) {
        let holds = matches!(readiness, Readiness::Available | Readiness::Moved);
        self.set(ConditionType::Ready, holds, format!("{readiness:?}"), "", now);
    }

    /// Sets Synced, and Reconciling or Stalled as they follow from it.
    pub fn set_synced(&mut self, reason: Reason, message: &str, now: &str) {
        let name = format!("{reason:?}");
        self.waiting_for.clear();
        self.set(ConditionType::Synced, reason.is_synced(), name.clone(), message, now);
        let working = !reason.is_synced() && !reason.is_stalled() && reason != Reason::Paused;
        for (kind, present) in [(ConditionType::Reconciling, working), (ConditionType::Stalled, reason.is_stalled())] {
            if present {
                self.set(kind, true, name.clone(), message, now);
            } else {
                self.conditions.retain(|condition| condition.kind != kind);
            }
        }
    }

    /// The transition time moves only when the truth value does, so that a quiet object's status stays equal.
    fn set(&mut self, kind: ConditionType, holds: bool, reason: String, message: &str, now: &str) {
        let since =
            self.condition(kind).filter(|old| old.is_true() == holds).map_or(now, |old| &old.last_transition_time);
        let condition = Condition {
            kind,
            status: if holds { "True" } else { "False" }.to_owned(),
            reason,
            message: clipped(message, MAX_MESSAGE),
            last_transition_time: since.to_owned(),
            observed_generation: self.observed_generation,
        };
        match self.conditions.iter_mut().find(|old| old.kind == kind) {
            Some(old) => *old = condition,
            None => self.conditions.push(condition),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kinds(status: &Status) -> Vec<ConditionType> {
        status.conditions.iter().map(|condition| condition.kind).collect()
    }

    /// kstatus goes by Reconciling and Stalled, and without those by Ready.
    #[test]
    fn every_reason_has_the_conditions_that_the_docs_promise_to_kstatus() {
        let page = include_str!("../../docs/reference/status.md");
        let table = page.split_once("\n### Synced\n").unwrap().1.split("\n#").next().unwrap();
        let rows = Vec::from_iter(table.lines().filter_map(|line| line.strip_prefix("| `")?.split_once("` | ")));
        assert_eq!(rows.len(), Reason::Paused as usize + 1, "a reason has no row");
        for (name, rest) in rows {
            let mut status = Status::default();
            status.set_synced(serde_json::from_value(name.into()).unwrap(), "", "");
            let expected = match rest.split(" |").next() {
                Some("InProgress") => Some(ConditionType::Reconciling),
                Some("Failed") => Some(ConditionType::Stalled),
                _ => None,
            };
            assert_eq!(kinds(&status).get(1).copied(), expected, "{name}");
        }
    }

    #[test]
    fn reconciling_and_stalled_follow_the_reason() {
        let mut status = Status::default();
        status.set_synced(Reason::Applying, "", "t1");
        assert_eq!(kinds(&status), [ConditionType::Synced, ConditionType::Reconciling]);
        status.set_synced(Reason::ReplacementRequired, "", "t2");
        assert_eq!(kinds(&status), [ConditionType::Synced, ConditionType::Stalled]);
        assert_eq!(status.conditions[0].last_transition_time, "t1");
        status.set_synced(Reason::UpToDate, "", "t3");
        assert_eq!((kinds(&status), status.reason()), (vec![ConditionType::Synced], Some(Reason::UpToDate)));
        assert_eq!(status.conditions[0].last_transition_time, "t3");
    }
}
