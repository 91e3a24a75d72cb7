//! Whether a plan may go ahead, and what a person is told when it may not.

use std::time::Duration;

use crate::{
    manifest::{Lifecycle, Mode, Recreate, Replace},
    status::{Action, Cause, Change, PlanSummary, Reason, clipped},
};

/// What the record says about an object, as far as it bears on going ahead.
#[derive(Clone, Copy, Debug, Default)]
pub struct Facts {
    pub approved: bool,
    /// A create was started and its result is lost.
    pub create_lost: bool,
    pub vanished: bool,
    /// The object was last seen through other provider settings.
    pub config_changed: bool,
    /// It was imported and has never been replaced.
    pub adopted: bool,
    pub tainted: bool,
    /// The old object of this replacement is already deleted.
    pub replacing: bool,
}

#[derive(Debug, PartialEq)]
pub struct Held {
    pub reason: Reason,
    pub why: String,
    /// What an approval would do, if one can help.
    pub approval: Option<&'static str>,
}

fn held(reason: Reason, why: impl Into<String>, approval: Option<&'static str>) -> Option<Held> {
    Some(Held { reason, why: why.into(), approval })
}

const LOST: &str = "A create was started and its result was lost, so the remote object may or may not exist. \
    Look for it. If it exists, name it in spec.import.";
const ELSEWHERE: &str = "The remote object was not found right after its provider config changed, so it may \
    still exist in another account or region. If so, change the config back.";

pub fn hold(plan: &PlanSummary, lifecycle: &Lifecycle, facts: Facts) -> Option<Held> {
    let deleting = plan.action == Action::Delete;
    let on_missing =
        Some(if deleting { "If it is gone, finish the deletion" } else { "If it is gone, go on without it" });
    match plan.action {
        Action::None if !facts.create_lost => None,
        _ if lifecycle.mode == Mode::Observe => held(
            Reason::ChangesPending,
            format!("The object differs in {}, and lifecycle.mode is Observe.", fields(plan)),
            None,
        ),
        Action::Replace if lifecycle.replace == Replace::Never && !facts.create_lost => held(
            Reason::ReplacementRequired,
            format!(
                "{}{} lifecycle.replace is Never, which no approval overrides: to replace it, change that.",
                why_replace(plan, facts),
                ways_to_keep(facts)
            ),
            None,
        ),
        Action::Replace if lifecycle.replace == Replace::Never => held(Reason::CreateOutcomeUnknown, LOST, None),
        _ if facts.approved => None,
        _ if facts.create_lost => held(Reason::CreateOutcomeUnknown, LOST, Some("If it does not, go on")),
        _ if facts.vanished && facts.config_changed => held(Reason::RemoteMissing, ELSEWHERE, on_missing),
        Action::Create if facts.vanished && lifecycle.recreate == Recreate::Approve => held(
            Reason::RemoteMissing,
            "The remote object has vanished, and lifecycle.recreate is Approve.",
            Some("To create it again"),
        ),
        Action::Create if facts.replacing => None,
        Action::Replace => replacement(plan, lifecycle, facts),
        Action::Delete if facts.vanished => None,
        action if lifecycle.mode == Mode::Approve => held(
            Reason::ApprovalRequired,
            format!("lifecycle.mode is Approve, and the plan is: {action:?}."),
            Some("To go ahead"),
        ),
        _ => None,
    }
}

/// How long to leave an object alone after this many applies that did not settle it.
pub fn back_off(applies: u32) -> Duration {
    Duration::from_secs(10 * 6u64.pow(applies.clamp(1, 5) - 1)).min(Duration::from_secs(3600))
}

fn ways_to_keep(facts: Facts) -> &'static str {
    match facts.tainted {
        true => " To keep the object, remove its record and name it in spec.import.",
        false => " To keep the object, make the spec match it or list the field in lifecycle.ignoreChanges.",
    }
}

fn replacement(plan: &PlanSummary, lifecycle: &Lifecycle, facts: Facts) -> Option<Held> {
    let not_automatic = match (lifecycle.replace, lifecycle.mode) {
        (Replace::Auto, Mode::Manage) if facts.adopted => {
            " The first replacement of an imported object is never automatic."
        }
        (Replace::Auto, Mode::Manage) if forcing(plan).any(|change| change.cause != Cause::Spec) => {
            " Only an edit to the spec replaces automatically."
        }
        (Replace::Auto, Mode::Manage) => return None,
        _ => "",
    };
    held(
        Reason::ReplacementRequired,
        format!("{}{not_automatic}{}", why_replace(plan, facts), ways_to_keep(facts)),
        Some("To replace it"),
    )
}

fn forcing(plan: &PlanSummary) -> impl Iterator<Item = &Change> {
    plan.changes.iter().filter(|change| change.forces_replacement)
}

/// Lists are cut, so that the command that approves a plan always fits in its message.
const MAX_LISTED: usize = 5;

fn listed(items: Vec<String>, separator: &str) -> String {
    let more = items.len().checked_sub(MAX_LISTED).filter(|more| *more > 0).map(|more| format!("{more} more"));
    items.into_iter().take(MAX_LISTED).map(|item| clipped(&item, 400)).chain(more).collect::<Vec<_>>().join(separator)
}

/// The fields that a plan changes, for a message.
pub fn fields(plan: &PlanSummary) -> String {
    let set_by_user = |change: &&Change| change.field.starts_with("spec.") && !change.unknown;
    let any_set = plan.changes.iter().any(|change| set_by_user(&change));
    listed(
        plan.changes
            .iter()
            .filter(|change| !any_set || set_by_user(change))
            .map(|change| change.field.clone())
            .collect(),
        ", ",
    )
}

fn why_replace(plan: &PlanSummary, facts: Facts) -> String {
    if facts.tainted {
        return "Its creation failed partway, so the object must be replaced.".to_owned();
    }
    let described = forcing(plan).map(|change| {
        let values = super::changes::partial::in_words(change);
        let cause = match change.cause {
            Cause::Spec => "the spec was edited",
            Cause::Input => "an input changed",
            Cause::Remote => "the remote object changed",
            Cause::Provider => "the provider wants it",
        };
        format!("{} {values}, because {cause}", change.field)
    });
    format!("The object must be replaced to change {}.", listed(described.collect(), "; "))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn plan(action: Action, cause: Cause) -> PlanSummary {
        let change = Change {
            field: "spec.forProvider.name".into(),
            before: Some(json!("a")),
            after: Some(json!("b")),
            cause,
            forces_replacement: action == Action::Replace,
            ..Change::default()
        };
        PlanSummary { id: "id".into(), action, changes: vec![change] }
    }

    fn facts(words: &str) -> Facts {
        let has = |word| words.contains(word);
        Facts {
            approved: has("approved"),
            create_lost: has("lost"),
            vanished: has("vanished"),
            config_changed: has("moved"),
            adopted: has("adopted"),
            tainted: has("tainted"),
            replacing: has("replacing"),
        }
    }

    #[test]
    #[rustfmt::skip]
    fn every_lifecycle_holds_what_it_should() {
        use {Action::{Create, Delete, Replace, Update}, Reason::*};
        for (action, cause, lifecycle, words, expected) in [
            (Create, Cause::Spec, json!({}), "", None),
            (Update, Cause::Remote, json!({}), "", None),
            (Delete, Cause::Spec, json!({}), "", None),
            (Replace, Cause::Spec, json!({}), "", Some(ReplacementRequired)),
            (Replace, Cause::Spec, json!({}), "tainted", Some(ReplacementRequired)),
            (Replace, Cause::Remote, json!({}), "approved", None),
            (Replace, Cause::Spec, json!({"replace": "Auto"}), "", None),
            (Replace, Cause::Input, json!({"replace": "Auto"}), "", Some(ReplacementRequired)),
            (Replace, Cause::Remote, json!({"replace": "Auto"}), "", Some(ReplacementRequired)),
            (Replace, Cause::Provider, json!({"replace": "Auto"}), "", Some(ReplacementRequired)),
            (Replace, Cause::Spec, json!({"replace": "Auto"}), "adopted", Some(ReplacementRequired)),
            (Replace, Cause::Spec, json!({"replace": "Auto", "mode": "Approve"}), "", Some(ReplacementRequired)),
            (Replace, Cause::Spec, json!({"replace": "Never"}), "approved", Some(ReplacementRequired)),
            (Replace, Cause::Spec, json!({"replace": "Never"}), "approved lost", Some(CreateOutcomeUnknown)),
            (Update, Cause::Spec, json!({"mode": "Approve"}), "", Some(ApprovalRequired)),
            (Delete, Cause::Spec, json!({"mode": "Approve"}), "", Some(ApprovalRequired)),
            (Delete, Cause::Spec, json!({"mode": "Approve"}), "vanished", None),
            (Create, Cause::Spec, json!({"mode": "Approve"}), "approved", None),
            (Create, Cause::Spec, json!({"mode": "Approve"}), "replacing", None),
            (Action::None, Cause::Spec, json!({"mode": "Approve"}), "", None),
            (Update, Cause::Spec, json!({"mode": "Observe"}), "approved", Some(ChangesPending)),
            (Create, Cause::Spec, json!({}), "vanished", None),
            (Create, Cause::Spec, json!({"recreate": "Approve"}), "vanished", Some(RemoteMissing)),
            (Create, Cause::Spec, json!({"recreate": "Approve"}), "", None),
            (Create, Cause::Spec, json!({}), "vanished moved", Some(RemoteMissing)),
            (Delete, Cause::Spec, json!({}), "vanished moved", Some(RemoteMissing)),
            (Delete, Cause::Spec, json!({}), "vanished moved approved", None),
            (Create, Cause::Spec, json!({}), "lost replacing", Some(CreateOutcomeUnknown)),
            (Delete, Cause::Spec, json!({}), "lost", Some(CreateOutcomeUnknown)),
            (Action::None, Cause::Spec, json!({}), "lost", Some(CreateOutcomeUnknown)),
            (Create, Cause::Spec, json!({}), "lost approved", None),
        ] {
            let found = hold(&plan(action, cause), &serde_json::from_value(lifecycle.clone()).unwrap(), facts(words));
            assert_eq!(found.map(|held| held.reason), expected, "{action:?} {cause:?} {lifecycle} {words}");
        }
    }

    #[test]
    fn a_waiting_replacement_names_fields_values_and_cause() {
        let why = hold(&plan(Action::Replace, Cause::Remote), &Lifecycle::default(), Facts::default()).unwrap().why;
        assert!(why.starts_with(r#"The object must be replaced to change spec.forProvider.name from "a" to "b", because the remote object changed."#), "{why}");
    }
}
