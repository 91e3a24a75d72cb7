//! Source addresses. Their parts become URLs and folder names, so few characters are allowed.

use std::{fmt, str::FromStr, sync::LazyLock};

use regex::Regex;
use semver::Version;
use wildmatch::WildMatch;

const DEFAULT_HOST: &str = "registry.opentofu.org";
const DEFAULT_NAMESPACE: &str = "hashicorp";

/// `HOST/NAMESPACE/NAME`, in lower case.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub host: String,
    pub namespace: String,
    pub name: String,
}

/// An address in which `*` stands for any text within one part.
#[derive(Clone, Debug)]
pub struct SourcePattern([WildMatch; 3]);

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a provider source: expected [[HOST/]NAMESPACE/]NAME, such as hashicorp/aws")]
pub struct BadAddress(String);

/// The three parts, with defaults for those left out, if they are valid once `plain` is applied.
fn parts(text: &str, plain: fn(&str) -> String) -> Result<[String; 3], BadAddress> {
    static VALID: LazyLock<Regex> = LazyLock::new(|| {
        let word = "[a-z0-9][a-z0-9_-]*";
        Regex::new(&format!(r"^{word}(\.{word})*(:[0-9]+)?/{word}/{word}$")).expect("the tests compile it")
    });
    let parts = match text.split('/').collect::<Vec<_>>()[..] {
        [name] => [DEFAULT_HOST, DEFAULT_NAMESPACE, name],
        [namespace, name] => [DEFAULT_HOST, namespace, name],
        [host, namespace, name] => [host.strip_suffix(":443").unwrap_or(host), namespace, name],
        _ => return Err(BadAddress(text.to_owned())),
    };
    let parts = parts.map(str::to_ascii_lowercase);
    if VALID.is_match(&plain(&parts.join("/"))) { Ok(parts) } else { Err(BadAddress(text.to_owned())) }
}

impl FromStr for Address {
    type Err = BadAddress;

    fn from_str(text: &str) -> Result<Self, BadAddress> {
        let [host, namespace, name] = parts(text, str::to_owned)?;
        Ok(Self { host, namespace, name })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}/{}/{}", self.host, self.namespace, self.name)
    }
}

impl Address {
    /// The version and platform in `terraform-provider-NAME_VERSION_OS_ARCH.zip`, in any case and with or without a `v`.
    /// A registry may name its files as it likes, so any other name says nothing.
    pub(super) fn archive(&self, file: &str) -> Option<(Version, String)> {
        let prefix = format!("{}{}_", super::layout::PREFIX, self.name);
        let (_, rest) = file.split_at_checked(prefix.len()).filter(|(start, _)| start.eq_ignore_ascii_case(&prefix))?;
        let (version, rest) = rest.split_once('_')?;
        let platform = rest.to_ascii_lowercase().strip_suffix(".zip")?.to_owned();
        let version = version.strip_prefix(['v', 'V']).unwrap_or(version).parse().ok()?;
        (platform.split('_').count() == 2).then_some((version, platform))
    }
}

impl FromStr for SourcePattern {
    type Err = BadAddress;

    fn from_str(text: &str) -> Result<Self, BadAddress> {
        Ok(Self(parts(text, |pattern| pattern.replace('*', "0"))?.map(|part| WildMatch::new(&part))))
    }
}

impl SourcePattern {
    pub fn matches(&self, address: &Address) -> bool {
        let parts = [&address.host, &address.namespace, &address.name];
        self.0.iter().zip(parts).all(|(pattern, part)| pattern.matches(part))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_completed_or_refused() {
        for (text, expected) in [
            ("aws", "registry.opentofu.org/hashicorp/aws"),
            ("DataDog/datadog", "registry.opentofu.org/datadog/datadog"),
            ("Example.com:443/a/b", "example.com/a/b"),
            ("example.com:8443/a/google-beta", "example.com:8443/a/google-beta"),
        ] {
            assert_eq!(text.parse::<Address>().unwrap().to_string(), expected);
        }
        for text in ["", "a/", "a/b/c/d", "../a/b", "h/../b", "h/a/%2e", "h@i/a/b", "h#.i/a/b", "h/a/b?c", "a\n", "a/*"]
        {
            assert!(text.parse::<Address>().is_err(), "{text}");
        }
    }

    #[test]
    fn an_archive_is_named_for_its_version_and_platform() {
        let address: Address = "acme/dns".parse().unwrap();
        for (rest, version) in [
            ("dns_1.0.0_linux_amd64.zip", Some("1.0.0")),
            ("dns_v1.0.0_linux_amd64.zip", Some("1.0.0")),
            ("DNS_V1.0.0-RC1_Linux_AMD64.ZIP", Some("1.0.0-RC1")),
            ("dns_1.0.0_x5_linux_amd64.zip", None),
            ("dns_linux_amd64.zip", None),
            ("dnssec_1.0.0_linux_amd64.zip", None),
        ] {
            let expected = version.map(|version| (version.parse().unwrap(), "linux_amd64".to_owned()));
            assert_eq!(address.archive(&format!("terraform-provider-{rest}")), expected, "{rest}");
        }
    }

    #[test]
    fn a_pattern_never_reaches_past_its_parts() {
        for (pattern, source, expected) in [
            ("hashicorp/*", "aws", true),
            ("hashicorp/*", "example.com/hashicorp/aws", false),
            ("*", "acme/dns", false),
            ("*/*", "example.com/acme/dns", false),
            ("*.example.com/acme/*", "tf.example.com/acme/dns", true),
            ("*.example.com/acme/*", "tf.example.com.example.org/acme/dns", false),
            ("example.com/*/*", "example.com:8443/acme/dns", false),
            ("hashicorp/aws", "hashicorp/awscc", false),
        ] {
            let matches = pattern.parse::<SourcePattern>().unwrap().matches(&source.parse().unwrap());
            assert_eq!(matches, expected, "{pattern} {source}");
        }
    }
}
