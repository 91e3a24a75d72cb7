//! Follows a source to its files.

use std::{
    path::{Path, PathBuf},
    sync::LazyLock,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use regex::Regex;
use reqwest::Url;
use semver::Version;
use tokio::task::spawn_blocking;
use url::Host;

use super::{
    Modules,
    archive::{self, Format},
    cache, git,
    inventory::Inventory,
    tree::{self, Tree},
};
use crate::source::module::{Locator, Method, PackageSource};

const MAX_REDIRECTS: usize = 5;
const NO_CHECKSUM: &str = "only an archive can be held to a checksum=; the lock file pins the content of any source";

/// Files on this machine that have not been checked yet.
enum Raw {
    Folder(PathBuf),
    Archive(PathBuf, Format),
}

impl Modules {
    /// Leaves the files in the staging folder. The text is the folder among them that the source pointed to.
    pub(super) async fn download(
        &self,
        package: &PackageSource,
        version: Option<&Version>,
        staging: &Path,
    ) -> Result<(Inventory, String)> {
        let (locator, subdir) = self.locate(package, version).await?;
        let raw = self.raw(&locator, staging, || {
            let version = version.map(|version| format!(" {version}")).unwrap_or_default();
            (self.settings.notify)(&format!("Fetching {package}{version}"));
        });
        let raw = raw.await?;
        let (mut tree, checksum) = (Tree::new(cache::files_in(staging))?, locator.argument("checksum"));
        let inventory = spawn_blocking(move || {
            match raw {
                Raw::Folder(folder) => tree.copy(&folder)?,
                Raw::Archive(file, format) => {
                    checksum.map_or(Ok(()), |checksum| archive::check_sum(&file, &checksum))?;
                    format.unpack(&file, &mut tree).context("cannot unpack the archive")?;
                }
            }
            tree.finish()
        });
        Ok((inventory.await??, subdir))
    }

    /// Goes past a registry, and past pages that only point on.
    async fn locate(&self, package: &PackageSource, version: Option<&Version>) -> Result<(Locator, String)> {
        let (mut locator, mut subdir) = match package {
            PackageSource::Direct(locator) => (locator.clone(), String::new()),
            PackageSource::Registry(module) => {
                let version = version.context("a registry's module needs a version")?;
                let (location, base) = self.registry(module).await?.location(version).await?;
                follow(&location, &base)?
            }
        };
        for _ in 0..=MAX_REDIRECTS {
            let is_archive = matches!(locator.method, Method::Http | Method::File) && Format::of(&locator)?.is_some();
            ensure!(is_archive || locator.argument("checksum").is_none(), NO_CHECKSUM);
            if locator.method != Method::Http || is_archive {
                return Ok((locator, subdir));
            }
            let mut url = locator.url_without(&["archive"]);
            url.query_pairs_mut().append_pair("terraform-get", "1");
            let reply = self.http()?.page(&url).await?;
            let location = reply.terraform_get.or_else(|| in_meta_tag(&String::from_utf8_lossy(&reply.body)));
            let location = location.with_context(|| {
                format!(
                    "{locator} names no location in X-Terraform-Get; if it is an archive, add ?archive=zip or the like"
                )
            })?;
            let (next, outer) = follow(&location, &reply.url)?;
            (locator, subdir) = (next, format!("{outer}/{subdir}").trim_matches('/').to_owned());
        }
        bail!("it points on more than {MAX_REDIRECTS} times")
    }

    async fn raw(&self, locator: &Locator, staging: &Path, announce: impl FnOnce()) -> Result<Raw> {
        match locator.method {
            Method::File => {
                let path = locator.url.to_file_path().map_err(|()| anyhow!("it is not a path on this machine"))?;
                if path.is_dir() {
                    ensure!(locator.argument("checksum").is_none(), NO_CHECKSUM);
                    return Ok(Raw::Folder(path));
                }
                let format = Format::of(locator)?.filter(|_| path.is_file());
                Ok(Raw::Archive(path, format.context("there is no such folder or archive")?))
            }
            Method::Git => {
                if locator.url.scheme() != "file" {
                    self.require_network()?;
                }
                announce();
                git::check_out(locator, staging, self.settings.offline).await.map(Raw::Folder)
            }
            Method::Http => {
                let (http, file) = (self.http()?, staging.join("archive"));
                let format = Format::of(locator)?.context("it is not an archive")?;
                announce();
                http.download_within(&locator.url_without(&["archive", "checksum"]), &file, tree::MAX_BYTES).await?;
                Ok(Raw::Archive(file, format))
            }
            Method::Mercurial | Method::S3 | Method::Gcs | Method::Oci => bail!(
                "tfbridge does not fetch from Mercurial, S3, GCS or OCI; \
                 run `tofu init` in the root module's folder, and what that installs is used"
            ),
        }
    }
}

/// A location that a server named in its answer to `base`. Only a server on this machine may name a repository here.
fn follow(location: &str, base: &Url) -> Result<(Locator, String)> {
    let is_relative = ["/", "./", "../"].iter().any(|start| location.starts_with(start));
    let location = if is_relative { base.join(location)?.into() } else { location.to_owned() };
    let (locator, subdir) = Locator::parse(&location)
        .map_err(|error| anyhow!("the server names a location that cannot be used: {error}"))?;
    let is_path = locator.method == Method::File || (locator.url.scheme() == "file" && !is_loopback(base));
    ensure!(!is_path, "the server names a path on this machine as the location");
    Ok((locator, subdir))
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

/// The content of `<meta name="terraform-get">`, for hosts that cannot set a header.
fn in_meta_tag(page: &str) -> Option<String> {
    static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [r#"(?i)<meta\b[^>]*\bname\s*=\s*["']?terraform-get\b[^>]*>"#, r#"(?i)\bcontent\s*=\s*(?:"([^"]*)"|'([^']*)')"#]
            .map(|pattern| Regex::new(pattern).expect("the tests compile it"))
    });
    let [tag, content] = &*PATTERNS;
    let (_, [location]) = content.captures(tag.find(page)?.as_str())?.extract();
    Some(html_escape::decode_html_entities(location).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_elsewhere_names_nothing_on_this_machine() {
        let is_followed = |location, base| follow(location, &Url::parse(base).unwrap()).is_ok();
        for location in ["file:///srv/m", "git::file:///srv/m.git", "git::/srv/m.git"] {
            assert!(!is_followed(location, "https://example.com/m"), "{location}");
            for base in ["https://127.0.0.1/m", "https://[::1]/m", "https://localhost/m"] {
                assert_eq!(is_followed(location, base), location.starts_with("git::"), "{location} from {base}");
            }
        }
    }
}
