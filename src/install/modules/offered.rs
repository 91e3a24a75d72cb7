//! Fetches a package for a Module, and reads it whole.

use std::{ffi::OsStr, fs, path::Path};

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;
use wildmatch::WildMatch;

use super::{Modules, Settings};
use crate::{
    module::revision::{MAX_MIB, Package, Pin, source_key},
    source::module::RemoteSource,
};

const DEFAULT_REGISTRY: &str = "registry.opentofu.org/";

#[derive(Clone)]
pub struct Fetcher {
    pub settings: Settings,
    /// The patterns of the sources that may be fetched. `None` allows all.
    pub allowed: Option<Vec<String>>,
}

impl Fetcher {
    pub async fn fetch(&self, source: &RemoteSource, constraint: Option<&str>) -> Result<(Pin, Package)> {
        let name = source.package.to_string();
        let spellings = [&name, name.strip_prefix(DEFAULT_REGISTRY).filter(|_| source.is_registry()).unwrap_or(&name)];
        let names_it = |pattern: &String| spellings.iter().any(|it| WildMatch::new(pattern).matches(it));
        let is_allowed = self.allowed.as_ref().is_none_or(|patterns| patterns.iter().any(names_it));
        ensure!(is_allowed, "it is not fetched, because no --allow-module names {name}");
        let found = Modules::new(self.settings.clone())?.package(Path::new("."), "", source, constraint).await?;
        let pin = Pin {
            source: source_key(source),
            constraint: constraint.map(str::to_owned),
            version: found.version,
            digest: found.digest.context("the package has no digest")?,
            folder: found.folder.strip_prefix(&found.root)?.display().to_string(),
        };
        Ok((pin, tokio::task::spawn_blocking(move || read_if(&found.root, |_| true)).await??))
    }
}

/// A folder of the person's own, without what tools keep in it.
pub fn read_folder(root: &Path) -> Result<Package> {
    read_if(root, |name| ![".git", ".terraform", ".tfbridge"].iter().any(|tool| name == *tool))
}

/// No link of a fetched package leads out of it. One that leads nowhere, or in a circle, is left out.
fn read_if(root: &Path, is_wanted: fn(&OsStr) -> bool) -> Result<Package> {
    let (mut package, mut bytes) = (Package::new(), 0);
    for entry in WalkDir::new(root).follow_links(true).into_iter().filter_entry(|it| is_wanted(it.file_name())) {
        let entry = match entry {
            Err(error) if error.path().is_some_and(Path::is_symlink) => continue,
            entry => entry?,
        };
        if entry.file_type().is_file() {
            bytes += entry.metadata()?.len();
            ensure!(
                bytes <= (MAX_MIB << 20) as u64,
                "the package is larger than the limit of {MAX_MIB} MiB for a Module"
            );
            package.insert(entry.path().strip_prefix(root)?.display().to_string(), fs::read(entry.path())?.into());
        }
    }
    Ok(package)
}
