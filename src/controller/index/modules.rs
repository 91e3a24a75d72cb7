//! Which Module serves which instances.

use std::sync::Arc;

use super::{Entry, Index, Wakes, reconcile};
use crate::{
    cluster::meta,
    controller::queue::{Priority, Task},
    manifest::{Class, Manifest, ObjectRef},
    schema::names,
    status::Reason,
};

/// The kind that it has a revision for.
pub fn served_kind(module: &Manifest) -> Option<&str> {
    module.raw_status()["kind"].as_str()
}

impl Index {
    /// The Providers or the Modules.
    pub fn all_of<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Arc<Manifest>> {
        let of_kind = self.entries.range(ObjectRef::new(names::GROUP, kind, "", "")..);
        of_kind
            .take_while(move |(key, _)| key.group == names::GROUP && key.kind == kind)
            .filter_map(|(_, entry)| entry.object.as_ref())
    }

    pub fn module_serving(&self, kind: &str) -> Option<&Arc<Manifest>> {
        self.all_of(names::MODULE).find(|module| served_kind(module) == Some(kind))
    }

    fn instances_of_kind(&self, kind: Option<&str>) -> impl Iterator<Item = &ObjectRef> + use<'_> {
        kind.map(ObjectRef::module_kind).map(|kind| self.dependencies.namers(&kind)).into_iter().flatten()
    }

    pub fn instances_of(&self, module: &ObjectRef) -> impl Iterator<Item = &ObjectRef> + use<'_> {
        self.instances_of_kind(self.entries.get(module).and_then(|entry| served_kind(entry.object.as_ref()?)))
    }

    /// Changes with what the user asks of the instance, and with its Module.
    pub fn instance_fingerprint(&self, key: &ObjectRef) -> u64 {
        let module = self.module_serving(&key.kind).map(|module| meta::content_fingerprint(module));
        meta::fingerprint((self.request(key), module))
    }

    pub(super) fn note_input_change(&mut self, input: &ObjectRef) {
        for instance in self.dependencies.namers(input).filter(|it| it.class() == Class::Instance) {
            *self.input_changes.entry(instance.clone()).or_default() += 1;
        }
    }

    pub fn input_changes(&self, instance: &ObjectRef) -> u64 {
        self.input_changes.get(instance).copied().unwrap_or_default()
    }

    /// Those that came after the step had counted them are left for the next one.
    pub fn take_in_inputs(&mut self, instance: &ObjectRef, counted: u64) {
        if let Some((instance, changes)) = self.input_changes.remove_entry(instance) {
            self.input_changes.extend((changes > counted).then(|| (instance, changes - counted)));
        }
    }

    pub fn awaits_approval(&self, key: &ObjectRef) -> bool {
        self.entries.get(key).is_some_and(|entry| entry.reason == Some(Reason::ApprovalRequired))
    }

    /// Its status counts the instance, and its finalizer depends on it.
    pub(super) fn wake_module_of(&self, instance: &ObjectRef) -> Wakes {
        let module = self.module_serving(&instance.kind).filter(|_| instance.class() == Class::Instance);
        let tasks = |module: &Arc<Manifest>| [Task::Reconcile(module.id.clone()), Task::InUse(module.id.clone())];
        module.into_iter().flat_map(tasks).map(|task| (task, Priority::Urgent)).collect()
    }

    pub fn wake_modules(&self, priority: Priority) -> Wakes {
        reconcile(self.all_of(names::MODULE).map(|module| &module.id), priority)
    }

    pub(super) fn wakes_for_modules(
        &self,
        object: &Manifest,
        old: Option<&Entry>,
        new: &Entry,
        priority: Priority,
    ) -> Wakes {
        let has_new_content = old.is_none_or(|old| old.content != new.content);
        let waits = |entry: &Entry| entry.reason == Some(Reason::ApprovalRequired);
        match object.id.class() {
            Class::Provider if has_new_content => self.wake_modules(priority),
            Class::Module => {
                let instances = self.instances_of_kind(served_kind(object).filter(|_| has_new_content));
                // Another shard may have written the status of an older spec.
                reconcile(instances.chain((!object.is_observed()).then_some(&object.id)), priority)
            }
            Class::Instance if old.is_none_or(|old| waits(old) != waits(new)) => self.wake_module_of(&object.id),
            // Any edit to a child is put back, also one that changes nothing for its readers.
            Class::Resource => reconcile(&object.metadata.writer, priority),
            _ => Wakes::new(),
        }
    }

    /// For an object that is about to leave the index.
    pub(super) fn wakes_without(&self, key: &ObjectRef) -> Wakes {
        match key.class() {
            // Another may have been waiting for its kind.
            Class::Module => {
                [reconcile(self.instances_of(key), Priority::Urgent), self.wake_modules(Priority::Urgent)].concat()
            }
            Class::Provider => self.wake_modules(Priority::Urgent),
            _ => self.wake_module_of(key),
        }
    }
}
