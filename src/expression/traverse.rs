//! Attributes, indexes and splats.

use super::{
    ExpressionError, Result,
    budget::{STEP_BYTES, VALUE_BYTES},
    convert,
    error::{fail, quoted},
    marks::{Influence, is_secret, secret_if},
    syntax::{Access, Node},
    walk::Scope,
};
use crate::value::{Entries, Value};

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
}

impl Scope<'_> {
    pub fn traversal(&self, root: &Node, accesses: &[Access]) -> Result<Value> {
        let whole = Stretch { root, accesses, start: 0 };
        match root {
            // An input is not copied for the sake of one of its parts.
            Node::Variable(name) => self.follow(self.variable(name)?, whole),
            _ => self.follow(&self.evaluate(root)?, whole),
        }
    }

    fn follow(&self, mut value: &Value, stretch: Stretch) -> Result<Value> {
        let Stretch { root, accesses, start } = stretch;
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
                    let each = Stretch { root, accesses: &accesses[..end], start: position + 1 };
                    let rest = Stretch { start: end, ..stretch };
                    return Influence { secret, unknown: false }.on(|| self.follow(&self.splat(value, each)?, rest));
                }
            };
            value = match found {
                Ok(found) => found,
                Err(error) => return Err(self.placed(error.secret_if(secret), written(root, &accesses[..position]))?),
            };
        }
        Ok(secret_if(secret, value.clone()))
    }

    /// A failure that `try` catches again and again has to be paid for too.
    fn placed(&self, error: ExpressionError, path: String) -> Result<ExpressionError> {
        self.budget.spend(16 * STEP_BYTES + path.len()).map(|()| error.within(path))
    }

    fn splat(&self, value: &Value, each: Stretch) -> Result<Value> {
        let items = if value.is_null() { &[] } else { value.items().unwrap_or(std::slice::from_ref(value)) };
        Influence::of_outlines([value]).on(|| {
            let results = items.iter().map(|item| self.budget.admit(self.follow(item, each)?));
            results.collect::<Result<_>>().map(Value::List)
        })
    }
}

fn attribute<'a>(value: &'a Value, name: &str) -> Result<&'a Value> {
    match value.bare() {
        Value::Unknown => Ok(&Value::Unknown),
        Value::Map(entries) | Value::Object(entries) => entries
            .get(name)
            .ok_or_else(|| ExpressionError::new(format!("no attribute named {name}")).suggesting(name, entries.keys())),
        Value::List(_) => fail(format!("a list has no attribute {name}; use [0].{name} or [*].{name}")),
        other => fail(format!("{} has no attribute {name}", convert::kind(other))),
    }
}

fn element<'a>(value: &'a Value, index: &Value) -> Result<&'a Value> {
    match value.bare() {
        Value::Unknown => Ok(&Value::Unknown),
        Value::List(_) | Value::Map(_) | Value::Object(_) if index.is_unknown() => Ok(&Value::Unknown),
        Value::Map(entries) | Value::Object(entries) => {
            entry(entries, &convert::text(index).map_err(|error| error.within("the key"))?)
        }
        Value::List(items) => {
            let index = convert::integer(index).map_err(|error| error.within("the index"))?;
            usize::try_from(index).ok().and_then(|index| items.get(index)).ok_or_else(|| {
                let detailed = format!("no element {index} in a list of {}", items.len());
                ExpressionError::new("the index is out of range").detailed(detailed)
            })
        }
        Value::Set(_) => fail("a set has no indexes; use tolist(...), one(...) or a for expression"),
        other => fail(format!("{} has no elements", convert::kind(other))),
    }
}

pub fn entry<'a>(entries: &'a Entries, key: &str) -> Result<&'a Value> {
    entries.get(key).ok_or_else(|| {
        ExpressionError::new("no such key").detailed(format!("no key {}", quoted(key))).suggesting(key, entries.keys())
    })
}
