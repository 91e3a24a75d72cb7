//! Terraform's addresses, and the Kubernetes names that stand for them.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// Holds the address of the Terraform instance that a manifest was made from.
pub const ADDRESS_ANNOTATION: &str = "tfbridge.dev/address";

const DEFAULT_CONFIG: &str = "default";
/// No name of a root module's config has a dot.
const MODULE_CONFIG: &str = "module.";
/// A name this short also fits in a label.
const MAX_NAME: usize = 63;
const HASH_BYTES: usize = 4;

/// One instance of a resource.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address {
    pub module: ModulePath,
    pub mode: Mode,
    pub type_name: String,
    pub name: String,
    pub key: Option<Key>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Mode {
    #[default]
    Managed,
    Data,
    Ephemeral,
}

/// The calls that lead to an instance of a module. Empty for the root.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ModulePath(pub Vec<(String, Option<Key>)>);

/// From `count` or from `for_each`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Key {
    Index(usize),
    Name(String),
}

impl Mode {
    /// What stands before the type in an address.
    pub fn prefix(self) -> &'static str {
        match self {
            Self::Managed => "",
            Self::Data => "data.",
            Self::Ephemeral => "ephemeral.",
        }
    }
}

impl ModulePath {
    pub fn child(&self, name: &str, key: Option<Key>) -> Self {
        Self(self.0.iter().cloned().chain([(name.to_owned(), key)]).collect())
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(name, _)| name.as_str())
    }

    /// What stands before the address of anything in the module.
    pub fn prefix(&self) -> String {
        if self.0.is_empty() { String::new() } else { format!("{self}.") }
    }
}

impl Address {
    /// The address of its block in the files, which has no keys.
    pub fn block(&self) -> Self {
        let module = ModulePath(self.module.names().map(|name| (name.to_owned(), None)).collect());
        Self { module, key: None, ..self.clone() }
    }

    /// The instances of one resource never share a name. Two resources can, as `a_b` and `a-b` do, so a caller that
    /// names several must check, and take [`Self::distinct_name`] then.
    pub fn object_name(&self) -> String {
        let steps = || self.module.0.iter().map(|(name, key)| (name, key)).chain([(&self.name, &self.key)]);
        let is_lossless = steps().all(|(name, key)| match key {
            Some(Key::Name(key)) => name.is_ascii() && !key.is_empty() && slug(key) == *key,
            _ => name.is_ascii(),
        });
        let words = steps().flat_map(|(name, key)| [Some(name.clone()), key.as_ref().map(Key::text)]).flatten();
        let text = Vec::from_iter(words).join("-");
        let name = slug(&text);
        if is_lossless && fits(&name) { name } else { hashed(&name, &text) }
    }

    /// Another name for each `attempt`.
    pub fn distinct_name(&self, attempt: usize) -> String {
        hashed(&self.object_name(), &format!("{self} {attempt}"))
    }

    /// A name for each `attempt` that no other owner's child gets.
    pub fn child_name(&self, owner_kind: &str, owner_name: &str, attempt: usize) -> String {
        let stem = format!("{}-{}", slug(owner_name), self.object_name());
        hashed(&stem, &format!("{owner_kind} {owner_name} {self} {attempt}"))
    }
}

impl Key {
    pub fn text(&self) -> String {
        match self {
            Self::Index(index) => index.to_string(),
            Self::Name(name) => name.clone(),
        }
    }
}

/// The name of the `ProviderConfig` for a `provider` block in a module, whose path has no keys.
pub fn module_config_name(calls: &str, alias: Option<&str>) -> String {
    let text = format!("{calls}/{}", alias.unwrap_or_default());
    format!("{MODULE_CONFIG}{}", hashed(&slug(&text), &text))
}

/// The name of the `ProviderConfig` for a `provider` block. No two aliases share one.
pub fn config_name(alias: Option<&str>) -> String {
    let Some(alias) = alias else { return DEFAULT_CONFIG.to_owned() };
    let name = slug(alias);
    if fits(&name) && alias_of(&name).as_deref() == Some(alias) { name } else { hashed(&name, alias) }
}

/// The alias that a `ProviderConfig` of this name would most likely have in the root module.
pub fn alias_of(config_name: &str) -> Option<String> {
    (config_name != DEFAULT_CONFIG && !config_name.starts_with(MODULE_CONFIG)).then(|| identifier(config_name))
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
        write!(f, "{}{}{}.{}", self.module.prefix(), self.mode.prefix(), self.type_name, self.name)?;
        self.key.as_ref().map_or(Ok(()), |key| key.fmt(f))
    }
}

impl fmt::Display for ModulePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, (name, key)) in self.0.iter().enumerate() {
            write!(f, "{}module.{name}", if position == 0 { "" } else { "." })?;
            key.iter().try_for_each(|key| key.fmt(f))?;
        }
        Ok(())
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

/// Only that of a managed resource.
impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        parse(text).ok_or_else(|| format!(r#"{text:?} is not an address such as aws_vpc.main or aws_subnet.zone["a"]"#))
    }
}

fn parse(text: &str) -> Option<Address> {
    let (module, rest) = ModulePath::take(text)?;
    let (type_name, rest) = rest.split_once('.')?;
    let (name, key, rest) = take_step(rest)?;
    let is_valid = rest.is_empty() && hcl::Identifier::new(type_name).is_ok();
    is_valid.then(|| Address { module, mode: Mode::Managed, type_name: type_name.to_owned(), name, key })
}

impl ModulePath {
    /// Also returns what follows it and its dot.
    pub(super) fn take(mut text: &str) -> Option<(Self, &str)> {
        let mut path = Self::default();
        while let Some(call) = text.strip_prefix("module.") {
            let (name, key, rest) = take_step(call)?;
            path.0.push((name, key));
            text = if rest.is_empty() { rest } else { rest.strip_prefix('.')? };
        }
        Some((path, text))
    }
}

/// A name, its key if it has one, and the rest of the text.
fn take_step(text: &str) -> Option<(String, Option<Key>, &str)> {
    let (name, rest) = text.split_at(text.find(['.', '[']).unwrap_or(text.len()));
    let name = hcl::Identifier::new(name).ok()?.to_string();
    let Some(inside) = rest.strip_prefix('[') else { return Some((name, None, rest)) };
    let mut keys = serde_json::Deserializer::from_str(inside).into_iter();
    let key = match keys.next()?.ok()? {
        Key::Name(key) => Key::Name(key.replace("$${", "${").replace("%%{", "%{")),
        index => index,
    };
    Some((name, Some(key), inside[keys.byte_offset()..].strip_prefix(']')?))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn keyed(key: &str) -> Address {
        Address { key: Some(Key::Name(key.into())), ..r#"module.m["]."].t_x.web"#.parse().unwrap() }
    }

    #[test]
    fn usual_addresses_get_tidy_names() {
        for (text, name) in [
            ("aws_s3_bucket.my_bucket", "my-bucket"),
            ("aws_instance.web[0]", "web-0"),
            ("aws_instance._Web", "web"),
            (r#"aws_subnet.zone["eu-west-1a"]"#, "zone-eu-west-1a"),
            (r#"module.net["eu"].module.vpc[0].aws_subnet.private[2]"#, "net-eu-vpc-0-private-2"),
        ] {
            let address: Address = text.parse().unwrap();
            assert_eq!((address.to_string().as_str(), address.object_name().as_str()), (text, name));
        }
    }

    #[test]
    fn what_is_not_an_address_is_refused() {
        for text in
            ["", "a", "a.", "a.1", "module.m", "module.m.a", "data.a.b", "a.b[]", "a.b[-1]", "a.b[x]", "a.b[0][1]"]
        {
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
