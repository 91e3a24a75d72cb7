//! HCL's JSON syntax.

use std::sync::Arc;

use serde::de::IgnoredAny;
use serde_json::Value as Json;

use super::body::{Block, Body, Content, Item, Place};
use crate::{
    expression::tree::Node,
    source::{Lines, SourceError, yaml},
    value::Value,
};

const COMMENT: &str = "//";

pub fn parse(name: &str, text: &str) -> Result<Body, SourceError> {
    let place = |line| Place { file: name.into(), line };
    serde_json::from_str::<IgnoredAny>(text)
        .map_err(|error| place(error.line()).error(format!("not valid JSON: {error}")))?;
    // The YAML reader keeps lines, and the digits of long numbers.
    match yaml::parse(name, text)?.first() {
        Some((json, lines)) if json.is_object() => Ok(body(&name.into(), json, lines)),
        _ => Err(place(1).error("expected a JSON object")),
    }
}

/// The properties of an object in the order of the file.
fn properties<'j>(json: &'j Json, lines: &'j Lines) -> impl Iterator<Item = (&'j str, &'j Json, &'j Lines)> {
    lines.children.iter().filter_map(|(step, lines)| Some((step.text()?, json.get(step.text()?)?, lines)))
}

fn elements<'j>(items: &'j [Json], lines: &'j Lines) -> impl Iterator<Item = (&'j Json, &'j Lines)> {
    items.iter().zip(lines.children.iter().map(|(_, lines)| lines))
}

fn body(file: &Arc<str>, json: &Json, lines: &Lines) -> Body {
    let items = properties(json, lines).filter(|(name, ..)| *name != COMMENT).map(|(name, json, lines)| {
        Item::new(name, Place { file: file.clone(), line: lines.line }, Content::Json(json.clone(), lines.clone()))
    });
    Body { items: items.collect() }
}

/// Each label is a level of objects, and an array may stand at any level.
pub fn blocks(item: &Item, json: &Json, lines: &Lines, labels: usize) -> Result<Vec<Block>, SourceError> {
    let place = Place { file: item.place.file.clone(), line: lines.line };
    let nested: Result<Vec<_>, _> = match json {
        Json::Null => return Ok(Vec::new()),
        Json::Object(_) if labels == 0 => {
            return Ok(vec![Block { body: body(&place.file, json, lines), place, labels: Vec::new() }]);
        }
        Json::Array(items) => elements(items, lines).map(|(json, lines)| blocks(item, json, lines, labels)).collect(),
        Json::Object(_) => properties(json, lines)
            .map(|(label, json, lines)| {
                let mut found = blocks(item, json, lines, labels - 1)?;
                found.iter_mut().for_each(|block| block.labels.insert(0, label.to_owned()));
                Ok(found)
            })
            .collect(),
        _ => return Err(place.error(format!("{}: is a block, so expected an object", item.name))),
    };
    Ok(nested?.concat())
}

pub fn node(json: &Json, lines: &Lines, string: &dyn Fn(&str) -> Result<Node, String>) -> Result<Node, String> {
    Ok(match json {
        Json::String(digits) if lines.doubtful => {
            Node::Literal(Value::Number(digits.parse().map_err(|error| format!("a literal is {error}"))?))
        }
        Json::String(text) => string(text)?,
        Json::Array(items) => {
            Node::List(elements(items, lines).map(|(json, lines)| node(json, lines, string)).collect::<Result<_, _>>()?)
        }
        Json::Object(_) => {
            let entries =
                properties(json, lines).map(|(key, json, lines)| Ok((string(key)?, node(json, lines, string)?)));
            Node::Object(entries.collect::<Result<_, String>>()?)
        }
        other => Node::Literal(other.into()),
    })
}
