//! The packages that `tofu init` or `terraform init` installed for a root module.

use std::{
    fs,
    io::ErrorKind,
    path::{Component, Path, PathBuf},
};

use anyhow::{Context, Result};
use serde::Deserialize;

use super::{
    Package, paths,
    version::{self, Wanted},
};
use crate::source::module::{DEFAULT_REGISTRY, ModuleSource, PackageSource, RemoteSource};

/// What `terraform init` records for an address with no host.
const TERRAFORM_REGISTRY: &str = "registry.terraform.io";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Manifest {
    modules: Option<Vec<Installed>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Installed {
    key: String,
    source: String,
    version: Option<String>,
    dir: PathBuf,
}

/// `None` also for an entry that is out of date, or whose files are gone.
pub fn find(
    root: &Path,
    data_dir: &Path,
    call: &str,
    source: &RemoteSource,
    wanted: &Wanted,
) -> Result<Option<Package>> {
    let modules = root.join(data_dir).join("modules");
    let entries = read(&modules.join("modules.json"))?;
    let Some(entry) = entries.iter().find(|it| it.key == call && is_same(&it.source, source)) else { return Ok(None) };
    let version = entry.version.as_deref().and_then(version::parse);
    if source.is_registry() && !version.as_ref().is_some_and(|version| wanted.allows(version)) {
        return Ok(None);
    }
    let folder: PathBuf = root.join(&entry.dir).components().filter(|part| *part != Component::CurDir).collect();
    // The whole package is in a folder that is named for the call, however the way there is spelled.
    let Ok(home) = modules.join(call).canonicalize() else { return Ok(None) };
    let package = folder.ancestors().filter(|it| it.canonicalize().is_ok_and(|real| real == home)).last();
    let Some(package) = package.filter(|_| folder.is_dir()).map(Path::to_owned) else { return Ok(None) };
    check_paths(&package, &folder).with_context(|| format!("cannot use {}", package.display()))?;
    Ok(Some(Package { root: package, folder, version: version.map(|version| version.to_string()), digest: None }))
}

fn read(path: &Path) -> Result<Vec<Installed>> {
    let manifest = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        bytes => bytes.map_err(anyhow::Error::from).and_then(|bytes| Ok(serde_json::from_slice::<Manifest>(&bytes)?)),
    };
    let manifest =
        manifest.with_context(|| format!("cannot read {}; remove it, or run `tofu init`", path.display()))?;
    Ok(manifest.modules.unwrap_or_default())
}

fn is_same(recorded: &str, source: &RemoteSource) -> bool {
    let Ok(ModuleSource::Remote(mut recorded)) = ModuleSource::parse(recorded) else { return false };
    if let (PackageSource::Registry(theirs), PackageSource::Registry(ours)) = (&mut recorded.package, &source.package)
        && (theirs.host.as_str(), ours.host.as_str()) == (TERRAFORM_REGISTRY, DEFAULT_REGISTRY)
    {
        theirs.host.clone_from(&ours.host);
    }
    recorded.subdir == source.subdir && recorded.package.identity() == source.package.identity()
}

fn check_paths(package: &Path, folder: &Path) -> Result<()> {
    paths::check_inside(package, folder.strip_prefix(package)?)?;
    for entry in paths::walk(package).flatten().filter(walkdir::DirEntry::path_is_symlink) {
        paths::check_inside(package, entry.path().strip_prefix(package)?)?;
    }
    Ok(())
}
