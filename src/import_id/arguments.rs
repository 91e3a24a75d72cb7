//! The arguments of a type that its IDs are made of.

use std::{collections::BTreeMap, sync::LazyLock};

use super::{Format, Table, matching};
use crate::{
    schema::{Field, ResourceSchema},
    value::{Path, Step},
};

/// The view paths of the fields that these parts stand for, in order. `None` unless a spec can set every one.
pub fn arguments<'a>(schema: &ResourceSchema, parts: impl Iterator<Item = &'a str>) -> Option<Vec<Path>> {
    let argument = |part| {
        let fields = matching::loose(&schema.type_name, &schema.state.block, part)?;
        let is_argument = |field: &&Field| field.name != "id" && !field.is_computed_only();
        let path = Path(fields.iter().map(|field| Step::Name(field.key.clone())).collect());
        fields.iter().all(is_argument).then(|| (path.to_string(), path))
    };
    let sorted: BTreeMap<String, Path> = parts.map(argument).collect::<Option<_>>()?;
    (!sorted.is_empty()).then(|| sorted.into_values().collect())
}

/// By the built-in table alone, so that every installation comes to the same.
pub fn arguments_of_id(schema: &ResourceSchema) -> Option<Vec<Path>> {
    static BUILT_IN: LazyLock<Table> = LazyLock::new(Table::built_in);
    arguments(schema, BUILT_IN.formats(&schema.type_name).iter().flat_map(Format::part_names))
}
