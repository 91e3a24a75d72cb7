//! Reading a value as what an operation needs, with Terraform's conversions between strings, numbers and bools.

use bigdecimal::{BigDecimal, ToPrimitive};

use super::{
    ExpressionError, Result,
    marks::is_secret,
    types::{element_type, is_set},
};
use crate::value::{Entries, Number, Value};

const MAX_DIGITS: u64 = 1000;

pub fn kind(value: &Value) -> &'static str {
    match value.bare() {
        Value::Null => "null",
        Value::Bool(_) => "a bool",
        Value::Number(_) => "a number",
        Value::String(_) => "a string",
        Value::List(_) if is_set(value) => "a set",
        Value::Object(_) if element_type(value).is_some() => "a map",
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
