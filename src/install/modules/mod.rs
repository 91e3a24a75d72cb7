//! Finds the packages that `module` blocks name, and fetches those that are missing.
//!
//! What `tofu init` installed comes first (`initialized`). Anything else is found through its `pin` in the `cache`, or is
//! fetched: a `registry` names a location, and `download` takes it there with `git` or as an `archive`. Every file goes
//! through a `tree`, which holds the package to its limits and makes its `inventory`.

mod archive;
mod cache;
mod download;
mod git;
mod initialized;
mod inventory;
mod offered;
mod once;
mod paths;
pub(super) mod pin;
mod registry;
#[cfg(test)]
mod tests;
mod tree;
mod version;

use std::{
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use anyhow::{Context, Result, ensure};
use futures::FutureExt;
use semver::Version;
use tokio::{sync::Semaphore, task::spawn_blocking};

pub use self::offered::{Fetcher, read_folder};
use self::{
    cache::Cache,
    once::Once,
    pin::{Content, Pin},
    registry::Registry,
    version::Wanted,
};
use super::{Lock, http::Http};
use crate::source::module::{Method, PackageSource, RegistryModule, RemoteSource};

const DOWNLOADS_AT_ONCE: usize = 8;

#[derive(Clone)]
pub struct Settings {
    pub cache: PathBuf,
    /// Absent where the caller keeps the pins.
    pub lock_file: Option<PathBuf>,
    /// Where `tofu init` keeps its files, absolute or relative to the root module.
    pub data_dir: Option<PathBuf>,
    /// Leaves the cache and the sources on this machine.
    pub offline: bool,
    /// Looks for newer versions, and accepts new content from sources that have no versions.
    pub upgrade: bool,
    pub notify: fn(&str),
    pub warn: fn(&str),
}

/// The paths can be opened as they are. They are relative only below a root module's folder that is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Package {
    pub root: PathBuf,
    /// The module's own folder, at or below `root`.
    pub folder: PathBuf,
    /// Only a registry has versions.
    pub version: Option<String>,
    /// `None` for what `tofu init` installed.
    pub digest: Option<String>,
}

/// Serves one command: every answer stands as long as this lives, and so does every failure.
pub struct Modules {
    settings: Settings,
    cache: Cache,
    /// As it was at the start, so that no call's version depends on which other call was first.
    lock: Lock,
    http: OnceLock<Http>,
    downloads: Semaphore,
    registries: Once<RegistryModule, Arc<Registry>>,
    /// By constraint.
    pins: Once<(PackageSource, Option<String>), Pin>,
    contents: Once<(PackageSource, Option<Version>), Content>,
}

impl Modules {
    pub fn new(settings: Settings) -> Result<Self> {
        Ok(Self {
            cache: Cache::new(std::path::absolute(&settings.cache)?),
            lock: settings.lock_file.as_deref().map(Lock::read).transpose()?.unwrap_or_default(),
            settings,
            http: OnceLock::new(),
            downloads: Semaphore::new(DOWNLOADS_AT_ONCE),
            registries: Once::default(),
            pins: Once::default(),
            contents: Once::default(),
        })
    }

    /// `root` is the root module's folder, `call` the dotted path of the call without keys, and `version` its
    /// constraint. Calls for one package share one fetch.
    pub async fn package(
        &self,
        root: &Path,
        call: &str,
        source: &RemoteSource,
        version: Option<&str>,
    ) -> Result<Package> {
        ensure!(version.is_none() || source.is_registry(), "only a module from a registry takes a version");
        let wanted = Wanted::parse(version)?;
        if let Some(data_dir) = &self.settings.data_dir
            && let Some(package) = initialized::find(root, data_dir, call, source, &wanted)?
        {
            return Ok(package);
        }
        let key = (source.package.clone(), wanted.text.clone());
        let pin = self.pins.get(key, self.pin(&source.package, &wanted).boxed()).await;
        let Pin { version, digest, subdir, .. } = pin.with_context(|| format!("cannot fetch {}", source.package))?;
        let root = self.cache.files(&digest);
        let folder = paths::module_folder(&root, &format!("{subdir}/{}", source.subdir));
        let folder = folder.with_context(|| format!("cannot use {source}"))?;
        Ok(Package { root, folder, version: version.map(|version| version.to_string()), digest: Some(digest) })
    }

    /// When this returns, the package is in the cache and the pin is in the lock file.
    async fn pin(&self, package: &PackageSource, wanted: &Wanted) -> Result<Pin> {
        let source = package.identity();
        let version = match package {
            PackageSource::Registry(module) => Some(self.version(module, &source, wanted).await?),
            PackageSource::Direct(_) => None,
        };
        let key = (package.clone(), version.clone());
        let Content { digest, subdir } =
            self.contents.get(key, self.content(package, version.as_ref()).boxed()).await?;
        let pin = Pin { source, constraint: wanted.text.clone(), version, digest, subdir };
        // A run that changes no pin also works in a folder that cannot be written.
        if let Some(path) = self.settings.lock_file.clone().filter(|_| !self.lock.modules.contains(&pin)) {
            let (upgrade, pin) = (self.settings.upgrade, pin.clone());
            spawn_blocking(move || Lock::update(&path, |lock| lock.modules.add(pin, upgrade, &path))).await??;
        }
        Ok(pin)
    }

    async fn version(&self, module: &RegistryModule, source: &str, wanted: &Wanted) -> Result<Version> {
        let Settings { upgrade, offline, .. } = self.settings;
        if !upgrade && let Some(version) = self.lock.modules.version(source, wanted) {
            return Ok(version);
        }
        if offline {
            let cached = self.cache.index().version(source, wanted).filter(|_| !upgrade);
            return cached.context("it takes the registry to choose a version, and --offline is set");
        }
        self.registry(module).await?.newest(wanted)
    }

    async fn content(&self, package: &PackageSource, version: Option<&Version>) -> Result<Content> {
        let source = package.identity();
        if let Some(content) = self.expected(package, version) {
            let (cache, digest) = (self.cache.clone(), content.digest.clone());
            match spawn_blocking(move || cache.has(&digest)).await? {
                Ok(true) => return Ok(content),
                Ok(false) => {}
                Err(damage) if self.settings.offline && !is_on_this_machine(package) => {
                    return Err(damage.context("--offline is set, and its copy in the cache has changed"));
                }
                Err(damage) => (self.settings.warn)(&format!("the cached copy of {package} has changed: {damage:#}")),
            }
        }
        let _turn = self.downloads.acquire().await?;
        let staging = self.cache.staging()?;
        let (inventory, subdir) = self.download(package, version, staging.path()).await?;
        let content = Content { digest: inventory.digest(), subdir };
        let pin = Pin::new(source, version.cloned(), content.clone());
        if let Some(path) = &self.settings.lock_file {
            self.lock.modules.check(&pin, self.settings.upgrade, path)?;
        }
        let cache = self.cache.clone();
        spawn_blocking(move || cache.publish(staging, &inventory, pin)).await??;
        Ok(content)
    }

    /// What may be taken from the cache without asking the source.
    fn expected(&self, package: &PackageSource, version: Option<&Version>) -> Option<Content> {
        // A folder is read each time, or an edit to it would silently have no effect.
        let is_folder = matches!(package, PackageSource::Direct(locator) if locator.method == Method::File);
        if is_folder || (self.settings.upgrade && version.is_none()) {
            return None;
        }
        let source = package.identity();
        let is_cut_off = self.settings.offline && !is_on_this_machine(package);
        let last_fetched = || is_cut_off.then(|| self.cache.index().content(&source, version)).flatten();
        self.lock.modules.content(&source, version).or_else(last_fetched)
    }

    async fn registry(&self, module: &RegistryModule) -> Result<Arc<Registry>> {
        let opened = async { Ok(Arc::new(Registry::open(self.http()?.with_login(&module.host), module).await?)) };
        self.registries.get(module.clone(), opened.boxed()).await
    }

    /// Made on demand, because reading the system's roots is slow.
    fn http(&self) -> Result<Http> {
        self.require_network()?;
        if let Some(http) = self.http.get() {
            return Ok(http.clone());
        }
        let http = Http::new(self.settings.warn)?;
        Ok(self.http.get_or_init(|| http).clone())
    }

    fn require_network(&self) -> Result<()> {
        ensure!(!self.settings.offline, "it is not in the cache, and --offline is set");
        Ok(())
    }
}

fn is_on_this_machine(package: &PackageSource) -> bool {
    matches!(package, PackageSource::Direct(locator) if locator.url.scheme() == "file")
}
