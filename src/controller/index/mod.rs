//! Who needs whom, as the watches last saw it, and which tasks each change calls for.
//!
//! Only Providers, Modules, provider configs and Namespaces are kept whole. Of a resource it keeps links and fingerprints.
//! Secrets and ConfigMaps appear only while they are in use or written by the bridge, and never with their contents.

pub mod census;
pub mod claims;
pub mod copies;
pub mod failures;
pub mod families;
pub mod keys;
pub mod modules;
mod newcomers;
mod sharing;

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use tokio::time::Instant;

use self::{census::Census, failures::Failures, families::Families, newcomers::Standing};
use super::{
    election::shard::{self, Selector},
    queue::{Priority, Task},
};
use crate::{
    cluster::meta::{self, FINALIZER},
    graph::{Dependencies, Links, Needs, Successor},
    manifest::{Class, Manifest, ObjectRef},
    status::{Reason, Status},
};

pub type Wakes = Vec<(Task, Priority)>;

struct Entry {
    version: u64,
    request: u64,
    content: u64,
    /// This shard's in-use finalizer.
    has_finalizer: bool,
    /// Its labels put it in this shard. Only those of a resource or an instance count.
    selected: bool,
    settled: bool,
    standing: Standing,
    reason: Option<Reason>,
    shows_a_login: bool,
    /// In the order of [`census::DRIFT_STATES`].
    drift: [bool; 2],
    object: Option<Arc<Manifest>>,
}

pub struct Index {
    in_use_finalizer: String,
    selector: Selector,
    entries: BTreeMap<ObjectRef, Entry>,
    pub census: Census,
    pub dependencies: Dependencies,
    pub families: Families,
    pub failures: Failures,
    /// How many of this shard's resources each provider config has.
    config_users: HashMap<ObjectRef, usize>,
    /// The resources whose records say that they are deleting their readers.
    evicting: HashSet<ObjectRef>,
    /// The resources that wait for their readers, or whose waiting plan lists them.
    waiting: HashSet<ObjectRef>,
    /// By instance, how many changes of what its spec names no step has taken in yet.
    input_changes: HashMap<ObjectRef, u64>,
    /// The watches that have not finished their first list, and since when.
    unlisted: HashMap<String, Instant>,
}

/// The name of the watch on CRDs, which starts the others.
pub const CRD_WATCH: &str = "CustomResourceDefinition";
pub const RECORD_WATCH: &str = "the records";

pub fn is_kept_whole(object: &ObjectRef) -> bool {
    object.is_config() || matches!(object.class(), Class::Provider | Class::Module | Class::Namespace)
}

fn can_be_in_use(object: &ObjectRef) -> bool {
    object.is_config() || matches!(object.class(), Class::Provider | Class::Module | Class::Secret | Class::ConfigMap)
}

fn config_among<'a>(named: &'a [ObjectRef], resource: &ObjectRef) -> Option<&'a ObjectRef> {
    named.iter().find(|need| need.is_config() && need.group == resource.group)
}

fn reconcile<'a>(keys: impl IntoIterator<Item = &'a ObjectRef>, priority: Priority) -> Wakes {
    keys.into_iter().map(|key| (Task::Reconcile(key.clone()), priority)).collect()
}

impl Index {
    pub fn new(in_use_finalizer: String, selector: Selector) -> Self {
        Self {
            in_use_finalizer,
            selector,
            entries: BTreeMap::new(),
            census: Census::default(),
            dependencies: Dependencies::default(),
            families: Families::default(),
            failures: Failures::default(),
            config_users: HashMap::new(),
            evicting: HashSet::new(),
            waiting: HashSet::new(),
            input_changes: HashMap::new(),
            unlisted: [CRD_WATCH, RECORD_WATCH].map(|watch| (watch.to_owned(), Instant::now())).into(),
        }
    }

    pub fn set_listed(&mut self, watch: &str, listed: bool) {
        if listed {
            self.unlisted.remove(watch);
        } else {
            self.unlisted.insert(watch.to_owned(), Instant::now());
        }
    }

    pub fn is_listed(&self, watch: &str) -> bool {
        !self.unlisted.contains_key(watch)
    }

    /// A watch whose first list is overdue.
    pub fn overdue(&self, patience: Duration) -> Option<String> {
        self.unlisted.iter().filter(|(_, since)| since.elapsed() > patience).map(|(watch, _)| watch).min().cloned()
    }

    /// Grows while lists are coming in.
    pub fn size(&self) -> usize {
        self.entries.len()
    }

    /// Until then, the absence of a reader means nothing.
    pub fn is_complete(&self) -> bool {
        self.unlisted.is_empty()
    }

    /// Takes in a new or changed object. Its dependents are woken in `priority`.
    pub fn put(&mut self, object: &Arc<Manifest>, priority: Priority) -> Wakes {
        let (key, class, settled) = (&object.id, object.id.class(), object.is_settled());
        let own_priority = if settled { priority } else { Priority::Urgent };
        // `kubectl replace` drops finalizers.
        let unguarded = key.has_record() && !object.has_finalizer(FINALIZER);
        // Another shard uses it, perhaps for resources in namespaces that are not watched here.
        let is_of_other_shard = |name: &String| shard::is_in_use_finalizer(name) && *name != self.in_use_finalizer;
        let stands_in =
            class == Class::ClusterProviderConfig && object.metadata.finalizers.iter().any(is_of_other_shard);
        let needs = Needs { stands_in, ..Needs::of(object, key.has_status() && object.is_deleting()) };
        let writer = if class == Class::Secret { object.metadata.writer.clone() } else { None };
        let mut wakes = self.reshare(key, Some(object), priority);
        if class == Class::Resource {
            let successor = if needs.is_deleting { None } else { Successor::of(object, object.status()) };
            wakes.extend(reconcile(&self.families.put(key, successor, needs.is_deleting), Priority::Urgent));
        }
        let entry = Entry {
            version: meta::version(object),
            request: meta::request_fingerprint(object),
            content: meta::content_fingerprint(object),
            has_finalizer: object.has_finalizer(&self.in_use_finalizer),
            selected: !key.has_record() || self.selector.matches(&object.metadata.labels),
            settled,
            standing: Standing::of(object),
            reason: object.status().reason(),
            shows_a_login: class == Class::Resource && failures::shows_a_login(object.status()),
            drift: [
                class == Class::Resource && object.status().has_unrepaired_drift(),
                !object.status().drift.is_empty(),
            ],
            object: is_kept_whole(key).then(|| object.clone()),
        };
        wakes.extend(self.wake_configs(key, Some((object.status(), &needs, &entry))));
        // Another shard has taken its own failure out of the status.
        if self.failures.has_any(key) && object.raw_status()[failures::LAST_FAILURE].is_null() {
            wakes.push((Task::Reconcile(key.clone()), Priority::Routine));
        }
        let old = self.entries.get(key);
        wakes.extend(self.wakes_for_modules(object, old, &entry, priority));
        let is_asked = old.is_none_or(|old| (old.request, old.selected) != (entry.request, entry.selected));
        if key.has_status() && (unguarded || is_asked) {
            wakes.push((Task::Reconcile(key.clone()), own_priority));
            wakes.extend(self.wake_waiting_upstream(key));
        }
        // The contents of the other kinds are not watched, so any event may be a change.
        if !key.has_status() || old.is_none_or(|old| old.content != entry.content) {
            wakes.extend(self.wake_dependents(key, priority));
            if !self.waiting.is_empty() {
                let upstream = self.dependencies.upstream(key).filter(|it| *it != key && self.waits_for_readers(it));
                wakes.extend(reconcile(upstream, priority));
            }
            if self.evicting.contains(key) {
                wakes.extend(reconcile(self.dependencies.downstream(key), Priority::Urgent));
            }
        } else if self.evicting.contains(key) && self.dependencies.guests(key).next().is_some() {
            // Its own namespace's readers wait for those of others, and only its message tells that one has gone.
            wakes.extend(reconcile(self.dependencies.downstream(key), Priority::Urgent));
        }
        if can_be_in_use(key) && (entry.has_finalizer || self.is_in_use(key)) {
            wakes.push((Task::InUse(key.clone()), Priority::Urgent));
        }
        wakes.extend(reconcile(writer.iter().chain(self.dependencies.takers(key)), priority));
        let old_needs = self.dependencies.needs(key);
        if (&old_needs.moved_from, old_needs.is_taker) != (&needs.moved_from, needs.is_taker) {
            // An old name may have waited to be free, and a deletion for a mistake to be mended.
            let held = self.dependencies.deleting().filter(|it| it.namespace == key.namespace);
            wakes.extend(reconcile(self.dependencies.predecessors(key).iter().chain(held), priority));
        }
        match entry.reason {
            Some(Reason::WaitingForReaders | Reason::ReplacementRequired) => self.waiting.insert(key.clone()),
            _ => self.waiting.remove(key),
        };
        let is_kept = key.has_status() || entry.object.is_some() || entry.has_finalizer || writer.is_some();
        self.set_entry(key, is_kept.then_some(entry));
        if old_needs != needs || self.dependencies.writer(key) != writer.as_ref() {
            wakes.extend(self.relink(key, |dependencies| {
                dependencies.set_needs(key, needs);
                dependencies.set_writer(key, writer);
            }));
        }
        wakes
    }

    fn set_entry(&mut self, key: &ObjectRef, entry: Option<Entry>) {
        entry.iter().for_each(|new| self.census.add(key, new, 1));
        let old = match entry {
            Some(entry) => self.entries.insert(key.clone(), entry),
            None => self.entries.remove(key),
        };
        old.iter().for_each(|old| self.census.add(key, old, -1));
    }

    pub fn remove(&mut self, key: &ObjectRef) -> Wakes {
        let mut wakes = self.wake_dependents(key, Priority::Urgent);
        wakes.extend(key.has_status().then(|| (Task::Reconcile(key.clone()), Priority::Urgent)));
        wakes.extend(reconcile(&self.families.put(key, None, false), Priority::Urgent));
        wakes.extend(self.wakes_without(key));
        wakes.extend(self.reshare(key, None, Priority::Urgent));
        wakes.extend(self.wake_configs(key, None));
        self.set_entry(key, None);
        self.waiting.remove(key);
        self.input_changes.remove(key);
        wakes.extend(self.relink(key, |dependencies| {
            dependencies.set_needs(key, Needs::default());
            dependencies.set_looked_up(key, Vec::new());
            dependencies.set_writer(key, None);
        }));
        wakes
    }

    /// Takes in what the Secret of a record says. The default is for a record that is gone.
    pub fn put_record(&mut self, owner: &ObjectRef, links: &Links) -> Wakes {
        let mut wakes = Wakes::new();
        if !self.dependencies.has_applied(owner, links) {
            wakes = self.wake_behind_guest(owner);
            wakes.extend(self.relink(owner, |dependencies| dependencies.set_applied(owner, links)));
            wakes.extend(self.wake_module_of(owner));
        }
        self.dependencies.set_predecessors(owner, links.predecessors.clone());
        let is_news = if links.is_evicting { self.evicting.insert(owner.clone()) } else { self.evicting.remove(owner) };
        if is_news {
            wakes.extend(reconcile(self.dependencies.downstream(owner), Priority::Urgent));
        }
        wakes
    }

    /// Ends a list of the objects in `scope`: whatever it lacks was deleted unseen.
    pub fn keep_only(&mut self, scope: impl Fn(&ObjectRef) -> bool, listed: &HashSet<ObjectRef>) -> Wakes {
        let known = self.entries.keys().chain(self.dependencies.needed().filter(|key| !key.has_status()));
        let gone = Vec::from_iter(known.filter(|key| scope(key) && !listed.contains(key)).cloned());
        gone.iter().flat_map(|key| self.remove(key)).collect()
    }

    pub fn wake_all(&self, scope: impl Fn(&ObjectRef) -> bool) -> Wakes {
        let task =
            |key: &ObjectRef| if can_be_in_use(key) { Task::InUse(key.clone()) } else { Task::Reconcile(key.clone()) };
        self.entries.keys().filter(|key| scope(key)).map(|key| (task(key), Priority::Urgent)).collect()
    }

    /// For the start of a term as leader.
    pub fn wake_everything(&self) -> Wakes {
        let priority = |entry: &Entry| if entry.settled { Priority::Routine } else { Priority::Urgent };
        let objects = self.entries.iter().filter(|(key, _)| key.has_status());
        let in_use = self.entries.keys().chain(self.dependencies.needed()).filter(|key| can_be_in_use(key));
        let in_use = in_use.map(|key| (Task::InUse(key.clone()), Priority::Urgent));
        in_use.chain(objects.map(|(key, entry)| (Task::Reconcile(key.clone()), priority(entry)))).collect()
    }

    pub fn wake_dependents(&mut self, key: &ObjectRef, priority: Priority) -> Wakes {
        self.note_input_change(key);
        reconcile(self.dependencies.dependents(key), priority)
    }

    pub fn version(&self, key: &ObjectRef) -> Option<u64> {
        self.entries.get(key).map(|entry| entry.version)
    }

    /// Its [`meta::request_fingerprint`].
    pub fn request(&self, key: &ObjectRef) -> Option<u64> {
        self.entries.get(key).map(|entry| entry.request)
    }

    /// The provider config that a task's calls go through.
    pub fn config_of(&self, task: &Task) -> Option<ObjectRef> {
        let Task::Reconcile(key) = task else { return None };
        config_among(self.dependencies.named(key), key).cloned()
    }

    pub fn configs_in_use(&self) -> usize {
        self.config_users.len()
    }

    /// Takes in what a resource is about to be, and wakes the provider configs whose status would change with that.
    fn wake_configs(&mut self, key: &ObjectRef, next: Option<(&Status, &Needs, &Entry)>) -> Wakes {
        if key.class() != Class::Resource {
            return Wakes::new();
        }
        let was = self.entries.get(key).filter(|entry| entry.selected);
        let next = next.filter(|(_, _, entry)| entry.selected);
        let old = was.and_then(|_| config_among(self.dependencies.named(key), key));
        let new = next.and_then(|(_, needs, _)| config_among(&needs.named, key));
        let showed = was.is_some_and(|entry| entry.shows_a_login);
        let has_turned = old != new || next.is_some_and(|(_, _, entry)| entry.shows_a_login != showed);
        if old != new {
            new.into_iter().for_each(|config| *self.config_users.entry(config.clone()).or_default() += 1);
            if let Some((config, users)) = old.and_then(|config| self.config_users.remove_entry(config)) {
                self.config_users.extend((users > 1).then(|| (config, users - 1)));
            }
        }
        let mut wakes = Wakes::new();
        for (config, status) in [(old.filter(|_| old != new), None), (new, next.map(|(status, ..)| status))] {
            let is_changed =
                |it: &&ObjectRef| self.failures.put(it, key, status) || (has_turned && self.failures.has_any(it));
            wakes.extend(reconcile(config.filter(is_changed), Priority::Routine));
        }
        wakes
    }

    /// Whether a resource of that provider config cannot be read, and none was at its last check.
    pub fn has_failing_login(&self, config: &ObjectRef) -> bool {
        let works = |user: &ObjectRef| self.entries.get(user).is_some_and(|entry| entry.shows_a_login);
        self.failures.any_beyond_spec(config) && !self.dependencies.namers(config).any(works)
    }

    /// Changes with what the user asks of the object, and with the provider configs and credentials that it uses.
    pub fn call_fingerprint(&self, key: &ObjectRef) -> u64 {
        let basis = |supplier: &ObjectRef| {
            let entry = self.entries.get(supplier)?;
            Some(if supplier.has_status() { entry.content } else { entry.version })
        };
        let suppliers = self.dependencies.suppliers(key).filter(|supplier| can_be_in_use(supplier));
        meta::fingerprint((self.request(key), Vec::from_iter(suppliers.map(basis))))
    }

    /// What the engine looked up besides what the spec names.
    pub fn extra_needs(&self, key: &ObjectRef) -> Vec<ObjectRef> {
        self.dependencies.looked_up(key).to_vec()
    }

    pub fn set_extra_needs(&mut self, key: &ObjectRef, extra: Vec<ObjectRef>) -> Wakes {
        if !self.entries.contains_key(key) || self.dependencies.looked_up(key) == extra {
            return Wakes::new();
        }
        self.relink(key, |dependencies| dependencies.set_looked_up(key, extra))
    }

    /// Changes the edges of an object. Wakes what may have been waiting for it to let go.
    fn relink(&mut self, key: &ObjectRef, change: impl FnOnce(&mut Dependencies)) -> Wakes {
        let mut wakes = self.wake_suppliers(key);
        change(&mut self.dependencies);
        wakes.extend(self.wake_suppliers(key));
        wakes
    }

    fn wake_suppliers(&self, key: &ObjectRef) -> Wakes {
        let used = self.dependencies.suppliers(key).filter(|supplier| can_be_in_use(supplier));
        let deleting = self.dependencies.sources(key).filter(|source| self.dependencies.is_deleting(source));
        let in_use = used.map(|supplier| (Task::InUse(supplier.clone()), Priority::Urgent));
        in_use.chain(reconcile(deleting, Priority::Urgent)).chain(self.wake_waiting_upstream(key)).collect()
    }

    /// The readers in the namespace of an evicting source wait until the remote objects of its guests are gone.
    fn wake_behind_guest(&self, key: &ObjectRef) -> Wakes {
        if self.dependencies.applied(key).is_empty() {
            return Wakes::new();
        }
        let hosts = self.evicting_upstream(key).into_iter().filter(|it| it.namespace != key.namespace);
        let behind = hosts.flat_map(|host| self.waiting.iter().filter(move |it| it.namespace == host.namespace));
        reconcile(behind, Priority::Urgent)
    }

    fn wake_waiting_upstream(&self, key: &ObjectRef) -> Wakes {
        if self.waiting.is_empty() {
            return Wakes::new();
        }
        reconcile(
            self.dependencies.upstream(key).filter(|it| *it != key && self.waiting.contains(it)),
            Priority::Urgent,
        )
    }

    pub fn has_readers(&self, key: &ObjectRef) -> bool {
        self.dependencies.readers(key).next().is_some()
    }

    /// The resources upstream that are deleting their readers.
    pub fn evicting_upstream(&self, key: &ObjectRef) -> Vec<ObjectRef> {
        if self.evicting.is_empty() {
            return Vec::new();
        }
        self.dependencies.upstream(key).filter(|it| *it != key && self.evicting.contains(it)).cloned().collect()
    }

    fn waits_for_readers(&self, key: &ObjectRef) -> bool {
        self.entries.get(key).is_some_and(|entry| entry.reason == Some(Reason::WaitingForReaders))
    }

    /// Whether it exists and belongs to this shard.
    pub fn is_selected(&self, key: &ObjectRef) -> bool {
        self.entries.get(key).is_some_and(|entry| entry.selected)
    }

    /// The resources whose `movedFrom` names this one, or may be meant to, since they have not settled.
    pub fn takers(&self, key: &ObjectRef) -> Vec<ObjectRef> {
        let is_open = |taker: &ObjectRef| self.entries.get(taker).is_some_and(|entry| !entry.settled);
        let takers = self.dependencies.takers_beside(key);
        takers
            .filter(|(taker, source)| *source == Some(key) || is_open(taker))
            .map(|(taker, _)| taker.clone())
            .collect()
    }

    /// One that [`is_kept_whole`].
    pub fn object(&self, key: &ObjectRef) -> Option<Arc<Manifest>> {
        self.entries.get(key)?.object.clone()
    }

    pub fn has_finalizer(&self, key: &ObjectRef) -> bool {
        self.entries.get(key).is_some_and(|entry| entry.has_finalizer)
    }

    /// Whether some resource could not be deleted without this object.
    pub fn is_in_use(&self, key: &ObjectRef) -> bool {
        match key.class() {
            Class::Secret | Class::ConfigMap => {
                self.dependencies.direct_dependents(key).any(|reader| reader.is_config() && self.is_in_use(reader))
            }
            Class::Module => self.instances_of(key).next().is_some(),
            _ => {
                can_be_in_use(key) && self.dependencies.dependents(key).any(|reader| reader.class() == Class::Resource)
            }
        }
    }
}

#[cfg(test)]
mod tests;
