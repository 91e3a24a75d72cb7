//! The `status` of a managed resource or an instance, as the controller writes it and the local runner prints it.

pub mod audit;
mod conditions;
pub mod diagnostics;
mod fit;
mod message;
mod problem;
mod secrets;
mod spellings;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

pub use conditions::{Condition, ConditionType, Readiness, Reason};
pub use message::Message;
pub use problem::{Breach, Problem, ProblemReason, Severity};
pub use secrets::Secrets;

pub const FOR_PROVIDER: &str = "spec.forProvider";
pub const AT_PROVIDER: &str = "status.atProvider";
const MAX_AWAITED: usize = 10;

/// Nothing in a status is secret.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at_provider: Option<Json>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// It goes with Synced, and is cleared whenever that is set.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub waiting_for: Vec<Awaited>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<PlanSummary>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub drift: Vec<Drift>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<Problem>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub import: Option<ImportHelp>,
    /// Of the newest record that was stored. It shows when an older one has been restored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub record_serial: Option<u64>,
    /// The value of the annotation `reconcile-at` when it was last checked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_handled_reconcile_at: Option<String>,
    /// This and the next two are an instance's. A Module has a revision too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outputs: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<Tally>,
}

/// An object that another waits for.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Awaited {
    pub api_version: String,
    pub kind: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tally {
    pub total: usize,
    pub ready: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PlanSummary {
    /// What an approval names. Empty when there is nothing to do.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub id: String,
    pub action: Action,
    pub changes: Vec<Change>,
    /// The readers that a replacement would take with it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub also_replaces: Vec<AlsoReplaced>,
    /// No approval releases it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub refused: bool,
    /// It waits, and an approval of `id` releases it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub awaits_approval: bool,
    /// In an instance's plan: all that an approval covers.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<PlannedResource>,
    /// In an instance's plan: the revision that it would move to, and the outputs that would change with that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub outputs: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PlannedResource {
    /// `Kind/name` for a reader that is no child.
    pub address: String,
    pub action: Action,
    /// `Kind/name`.
    pub object: String,
    pub cause: Cause,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<Change>,
    /// The address whose replacement takes it along.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaced_with: Option<String>,
    /// What else a person should know before approving.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AlsoReplaced {
    pub kind: String,
    pub name: String,
    pub namespace: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Action {
    #[default]
    None,
    Create,
    Update,
    Replace,
    Delete,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Change {
    pub field: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<Json>,
    /// The values are secret, or the parts of them that have a placeholder.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub sensitive: bool,
    /// The new value is known only after apply, or the parts of it that have a placeholder.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unknown: bool,
    pub cause: Cause,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub forces_replacement: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Cause {
    /// The field was edited since the last apply.
    Spec,
    /// Only what its expression reads changed.
    Input,
    /// The remote object changed.
    Remote,
    #[default]
    Provider,
}

/// A field that the spec never set, left as the cloud has it although Terraform would reset it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Drift {
    pub field: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<Json>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub sensitive: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ImportHelp {
    pub formats: Vec<String>,
}

impl Status {
    pub fn errors(&self) -> impl Iterator<Item = &Problem> {
        self.problems.iter().filter(|problem| problem.is_error())
    }

    /// Whether the remote object has left the spec, and the plan that would bring it back is not being applied.
    pub fn has_unrepaired_drift(&self) -> bool {
        let changes = self
            .plan
            .iter()
            .flat_map(|plan| plan.changes.iter().chain(plan.resources.iter().flat_map(|it| &it.changes)));
        let is_drifted =
            self.reason() == Some(Reason::RemoteMissing) || changes.into_iter().any(|it| it.cause == Cause::Remote);
        is_drifted && self.reason() != Some(Reason::Applying)
    }

    /// Call it after [`Self::set_synced`].
    pub fn wait_for(&mut self, objects: impl IntoIterator<Item = impl Into<Awaited>>) {
        let distinct = std::collections::BTreeSet::from_iter(objects.into_iter().map(Into::into));
        self.waiting_for = distinct.into_iter().take(MAX_AWAITED).collect();
    }

    /// Whether its plan waits for a person, be it one that no approval releases.
    pub fn awaits_person(&self) -> bool {
        use Reason::*;
        match self.reason() {
            Some(NotConverging) => self.plan.as_ref().is_some_and(|plan| plan.awaits_approval),
            Some(InvalidRecord) => self.plan.is_some(),
            reason => {
                matches!(reason, Some(ReplacementRequired | ApprovalRequired | RemoteMissing | CreateOutcomeUnknown))
            }
        }
    }

    pub fn action(&self) -> Action {
        self.plan.as_ref().map_or(Action::None, |plan| plan.action)
    }
}

/// Cuts text to at most `limit` bytes, and shows that it was cut.
pub fn clipped(text: &str, limit: usize) -> String {
    const MARK: &str = "…";
    if text.len() <= limit {
        return text.to_owned();
    }
    format!("{}{MARK}", &text[..text.floor_char_boundary(limit.saturating_sub(MARK.len()))])
}
