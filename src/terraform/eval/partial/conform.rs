//! Converting a value with holes to the type of a variable.

use std::sync::Arc;

use hcl::edit::expr::BinaryOperator;

use super::{Evaluator, Failure, Result, Term, holes::has_only_holes};
use crate::{
    expression::{
        tree::Node,
        types::{Constraint, is_set, type_of},
    },
    value::{Type, Value},
};

impl Evaluator<'_> {
    pub fn conform(&mut self, term: &Term, constraint: &Constraint) -> Result<Term> {
        if matches!(constraint, Constraint::Any) {
            return Ok(term.clone());
        }
        let whole = |this: &Self| Node::Convert(Box::new(this.node(term)), Arc::new(constraint.clone()));
        let prepared = self.with_converted_holes(term, constraint);
        match constraint.convert(&prepared) {
            Ok(value) if has_only_holes(&value) => Ok(value.into()),
            Err(message) if term.is_known() || !constraint.ty().has_dynamic() => {
                Err(Failure::Value { message, replay: Box::new(whole(self)), is_secret: term.has_secret() })
            }
            // The common type of the elements depends on a hole.
            _ => self.of(whole(self), constraint.ty()),
        }
    }

    /// Gives each hole the conversion and the defaults of its place, which no conversion of an unknown would keep.
    fn with_converted_holes(&mut self, value: &Value, constraint: &Constraint) -> Value {
        match (value, constraint) {
            _ if value.is_known() || matches!(constraint, Constraint::Any) => value.clone(),
            (Value::Secret(inner), _) => self.with_converted_holes(inner, constraint).secret(),
            _ if value.is_unknown() && type_of(value) == constraint.ty() && !has_defaults(constraint) => value.clone(),
            _ if value.is_unknown() || is_set(value) => {
                self.typed(Node::Convert(Box::new(self.node(value)), Arc::new(constraint.clone())), constraint.ty())
            }
            (_, Constraint::List(item) | Constraint::Set(item) | Constraint::Map(item)) => {
                value.bare().clone().map_children(|child| self.with_converted_holes(&child, item))
            }
            (_, Constraint::Tuple(items)) => {
                let mut items = items.iter();
                let mut convert =
                    |child: Value| self.with_converted_holes(&child, items.next().unwrap_or(&Constraint::Any));
                value.bare().clone().map_children(&mut convert)
            }
            (_, Constraint::Object(attributes)) => {
                let mut object = value.bare().clone();
                for (name, item) in object.entries_mut().into_iter().flatten() {
                    let Some((constraint, default)) = attributes.get(name) else { continue };
                    let converted = self.with_converted_holes(item, constraint);
                    *item = self.or_default(converted, default.as_ref());
                }
                object
            }
            _ => value.clone(),
        }
    }

    /// The default in the place of a value that is null, or turns out to be.
    pub fn or_default(&mut self, value: Value, default: Option<&Value>) -> Value {
        match default.filter(|default| !default.is_null()) {
            Some(default) if value.is_null() => default.clone(),
            Some(default) if value.is_unknown() => {
                let (node, ty): (Node, Type) = (self.node(&value), type_of(&value));
                let is_null = Node::Binary(BinaryOperator::Eq, Box::new([node.clone(), Node::Literal(Value::Null)]));
                // A conditional would convert the two to one type, although the variable may take any.
                let position = Node::Conditional(Box::new([is_null, index(0), index(1)]));
                let both = Node::List(vec![Node::Literal(default.clone()), node]);
                self.typed(super::call("element", vec![both, position]), ty)
            }
            _ => value,
        }
    }
}

fn index(position: u64) -> Node {
    Node::Literal(Value::Number(position.into()))
}

fn has_defaults(constraint: &Constraint) -> bool {
    match constraint {
        Constraint::List(item) | Constraint::Set(item) | Constraint::Map(item) => has_defaults(item),
        Constraint::Tuple(items) => items.iter().any(has_defaults),
        Constraint::Object(attributes) => {
            attributes.values().any(|(inner, default)| default.is_some() || has_defaults(inner))
        }
        _ => false,
    }
}
