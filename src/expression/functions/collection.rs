//! Functions of lists and maps.

use std::collections::BTreeMap;

use unicode_segmentation::UnicodeSegmentation;

use super::{Arguments, Function, Kind, MANY, arranging, computing, inspecting, items_as, list_of, texts, tolerating};
use crate::{
    expression::{
        ExpressionError, Result, convert,
        error::{caught, fail, no_common_type},
        marks::{Influence, is_secret, secret_if, verdict},
        traverse::entry,
        types::{self, annotated, annotation, element_type, equal, is_set, sequence_from, type_of},
    },
    value::{Entries, Type, Value},
};

pub const FUNCTIONS: &[Function] = &[
    tolerating("alltrue", 1, 1, |args| Ok(verdict(has(&flags(args)?, false).map(|found| !found)))),
    tolerating("anytrue", 1, 1, |args| Ok(verdict(has(&flags(args)?, true)))),
    arranging("chunklist", 2, 2, chunk_list),
    inspecting("coalesce", 1, MANY, coalesce),
    inspecting("coalescelist", 1, MANY, coalesce_list),
    computing("compact", 1, 1, compact),
    arranging("concat", 1, MANY, concat),
    tolerating("contains", 2, 2, |args| Ok(verdict(has(&matches(args.items(0)?, args)?, true)))),
    arranging("element", 2, 2, element),
    arranging("flatten", 1, 1, flatten),
    computing("index", 2, 2, index),
    arranging("keys", 1, 1, keys),
    arranging("length", 1, 1, length),
    Function { name: "lookup", least: 2, most: 3, kind: Kind::Arranging(2, lookup) },
    arranging("merge", 0, MANY, merge),
    arranging("one", 1, 1, one),
    arranging("reverse", 1, 1, |args| Ok(sequence_from(args.value(0), args.items(0)?.iter().rev().cloned().collect()))),
    arranging("slice", 3, 3, slice),
    computing("sort", 1, 1, sort),
    computing("transpose", 1, 1, transpose),
    arranging("values", 1, 1, |args| Ok(sequence_from(args.value(0), args.entries(0)?.values().cloned().collect()))),
    arranging("zipmap", 2, 2, zip_map),
];

/// The elements of a list, for functions that refuse a set.
fn ordered(value: &Value) -> Result<&[Value]> {
    if is_set(value) { fail("a set has no order; use tolist(...) or sort(...)") } else { convert::items(value) }
}

/// A null counts as false.
fn flags(args: &Arguments) -> Result<Vec<Option<bool>>> {
    let flag = |item: &Value| match item.bare() {
        Value::Unknown => Ok(None),
        Value::Null => Ok(Some(false)),
        _ => convert::boolean(item).map(Some),
    };
    args.read(0, |list| items_as(list, &Type::Bool))?.iter().map(flag).collect()
}

/// Whether one of the flags is as wanted, unless that depends on one that is unknown.
fn has(flags: &[Option<bool>], wanted: bool) -> Option<bool> {
    let is_found = flags.contains(&Some(wanted));
    (is_found || !flags.contains(&None)).then_some(is_found)
}

fn chunk_list(args: &Arguments) -> Result<Value> {
    let (element, items) = args.collection(0, Type::list)?;
    let size = Some(args.size(1)?).filter(|size| *size > 0).unwrap_or(usize::MAX);
    let chunks = items.chunks(size).map(|chunk| args.budget.admit(types::list(element.clone(), chunk.to_vec())));
    let chunks = chunks.collect::<Result<_>>()?;
    Ok(types::list(Type::list(element), chunks))
}

/// The names in a type that was taken from values may be secret, so the error has none.
fn converted(value: &Value, to: &Type, complaint: fn() -> ExpressionError) -> Result<Value> {
    caught(types::convert(value.clone(), to))?.map_err(|error| complaint().secret_if(error.secret))
}

/// The first value that is not empty, as a `ty`. Those before it decide that it is the one, but those after it do not.
/// As in OpenTofu, one that does not convert is passed over.
fn first_filled(values: &[Value], ty: &Type, is_empty: impl Fn(&Value) -> bool) -> Result<Value> {
    let mut secret = false;
    for value in values {
        secret |= is_secret(value);
        if value.is_unknown() {
            return Ok(secret_if(secret, annotated(ty.clone(), Value::Unknown)));
        }
        if !value.is_null() && !is_empty(value) {
            match caught(types::convert(value.clone(), ty))? {
                Ok(value) => return Ok(secret_if(secret, value)),
                Err(error) => secret |= error.secret,
            }
        }
    }
    Err(ExpressionError::new("every argument is null or empty").secret_if(secret))
}

fn coalesce(args: &Arguments) -> Result<Value> {
    let common = types::unify(&Vec::from_iter(args.values.iter().map(type_of)));
    let secret = args.values.iter().any(is_secret);
    let common = common.ok_or_else(|| no_common_type().secret_if(secret))?;
    let first = first_filled(args.values, &common, |value| common == Type::String && value.as_str() == Some(""))?;
    // The type of an unknown shows attribute names.
    Ok(secret_if(first.is_unknown() && !common.is_primitive() && args.values.iter().any(Value::has_secret), first))
}

fn coalesce_list(args: &Arguments) -> Result<Value> {
    for value in args.values.iter().take_while(|value| !value.is_unknown()) {
        // A view's null has the open type as its annotation, and the literal `null` has none.
        if !(value.is_null() && matches!(annotation(value), Some(Type::Dynamic | Type::List(_) | Type::Tuple(_)))) {
            ordered(value).map_err(|error| error.secret_if(is_secret(value)))?;
        }
    }
    first_filled(args.values, &Type::Dynamic, |list| list.items().is_some_and(<[Value]>::is_empty))
}

fn compact(args: &Arguments) -> Result<Value> {
    let items = args.read(0, |list| items_as(list, &Type::String))?;
    let present = items.iter().filter(|item| !item.is_null() && item.as_str() != Some(""));
    present.map(convert::text).collect::<Result<Vec<_>>>().map(list_of)
}

/// Lists whose elements have a common type give a list, and anything else a tuple.
fn concat(args: &Arguments) -> Result<Value> {
    let parts = args.read_from(0, ordered)?;
    let lists: Option<Vec<&Type>> = args.values.iter().map(annotation).collect();
    let Some(common) = lists.and_then(types::unify) else { return Ok(Value::List(parts.concat())) };
    let lists = args.values.iter().map(|list| args.budget.admit(converted(list, &common, no_common_type)?));
    let lists: Vec<Value> = lists.collect::<Result<_>>()?;
    let items = Value::List(lists.iter().filter_map(Value::items).flatten().cloned().collect());
    converted(&items, &common, no_common_type)
}

/// Whether each item equals the second argument.
fn matches(items: &[Value], args: &Arguments) -> Result<Vec<Option<bool>>> {
    let wanted = args.value(1);
    if wanted.is_null() {
        return fail("argument 2: expected a value, found null");
    }
    Ok(items.iter().map(|item| equal(item, wanted)).collect())
}

fn keys(args: &Arguments) -> Result<Value> {
    let keys = list_of(args.entries(0)?.keys());
    Ok(if element_type(args.value(0)).is_some() { keys } else { keys.into_bare() })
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
            let may_be_list =
                matches!(annotation(item), None | Some(Type::Dynamic | Type::List(_) | Type::Set(_) | Type::Tuple(_)));
            if item.is_unknown() && may_be_list || item.items().is_some() {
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
    let position = matches(args.read(0, ordered)?, args)?.iter().position(|same| *same == Some(true));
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
        Some(default) => {
            let element = element_type(args.value(0)).unwrap_or(&Type::Dynamic);
            let complaint = || ExpressionError::new("the default does not have the type of the map's elements");
            let default = converted(default, element, complaint)?;
            Ok(entries.get(&key).cloned().unwrap_or(default))
        }
        None => entry(entries, &key).cloned(),
    }
}

fn merge(args: &Arguments) -> Result<Value> {
    let is_absent = |map: &Value| {
        map.is_null() && matches!(annotation(map), None | Some(Type::Dynamic | Type::Map(_) | Type::Object(_)))
    };
    let (mut entries, mut is_checked) = (Entries::new(), true);
    for (index, map) in args.values.iter().enumerate() {
        // After a null of no type, OpenTofu checks no more types, so a list without elements passes.
        let is_empty = map.is_null() || map.items().is_some_and(<[_]>::is_empty);
        if !(is_absent(map) || is_empty && !is_checked) {
            entries.extend(args.entries(index)?.clone());
        }
        is_checked &= !map.is_null() || type_of(map) != Type::Dynamic;
    }
    // Only maps that all have one type give a map.
    Ok(match annotation(args.value(0)) {
        Some(ty @ Type::Map(_)) if args.values.iter().all(|map| annotation(map) == Some(ty)) => {
            annotated(ty.clone(), Value::Object(entries))
        }
        _ => Value::Object(entries),
    })
}

fn one(args: &Arguments) -> Result<Value> {
    match args.items(0)? {
        [] => Ok(annotated(element_type(args.value(0)).cloned().unwrap_or(Type::Dynamic), Value::Null)),
        [only] => Ok(only.clone()),
        _ => fail("the list has more than one element"),
    }
}

fn slice(args: &Arguments) -> Result<Value> {
    let part = args.read(0, ordered)?.get(args.size(1)?..args.size(2)?);
    Ok(sequence_from(
        args.value(0),
        part.ok_or_else(|| ExpressionError::new("the range is not within the list"))?.to_vec(),
    ))
}

fn sort(args: &Arguments) -> Result<Value> {
    let mut texts = args.read(0, texts)?;
    texts.sort();
    Ok(list_of(texts))
}

fn transpose(args: &Arguments) -> Result<Value> {
    if element_type(args.value(0)).is_some_and(|ty| !types::convertible(ty, &Type::list(Type::String))) {
        return fail("expected a map of lists of strings");
    }
    let mut holders: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for (key, list) in args.entries(0)? {
        for text in texts(list)? {
            args.budget.spend(key.len())?;
            holders.entry(text).or_default().push(key);
        }
    }
    Ok(types::map(Type::list(Type::String), holders.into_iter().map(|(text, keys)| (text, list_of(keys))).collect()))
}

fn zip_map(args: &Arguments) -> Result<Value> {
    Influence::of_contents([args.value(0)]).on(|| {
        let (keys, values) = (args.read(0, texts)?, args.read(1, ordered)?);
        if keys.len() != values.len() {
            return fail("the lists differ in length");
        }
        let entries = keys.into_iter().zip(values.iter().cloned()).collect();
        Ok(match element_type(args.value(1)) {
            Some(element) => types::map(element.clone(), entries),
            None => Value::Object(entries),
        })
    })
}
