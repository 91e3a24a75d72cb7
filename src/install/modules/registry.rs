//! The module registry protocol.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow};
use reqwest::Url;
use semver::Version;
use serde::Deserialize;

use super::version::{self, Wanted};
use crate::{
    install::{http::Http, registry::discover},
    source::module::RegistryModule,
};

const VERSIONS_SHOWN: usize = 5;

#[derive(Deserialize)]
struct Listing {
    /// The first is the module that was asked for.
    modules: Vec<Releases>,
}

#[derive(Deserialize)]
struct Releases {
    versions: Option<Vec<Release>>,
}

#[derive(Deserialize)]
struct Release {
    version: String,
}

#[derive(Deserialize)]
struct Download {
    location: String,
}

/// One module at its registry.
pub struct Registry {
    http: Http,
    module: Url,
    /// With the registry's own spelling of each.
    versions: BTreeMap<Version, String>,
}

impl Registry {
    pub async fn open(http: Http, address: &RegistryModule) -> Result<Self> {
        let module = discover(&http, &address.host, "module").await?.join(&format!("{}/", address.path))?;
        let listing = http.json::<Listing>(&module.join("versions")?).await?;
        let found = listing.and_then(|(listing, _)| listing.modules.into_iter().next());
        let releases = found.context("the registry has no such module")?.versions.into_iter().flatten();
        let versions = releases.filter_map(|it| Some((version::parse(&it.version)?, it.version))).collect();
        Ok(Self { http, module, versions })
    }

    pub fn newest(&self, wanted: &Wanted) -> Result<Version> {
        let newest_first = || self.versions.keys().rev();
        newest_first().find(|version| wanted.allows(version)).cloned().ok_or_else(|| {
            match Vec::from_iter(newest_first().take(VERSIONS_SHOWN).map(Version::to_string)).join(", ").as_str() {
                "" => anyhow!("it has no versions"),
                latest => anyhow!("it has no such version; its newest are {latest}"),
            }
        })
    }

    /// Where a version's package is, and the URL that this may be relative to.
    pub async fn location(&self, version: &Version) -> Result<(String, Url)> {
        let withdrawn = || format!("the registry no longer has version {version}");
        let url = self.module.join(&format!("{}/download", self.versions.get(version).with_context(withdrawn)?))?;
        let reply = self.http.reply(&url).await?.with_context(withdrawn)?;
        let in_body = serde_json::from_slice(&reply.body).ok().map(|Download { location }| location);
        let location = in_body.filter(|location| !location.is_empty()).or(reply.terraform_get);
        Ok((location.with_context(|| format!("the registry names no location for version {version}"))?, reply.url))
    }
}
