//! The provider registry protocol, with service discovery.

use anyhow::{Context, Result, ensure};
use reqwest::Url;
use semver::Version;
use serde::Deserialize;
use serde_json::{Map, Value as Json};

use super::{
    Address, Constraint,
    http::{self, Http},
    layout,
    lock::Platforms,
    offer::{self, Location, Offer, Trust},
    signature,
};
use crate::status::clipped;

const MAX_WARNINGS: usize = 10;
const MAX_WARNING_BYTES: usize = 1000;

#[derive(Deserialize)]
struct Listing {
    versions: Option<Vec<Release>>,
    /// Such as that the provider is archived, or has moved.
    warnings: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Release {
    version: String,
    protocols: Option<Vec<String>>,
    platforms: Option<Vec<Platform>>,
}

#[derive(Deserialize)]
struct Platform {
    os: String,
    arch: String,
}

#[derive(Deserialize)]
struct Package {
    filename: String,
    download_url: String,
    shasums_url: String,
    shasums_signature_url: Option<String>,
    shasum: String,
    signing_keys: Option<SigningKeys>,
}

#[derive(Deserialize)]
struct SigningKeys {
    gpg_public_keys: Option<Vec<Key>>,
}

#[derive(Deserialize)]
struct Key {
    ascii_armor: String,
}

impl Release {
    /// A registry need not list protocols or platforms.
    fn may_run_here(&self) -> bool {
        let protocols = self.protocols.as_deref().unwrap_or_default();
        let platforms = self.platforms.as_deref().unwrap_or_default();
        let is_spoken = |protocol: &String| matches!(protocol.split('.').next(), Some("5" | "6"));
        let is_ours = |it: &Platform| format!("{}_{}", it.os, it.arch) == layout::platform();
        (protocols.is_empty() || protocols.iter().any(is_spoken))
            && (platforms.is_empty() || platforms.iter().any(is_ours))
    }
}

pub async fn offer(address: &Address, constraint: &Constraint, warn: fn(&str)) -> Result<Offer> {
    let http = Http::logged_in(&address.host, warn)?;
    let provider =
        discover(&http, &address.host, "provider").await?.join(&format!("{}/{}/", address.namespace, address.name))?;
    let listing = http.json::<Listing>(&provider.join("versions")?).await?;
    let (Listing { versions, warnings }, _) = listing.context("the registry has no such provider")?;
    for warning in warnings.iter().flatten().take(MAX_WARNINGS) {
        let one_line = Vec::from_iter(warning.split_whitespace()).join(" ");
        warn(&format!("the registry says of {address}: {}", clipped(&one_line, MAX_WARNING_BYTES)));
    }
    let releases = versions.unwrap_or_default();
    let usable: Vec<&str> = releases.iter().filter(|it| it.may_run_here()).map(|it| it.version.as_str()).collect();
    let version = offer::newest(usable, constraint)?;

    let platform = layout::platform();
    let url = provider.join(&format!("{version}/download/{}", platform.replace('_', "/")))?;
    let found = http.json::<Package>(&url).await?;
    let (package, base) = found.with_context(|| format!("version {version} has no package for {platform}"))?;
    let sums = http.bytes(&base.join(&package.shasums_url)?).await?;
    let trust = trust(&http, &package, &base, &sums).await?;
    let hashes = stated_hashes(&String::from_utf8_lossy(&sums), &package, address, &version)?;
    Ok(Offer { version, location: Location::Remote(base.join(&package.download_url)?), hashes, trust })
}

/// Where a host serves its registry of a `kind`: `provider` or `module`.
pub async fn discover(http: &Http, host: &str, kind: &str) -> Result<Url> {
    let url = Url::parse(&format!("https://{host}/.well-known/terraform.json"))?;
    let services = http.json::<Map<String, Json>>(&url).await?;
    let found = services.as_ref().and_then(|(all, base)| Some((all.get(&format!("{kind}s.v1"))?.as_str()?, base)));
    let (service, base) = found.with_context(|| format!("{host} is not a {kind} registry"))?;
    Ok(http::folder(base.join(service)?))
}

async fn trust(http: &Http, package: &Package, base: &Url, sums: &[u8]) -> Result<Trust> {
    let keys = package.signing_keys.iter().flat_map(|keys| keys.gpg_public_keys.iter().flatten());
    let keys: Vec<&str> = keys.map(|key| key.ascii_armor.as_str()).collect();
    if keys.is_empty() {
        return Ok(Trust::Unsigned);
    }
    let url = package.shasums_signature_url.as_deref().context("the registry has a key but no signature")?;
    let signed = http.bytes(&base.join(url)?).await?;
    Ok(Trust::Signed(signature::signer(sums, &signed, &keys)?))
}

/// The sums of every platform, so that a lock file made here also holds on other machines.
fn stated_hashes(sums: &str, package: &Package, address: &Address, version: &Version) -> Result<Platforms> {
    let lines = sums.lines().filter_map(|line| line.trim().split_once(' '));
    let sums: Vec<_> = lines.map(|(sum, file)| (sum, file.trim_start_matches([' ', '*']))).collect();
    let is_ours = |(sum, file): &(&str, &str)| *file == package.filename && sum.eq_ignore_ascii_case(&package.shasum);
    ensure!(sums.iter().any(is_ours), "the list of sums does not have the registry's sum for {:?}", package.filename);
    // A signature covers file names, so it also shows that an older release is not passed off as this one.
    let platform = layout::platform();
    let is_release = |named: &Version| named.cmp_precedence(version).is_eq();
    ensure!(
        address.archive(&package.filename).is_none_or(|named| is_release(&named.0) && named.1 == platform),
        "the registry offers {:?} as version {version} for {platform}",
        package.filename
    );
    let others = sums.iter().filter_map(|(sum, file)| {
        address.archive(file).filter(|(of, _)| is_release(of)).map(|(_, platform)| (platform, *sum))
    });
    let all = others.chain([(platform, package.shasum.as_str())]);
    Ok(all.map(|(platform, sum)| (platform, [format!("zh:{}", sum.to_lowercase())].into())).collect())
}
