//! By family, the resources that are being deleted and those that may be them renamed.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    graph::{Successor, family},
    manifest::ObjectRef,
};

#[derive(Default)]
pub struct Families(BTreeMap<(String, String, String), Family>);

#[derive(Default)]
struct Family {
    successors: BTreeMap<ObjectRef, Successor>,
    leaving: BTreeSet<ObjectRef>,
}

impl Families {
    /// Returns the resources that may now come to another result.
    pub fn put(&mut self, key: &ObjectRef, successor: Option<Successor>, is_leaving: bool) -> Vec<ObjectRef> {
        let name = family(key);
        let members = self.0.entry(name.clone()).or_default();
        let mut affected = Vec::new();
        let old = match successor.clone() {
            Some(successor) => members.successors.insert(key.clone(), successor),
            None => members.successors.remove(key),
        };
        // Only a deletion that was waiting for it can go on now.
        if old.is_some() && old != successor {
            affected.extend(members.leaving.iter().cloned());
        }
        if !is_leaving {
            members.leaving.remove(key);
        } else if members.leaving.insert(key.clone()) {
            affected.extend(members.blocked());
        }
        if members.successors.is_empty() && members.leaving.is_empty() {
            self.0.remove(&name);
        }
        affected
    }

    pub fn successors(&self, key: &ObjectRef) -> Vec<Successor> {
        self.0.get(&family(key)).into_iter().flat_map(|members| members.successors.values().cloned()).collect()
    }

    /// In any namespace, those that may have been waiting for this resource to give up a claim.
    pub fn blocked_by(&self, key: &ObjectRef) -> Vec<ObjectRef> {
        let (_, provider, kind) = family(key);
        let akin = self.0.iter().filter(|(name, _)| (&name.1, &name.2) == (&provider, &kind));
        akin.flat_map(|(_, members)| members.blocked()).collect()
    }
}

impl Family {
    fn blocked(&self) -> impl Iterator<Item = ObjectRef> {
        self.successors.values().filter(|it| it.has_conflict || it.imports).map(|it| it.object.clone())
    }
}
