//! Copies of quiet resources and their records, so that a drift check asks nothing of the API server.
//!
//! A copy counts only while the watches know no other version, and only for finding that nothing has to change.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use serde_json::Value as Json;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::{
    cluster::meta::{content_fingerprint, version},
    manifest::{Class, ObjectRef},
    store::{envelope, secrets::StoredRecord},
};

/// Resources past this are read from the API server at each check.
const MAX_BYTES: usize = 64 << 20;
/// A few large ones should not crowd out thousands.
const MAX_COPY_BYTES: usize = 64 << 10;

/// What the last provider round was based on. A wake-up that changes none of it needs no other.
pub struct Seen {
    pub inputs: u64,
    pub record: Option<String>,
    pub secret: Option<SeenSecret>,
    pub copy: Option<Copy>,
}

/// A Secret as it was left.
#[derive(Clone, PartialEq)]
pub struct SeenSecret {
    pub key: ObjectRef,
    pub content: Option<u64>,
}

impl SeenSecret {
    pub fn of(key: &ObjectRef, secret: Option<&Json>) -> Self {
        Self { key: key.clone(), content: secret.map(|secret| content_fingerprint(Class::Secret, secret)) }
    }
}

pub struct Copies {
    room: Arc<Semaphore>,
    /// By the name of their Secret, as the watch last saw them.
    record_versions: Mutex<HashMap<String, u64>>,
}

pub struct Copy {
    /// As text, which takes a tenth of the memory.
    object: Box<str>,
    version: u64,
    pub stored: StoredRecord,
    _room: OwnedSemaphorePermit,
}

impl Default for Copies {
    fn default() -> Self {
        Self { room: Arc::new(Semaphore::new(MAX_BYTES)), record_versions: Mutex::default() }
    }
}

impl Copies {
    /// `None` if there is no room.
    pub fn renew(&self, old: Option<Copy>, object: &Json, stored: &StoredRecord) -> Option<Copy> {
        if let Some(same) = old.filter(|old| old.version == version(object) && old.stored.version == stored.version) {
            return Some(same);
        }
        let text = serde_json::to_string(object).ok()?;
        let bytes = Some(text.len() + stored.record.len()).filter(|bytes| *bytes <= MAX_COPY_BYTES)?;
        let room = self.room.clone().try_acquire_many_owned(bytes.try_into().ok()?).ok()?;
        Some(Copy { object: text.into(), version: version(object), stored: stored.compact(), _room: room })
    }

    pub fn note_record(&self, secret: &Json, exists: bool) {
        let name = secret["metadata"]["name"].as_str().unwrap_or_default();
        match exists {
            true => self.record_versions.lock().insert(name.to_owned(), version(secret)),
            false => self.record_versions.lock().remove(name),
        };
    }

    /// For when the records are listed anew, because events were missed.
    pub fn forget_records(&self) {
        self.record_versions.lock().clear();
    }

    /// `watched` is the version of the object that its watch last saw.
    pub fn is_current(&self, key: &ObjectRef, copy: &Copy, watched: Option<u64>) -> bool {
        watched == Some(copy.version)
            && self.record_versions.lock().get(&envelope::head_name(key)) == Some(&copy.stored.short_version())
    }
}

impl Copy {
    pub fn object(&self) -> Option<Json> {
        serde_json::from_str(&self.object).ok()
    }
}
