//! The course of a pass for each verb. Only here are the findings of the steps put together.

pub mod delete;
mod deposed;
pub mod discover;
mod eviction;
pub mod examine;
pub mod move_record;
mod reconcile;
pub mod take_over;
mod validate;

use serde_json::json;

use super::{
    Next, Verb, apply,
    outcome::Draft,
    pass::{Notes, Pass},
    plan::forecast,
    record::{Record, ReplacementState},
    stop::{Step, Stop, check},
};
use crate::{
    manifest::Class,
    plan::{gate, id::plan_id},
    schema::names,
    statefile::address::ADDRESS_ANNOTATION,
    status::{PlanSummary, Problem, ProblemReason, Reason},
};

pub async fn run(pass: &Pass<'_>, draft: &mut Draft) -> Step<Stop> {
    if pass.verb == Verb::Validate {
        refuse_excess(pass)?;
    }
    match (pass.id().class(), pass.verb) {
        (Class::Resource, Verb::Validate) => return validate::resource(pass, draft).await,
        (_, Verb::Validate) if pass.id().is_config() => return validate::config(pass, &mut draft.notes).await,
        (Class::Resource, _) => {}
        _ => {
            let example = names::api_version("aws");
            let complaint = format!("expected a managed resource, with a name and an apiVersion such as {example}");
            return Err(Stop::invalid_spec(ProblemReason::UnknownKind, "apiVersion", complaint));
        }
    }
    open(pass, draft)?;
    if let Some(joined) = apply::follow_intent(pass, &mut draft.record, &mut draft.notes).await? {
        (draft.findings.operation, draft.findings.done) = (Some(joined.operation), joined.done);
        return Ok(joined.stop);
    }
    if pass.request.join_only {
        return Ok(Stop::new(Reason::ChangesPending, "No change is under way."));
    }
    remember_spec(pass, &mut draft.record);
    draft.record.add_granted_reads(&pass.foreign_sources());
    let is_evicted = matches!(draft.record.replacement(), ReplacementState::Evicted { .. });
    let pass = &Pass { has_object: draft.record.present().is_some(), is_evicted, ..pass.clone() };
    if pass.manifest.is_paused() {
        return Ok(Stop::paused());
    }
    if let Some(stop) = draft.record.hindrance(pass.manifest, pass.is_deleting()) {
        return Ok(stop);
    }
    if pass.is_deleting() {
        return delete::delete(pass, draft).await;
    }
    if let Some(evictor) = eviction::evictor(pass) {
        return eviction::make_way(pass, evictor, draft).await;
    }
    refuse_excess(pass)?;
    if pass.verb != Verb::Plan || pass.request.forecasts.is_empty() {
        return reconcile::reconcile(pass, draft).await;
    }
    let (effect, view) = forecast::foresee(pass, &mut draft.record, &mut draft.notes).await?;
    draft.findings.forecast = Some(forecast::of(pass, effect, view, &draft.record, &draft.notes));
    Ok(Stop::new(Reason::ChangesPending, ""))
}

fn refuse_excess(pass: &Pass) -> Step<()> {
    pass.manifest.spec.excess.clone().map_or(Ok(()), |problem| Err(Stop::problem(Reason::InvalidSpec, problem)))
}

/// With a broken `providerConfigRef`, the default config must not stand in.
fn refuse_broken_spec(pass: &Pass, notes: &mut Notes) -> Step<()> {
    check(pass.manifest.problems.clone(), Reason::InvalidSpec, &mut notes.warnings)
}

pub fn refuse_cycle(pass: &Pass) -> Step<()> {
    let Some(first) = pass.request.cycle.first() else { return Ok(()) };
    let chain = Vec::from_iter(pass.request.cycle.iter().chain([first]).map(ToString::to_string));
    let complaint = format!("these read each other in a cycle: {}", chain.join(" -> "));
    Err(Stop::problem(Reason::DependencyCycle, Problem::at(ProblemReason::Conflict, "spec.inputs", complaint)))
}

fn remember_spec(pass: &Pass, record: &mut Record) {
    if pass.manifest.problems.is_empty() && !pass.is_deleting() {
        record.remember_spec(&pass.lifecycle, pass.manifest.annotation(ADDRESS_ANNOTATION));
    }
}

/// Takes in the record of the request, unless it is lost or older than the status.
fn open(pass: &Pass, draft: &mut Draft) -> Step<()> {
    if let Some(bytes) = &pass.request.record {
        let record = Record::decode(bytes).map_err(Stop::invalid_record)?;
        if record.object() != pass.id() {
            let (object, namespace) = (record.object(), &record.object().namespace);
            return Err(Stop::invalid_record(format!("the record is that of {object} in namespace {namespace}")));
        }
        draft.start_from(record);
        if let Some(newest) = pass.last_serial().filter(|newest| *newest > draft.record.serial()) {
            accept_older(pass, newest, draft)?;
        }
    } else {
        accept_absence(pass)?;
    }
    if let Some(uid) = &pass.manifest.metadata.uid {
        draft.record.bind_to(uid);
    }
    draft.is_open = true;
    Ok(())
}

fn accept_absence(pass: &Pass) -> Step<()> {
    let finds_it_again = pass.manifest.spec.import.is_some() || pass.is_observer();
    // A deletion goes on, because its own last step removes the record.
    if !pass.manifest.status().implies_record() || finds_it_again || pass.is_deleting() {
        return Ok(());
    }
    let complaint = "the status speaks of a remote object, but its record is missing";
    let hint = format!(
        "Restore the record with `tfbridge state restore`, or find the object and {}. To make a new one, delete this \
         resource and create it again.",
        gate::how_to_import(pass.manifest.is_child())
    );
    let problem = Problem::error(ProblemReason::InvalidRecord, "", complaint).hint(hint);
    Err(Stop::problem(Reason::InvalidRecord, problem).then(Next::Retry))
}

/// Stops until a person approves going on with this very record.
fn accept_older(pass: &Pass, newest: u64, draft: &mut Draft) -> Step<()> {
    let facts = json!([pass.id(), pass.manifest.metadata.uid, draft.record.serial(), newest]);
    let id = plan_id(draft.record.key().as_bytes(), &facts, false);
    let plan = PlanSummary { id, awaits_approval: true, ..PlanSummary::default() };
    if pass.is_approved(&plan) || (pass.is_deleting() && pass.lifecycle.spares_remote()) {
        draft.record.accept_as_restored(newest);
        return Ok(());
    }
    let message = format!(
        "The record is older than the last change to this object, as after restoring a backup. Restore a newer \
         one, or remove it with `{}` and name the object in spec.import. To go on with this one, for which no \
         earlier approval counts: {}",
        pass.removal_command(),
        pass.approval_command(&plan.id)
    );
    draft.findings.plan = Some(plan);
    Err(Stop::problem(Reason::InvalidRecord, Problem::error(ProblemReason::InvalidRecord, "", message))
        .then(Next::Retry))
}
