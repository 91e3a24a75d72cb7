//! A step as a `.tf.json` file. Errors are carried over, so that OpenTofu judges them for itself.

use serde_json::{Value as Json, json};

use crate::{
    manifest::{Lifecycle, ReplaceOrder},
    schema::{Block, Field, ResourceSchema, Role, Shape},
    value::{Path, Value},
};

/// No registry has this host, so nothing can be fetched in the place of the override.
pub fn source(provider: &str) -> String {
    format!("tfbridge.invalid/compat/{provider}")
}

/// `settings` and `fields` have the manifest's names.
pub fn file(
    provider: &str,
    settings: (&Block, &Value),
    schema: &ResourceSchema,
    fields: &Value,
    rules: &Lifecycle,
) -> Json {
    let mut resource = object(&schema.state.block, fields, true);
    if let Some(body) = resource.as_object_mut() {
        body.insert("provider".to_owned(), provider.into());
        body.insert("lifecycle".to_owned(), lifecycle(&schema.state.block, rules));
    }
    json!({
        "terraform": {"required_providers": {provider: {"source": source(provider)}}},
        "provider": {provider: object(settings.0, settings.1, true)},
        "resource": {&schema.type_name: {"subject": resource}},
    })
}

fn lifecycle(block: &Block, rules: &Lifecycle) -> Json {
    let wire = |entry: &String| {
        let path = entry.parse::<Path>().ok().and_then(|path| block.wire_path(&path).ok());
        path.map_or_else(|| misspelt(entry), |(path, _)| path.to_string())
    };
    let ignored = match rules.ignore_changes.iter().any(|entry| entry == "*") {
        true => json!("all"),
        false => rules.ignore_changes.iter().map(wire).collect(),
    };
    json!({"ignore_changes": ignored, "create_before_destroy": rules.replace_order == ReplaceOrder::CreateFirst})
}

/// A name that the manifest's schema lacks must not turn out to be the provider's own, or one of Terraform's.
fn misspelt(key: &str) -> String {
    format!("unknown_{}", key.replace(|c: char| !c.is_ascii_alphanumeric(), "_"))
}

/// A body may leave fields out, and an object in an attribute may not.
fn object(block: &Block, given: &Value, is_body: bool) -> Json {
    if given.entries().is_none() && !given.is_null() {
        return literal(given);
    }
    let fields = block.fields().iter().filter(|field| !is_body || !given.get(&field.key).is_null());
    let known = fields.map(|it| (it.name.clone(), field(it, given.get(&it.key), is_body)));
    let entries = given.entries().into_iter().flatten();
    let unknown = entries.filter(|(key, value)| block.by_key(key).is_none() && !value.is_null());
    known.chain(unknown.map(|(key, value)| (misspelt(key), literal(value)))).collect()
}

fn field(field: &Field, given: &Value, in_body: bool) -> Json {
    let shape = if given.items().is_some() { &field.shape } else { field.written_shape() };
    value(shape, given, in_body && field.role != Role::Attribute, field.is_block())
}

fn value(shape: &Shape, given: &Value, is_body: bool, is_block: bool) -> Json {
    let inner = |shape: &Shape, given: &Value| value(shape, given, is_body, is_block);
    match (shape, given.bare()) {
        (_, Value::Null) => Json::Null,
        (Shape::Object(block), _) => object(block, given, is_body),
        (Shape::List(item) | Shape::Set(item), Value::List(items) | Value::Set(items)) => {
            items.iter().map(|given| inner(item, given)).collect()
        }
        (Shape::Tuple(shapes), Value::List(items)) if shapes.len() == items.len() => {
            shapes.iter().zip(items).map(|(shape, given)| inner(shape, given)).collect()
        }
        (Shape::Map(item), Value::Map(entries) | Value::Object(entries)) => {
            // The keys of blocks are labels, which are no templates.
            let key = |key: &String| if is_block { key.clone() } else { escaped(key) };
            entries.iter().map(|(name, given)| (key(name), inner(item, given))).collect()
        }
        _ => literal(given),
    }
}

fn literal(given: &Value) -> Json {
    match given.bare() {
        Value::String(text) => escaped(text).into(),
        // As an expression it keeps every digit.
        Value::Number(number) => format!("${{{number}}}").into(),
        Value::List(items) | Value::Set(items) => items.iter().map(literal).collect(),
        Value::Map(all) | Value::Object(all) => all.iter().map(|(key, item)| (escaped(key), literal(item))).collect(),
        other => other.reveal(),
    }
}

/// Every text in the JSON syntax is a template. Doubling the sign would misread one that already follows another.
fn escaped(text: &str) -> String {
    let is_plain = !text.contains("${") && !text.contains("%{");
    let coded = |c: char| if c.is_ascii_alphanumeric() { c.to_string() } else { format!("\\U{:08x}", u32::from(c)) };
    if is_plain { text.to_owned() } else { format!("${{\"{}\"}}", String::from_iter(text.chars().map(coded))) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{schema::Nesting, value::Type};

    #[test]
    fn names_are_the_providers_and_text_stays_text() {
        let inside = Block::new(vec![Field::attribute("size_gb", &Type::Number)]);
        let tags = Field::attribute("all_tags", &Type::Map(Box::new(Type::String)));
        let block = Block::new(vec![tags, Field::block("boot_disk", Nesting::List, inside, 0, 1)]);
        let given = json!({"allTags": {"myKey": "${a}"}, "bootDisk": {"sizeGb": 5}, "all_tags": 1, "other": null});
        let expected = json!({
            "all_tags": {"myKey": r#"${"\U00000024\U0000007ba\U0000007d"}"#},
            "boot_disk": {"size_gb": "${5}"},
            "unknown_all_tags": "${1}",
        });
        assert_eq!(object(&block, &Value::from(&given), true), expected);
    }
}
