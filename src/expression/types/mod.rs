//! cty's types on values.
//!
//! A bare `List` is a tuple and a bare `Object` an object. A list, a set or a map is one of those two inside a
//! `Dynamic` that names its type, and so is a null or an unknown that has a type. The outermost annotation is the type,
//! and a secret mark goes outside it. Whatever a caller puts between that annotation and an unknown stays there.

mod constraint;
mod conversion;
mod order;
#[cfg(test)]
mod tests;
mod unify;
mod wire;

pub use constraint::Constraint;
pub use conversion::convert;
pub(super) use order::{equal, ordered};
pub(super) use unify::{convertible, resolved, unify};
pub(super) use wire::{from_view, normal};
pub use wire::{from_wire, to_view, to_wire};

use crate::value::{Entries, Type, Value};

pub fn type_of(value: &Value) -> Type {
    match value {
        Value::Null | Value::Unknown => Type::Dynamic,
        Value::Bool(_) => Type::Bool,
        Value::Number(_) => Type::Number,
        Value::String(_) => Type::String,
        Value::Secret(inner) => type_of(inner),
        Value::Dynamic(typed) => typed.0.clone(),
        Value::List(items) => Type::Tuple(items.iter().map(type_of).collect()),
        Value::Object(entries) => {
            Type::Object(entries.iter().map(|(key, item)| (key.clone(), type_of(item))).collect())
        }
        Value::Set(_) | Value::Map(_) => type_of(&normal(value.clone())),
    }
}

/// Also true of a null or an unknown of such a type.
pub fn is_set(value: &Value) -> bool {
    match value {
        Value::Secret(inner) => is_set(inner),
        _ => matches!(value, Value::Set(_)) || matches!(annotation(value), Some(Type::Set(_))),
    }
}

/// Without any annotation, so a set is a list in its order. Marks stay.
pub fn untyped(value: Value) -> Value {
    match value {
        Value::Dynamic(typed) => untyped(typed.1),
        other => other.map_children(untyped),
    }
}

pub(super) fn annotation(value: &Value) -> Option<&Type> {
    match value {
        Value::Secret(inner) => annotation(inner),
        Value::Dynamic(typed) => Some(&typed.0),
        _ => None,
    }
}

/// The type of the elements of a list, a set or a map.
pub(super) fn element_type(value: &Value) -> Option<&Type> {
    annotation(value)?.element()
}

pub(super) fn annotated(ty: Type, value: Value) -> Value {
    if ty == Type::Dynamic { value } else { Value::Dynamic(Box::new((ty, value))) }
}

/// The items must have that type, as must those of a set or a map.
pub(super) fn list(element: Type, items: Vec<Value>) -> Value {
    annotated(Type::list(element), Value::List(items))
}

pub(super) fn set(element: Type, items: Vec<Value>) -> Value {
    annotated(Type::set(element), Value::List(ordered(items)))
}

pub(super) fn map(element: Type, entries: Entries) -> Value {
    annotated(Type::map(element), Value::Object(entries))
}

/// A list if `source` is a list, a set or a map, and otherwise a tuple. The items are elements of `source`.
pub(super) fn sequence_from(source: &Value, items: Vec<Value>) -> Value {
    match element_type(source) {
        Some(element) => list(element.clone(), items),
        None => Value::List(items),
    }
}

/// Gives a null or an unknown another type, in place of its outermost annotation.
fn retyped(value: Value, ty: Type) -> Value {
    match value {
        Value::Dynamic(typed) => Value::Dynamic(Box::new((ty, typed.1))),
        bare => annotated(ty, bare),
    }
}
