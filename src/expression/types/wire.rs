//! Between the evaluator's values and those of providers and views.

use super::{annotated, conversion::alike, convert, list, map, set, type_of};
use crate::{
    expression::{Result, marks::secret_if},
    value::{Entries, Type, Value},
};

/// Gives each bare set and map the type of its items.
pub fn normal(value: Value) -> Value {
    if value.any(&|it| matches!(it, Value::Set(_) | Value::Map(_))) { adopted(value, false) } else { value }
}

/// As [`normal`]. A view has lost the types of its nulls, so each gets the open type as an annotation.
/// Unlike the literal `null`, such a one fits whatever its neighbours in a collection have in its place.
pub fn from_view(value: Value) -> Value {
    adopted(value, true)
}

fn adopted(value: Value, is_view: bool) -> Value {
    let each = |item| adopted(item, is_view);
    match value {
        Value::Null if is_view => Value::Dynamic(Box::new((Type::Dynamic, Value::Null))),
        Value::Secret(inner) => secret_if(true, each(*inner)),
        Value::Dynamic(typed) if matches!(typed.1, Value::Set(_) | Value::Map(_)) => from_wire(typed.1, &typed.0),
        Value::Dynamic(_) => value,
        Value::Set(items) => {
            let (element, items) = inferred(items.into_iter().map(each).collect());
            set(element, items)
        }
        Value::Map(entries) => {
            let (keys, items): (Vec<_>, Vec<_>) = entries.into_iter().map(|(key, item)| (key, each(item))).unzip();
            let (element, items) = inferred(items);
            map(element, keys.into_iter().zip(items).collect())
        }
        other => other.map_children(each),
    }
}

/// Blocks with a dynamic attribute may have no type in common. They stay as they are.
fn inferred(items: Vec<Value>) -> (Type, Vec<Value>) {
    alike(items.clone()).unwrap_or((Type::Dynamic, items))
}

/// A result in the form of a view, with bare sets and maps, for code that tells values apart by their variant.
pub fn to_view(value: Value) -> Value {
    let Value::Dynamic(typed) = value else { return value.map_children(to_view) };
    match (typed.0, to_view(typed.1)) {
        (Type::Set(_), Value::List(items)) => Value::set(items),
        (Type::Map(_), Value::Object(entries)) => Value::Map(entries),
        (_, other) => other,
    }
}

/// Takes a provider's value of that type. Marks stay.
pub fn from_wire(value: Value, ty: &Type) -> Value {
    let elements = |items: Vec<Value>, element: &Type| {
        let items: Vec<Value> = items.into_iter().map(|item| from_wire(item, element)).collect();
        if element.has_dynamic() && !items.is_empty() { inferred(items) } else { (held(element), items) }
    };
    match (value, ty) {
        (Value::Secret(inner), _) => secret_if(true, from_wire(*inner, ty)),
        (value @ Value::Dynamic(_), _) if value.is_unknown() => value,
        (Value::Dynamic(typed), _) => from_wire(typed.1, &typed.0),
        (empty @ (Value::Null | Value::Unknown), _) => annotated(held(ty), empty),
        // Such blocks may differ in type, so they are a tuple or an object.
        (value, Type::SentAsDynamic(inner)) => {
            let each = |item| from_wire(item, inner.element().unwrap_or(&Type::Dynamic));
            match value {
                Value::Map(entries) => Value::Object(entries).map_children(each),
                Value::Set(items) => Value::List(items).map_children(each),
                other => other.map_children(each),
            }
        }
        (Value::List(items) | Value::Set(items), Type::List(element) | Type::Set(element)) => {
            let (element, items) = elements(items, element);
            if matches!(ty, Type::Set(_)) { set(element, items) } else { list(element, items) }
        }
        (Value::Map(entries) | Value::Object(entries), Type::Map(element)) => {
            let (keys, items): (Vec<_>, Vec<_>) = entries.into_iter().unzip();
            let (element, items) = elements(items, element);
            map(element, keys.into_iter().zip(items).collect())
        }
        (Value::List(items), Type::Tuple(types)) if items.len() == types.len() => {
            Value::List(items.into_iter().zip(types).map(|(item, ty)| from_wire(item, ty)).collect())
        }
        (Value::Map(mut entries) | Value::Object(mut entries), Type::Object(types)) => {
            let mut attribute = |name, ty| from_wire(entries.remove(name).unwrap_or_default(), ty);
            Value::Object(types.iter().map(|(name, ty)| (name.clone(), attribute(name, ty))).collect())
        }
        (value, _) => normal(value),
    }
}

/// The type as cty has it, which knows `SentAsDynamic` only as the open type.
fn held(ty: &Type) -> Type {
    match ty {
        Type::SentAsDynamic(_) => Type::Dynamic,
        other => other.map_parts(held),
    }
}

/// Converts a value to what a provider takes for that type. Marks stay.
pub fn to_wire(value: Value, ty: &Type) -> Result<Value> {
    lowered(convert(value, ty)?, ty)
}

fn lowered(value: Value, ty: &Type) -> Result<Value> {
    let value = match (value, ty) {
        (Value::Secret(inner), _) => return Ok(lowered(*inner, ty).map_err(|error| error.secret_if(true))?.secret()),
        (value, Type::Dynamic) => {
            return match type_of(&value) {
                Type::Dynamic => Ok(value.into_bare()),
                actual => lowered(value, &actual).map(|value| annotated(actual, value)),
            };
        }
        (value, _) => value.into_bare(),
    };
    let (shape, each): (_, fn(Value, &Type) -> Result<Value>) = match ty {
        Type::SentAsDynamic(inner) => (&**inner, to_wire),
        _ => (ty, lowered),
    };
    match (value, shape) {
        (Value::List(items), Type::List(element) | Type::Set(element)) => {
            let items = items.into_iter().map(|item| each(item, element)).collect::<Result<_>>()?;
            Ok(if matches!(shape, Type::Set(_)) { Value::set(items) } else { Value::List(items) })
        }
        (Value::List(items), Type::Tuple(types)) => {
            items.into_iter().zip(types).map(|(item, ty)| each(item, ty)).collect::<Result<_>>().map(Value::List)
        }
        (Value::Object(entries), Type::Map(_) | Type::Object(_)) => {
            let entries = entries.into_iter().map(|(key, item)| {
                let item = each(item, shape.attribute(&key).unwrap_or(&Type::Dynamic))?;
                Ok((key, item))
            });
            let entries: Entries = entries.collect::<Result<_>>()?;
            Ok(if matches!(shape, Type::Map(_)) { Value::Map(entries) } else { Value::Object(entries) })
        }
        (value, _) => Ok(value),
    }
}
