//! Objects that have yet to get a status for their spec, and what that saves.

use super::Index;
use crate::manifest::{Class, Manifest, ObjectRef};

#[derive(PartialEq)]
pub enum Standing {
    /// It has no status and no finalizer, at this resource version.
    Bare(Box<str>),
    /// It has no status.
    New,
    /// Its status is about an earlier spec.
    Edited,
    Observed,
}

impl Standing {
    pub fn of(object: &Manifest) -> Self {
        let metadata = &object.metadata;
        match (object.is_new(), object.is_observed()) {
            (true, _) if metadata.finalizers.is_empty() => Self::Bare(metadata.resource_version.as_str().into()),
            (true, _) => Self::New,
            (false, false) => Self::Edited,
            (false, true) => Self::Observed,
        }
    }

    fn is_new(&self) -> bool {
        matches!(self, Self::Bare(_) | Self::New)
    }
}

impl Index {
    fn standing(&self, key: &ObjectRef) -> Option<&Standing> {
        self.entries.get(key).filter(|entry| entry.selected && key.has_record()).map(|entry| &entry.standing)
    }

    /// The resource version at which it had no finalizer and no status.
    pub fn bare_version(&self, key: &ObjectRef) -> Option<String> {
        if let Standing::Bare(version) = self.standing(key)? { Some(version.to_string()) } else { None }
    }

    /// Whose status it awaits: a new resource that of its new sources, and an instance in a rollout that of the
    /// children and inputs that have yet to take their specs in.
    pub fn awaited_statuses(&self, key: &ObjectRef) -> Vec<ObjectRef> {
        let among = |keys: &[ObjectRef], is_awaited: fn(&Standing) -> bool| {
            keys.iter().filter(|it| *it != key && self.standing(it).is_some_and(is_awaited)).cloned().collect()
        };
        match (key.class(), self.standing(key)) {
            (Class::Resource, Some(own)) if own.is_new() => among(self.dependencies.named(key), Standing::is_new),
            (Class::Instance, Some(_)) if !self.entries[key].settled => {
                among(self.dependencies.looked_up(key), |it| *it != Standing::Observed)
            }
            _ => Vec::new(),
        }
    }
}
