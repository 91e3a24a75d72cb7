//! Which units hold the claims that the engine took to be free.

use std::sync::Arc;

use super::{Direction, Goal, Run, Unit, View, reporter::Event};
use crate::{
    engine::{ClaimHolder, Outcome, RecordChange, Request, Verb},
    graph::{Owners, Rival},
    manifest::ObjectRef,
};

impl Run {
    /// Goes back to the claims of the records on disk.
    pub fn reset_claims(&self) {
        let mut owners = Owners::default();
        for unit in &self.units {
            owners.set(&unit.id, &unit.state().summary.links.claims);
        }
        *self.owners.lock() = owners;
    }

    /// For a unit whose outcome was not stored. If that is in doubt, it keeps the claims of either record.
    pub fn restore_claims(&self, unit: &Unit) {
        let stored = unit.state().summary.links.claims.clone();
        let is_in_doubt = unit.state().is_in_doubt;
        let mut owners = self.owners.lock();
        let claims = if is_in_doubt { [&stored, owners.claims(&unit.id)].concat() } else { stored };
        owners.set(&unit.id, &claims);
    }

    /// Reads the objects of records of format 1, whose claims would otherwise be known only when their turn came.
    pub async fn survey_claims(self: &Arc<Self>) {
        let has_newcomer = self.units.iter().any(|unit| unit.goal == Goal::Converge && !unit.has_record());
        if !has_newcomer || !self.units.iter().any(is_outdated) {
            return;
        }
        let survey = async |run: Arc<Self>, at: usize| {
            let unit = &run.units[at];
            if !is_outdated(unit) {
                return;
            }
            let outcome = run.context.engine.survey(run.request(unit, View::Recorded)).await;
            let mut state = unit.state();
            state.summary.links.claims.extend(outcome.links.claims);
            if let RecordChange::Write(record) = outcome.record {
                state.surveyed = Some(record);
            }
        };
        for goal in [Goal::Converge, Goal::Delete, Goal::LeaveAlone] {
            self.each(&self.order, Direction::InputsFirst, goal, survey).await;
        }
        self.reset_claims();
    }

    /// Adds to the request the holders that the outcome did not reckon with, and returns whether there were any.
    /// If not, the unit holds the outcome's claims from now on.
    pub async fn finds_holders(&self, unit: &Unit, verb: Verb, request: &mut Request, outcome: &Outcome) -> bool {
        let mut holdings = self.holdings_in_cluster(unit, outcome).await;
        let stored = unit.state().summary.links.claims.clone();
        let mut owners = self.owners.lock();
        for claim in &outcome.assumed_free {
            let counts = |owner: &&ObjectRef| !self.unit(owner).is_some_and(|rival| gives_way(rival, &stored));
            holdings.extend(
                owners.claim_holders(&unit.id, claim).filter(counts).map(|owner| (claim.clone(), owner.clone())),
            );
        }
        holdings
            .retain(|(claim, owner)| !request.claim_holders.iter().any(|it| it.claim == *claim && it.owner == *owner));
        if holdings.is_empty() && verb != Verb::PlanDelete {
            // What a plan would give up is still on record when the others are applied.
            let held = if verb == Verb::Plan { owners.claims(&unit.id) } else { &[] };
            let claims = [held, &outcome.links.claims].concat();
            owners.set(&unit.id, &claims);
        }
        drop(owners);
        let is_any = !holdings.is_empty();
        request.claim_holders.extend(holdings.into_iter().map(|(claim, owner)| self.holder(unit, claim, owner)));
        is_any
    }

    fn holder(&self, unit: &Unit, claim: String, owner: ObjectRef) -> ClaimHolder {
        let other = self.unit(&owner);
        let is_leaving = other.is_some_and(|it| it.goal == Goal::Delete && !it.manifest.is_paused());
        let record = other.filter(|other| other.id.namespace == unit.id.namespace).and_then(|other| {
            let state = other.state();
            state.surveyed.clone().or_else(|| state.record_after(&state.unsaved))
        });
        ClaimHolder { claim, owner, is_leaving, record }
    }

    async fn holdings_in_cluster(&self, unit: &Unit, outcome: &Outcome) -> Vec<(String, ObjectRef)> {
        let held = unit.state().summary.links.claims.clone();
        let new = Vec::from_iter(outcome.assumed_free.iter().filter(|claim| !held.contains(claim)));
        let (Some(cluster), false) = (&self.context.cluster, new.is_empty()) else { return Vec::new() };
        match cluster.recorded().await {
            Ok(recorded) => {
                let holders =
                    |claim: &String| Vec::from_iter(recorded.holders(claim).map(|it| (claim.clone(), it.clone())));
                new.into_iter().flat_map(holders).filter(|(_, owner)| *owner != unit.id).collect()
            }
            Err(error) => {
                let message = format!("cannot tell whether another resource manages its object: {error:#}");
                self.context.reporter.report(&unit.id, Event::Warning(message));
                Vec::new()
            }
        }
    }
}

fn is_outdated(unit: &Unit) -> bool {
    unit.state().summary.is_outdated
}

fn gives_way(rival: &Unit, own: &[String]) -> bool {
    let state = rival.state();
    let (claims, serial) = (&state.summary.links.claims, state.summary.serial);
    Rival { claims, serial, last_serial: state.last_serial }.gives_way_to(own)
}
