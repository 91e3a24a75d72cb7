//! Attributes, indexes and splats.

use std::borrow::Cow;

use super::{
    ExpressionError, Result,
    budget::{STEP_BYTES, VALUE_BYTES},
    convert,
    error::{caught, fail, quoted},
    marks::{Influence, is_pending, is_secret, secret_if},
    syntax::{Access, Node},
    types::{self, annotated, annotation, element_type, is_set, type_of},
    walk::{Adopt, Scope},
};
use crate::value::{Entries, Type, Value};

impl Node {
    /// The path that this node reads, for messages, or else the given words.
    pub fn described(&self, otherwise: &str) -> String {
        match self {
            Self::Variable(name) => name.clone(),
            Self::Traversal(root, accesses) => written(root, accesses),
            _ => otherwise.to_owned(),
        }
    }
}

/// A path as the expression spells it, so it shows no computed value.
fn written(root: &Node, accesses: &[Access]) -> String {
    let steps = accesses.iter().map(|access| match access {
        Access::Attribute(name) => format!(".{name}"),
        Access::Index(Node::Literal(index)) => format!("[{index:?}]"),
        Access::Index(index) => format!("[{}]", index.described("...")),
        Access::Splat(_) => "[*]".to_owned(),
    });
    root.described("(...)") + &steps.collect::<String>()
}

/// Some of a traversal's accesses, with what comes before them.
#[derive(Clone, Copy)]
struct Stretch<'a> {
    root: &'a Node,
    accesses: &'a [Access],
    start: usize,
    adopt: Adopt,
    /// Only the type is wanted, which a splat has even if it fails on an element.
    is_for_type: bool,
}

impl Scope<'_> {
    pub fn traversal(&self, root: &Node, accesses: &[Access], is_for_type: bool) -> Result<Value> {
        let whole = Stretch { root, accesses, start: 0, adopt: std::convert::identity, is_for_type };
        match root {
            // An input is not copied for the sake of one of its parts.
            Node::Variable(name) => {
                let (value, adopt) = self.variable(name)?;
                self.follow(value, Stretch { adopt, ..whole })
            }
            _ => self.follow(&self.evaluate(root)?, whole),
        }
    }

    fn follow(&self, mut value: &Value, stretch: Stretch) -> Result<Value> {
        let Stretch { root, accesses, start, adopt, .. } = stretch;
        let mut secret = false;
        for (position, access) in accesses.iter().enumerate().skip(start) {
            self.budget.spend(VALUE_BYTES)?;
            secret |= is_secret(value);
            let found = match access {
                Access::Attribute(name) => attribute(value, name),
                Access::Index(index) => {
                    let index = self.evaluate(index)?;
                    secret |= is_secret(&index);
                    element(value, &index)
                }
                Access::Splat(reach) => {
                    let end = position + 1 + reach;
                    let rest = Stretch { start: end, adopt: std::convert::identity, ..stretch };
                    let each = Stretch { accesses: &accesses[..end], start: position + 1, ..rest };
                    let source = self.budget.admit(adopt(value.clone()))?;
                    return Influence { secret, unknown: false }.on(|| self.follow(&self.splat(&source, each)?, rest));
                }
            };
            value = match found {
                Ok(Cow::Borrowed(found)) => found,
                Ok(Cow::Owned(unknown)) => {
                    let rest = Stretch { start: position + 1, ..stretch };
                    return Influence { secret, unknown: false }.on(|| self.beyond(unknown, rest));
                }
                Err(error) => return Err(self.placed(error.secret_if(secret), written(root, &accesses[..position]))?),
            };
        }
        Ok(secret_if(secret, adopt(value.clone())))
    }

    /// Goes on from an unknown that an access made. One of no type ends the path, so this recurses no deeper than a type.
    fn beyond(&self, unknown: Value, rest: Stretch) -> Result<Value> {
        if annotation(&unknown).is_some() {
            return self.follow(&unknown, rest);
        }
        let indexes = rest.accesses[rest.start..].iter().filter_map(|access| match access {
            Access::Index(index) => Some(self.evaluate(index)),
            _ => None,
        });
        Ok(secret_if(indexes.collect::<Result<Vec<_>>>()?.iter().any(is_secret), unknown))
    }

    /// A failure that `try` catches again and again has to be paid for too.
    fn placed(&self, error: ExpressionError, path: String) -> Result<ExpressionError> {
        self.budget.spend(16 * STEP_BYTES + path.len()).map(|()| error.within(path))
    }

    /// A list or a set gives a list, and anything else a tuple.
    fn splat(&self, value: &Value, each: Stretch) -> Result<Value> {
        if value.is_null() && matches!(annotation(value), Some(Type::List(_) | Type::Set(_) | Type::Tuple(_))) {
            return fail("a null list has no elements for [*]");
        }
        let element = element_type(value).filter(|_| !matches!(annotation(value), Some(Type::Map(_))));
        let type_from = |element: &Type| match caught(self.follow(&annotated(element.clone(), Value::Unknown), each))? {
            Err(_) if each.is_for_type => Ok(Type::Dynamic),
            result => result.map(|it| type_of(&it)),
        };
        let unknown_list = || element.map_or(Ok(Type::Dynamic), |element| type_from(element).map(Type::list));
        let items = if value.is_null() { &[] } else { value.items().unwrap_or(std::slice::from_ref(value)) };
        Influence { secret: is_secret(value), unknown: false }.on(|| {
            if is_pending(value) {
                return Ok(annotated(unknown_list()?, Value::Unknown));
            }
            let results = items.iter().map(|item| self.budget.admit(self.follow(item, each)?));
            let results: Vec<Value> = match caught(results.collect())? {
                Err(_) if each.is_for_type && element.is_some() => {
                    return Ok(annotated(unknown_list()?, Value::Unknown));
                }
                Err(_) if each.is_for_type => {
                    let types = items.iter().map(|item| type_from(&type_of(item))).collect::<Result<_>>()?;
                    return Ok(annotated(Type::Tuple(types), Value::Unknown));
                }
                results => results?,
            };
            let ty = match (element, results.first()) {
                (None, _) => None,
                (Some(element), None) => Some(type_from(element)?),
                // The blocks of a view may differ in type.
                (Some(_), Some(first)) => Some(type_of(first)).filter(|ty| results.iter().all(|it| type_of(it) == *ty)),
            };
            Ok(match ty {
                Some(ty) => types::list(ty, results),
                None => Value::List(results),
            })
        })
    }
}

fn unknown(ty: Option<&Type>) -> Cow<'static, Value> {
    Cow::Owned(annotated(ty.cloned().unwrap_or(Type::Dynamic), Value::Unknown))
}

fn attribute<'a>(value: &'a Value, name: &str) -> Result<Cow<'a, Value>> {
    let missing = || ExpressionError::new(format!("no attribute named {name}"));
    match (value.bare(), annotation(value)) {
        (Value::Unknown, None | Some(Type::Dynamic)) => Ok(unknown(None)),
        // No name is suggested, because a type may have its names from a secret and has no mark.
        (Value::Unknown, Some(Type::Object(parts))) if !parts.contains_key(name) => Err(missing()),
        (Value::Unknown, Some(ty @ (Type::Object(_) | Type::Map(_)))) => Ok(unknown(ty.attribute(name))),
        (Value::Unknown, Some(ty)) => fail(format!("{ty} has no attribute {name}")),
        (Value::Map(entries) | Value::Object(entries), _) => {
            entries.get(name).map(Cow::Borrowed).ok_or_else(|| missing().suggesting(name, entries.keys()))
        }
        (Value::List(_), _) if !is_set(value) => {
            fail(format!("a list has no attribute {name}; use [0].{name} or [*].{name}"))
        }
        _ => fail(format!("{} has no attribute {name}", convert::kind(value))),
    }
}

fn element<'a>(value: &'a Value, index: &Value) -> Result<Cow<'a, Value>> {
    let key = || convert::text(index).map_err(|error| error.within("the key"));
    match (value.bare(), annotation(value)) {
        _ if is_set(value) => fail("a set has no indexes; use tolist(...), one(...) or a for expression"),
        (Value::Unknown, Some(Type::Tuple(types))) if !index.is_unknown() => Ok(unknown(Some(item(types, index)?))),
        (Value::Unknown, Some(Type::Object(parts))) if !index.is_unknown() => {
            parts.get(&key()?).map(|ty| unknown(Some(ty))).ok_or_else(|| ExpressionError::new("no such key"))
        }
        (Value::Unknown, Some(ty)) if ty.is_primitive() => fail(format!("{ty} has no elements")),
        (Value::Unknown, _) => Ok(unknown(element_type(value))),
        (Value::List(_) | Value::Map(_) | Value::Object(_), _) if index.is_unknown() => {
            Ok(unknown(element_type(value)))
        }
        (Value::Map(entries) | Value::Object(entries), _) => entry(entries, &key()?).map(Cow::Borrowed),
        (Value::List(items), _) => item(items, index).map(Cow::Borrowed),
        _ => fail(format!("{} has no elements", convert::kind(value))),
    }
}

fn item<'a, T>(items: &'a [T], index: &Value) -> Result<&'a T> {
    let index = convert::integer(index).map_err(|error| error.within("the index"))?;
    usize::try_from(index).ok().and_then(|index| items.get(index)).ok_or_else(|| {
        let detailed = format!("no element {index} in a list of {}", items.len());
        ExpressionError::new("the index is out of range").detailed(detailed)
    })
}

pub fn entry<'a>(entries: &'a Entries, key: &str) -> Result<&'a Value> {
    entries.get(key).ok_or_else(|| {
        ExpressionError::new("no such key").detailed(format!("no key {}", quoted(key))).suggesting(key, entries.keys())
    })
}
