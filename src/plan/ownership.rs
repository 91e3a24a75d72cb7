//! Three-way ownership: a field that the spec has never set is left as the cloud has it.
//!
//! Only a provider's plan shows which fields it would reset. So the engine plans, asks [`Ownership::resets`],
//! holds those fields with [`Pins::advance`], and plans again until nothing moves.

mod inherited;

use serde_json::Value as Json;

use crate::{
    schema::{Block, Field},
    value::{Path, Step, Value},
};
pub use inherited::Inherited;

/// The three parties. All values are wire values, and absent blocks are null in `written`.
#[derive(Clone, Copy)]
pub struct Ownership<'a> {
    pub block: &'a Block,
    pub written: &'a Value,
    /// The last applied config, with the manifest's names.
    pub last: &'a Json,
    pub prior: &'a Value,
    pub inherited: &'a Inherited,
}

/// A field that was never set and that a plan would change.
#[derive(Clone, Debug)]
pub struct Reset {
    pub path: Path,
    /// The prior value, in the form of a configuration. Null if the cloud has none.
    kept: Value,
    planned: Value,
    /// The provider may have good reason to change it, such as an edit to another field.
    pub computed: bool,
}

impl Reset {
    /// An unknown is not a reset: the provider only declines to promise a value.
    pub fn is_known(&self) -> bool {
        !self.planned.is_unknown()
    }
}

#[derive(Clone, Debug, PartialEq)]
enum Pin {
    /// The cloud's value goes into the configuration.
    Pinned { value: Value, computed: bool },
    /// A configuration cannot say "nothing", so the provider is told that its default is already there.
    Masked(Value),
    /// The provider decides.
    Released,
}

#[derive(Clone, Debug, Default)]
pub struct Pins(Vec<(Path, Pin)>);

/// The object in a field that a manifest writes as one.
fn only<'v>(field: &Field, value: &'v Value) -> Option<&'v Value> {
    match value.items() {
        Some([object]) if field.is_wrapped() => Some(object),
        _ => value.entries().map(|_| value),
    }
}

impl<'a> Ownership<'a> {
    fn inside(&self, field: &'a Field) -> Option<Self> {
        let block = field.single()?;
        let [written, prior] = [self.written, self.prior].map(|side| only(field, side.get(&field.name)));
        Some(Self { block, written: written?, last: &self.last[&field.key], prior: prior?, inherited: self.inherited })
    }

    fn owns(&self, field: &Field) -> bool {
        !self.written.get(&field.name).is_null() || !self.last[&field.key].is_null()
    }

    pub fn resets(&self, planned: &Value) -> Vec<Reset> {
        let mut found = Vec::new();
        self.collect(planned, &Path::default(), &mut found);
        found
    }

    fn collect(&self, planned: &Value, path: &Path, found: &mut Vec<Reset>) {
        for field in self.block.fields().iter().filter(|field| !field.is_computed_only() && !field.write_only) {
            let (prior, planned) = (self.prior.get(&field.name), planned.get(&field.name));
            if prior == planned || path.is_empty() && self.inherited.moves(field, prior, planned) {
                continue;
            }
            let path = path.child(&field.name);
            if !self.owns(field) {
                let kept = if field.is_block() && prior.is_blank() { Value::Null } else { as_config(field, prior) };
                let Some(kept) = self.inherited.leave(self.block, field, kept, planned) else { continue };
                found.push(Reset {
                    path,
                    kept,
                    planned: planned.clone(),
                    computed: field.computed || planned.is_unknown(),
                });
            } else if let (Some(inside), Some(planned)) = (self.inside(field), only(field, planned)) {
                inside.collect(planned, &if field.is_wrapped() { path.join(Step::Index(0)) } else { path }, found);
            }
        }
    }

    /// The configuration in which every owned field already has the cloud's value.
    /// What a provider plans for it cannot be the result of an edit.
    pub fn at_rest(&self) -> Value {
        self.block.object(|field| {
            let written = self.written.get(&field.name);
            match self.inside(field) {
                Some(inside) if field.is_wrapped() => written.clone().map_children(|_| inside.at_rest()),
                Some(inside) => inside.at_rest(),
                None if self.owns(field) && !field.write_only => as_config(field, self.prior.get(&field.name)),
                None => written.clone(),
            }
        })
    }

    /// Whether the spec sets this wire path and the last applied config did not.
    pub fn is_newly_set(&self, path: &Path) -> bool {
        let view = self.block.view_path(path).before_index();
        let was_set = !view.iter().filter_map(Step::text).fold(self.last, |json, key| &json[key]).is_null();
        !was_set && self.written.at(path).is_some_and(|value| !value.is_null())
    }
}

fn as_config(field: &Field, state: &Value) -> Value {
    field.map_objects(state.clone(), |inside, object| inside.without_computed_only(object))
}

fn is_default(value: &Value) -> bool {
    value.to_text().is_some()
}

impl Pins {
    /// Pins whatever the cloud has in fields that only a configuration sets, and that this one never has.
    pub fn of_all_unset(ownership: &Ownership) -> Self {
        let resets = ownership.resets(ownership.written).into_iter();
        let valued = resets.filter(|reset| !reset.computed && !reset.kept.is_blank());
        Self(valued.map(|reset| (reset.path, Pin::Pinned { value: reset.kept, computed: false })).collect())
    }

    /// As if that field had never been held, so that a later plan may hold it again.
    pub fn without(&self, path: &Path) -> Self {
        Self(self.0.iter().filter(|(held, _)| held != path).cloned().collect())
    }

    pub fn has_seen(&self, reset: &Reset) -> bool {
        self.0.iter().any(|(path, _)| *path == reset.path)
    }

    /// Holds each of `resets`, and gives up or hardens the holds that `planned` shows to have failed.
    /// Returns whether the provider must be asked again.
    pub fn advance(&mut self, resets: Vec<Reset>, planned: &Value) -> bool {
        let mut moved = false;
        for (path, hold) in &mut self.0 {
            let now = planned.at(path).unwrap_or(&Value::Null);
            let next = match &*hold {
                Pin::Pinned { value, computed: true } if !same_config(value, now) => Pin::Released,
                // The plugin SDK takes a pinned empty value for an unset one, and inserts its default again.
                Pin::Pinned { value, computed: false } if value != now && value.is_blank() && is_default(now) => {
                    Pin::Masked(now.clone())
                }
                Pin::Masked(default) if default != now => Pin::Released,
                _ => continue,
            };
            (*hold, moved) = (next, true);
        }
        for reset in resets {
            if self.has_seen(&reset) {
                continue;
            }
            let hold = match reset.kept {
                Value::Null if reset.planned.is_known() && !reset.planned.is_null() => Pin::Masked(reset.planned),
                Value::Null => Pin::Released,
                value => Pin::Pinned { value, computed: reset.computed },
            };
            moved |= hold != Pin::Released;
            self.0.push((reset.path, hold));
        }
        moved
    }

    /// Leaves a field to the provider from now on. Returns whether it was held.
    pub fn release(&mut self, path: &Path) -> bool {
        let held = self.0.iter_mut().filter(|(held, hold)| path.starts_with(held) && *hold != Pin::Released);
        let released = held.map(|(_, hold)| *hold = Pin::Released).count() > 0;
        if !self.0.iter().any(|(seen, _)| seen == path) {
            self.0.push((path.clone(), Pin::Released));
        }
        released
    }

    /// The value in the configuration of the held field that this path leads to or into.
    pub fn pinned(&self, path: &Path) -> Option<&Value> {
        self.0.iter().find_map(|(held, hold)| match hold {
            Pin::Pinned { value, .. } if path.starts_with(held) => Some(value),
            _ => None,
        })
    }

    pub fn pin(&self, config: Value) -> Value {
        self.overlay(config, |hold| if let Pin::Pinned { value, .. } = hold { Some(value) } else { None })
    }

    pub fn mask(&self, prior: Value) -> Value {
        self.overlay(prior, |hold| if let Pin::Masked(default) = hold { Some(default) } else { None })
    }

    fn overlay(&self, mut onto: Value, value_of: impl Fn(&Pin) -> Option<&Value>) -> Value {
        for (path, hold) in &self.0 {
            if let (Some(value), Some(slot)) = (value_of(hold), onto.at_mut(path)) {
                *slot = value.clone();
            }
        }
        onto
    }

    /// The outermost fields that are held: the drift.
    pub fn held(&self) -> Vec<&Path> {
        let held = || self.0.iter().filter(|(_, hold)| *hold != Pin::Released).map(|(path, _)| path);
        held().filter(|path| !held().any(|outer| outer.len() < path.len() && path.starts_with(outer))).collect()
    }
}

/// Whether a planned value is the pinned one, but for computed fields that a configuration leaves null.
fn same_config(pinned: &Value, planned: &Value) -> bool {
    match (pinned, planned) {
        (Value::Object(entries), Value::Object(_)) => {
            entries.iter().all(|(name, value)| value.is_null() || same_config(value, planned.get(name)))
        }
        (Value::List(pins) | Value::Set(pins), Value::List(plans) | Value::Set(plans)) => {
            pins.len() == plans.len() && pins.iter().all(|pin| plans.iter().any(|plan| same_config(pin, plan)))
        }
        _ => pinned == planned,
    }
}

#[cfg(test)]
mod tests;
