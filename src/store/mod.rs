//! Where records are kept: in Secrets, or in a folder.

pub mod access;
pub mod backup;
pub mod envelope;
pub mod folder;
pub mod keys;
pub mod rekey;
pub mod secrets;
pub mod snapshot;

use std::{io, path::PathBuf};

use bytes::Bytes;

use crate::manifest::ObjectRef;

/// The records of a local run, which holds a lock and so needs no compare-and-swap. Every method may block.
pub trait RecordStore: Send + Sync {
    /// Where a person finds the record.
    fn path(&self, id: &ObjectRef) -> PathBuf;

    fn list(&self) -> anyhow::Result<Vec<ObjectRef>>;

    fn read(&self, id: &ObjectRef) -> io::Result<Option<Bytes>>;

    /// Writes or removes a record, and returns when that would survive a power cut. A store for plans refuses.
    fn put(&self, _: &ObjectRef, _: Option<&[u8]>) -> io::Result<()> {
        Err(io::ErrorKind::ReadOnlyFilesystem.into())
    }

    /// Saves a record that [`Self::put`] would not take, in the first other place that does.
    fn rescue(&self, _: &[u8]) -> Option<PathBuf> {
        None
    }

    /// Whether an intent in a record may be that of a change which somebody else is carrying out.
    fn is_locked_elsewhere(&self) -> bool {
        true
    }
}
