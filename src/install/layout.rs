//! The two ways in which a plugin directory holds binaries.
//!
//! - A mirror: `HOST/NAMESPACE/NAME/VERSION/OS_ARCH/terraform-provider-NAME*`.
//! - Flat: `terraform-provider-NAME_vVERSION*`.

use std::{
    env::consts,
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use semver::Version;

use super::Binary;

pub const PREFIX: &str = "terraform-provider-";

/// This machine as Go names it: `linux_amd64`.
pub fn platform() -> String {
    let os = if consts::OS == "macos" { "darwin" } else { consts::OS };
    format!("{os}_{}", architecture())
}

pub fn architecture() -> &'static str {
    match consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "x86" => "386",
        other => other,
    }
}

/// Every binary in a plugin directory, the mirror's first. What cannot be read holds none.
pub fn scan(dir: &Path) -> Vec<Binary> {
    let Ok(dir) = std::path::absolute(dir) else { return Vec::new() };
    let mut found = Vec::new();
    for (host, dir) in children(&dir) {
        for (namespace, dir) in children(&dir) {
            for (name, dir) in children(&dir) {
                found.extend(mirrored(&dir, &name, &format!("{host}/{namespace}/{name}")));
            }
        }
    }
    found.extend(children(&dir).into_iter().filter_map(|(file, path)| {
        let (name, version) = flat_name(&file)?;
        binary(name, name, version, path)
    }));
    found
}

fn mirrored(dir: &Path, name: &str, source: &str) -> impl Iterator<Item = Binary> {
    let versions = children(dir).into_iter().filter(|(version, _)| Version::parse(version).is_ok());
    versions.filter_map(move |(version, dir)| packaged(&dir.join(platform()), name, source, &version))
}

/// The binary among the files of one package.
pub fn packaged(dir: &Path, name: &str, source: &str, version: &str) -> Option<Binary> {
    let mut files = children(dir);
    files.retain(|(file, _)| file.strip_prefix(PREFIX).is_some_and(|rest| rest.starts_with(name)));
    // A file without execute permission still counts, so that starting it names the real fault.
    files.sort_by_key(|(_, path)| !fs::metadata(path).is_ok_and(|file| file.permissions().mode() & 0o111 != 0));
    files.into_iter().find_map(|(_, path)| binary(name, source, version, path))
}

impl Binary {
    /// A file anywhere, such as one that was just built. Its name may lack the version.
    pub fn at(path: &Path) -> Option<Self> {
        let file = path.file_name()?.to_str()?;
        let (name, version) = flat_name(file).or_else(|| Some((file.strip_prefix(PREFIX)?, "0.0.0-dev")))?;
        binary(name, name, version, std::path::absolute(path).ok()?)
    }
}

/// The name and version in `terraform-provider-google_v3.90.0_x4`.
fn flat_name(file: &str) -> Option<(&str, &str)> {
    let (name, rest) = file.strip_prefix(PREFIX)?.split_once("_v")?;
    let version = rest.split('_').next()?;
    (Version::parse(version).is_ok() && !file.ends_with(".zip")).then_some((name, version))
}

fn binary(name: &str, source: &str, version: &str, path: PathBuf) -> Option<Binary> {
    let file = fs::metadata(&path).ok().filter(fs::Metadata::is_file)?;
    Some(Binary {
        name: name.to_owned(),
        source: source.to_owned(),
        version: version.to_owned(),
        path,
        size: file.len(),
        modified: file.modified().ok()?,
    })
}

/// Sorted by name. Hidden entries, such as a download in progress, are left out.
pub fn children(dir: &Path) -> Vec<(String, PathBuf)> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    let named = entries.filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry.path())));
    let mut children: Vec<_> = named.filter(|(name, _)| !name.starts_with('.')).collect();
    children.sort();
    children
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flat_files_are_named_for_their_provider_and_version() {
        for (file, expected) in [
            ("terraform-provider-random_v3.9.0", Some(("random", "3.9.0"))),
            ("terraform-provider-google-beta_v3.90.0_x4", Some(("google-beta", "3.90.0"))),
            ("terraform-provider-x_v1.0.0-rc.1_x5", Some(("x", "1.0.0-rc.1"))),
            ("terraform-provider-x_v1.0.0_linux_amd64.zip", None),
            ("terraform-provider-x_v1.0.0.sha256", None),
            ("terraform-provider-x", None),
            ("LICENSE", None),
        ] {
            assert_eq!(flat_name(file), expected, "{file}");
        }
    }
}
