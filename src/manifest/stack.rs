//! The objects of one run and where each was written. Loaders make a stack; the runner knows no file format.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    sync::Arc,
};

use serde_json::Value as Json;

use super::{Manifest, ObjectRef, Trees, input_grant};
use crate::source::{Origin, SourceError};

/// The name of a ConfigMap that the runner supplies to generated objects: unknown in a plan, and known in an apply.
/// No manifest can have that name.
pub const APPLY_INPUT: &str = "(apply)";

/// As it was written. Loaders still change it, so it is parsed only when a run begins.
#[derive(Clone, Debug)]
pub struct Object {
    pub id: ObjectRef,
    pub manifest: Arc<Json>,
    pub origin: Arc<Origin>,
    /// Present if it was generated from .tf files. A manifest's limits then do not bind it.
    pub compiled: Option<Trees>,
}

impl Object {
    pub fn parse(&self) -> Manifest {
        Manifest::with_trees(self.id.clone(), self.manifest.clone(), self.compiled.as_ref())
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
        for writer in stack.objects.values().filter(|object| object.id.has_record()) {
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

    /// One object for each namespace that has any.
    pub fn input_grants(&self) -> Vec<Manifest> {
        input_grant::gathered(self.objects.iter().map(|(id, object)| (id, &object.manifest)))
    }

    /// The object that one of [`Manifest::needs`] stands for.
    pub fn needed(&self, id: &ObjectRef) -> Option<Manifest> {
        match id.is_input_grants() {
            true => self.input_grants().into_iter().find(|grants| grants.id == *id),
            false => self.objects.get(id).map(Object::parse),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{expression::Expression, manifest::Compiled};

    #[test]
    fn a_generated_object_has_no_limits_and_takes_its_trees() {
        let (text, mut inputs) = ("not ( an expression", serde_json::Map::new());
        for (number, kind) in ["data", "ephemeral"].into_iter().cycle().take(300).enumerate() {
            inputs.insert(format!("i{number}"), json!({kind: {"type": "x_y", "expressions": {"a": text}}}));
        }
        let spec = json!({
        "inputs": inputs,
        "expressions": {"a": text},
        "lifecycle": {"replaceTriggeredBy": {"a": text}},
        "writeSecret": {"name": "s", "keys": {"a": text}},
        });
        let (id, json) = (ObjectRef::new("x.tfbridge.dev", "Y", "", "y"), Arc::new(json!({"spec": spec})));
        assert!(Manifest::named(id.clone(), json.clone()).spec.excess.is_some());

        let trees = Arc::new(BTreeMap::from([(text.to_owned(), Expression::parse("i0").unwrap())]));
        let Manifest { spec, problems, .. } = Manifest::with_trees(id, json, Some(&trees));
        let own = [&spec.expressions, &spec.lifecycle.replace_triggered_by];
        let of_inputs = spec.inputs.values().map(|input| &input.query().unwrap().expressions);
        let all = of_inputs.chain(own).chain(&spec.write_secret.as_ref().unwrap().keys);
        let read = Vec::from_iter(all.flat_map(BTreeMap::values).flat_map(Compiled::variables));
        assert_eq!((problems.len(), read), (0, vec!["i0".to_owned(); 303]));
    }
}
