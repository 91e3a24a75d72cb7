//! Functions that treat lists as sets.

use std::collections::BTreeSet;

use super::{Arguments, Function, MANY, computing, tolerating};
use crate::{
    expression::{
        Result,
        budget::VALUE_BYTES,
        error::{caught, fail, no_common_type},
        types::{self, is_set, untyped},
    },
    value::{Type, Value},
};

pub const FUNCTIONS: &[Function] = &[
    computing("distinct", 1, 1, distinct),
    computing("matchkeys", 3, 3, match_keys),
    computing("setintersection", 1, MANY, |args| keeping(args, true)),
    tolerating("setproduct", 2, MANY, product),
    computing("setsubtract", 2, 2, |args| keeping(args, false)),
    computing("setunion", 1, MANY, |args| {
        comparable(args, 0, Type::set).map(|(ty, sets)| types::set(ty, sets.concat()))
    }),
];

/// The arguments from `first` on as lists or sets, with all their elements converted to one type.
fn comparable(args: &Arguments, first: usize, kind: fn(Type) -> Type) -> Result<(Type, Vec<Vec<Value>>)> {
    let lists = (first..args.values.len()).map(|index| args.collection(index, kind)).collect::<Result<Vec<_>>>()?;
    let typed: Vec<&Type> =
        lists.iter().filter(|(ty, items)| *ty != Type::Dynamic || !items.is_empty()).map(|it| &it.0).collect();
    let common = if typed.is_empty() { Type::Dynamic } else { types::unify(typed).ok_or_else(no_common_type)? };
    let lengths: Vec<usize> = lists.iter().map(|(_, items)| items.len()).collect();
    let all = Value::List(lists.into_iter().flat_map(|(_, items)| items).collect());
    let all = caught(types::convert(all, &Type::list(common)))?.map_err(|_| no_common_type())?;
    let mut items = all.items().unwrap_or_default().iter().cloned();
    let lists = lengths.into_iter().map(|length| items.by_ref().take(length).collect()).collect();
    Ok((types::element_type(&all).cloned().unwrap_or(Type::Dynamic), lists))
}

/// What tells values of one type apart.
fn identity(item: &Value) -> Value {
    untyped(item.clone())
}

/// The elements of the first set that each of the others has, or that each lacks.
fn keeping(args: &Arguments, is_wanted: bool) -> Result<Value> {
    let (element, sets) = comparable(args, 0, Type::set)?;
    let mut sets = sets.into_iter();
    let mut kept = sets.next().unwrap_or_default();
    for other in sets {
        let other: BTreeSet<Value> = other.into_iter().map(untyped).collect();
        kept.retain(|item| other.contains(&identity(item)) == is_wanted);
    }
    Ok(types::set(element, kept))
}

fn distinct(args: &Arguments) -> Result<Value> {
    let ((element, mut items), mut seen) = (args.collection(0, Type::list)?, BTreeSet::new());
    items.retain(|item| seen.insert(identity(item)));
    Ok(types::list(element, items))
}

fn match_keys(args: &Arguments) -> Result<Value> {
    let ((element, values), (_, lists)) = (args.collection(0, Type::list)?, comparable(args, 1, Type::list)?);
    let (keys, wanted) = (&lists[0], BTreeSet::from_iter(lists[1].iter().map(identity)));
    if keys.len() != values.len() {
        return fail("the first two lists differ in length");
    }
    let found = values.into_iter().zip(keys).filter(|(_, key)| wanted.contains(&identity(key)));
    Ok(types::list(element, found.map(|(value, _)| value).collect()))
}

fn product(args: &Arguments) -> Result<Value> {
    let lists = (0..args.values.len()).map(|index| args.collection(index, Type::list));
    let (elements, lists): (Vec<Type>, Vec<Vec<Value>>) = lists.collect::<Result<_>>()?;
    let count = lists.iter().map(Vec::len).fold(1, usize::saturating_mul);
    args.budget.check_size(count.saturating_mul(lists.len() * VALUE_BYTES))?;
    let rows = (0..count).map(|mut rest| {
        let picks = lists.iter().rev().map(|list| {
            let pick = &list[rest % list.len()];
            rest /= list.len();
            pick.clone()
        });
        let mut row: Vec<Value> = picks.collect();
        row.reverse();
        args.budget.admit(Value::List(row))
    });
    let rows = rows.collect::<Result<_>>()?;
    let collection = if args.values.iter().any(is_set) { types::set } else { types::list };
    Ok(collection(Type::Tuple(elements), rows))
}
