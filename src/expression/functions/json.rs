//! JSON as Terraform writes and reads it, with exact numbers.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{
    expression::{
        ExpressionError, Result,
        budget::{Budget, STEP_BYTES, check_depth},
        error::fail,
    },
    value::Value,
};

/// Providers compare the text, so it escapes what Go escapes.
pub fn encode(value: &Value) -> Result<String> {
    if value.any(&|it| matches!(it, Value::Number(number) if number.finite().is_none())) {
        return fail("JSON has no infinity");
    }
    let escape = |text: String, c: char| text.replace(c, &format!("\\u{:04x}", u32::from(c)));
    let mut text = String::new();
    write(value, &mut text);
    Ok(['<', '>', '&', '\u{2028}', '\u{2029}'].into_iter().fold(text, escape))
}

fn write(value: &Value, out: &mut String) {
    let separator = |index| if index > 0 { "," } else { "" };
    match value.bare() {
        Value::String(text) => *out += &quoted(text),
        Value::List(items) | Value::Set(items) => {
            out.push('[');
            for (index, item) in items.iter().enumerate() {
                *out += separator(index);
                write(item, out);
            }
            out.push(']');
        }
        Value::Map(entries) | Value::Object(entries) => {
            out.push('{');
            for (index, (key, item)) in entries.iter().enumerate() {
                *out += &format!("{}{}:", separator(index), quoted(key));
                write(item, out);
            }
            out.push('}');
        }
        other => *out += other.to_text().as_deref().unwrap_or("null"),
    }
}

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

pub fn decode(text: &str, budget: &Budget) -> Result<Value> {
    read(parse(text)?, 0, budget)
}

fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T> {
    let invalid = |error| ExpressionError::new("not valid JSON").detailed(format!("not valid JSON: {error}"));
    serde_json::from_str(text).map_err(invalid)
}

/// Works on raw text one level at a time, because serde's own numbers would round.
fn read(raw: &RawValue, depth: usize, budget: &Budget) -> Result<Value> {
    let text = raw.get();
    check_depth(depth)?;
    budget.spend(STEP_BYTES + text.len())?;
    match text.as_bytes().first() {
        Some(b'[') => {
            let items = parse::<Vec<&RawValue>>(text)?.into_iter().map(|item| read(item, depth + 1, budget));
            items.collect::<Result<_>>().map(Value::List)
        }
        Some(b'{') => {
            let entries = parse::<BTreeMap<String, &RawValue>>(text)?.into_iter();
            let entries = entries.map(|(key, item)| Ok((key, read(item, depth + 1, budget)?)));
            entries.collect::<Result<_>>().map(Value::Object)
        }
        Some(b'"') => parse(text).map(Value::String),
        Some(b't' | b'f') => parse(text).map(Value::Bool),
        Some(b'n') => Ok(Value::Null),
        _ => text.parse().map(Value::Number).map_err(|error| ExpressionError::new(error.to_string())),
    }
}
