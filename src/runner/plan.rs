//! Validating and planning. Nothing here writes.

use std::sync::Arc;

use super::{Direction, Goal, Run, Unit, View, load};
use crate::{
    engine::{Done, Request, Verb},
    status::Reason,
};

impl Run {
    pub async fn validate(self: &Arc<Self>) {
        let validate = async |run: Arc<Self>, at: usize| {
            let unit = &run.units[at];
            let outcome = run.context.engine.run(Verb::Validate, run.request(unit, View::Planned)).await;
            unit.state().note(outcome);
        };
        self.each(&self.order, Direction::InputsFirst, Goal::Converge, validate).await;
        self.find_schemas().await;
    }

    pub async fn plan(self: &Arc<Self>) {
        self.survey_claims().await;
        self.each(&self.order, Direction::InputsFirst, Goal::Converge, Self::plan_one).await;
        self.plan_deletions().await;
        self.find_schemas().await;
    }

    /// For the resources that have a problem in their spec.
    async fn find_schemas(&self) {
        let has_problem = |unit: &&Unit| unit.status().problems.iter().any(|it| it.field.starts_with("spec."));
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
        let Some(mut outcome) = self.ask(at, Verb::Plan, request).await else { return };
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
