//! Expressions that turn an input into the value that Terraform would see, and such a value into a manifest's field.

use hcl::edit::expr::BinaryOperator;

use super::{
    Term,
    nodes::{self, attribute, call, comprehension, splat, text},
};
use crate::{
    expression::tree::{Access, Node},
    schema::{Block, Field, Shape},
    value::Value,
};

/// The bodies of these loops read nothing else, so one name serves at every depth.
const ITEM: &str = "item#";
const KEY: &str = "key#";

/// What the schema says of a part of an input.
#[derive(Clone, Copy)]
pub enum Form<'a> {
    /// An object that has to be there.
    Object(&'a Block),
    /// An object or null, where Terraform has a list of one block or none.
    Single(&'a Block),
    /// Repeated blocks, which are never null.
    Blocks(&'a Shape),
    Nullable(&'a Shape),
}

impl<'a> Form<'a> {
    pub fn of_field(field: &'a Field) -> Self {
        match field.nested() {
            Some(block) if field.is_wrapped() => Self::Single(block),
            _ if field.is_block() && field.shape.as_object().is_none() => Self::Blocks(&field.shape),
            _ => Self::Nullable(&field.shape),
        }
    }

    pub fn of_element(shape: &'a Shape) -> Self {
        shape.as_object().map_or(Self::Nullable(shape), Self::Object)
    }

    pub fn shape(self) -> Option<&'a Shape> {
        match self {
            Self::Blocks(shape) | Self::Nullable(shape) => Some(shape),
            Self::Object(_) | Self::Single(_) => None,
        }
    }

    /// Gives fields their provider's names, single blocks their lists, and sets their type.
    pub fn rebuilt(self, node: Node) -> Node {
        let each = |form: Form| form.rebuilt(item());
        match self {
            Self::Object(block) => nodes::object(block.fields().iter().map(|field| {
                (field.name.as_str(), Form::of_field(field).rebuilt(attribute(node.clone(), &field.key)))
            })),
            Self::Single(block) => listed(splat(node), each(Self::Object(block))),
            Self::Nullable(Shape::Set(inner)) if is_plain(inner) => call("toset", vec![node]),
            Self::Nullable(shape) if is_plain(shape) => node,
            Self::Nullable(Shape::Object(block)) => one(node, each(Self::Object(block))),
            Self::Nullable(shape) => unless_null(node.clone(), Self::Blocks(shape).rebuilt(node)),
            Self::Blocks(Shape::List(inner)) => listed(node, each(Self::of_element(inner))),
            Self::Blocks(Shape::Set(inner)) => call("toset", vec![listed(node, each(Self::of_element(inner)))]),
            Self::Blocks(Shape::Map(inner)) => mapped(node, each(Self::of_element(inner))),
            Self::Blocks(Shape::Tuple(shapes)) => {
                tuple(&node, shapes, |node, shape| Form::Nullable(shape).rebuilt(node))
            }
            Self::Blocks(_) => node,
        }
    }
}

/// An expression for the term as a manifest's field of that shape takes it.
pub fn respelled(term: &Term, shape: &Shape) -> Node {
    match (term, shape) {
        (Term::View(node, Form::Nullable(own)), _) if keeps_names(own) && keeps_names(shape) && !is_open(shape) => {
            Node::clone(node)
        }
        (Term::Known(value), _) => Node::Literal(renamed_value(Value::clone(value), shape)),
        _ => renamed(term.node(), shape),
    }
}

/// A field that takes any type gets Terraform's own.
fn is_open(shape: &Shape) -> bool {
    matches!(shape, Shape::Dynamic)
}

fn renamed(node: Node, shape: &Shape) -> Node {
    match shape {
        Shape::Object(block) => {
            let fields = block.fields().iter().filter(|field| !field.is_computed_only()).map(|field| {
                let given = call("lookup", vec![item(), text(&field.name), Node::Literal(Value::Null)]);
                (field.key.as_str(), renamed(given, &field.shape))
            });
            one(node, nodes::object(fields))
        }
        _ if !has(shape, &|inner| inner.as_object().is_some()) => node,
        Shape::List(inner) | Shape::Set(inner) => unless_null(node.clone(), listed(node, renamed(item(), inner))),
        Shape::Map(inner) => unless_null(node.clone(), mapped(node, renamed(item(), inner))),
        Shape::Tuple(shapes) => unless_null(node.clone(), tuple(&node, shapes, renamed)),
        _ => node,
    }
}

/// As Terraform does, this drops the attributes that an object type lacks.
fn renamed_value(value: Value, shape: &Shape) -> Value {
    match (value, shape) {
        (Value::Secret(inner), _) => renamed_value(*inner, shape).secret(),
        (Value::Object(entries) | Value::Map(entries), Shape::Object(block)) => {
            let fields = entries.into_iter().filter_map(|(name, item)| {
                block.by_name(&name).map(|field| (field.key.clone(), renamed_value(item, &field.shape)))
            });
            Value::Object(fields.collect())
        }
        (Value::List(items), Shape::Tuple(shapes)) if items.len() == shapes.len() => {
            Value::List(items.into_iter().zip(shapes).map(|(item, shape)| renamed_value(item, shape)).collect())
        }
        (Value::Set(items), Shape::List(inner) | Shape::Set(inner)) => {
            Value::List(items.into_iter().map(|item| renamed_value(item, inner)).collect())
        }
        (value, Shape::List(inner) | Shape::Set(inner) | Shape::Map(inner)) => {
            value.map_children(|item| renamed_value(item, inner))
        }
        (value, _) => value,
    }
}

fn has(shape: &Shape, test: &impl Fn(&Shape) -> bool) -> bool {
    test(shape)
        || match shape {
            Shape::Object(block) => block.fields().iter().any(|field| has(&field.shape, test)),
            Shape::List(inner) | Shape::Set(inner) | Shape::Map(inner) => has(inner, test),
            Shape::Tuple(shapes) => shapes.iter().any(|inner| has(inner, test)),
            _ => false,
        }
}

fn keeps_names(shape: &Shape) -> bool {
    let differs = |field: &Field| field.key != field.name || field.is_wrapped();
    !has(shape, &|inner| inner.as_object().is_some_and(|block| block.fields().iter().any(differs)))
}

/// Whether an input has this shape just as Terraform does. Its sets read as lists.
fn is_plain(shape: &Shape) -> bool {
    keeps_names(shape) && !has(shape, &|inner| matches!(inner, Shape::Set(_)))
}

fn item() -> Node {
    Node::Variable(ITEM.to_owned())
}

fn listed(collection: Node, value: Node) -> Node {
    Node::For(Box::new(comprehension(ITEM, collection, value)))
}

fn mapped(collection: Node, value: Node) -> Node {
    let mut entries = comprehension(ITEM, collection, value);
    (entries.head.key, entries.key) = (Some(KEY.to_owned()), Some(Node::Variable(KEY.to_owned())));
    Node::For(Box::new(entries))
}

fn tuple(node: &Node, shapes: &[Shape], change: impl Fn(Node, &Shape) -> Node) -> Node {
    let at = |index: u64| nodes::access(node.clone(), Access::Index(Node::Literal(Value::Number(index.into()))));
    Node::List((0..).zip(shapes).map(|(index, shape)| change(at(index), shape)).collect())
}

/// The value for an object, and null for null.
fn one(object: Node, value: Node) -> Node {
    call("one", vec![listed(splat(object), value)])
}

fn unless_null(node: Node, otherwise: Node) -> Node {
    let null = || Node::Literal(Value::Null);
    Node::Conditional(Box::new([Node::Binary(BinaryOperator::Eq, Box::new([node, null()])), null(), otherwise]))
}
