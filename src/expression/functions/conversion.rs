//! Conversions, and recovery from errors.

use super::{Arguments, Function, Kind, MANY, arranging, computing, inspecting};
use crate::{
    expression::{
        ExpressionError, Result,
        error::caught,
        marks::{Influence, is_secret, secret_if, verdict},
        syntax::Node,
        types,
        walk::Scope,
    },
    value::{Type, Value},
};

pub const FUNCTIONS: &[Function] = &[
    Function { name: "can", least: 1, most: 1, kind: Kind::Catching(can) },
    Function { name: "try", least: 1, most: MANY, kind: Kind::Catching(first_success) },
    inspecting("issensitive", 1, 1, is_sensitive),
    inspecting("sensitive", 1, 1, |args| Ok(secret_if(true, args.value(0).clone()))),
    computing("tobool", 1, 1, |args| to(args, Type::Bool)),
    computing("tonumber", 1, 1, |args| to(args, Type::Number)),
    computing("tostring", 1, 1, |args| to(args, Type::String)),
    arranging("tolist", 1, 1, |args| to(args, Type::list(Type::Dynamic))),
    computing("toset", 1, 1, |args| to(args, Type::set(Type::Dynamic))),
    arranging("tomap", 1, 1, |args| to(args, Type::map(Type::Dynamic))),
];

fn to(args: &Arguments, ty: Type) -> Result<Value> {
    types::convert(args.value(0).clone(), &ty)
}

/// What is unknown may yet turn out to be secret.
fn is_sensitive(args: &Arguments) -> Result<Value> {
    let value = args.value(0);
    Ok(verdict((is_secret(value) || !value.is_unknown()).then(|| is_secret(value))))
}

fn can(scope: &Scope, nodes: &[Node]) -> Result<Value> {
    match caught(scope.evaluate_all(nodes))? {
        Ok(values) => Influence::of_contents(&values).on_typed(|| Type::Bool, || Ok(Value::Bool(true))),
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
