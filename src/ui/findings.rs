//! What `status` says of an object: how it is, why, and what to do next.

use std::collections::BTreeMap;

use anstyle::Style;
use serde_json::{Value as Json, json};

use super::{
    render::{self, title},
    terminal::{BOLD, DIM, GREEN, RED, YELLOW, harmless, paint},
};
use crate::{
    graph::{
        health::{Health, remedy},
        overview::{Overview, Relation},
    },
    manifest::{Manifest, ObjectRef, PAUSED_ANNOTATION},
    status::{Awaited, ConditionType, Reason, Status},
};

/// Of the errors, and of the fields that differ.
const MAX_LINES: usize = 5;

pub fn style(health: Health) -> Style {
    match health {
        Health::Failing | Health::Missing => RED,
        Health::Healthy => GREEN,
        Health::Unknown | Health::Paused => DIM,
        Health::AwaitingApproval | Health::Waiting | Health::Drifted | Health::Progressing => YELLOW,
    }
}

fn phrase(health: Health) -> &'static str {
    match health {
        Health::Failing => "failing",
        Health::AwaitingApproval => "awaiting approval",
        Health::Missing => "missing",
        Health::Waiting => "waiting",
        Health::Drifted => "drifted",
        Health::Progressing => "progressing",
        Health::Paused => "paused",
        Health::Unknown => "unknown",
        Health::Healthy => "healthy",
    }
}

/// Its health, with the reason where that adds something.
pub fn state(overview: &Overview, id: &ObjectRef) -> String {
    let (health, node) = (overview.health(id), overview.nodes().get(id));
    match node.map_or("", |node| &node.reason) {
        "" => "not checked".to_owned(),
        _ if matches!(health, Health::Missing | Health::Paused) => phrase(health).to_owned(),
        reason => format!("{}, {reason}", phrase(health)),
    }
}

pub struct Finding<'a> {
    pub overview: &'a Overview,
    pub object: &'a Manifest,
}

impl Finding<'_> {
    pub fn health(&self) -> Health {
        self.overview.health(&self.object.id)
    }

    pub fn needs_person(&self) -> bool {
        self.overview.needs_person(&self.object.id)
    }

    /// Nothing, if it is about an earlier spec.
    fn status(&self) -> Option<&Status> {
        self.object.is_observed().then(|| &**self.object.status())
    }

    fn message(&self) -> &str {
        let synced = self.status().and_then(|status| status.condition(ConditionType::Synced));
        synced.map_or("No controller has looked at this spec yet.", |synced| &synced.message)
    }

    fn next_step(&self) -> Option<String> {
        let (id, status) = (&self.object.id, self.object.status());
        let instance = self.overview.related(id, Relation::Instance).first().copied();
        Some(match (self.health(), instance) {
            (Health::AwaitingApproval, Some(instance)) => format!("tfbridge approve {}", instance.as_arguments()),
            (Health::AwaitingApproval, None) => {
                format!("tfbridge approve {} {}", id.as_arguments(), self.object.awaited_approval(status)?)
            }
            (Health::Failing, _) => {
                let hint = status.errors().map(|problem| problem.hint.as_str()).find(|hint| !hint.is_empty());
                hint.unwrap_or_else(|| remedy(status.reason())).to_owned()
            }
            (Health::Waiting, _) if self.needs_person() => self.step_for_cause(),
            (Health::Waiting | Health::Progressing, _) => "Wait.".to_owned(),
            (Health::Drifted, _) if self.needs_person() => {
                "Make the spec match the object, or let it be managed.".into()
            }
            (Health::Drifted, _) => "Nothing is needed. To enforce such a field, set it in the spec.".to_owned(),
            (Health::Paused, _) => format!("To go on, remove {PAUSED_ANNOTATION} from {}.", instance.unwrap_or(id)),
            (Health::Healthy | Health::Missing | Health::Unknown, _) => return None,
        })
    }

    fn step_for_cause(&self) -> String {
        let Some(cause) = self.overview.causes(&self.object.id).into_iter().next() else {
            return "Supply what it waits for.".to_owned();
        };
        let (name, reason) = (title(&cause), self.object.status().reason());
        match self.overview.health(&cause) {
            Health::Missing => format!("Create {name}, or stop reading it."),
            Health::Unknown => format!("Ask somebody who may read {name}."),
            Health::Healthy | Health::Drifted if reason == Some(Reason::WaitingForReaders) => {
                format!("Delete {name}, or remove its input.")
            }
            _ => format!("See to {name}, which is {}.", state(self.overview, &cause)),
        }
    }

    pub fn item(&self) -> Json {
        let (id, status) = (&self.object.id, self.object.status());
        let awaited = |id: &ObjectRef| {
            let mut item = json!(Awaited::from(id));
            item["health"] = json!(self.overview.health(id));
            item
        };
        let mut item = render::item(id, &Status { at_provider: None, outputs: None, ..Status::clone(status) });
        item["health"] = json!(self.health());
        item["reason"] = json!(self.overview.nodes().get(id).map(|node| &node.reason));
        item["message"] = self.message().into();
        item["needsPerson"] = self.needs_person().into();
        item["waitingFor"] = self.overview.awaited(id).iter().map(awaited).collect();
        item["nextStep"] = self.next_step().into();
        item
    }

    pub fn text(&self) -> String {
        let (id, health, message) = (&self.object.id, self.health(), self.message());
        let mut lines = vec![harmless(message)];
        if let Some(status) = self.status() {
            let errors = status.errors().filter(|problem| problem.message != message);
            let changes = status.plan.iter().flat_map(|plan| plan.changes.iter().map(|it| (it, plan.action)));
            let differences =
                changes.filter(|_| health == Health::Drifted).map(|(it, action)| render::change(it, action));
            lines.extend(first_lines(errors.map(|problem| format!("error: {}", harmless(&problem.message)))));
            lines.extend(first_lines(differences.chain(status.drift.iter().map(render::drift))));
        }
        let awaited = self.overview.awaited(id);
        let waits = |id| harmless(&format!("waits for {}: {}", title(id), state(self.overview, id)));
        lines.extend(first_lines(awaited.iter().map(waits)));
        lines.extend(self.next_step().map(|step| format!("{} {}", paint(BOLD, "next:"), harmless(&step))));
        let mark = if self.needs_person() { paint(RED.bold(), "!") } else { paint(DIM, "-") };
        let instance = self.overview.related(id, Relation::Instance).first().map(|it| format!(", a child of {it}"));
        let name = format!("{}{}", paint(BOLD, &title(id)), harmless(&instance.unwrap_or_default()));
        render::paragraph(&format!("{mark} {name}: {}", paint(style(health), &state(self.overview, id))), &lines)
    }
}

fn first_lines(lines: impl Iterator<Item = String>) -> Vec<String> {
    let mut lines = Vec::from_iter(lines);
    if lines.len() > MAX_LINES {
        let more = lines.split_off(MAX_LINES).len();
        lines.push(paint(DIM, &format!("and {more} more")));
    }
    lines
}

pub fn counts(findings: &[Finding]) -> BTreeMap<Health, usize> {
    let mut counts = BTreeMap::new();
    findings.iter().for_each(|finding| *counts.entry(finding.health()).or_default() += 1);
    counts
}

pub fn summary(findings: &[Finding]) -> String {
    let counts =
        Vec::from_iter(counts(findings).into_iter().map(|(health, count)| format!("{count} {}", phrase(health))));
    let verdict = match findings.iter().filter(|finding| finding.needs_person()).count() {
        0 => "Nothing needs a person".to_owned(),
        1 => "1 needs a person".to_owned(),
        count => format!("{count} need a person"),
    };
    paint(BOLD, &format!("{}. {verdict}.", counts.join(", ")))
}
