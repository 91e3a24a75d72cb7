//! Applying the `given` objects, and one step: plan, compare, apply, and check the result.

use anyhow::{Context, Result};

use super::{
    bench::{Bench, Scene, go_on},
    clean_up::LEFT_IN_PLACE,
    expect::{describe, fields_of, listed, top_field},
    import,
    notes::{self, Course},
    results::{Findings, Played, StepResult},
    scenario::Step,
    tofu::Replay,
};
use crate::{
    engine::{self, Done, RecordedObject},
    manifest::{Class, Mode, ObjectRef, Replace},
    runner::{Run, Unit},
    schema::Block,
    status::{Action, ConditionType, Reason, Status},
};

fn scene(step: &Step) -> Scene<'_> {
    Scene { version: step.version.as_deref(), subject: Some(&step.subject) }
}

pub fn unit<'r>(run: &'r Run, id: &ObjectRef) -> Result<&'r Unit> {
    run.units.iter().find(|unit| unit.id == *id).with_context(|| format!("{id} is not in the run"))
}

/// Its errors, or else the message of its Synced condition.
pub fn complaints(status: &Status) -> Vec<String> {
    let errors = Vec::from_iter(status.errors().map(describe));
    let synced = status.condition(ConditionType::Synced).map(|synced| format!("{}: {}", synced.reason, synced.message));
    if errors.is_empty() { vec![synced.unwrap_or_else(|| "it was not tried".to_owned())] } else { errors }
}

/// Finds every step's provider before anything is made, and applies the `given` resources.
pub async fn set_up(bench: &mut Bench<'_>, played: &mut Played) -> Result<()> {
    let scenario = bench.scenario;
    for (step, result) in scenario.steps.iter().zip(&mut played.steps) {
        let (binary, schemas) = bench.provider(scenario.provider(), scene(step)).await?;
        result.version = Some(binary.version.clone());
        played.types.extend(schemas.type_of_kind(&step.subject.id.kind).map(str::to_owned));
    }
    if scenario.given.iter().all(|object| object.id.class() != Class::Resource) {
        return Ok(());
    }
    let scene = Scene { subject: None, ..scene(&scenario.steps[0]) };
    let run = bench.plan(scene, None).await?;
    played.set_up.failures = troubles(&run, |status| status.errors().next().is_some());
    if played.set_up.failures.is_empty() {
        apply(bench, scene, &run).await?;
        played.set_up.failures = troubles(&run, |status| !status.is_ready() || status.errors().next().is_some());
    }
    for unit in &run.units {
        let summary = unit.state().record.as_deref().and_then(|record| engine::RecordSummary::of(record).ok());
        played.types.extend(summary.map(|summary| summary.type_name));
    }
    Ok(())
}

fn troubles(run: &Run, is_bad: impl Fn(&Status) -> bool) -> Vec<String> {
    let bad = run.units.iter().filter(|unit| is_bad(&unit.status()));
    bad.flat_map(|unit| complaints(&unit.status()).into_iter().map(|text| format!("{}: {text}", unit.id))).collect()
}

/// Approves every plan, except one that goes on without an object that may still exist.
pub fn approve(unit: &Unit) {
    use Reason::*;
    let is_routine = matches!(unit.status().reason(), Some(ReplacementRequired | ApprovalRequired | NotConverging));
    unit.state().confirmed = is_routine;
}

async fn apply<'a>(bench: &mut Bench<'a>, scene: Scene<'a>, run: &std::sync::Arc<Run>) -> Result<()> {
    bench.commit(scene).await?;
    run.units.iter().for_each(approve);
    run.apply().await;
    // The apply may have settled whether an object is imported or this run's own.
    bench.commit(scene).await?;
    go_on(&bench.shared.stop)
}

pub async fn run<'a>(bench: &mut Bench<'a>, step: &'a Step, result: &mut StepResult) -> Result<()> {
    let (binary, schemas) = bench.provider(bench.scenario.provider(), scene(step)).await?;
    let schema = schemas.type_of_kind(&step.subject.id.kind).map(|name| schemas.resource(name)).transpose()?.flatten();
    let run = bench.plan(scene(step), None).await?;
    let unit = unit(&run, &step.subject.id)?;
    if bench.shared.tofu.is_some() {
        result.turn = Some(Replay::prepare(&run, unit, binary, &schemas, schema.clone(), &mut bench.secrets).await);
    }
    let planned = unit.state().planned.as_deref().cloned().unwrap_or_default();
    if compare_plan(&run, unit, step, result) {
        let is_held = is_held(unit);
        let before = unit.state().record.clone();
        let applied = apply(bench, scene(step), &run).await;
        if unit.state().done.contains(&Done::DeletedOld) {
            bench.replaced.extend(before);
        }
        let is_abandoning = result.action == Some(Action::Replace) && unit.lifecycle().spares_remote();
        if is_abandoning && !is_held {
            bench.has_abandoned = true;
            result.findings.notes.push(format!("the old object is {LEFT_IN_PLACE}"));
        }
        applied?;
        result.is_applied = !is_held;
        result.has_apply_failed = unit.status().errors().next().is_some();
        let block = schema.as_ref().map(|schema| &schema.state.block);
        compare_result(unit, step, is_held, block.unwrap_or(&Block::default()), &mut result.findings);
        if result.findings.failures.is_empty() && !result.has_apply_failed {
            let asked = &bench.shared.stop.asked;
            asked
                .run_until_cancelled(Box::pin(import::check(bench, &run, unit, result)))
                .await
                .context("interrupted")?;
        }
    }
    let object = unit.state().record.as_deref().and_then(RecordedObject::of);
    let course = object.map(|object| Course { asked: object.asked, planned, result: object.view }).unwrap_or_default();
    result.findings.notes.extend(notes::of_warnings(&unit.state().warnings, &course, &mut bench.noted));
    Ok(())
}

/// Returns whether to apply.
fn compare_plan(run: &Run, unit: &Unit, step: &Step, result: &mut StepResult) -> bool {
    let (status, findings) = (unit.status(), &mut result.findings);
    let errors = Vec::from_iter(status.errors());
    if !errors.is_empty() {
        result.is_invalid = true;
        findings.failures.extend(step.expect.of_errors(&errors));
        if step.expect.needs_plan() && findings.failures.is_empty() {
            findings.failures.push("these problems stop the plan, so there is no action or object to compare".into());
        }
        return false;
    }
    findings.failures.extend(troubles(run, |status| status.errors().next().is_some()));
    let Some(plan) = &status.plan else {
        findings.failures.extend(complaints(&status));
        return false;
    };
    let restless = run.units.iter().filter(|other| other.id != unit.id && other.has_changes());
    findings.notes.extend(restless.map(|it| format!("the given {} plans {:?}", it.id, it.status().action())));
    (result.action, result.fields) = (Some(plan.action), fields_of(plan));
    result.unset = status.drift.iter().filter_map(|drift| top_field(&drift.field)).collect();
    findings.failures.extend(step.expect.of_plan(plan));
    findings.failures.is_empty()
}

/// Whether the spec's own lifecycle forbids the plan.
fn is_held(unit: &Unit) -> bool {
    match (unit.status().action(), unit.lifecycle()) {
        (Action::None, _) => false,
        (action, it) => it.mode == Mode::Observe || action == Action::Replace && it.replace == Replace::Never,
    }
}

/// An apply ends with a fresh read and plan, which the unit's status now holds.
fn compare_result(unit: &Unit, step: &Step, is_held: bool, block: &Block, findings: &mut Findings) {
    let status = unit.status();
    let errors = Vec::from_iter(status.errors());
    findings.failures.extend(step.expect.of_errors(&errors));
    let has_changed = unit.state().done.iter().any(|done| matches!(done, Done::Created | Done::Updated));
    let may_not_settle = step.expect.settles == Some(false);
    match status.plan.as_ref().map(|plan| (plan.action, listed(&fields_of(plan)))) {
        _ if (is_held || !errors.is_empty()) && step.expect.settles.is_some() && findings.failures.is_empty() => {
            findings.failures.push("no apply succeeded, so there is nothing to compare with settles".to_owned());
        }
        _ if !errors.is_empty() => {}
        _ if is_held => findings.notes.push("not applied, because its lifecycle forbids it".to_owned()),
        Some((Action::None, _)) if may_not_settle => {
            findings.failures.push("expected it not to settle, but the next plan is None".to_owned());
        }
        Some((Action::None, _)) if unit.state().is_synced() => {}
        Some((action, _)) if action != Action::None && has_changed && may_not_settle => {}
        Some((action, fields)) if action != Action::None && has_changed => {
            findings.failures.push(format!("it does not settle: after the apply, the plan is {action:?} for {fields}"));
        }
        _ => findings.failures.extend(complaints(&status)),
    }
    if findings.failures.is_empty() && !step.expect.at_provider.is_empty() {
        match unit.state().record.as_deref().and_then(RecordedObject::of) {
            Some(object) => findings.failures.extend(step.expect.of_object(block, &object.view)),
            None => findings.failures.push("there is no object to compare with atProvider".to_owned()),
        }
    }
}
