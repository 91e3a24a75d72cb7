//! Evaluating a manifest that is no resource, over what the run has planned or applied: outputs and conditions.

use std::sync::Arc;

use super::{Run, Unit, View};
use crate::{
    engine::{Related, Request},
    source::SourceError,
    status::{Problem, ProblemReason, Reason},
    terraform::{Condition, Formula, Lowered, Timing, violation},
    value::Value,
};

impl Run {
    pub(super) fn request_to_evaluate(&self, formula: &Formula, view: View) -> Request {
        let manifest = Arc::new(formula.object.parse());
        let needs = manifest.needs(|id| self.others.get(id).cloned());
        let found = needs.into_iter().filter_map(|id| self.related(&id, view).map(|related| (id, related)));
        let own = formula.secret.iter().map(|it| (it.id.clone(), Related::of(it.parse())));
        Request {
            related: found.chain(own).collect(),
            manifest,
            shared: Some(self.context.reads.clone()),
            ..Request::default()
        }
    }

    /// Its fields.
    pub async fn evaluate(&self, formula: &Formula, view: View) -> Result<Value, Vec<Problem>> {
        self.context.engine.evaluate(self.request_to_evaluate(formula, view)).await
    }

    pub async fn read_data(
        &self,
        formula: &Formula,
        input: &str,
        view: View,
        read_epoch: String,
    ) -> Result<Value, Vec<Problem>> {
        self.context.engine.read_data(Request { read_epoch, ..self.request_to_evaluate(formula, view) }, input).await
    }

    /// Whether it reads a resource that has no value to give, which that resource's own status explains.
    pub fn is_held_up(&self, formula: &Formula, view: View) -> bool {
        let has_value =
            |unit: &Unit| if view == View::Planned { unit.state().planned.is_some() } else { unit.state().is_synced() };
        let needs = formula.object.parse().needs(|id| self.others.get(id).cloned());
        needs.iter().filter_map(|id| self.unit(id)).any(|unit| !has_value(unit))
    }

    /// `false` while that is not known.
    pub async fn holds(&self, condition: &Condition, view: View) -> Result<bool, SourceError> {
        let Condition { failure, location, formula, .. } = condition;
        let message = match self.evaluate(formula, view).await {
            Ok(fields) if fields.get("condition").is_unknown() => return Ok(false),
            Ok(fields) if fields.get("condition").to_text().as_deref() == Some("true") => return Ok(true),
            Ok(fields) => violation(failure, fields.get("message")),
            Err(_) if self.is_held_up(formula, view) => return Ok(false),
            Err(problems) => format!("{failure}: {}", problems.first().map_or("", |it| &it.message)),
        };
        Err(location.error(message))
    }

    /// Tells the units what only the files know of them.
    pub fn take_in(&self, lowered: &Lowered) {
        for unit in lowered.provisional.iter().filter_map(|id| self.unit(id)) {
            unit.state().is_provisional = true;
        }
        for placement in lowered.placements.iter().filter(|it| it.from != it.to) {
            self.unit(&placement.object)
                .iter()
                .for_each(|unit| unit.state().moved_from = Some(placement.from.to_string()));
        }
        for condition in &lowered.conditions {
            let owner = condition.owner.as_ref().and_then(|id| self.unit(id));
            owner.iter().for_each(|unit| unit.state().conditions.push(condition.clone()));
            for unit in condition.guarded.iter().filter_map(|id| self.unit(id)) {
                let guard = Condition { timing: Timing::Before, guarded: Vec::new(), ..condition.clone() };
                unit.state().conditions.push(guard);
            }
        }
    }

    /// Fails the unit, and so holds up its readers, if one of its conditions for this moment does not hold.
    pub async fn meets_conditions(&self, unit: &Unit, timing: Timing) -> bool {
        let conditions = unit.state().conditions.clone();
        for condition in conditions.iter().filter(|it| it.timing == timing) {
            if let Err(error) = self.holds(condition, View::Applied).await {
                // The problem is shown at the unit's own line, which need not be the condition's.
                let message = format!("{} ({})", error.message, error.location);
                self.fail(unit, Reason::InvalidSpec, ProblemReason::InvalidValue, message);
                return false;
            }
        }
        true
    }
}
