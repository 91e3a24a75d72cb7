//! Which providers the files want, and the schema of each block once the caller has supplied them.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    module::{self, Module, Resource},
    syntax::{self, Item},
};
use crate::{
    manifest::ProviderSpec,
    schema::{
        Block, ResourceSchema, Schema,
        names::{self, KindName},
    },
    source::{Location, SourceError, files::Files},
};

const LOCK_FILE: &str = ".terraform.lock.hcl";

/// The schemas of one provider. An error says why a schema that exists cannot be decoded.
pub trait ProviderSchemas {
    /// Of the `provider` block.
    fn settings(&self) -> Result<Arc<Schema>, String>;
    fn kinds(&self) -> &[KindName];
    fn resource(&self, type_name: &str) -> Result<Option<Arc<ResourceSchema>>, String>;
    fn data_source_names(&self) -> Vec<&str>;
    fn data_source(&self, type_name: &str) -> Result<Option<Arc<Schema>>, String>;
}

/// What the files ask of one provider.
pub struct Wanted {
    name: String,
    /// Where to report that it cannot be had.
    pub location: Location,
    pub spec: ProviderSpec,
}

/// A wanted provider that has been supplied.
pub struct Provider {
    /// As the files spell it.
    pub name: String,
    /// The name of its Provider object.
    pub label: String,
    pub location: Location,
    pub source: String,
    pub version: String,
    pub settings: Arc<Schema>,
    schemas: Arc<dyn ProviderSchemas>,
}

pub enum Typed {
    Managed { kind: String, schema: Arc<ResourceSchema> },
    Data(Arc<Schema>),
}

impl Typed {
    pub fn block(&self) -> &Block {
        match self {
            Self::Managed { schema, .. } => &schema.state.block,
            Self::Data(schema) => &schema.block,
        }
    }
}

/// The source and the version constraint of an entry of `required_providers`.
fn requirement(item: &Item) -> Result<(Option<String>, Option<String>), SourceError> {
    let value = module::constant(item)?;
    let Some(entries) = value.entries() else { return Ok((None, Some(module::text(item)?))) };
    if let Some(key) = entries.keys().find(|key| *key != "source" && *key != "version") {
        return Err(item.error(format!("{key} is not supported in required_providers")));
    }
    let text = |key| {
        let given = entries.get(key).map(|value| value.as_str().map(str::to_owned));
        given.map(|text| text.ok_or_else(|| item.error(format!("{key} must be a string")))).transpose()
    };
    Ok((text("source")?, text("version")?))
}

/// The version that Terraform's lock file holds for a source.
fn locked(files: &dyn Files, module: &Module, source: &str) -> Result<Option<(String, Location)>, SourceError> {
    let path = module.folder.join(LOCK_FILE);
    if files.stat(&path).is_none() {
        return Ok(None);
    }
    let is_same = |label: &str| label.rsplit('/').zip(source.rsplit('/')).all(|(a, b)| a.eq_ignore_ascii_case(b));
    let entry = syntax::read(files, &path)?.blocks("provider", 1)?.into_iter().find(|block| is_same(&block.labels[0]));
    let version = entry.as_ref().and_then(|block| block.body.get("version"));
    version.map(|item| Ok((module::text(item)?, item.location.clone()))).transpose()
}

fn want(files: &dyn Files, module: &Module, name: &str, first_use: &Location) -> Result<Wanted, SourceError> {
    let entry = module.requirements.get(name);
    let (source, constraint) = entry.map(|item| requirement(item)).transpose()?.unwrap_or_default();
    let source = source.unwrap_or_else(|| name.to_owned());
    let source = if source.contains('/') { source } else { format!("hashicorp/{source}") };
    let mut location = entry.map_or(first_use, |item| &item.location).clone();
    let mut constraints = Vec::from_iter(constraint);
    for (_, block) in module.providers.iter().filter(|(provider, _)| provider.name == name) {
        constraints.extend(block.body.get("version").map(module::text).transpose()?);
    }
    if let Some((version, locked_at)) = locked(files, module, &source)? {
        constraints.push(version);
        location = locked_at;
    }
    constraints.dedup();
    let version = (!constraints.is_empty()).then(|| constraints.join(", "));
    Ok(Wanted {
        name: name.to_owned(),
        location,
        spec: ProviderSpec { source: Some(source), version, ..Default::default() },
    })
}

pub fn wanted(files: &dyn Files, module: &Module) -> Result<Vec<Wanted>, Vec<SourceError>> {
    let users = module.resources.values().map(|resource| (&resource.provider.name, &resource.block.location));
    let configured = module.providers.iter().map(|(provider, block)| (&provider.name, &block.location));
    let used: BTreeMap<_, _> = users.chain(configured).collect();
    crate::terraform::all(used.into_iter().map(|(name, location)| want(files, module, name, location)))
}

impl Wanted {
    /// The name of its Provider object.
    pub fn label(&self) -> Result<String, SourceError> {
        let label = self.name.to_lowercase();
        if !names::is_label(&label) {
            let message = format!("{:?} is not a provider name: use letters, digits and '-'", self.name);
            return Err(self.location.error(message));
        }
        Ok(label)
    }

    /// Takes the version and the schemas of the binary that the caller found for it.
    pub fn supply(self, version: String, schemas: Arc<dyn ProviderSchemas>) -> Result<Provider, SourceError> {
        let label = self.label()?;
        let Self { name, location, spec } = self;
        let settings = schemas.settings().map_err(|error| location.error(error))?;
        Ok(Provider { name, label, location, source: spec.source.unwrap_or_default(), version, settings, schemas })
    }
}

impl Provider {
    pub fn schema_of(&self, resource: &Resource) -> Result<Typed, SourceError> {
        let (type_name, location) = (resource.type_name.as_str(), &resource.block.location);
        let kinds = self.schemas.kinds();
        let typed = if resource.is_data {
            self.schemas.data_source(type_name).map(|found| found.map(Typed::Data))
        } else {
            let kind = kinds.iter().find(|name| name.type_name == type_name).map(|name| name.kind.clone());
            self.schemas.resource(type_name).map(|found| Some(Typed::Managed { kind: kind?, schema: found? }))
        };
        typed.map_err(|error| location.error(error))?.ok_or_else(|| {
            let (what, known): (_, Vec<_>) = if resource.is_data {
                ("data source", self.schemas.data_source_names())
            } else {
                ("resource type", kinds.iter().map(|name| name.type_name.as_str()).collect())
            };
            let hint = crate::terraform::suggestion(type_name, known);
            location.error(format!("provider {} {} has no {what} {type_name}{hint}", self.label, self.version))
        })
    }
}
