//! What a local run does for its instances between its stages.

use std::sync::Arc;

use super::local::{Instance, lists_deletions};
use crate::{
    engine::{Done, InstanceRecord, RecordChange},
    graph::first_of,
    manifest::Mode,
    runner::{Goal, Run, Unit},
    status::audit::Approval,
    status::{Action, Reason},
};

impl Run {
    pub(super) fn instances(&self) -> impl Iterator<Item = (&Unit, &Instance)> {
        self.units.iter().filter_map(|unit| Some((unit, unit.instance.as_deref()?)))
    }

    pub(super) fn take_in_instances(&self) {
        for (unit, instance) in self.instances() {
            instance.expansion().iter().for_each(|expansion| self.take_in(&expansion.lowered));
            let is_covered = |child: &&Unit| match child.goal {
                Goal::Delete => {
                    lists_deletions(unit)
                        && child.lifecycle().mode == Mode::Approve
                        && !child.lifecycle().spares_remote()
                }
                _ => unit.goal == Goal::Converge,
            };
            self.children(instance).filter(is_covered).for_each(|child| child.state().parent = Some(unit.id.clone()));
        }
    }

    pub(super) fn release_children(&self, unit: &Unit, instance: &Instance) {
        for child in
            self.children(instance).filter(|child| child.goal == Goal::Converge && child.awaited_approval().is_some())
        {
            let mut state = child.state();
            state.confirmed = true;
            // Only its status tells a question with no action from a plan that has nothing to do.
            if state.status.action() == Action::None {
                continue;
            }
            self.set_synced(&mut state, Reason::ChangesPending, &format!("It is approved with {}.", unit.id));
            Arc::make_mut(&mut state.status).plan.iter_mut().for_each(|plan| plan.awaits_approval = false);
        }
    }

    pub(super) fn hold(&self, child: &Unit, message: &str) {
        let mut state = child.state();
        (state.is_held, state.is_spared) = (true, true);
        if !state.is_synced() && !child.manifest.is_paused() {
            self.set_synced(&mut state, Reason::ChangesPending, message);
        }
    }

    /// Before an apply. A person may have approved an instance's plan at the prompt.
    pub fn pass_approvals_on(&self) {
        for (unit, instance) in self.instances() {
            let is_waiting = unit.awaited_approval().is_some();
            if is_waiting && unit.state().confirmed {
                self.release_children(unit, instance);
            }
            // In mode Approve a deletion asks for itself too, and is planned only after its instance.
            let approved = unit.status().plan.clone().filter(|_| !is_waiting || unit.state().confirmed);
            let is_listed = |id: String| approved.iter().flat_map(|plan| &plan.resources).any(|it| it.object == id);
            let asks = |it: &&Unit| it.goal == Goal::Delete && it.status().reason() == Some(Reason::ApprovalRequired);
            for child in self.children(instance).filter(asks).filter(|child| is_listed(child.id.to_string())) {
                child.state().confirmed = true;
            }
            if let Some(plan) = approved.clone().filter(|plan| !plan.id.is_empty()) {
                let approval = Approval { object: Some(unit.id.to_string()), ..unit.manifest.approval_of(&plan.id) };
                let listed = self.children(instance).filter(|child| is_listed(child.id.to_string()));
                listed.for_each(|child| child.state().granted = Some(approval.clone()));
                unit.state().approved_plan = Some((plan, self.context.engine.clock().now()));
            }
            // With an error, a condition may have failed, or the plan that needs an approval may not have been shown.
            let has_failed = unit.goal == Goal::Converge && unit.status().errors().next().is_some();
            if has_failed || (is_waiting && !unit.state().confirmed) || unit.manifest.is_paused() {
                let holds_all = has_failed || instance.is_for_revision;
                let held = self.children(instance).filter(|child| child.goal == Goal::Delete || holds_all);
                held.for_each(|child| self.hold(child, &format!("It waits for {}.", unit.id)));
            }
        }
    }

    /// Each child is listed before it is made. After a crash, a move or a deletion would otherwise miss it.
    pub async fn store_inventories(&self) {
        for (unit, instance) in self.instances() {
            let wanted = Vec::from_iter(self.children(instance).filter(|child| child.goal == Goal::Converge));
            let goes_ahead = !unit.manifest.is_paused() && wanted.iter().any(|child| !child.state().is_held);
            if let Some(record) = instance.with_wanted_listed(self.context.engine.clock().now()).filter(|_| goes_ahead)
                && !self.save(unit, &RecordChange::Write(record), false).await
            {
                unit.state().is_held = true;
                self.children(instance).for_each(|child| self.hold(child, &format!("It waits for {}.", unit.id)));
            }
        }
    }

    /// An unwanted child goes last: once its instance, and all that reads that, is in sync without it.
    pub fn spare_the_unresolved(&self) {
        for (unit, instance) in self.instances().filter(|(unit, _)| unit.goal == Goal::Converge) {
            let wanted = self.children(instance).filter(|child| child.goal == Goal::Converge);
            // One that has taken over an unwanted child's object, or waits for that to go, cannot be in sync before.
            let is_behind =
                |it: &&Unit| !it.state().is_synced() && it.status().reason() != Some(Reason::WaitingForReaders);
            let readers = self.dependencies.downstream(&unit.id).filter_map(|id| self.unit(id));
            let others = wanted.chain([unit]).chain(readers.filter(|reader| reader.goal == Goal::Converge));
            if let Some(behind) = first_of(others.filter(is_behind).map(|it| &it.id)) {
                let unwanted =
                    self.children(instance).filter(|child| child.goal == Goal::Delete && !child.state().is_held);
                unwanted.for_each(|child| self.hold(child, &format!("It is deleted once {behind} is in sync.")));
            }
        }
    }

    /// Takes the children that this apply has deleted out of the inventory, which notes them in the history.
    async fn unlist_the_deleted(&self, unit: &Unit) {
        let (stored, is_in_doubt) = (unit.state().record.clone(), |it: &Unit| it.state().is_in_doubt);
        let Some(Ok(mut record)) = stored.map(|bytes| InstanceRecord::open(&unit.id, Some(&bytes))) else { return };
        let is_deleted = |it: &Unit| it.goal == Goal::Delete && !it.has_record() && !is_in_doubt(it);
        let before = record.inventory.children.len();
        record.inventory.children.retain(|child| !self.unit(&child.object).is_some_and(is_deleted));
        if record.inventory.children.len() < before
            && !is_in_doubt(unit)
            && let Some((bytes, _)) = record.seal(None, self.context.engine.clock().now())
        {
            self.save(unit, &RecordChange::Write(bytes), false).await;
        }
    }

    /// Removes the record of each instance whose children are all deleted. One that stays is not in sync before its
    /// unwanted children and the old objects of the others are.
    pub async fn conclude_instances(&self) {
        for (unit, _) in self.instances().filter(|(it, _)| it.goal == Goal::Converge) {
            self.unlist_the_deleted(unit).await;
        }
        for (unit, instance) in self.instances().filter(|(it, _)| it.goal == Goal::Converge && it.state().is_synced()) {
            let is_left = |it: &&Unit| if it.goal == Goal::Delete { it.has_record() } else { it.state().has_deposed };
            if let Some(child) = first_of(self.children(instance).filter(is_left).map(|it| &it.id)) {
                let message = format!("Waiting for a deletion at {child}.");
                self.set_synced(&mut unit.state(), Reason::WaitingForDependency, &message);
            }
        }
        for (unit, instance) in self.instances().filter(|(unit, _)| unit.state().has_let_go) {
            if let Some(child) = first_of(self.children(instance).filter(|it| it.has_record()).map(|it| &it.id)) {
                self.set_synced(
                    &mut unit.state(),
                    Reason::WaitingForDependency,
                    &format!("Waiting for {child} to be deleted."),
                );
            } else if self.save(unit, &RecordChange::Remove, false).await {
                let mut state = unit.state();
                state.done.push(Done::Deleted);
                state.status = Arc::default();
                self.set_synced(&mut state, Reason::Deleted, "");
            }
        }
    }
}
