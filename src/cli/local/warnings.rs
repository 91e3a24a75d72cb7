//! What a plan warns of, apart from its resources.

use std::collections::HashSet;

use super::options::RunOptions;
use crate::{
    manifest::ObjectRef,
    runner::{Goal, Run},
    ui::{errors::MAX_LISTED, render, terminal},
};

/// Records without a manifest, but for those that are `explained`.
pub fn warn_of_leftovers(run: &Run, explained: &HashSet<&ObjectRef>) {
    let absent: Vec<_> =
        run.units.iter().filter(|it| it.goal == Goal::LeaveAlone && !explained.contains(&it.id)).collect();
    if !absent.is_empty() {
        let mut names: Vec<_> = absent.iter().take(MAX_LISTED).map(|unit| render::title(&unit.id)).collect();
        names.extend((absent.len() > MAX_LISTED).then(|| format!("and {} more", absent.len() - MAX_LISTED)));
        let advice = "--prune deletes such resources, and `tfbridge state rm` forgets one";
        terminal::warn(&format!("recorded but not in these files, so left alone: {}\n  {advice}", names.join(", ")));
    }
}

pub fn warn_of_spare_approvals(options: &RunOptions, run: &Run) {
    let ids: HashSet<_> = run.units.iter().filter_map(|unit| Some(unit.status().plan.as_ref()?.id.clone())).collect();
    for approval in options.approvals.iter().filter(|approval| !ids.contains(*approval)) {
        terminal::warn(&format!("--approve {approval} matches no plan: it was used already, or the plan has changed"));
    }
}
