//! The type of a function's result while that is unknown.

use crate::{
    expression::types::{self, annotation, element_type, type_of},
    value::{Type, Value},
};

/// The open type where the result's depends on what is not known.
pub fn type_of_unknown(function: &str, arguments: &[Value]) -> Type {
    of(function, arguments).unwrap_or(Type::Dynamic)
}

fn of(function: &str, arguments: &[Value]) -> Option<Type> {
    let first = arguments.first().unwrap_or(&Value::Unknown);
    let converted = |to: Type| Some(types::resolved(&type_of(first), &to)).filter(|ty| !ty.has_dynamic());
    let shared = || {
        let own = annotation(first).filter(|ty| matches!(ty, Type::List(_) | Type::Map(_)))?;
        arguments.iter().all(|other| annotation(other) == Some(own)).then(|| own.clone())
    };
    match function {
        "abs" | "ceil" | "floor" | "index" | "length" | "log" | "max" | "min" | "parseint" | "pow" | "signum"
        | "sum" | "timecmp" | "tonumber" => Some(Type::Number),
        "alltrue" | "anytrue" | "cidrcontains" | "contains" | "endswith" | "startswith" | "strcontains" | "tobool" => {
            Some(Type::Bool)
        }
        "cidrsubnets" | "compact" | "formatlist" | "sort" | "split" => Some(Type::list(Type::String)),
        "range" => Some(Type::list(Type::Number)),
        "transpose" => Some(Type::map(Type::list(Type::String))),
        "tolist" | "distinct" | "matchkeys" => converted(Type::list(Type::Dynamic)),
        "chunklist" => converted(Type::list(Type::Dynamic)).map(Type::list),
        "toset" => converted(Type::set(Type::Dynamic)),
        "tomap" => converted(Type::map(Type::Dynamic)),
        "element" | "lookup" | "one" => element_type(first).cloned(),
        "keys" => element_type(first).map(|_| Type::list(Type::String)),
        "reverse" | "slice" | "values" => element_type(first).cloned().map(Type::list),
        "zipmap" => element_type(arguments.get(1)?).cloned().map(Type::map),
        "concat" | "merge" => shared(),
        "setintersection" | "setsubtract" | "setunion" => {
            let sets = arguments.iter().map(|set| types::resolved(&type_of(set), &Type::set(Type::Dynamic)));
            let sets: Vec<Type> = sets.collect();
            types::unify(&sets).filter(|_| !sets.iter().any(Type::has_dynamic))
        }
        "csvdecode" | "flatten" | "jsondecode" | "regex" | "regexall" | "setproduct" | "yamldecode" => None,
        // These deal with unknown arguments themselves, so only an expanded list brings them here.
        "coalesce" | "coalescelist" | "issensitive" | "nonsensitive" | "sensitive" => None,
        _ => Some(Type::String),
    }
}
