//! Making the record of a resource from a state file, or from that of another type. Nothing here writes.

use std::{collections::HashMap, sync::Arc};

use super::{Direction, Goal, Run, Unit, View};
use crate::{manifest::ObjectRef, statefile::StateInstance};

impl Run {
    /// Leaves each record in its unit's `unsaved`.
    pub async fn take_over(self: &Arc<Self>, instances: Arc<HashMap<ObjectRef, StateInstance>>) {
        let take_over = |run: Arc<Self>, at: usize| {
            let instances = instances.clone();
            async move {
                let unit = &run.units[at];
                let request = run.request(unit, View::Planned);
                let mut outcome = run.context.engine.take_over(request, instances.get(&unit.id)).await;
                let mut state = unit.state();
                state.unsaved = std::mem::take(&mut outcome.record);
                state.note(outcome);
            }
        };
        self.each(&self.order, Direction::InputsFirst, Goal::Converge, take_over).await;
    }

    /// Leaves the record in the unit's `unsaved`.
    pub async fn move_record(&self, unit: &Unit, holder: &ObjectRef) {
        let source = self.context.store.read(holder).ok().flatten().unwrap_or_default();
        let mut outcome = self.context.engine.move_record(self.request(unit, View::Recorded), &source).await;
        let mut state = unit.state();
        state.unsaved = std::mem::take(&mut outcome.record);
        state.note(outcome);
    }
}
