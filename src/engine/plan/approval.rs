//! A plan's id, and whether the plan is allowed and due.

use std::time::Duration;

use serde_json::json;

use crate::{
    engine::{
        Next,
        pass::Pass,
        record::{ConvergenceAttempts, OperationState, Record, ReplacementState},
        resolve::{desired::DesiredConfig, target::Target},
        stop::{Step, Stop},
    },
    graph::Impact,
    manifest::{Coordinates, ObjectRef},
    plan::{
        changes::{AppliedConfig, Causes, Difference},
        gate::{self, Facts},
        id::plan_id,
        triggers::Fired,
    },
    schema::Block,
    status::{AT_PROVIDER, Action, AlsoReplaced, Cause, Change, PlanSummary, Problem, ProblemReason, Reason},
    value::{Path, Value},
};

/// What a plan consists of.
pub struct Plan<'a> {
    pub block: &'a Block,
    pub action: Action,
    pub changes: &'a [Difference],
    /// Absent for a deletion.
    pub desired: Option<&'a DesiredConfig>,
    /// A view of the provider config.
    pub settings: &'a Value,
}

/// The plan as a status shows it, with its id.
pub fn summarise(
    pass: &Pass,
    record: &Record,
    Plan { block, action, changes, desired, settings }: Plan,
) -> PlanSummary {
    if action == Action::None && !record.create_is_lost() {
        return PlanSummary::default();
    }
    let config = desired.map_or(&Value::Null, |desired| &desired.view);
    let proposed = changes.iter().filter(|change| !block.is_computed_only(&change.path));
    let proposed = Vec::from_iter(proposed.map(|it| json!([it.path, it.after.reveal(), it.forces_replacement])));
    // A plan for a new object makes up a record with a random key, and drops it. An id keyed with that would differ on
    // every plan, so until something is applied the caller's key serves.
    let key =
        if record.last_applied().config.is_null() { &pass.request.digest_key[..] } else { record.key().as_bytes() };
    // A resource that is restored from a backup has a new uid, and so revives no approval.
    let life = json!([pass.manifest.metadata.uid, record.current().map(|object| &object.view["id"])]);
    let (approvals_used, restored) = record.approval_epoch();
    let mut facts = json!([pass.id(), life, action, approvals_used, config.reveal(), proposed, settings.public()]);
    let readers = if action == Action::Replace { listed_readers(pass, record) } else { Vec::new() };
    let is_for_deposed = action == Action::Delete && !pass.is_deleting();
    // Left out where there is none of them, so that an id in Git keeps naming its plan.
    if restored.is_some() || !readers.is_empty() || is_for_deposed {
        let order = (!readers.is_empty()).then_some(pass.lifecycle.replace_order);
        facts = json!([facts, restored, readers, order, is_for_deposed]);
    }
    // A resource that is removed and written again counts its approvals from zero, and locally it has no uid.
    if let OperationState::CreateLost { intent, .. } = record.operation() {
        facts = json!([facts, intent.operation]);
    }
    let fired = fired(record, action, desired);
    if !fired.is_empty() {
        facts = json!([facts, Vec::from_iter(fired.iter().map(Fired::facts))]);
    }
    let has_secret = config.has_secret()
        || fired.iter().any(|it| it.after.has_secret())
        || changes.iter().any(|it| it.after.has_secret() && it.after.is_known());
    let shown = |reader: ObjectRef| {
        let Coordinates { kind, name, namespace, .. } = Coordinates::clone(&reader);
        AlsoReplaced { kind, name, namespace }
    };
    PlanSummary {
        id: plan_id(key, &facts, has_secret),
        action,
        changes: with_causes(record, block, action, changes, desired),
        also_replaces: readers.into_iter().map(shown).collect(),
        ..PlanSummary::default()
    }
}

pub fn summarise_deletion(pass: &Pass, record: &Record, target: &Target) -> PlanSummary {
    let (block, settings) = (&Block::default(), target.settings());
    summarise(pass, record, Plan { block, action: Action::Delete, changes: &[], desired: None, settings })
}

/// Those that a replacement takes with it, or is already deleting.
fn listed_readers(pass: &Pass, record: &Record) -> Vec<ObjectRef> {
    let affected = pass.request.affected_readers.iter().filter(|reader| reader.impact != Impact::Leaving);
    let evicted = record.eviction().map(|eviction| eviction.readers.clone());
    let mut readers = evicted.unwrap_or_else(|| affected.map(|reader| reader.object.clone()).collect());
    readers.sort();
    readers
}

pub fn with_causes(
    record: &Record,
    block: &Block,
    action: Action,
    changes: &[Difference],
    desired: Option<&DesiredConfig>,
) -> Vec<Change> {
    let (nothing, everything) = (AppliedConfig::default(), [Path::default()]);
    let (last, remote) = match (action, record.current()) {
        (Action::Create, None) => (&nothing, &[][..]),
        (Action::Create, Some(_)) => (record.last_applied(), &everything[..]),
        _ => (record.last_applied(), record.remote_changes()),
    };
    let causes = Causes::new(last, desired.map_or(last, |desired| &desired.applied), remote);
    let show = |change: &Difference| match change.show(block, &causes) {
        // Only the provider sets it, as when it finds a certificate due for renewal.
        shown if shown.forces_replacement && shown.field.starts_with(AT_PROVIDER) => {
            Change { cause: Cause::Provider, ..shown }
        }
        shown => shown,
    };
    fired(record, action, desired).iter().map(Fired::show).chain(changes.iter().map(show)).collect()
}

fn fired<'a>(record: &'a Record, action: Action, desired: Option<&'a DesiredConfig>) -> Vec<Fired<'a>> {
    desired.filter(|_| action == Action::Replace).map(|desired| desired.fired(record)).unwrap_or_default()
}

pub fn facts<'a>(pass: &Pass<'a>, record: &Record, target: &Target) -> Facts<'a> {
    let current = record.current();
    Facts {
        vanished: current.is_some_and(|object| object.missing),
        config_changed: current.is_some_and(|object| object.missing && target.may_have_left(object, record.key())),
        adopted: current.is_some_and(|object| object.adopted),
        tainted: current.is_some_and(|object| object.tainted),
        // The approval covered the spec that the old object was deleted for, and no other.
        replacing: match record.replacement() {
            ReplacementState::OldDeleted => record.attempts().is_some(),
            ReplacementState::Evicted { spec } => *spec == record.digest(pass.manifest.raw_spec()),
            ReplacementState::None | ReplacementState::Evicting(_) => false,
        },
        affected_readers: &pass.request.affected_readers,
        ..Facts::default()
    }
}

/// Stops unless the plan may go ahead, and then marks it as waiting or refused. Returns whether it was approved.
pub fn check_gate(pass: &Pass, record: &Record, plan: &mut PlanSummary, facts: Facts) -> Step<bool> {
    let removal_command = &if facts.tainted { pass.removal_command() } else { String::new() };
    let (approved, is_child) = (pass.is_approved(plan), pass.manifest.is_child());
    let facts = Facts { approved, create_lost: record.create_is_lost(), removal_command, is_child, ..facts };
    let Some(blocked) = gate::check(plan, &pass.lifecycle, facts) else { return Ok(facts.approved) };
    plan.awaits_approval = blocked.approval.is_some();
    plan.refused = plan.action == Action::Replace && blocked.reason.is_stalled() && !plan.awaits_approval;
    let command = blocked.approval.map(|lead| format!(" {lead}: {}", pass.approval_command(&plan.id)));
    let (reason, why) = match (blocked.reason, failed_attempts(pass, record)) {
        (Reason::ReplacementRequired, Some(ConvergenceAttempts { replaced: true, .. })) => {
            (Reason::NotConverging, format!("The same change came back after a replacement. {}", blocked.why))
        }
        (Reason::ApprovalRequired, Some(_)) => (Reason::NotConverging, what_came_back(plan)),
        _ => (blocked.reason, blocked.why),
    };
    let mut stop = Stop::new(reason, why + &command.unwrap_or_default());
    if let OperationState::CreateLost { failure: Some(failure), .. } = record.operation() {
        stop.problems.push(Problem::error(ProblemReason::ProviderError, "", failure).warning());
    }
    Err(stop)
}

/// The applies that should have left nothing to do.
fn failed_attempts<'a>(pass: &Pass, record: &'a Record) -> Option<&'a ConvergenceAttempts> {
    if record.is_replacing() || pass.is_deleting() { None } else { record.attempts().as_ref() }
}

/// Stops a change that is allowed but not due: in a plan, beyond what a person saw, or too soon after the same one.
pub fn check_timing(pass: &Pass, record: &Record, plan: &PlanSummary, approved: bool) -> Step<()> {
    let is_wanted = pass.may_act() && pass.request.reviewed.as_ref().is_none_or(|seen| seen.covers(plan));
    match failed_attempts(pass, record) {
        _ if plan.action == Action::None => Ok(()),
        None if is_wanted => Ok(()),
        None => {
            let unseen = if pass.may_act() { " It was not in the plan that was shown: apply again." } else { "" };
            Err(Stop::new(Reason::ChangesPending, format!("The plan is: {:?}.{unseen}", plan.action)))
        }
        Some(attempts) => {
            let elapsed = Duration::from_secs(pass.now().abs_diff(attempts.time));
            let remaining = gate::back_off(attempts.applies).saturating_sub(elapsed);
            if is_wanted && (approved || pass.request.retry_now || remaining.is_zero()) {
                return Ok(());
            }
            let next = Next::Wait(remaining.max(Duration::from_secs(1)));
            Err(Stop::new(Reason::NotConverging, what_came_back(plan)).then(next))
        }
    }
}

fn what_came_back(plan: &PlanSummary) -> String {
    match plan.action {
        Action::Create => "The object was gone again right after it was applied.".to_owned(),
        _ => format!(
            "After the apply, the provider still plans a change to {}. Make the spec match the object, or use lifecycle.ignoreChanges.",
            gate::fields(plan)
        ),
    }
}
