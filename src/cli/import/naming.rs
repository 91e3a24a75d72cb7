//! The fields that say which object a manifest means. A plan of the existing object does not miss them; a create would.

use std::collections::BTreeSet;

use crate::{
    import_id::Format,
    schema::{Field, ResourceSchema},
    value::Value,
};

/// The way to a field at the top, or inside a block such as `metadata`.
pub type Name<'a> = Vec<&'a Field>;

pub fn value_in<'v>(view: &'v Value, name: &Name) -> &'v Value {
    name.iter().fold(view, |value, field| value.get(&field.key))
}

/// Those that the identity or an import format has, that are part of `id`, or that the provider can generate.
pub fn names<'a>(schema: &'a ResourceSchema, formats: &[Format], id: &str, view: &Value) -> Vec<Name<'a>> {
    let identity = schema.identity.iter().flat_map(|it| it.block.fields()).map(|part| part.name.as_str());
    let in_formats = formats.iter().flat_map(Format::part_names).filter_map(|part| part.rsplit('.').next());
    let parts: BTreeSet<&str> = identity.chain(in_formats).chain(["name"]).collect();
    let top = &schema.state.block;
    let inner = top.fields().iter().filter(|it| it.required).filter_map(|it| Some((Some(it), it.single()?)));
    let (mut named, mut others) = (Vec::new(), Vec::new());
    for (outer, block) in [(None, top)].into_iter().chain(inner) {
        let may_name = |field: &&Field| !field.is_computed_only() && field.name != "id" && field.single().is_none();
        for field in block.fields().iter().filter(may_name) {
            let is_generated = block.by_name(&format!("{}_prefix", field.name)).is_some();
            let is_name = field.required || is_generated || parts.contains(field.name.as_str());
            let name = Name::from_iter(outer.into_iter().chain([field]));
            if is_name { &mut named } else { &mut others }.extend((!value_in(view, &name).is_blank()).then_some(name));
        }
    }
    // The ID has a format that the provider may state only in an error. What is left of it shows the fields of that.
    let explained = Vec::from_iter(named.iter().map(|name| value_in(view, name)));
    let is_in_id = |value: &Value| !explained.contains(&value) && value.as_str().is_some_and(|it| has_part(id, it));
    named.extend(others.into_iter().filter(|name| is_in_id(value_in(view, name))));
    named
}

fn has_part(id: &str, text: &str) -> bool {
    let is_word = |c: char| c.is_alphanumeric() || c == '-';
    id.match_indices(text).any(|(at, _)| !id[..at].ends_with(is_word) && !id[at + text.len()..].starts_with(is_word))
}
