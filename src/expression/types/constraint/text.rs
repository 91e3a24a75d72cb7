//! Reading and writing a constraint as HCL.

use std::fmt;

use hcl::edit::{
    Ident,
    expr::{Expression, ObjectKey},
};

use super::Constraint;
use crate::{
    expression::{syntax::Reader, types::annotation},
    value::Value,
};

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
                let attributes = entries.iter().map(|(key, value)| {
                    let name = attribute_name(key).ok_or("the attributes of an object type are bare names")?;
                    Ok((name, Self::attribute(value.expr(), source)?))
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
}

/// Quotes are taken only where a name needs them, as one in the type of a value may.
fn attribute_name(key: &ObjectKey) -> Option<String> {
    match key {
        ObjectKey::Ident(name) => Some(name.as_str().to_owned()),
        ObjectKey::Expression(Expression::Null(_)) => Some("null".to_owned()),
        ObjectKey::Expression(Expression::Bool(flag)) => Some(flag.value().to_string()),
        ObjectKey::Expression(key) => key.as_str().filter(|name| needs_quotes(name)).map(str::to_owned),
    }
}

fn needs_quotes(name: &str) -> bool {
    name == "for" || Ident::try_new(name).is_err()
}

impl fmt::Display for Constraint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Any => f.write_str("any"),
            Self::String => f.write_str("string"),
            Self::Number => f.write_str("number"),
            Self::Bool => f.write_str("bool"),
            Self::List(item) => write!(f, "list({item})"),
            Self::Set(item) => write!(f, "set({item})"),
            Self::Map(item) => write!(f, "map({item})"),
            Self::Tuple(items) => write!(f, "tuple([{}])", joined(items.iter().map(Self::to_string))),
            Self::Object(parts) => {
                let attributes = parts.iter().map(|(name, (it, default))| {
                    let name = if needs_quotes(name) { quoted(name) } else { name.clone() };
                    match default {
                        None => format!("{name} = {it}"),
                        Some(default) if default.is_null() => format!("{name} = optional({it})"),
                        Some(default) => {
                            format!("{name} = optional({it}, {})", literal(default, it.ty().has_dynamic()))
                        }
                    }
                });
                write!(f, "object({{{}}})", joined(attributes))
            }
        }
    }
}

fn joined(parts: impl Iterator<Item = String>) -> String {
    parts.collect::<Vec<_>>().join(", ")
}

/// `with_types` is for a default whose constraint would not bring its types back.
fn literal(value: &Value, with_types: bool) -> String {
    let ty = annotation(value).filter(|_| with_types);
    let inner = |item| literal(item, with_types && ty.is_none());
    let text = match value.bare() {
        Value::String(text) => quoted(text),
        Value::List(items) | Value::Set(items) => format!("[{}]", joined(items.iter().map(inner))),
        Value::Map(entries) | Value::Object(entries) => {
            format!("{{{}}}", joined(entries.iter().map(|(key, item)| format!("{} = {}", quoted(key), inner(item)))))
        }
        other => other.to_text().unwrap_or_else(|| "null".to_owned()),
    };
    match ty {
        Some(ty) => format!("convert({text}, {})", Constraint::from(ty)),
        None => text,
    }
}

fn quoted(text: &str) -> String {
    let escaped = text.char_indices().map(|(at, c)| match c {
        '"' | '\\' => format!("\\{c}"),
        _ if c.is_control() || c == '{' && text[..at].ends_with(['$', '%']) => format!("\\u{:04x}", u32::from(c)),
        _ => c.to_string(),
    });
    format!("\"{}\"", escaped.collect::<String>())
}
