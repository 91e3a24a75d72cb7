//! The URLs that short module sources stand for. They are those that `tofu init` records, so that the two compare equal.

use std::sync::LazyLock;

use regex::Regex;

use super::Method;

pub const GIT_HOSTS: [&str; 2] = ["github.com", "bitbucket.org"];

pub struct Expansion {
    /// `None` if the URL's scheme says it.
    pub method: Option<Method>,
    pub url: String,
    pub subdir: String,
}

pub fn expand(text: &str) -> Result<Expansion, String> {
    static SCP: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^([\w.-]+@[\w.-]+):/?(.+)$").expect("the tests compile it"));
    let (address, query) = text.split_at(text.find('?').unwrap_or(text.len()));
    let long = |method, url: &str| Expansion { method, url: format!("{url}{query}"), subdir: String::new() };
    if address.contains("://") {
        return Ok(long(None, address));
    }
    if address.starts_with('/') {
        return Ok(long(None, &format!("file://{}", address.replace('%', "%25").replace('#', "%23"))));
    }
    if let Some(parts) = SCP.captures(address) {
        return Ok(long(Some(Method::Git), &format!("ssh://{}/{}", &parts[1], &parts[2])));
    }
    let (host, path) = address.split_once('/').unwrap_or((address, ""));
    if GIT_HOSTS.contains(&host) {
        let mut parts = path.splitn(3, '/');
        let (Some(owner), Some(name)) = (parts.next(), parts.next().filter(|name| !name.is_empty())) else {
            return Err(format!("a repository on {host} is written {host}/OWNER/NAME"));
        };
        let url = format!("https://{host}/{owner}/{}.git", name.strip_suffix(".git").unwrap_or(name));
        return Ok(Expansion { subdir: parts.next().unwrap_or_default().into(), ..long(Some(Method::Git), &url) });
    }
    if host.ends_with(".googleapis.com") {
        return Ok(long(Some(Method::Gcs), &format!("https://www.googleapis.com/{path}")));
    }
    let url = match host.strip_suffix(".amazonaws.com").map(|labels| Vec::from_iter(labels.split('.'))).as_deref() {
        Some([_] | ["s3", _]) => format!("https://{address}"),
        Some([bucket, endpoint]) => format!("https://{endpoint}.amazonaws.com/{bucket}/{path}"),
        Some([bucket, "s3", region]) => format!("https://s3.{region}.amazonaws.com/{bucket}/{path}"),
        _ => {
            return Err("a module source is a path that starts with ./ or ../, \
                        a registry's [HOST/]NAMESPACE/NAME/SYSTEM, or a URL"
                .into());
        }
    };
    Ok(long(Some(Method::S3), &url))
}
