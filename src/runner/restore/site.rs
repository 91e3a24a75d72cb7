//! The place that a backup is restored to.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    sync::Arc,
};

use anyhow::Context;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value as Json;

use crate::{
    engine::Restorable,
    manifest::{Class, ObjectRef, stack::Stack},
    runner::{preview, serials::SerialFile},
    schema::names,
    store::{RecordStore, access::Access, envelope::Labels, folder::Store, snapshot::Snapshot},
};

const CONCURRENT_READS: usize = 16;

pub enum Site {
    /// With its cache folder.
    Folder(Store, PathBuf),
    Cluster(Box<Access>),
}

/// What a site has now.
#[derive(Default)]
pub struct Present {
    pub records: Snapshot,
    /// A cluster's Providers, provider configs, resources and instances.
    pub objects: BTreeMap<ObjectRef, Arc<Json>>,
    pub serials: BTreeMap<ObjectRef, u64>,
}

impl Site {
    pub async fn look(&self) -> anyhow::Result<Present> {
        match self {
            Self::Folder(store, cache) => {
                let serials = SerialFile::read(cache, store.root()).serials.0;
                Ok(Present { records: Snapshot::of_folder(store)?, serials, ..Present::default() })
            }
            Self::Cluster(access) => {
                // The statuses come first, so that no record is older than its own.
                let instances = access.objects_of(&[names::MODULES_GROUP], |_| true).await?;
                let objects = access.objects(None).await?.into_iter().chain(instances);
                let objects = objects.filter_map(|object| Some((ObjectRef::of(&object)?, Arc::new(object)))).collect();
                let records = Snapshot::of_cluster(access.records(), &access.records().envelopes().await?);
                Ok(Present { records, objects, ..Present::default() })
            }
        }
    }

    /// Adds the Secrets, ConfigMaps and Namespaces that the stack needs and a cluster has.
    pub async fn supply(&self, stack: &mut Stack) -> anyhow::Result<()> {
        let Self::Cluster(access) = self else { return Ok(()) };
        let mut needs = BTreeSet::new();
        for object in stack.objects.values() {
            needs.extend(object.parse().direct_needs());
            // Its children may use a ClusterProviderConfig.
            needs.extend((object.id.class() == Class::Instance).then(|| ObjectRef::namespace(&object.id.namespace)));
        }
        needs.retain(|id| id.group.is_empty() && !stack.objects.contains_key(id) && !stack.writers.contains_key(id));
        let reads = stream::iter(&needs).map(|id| access.object(id)).buffer_unordered(CONCURRENT_READS);
        for found in reads.try_collect::<Vec<_>>().await?.into_iter().flatten() {
            preview::insert(stack, &found.id, found.json());
        }
        Ok(())
    }

    /// Only if there is no record of that name.
    pub async fn add(&self, id: &ObjectRef, restored: &Restorable) -> anyhow::Result<()> {
        match self {
            Self::Folder(store, _) => store.put(id, Some(&restored.bytes)).context("cannot write the record"),
            Self::Cluster(access) => {
                let (claim, links) = (restored.record.claim(), restored.record.links());
                access.put_record(id, None, &restored.bytes, (claim.as_deref(), &links), false).await.map(drop)
            }
        }
    }

    pub async fn add_revision(&self, id: &ObjectRef, revision: &Bytes) -> anyhow::Result<()> {
        let Self::Cluster(access) = self else { return Ok(()) };
        access.records().write(id, None, revision, Labels::default()).await?;
        Ok(())
    }
}
