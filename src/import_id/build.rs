//! Builds an identity or an ID, or says why that would be a guess.

use std::collections::BTreeSet;

use super::{
    Format, Sources,
    fill::{Filled, fill},
    format::Part,
    matching,
    sources::{fields_path, place_for},
};
use crate::{
    schema::{Block, Shape},
    value::Value,
};

pub struct Built {
    pub id: String,
    /// The pieces that were cut out of secret links, and so are secrets that nobody else knows of.
    pub secret_parts: Vec<String>,
}

/// Each field is a path from the root of the manifest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unbuilt {
    /// Nothing says what this type's IDs look like.
    NoFormat,
    Missing(Vec<String>),
    /// These fields are known only after apply.
    Unknown(Vec<String>),
    /// The key of an entry of `import.fields` that has no place.
    Unused(String),
    /// This field's value cannot stand in its place.
    Misfit(String),
    /// These fields lead to more than one object.
    Ambiguous(Vec<String>),
}

/// A wire value of the identity schema. The provider fills in the optional parts that stay null.
pub fn identity(schema: &Block, sources: &Sources) -> Result<Value, Unbuilt> {
    let mut filled = Filled::default();
    let identity = schema.object(|part| {
        let path = matching::exact(sources.schema, &part.name);
        let inherited = || if part.required { sources.in_provider(path.as_deref()?) } else { None };
        let Some(given) = sources.given(&part.name, path.as_deref()).or_else(inherited) else {
            filled.missing.extend(part.required.then(|| place_for(&part.name, path.as_deref())));
            return Value::Null;
        };
        filled.used.insert(given.field.clone());
        let value = given.text.as_deref().map(|text| typed(text, &part.shape));
        match value {
            None => filled.unknown.push(given.field),
            Some(None) => filled.misfit = Some(given.field),
            Some(Some(_)) => {}
        }
        value.flatten().unwrap_or_default()
    });
    all_fields_used(sources, &filled.used)?;
    finished(filled).map(|_| identity)
}

fn typed(text: &str, shape: &Shape) -> Option<Value> {
    match shape {
        Shape::String => Some(text.into()),
        Shape::Number => text.parse().ok().map(Value::Number),
        Shape::Bool => text.parse().ok().map(Value::Bool),
        _ => None,
    }
}

/// Fills in the format that uses everything that the manifest gives, and adds the suffix if its fields are given.
pub fn id(formats: &[Format], suffix: Option<&Format>, sources: &Sources) -> Result<Built, Unbuilt> {
    let tried: Vec<(&Format, Filled)> = formats.iter().map(|format| (format, fill(format, sources))).collect();
    if tried.is_empty() {
        return Err(Unbuilt::NoFormat);
    }
    let given: BTreeSet<String> = tried.iter().flat_map(|(_, filled)| filled.used.clone()).collect();
    let suffix = suffix.map(|suffix| fill(suffix, sources));
    let suffix = suffix.filter(|filled| !filled.used.is_empty() && filled.used.is_disjoint(&given)).unwrap_or_default();
    all_fields_used(sources, &(&given | &suffix.used))?;
    let (chosen, suffix) = (finished(choose(tried, &given)?)?, finished(suffix)?);
    Ok(Built { id: chosen.id + &suffix.id, secret_parts: chosen.secret_parts })
}

/// The fullest complete format among those that leave out nothing that is given, or else the nearest to complete.
fn choose(tried: Vec<(&Format, Filled)>, given: &BTreeSet<String>) -> Result<Filled, Unbuilt> {
    let ambiguous = || Unbuilt::Ambiguous(given.iter().cloned().collect());
    let mut fitting: Vec<_> = tried.into_iter().filter(|(_, filled)| filled.used == *given).collect();
    fitting.sort_by_key(|(format, filled)| {
        (!filled.is_complete(), filled.missing.len(), std::cmp::Reverse(format.gaps().count()))
    });
    let mut fitting = fitting.into_iter();
    let (best, mut chosen) = fitting.next().ok_or_else(ambiguous)?;
    if !chosen.is_complete() {
        return Ok(chosen);
    }
    for (other, filled) in fitting {
        if filled.is_complete() && are_rivals(best, other) {
            return Err(ambiguous());
        }
        if extends(other, best) && chosen.missing.is_empty() {
            chosen.missing = filled.unmatched;
        }
    }
    Ok(chosen)
}

/// Whether two formats that can both be filled name different objects, as `folders/{id}` and `projects/{id}` do.
fn are_rivals(fullest: &Format, other: &Format) -> bool {
    let collections = |format: &Format| -> Vec<String> {
        let texts = format.parts.iter().filter_map(|part| if let Part::Text(text) = part { Some(text) } else { None });
        texts.flat_map(|text| text.split('/')).filter(|word| word.len() > 3).map(str::to_owned).collect()
    };
    let (ours, theirs) = (collections(fullest), collections(other));
    ours.iter().any(|word| !theirs.contains(word)) && theirs.iter().any(|word| !ours.contains(word))
}

/// Whether `longer` is `shorter` with further, optional parts.
fn extends(longer: &Format, shorter: &Format) -> bool {
    shorter.gaps().all(|gap| longer.gaps().any(|other| other.name == gap.name))
}

fn all_fields_used(sources: &Sources, used: &BTreeSet<String>) -> Result<(), Unbuilt> {
    let unused = sources.fields.keys().find(|key| !used.contains(&fields_path(key)));
    unused.map_or(Ok(()), |key| Err(Unbuilt::Unused(key.clone())))
}

fn finished(filled: Filled) -> Result<Filled, Unbuilt> {
    if let Some(field) = filled.misfit {
        Err(Unbuilt::Misfit(field))
    } else if let Some(fields) = filled.contradiction {
        Err(Unbuilt::Ambiguous(fields.into()))
    } else if !filled.unknown.is_empty() {
        Err(Unbuilt::Unknown(filled.unknown))
    } else if !filled.missing.is_empty() {
        Err(Unbuilt::Missing(filled.missing))
    } else {
        Ok(filled)
    }
}

#[cfg(test)]
mod tests;
