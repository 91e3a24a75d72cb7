//! YAML and JSON text to JSON values with line numbers.
//!
//! This reads the parser's events, because serde would hide both the lines and how a scalar was spelled.

use std::collections::HashMap;

use serde_json::{Map, Value as Json};
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, StrInput, Tag};

use super::{Lines, SourceError, SourceFile, scalar};
use crate::value::Step;

const MAX_DEPTH: usize = 64;
const MAX_VALUES: usize = 2_000_000;
/// So much text weighs as much as one value, so that aliases cannot multiply a long string either.
const BYTES_PER_VALUE: usize = 64;

/// The documents of a file.
pub fn parse(file: &SourceFile) -> Result<Vec<(Json, Lines)>, SourceError> {
    let mut reader = Reader { file, parser: Parser::new_from_str(file.text()), anchors: HashMap::new(), weight: 0 };
    let mut documents = Vec::new();
    loop {
        match reader.event()? {
            (Event::StreamEnd, _) => return Ok(documents),
            (event, line) if event.is_node() => {
                let node = reader.node(event, line, 0)?;
                documents.push((node.json, node.lines));
            }
            _ => {}
        }
    }
}

/// The elements of an array, or else the value itself.
pub fn elements(json: Json, lines: Lines) -> Vec<(Json, Lines)> {
    match json {
        Json::Array(items) => items.into_iter().zip(lines.children.into_iter().map(|(_, lines)| lines)).collect(),
        other => vec![(other, lines)],
    }
}

#[derive(Clone)]
struct Node {
    json: Json,
    lines: Lines,
    height: usize,
}

struct Reader<'a> {
    file: &'a SourceFile,
    parser: Parser<'a, StrInput<'a>>,
    /// Each anchored node with its weight.
    anchors: HashMap<usize, (Node, usize)>,
    weight: usize,
}

impl<'a> Reader<'a> {
    fn error(&self, line: usize, message: impl Into<String>) -> SourceError {
        self.file.at(line).error(message.into())
    }

    fn event(&mut self) -> Result<(Event<'a>, usize), SourceError> {
        loop {
            match self.parser.next_event() {
                None => return Ok((Event::StreamEnd, 0)),
                Some(Err(error)) => {
                    return Err(self.error(error.marker().line(), format!("not valid YAML or JSON: {}", error.info())));
                }
                Some(Ok((event, span))) => {
                    if event.is_node() || matches!(event, Event::SequenceEnd | Event::MappingEnd | Event::StreamEnd) {
                        return Ok((event, span.start.line()));
                    }
                }
            }
        }
    }

    fn charge(&mut self, weight: usize, depth: usize, line: usize) -> Result<(), SourceError> {
        self.weight += weight;
        if depth > MAX_DEPTH {
            return Err(self.error(line, format!("nested deeper than the limit of {MAX_DEPTH} levels")));
        }
        if self.weight > MAX_VALUES {
            return Err(self.error(line, format!("more than the limit of {MAX_VALUES} values, with aliases expanded")));
        }
        Ok(())
    }

    fn node(&mut self, event: Event<'a>, line: usize, depth: usize) -> Result<Node, SourceError> {
        let (before, anchor) = (self.weight, event.anchor_id());
        self.charge(1 + event.scalar().map_or(0, |(text, _)| text.len() / BYTES_PER_VALUE), depth, line)?;
        if event.tag().is_some_and(|tag| !is_supported(tag)) {
            // The tag is not named, because it may be a password that starts with "!".
            return Err(self.error(line, "this tag is not supported; quote a text that starts with !"));
        }
        let node = match event {
            Event::Alias(id) => self.alias(id, line, depth)?,
            Event::Scalar(text, style, _, tag) => scalar_node(&text, style, tag.as_deref(), line),
            Event::SequenceStart(..) => self.sequence(line, depth)?,
            Event::MappingStart(..) => self.mapping(line, depth)?,
            _ => return Err(self.error(line, "a value is missing")),
        };
        if let Some(anchor) = anchor {
            let weight = self.weight - before;
            self.charge(weight, depth, line)?;
            self.anchors.insert(anchor, (node.clone(), weight));
        }
        Ok(node)
    }

    fn alias(&mut self, id: usize, line: usize, depth: usize) -> Result<Node, SourceError> {
        let (node, weight) =
            self.anchors.get(&id).ok_or_else(|| self.error(line, "an alias is inside its own anchor"))?;
        self.charge(*weight, depth + node.height, line)?;
        Ok(self.anchors[&id].0.clone())
    }

    fn sequence(&mut self, line: usize, depth: usize) -> Result<Node, SourceError> {
        let (mut items, mut lines, mut height) = (Vec::new(), Lines { line, ..Lines::default() }, 0);
        loop {
            let item = match self.event()? {
                (Event::SequenceEnd, _) => return Ok(Node { json: items.into(), lines, height }),
                (event, line) => self.node(event, line, depth + 1)?,
            };
            height = height.max(item.height + 1);
            lines.children.push((Step::Index(items.len()), item.lines));
            items.push(item.json);
        }
    }

    fn mapping(&mut self, line: usize, depth: usize) -> Result<Node, SourceError> {
        let (mut entries, mut lines, mut height) = (Map::new(), Lines { line, ..Lines::default() }, 0);
        let mut merged = Vec::new();
        loop {
            let (event, line) = self.event()?;
            if event == Event::MappingEnd {
                break;
            }
            let is_merge = event.scalar() == Some(("<<", ScalarStyle::Plain));
            let key = self.key(event, line, depth)?;
            let (event, value_line) = self.event()?;
            let value = self.node(event, value_line, depth + 1)?;
            height = height.max(value.height + 1);
            if is_merge {
                merged.extend(elements(value.json, value.lines));
            } else if entries.insert(key.clone(), value.json).is_none() {
                lines.children.push((Step::Name(key), Lines { line, ..value.lines }));
            } else {
                let first = lines.child(&Step::Name(key.clone())).map_or(line, |first| first.line);
                let hint = if depth == 0 { "; is a --- missing between two objects?" } else { "" };
                return Err(self.error(line, format!("duplicate key {key:?}, first on line {first}{hint}")));
            }
        }
        for (source, source_lines) in merged {
            let Json::Object(mut source) = source else {
                return Err(self.error(source_lines.line, "<< takes a mapping or a list of mappings"));
            };
            for (step, child) in source_lines.children {
                let entry =
                    step.text().filter(|key| !entries.contains_key(*key)).and_then(|key| source.remove_entry(key));
                if let Some((key, value)) = entry {
                    entries.insert(key, value);
                    lines.children.push((step, child));
                }
            }
        }
        Ok(Node { json: entries.into(), lines, height })
    }

    /// A key is always the text that was typed.
    fn key(&mut self, event: Event<'a>, line: usize, depth: usize) -> Result<String, SourceError> {
        let typed = event.scalar().map(|(text, _)| text.to_owned());
        let node = self.node(event, line, depth + 1)?;
        let key = typed.or_else(|| node.json.as_str().map(str::to_owned));
        key.ok_or_else(|| self.error(line, "a key must be text; quote a value that starts with {{"))
    }
}

fn is_supported(tag: &Tag) -> bool {
    matches!(tag.core_suffix(), Some("str" | "int" | "float" | "bool" | "null" | "map" | "seq"))
}

fn scalar_node(text: &str, style: ScalarStyle, tag: Option<&Tag>, line: usize) -> Node {
    let is_text = tag.map_or(style != ScalarStyle::Plain, |tag| tag.core_suffix() == Some("str"));
    let json = if is_text { text.into() } else { scalar::plain(text) };
    let doubtful = !is_text && json.is_string() && scalar::is_doubtful(text);
    Node { json, lines: Lines { line, doubtful, ..Lines::default() }, height: 0 }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::source::Origin;

    #[test]
    fn anchors_and_merges_expand() {
        let text = "a: &a {x: 1, y: 2}\nb:\n  y: 3\n  <<: [*a, {x: 4, z: !!str 5}]\n1.10: '<<'\n";
        let expected = json!({"a": {"x": 1, "y": 2}, "b": {"x": 1, "y": 3, "z": "5"}, "1.10": "<<"});
        assert_eq!(parse(&SourceFile::new("f", text)).unwrap()[0].0, expected);
    }

    #[test]
    fn a_field_is_placed_at_its_key_or_at_the_nearest_parent() {
        let text = "# note\r\nspec:\r\n  tags:\r\n    a.b: 1\r\n  rule:\r\n  - x: 1\r\n  - x: 2\r\n";
        let origin = Origin { file: "f".into(), lines: parse(&SourceFile::new("f", text)).unwrap().remove(0).1 };
        let places = [r#"spec.tags["a.b"]"#, "spec.rule[1].x", "spec.tags.absent.rule", ""]
            .map(|field| origin.location(field).to_string());
        assert_eq!(places, ["f:4", "f:7", "f:3", "f:2"]);
    }

    #[test]
    fn errors_name_their_line_and_cause() {
        let deep = format!("a: {}{}", "[".repeat(70), "]".repeat(70));
        let deep_by_alias = format!("a: &a {0}{1}\nb: {0}*a{1}", "[".repeat(40), "]".repeat(40));
        let long = format!("a: &a {}\nb: [{}]", "x".repeat(1 << 20), "*a,".repeat(200));
        for (text, expected) in [
            ("a: 1\nb: 2\na: 3", "f:3: duplicate key \"a\", first on line 1"),
            ("a: 1\n b: 2", "f:2: not valid YAML"),
            ("a: !Ref b", "f:1: this tag is not supported"),
            ("a: {{ b }}", "f:1: a key must be text"),
            ("a: &a [*a]", "f:1: an alias is inside"),
            ("<<: 1", "f:1: << takes"),
            (&deep, "f:1: nested deeper"),
            (&deep_by_alias, "f:2: nested deeper"),
            (&long, "f:2: more than the limit"),
        ] {
            let found = parse(&SourceFile::new("f", text)).unwrap_err().to_string();
            assert!(found.starts_with(expected), "{found}");
        }
    }
}
