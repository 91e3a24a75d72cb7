//! Edits that reach a deletion.
//!
//! A provider deletes by the state, not by the spec. So an edit that lifts a guard, such as `forceDestroy`, has to be
//! applied first, or the object could never go.

use serde_json::Value as Json;

use super::{
    execute::Work,
    observe::Observed,
    pass::{Pass, Target},
    planning::Call,
    record::DeletionStep,
    stop::{Step, Stop},
};
use crate::{
    plan::{action, changes::Asked},
    schema::Field,
    status::Action,
    value::{Path, Value},
};

/// An argument with one of these in its name bears on deletion. After a deletion has failed, any may.
const GUARD_WORDS: [&str; 11] =
    ["cascade", "delet", "destroy", "drop", "final_", "force", "protect", "purge", "recovery", "retain", "terminat"];

impl Pass<'_> {
    /// Prepares an update of the edited guards alone. An edit that cannot be planned or applied holds up no deletion.
    pub async fn lift_guards(&mut self, target: &Target, observed: &Observed) -> Step<Option<Stop>> {
        let (block, prior, last) = (target.block(), &observed.instance, self.record.last_applied.clone());
        let literal = &self.request.manifest["spec"]["forProvider"];
        let has_failed = self.record.deletion == Some(DeletionStep::Delete);
        let computed = Vec::from_iter(self.spec.expressions.keys().filter_map(|key| key.parse::<Path>().ok()));
        let may_be_edited = |field: &&Field| {
            let is_computed = computed.iter().any(|path| path.starts_with(&Path::default().child(&field.key)));
            (has_failed || GUARD_WORDS.iter().any(|word| field.name.contains(word)))
                && (is_computed || literal[&field.key] != last.config[&field.key])
        };
        let mut edited = Vec::from_iter(block.fields().iter().filter(may_be_edited));
        // A manifest that was made from the record has no `forProvider`, which is not the removal of every field.
        if edited.is_empty()
            || literal.is_null() && computed.is_empty()
            || self.record.deletion == Some(DeletionStep::Edit)
        {
            return Ok(None);
        }
        let desire = self.desire(block).await;
        edited.retain(|field| {
            desire.written.get(&field.name).is_known() && desire.asked.config[&field.key] != last.config[&field.key]
        });
        let as_it_is = block.without_computed_only(prior.state.clone());
        while desire.problems.is_empty() && !edited.is_empty() {
            let is_edited = |field: &Field| edited.iter().any(|it| it.name == field.name);
            let written =
                block.object(|it| if is_edited(it) { &desire.written } else { &as_it_is }.get(&it.name).clone());
            let config = block.fill_absent(desire.ignored.in_config(block, &prior.state, written));
            let Ok(planned) = self.plan(target, prior, &config).await else { break };
            let forcing = action::forcing(block, &prior.state, &planned.instance.state, &planned.requires_replace);
            if action::choose(&prior.state, &planned.instance.state, &forcing) == Action::Update {
                let asked = with_edits(last, &desire.asked, &edited);
                let call = Call { prior: prior.state.clone(), planned: planned.instance, config };
                self.record.deletion = Some(DeletionStep::Edit);
                return self.prepare(target, call, Work::Update { asked, config: desire.view }, false).map(Some);
            }
            let before = edited.len();
            edited.retain(|field| forcing.iter().all(|path| !path.starts_with(&Path::default().child(&field.name))));
            if edited.len() == before {
                break;
            }
        }
        Ok(None)
    }
}

fn with_edits(mut last: Asked, now: &Asked, edited: &[&Field]) -> Asked {
    if let Json::Object(config) = &mut last.config {
        config.extend(edited.iter().map(|field| (field.key.clone(), now.config[&field.key].clone())));
    }
    last.config = Value::from(&last.config).without_null_fields().reveal();
    last
}
