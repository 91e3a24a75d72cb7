//! What a change of an InputGrant, or of a Namespace's labels, calls for.

use std::collections::BTreeSet;

use super::{Index, Wakes, reconcile};
use crate::{
    controller::queue::Priority,
    manifest::{Class, Manifest, ObjectRef},
};

impl Index {
    /// Wakes the readers that may have gained or lost an input, and what may have been waiting for them.
    pub(super) fn reshare(&mut self, key: &ObjectRef, object: Option<&Manifest>, priority: Priority) -> Wakes {
        if !self.dependencies.sharing.set(key, object) {
            return Wakes::new();
        }
        let shares = |owner: &&ObjectRef| {
            owner.namespace == key.namespace || self.dependencies.sharing.has_grants(&owner.namespace)
        };
        let held = BTreeSet::from_iter(self.waiting.iter().chain(self.dependencies.deleting()).filter(shares));
        let mut wakes = reconcile(held, priority);
        if key.class() == Class::InputGrant {
            wakes.extend(self.wake_dependents(&ObjectRef::input_grants(&key.namespace), priority));
        }
        wakes
    }
}
