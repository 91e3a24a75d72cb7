//! As much of an API server as the controller uses: versions, finalizers, the status subresource and watches.

use std::{collections::BTreeMap, sync::Arc};

use http::StatusCode;
use serde_json::{Value as Json, json};
use tokio::sync::mpsc;

use super::{
    judge,
    repository::{GROUP, NAMESPACE},
    rotation,
    world::World,
};
use crate::{
    manifest::{Class, ObjectRef},
    module::revision,
    store::envelope::{self, Envelope},
    system::Clock,
};

pub const CRDS: &str = "customresourcedefinitions";

/// No two kinds have the same plural.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub plural: String,
    pub namespace: String,
    pub name: String,
}

/// An empty namespace stands for all. The selector is `KEY`, `KEY=VALUE` or empty.
pub struct Scope {
    pub plural: String,
    pub namespace: String,
    pub selector: String,
}

/// One line of a watch.
pub type Event = (&'static str, Arc<Json>);
pub type Answer = Result<Arc<Json>, StatusCode>;

#[derive(Default)]
pub struct ApiServer {
    pub objects: BTreeMap<Key, Arc<Json>>,
    /// Each one's version is its number, counted from 1.
    history: Vec<(Key, Event)>,
    watches: Vec<(Scope, mpsc::UnboundedSender<Event>)>,
}

impl Scope {
    fn includes(&self, key: &Key, object: &Json) -> bool {
        let labels = &object["metadata"]["labels"];
        key.plural == self.plural
            && (self.namespace.is_empty() || self.namespace == key.namespace)
            && match self.selector.split_once('=') {
                Some((label, value)) => labels[label] == value,
                None => self.selector.is_empty() || labels[&self.selector].is_string(),
            }
    }
}

impl ApiServer {
    pub fn get(&self, key: &Key) -> Answer {
        self.objects.get(key).cloned().ok_or(StatusCode::NOT_FOUND)
    }

    pub fn list(&self, scope: &Scope) -> Json {
        let items = Vec::from_iter(
            self.objects.iter().filter(|(key, object)| scope.includes(key, object)).map(|(_, object)| object),
        );
        json!({"metadata": {"resourceVersion": self.history.len().to_string()}, "items": items})
    }

    pub fn watch(&mut self, scope: Scope, since: usize) -> mpsc::UnboundedReceiver<Event> {
        let (sender, receiver) = mpsc::unbounded_channel();
        for (_, event) in self.history[since..].iter().filter(|(key, (_, object))| scope.includes(key, object)) {
            sender.send(event.clone()).unwrap();
        }
        self.watches.push((scope, sender));
        receiver
    }

    pub fn create(&mut self, world: &mut World, key: &Key, mut object: Json) -> Answer {
        if self.objects.contains_key(key) {
            return Err(StatusCode::CONFLICT);
        }
        let metadata = &mut object["metadata"];
        (metadata["uid"], metadata["generation"]) = (format!("uid-{}", self.history.len()).into(), 1.into());
        if !key.namespace.is_empty() {
            metadata["namespace"] = key.namespace.as_str().into();
        }
        if key.plural == CRDS {
            object["spec"]["versions"].take();
            object["status"] = json!({"conditions": [{"type": "Established", "status": "True"}]});
        }
        Ok(self.commit(world, key, "ADDED", object))
    }

    /// Fails if the changed object has another version than the stored one.
    pub fn update(&mut self, world: &mut World, key: &Key, change: impl FnOnce(&mut Json)) -> Answer {
        let old = self.get(key)?;
        let mut new = Json::clone(&old);
        change(&mut new);
        if new["metadata"]["resourceVersion"] != old["metadata"]["resourceVersion"] {
            return Err(StatusCode::CONFLICT);
        }
        let is_deleting = |object: &Json| object["metadata"]["deletionTimestamp"].is_string();
        let finalizers = |object: &Json| object["metadata"]["finalizers"].as_array().cloned().unwrap_or_default();
        if is_deleting(&old) && finalizers(&new).iter().any(|it| !finalizers(&old).contains(it)) {
            return Err(StatusCode::UNPROCESSABLE_ENTITY);
        }
        let is_edited = new["spec"] != old["spec"] || is_deleting(&new) != is_deleting(&old);
        new["metadata"]["generation"] = (old["metadata"]["generation"].as_u64().unwrap() + u64::from(is_edited)).into();
        new["metadata"]["uid"] = old["metadata"]["uid"].clone();
        if new == *old {
            return Ok(old);
        }
        let is_gone = is_deleting(&new) && new["metadata"]["finalizers"][0].is_null();
        Ok(self.commit(world, key, if is_gone { "DELETED" } else { "MODIFIED" }, new))
    }

    pub fn delete(&mut self, world: &mut World, key: &Key, version: &Json) -> Answer {
        let now = world.clock.now_text();
        self.update(world, key, |object| {
            let metadata = object["metadata"].as_object_mut().unwrap();
            metadata.entry("deletionTimestamp").or_insert(now.into());
            metadata.extend(version.as_str().map(|version| ("resourceVersion".into(), version.into())));
        })
    }

    fn commit(&mut self, world: &mut World, key: &Key, what: &'static str, mut object: Json) -> Arc<Json> {
        object["metadata"]["resourceVersion"] = (self.history.len() + 1).to_string().into();
        let (object, exists) = (Arc::new(object), what != "DELETED");
        let old = if exists { self.objects.insert(key.clone(), object.clone()) } else { self.objects.remove(key) };
        tell(world, key, old.as_deref(), exists.then_some(&object));
        self.watches
            .retain(|(scope, sender)| !scope.includes(key, &object) || sender.send((what, object.clone())).is_ok());
        self.history.push((key.clone(), (what, object.clone())));
        object
    }
}

pub fn is_resource(object: &Json) -> bool {
    object["apiVersion"].as_str().is_some_and(|version| version.starts_with(GROUP))
}

/// A resource, an instance or a Module.
pub fn is_judged(object: &Json) -> bool {
    is_resource(object) || ObjectRef::of(object).is_some_and(|id| matches!(id.class(), Class::Instance | Class::Module))
}

/// Keeps the judge informed.
fn tell(world: &mut World, key: &Key, old: Option<&Json>, new: Option<&Json>) {
    let object = new.or(old).unwrap();
    world.writes += u64::from(key.plural != "leases");
    if key.namespace == NAMESPACE {
        if new.is_some() {
            world.in_namespace.insert(key.name.clone())
        } else {
            world.in_namespace.remove(&key.name)
        };
    }
    if world.platform.is_some() && is_resource(object) {
        judge::check_message(world, &object.to_string());
    }
    if is_judged(object) {
        let reason = |object: Option<&Json>| {
            object.and_then(|it| it["status"]["conditions"][1]["reason"].as_str()).map(str::to_owned)
        };
        match (new, reason(new)) {
            (None, _) => world.say(format!("{} is gone", key.name)),
            (_, Some(now)) if Some(&now) != reason(old).as_ref() => world.say(format!("{} says {now}", key.name)),
            _ => {}
        }
        match new.is_some_and(|new| new["metadata"]["deletionTimestamp"].is_string()) {
            true => world.consent.leaving.insert(key.name.clone()),
            false => world.consent.leaving.remove(&key.name),
        };
    } else if key.plural == "secrets" {
        let envelope = Envelope { head: serde::Deserialize::deserialize(object).unwrap(), parts: Vec::new() };
        if let Some(owner) = envelope::owner_of_head(&envelope.head.metadata).filter(|it| it.kind != revision::KIND) {
            world.note_record(
                &owner.name,
                new.map(|_| envelope.open(&owner, &rotation::all_keys()).unwrap()).as_deref(),
            );
        }
    }
}
