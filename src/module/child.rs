//! The manifest of an instance's child: what the module asks for, and what the instance adds to that.

use std::collections::{BTreeMap, HashMap, HashSet};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value as Json, json};

use super::inventory::Child;
use crate::{
    manifest::{
        Class, Lifecycle, Manifest, ObjectRef, PAUSED_ANNOTATION, PREVENT_DESTROY_ANNOTATION, PROVIDER_META_ANNOTATION,
        annotation,
        module::{HELD_FINALIZER, INSTANCE_LABEL, INSTANCE_LIFECYCLE},
        stack::Object,
        written_by,
    },
    statefile::address::ADDRESS_ANNOTATION,
    terraform::Lowered,
};

/// A resource as the module asks for it.
#[derive(Clone)]
pub struct Wanted {
    pub object: Object,
    pub secret: Option<Object>,
    /// The other children that it reads.
    pub sources: Vec<ObjectRef>,
    /// A part of it is known only once others are applied.
    pub is_provisional: bool,
}

/// Each comes after its sources.
pub fn wanted(lowered: &Lowered) -> Vec<Wanted> {
    let objects = BTreeMap::from_iter(lowered.objects.iter().map(|object| (&object.id, object)));
    let mut open = HashMap::new();
    for object in objects.values().filter(|object| object.id.class() == Class::Resource) {
        let own = object.parse().direct_needs().into_iter().filter_map(|id| objects.get(&id).copied());
        let (sources, secrets): (Vec<_>, Vec<_>) = own.partition(|it| it.id.class() == Class::Resource);
        let (sources, secret) = (sources.iter().map(|it| it.id.clone()).collect(), secrets.first().copied().cloned());
        let is_provisional = lowered.provisional.contains(&object.id);
        open.insert(&object.id, Wanted { object: (*object).clone(), secret, sources, is_provisional });
    }
    let (mut ordered, mut entered) = (Vec::new(), HashSet::new());
    let mut pending = Vec::from_iter(objects.keys().rev().map(|id| ((*id).clone(), false)));
    while let Some((id, has_sources_done)) = pending.pop() {
        if has_sources_done {
            ordered.extend(open.remove(&id));
        } else if let Some(wanted) = open.get(&id).filter(|_| entered.insert(id.clone())) {
            pending.push((id, true));
            pending.extend(wanted.sources.iter().map(|source| (source.clone(), false)));
        }
    }
    ordered
}

impl Wanted {
    pub fn id(&self) -> &ObjectRef {
        &self.object.id
    }

    pub fn entry(&self) -> Child {
        let text = |key| annotation(&self.object.manifest, key);
        Child {
            address: text(ADDRESS_ANNOTATION).unwrap_or_default().to_owned(),
            object: self.id().clone(),
            secret: self.secret.as_ref().map(|secret| secret.id.name.clone()),
            is_protected: text(PREVENT_DESTROY_ANNOTATION).is_some(),
            is_superseded: false,
            is_forgotten: false,
        }
    }

    /// All that decides what happens to the remote object.
    pub fn content(&self) -> Json {
        json!([self.object.manifest["spec"], self.secret.as_ref().map(|secret| secret_data(&secret.manifest))])
    }
}

/// An API server may spell a number otherwise.
pub fn is_same(own: &Json, stored: &Json) -> bool {
    match (own, stored) {
        (Json::Number(a), Json::Number(b)) if a.is_f64() || b.is_f64() || !a.is_i64() => a.as_f64() == b.as_f64(),
        (Json::Array(a), Json::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_same(a, b)),
        (Json::Object(a), Json::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| is_same(a, b)))
        }
        _ => own == stored,
    }
}

fn secret_data(secret: &Json) -> Json {
    let texts = secret["stringData"].as_object().into_iter().flatten();
    texts.map(|(key, text)| (key, STANDARD.encode(text.as_str().unwrap_or_default()))).collect()
}

/// Whether a cluster has what the module asks of this child or Secret, whatever the instance has added.
pub fn is_written(object: &Object, live: &Manifest) -> bool {
    if object.id.class() == Class::Secret {
        return secret_data(&object.manifest) == live.json()["data"];
    }
    let [own, stored] = [&object.manifest["spec"], live.raw_spec()].map(|spec| {
        let mut spec = spec.clone();
        INSTANCE_LIFECYCLE.iter().for_each(|key| set(&mut spec, "lifecycle", key, None));
        spec
    });
    is_same(&own, &stored)
}

/// Sets or removes an entry of the map `json[map]`, which is absent while it is empty, as an API server has it.
pub fn set(json: &mut Json, map: &str, key: &str, value: Option<Json>) {
    let Some(outer) = json.as_object_mut() else { return };
    let mut entries = outer.remove(map).and_then(|mut it| it.as_object_mut().map(std::mem::take)).unwrap_or_default();
    match value {
        Some(value) => entries.insert(key.to_owned(), value),
        None => entries.remove(key),
    };
    outer.extend((!entries.is_empty()).then(|| (map.to_owned(), entries.into())));
}

fn set_flag(object: &mut Json, key: &str, is_on: bool) {
    set(&mut object["metadata"], "annotations", key, is_on.then(|| "true".into()));
}

pub fn set_held(object: &mut Json, is_held: bool) {
    let mut all = object["metadata"]["finalizers"].as_array().cloned().unwrap_or_default();
    if all.contains(&HELD_FINALIZER.into()) != is_held {
        all.retain(|name| name != HELD_FINALIZER);
        all.extend(is_held.then(|| HELD_FINALIZER.into()));
        object["metadata"]["finalizers"] = all.into();
    }
}

/// An instance, as its children reflect it.
#[derive(Clone, Copy)]
pub struct Parent<'a> {
    pub instance: &'a Manifest,
    /// The spec's, or the record's if that is broken.
    pub lifecycle: &'a Lifecycle,
    /// The keys of the labels that put the instance in its shard, and must put the children there too.
    pub shard_labels: &'a [String],
}

impl Parent<'_> {
    /// Otherwise it is another's object of that name, and is never changed.
    pub fn owns(&self, live: &Manifest) -> bool {
        let id = &self.instance.id;
        let owners = live.json()["metadata"]["ownerReferences"].as_array().into_iter().flatten();
        live.metadata.labels.get(INSTANCE_LABEL) == Some(&id.name)
            || live.has_finalizer(HELD_FINALIZER)
            || owners.into_iter().any(|owner| owner["kind"] == *id.kind && owner["name"] == *id.name)
    }

    /// The live object, or a bare one, with the marks of the instance.
    fn marked(&self, id: &ObjectRef, live: Option<&Manifest>) -> Json {
        let bare = || json!({"metadata": {"name": id.name, "namespace": id.namespace}});
        let mut object = live.map_or_else(bare, |live| Json::clone(live.json()));
        (object["apiVersion"], object["kind"]) = (id.api_version().into(), id.kind.as_str().into());
        set(&mut object["metadata"], "labels", INSTANCE_LABEL, Some(self.instance.id.name.as_str().into()));
        if let Some(uid) = &self.instance.metadata.uid {
            let mut owners = written_by(&self.instance.id);
            // The controller of a Secret counts as its writer, and the children would then be readers of their instance.
            (owners[0]["uid"], owners[0]["controller"]) = (uid.as_str().into(), id.has_record().into());
            object["metadata"]["ownerReferences"] = owners;
        }
        object
    }

    pub fn secret(&self, secret: &Object, live: Option<&Manifest>) -> Json {
        let mut object = self.marked(&secret.id, live);
        object["data"] = secret_data(&secret.manifest);
        object
    }

    /// With the spec that the module asks for, or else with the one that it has.
    pub fn child(&self, child: &Child, wanted: Option<&Object>, live: Option<&Manifest>) -> Json {
        let mut object = self.marked(&child.object, live);
        if let Some(Object { manifest, .. }) = wanted {
            object["spec"] = manifest["spec"].clone();
            let meta = annotation(manifest, PROVIDER_META_ANNOTATION).map(Json::from);
            set(&mut object["metadata"], "annotations", PROVIDER_META_ANNOTATION, meta);
        } else if !object["spec"].is_object() {
            object["spec"] = json!({});
        }
        set(&mut object["metadata"], "annotations", ADDRESS_ANNOTATION, Some(child.address.as_str().into()));
        set_flag(&mut object, PAUSED_ANNOTATION, self.instance.is_paused());
        set_flag(&mut object, PREVENT_DESTROY_ANNOTATION, child.is_protected || self.instance.prevents_destroy());
        for key in self.shard_labels {
            set(
                &mut object["metadata"],
                "labels",
                key,
                self.instance.metadata.labels.get(key).map(|it| it.as_str().into()),
            );
        }
        let (own, default) = (json!(self.lifecycle), json!(Lifecycle::default()));
        for key in INSTANCE_LIFECYCLE {
            set(&mut object["spec"], "lifecycle", key, own.get(key).filter(|it| **it != default[key]).cloned());
        }
        object
    }

    /// A child that is let go of, to be deleted with no further approval. With `spares_remote` it is only forgotten.
    pub fn released(&self, child: &Child, live: &Manifest, spares_remote: bool) -> Json {
        let mut object = self.child(&Child { is_protected: false, ..child.clone() }, None, Some(live));
        set(&mut object["spec"], "lifecycle", "mode", None);
        if spares_remote {
            set(&mut object["spec"], "lifecycle", "deletion", Some("Abandon".into()));
        }
        set_held(&mut object, false);
        object
    }

    /// For a record whose resource is gone: a resource that does nothing until it is deleted and released.
    pub fn stand_in(&self, child: &Child, spec: &Json) -> Json {
        let mut object = self.child(child, None, None);
        object["spec"] = spec.clone();
        set_flag(&mut object, PAUSED_ANNOTATION, true);
        set_held(&mut object, true);
        object
    }
}
