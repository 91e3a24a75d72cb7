//! Fetched packages, each in a folder that is named for its digest. Everything here blocks.
//!
//! A package appears in one rename. It is checked against its inventory at each use, so nothing needs to be synced:
//! what a power cut tore is fetched again.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::{
    inventory::Inventory,
    pin::{Pin, Pins},
};
use crate::install::staging;

const INDEX: &str = "index.json";
const INVENTORY: &str = "inventory.json";
const STAGED: &str = "package";
const FILES: &str = "files";

/// Where the files of a package must be written in a staging folder.
pub fn files_in(staging: &Path) -> PathBuf {
    staging.join(STAGED).join(FILES)
}

#[derive(Clone)]
pub struct Cache(PathBuf);

impl Cache {
    pub fn new(folder: PathBuf) -> Self {
        Self(folder)
    }

    pub fn files(&self, digest: &str) -> PathBuf {
        self.home(digest).join(FILES)
    }

    fn home(&self, digest: &str) -> PathBuf {
        self.0.join(digest.replace(':', "-"))
    }

    /// An error says what is wrong with the copy that is there.
    pub fn has(&self, digest: &str) -> Result<bool> {
        let home = self.home(digest);
        if !home.exists() {
            return Ok(false);
        }
        let path = home.join(INVENTORY);
        let inventory = fs::read(&path).ok().and_then(|bytes| serde_json::from_slice::<Inventory>(&bytes).ok());
        let inventory = inventory.filter(|inventory| inventory.digest() == digest);
        inventory.with_context(|| format!("{} is damaged", path.display()))?.check(&home.join(FILES))?;
        Ok(true)
    }

    /// What each source last gave, for an offline run that has no pin. An index that cannot be read is empty.
    pub fn index(&self) -> Pins {
        let pins = fs::read(self.0.join(INDEX)).ok().and_then(|bytes| serde_json::from_slice::<Pins>(&bytes).ok());
        pins.filter(|pins| pins.validate().is_ok()).unwrap_or_default()
    }

    pub fn staging(&self) -> Result<TempDir> {
        staging::create(&self.0)
    }

    /// An intact copy stays, because another run may be reading it.
    pub fn publish(&self, staging: TempDir, inventory: &Inventory, pin: Pin) -> Result<()> {
        let (staged, home) = (staging.path().join(STAGED), self.home(&pin.digest));
        let write = || {
            fs::write(staged.join(INVENTORY), serde_json::to_vec(inventory)?)?;
            let guard = File::open(&self.0)?;
            guard.lock()?;
            let found = self.has(&pin.digest);
            if found.is_err() {
                fs::rename(&home, staging.path().join("damaged"))?;
            }
            if !found.unwrap_or(false) {
                fs::rename(&staged, &home)?;
            }
            let mut index = self.index();
            index.note(pin);
            fs::write(staging.path().join(INDEX), serde_json::to_vec(&index)?)?;
            anyhow::Ok(fs::rename(staging.path().join(INDEX), self.0.join(INDEX))?)
        };
        write().with_context(|| format!("cannot write to {}", self.0.display()))
    }
}
