//! Terraform's (cty) types and values, their two encodings, and paths into them.
//!
//! One [`Value`] type serves two spellings. A *wire* value has the provider's attribute names and
//! matches a [`Type`] exactly. A *view* has the manifest's field names and marks its secrets.

pub mod json;
mod marks;
pub mod msgpack;
mod number;
mod order;
mod path;
#[cfg(test)]
mod properties;
mod types;
mod untyped;

use std::collections::BTreeMap;

pub use number::Number;
pub use path::{Path, Step};
pub use types::Type;

/// The deepest nesting that a value or a type may have.
pub const MAX_DEPTH: usize = 100;

pub type Entries = BTreeMap<String, Value>;

/// Equality and order ignore secret marks, and treat maps and objects alike.
#[derive(Clone, Default)]
pub enum Value {
    #[default]
    Null,
    /// Known only after apply.
    Unknown,
    Bool(bool),
    Number(Number),
    String(String),
    /// A list or a tuple.
    List(Vec<Value>),
    /// Sorted and free of duplicates: build it with [`Value::set`].
    Set(Vec<Value>),
    Map(Entries),
    Object(Entries),
    /// A value in a `dynamic` position, with its concrete type. The evaluator also says its types with this.
    Dynamic(Box<(Type, Value)>),
    /// Never to be shown. Views only.
    Secret(Box<Value>),
}

/// A value that does not fit its type. It never quotes the value.
#[derive(Debug, thiserror::Error)]
#[error("{}{problem}", if path.is_empty() { String::new() } else { format!("{path}: ") })]
pub struct CodecError {
    pub path: Path,
    pub problem: String,
}

impl CodecError {
    fn new(problem: impl ToString) -> Self {
        Self { path: Path::default(), problem: problem.to_string() }
    }

    fn mismatch(expected: &Type) -> Self {
        Self::new(format!("expected {expected}"))
    }

    fn under(mut self, step: Step) -> Self {
        self.path.0.insert(0, step);
        self
    }
}

impl Value {
    /// Elements that hold an unknown never collapse, because they may turn out to differ.
    pub fn set(mut items: Vec<Value>) -> Self {
        items.sort();
        items.dedup_by(|later, kept| {
            let same = later == kept && kept.is_known();
            if same && later.has_secret() {
                *kept = std::mem::take(kept).secret();
            }
            same
        });
        Self::Set(items)
    }

    /// Marks the value as secret. A null has nothing to hide.
    pub fn secret(self) -> Self {
        match self {
            Self::Secret(_) => self,
            _ if self.is_null() => self,
            other => Self::Secret(Box::new(other)),
        }
    }

    /// The value under any secret mark or dynamic type.
    pub fn bare(&self) -> &Value {
        match self {
            Self::Secret(inner) => inner.bare(),
            Self::Dynamic(typed) => typed.1.bare(),
            other => other,
        }
    }

    pub fn into_bare(self) -> Value {
        match self {
            Self::Secret(inner) => inner.into_bare(),
            Self::Dynamic(typed) => typed.1.into_bare(),
            other => other,
        }
    }

    fn bare_mut(&mut self) -> &mut Value {
        match self {
            Self::Secret(inner) => inner.bare_mut(),
            Self::Dynamic(typed) => typed.1.bare_mut(),
            other => other,
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.bare(), Self::Null)
    }

    pub fn is_unknown(&self) -> bool {
        matches!(self.bare(), Self::Unknown)
    }

    /// Whether no unknown is left at any depth.
    pub fn is_known(&self) -> bool {
        !self.any(&|value| matches!(value, Self::Unknown))
    }

    /// Null, or what the plugin SDK cannot tell from null: false, zero, or empty.
    pub fn is_blank(&self) -> bool {
        match self.bare() {
            Self::Null | Self::Bool(false) => true,
            Self::Number(number) => number.as_i64() == Some(0),
            Self::String(text) => text.is_empty(),
            other => other.items().is_some_and(<[_]>::is_empty) || other.entries().is_some_and(Entries::is_empty),
        }
    }

    pub fn has_secret(&self) -> bool {
        self.any(&|value| matches!(value, Self::Secret(_)))
    }

    /// Whether this value, or any inside it, passes the test.
    pub fn any(&self, test: &impl Fn(&Value) -> bool) -> bool {
        test(self)
            || match self {
                Self::Secret(inner) => inner.any(test),
                Self::Dynamic(typed) => typed.1.any(test),
                Self::List(items) | Self::Set(items) => items.iter().any(|item| item.any(test)),
                Self::Map(entries) | Self::Object(entries) => entries.values().any(|item| item.any(test)),
                _ => false,
            }
    }

    pub fn as_str(&self) -> Option<&str> {
        match self.bare() {
            Self::String(text) => Some(text),
            _ => None,
        }
    }

    /// A string, number or bool as Terraform would convert it to a string.
    pub fn to_text(&self) -> Option<String> {
        match self.bare() {
            Self::String(text) => Some(text.clone()),
            Self::Number(number) => Some(number.to_string()),
            Self::Bool(flag) => Some(flag.to_string()),
            _ => None,
        }
    }

    pub fn items(&self) -> Option<&[Value]> {
        match self.bare() {
            Self::List(items) | Self::Set(items) => Some(items),
            _ => None,
        }
    }

    pub fn entries(&self) -> Option<&Entries> {
        match self.bare() {
            Self::Map(entries) | Self::Object(entries) => Some(entries),
            _ => None,
        }
    }

    pub fn entries_mut(&mut self) -> Option<&mut Entries> {
        match self.bare_mut() {
            Self::Map(entries) | Self::Object(entries) => Some(entries),
            _ => None,
        }
    }

    /// The attribute or map entry of that name, or null.
    pub fn get(&self, name: &str) -> &Value {
        self.entries().and_then(|entries| entries.get(name)).unwrap_or(&Self::Null)
    }

    /// The value at a path, if the path resolves. Marks on the way to it are not carried over.
    pub fn at(&self, path: &[Step]) -> Option<&Value> {
        path.iter().try_fold(self, |value, step| match step {
            Step::Name(name) | Step::Key(name) => value.entries()?.get(name),
            Step::Index(index) => value.items()?.get(*index),
        })
    }

    /// Callers must not reorder a set through this: edit only sets of one element.
    pub fn at_mut(&mut self, path: &[Step]) -> Option<&mut Value> {
        path.iter().try_fold(self, |value, step| match (step, value.bare_mut()) {
            (Step::Name(name) | Step::Key(name), Self::Map(entries) | Self::Object(entries)) => entries.get_mut(name),
            (Step::Index(index), Self::List(items) | Self::Set(items)) => items.get_mut(*index),
            _ => None,
        })
    }

    /// Rebuilds the value with `change` applied to each value directly inside it.
    pub fn map_children(self, mut change: impl FnMut(Value) -> Value) -> Value {
        let mut change_entries =
            |entries: Entries| entries.into_iter().map(|(key, item)| (key, change(item))).collect();
        match self {
            Self::Map(entries) => Self::Map(change_entries(entries)),
            Self::Object(entries) => Self::Object(change_entries(entries)),
            Self::List(items) => Self::List(items.into_iter().map(change).collect()),
            Self::Set(items) => Self::set(items.into_iter().map(change).collect()),
            Self::Dynamic(typed) => Self::Dynamic(Box::new((typed.0, change(typed.1)))),
            Self::Secret(inner) => change(*inner).secret(),
            leaf => leaf,
        }
    }

    /// Map entries and list items stay, because there a null differs from nothing.
    pub fn without_null_fields(mut self) -> Value {
        if let Self::Object(entries) = &mut self {
            entries.retain(|_, item| !item.is_null());
        }
        self.map_children(Self::without_null_fields)
    }

    /// Fills each unknown with what `source` has in its place.
    pub fn unknown_from(mut self, source: &Value) -> Value {
        let fill = |item: &mut Value, source: &Value| *item = std::mem::take(item).unknown_from(source);
        match &mut self {
            Self::Unknown => return source.clone(),
            Self::Map(entries) | Self::Object(entries) => {
                entries.iter_mut().for_each(|(key, item)| fill(item, source.get(key)))
            }
            Self::List(items) | Self::Set(items) => {
                items.iter_mut().zip(source.items().unwrap_or_default()).for_each(|(item, source)| fill(item, source))
            }
            _ => {}
        }
        self
    }

    pub fn unknown_as_null(self) -> Value {
        match self {
            Self::Unknown => Self::Null,
            other => other.map_children(Self::unknown_as_null),
        }
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::String(text.to_owned())
    }
}

impl std::fmt::Debug for Value {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Unknown => f.write_str("(unknown)"),
            Self::Secret(_) => f.write_str("(secret)"),
            Self::Bool(flag) => flag.fmt(f),
            Self::Number(number) => write!(f, "{number}"),
            Self::String(text) => text.fmt(f),
            Self::List(items) | Self::Set(items) => items.fmt(f),
            Self::Map(entries) | Self::Object(entries) => entries.fmt(f),
            Self::Dynamic(typed) => typed.1.fmt(f),
        }
    }
}
