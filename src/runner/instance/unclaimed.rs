//! What `--prune` has to spare because an instance cannot tell yet whether it wants it.

use std::collections::HashSet;

use super::local::Instance;
use crate::{
    runner::{Goal, Run, Unit},
    status::{ProblemReason, Reason},
};

impl Run {
    /// The pruned records that may be a doubtful instance's, each with that instance: its children, if its inventory is
    /// lost or old, and the instance that it was before a rename.
    fn unclaimed(&self, is_doubtful: fn(&Instance) -> bool) -> Vec<(&Unit, &Unit)> {
        let doubtful = Vec::from_iter(self.instances().filter(|(_, it)| is_doubtful(it)).map(|(unit, _)| unit));
        let listed: HashSet<_> = self.instances().flat_map(|(_, it)| it.listed()).map(|child| &child.object).collect();
        let may_own = |owner: &Unit, unit: &Unit| match unit.instance {
            Some(_) => owner.id.kind == unit.id.kind && owner.goal == Goal::Converge,
            None => owner.id.namespace == unit.id.namespace && !listed.contains(&unit.id) && unit.address().is_some(),
        };
        let pruned = self.units.iter().filter(|unit| unit.goal == Goal::Delete && unit.origin.is_none());
        pruned.filter_map(|unit| Some((unit, *doubtful.iter().find(|owner| may_own(owner, unit))?))).collect()
    }

    /// Before the deletions are planned.
    pub fn spare_for_stopped_instances(&self) {
        for (unit, owner) in self.unclaimed(|instance| instance.stop().is_some_and(|it| it.reason != Reason::Moved)) {
            let message = format!("not pruned while {}, which may want it, cannot be expanded", owner.id);
            self.fail(unit, Reason::WaitingForReaders, ProblemReason::Conflict, message);
        }
    }

    /// Before the deletions are carried out. This is no error, so that the further round takes place.
    pub fn spare_for_partial_instances(&self) {
        for (unit, owner) in self.unclaimed(Instance::is_partial) {
            let message = format!("It is deleted once all the children of {} are known.", owner.id);
            let children = unit.instance.iter().flat_map(|instance| self.children(instance));
            children.chain([unit]).for_each(|it| self.hold(it, &message));
        }
    }
}
