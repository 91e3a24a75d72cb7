//! What the user asked for at an apply, and which changes since then are the doing of inputs.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::recipe::{Recipe, Today, field_of};
use crate::{
    manifest::config,
    plan::{ownership::Inherited, triggers::Triggers},
    schema::Block,
    status::FOR_PROVIDER,
    value::{Path, Step, Value},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AppliedConfig {
    /// The evaluated `forProvider`, without write-only values and without nulls.
    pub config: Json,
    /// Format 1 has a digest for each field that expressions set. It also covers inputs that the field did not read,
    /// so it proves no edit.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    sources: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    recipe: Option<Recipe>,
    #[serde(default, skip_serializing_if = "Inherited::is_empty")]
    pub inherited: Inherited,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub triggers: Triggers,
    /// From [`Self::moved_by_inputs`] of the last apply.
    #[serde(skip)]
    pub moved: Vec<Path>,
}

impl AppliedConfig {
    pub fn new(block: &Block, written: &Value, spec: &Json) -> Self {
        let kept = block.without_write_only(written.clone());
        let whole = (kept != *written).then(|| block.view(written));
        let view = block.view(&kept);
        let has_write_only = |field: &Path| whole.as_ref().is_some_and(|whole| whole.at(field) != view.at(field));
        Self {
            recipe: Recipe::new(spec, has_write_only),
            config: view.without_null_fields().reveal(),
            ..Self::default()
        }
    }

    /// Whether expressions made any of `config`.
    pub fn has_expressions(&self) -> bool {
        self.recipe.is_some() || !self.sources.is_empty()
    }

    /// Where inputs have changed this config since it was applied, or may have. `now` is the view of today's.
    ///
    /// The expressions of then are evaluated on the inputs of today. What that changes, no edit did. This
    /// includes what a newer evaluator makes of the same text, so an expression that reads no input counts too.
    pub fn moved_by_inputs(&self, block: &Block, today: &Today, now: &Value) -> Vec<Path> {
        let mut moved: Vec<Path> = self.sources.keys().filter_map(|field| field.parse().ok()).collect();
        if let Some(recipe) = &self.recipe {
            let (fields, replayed) = recipe.replay(today);
            let unedited = config::convert(block, &fields, FOR_PROVIDER).view.without_null_fields();
            let mut differing = Vec::new();
            collect(&self.config, &unedited, &now.clone().without_null_fields(), &Path::default(), &mut differing);
            moved.extend(common(&differing, &replayed));
            moved.extend(recipe.withheld().iter().cloned());
        }
        let computed = today.spec.expressions.iter().filter(|(_, text)| text.get().is_ok_and(|it| !it.is_literal()));
        common(&moved, &Vec::from_iter(computed.filter_map(|(target, _)| field_of(target))))
    }
}

/// The places where `unedited` differs from `last`, but for single values that an edit has changed once more.
fn collect(last: &Json, unedited: &Value, now: &Value, path: &Path, found: &mut Vec<Path>) {
    if unedited.is_known() && unedited.reveal() == *last {
        return;
    }
    match (last, unedited.bare(), now.bare()) {
        (Json::Object(_) | Json::Null, Value::Map(entries) | Value::Object(entries), _) if !now.is_unknown() => {
            let earlier = last.as_object().into_iter().flat_map(serde_json::Map::keys);
            let keys: BTreeSet<&String> = entries.keys().chain(earlier).collect();
            if keys.is_empty() {
                found.push(path.clone());
            }
            for key in keys {
                collect(&last[key], unedited.get(key), now.get(key), &path.child(key), found);
            }
        }
        (Json::Array(old), Value::List(items), Value::List(new))
            if old.len() == items.len() && new.len() == items.len() =>
        {
            for (index, item) in items.iter().enumerate() {
                collect(&old[index], item, &new[index], &path.join(Step::Index(index)), found);
            }
        }
        _ if now.to_text().is_some() && now != unedited => {}
        _ => found.push(path.clone()),
    }
}

/// The places that lie in both.
fn common(these: &[Path], those: &[Path]) -> Vec<Path> {
    let inner = |a: &Path, b: &Path| if a.len() < b.len() { b.clone() } else { a.clone() };
    these.iter().flat_map(|a| those.iter().filter(|b| a.overlaps(b)).map(move |b| inner(a, b))).collect()
}

#[cfg(test)]
mod tests;
