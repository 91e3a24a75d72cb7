//! What was done to an object, why, and on whose word. Records store these types, and nothing in them is secret.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::{AT_PROVIDER, Action, Cause, Change, PlanSummary, clipped};

/// How many entries a record keeps.
pub const MAX_ENTRIES: usize = 20;
/// For the lists of one entry, since a record has to fit in a Secret.
const MAX_LISTED_BYTES: usize = 3 << 10;
const MAX_VALUE_BYTES: usize = 256;
const TOO_LONG: &str = "(too long to keep)";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AuditEntry {
    /// When it began. The width is fixed, so the texts sort as the times do.
    pub time: String,
    /// That of the plan. Both steps of a replacement say `Replace`.
    pub action: Action,
    pub result: AuditResult,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<Approval>,
    /// Of the remote object.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// The child that an instance's entry is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
    /// The resource whose record was taken over.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<Change>,
    /// What the approval of an instance covered.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<Covered>,
    /// How many changes and resources did not fit.
    #[serde(skip_serializing_if = "is_zero")]
    pub omitted: usize,
    /// How often the same failure came right before this one.
    #[serde(skip_serializing_if = "is_zero")]
    pub repeats: usize,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum AuditResult {
    Imported,
    Created,
    Updated,
    Deleted,
    DeletedOld,
    Abandoned,
    HandedOver,
    MovedFrom,
    Failed,
    /// This and the next two are an instance's.
    Approved,
    Revised,
    Removed,
    /// The provider's answer was lost, or a newer sidecar has another word.
    #[default]
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Approval {
    /// The id that was approved.
    pub plan: String,
    /// The field manager that set the annotation. Only a cluster has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub manager: Option<String>,
    /// `Kind/name`, if it was given on an instance or on a source, and not on the object itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Covered {
    pub address: String,
    pub action: Action,
}

fn size(value: &impl Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |bytes| bytes.len())
}

/// Of the fields that force a replacement, if any do. An edit counts before an input, and that before drift.
fn main_cause(plan: &PlanSummary) -> Option<Cause> {
    let is_forced = plan.changes.iter().any(|change| change.forces_replacement);
    let has = |cause: &Cause| plan.changes.iter().any(|it| it.cause == *cause && (it.forces_replacement || !is_forced));
    match ([Cause::Spec, Cause::Input, Cause::Remote].into_iter().find(has), plan.action) {
        (Some(cause), _) => Some(cause),
        (None, Action::None) => None,
        (None, Action::Create | Action::Delete) => Some(Cause::Spec),
        (None, Action::Update | Action::Replace) => Some(Cause::Provider),
    }
}

fn shortened(change: &Change) -> Change {
    let short = |value: &Option<Json>| {
        value.as_ref().map(|it| if size(it) > MAX_VALUE_BYTES { TOO_LONG.into() } else { it.clone() })
    };
    Change { field: change.field.clone(), before: short(&change.before), after: short(&change.after), ..*change }
}

impl AuditEntry {
    pub fn new(now: Timestamp, action: Action, result: AuditResult) -> Self {
        Self { action, result, ..Self::default() }.at(now)
    }

    pub fn of_move(now: Timestamp, from: String) -> Self {
        Self { from: Some(from), ..Self::new(now, Action::None, AuditResult::MovedFrom) }
    }

    pub fn at(self, now: Timestamp) -> Self {
        Self { time: format!("{now:.3}"), ..self }
    }

    /// With no result yet.
    pub fn of_plan(now: Timestamp, plan: &PlanSummary, approval: Option<Approval>) -> Self {
        // That the provider will fill an attribute in says nothing afterwards.
        let is_told = |it: &&Change| it.forces_replacement || !(it.unknown && it.field.starts_with(AT_PROVIDER));
        let mut changes = Vec::from_iter(plan.changes.iter().filter(is_told).map(shortened));
        changes.sort_by_key(|change| (!change.forces_replacement, change.cause == Cause::Provider));
        let covered = plan.resources.iter().map(|it| Covered { address: it.address.clone(), action: it.action });
        let mut resources = Vec::from_iter(covered);
        resources.sort_by_key(|it| !matches!(it.action, Action::Replace | Action::Delete));
        let (all, mut used) = (changes.len() + resources.len(), 0);
        let mut fits = |bytes| {
            used += bytes;
            used <= MAX_LISTED_BYTES
        };
        changes.retain(|it| fits(size(it)));
        resources.retain(|it| fits(size(it)));
        Self {
            cause: main_cause(plan),
            plan: Some(plan.id.clone()).filter(|id| !id.is_empty()),
            omitted: all - changes.len() - resources.len(),
            approval,
            changes,
            resources,
            ..Self::new(now, plan.action, AuditResult::Unknown)
        }
    }

    pub fn with_id(self, id: Option<&str>) -> Self {
        Self { id: id.map(|id| clipped(id, MAX_VALUE_BYTES)), ..self }
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.result, AuditResult::Failed | AuditResult::Unknown)
    }

    /// Adds itself. The retries of one failure share an entry, or they would push all else out.
    pub fn append_to(mut self, history: &mut Vec<Self>) {
        let is_same = |last: &mut Self| {
            self.has_failed()
                && (last.result, last.action, &last.changes, &last.approval)
                    == (self.result, self.action, &self.changes, &self.approval)
        };
        self.repeats = history.pop_if(is_same).map_or(0, |last| last.repeats + 1);
        history.push(self);
        history.drain(..history.len().saturating_sub(MAX_ENTRIES));
    }

    /// The action, the cause, the plan and the approval, as far as it has them.
    pub fn grounds(&self) -> Vec<String> {
        let action = (self.action != Action::None).then(|| format!("action {:?}", self.action));
        let cause = self.cause.map(|cause| format!("cause {cause:?}"));
        let plan = self.plan.as_ref().map(|id| format!("plan {id}"));
        [action, cause, plan, self.approval.as_ref().map(Approval::to_string)].into_iter().flatten().collect()
    }
}

impl Approval {
    /// As another object's history tells of it.
    pub fn given_on(self, object: &impl fmt::Display) -> Self {
        Self { object: self.object.or_else(|| Some(object.to_string())), ..self }
    }
}

impl fmt::Display for Approval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("approved")?;
        self.manager.iter().try_for_each(|manager| write!(f, " by {manager}"))?;
        self.object.iter().try_for_each(|object| write!(f, " on {object} as plan {}", self.plan))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn change(field: &str, cause: Cause, forces_replacement: bool) -> Change {
        Change { field: field.into(), cause, forces_replacement, ..Change::default() }
    }

    fn entry(action: Action, changes: Vec<Change>) -> AuditEntry {
        AuditEntry::of_plan(Timestamp::UNIX_EPOCH, &PlanSummary { action, changes, ..PlanSummary::default() }, None)
    }

    #[test]
    fn the_cause_is_that_of_the_fields_that_decide() {
        use Cause::*;
        for (action, changes, expected) in [
            (Action::Update, vec![(Provider, false), (Remote, false)], Remote),
            (Action::Update, vec![(Remote, false), (Spec, false)], Spec),
            (Action::Replace, vec![(Spec, false), (Input, true)], Input),
            (Action::Replace, vec![(Spec, false), (Provider, true)], Provider),
            (Action::Delete, vec![], Spec),
        ] {
            let changes = changes.into_iter().map(|(cause, forces)| change("a", cause, forces)).collect();
            assert_eq!(entry(action, changes).cause, Some(expected));
        }
    }

    #[test]
    fn an_entry_stays_small_and_keeps_what_forced_a_replacement() {
        let large = Change { after: Some("x".repeat(9000).into()), ..change("large", Cause::Spec, false) };
        let entry = entry(Action::Replace, [vec![large; 500], vec![change("zone", Cause::Spec, true)]].concat());
        assert!(size(&entry) < 4 << 10);
        assert_eq!((entry.changes[0].field.as_str(), &entry.changes[1].after), ("zone", &Some(TOO_LONG.into())));
        assert_eq!(entry.changes.len() + entry.omitted, 501);
    }

    #[test]
    fn retries_share_an_entry_and_the_oldest_go() {
        let mut history = Vec::new();
        for result in [[AuditResult::Updated; 30], [AuditResult::Failed; 30]].concat() {
            AuditEntry::new(Timestamp::UNIX_EPOCH, Action::Update, result).append_to(&mut history);
        }
        assert_eq!((history.len(), history[18].repeats, history[19].repeats), (MAX_ENTRIES, 0, 29));
        assert_eq!(history[0].time, "1970-01-01T00:00:00.000Z");
    }
}
