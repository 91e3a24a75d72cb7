//! All the records of one place, as of one moment.

use std::{collections::BTreeMap, io, path::PathBuf};

use bytes::Bytes;

use super::{RecordStore, envelope::Envelope, folder::Store, secrets::Records};
use crate::manifest::ObjectRef;

/// Only for reading.
#[derive(Clone, Default)]
pub struct Snapshot {
    pub place: String,
    /// Each record and each revision of a Module, or why it cannot be read.
    pub records: BTreeMap<ObjectRef, Result<Bytes, String>>,
}

impl Snapshot {
    /// The caller holds the lock, if no run may come between two records.
    pub fn of_folder(store: &Store) -> anyhow::Result<Self> {
        let read = |id: ObjectRef| {
            let record = store.read(&id).map_err(|error| error.to_string()).transpose()?;
            Some((id, record))
        };
        Ok(Self {
            place: store.root().display().to_string(),
            records: store.list()?.into_iter().filter_map(read).collect(),
        })
    }

    pub fn of_cluster(records: &Records, envelopes: &BTreeMap<ObjectRef, Envelope>) -> Self {
        let open =
            |(id, envelope): (&ObjectRef, &Envelope)| (id.clone(), envelope.open(id, records.keys()).map(Bytes::from));
        Self { place: format!("the namespace {}", records.namespace()), records: envelopes.iter().map(open).collect() }
    }
}

impl RecordStore for Snapshot {
    fn path(&self, id: &ObjectRef) -> PathBuf {
        format!("of {}/{id} in {}", id.namespace, self.place).into()
    }

    fn list(&self) -> anyhow::Result<Vec<ObjectRef>> {
        Ok(self.records.keys().filter(|id| id.has_record()).cloned().collect())
    }

    fn read(&self, id: &ObjectRef) -> io::Result<Option<Bytes>> {
        self.records.get(id).cloned().transpose().map_err(io::Error::other)
    }
}
