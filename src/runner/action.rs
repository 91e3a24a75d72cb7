//! What a plan or an apply comes to, for one resource and for all.

use std::collections::BTreeMap;

use super::{Goal, Unit};
use crate::{
    engine::Done,
    manifest::Mode,
    status::{Action, Reason},
};

/// In the order of the summary line.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum PlannedAction {
    Import,
    Create,
    Update,
    Replace,
    Delete,
    DeleteOld,
    Forget,
    Move,
    Resume,
    Differs,
    Deferred,
    Busy,
    Paused,
    Unchanged,
    Failed,
}

impl PlannedAction {
    pub fn of(unit: &Unit) -> Self {
        let (awaits_person, status) = (unit.awaits_person(), unit.status());
        let is_approvable = unit.awaited_approval().is_some();
        let state = unit.state();
        let can_go_on = |reason: Reason| {
            reason.is_synced() || matches!(reason, Reason::ChangesPending | Reason::Applying | Reason::NotConverging)
        };
        match (status.reason(), status.action()) {
            _ if status.errors().next().is_some() && !awaits_person => Self::Failed,
            _ if state.busy => Self::Busy,
            (Some(Reason::Paused), _) => Self::Paused,
            (_, Action::None) if state.deferred => Self::Deferred,
            (reason, _) if !reason.is_some_and(can_go_on) && !awaits_person && !state.deferred => Self::Failed,
            _ if unit.goal == Goal::Delete && state.record.is_none() => Self::Unchanged,
            _ if unit.goal == Goal::Delete && (state.hands_over || unit.lifecycle().spares_remote()) => Self::Forget,
            _ if unit.goal == Goal::Delete => Self::Delete,
            (_, action) if action != Action::None && unit.lifecycle().mode == Mode::Observe => Self::Differs,
            (_, Action::Create) => Self::Create,
            (_, Action::Update) => Self::Update,
            (_, Action::Replace) => Self::Replace,
            (_, Action::Delete) if state.has_deposed => Self::DeleteOld,
            (_, Action::Delete) => Self::Delete,
            _ if is_approvable => Self::Resume,
            _ if awaits_person => Self::Failed,
            _ if state.has_deposed => Self::DeleteOld,
            _ if state.imports => Self::Import,
            _ if state.moved_from.is_some() => Self::Move,
            _ => Self::Unchanged,
        }
    }

    pub fn is_change(self) -> bool {
        self < Self::Paused
    }

    pub fn phrase(self) -> &'static str {
        match self {
            Self::Import => "to import",
            Self::Create => "to create",
            Self::Update => "to update",
            Self::Replace => "to replace",
            Self::Delete => "to delete",
            Self::DeleteOld => "with an old object to delete",
            Self::Forget => "to forget",
            Self::Move => "to move",
            Self::Resume => "to resume",
            Self::Differs => "different but only observed",
            Self::Deferred => "to plan once its inputs exist",
            Self::Busy => "being changed elsewhere",
            Self::Paused => "paused",
            Self::Unchanged => "unchanged",
            Self::Failed => "with problems",
        }
    }
}

fn counted<K: Ord>(keys: impl Iterator<Item = K>, phrase: impl Fn(K) -> &'static str) -> Vec<String> {
    let mut counts = BTreeMap::new();
    keys.for_each(|key| *counts.entry(key).or_insert(0) += 1);
    counts.into_iter().map(|(key, count): (K, usize)| format!("{count} {}", phrase(key))).collect()
}

/// What a plan has besides its resources, each with a line that says it.
#[derive(Default)]
pub struct Rest(pub Vec<(PlannedAction, String)>);

pub fn plan_summary(units: &[&Unit], rest: &Rest) -> String {
    let verdicts = units.iter().map(|unit| PlannedAction::of(unit));
    let verdicts = Vec::from_iter(verdicts.chain(rest.0.iter().map(|(action, _)| *action)));
    if verdicts.iter().all(|action| *action == PlannedAction::Unchanged) {
        return "No changes.".to_owned();
    }
    let waiting = match units.iter().filter(|unit| unit.own_approval().is_some()).count() {
        0 => String::new(),
        count => format!(" {count} waiting for approval."),
    };
    format!("Plan: {}.{waiting}", counted(verdicts.into_iter(), PlannedAction::phrase).join(", "))
}

pub fn apply_summary(units: &[&Unit]) -> String {
    let parts = counted(units.iter().flat_map(|unit| achievements(unit)), |phrase| phrase);
    let done = if parts.is_empty() { "nothing changed".to_owned() } else { parts.join(", ") };
    match units.iter().filter(|unit| !unit.state().is_synced()).count() {
        0 => format!("Done: {done}."),
        left => format!("Not finished: {done}; {left} not in sync."),
    }
}

fn achievements(unit: &Unit) -> Vec<&'static str> {
    let state = unit.state();
    let done = &state.done;
    if done.is_empty() && state.moved_from.is_some() && state.is_synced() {
        return vec!["moved"];
    }
    if done.contains(&Done::Created) && done.iter().any(|done| matches!(done, Done::DeletedOld | Done::Abandoned)) {
        return vec!["replaced"];
    }
    let phrase = |done: &Done| match done {
        Done::Imported => "imported",
        Done::Created => "created",
        Done::Updated => "updated",
        Done::Deleted | Done::DeletedOld => "deleted",
        Done::Abandoned => "forgotten",
        Done::HandedOver => "handed over",
    };
    done.iter().map(phrase).collect()
}
