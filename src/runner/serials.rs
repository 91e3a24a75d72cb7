//! The serials of the newest records that runs on this machine have stored in a state folder.
//!
//! In a cluster the status shows that a record was restored from an older backup. A local run has no status, so it
//! keeps the serials in the cache, where restoring the state folder does not touch them.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use sha2::{Digest, Sha256};

use super::Run;
use crate::{manifest::ObjectRef, store::folder};

pub struct Serials {
    file: PathBuf,
    known: Vec<(ObjectRef, u64)>,
}

impl Serials {
    /// Like all else in the cache, the file may be lost at any time.
    pub fn read(cache: &Path, state: &Path) -> Self {
        let folder = fs::canonicalize(state).unwrap_or_else(|_| state.to_owned());
        let file =
            cache.join("serials").join(hex::encode(&Sha256::digest(folder.as_os_str().as_encoded_bytes())[..16]));
        let known = fs::read(&file).ok().and_then(|text| serde_json::from_slice(&text).ok()).unwrap_or_default();
        Self { file, known }
    }

    pub fn tell(&self, run: &Run) {
        for (id, serial) in &self.known {
            run.unit(id).inspect(|unit| unit.state().last_serial = Some(*serial));
        }
    }

    /// The serial of a record that is gone stays too: a backup could bring that record back.
    pub fn keep(&self, run: &Run) {
        let mut newest = BTreeMap::from_iter(self.known.iter().cloned());
        for unit in &run.units {
            let state = unit.state();
            // A deletion is a change too, and its approval must not serve a record that comes back.
            if let (None, Some(last), false) = (&state.record, state.last_serial, state.done.is_empty()) {
                newest.insert(unit.id.clone(), last + 1);
            } else if state.summary.serial > state.last_serial.unwrap_or_default() {
                newest.insert(unit.id.clone(), state.summary.serial);
            }
        }
        let newest = Vec::from_iter(newest);
        if newest != self.known
            && let Err(error) = folder::replace(&self.file, serde_json::json!(newest).to_string().as_bytes())
        {
            tracing::debug!(%error, "cannot keep the serials of the records");
        }
    }
}
