//! `destroy` and `--prune`: readers go before what they read.

use std::{collections::HashMap, sync::Arc};

use super::{Direction, Goal, Run, Unit, View};
use crate::{
    engine::{Done, Request, Verb},
    graph::{Dependencies, Successor, family},
    manifest::ObjectRef,
    status::{ProblemReason, Reason},
};

impl Run {
    pub async fn plan_deletions(self: &Arc<Self>) {
        if self.units.iter().all(|unit| unit.goal != Goal::Delete) {
            return;
        }
        // A resource whose plan goes ahead will have let go of what only its record reads.
        let lets_go = |unit: &Unit| unit.goal == Goal::Converge && !is_blocked(unit) && may_go_ahead(unit);
        let dependencies = Arc::new(self.dependencies_by(|unit| !lets_go(unit)));
        self.spare_for_stopped_instances();
        self.spare_namesakes();
        let plan = |run: Arc<Self>, at: usize| run.plan_deletion(at, dependencies.clone());
        self.each(&self.order_by(&dependencies), Direction::ReadersFirst, Goal::Delete, plan).await;
    }

    async fn plan_deletion(self: Arc<Self>, at: usize, dependencies: Arc<Dependencies>) {
        let unit = &self.units[at];
        if is_blocked(unit) {
            return;
        }
        let request = Request { successors: self.successors(unit), ..self.request(unit, View::Recorded) };
        let Some(outcome) = self.ask(at, Verb::PlanDelete, request).await else { return };
        let readers =
            self.remaining_readers(&dependencies, unit, |reader| reader.goal != Goal::Delete || is_blocked(reader));
        let mut state = unit.state();
        state.hands_over = outcome.done == Some(Done::HandedOver) && !outcome.has_deposed;
        state.note(outcome);
        let is_due = state.record.is_some() && state.status.errors().next().is_none() && !state.hands_over;
        // A lost create is settled first, also where the deletion then has to wait.
        let is_due = is_due && state.status.reason() != Some(Reason::CreateOutcomeUnknown);
        if let (Some(reader), true) = (readers.first(), is_due) {
            self.set_synced(
                &mut state,
                Reason::WaitingForReaders,
                &format!("{} reads this object and is not being deleted.", reader.seen_from(&unit.id)),
            );
        }
        drop(state);
        let is_spared = is_blocked(unit) && !unit.state().summary.is_pending;
        unit.state().is_spared = is_spared;
    }

    pub async fn delete(self: &Arc<Self>) {
        if self.units.iter().all(|unit| unit.goal != Goal::Delete || !unit.has_record()) {
            return;
        }
        let dependencies = Arc::new(self.dependencies_by(|_| true));
        let delete = |run: Arc<Self>, at: usize| {
            let dependencies = dependencies.clone();
            async move { run.delete_one(at, &dependencies).await }
        };
        self.each(&self.order_by(&dependencies), Direction::ReadersFirst, Goal::Delete, delete).await;
    }

    pub async fn delete_one(&self, at: usize, dependencies: &Dependencies) {
        let unit = &self.units[at];
        // What was shown as impossible is not tried: nobody agreed to it.
        let is_spared = unit.state().is_spared;
        if is_spared || unit.status().errors().next().is_some() || unit.state().is_synced() {
            return;
        }
        let may_have_it =
            |it: &&Unit| it.goal == Goal::Converge && it.state().is_in_doubt && family(&it.id) == family(&unit.id);
        if let Some(other) = self.units.iter().find(may_have_it) {
            let message = format!(
                "The deletion waits for {}, whose record could not be written and may have taken the remote object over.",
                other.id
            );
            return self.set_synced(&mut unit.state(), Reason::WaitingForSuccessor, &message);
        }
        let stays = |reader: &Unit| reader.goal != Goal::Delete || (reader.has_record() && !reader.state().has_let_go);
        let readers = self.remaining_readers(dependencies, unit, stays);
        let (successors, reviewed) = (self.successors(unit), Some(unit.state().reviewed.clone()));
        self.drive(at, Verb::Delete, Request { readers, successors, reviewed, ..self.request(unit, View::Recorded) })
            .await;
        let mut state = unit.state();
        // The plan showed a hand-over, but the successor waits for the replacement, and that for this deletion.
        if let (Some(source), true) = (state.evicted_by.clone(), state.hands_over)
            && state.status.reason() == Some(Reason::ChangesPending)
        {
            let message = format!(
                "It is renamed, and its source {source} is to be replaced readers first, which cannot be done in one \
                 run. Take back the edit to {source}, apply the rename, and then make that edit again."
            );
            self.set_synced(&mut state, Reason::WaitingForSuccessor, &message);
        }
    }

    fn remaining_readers(
        &self,
        dependencies: &Dependencies,
        unit: &Unit,
        stays: impl Fn(&Unit) -> bool,
    ) -> Vec<ObjectRef> {
        let mut readers = dependencies.blocking_readers(&unit.id);
        readers.retain(|reader| self.unit(reader).is_some_and(&stays));
        readers
    }

    fn successors(&self, unit: &Unit) -> Vec<Successor> {
        // A successor would wait for the replacement, which waits for this deletion.
        if unit.state().evicted_by.is_some() {
            return Vec::new();
        }
        let own = family(&unit.id);
        let unsettled = self.units.iter().filter(|it| it.goal == Goal::Converge && !it.state().is_synced());
        let akin = unsettled.filter(|it| family(&it.id) == own);
        akin.filter_map(|it| Successor::of(&it.manifest, &it.status())).collect()
    }

    /// A misspelt kind makes a record look unwanted although it is not.
    fn spare_namesakes(&self) {
        let failed = self.units.iter().filter(|unit| unit.goal == Goal::Converge && is_blocked(unit));
        let unborn = failed.filter(|unit| unit.state().record.is_none());
        let namesakes: HashMap<_, _> = unborn.map(|unit| ((&unit.id.namespace, &unit.id.name), &unit.id)).collect();
        for unit in self.units.iter().filter(|unit| unit.goal == Goal::Delete) {
            if let Some(namesake) = namesakes.get(&(&unit.id.namespace, &unit.id.name)) {
                let message = format!("not pruned while {namesake}, which may be meant for it, has errors");
                self.fail(unit, Reason::WaitingForReaders, ProblemReason::Conflict, message);
            }
        }
    }
}

fn is_blocked(unit: &Unit) -> bool {
    let status = unit.status();
    status.errors().next().is_some()
        || matches!(status.reason(), Some(Reason::WaitingForReaders | Reason::WaitingForSuccessor))
}

/// A person may still approve a waiting plan at the prompt, so only a refusal is final.
fn may_go_ahead(unit: &Unit) -> bool {
    !unit.awaits_person() || unit.awaited_approval().is_some()
}
