//! The cty type system and its JSON spelling.

use std::{collections::BTreeMap, fmt};

use serde_json::{Value as Json, json};

use super::{CodecError, Value};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Type {
    String,
    Number,
    Bool,
    Dynamic,
    List(Box<Type>),
    Set(Box<Type>),
    Map(Box<Type>),
    Tuple(Vec<Type>),
    Object(BTreeMap<String, Type>),
    /// Held as the inner type but sent as `dynamic`: a list or map block with a dynamic attribute inside.
    SentAsDynamic(Box<Type>),
}

impl Type {
    pub fn parse(text: &[u8]) -> Result<Self, CodecError> {
        let json = serde_json::from_slice(text).ok();
        json.as_ref().and_then(Self::from_json).ok_or_else(|| CodecError::new("not a cty type"))
    }

    fn from_json(json: &Json) -> Option<Self> {
        if let Some(name) = json.as_str() {
            return match name {
                "string" => Some(Self::String),
                "number" => Some(Self::Number),
                "bool" => Some(Self::Bool),
                "dynamic" => Some(Self::Dynamic),
                _ => None,
            };
        }
        let inner = json.get(1)?;
        match json.get(0)?.as_str()? {
            "list" => Some(Self::List(Box::new(Self::from_json(inner)?))),
            "set" => Some(Self::Set(Box::new(Self::from_json(inner)?))),
            "map" => Some(Self::Map(Box::new(Self::from_json(inner)?))),
            "tuple" => inner.as_array()?.iter().map(Self::from_json).collect::<Option<_>>().map(Self::Tuple),
            "object" => {
                let attributes = inner.as_object()?.iter().map(|(name, ty)| Some((name.clone(), Self::from_json(ty)?)));
                attributes.collect::<Option<_>>().map(Self::Object)
            }
            _ => None,
        }
    }

    pub fn to_json(&self) -> Json {
        match self {
            Self::String => json!("string"),
            Self::Number => json!("number"),
            Self::Bool => json!("bool"),
            Self::Dynamic | Self::SentAsDynamic(_) => json!("dynamic"),
            Self::List(item) => json!(["list", item.to_json()]),
            Self::Set(item) => json!(["set", item.to_json()]),
            Self::Map(item) => json!(["map", item.to_json()]),
            Self::Tuple(items) => json!(["tuple", items.iter().map(Self::to_json).collect::<Json>()]),
            Self::Object(attributes) => {
                json!(["object", attributes.iter().map(|(name, ty)| (name, ty.to_json())).collect::<Json>()])
            }
        }
    }

    pub fn list(element: Self) -> Self {
        Self::List(Box::new(element))
    }

    pub fn set(element: Self) -> Self {
        Self::Set(Box::new(element))
    }

    pub fn map(element: Self) -> Self {
        Self::Map(Box::new(element))
    }

    pub fn is_primitive(&self) -> bool {
        matches!(self, Self::String | Self::Number | Self::Bool)
    }

    /// That of a list, a set or a map.
    pub fn element(&self) -> Option<&Self> {
        match self {
            Self::List(item) | Self::Set(item) | Self::Map(item) => Some(item),
            _ => None,
        }
    }

    /// The type of what an object or a map has under that name.
    pub fn attribute(&self, name: &str) -> Option<&Self> {
        match self {
            Self::Object(attributes) => attributes.get(name),
            Self::Map(item) => Some(item),
            _ => None,
        }
    }

    /// The types directly inside this one.
    pub fn parts(&self) -> Vec<&Self> {
        match self {
            Self::Tuple(items) => items.iter().collect(),
            Self::Object(attributes) => attributes.values().collect(),
            other => other.element().into_iter().collect(),
        }
    }

    pub fn map_parts(&self, change: impl Fn(&Self) -> Self) -> Self {
        match self {
            Self::List(item) => Self::list(change(item)),
            Self::Set(item) => Self::set(change(item)),
            Self::Map(item) => Self::map(change(item)),
            Self::Tuple(items) => Self::Tuple(items.iter().map(change).collect()),
            Self::Object(parts) => Self::Object(parts.iter().map(|(name, ty)| (name.clone(), change(ty))).collect()),
            other => other.clone(),
        }
    }

    pub fn has_dynamic(&self) -> bool {
        match self {
            Self::Dynamic | Self::SentAsDynamic(_) => true,
            Self::List(item) | Self::Set(item) | Self::Map(item) => item.has_dynamic(),
            Self::Tuple(items) => items.iter().any(Self::has_dynamic),
            Self::Object(attributes) => attributes.values().any(Self::has_dynamic),
            Self::String | Self::Number | Self::Bool => false,
        }
    }

    /// Gives a value that was read with its own concrete type the form that `self` describes.
    pub(super) fn adopt(&self, actual: &Type, value: Value) -> Value {
        match (self, actual, value) {
            (_, Self::Dynamic, value) => value,
            (Self::Dynamic, _, value) => Value::Dynamic(Box::new((actual.clone(), value))),
            (Self::SentAsDynamic(held), _, value) => held.adopt(actual, value),
            (Self::List(held), Self::Tuple(types), Value::List(items)) => {
                Value::List(types.iter().zip(items).map(|(ty, item)| held.adopt(ty, item)).collect())
            }
            (Self::Set(held), Self::Tuple(types), Value::List(items)) => {
                Value::set(types.iter().zip(items).map(|(ty, item)| held.adopt(ty, item)).collect())
            }
            (Self::Tuple(held), Self::Tuple(types), Value::List(items)) if held.len() == types.len() => {
                Value::List(held.iter().zip(types).zip(items).map(|((held, ty), item)| held.adopt(ty, item)).collect())
            }
            (Self::List(held), Self::List(ty), value)
            | (Self::Set(held), Self::Set(ty), value)
            | (Self::Map(held), Self::Map(ty), value) => value.map_children(|item| held.adopt(ty, item)),
            (Self::Map(held), Self::Object(types), Value::Object(entries)) => {
                Value::Map(types.values().zip(entries).map(|(ty, (key, item))| (key, held.adopt(ty, item))).collect())
            }
            (Self::Object(held), Self::Object(types), Value::Object(entries)) => {
                let adopted = types.values().zip(entries).map(|(ty, (name, item))| {
                    let item = held.get(&name).unwrap_or(ty).adopt(ty, item);
                    (name, item)
                });
                Value::Object(adopted.collect())
            }
            (_, _, value) => value,
        }
    }
}

impl Value {
    /// Prepares a value for a `dynamic` position. As in HCL, lists become tuples and maps objects.
    pub fn into_dynamic(self) -> Value {
        match self.infer() {
            (Type::Dynamic, untyped) => untyped,
            typed => Value::Dynamic(Box::new(typed)),
        }
    }

    pub(super) fn infer(self) -> (Type, Value) {
        match self {
            Self::Null | Self::Unknown => (Type::Dynamic, self),
            Self::Bool(_) => (Type::Bool, self),
            Self::Number(_) => (Type::Number, self),
            Self::String(_) => (Type::String, self),
            Self::Dynamic(typed) => *typed,
            Self::Secret(inner) => inner.infer(),
            Self::List(items) | Self::Set(items) => {
                let (types, items) = items.into_iter().map(Self::infer).unzip();
                (Type::Tuple(types), Self::List(items))
            }
            Self::Map(entries) | Self::Object(entries) => {
                let inferred = entries.into_iter().map(|(name, item)| {
                    let (ty, item) = item.infer();
                    ((name.clone(), ty), (name, item))
                });
                let (types, entries) = inferred.unzip();
                (Type::Object(types), Self::Object(entries))
            }
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::String => "a string",
            Self::Number => "a number",
            Self::Bool => "true or false",
            Self::Dynamic | Self::SentAsDynamic(_) => "a value with its type",
            Self::List(_) | Self::Set(_) | Self::Tuple(_) => "a list",
            Self::Map(_) => "a map",
            Self::Object(_) => "an object",
        })
    }
}
