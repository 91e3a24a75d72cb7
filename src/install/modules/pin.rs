//! The modules' part of a lock file.

use std::{collections::BTreeSet, path::Path};

use anyhow::{Result, bail, ensure};
use semver::Version;
use serde::{Deserialize, Serialize};

use super::{inventory, version::Wanted};

/// What one source and constraint came to. A pin for each constraint keeps a new call from moving the older ones.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pin {
    pub source: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub constraint: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<Version>,
    pub digest: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub subdir: String,
}

#[derive(Clone, PartialEq)]
pub struct Content {
    pub digest: String,
    /// The folder in the package that a registry or a redirect pointed to.
    pub subdir: String,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Pins(BTreeSet<Pin>);

impl Pin {
    pub fn new(source: String, version: Option<Version>, Content { digest, subdir }: Content) -> Self {
        Self { source, constraint: None, version, digest, subdir }
    }

    fn content(&self) -> Content {
        Content { digest: self.digest.clone(), subdir: self.subdir.clone() }
    }

    fn contradicts(&self, other: &Self) -> bool {
        (&self.source, &self.version) == (&other.source, &other.version) && self.content() != other.content()
    }
}

impl Pins {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, pin: &Pin) -> bool {
        self.0.contains(pin)
    }

    /// A digest becomes the name of a folder, and a careless merge may leave two for one package.
    pub fn validate(&self) -> Result<()> {
        for pin in &self.0 {
            ensure!(inventory::is_digest(&pin.digest), "{:?} is not a digest", pin.digest);
            ensure!(!self.0.iter().any(|other| pin.contradicts(other)), "{:?} is pinned to two contents", pin.source);
        }
        Ok(())
    }

    /// The one pinned for this constraint, else the newest pinned one that it allows.
    pub(super) fn version(&self, source: &str, wanted: &Wanted) -> Option<Version> {
        let fits = |pin: &&Pin| pin.source == source && pin.version.as_ref().is_some_and(|it| wanted.allows(it));
        self.0.iter().filter(fits).max_by_key(|&pin| (pin.constraint == wanted.text, &pin.version))?.version.clone()
    }

    pub fn content(&self, source: &str, version: Option<&Version>) -> Option<Content> {
        self.0.iter().find(|pin| pin.source == source && pin.version.as_ref() == version).map(Pin::content)
    }

    /// An upgrade accepts new content only from a source with no versions: a release must never change.
    pub fn check(&self, new: &Pin, upgrade: bool, file: &Path) -> Result<()> {
        let Some(old) = self.0.iter().find(|old| old.contradicts(new)) else { return Ok(()) };
        let change = match (old.digest == new.digest, file.display()) {
            (true, file) => {
                format!("it points to the folder {:?}, and the lock file {file} has {:?}", new.subdir, old.subdir)
            }
            (false, file) => format!("its digest is {}, and the lock file {file} has {}", new.digest, old.digest),
        };
        match &new.version {
            Some(version) => bail!(
                "version {version} has changed since it was pinned: {change}; \
                 if its publisher really changed it, remove that version from the file"
            ),
            None if upgrade => Ok(()),
            None => bail!("it has changed since it was pinned: {change}; --upgrade-modules accepts the change"),
        }
    }

    pub fn add(&mut self, new: Pin, upgrade: bool, file: &Path) -> Result<()> {
        self.check(&new, upgrade, file)?;
        self.0.retain(|old| (&old.source, &old.constraint) != (&new.source, &new.constraint));
        self.0.insert(new);
        Ok(())
    }

    /// Keeps the latest content of each version, with no questions.
    pub fn note(&mut self, new: Pin) {
        self.0.retain(|old| !old.contradicts(&new));
        self.0.insert(new);
    }
}
