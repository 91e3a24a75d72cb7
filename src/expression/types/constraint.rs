//! Types as HCL writes them, whose objects may have optional attributes, and the conversion of values to them.

mod text;

use std::collections::BTreeMap;

use super::{annotated, annotation, convert, normal, retyped, type_of};
use crate::{
    expression::{
        Result,
        budget::{Budget, weight},
        marks::{is_pending, secret_if},
    },
    value::{Type, Value},
};

#[derive(Clone, Debug)]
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

impl From<&Type> for Constraint {
    fn from(ty: &Type) -> Self {
        match ty {
            Type::Dynamic | Type::SentAsDynamic(_) => Self::Any,
            Type::String => Self::String,
            Type::Number => Self::Number,
            Type::Bool => Self::Bool,
            Type::List(item) => Self::List(Box::new((&**item).into())),
            Type::Set(item) => Self::Set(Box::new((&**item).into())),
            Type::Map(item) => Self::Map(Box::new((&**item).into())),
            Type::Tuple(items) => Self::Tuple(items.iter().map(Self::from).collect()),
            Type::Object(parts) => {
                Self::Object(parts.iter().map(|(name, ty)| (name.clone(), (ty.into(), None))).collect())
            }
        }
    }
}

impl Constraint {
    pub fn ty(&self) -> Type {
        match self {
            Self::Any => Type::Dynamic,
            Self::String => Type::String,
            Self::Number => Type::Number,
            Self::Bool => Type::Bool,
            Self::List(item) => Type::list(item.ty()),
            Self::Set(item) => Type::set(item.ty()),
            Self::Map(item) => Type::map(item.ty()),
            Self::Tuple(items) => Type::Tuple(items.iter().map(Self::ty).collect()),
            Self::Object(parts) => Type::Object(parts.iter().map(|(name, (it, _))| (name.clone(), it.ty())).collect()),
        }
    }

    /// Whether text on the command line or in the environment is the value itself, and not HCL.
    pub fn is_primitive(&self) -> bool {
        matches!(self, Self::String | Self::Number | Self::Bool)
    }

    /// As Terraform converts a variable. The complaint quotes neither values nor map keys, which may be secret.
    pub fn convert(&self, value: &Value) -> Result<Value, String> {
        self.apply(value.clone(), &Budget::generous()).map_err(|error| error.secret_if(true).to_string())
    }

    pub(in crate::expression) fn apply(&self, value: Value, budget: &Budget) -> Result<Value> {
        convert(self.completed(normal(value), budget)?, &self.ty())
    }

    fn has_optional(&self) -> bool {
        match self {
            Self::List(item) | Self::Set(item) | Self::Map(item) => item.has_optional(),
            Self::Tuple(items) => items.iter().any(Self::has_optional),
            Self::Object(parts) => parts.values().any(|(it, default)| default.is_some() || it.has_optional()),
            _ => false,
        }
    }

    /// The value with the defaults of the optional attributes that it lacks or has as null.
    fn completed(&self, value: Value, budget: &Budget) -> Result<Value> {
        if !self.has_optional() {
            return Ok(value);
        }
        if let Value::Secret(inner) = value {
            return self.completed(*inner, budget).map(|value| secret_if(true, value));
        }
        let is_object = matches!(self, Self::Object(_));
        let is_empty = value.items().is_some_and(<[_]>::is_empty) || value.entries().is_some_and(BTreeMap::is_empty);
        if value.is_null() || value.is_unknown() || is_empty && !is_object && annotation(&value).is_some() {
            let ty = self.completed_type(&type_of(&value));
            return Ok(retyped(value, ty));
        }
        if matches!(self, Self::List(_)) && is_pending(&value) {
            return Ok(secret_if(value.has_secret(), annotated(self.ty(), Value::Unknown)));
        }
        Ok(match (self, value.into_bare()) {
            (Self::List(it) | Self::Set(it), Value::List(items)) => {
                Value::List(items.into_iter().map(|item| it.completed(item, budget)).collect::<Result<_>>()?)
            }
            (Self::Tuple(types), Value::List(items)) if types.len() == items.len() => Value::List(
                types.iter().zip(items).map(|(it, item)| it.completed(item, budget)).collect::<Result<_>>()?,
            ),
            (Self::Map(it), Value::Object(entries)) => {
                let entries = entries.into_iter().map(|(key, item)| Ok((key, it.completed(item, budget)?)));
                Value::Object(entries.collect::<Result<_>>()?)
            }
            (Self::Object(parts), Value::Object(mut entries)) => {
                for (name, (constraint, default)) in parts {
                    let item = match (entries.remove(name), default) {
                        (Some(given), _) if !given.is_null() || default.as_ref().is_none_or(Value::is_null) => {
                            constraint.completed(given, budget)?
                        }
                        (given, Some(default)) => {
                            budget.spend(weight(default, 0)?)?;
                            secret_if(given.is_some_and(|null| null.has_secret()), default.clone())
                        }
                        (_, None) => continue,
                    };
                    entries.insert(name.clone(), item);
                }
                Value::Object(entries)
            }
            (_, other) => other,
        })
    }

    /// The same for the type of a value that has no parts to complete.
    fn completed_type(&self, ty: &Type) -> Type {
        match (self, ty) {
            (Self::List(it) | Self::Set(it) | Self::Map(it), _) => ty.map_parts(|part| it.completed_type(part)),
            (Self::Tuple(these), Type::Tuple(types)) if these.len() == types.len() => {
                Type::Tuple(these.iter().zip(types).map(|(it, ty)| it.completed_type(ty)).collect())
            }
            (Self::Object(parts), Type::Object(_) | Type::Map(_)) => {
                let attributes = parts.iter().filter_map(|(name, (it, default))| {
                    let own = ty.attribute(name).filter(|_| default.is_none() || ty.element().is_none());
                    let ty = own.map(|ty| it.completed_type(ty)).or_else(|| default.as_ref().map(|_| it.ty()));
                    Some((name.clone(), ty?))
                });
                Type::Object(attributes.collect())
            }
            _ => ty.clone(),
        }
    }
}
