//! Carrying out the plans that were shown.

use std::{collections::BTreeSet, sync::Arc};

use super::{Direction, Goal, Run, Unit, View, action::PlannedAction, apply_input};
use crate::{
    engine::{Done, Request, ReviewedPlan, Verb},
    graph::{self, Order, ReaderState},
    manifest::Mode,
    status::{Action, Reason},
    terraform::Timing,
};

impl Run {
    /// Old objects go last, when everything that read them has moved or is gone.
    pub async fn apply(self: &Arc<Self>) {
        self.reset_claims();
        self.pass_approvals_on();
        self.store_inventories().await;
        for unit in &self.units {
            let reviewed = self.reviewed_plan(unit);
            unit.state().reviewed = reviewed;
        }
        self.each(&self.order, Direction::InputsFirst, Goal::Converge, Self::apply_one).await;
        self.spare_the_unresolved();
        self.spare_for_partial_instances();
        self.delete().await;
        if self.units.iter().any(keeps_old) {
            let order = self.order_by(&self.dependencies);
            self.each(&order, Direction::ReadersFirst, Goal::Converge, Self::delete_deposed).await;
            // An old object may have been all that still read a pruned one.
            self.delete().await;
        }
        self.conclude_instances().await;
    }

    /// A reader whose InputGrant is gone holds nothing up, but where both are deleted it still goes first.
    pub fn order_by(&self, dependencies: &graph::Dependencies) -> Order {
        let sources = |unit: &Unit| self.numbers(dependencies.sources(&unit.id).chain(dependencies.applied(&unit.id)));
        Order::new(self.units.iter().map(sources).collect())
    }

    async fn apply_one(self: Arc<Self>, at: usize) {
        let unit = &self.units[at];
        let was_in_sync = !unit.has_changes() && unit.state().is_synced();
        let change = std::mem::take(&mut unit.state().unsaved);
        // The claim that it lost in the plan may be free until the winner's turn has come.
        let has_lost = unit.status().reason() == Some(Reason::Conflict);
        if unit.state().is_provisional {
            return self.set_synced(&mut unit.state(), Reason::ChangesPending, "It is applied in a further round.");
        }
        if unit.state().is_held || !self.meets_conditions(unit, Timing::Before).await {
            return;
        }
        if (was_in_sync || has_lost || apply_input::must_keep_plan(unit, &self.context.approvals))
            && self.inputs(at).all(|input| input.state().untouched)
        {
            self.save(unit, &change, false).await;
        } else {
            self.drive(at, Verb::Apply, self.request_to_apply(unit)).await;
            if unit.state().summary.links.is_evicting && unit.status().reason() == Some(Reason::WaitingForReaders) {
                self.evict_for(unit).await;
                self.drive(at, Verb::Apply, self.request_to_apply(unit)).await;
            }
        }
        if unit.state().is_synced() {
            self.meets_conditions(unit, Timing::After).await;
        }
        // What lay in an earlier object of the same name went with it, although none of its inputs has changed.
        let is_below_new = self.inputs(at).any(|input| input.state().is_renewed);
        let mut state = unit.state();
        state.is_renewed = is_below_new || state.done.contains(&Done::Created);
        state.untouched = was_in_sync && state.is_synced() && state.done.is_empty() && !state.is_renewed;
    }

    async fn delete_deposed(self: Arc<Self>, at: usize) {
        let unit = &self.units[at];
        if !keeps_old(unit) || unit.status().errors().next().is_some() || unit.state().is_provisional {
            return;
        }
        let readers = BTreeSet::from_iter(self.dependencies.downstream(&unit.id));
        for reader in readers.into_iter().filter_map(|reader| self.unit(reader)).filter(|it| it.instance.is_none()) {
            let (has_record, is_observer) = (reader.has_record(), reader.lifecycle().mode == Mode::Observe);
            let is_in_sync = reader.goal == Goal::Converge && reader.state().is_synced();
            let is_in_sync = is_in_sync && !is_observer && !self.lies_in_old_object(reader, unit).await;
            let progress = ReaderState { has_record, is_observer, is_in_sync, has_deposed: reader.state().has_deposed };
            if progress.has_moved() {
                continue;
            }
            let mut state = unit.state();
            if state.is_synced() && state.has_deposed {
                self.set_synced(
                    &mut state,
                    Reason::WaitingForReaders,
                    &graph::old_object_stays(reader.id.seen_from(&unit.id)),
                );
            }
            return;
        }
        let reviewed = Some(unit.state().reviewed.clone())
            .filter(|plan| plan.action == Action::Delete)
            .or(Some(ReviewedPlan::default()));
        self.drive(at, Verb::Apply, Request { reviewed, ..self.request(unit, View::Applied) }).await;
    }

    /// The unit's plan, while its status is still the one that was displayed.
    fn reviewed_plan(&self, unit: &Unit) -> ReviewedPlan {
        let status = unit.status();
        let (Some(plan), true) = (&status.plan, PlannedAction::of(unit).is_change()) else {
            return ReviewedPlan {
                action: if unit.state().is_listed { Action::Create } else { Action::None },
                ..ReviewedPlan::default()
            };
        };
        ReviewedPlan::of(plan, !plan.id.is_empty() && unit.is_approved(&plan.id, &self.context.approvals))
    }
}

fn keeps_old(unit: &Unit) -> bool {
    let state = unit.state();
    state.has_deposed || state.has_former_sources
}
