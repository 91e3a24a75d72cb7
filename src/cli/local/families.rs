//! Instances and their children, as the records have them.

use std::collections::BTreeMap;

use crate::{
    engine::InstanceRecord,
    manifest::{Class, ObjectRef},
    module::inventory::Inventory,
    store::RecordStore,
};

/// `None` unless it is the readable record of that instance.
pub fn inventory(id: &ObjectRef, record: &[u8]) -> Option<Inventory> {
    (id.class() == Class::Instance).then(|| InstanceRecord::open(id, Some(record)).ok())?.map(|it| it.inventory)
}

/// Those of the instances whose records can be read.
pub struct Families(pub BTreeMap<ObjectRef, Inventory>);

impl Families {
    pub fn of(store: &impl RecordStore) -> anyhow::Result<Self> {
        let instances = store.list()?.into_iter().filter(|id| id.class() == Class::Instance);
        Ok(Self(instances.filter_map(|id| Some((id.clone(), inventory(&id, &store.read(&id).ok()??)?))).collect()))
    }

    /// A child is listed before it has a record.
    pub fn children(&self, instance: &ObjectRef) -> impl Iterator<Item = &ObjectRef> + use<'_> {
        self.0.get(instance).into_iter().flat_map(|inventory| &inventory.children).map(|child| &child.object)
    }

    pub fn parent(&self, child: &ObjectRef) -> Option<&ObjectRef> {
        self.0.keys().find(|id| id.namespace == child.namespace && self.children(id).any(|own| own == child))
    }
}
