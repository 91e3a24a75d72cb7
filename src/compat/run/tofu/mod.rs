//! `--against tofu`: a real OpenTofu repeats the steps of the subject, and the verdicts are compared.

mod config;
mod process;
mod turn;

use std::collections::BTreeSet;

use anyhow::{Context, Result, anyhow, ensure};
use serde::Serialize;
use serde_json::Value as Json;

use self::process::{Failure, Workspace};
use super::{
    bench::{Bench, go_on},
    expect::listed,
    results::{Findings, StepResult},
};
use crate::{schema::Block, status::Action};
pub use process::Tofu;
pub use turn::Replay;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct PlanOutline {
    /// `None` if the plan fails.
    action: Option<Action>,
    forcing: BTreeSet<String>,
    invalid: bool,
    apply_failed: bool,
    /// The top-level fields that its plan changes. Only OpenTofu's verdict has them.
    #[serde(skip)]
    changed: BTreeSet<String>,
}

#[derive(Serialize)]
pub struct TofuComparison {
    agrees: bool,
    #[serde(flatten)]
    verdict: PlanOutline,
}

impl PlanOutline {
    fn ours(step: &StepResult) -> Self {
        let forcing = if step.action == Some(Action::Replace) { step.fields.clone() } else { BTreeSet::new() };
        let (invalid, apply_failed) = (step.is_invalid, step.has_apply_failed);
        Self { action: step.action, forcing, invalid, apply_failed, ..Self::default() }
    }

    fn agrees(&self, other: &Self) -> bool {
        (self.action, &self.forcing, self.invalid, self.apply_failed)
            == (other.action, &other.forcing, other.invalid, other.apply_failed)
    }

    /// Whether it does more than `ours` only by resetting the fields that we left alone.
    fn only_resets(&self, ours: &Self, unset: &BTreeSet<String>) -> bool {
        let does_more = match (ours.action, self.action) {
            (Some(Action::None), Some(Action::Update)) => !self.changed.is_disjoint(unset),
            (Some(Action::None | Action::Update | Action::Replace), Some(Action::Replace)) => {
                ours.forcing.is_subset(&self.forcing)
                    && ours.forcing != self.forcing
                    && self.forcing.difference(&ours.forcing).all(|field| unset.contains(field))
            }
            _ => false,
        };
        does_more && self.apply_failed == ours.apply_failed
    }

    /// `plan` is what `show -json` prints.
    fn of_plan(plan: &Json, block: &Block) -> Option<Self> {
        let change = &plan["resource_changes"][0]["change"];
        let action = match Vec::from_iter(change["actions"].as_array()?.iter().filter_map(Json::as_str))[..] {
            ["no-op"] => Action::None,
            ["create"] => Action::Create,
            ["update"] => Action::Update,
            ["delete", "create"] | ["create", "delete"] => Action::Replace,
            _ => return None,
        };
        let paths = change["replace_paths"].as_array().into_iter().flatten();
        let fields = paths.filter_map(|path| block.by_name(path[0].as_str()?));
        let forcing = fields.filter(|field| !field.is_computed_only()).map(|field| field.key.clone()).collect();
        let changed = block.fields().iter().filter(|it| change["before"][&it.name] != change["after"][&it.name]);
        let changed = changed.map(|field| field.key.clone()).collect();
        Some(Self { action: Some(action), forcing, changed, ..Self::default() })
    }

    fn describe(&self) -> String {
        let plan = match self.action {
            None => "refuses the spec".to_owned(),
            Some(Action::Replace) => format!("plans Replace for {}", listed(&self.forcing)),
            Some(action) => format!("plans {action:?}"),
        };
        if self.apply_failed { format!("{plan} and fails to apply it") } else { plan }
    }
}

impl Tofu {
    /// Repeats the steps that were planned, and destroys what that made. `clean_up` has that of the subject.
    pub async fn judge(&self, bench: &Bench<'_>, steps: &mut [StepResult], clean_up: &mut Findings) {
        let workspace = self.workspace(&bench.folder, &bench.shared.stop.insisted);
        let mut obstacle = (!clean_up.has_passed()).then_some("our own object was not cleaned up");
        // Its create could take that object over, and its destroy would then delete it.
        obstacle = obstacle.or(bench.has_abandoned.then_some("an object of ours is left in place"));
        let mut applied = None;
        for step in steps.iter_mut().filter(|step| step.action.is_some() || step.is_invalid) {
            let turn = match (obstacle, step.turn.take()) {
                (None, Some(Ok(turn))) => turn,
                (Some(why), _) | (None, Some(Err(why))) => {
                    step.findings.notes.push(format!("not compared with OpenTofu, because {why}"));
                    obstacle = obstacle.or(step.is_applied.then_some("an earlier step was not"));
                    continue;
                }
                (None, None) => continue,
            };
            let (doing, mut has_applied) = ("repeating the step with OpenTofu", false);
            match bench.progress.during(doing, repeat(bench, &workspace, &turn, step, &mut has_applied)).await {
                Ok((verdict, errors)) => compare(step, verdict, &errors),
                Err(error) => step.findings.failures.push(format!("OpenTofu: {error:#}")),
            }
            let has_failed_alone =
                step.tofu.as_ref().is_none_or(|it| it.verdict.apply_failed && !step.has_apply_failed);
            if has_applied && has_failed_alone {
                step.findings.notes.push("OpenTofu's failed apply may have left an object that its state lacks".into());
            }
            if step.tofu.as_ref().is_none_or(|judgement| !judgement.agrees) && step.is_applied != has_applied {
                obstacle = Some("it did not apply an earlier step");
            }
            applied = has_applied.then_some(turn).or(applied);
        }
        if let Some(turn) = applied
            && workspace.holds_objects()
        {
            let destroyed =
                bench.progress.during("cleaning up after OpenTofu", destroy(bench, &workspace, &turn)).await;
            clean_up
                .failures
                .extend(destroyed.err().map(|error| format!("OpenTofu's object was not deleted: {error:#}")));
        }
    }
}

/// It applies only what the engine applied. Also returns its errors.
async fn repeat(
    bench: &Bench<'_>,
    workspace: &Workspace<'_>,
    turn: &Replay,
    step: &StepResult,
    has_applied: &mut bool,
) -> Result<(PlanOutline, String)> {
    go_on(&bench.shared.stop)?;
    workspace.configure(turn).context("cannot write its files")?;
    if let Err(Failure { errors, is_refusal }) = workspace.run(turn, &["plan", "-json", "-out=plan"]).await? {
        go_on(&bench.shared.stop)?;
        ensure!(is_refusal, "it failed before it judged the spec: {errors}");
        return Ok((PlanOutline { invalid: true, ..PlanOutline::default() }, errors));
    }
    let shown = workspace.run(turn, &["show", "-json", "plan"]).await?.map_err(|it| anyhow!(it.errors))?;
    let plan =
        serde_json::from_slice(&shown).ok().and_then(|plan| PlanOutline::of_plan(&plan, &turn.schema.state.block));
    let verdict = plan.context("its plan cannot be read")?;
    if !step.is_applied {
        return Ok((verdict, String::new()));
    }
    go_on(&bench.shared.stop)?;
    *has_applied = true;
    let errors = workspace.run(turn, &["apply", "-json", "plan"]).await?.err().map(|it| it.errors);
    Ok((PlanOutline { apply_failed: errors.is_some(), ..verdict }, errors.unwrap_or_default()))
}

fn compare(step: &mut StepResult, theirs: PlanOutline, errors: &str) {
    let ours = PlanOutline::ours(step);
    let agrees = ours.agrees(&theirs);
    if !agrees {
        let errors = if errors.is_empty() { String::new() } else { format!(" ({errors})") };
        let line = format!("OpenTofu {}{errors}, but tfbridge {}", theirs.describe(), ours.describe());
        match theirs.only_resets(&ours, &step.unset) {
            true => {
                step.findings.notes.push(format!("{line}: unsetFields: Ignore leaves {} alone", listed(&step.unset)))
            }
            false => step.findings.failures.push(line),
        }
    }
    step.tofu = Some(TofuComparison { agrees, verdict: theirs });
}

/// With the files of its last apply, because later ones may be invalid.
async fn destroy(bench: &Bench<'_>, workspace: &Workspace<'_>, turn: &Replay) -> Result<()> {
    workspace.configure(turn).context("cannot write its files")?;
    ensure!(!bench.shared.stop.insisted.is_cancelled(), "interrupted");
    workspace.run(turn, &["destroy", "-json", "-auto-approve"]).await?.map(drop).map_err(|it| anyhow!(it.errors))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unset_fields_explain_only_what_resetting_them_does() {
        let set = |field: &str| BTreeSet::from([field.to_owned()]);
        let plans = |action, field| {
            let forcing = if action == Action::Replace { set(field) } else { BTreeSet::new() };
            PlanOutline { action: Some(action), forcing, changed: set(field), ..PlanOutline::default() }
        };
        for (ours, theirs, is_explained) in [
            (Action::None, plans(Action::Update, "unset"), true),
            (Action::Update, plans(Action::Replace, "unset"), true),
            (Action::None, plans(Action::Update, "other"), false),
            (Action::None, plans(Action::Replace, "other"), false),
            (Action::None, plans(Action::Create, "unset"), false),
            (Action::Update, plans(Action::None, "unset"), false),
            (Action::Update, PlanOutline { apply_failed: true, ..plans(Action::Update, "unset") }, false),
        ] {
            assert_eq!(theirs.only_resets(&plans(ours, "ours"), &set("unset")), is_explained, "{}", theirs.describe());
        }
    }
}
