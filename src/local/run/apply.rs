//! Carrying out the plans that were shown.

use std::sync::Arc;

use super::{Direction, Goal, Run, Unit, View};
use crate::{
    engine::{Request, Shown, Verb},
    graph::{self, Order, Standing},
    local::verdict::Verdict,
    manifest::Mode,
    status::{Action, Reason},
};

impl Run {
    /// Old objects go last, when everything that read them has moved or is gone.
    pub async fn apply(self: &Arc<Self>) {
        self.reset_claims();
        for unit in &self.units {
            let shown = self.shown(unit);
            unit.state().shown = shown;
        }
        self.each(&self.order, Direction::InputsFirst, Goal::Converge, Self::apply_one).await;
        self.delete().await;
        if self.units.iter().any(|unit| unit.state().has_deposed) {
            let order = self.order_by(&self.dependencies);
            self.each(&order, Direction::ReadersFirst, Goal::Converge, Self::delete_deposed).await;
            // An old object may have been all that still read a pruned one.
            self.delete().await;
        }
    }

    pub(super) fn order_by(&self, dependencies: &graph::Dependencies) -> Order {
        Order::new(self.units.iter().map(|unit| self.numbers(dependencies.sources(&unit.id))).collect())
    }

    async fn apply_one(self: Arc<Self>, at: usize) {
        let unit = &self.units[at];
        let was_in_sync = !unit.has_changes() && unit.state().is_synced();
        let change = std::mem::take(&mut unit.state().unsaved);
        if was_in_sync && self.inputs(at).all(|input| input.state().untouched) {
            self.save(unit, &change, false).await;
        } else {
            self.drive(at, Verb::Apply, self.request_to_apply(unit)).await;
            if unit.state().summary.links.is_evicting && unit.status().reason() == Some(Reason::WaitingForReaders) {
                self.evict_for(unit).await;
                self.drive(at, Verb::Apply, self.request_to_apply(unit)).await;
            }
        }
        let mut state = unit.state();
        state.untouched = was_in_sync && state.is_synced() && state.done.is_empty();
    }

    async fn delete_deposed(self: Arc<Self>, at: usize) {
        let unit = &self.units[at];
        if !unit.state().has_deposed || unit.status().errors().next().is_some() {
            return;
        }
        let has_not_moved = |reader: &&Unit| {
            let (has_record, is_observer) = (reader.has_record(), reader.lifecycle().mode == Mode::Observe);
            let state = reader.state();
            let is_in_sync = reader.goal == Goal::Converge && state.is_synced();
            !Standing { has_record, is_observer, is_in_sync, has_deposed: state.has_deposed }.has_moved()
        };
        let readers = self.dependencies.readers(&unit.id).filter_map(|reader| self.unit(reader));
        if let Some(reader) = readers.filter(has_not_moved).map(|reader| &reader.id).min() {
            let mut state = unit.state();
            if state.is_synced() {
                state.hold(Reason::WaitingForReaders, &graph::old_object_stays(reader));
            }
            return;
        }
        let shown =
            Some(unit.state().shown.clone()).filter(|shown| shown.action == Action::Delete).or(Some(Shown::default()));
        self.drive(at, Verb::Apply, Request { shown, ..self.request(unit, View::Applied) }).await;
    }

    /// The unit's plan, while its status is still the one that was displayed.
    fn shown(&self, unit: &Unit) -> Shown {
        let status = unit.status();
        let Some(plan) = status.plan.as_ref().filter(|_| Verdict::of(unit).is_change()) else {
            return Shown::default();
        };
        let forcing = plan.changes.iter().filter(|change| change.forces_replacement);
        Shown {
            action: plan.action,
            fields: plan.changes.iter().map(|change| change.field.clone()).collect(),
            forcing: forcing.map(|change| change.field.clone()).collect(),
            approved: !plan.id.is_empty() && unit.is_approved(&plan.id, &self.context.approvals),
        }
    }
}
