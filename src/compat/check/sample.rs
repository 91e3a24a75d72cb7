//! Generates values that set every field of a schema, each in both of its forms at once.

use std::{collections::BTreeMap, iter};

use fastrand::Rng;
use serde_json::json;

use crate::{
    schema::{Block, Field, Role, Shape},
    value::{Entries, Number, Value},
};

/// Several times what the largest type of the aws provider takes.
const MAX_VALUES: usize = 500_000;
/// Draws that may be spent on items which a set already has.
const SPARE_DRAWS: usize = 64;

/// Texts that a careless conversion would take for something else.
const TEXTS: [&str; 8] = ["", "007", "true", "null", "${x}", "snake_case", "two\nlines \"quoted\"", "café 雲 🚀"];
const KEYS: [&str; 4] = ["cost_center", "camelCase", "app.kubernetes.io/name", "0"];

/// One value as a provider and as a manifest's author know it. Neither form is made from the other.
#[derive(Clone, Default)]
pub struct Sample {
    pub wire: Value,
    pub view: Value,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    /// Computed-only attributes are null.
    Config,
    /// The rest: every computed-only attribute, without the optional blocks that hold none.
    State,
}

/// So that a kind gets the same value whichever others are checked with it.
pub fn seed_for(seed: u64, kind: &str) -> u64 {
    kind.bytes().fold(seed, |seed, byte| Rng::with_seed(seed ^ u64::from(byte)).u64(..))
}

pub fn generate(block: &Block, extent: Extent, seed: u64) -> Result<Sample, String> {
    let mut generator = Generator { rng: Rng::with_seed(seed), extent, values_left: MAX_VALUES };
    generator
        .object(block, Depth::Full)
        .ok_or_else(|| format!("setting every field takes more than {MAX_VALUES} values"))
}

/// Only the first item of a collection is full, or the value would double with each level.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Depth {
    Full,
    /// Without its optional blocks, which also tries their absence.
    Shallow,
}

impl Depth {
    fn of_items(self) -> impl Iterator<Item = Self> {
        iter::once(self).chain(iter::repeat(Self::Shallow))
    }
}

fn holds_computed_only(field: &Field) -> bool {
    field.is_computed_only() || field.nested().is_some_and(|inside| inside.fields().iter().any(holds_computed_only))
}

struct Generator {
    rng: Rng,
    extent: Extent,
    values_left: usize,
}

impl Sample {
    fn same(value: Value) -> Self {
        Self { wire: value.clone(), view: value }
    }

    fn of_items(items: Vec<Self>, collect: fn(Vec<Value>) -> Value) -> Self {
        let (wire, view) = items.into_iter().map(|item| (item.wire, item.view)).unzip();
        Self { wire: collect(wire), view: collect(view) }
    }
}

impl Generator {
    fn object(&mut self, block: &Block, depth: Depth) -> Option<Sample> {
        let (mut wire, mut view) = (Entries::new(), Entries::new());
        for field in block.fields() {
            let sample = self.field(field, depth)?;
            wire.insert(field.name.clone(), sample.wire);
            view.insert(field.key.clone(), sample.view);
        }
        Some(Sample { wire: Value::Object(wire), view: Value::Object(view) })
    }

    fn field(&mut self, field: &Field, depth: Depth) -> Option<Sample> {
        if self.extent == Extent::Config && field.is_computed_only() {
            return Some(Sample::default());
        }
        let is_optional_block = !field.required && matches!(field.role, Role::Block | Role::NestedAttribute);
        if is_optional_block && (depth == Depth::Shallow || self.extent == Extent::State && !holds_computed_only(field))
        {
            let view = if field.is_wrapped() { Value::Null } else { field.absent() };
            return Some(Sample { wire: field.absent(), view });
        }
        if !field.is_wrapped() {
            return self.shape(&field.shape, field.min_items, depth);
        }
        let only = self.shape(field.written_shape(), 0, depth)?;
        let wrap = if matches!(field.shape, Shape::Set(_)) { Value::set } else { Value::List };
        Some(Sample { wire: wrap(vec![only.wire]), view: only.view })
    }

    fn shape(&mut self, shape: &Shape, min_items: usize, depth: Depth) -> Option<Sample> {
        self.values_left = self.values_left.checked_sub(1)?;
        let count = min_items.max(if depth == Depth::Full { 2 } else { 1 });
        Some(match shape {
            Shape::String => Sample::same(self.text()),
            Shape::Number => Sample::same(self.number()),
            Shape::Bool => Sample::same(Value::Bool(self.rng.bool())),
            Shape::Dynamic => {
                let any = json!({"snake_key": [self.rng.i32(..), "text", {"camelKey": self.rng.bool()}], "none": null});
                Sample { wire: Value::from(&any).into_dynamic(), view: Value::from(&any) }
            }
            Shape::Object(block) => self.object(block, depth)?,
            Shape::List(item) => Sample::of_items(self.items(item, count, depth)?, Value::List),
            Shape::Tuple(items) => Sample::of_items(
                items.iter().map(|item| self.shape(item, 0, depth)).collect::<Option<_>>()?,
                Value::List,
            ),
            Shape::Set(item) => self.set(item, count, depth)?,
            Shape::Map(item) => {
                let items = self.items(item, count, depth)?;
                let keys = KEYS.iter().cycle().skip(self.rng.usize(..KEYS.len())).enumerate();
                let keys = keys.map(|(index, key)| format!("{key}{index}"));
                let (wire, view) = keys.zip(items).map(|(key, it)| ((key.clone(), it.wire), (key, it.view))).unzip();
                Sample { wire: Value::Map(wire), view: Value::Map(view) }
            }
        })
    }

    fn items(&mut self, item: &Shape, count: usize, depth: Depth) -> Option<Vec<Sample>> {
        depth.of_items().take(count).map(|depth| self.shape(item, 0, depth)).collect()
    }

    fn set(&mut self, item: &Shape, count: usize, depth: Depth) -> Option<Sample> {
        let mut distinct = BTreeMap::new();
        for depth in depth.of_items().take(count.saturating_add(SPARE_DRAWS)) {
            if distinct.len() == count {
                break;
            }
            let sample = self.shape(item, 0, depth)?;
            distinct.insert(sample.wire, sample.view);
        }
        Some(Sample::of_items(distinct.into_iter().map(|(wire, view)| Sample { wire, view }).collect(), Value::set))
    }

    fn text(&mut self) -> Value {
        let odd = TEXTS.get(self.rng.usize(..TEXTS.len() * 2));
        Value::String(odd.map_or_else(|| format!("text-{}", self.rng.u32(..)), |odd| (*odd).to_owned()))
    }

    /// One that Kubernetes can hold: a small integer, one that a float would round, or a fraction.
    fn number(&mut self) -> Value {
        let small = self.rng.i16(..);
        Value::Number(match self.rng.u8(..4) {
            0 => Number::from(self.rng.i64(..)),
            1 => format!("{small}.1").parse().unwrap_or(Number::from(0_i64)),
            _ => Number::from(i64::from(small)),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schema::{Nesting, fixtures::pool};

    #[test]
    fn a_config_and_a_state_set_every_field_and_a_seed_decides_the_values() {
        let block = pool().block;
        let wire = |extent, seed| generate(&block, extent, seed).unwrap().wire;
        for (extent, is_computed_only) in [(Extent::Config, false), (Extent::State, true)] {
            block.map_fields(wire(extent, 1), &|field, value| {
                let is_set = !value.is_null() && value.items() != Some(&[]);
                assert!(is_set || field.is_computed_only() != is_computed_only, "{}", field.name);
                value
            });
            assert!(wire(extent, 1) == wire(extent, 1) && wire(extent, 1) != wire(extent, 2));
        }
    }

    #[test]
    fn a_schema_that_asks_for_too_much_is_refused() {
        let block = Block::new(vec![Field::block("many", Nesting::List, Block::default(), usize::MAX, 0)]);
        assert!(generate(&block, Extent::Config, 0).is_err());
    }
}
