//! Installs one provider. Nothing appears in the plugin folder until every check has passed.

use std::{
    fmt, fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, bail, ensure};
use semver::Version;
use tokio::task::spawn_blocking;

use super::{
    Address, Binary, Constraint, Lock, Mirror,
    http::Http,
    layout,
    lock::Hashes,
    offer::{Location, Offer, Trust},
    package::{self, Contents, Entries},
    registry, staging,
};

const ARCHIVE: &str = "archive.zip";

pub struct Installer {
    /// The plugin folder to install into.
    pub folder: PathBuf,
    /// Asked in order. With any, no registry is asked.
    pub mirrors: Vec<Mirror>,
    pub lock_file: Option<PathBuf>,
    /// Leaves only the mirrors that are folders.
    pub offline: bool,
    pub allow_unsigned: bool,
    /// Tells a person or a log what is going on.
    pub notify: fn(&str),
    pub warn: fn(&str),
}

pub struct Installed {
    pub binary: Binary,
    /// What vouches for it, in words. `None` if it was there already.
    pub checked: Option<String>,
}

impl fmt::Display for Installed {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Binary { source, version, .. } = &self.binary;
        match &self.checked {
            Some(checked) => write!(out, "Installed {source} {version} ({checked})"),
            None => write!(out, "{source} {version} is already installed"),
        }
    }
}

impl Installer {
    pub fn lock(&self) -> Result<Lock> {
        self.lock_file.as_deref().map_or_else(|| Ok(Lock::default()), Lock::read)
    }

    pub(super) fn has_origin(&self) -> bool {
        !self.offline || self.usable_mirrors().next().is_some()
    }

    fn usable_mirrors(&self) -> impl Iterator<Item = &Mirror> {
        self.mirrors.iter().filter(|mirror| !self.offline || matches!(mirror, Mirror::Folder(_)))
    }

    /// Installs the locked version, or the newest allowed one if none is locked or `upgrade` is set.
    pub async fn install(self: Arc<Self>, address: Address, wanted: Constraint, upgrade: bool) -> Result<Installed> {
        let lock = self.lock()?;
        let locked = if upgrade { None } else { lock.version(&address, &wanted) };
        if let Some(version) = &locked
            && let Some(binary) = self.intact(&lock, &address, version).await?
        {
            return Ok(Installed { binary, checked: None });
        }
        let offer = self.offer(&address, &locked.as_ref().map_or(wanted, Constraint::exactly)).await?;
        if let Some(binary) = self.intact(&lock, &address, &offer.version).await? {
            return Ok(Installed { binary, checked: None });
        }
        let checked = Some(self.assurance(&offer, lock.hashes(&address, &offer.version).is_some())?);
        (self.notify)(&format!("Fetching {address} {}", offer.version));
        let staging = staging::create(&self.folder)?;
        if let Location::Remote(url) = &offer.location {
            Http::new(self.warn)?.download(url, &staging.path().join(ARCHIVE)).await?;
        }
        let binary = spawn_blocking(move || self.finish(&address, offer, staging.path())).await??;
        Ok(Installed { binary, checked })
    }

    fn home(&self, address: &Address, version: &Version) -> PathBuf {
        self.folder.join(address.to_string()).join(version.to_string()).join(layout::platform())
    }

    /// The installed binary, if its package is the locked one.
    async fn intact(&self, lock: &Lock, address: &Address, version: &Version) -> Result<Option<Binary>> {
        let home = self.home(address, version);
        let found = binary_in(&home, address, version);
        let (Some(hashes), Some(binary)) = (lock.hashes(address, version), found) else { return Ok(None) };
        Ok(hashes.contains(&spawn_blocking(move || Contents::of(&home)).await??.hash()).then_some(binary))
    }

    async fn offer(&self, address: &Address, constraint: &Constraint) -> Result<Offer> {
        ensure!(self.has_origin(), "--offline is set");
        if self.mirrors.is_empty() {
            return registry::offer(address, constraint, self.warn).await;
        }
        let mut failures = Vec::new();
        for mirror in self.usable_mirrors() {
            match mirror.offer(address, constraint, self.warn).await {
                Ok(offer) => return Ok(offer),
                Err(error) => failures.push(format!("mirror {mirror}: {error:#}")),
            }
        }
        bail!("{}", failures.join("; "))
    }

    fn assurance(&self, offer: &Offer, is_locked: bool) -> Result<String> {
        let has_hashes = offer.hashes.get(&layout::platform()).is_some_and(|hashes| !hashes.is_empty());
        Ok(match &offer.trust {
            Trust::Signed(key) => format!("signed by {key}"),
            _ if is_locked => "matches the lock file".into(),
            Trust::Unsigned if self.allow_unsigned => "unsigned, matches the registry's sum".into(),
            Trust::Unsigned => {
                bail!("the registry has no key for it, so no signature can be checked; --allow-unsigned accepts that")
            }
            Trust::Mirror if has_hashes => "unsigned, matches the mirror's hash".into(),
            Trust::Mirror => "unchecked: the mirror states no hash".into(),
        })
    }

    fn finish(&self, address: &Address, offer: Offer, staging: &Path) -> Result<Binary> {
        let (version, files) = (&offer.version, staging.join("package"));
        let (mut hashes, entries) = unpack(&offer, staging, &files)?;
        let no_binary = || format!("the package has no file {}{}*", layout::PREFIX, address.name);
        binary_in(&files, address, version).with_context(no_binary)?;
        let contents = Contents::of(&files)?;
        let content = contents.hash();
        let as_packed = entries.map_or_else(|| content.clone(), |entries| contents.hash_as(&entries));
        hashes.insert(content.clone());
        check_stated(&offer, &content).or_else(|_| check_stated(&offer, &as_packed))?;

        let home = self.home(address, version);
        match &self.lock_file {
            None => publish(&files, &home, &content)?,
            Some(path) => Lock::update(path, |lock| {
                // An entry that was made on another platform has only what a mirror stated.
                let fits = |locked: &Hashes| !locked.is_disjoint(&hashes) || locked.contains(&as_packed);
                ensure!(
                    lock.hashes(address, version).is_none_or(fits),
                    "the package of version {version} is not the one in the lock file {}; \
                     if its publisher really changed it, remove that version from the file",
                    path.display()
                );
                lock.add(address, version, hashes, offer.hashes.clone());
                publish(&files, &home, &content)
            })?,
        }
        binary_in(&home, address, version).with_context(no_binary)
    }
}

fn binary_in(folder: &Path, address: &Address, version: &Version) -> Option<Binary> {
    layout::packaged(folder, &address.name, &address.to_string(), &version.to_string())
}

/// Returns the hash and the entries of the archive, if there is one. An archive with the wrong sum is never opened.
fn unpack(offer: &Offer, staging: &Path, into: &Path) -> Result<(Hashes, Option<Entries>)> {
    let archive = match &offer.location {
        Location::Remote(_) => staging.join(ARCHIVE),
        Location::Archive(path) => path.clone(),
        Location::Folder(path) => {
            package::copy(path, into).with_context(|| format!("cannot copy {}", path.display()))?;
            return Ok((Hashes::new(), None));
        }
    };
    let hash = package::archive_hash(&archive).with_context(|| format!("cannot read {}", archive.display()))?;
    check_stated(offer, &hash)?;
    let entries = package::unpack(&archive, into).context("cannot unpack the archive")?;
    Ok(([hash].into(), Some(entries)))
}

/// Holds a hash to those of its scheme that the origin states.
fn check_stated(offer: &Offer, hash: &str) -> Result<()> {
    let stated = offer.hashes.get(&layout::platform()).into_iter().flatten();
    let (known, unknown): (Vec<_>, Vec<_>) = stated.partition(|it| it.starts_with("h1:") || it.starts_with("zh:"));
    ensure!(unknown.is_empty() || !known.is_empty(), "its hashes are all of unknown kinds: {unknown:?}");
    let alike: Vec<&String> = known.into_iter().filter(|it| it.get(..3) == hash.get(..3)).collect();
    ensure!(
        alike.is_empty() || alike.iter().any(|it| *it == hash),
        "the package has the hash {hash}, not the stated {alike:?}"
    );
    Ok(())
}

/// One rename. If another process was first, its files must be the same.
fn publish(files: &Path, home: &Path, content_hash: &str) -> Result<()> {
    let renamed = fs::create_dir_all(home.parent().unwrap_or(home)).and_then(|()| fs::rename(files, home));
    if renamed.is_err() && home.is_dir() {
        let same = Contents::of(home)?.hash() == content_hash;
        ensure!(same, "{} holds other files than the package; remove it to install again", home.display());
        return Ok(());
    }
    renamed.with_context(|| format!("cannot write {}", home.display()))
}
