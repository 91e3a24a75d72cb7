//! The objects of one run and where each was written. Loaders make a stack; the runner knows no file format.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    sync::Arc,
};

use serde_json::Value as Json;

use super::{Class, Manifest, ObjectRef};
use crate::source::{Origin, SourceError};

/// As it was written. Loaders still change it, so it is parsed only when a run begins.
#[derive(Clone, Debug)]
pub struct Object {
    pub id: ObjectRef,
    pub manifest: Arc<Json>,
    pub origin: Arc<Origin>,
}

impl Object {
    pub fn parse(&self) -> Manifest {
        Manifest::named(self.id.clone(), self.manifest.clone())
    }
}

#[derive(Clone, Default)]
pub struct Stack {
    pub objects: BTreeMap<ObjectRef, Object>,
    /// For each Secret that a `spec.writeSecret` names, the resource that writes it.
    pub writers: BTreeMap<ObjectRef, ObjectRef>,
}

impl Stack {
    /// Refuses an object that is defined twice, also by a `writeSecret`.
    pub fn new(objects: Vec<Object>) -> Result<Self, Vec<SourceError>> {
        let mut stack = Self::default();
        let mut errors = Vec::new();
        for object in objects {
            match stack.objects.entry(object.id.clone()) {
                Entry::Vacant(free) => drop(free.insert(object)),
                Entry::Occupied(first) => {
                    let complaint =
                        format!("duplicate object: {} is also at {}", object.id, first.get().origin.location(""));
                    errors.push(object.origin.error("", complaint));
                }
            }
        }
        for writer in stack.objects.values().filter(|object| object.id.class() == Class::Resource) {
            let Some(name) = writer.manifest["spec"]["writeSecret"]["name"].as_str() else { continue };
            let secret = ObjectRef::new("", "Secret", &writer.id.namespace, name);
            let owner = stack.writers.insert(secret.clone(), writer.id.clone()).unwrap_or_else(|| secret.clone());
            if let Some(owner) = stack.objects.get(&owner) {
                let complaint =
                    format!("{secret} already comes from {}", owner.origin.location("spec.writeSecret.name"));
                errors.push(writer.origin.error("spec.writeSecret.name", complaint));
            }
        }
        if errors.is_empty() { Ok(stack) } else { Err(errors) }
    }
}
