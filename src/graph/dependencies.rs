//! Who reads whom.
//!
//! A resource reads another if its spec leads there, directly, through provider configs or through a Secret that the
//! other writes. It also does so for as long as its record says that its remote object was made from the other.
//! From another namespace, either counts only while an InputGrant allows it.

use std::collections::{BTreeSet, HashSet};

use super::{Links, edges::Edges, sharing::Sharing};
use crate::{
    manifest::{self, Manifest, ObjectRef},
    status::Reason,
};

/// What one manifest says about others.
#[derive(Clone, Default, PartialEq)]
pub struct Needs {
    pub named: Vec<ObjectRef>,
    /// The Secret of `writeSecret`.
    pub writes: Option<ObjectRef>,
    pub is_deleting: bool,
    /// It is a provider config whose users cannot all be seen, so it counts as a reader itself.
    pub stands_in: bool,
    pub moved_from: Option<ObjectRef>,
    /// It has a `movedFrom`, valid or not.
    pub is_taker: bool,
    /// Another resource has taken its record over.
    pub has_moved: bool,
}

impl Needs {
    pub fn of(manifest: &Manifest, is_deleting: bool) -> Self {
        Self {
            named: manifest.direct_needs().into_iter().collect(),
            writes: manifest.secret_to_write(),
            is_deleting,
            stands_in: false,
            moved_from: manifest.moved_from(),
            is_taker: manifest.has_moved_from(),
            has_moved: manifest.status().reason() == Some(Reason::Moved),
        }
    }
}

/// What is known of a reader of an object that was replaced create-first.
#[derive(Clone, Copy)]
pub struct ReaderState {
    pub has_record: bool,
    pub is_observer: bool,
    /// A plan against the new object finds nothing to do, and it does not lie in the old one.
    pub is_in_sync: bool,
    /// It has an old object of its own, which was made from the old object of its source.
    pub has_deposed: bool,
}

impl ReaderState {
    /// Whether the old object may go, as far as this reader is concerned.
    pub fn has_moved(self) -> bool {
        !self.has_record || self.is_observer || (self.is_in_sync && !self.has_deposed)
    }
}

#[derive(Default)]
pub struct Dependencies {
    named: Edges,
    /// What the engine looked up besides, such as the provider config in a record.
    looked_up: Edges,
    applied: Edges,
    /// Those of `applied` that take an InputGrant.
    granted: Edges,
    /// From a resource to those that handed their objects over to it, which other records may still name.
    predecessors: Edges,
    /// From a resource to the Secret that its spec says to write.
    writes: Edges,
    /// From a Secret to the resource that did write it.
    written_by: Edges,
    /// From a resource to the one that its `movedFrom` names.
    moved_from: Edges,
    /// From a resource that has a `movedFrom` to its own namespace.
    takers: Edges<String>,
    moved: HashSet<ObjectRef>,
    deleting: HashSet<ObjectRef>,
    stand_ins: HashSet<ObjectRef>,
    pub sharing: Sharing,
    /// The namespaces whose manifests are known, or empty for all. Of the others there are only records.
    pub namespaces: Vec<String>,
}

/// What `step` reaches from `start`, going on only from what `passes`. Lazy, so that a search can stop early.
fn reach<'a, I: Iterator<Item = &'a ObjectRef>>(
    start: &'a ObjectRef,
    step: impl Fn(&'a ObjectRef) -> I,
    passes: impl Fn(&ObjectRef) -> bool,
) -> impl Iterator<Item = &'a ObjectRef> {
    let mut seen = HashSet::new();
    let mut pending = vec![step(start)];
    std::iter::from_fn(move || {
        loop {
            match pending.last_mut()?.next() {
                None => drop(pending.pop()),
                Some(next) if seen.insert(next) => {
                    pending.extend(passes(next).then(|| step(next)));
                    return Some(next);
                }
                Some(_) => {}
            }
        }
    })
}

/// An instance counts as one: it reads its inputs and the children that its outputs come from.
fn is_resource(object: &ObjectRef) -> bool {
    object.has_record()
}

fn flag(set: &mut HashSet<ObjectRef>, key: &ObjectRef, on: bool) {
    if on {
        set.insert(key.clone())
    } else {
        set.remove(key)
    };
}

impl Dependencies {
    pub fn needs(&self, key: &ObjectRef) -> Needs {
        Needs {
            named: self.named.targets(key).to_vec(),
            writes: self.writes.targets(key).first().cloned(),
            is_deleting: self.is_deleting(key),
            stands_in: self.stand_ins.contains(key),
            moved_from: self.moved_from.targets(key).first().cloned(),
            is_taker: !self.takers.targets(key).is_empty(),
            has_moved: self.moved.contains(key),
        }
    }

    /// The default is for an object that is gone.
    pub fn set_needs(&mut self, key: &ObjectRef, needs: Needs) {
        self.named.set(key, needs.named);
        self.writes.set(key, Vec::from_iter(needs.writes));
        self.moved_from.set(key, Vec::from_iter(needs.moved_from));
        self.takers.set(key, Vec::from_iter(needs.is_taker.then(|| key.namespace.clone())));
        flag(&mut self.moved, key, needs.has_moved);
        flag(&mut self.deleting, key, needs.is_deleting);
        flag(&mut self.stand_ins, key, needs.stands_in);
    }

    pub fn named(&self, key: &ObjectRef) -> &[ObjectRef] {
        self.named.targets(key)
    }

    pub fn looked_up(&self, key: &ObjectRef) -> &[ObjectRef] {
        self.looked_up.targets(key)
    }

    pub fn set_looked_up(&mut self, key: &ObjectRef, objects: Vec<ObjectRef>) {
        self.looked_up.set(key, objects);
    }

    pub fn applied(&self, key: &ObjectRef) -> &[ObjectRef] {
        self.applied.targets(key)
    }

    /// They count only while the resource exists: a record that was left behind holds nothing up.
    pub fn set_applied(&mut self, key: &ObjectRef, links: &Links) {
        self.applied.set(key, links.reads.clone());
        self.granted.set(key, links.granted_reads.clone());
    }

    pub fn has_applied(&self, key: &ObjectRef, links: &Links) -> bool {
        self.applied(key) == links.reads && self.granted.targets(key) == links.granted_reads
    }

    /// The owners of the records that name it, whether they exist or not.
    pub fn applied_by<'a>(&'a self, key: &ObjectRef) -> impl Iterator<Item = &'a ObjectRef> + use<'a> {
        self.applied.origins(key)
    }

    pub fn predecessors(&self, key: &ObjectRef) -> &[ObjectRef] {
        self.predecessors.targets(key)
    }

    pub fn set_predecessors(&mut self, key: &ObjectRef, predecessors: Vec<ObjectRef>) {
        self.predecessors.set(key, predecessors);
    }

    /// Every manifest names its Provider or its Module, so a resource that names nothing does not exist.
    fn exists(&self, resource: &ObjectRef) -> bool {
        !self.named(resource).is_empty()
    }

    /// Otherwise the name of a predecessor has been given to a new resource.
    fn has_left(&self, resource: &ObjectRef) -> bool {
        !self.exists(resource) || self.is_deleting(resource) || self.moved.contains(resource)
    }

    /// The resources whose `movedFrom` names it.
    pub fn takers<'a>(&'a self, key: &ObjectRef) -> impl Iterator<Item = &'a ObjectRef> + use<'a> {
        self.moved_from.origins(key)
    }

    /// The resources of its namespace that have a `movedFrom`, each with the one that it names, if it is valid.
    pub fn takers_beside(&self, key: &ObjectRef) -> impl Iterator<Item = (&ObjectRef, Option<&ObjectRef>)> {
        self.takers.origins(&key.namespace).map(|taker| (taker, self.moved_from.targets(taker).first()))
    }

    /// The owners of the records that have its object.
    pub fn heirs<'a>(&'a self, key: &ObjectRef) -> impl Iterator<Item = &'a ObjectRef> + use<'a> {
        self.predecessors.origins(key)
    }

    pub fn writer(&self, secret: &ObjectRef) -> Option<&ObjectRef> {
        self.written_by.targets(secret).first()
    }

    pub fn set_writer(&mut self, secret: &ObjectRef, writer: Option<ObjectRef>) {
        self.written_by.set(secret, Vec::from_iter(writer));
    }

    pub fn secrets_written_by<'a>(&'a self, key: &ObjectRef) -> impl Iterator<Item = &'a ObjectRef> + use<'a> {
        self.written_by.origins(key)
    }

    pub fn is_deleting(&self, key: &ObjectRef) -> bool {
        self.deleting.contains(key)
    }

    pub fn deleting(&self) -> impl Iterator<Item = &ObjectRef> {
        self.deleting.iter()
    }

    /// Everything that some object looks up or writes, whether it exists or not.
    pub fn needed(&self) -> impl Iterator<Item = &ObjectRef> {
        self.named.all_targets().chain(self.looked_up.all_targets()).chain(self.writes.all_targets())
    }

    /// The objects whose spec names this one.
    pub fn namers<'a>(&'a self, key: &ObjectRef) -> impl Iterator<Item = &'a ObjectRef> + use<'a> {
        self.named.origins(key)
    }

    /// The objects whose own pass looks this one up. One that also names it comes twice.
    pub fn direct_dependents<'a>(&'a self, key: &ObjectRef) -> impl Iterator<Item = &'a ObjectRef> + use<'a> {
        self.named.origins(key).chain(self.looked_up.origins(key))
    }

    /// The objects that may come to another result when this one changes.
    pub fn dependents<'a>(&'a self, key: &'a ObjectRef) -> impl Iterator<Item = &'a ObjectRef> {
        reach(key, |at| self.direct_dependents(at), ObjectRef::is_config).chain(self.writes.origins(key))
    }

    /// All that a pass over this object looks up.
    pub fn suppliers<'a>(&'a self, key: &'a ObjectRef) -> impl Iterator<Item = &'a ObjectRef> {
        reach(key, |at| self.named.targets(at).iter().chain(self.looked_up.targets(at)), ObjectRef::is_config)
    }

    /// What its spec names and may read.
    fn allowed<'a>(&'a self, at: &'a ObjectRef) -> impl Iterator<Item = &'a ObjectRef> {
        self.named(at).iter().filter(move |source| self.sharing.allows(at, source))
    }

    /// For a `name` in the reader's record, whose object `source` has now.
    fn still_reads(&self, reader: &ObjectRef, name: &ObjectRef, source: &ObjectRef) -> bool {
        !self.granted.targets(reader).contains(name)
            || self.sharing.allows(reader, name)
            || self.sharing.allows(reader, source)
    }

    /// Where manifests are not known, a record stands for its resource if it reads by a grant, or reads one that does.
    fn may_exist(&self, reader: &ObjectRef, name: &ObjectRef) -> bool {
        let is_unknown = || !self.namespaces.is_empty() && !self.namespaces.contains(&reader.namespace);
        self.exists(reader)
            || is_unknown() && (reader.namespace == name.namespace || self.granted.targets(reader).contains(name))
    }

    fn step_up<'a>(&'a self, at: &'a ObjectRef) -> impl Iterator<Item = &'a ObjectRef> {
        let applied = self.applied(at).iter().filter(move |source| self.still_reads(at, source, source));
        let renamed = self.applied(at).iter().filter(|name| self.has_left(name));
        let heirs = renamed
            .flat_map(move |name| self.predecessors.origins(name).filter(move |heir| self.still_reads(at, name, heir)));
        self.allowed(at).chain(applied).chain(self.written_by.targets(at)).chain(heirs)
    }

    fn step_down<'a>(&'a self, at: &'a ObjectRef) -> impl Iterator<Item = &'a ObjectRef> {
        let former = self.predecessors(at).iter().filter(|name| self.has_left(name));
        let applied = std::iter::once(at).chain(former).flat_map(move |name| {
            let counts = move |reader: &&ObjectRef| self.may_exist(reader, name) && self.still_reads(reader, name, at);
            self.applied.origins(name).filter(counts)
        });
        let namers = self.named.origins(at).filter(move |reader| self.sharing.allows(reader, at));
        namers.chain(applied).chain(self.written_by.origins(at))
    }

    /// The resources that its spec leads to, which have to be applied before it.
    pub fn inputs<'a>(&'a self, key: &'a ObjectRef) -> impl Iterator<Item = &'a ObjectRef> {
        let step = |at| self.allowed(at).chain(self.written_by.targets(at));
        reach(key, step, |at| !is_resource(at)).filter(|at| is_resource(at))
    }

    /// The resources that it reads.
    pub fn sources<'a>(&'a self, key: &'a ObjectRef) -> impl Iterator<Item = &'a ObjectRef> {
        reach(key, |at| self.step_up(at), |at| !is_resource(at)).filter(|at| is_resource(at))
    }

    /// The resources that read it.
    pub fn readers<'a>(&'a self, key: &'a ObjectRef) -> impl Iterator<Item = &'a ObjectRef> {
        reach(key, |at| self.step_down(at), |at| !is_resource(at)).filter(move |at| is_resource(at) && *at != key)
    }

    /// Its sources, theirs, and so on, with all that lies between.
    pub fn upstream<'a>(&'a self, key: &'a ObjectRef) -> impl Iterator<Item = &'a ObjectRef> {
        reach(key, |at| self.step_up(at), |_| true)
    }

    /// Its readers, theirs, and so on.
    pub fn downstream<'a>(&'a self, key: &'a ObjectRef) -> impl Iterator<Item = &'a ObjectRef> {
        reach(key, |at| self.step_down(at), |_| true).filter(move |at| is_resource(at) && *at != key)
    }

    /// Those of [`Self::downstream`] that have a remote object. Members of a cycle do not wait for each other.
    pub fn standing_downstream(&self, key: &ObjectRef) -> Vec<ObjectRef> {
        let upstream: HashSet<_> = self.upstream(key).collect();
        let standing = self.downstream(key).filter(|at| !self.applied(at).is_empty() && !upstream.contains(at));
        Vec::from_iter(BTreeSet::from_iter(standing.cloned()))
    }

    /// Those of [`Self::downstream`] that InputGrants lead to, and that are in another namespace.
    pub fn guests<'a>(&'a self, key: &'a ObjectRef) -> impl Iterator<Item = &'a ObjectRef> {
        let step = move |at: &'a ObjectRef| {
            self.step_down(at).filter(move |reader| {
                let is_meant = |name: &ObjectRef| name == at || self.predecessors(at).contains(name);
                reader.namespace == at.namespace
                    || (reader.needs_grant_for(at) && self.named(reader).contains(at))
                    || self.granted.targets(reader).iter().any(is_meant)
                    // Its source has moved out of its namespace.
                    || self.applied(reader).iter().any(|name| name.namespace == reader.namespace && is_meant(name))
            })
        };
        reach(key, step, |_| true).filter(move |at| key.needs_grant_for(at))
    }

    /// The readers in other namespaces that make way for `source` before this one of its own does. They take approvals
    /// of their own, and it should not be down while those are awaited.
    pub fn foreign_ahead_of(&self, reader: &ObjectRef, source: &ObjectRef) -> Vec<ObjectRef> {
        if reader.namespace != source.namespace {
            return Vec::new();
        }
        let mut foreign = self.standing_downstream(source);
        foreign.retain(|other| other.namespace != source.namespace);
        // That one would wait for it in turn.
        let reads_one = !foreign.is_empty() && self.upstream(reader).any(|at| foreign.contains(at));
        if reads_one { Vec::new() } else { foreign }
    }

    /// The readers that its deletion waits for. Where two that are being deleted read each other, neither waits.
    pub fn blocking_readers(&self, key: &ObjectRef) -> Vec<ObjectRef> {
        let upstream: HashSet<_> = self.upstream(key).collect();
        let blocks = |reader: &&ObjectRef| match is_resource(reader) {
            true => *reader != key && !(upstream.contains(reader) && self.is_deleting(reader)),
            false => self.stand_ins.contains(reader) && !upstream.contains(reader),
        };
        let readers = reach(key, |at| self.step_down(at), |at| !is_resource(at));
        Vec::from_iter(BTreeSet::from_iter(readers.filter(blocks).cloned()))
    }

    /// The shortest chain of specs that leads from `key` back to it. A Secret need not exist to be part of one.
    pub fn cycle(&self, key: &ObjectRef) -> Vec<ObjectRef> {
        manifest::find_cycle(key, |at| self.allowed(at).chain(self.writes.origins(at)).cloned().collect::<Vec<_>>())
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub fn key(name: &str) -> ObjectRef {
        match name {
            "secret" => ObjectRef::new("", "Secret", "", name),
            "config" => ObjectRef::new("a.tfbridge.dev", "ProviderConfig", "", name),
            _ if name.starts_with("guest") => ObjectRef::new("a.tfbridge.dev", "Db", "guest", name),
            _ => ObjectRef::new("a.tfbridge.dev", "Db", "", name),
        }
    }

    fn keys(names: &str) -> Vec<ObjectRef> {
        names.split_whitespace().map(key).collect()
    }

    /// Each entry is an object and what its spec names. A `-` before its name says that it is being deleted.
    pub fn graph(specs: &[(&str, &str)]) -> Dependencies {
        let mut graph = Dependencies::default();
        for (name, named) in specs {
            let named = [keys(named), vec![ObjectRef::provider("a")]].concat();
            let needs = Needs { named, is_deleting: name.starts_with('-'), ..Needs::default() };
            graph.set_needs(&key(name.trim_start_matches('-')), needs);
        }
        graph
    }

    #[test]
    fn a_reader_is_found_through_a_config_and_a_written_secret() {
        let mut graph = graph(&[("admin", ""), ("config", "secret"), ("app", "config"), ("far", "app")]);
        assert_eq!(graph.blocking_readers(&key("admin")), []);
        graph.set_writer(&key("secret"), Some(key("admin")));
        assert_eq!(graph.blocking_readers(&key("admin")), keys("app"));
        assert_eq!(Vec::from_iter(graph.inputs(&key("app")).cloned()), keys("admin"));
        assert_eq!(Vec::from_iter(graph.downstream(&key("admin")).cloned()), keys("app far"));
    }

    #[test]
    fn what_was_applied_counts_while_the_reader_exists() {
        let mut graph = graph(&[("left", ""), ("right", ""), ("app", "right")]);
        graph.set_applied(&key("app"), &Links { reads: keys("left"), ..Links::default() });
        assert_eq!(graph.blocking_readers(&key("left")), keys("app"));
        assert_eq!(Vec::from_iter(graph.inputs(&key("app")).cloned()), keys("right"));
        graph.set_needs(&key("app"), Needs::default());
        assert_eq!(graph.blocking_readers(&key("left")), []);
    }

    fn share(graph: &mut Dependencies, name: Option<&str>) {
        let resources = [serde_json::json!({"apiVersion": "a.tfbridge.dev/v1alpha1", "kind": "Db", "name": name})];
        let grant = Manifest::from(serde_json::json!({"spec": {"namespaceSelector": {}, "resources": resources}}));
        graph.sharing.set(&ObjectRef::new("tfbridge.dev", "InputGrant", "", "g"), name.and(Some(&grant)));
    }

    fn granted(names: &str) -> Links {
        Links { reads: keys(names), granted_reads: keys(names), ..Links::default() }
    }

    #[test]
    fn another_namespace_reads_only_while_it_is_granted() {
        let mut graph = graph(&[("db", ""), ("guest-new", "db"), ("guest-moved", ""), ("guest-far", "guest-new")]);
        graph.set_applied(&key("guest-moved"), &granted("db"));
        for (shared, readers) in [(None, ""), (Some("db"), "guest-moved guest-new"), (Some("other"), "")] {
            share(&mut graph, shared);
            assert_eq!(graph.blocking_readers(&key("db")), keys(readers));
            assert_eq!(graph.guests(&key("db")).count(), if readers.is_empty() { 0 } else { 3 });
            assert_eq!(graph.upstream(&key("guest-far")).any(|it| *it == key("db")), !readers.is_empty());
        }
    }

    #[test]
    fn what_a_cluster_config_once_led_to_takes_no_grant() {
        let mut graph = graph(&[("db", ""), ("guest", "")]);
        graph.set_applied(&key("guest"), &Links { reads: keys("db"), ..Links::default() });
        assert_eq!((graph.blocking_readers(&key("db")), graph.guests(&key("db")).count()), (keys("guest"), 0));
    }

    #[test]
    fn a_record_stands_for_a_guest_only_where_manifests_are_not_known() {
        let mut graph = graph(&[("db", "")]);
        share(&mut graph, Some("db"));
        graph.set_applied(&key("guest"), &granted("db"));
        assert_eq!(graph.blocking_readers(&key("db")), []);
        graph.namespaces = vec!["default".into()];
        assert_eq!(graph.blocking_readers(&key("db")), keys("guest"));
    }

    #[test]
    fn members_of_a_cycle_wait_for_each_other_only_while_one_stays() {
        assert_eq!(graph(&[("-a", "b"), ("b", "a")]).blocking_readers(&key("a")), keys("b"));
        assert_eq!(graph(&[("-a", "b"), ("-b", "a")]).blocking_readers(&key("a")), []);
    }

    #[test]
    fn a_cycle_through_a_secret_is_found_before_it_is_written() {
        let mut graph = graph(&[("b", "secret")]);
        graph.set_needs(&key("a"), Needs { named: keys("b"), writes: Some(key("secret")), ..Needs::default() });
        assert_eq!(graph.cycle(&key("a")), keys("a b secret"));
    }
}
