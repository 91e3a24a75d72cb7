//! Expressions that turn an input into the value that Terraform would see, and such a value into a manifest's field.

use std::sync::Arc;

use hcl::edit::expr::BinaryOperator;

use super::{
    Evaluator,
    nodes::{self, attribute, call, comprehension, splat, text},
};
use crate::{
    expression::{
        tree::{Access, Node},
        types::{Constraint, is_set, untyped},
    },
    schema::{Block, Field, Shape},
    value::{Type, Value},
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
    /// Repeated blocks, which are empty rather than null.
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

    /// As much of its type as is cheap to carry about, which that of an object is not.
    pub fn ty(self) -> Type {
        self.shape()
            .filter(|shape| !has(shape, &|inner| matches!(inner, Shape::Object(_) | Shape::Dynamic)))
            .map_or(Type::Dynamic, Shape::ty)
    }

    /// Whether an input has it as Terraform does, but for tuples in the place of lists and objects in that of maps.
    pub fn is_plain(self) -> bool {
        self.shape().is_some_and(|shape| keeps_names(shape) && !has(shape, &|inner| matches!(inner, Shape::Set(_))))
    }

    /// Gives fields their provider's names, single blocks their lists, and collections their types.
    pub fn rebuilt(self, node: Node) -> Node {
        self.rebuilt_in(node, false)
    }

    /// `is_converted`: a collection around it is converted to the schema's type, which gives this part its own.
    fn rebuilt_in(self, node: Node, is_converted: bool) -> Node {
        let ty = match self {
            _ if is_converted => None,
            Self::Single(block) => Some(Type::List(Box::new(block.ty()))),
            Self::Blocks(shape) | Self::Nullable(shape @ (Shape::List(_) | Shape::Set(_) | Shape::Map(_))) => {
                Some(shape.ty())
            }
            Self::Object(_) | Self::Nullable(_) => None,
        };
        // Elements with a part of any type need not have one type.
        if let Some(ty) = ty.filter(|ty| !ty.has_dynamic()) {
            return Node::Convert(Box::new(self.rebuilt_in(node, true)), Arc::new(Constraint::from(&ty)));
        }
        let each = |form: Form| form.rebuilt_in(item(), is_converted);
        match self {
            Self::Object(block) => nodes::object(block.fields().iter().map(|field| {
                // A data source may return null for blocks, and that must not fail the object around them.
                let form = match Form::of_field(field) {
                    Form::Blocks(shape) => Form::Nullable(shape),
                    form => form,
                };
                (field.name.as_str(), form.rebuilt_in(attribute(node.clone(), &field.key), is_converted))
            })),
            Self::Single(block) => listed(splat(node), each(Self::Object(block))),
            Self::Nullable(shape) if !has(shape, &|inner| inner.as_object().is_some()) => node,
            Self::Nullable(Shape::Object(block)) => one(node, each(Self::Object(block))),
            Self::Nullable(shape) => unless_null(node.clone(), Self::Blocks(shape).rebuilt_in(node, is_converted)),
            Self::Blocks(Shape::List(inner) | Shape::Set(inner)) => listed(node, each(Self::of_element(inner))),
            Self::Blocks(Shape::Map(inner)) => mapped(node, each(Self::of_element(inner))),
            Self::Blocks(Shape::Tuple(shapes)) => {
                tuple(&node, shapes, |node, shape| Form::Nullable(shape).rebuilt_in(node, is_converted))
            }
            Self::Blocks(_) => node,
        }
    }
}

impl Evaluator<'_> {
    /// An expression for the value as a manifest's field of that shape takes it.
    pub fn respelled(&self, value: &Value, shape: &Shape) -> Node {
        match self.hole(value).map(|hole| (&hole.node, hole.form)) {
            Some((node, Some(Form::Nullable(own))))
                if keeps_names(own) && keeps_names(shape) && !has(shape, &is_open) =>
            {
                node.clone()
            }
            _ if value.is_known() => Node::Literal(renamed_value(value.clone(), shape)),
            _ if is_open(shape) => self.node(value),
            _ if is_set(value) && matches!(shape, Shape::Set(_)) && value.items().is_some() && !value.has_secret() => {
                renamed(self.node(value.bare()), shape)
            }
            _ => renamed(self.loose_node(value), shape),
        }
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
        (value, Shape::Dynamic) => value,
        (Value::Secret(inner), _) => renamed_value(*inner, shape).secret(),
        (Value::Dynamic(typed), _) => renamed_value(typed.1, shape),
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
        (value, _) => untyped(value),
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
