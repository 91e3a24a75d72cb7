//! HCL's JSON syntax.

use serde::de::IgnoredAny;
use serde_json::Value as Json;

use super::body::{Block, Body, Content, Item};
use crate::{
    expression::tree::Node,
    source::{Lines, SourceError, SourceFile, yaml},
    value::Value,
};

const COMMENT: &str = "//";

pub fn parse(file: &SourceFile) -> Result<Body, SourceError> {
    serde_json::from_str::<IgnoredAny>(file.text())
        .map_err(|error| file.at(error.line()).error(format!("not valid JSON: {error}")))?;
    // The YAML reader keeps lines, and the digits of long numbers.
    match yaml::parse(file)?.first() {
        Some((json, lines)) if json.is_object() => Ok(body(file, json, lines)),
        _ => Err(file.at(1).error("expected a JSON object")),
    }
}

/// The properties of an object in the order of the file.
fn properties<'j>(json: &'j Json, lines: &'j Lines) -> impl Iterator<Item = (&'j str, &'j Json, &'j Lines)> {
    lines.children.iter().filter_map(|(step, lines)| Some((step.text()?, json.get(step.text()?)?, lines)))
}

fn elements<'j>(items: &'j [Json], lines: &'j Lines) -> impl Iterator<Item = (&'j Json, &'j Lines)> {
    items.iter().zip(lines.children.iter().map(|(_, lines)| lines))
}

fn body(file: &SourceFile, json: &Json, lines: &Lines) -> Body {
    let items = properties(json, lines)
        .filter(|(name, ..)| *name != COMMENT)
        .map(|(name, json, lines)| Item::new(name, file.at(lines.line), Content::Json(json.clone(), lines.clone())));
    Body { items: items.collect() }
}

/// Each label is a level of objects, and an array may stand at any level.
pub fn blocks(item: &Item, json: &Json, lines: &Lines, labels: usize) -> Result<Vec<Block>, SourceError> {
    let location = item.location.file.at(lines.line);
    let nested: Result<Vec<_>, _> = match json {
        Json::Null => return Ok(Vec::new()),
        Json::Object(_) if labels == 0 => {
            return Ok(vec![Block { body: body(&location.file, json, lines), location, labels: Vec::new() }]);
        }
        Json::Array(items) => elements(items, lines).map(|(json, lines)| blocks(item, json, lines, labels)).collect(),
        Json::Object(_) => properties(json, lines)
            .map(|(label, json, lines)| {
                let mut found = blocks(item, json, lines, labels - 1)?;
                found.iter_mut().for_each(|block| block.labels.insert(0, label.to_owned()));
                Ok(found)
            })
            .collect(),
        _ => return Err(location.field_error(&item.name, "is a block, so expected an object")),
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
