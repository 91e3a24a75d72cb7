//! Terraform's addresses, and the Kubernetes names that stand for them.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// Holds the address of the Terraform instance that a manifest was made from.
pub const ADDRESS_ANNOTATION: &str = "tfbridge.dev/address";

const DEFAULT_CONFIG: &str = "default";
/// A name this short also fits in a label.
const MAX_NAME: usize = 63;
const HASH_BYTES: usize = 4;

/// One instance of a managed resource in the root module.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address {
    pub type_name: String,
    pub name: String,
    pub key: Option<Key>,
}

/// From `count` or from `for_each`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Key {
    Index(usize),
    Name(String),
}

impl Address {
    /// The instances of one resource never share a name. Two resources can, as `a_b` and `a-b` do, so a caller that
    /// names several must check.
    pub fn object_name(&self) -> String {
        let (text, is_lossless) = match &self.key {
            None => (self.name.clone(), true),
            Some(Key::Index(index)) => (format!("{}-{index}", self.name), true),
            Some(Key::Name(key)) => (format!("{}-{key}", self.name), !key.is_empty() && slug(key) == *key),
        };
        let name = slug(&text);
        if is_lossless && self.name.is_ascii() && fits(&name) { name } else { hashed(&name, &text) }
    }
}

/// Whether some instance of the resource of that name could have this object name.
pub fn may_be_instance(object_name: &str, resource_name: &str) -> bool {
    let words = |text: &str| slug(text).split('-').filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
    let (name, stem) = (words(object_name), words(resource_name));
    // A long name is cut to make room for a hash.
    let kept = words(&slug(resource_name).chars().take(MAX_NAME - 2 * HASH_BYTES - 1).collect::<String>());
    name.strip_prefix(&kept)
        .is_some_and(|rest| kept != stem || kept.is_empty() || rest.is_empty() || rest.starts_with('-'))
}

/// The name of the `ProviderConfig` for a `provider` block. No two aliases share one.
pub fn config_name(alias: Option<&str>) -> String {
    let Some(alias) = alias else { return DEFAULT_CONFIG.to_owned() };
    let name = slug(alias);
    if fits(&name) && alias_of(&name).as_deref() == Some(alias) { name } else { hashed(&name, alias) }
}

/// The alias that a `ProviderConfig` of this name would most likely have.
pub fn alias_of(config_name: &str) -> Option<String> {
    (config_name != DEFAULT_CONFIG).then(|| identifier(config_name))
}

/// A Kubernetes name as Terraform users would write it.
pub fn identifier(name: &str) -> String {
    let text = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    if text.starts_with(|c: char| c.is_ascii_digit()) { format!("_{text}") } else { text }
}

fn slug(text: &str) -> String {
    text.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-").trim_matches('-').to_owned()
}

fn fits(name: &str) -> bool {
    (1..=MAX_NAME).contains(&name.len())
}

fn hashed(slug: &str, original: &str) -> String {
    let hash = hex::encode(&Sha256::digest(original)[..HASH_BYTES]);
    let stem = slug[..slug.len().min(MAX_NAME - hash.len() - 1)].split('-').filter(|word| !word.is_empty());
    stem.chain([hash.as_str()]).collect::<Vec<_>>().join("-")
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.type_name, self.name)?;
        self.key.as_ref().map_or(Ok(()), |key| key.fmt(f))
    }
}

/// With its brackets.
impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match self {
            Self::Index(index) => return write!(f, "[{index}]"),
            Self::Name(name) => name.replace("${", "$${").replace("%{", "%%{"),
        };
        f.write_str("[\"")?;
        for c in name.chars() {
            match c {
                '"' | '\\' | '\n' | '\r' | '\t' => write!(f, "{}", c.escape_default())?,
                _ if c.is_control() => write!(f, "\\u{:04x}", u32::from(c))?,
                _ => write!(f, "{c}")?,
            }
        }
        f.write_str("\"]")
    }
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        parse(text).ok_or_else(|| format!(r#"{text:?} is not an address such as aws_vpc.main or aws_subnet.zone["a"]"#))
    }
}

fn parse(text: &str) -> Option<Address> {
    let (resource, key) = match text.split_once('[') {
        Some((resource, key)) => (resource, Some(parse_key(key.strip_suffix(']')?)?)),
        None => (text, None),
    };
    let (type_name, name) = resource.split_once('.')?;
    let is_valid = [type_name, name].into_iter().all(|word| hcl::Identifier::new(word).is_ok());
    is_valid.then(|| Address { type_name: type_name.to_owned(), name: name.to_owned(), key })
}

fn parse_key(text: &str) -> Option<Key> {
    if text.bytes().all(|byte| byte.is_ascii_digit()) {
        return text.parse().ok().map(Key::Index);
    }
    let name: String = serde_json::from_str(text).ok()?;
    Some(Key::Name(name.replace("$${", "${").replace("%%{", "%{")))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn keyed(key: &str) -> Address {
        Address { type_name: "t_x".into(), name: "web".into(), key: Some(Key::Name(key.into())) }
    }

    #[test]
    fn usual_addresses_get_tidy_names() {
        for (text, name) in [
            ("aws_s3_bucket.my_bucket", "my-bucket"),
            ("aws_instance.web[0]", "web-0"),
            ("aws_instance._Web", "web"),
            (r#"aws_subnet.zone["eu-west-1a"]"#, "zone-eu-west-1a"),
        ] {
            let address: Address = text.parse().unwrap();
            assert_eq!((address.to_string().as_str(), address.object_name().as_str()), (text, name));
        }
    }

    #[test]
    fn what_is_not_an_address_is_refused() {
        for text in ["", "a", "a.", "a.1", "module.m.a.b", "data.a.b", "a.b[]", "a.b[-1]", "a.b[x]", "a.b[0][1]"] {
            assert!(text.parse::<Address>().is_err(), "{text}");
        }
    }

    #[test]
    fn no_two_aliases_share_a_config() {
        assert_eq!([config_name(None), config_name(Some("us_east"))], ["default", "us-east"]);
        for (alias, stem) in [("default", "default-"), ("us-east", "us-east-"), ("US_east", "us-east-")] {
            assert_eq!(config_name(Some(alias)).strip_prefix(stem).map(str::len), Some(2 * HASH_BYTES), "{alias}");
        }
    }

    proptest! {
        #[test]
        fn every_key_reads_back_and_has_a_valid_name_of_its_own(
            key in "[aA_.é$%{\"\\\\\n\\x01\\]-]{0,4}|[ab]{55,70}",
            other in "[aA_.-]{0,4}",
        ) {
            let (address, name) = (keyed(&key), keyed(&key).object_name());
            prop_assert_eq!(address.to_string().parse(), Ok(address));
            prop_assert!(fits(&name) && slug(&name) == name, "{}", name);
            prop_assert_eq!(key == other, name == keyed(&other).object_name());
        }
    }
}
