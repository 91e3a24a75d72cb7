//! Terraform's automatic conversions between types.

use std::collections::BTreeMap;

use bigdecimal::{BigDecimal, ToPrimitive};

use super::{
    ExpressionError, Result,
    marks::{is_secret, secret_if},
};
use crate::value::{Entries, Number, Type, Value};

const MAX_DIGITS: u64 = 1000;

pub fn kind(value: &Value) -> &'static str {
    match value.bare() {
        Value::Null => "null",
        Value::Bool(_) => "a bool",
        Value::Number(_) => "a number",
        Value::String(_) => "a string",
        Value::List(_) => "a list",
        Value::Set(_) => "a set",
        Value::Map(_) => "a map",
        Value::Object(_) => "an object",
        _ => "an unknown value",
    }
}

pub fn mismatch(expected: &str, found: &Value) -> ExpressionError {
    let error = ExpressionError::new(format!("expected {expected}, found {}", kind(found)));
    let error = error.secret_if(is_secret(found));
    match found.to_text() {
        Some(text) => error.quoting(&text),
        None => error,
    }
}

pub fn text(value: &Value) -> Result<String> {
    value.to_text().ok_or_else(|| mismatch("a string", value))
}

pub fn boolean(value: &Value) -> Result<bool> {
    match (value.bare(), value.as_str()) {
        (Value::Bool(flag), _) => Ok(*flag),
        (_, Some("true" | "1")) => Ok(true),
        (_, Some("false" | "0")) => Ok(false),
        _ => Err(mismatch("true or false", value)),
    }
}

pub fn decimal(value: &Value) -> Result<BigDecimal> {
    let number = match value.bare() {
        Value::Number(number) => Some(number.clone()),
        Value::String(text) => text.parse().ok(),
        _ => None,
    };
    match number {
        Some(Number::Finite(decimal)) => Ok(decimal),
        _ => Err(mismatch("a number", value)),
    }
}

pub fn integer(value: &Value) -> Result<i64> {
    let whole = Some(decimal(value)?).filter(BigDecimal::is_integer);
    whole.and_then(|whole| whole.to_i64()).ok_or_else(|| mismatch("a whole number that fits 64 bits", value))
}

/// The elements of a list or a set.
pub fn items(value: &Value) -> Result<&[Value]> {
    value.items().ok_or_else(|| mismatch("a list", value))
}

pub fn entries(value: &Value) -> Result<&Entries> {
    value.entries().ok_or_else(|| mismatch("a map", value))
}

pub fn count(count: usize) -> Value {
    Value::Number((count as u64).into())
}

pub fn from_decimal(decimal: BigDecimal) -> Result<Value> {
    let scale = decimal.fractional_digit_count();
    let written = if scale < 0 { decimal.digits() + scale.unsigned_abs() } else { decimal.digits().max(scale as u64) };
    if written > MAX_DIGITS {
        return Err(ExpressionError::limit(format!("a number passes the limit of {MAX_DIGITS} digits")));
    }
    Ok(Value::Number(Number::Finite(decimal)))
}

/// The type that all these values convert to, if there is one. Nulls and unknowns fit any.
pub fn common_type<'a>(values: impl IntoIterator<Item = &'a Value>) -> Option<Type> {
    let typed = values.into_iter().map(Value::bare).filter(|value| !value.is_null() && !value.is_unknown());
    common_type_of(&typed.collect::<Vec<_>>())
}

fn common_type_of(values: &[&Value]) -> Option<Type> {
    let all = |test: fn(&Value) -> bool| values.iter().all(|value| test(value));
    if values.len() <= 1 {
        Some(Type::Dynamic)
    } else if all(|value| matches!(value, Value::Bool(_))) {
        Some(Type::Bool)
    } else if all(|value| matches!(value, Value::Number(_))) {
        Some(Type::Number)
    } else if all(|value| matches!(value, Value::Bool(_) | Value::Number(_) | Value::String(_))) {
        values.iter().any(|value| value.as_str().is_some()).then_some(Type::String)
    } else if all(|value| value.items().is_some()) {
        common_sequence(values)
    } else if all(|value| value.entries().is_some()) {
        common_mapping(values)
    } else {
        None
    }
}

/// Lists of one length are tuples, which convert element by element.
fn common_sequence(values: &[&Value]) -> Option<Type> {
    let lists: Vec<&[Value]> = values.iter().filter_map(|value| value.items()).collect();
    let length = lists.first()?.len();
    let sets = values.iter().filter(|value| matches!(value, Value::Set(_))).count();
    if sets == 0 && lists.iter().all(|list| list.len() == length) {
        let columns = (0..length).map(|index| common_type(lists.iter().map(|list| &list[index])));
        return columns.collect::<Option<_>>().map(Type::Tuple);
    }
    let item = Box::new(common_type(lists.into_iter().flatten())?);
    Some(if sets > 0 { Type::Set(item) } else { Type::List(item) })
}

/// Objects with the same attributes convert one by one, and any others become maps.
fn common_mapping(values: &[&Value]) -> Option<Type> {
    let maps: Vec<&Entries> = values.iter().filter_map(|value| value.entries()).collect();
    let first = *maps.first()?;
    let objects = values.iter().all(|value| matches!(value, Value::Object(_)));
    if objects && maps.iter().all(|map| map.keys().eq(first.keys())) {
        let columns = first.keys().map(|key| Some((key.clone(), common_type(maps.iter().map(|map| &map[key]))?)));
        return columns.collect::<Option<BTreeMap<_, _>>>().map(Type::Object);
    }
    Some(Type::Map(Box::new(common_type(maps.into_iter().flat_map(Entries::values))?)))
}

/// Converts a value to a [`common_type`] that it took part in. Marks stay where they are.
pub fn to_type(value: Value, ty: &Type) -> Value {
    match (value, ty) {
        (Value::Secret(inner), _) => secret_if(true, to_type(*inner, ty)),
        (Value::Bool(flag), Type::String) => Value::String(flag.to_string()),
        (Value::Number(number), Type::String) => Value::String(number.to_string()),
        (Value::List(items), Type::Tuple(types)) => {
            Value::List(items.into_iter().zip(types).map(|(item, ty)| to_type(item, ty)).collect())
        }
        (Value::List(items), Type::List(ty)) => Value::List(items.into_iter().map(|item| to_type(item, ty)).collect()),
        (Value::Set(items), Type::Set(ty)) => Value::set(items.into_iter().map(|item| to_type(item, ty)).collect()),
        // The size and order of a new set tell of its secrets.
        (Value::List(items), Type::Set(_)) => {
            secret_if(items.iter().any(Value::has_secret), to_type(Value::Set(items), ty))
        }
        (Value::Object(entries), Type::Object(types)) => Value::Object(
            entries.into_iter().zip(types.values()).map(|((key, item), ty)| (key, to_type(item, ty))).collect(),
        ),
        (Value::Object(entries) | Value::Map(entries), Type::Map(ty)) => {
            Value::Map(entries.into_iter().map(|(key, item)| (key, to_type(item, ty))).collect())
        }
        (value, _) => value,
    }
}

/// The values converted to their common type, as the elements of a list, a set or a map must be.
pub fn unified<'a>(values: impl IntoIterator<Item = &'a Value> + Clone) -> Result<Vec<Value>> {
    let ty = common_type(values.clone()).ok_or_else(|| ExpressionError::new("the values have no common type"))?;
    Ok(values.into_iter().map(|value| to_type(value.clone(), &ty)).collect())
}
