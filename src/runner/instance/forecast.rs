//! What an instance in a cluster should come to: its expansion, judged against what its children now are.

use std::{collections::BTreeSet, sync::Arc};

use super::{expansion::Expansion, outputs};
use crate::{
    engine::{Related, Stop, readable_view},
    manifest::{Class, ObjectRef, stack::Stack},
    module::{
        child::{Wanted, is_written},
        rollout::{Forecast, Target},
    },
    runner::{Context, Goal, Run, View, surroundings::Surroundings},
    status::{Action, Problem, ProblemReason, Reason},
    terraform::Timing,
    value::Value,
};

fn run_over(context: Context, stack: Stack) -> Result<Arc<Run>, Stop> {
    let goal = |id: &ObjectRef| (id.class() == Class::Resource).then_some(Goal::Converge);
    let cycle = |error: anyhow::Error| Problem::error(ProblemReason::Conflict, "", error.to_string());
    Run::of_chosen(context, stack, goal).map_err(|error| Stop::problem(Reason::DependencyCycle, cycle(error)))
}

impl Expansion {
    fn is_written(&self, wanted: &Wanted) -> bool {
        let live = |id| self.context.surroundings.objects.get(id);
        wanted
            .secret
            .iter()
            .chain([&wanted.object])
            .all(|own| live(&own.id).is_some_and(|it| is_written(own, &it.object)))
    }

    pub fn is_all_written(&self) -> bool {
        self.wanted.iter().all(|wanted| wanted.is_provisional || self.is_written(wanted))
    }

    /// A run with no units, in which each child has the values that `view` gives it.
    pub fn viewed(&self, view: impl Fn(&Wanted, &Related) -> Option<Value>) -> Result<Arc<Run>, Stop> {
        let mut around = Surroundings::clone(&self.context.surroundings);
        for wanted in &self.wanted {
            let found = around.objects.entry(wanted.id().clone()).or_default();
            found.planned = Some(Arc::new(view(wanted, found).unwrap_or(Value::Unknown)));
        }
        run_over(Context { surroundings: Arc::new(around), ..self.context.clone() }, Stack::default())
    }

    /// With the outputs as the children now give them.
    pub async fn target(
        &self,
        revision: &str,
        stirring: &BTreeSet<ObjectRef>,
        problems: &mut Vec<Problem>,
    ) -> Result<(Target, Value), Stop> {
        let is_current = |wanted: &Wanted| self.is_written(wanted) && !stirring.contains(wanted.id());
        let run = self.viewed(|wanted, live| readable_view(live).filter(|_| is_current(wanted)))?;
        let doubts = run.doubts(&self.lowered, View::Applied, problems).await;
        let mut guarded = BTreeSet::new();
        for condition in &doubts {
            guarded.extend(condition.guarded.iter().cloned());
            match (&condition.owner, condition.timing) {
                (Some(owner), Timing::After) => {
                    guarded.extend(self.wanted.iter().filter(|it| it.sources.contains(owner)).map(|it| it.id().clone()))
                }
                (owner, _) => guarded.extend(owner.clone()),
            }
        }
        let values = run.outputs(&self.lowered, View::Applied, problems).await;
        let is_sound = values.is_known() && doubts.is_empty();
        let mut sources = outputs::sources(&self.lowered);
        sources.retain(|source| self.wanted.iter().any(|wanted| wanted.id() == source));
        let target = Target {
            revision: revision.to_owned(),
            wanted: self.wanted.clone(),
            fates: self.fates(),
            superseded: self.superseded().cloned().collect(),
            guarded,
            is_partial: self.lowered.is_partial || !doubts.is_empty(),
            output_sources: is_sound.then(|| sources.into_iter().collect()),
            forecast: None,
        };
        Ok((target, values))
    }

    /// Plans the children that would be written, and those that read them. `stored` is given for a new revision.
    pub async fn forecast(
        &self,
        stored: Option<Option<&Value>>,
        problems: &mut Vec<Problem>,
    ) -> Result<Forecast, Stop> {
        let stack = Stack::new(self.lowered.objects.clone()).unwrap_or_default();
        let run = run_over(self.context.clone(), stack)?;
        run.plan_changes().await;
        let (mut forecast, mut touched) = (Forecast { is_whole: true, ..Forecast::default() }, BTreeSet::new());
        for wanted in &self.wanted {
            let is_touched = !self.is_written(wanted) || wanted.sources.iter().any(|source| touched.contains(source));
            let Some(unit) = run.unit(wanted.id()).filter(|_| is_touched) else { continue };
            touched.insert(wanted.id());
            let (status, address) = (unit.status(), wanted.entry().address);
            let is_planned = unit.state().planned.is_some();
            if let Some(plan) = status.plan.as_ref().filter(|plan| is_planned && plan.action != Action::None) {
                forecast.plans.insert(wanted.id().clone(), plan.clone());
            }
            if !wanted.is_provisional && !is_planned {
                forecast.is_whole = false;
                let mut errors = Vec::from_iter(status.errors().cloned());
                // What waits for a sibling, or is busy, will be planned without anybody's help.
                if errors.is_empty() && wanted.sources.is_empty() && !unit.state().busy {
                    errors.extend(
                        unit.errors().iter().map(|it| Problem::error(ProblemReason::NotFound, "", &it.message)),
                    );
                }
                problems.extend(errors.iter().map(|problem| problem.of_child(&address)));
            }
        }
        forecast.is_whole &= !(self.lowered.is_partial && forecast.plans.is_empty());
        if let Some(stored) = stored {
            let planned = run.outputs(&self.lowered, View::Planned, &mut Vec::new()).await;
            (forecast.outputs, forecast.is_for_revision) = (outputs::changed(stored, &planned), true);
        }
        Ok(forecast)
    }
}
