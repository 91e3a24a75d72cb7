//! YAML as Terraform's `yamldecode` reads it, which is not as Kubernetes does.

mod scalar;

use std::collections::BTreeMap;

use scalar::{scalar, unsupported};
use serde_saphyr::granit_parser::{Event, Options, Parser, StrInput};

use crate::{
    expression::{
        ExpressionError, Result,
        budget::{Budget, STEP_BYTES, check_depth},
        convert,
        error::fail,
    },
    value::{Entries, Value},
};

const STANDARD_TAGS: &str = "tag:yaml.org,2002:";
const MERGE_KEY: &str = "<<";

pub fn decode(text: &str, budget: &Budget) -> Result<Value> {
    // OpenTofu reads as libyaml does. Comments would be buffered, and only so many of them.
    let mut options = Options::default();
    (options.block_scalar_eof_without_line_feed, options.bom_inside_document_as_content) = (true, true);
    options.set_emit_comments(false);
    let mut reader =
        Reader { parser: Parser::new_from_str_with_options(text, options), anchors: BTreeMap::new(), budget };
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
        let tag = event.tag().map(|tag| format!("{}{}", tag.handle(), tag.suffix()));
        let tag = tag.as_deref().map(|tag| tag.strip_prefix(STANDARD_TAGS).unwrap_or(tag));
        let value = match (event, tag) {
            (Event::Alias(id), _) => match self.anchors.get(&id) {
                Some(value) => self.budget.admit(value.clone())?,
                None => return fail("an alias refers to the value that holds it"),
            },
            (Event::Scalar(text, style, ..), tag) => scalar(&text, style, tag)?,
            (Event::SequenceStart(..), None | Some("seq")) => Value::List(self.nodes(depth + 1)?),
            (Event::MappingStart(..), None | Some("map")) => mapping(self.nodes(depth + 1)?)?,
            (_, tag) => return Err(unsupported(tag.unwrap_or_default())),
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
