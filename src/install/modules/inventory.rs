//! The list of a package's files, and its digest.

use std::{collections::BTreeMap, fs, path::Path};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::paths;
use crate::install::package::sha256;

const SCHEME: &str = "sha256:";
const CONFIGURATION: [&str; 4] = [".tf", ".tf.json", ".tofu", ".tofu.json"];

/// With the sum of a file, or the target of a link.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Entry {
    File(String),
    Program(String),
    Link(String),
}

#[derive(Default, Serialize, Deserialize)]
pub struct Inventory(BTreeMap<String, Entry>);

impl Inventory {
    pub fn add(&mut self, name: String, entry: Entry) {
        self.0.insert(name, entry);
    }

    /// Lock files hold it, so it must never be computed otherwise. No name or target can have a NUL.
    pub fn digest(&self) -> String {
        let mut digest = Sha256::new();
        for (name, entry) in &self.0 {
            let (kind, content) = match entry {
                Entry::File(sum) => ("file", sum),
                Entry::Program(sum) => ("program", sum),
                Entry::Link(target) => ("link", target),
            };
            digest.update(format!("{name}\0{kind}\0{content}\0"));
        }
        format!("{SCHEME}{}", hex::encode(digest.finalize()))
    }

    /// Other files may have been added, because modules build archives in their own folders. Configuration may not.
    pub fn check(&self, root: &Path) -> Result<()> {
        for (name, entry) in &self.0 {
            let path = root.join(name);
            let is_intact = match entry {
                Entry::File(sum) | Entry::Program(sum) => {
                    path.symlink_metadata().is_ok_and(|it| it.is_file()) && sha256(&path).is_ok_and(|it| it == *sum)
                }
                Entry::Link(target) => fs::read_link(&path).is_ok_and(|it| it == Path::new(target)),
            };
            ensure!(is_intact, "{} is not as it was fetched", path.display());
        }
        // What another run is building here may vanish during the walk.
        for entry in paths::walk(root).flatten() {
            let name = entry.path().strip_prefix(root)?.to_string_lossy();
            let is_added = CONFIGURATION.iter().any(|end| name.ends_with(end)) && !self.0.contains_key(&*name);
            ensure!(!is_added, "{} was added", entry.path().display());
        }
        Ok(())
    }
}

pub fn is_digest(text: &str) -> bool {
    let is_hex = |sum: &str| sum.len() == 64 && sum.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    text.strip_prefix(SCHEME).is_some_and(is_hex)
}
