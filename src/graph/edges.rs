//! Edges that can be followed both ways.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::manifest::ObjectRef;

/// From objects to other objects, or to claims.
#[derive(Default)]
pub struct Edges<T = ObjectRef> {
    targets: HashMap<ObjectRef, Vec<T>>,
    origins: BTreeMap<T, BTreeSet<ObjectRef>>,
}

impl<T: Clone + Ord> Edges<T> {
    /// Replaces the edges that start at `origin`.
    pub fn set(&mut self, origin: &ObjectRef, targets: Vec<T>) {
        if self.targets(origin) == targets {
            return;
        }
        for old in self.targets.remove(origin).unwrap_or_default() {
            if self.origins.get_mut(&old).is_some_and(|origins| origins.remove(origin) && origins.is_empty()) {
                self.origins.remove(&old);
            }
        }
        // Many origins have one target, such as a Provider, and a clone of an object's name takes no memory.
        let shared = |target: &T| self.origins.get_key_value(target).map_or(target, |(known, _)| known).clone();
        let targets = Vec::from_iter(targets.iter().map(shared));
        for target in &targets {
            self.origins.entry(target.clone()).or_default().insert(origin.clone());
        }
        if !targets.is_empty() {
            self.targets.insert(origin.clone(), targets);
        }
    }

    pub fn targets(&self, origin: &ObjectRef) -> &[T] {
        self.targets.get(origin).map_or(&[], Vec::as_slice)
    }

    pub fn origins<'a>(&'a self, target: &T) -> impl Iterator<Item = &'a ObjectRef> + use<'a, T> {
        self.origins.get(target).into_iter().flatten()
    }

    pub fn all_targets(&self) -> impl Iterator<Item = &T> {
        self.origins.keys()
    }
}
