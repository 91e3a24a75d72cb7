//! What stops a whole run before it starts: `prevent_destroy`.

use std::collections::HashMap;

use super::{Goal, Run, Unit};
use crate::{
    manifest::PREVENT_DESTROY_ANNOTATION,
    source::SourceError,
    terraform::{Fate, Orphan},
};

/// One for each protected resource that the run would delete.
pub fn refusals(run: &Run, orphans: &[Orphan]) -> Vec<SourceError> {
    let protected = orphans.iter().filter_map(|orphan| match &orphan.fate {
        Fate::Protected(location) | Fate::Undecided(Some(location)) => Some((orphan.holder.as_ref()?, location)),
        _ => None,
    });
    let protected: HashMap<_, _> = protected.collect();
    let is_doomed = |unit: &&Unit| unit.goal == Goal::Delete && unit.has_changes() && !unit.lifecycle().spares_remote();
    let refusal = |unit: &Unit| {
        let location = match &unit.origin {
            Some(origin) if unit.manifest.prevents_destroy() => origin.location("spec.lifecycle"),
            Some(_) => return None,
            None => (*protected.get(&unit.id)?).clone(),
        };
        let message = format!("{} has prevent_destroy ({PREVENT_DESTROY_ANNOTATION}), so nothing was changed", unit.id);
        Some(location.error(message))
    };
    let only_in_state = orphans.iter().filter_map(|orphan| match (&orphan.holder, &orphan.fate) {
        (None, Fate::Protected(location)) => Some(
            location.error(format!("{} has prevent_destroy, and is in the state but not in the files", orphan.address)),
        ),
        _ => None,
    });
    run.units.iter().filter(is_doomed).filter_map(refusal).chain(only_in_state).collect()
}
