//! The fields of a manifest that is being worked out from a remote object.

use std::collections::BTreeMap;

use serde_json::{Map, Value as Json};

use crate::{
    schema::{Block, Field},
    value::Value,
};

/// Top-level fields by the manifest's name for them.
pub type Draft = BTreeMap<String, Entry>;

#[derive(Clone, PartialEq)]
pub enum Entry {
    Literal(Json),
    /// Read from a Secret. Empty if the provider does not give it back.
    Secret(String),
}

/// Every field that a manifest could set to match this view.
pub fn candidates(block: &Block, view: &Value) -> Draft {
    let entry = |field: &Field| match view.get(&field.key) {
        value if is_secret(field, value) => {
            let text = value.to_text().or_else(|| field.required.then(String::new))?;
            Some(Entry::Secret(text))
        }
        value => literal(field, value).map(Entry::Literal),
    };
    let settable =
        block.fields().iter().filter(|field| !field.is_computed_only() && (field.name != "id" || field.required));
    settable.filter_map(|field| Some((field.key.clone(), entry(field)?))).collect()
}

fn is_secret(field: &Field, value: &Value) -> bool {
    field.sensitive || field.write_only || matches!(value, Value::Secret(_))
}

fn literal(field: &Field, value: &Value) -> Option<Json> {
    if field.is_computed_only() || value.is_null() || is_secret(field, value) {
        return None;
    }
    let Some(inside) = field.nested() else { return (!value.has_secret()).then(|| value.public()) };
    let object = |value: &Value| match value {
        Value::Secret(_) => Json::Object(Map::new()),
        _ => inside.fields().iter().filter_map(|it| Some((it.key.clone(), literal(it, value.get(&it.key))?))).collect(),
    };
    match (value.items(), value.entries()) {
        (Some(items), _) => Some(items.iter().map(object).collect()),
        _ if field.single().is_some() => Some(object(value)),
        (_, entries) => Some(entries?.iter().map(|(key, item)| (key.clone(), object(item))).collect()),
    }
}

/// The optional fields at any depth, each before those inside it.
pub fn optional_paths(block: &Block) -> Vec<Vec<&Field>> {
    let mut paths = Vec::new();
    for field in block.fields().iter().filter(|field| !field.is_computed_only()) {
        paths.extend((!field.required).then(|| vec![field]));
        let inner = field.nested().map(optional_paths).unwrap_or_default();
        paths.extend(inner.into_iter().map(|path| [vec![field], path].concat()));
    }
    paths
}

/// The draft with the candidate for a field at the top or in a single block there.
pub fn with(draft: &Draft, candidates: &Draft, path: &[&Field]) -> Draft {
    let mut larger = draft.clone();
    let Some((top, inner)) = path.split_first() else { return larger };
    match (candidates.get(&top.key), inner, larger.get_mut(&top.key)) {
        (Some(entry), [], _) => drop(larger.insert(top.key.clone(), entry.clone())),
        (Some(Entry::Literal(whole)), [field], Some(Entry::Literal(Json::Object(block)))) => {
            block.extend(whole.get(&field.key).map(|value| (field.key.clone(), value.clone())));
        }
        _ => {}
    }
    larger
}

/// The draft without that field, in every item of a repeated block.
pub fn without(draft: &Draft, path: &[&Field]) -> Draft {
    let mut smaller = draft.clone();
    match path {
        [field] => drop(smaller.remove(&field.key)),
        [field, rest @ ..] => {
            if let Some(Entry::Literal(json)) = smaller.get_mut(&field.key) {
                remove_inside(field, json, rest);
            }
        }
        [] => {}
    }
    smaller
}

fn remove_inside(field: &Field, json: &mut Json, path: &[&Field]) {
    let objects = match json {
        Json::Array(items) => Vec::from_iter(items),
        _ if field.single().is_some() => vec![json],
        _ => json.as_object_mut().into_iter().flat_map(Map::values_mut).collect(),
    };
    for object in objects.into_iter().filter_map(Json::as_object_mut) {
        match path {
            [last] => drop(object.remove(&last.key)),
            [next, rest @ ..] => object.get_mut(&next.key).into_iter().for_each(|it| remove_inside(next, it, rest)),
            [] => {}
        }
    }
}
