//! Attributes, indexes and splats.

use std::sync::Arc;

use super::{
    Evaluator, Expanded, Failure, MAX_DEPTH, Name, Result, Scope, Term, gathered,
    holes::{pairs, public, secret_if, tuple},
    nodes::{self, attribute, comprehension, splat},
    shapes::Form,
};
use crate::{
    expression::{
        tree::{Access, Node},
        types::{Constraint, is_set, type_of},
    },
    schema::{Block, Field, Shape},
    terraform::suggestion,
    value::{Type, Value},
};

/// The element, if nothing about it is secret, open or wrong.
pub fn plain_child<'v>(value: &'v Value, key: &Value) -> Option<&'v Value> {
    let (value, name) = (public(value)?, public(key)?.to_text()?);
    match value.bare() {
        Value::List(items) if !is_set(value) => items.get(name.parse::<usize>().ok()?),
        _ => value.entries()?.get(&name),
    }
}

fn has_collection(ty: &Type) -> bool {
    match ty {
        Type::Object(attributes) => attributes.values().any(has_collection),
        Type::Tuple(items) => items.iter().any(has_collection),
        _ => matches!(ty, Type::List(_) | Type::Set(_) | Type::Map(_)),
    }
}

impl<'a> Evaluator<'a> {
    pub fn traversal(&mut self, root: &Node, accesses: &[Access], scope: &Scope) -> Result<Term> {
        let (term, used) = match root {
            Node::Variable(name) => self.resolve(name, accesses, scope)?,
            _ => (self.evaluate(root, scope)?, 0),
        };
        match accesses.get(used..).unwrap_or_default() {
            [] => Ok(term),
            rest => self.follow(&term, rest, scope),
        }
    }

    /// Copies only what it arrives at.
    fn follow(&mut self, value: &Value, accesses: &[Access], scope: &Scope) -> Result<Term> {
        let Some((access, rest)) = accesses.split_first() else { return Ok(value.clone().into()) };
        let key = match access {
            Access::Attribute(name) => Value::String(name.clone()).into(),
            Access::Index(index) => self.evaluate(index, scope)?,
            Access::Splat(reach) => {
                let (each, after) = rest.split_at(*reach);
                let all = self.splat(value, each, scope)?;
                return if after.is_empty() { Ok(all) } else { self.follow(&all, after, scope) };
            }
        };
        if let Some(child) = plain_child(value, &key) {
            return self.follow(child, rest, scope);
        }
        if let (true, Some(Access::Attribute(name))) = (key.is_unknown(), rest.first())
            && let Some(narrowed) = self.narrowed(value, name)
        {
            let chosen = self.select(&narrowed, &key, false)?;
            return self.follow(&chosen, &rest[1..], scope);
        }
        let chosen = self.select(value, &key, matches!(access, Access::Attribute(_)))?;
        self.follow(&chosen, rest, scope)
    }

    fn instance_in(&self, value: &Value) -> Option<(Node, &'a Block)> {
        match self.hole(value).map(|hole| (&hole.node, hole.form))? {
            (node @ Node::Variable(name), Some(Form::Object(block))) if self.sources.contains_key(name) => {
                Some((node.clone(), block))
            }
            _ => None,
        }
    }

    fn splat(&mut self, value: &Value, each: &[Access], scope: &Scope) -> Result<Term> {
        let items = match value.items() {
            Some(_) => pairs(value).map(|pairs| Vec::from_iter(pairs.into_iter().map(|(_, item)| item))),
            None if value.is_null() => Some(Vec::new()),
            None => (!value.is_unknown() || self.instance_in(value).is_some()).then(|| vec![value.clone()]),
        };
        let Some(items) = items else { return self.open_splat(value, each, scope) };
        let mut results = tuple(gathered(items.iter().map(|item| self.follow(item, each, scope)))?);
        // A list or a set gives a list, and anything else a tuple.
        if matches!(type_of(value), Type::List(_) | Type::Set(_)) {
            results = self.conform(&results, &Constraint::List(Box::new(Constraint::Any))).unwrap_or(results);
        }
        Ok(secret_if(matches!(value, Value::Secret(_)), results))
    }

    fn open_splat(&mut self, value: &Value, each: &[Access], scope: &Scope) -> Result<Term> {
        let variable = self.loop_variable("item");
        let item = Node::Variable(variable.clone());
        let (collection, item) = match self.hole(value).and_then(|hole| Some((hole.node.clone(), hole.form?))) {
            Some((node, Form::Single(block))) => (node, self.view(item, Form::Object(block), true)),
            Some((node, Form::Blocks(Shape::List(inner)) | Form::Nullable(Shape::List(inner)))) => {
                (node, self.view(item, Form::of_element(inner), true))
            }
            _ => (self.node(value), self.open(item)),
        };
        let result = self.follow(&item, each, scope)?;
        let all = match self.node(&result) {
            Node::Variable(_) => splat(collection),
            Node::Traversal(root, path) if matches!(&*root, Node::Variable(name) if *name == variable) => {
                let mut all = nodes::access(collection, Access::Splat(path.len()));
                if let Node::Traversal(_, accesses) = &mut all {
                    accesses.extend(path);
                }
                all
            }
            value => Node::For(Box::new(comprehension(&variable, splat(collection), value))),
        };
        self.of(all, Type::Dynamic)
    }

    /// One attribute of each instance, so that choosing an instance later does not take all that they have.
    fn narrowed(&mut self, instances: &Value, name: &str) -> Option<Value> {
        let mut is_whole = public(instances).is_some_and(|it| it.items().is_some() || it.entries().is_some());
        let narrowed = instances.bare().clone().map_children(|instance| {
            let field = self.instance_in(&instance).and_then(|(node, block)| self.field(node, block, name).ok());
            is_whole &= field.is_some();
            field.unwrap_or_default()
        });
        is_whole.then_some(narrowed)
    }

    fn field(&mut self, node: Node, block: &'a Block, name: &str) -> Result<Value> {
        let Some(field) = block.by_name(name) else {
            let hint = suggestion(name, block.fields().iter().map(|field| field.name.as_str()));
            let replay = Box::new(attribute(nodes::object([]), name));
            return Err(Failure::Value {
                message: format!("no attribute named {name}{hint}"),
                replay,
                is_secret: false,
            });
        };
        let instance = if let Node::Variable(name) = &node { self.instance_named(name) } else { None };
        let node = attribute(node, &field.key);
        Ok(match instance.map(|it| self.written_type(it, field)).transpose()?.flatten() {
            Some(ty) => self.typed(Node::Convert(Box::new(node), Arc::new(Constraint::from(&ty))), ty),
            None => self.view(node, Form::of_field(field), instance.is_some()),
        })
    }

    /// A field of any type has that of its argument, and an input cannot tell a set or a list from a tuple.
    fn written_type(&mut self, instance: usize, field: &Field) -> Result<Option<Type>> {
        let Expanded { resource, lifecycle, .. } = self.block_of(instance);
        let is_echo = (resource.type_name.as_str(), field.name.as_str()) == ("terraform_data", "output");
        let (name, key) = if is_echo { ("input", "input") } else { (&*field.name, &*field.key) };
        // A long chain of resources is no deep expression, so it must not reach the limit on those.
        let is_wanted = matches!(field.shape, Shape::Dynamic) && !lifecycle.ignores(key) && self.depth < MAX_DEPTH / 4;
        let Some(item) = resource.block.body.get(name).filter(|_| is_wanted) else { return Ok(None) };
        let scope = self.instances[instance].scope.clone();
        let evaluate = |this: &mut Self| this.argument(item, &scope);
        let (term, _) =
            self.naming(|this| this.once((instance, Name::Argument(&item.name)), |it| &mut it.values, evaluate));
        let ty = type_of(&*term?);
        Ok((!ty.has_dynamic() && has_collection(&ty)).then_some(ty))
    }

    /// `value[key]`, or `value.key` if `is_dotted`.
    pub fn select(&mut self, value: &Value, key: &Value, is_dotted: bool) -> Result<Term> {
        let name = public(key).and_then(Value::to_text);
        let into = |node: Node, key: Node| match &name {
            Some(name) if is_dotted => attribute(node, name),
            _ => nodes::access(node, Access::Index(key)),
        };
        let view = self.hole(value).and_then(|hole| Some((hole.node.clone(), hole.form?)));
        let found = match (view, name.as_deref()) {
            (Some((node, Form::Object(block) | Form::Nullable(Shape::Object(block)))), Some(name)) => {
                self.field(node, block, name)?
            }
            (Some((node, Form::Single(block))), Some("0")) => self.view(node, Form::Object(block), false),
            (Some((node, form)), _) if let Some(Shape::List(inner) | Shape::Map(inner)) = form.shape() => {
                self.view(into(node, self.node(key)), Form::of_element(inner), false)
            }
            // Most often under `try`, where the whole of a large value need not be copied to say what it lacks.
            (None, Some(name))
                if let Some(entries) = public(value).and_then(Value::entries).filter(|it| !it.contains_key(name)) =>
            {
                let outline = Value::Object(entries.keys().map(|key| (key.clone(), Value::Null)).collect());
                return self
                    .reduce(&[outline.into(), key.clone().into()], |mut nodes| into(nodes.remove(0), nodes.remove(0)));
            }
            _ => {
                let keeps_holes = !value.is_unknown() && key.is_known();
                let terms = [value.clone().into(), key.clone().into()];
                return self.reduce_by(&terms, keeps_holes, Self::loose_node, |mut nodes| {
                    into(nodes.remove(0), nodes.remove(0))
                });
            }
        };
        Ok(found.into())
    }
}
