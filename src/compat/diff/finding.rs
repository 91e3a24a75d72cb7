//! One difference between two versions of a provider, in the words of a manifest's author.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Difference {
    Added,
    Removed,
    Renamed,
    Retyped,
    BecameList,
    BecameObject,
    BecameUnordered,
    BecameRequired,
    BecameReadOnly,
    ItemLimit,
    Deprecated,
    BecameSensitive,
    NoLongerSensitive,
    SchemaVersion,
    ImportFormat,
    Unreadable,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub change: Difference,
    /// Empty if it is about the kind as a whole.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub field: String,
    pub message: String,
    /// A manifest that works, or something that reads its status, can stop working.
    pub breaking: bool,
    /// The likely new name of what was removed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suggestion: Option<String>,
}

impl Finding {
    pub fn note(change: Difference, field: &str, message: impl Into<String>) -> Self {
        Self { change, field: field.to_owned(), message: message.into(), breaking: false, suggestion: None }
    }

    pub fn breaking(change: Difference, field: &str, message: impl Into<String>) -> Self {
        Self { breaking: true, ..Self::note(change, field, message) }
    }

    pub fn removed(field: &str, successor: Option<&str>) -> Self {
        let message = successor.map_or_else(|| "removed".to_owned(), |name| format!("removed; perhaps now {name}"));
        Self { suggestion: successor.map(str::to_owned), ..Self::breaking(Difference::Removed, field, message) }
    }

    pub fn is_addition(&self) -> bool {
        self.change == Difference::Added
    }
}

/// What has a schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Sort {
    ProviderConfig,
    Resource,
    DataSource,
    EphemeralResource,
}

/// A kind, a data source or an ephemeral resource, and how it differs.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Subject {
    pub sort: Sort,
    /// What a manifest calls it: its kind, or else its type.
    pub name: String,
    #[serde(rename = "type", skip_serializing_if = "String::is_empty")]
    pub type_name: String,
    #[serde(rename = "changes")]
    pub findings: Vec<Finding>,
}

impl Subject {
    pub fn breaks(&self) -> bool {
        self.findings.iter().any(|finding| finding.breaking)
    }

    pub fn only_grew(&self) -> bool {
        self.findings.iter().all(Finding::is_addition)
    }

    pub fn is_new(&self) -> bool {
        self.has_whole(Difference::Added)
    }

    /// Whether it is a resource type of both versions.
    pub fn is_kept_kind(&self) -> bool {
        self.sort == Sort::Resource && !self.is_new() && !self.has_whole(Difference::Removed)
    }

    fn has_whole(&self, change: Difference) -> bool {
        self.findings.iter().any(|finding| finding.change == change && finding.field.is_empty())
    }
}
