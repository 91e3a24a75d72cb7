//! Which types convert to which, and the type that several have in common, by cty's rules.

use std::{
    cmp::Ordering,
    collections::{BTreeMap, BTreeSet},
};

use crate::value::Type;

/// Types of mixed kinds are compared in pairs, so only so many are tried as the common one.
const MAX_CANDIDATES: usize = 32;

/// Whether some value of one type converts to the other.
pub fn convertible(from: &Type, to: &Type) -> bool {
    use Type::{Bool, Dynamic, List, Map, Number, Object, SentAsDynamic, Set, String, Tuple};
    let all_fit = |parts: Vec<&Type>, element: &Type| match element {
        Dynamic if !parts.is_empty() => unify(parts).is_some(),
        _ => parts.into_iter().all(|part| convertible(part, element)),
    };
    match (from, to) {
        (Dynamic, _) | (_, Dynamic | SentAsDynamic(_)) => true,
        (String, String | Number | Bool) | (Number, Number | String) | (Bool, Bool | String) => true,
        (List(from) | Set(from), List(to) | Set(to)) | (Map(from), Map(to)) => convertible(from, to),
        (Tuple(parts), List(to) | Set(to)) => all_fit(parts.iter().collect(), to),
        (Object(parts), Map(to)) => all_fit(parts.values().collect(), to),
        (Tuple(from), Tuple(to)) => from.len() == to.len() && from.iter().zip(to).all(|(a, b)| convertible(a, b)),
        (Object(from), Object(to)) => {
            to.iter().all(|(name, to)| from.get(name).is_some_and(|from| convertible(from, to)))
        }
        (Map(from), Object(to)) => to.values().all(|to| convertible(from, to)),
        _ => false,
    }
}

/// `to`, with what `from` has wherever `to` leaves the type open.
pub fn resolved(from: &Type, to: &Type) -> Type {
    let element = |to: &Type| match from.element().cloned().or_else(|| unify(from.parts())) {
        Some(from) => resolved(&from, to),
        None => to.clone(),
    };
    match (from, to) {
        (_, Type::Dynamic | Type::SentAsDynamic(_)) => from.clone(),
        _ if !to.has_dynamic() => to.clone(),
        (_, Type::List(to)) => Type::list(element(to)),
        (_, Type::Set(to)) => Type::set(element(to)),
        (_, Type::Map(to)) => Type::map(element(to)),
        (Type::Tuple(from), Type::Tuple(to)) => Type::Tuple(from.iter().zip(to).map(|(a, b)| resolved(a, b)).collect()),
        (_, Type::Object(to)) => {
            let attribute = |name, to| resolved(from.attribute(name).unwrap_or(&Type::Dynamic), to);
            Type::Object(to.iter().map(|(name, to)| (name.clone(), attribute(name, to))).collect())
        }
        _ => to.clone(),
    }
}

/// The type that all of these convert to. An open type next to a collection leaves the result open.
pub fn unify<'a>(types: impl IntoIterator<Item = &'a Type>) -> Option<Type> {
    Unifier { fills_gaps: false }.all(types.into_iter().collect())
}

/// As [`unify`], but an open type takes that of its neighbours.
pub fn unify_over_gaps<'a>(types: impl IntoIterator<Item = &'a Type>) -> Option<Type> {
    Unifier { fills_gaps: true }.all(types.into_iter().collect())
}

#[derive(Clone, Copy)]
struct Unifier {
    fills_gaps: bool,
}

impl Unifier {
    fn all(self, mut types: Vec<&Type>) -> Option<Type> {
        let mut seen = BTreeSet::new();
        types.retain(|ty| seen.insert(*ty));
        let closed: Vec<&Type> = types.iter().copied().filter(|ty| **ty != Type::Dynamic).collect();
        if types.len() <= 1 {
            return types.first().copied().cloned();
        }
        let is_open = closed.len() < types.len();
        if is_open && self.fills_gaps {
            return self.all(closed);
        }
        let every = |test: fn(&Type) -> bool| closed.iter().all(|ty| test(ty));
        let some = |test: fn(&Type) -> bool| closed.iter().any(|ty| test(ty));
        let kind = std::mem::discriminant(closed[0]);
        if !closed[0].is_primitive() && closed.iter().all(|ty| std::mem::discriminant(*ty) == kind) {
            return if is_open { Some(Type::Dynamic) } else { self.of_one_kind(&types) };
        }
        let joined = if every(|ty| matches!(ty, Type::List(_) | Type::Tuple(_))) {
            self.as_collections(&types, Type::list)
        } else if every(|ty| matches!(ty, Type::Map(_) | Type::Object(_))) {
            self.as_collections(&types, Type::map)
        } else if some(|ty| matches!(ty, Type::Object(_))) && some(|ty| matches!(ty, Type::Tuple(_))) {
            return None;
        } else {
            None
        };
        joined.or_else(|| most_general(&types)).or_else(|| is_open.then_some(Type::Dynamic))
    }

    fn of_one_kind(self, types: &[&Type]) -> Option<Type> {
        let collection = match types[0] {
            Type::Set(_) => Type::set,
            Type::Map(_) | Type::Object(_) => Type::map,
            _ => Type::list,
        };
        let by_part = match types[0] {
            Type::Tuple(first) if types.iter().all(|ty| ty.parts().len() == first.len()) => {
                Some(Type::Tuple(self.columns(types)?))
            }
            Type::Object(first) if types.iter().all(|ty| has_names_of(ty, first)) => {
                Some(Type::Object(first.keys().cloned().zip(self.columns(types)?).collect()))
            }
            _ => None,
        };
        by_part.filter(|ty| takes_all(ty, types)).or_else(|| self.merged(types, collection))
    }

    /// The common type of each position, for types with equally many parts.
    fn columns(self, types: &[&Type]) -> Option<Vec<Type>> {
        let rows: Vec<Vec<&Type>> = types.iter().map(|ty| ty.parts()).collect();
        (0..rows[0].len()).map(|index| self.all(rows.iter().map(|row| row[index]).collect())).collect()
    }

    /// A collection of the common type of all the parts.
    fn merged(self, types: &[&Type], collection: fn(Type) -> Type) -> Option<Type> {
        let element = self.all(types.iter().flat_map(|ty| ty.parts()).collect())?;
        Some(collection(element)).filter(|ty| takes_all(ty, types))
    }

    /// For tuples among lists, or objects among maps: those become one collection first.
    fn as_collections(self, types: &[&Type], collection: fn(Type) -> Type) -> Option<Type> {
        let is_structure = |ty: &&Type| matches!(ty, Type::Tuple(_) | Type::Object(_));
        let merged = self.merged(&Vec::from_iter(types.iter().copied().filter(is_structure)), collection)?;
        let replaced = types.iter().map(|ty| if is_structure(ty) { &merged } else { *ty });
        self.all(replaced.collect()).filter(|ty| *ty != Type::Dynamic)
    }
}

fn has_names_of(ty: &Type, names: &BTreeMap<String, Type>) -> bool {
    matches!(ty, Type::Object(own) if own.keys().eq(names.keys()))
}

fn takes_all(to: &Type, types: &[&Type]) -> bool {
    types.iter().all(|from| convertible(from, to))
}

/// The first of the types that takes all the others, with the more general ones tried first.
fn most_general(types: &[&Type]) -> Option<Type> {
    let mut left: Vec<&Type> = types.iter().copied().take(MAX_CANDIDATES).collect();
    while !left.is_empty() {
        let is_unbeaten = |ty: &&Type| left.iter().all(|other| generality(other, ty) != Ordering::Greater);
        let next = left.remove(left.iter().position(is_unbeaten).unwrap_or(0));
        if takes_all(next, types) {
            return Some(next.clone());
        }
    }
    None
}

/// `Equal` also stands for types that cannot be compared.
fn generality(a: &Type, b: &Type) -> Ordering {
    use Type::{Bool, Dynamic, List, Map, Number, Object, Set, String, Tuple};
    let beats = |a: &Type, b: &Type| {
        matches!(
            (a, b),
            (String, Number | Bool) | (List(_), Tuple(_) | Set(_)) | (Tuple(_), Set(_)) | (Map(_), Object(_))
        ) || *b == Dynamic
    };
    let by_part = || {
        let verdicts: Vec<Ordering> = a.parts().into_iter().zip(b.parts()).map(|(a, b)| generality(a, b)).collect();
        verdicts.contains(&Ordering::Greater).cmp(&verdicts.contains(&Ordering::Less))
    };
    match (a, b) {
        (List(a), List(b)) | (Set(a), Set(b)) | (Map(a), Map(b)) => generality(a, b),
        (Tuple(these), Tuple(those)) if these.len() == those.len() => by_part(),
        (Object(names), _) if has_names_of(b, names) => by_part(),
        _ => beats(a, b).cmp(&beats(b, a)),
    }
}
