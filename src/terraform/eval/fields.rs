//! From the body of a block to literal fields and expressions, by the provider's schema.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value as Json};

use super::partial::{Evaluator, Scope, Term, free_variables, names_in, respelled};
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
#[derive(Default)]
pub struct Fields {
    pub literal: Map<String, Json>,
    pub expressions: Vec<(Path, Node)>,
    pub locations: Vec<(Path, Location)>,
}

/// One nested block, written out or made by `dynamic`.
struct Nested<'a> {
    location: Location,
    label: Option<String>,
    body: Body,
    scope: Scope<'a>,
}

/// The schema of a field's blocks. Older providers let a list of objects be written as blocks too.
fn block_schema(field: &Field) -> Option<&Block> {
    match &field.shape {
        _ if field.is_block() => field.nested(),
        Shape::List(item) | Shape::Set(item) if field.nested().is_none() => item.as_object(),
        _ => None,
    }
}

fn label_count(field: &Field) -> usize {
    matches!(field.shape, Shape::Map(_)).into()
}

fn find<'s>(schema: &'s Block, name: &str, location: &Location) -> Result<&'s Field, SourceError> {
    let field = schema.by_name(name).ok_or_else(|| {
        let hint = suggestion(name, schema.fields().iter().map(|field| field.name.as_str()));
        location.field_error(name, format!("this provider version has no such argument{hint}"))
    })?;
    if field.is_computed_only() {
        return Err(location.field_error(name, "is set by the provider"));
    }
    Ok(field)
}

impl Fields {
    pub fn lower<'a>(
        it: &mut Evaluator<'a>,
        body: &Body,
        schema: &Block,
        scope: &Scope<'a>,
    ) -> Result<Self, SourceError> {
        let mut fields = Self::default();
        fields.literal = fields.body(it, body, schema, scope, &Path::default())?;
        Ok(fields)
    }

    /// The addresses that the expressions read.
    pub fn reads(&self) -> BTreeSet<String> {
        self.expressions.iter().flat_map(|(_, node)| free_variables(node)).collect()
    }

    fn body<'a>(
        &mut self,
        it: &mut Evaluator<'a>,
        body: &Body,
        schema: &Block,
        scope: &Scope<'a>,
        path: &Path,
    ) -> Result<Map<String, Json>, SourceError> {
        let mut literal = Map::new();
        let mut nested: BTreeMap<&str, (&Field, Vec<Nested>)> = BTreeMap::new();
        for item in &body.items {
            if item.name == "dynamic" && (item.is_block() || schema.by_name("dynamic").is_none()) {
                for block in item.blocks(1)? {
                    let field = find(schema, &block.labels[0], &block.location)?;
                    nested
                        .entry(&field.name)
                        .or_insert((field, Vec::new()))
                        .1
                        .extend(dynamic(it, &block, field, scope)?);
                }
                continue;
            }
            let field = find(schema, &item.name, &item.location)?;
            if field.is_block() || item.is_block() && block_schema(field).is_some() {
                nested.entry(&field.name).or_insert((field, Vec::new())).1.extend(written(item, field, scope)?);
            } else {
                self.locations.push((path.child(&field.key), item.location.clone()));
                literal.extend(self.field(it.argument(item, scope)?, field, path));
            }
        }
        for (field, blocks) in nested.into_values() {
            if let Some(item) = body.get(&field.name).filter(|item| !field.is_block() && !item.is_block()) {
                return Err(item.error("is set both as an argument and by blocks"));
            }
            literal.extend(self.blocks(it, field, &blocks, path)?.map(|json| (field.key.clone(), json)));
        }
        Ok(literal)
    }

    fn blocks<'a>(
        &mut self,
        it: &mut Evaluator<'a>,
        field: &Field,
        blocks: &[Nested<'a>],
        parent: &Path,
    ) -> Result<Option<Json>, SourceError> {
        let Some(first) = blocks.first() else { return Ok(None) };
        let complain = |at: &Nested, complaint| at.location.field_error(&field.name, complaint);
        let schema = block_schema(field).ok_or_else(|| complain(first, "is an argument, not a block"))?;
        let path = parent.child(&field.key);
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

    /// The entry of the literal object, unless the field is null or all of it is an expression.
    pub fn field(&mut self, term: Term, field: &Field, parent: &Path) -> Option<(String, Json)> {
        let term = if field.sensitive || field.write_only { concealed(term) } else { term };
        let json = self.value(&term, &field.shape, parent.child(&field.key));
        json.filter(|json| !json.is_null()).map(|json| (field.key.clone(), json))
    }

    /// The literal part of a value. The rest becomes expressions, each at the deepest path.
    fn value(&mut self, term: &Term, shape: &Shape, path: Path) -> Option<Json> {
        match (shape, term.entries(), term.items()) {
            (Shape::Object(block), Some(entries), _) => {
                let fields =
                    entries.into_iter().filter_map(|(name, item)| self.field(item, block.by_name(&name)?, &path));
                Some(fields.collect())
            }
            (Shape::Map(_) | Shape::Dynamic, Some(entries), _) => {
                let inner = if let Shape::Map(inner) = shape { inner } else { shape };
                let entries = entries.into_iter().filter_map(|(key, item)| {
                    self.value(&item, inner, path.join(Step::Key(key.clone()))).map(|json| (key, json))
                });
                Some(entries.collect())
            }
            (Shape::List(inner) | Shape::Set(inner), _, Some(items)) if inner.as_object().is_some() => {
                let items = items.iter().enumerate();
                Some(items.map(|(index, item)| self.value(item, inner, path.join(Step::Index(index)))).collect())
            }
            _ => match respelled(term, shape) {
                Node::Literal(value) if is_writable(&value, shape) => Some(typed(value, shape).reveal()),
                node => {
                    self.expressions.push((path, node));
                    None
                }
            },
        }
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

/// JSON holds a long number only as text, which changes its type where the field takes any.
fn is_writable(value: &Value, shape: &Shape) -> bool {
    let is_long = |value: &Value| matches!(value, Value::Number(_)) && value.reveal().is_string();
    !(value.has_secret() || shape.ty().has_dynamic() && value.any(&is_long))
}

/// Marks the known parts as secret. Sensitive fields often take an empty string for "none", which hides nothing.
fn concealed(term: Term) -> Term {
    match &term {
        Term::Known(value) if value.is_blank() => term,
        Term::Known(value) => Value::clone(value).secret().into(),
        Term::List(items) => Term::List(items.iter().cloned().map(concealed).collect()),
        Term::Object(entries) => {
            Term::object(entries.iter().map(|(key, item)| (key.clone(), concealed(item.clone()))).collect())
        }
        Term::View(..) | Term::Open(_) => term,
    }
}

fn written<'a>(item: &Item, field: &Field, scope: &Scope<'a>) -> Result<Vec<Nested<'a>>, SourceError> {
    let blocks = item.blocks(label_count(field))?.into_iter();
    let nested = blocks.map(|mut it| Nested {
        location: it.location,
        label: it.labels.pop(),
        body: it.body,
        scope: scope.clone(),
    });
    Ok(nested.collect())
}

fn dynamic<'a>(
    it: &mut Evaluator<'a>,
    block: &crate::terraform::config::syntax::Block,
    field: &Field,
    scope: &Scope<'a>,
) -> Result<Vec<Nested<'a>>, SourceError> {
    let body = &block.body;
    body.allow_only(&["for_each", "iterator", "labels", "content"], "a dynamic block")?;
    let contents = body.blocks("content", 0)?;
    let (Some(for_each), [content]) = (body.get("for_each"), &contents[..]) else {
        return Err(block.location.error("a dynamic block takes for_each and one content block"));
    };
    let iterator = match body.get("iterator") {
        Some(item) => names_in(&item.reference()?).ok_or_else(|| item.error("expected a name"))?.join("."),
        None => field.name.clone(),
    };
    let mut nested = Vec::new();
    for (key, value) in it.elements(for_each, scope)? {
        let scope = scope.iterating(&iterator, key, value);
        let labels = body.get("labels").map(|item| it.known(item, &scope)).transpose()?.unwrap_or_default();
        let label =
            if labels.has_secret() { None } else { labels.items().and_then(<[_]>::first).and_then(Value::to_text) };
        if usize::from(label.is_some()) != label_count(field) {
            return Err(block
                .location
                .field_error(&field.name, format!("this block takes {} labels", label_count(field))));
        }
        nested.push(Nested { location: block.location.clone(), label, body: content.body.clone(), scope });
    }
    Ok(nested)
}
