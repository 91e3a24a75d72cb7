//! Validating and planning. Nothing here writes.

use std::{collections::HashMap, sync::Arc};

use serde_json::Value as Json;

use super::{Direction, Goal, Run, Unit, View, load};
use crate::{
    engine::{Done, Outcome, Request, Verb},
    manifest::ObjectRef,
    status::{Action, Reason},
};

/// The plans that an expansion needed, each with the manifest that it was for.
#[derive(Default)]
pub struct PlanCache(HashMap<ObjectRef, (Arc<Json>, Outcome)>);

impl PlanCache {
    pub fn lend(&self, run: &Run) {
        for (unit, (manifest, outcome)) in self.0.iter().filter_map(|(id, plan)| Some((run.unit(id)?, plan))) {
            unit.state().earlier_plan = (unit.manifest.json() == manifest).then(|| outcome.clone());
        }
    }
}

impl Run {
    pub async fn validate(self: &Arc<Self>) {
        let validate = async |run: Arc<Self>, at: usize| {
            let unit = &run.units[at];
            if let Some(outcome) = run.ask(at, Verb::Validate, run.request(unit, View::Planned)).await {
                unit.state().note(outcome);
            }
        };
        self.each(&self.order, Direction::InputsFirst, Goal::Converge, validate).await;
        self.find_schemas().await;
    }

    pub async fn plan(self: &Arc<Self>) {
        self.survey_claims().await;
        self.plan_changes().await;
        self.plan_deletions().await;
        self.find_schemas().await;
    }

    /// Of the units that are to converge.
    pub async fn plan_changes(self: &Arc<Self>) {
        self.each(&self.order, Direction::InputsFirst, Goal::Converge, Self::plan_one).await;
    }

    /// Plans what the cache lacks, and adds it. A replacement is left out: its plan lists readers that are yet to come.
    pub async fn plan_with(self: &Arc<Self>, cache: &mut PlanCache) {
        cache.lend(self);
        let plan = async |run: Arc<Self>, at: usize| {
            let unit = &run.units[at];
            let Some(outcome) = run.ask(at, Verb::Plan, run.request(unit, View::Planned)).await else { return };
            let is_final = outcome.status.action() != Action::Replace && outcome.planned.is_some();
            run.note_plan(at, outcome.clone());
            unit.state().earlier_plan = is_final.then_some(outcome);
        };
        self.each(&self.order, Direction::InputsFirst, Goal::Converge, plan).await;
        let made =
            |unit: &Unit| Some((unit.id.clone(), (unit.manifest.json().clone(), unit.state().earlier_plan.take()?)));
        cache.0.extend(self.units.iter().filter_map(made));
    }

    /// For the resources that have a problem in their spec.
    async fn find_schemas(&self) {
        let has_problem = |unit: &&Unit| {
            unit.instance.is_none() && unit.status().problems.iter().any(|it| it.field.starts_with("spec."))
        };
        for unit in self.units.iter().filter(has_problem) {
            let provider = unit.id.provider_name().unwrap_or_default();
            let schemas = load::schemas(provider, &self.stack, &self.context.engine).await;
            unit.state().schema = schemas.and_then(|all| all.resource(all.type_of_kind(&unit.id.kind)?).ok()?);
        }
    }

    async fn plan_one(self: Arc<Self>, at: usize) {
        let unit = &self.units[at];
        let wants_forecast = self.dependencies.readers(&unit.id).next().is_some();
        let request = Request { wants_forecast, ..self.request(unit, View::Planned) };
        if let Some(outcome) = self.ask(at, Verb::Plan, request).await {
            self.note_plan(at, outcome);
        }
    }

    fn note_plan(&self, at: usize, mut outcome: Outcome) {
        let unit = &self.units[at];
        let waits = outcome.status.reason() == Some(Reason::WaitingForDependency);
        let deferred = waits && self.inputs(at).any(|input| input.has_changes());
        let mut state = unit.state();
        state.deferred = deferred;
        state.imports = outcome.adopted || outcome.done == Some(Done::Imported);
        state.unsaved = std::mem::take(&mut outcome.record);
        state.note(outcome);
        drop(state);
        self.note_evictions(unit);
    }
}
