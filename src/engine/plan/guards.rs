//! Edits that reach a deletion.
//!
//! A provider deletes by the state, not by the spec. So an edit that lifts a guard, such as `forceDestroy`, has to be
//! applied first, or the object could never go.

use super::{Call, plan};
use crate::{
    engine::{
        pass::{Notes, Pass},
        record::Record,
        resolve::{desired, target::Target},
    },
    plan::{action, changes::AppliedConfig},
    plugin::ResourceState,
    schema::Field,
    status::Action,
    value::{Path, Value},
};

/// An argument with one of these in its name bears on deletion.
const GUARD_WORDS: [&str; 11] =
    ["cascade", "delet", "destroy", "drop", "final_", "force", "protect", "purge", "recovery", "retain", "terminat"];

/// The update of the guards that were edited since `last`. One that cannot be planned holds up no deletion.
pub async fn lift(
    pass: &Pass<'_>,
    target: &Target,
    prior: &ResourceState,
    last: &AppliedConfig,
    record: &mut Record,
    notes: &mut Notes,
) -> Option<Call> {
    let block = target.block();
    let literal = pass.manifest.for_provider();
    // After a deletion has failed, any edit may be meant to help it. In a replacement, most are for the new object.
    let takes_any = record.deletion_tried() && record.deposed().is_empty();
    let computed = pass.manifest.spec.computed_fields();
    let may_be_edited = |field: &&Field| {
        let is_computed = computed.iter().any(|path| path.starts_with(&Path::default().child(&field.key)));
        (takes_any || GUARD_WORDS.iter().any(|word| field.name.contains(word)))
            && (is_computed || literal[&field.key] != last.config[&field.key])
    };
    let mut edited = Vec::from_iter(block.fields().iter().filter(may_be_edited));
    // A manifest that was made from the record has no `forProvider`, which is not the removal of every field.
    if edited.is_empty() || literal.is_null() && computed.is_empty() {
        return None;
    }
    let desired = desired::evaluate(pass, block, record, notes).await;
    edited.retain(|field| {
        desired.written.get(&field.name).is_known() && desired.applied.config[&field.key] != last.config[&field.key]
    });
    let as_it_is = block.without_computed_only(prior.state.clone());
    while desired.problems.is_empty() && !edited.is_empty() {
        let is_edited = |field: &Field| edited.iter().any(|it| it.name == field.name);
        let written: Value =
            block.object(|it| if is_edited(it) { &desired.written } else { &as_it_is }.get(&it.name).clone());
        let config = block.fill_absent(desired.ignored.in_config(block, &prior.state, written));
        let planned = plan(pass, target, prior, &config, notes).await.ok()?;
        let forcing = action::forcing(block, &prior.state, &planned.instance.state, &planned.requires_replace);
        if action::choose(&prior.state, &planned.instance.state, &forcing) == Action::Update {
            return Some(Call { prior: prior.state.clone(), planned: planned.instance, config, first: None });
        }
        let before = edited.len();
        edited.retain(|field| forcing.iter().all(|path| !path.starts_with(&Path::default().child(&field.name))));
        if edited.len() == before {
            break;
        }
    }
    None
}
