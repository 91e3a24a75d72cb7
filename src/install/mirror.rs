//! Network mirrors, and filesystem mirrors in the packed and the unpacked layout.

use std::{
    collections::BTreeMap,
    fmt,
    path::{Path, PathBuf},
    str::FromStr,
};

use anyhow::{Context, Result, ensure};
use reqwest::Url;
use serde::{Deserialize, de::IgnoredAny};

use super::{
    Address, Constraint,
    http::{self, Http},
    layout,
    lock::{Hashes, Platforms},
    offer::{self, Location, Offer, Trust},
};

#[derive(Clone)]
pub enum Mirror {
    Network(Url),
    Folder(PathBuf),
}

#[derive(Deserialize)]
struct Index {
    versions: BTreeMap<String, IgnoredAny>,
}

#[derive(Deserialize)]
struct Release {
    archives: BTreeMap<String, Archive>,
}

#[derive(Deserialize)]
struct Archive {
    url: String,
    hashes: Option<Hashes>,
}

impl FromStr for Mirror {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        if !text.contains("://") {
            return Ok(Self::Folder(text.into()));
        }
        let url = Url::parse(text)?;
        ensure!(url.scheme() == "https", "expected an https:// URL or a folder");
        Ok(Self::Network(http::folder(url)))
    }
}

impl fmt::Display for Mirror {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Network(url) => out.write_str(&http::shown(url)),
            Self::Folder(path) => path.display().fmt(out),
        }
    }
}

impl Mirror {
    pub(super) async fn offer(&self, address: &Address, constraint: &Constraint, warn: fn(&str)) -> Result<Offer> {
        match self {
            Self::Network(url) => network_offer(url, address, constraint, warn).await,
            Self::Folder(path) => folder_offer(path, address, constraint),
        }
    }
}

async fn network_offer(mirror: &Url, address: &Address, constraint: &Constraint, warn: fn(&str)) -> Result<Offer> {
    let http = Http::logged_in(mirror.authority(), warn)?;
    // Without the dot, a host with a port would read as a scheme.
    let provider = mirror.join(&format!("./{address}/"))?;
    let index = http.json::<Index>(&provider.join("index.json")?).await?;
    let versions = index.context("it has no such provider")?.0.versions;
    let version = offer::newest(versions.keys().map(String::as_str), constraint)?;

    let platform = layout::platform();
    let absent = || format!("version {version} has no package for {platform}");
    let release = http.json::<Release>(&provider.join(&format!("{version}.json"))?).await?;
    let (Release { archives }, base) = release.with_context(absent)?;
    let location = Location::Remote(base.join(&archives.get(&platform).with_context(absent)?.url)?);
    let hashes = archives.into_iter().filter_map(|(platform, archive)| Some((platform, archive.hashes?))).collect();
    Ok(Offer { version, location, hashes, trust: Trust::Mirror })
}

fn folder_offer(mirror: &Path, address: &Address, constraint: &Constraint) -> Result<Offer> {
    ensure!(mirror.is_dir(), "there is no such folder");
    let platform = layout::platform();
    let mut packages = BTreeMap::new();
    for (name, path) in layout::children(&mirror.join(address.to_string())) {
        if let Some((version, _)) = address.archive(&name).filter(|(_, of)| *of == platform) {
            packages.insert(version.to_string(), Location::Archive(path));
        } else if path.join(&platform).is_dir() {
            packages.insert(name, Location::Folder(path.join(&platform)));
        }
    }
    let version = offer::newest(packages.keys().map(String::as_str), constraint)?;
    let location = packages.remove(&version.to_string()).context("it has no such version")?;
    Ok(Offer { version, location, hashes: Platforms::new(), trust: Trust::Mirror })
}
