//! The audit entries of a pass.

use super::execute::Change;
use crate::{
    engine::{Done, pass::Pass, record::Record},
    manifest::FIELD_MANAGER,
    status::{
        Action, Cause, PlanSummary,
        audit::{Approval, AuditEntry, AuditResult},
    },
};

impl From<Done> for AuditResult {
    fn from(done: Done) -> Self {
        match done {
            Done::Imported => Self::Imported,
            Done::Created => Self::Created,
            Done::Updated => Self::Updated,
            Done::Deleted => Self::Deleted,
            Done::DeletedOld => Self::DeletedOld,
            Done::Abandoned => Self::Abandoned,
            Done::HandedOver => Self::HandedOver,
        }
    }
}

/// The approval of the instance, unless a person has approved the child itself.
fn approval(pass: &Pass, plan: &PlanSummary, approved: bool) -> Option<Approval> {
    let own = approved.then(|| pass.manifest.approval_of(&plan.id));
    let is_persons = own.as_ref().and_then(|it| it.manager.as_deref()).is_some_and(|name| name != FIELD_MANAGER);
    pass.request.granted.clone().or_else(|| pass.manifest.granted()).filter(|_| !is_persons).or(own)
}

pub fn of_plan(pass: &Pass, plan: &PlanSummary, approved: bool) -> AuditEntry {
    AuditEntry::of_plan(pass.engine.clock.now(), plan, approval(pass, plan, approved))
}

/// For a plan that may go ahead. A step of a replacement that is under way goes back to how that was let through.
pub fn of_step(pass: &Pass, plan: &PlanSummary, approved: bool, record: &mut Record) -> AuditEntry {
    let own = of_plan(pass, plan, approved);
    let goes_on = match plan.action {
        Action::Replace => record.eviction().is_some(),
        // What a person has confirmed in a local run covers both steps.
        Action::Create => record.is_replacing() && (!approved || pass.request.reviewed.is_some()),
        _ => false,
    };
    match record.replacement_entry().filter(|_| goes_on).cloned() {
        // A reader that made way learns only now what changes in it.
        Some(first) if first.plan.is_none() => {
            AuditEntry { action: first.action, cause: first.cause, approval: first.approval, ..own }
        }
        Some(first) => AuditEntry { time: own.time, ..first },
        None => {
            if plan.action == Action::Replace {
                record.note_replacement(own.clone());
            }
            own
        }
    }
}

/// For the deletion of an old object.
pub fn of_old_object(pass: &Pass, record: &Record) -> AuditEntry {
    let action = if pass.is_deleting() { Action::Delete } else { Action::Replace };
    let first = record.replacement_entry().cloned();
    first.unwrap_or(AuditEntry { action, ..AuditEntry::default() }).at(pass.engine.clock.now())
}

/// For a reader that the replacement of a source takes along.
pub fn of_eviction(pass: &Pass, approval: Option<Approval>) -> AuditEntry {
    let entry = AuditEntry::new(pass.engine.clock.now(), Action::Replace, AuditResult::Unknown);
    AuditEntry { cause: Some(Cause::Input), approval, ..entry }
}

/// For what changes who has the object, and calls no provider to change it.
pub fn of_custody(pass: &Pass, done: Done, id: Option<&str>) -> AuditEntry {
    let is_leaving = pass.is_deleting() && done != Done::Imported;
    let action = if is_leaving { Action::Delete } else { Action::None };
    let approval = approval(pass, &PlanSummary::default(), false).filter(|_| is_leaving);
    AuditEntry { approval, ..AuditEntry::new(pass.engine.clock.now(), action, done.into()) }.with_id(id)
}

/// With the ID of the object that the change is made to.
pub(super) fn with_subject(entry: AuditEntry, change: &Change, record: &Record) -> AuditEntry {
    let subject = match change {
        Change::Create { .. } => None,
        Change::DeleteDeposed => record.deposed().last(),
        _ => record.current(),
    };
    entry.with_id(subject.and_then(|object| object.public_id()))
}
