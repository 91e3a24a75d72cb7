//! Goes through the provider config, the kinds, the data sources and the ephemeral resources of two binaries.

use std::{cmp::Ordering, collections::BTreeMap, sync::Arc};

use anyhow::bail;
use wildmatch::WildMatch;

use super::{
    fields,
    finding::{Difference, Finding, Sort, Subject},
    successor,
};
use crate::{
    crd,
    install::Binary,
    plugin::{PluginError, Schemas},
    schema::{ResourceSchema, names},
};

/// The sorts that patterns choose among.
const TYPES: [Sort; 3] = [Sort::Resource, Sort::DataSource, Sort::EphemeralResource];

pub struct Release {
    pub binary: Arc<Binary>,
    pub schemas: Arc<Schemas>,
}

/// The two versions, and the types to look at.
pub struct Upgrade {
    /// The name of the Provider.
    pub name: String,
    pub old: Release,
    pub new: Release,
    /// None means all.
    pub patterns: Vec<String>,
}

impl Release {
    /// What a manifest calls each type.
    fn names(&self, sort: Sort) -> BTreeMap<&str, &str> {
        match sort {
            Sort::ProviderConfig => [("", names::PROVIDER_CONFIG)].into(),
            Sort::Resource => self.schemas.kinds().iter().map(|it| (it.type_name.as_str(), it.kind.as_str())).collect(),
            Sort::DataSource => self.schemas.data_source_names().map(|name| (name, name)).collect(),
            Sort::EphemeralResource => self.schemas.ephemeral_names().map(|name| (name, name)).collect(),
        }
    }
}

impl Upgrade {
    pub fn covers_type(&self, type_name: &str) -> bool {
        self.patterns.is_empty() || self.patterns.iter().any(|pattern| WildMatch::new(pattern).matches(type_name))
    }

    pub fn covers_kind(&self, kind: &str) -> bool {
        let mut types = [&self.old, &self.new].into_iter().filter_map(|release| release.schemas.type_of_kind(kind));
        self.patterns.is_empty() || types.any(|type_name| self.covers_type(type_name))
    }

    /// A mistyped pattern would pass any upgrade.
    pub fn check_patterns(&self) -> anyhow::Result<()> {
        let sorts = |release| TYPES.map(|sort| Release::names(release, sort));
        let types = Vec::from_iter([&self.old, &self.new].into_iter().flat_map(sorts).flat_map(BTreeMap::into_keys));
        let mut idle = self.patterns.clone();
        idle.retain(|pattern| !types.iter().any(|name| WildMatch::new(pattern).matches(name)));
        match crd::unmatched(self.new.schemas.kinds(), &idle).first() {
            Some(problem) => bail!("{}", problem.message),
            None => Ok(()),
        }
    }

    /// Every subject that either version has, also those that do not differ. It blocks.
    pub fn subjects(&self) -> Vec<Subject> {
        [Sort::ProviderConfig].into_iter().chain(TYPES).flat_map(|it| self.of_sort(it)).collect()
    }

    fn of_sort(&self, sort: Sort) -> Vec<Subject> {
        let (old, new) = (self.old.names(sort), self.new.names(sort));
        let added = || new.keys().copied().filter(|type_name| !old.contains_key(type_name));
        let mut all = BTreeMap::from_iter(new.iter().chain(&old));
        all.retain(|type_name, _| sort == Sort::ProviderConfig || self.covers_type(type_name));
        let subject = |(&type_name, &name): (&&str, &&str)| {
            let findings = match (old.get(type_name), new.get(type_name)) {
                (None, _) => vec![Finding::note(Difference::Added, "", "added")],
                (_, None) => vec![Finding::removed("", successor::of_type(type_name, added()).map(|it| new[it]))],
                (Some(before), Some(after)) => {
                    let unreadable =
                        |error: PluginError| Finding::breaking(Difference::Unreadable, "", error.to_string());
                    let renamed = (before != after)
                        .then(|| Finding::breaking(Difference::Renamed, "", format!("its kind is now {after}")));
                    let compared = self.compare(sort, type_name).unwrap_or_else(|error| vec![unreadable(error)]);
                    renamed.into_iter().chain(compared).collect()
                }
            };
            Subject { sort, name: name.to_owned(), type_name: type_name.to_owned(), findings }
        };
        all.into_iter().map(subject).collect()
    }

    pub fn compare(&self, sort: Sort, type_name: &str) -> Result<Vec<Finding>, PluginError> {
        let (old, new) = (&self.old.schemas, &self.new.schemas);
        Ok(match sort {
            Sort::ProviderConfig => fields::compare(sort, &old.provider()?.block, &new.provider()?.block),
            Sort::Resource => {
                let both = old.read_resource(type_name)?.zip(new.read_resource(type_name)?);
                both.map(|(old, new)| resource(&old, &new)).unwrap_or_default()
            }
            Sort::DataSource => {
                let both = old.read_data_source(type_name)?.zip(new.read_data_source(type_name)?);
                both.map(|(old, new)| fields::compare(sort, &old.block, &new.block)).unwrap_or_default()
            }
            Sort::EphemeralResource => {
                let both = old.ephemeral(type_name)?.zip(new.ephemeral(type_name)?);
                both.map(|(old, new)| fields::compare(sort, &old.block, &new.block)).unwrap_or_default()
            }
        })
    }
}

fn resource(old: &ResourceSchema, new: &ResourceSchema) -> Vec<Finding> {
    let mut found = fields::compare(Sort::Resource, &old.state.block, &new.state.block);
    found.extend(version("schema", old.state.version, new.state.version));
    if let (Some(old), Some(new)) = (&old.identity, &new.identity) {
        found.extend(version("identity", old.version, new.version));
    }
    found
}

fn version(of: &str, old: i64, new: i64) -> Option<Finding> {
    let said = |effect| format!("{of} version {old} becomes {new}: {effect}");
    match new.cmp(&old) {
        Ordering::Equal => None,
        Ordering::Greater => {
            Some(Finding::note(Difference::SchemaVersion, "", said("an upgraded record cannot go back")))
        }
        Ordering::Less => {
            Some(Finding::breaking(Difference::SchemaVersion, "", said("its records stop with ProviderTooOld")))
        }
    }
}
