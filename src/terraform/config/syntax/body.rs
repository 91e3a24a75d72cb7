//! Blocks and arguments with their lines, whichever of the two syntaxes they were written in.

use std::{
    fmt,
    sync::{Arc, OnceLock},
};

use hcl::edit::{Span, expr::Expression, parser, structure};
use serde_json::Value as Json;

use super::json;
use crate::{
    expression::{
        self,
        tree::{Node, Reader},
    },
    schema::names,
    source::{Lines, Location, SourceError, SourceFile},
    terraform::eval::partial::EXTERNAL,
};

#[derive(Clone, Default)]
pub struct Body {
    pub items: Vec<Arc<Item>>,
}

#[derive(Clone)]
pub struct Block {
    pub location: Location,
    pub labels: Vec<String>,
    pub body: Body,
}

pub struct Item {
    pub name: String,
    pub location: Location,
    content: Content,
    node: OnceLock<Node>,
    /// JSON read as blocks with so many labels. The evaluator knows an expression by where it lies in memory.
    json_blocks: OnceLock<(usize, Result<Vec<Block>, SourceError>)>,
}

pub enum Content {
    /// With the text that its spans refer to.
    Argument(Expression, Arc<str>),
    Block(Block),
    /// Only its reader knows whether this is an argument or blocks.
    Json(Json, Lines),
}

pub fn parse(file: &SourceFile) -> Result<Body, SourceError> {
    let (parsed, text) = expression::parse_body(file.text()).map_err(|error| {
        let (line, column) = (error.location().line(), error.location().column());
        file.at(line).error(format!("syntax error at column {column}: {}", error.message()))
    })?;
    let breaks = text.match_indices('\n').map(|(offset, _)| offset).collect();
    Ok(Native { file: file.clone(), text: text.into(), breaks }.body(parsed))
}

struct Native {
    file: SourceFile,
    text: Arc<str>,
    breaks: Vec<usize>,
}

impl Native {
    fn location(&self, parsed: &impl Span) -> Location {
        let offset = parsed.span().unwrap_or_default().start;
        self.file.at(self.breaks.partition_point(|at| *at < offset) + 1)
    }

    fn body(&self, parsed: structure::Body) -> Body {
        let items = parsed.into_iter().map(|structure| match structure {
            structure::Structure::Attribute(it) => {
                Item::new(it.key.as_str(), self.location(&it.key), Content::Argument(it.value, self.text.clone()))
            }
            structure::Structure::Block(it) => {
                let (location, labels) =
                    (self.location(&it.ident), it.labels.iter().map(|it| it.as_str().into()).collect());
                let block = Block { location: location.clone(), labels, body: self.body(it.body) };
                Item::new(it.ident.as_str(), location, Content::Block(block))
            }
        });
        Body { items: items.collect() }
    }
}

fn reader(source: &str) -> Reader<'_> {
    let mut reader = Reader::new(source);
    reader.external = EXTERNAL;
    reader
}

/// Reads text in which `${...}` and `%{...}` have their meaning.
pub fn template(text: &str) -> Result<Node, String> {
    if let Some(plain) = Node::plain_template(text) {
        return Ok(plain);
    }
    let parsed = parser::parse_template(text).map_err(|error| {
        format!("syntax error at line {} of the template: {}", error.location().line(), error.message())
    })?;
    reader(text).bare_template(&parsed).map_err(|error| error.to_string())
}

impl Body {
    pub fn get(&self, name: &str) -> Option<&Item> {
        self.items.iter().find(|item| item.name == name).map(|item| &**item)
    }

    /// The blocks of that type, each with so many labels.
    pub fn blocks(&self, name: &str, labels: usize) -> Result<Vec<Block>, SourceError> {
        let each = self.items.iter().filter(|item| item.name == name).map(|item| item.blocks(labels));
        Ok(each.collect::<Result<Vec<_>, _>>()?.concat())
    }

    /// The one block of that type, if there is any.
    pub fn only_block(&self, name: &str) -> Result<Option<Block>, SourceError> {
        let mut blocks = self.blocks(name, 0)?;
        match blocks.get(1) {
            Some(second) => Err(second.location.field_error(name, "only one such block is allowed")),
            None => Ok(blocks.pop()),
        }
    }

    pub fn without(&self, names: &[&str]) -> Self {
        Self { items: self.items.iter().filter(|item| !names.contains(&item.name.as_str())).cloned().collect() }
    }

    /// Refuses whatever else is in the body, so that nothing is skipped.
    pub fn allow_only(&self, allowed: &[&str], within: &str) -> Result<(), SourceError> {
        self.without(allowed).items.first().map_or(Ok(()), |item| Err(item.unsupported(within, allowed)))
    }
}

impl Item {
    pub fn new(name: &str, location: Location, content: Content) -> Arc<Self> {
        Arc::new(Self { name: name.to_owned(), location, content, node: OnceLock::new(), json_blocks: OnceLock::new() })
    }

    pub fn block(name: &str, block: Block) -> Arc<Self> {
        Self::new(name, block.location.clone(), Content::Block(block))
    }

    pub fn error(&self, complaint: impl fmt::Display) -> SourceError {
        self.location.field_error(&self.name, complaint)
    }

    pub fn unsupported(&self, within: &str, allowed: &[&str]) -> SourceError {
        let hint = names::nearest(&self.name, allowed.iter().copied()).map(|near| format!("; did you mean {near}?"));
        self.location.error(format!("{} is not supported in {within}{}", self.name, hint.unwrap_or_default()))
    }

    pub fn is_block(&self) -> bool {
        matches!(self.content, Content::Block(_))
    }

    fn not_an_argument(&self) -> SourceError {
        self.error(format!("is an argument, not a block; write {} = ...", self.name))
    }

    pub fn blocks(&self, labels: usize) -> Result<Vec<Block>, SourceError> {
        match &self.content {
            Content::Block(block) if block.labels.len() == labels => Ok(vec![block.clone()]),
            Content::Block(_) => Err(self.error(format!("this block takes {labels} labels"))),
            Content::Argument(..) => Err(self.error(format!("is a block; write {} {{ ... }} without =", self.name))),
            Content::Json(json, lines) => {
                match self.json_blocks.get_or_init(|| (labels, json::blocks(self, json, lines, labels))) {
                    (read_with, blocks) if *read_with == labels => blocks.clone(),
                    _ => Err(self.error(format!("this block takes {labels} labels"))),
                }
            }
        }
    }

    pub fn expression(&self) -> Result<&Node, SourceError> {
        if let Some(node) = self.node.get() {
            return Ok(node);
        }
        let node = match &self.content {
            Content::Argument(parsed, source) => reader(source).node(parsed).map_err(|error| error.to_string()),
            Content::Json(json, lines) => json::node(json, lines, &template),
            Content::Block(_) => return Err(self.not_an_argument()),
        };
        node.map(|node| self.node.get_or_init(|| node)).map_err(|complaint| self.error(complaint))
    }

    /// The argument where JSON's strings are plain text.
    pub fn literal(&self) -> Result<Node, SourceError> {
        let Content::Json(json, lines) = &self.content else { return self.expression().cloned() };
        json::node(json, lines, &|text| Ok(Node::Literal(text.into()))).map_err(|complaint| self.error(complaint))
    }

    /// The argument where it names something. JSON's strings hold HCL here, as do those of older files.
    pub fn reference(&self) -> Result<Node, SourceError> {
        fn unquoted(node: Node) -> Result<Node, String> {
            match node {
                Node::List(items) => items.into_iter().map(unquoted).collect::<Result<_, _>>().map(Node::List),
                Node::Literal(value) => {
                    let text = value.as_str().unwrap_or_default();
                    let parsed = parser::parse_expr(text).map_err(|_| "expected a reference")?;
                    reader(text).node(&parsed).map_err(|error| error.to_string())
                }
                other => Ok(other),
            }
        }
        unquoted(self.literal()?).map_err(|complaint| self.error(complaint))
    }

    /// The argument where it is a type, with the text that it was parsed from.
    pub fn syntax(&self) -> Result<(Expression, Arc<str>), SourceError> {
        match &self.content {
            Content::Argument(parsed, source) => Ok((parsed.clone(), source.clone())),
            Content::Json(json, _) => {
                let text = json.as_str().unwrap_or_default();
                Ok((parser::parse_expr(text).map_err(|error| self.error(error.message()))?, text.into()))
            }
            Content::Block(_) => Err(self.not_an_argument()),
        }
    }
}
