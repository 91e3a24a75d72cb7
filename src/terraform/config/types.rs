//! The types of variables, and the conversion of values to them.

use std::collections::BTreeMap;

use hcl::edit::expr::{Expression, ObjectKey};

use crate::{
    expression::tree::{Node, Reader},
    terraform::eval::partial::call,
    value::{Entries, Value},
};

pub enum Constraint {
    Any,
    String,
    Number,
    Bool,
    List(Box<Constraint>),
    Set(Box<Constraint>),
    Map(Box<Constraint>),
    Tuple(Vec<Constraint>),
    /// An optional attribute has a default, which may be null.
    Object(BTreeMap<String, (Constraint, Option<Value>)>),
}

const EXPECTED: &str = "expected a type such as string, list(string) or object({name = string})";

fn as_call(parsed: &Expression) -> Option<(&str, Vec<&Expression>)> {
    parsed.as_func_call().map(|call| (call.name.name.as_str(), call.args.iter().collect()))
}

impl Constraint {
    pub fn read(parsed: &Expression, source: &str) -> Result<Self, String> {
        if let Some(name) = parsed.as_variable() {
            return match name.as_str() {
                "any" => Ok(Self::Any),
                "string" => Ok(Self::String),
                "number" => Ok(Self::Number),
                "bool" => Ok(Self::Bool),
                "list" => Ok(Self::List(Box::new(Self::Any))),
                "map" => Ok(Self::Map(Box::new(Self::Any))),
                _ => Err(EXPECTED.into()),
            };
        }
        let (name, arguments) = as_call(parsed).ok_or(EXPECTED)?;
        let read = |inner| Self::read(inner, source);
        match (name, &arguments[..]) {
            ("list", [item]) => Ok(Self::List(Box::new(read(item)?))),
            ("set", [item]) => Ok(Self::Set(Box::new(read(item)?))),
            ("map", [item]) => Ok(Self::Map(Box::new(read(item)?))),
            ("tuple", [Expression::Array(items)]) => items.iter().map(read).collect::<Result<_, _>>().map(Self::Tuple),
            ("object", [Expression::Object(entries)]) => {
                let attributes = entries.iter().map(|(key, value)| match key {
                    ObjectKey::Ident(name) => Ok((name.as_str().to_owned(), Self::attribute(value.expr(), source)?)),
                    ObjectKey::Expression(_) => Err("the attributes of an object type are bare names".to_owned()),
                });
                attributes.collect::<Result<_, _>>().map(Self::Object)
            }
            _ => Err(EXPECTED.into()),
        }
    }

    fn attribute(parsed: &Expression, source: &str) -> Result<(Self, Option<Value>), String> {
        let Some(("optional", arguments)) = as_call(parsed) else { return Ok((Self::read(parsed, source)?, None)) };
        let (inner, default) = match arguments[..] {
            [inner] => (inner, Ok(Value::Null)),
            [inner, default] => (inner, Reader::new(source).node(default).and_then(|node| node.constant())),
            _ => return Err("optional() takes a type and perhaps a default".into()),
        };
        let inner = Self::read(inner, source)?;
        let default = inner.convert(&default.map_err(|error| error.to_string())?)?;
        Ok((inner, Some(default)))
    }

    /// Whether text on the command line or in the environment is the value itself, and not HCL.
    pub fn is_primitive(&self) -> bool {
        matches!(self, Self::String | Self::Number | Self::Bool)
    }

    /// The complaint quotes neither values nor map keys, which may be secret.
    pub fn convert(&self, value: &Value) -> Result<Value, String> {
        let by = |function, value: Value, expected: &str| {
            call(function, vec![Node::Literal(value)]).constant().map_err(|_| format!("expected {expected}"))
        };
        let element = |item: &Self, value| item.convert(value).map_err(|why| format!("an element: {why}"));
        let each = |item: &Self| {
            let items = value.items().ok_or("expected a list")?;
            items.iter().map(|value| element(item, value)).collect::<Result<_, _>>().map(Value::List)
        };
        match self {
            _ if value.is_null() => Ok(Value::Null),
            Self::Any => Ok(value.clone()),
            Self::String => by("tostring", value.clone(), "a string"),
            Self::Number => by("tonumber", value.clone(), "a number"),
            Self::Bool => by("tobool", value.clone(), "true or false"),
            Self::List(item) => by("tolist", each(item)?, "elements of one type"),
            Self::Set(item) => by("toset", each(item)?, "elements of one type"),
            Self::Map(item) => {
                let entries = value.entries().ok_or("expected a map")?.iter();
                let entries = entries.map(|(key, value)| Ok((key.clone(), element(item, value)?)));
                by("tomap", Value::Map(entries.collect::<Result<_, String>>()?), "elements of one type")
            }
            Self::Tuple(types) => {
                let items = value.items().filter(|items| items.len() == types.len());
                let items = items.ok_or_else(|| format!("expected a list of {} elements", types.len()))?;
                types.iter().zip(items).map(|(ty, item)| element(ty, item)).collect::<Result<_, _>>().map(Value::List)
            }
            Self::Object(attributes) => object(attributes, value.entries().ok_or("expected an object")?),
        }
    }
}

fn object(attributes: &BTreeMap<String, (Constraint, Option<Value>)>, given: &Entries) -> Result<Value, String> {
    let converted = attributes.iter().map(|(name, (constraint, default))| {
        let value = match (given.get(name), default) {
            (None | Some(Value::Null), Some(default)) => default.clone(),
            (Some(value), _) => constraint.convert(value).map_err(|why| format!("{name}: {why}"))?,
            (None, None) => return Err(format!("the attribute {name} is required")),
        };
        Ok((name.clone(), value))
    });
    converted.collect::<Result<_, _>>().map(Value::Object)
}
