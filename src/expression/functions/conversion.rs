//! Conversions, and recovery from errors.

use super::{Arguments, Function, Kind, MANY, arranging, computing};
use crate::{
    expression::{
        ExpressionError, Result, convert,
        error::caught,
        marks::{Influence, secret_if},
        syntax::Node,
        walk::Scope,
    },
    value::Value,
};

pub const FUNCTIONS: &[Function] = &[
    Function { name: "can", least: 1, most: 1, kind: Kind::Catching(can) },
    Function { name: "try", least: 1, most: MANY, kind: Kind::Catching(first_success) },
    arranging("sensitive", 1, 1, |args| Ok(secret_if(true, args.value(0).clone()))),
    computing("tobool", 1, 1, |args| unless_null(args, |value| convert::boolean(value).map(Value::Bool))),
    computing("tonumber", 1, 1, |args| unless_null(args, |value| convert::from_decimal(convert::decimal(value)?))),
    computing("tostring", 1, 1, |args| unless_null(args, |value| convert::text(value).map(Value::String))),
    arranging("tolist", 1, 1, |args| {
        unless_null(args, |list| convert::unified(convert::items(list)?).map(Value::List))
    }),
    computing("toset", 1, 1, |args| unless_null(args, |list| convert::unified(convert::items(list)?).map(Value::set))),
    arranging("tomap", 1, 1, |args| unless_null(args, to_map)),
];

fn unless_null(args: &Arguments, convert: fn(&Value) -> Result<Value>) -> Result<Value> {
    if args.value(0).is_null() { Ok(Value::Null) } else { convert(args.value(0)) }
}

fn to_map(value: &Value) -> Result<Value> {
    let entries = convert::entries(value)?;
    Ok(Value::Map(entries.keys().cloned().zip(convert::unified(entries.values())?).collect()))
}

fn can(scope: &Scope, nodes: &[Node]) -> Result<Value> {
    match caught(scope.evaluate_all(nodes))? {
        Ok(values) => Influence::of_contents(&values).on(|| Ok(Value::Bool(true))),
        Err(error) => Ok(secret_if(error.secret, Value::Bool(false))),
    }
}

fn first_success(scope: &Scope, nodes: &[Node]) -> Result<Value> {
    let mut secret = false;
    let mut last = ExpressionError::new("there are none");
    for node in nodes {
        match caught(scope.evaluate(node).map_err(|error| error.secret_if(secret)))? {
            Ok(value) if value.is_known() => return Ok(secret_if(secret, value)),
            // What is unknown now may yet fail.
            Ok(value) => return Ok(secret_if(secret || value.has_secret(), Value::Unknown)),
            Err(error) => (secret, last) = (error.secret, error),
        }
    }
    Err(last.within("try(): every argument failed, and the last"))
}
