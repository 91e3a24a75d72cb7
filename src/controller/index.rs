//! Who needs whom, as the watches last saw it, and which jobs each change calls for.
//!
//! Only Providers, provider configs and Namespaces are kept whole. Of a resource it keeps links and fingerprints.
//! Secrets and ConfigMaps appear only while they are held or written by the bridge, and never with their contents.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use serde_json::Value as Json;

use super::{
    FINALIZER,
    queue::Lane,
    shard::{self, Selector},
    summary::{self, is_config},
};
use crate::{
    manifest::{self, Class, ObjectRef},
    status::Reason,
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Job {
    Reconcile(ObjectRef),
    /// Add or release the finalizer that keeps an object while resources depend on it.
    Hold(ObjectRef),
}

pub type Wakes = Vec<(Job, Lane)>;
type Links = HashMap<ObjectRef, BTreeSet<ObjectRef>>;

#[derive(Default)]
struct Entry {
    version: u64,
    request: u64,
    content: u64,
    deleting: bool,
    held: bool,
    /// Another shard holds this ClusterProviderConfig, perhaps for resources in namespaces that are not watched here.
    held_elsewhere: bool,
    /// Its labels put it in this shard. Only those of a resource count.
    selected: bool,
    settled: bool,
    reason: Option<Reason>,
    /// What the spec names, the Secret that it writes included.
    named: Vec<ObjectRef>,
    /// What the engine looked up besides, such as the provider config in the record.
    extra: Vec<ObjectRef>,
    writer: Option<ObjectRef>,
    object: Option<Arc<Json>>,
}

impl Entry {
    fn needs(&self) -> impl Iterator<Item = &ObjectRef> {
        self.named.iter().chain(&self.extra)
    }
}

pub struct Index {
    hold_finalizer: String,
    selector: Selector,
    entries: HashMap<ObjectRef, Entry>,
    readers: Links,
    written: Links,
    /// The watches that have not finished their first list.
    unlisted: HashSet<String>,
}

/// The name of the watch on CRDs, which starts the others.
pub const CRD_WATCH: &str = "CustomResourceDefinition";

fn has_status(object: &ObjectRef) -> bool {
    is_config(object) || matches!(object.class(), Class::Resource | Class::Provider)
}

pub fn is_kept_whole(object: &ObjectRef) -> bool {
    is_config(object) || matches!(object.class(), Class::Provider | Class::Namespace)
}

fn can_be_held(object: &ObjectRef) -> bool {
    is_config(object) || matches!(object.class(), Class::Provider | Class::Secret | Class::ConfigMap)
}

fn unlink(links: &mut Links, from: &ObjectRef, to: &ObjectRef) {
    if links.get_mut(from).is_some_and(|set| set.remove(to) && set.is_empty()) {
        links.remove(from);
    }
}

/// What `step` reaches from `start`, going on only through provider configs. Lazy, so that a search can stop early.
fn through_configs<'a, I: Iterator<Item = &'a ObjectRef>>(
    start: &'a ObjectRef,
    step: impl Fn(&'a ObjectRef) -> I,
) -> impl Iterator<Item = &'a ObjectRef> {
    let mut seen = HashSet::new();
    let mut pending = vec![step(start)];
    std::iter::from_fn(move || {
        loop {
            match pending.last_mut()?.next() {
                None => drop(pending.pop()),
                Some(next) if seen.insert(next) => {
                    pending.extend(is_config(next).then(|| step(next)));
                    return Some(next);
                }
                Some(_) => {}
            }
        }
    })
}

impl Index {
    pub fn new(hold_finalizer: String, selector: Selector) -> Self {
        let unlisted = HashSet::from([CRD_WATCH.to_owned()]);
        Self {
            hold_finalizer,
            selector,
            entries: HashMap::new(),
            readers: Links::new(),
            written: Links::new(),
            unlisted,
        }
    }

    pub fn set_listed(&mut self, watch: &str, listed: bool) {
        if listed {
            self.unlisted.remove(watch);
        } else {
            self.unlisted.insert(watch.to_owned());
        }
    }

    /// Until then, the absence of a reader means nothing.
    pub fn is_complete(&self) -> bool {
        self.unlisted.is_empty()
    }

    /// Takes in a new or changed object. Its dependents are woken in `lane`.
    pub fn put(&mut self, key: &ObjectRef, object: Json, lane: Lane) -> Wakes {
        let class = key.class();
        let secret = (class == Class::Resource).then(|| summary::secret_to_write(key, &object)).flatten();
        let settled = summary::is_settled(&object);
        let own_lane = if settled { lane } else { Lane::Urgent };
        let held = summary::finalizers(&object).any(|name| name == self.hold_finalizer);
        // `kubectl replace` drops finalizers.
        let unguarded = class == Class::Resource && !summary::finalizers(&object).any(|name| name == FINALIZER);
        let entry = Entry {
            version: summary::version(&object),
            request: summary::request_fingerprint(&object),
            content: summary::content_fingerprint(class, &object),
            deleting: summary::is_deleting(&object),
            held,
            held_elsewhere: class == Class::ClusterProviderConfig
                && summary::finalizers(&object).any(|name| shard::is_hold(name) && name != self.hold_finalizer),
            selected: class != Class::Resource || self.selector.matches(&object),
            settled,
            reason: summary::status_of(&object).reason(),
            named: manifest::needs_of(&object).into_iter().chain(secret).collect(),
            extra: self.extra_needs(key),
            writer: summary::writer_of(&key.namespace, &object).filter(|_| class == Class::Secret).map(|found| found.0),
            object: is_kept_whole(key).then(|| Arc::new(object)),
        };
        let old = self.entries.get(key);
        let mut wakes = Wakes::new();
        if has_status(key)
            && (unguarded || old.is_none_or(|old| (old.request, old.selected) != (entry.request, entry.selected)))
        {
            wakes.push((Job::Reconcile(key.clone()), own_lane));
        }
        // The contents of the other kinds are not watched, so any event may be a change.
        if !has_status(key) || old.is_none_or(|old| old.content != entry.content) {
            wakes.extend(self.wake_dependents(key, lane));
            let waiting = self.suppliers(key).filter(|supplier| self.waits_for_readers(supplier));
            wakes.extend(waiting.map(|supplier| (Job::Reconcile(supplier.clone()), lane)));
        }
        if can_be_held(key) && (entry.held || self.is_in_use(key)) {
            wakes.push((Job::Hold(key.clone()), Lane::Urgent));
        }
        wakes.extend(entry.writer.clone().map(|writer| (Job::Reconcile(writer), lane)));
        let kept = has_status(key) || entry.object.is_some() || entry.held || entry.writer.is_some();
        wakes.extend(self.replace(key, kept.then_some(entry)));
        wakes
    }

    pub fn remove(&mut self, key: &ObjectRef) -> Wakes {
        let mut wakes = self.wake_dependents(key, Lane::Urgent);
        wakes.extend(has_status(key).then(|| (Job::Reconcile(key.clone()), Lane::Urgent)));
        wakes.extend(self.replace(key, None));
        wakes
    }

    /// Ends a list of the objects in `scope`: whatever it lacks was deleted unseen.
    pub fn keep_only(&mut self, scope: impl Fn(&ObjectRef) -> bool, listed: &HashSet<ObjectRef>) -> Wakes {
        let known = self.entries.keys().chain(self.readers.keys().filter(|key| !has_status(key)));
        let gone = Vec::from_iter(known.filter(|key| scope(key) && !listed.contains(key)).cloned());
        gone.iter().flat_map(|key| self.remove(key)).collect()
    }

    pub fn wake_all(&self, scope: impl Fn(&ObjectRef) -> bool) -> Wakes {
        let job = |key: &ObjectRef| if can_be_held(key) { Job::Hold(key.clone()) } else { Job::Reconcile(key.clone()) };
        self.entries.keys().filter(|key| scope(key)).map(|key| (job(key), Lane::Urgent)).collect()
    }

    /// For the start of a term as leader.
    pub fn wake_everything(&self) -> Wakes {
        let lane = |entry: &Entry| if entry.settled { Lane::Routine } else { Lane::Urgent };
        let objects = self.entries.iter().filter(|(key, _)| has_status(key));
        let holds = self.entries.keys().chain(self.readers.keys()).filter(|key| can_be_held(key));
        let holds = holds.map(|key| (Job::Hold(key.clone()), Lane::Urgent));
        holds.chain(objects.map(|(key, entry)| (Job::Reconcile(key.clone()), lane(entry)))).collect()
    }

    pub fn wake_dependents(&self, key: &ObjectRef, lane: Lane) -> Wakes {
        self.dependents(key).map(|reader| (Job::Reconcile(reader.clone()), lane)).collect()
    }

    pub fn version(&self, key: &ObjectRef) -> Option<u64> {
        self.entries.get(key).map(|entry| entry.version)
    }

    /// The provider config that a job's calls go through.
    pub fn config_of(&self, job: &Job) -> Option<ObjectRef> {
        let Job::Reconcile(key) = job else { return None };
        self.entries.get(key)?.named.iter().find(|need| is_config(need) && need.group == key.group).cloned()
    }

    pub fn extra_needs(&self, key: &ObjectRef) -> Vec<ObjectRef> {
        self.entries.get(key).map(|entry| entry.extra.clone()).unwrap_or_default()
    }

    pub fn set_extra_needs(&mut self, key: &ObjectRef, extra: Vec<ObjectRef>) -> Wakes {
        let Some(old) = self.entries.get(key).filter(|old| old.extra != extra) else { return Wakes::new() };
        let entry = Entry { extra, named: old.named.clone(), writer: None, object: None, ..*old };
        self.replace(key, Some(entry))
    }

    /// Swaps an entry and its links. Wakes what may have been waiting for this object to let go.
    fn replace(&mut self, key: &ObjectRef, entry: Option<Entry>) -> Wakes {
        fn links(entry: &Entry) -> (&[ObjectRef], &[ObjectRef], &Option<ObjectRef>, [bool; 2]) {
            (&entry.named, &entry.extra, &entry.writer, [entry.deleting, entry.held_elsewhere])
        }
        if self.entries.get(key).map(links) == entry.as_ref().map(links) {
            self.entries.extend(entry.map(|entry| (key.clone(), entry)));
            return Wakes::new();
        }
        let mut wakes = self.wake_suppliers(key);
        if let Some(old) = self.entries.remove(key) {
            old.needs().for_each(|need| unlink(&mut self.readers, need, key));
            old.writer.iter().for_each(|writer| unlink(&mut self.written, writer, key));
        }
        if let Some(entry) = entry {
            for need in entry.needs() {
                self.readers.entry(need.clone()).or_default().insert(key.clone());
            }
            if let Some(writer) = &entry.writer {
                self.written.entry(writer.clone()).or_default().insert(key.clone());
            }
            self.entries.insert(key.clone(), entry);
        }
        wakes.extend(self.wake_suppliers(key));
        wakes
    }

    fn wake_suppliers(&self, key: &ObjectRef) -> Wakes {
        let job = |supplier: &ObjectRef| match can_be_held(supplier) {
            true => Some(Job::Hold(supplier.clone())),
            false => (self.is_deleting(supplier) || self.waits_for_readers(supplier))
                .then(|| Job::Reconcile(supplier.clone())),
        };
        self.suppliers(key).filter_map(job).map(|job| (job, Lane::Urgent)).collect()
    }

    fn direct_readers<'a>(&'a self, key: &ObjectRef) -> impl Iterator<Item = &'a ObjectRef> + use<'a> {
        self.readers.get(key).into_iter().flatten()
    }

    fn dependents<'a>(&'a self, key: &'a ObjectRef) -> impl Iterator<Item = &'a ObjectRef> {
        through_configs(key, |at| self.direct_readers(at))
    }

    fn suppliers<'a>(&'a self, key: &'a ObjectRef) -> impl Iterator<Item = &'a ObjectRef> {
        through_configs(key, |at| self.entries.get(at).into_iter().flat_map(Entry::needs))
    }

    fn is_deleting(&self, key: &ObjectRef) -> bool {
        self.entries.get(key).is_some_and(|entry| entry.deleting)
    }

    pub fn has_readers(&self, key: &ObjectRef) -> bool {
        self.readers.contains_key(key)
    }

    fn waits_for_readers(&self, key: &ObjectRef) -> bool {
        self.entries.get(key).is_some_and(|entry| entry.reason == Some(Reason::WaitingForReaders))
    }

    /// Whether it exists and belongs to this shard.
    pub fn is_selected(&self, key: &ObjectRef) -> bool {
        self.entries.get(key).is_some_and(|entry| entry.selected)
    }

    /// How many of this shard's resources have each group, kind and reason.
    pub fn census(&self) -> HashMap<(String, String, Option<Reason>), i64> {
        let mut counts = HashMap::new();
        for (key, entry) in self.entries.iter().filter(|(key, entry)| entry.selected && key.class() == Class::Resource)
        {
            *counts.entry((key.group.clone(), key.kind.clone(), entry.reason)).or_default() += 1;
        }
        counts
    }

    /// One that [`is_kept_whole`].
    pub fn object(&self, key: &ObjectRef) -> Option<Arc<Json>> {
        self.entries.get(key)?.object.clone()
    }

    pub fn is_held(&self, key: &ObjectRef) -> bool {
        self.entries.get(key).is_some_and(|entry| entry.held)
    }

    /// Whether some resource could not be deleted without this object.
    pub fn is_in_use(&self, key: &ObjectRef) -> bool {
        match key.class() {
            Class::Secret | Class::ConfigMap => {
                self.direct_readers(key).any(|reader| is_config(reader) && self.is_in_use(reader))
            }
            _ => can_be_held(key) && self.dependents(key).any(|reader| reader.class() == Class::Resource),
        }
    }

    pub fn secrets_written_by(&self, key: &ObjectRef) -> Vec<ObjectRef> {
        self.written.get(key).into_iter().flatten().cloned().collect()
    }

    /// The chain of inputs and provider configs that leads from `key` back to it.
    pub fn cycle(&self, key: &ObjectRef) -> Vec<ObjectRef> {
        manifest::find_cycle(key, |at| self.entries.get(at).into_iter().flat_map(|entry| entry.named.iter().cloned()))
    }

    /// The resources whose deletion has to come first. Where two that are being deleted read each other, neither waits.
    pub fn blocking_readers(&self, key: &ObjectRef) -> Vec<ObjectRef> {
        let mut upstream = HashSet::from([key]);
        let mut pending = vec![key];
        while let Some(at) = pending.pop() {
            pending.extend(self.suppliers(at).filter(|supplier| upstream.insert(supplier)));
        }
        let in_deadlock = |reader: &ObjectRef| reader == key || (upstream.contains(reader) && self.is_deleting(reader));
        let readers = self.dependents(key).filter(|reader| match reader.class() {
            Class::Resource => !in_deadlock(reader),
            _ => !upstream.contains(reader) && self.entries.get(reader).is_some_and(|entry| entry.held_elsewhere),
        });
        Vec::from_iter(BTreeSet::from_iter(readers.cloned()))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn key(kind: &str, name: &str) -> ObjectRef {
        ObjectRef::new(if kind == "Secret" { "" } else { "a.tfbridge.dev" }, kind, "team", name)
    }

    fn object(kind: &str, name: &str, spec: Json) -> Json {
        let metadata = json!({"name": name, "namespace": "team", "generation": 1, "finalizers": [FINALIZER]});
        json!({"apiVersion": key(kind, name).api_version(), "kind": kind, "metadata": metadata, "spec": spec})
    }

    fn reading(name: &str) -> Json {
        json!({"inputs": {"x": {"resource": {"kind": "Db", "name": name}}}})
    }

    fn deleting(mut object: Json) -> Json {
        object["metadata"]["deletionTimestamp"] = "now".into();
        object
    }

    /// The names of the objects to reconcile.
    fn put(index: &mut Index, object: &Json) -> Vec<String> {
        let wakes = index.put(&ObjectRef::of(object).unwrap(), object.clone(), Lane::Urgent);
        let names = wakes.into_iter().filter_map(|(job, _)| match job {
            Job::Reconcile(key) => Some(key.name),
            Job::Hold(_) => None,
        });
        Vec::from_iter(BTreeSet::from_iter(names))
    }

    fn index(objects: &[Json]) -> Index {
        let mut index = Index::new("hold".into(), Selector::default());
        objects.iter().for_each(|object| drop(put(&mut index, object)));
        index
    }

    #[test]
    fn a_status_wakes_readers_and_a_request_wakes_the_object() {
        let mut db = object("Db", "db", json!({}));
        let mut index = index(&[db.clone(), object("Db", "app", reading("db"))]);
        db["metadata"]["finalizers"] = json!([FINALIZER, "x"]);
        db["metadata"]["annotations"] = json!({"example.com/note": "x"});
        assert_eq!(put(&mut index, &db), [""; 0]);
        db["status"] = json!({"id": "1"});
        assert_eq!(put(&mut index, &db), ["app"]);
        db["metadata"]["annotations"][manifest::APPROVE_ANNOTATION] = "1".into();
        assert_eq!(put(&mut index, &db), ["db"]);
        db["metadata"]["finalizers"] = json!([]);
        assert_eq!(put(&mut index, &db), ["db"]);
    }

    #[test]
    fn a_secret_is_in_use_only_through_a_config_that_is() {
        let inputs = json!({"inputs": {"x": {"secret": {"name": "login"}}}});
        let (login, secret) = (key("Secret", "login"), object("Secret", "login", Json::Null));
        let mut index = index(&[object("ProviderConfig", "default", inputs)]);
        assert!(!index.is_in_use(&login));
        put(&mut index, &object("Db", "db", json!({})));
        assert!(index.is_in_use(&login) && index.is_in_use(&ObjectRef::provider("a")));
        assert_eq!(put(&mut index, &secret), ["db", "default"]);
        assert!(!index.entries.contains_key(&login));
        assert!(index.remove(&key("Db", "db")).contains(&(Job::Hold(login.clone()), Lane::Urgent)));
        assert!(!index.is_in_use(&login));
    }

    #[test]
    fn deletion_waits_for_readers_through_configs() {
        let user = object("Db", "role", json!({"providerConfigRef": {"name": "inner"}}));
        let db = deleting(object("Db", "db", json!({})));
        let mut index = index(&[db, object("ProviderConfig", "inner", reading("db")), user]);
        assert_eq!(index.blocking_readers(&key("Db", "db")), [key("Db", "role")]);
        assert!(index.remove(&key("Db", "role")).contains(&(Job::Reconcile(key("Db", "db")), Lane::Urgent)));
        assert_eq!(index.blocking_readers(&key("Db", "db")), []);
    }

    #[test]
    fn a_cluster_config_stands_in_for_the_readers_that_only_another_shard_sees() {
        let input = json!({"inputs": {"x": {"resource": {"kind": "Db", "name": "db", "namespace": "team"}}}});
        let mut config = object("ClusterProviderConfig", "shared", input);
        config["metadata"]["finalizers"] = json!(["other.in-use.tfbridge.dev/state"]);
        let mut index = index(&[deleting(object("Db", "db", json!({}))), config.clone()]);
        assert_eq!(index.blocking_readers(&key("Db", "db")), [key("ClusterProviderConfig", "shared")]);
        config["metadata"]["finalizers"] = json!([]);
        assert_eq!(put(&mut index, &config), ["db"]);
        assert_eq!(index.blocking_readers(&key("Db", "db")), []);
    }

    #[test]
    fn members_of_a_cycle_can_be_deleted_together() {
        let (a, b) = (object("Db", "a", reading("b")), object("Db", "b", reading("a")));
        let mut index = index(&[deleting(a), b.clone()]);
        assert_eq!(index.cycle(&key("Db", "a")), [key("Db", "a"), key("Db", "b")]);
        assert_eq!(index.blocking_readers(&key("Db", "a")), [key("Db", "b")]);
        assert_eq!(put(&mut index, &deleting(b)), ["a", "b"]);
        assert_eq!(index.blocking_readers(&key("Db", "a")), []);
    }

    #[test]
    fn a_new_list_reveals_what_was_deleted_unseen() {
        let mut index = index(&[object("Db", "db", json!({})), object("Db", "app", reading("db"))]);
        let wakes = index.keep_only(|key| key.kind == "Db", &HashSet::from([key("Db", "app")]));
        assert!(wakes.contains(&(Job::Reconcile(key("Db", "app")), Lane::Urgent)));
        index.remove(&key("Db", "app"));
        assert!(index.entries.is_empty() && index.readers.is_empty());
    }
}
