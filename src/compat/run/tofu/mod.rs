//! `--against tofu`: a real OpenTofu repeats the steps of the subject, and the verdicts are compared.

mod config;
mod process;
mod turn;

use std::collections::BTreeSet;

use anyhow::{Context, Result, anyhow};
use serde::Serialize;
use serde_json::Value as Json;

use self::process::Workspace;
pub use self::{process::Tofu, turn::Turn};
use super::{
    bench::{Bench, go_on},
    expect::listed,
    results::{Findings, StepResult},
};
use crate::{schema::Block, status::Action};

#[derive(Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
struct Verdict {
    /// `None` if the plan fails.
    action: Option<Action>,
    forcing: BTreeSet<String>,
    invalid: bool,
    apply_failed: bool,
}

#[derive(Serialize)]
pub struct Judgement {
    agrees: bool,
    #[serde(flatten)]
    verdict: Verdict,
}

impl Verdict {
    fn ours(step: &StepResult) -> Self {
        let forcing = if step.action == Some(Action::Replace) { step.fields.clone() } else { BTreeSet::new() };
        Self { action: step.action, forcing, invalid: step.is_invalid, apply_failed: step.has_apply_failed }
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
        Some(Self { action: Some(action), forcing, ..Self::default() })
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
            if step.tofu.as_ref().is_none_or(|judgement| !judgement.agrees) && step.is_applied != has_applied {
                obstacle = Some("it did not apply an earlier step");
            }
            applied = has_applied.then_some(turn).or(applied);
        }
        if let Some(turn) = applied.filter(|_| workspace.holds_objects()) {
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
    turn: &Turn,
    step: &StepResult,
    has_applied: &mut bool,
) -> Result<(Verdict, String)> {
    go_on(&bench.shared.stop)?;
    workspace.configure(turn).context("cannot write its files")?;
    if let Err(errors) = workspace.run(turn, &["plan", "-json", "-out=plan"]).await? {
        go_on(&bench.shared.stop)?;
        return Ok((Verdict { invalid: true, ..Verdict::default() }, errors));
    }
    let shown = workspace.run(turn, &["show", "-json", "plan"]).await?.map_err(|errors| anyhow!(errors))?;
    let plan = serde_json::from_slice(&shown).ok().and_then(|plan| Verdict::of_plan(&plan, &turn.schema.state.block));
    let verdict = plan.context("its plan cannot be read")?;
    if !step.is_applied {
        return Ok((verdict, String::new()));
    }
    go_on(&bench.shared.stop)?;
    *has_applied = true;
    let errors = workspace.run(turn, &["apply", "-json", "plan"]).await?.err();
    Ok((Verdict { apply_failed: errors.is_some(), ..verdict }, errors.unwrap_or_default()))
}

fn compare(step: &mut StepResult, theirs: Verdict, errors: &str) {
    let ours = Verdict::ours(step);
    let agrees = ours == theirs;
    if !agrees {
        let errors = if errors.is_empty() { String::new() } else { format!(" ({errors})") };
        let line = format!("OpenTofu {}{errors}, but tfbridge {}", theirs.describe(), ours.describe());
        let is_explained = !step.unset.is_empty()
            && !theirs.invalid
            && ours.forcing.is_subset(&theirs.forcing)
            && theirs.forcing.difference(&ours.forcing).all(|field| step.unset.contains(field));
        match is_explained {
            true => {
                step.findings.notes.push(format!("{line}: unsetFields: Ignore leaves {} alone", listed(&step.unset)))
            }
            false => step.findings.failures.push(line),
        }
    }
    step.tofu = Some(Judgement { agrees, verdict: theirs });
}

/// With the files of its last apply, because later ones may be invalid.
async fn destroy(bench: &Bench<'_>, workspace: &Workspace<'_>, turn: &Turn) -> Result<()> {
    workspace.configure(turn).context("cannot write its files")?;
    anyhow::ensure!(!bench.shared.stop.insisted.is_cancelled(), "interrupted");
    workspace.run(turn, &["destroy", "-json", "-auto-approve"]).await?.map(drop).map_err(|errors| anyhow!(errors))
}
