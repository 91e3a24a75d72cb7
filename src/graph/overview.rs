//! Many objects as one person may see them: how each is, what it reads, and who holds it up.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::Timestamp;

use super::{edges::Edges, health::Health};
use crate::{
    manifest::{Class, ConfigRef, Manifest, ObjectRef},
    statefile::address::ADDRESS_ANNOTATION,
    status::{ConditionType, Reason},
};

pub struct Node {
    pub health: Health,
    /// That of Synced, or a word for why there is none.
    pub reason: String,
    /// That of a child in its module.
    pub address: Option<String>,
    /// Absent unless it was read from a cluster.
    pub object: Option<Arc<Manifest>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Relation {
    Inputs,
    Readers,
    Children,
    Instance,
}

#[derive(Default)]
pub struct Overview {
    nodes: BTreeMap<ObjectRef, Node>,
    /// A Secret counts as a reader of the resource that writes it.
    reads: Edges,
    instances: Edges,
}

impl Node {
    pub fn bare(health: Health, reason: &str) -> Self {
        Self { health, reason: reason.to_owned(), address: None, object: None }
    }

    fn of(object: &Arc<Manifest>, now: Timestamp) -> Self {
        let synced = object.status().condition(ConditionType::Synced).filter(|_| object.is_observed());
        Self {
            health: Health::of(object, now),
            reason: synced.map_or("Pending", |synced| &synced.reason).to_owned(),
            address: object.annotation(ADDRESS_ANNOTATION).map(str::to_owned),
            object: Some(object.clone()),
        }
    }

    /// As far as its status names them.
    fn awaited(&self) -> impl Iterator<Item = ObjectRef> {
        let current = self.object.iter().filter(|object| object.is_observed());
        current.flat_map(|object| &object.status().waiting_for).map(ObjectRef::from)
    }
}

/// The objects that it names, but for its Provider and its Module, which all share.
pub fn sources(object: &Manifest) -> impl Iterator<Item = ObjectRef> + use<> {
    let is_input = |id: &ObjectRef| matches!(id.class(), Class::Secret | Class::ConfigMap);
    object.direct_needs().into_iter().filter(move |id| id.has_record() || id.is_config() || is_input(id))
}

impl Overview {
    /// `is_hidden` says whether an object that is not among these may exist all the same.
    pub fn of(objects: &[Arc<Manifest>], is_hidden: impl Fn(&ObjectRef) -> bool, now: Timestamp) -> Self {
        let nodes = objects.iter().map(|object| (object.id.clone(), Node::of(object, now))).collect();
        let mut overview = Self { nodes, ..Self::default() };
        let awaited = BTreeSet::from_iter(overview.nodes.values().flat_map(Node::awaited));
        let mut named = awaited.clone();
        for object in objects {
            // A provider that has no settings does without a default config.
            let is_optional = |id: &ObjectRef| {
                (id.class(), &id.name) == (Class::ProviderConfig, &ConfigRef::default().name)
                    && !overview.nodes.contains_key(id)
                    && !awaited.contains(id)
            };
            let reads = Vec::from_iter(sources(object).filter(|id| !is_optional(id)));
            let instance = object.metadata.writer.clone().filter(|owner| owner.class() == Class::Instance);
            named.extend(reads.iter().cloned().chain(instance.clone()).chain(object.secret_to_write()));
            overview.set_reads(&object.id, reads);
            instance.into_iter().for_each(|instance| overview.set_instance(&object.id, instance));
            if let Some(secret) = object.secret_to_write() {
                overview
                    .set_reads(&secret, [overview.reads.targets(&secret), std::slice::from_ref(&object.id)].concat());
            }
        }
        for id in named {
            // These are never read here, but the controller waits for one only if it cannot be had.
            let is_core = matches!(id.class(), Class::Secret | Class::ConfigMap);
            let node = match (is_core, awaited.contains(&id)) {
                (true, false) => Node::bare(Health::Unknown, ""),
                (false, _) if is_hidden(&id) => Node::bare(Health::Unknown, "Forbidden"),
                _ => Node::bare(Health::Missing, "NotFound"),
            };
            overview.nodes.entry(id).or_insert(node);
        }
        overview
    }

    pub fn put(&mut self, id: ObjectRef, node: Node) {
        self.nodes.insert(id, node);
    }

    pub fn set_reads(&mut self, reader: &ObjectRef, sources: Vec<ObjectRef>) {
        self.reads.set(reader, sources);
    }

    pub fn set_instance(&mut self, child: &ObjectRef, instance: ObjectRef) {
        self.instances.set(child, vec![instance]);
    }

    pub fn nodes(&self) -> &BTreeMap<ObjectRef, Node> {
        &self.nodes
    }

    pub fn health(&self, id: &ObjectRef) -> Health {
        self.nodes.get(id).map_or(Health::Unknown, |node| node.health)
    }

    pub fn related(&self, id: &ObjectRef, relation: Relation) -> Vec<&ObjectRef> {
        let mut found = match relation {
            Relation::Inputs => Vec::from_iter(self.reads.targets(id)),
            Relation::Readers => self.reads.origins(id).collect(),
            Relation::Children => self.instances.origins(id).collect(),
            Relation::Instance => self.instances.targets(id).iter().collect(),
        };
        found.sort_by_key(|id| (self.nodes.get(id).map(|node| &node.address), *id));
        found
    }

    /// Those that it waits for directly. An instance waits for its children, and a Secret for its writer.
    pub fn awaited(&self, id: &ObjectRef) -> Vec<ObjectRef> {
        let Some(node) = self.nodes.get(id) else { return Vec::new() };
        let is_deleting = node.object.as_ref().is_some_and(|object| object.is_deleting());
        let named = Vec::from_iter(node.awaited());
        let implied = match node.health {
            Health::Missing => self.related(id, Relation::Inputs),
            // A child that was deleted by hand is held, and put back.
            Health::Waiting if named.is_empty() && is_deleting && id.class() == Class::Resource => {
                self.related(id, Relation::Instance)
            }
            Health::Waiting if named.is_empty() => self.related(id, Relation::Children),
            _ => return named,
        };
        let is_busy = |id: &&ObjectRef| !matches!(self.health(id), Health::Healthy | Health::Drifted);
        implied.into_iter().filter(is_busy).cloned().collect()
    }

    /// Where the waiting ends: the objects that it comes to, which wait for no other. The gravest come first.
    pub fn causes(&self, id: &ObjectRef) -> Vec<ObjectRef> {
        let (mut seen, mut pending, mut causes) = (BTreeSet::from([id.clone()]), self.awaited(id), Vec::new());
        while let Some(next) = pending.pop() {
            if seen.insert(next.clone()) {
                let passes_on = matches!(self.health(&next), Health::Waiting | Health::Missing);
                let further = if passes_on { self.awaited(&next) } else { Vec::new() };
                causes.extend(further.is_empty().then_some(next));
                pending.extend(further);
            }
        }
        causes.sort_by_key(|id| (self.health(id) == Health::Progressing, self.health(id), id.clone()));
        causes
    }

    /// Whether it stays as it is, and out of sync, until somebody acts. A pause is somebody's decision.
    pub fn needs_person(&self, id: &ObjectRef) -> bool {
        let Some(Node { health, object: Some(object), .. }) = self.nodes.get(id) else { return false };
        let reason = object.status().reason();
        match health {
            Health::Failing | Health::AwaitingApproval => true,
            Health::Drifted => reason == Some(Reason::ChangesPending),
            Health::Waiting => match self.causes(id).first() {
                Some(gravest) => self.health(gravest) != Health::Progressing,
                // With no successor in sight, a deletion gives one a moment to arrive.
                None => reason != Some(Reason::WaitingForSuccessor),
            },
            _ => false,
        }
    }

    /// An object, all that it reads and all that reads it at any distance, and its children or its instance.
    pub fn around<'a>(&'a self, root: &'a ObjectRef) -> BTreeSet<&'a ObjectRef> {
        let mut all = BTreeSet::new();
        for relation in [Relation::Inputs, Relation::Readers] {
            let (mut seen, mut pending) = (BTreeSet::new(), vec![root]);
            while let Some(next) = pending.pop() {
                if seen.insert(next) {
                    pending.extend(self.related(next, relation));
                }
            }
            all.extend(seen);
        }
        all.extend([Relation::Children, Relation::Instance].into_iter().flat_map(|it| self.related(root, it)));
        all
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::*;
    use crate::status::Status;

    fn id(name: &str) -> ObjectRef {
        match name.strip_prefix("secret-") {
            Some(_) => ObjectRef::new("", "Secret", "", name),
            None => ObjectRef::new("a.tfbridge.dev", "Thing", "", name),
        }
    }

    fn object(name: &str, reason: Reason, awaited: &[&str], spec: Json) -> Arc<Manifest> {
        let mut status = Status::default();
        status.set_synced(reason, "", "");
        status.wait_for(&Vec::from_iter(awaited.iter().map(|name| id(name))));
        let (version, metadata) = (id(name).api_version(), json!({"name": name}));
        let object =
            json!({"apiVersion": version, "kind": "Thing", "metadata": metadata, "spec": spec, "status": status});
        Arc::new(object.into())
    }

    #[test]
    fn waiting_needs_a_person_unless_all_of_it_ends_at_work_under_way() {
        use Reason::*;
        let waits = |name, awaited: &[&str]| object(name, WaitingForDependency, awaited, json!({}));
        let objects = [
            object("busy", Applying, &[], json!({"writeSecret": {"name": "secret-due"}})),
            object("broken", ApplyFailed, &[], json!({})),
            object("paused", Paused, &[], json!({})),
            waits("near", &["busy"]),
            waits("far", &["near"]),
            waits("through", &["secret-due"]),
            waits("both", &["far", "broken"]),
            waits("held", &["paused"]),
            waits("lost", &["absent"]),
            waits("keyless", &["secret-absent"]),
            waits("ping", &["pong"]),
            waits("pong", &["ping"]),
        ];
        let overview = Overview::of(&objects, |_| false, Timestamp::UNIX_EPOCH);
        let stuck = overview.nodes().keys().filter(|id| overview.needs_person(id)).map(|id| id.name.as_str());
        assert_eq!(Vec::from_iter(stuck), ["both", "broken", "held", "keyless", "lost", "ping", "pong"]);
        assert_eq!(overview.causes(&id("both")), [id("broken"), id("busy")]);
        assert_eq!(overview.health(&id("absent")), Health::Missing);
        assert_eq!(Overview::of(&objects, |_| true, Timestamp::UNIX_EPOCH).health(&id("absent")), Health::Unknown);
    }

    #[test]
    fn an_object_that_no_controller_looks_at_fails_in_the_end() {
        let metadata = json!({"name": "a", "generation": 1, "creationTimestamp": "1970-01-01T00:00:00Z"});
        let object = Manifest::from(json!({"apiVersion": "a.tfbridge.dev/v1", "kind": "Thing", "metadata": metadata}));
        let health = |seconds| Health::of(&object, Timestamp::from_second(seconds).unwrap());
        assert_eq!([health(60), health(600)], [Health::Progressing, Health::Failing]);
    }
}
