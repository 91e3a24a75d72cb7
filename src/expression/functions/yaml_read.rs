//! YAML as Terraform's `yamldecode` reads it, which is not as Kubernetes does.

use std::collections::BTreeMap;

use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, StrInput};

use crate::{
    expression::{
        ExpressionError, Result,
        budget::{Budget, STEP_BYTES, check_depth},
        convert,
        error::fail,
    },
    value::{Entries, Value},
};

const MERGE_KEY: &str = "<<";

pub fn decode(text: &str, budget: &Budget) -> Result<Value> {
    let mut reader = Reader { parser: Parser::new_from_str(text), anchors: BTreeMap::new(), budget };
    match reader.nodes(0)?.as_mut_slice() {
        [] => fail("there is no document"),
        [only] => Ok(std::mem::take(only)),
        _ => fail("there is more than one document"),
    }
}

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    anchors: BTreeMap<usize, Value>,
    budget: &'a Budget,
}

impl<'a> Reader<'a> {
    /// The values up to the end of the collection or of the text.
    fn nodes(&mut self, depth: usize) -> Result<Vec<Value>> {
        check_depth(depth)?;
        let mut nodes = Vec::new();
        while let Some(next) = self.parser.next_event() {
            let invalid = |error| ExpressionError::new("not valid YAML").detailed(format!("not valid YAML: {error}"));
            self.budget.spend(STEP_BYTES)?;
            match next.map_err(invalid)?.0 {
                Event::SequenceEnd | Event::MappingEnd | Event::StreamEnd => break,
                event if event.is_node() => nodes.push(self.node(event, depth)?),
                _ => {}
            }
        }
        Ok(nodes)
    }

    fn node(&mut self, event: Event<'a>, depth: usize) -> Result<Value> {
        let anchor = event.anchor_id();
        let tag = event.tag().map(|tag| tag.original().to_string());
        let value = match (event, tag.as_deref()) {
            (Event::Alias(id), _) => match self.anchors.get(&id) {
                Some(value) => self.budget.admit(value.clone())?,
                None => return fail("an alias refers to the value that holds it"),
            },
            (Event::Scalar(text, ScalarStyle::Plain, ..), None | Some("!!int" | "!!float" | "!!bool" | "!!null")) => {
                plain(&text)
            }
            (Event::Scalar(text, ..), None | Some("!!str")) => Value::String(text.into()),
            (Event::SequenceStart(..), None | Some("!!seq")) => Value::List(self.nodes(depth + 1)?),
            (Event::MappingStart(..), None | Some("!!map")) => mapping(self.nodes(depth + 1)?)?,
            (_, tag) => return Err(ExpressionError::new("a tag is not supported").quoting(tag.unwrap_or_default())),
        };
        if let Some(anchor) = anchor {
            self.anchors.insert(anchor, self.budget.admit(value.clone())?);
        }
        Ok(value)
    }
}

/// Takes keys and values in turn. The later of two entries wins, merged ones included.
fn mapping(nodes: Vec<Value>) -> Result<Value> {
    let (mut entries, mut nodes) = (Entries::new(), nodes.into_iter());
    while let Some((key, value)) = nodes.next().zip(nodes.next()) {
        match (convert::text(&key).map_err(|error| error.within("a key"))?, value) {
            (key, Value::Object(merged)) if key == MERGE_KEY => entries.extend(merged),
            (key, other) if key == MERGE_KEY => return Err(convert::mismatch("a map to merge", &other)),
            (key, value) => drop(entries.insert(key, value)),
        }
    }
    Ok(Value::Object(entries))
}

/// What an unquoted scalar stands for.
fn plain(text: &str) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => Value::Bool(true),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => Value::Bool(false),
        _ => number(text).or_else(|| timestamp(text)).unwrap_or_else(|| text.into()),
    }
}

fn number(text: &str) -> Option<Value> {
    let in_base = |prefix, base| u64::from_str_radix(text.strip_prefix(prefix)?, base).ok().map(Into::into);
    in_base("0x", 16).or_else(|| in_base("0o", 8)).or_else(|| text.parse().ok()).map(Value::Number)
}

/// Dates and times come out in RFC 3339 form, to the second.
fn timestamp(text: &str) -> Option<Value> {
    let formats = [
        ("%Y-%m-%d", "%Y-%m-%dT00:00:00Z"),
        ("%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%SZ"),
        ("%Y-%m-%dT%H:%M:%S%.fZ", "%Y-%m-%dT%H:%M:%SZ"),
        ("%Y-%m-%dT%H:%M:%S%.f%:z", "%Y-%m-%dT%H:%M:%S%:z"),
    ];
    text.split_once('-').filter(|(year, _)| year.len() == 4)?;
    let written = formats.iter().find_map(|(given, wanted)| {
        let time = jiff::fmt::strtime::parse(given, text).ok()?;
        time.to_date().and_then(|_| time.to_string(wanted)).ok()
    });
    written.map(|written| Value::String(written.replace("+00:00", "Z")))
}
