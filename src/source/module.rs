//! The `source` of a `module` block, in one form for all of its spellings.

mod shorthand;
#[cfg(test)]
mod tests;

use std::{fmt, sync::LazyLock};

use regex::Regex;
use sha2::{Digest, Sha256};
use url::{Position, Url};

pub const DEFAULT_REGISTRY: &str = "registry.opentofu.org";

/// The arguments that say which package is meant, and grant no access. Any other may be a token.
const PUBLIC_ARGUMENTS: [&str; 5] = ["archive", "digest", "ref", "rev", "tag"];
/// The arguments that say how to fetch a package, and not which.
const TRANSPORT_ARGUMENTS: [&str; 5] =
    ["depth", "sshkey", "aws_access_key_id", "aws_access_key_secret", "aws_access_token"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ModuleSource {
    /// A folder in the caller's own package, cleaned, and starting with `./` or `../`.
    Local(String),
    Remote(RemoteSource),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RemoteSource {
    pub package: PackageSource,
    /// The module's folder in the package: clean, relative, with no `..`, and empty for the top.
    pub subdir: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PackageSource {
    Registry(RegistryModule),
    Direct(Locator),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RegistryModule {
    pub host: String,
    /// `NAMESPACE/NAME/SYSTEM`, in the case that was written, since a registry may tell cases apart.
    pub path: String,
}

/// A URL and the way to fetch it. It is printed without its credentials, also by `Debug`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Locator {
    pub method: Method,
    pub url: Url,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Method {
    File,
    Git,
    Http,
    Mercurial,
    S3,
    Gcs,
    Oci,
}

impl ModuleSource {
    /// An error never repeats the text, which may hold a password.
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.contains(char::is_control) {
            return Err("a module source cannot have control characters".into());
        }
        if ["./", "../", ".\\", "..\\"].iter().any(|start| text.starts_with(start)) || [".", ".."].contains(&text) {
            let path = cleaned(&text.replace('\\', "/"));
            return Ok(Self::Local(match path.as_str() {
                ".." => "../".into(),
                _ if path.starts_with("../") => path,
                _ => format!("./{path}"),
            }));
        }
        let (package, subdir) = split_subdir(text);
        let (package, subdir) = match RegistryModule::parse(&package) {
            Some(module) => (PackageSource::Registry(module), inner_path(subdir)?),
            None => Locator::parse(text).map(|(locator, subdir)| (PackageSource::Direct(locator), subdir))?,
        };
        Ok(Self::Remote(RemoteSource { package, subdir }))
    }
}

impl RemoteSource {
    /// Only such a source takes a `version`.
    pub fn is_registry(&self) -> bool {
        matches!(self.package, PackageSource::Registry(_))
    }
}

impl PackageSource {
    /// The same for all who fetch one package, whatever their login, and fit to be stored.
    pub fn identity(&self) -> String {
        let Self::Direct(locator) = self else { return self.to_string() };
        let is_known = |name: &str| PUBLIC_ARGUMENTS.contains(&name) || TRANSPORT_ARGUMENTS.contains(&name);
        // An unknown argument may be a secret, and may also be all that tells two packages apart.
        match locator.arguments(|name| !is_known(name)).as_str() {
            "" => self.to_string(),
            hidden => format!("{self}#{}", hex::encode(&Sha256::digest(hidden)[..8])),
        }
    }

    fn write(&self, out: &mut fmt::Formatter<'_>, subdir: &str) -> fmt::Result {
        match self {
            Self::Registry(RegistryModule { host, path }) if subdir.is_empty() => write!(out, "{host}/{path}"),
            Self::Registry(RegistryModule { host, path }) => write!(out, "{host}/{path}//{subdir}"),
            Self::Direct(locator) => locator.write(out, subdir),
        }
    }
}

impl RegistryModule {
    fn parse(text: &str) -> Option<Self> {
        static FORM: LazyLock<Regex> = LazyLock::new(|| {
            let name = "[0-9A-Za-z](?:[0-9A-Za-z_-]{0,62}[0-9A-Za-z])?";
            let host = r"[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)+(?::[0-9]+)?";
            Regex::new(&format!("^(?:({host})/)?({name}/{name}/[0-9a-z]{{1,64}})$")).expect("the tests compile it")
        });
        let parts = FORM.captures(text)?;
        let host = parts.get(1).map_or(DEFAULT_REGISTRY, |host| host.as_str());
        let host = host.strip_suffix(":443").unwrap_or(host).to_ascii_lowercase();
        (!shorthand::GIT_HOSTS.contains(&host.as_str())).then(|| Self { host, path: parts[2].to_owned() })
    }
}

impl Locator {
    /// Any source but a local path or a registry's address, with its `//subdir`.
    pub fn parse(text: &str) -> Result<(Self, String), String> {
        let (package, subdir) = split_subdir(text);
        let (named, address) = match package.split_once("::") {
            Some((name, rest)) if name.chars().all(|c| c.is_ascii_alphanumeric()) => (Some(Method::named(name)?), rest),
            _ => (None, package.as_str()),
        };
        if has_broken_login(text) {
            return Err("a /, ? or # in the login of a module source must be written %2F, %3F or %23".into());
        }
        let long = shorthand::expand(address)?;
        let url = Url::parse(&long.url).map_err(|error| format!("the module source is not a valid URL: {error}"))?;
        let method = named.or(long.method).map_or_else(|| Method::named(url.scheme()), Ok)?;
        Ok((Self { method, url }, inner_path(&format!("{}/{subdir}", long.subdir))?))
    }

    pub fn argument(&self, name: &str) -> Option<String> {
        self.url.query_pairs().find(|(key, value)| key == name && !value.is_empty()).map(|(_, value)| value.into())
    }

    /// The other arguments stay as they were written, because a signature may cover their spelling.
    pub fn url_without(&self, names: &[&str]) -> Url {
        let pairs = self.url.query().unwrap_or_default().split('&');
        let is_kept = |pair: &&str| pair.split('=').next().is_some_and(|name| !names.contains(&name));
        let query = Vec::from_iter(pairs.filter(is_kept)).join("&");
        let mut url = self.url.clone();
        url.set_query(Some(query.as_str()).filter(|query| !query.is_empty()));
        url
    }

    /// Sorted, and in one encoding.
    fn arguments(&self, is_wanted: impl Fn(&str) -> bool) -> String {
        let mut pairs = Vec::from_iter(self.url.query_pairs().filter(|(name, _)| is_wanted(name)));
        pairs.sort();
        url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish().replace("%2F", "/")
    }

    fn write(&self, out: &mut fmt::Formatter<'_>, subdir: &str) -> fmt::Result {
        let url = &self.url;
        if Method::named(url.scheme()) != Ok(self.method) {
            write!(out, "{}::", self.method.name())?;
        }
        write!(out, "{}://", url.scheme())?;
        // Over HTTPS, a token often stands in the place of the user.
        if url.scheme() == "ssh" && !url.username().is_empty() {
            write!(out, "{}@", url.username())?;
        }
        out.write_str(&url[Position::BeforeHost..Position::AfterPath])?;
        if !subdir.is_empty() {
            write!(out, "//{subdir}")?;
        }
        match self.arguments(|name| PUBLIC_ARGUMENTS.contains(&name)).as_str() {
            "" => Ok(()),
            arguments => write!(out, "?{arguments}"),
        }
    }
}

impl Method {
    fn name(self) -> &'static str {
        match self {
            Self::File => "file",
            Self::Git => "git",
            Self::Http => "https",
            Self::Mercurial => "hg",
            Self::S3 => "s3",
            Self::Gcs => "gcs",
            Self::Oci => "oci",
        }
    }

    /// By the word before `::`, or by the scheme of a URL.
    fn named(name: &str) -> Result<Self, String> {
        let all = [Self::File, Self::Git, Self::Http, Self::Mercurial, Self::S3, Self::Gcs, Self::Oci];
        let found = all.into_iter().find(|method| method.name() == name).or((name == "http").then_some(Self::Http));
        found.ok_or_else(|| format!("{name:?} is not a way to fetch a module; a Git repository is written git::URL"))
    }
}

/// Whether what looks like a password ends a URL's host early. Its rest would pass for a path, which is shown and stored.
fn has_broken_login(text: &str) -> bool {
    static FORM: LazyLock<Regex> = LazyLock::new(|| {
        // A user with no dot cannot be told from a short host, but a path seldom goes on with `@HOST.DOMAIN/`.
        let form = r"^[^/?#]*://[^/?#@.:\[]+(?::[^/?#@]*)?[/?#][^@]*@(?:[\w-]+\.)+[A-Za-z]+(?::[0-9]+)?/";
        Regex::new(form).expect("the tests compile it")
    });
    FORM.is_match(text)
}

/// Takes `//subdir` out from between the path and the query.
fn split_subdir(text: &str) -> (String, &str) {
    let (address, query) = text.split_at(text.find('?').unwrap_or(text.len()));
    let (scheme, rest) = address.split_at(address.find("://").map_or(0, |at| at + "://".len()));
    let (package, subdir) = rest.split_once("//").unwrap_or((rest, ""));
    (format!("{scheme}{package}{query}"), subdir)
}

/// A relative path with no `.`, no empty part, and `..` only at its start.
fn cleaned(path: &str) -> String {
    let mut parts = Vec::new();
    for part in path.split('/').filter(|part| !["", "."].contains(part)) {
        if part != ".." || parts.pop_if(|last| *last != "..").is_none() {
            parts.push(part);
        }
    }
    parts.join("/")
}

fn inner_path(subdir: &str) -> Result<String, String> {
    let path = cleaned(subdir);
    if path.split('/').next() == Some("..") {
        Err("the folder after // leads out of the package".into())
    } else {
        Ok(path)
    }
}

impl fmt::Display for RemoteSource {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.package.write(out, &self.subdir)
    }
}

impl fmt::Display for PackageSource {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write(out, "")
    }
}

impl fmt::Display for Locator {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write(out, "")
    }
}

impl fmt::Debug for Locator {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write(out, "")
    }
}
