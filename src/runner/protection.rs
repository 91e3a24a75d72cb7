//! What stops a whole run before it starts: `prevent_destroy`, and a resource that Terraform would move.

use std::collections::HashSet;

use super::{Goal, Run, Unit};
use crate::{
    manifest::{ObjectRef, PREVENT_DESTROY_ANNOTATION},
    source::SourceError,
    statefile::address::ADDRESS_ANNOTATION,
    terraform::Protected,
};

/// One for each protected resource that the run would delete.
pub fn refusals(run: &Run, blocks: &[Protected]) -> Vec<SourceError> {
    let is_doomed = |unit: &&Unit| unit.goal == Goal::Delete && unit.has_changes() && !unit.lifecycle().spares_remote();
    let refusal = |unit: &Unit| {
        let location = match &unit.origin {
            Some(origin) if unit.manifest.prevents_destroy() => origin.location("spec.lifecycle"),
            Some(_) => return None,
            None => blocks.iter().find(|block| block.covers(&unit.id))?.location.clone(),
        };
        let message = format!("{} has prevent_destroy ({PREVENT_DESTROY_ANNOTATION}), so nothing was changed", unit.id);
        Some(location.error(message))
    };
    run.units.iter().filter(is_doomed).filter_map(refusal).collect()
}

/// Terraform moves `x.y` to `x.y[0]` and back when `count` comes or goes. Here that would make the object again,
/// and `--prune` would then delete the old one, which may be the same.
pub fn implied_moves(run: &Run) -> Vec<SourceError> {
    let unwritten: HashSet<&ObjectRef> =
        run.units.iter().filter(|unit| unit.origin.is_none()).map(|unit| &unit.id).collect();
    let refusal = |unit: &Unit| {
        let address = unit.manifest.annotation(ADDRESS_ANNOTATION)?;
        let name = match address.ends_with("[0]") {
            true => unit.id.name.strip_suffix("-0")?.to_owned(),
            false => format!("{}-0", unit.id.name),
        };
        let old = ObjectRef { name, ..unit.id.clone() };
        let message = format!(
            "{address} looks like {old} with count added or removed, and records are not moved; undo that, or run `tfbridge state rm {old}` and import the object"
        );
        let is_move = unit.goal == Goal::Converge && unit.state().record.is_none() && unwritten.contains(&old);
        if is_move { Some(unit.origin.as_ref()?.error("", message)) } else { None }
    };
    run.units.iter().filter_map(refusal).collect()
}
