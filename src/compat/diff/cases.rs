//! The words for one subject and for one object.

use serde_json::Value as Json;

use super::{
    finding::{Finding, Sort, Subject},
    rehearsal::Rehearsed,
    verdict::{Brief, Judgement, Role, Verdict},
};
use crate::{
    compat::report::{Case, Grade},
    status::{Action, Cause, Change, Problem, clipped},
    ui::render,
};

const MAX_VALUE: usize = 120;

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// `worst` is the grade of a subject that breaks.
pub fn of_subject(subject: &Subject, worst: Grade) -> Case {
    let name = match subject.sort {
        Sort::DataSource => format!("data {}", subject.name),
        Sort::EphemeralResource => format!("ephemeral {}", subject.name),
        Sort::ProviderConfig | Sort::Resource => subject.name.clone(),
    };
    let changed = subject.findings.iter().filter(|finding| !finding.is_addition());
    let (breaking, others): (Vec<_>, Vec<_>) = changed.partition(|finding| finding.breaking);
    let added = subject.findings.len() - breaking.len() - others.len();
    let counts = [(breaking.len(), "breaking"), (others.len(), "noted"), (added, "added")];
    let parts = Vec::from_iter(counts.iter().filter(|(n, _)| *n > 0).map(|(n, word)| format!("{n} {word}")));
    let label = match &parts[..] {
        _ if subject.is_new() => "new".to_owned(),
        [] => "unchanged".to_owned(),
        _ => parts.join(", "),
    };
    let grade = match (&breaking[..], &others[..]) {
        ([], []) => Grade::Passed,
        ([], _) => Grade::Noted,
        _ => worst,
    };
    Case { name, grade, label, details: breaking.into_iter().chain(others).map(finding).collect(), ..Case::default() }
}

fn finding(Finding { field, message, breaking, .. }: &Finding) -> String {
    let lead = if *breaking { "breaks" } else { "note" };
    if field.is_empty() { format!("{lead}: {message}") } else { format!("{lead}: {field}: {message}") }
}

pub fn of_object(object: &Rehearsed, old: &str, new: &str) -> Case {
    let Judgement { verdict, changes, problems, message, after, .. } = &object.judgement;
    let mut details = Vec::from_iter(changes.iter().map(change));
    details.extend(problems.iter().map(|found| problem(object, found)));
    details.extend((!message.is_empty()).then(|| message.clone()));
    details.extend(remarks(object, old, new));
    let grade = match verdict {
        _ if verdict.fails() => Grade::Failed,
        Verdict::Unchanged if details.is_empty() => Grade::Passed,
        _ => Grade::Noted,
    };
    let label = match after.reason {
        Some(reason) if after.action.is_none() => format!("{} ({reason:?})", verdict.phrase()),
        _ => verdict.phrase().to_owned(),
    };
    Case { name: render::title(&object.id), grade, label, details, ..Case::default() }
}

fn change(change: &Change) -> String {
    let value = |json: &Option<Json>| clipped(&json.as_ref().unwrap_or(&Json::Null).to_string(), MAX_VALUE);
    let values = match (change.sensitive, change.unknown) {
        (true, _) if change.before.is_none() && change.after.is_none() => "(sensitive)".to_owned(),
        (_, true) if change.after.is_none() => format!("{} -> (known after apply)", value(&change.before)),
        _ => format!("{} -> {}", value(&change.before), value(&change.after)),
    };
    let forces = if change.forces_replacement { ", forces replacement" } else { "" };
    let cause = if change.cause == Cause::Input { ", because its input changes" } else { "" };
    format!("{}: {values}{forces}{cause}", change.field)
}

fn problem(object: &Rehearsed, problem: &Problem) -> String {
    let severity = if problem.is_error() { "error" } else { "warning" };
    let location =
        object.origin.as_ref().map(|origin| format!("{}: ", origin.location(&problem.field))).unwrap_or_default();
    format!("{severity}: {location}{}", problem.with_field().replace('\n', "\n  "))
}

/// What is not the upgrade's doing, and what the verdict alone would leave unclear.
fn remarks(object: &Rehearsed, old: &str, new: &str) -> Vec<String> {
    let Judgement { verdict, before, after, pending, .. } = &object.judgement;
    let is_planned = |brief: &Brief, action| brief.action == Some(action);
    let was = match (verdict, before.action, before.reason) {
        (Verdict::AlreadyInvalid, ..) => Some(format!("It fails with {old} too, so it could not be planned.")),
        (Verdict::Unjudged, Some(_), _) => Some(format!("{old} can plan it.")),
        (_, None, Some(reason)) => Some(format!("With {old} it stops with {reason:?}.")),
        (_, None | Some(Action::None | Action::Delete), _) => None,
        (Verdict::Unchanged, Some(action), _) => Some(format!("The {action:?} that {old} plans goes away.")),
        (_, Some(action), _) if pending.is_empty() => Some(format!("With {old} the plan is already {action:?}.")),
        (_, Some(action), _) => Some(format!("With {old} the plan is already {action:?}: {}", pending.join(", "))),
    };
    let is = match (verdict, object.role) {
        (Verdict::WithoutManifest, _) => Some(format!("It has only a record, which {new} can still prune.")),
        (_, Role::Leftover) => Some("It has a record and no manifest.".to_owned()),
        (Verdict::Updated, Role::Observed) => Some("It is only observed: it would differ, and not change.".to_owned()),
        (Verdict::Replaced, _) if is_planned(after, Action::Create) => {
            Some(format!("{new} does not find the remote object, and would create another."))
        }
        _ if is_planned(after, Action::Create) => {
            Some("It does not exist, so only its creation was planned.".to_owned())
        }
        _ => None,
    };
    is.into_iter().chain(was).collect()
}
