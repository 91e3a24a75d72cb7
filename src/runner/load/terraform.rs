//! Reads Terraform files: gives the pure `terraform` module the disk, the environment and the providers it asks for.

use std::{env, path::PathBuf, sync::Arc};

use futures::future::join_all;

use super::disk::Disk;
use crate::{
    engine::Engine,
    plugin::Schemas,
    schema::{ResourceSchema, Schema, names::KindName},
    source::SourceError,
    terraform::{self, Configuration, Environment, Lowered, Provider, ProviderSchemas, Variables, Wanted},
};

/// Overrides what the files ask of the Provider of that name.
#[derive(Clone, Copy)]
pub struct Pin<'a> {
    pub name: &'a str,
    pub source: Option<&'a str>,
    pub version: &'a str,
}

/// Whether any of the paths is a Terraform file, or a folder with one directly in it.
pub fn is_named(paths: &[PathBuf]) -> bool {
    terraform::is_named(&Disk, paths)
}

/// Refuses a file beside the named ones that is not read, because `--prune` would delete what it declares.
pub fn check_all_read(paths: &[PathBuf]) -> Result<(), SourceError> {
    terraform::check_all_read(&Disk, paths)
}

/// The manifests that mean what the Terraform files at these paths mean.
pub async fn lower(
    paths: &[PathBuf],
    variables: &Variables,
    engine: &Engine,
    pin: Option<Pin<'_>>,
) -> Result<Lowered, Vec<SourceError>> {
    let environment = Environment {
        files: &Disk,
        variables: env::vars_os().collect(),
        working_folder: env::current_dir().map_err(|error| error.to_string()),
        home: dirs::home_dir(),
    };
    let (configuration, wanted) = Configuration::read(paths, variables, &environment)?;
    configuration.lower(join_all(wanted.into_iter().map(|wanted| provider(wanted, engine, pin))).await)
}

async fn provider(mut wanted: Wanted, engine: &Engine, pin: Option<Pin<'_>>) -> Result<Provider, SourceError> {
    let label = wanted.label()?;
    if let Some(pin) = pin.filter(|pin| pin.name == label) {
        wanted.spec.source = pin.source.map(str::to_owned).or(wanted.spec.source);
        wanted.spec.version = Some(pin.version.to_owned());
    }
    let found = engine.provider(&label, &wanted.spec).await;
    let (binary, schemas) = found.map_err(|problem| wanted.location.error(problem.message))?;
    wanted.supply(binary.version.clone(), schemas)
}

impl ProviderSchemas for Schemas {
    fn settings(&self) -> Result<Arc<Schema>, String> {
        self.provider().map_err(|error| error.to_string())
    }

    fn kinds(&self) -> &[KindName] {
        Schemas::kinds(self)
    }

    fn resource(&self, type_name: &str) -> Result<Option<Arc<ResourceSchema>>, String> {
        Schemas::resource(self, type_name).map_err(|error| error.to_string())
    }

    fn data_source_names(&self) -> Vec<&str> {
        Schemas::data_source_names(self).collect()
    }

    fn data_source(&self, type_name: &str) -> Result<Option<Arc<Schema>>, String> {
        Schemas::data_source(self, type_name).map_err(|error| error.to_string())
    }
}
