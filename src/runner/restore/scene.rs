//! What a restore knows of the backup, the present records, the manifests and the cloud.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use crate::{
    engine::{Restorable, Sighting, telling_id},
    manifest::{Manifest, ObjectRef},
    status::Status,
};

#[derive(Default)]
pub struct Scene {
    pub saved: BTreeMap<ObjectRef, Restorable>,
    /// The records that are there now.
    pub stored: BTreeMap<ObjectRef, Result<Restorable, String>>,
    /// The resources and instances of a cluster.
    pub live: BTreeMap<ObjectRef, Arc<Manifest>>,
    /// Those of the files.
    pub written: BTreeMap<ObjectRef, Arc<Manifest>>,
    /// What a local run has in the place of statuses.
    pub serials: BTreeMap<ObjectRef, u64>,
    /// Only there does a move to another namespace take consent.
    pub is_cluster: bool,
    /// It is the cluster of the backup, and has not lost its resources.
    pub is_intact: bool,
    /// The namespaces for which the files have every manifest. `None` stands for all.
    pub covered: Option<BTreeSet<String>>,
    /// Of the objects in the backup.
    pub sightings: BTreeMap<ObjectRef, Sighting>,
    /// Of the objects that the specs name.
    pub named: BTreeMap<ObjectRef, Sighting>,
    pub forced: BTreeSet<ObjectRef>,
    pub skips_cloud: bool,
}

impl Scene {
    pub fn manifest(&self, id: &ObjectRef) -> Option<&Arc<Manifest>> {
        self.written.get(id).or(self.live.get(id))
    }

    pub(super) fn status(&self, id: &ObjectRef) -> Option<&Status> {
        self.live.get(id).map(|live| &**live.status())
    }

    pub(super) fn last_serial(&self, id: &ObjectRef) -> Option<u64> {
        self.status(id).and_then(|status| status.record_serial).or(self.serials.get(id).copied())
    }

    /// Whether its status shows that it had a record.
    pub fn was_made(&self, id: &ObjectRef) -> bool {
        self.status(id).is_some_and(Status::implies_record)
    }

    /// Of the object that it has now, by its status or else by the cloud.
    pub(super) fn present_id(&self, id: &ObjectRef) -> Option<&str> {
        let found = if let Some(Sighting::Found(found)) = self.named.get(id) { found.as_deref() } else { None };
        telling_id(self.status(id).and_then(|status| status.id.as_deref()).or(found))
    }

    pub(super) fn parents(&self) -> BTreeMap<ObjectRef, ObjectRef> {
        let owners = self.saved.iter().filter(|(_, saved)| saved.record.went_to().is_none());
        owners.flat_map(|(id, saved)| saved.record.children().map(move |child| (child.clone(), id.clone()))).collect()
    }

    /// By lineage, which a move keeps, or by a claim. What two records already shared in the backup shows nothing.
    pub(super) fn holders(&self) -> BTreeMap<ObjectRef, ObjectRef> {
        let marks = |it: &Restorable| {
            Vec::from_iter(it.claims().map(|(claim, is_proof)| (claim.clone(), is_proof)).chain([(it.lineage(), true)]))
        };
        let mut gained = HashMap::<String, Vec<(&ObjectRef, bool)>>::new();
        for (id, stored) in self.stored.iter().filter_map(|(id, stored)| Some((id, stored.as_ref().ok()?))) {
            let is_alike = |saved: &&Restorable| saved.record.is_owner() == stored.record.is_owner();
            let earlier = self.saved.get(id).filter(is_alike).map(marks).unwrap_or_default();
            for (mark, is_proof) in marks(stored).into_iter().filter(|it| earlier.iter().all(|old| old.0 != it.0)) {
                gained.entry(mark).or_default().push((id, is_proof));
            }
        }
        let holder = |(id, saved): (&ObjectRef, &Restorable)| {
            let found = marks(saved).into_iter().flat_map(|(mark, is_proof)| {
                gained.get(&mark).into_iter().flatten().filter(move |it| is_proof || it.1).map(|it| it.0)
            });
            let other = found.filter(|other| *other != id).min_by_key(|other| self.went_to(other).is_some())?;
            Some((id.clone(), self.went_to(other).unwrap_or(other).clone())).filter(|(id, holder)| id != holder)
        };
        let has_any = |(_, saved): &(&ObjectRef, &Restorable)| saved.record.went_to().is_none();
        self.saved.iter().filter(has_any).filter_map(holder).collect()
    }

    fn went_to(&self, id: &ObjectRef) -> Option<&ObjectRef> {
        self.stored.get(id)?.as_ref().ok()?.record.went_to()
    }
}
