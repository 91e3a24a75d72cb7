//! Chooses the binary of each provider that the files use, and finds the schema of each block.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    module::{self, Module, Resource},
    syntax::{self, Item, Place},
};
use crate::{
    engine::Engine,
    manifest::ProviderSpec,
    plugin::Schemas,
    schema::{Block, ResourceSchema, Schema, names},
    source::SourceError,
};

const LOCK_FILE: &str = ".terraform.lock.hcl";

/// What the files ask of one provider.
pub struct Wanted {
    name: String,
    place: Place,
    spec: ProviderSpec,
}

/// Overrides what the files ask of the Provider of that name.
#[derive(Clone, Copy)]
pub struct Pin<'a> {
    pub name: &'a str,
    pub source: Option<&'a str>,
    pub version: &'a str,
}

pub struct Provider {
    /// The name of its Provider object.
    pub label: String,
    pub place: Place,
    pub source: String,
    pub version: String,
    pub settings: Arc<Schema>,
    schemas: Arc<Schemas>,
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
fn locked(module: &Module, source: &str) -> Result<Option<(String, Place)>, SourceError> {
    let path = module.folder.join(LOCK_FILE);
    if !path.exists() {
        return Ok(None);
    }
    let is_same = |label: &str| label.rsplit('/').zip(source.rsplit('/')).all(|(a, b)| a.eq_ignore_ascii_case(b));
    let entry = syntax::read(&path)?.blocks("provider", 1)?.into_iter().find(|block| is_same(&block.labels[0]));
    let version = entry.as_ref().and_then(|block| block.body.get("version"));
    version.map(|item| Ok((module::text(item)?, item.place.clone()))).transpose()
}

fn want(module: &Module, name: &str, first_use: &Place) -> Result<Wanted, SourceError> {
    let entry = module.requirements.get(name);
    let (source, constraint) = entry.map(|item| requirement(item)).transpose()?.unwrap_or_default();
    let source = source.unwrap_or_else(|| name.to_owned());
    let source = if source.contains('/') { source } else { format!("hashicorp/{source}") };
    let mut place = entry.map_or(first_use, |item| &item.place).clone();
    let mut constraints = Vec::from_iter(constraint);
    for (_, block) in module.providers.iter().filter(|(provider, _)| provider.name == name) {
        constraints.extend(block.body.get("version").map(module::text).transpose()?);
    }
    if let Some((version, locked_at)) = locked(module, &source)? {
        constraints.push(version);
        place = locked_at;
    }
    constraints.dedup();
    let version = (!constraints.is_empty()).then(|| constraints.join(", "));
    Ok(Wanted {
        name: name.to_owned(),
        place,
        spec: ProviderSpec { source: Some(source), version, ..Default::default() },
    })
}

pub fn wanted(module: &Module) -> Result<Vec<Wanted>, Vec<SourceError>> {
    let users = module.resources.values().map(|resource| (&resource.provider.name, &resource.block.place));
    let configured = module.providers.iter().map(|(provider, block)| (&provider.name, &block.place));
    let used: BTreeMap<_, _> = users.chain(configured).collect();
    crate::terraform::all(used.into_iter().map(|(name, place)| want(module, name, place)))
}

impl Wanted {
    pub async fn load(self, engine: &Engine, pin: Option<Pin<'_>>) -> Result<(String, Provider), SourceError> {
        let Self { name, place, mut spec } = self;
        let label = name.to_lowercase();
        if !names::is_label(&label) {
            return Err(place.error(format!("{name:?} is not a provider name: use letters, digits and '-'")));
        }
        if let Some(pin) = pin.filter(|pin| pin.name == label) {
            spec.source = pin.source.map(str::to_owned).or(spec.source);
            spec.version = Some(pin.version.to_owned());
        }
        let (binary, schemas) = engine.provider(&label, &spec).await.map_err(|it| place.error(it.message))?;
        let settings = schemas.provider().map_err(|error| place.error(error))?;
        let (source, version) = (spec.source.unwrap_or_default(), binary.version.clone());
        Ok((name, Provider { label, place, source, version, settings, schemas }))
    }
}

impl Provider {
    pub fn schema_of(&self, resource: &Resource) -> Result<Typed, SourceError> {
        let (type_name, place) = (resource.type_name.as_str(), &resource.block.place);
        let kinds = self.schemas.kinds();
        let typed = if resource.is_data {
            self.schemas.data_source(type_name).map(|found| found.map(Typed::Data))
        } else {
            let kind = kinds.iter().find(|name| name.type_name == type_name).map(|name| name.kind.clone());
            self.schemas.resource(type_name).map(|found| Some(Typed::Managed { kind: kind?, schema: found? }))
        };
        typed.map_err(|error| place.error(error))?.ok_or_else(|| {
            let (what, known): (_, Vec<_>) = if resource.is_data {
                ("data source", self.schemas.data_source_names().collect())
            } else {
                ("resource type", kinds.iter().map(|name| name.type_name.as_str()).collect())
            };
            let hint = crate::terraform::suggestion(type_name, known);
            place.error(format!("provider {} {} has no {what} {type_name}{hint}", self.label, self.version))
        })
    }
}
