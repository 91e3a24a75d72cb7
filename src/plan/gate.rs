//! Whether a plan may go ahead, and what a person is told when it may not.

use std::time::Duration;

use crate::{
    graph::{AffectedReader, Impact},
    manifest::{Deletion, Lifecycle, Mode, Recreate, Replace, ReplaceOrder},
    status::{Action, Cause, Change, PlanSummary, Reason, clipped},
};

/// What the record says about an object, as far as it bears on going ahead.
#[derive(Clone, Copy, Debug, Default)]
pub struct Facts<'a> {
    pub approved: bool,
    /// A create was started and its result is lost.
    pub create_lost: bool,
    pub vanished: bool,
    /// The object was last seen through other provider settings.
    pub config_changed: bool,
    /// It was imported or restored, and has not been replaced since.
    pub adopted: bool,
    pub tainted: bool,
    /// What a person runs to remove the record of a tainted object.
    pub removal_command: &'a str,
    /// An instance writes its spec.
    pub is_child: bool,
    /// The old object of this replacement is already deleted.
    pub replacing: bool,
    /// The deletion is that of an object from which the spec went back to its predecessor.
    pub reverted: bool,
    /// The readers that a replacement affects.
    pub affected_readers: &'a [AffectedReader],
}

/// Whether a replacement deletes the old object before there is a new one.
pub fn destroys_first(lifecycle: &Lifecycle, tainted: bool) -> bool {
    // A half-made object would only be in its successor's way.
    lifecycle.deletion != Deletion::Abandon && (tainted || lifecycle.replace_order != ReplaceOrder::CreateFirst)
}

pub fn evicts_readers(lifecycle: &Lifecycle) -> bool {
    lifecycle.deletion != Deletion::Abandon && lifecycle.replace_order == ReplaceOrder::ReadersFirst
}

#[derive(Debug, PartialEq)]
pub struct Blocked {
    pub reason: Reason,
    pub why: String,
    /// What an approval would do, if one can help.
    pub approval: Option<&'static str>,
}

fn blocked(reason: Reason, why: impl Into<String>, approval: Option<&'static str>) -> Option<Blocked> {
    Some(Blocked { reason, why: why.into(), approval })
}

const ELSEWHERE: &str = "The remote object was not found right after its provider config changed, or its record \
    was restored or converted. It may still exist in another account or region. If so, change the config back.";
const REVERTED: &str = "The spec went back to the old object of a replacement. The object that had replaced it still \
    exists, and may have been used.";

pub fn check(plan: &PlanSummary, lifecycle: &Lifecycle, facts: Facts) -> Option<Blocked> {
    let deleting = plan.action == Action::Delete;
    let on_missing =
        Some(if deleting { "If it is gone, finish the deletion" } else { "If it is gone, go on without it" });
    let protected = listed_readers(facts, |reader| reader.is_protected && destroys_first(lifecycle, facts.tainted));
    match plan.action {
        Action::None if !facts.create_lost => None,
        _ if lifecycle.mode == Mode::Observe => blocked(
            Reason::ChangesPending,
            format!("The object differs in {}, and lifecycle.mode is Observe.", fields(plan)),
            None,
        ),
        Action::Replace if lifecycle.replace == Replace::Never && !facts.create_lost => blocked(
            Reason::ReplacementRequired,
            format!(
                "{}{} lifecycle.replace is Never, which no approval overrides: to replace it, change that.",
                why_replace(plan, facts),
                ways_to_keep(facts)
            ),
            None,
        ),
        Action::Replace if lifecycle.replace == Replace::Never => {
            blocked(Reason::CreateOutcomeUnknown, why_lost(facts), None)
        }
        Action::Replace if !protected.is_empty() => blocked(
            Reason::ReplacementRequired,
            format!(
                "{} That could destroy {protected}, whose prevent-destroy or replace: Never no approval overrides. \
                 Lift that, or set lifecycle.replaceOrder to CreateFirst.{}",
                why_replace(plan, facts),
                ways_to_keep(facts)
            ),
            None,
        ),
        _ if facts.approved => None,
        _ if facts.create_lost => blocked(Reason::CreateOutcomeUnknown, why_lost(facts), Some("If it does not, go on")),
        _ if facts.vanished && facts.config_changed => blocked(Reason::RemoteMissing, ELSEWHERE, on_missing),
        Action::Create if facts.vanished && lifecycle.recreate == Recreate::Approve => blocked(
            Reason::RemoteMissing,
            "The remote object has vanished, and lifecycle.recreate is Approve.",
            Some("To create it again"),
        ),
        Action::Create if facts.replacing => None,
        Action::Delete if facts.reverted => blocked(Reason::ApprovalRequired, REVERTED, Some("To delete it")),
        Action::Replace => replacement(plan, lifecycle, facts),
        Action::Delete if facts.vanished => None,
        action if lifecycle.mode == Mode::Approve => blocked(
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

/// What to do with an existing object. An instance writes the spec of its child, which therefore has no `import`.
pub fn how_to_import(is_child: bool) -> &'static str {
    if is_child { "import it into this child, as the guide to backups shows" } else { "name it in spec.import" }
}

fn why_lost(facts: Facts) -> String {
    let import = how_to_import(facts.is_child);
    format!(
        "A create was started and its result was lost, so the remote object may or may not exist. Look for it. If it \
         exists, {import}."
    )
}

fn ways_to_keep(facts: Facts) -> String {
    let import = how_to_import(facts.is_child);
    match facts.tainted {
        true => format!(" To keep the object, remove its record with `{}` and {import}.", facts.removal_command),
        false => " To keep the object, make the spec match it or list the field in lifecycle.ignoreChanges.".into(),
    }
}

/// Whether the lifecycle lets an object be replaced for these causes with no approval.
pub fn is_automatic(lifecycle: &Lifecycle, adopted: bool, mut causes: impl Iterator<Item = Cause>) -> bool {
    (lifecycle.replace, lifecycle.mode, adopted) == (Replace::Auto, Mode::Manage, false)
        && causes.all(|cause| lifecycle.replace_on().contains(&cause))
}

fn replacement(plan: &PlanSummary, lifecycle: &Lifecycle, facts: Facts) -> Option<Blocked> {
    let waiting = listed_readers(facts, |reader| !reader.is_automatic && evicts_readers(lifecycle));
    let is_due = is_automatic(lifecycle, facts.adopted, forcing(plan).map(|change| change.cause));
    let not_automatic = match (lifecycle.replace, lifecycle.mode) {
        _ if is_due && waiting.is_empty() => return None,
        _ if is_due => format!(" It is not automatic, because {waiting} would not be replaced without an approval."),
        (Replace::Auto, Mode::Manage) if facts.adopted => {
            " The first replacement of an imported or restored object is never automatic.".to_owned()
        }
        (Replace::Auto, Mode::Manage) => {
            format!(" Only the causes in lifecycle.replaceOn, {:?}, replace automatically.", lifecycle.replace_on())
        }
        _ => String::new(),
    };
    let evicts =
        evicts_readers(lifecycle) && facts.affected_readers.iter().any(|reader| reader.impact == Impact::Replaced);
    blocked(
        Reason::ReplacementRequired,
        format!("{}{not_automatic}{}", why_replace(plan, facts), ways_to_keep(facts)),
        Some(if evicts { "To replace it and its readers, which are deleted first" } else { "To replace it" }),
    )
}

fn listed_readers(facts: Facts, is_meant: impl Fn(&AffectedReader) -> bool) -> String {
    let title = |AffectedReader { object, is_guest, .. }: &AffectedReader| match is_guest {
        true => format!("{object} in the namespace {}", object.namespace),
        false => object.to_string(),
    };
    listed(facts.affected_readers.iter().filter(|it| is_meant(it)).map(title).collect(), ", ")
}

/// The sentences that say what goes with a replacement, each with a space before it.
pub fn also_replaces(facts: Facts) -> String {
    let sentence = |(impact, lead): (Impact, &str)| {
        let readers = listed_readers(facts, |reader| reader.impact == impact);
        if readers.is_empty() { readers } else { format!(" {lead} {readers}.") }
    };
    let has_guests = facts.affected_readers.iter().any(|it| it.is_guest && it.impact == Impact::Replaced);
    [(Impact::Replaced, "That also replaces"), (Impact::AtRisk, "It may also take with it")].map(sentence).concat()
        + if has_guests { " A reader in another namespace is replaced only with that one's consent." } else { "" }
}

pub fn forcing(plan: &PlanSummary) -> impl Iterator<Item = &Change> {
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
        return format!("Its creation failed partway, so the object must be replaced.{}", also_replaces(facts));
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
    format!("The object must be replaced to change {}.{}", listed(described.collect(), "; "), also_replaces(facts))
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
        PlanSummary { id: "id".into(), action, changes: vec![change], ..PlanSummary::default() }
    }

    fn facts(words: &str) -> Facts<'static> {
        let has = |word| words.contains(word);
        Facts {
            approved: has("approved"),
            create_lost: has("lost"),
            vanished: has("vanished"),
            config_changed: has("moved"),
            adopted: has("adopted"),
            tainted: has("tainted"),
            replacing: has("replacing"),
            reverted: has("reverted"),
            ..Facts::default()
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
            (Replace, Cause::Input, json!({"replace": "Auto", "replaceOn": ["Input"]}), "", None),
            (Replace, Cause::Spec, json!({"replace": "Auto", "replaceOn": ["Input"]}), "", Some(ReplacementRequired)),
            (Replace, Cause::Input, json!({"replaceOn": ["Input"]}), "", Some(ReplacementRequired)),
            (Delete, Cause::Spec, json!({}), "reverted", Some(ApprovalRequired)),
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
            let found = check(&plan(action, cause), &serde_json::from_value(lifecycle.clone()).unwrap(), facts(words));
            assert_eq!(found.map(|blocked| blocked.reason), expected, "{action:?} {cause:?} {lifecycle} {words}");
        }
    }

    #[test]
    #[rustfmt::skip]
    fn readers_hold_a_replacement_as_its_order_says() {
        // `None` goes ahead, and `Some` says whether an approval would help.
        for (lifecycle, words, (is_protected, is_automatic), expected) in [
            (json!({}), "approved", (true, false), Some(false)),
            (json!({"replaceOrder": "ReadersFirst"}), "approved", (true, false), Some(false)),
            (json!({"replaceOrder": "CreateFirst"}), "approved", (true, false), None),
            (json!({"replaceOrder": "CreateFirst"}), "approved tainted", (true, false), Some(false)),
            (json!({"deletion": "Abandon"}), "approved", (true, false), None),
            (json!({"replace": "Auto"}), "", (false, false), None),
            (json!({"replace": "Auto", "replaceOrder": "ReadersFirst"}), "", (false, false), Some(true)),
            (json!({"replace": "Auto", "replaceOrder": "ReadersFirst"}), "", (false, true), None),
            (json!({"replaceOrder": "ReadersFirst"}), "approved", (false, false), None),
        ] {
            let reader = AffectedReader { object: Default::default(), impact: Impact::Replaced, is_protected, is_automatic, is_guest: false };
            let facts = Facts { affected_readers: &[reader], ..facts(words) };
            let found = check(&plan(Action::Replace, Cause::Spec), &serde_json::from_value(lifecycle.clone()).unwrap(), facts);
            assert_eq!(found.map(|blocked| blocked.approval.is_some()), expected, "{lifecycle} {words}");
        }
    }

    #[test]
    fn a_waiting_replacement_names_fields_values_and_cause() {
        let why = check(&plan(Action::Replace, Cause::Remote), &Lifecycle::default(), Facts::default()).unwrap().why;
        assert!(why.starts_with(r#"The object must be replaced to change spec.forProvider.name from "a" to "b", because the remote object changed."#), "{why}");
    }
}
