//! What the scenarios came to, and the report of it.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use serde::Serialize;
use serde_json::{Value as Json, json};

use super::{
    scenario::{Scenario, Step},
    tofu::{Replay, TofuComparison},
};
use crate::{
    compat::report::{Case, Grade, Group, Report},
    manifest::ObjectRef,
    status::Action,
};

#[derive(Default)]
pub struct Played {
    pub types: BTreeSet<String>,
    pub set_up: Findings,
    pub steps: Vec<StepResult>,
    pub clean_up: Findings,
    /// The commands that finish a failed clean-up.
    pub finish: Vec<String>,
}

/// Nothing in it is secret.
#[derive(Default)]
pub struct Findings {
    pub failures: Vec<String>,
    pub notes: Vec<String>,
    /// Only a clean-up has these.
    pub gone: Vec<(ObjectRef, Gone)>,
    /// `None` until it was tried.
    time: Option<Duration>,
}

#[derive(Default)]
pub struct StepResult {
    name: String,
    pub version: Option<String>,
    pub findings: Findings,
    /// `None` if there was no plan.
    pub action: Option<Action>,
    pub fields: BTreeSet<String>,
    /// The fields that were left alone where Terraform would reset them.
    pub unset: BTreeSet<String>,
    pub is_invalid: bool,
    pub is_applied: bool,
    pub has_apply_failed: bool,
    pub imported: Imported,
    /// What OpenTofu is to do for this step, or why it cannot.
    pub turn: Option<Result<Replay, &'static str>>,
    pub tofu: Option<TofuComparison>,
}

#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Imported {
    Held,
    Failed,
    Unsupported,
    /// There is no identity, format or id to name the object by.
    Unnamed,
    Off,
    /// The step left no object in order.
    #[default]
    Skipped,
}

/// Whether a destroyed object reads as gone.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Gone {
    Held,
    Failed,
    Uncheckable,
    Abandoned,
    Off,
}

impl StepResult {
    pub fn untried(step: &Step) -> Self {
        Self { name: step.name.clone(), version: step.version.clone(), ..Self::default() }
    }

    fn json(&self) -> Json {
        let mut json = self.findings.json();
        let own = json!({"name": self.name, "version": self.version, "action": self.action, "fields": self.fields, "imported": self.imported});
        for (key, value) in own.as_object().into_iter().flatten() {
            json[key] = value.clone();
        }
        if let Some(tofu) = &self.tofu {
            json["tofu"] = json!(tofu);
        }
        json
    }
}

impl Findings {
    /// Ends a piece of work, which an error may have cut short.
    pub fn conclude(&mut self, outcome: anyhow::Result<()>, started: Instant) {
        self.failures.extend(outcome.err().map(|error| format!("{error:#}")));
        self.failures.dedup();
        *self.time.get_or_insert_default() += started.elapsed();
    }

    pub fn has_passed(&self) -> bool {
        matches!(self.grade(), Grade::Passed | Grade::Noted)
    }

    fn grade(&self) -> Grade {
        match self.time {
            None => Grade::Skipped,
            _ if !self.failures.is_empty() => Grade::Failed,
            _ if !self.notes.is_empty() => Grade::Noted,
            _ => Grade::Passed,
        }
    }

    fn case(&self, name: &str) -> Case {
        let label = match self.grade() {
            Grade::Passed | Grade::Noted => "passed",
            Grade::Skipped => "not tried",
            Grade::Failed => "failed",
        };
        let notes = self.notes.iter().map(|note| format!("note: {note}"));
        let details = self.failures.iter().cloned().chain(notes).collect();
        let time = self.time.unwrap_or_default();
        Case { name: name.to_owned(), grade: self.grade(), label: label.to_owned(), details, time }
    }

    fn json(&self) -> Json {
        json!({"passed": self.has_passed(), "skipped": self.time.is_none(), "findings": self.failures, "notes": self.notes})
    }
}

impl Played {
    fn has_passed(&self) -> bool {
        let steps = self.steps.iter().map(|step| &step.findings);
        steps.chain([&self.set_up, &self.clean_up]).all(Findings::has_passed)
    }

    fn group(&self, scenario: &Scenario) -> Group {
        let set_up = Some(self.set_up.case("set-up")).filter(|case| case.grade != Grade::Passed);
        let steps = self.steps.iter().map(|step| step.findings.case(&step.name));
        let cases = set_up.into_iter().chain(steps).chain([self.clean_up.case("clean-up")]).collect();
        Group { name: format!("{}: {}", scenario.provider(), scenario.name), cases }
    }

    fn json(&self, scenario: &Scenario) -> Json {
        let mut clean_up = self.clean_up.json();
        let object = |(id, gone): &(ObjectRef, Gone)| json!({"kind": id.kind, "name": id.name, "gone": gone});
        clean_up["objects"] = self.clean_up.gone.iter().map(object).collect();
        clean_up["finish"] = json!(self.finish);
        json!({
            "name": scenario.name,
            "file": scenario.file,
            "provider": scenario.provider(),
            "passed": self.has_passed(),
            "types": self.types,
            "setUp": self.set_up.json(),
            "steps": Json::from_iter(self.steps.iter().map(StepResult::json)),
            "cleanUp": clean_up,
        })
    }
}

pub fn report(all: Vec<(&Scenario, Played)>, has_judge: bool) -> Report {
    let (scenarios, passed) = (all.len(), all.iter().filter(|(_, played)| played.has_passed()).count());
    let steps = all.iter().flat_map(|(_, played)| &played.steps).filter(|step| step.findings.time.is_some()).count();
    let (failed, unclean) = (scenarios - passed, all.iter().filter(|(_, played)| !played.finish.is_empty()).count());
    let mut summary = format!("Scenarios: {passed} passed, {failed} failed. Steps run: {steps}.");
    let judged = all.iter().flat_map(|(_, played)| &played.steps).filter(|step| step.tofu.is_some()).count();
    if has_judge {
        summary.push_str(&format!(" Compared with OpenTofu: {judged}."));
    }
    if unclean > 0 {
        summary.push_str(&format!(" Not cleaned up: {unclean}."));
    }
    let providers = BTreeSet::from_iter(all.iter().map(|(scenario, _)| scenario.provider()));
    Report {
        title: format!("Scenarios for {}", Vec::from_iter(providers).join(", ")),
        summary,
        groups: all.iter().map(|(scenario, played)| played.group(scenario)).collect(),
        json: json!({
            "summary": {"scenarios": scenarios, "passed": passed, "failed": failed, "steps": steps},
            "scenarios": Json::from_iter(all.iter().map(|(scenario, played)| played.json(scenario))),
        }),
    }
}
