//! Lets the provider's schema say whether an unquoted `1.10`, `0644` or `on` is text, a number or a bool.

use std::sync::Arc;

use serde_json::Value as Json;

use crate::{
    engine::Engine,
    manifest::{
        Class, Input, ObjectRef, ProviderSpec,
        stack::{Object, Stack},
    },
    plugin::Schemas,
    schema::{Block, Shape},
    source::{Lines, SourceError, scalar},
    value::{Path, Step},
};

const OCTAL: &str =
    "a leading zero makes this number octal to kubectl and decimal to others; write it in decimal, without the zero";
const ANY_TYPE: &str = "this field takes any type, so the value is ambiguous; quote it if it is text, or else write it as true, false or a plain decimal number without extra zeros";

/// A schema is fetched only for an object that has such a value. If there is none, the engine will say why.
pub async fn settle_unquoted(stack: &mut Stack, engine: &Engine) -> Result<(), Vec<SourceError>> {
    let doubtful: Vec<_> = stack.objects.values().filter(|object| object.origin.lines.has_doubts()).cloned().collect();
    let mut errors = Vec::new();
    for mut object in doubtful {
        for (root, block) in typed_parts(&object, stack, engine).await {
            let keys = || root.iter().filter_map(Step::text);
            let json = keys().try_fold(Arc::make_mut(&mut object.manifest), |json, key| json.get_mut(key));
            let lines = root.iter().try_fold(&object.origin.lines, |lines, step| lines.child(step));
            let (Some(json), Some(lines)) = (json, lines) else { continue };
            let mut refuse = |path: &Path, why: &str| errors.push(object.origin.error(&path.to_string(), why));
            settle(json, lines, &Shape::Object(block), &root, &mut refuse);
        }
        stack.objects.insert(object.id.clone(), object);
    }
    if errors.is_empty() { Ok(()) } else { Err(errors) }
}

/// `forProvider` and the arguments of data inputs, each with its schema.
async fn typed_parts(object: &Object, stack: &Stack, engine: &Engine) -> Vec<(Path, Block)> {
    let Some(provider) = object.id.provider_name() else { return Vec::new() };
    let (class, spec_path) = (object.id.class(), Path::default().child("spec"));
    let own = schemas(provider, stack, engine).await.and_then(|schemas| match class {
        Class::Resource => Some(schemas.resource(schemas.type_of_kind(&object.id.kind)?).ok()??.state.block.clone()),
        _ => Some(schemas.provider().ok()?.block.clone()),
    });
    let mut parts = Vec::from_iter(own.map(|block| (spec_path.child("forProvider"), block)));
    let spec = object.parse().spec;
    for (name, input) in &spec.inputs {
        let Some(data) = input.query() else { continue };
        let schemas = schemas(data.config(&object.id, &spec).provider_name().unwrap_or(provider), stack, engine).await;
        let (key, schema) = match input {
            Input::Ephemeral(_) => ("ephemeral", schemas.and_then(|it| it.ephemeral(&data.type_name).ok()?)),
            _ => ("data", schemas.and_then(|it| it.data_source(&data.type_name).ok()?)),
        };
        let path = spec_path.child("inputs").child(name).child(key).child("arguments");
        parts.extend(schema.map(|schema| (path, schema.block.clone())));
    }
    parts
}

pub async fn schemas(provider: &str, stack: &Stack, engine: &Engine) -> Option<Arc<Schemas>> {
    let written = stack.objects.get(&ObjectRef::provider(provider));
    let spec = written.map(|object| ProviderSpec::parse(&object.manifest)).transpose().ok()?;
    Some(engine.provider(provider, &spec.unwrap_or_default()).await.ok()?.1)
}

fn settle(json: &mut Json, lines: &Lines, shape: &Shape, path: &Path, refuse: &mut impl FnMut(&Path, &str)) {
    if lines.doubtful
        && let Some(text) = json.as_str()
    {
        match reading(text, shape) {
            Ok(value) => *json = value,
            Err(why) => refuse(path, why),
        }
    }
    for (step, lines) in &lines.children {
        let child = match step {
            Step::Index(index) => json.get_mut(index),
            Step::Name(key) | Step::Key(key) => json.get_mut(key),
        };
        if let (Some(child), Some(shape)) = (child, inside(shape, step)) {
            settle(child, lines, shape, &path.join(step.clone()), refuse);
        }
    }
}

fn inside<'a>(shape: &'a Shape, step: &Step) -> Option<&'a Shape> {
    match (shape, step) {
        // The engine decides whether a single block may be written as a list of one.
        (Shape::Object(_), Step::Index(_)) => Some(shape),
        (Shape::Object(block), _) => Some(block.by_key(step.text()?)?.written_shape()),
        _ => shape.element(step),
    }
}

/// A number stays text, which the engine converts without rounding.
fn reading(text: &str, shape: &Shape) -> Result<Json, &'static str> {
    match shape {
        Shape::Bool => Ok(scalar::flag(text).map_or_else(|| text.into(), Json::Bool)),
        Shape::Number => scalar::decimal(text).map(Json::String).ok_or(OCTAL),
        Shape::Dynamic if text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false") => {
            reading(text, &Shape::Bool)
        }
        Shape::Dynamic => Err(ANY_TYPE),
        _ => Ok(text.into()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_schema_decides_and_ambiguity_is_refused() {
        for (text, shape, expected) in [
            ("0644", Shape::String, Ok(json!("0644"))),
            ("on", Shape::String, Ok(json!("on"))),
            ("on", Shape::Bool, Ok(json!(true))),
            ("No", Shape::Bool, Ok(json!(false))),
            ("1.10", Shape::Number, Ok(json!("1.10"))),
            ("0x1F", Shape::Number, Ok(json!("31"))),
            ("1_000", Shape::Number, Ok(json!("1000"))),
            ("007", Shape::Number, Ok(json!("007"))),
            ("0644", Shape::Number, Err(OCTAL)),
            ("True", Shape::Dynamic, Ok(json!(true))),
            ("1.10", Shape::Dynamic, Err(ANY_TYPE)),
            ("no", Shape::Dynamic, Err(ANY_TYPE)),
        ] {
            assert_eq!(reading(text, &shape), expected, "{text} as {shape:?}");
        }
    }
}
