//! From the body of a block to literal fields and expressions, by the provider's schema.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value as Json};

use super::{
    dynamic::Dynamic,
    partial::{Evaluator, Failure, Result, Scope, call, free_variables, gathered, has_unknown, public},
};
use crate::{
    expression::tree::Node,
    schema::{Block, Field, Shape},
    source::{Location, SourceError},
    terraform::{
        config::syntax::{Body, Item},
        suggestion,
    },
    value::{Path, Step, Value},
};

/// The arguments of a resource, a data source, a provider or an output, with the manifest's names.
#[derive(Clone, Default)]
pub struct Fields {
    pub literal: Map<String, Json>,
    pub expressions: Vec<(Path, Node)>,
    pub locations: Vec<(Path, Location)>,
    /// They are stored nowhere, so any of them may take an ephemeral value. Otherwise only a write-only one may.
    pub is_unstored: bool,
}

/// One nested block, written out or made by `dynamic`.
pub struct Nested {
    pub location: Location,
    pub label: Option<String>,
    pub body: Body,
    pub scope: Scope,
}

/// What stands for the blocks of one type, in the order of the file.
pub enum Blocks {
    Known(Vec<Nested>),
    /// A list of objects with the manifest's names, for a `dynamic` block whose elements only the apply can tell.
    Open(Node, Location),
}

/// The schema of a field's blocks. Older providers let a list of objects be written as blocks too.
pub fn block_schema<'s>(field: &'s Field, location: &Location) -> Result<&'s Block, SourceError> {
    let schema = match &field.shape {
        _ if field.is_block() => field.nested(),
        Shape::List(item) | Shape::Set(item) if field.nested().is_none() => item.as_object(),
        _ => None,
    };
    schema.ok_or_else(|| location.field_error(&field.name, "is an argument, not a block"))
}

pub fn label_count(field: &Field) -> usize {
    matches!(field.shape, Shape::Map(_)).into()
}

fn find<'s>(schema: &'s Block, name: &str, location: &Location) -> Result<&'s Field, SourceError> {
    schema.by_name(name).ok_or_else(|| {
        let hint = suggestion(name, schema.fields().iter().map(|field| field.name.as_str()));
        location.field_error(name, format!("this provider version has no such argument{hint}"))
    })
}

/// A body's arguments, and its blocks by type.
type Sorted<'b, 's> = (Vec<(&'s Field, &'b Item)>, Vec<(&'s Field, Vec<Blocks>)>);

impl Fields {
    /// The addresses that the expressions read.
    pub fn reads(&self) -> BTreeSet<String> {
        self.expressions.iter().flat_map(|(_, node)| free_variables(node)).collect()
    }

    pub fn has_unknown(&self) -> bool {
        self.expressions.iter().any(|(_, node)| has_unknown(node))
    }

    pub fn lower(mut self, it: &mut Evaluator, body: &Body, schema: &Block, scope: &Scope) -> Result<Self> {
        self.literal = self.body(it, body, schema, scope, &Path::default())?;
        Ok(self)
    }

    fn sort<'b, 's>(
        &self,
        it: &mut Evaluator,
        body: &'b Body,
        schema: &'s Block,
        scope: &Scope,
    ) -> Result<Sorted<'b, 's>> {
        let (mut arguments, mut nested) = (Vec::new(), BTreeMap::new());
        let mut add =
            |field: &'s Field, blocks| nested.entry(&field.name).or_insert((field, Vec::new())).1.push(blocks);
        for item in &body.items {
            if item.name == "dynamic" && (item.is_block() || schema.by_name("dynamic").is_none()) {
                for block in item.blocks(1)? {
                    let field = find(schema, &block.labels[0], &block.location)?;
                    add(field, Dynamic::read(&block, field)?.expand(it, self, scope)?);
                }
                continue;
            }
            let field = find(schema, &item.name, &item.location)?;
            if field.is_computed_only() {
                // Null is as good as absent, and modules pass it to such arguments.
                if item.is_block() || !it.argument(item, scope)?.is_null() {
                    return Err(item.error("is set by the provider").into());
                }
            } else if field.is_block() || item.is_block() && block_schema(field, &item.location).is_ok() {
                add(field, Blocks::Known(written(item, field, scope)?));
            } else {
                arguments.push((field, &**item));
            }
        }
        if let Some((_, item)) = arguments.iter().find(|(field, _)| nested.contains_key(&field.name)) {
            return Err(item.error("is set both as an argument and by blocks").into());
        }
        Ok((arguments, nested.into_values().collect()))
    }

    fn body(
        &mut self,
        it: &mut Evaluator,
        body: &Body,
        schema: &Block,
        scope: &Scope,
        path: &Path,
    ) -> Result<Map<String, Json>> {
        let (arguments, nested) = self.sort(it, body, schema, scope)?;
        let mut literal = gathered(arguments.into_iter().map(|(field, item)| {
            self.locations.push((path.child(&field.key), item.location.clone()));
            let term = it.argument(item, scope)?;
            self.field(it, &term, field, path).map_err(|failure| failure.at(item))
        }))?;
        for (field, groups) in nested {
            literal.push(self.blocks(it, field, groups, path)?.map(|json| (field.key.clone(), json)));
        }
        Ok(literal.into_iter().flatten().collect())
    }

    fn blocks(
        &mut self,
        it: &mut Evaluator,
        field: &Field,
        groups: Vec<Blocks>,
        parent: &Path,
    ) -> Result<Option<Json>> {
        let (path, mut blocks) = (parent.child(&field.key), Vec::new());
        if let Some(Blocks::Open(_, location)) = groups.iter().find(|group| matches!(group, Blocks::Open(..))) {
            self.locations.push((path.clone(), location.clone()));
            let node = self.joined(it, field, groups)?;
            self.expressions.push((path, it.released(&node)));
            return Ok(None);
        }
        for group in groups {
            let Blocks::Known(known) = group else { continue };
            blocks.extend(known);
        }
        let Some(first) = blocks.first() else { return Ok(None) };
        let complain = |at: &Nested, complaint| Failure::from(at.location.field_error(&field.name, complaint));
        let schema = block_schema(field, &first.location)?;
        self.locations.push((path.clone(), first.location.clone()));
        if field.single().is_some() {
            return match blocks.get(1) {
                Some(second) => Err(complain(second, "only one such block is allowed")),
                None => Ok(Some(self.body(it, &first.body, schema, &first.scope, &path)?.into())),
            };
        }
        let (mut listed, mut labelled) = (Vec::new(), Map::new());
        for (index, block) in blocks.iter().enumerate() {
            let path = path.join(block.label.clone().map_or(Step::Index(index), Step::Key));
            self.locations.push((path.clone(), block.location.clone()));
            let json = Json::from(self.body(it, &block.body, schema, &block.scope, &path)?);
            match &block.label {
                Some(label) if labelled.contains_key(label) => return Err(complain(block, "this label is used twice")),
                Some(label) => drop(labelled.insert(label.clone(), json)),
                None => listed.push(json),
            }
        }
        Ok(Some(if listed.is_empty() { labelled.into() } else { listed.into() }))
    }

    /// All the blocks of one type as one expression.
    fn joined(&self, it: &mut Evaluator, field: &Field, groups: Vec<Blocks>) -> Result<Node> {
        let mut lists = gathered(groups.into_iter().map(|group| match group {
            Blocks::Open(node, _) => Ok(node),
            Blocks::Known(blocks) => {
                let whole =
                    |block: &Nested| self.whole(it, &block.body, block_schema(field, &block.location)?, &block.scope);
                gathered(blocks.iter().map(whole)).map(Node::List)
            }
        }))?;
        let list = if lists.len() == 1 { lists.remove(0) } else { call("concat", lists) };
        Ok(match field.shape {
            // Labels are not left for later.
            Shape::Map(_) => Node::Literal(Value::Unknown),
            _ if field.single().is_some() => call("one", vec![list]),
            _ => list,
        })
    }

    /// A body as one expression.
    pub fn whole(&self, it: &mut Evaluator, body: &Body, schema: &Block, scope: &Scope) -> Result<Node> {
        let (arguments, nested) = self.sort(it, body, schema, scope)?;
        let mut entries = gathered(arguments.into_iter().map(|(field, item)| {
            let value = concealed_in(field, Value::clone(&*it.argument(item, scope)?));
            let node = it.respelled(&value, &field.shape);
            self.check_storage(it, &node, field.write_only).map_err(|failure| failure.at(item))?;
            Ok((field.key.as_str(), node))
        }))?;
        for (field, groups) in nested {
            entries.push((&field.key, self.joined(it, field, groups)?));
        }
        Ok(super::partial::object(entries))
    }

    fn check_storage(&self, it: &Evaluator, node: &Node, is_write_only: bool) -> Result<()> {
        if !self.is_unstored && !is_write_only && it.is_ephemeral(node) {
            return Err(Failure::Refused("an ephemeral value would be stored here; use a write-only argument".into()));
        }
        Ok(())
    }

    /// The entry of the literal object, unless the field is null or all of it is an expression.
    pub fn field(
        &mut self,
        it: &Evaluator,
        value: &Value,
        field: &Field,
        parent: &Path,
    ) -> Result<Option<(String, Json)>> {
        let outer = self.is_unstored;
        self.is_unstored |= field.write_only;
        let json = self.value(it, &concealed_in(field, value.clone()), &field.shape, parent.child(&field.key));
        self.is_unstored = outer;
        Ok(json?.filter(|json| !json.is_null()).map(|json| (field.key.clone(), json)))
    }

    /// The literal part of a value. The rest becomes expressions, each at the deepest path.
    fn value(&mut self, it: &Evaluator, value: &Value, shape: &Shape, path: Path) -> Result<Option<Json>> {
        // JSON would lose the type, which a field that takes any keeps.
        let is_typed = matches!((shape, value), (Shape::Dynamic, Value::Dynamic(_)));
        let outline = if is_typed { None } else { public(value) }.unwrap_or(&Value::Null);
        let mut kept = Map::new();
        match (shape, outline.entries(), outline.items()) {
            (Shape::Object(block), Some(entries), _) => {
                for (field, item) in entries.iter().filter_map(|(name, item)| Some((block.by_name(name)?, item))) {
                    kept.extend(self.field(it, item, field, &path)?);
                }
            }
            (Shape::Map(_) | Shape::Dynamic, Some(entries), _) => {
                let inner = if let Shape::Map(inner) = shape { inner } else { shape };
                for (key, item) in entries {
                    kept.extend(
                        self.value(it, item, inner, path.join(Step::Key(key.clone())))?.map(|json| (key.clone(), json)),
                    );
                }
            }
            (Shape::List(inner) | Shape::Set(inner), _, Some(items)) if inner.as_object().is_some() => {
                let items = items
                    .iter()
                    .enumerate()
                    .map(|(index, item)| self.value(it, item, inner, path.join(Step::Index(index))));
                return Ok(Some(items.collect::<Result<Vec<_>>>()?.into()));
            }
            _ => {
                return Ok(match it.respelled(value, shape) {
                    Node::Literal(value) if is_writable(&value, shape) => Some(typed(value, shape).reveal()),
                    node => {
                        self.check_storage(it, &node, false)?;
                        self.expressions.push((path, it.released(&node)));
                        None
                    }
                });
            }
        }
        Ok(Some(kept.into()))
    }
}

/// Terraform converts between strings, numbers and bools, and a CRD does not. What does not convert is reported later.
fn typed(value: Value, shape: &Shape) -> Value {
    match (shape, &value) {
        (Shape::List(item) | Shape::Set(item) | Shape::Map(item), _) => value.map_children(|inner| typed(inner, item)),
        (Shape::String, _) => value.to_text().map_or(value, Value::String),
        (Shape::Number, Value::String(text)) => text.parse().map_or(value, Value::Number),
        (Shape::Bool, Value::String(text)) => text.parse().map_or(value, Value::Bool),
        _ => value,
    }
}

/// JSON holds a long number only as text, and a list as a tuple, which changes their types where the field takes any.
fn is_writable(value: &Value, shape: &Shape) -> bool {
    let loses_type =
        |it: &Value| matches!(it, Value::Dynamic(_)) || matches!(it, Value::Number(_)) && it.reveal().is_string();
    value.is_known() && !value.has_secret() && !(shape.ty().has_dynamic() && value.any(&loses_type))
}

fn concealed_in(field: &Field, value: Value) -> Value {
    if field.sensitive || field.write_only { concealed(value) } else { value }
}

/// Marks the known parts as secret. Sensitive fields often take an empty string for "none", which hides nothing.
fn concealed(value: Value) -> Value {
    match value.is_known() {
        true if value.is_blank() => value,
        true => value.secret(),
        false if value.is_unknown() => value,
        false => value.map_children(concealed),
    }
}

fn written(item: &Item, field: &Field, scope: &Scope) -> Result<Vec<Nested>, SourceError> {
    let blocks = item.blocks(label_count(field))?.into_iter();
    Ok(blocks
        .map(|mut it| Nested { location: it.location, label: it.labels.pop(), body: it.body, scope: scope.clone() })
        .collect())
}
