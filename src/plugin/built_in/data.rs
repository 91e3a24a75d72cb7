//! `terraform_data`, whose object is its state.

use serde_json::Value as Json;

use crate::{
    plugin::ForeignState,
    schema::Block,
    system::random_bytes,
    value::{Path, Value},
};

const TRIGGERS: &str = "triggers_replace";

/// The planned state, and the paths that force a replacement.
pub fn plan(block: &Block, prior: &Value, proposed: &Value) -> (Value, Vec<Path>) {
    if proposed.is_null() {
        return (Value::Null, Vec::new());
    }
    // A value that has passed through a record has lost its type, and that must replace nothing.
    let is_kept = |name: &str| proposed.get(name).is_known() && proposed.get(name).reveal() == prior.get(name).reveal();
    let is_replaced = !prior.is_null() && !is_kept(TRIGGERS);
    let is_new = prior.is_null() || is_replaced;
    let state = block.object(|field| match field.name.as_str() {
        "id" if is_new => Value::Unknown,
        "output" if is_new && proposed.get("input").is_null() => Value::Null,
        "output" if is_new || !is_kept("input") => Value::Unknown,
        name if is_kept(name) && !proposed.get(name).is_null() => prior.get(name).clone(),
        name => proposed.get(name).clone(),
    });
    (state, Vec::from_iter(is_replaced.then(|| Path::default().child(TRIGGERS))))
}

pub fn apply(block: &Block, planned: &Value) -> Value {
    if planned.is_null() {
        return Value::Null;
    }
    block.object(|field| match (field.name.as_str(), planned.get(&field.name)) {
        ("id", id) if id.is_unknown() => Value::String(new_id()),
        ("output", output) if !output.is_known() => planned.get("input").clone(),
        (_, value) => value.clone(),
    })
}

/// Spelt as a UUID.
fn new_id() -> String {
    let digits = hex::encode(random_bytes::<16>());
    [0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &digits[part]).join("-")
}

pub fn without_input(block: &Block, id: &Value, triggers: &Value) -> Value {
    block.object(|field| match field.name.as_str() {
        "id" => id.clone(),
        TRIGGERS => triggers.clone().into_dynamic(),
        _ => Value::Null,
    })
}

pub fn moved(block: &Block, source: &ForeignState) -> Result<Value, String> {
    if source.type_name != "null_resource" {
        return Err(format!("only a null_resource can become a terraform_data, and this is a {}", source.type_name));
    }
    let state: Json = serde_json::from_slice(source.state_json).map_err(|_| "the state is not JSON")?;
    Ok(without_input(block, &Value::from(&state["id"]), &Value::from(&state["triggers"])))
}
