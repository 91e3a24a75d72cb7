//! Functions that treat lists as sets.

use std::collections::BTreeSet;

use super::{Arguments, Function, MANY, computing};
use crate::{
    expression::{
        Result,
        budget::{VALUE_BYTES, check_size},
        convert,
        error::fail,
    },
    value::Value,
};

pub const FUNCTIONS: &[Function] = &[
    computing("distinct", 1, 1, distinct),
    computing("matchkeys", 3, 3, match_keys),
    computing("setintersection", 1, MANY, |args| combine(args, |kept, other| kept.retain(|item| other.contains(item)))),
    computing("setproduct", 2, MANY, product),
    computing("setsubtract", 2, 2, |args| combine(args, |kept, other| kept.retain(|item| !other.contains(item)))),
    computing("setunion", 1, MANY, |args| combine(args, |kept, other| kept.extend(other))),
];

/// The lists among the arguments from `first` on, with all their elements converted to one type.
fn comparable(args: &Arguments, first: usize) -> Result<Vec<Vec<Value>>> {
    let lists = args.read_from(first, convert::items)?;
    let mut items = convert::unified(lists.iter().copied().flatten())?.into_iter();
    Ok(lists.iter().map(|list| items.by_ref().take(list.len()).collect()).collect())
}

fn combine(args: &Arguments, step: fn(&mut BTreeSet<Value>, BTreeSet<Value>)) -> Result<Value> {
    let mut sets = comparable(args, 0)?.into_iter().map(BTreeSet::from_iter);
    let mut kept = sets.next().unwrap_or_default();
    sets.for_each(|other| step(&mut kept, other));
    Ok(Value::set(kept.into_iter().collect()))
}

fn distinct(args: &Arguments) -> Result<Value> {
    let (items, mut seen) = (convert::unified(args.items(0)?)?, BTreeSet::new());
    let mut kept = Vec::new();
    for item in items.iter() {
        if seen.insert(item) {
            kept.push(item.clone());
        }
    }
    Ok(Value::List(kept))
}

fn match_keys(args: &Arguments) -> Result<Value> {
    let (values, lists) = (convert::unified(args.items(0)?)?, comparable(args, 1)?);
    let (keys, wanted) = (&lists[0], BTreeSet::from_iter(&lists[1]));
    if keys.len() != values.len() {
        return fail("the first two lists differ in length");
    }
    Ok(Value::List(values.into_iter().zip(keys).filter(|(_, key)| wanted.contains(key)).map(|pair| pair.0).collect()))
}

fn product(args: &Arguments) -> Result<Value> {
    let lists = args.read_from(0, |list| convert::unified(convert::items(list)?))?;
    let count = lists.iter().map(Vec::len).fold(1, usize::saturating_mul);
    check_size(count.saturating_mul(lists.len() * VALUE_BYTES))?;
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
    let of_sets = args.values.iter().any(|list| matches!(list.bare(), Value::Set(_)));
    Ok(if of_sets { Value::set(rows) } else { Value::List(rows) })
}
