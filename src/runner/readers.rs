//! What a replacement does to the units that read the object.

use std::{collections::BTreeMap, sync::Arc};

use futures::{StreamExt, stream};
use parking_lot::Mutex;

use super::{Goal, Run, Unit, View};
use crate::{
    engine::{Request, ReviewedPlan, Verb},
    graph::{AffectedReader, Cascade, Effect, Forecast, Impact, Reader, first_of},
    manifest::ObjectRef,
    plan::gate,
    status::{Action, Problem, ProblemReason, Reason},
    value::Value,
};

type Sources = BTreeMap<ObjectRef, Forecast>;

/// The answers so far. In a chain of replacements, each source asks the same of the readers further down.
#[derive(Default)]
pub struct Forecasts(Mutex<BTreeMap<(ObjectRef, Sources), Option<Forecast>>>);

impl Run {
    pub async fn affected_readers(&self, source: &Unit, forecast: Forecast) -> Vec<AffectedReader> {
        let mut cascade = Cascade::new(&self.dependencies, &source.id, forecast);
        while let Some(wave) = cascade.next_wave() {
            let found = stream::iter(wave).map(|(reader, sources)| self.foresee(reader, sources));
            for (id, reader, forecast) in
                found.buffered(self.context.parallelism).collect::<Vec<_>>().await.into_iter().flatten()
            {
                cascade.note(id, &reader, forecast);
            }
        }
        cascade.affected_readers()
    }

    async fn foresee(&self, id: ObjectRef, sources: Sources) -> Option<(ObjectRef, Reader, Option<Forecast>)> {
        let unit = self.unit(&id).filter(|unit| !unit.state().summary.has_moved)?;
        let (has_record, is_leaving) = (unit.has_record(), unit.goal == Goal::Delete);
        let reader = Reader { manifest: unit.manifest.clone(), has_record, is_leaving };
        if unit.goal != Goal::Converge || !reader.is_plannable(&sources) {
            return Some((id, reader, None));
        }
        if let Some(instance) = &unit.instance {
            return Some((id, reader, Box::pin(self.foresee_instance(unit, instance, &sources)).await));
        }
        let question = (id.clone(), sources);
        let known = self.forecasts.0.lock().get(&question).cloned();
        let forecast = match known {
            Some(forecast) => forecast,
            None => {
                let mut request = Request { forecasts: question.1.clone(), ..self.request(unit, View::Recorded) };
                // An input that this run is still to make has no record to go by.
                for (_, input) in
                    request.related.iter_mut().filter(|(id, _)| self.unit(id).is_some_and(|it| !it.has_record()))
                {
                    input.planned = Some(Arc::new(Value::Unknown));
                }
                let forecast = self.context.engine.run(Verb::Plan, request).await.forecast;
                self.forecasts.0.lock().insert(question, forecast.clone());
                forecast
            }
        };
        Some((id, reader, forecast))
    }

    /// Whether the reader lies in the source's old object, or cannot be asked.
    pub async fn lies_in_old_object(&self, reader: &Unit, source: &Unit) -> bool {
        let names = source.state().old_names.clone();
        let forecasts = Sources::from([(source.id.clone(), Forecast::of_old_object(&names))]);
        let request = Request { forecasts, ..self.request(reader, View::Recorded) };
        !names.is_empty()
            && self
                .context
                .engine
                .run(Verb::Plan, request)
                .await
                .forecast
                .is_none_or(|it| it.effect != Effect::Unchanged)
    }

    /// After the unit's plan: shows it as covered by a source's, or else marks the readers that its own covers.
    pub fn note_evictions(&self, unit: &Unit) {
        let evicts = gate::evicts_readers(unit.lifecycle());
        let state = unit.state();
        let listed = Vec::from_iter(state.affected_readers.iter().map(|reader| reader.object.clone()));
        drop(state);
        listed.iter().filter_map(|id| self.unit(id)).for_each(|reader| reader.state().is_listed = true);
        let mut state = unit.state();
        let is_routine = matches!(
            state.status.reason(),
            Some(Reason::ReplacementRequired | Reason::ChangesPending | Reason::UpToDate)
        );
        if let Some(source) = state.evicted_by.clone()
            && is_routine
            && state.status.action() != Action::Create
        {
            self.set_synced(&mut state, Reason::ChangesPending, &format!("It is replaced together with {source}."));
            let plan = Arc::make_mut(&mut state.status).plan.get_or_insert_default();
            (plan.action, plan.awaits_approval) = (Action::Replace, false);
        } else if evicts
            && state.status.plan.as_ref().is_some_and(|plan| plan.action == Action::Replace && !plan.refused)
        {
            let replaced = state.affected_readers.iter().filter(|reader| reader.impact != Impact::AtRisk);
            let readers = Vec::from_iter(replaced.map(|reader| &reader.object).chain(&state.summary.evicts).cloned());
            drop(state);
            let covered = readers.iter().filter(|id| id.namespace == unit.id.namespace);
            for reader in covered.filter_map(|id| self.unit(id)) {
                reader.state().evicted_by = Some(unit.id.clone());
            }
        }
    }

    /// In a preview, warns of a replacement whose readers are not all in the files.
    pub async fn flag_unseen_readers(&self) {
        let Some(cluster) = &self.context.cluster else { return };
        for unit in self.units.iter().filter(|unit| unit.status().action() == Action::Replace) {
            let Ok(recorded) = cluster.recorded().await else { return };
            let is_affected =
                |id: &ObjectRef| *id == unit.id || unit.state().affected_readers.iter().any(|it| it.object == *id);
            let unseen =
                recorded.0.iter().filter(|(id, links)| self.unit(id).is_none() && links.reads.iter().any(is_affected));
            if let Some(readers) = first_of(unseen.map(|(id, _)| id)) {
                let message = format!(
                    "it is also read by {readers}, which is not in these files, so the cluster's plan may list more and have another id"
                );
                let warning = Problem::error(ProblemReason::NotFound, "", message).warning();
                Arc::make_mut(&mut unit.state().status).problems.push(warning);
            }
        }
    }

    /// A request to apply the unit, with what it needs to know of the evictions around it.
    pub fn request_to_apply(&self, unit: &Unit) -> Request {
        let (reviewed, affected_readers, source) = {
            let state = unit.state();
            (state.reviewed.clone(), state.affected_readers.clone(), state.evicted_by.clone())
        };
        let ahead =
            Vec::from_iter(source.iter().flat_map(|source| self.dependencies.foreign_ahead_of(&unit.id, source)));
        let source = source.and_then(|id| self.related(&id, View::Applied));
        let is_involved = source.is_some() || unit.state().summary.links.is_evicting;
        let downstream = is_involved.then(|| self.dependencies.downstream(&unit.id)).into_iter().flatten();
        let is_standing =
            |id: &&ObjectRef| self.unit(id).is_some_and(|it| it.summary().is_some_and(|it| it.has_objects));
        Request {
            keep_deposed: true,
            reviewed: Some(reviewed),
            affected_readers,
            evicting: Vec::from_iter(source),
            readers: downstream.chain(&ahead).filter(is_standing).cloned().collect(),
            ..self.request(unit, View::Applied)
        }
    }

    /// Deletes, readers first, what is in the way of the source's replacement. Those that stay are made again in turn.
    pub async fn evict_for(&self, source: &Unit) {
        let evicts = source.state().summary.evicts.clone();
        let mut readers = Vec::from_iter(source.state().affected_readers.iter().map(|reader| reader.object.clone()));
        // A run that resumes an eviction has planned no affected readers.
        if readers.is_empty() {
            readers.clone_from(&evicts);
        }
        readers.reverse();
        readers.sort_by_cached_key(|reader| !self.dependencies.foreign_ahead_of(reader, &source.id).is_empty());
        for at in self.numbers(&readers) {
            let unit = &self.units[at];
            let _alone = unit.making_way.lock().await;
            if unit.goal == Goal::Delete && (gate::evicts_readers(source.lifecycle()) || evicts.contains(&unit.id)) {
                self.delete_one(at, &self.dependencies_by(|_| true)).await;
            } else if evicts.contains(&unit.id) {
                unit.state().evicted_by = Some(source.id.clone());
                let mut request = self.request_to_apply(unit);
                request.related = self.request(unit, View::Recorded).related;
                let made_again = ReviewedPlan { action: Action::Create, ..ReviewedPlan::default() };
                // In another namespace, it goes by the approval of its own plan.
                if unit.id.namespace == source.id.namespace {
                    request.reviewed = Some(made_again.clone());
                }
                self.drive(at, Verb::Apply, request).await;
                unit.state().reviewed = made_again;
            }
        }
    }
}
