//! The records as a plan sees them: with changes that are not on disk, and may never be.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    path::PathBuf,
    sync::Arc,
};

use bytes::Bytes;
use parking_lot::Mutex;

use crate::{manifest::ObjectRef, store::RecordStore};

pub struct Overlay {
    base: Arc<dyn RecordStore>,
    /// Only the staged records count.
    hides_base: bool,
    /// `None` stands for a removal.
    staged: Mutex<BTreeMap<ObjectRef, Option<Bytes>>>,
    /// Writes whose order matters. `staged` has the last of each record too.
    steps: Mutex<Vec<(ObjectRef, Bytes)>>,
}

impl Overlay {
    pub fn over(base: Arc<dyn RecordStore>, hides_base: bool) -> Self {
        Self { base, hides_base, staged: Mutex::default(), steps: Mutex::default() }
    }

    pub fn stage(&self, id: ObjectRef, record: Option<Bytes>) {
        self.staged.lock().insert(id, record);
    }

    pub fn stage_step(&self, id: ObjectRef, record: Bytes) {
        self.stage(id.clone(), Some(record.clone()));
        self.steps.lock().push((id, record));
    }

    pub fn has_staged(&self, id: &ObjectRef) -> bool {
        self.staged.lock().contains_key(id)
    }

    pub fn staged(&self) -> Vec<(ObjectRef, Bytes)> {
        self.staged.lock().iter().filter_map(|(id, record)| Some((id.clone(), record.clone()?))).collect()
    }

    /// Also the removals.
    pub fn changes(&self) -> Vec<(ObjectRef, Option<Bytes>)> {
        self.staged.lock().clone().into_iter().collect()
    }

    /// Removals come last, so that a crash leaves an object in two records and never in none.
    pub fn commit(&self) -> io::Result<()> {
        let (mut changes, steps) = (std::mem::take(&mut *self.staged.lock()), std::mem::take(&mut *self.steps.lock()));
        for (id, record) in steps {
            self.base.put(&id, Some(&record))?;
            if changes.get(&id) == Some(&Some(record)) {
                changes.remove(&id);
            }
        }
        let mut changes = Vec::from_iter(changes);
        changes.sort_by_key(|(_, record)| record.is_none());
        changes.iter().try_for_each(|(id, record)| self.base.put(id, record.as_deref()))
    }
}

impl RecordStore for Overlay {
    fn path(&self, id: &ObjectRef) -> PathBuf {
        self.base.path(id)
    }

    fn list(&self) -> anyhow::Result<Vec<ObjectRef>> {
        let mut all = BTreeSet::from_iter(if self.hides_base { Vec::new() } else { self.base.list()? });
        for (id, record) in &*self.staged.lock() {
            if record.is_some() {
                all.insert(id.clone())
            } else {
                all.remove(id)
            };
        }
        Ok(all.into_iter().collect())
    }

    fn read(&self, id: &ObjectRef) -> io::Result<Option<Bytes>> {
        let staged = self.staged.lock().get(id).cloned();
        staged.or(self.hides_base.then_some(None)).map_or_else(|| self.base.read(id), Ok)
    }

    fn put(&self, id: &ObjectRef, record: Option<&[u8]>) -> io::Result<()> {
        self.base.put(id, record)
    }

    fn rescue(&self, record: &[u8]) -> Option<PathBuf> {
        self.base.rescue(record)
    }

    fn is_locked_elsewhere(&self) -> bool {
        self.base.is_locked_elsewhere()
    }
}
