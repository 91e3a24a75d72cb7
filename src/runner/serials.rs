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

#[derive(Clone, Default, PartialEq)]
pub struct Serials(pub BTreeMap<ObjectRef, u64>);

impl Serials {
    pub fn tell(&self, run: &Run) {
        for (id, serial) in &self.0 {
            if let Some(unit) = run.unit(id) {
                unit.state().last_serial = Some(*serial);
            }
        }
    }

    /// The serial of a record that is gone stays too: a backup could bring that record back.
    pub fn after(&self, run: &Run) -> Self {
        let mut newest = self.0.clone();
        for unit in &run.units {
            let state = unit.state();
            // A deletion is a change too, and its approval must not serve a record that comes back.
            if let (None, Some(last), false) = (&state.record, state.last_serial, state.done.is_empty()) {
                newest.insert(unit.id.clone(), last + 1);
            } else if state.summary.serial > state.last_serial.unwrap_or_default() {
                newest.insert(unit.id.clone(), state.summary.serial);
            }
        }
        Self(newest)
    }
}

pub struct SerialFile {
    path: PathBuf,
    pub serials: Serials,
}

impl SerialFile {
    /// Like all else in the cache, the file may be lost at any time.
    pub fn read(cache: &Path, state: &Path) -> Self {
        // The folder itself may be lost.
        let whole = std::path::absolute(state).unwrap_or_else(|_| state.to_owned());
        let resolve = |level: &Path| {
            Some(PathBuf::from_iter(fs::canonicalize(level).ok()?.iter().chain(whole.strip_prefix(level).ok()?)))
        };
        let folder = whole.ancestors().find_map(resolve).unwrap_or_else(|| whole.clone());
        let path =
            cache.join("serials").join(hex::encode(&Sha256::digest(folder.as_os_str().as_encoded_bytes())[..16]));
        let known: Vec<_> =
            fs::read(&path).ok().and_then(|text| serde_json::from_slice(&text).ok()).unwrap_or_default();
        Self { path, serials: Serials(known.into_iter().collect()) }
    }

    pub fn keep(&self, run: &Run) {
        let newest = self.serials.after(run);
        if newest != self.serials
            && let Err(error) =
                folder::replace(&self.path, serde_json::json!(Vec::from_iter(newest.0)).to_string().as_bytes())
        {
            tracing::debug!(%error, "cannot keep the serials of the records");
        }
    }
}
