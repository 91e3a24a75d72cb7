//! The lock file: the versions that were fetched, with the hashes of providers by platform and the digests of modules.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File, Permissions},
    io::{ErrorKind, Write},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use anyhow::{Context, Result, ensure};
use semver::Version;
use serde::{Deserialize, Serialize};

use super::{Address, Binary, Constraint, catalog::same_source, layout, modules::pin::Pins};

const FORMAT: u32 = 1;
/// Only a file that needs it has it, so that the others still open in an older tfbridge.
const FORMAT_WITH_MODULES: u32 = 2;

pub type Hashes = BTreeSet<String>;
pub type Platforms = BTreeMap<String, Hashes>;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lock {
    version: u32,
    /// By source, then by version.
    providers: BTreeMap<String, BTreeMap<String, Platforms>>,
    #[serde(default, skip_serializing_if = "Pins::is_empty")]
    pub(super) modules: Pins,
}

#[derive(Deserialize)]
struct Header {
    version: u32,
}

impl Default for Lock {
    fn default() -> Self {
        Self { version: FORMAT, providers: BTreeMap::new(), modules: Pins::default() }
    }
}

impl Lock {
    /// A file that does not exist locks nothing.
    pub fn read(path: &Path) -> Result<Self> {
        let lock = match fs::read_to_string(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Self::default()),
            text => text.map_err(Into::into).and_then(|text| Self::parse(&text)),
        };
        lock.with_context(|| format!("cannot read the lock file {}", path.display()))
    }

    fn parse(text: &str) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}');
        let Header { version } = serde_json::from_str(text)?;
        ensure!(
            [FORMAT, FORMAT_WITH_MODULES].contains(&version),
            "it has format {version}, and this tfbridge reads formats {FORMAT} and {FORMAT_WITH_MODULES}"
        );
        let lock: Self = serde_json::from_str(text)?;
        lock.modules.validate()?;
        // A key that is spelled otherwise would silently lock nothing.
        for (source, versions) in &lock.providers {
            let address = source.parse::<Address>()?.to_string();
            ensure!(address == *source, "{source:?} must be written {address:?}");
            for version in versions.keys() {
                ensure!(Version::parse(version).is_ok(), "{version:?} is not a version");
            }
        }
        Ok(lock)
    }

    /// Changes the file under a lock on its folder, so that no other process's change is lost.
    pub(super) fn update(path: &Path, change: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let unwritable = || format!("cannot write the lock file {}", path.display());
        let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path)).with_context(unwritable)?;
        let folder = path.parent().with_context(unwritable)?;
        let _guard = File::open(folder).and_then(|guard| guard.lock().map(|()| guard)).with_context(unwritable)?;
        let before = Self::read(&path)?;
        let mut after = before.clone();
        change(&mut after)?;
        if after == before {
            return Ok(());
        }
        after.version = if after.modules.is_empty() { FORMAT } else { FORMAT_WITH_MODULES };
        after.write(folder, &path).with_context(unwritable)
    }

    fn write(&self, folder: &Path, path: &Path) -> Result<()> {
        let mut file = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
        writeln!(file, "{}", serde_json::to_string_pretty(self)?)?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        Ok(())
    }

    pub fn sources(&self) -> impl Iterator<Item = &str> {
        self.providers.keys().map(String::as_str)
    }

    /// Each source with each of its versions.
    pub fn releases(&self) -> impl Iterator<Item = (&String, &String)> {
        self.providers.iter().flat_map(|(source, versions)| versions.keys().map(move |version| (source, version)))
    }

    /// With the entries of these alone.
    pub(super) fn of_providers(&self, binaries: &[Binary]) -> Self {
        let mut providers = self.providers.clone();
        providers.retain(|source, versions| {
            versions.retain(|version, _| binaries.iter().any(|it| it.source == *source && it.version == *version));
            !versions.is_empty()
        });
        Self { providers, ..Self::default() }
    }

    pub fn has(&self, source: &str, version: &str) -> bool {
        self.providers.get(source).is_some_and(|versions| versions.contains_key(version))
    }

    /// What a source means: the one locked provider that it is short for, else what the defaults make of it.
    pub fn address(&self, source: &str) -> Result<Address> {
        let written: Address = source.parse()?;
        let fitting: Vec<&str> = self.sources().filter(|locked| same_source(locked, source)).collect();
        if fitting.is_empty() || self.providers.contains_key(&written.to_string()) {
            return Ok(written);
        }
        ensure!(fitting.len() == 1, "provider {source} could be {}; give its whole source", fitting.join(" or "));
        Ok(fitting[0].parse()?)
    }

    /// The newest locked version that the constraint allows.
    pub(super) fn version(&self, address: &Address, constraint: &Constraint) -> Option<Version> {
        let versions = self.providers.get(&address.to_string())?.keys().filter_map(|text| text.parse().ok());
        versions.filter(|version| constraint.allows(version)).max()
    }

    /// Those of this platform.
    pub(super) fn hashes(&self, address: &Address, version: &Version) -> Option<&Hashes> {
        let platforms = self.providers.get(&address.to_string())?.get(&version.to_string())?;
        platforms.get(&layout::platform()).filter(|hashes| !hashes.is_empty())
    }

    /// Adds the hashes of a package that was checked. Those only stated for other platforms never widen an entry.
    pub(super) fn add(&mut self, address: &Address, version: &Version, checked: Hashes, stated: Platforms) {
        let platforms = self.providers.entry(address.to_string()).or_default().entry(version.to_string()).or_default();
        platforms.entry(layout::platform()).or_default().extend(checked);
        for (platform, hashes) in stated {
            platforms.entry(platform).or_insert(hashes);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = include_str!("samples/lock-1.json");
    const WITH_MODULES: &str = include_str!("samples/lock-2.json");

    #[test]
    fn the_first_format_is_read_and_written_unchanged() {
        let lock = Lock::parse(&format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n"))).unwrap();
        assert_eq!(serde_json::to_string_pretty(&lock).unwrap(), SAMPLE.trim_end());
        let address = lock.address("dns").unwrap();
        assert_eq!(address.to_string(), "example.com/acme/dns");
        assert_eq!(lock.version(&address, &Constraint::default()), Some(Version::new(1, 10, 0)));
        assert_eq!(lock.version(&address, &"< 1.10".parse().unwrap()), Some(Version::new(1, 9, 0)));
        assert_eq!(lock.address("other/dns").unwrap().host, "registry.opentofu.org");
    }

    #[test]
    fn the_second_format_is_read_and_written_unchanged() {
        let lock = Lock::parse(WITH_MODULES).unwrap();
        assert_eq!(serde_json::to_string_pretty(&lock).unwrap(), WITH_MODULES.trim_end());
        let content = lock.modules.content("example.com/acme/network/aws", Some(&Version::new(1, 4, 0))).unwrap();
        assert_eq!((content.digest, content.subdir.as_str()), (format!("sha256:{}", "1a".repeat(32)), "*"));
        for (from, to) in [("sha256:1a", "sha256:.."), ("1.4.0", "latest"), ("subdir", "folder")] {
            assert!(Lock::parse(&WITH_MODULES.replace(from, to)).is_err(), "{to}");
        }
    }

    #[test]
    fn only_modules_raise_the_format() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("lock");
        fs::write(&path, SAMPLE).unwrap();
        let format_after = |change: fn(&mut Lock)| {
            Lock::update(&path, |lock| {
                change(lock);
                Ok(())
            })
            .unwrap();
            Lock::read(&path).unwrap().version
        };
        assert_eq!(format_after(|lock| lock.providers.clear()), 1);
        assert_eq!(format_after(|lock| lock.modules = Lock::parse(WITH_MODULES).unwrap().modules), 2);
    }

    #[test]
    fn what_would_lock_nothing_is_refused() {
        for (from, to) in [(": 1,", ": 3,"), ("example.com/", ""), ("1.9.0", "1.9"), ("providers", "provider")] {
            assert!(Lock::parse(&SAMPLE.replace(from, to)).is_err(), "{to}");
        }
    }
}
