//! Naming objects.

use std::{
    fmt,
    ops::{Deref, DerefMut},
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::{schema::names, status::Awaited};

pub const DEFAULT_NAMESPACE: &str = "default";

/// Clones share their text, because a controller keeps each object's name in a dozen tables.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ObjectRef(Arc<Coordinates>);

/// The group is empty for core objects, and the namespace for cluster-scoped ones.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Coordinates {
    pub group: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

/// What an object is to the bridge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Provider,
    ProviderConfig,
    ClusterProviderConfig,
    Resource,
    Module,
    /// Of the kind that a Module offers.
    Instance,
    InputGrant,
    Secret,
    ConfigMap,
    Namespace,
    Foreign,
}

impl ObjectRef {
    /// Drops the namespace of a cluster-scoped kind, and gives the default one to a namespaced kind without.
    pub fn new(group: &str, kind: &str, namespace: &str, name: &str) -> Self {
        let mut reference = Self::from(Coordinates {
            group: group.into(),
            kind: kind.into(),
            namespace: String::new(),
            name: name.into(),
        });
        if !matches!(
            reference.class(),
            Class::Provider | Class::Module | Class::ClusterProviderConfig | Class::Namespace
        ) {
            reference.namespace = if namespace.is_empty() { DEFAULT_NAMESPACE } else { namespace }.into();
        }
        reference
    }

    /// `None` if the object lacks `apiVersion`, `kind` or `metadata.name`.
    pub fn of(object: &Json) -> Option<Self> {
        let metadata = &object["metadata"];
        let namespace = metadata["namespace"].as_str().unwrap_or_default();
        Some(Self::new(
            group_of(object["apiVersion"].as_str()?),
            object["kind"].as_str()?,
            namespace,
            metadata["name"].as_str()?,
        ))
    }

    /// `None` unless it names a managed resource or an instance.
    pub fn resource(api_version: &str, kind: &str, namespace: &str, name: &str) -> Option<Self> {
        Some(Self::new(group_of(api_version), kind, namespace, name)).filter(Self::has_record)
    }

    pub fn provider(name: &str) -> Self {
        Self::new(names::GROUP, names::PROVIDER, "", name)
    }

    /// Stands for whichever Module offers this kind. No such object exists.
    pub fn module_kind(kind: &str) -> Self {
        Self::new(names::GROUP, "ModuleKind", "", kind)
    }

    pub fn namespace(name: &str) -> Self {
        Self::new("", "Namespace", "", name)
    }

    /// Another object of the same kind and namespace.
    pub fn with_name(&self, name: &str) -> Self {
        Coordinates { name: name.into(), ..Coordinates::clone(self) }.into()
    }

    /// The provider whose API group this is.
    pub fn provider_name(&self) -> Option<&str> {
        names::provider_of(&self.group)
    }

    pub fn api_version(&self) -> String {
        if self.group.is_empty() { "v1".to_owned() } else { format!("{}/{}", self.group, names::VERSION) }
    }

    /// `Kind.provider/name`, which the commands take whatever other providers have.
    pub fn qualified(&self) -> String {
        format!("{}.{}/{}", self.kind, names::label_of(&self.group).unwrap_or(&self.group), self.name)
    }

    /// The words that name it to a command.
    pub fn as_arguments(&self) -> String {
        format!("{} -n {}", self.qualified(), self.namespace)
    }

    /// `Kind/name`, with its namespace if the other has another.
    pub fn seen_from(&self, other: &Self) -> String {
        match self.namespace == other.namespace {
            true => self.to_string(),
            false => format!("{self} in the namespace {}", self.namespace),
        }
    }

    pub fn is_config(&self) -> bool {
        matches!(self.class(), Class::ProviderConfig | Class::ClusterProviderConfig)
    }

    /// Whether objects of its kind have a record, and values that others can read.
    pub fn has_record(&self) -> bool {
        matches!(self.class(), Class::Resource | Class::Instance)
    }

    pub fn has_status(&self) -> bool {
        self.has_record()
            || self.is_config()
            || matches!(self.class(), Class::Provider | Class::Module | Class::InputGrant)
    }

    pub fn class(&self) -> Class {
        match (self.group.as_str(), self.kind.as_str()) {
            ("", "Secret") => Class::Secret,
            ("", "ConfigMap") => Class::ConfigMap,
            ("", "Namespace") => Class::Namespace,
            (names::GROUP, names::PROVIDER) => Class::Provider,
            (names::GROUP, names::MODULE) => Class::Module,
            (names::GROUP, names::INPUT_GRANT) => Class::InputGrant,
            (names::MODULES_GROUP, _) => Class::Instance,
            _ if self.provider_name().is_none() => Class::Foreign,
            (_, names::PROVIDER_CONFIG) => Class::ProviderConfig,
            (_, names::CLUSTER_PROVIDER_CONFIG) => Class::ClusterProviderConfig,
            _ => Class::Resource,
        }
    }
}

impl From<Coordinates> for ObjectRef {
    fn from(coordinates: Coordinates) -> Self {
        Self(Arc::new(coordinates))
    }
}

impl Deref for ObjectRef {
    type Target = Coordinates;

    fn deref(&self) -> &Coordinates {
        &self.0
    }
}

impl DerefMut for ObjectRef {
    fn deref_mut(&mut self) -> &mut Coordinates {
        Arc::make_mut(&mut self.0)
    }
}

impl From<&ObjectRef> for Awaited {
    fn from(object: &ObjectRef) -> Self {
        let Coordinates { kind, namespace, name, .. } = Coordinates::clone(object);
        Self { api_version: object.api_version(), kind, namespace, name }
    }
}

impl From<&Awaited> for ObjectRef {
    fn from(Awaited { api_version, kind, namespace, name }: &Awaited) -> Self {
        Self::new(group_of(api_version), kind, namespace, name)
    }
}

/// `Kind/name`.
impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.name)
    }
}

pub fn group_of(api_version: &str) -> &str {
    api_version.rsplit_once('/').map_or("", |(group, _)| group)
}

pub fn annotation<'a>(object: &'a Json, key: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][key].as_str()
}
