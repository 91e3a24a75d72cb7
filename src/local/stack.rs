//! The objects of one run and where each was written. Loaders make a stack; the runner knows no file format.

use std::{
    collections::{BTreeMap, HashMap, btree_map::Entry},
    fmt,
    sync::Arc,
};

use serde_json::Value as Json;

use crate::{
    manifest::{Class, ObjectRef},
    value::{Path, Step},
};

/// The line of a value and of everything in it.
#[derive(Clone, Debug, Default)]
pub struct Lines {
    pub line: usize,
    /// Where the value was written, if that may be another file than the object's.
    pub file: Option<Arc<str>>,
    /// The value was kept as text, although it had no quotes and looks like a number or a bool.
    pub doubtful: bool,
    pub children: Vec<(Step, Lines)>,
}

impl Lines {
    pub fn has_doubts(&self) -> bool {
        self.doubtful || self.children.iter().any(|(_, child)| child.has_doubts())
    }

    pub fn child(&self, step: &Step) -> Option<&Lines> {
        self.children.iter().find(|(key, _)| key == step).map(|(_, lines)| lines)
    }
}

#[derive(Clone, Debug)]
pub struct Origin {
    pub file: Arc<str>,
    pub lines: Lines,
}

impl Origin {
    /// `FILE:LINE` of a field, or of as much of its path as was written.
    pub fn place(&self, field: &str) -> String {
        let path: Path = field.parse().unwrap_or_default();
        let written = path.iter().scan(&self.lines, |lines, step| {
            *lines = lines.child(step)?;
            Some(*lines)
        });
        let lines = written.last().unwrap_or(&self.lines);
        format!("{}:{}", lines.file.as_ref().unwrap_or(&self.file), lines.line)
    }

    pub fn mistake(&self, field: &str, complaint: impl fmt::Display) -> Mistake {
        let message = if field.is_empty() { complaint.to_string() } else { format!("{field}: {complaint}") };
        Mistake { place: self.place(field), message }
    }
}

/// Something wrong with the files themselves. Nothing runs while there is one.
#[derive(Debug, thiserror::Error)]
#[error("{place}: {message}")]
pub struct Mistake {
    pub place: String,
    pub message: String,
}

#[derive(Clone, Debug)]
pub struct Object {
    pub id: ObjectRef,
    pub manifest: Arc<Json>,
    pub origin: Arc<Origin>,
}

#[derive(Clone, Default)]
pub struct Stack {
    pub objects: BTreeMap<ObjectRef, Object>,
    /// For each Secret that a `spec.writeSecret` names, the resource that writes it.
    pub writers: HashMap<ObjectRef, ObjectRef>,
}

impl Stack {
    /// Refuses an object that is defined twice, also by a `writeSecret`.
    pub fn new(objects: Vec<Object>) -> Result<Self, Vec<Mistake>> {
        let mut stack = Self::default();
        let mut mistakes = Vec::new();
        for object in objects {
            match stack.objects.entry(object.id.clone()) {
                Entry::Vacant(free) => drop(free.insert(object)),
                Entry::Occupied(first) => {
                    let complaint =
                        format!("duplicate object: {} is also at {}", object.id, first.get().origin.place(""));
                    mistakes.push(object.origin.mistake("", complaint));
                }
            }
        }
        for writer in stack.objects.values().filter(|object| object.id.class() == Class::Resource) {
            let Some(name) = writer.manifest["spec"]["writeSecret"]["name"].as_str() else { continue };
            let secret = ObjectRef::new("", "Secret", &writer.id.namespace, name);
            let owner = stack.writers.insert(secret.clone(), writer.id.clone()).unwrap_or_else(|| secret.clone());
            if let Some(owner) = stack.objects.get(&owner) {
                let complaint = format!("{secret} already comes from {}", owner.origin.place("spec.writeSecret.name"));
                mistakes.push(writer.origin.mistake("spec.writeSecret.name", complaint));
            }
        }
        if mistakes.is_empty() { Ok(stack) } else { Err(mistakes) }
    }
}
