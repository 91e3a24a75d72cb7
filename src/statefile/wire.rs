//! The file's own shape.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json, value::RawValue};

use super::{
    ProviderAddress,
    address::{Key, ModulePath},
};
use crate::value::Step;

pub const VERSION: u64 = 4;
pub const MANAGED: &str = "managed";
pub const TAINTED: &str = "tainted";

#[derive(Serialize, Deserialize)]
pub struct File {
    pub version: u64,
    #[serde(default)]
    pub terraform_version: String,
    pub serial: u64,
    pub lineage: String,
    #[serde(default)]
    pub outputs: BTreeMap<String, Box<RawValue>>,
    pub resources: Vec<Resource>,
}

#[derive(Serialize, Deserialize)]
pub struct Resource {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub module: String,
    pub mode: String,
    #[serde(rename = "type")]
    pub type_name: String,
    pub name: String,
    /// OpenTofu leaves it out where each instance has its own.
    #[serde(default)]
    pub provider: String,
    pub instances: Vec<Object>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Object {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub index_key: Option<Key>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub status: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub deposed: String,
    pub schema_version: i64,
    pub attributes: Option<Box<RawValue>>,
    pub sensitive_attributes: Option<Vec<Vec<PathStep>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identity_schema_version: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identity: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub private: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub dependencies: Vec<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub create_before_destroy: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", content = "value", rename_all = "snake_case")]
pub enum PathStep {
    GetAttr(String),
    Index(Json),
}

impl PathStep {
    /// `None` for a step into a set, whose key is the item itself.
    pub fn step(&self) -> Option<Step> {
        match self {
            Self::GetAttr(name) => Some(Step::Name(name.clone())),
            Self::Index(key) => match &key["value"] {
                Json::String(key) => Some(Step::Key(key.clone())),
                index => Some(Step::Index(index.as_u64()?.try_into().ok()?)),
            },
        }
    }
}

impl From<&Step> for PathStep {
    fn from(step: &Step) -> Self {
        match step {
            Step::Name(name) => Self::GetAttr(name.clone()),
            Step::Key(key) => Self::Index(json!({"value": key, "type": "string"})),
            Step::Index(index) => Self::Index(json!({"value": index, "type": "number"})),
        }
    }
}

impl ProviderAddress {
    /// `provider["SOURCE"]` or the older `provider.NAME`, and perhaps `.ALIAS`. The files say in which module it stands.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let (_, text) = ModulePath::take(text)?;
        let (source, alias) = match text.strip_prefix("provider.") {
            Some(rest) => rest.split_at(rest.find('.').unwrap_or(rest.len())),
            None => text.strip_prefix("provider[\"")?.split_once("\"]")?,
        };
        let alias = match alias {
            "" => None,
            alias => Some(hcl::Identifier::new(alias.strip_prefix('.')?).ok()?.to_string()),
        };
        Some(Self { source: source.to_owned(), alias })
    }
}

/// A short source gets the parts that Terraform assumes. OpenTofu reads that host as its own.
impl fmt::Display for ProviderAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let assumed = match self.source.matches('/').count() {
            0 => "registry.terraform.io/hashicorp/",
            1 => "registry.terraform.io/",
            _ => "",
        };
        write!(f, "provider[\"{assumed}{}\"]", self.source)?;
        self.alias.as_ref().map_or(Ok(()), |alias| write!(f, ".{alias}"))
    }
}
