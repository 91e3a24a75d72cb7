//! Copies of quiet resources and their records, so that a drift check asks nothing of the API server.
//!
//! A copy counts only while the watches know no other version, and only for finding that nothing has to change.

use std::{collections::HashMap, sync::Arc};

use k8s_openapi::api::core::v1::Secret;
use kube::api::ObjectMeta;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::{
    cluster::meta::{fingerprint, version},
    manifest::{Manifest, ObjectRef},
    store::{envelope, secrets::StoredRecord},
};

/// Room for about 40,000 small resources. Those past it are read from the API server at each check.
const MAX_BYTES: usize = 128 << 20;
/// A few large ones should not crowd out thousands.
const MAX_COPY_BYTES: usize = 64 << 10;

/// What the last provider round was based on. A wake-up that changes none of it needs no other.
/// A Module and an instance keep only `inputs`, for what their last step took in.
pub struct Seen {
    pub inputs: u64,
    pub record: Option<String>,
    pub secret: Option<SeenSecret>,
    pub copy: Option<Box<Copy>>,
}

/// A Secret as it was left.
#[derive(Clone, PartialEq)]
pub struct SeenSecret {
    pub key: ObjectRef,
    pub content: Option<u64>,
}

impl SeenSecret {
    pub fn of(key: &ObjectRef, secret: Option<&Secret>) -> Self {
        let content = |secret: &Secret| {
            let owners = secret.metadata.owner_references.iter().flatten().map(|it| (&it.uid, it.controller));
            let data = secret.data.iter().flatten().map(|(name, value)| (name, &value.0));
            let ObjectMeta { uid, labels, annotations, .. } = &secret.metadata;
            fingerprint((uid, labels, annotations, Vec::from_iter(owners), Vec::from_iter(data)))
        };
        Self { key: key.clone(), content: secret.map(content) }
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
    pub fn renew(&self, old: Option<Box<Copy>>, object: &Manifest, stored: &StoredRecord) -> Option<Box<Copy>> {
        if let Some(same) = old.filter(|old| old.version == version(object) && old.stored.version == stored.version) {
            return Some(same);
        }
        let text = serde_json::to_string(object.json()).ok()?;
        let bytes = Some(text.len() + stored.record.len()).filter(|bytes| *bytes <= MAX_COPY_BYTES)?;
        let room = self.room.clone().try_acquire_many_owned(bytes.try_into().ok()?).ok()?;
        Some(Box::new(Copy {
            object: text.as_str().into(),
            version: version(object),
            stored: stored.compact(),
            _room: room,
        }))
    }

    pub fn note_record(&self, secret: &ObjectMeta, exists: bool) {
        let name = secret.name.as_deref().unwrap_or_default();
        match exists {
            true => self
                .record_versions
                .lock()
                .insert(name.to_owned(), fingerprint(secret.resource_version.as_deref().unwrap_or_default())),
            false => self.record_versions.lock().remove(name),
        };
    }

    pub fn knows_record(&self, secret: &str) -> bool {
        self.record_versions.lock().contains_key(secret)
    }

    pub fn record_count(&self) -> usize {
        self.record_versions.lock().len()
    }

    pub fn has_record(&self, owner: &ObjectRef) -> bool {
        self.knows_record(&envelope::head_name(owner))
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
    pub fn object(&self) -> Option<Arc<Manifest>> {
        Some(Arc::new(serde_json::from_str::<serde_json::Value>(&self.object).ok()?.into()))
    }
}
