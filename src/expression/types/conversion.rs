//! Converting a value to a type, by cty's rules. Marks and unknowns stay where they are.

use super::{
    annotated, convertible, element_type, is_set, normal, ordered, resolved, retyped, type_of, unify,
    unify::unify_over_gaps,
};
use crate::{
    expression::{
        ExpressionError, Result,
        budget::type_weight,
        convert::{self, mismatch},
        error::{caught, fail, no_common_type},
        marks::{is_pending, secret_if},
    },
    value::{Type, Value},
};

/// Each null and each collection carries its type, so a small value can grow by its size times that of the type.
const MAX_ANNOTATION_BYTES: usize = 64 << 20;

/// The error names attributes of `to`, and no key of the value.
pub fn convert(value: Value, to: &Type) -> Result<Value> {
    Converter::default().value(normal(value), to)
}

/// The values in the type that they have in common, where a null or an unknown of no type fits any.
pub fn alike(items: Vec<Value>) -> Result<(Type, Vec<Value>)> {
    Converter::default().over_gaps(items)
}

#[derive(Default)]
struct Converter {
    annotation_bytes: usize,
}

/// Whether a type is open only because it is not known here: see [`super::from_view`].
fn has_gap(items: &[Value]) -> bool {
    let is_gap = |value: &Value| match value {
        Value::Dynamic(typed) => typed.0 == Type::Dynamic,
        other => matches!(other, Value::Unknown),
    };
    items.iter().any(|item| item.any(&is_gap))
}

/// The one type of those that have any.
fn shared_type(items: &[Value]) -> Option<Type> {
    let mut types = items.iter().map(type_of).filter(|ty| *ty != Type::Dynamic);
    let first = types.next().unwrap_or(Type::Dynamic);
    types.all(|ty| ty == first).then_some(first)
}

impl Converter {
    fn paid(&mut self, ty: Type) -> Result<Type> {
        self.annotation_bytes += type_weight(&ty, 0)?;
        if self.annotation_bytes > MAX_ANNOTATION_BYTES {
            return Err(ExpressionError::limit("a conversion passes the limit on the size of types".into()));
        }
        Ok(ty)
    }

    fn value(&mut self, value: Value, to: &Type) -> Result<Value> {
        match (value, to) {
            (value, Type::Dynamic | Type::SentAsDynamic(_)) => Ok(value),
            (Value::Secret(inner), _) => {
                self.value(*inner, to).map(|value| secret_if(true, value)).map_err(|error| error.secret_if(true))
            }
            (Value::Dynamic(typed), _) if typed.0 == *to => Ok(Value::Dynamic(typed)),
            (value, _) if value.is_null() || value.is_unknown() => match type_of(&value) {
                from if convertible(&from, to) => Ok(retyped(value, self.paid(resolved(&from, to))?)),
                from => fail(format!("expected {to}, found a value whose type is that of {from}")),
            },
            (value @ Value::String(_), Type::String) => Ok(value),
            (value, Type::String) => convert::text(&value).map(Value::String),
            (value, Type::Number) => convert::from_decimal(convert::decimal(&value)?),
            (value, Type::Bool) => convert::boolean(&value).map(Value::Bool),
            (value, Type::List(_)) if is_pending(&value) => {
                self.value(annotated(type_of(&value), Value::Unknown), to).map(|it| secret_if(value.has_secret(), it))
            }
            (value, Type::List(element) | Type::Set(element) | Type::Map(element)) => {
                self.collection(value, to, element)
            }
            (Value::List(items), Type::Tuple(types)) if items.len() == types.len() => {
                let items = items.into_iter().zip(types).map(|(item, ty)| self.element(item, ty));
                items.collect::<Result<_>>().map(Value::List)
            }
            (_, Type::Tuple(types)) => fail(format!("expected a tuple of {} elements", types.len())),
            (mut value, Type::Object(types)) => {
                let Some(entries) = value.entries_mut() else { return Err(mismatch("an object", &value)) };
                let attributes = types.iter().map(|(name, ty)| match entries.remove(name) {
                    Some(item) => Ok((name.clone(), self.value(item, ty).map_err(|error| error.within(name))?)),
                    None => fail(format!("the attribute {name} is required")),
                });
                attributes.collect::<Result<_>>().map(Value::Object)
            }
        }
    }

    fn element(&mut self, item: Value, to: &Type) -> Result<Value> {
        self.value(item, to).map_err(|error| error.within("an element"))
    }

    fn collection(&mut self, value: Value, to: &Type, element: &Type) -> Result<Value> {
        let is_map = matches!(to, Type::Map(_));
        if if is_map { value.entries().is_none() } else { value.items().is_none() } {
            return Err(mismatch(&to.to_string(), &value));
        }
        // The size and order of a new set tell of its secrets.
        let is_secret = matches!(to, Type::Set(_)) && !is_set(&value) && value.has_secret();
        let own = element_type(&value).cloned();
        let (keys, items): (Vec<String>, Vec<Value>) = match value.into_bare() {
            Value::Object(entries) => entries.into_iter().unzip(),
            Value::List(items) => (Vec::new(), items),
            _ => Default::default(),
        };
        let (element, items) = match own {
            Some(own) if *element == Type::Dynamic => (own, items),
            Some(own) if items.is_empty() && !convertible(&own, element) => {
                return fail(format!("an element: expected {element}, found the type of {own}"));
            }
            _ if items.is_empty() || !element.has_dynamic() => {
                (element.clone(), items.into_iter().map(|item| self.element(item, element)).collect::<Result<_>>()?)
            }
            _ => self.of_open_type(items, to, element)?,
        };
        let element = self.paid(element)?;
        Ok(match to {
            Type::Map(_) => super::map(element, keys.into_iter().zip(items).collect()),
            Type::Set(_) => secret_if(is_secret, annotated(Type::set(element), Value::List(ordered(items)))),
            _ => super::list(element, items),
        })
    }

    /// Converts the items of a collection whose type leaves part of theirs open, and finds the rest from them.
    fn of_open_type(&mut self, items: Vec<Value>, to: &Type, element: &Type) -> Result<(Type, Vec<Value>)> {
        let mut items: Vec<Value> = items.into_iter().map(|item| self.element(item, element)).collect::<Result<_>>()?;
        if has_gap(&items) {
            return self.over_gaps(items);
        }
        let rounds = usize::from(*element == Type::Dynamic) + usize::from(!matches!(to, Type::Set(_)));
        for _ in 0..rounds {
            let types: Vec<Type> = items.iter().map(type_of).collect();
            if types.iter().all(|ty| *ty == types[0]) {
                break;
            }
            let is_refused = |common: &Type| *common == Type::Dynamic && !matches!(to, Type::Map(_));
            let common = unify(&types).filter(|common| !is_refused(common)).ok_or_else(no_common_type)?;
            items = self.all_as(items, &common)?;
        }
        self.settled(items)
    }

    fn over_gaps(&mut self, items: Vec<Value>) -> Result<(Type, Vec<Value>)> {
        if items.is_empty() {
            return Ok((Type::Dynamic, items));
        }
        let common = unify_over_gaps(&Vec::from_iter(items.iter().map(type_of))).ok_or_else(no_common_type)?;
        let items = self.all_as(items, &common)?;
        self.settled(items)
    }

    fn settled(&mut self, items: Vec<Value>) -> Result<(Type, Vec<Value>)> {
        let shared = shared_type(&items).ok_or_else(no_common_type)?;
        let typed =
            |item: Value| if item.is_null() || item.is_unknown() { self.value(item, &shared) } else { Ok(item) };
        let items = items.into_iter().map(typed).collect::<Result<_>>()?;
        Ok((shared, items))
    }

    /// The names in `common` come from values that may be secret, so the error has none.
    fn all_as(&mut self, items: Vec<Value>, common: &Type) -> Result<Vec<Value>> {
        let converted = caught(items.into_iter().map(|item| self.value(item, common)).collect())?;
        converted.map_err(|error| no_common_type().secret_if(error.secret))
    }
}
