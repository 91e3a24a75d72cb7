//! Functions of lists and maps.

use std::collections::BTreeMap;

use unicode_segmentation::UnicodeSegmentation;

use super::{Arguments, Function, Kind, MANY, arranging, computing, list_of, texts};
use crate::{
    expression::{
        ExpressionError, Result, convert,
        error::fail,
        marks::{Influence, is_secret, secret_if},
        traverse::entry,
    },
    value::{Entries, Value},
};

pub const FUNCTIONS: &[Function] = &[
    computing("alltrue", 1, 1, |args| Ok(Value::Bool(flags(args)?.iter().all(|flag| *flag)))),
    computing("anytrue", 1, 1, |args| Ok(Value::Bool(flags(args)?.iter().any(|flag| *flag)))),
    arranging("chunklist", 2, 2, chunk_list),
    Function { name: "coalesce", least: 1, most: MANY, kind: Kind::Arranging(0, coalesce) },
    Function { name: "coalescelist", least: 1, most: MANY, kind: Kind::Arranging(0, coalesce_list) },
    computing("compact", 1, 1, compact),
    arranging("concat", 1, MANY, |args| Ok(Value::List(args.read_from(0, ordered)?.concat()))),
    computing("contains", 2, 2, |args| Ok(Value::Bool(args.items(0)?.contains(args.value(1))))),
    arranging("element", 2, 2, element),
    arranging("flatten", 1, 1, flatten),
    computing("index", 2, 2, index),
    arranging("keys", 1, 1, |args| Ok(list_of(args.entries(0)?.keys()))),
    arranging("length", 1, 1, length),
    Function { name: "lookup", least: 2, most: 3, kind: Kind::Arranging(2, lookup) },
    arranging("merge", 0, MANY, merge),
    arranging("one", 1, 1, one),
    arranging("reverse", 1, 1, |args| Ok(Value::List(args.items(0)?.iter().rev().cloned().collect()))),
    arranging("slice", 3, 3, slice),
    computing("sort", 1, 1, sort),
    computing("transpose", 1, 1, transpose),
    arranging("values", 1, 1, |args| Ok(Value::List(args.entries(0)?.values().cloned().collect()))),
    arranging("zipmap", 2, 2, zip_map),
];

/// The elements of a list, for functions that refuse a set.
fn ordered(value: &Value) -> Result<&[Value]> {
    match value.bare() {
        Value::Set(_) => fail("a set has no order; use tolist(...) or sort(...)"),
        _ => convert::items(value),
    }
}

fn flags(args: &Arguments) -> Result<Vec<bool>> {
    args.items(0)?.iter().map(|item| if item.is_null() { Ok(false) } else { convert::boolean(item) }).collect()
}

fn chunk_list(args: &Arguments) -> Result<Value> {
    let items = convert::unified(args.items(0)?)?;
    let size = Some(args.size(1)?).filter(|size| *size > 0).unwrap_or(usize::MAX);
    Ok(Value::List(items.chunks(size).map(|chunk| Value::List(chunk.to_vec())).collect()))
}

/// The first value that is not empty. Those before it decide that it is the one, but those after it do not.
fn first_filled(values: &[Value], is_empty: fn(&Value) -> Result<bool>) -> Result<Value> {
    let mut secret = false;
    for value in values {
        secret |= is_secret(value);
        if value.is_unknown() || !value.is_null() && !is_empty(value).map_err(|error| error.secret_if(secret))? {
            return Ok(secret_if(secret, value.clone()));
        }
    }
    Err(ExpressionError::new("every argument is null or empty").secret_if(secret))
}

fn coalesce(args: &Arguments) -> Result<Value> {
    first_filled(&convert::unified(args.values)?, |value| Ok(value.as_str() == Some("")))
}

fn coalesce_list(args: &Arguments) -> Result<Value> {
    first_filled(args.values, |list| ordered(list).map(<[Value]>::is_empty))
}

fn compact(args: &Arguments) -> Result<Value> {
    let present = args.items(0)?.iter().filter(|item| !item.is_null() && item.as_str() != Some(""));
    present.map(convert::text).collect::<Result<Vec<_>>>().map(list_of)
}

fn element(args: &Arguments) -> Result<Value> {
    let items = args.read(0, ordered)?;
    match args.integer(1)?.checked_rem_euclid(items.len() as i64) {
        Some(index) => Ok(items[index as usize].clone()),
        None => fail("the list is empty"),
    }
}

fn flatten(args: &Arguments) -> Result<Value> {
    fn gather(items: &[Value], flat: &mut Vec<Value>, influence: &mut Influence) {
        for item in items {
            // An unknown may turn out to be a list, and the length of a secret list is secret.
            if item.is_unknown() || item.items().is_some() {
                influence.note(item);
            }
            match item.items() {
                Some(inner) => gather(inner, flat, influence),
                None => flat.push(item.clone()),
            }
        }
    }
    let (mut flat, mut influence) = (Vec::new(), Influence::default());
    gather(args.items(0)?, &mut flat, &mut influence);
    influence.on(|| Ok(Value::List(flat)))
}

fn index(args: &Arguments) -> Result<Value> {
    let position = args.read(0, ordered)?.iter().position(|item| item == args.value(1));
    position.map(convert::count).ok_or_else(|| ExpressionError::new("the list does not hold that value"))
}

fn length(args: &Arguments) -> Result<Value> {
    Ok(convert::count(match args.value(0).bare() {
        Value::String(text) => text.graphemes(true).count(),
        Value::List(items) | Value::Set(items) => items.len(),
        Value::Map(entries) | Value::Object(entries) => entries.len(),
        other => return Err(convert::mismatch("a string, a list or a map", other)),
    }))
}

fn lookup(args: &Arguments) -> Result<Value> {
    let (entries, key) = (args.entries(0)?, args.text(1)?);
    match args.values.get(2) {
        Some(default) => Ok(entries.get(&key).unwrap_or(default).clone()),
        None => entry(entries, &key).cloned(),
    }
}

fn merge(args: &Arguments) -> Result<Value> {
    let maps = args.read_from(0, |map| (!map.is_null()).then(|| convert::entries(map)).transpose())?;
    Ok(Value::Object(maps.into_iter().flatten().flat_map(Entries::clone).collect()))
}

fn one(args: &Arguments) -> Result<Value> {
    match args.items(0)? {
        [] => Ok(Value::Null),
        [only] => Ok(only.clone()),
        _ => fail("the list has more than one element"),
    }
}

fn slice(args: &Arguments) -> Result<Value> {
    let part = args.read(0, ordered)?.get(args.size(1)?..args.size(2)?);
    Ok(Value::List(part.ok_or_else(|| ExpressionError::new("the range is not within the list"))?.to_vec()))
}

fn sort(args: &Arguments) -> Result<Value> {
    let mut texts = args.read(0, texts)?;
    texts.sort();
    Ok(list_of(texts))
}

fn transpose(args: &Arguments) -> Result<Value> {
    let mut holders: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for (key, list) in args.entries(0)? {
        for text in texts(list)? {
            args.budget.spend(key.len())?;
            holders.entry(text).or_default().push(key);
        }
    }
    Ok(Value::Map(holders.into_iter().map(|(text, keys)| (text, list_of(keys))).collect()))
}

fn zip_map(args: &Arguments) -> Result<Value> {
    Influence::of_contents([args.value(0)]).on(|| {
        let (keys, values) = (args.read(0, texts)?, args.read(1, ordered)?);
        if keys.len() != values.len() {
            return fail("the lists differ in length");
        }
        Ok(Value::Object(keys.into_iter().zip(values.iter().cloned()).collect()))
    })
}
