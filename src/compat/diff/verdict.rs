//! What an upgrade does to one object, from its statuses under the old and the new version.

use serde::Serialize;

use crate::status::{Action, Change, ConditionType, Problem, Reason, Status};

/// From best to worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Verdict {
    Unchanged,
    /// A record that the new version can still delete.
    WithoutManifest,
    AlreadyPending,
    AlreadyInvalid,
    Updated,
    #[default]
    Unjudged,
    Invalid,
    Replaced,
}

impl Verdict {
    pub const ALL: [Self; 8] = [
        Self::Replaced,
        Self::Invalid,
        Self::Unjudged,
        Self::Updated,
        Self::AlreadyInvalid,
        Self::AlreadyPending,
        Self::WithoutManifest,
        Self::Unchanged,
    ];

    pub fn fails(self) -> bool {
        self >= Self::Unjudged
    }

    pub fn phrase(self) -> &'static str {
        match self {
            Self::Unchanged => "unchanged",
            Self::WithoutManifest => "without a manifest",
            Self::AlreadyPending => "already pending",
            Self::AlreadyInvalid => "already invalid",
            Self::Updated => "updated",
            Self::Unjudged => "unjudged",
            Self::Invalid => "invalid",
            Self::Replaced => "replaced",
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Managed,
    /// Its plan is never carried out.
    Observed,
    /// A record without a manifest, whose deletion was planned.
    Leftover,
}

/// Values and messages come from the new version alone: the old one may not know that a field is secret.
#[derive(Debug, Default, Serialize)]
pub struct Judgement {
    pub verdict: Verdict,
    pub before: Brief,
    pub after: Brief,
    /// Those that the upgrade brings.
    pub changes: Vec<Change>,
    /// The fields that the old version would change too.
    pub pending: Vec<String>,
    /// Those that the upgrade brings, or else the errors that were there before.
    pub problems: Vec<Problem>,
    /// Why there is no plan, if no problem says so.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
}

#[derive(Debug, Default, Serialize)]
pub struct Brief {
    pub reason: Option<Reason>,
    /// Absent if there is no plan.
    pub action: Option<Action>,
}

#[derive(Clone, Copy, PartialEq)]
enum PlanResult {
    Planned(Action),
    /// It would be the same on any day.
    Refused,
    /// The provider said no, perhaps because of its cloud.
    Failed,
    Unknown,
}

fn standing(status: &Status) -> PlanResult {
    use Reason::*;
    match status.reason() {
        Some(Valid | Deleted | UpToDate) => PlanResult::Planned(status.action()),
        Some(
            ChangesPending | ApprovalRequired | ReplacementRequired | NotConverging | RemoteMissing | WaitingForReaders,
        ) if status.plan.is_some() => PlanResult::Planned(status.action()),
        Some(InvalidSpec | DependencyCycle | ProviderTooOld | SecretNotWritten | RemoteMissing) => PlanResult::Refused,
        Some(PlanFailed | ImportFailed) => PlanResult::Failed,
        _ => PlanResult::Unknown,
    }
}

/// An object that could not be planned may still be known to be invalid.
pub fn telling(planned: &Status, validated: &Status) -> Status {
    if standing(planned) != PlanResult::Unknown || standing(validated) != PlanResult::Refused {
        return planned.clone();
    }
    // Validation reads no record, so only the plan knows that the object exists.
    let conditions = [planned.condition(ConditionType::Ready), validated.condition(ConditionType::Synced)];
    Status { conditions: conditions.into_iter().flatten().cloned().collect(), ..validated.clone() }
}

pub fn judge(old: &Status, new: &Status, role: Role) -> Judgement {
    let is_new = |problem: &&Problem| !old.problems.iter().any(|known| is_same(known, problem));
    let (changes, pending) = sort_changes(old, new);
    let verdict = match (standing(old), standing(new)) {
        (PlanResult::Refused, PlanResult::Refused)
            if old.reason() == new.reason() && !new.errors().any(|it| is_new(&it)) =>
        {
            Verdict::AlreadyInvalid
        }
        (_, PlanResult::Refused) | (PlanResult::Planned(_), PlanResult::Failed) => Verdict::Invalid,
        (_, PlanResult::Failed | PlanResult::Unknown) => Verdict::Unjudged,
        _ if role == Role::Leftover => Verdict::WithoutManifest,
        (before, PlanResult::Planned(action)) => match of_plan(before, action, &changes, old) {
            Verdict::Replaced if role == Role::Observed => Verdict::Updated,
            verdict => verdict,
        },
    };
    let shows_all = matches!(verdict, Verdict::AlreadyInvalid | Verdict::Unjudged);
    let problems = Vec::from_iter(new.problems.iter().filter(|it| is_new(it) || shows_all && it.is_error()).cloned());
    let (before, after) = (brief(old), brief(new));
    let is_unexplained = after.action.is_none() && !problems.iter().any(Problem::is_error);
    let message = match new.condition(ConditionType::Synced) {
        Some(synced) if is_unexplained => synced.message.clone(),
        _ => String::new(),
    };
    let changes = if matches!(verdict, Verdict::Updated | Verdict::Replaced) { changes } else { Vec::new() };
    Judgement { verdict, before, after, changes, pending, problems, message }
}

fn of_plan(before: PlanResult, action: Action, brought: &[Change], old: &Status) -> Verdict {
    let is_pending = before == PlanResult::Planned(action);
    match action {
        Action::None => Verdict::Unchanged,
        // The new version takes for gone what the old one finds.
        Action::Create if !is_pending && (matches!(before, PlanResult::Planned(_)) || old.is_ready()) => {
            Verdict::Replaced
        }
        Action::Create | Action::Delete => Verdict::AlreadyPending,
        Action::Replace if !is_pending || !brought.is_empty() => Verdict::Replaced,
        Action::Update if !brought.is_empty() || !is_pending && before != PlanResult::Planned(Action::Replace) => {
            Verdict::Updated
        }
        Action::Replace | Action::Update => Verdict::AlreadyPending,
    }
}

/// The changes that the upgrade brings, and the fields of those that were pending. Of a replacement, only its causes.
fn sort_changes(old: &Status, new: &Status) -> (Vec<Change>, Vec<String>) {
    let known = || old.plan.iter().flat_map(|plan| &plan.changes);
    let counts = |change: &&Change| match new.action() {
        Action::Update => true,
        Action::Replace => change.forces_replacement,
        _ => false,
    };
    let is_pending = |change: &&Change| known().any(|it| explains(it, change));
    let guarded = |change: &Change| {
        if known().any(|it| it.sensitive && overlap(it, change)) {
            return Change { before: None, after: None, sensitive: true, ..change.clone() };
        }
        change.clone()
    };
    let (pending, brought): (Vec<_>, Vec<_>) =
        new.plan.iter().flat_map(|plan| &plan.changes).filter(counts).partition(is_pending);
    (brought.into_iter().map(guarded).collect(), pending.into_iter().map(|it| it.field.clone()).collect())
}

fn explains(old: &Change, new: &Change) -> bool {
    let same_value = old.field == new.field && (old.sensitive || new.sensitive || old.after == new.after);
    // The plugin SDK makes a whole map unknown for one unknown entry, and the framework only the entry.
    let same_unknown = old.unknown && new.unknown && overlap(old, new);
    (same_value || same_unknown) && (old.forces_replacement || !new.forces_replacement)
}

fn overlap(a: &Change, b: &Change) -> bool {
    let is_within = |inner: &str, outer: &str| {
        inner.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
    };
    is_within(&a.field, &b.field) || is_within(&b.field, &a.field)
}

/// Versions word the same complaint differently.
fn is_same(a: &Problem, b: &Problem) -> bool {
    (a.severity, a.reason, &a.field) == (b.severity, b.reason, &b.field)
        && (!a.field.is_empty() || a.message == b.message)
}

fn brief(status: &Status) -> Brief {
    let is_planned = matches!(standing(status), PlanResult::Planned(_));
    Brief { reason: status.reason(), action: is_planned.then(|| status.action()) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{Action::*, Reason::*, Verdict::*, *};
    use crate::status::{PlanSummary, ProblemReason};

    fn stopped(reason: Reason, fields: &[&str]) -> Status {
        let problems = fields.iter().map(|field| Problem::at(ProblemReason::InvalidValue, *field, "bad")).collect();
        let mut status = Status { problems, ..Status::default() };
        status.set_synced(reason, "why", "");
        status
    }

    /// A field that ends in `!` forces a replacement, and one with `?` is unknown.
    fn plan(action: Action, fields: &[&str]) -> Status {
        let change = |field: &&str| Change {
            field: field.replace(['!', '?'], ""),
            unknown: field.contains('?'),
            after: Some(json!("value")),
            forces_replacement: field.ends_with('!'),
            ..Change::default()
        };
        let plan = PlanSummary { action, changes: fields.iter().map(change).collect(), ..PlanSummary::default() };
        Status { plan: Some(plan), ..stopped(if action == None { UpToDate } else { ChangesPending }, &[]) }
    }

    #[test]
    fn only_what_the_upgrade_brings_is_blamed_on_it() {
        let quiet = || plan(None, &[]);
        for (old, new, verdict, fields) in [
            (quiet(), quiet(), Unchanged, ""),
            (plan(Update, &["a"]), quiet(), Unchanged, ""),
            (stopped(InvalidSpec, &["a"]), quiet(), Unchanged, ""),
            (quiet(), plan(Update, &["a"]), Updated, "a"),
            (quiet(), plan(Update, &[]), Updated, ""),
            (plan(Update, &["a"]), plan(Update, &["a"]), AlreadyPending, ""),
            (plan(Update, &["a"]), plan(Update, &["a", "b"]), Updated, "b"),
            (plan(Replace, &["a!"]), plan(Update, &["a"]), AlreadyPending, ""),
            (quiet(), plan(Replace, &["a!", "b"]), Replaced, "a"),
            (plan(Update, &["a"]), plan(Replace, &["a!"]), Replaced, "a"),
            (plan(Replace, &["a!"]), plan(Replace, &["a!", "b"]), AlreadyPending, ""),
            (plan(Replace, &["a!"]), plan(Replace, &["a!", "b!"]), Replaced, "b"),
            (stopped(ReadFailed, &[""]), plan(Replace, &["a!"]), Replaced, "a"),
            (plan(Replace, &["a?!"]), plan(Replace, &["a.b?!"]), AlreadyPending, ""),
            (plan(Replace, &["a?!"]), plan(Replace, &["ab?!"]), Replaced, "ab"),
            (plan(Create, &["a"]), plan(Create, &["a", "b"]), AlreadyPending, ""),
            (stopped(InvalidSpec, &["a"]), plan(Create, &["a"]), AlreadyPending, ""),
            (quiet(), plan(Create, &["a"]), Replaced, ""),
            (quiet(), stopped(InvalidSpec, &["a"]), Invalid, "a"),
            (quiet(), stopped(ProviderTooOld, &[]), Invalid, ""),
            (quiet(), stopped(PlanFailed, &["a"]), Invalid, "a"),
            (stopped(InvalidSpec, &["a"]), stopped(InvalidSpec, &["a"]), AlreadyInvalid, "a"),
            (stopped(InvalidSpec, &["a"]), stopped(InvalidSpec, &["a", "b"]), Invalid, "b"),
            (stopped(PlanFailed, &["a"]), stopped(PlanFailed, &["a"]), Unjudged, "a"),
        ] {
            let found = judge(&old, &new, Role::Managed);
            let named = found.changes.iter().map(|it| &*it.field).chain(found.problems.iter().map(|it| &*it.field));
            assert_eq!((found.verdict, &*Vec::from_iter(named).join(" ")), (verdict, fields), "{old:?} to {new:?}");
        }
    }

    #[test]
    fn without_a_plan_nothing_passes_for_unchanged() {
        let reasons = [ReadFailed, ProviderUnavailable, WaitingForDependency, Paused, Applying, InvalidRecord];
        for new in reasons.map(|reason| stopped(reason, &[])).into_iter().chain([Status::default()]) {
            for (old, role) in [(&new, Role::Managed), (&plan(None, &[]), Role::Observed), (&new, Role::Leftover)] {
                assert_eq!(judge(old, &new, role).verdict, Unjudged, "{new:?}");
            }
        }
    }

    #[test]
    fn an_observed_object_is_never_replaced() {
        assert_eq!(judge(&plan(None, &[]), &plan(Replace, &["a!"]), Role::Observed).verdict, Updated);
    }

    #[test]
    fn a_value_that_either_version_hides_is_hidden() {
        let mut old = plan(Update, &["a.b"]);
        old.plan.as_mut().unwrap().changes[0].sensitive = true;
        let found = judge(&old, &plan(Replace, &["a!"]), Role::Managed);
        assert!(found.changes[0].sensitive && !json!(found).to_string().contains("value"));
    }
}
