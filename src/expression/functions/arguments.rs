//! Reading the arguments of a function, with errors that say which one is at fault.

use bigdecimal::BigDecimal;

use crate::{
    expression::{Result, budget::Budget, convert, error::fail, types},
    value::{Entries, Type, Value},
};

/// As many values as the function takes.
pub struct Arguments<'a> {
    pub values: &'a [Value],
    pub budget: &'a Budget,
}

impl<'a> Arguments<'a> {
    pub fn value(&self, index: usize) -> &'a Value {
        self.values.get(index).unwrap_or(&Value::Null)
    }

    pub fn read<T>(&self, index: usize, convert: impl FnOnce(&'a Value) -> Result<T>) -> Result<T> {
        convert(self.value(index)).map_err(|error| error.within(format_args!("argument {}", index + 1)))
    }

    /// Every argument from `first` on.
    pub fn read_from<T>(&self, first: usize, convert: impl Fn(&'a Value) -> Result<T>) -> Result<Vec<T>> {
        (first..self.values.len()).map(|index| self.read(index, &convert)).collect()
    }

    pub fn text(&self, index: usize) -> Result<String> {
        self.read(index, convert::text)
    }

    pub fn decimal(&self, index: usize) -> Result<BigDecimal> {
        self.read(index, convert::decimal)
    }

    pub fn integer(&self, index: usize) -> Result<i64> {
        self.read(index, convert::integer)
    }

    /// A whole number that is not negative.
    pub fn size(&self, index: usize) -> Result<usize> {
        self.read(index, |value| {
            usize::try_from(convert::integer(value)?).map_err(|_| convert::mismatch("zero or more", value))
        })
    }

    pub fn items(&self, index: usize) -> Result<&'a [Value]> {
        self.read(index, convert::items)
    }

    /// An argument as a list or a set, with the type of its elements.
    pub fn collection(&self, index: usize, kind: fn(Type) -> Type) -> Result<(Type, Vec<Value>)> {
        self.read(index, |value| {
            convert::items(value)?;
            let converted = types::convert(value.clone(), &kind(Type::Dynamic))?;
            let element = types::element_type(&converted).cloned().unwrap_or(Type::Dynamic);
            Ok((element, if let Value::List(items) = converted.into_bare() { items } else { Vec::new() }))
        })
    }

    pub fn entries(&self, index: usize) -> Result<&'a Entries> {
        self.read(index, convert::entries)
    }
}

/// The elements of a list whose type converts to that of `element`, which even an empty one's must.
pub fn items_as<'a>(list: &'a Value, element: &Type) -> Result<&'a [Value]> {
    let items = convert::items(list)?;
    let fits = |ty: &Type| types::convertible(ty, element);
    if types::element_type(list).is_none_or(fits)
        && items.iter().filter(|item| item.is_null()).filter_map(types::annotation).all(fits)
    {
        Ok(items)
    } else {
        fail(format!("an element: expected {element}"))
    }
}

pub fn texts(list: &Value) -> Result<Vec<String>> {
    items_as(list, &Type::String)?
        .iter()
        .map(|item| convert::text(item).map_err(|error| error.within("an element")))
        .collect()
}

pub fn list_of<T: Into<String>>(texts: impl IntoIterator<Item = T>) -> Value {
    types::list(Type::String, texts.into_iter().map(|text| Value::String(text.into())).collect())
}
