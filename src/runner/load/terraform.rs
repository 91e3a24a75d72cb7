//! Reads Terraform files: gives the pure `terraform` module the disk, the environment, and the packages and providers
//! that it asks for.

use std::{env, path::PathBuf, sync::Arc};

use futures::future::join_all;

use super::disk::Disk;
use crate::{
    engine::Engine,
    install::modules::Modules,
    plugin::Schemas,
    schema::{ResourceSchema, Schema, names::KindName},
    source::SourceError,
    statefile::address::Mode,
    terraform::{self, Configuration, Environment, Loader, Provider, ProviderSchemas, Variables, Wanted},
};

/// A root module, and what a command says about it.
pub struct Root {
    pub paths: Vec<PathBuf>,
    pub variables: Variables,
    pub workspace: String,
    /// The state file for each `terraform_remote_state` of that name or address.
    pub remote_states: Vec<(String, PathBuf)>,
    pub modules: Modules,
}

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

impl Root {
    /// The one that Terraform would use in the working folder, if it has been told one.
    pub fn selected_workspace(&self) -> Option<String> {
        let selected = env::var("TF_WORKSPACE").ok().or_else(|| std::fs::read_to_string(".terraform/environment").ok());
        selected.map(|name| name.trim().to_owned()).filter(|name| !name.is_empty())
    }

    fn environment(&self) -> Environment {
        Environment {
            files: Arc::new(Disk),
            variables: env::vars_os().collect(),
            working_folder: env::current_dir().map_err(|error| error.to_string()),
            home: dirs::home_dir(),
            workspace: self.workspace.clone(),
        }
    }

    pub async fn load(&self, engine: &Engine, pin: Option<Pin<'_>>) -> Result<Arc<Configuration>, Vec<SourceError>> {
        let mut loader = Loader::new(&self.paths, &self.variables, self.environment())?;
        let folder = loader.folder().to_owned();
        while let wanted @ [_, ..] = &loader.advance()?[..] {
            let fetches =
                wanted.iter().map(|it| self.modules.package(&folder, &it.call, &it.source, it.version.as_deref()));
            for (wanted, package) in wanted.iter().zip(join_all(fetches).await) {
                let package = package
                    .map_err(|error| vec![wanted.location.error(format!("module.{}: {error:#}", wanted.call))])?;
                loader.supply(wanted, &package.root, &package.folder)?;
            }
        }
        let (requirements, wanted) = loader.requirements()?;
        let providers = join_all(wanted.into_iter().map(|wanted| provider(wanted, engine, pin))).await;
        loader.finish(requirements, providers).map(Arc::new)
    }
}

async fn provider(mut wanted: Wanted, engine: &Engine, pin: Option<Pin<'_>>) -> Result<Provider, SourceError> {
    wanted.check_label()?;
    if let Some(pin) = pin.filter(|pin| pin.name == wanted.label) {
        wanted.spec.source = pin.source.map(str::to_owned).or(wanted.spec.source);
        wanted.spec.version = Some(pin.version.to_owned());
    }
    let found = engine.provider(&wanted.label, &wanted.spec).await;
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

    fn input_names(&self, mode: Mode) -> Vec<&str> {
        if mode == Mode::Ephemeral { self.ephemeral_names().collect() } else { self.data_source_names().collect() }
    }

    fn input(&self, mode: Mode, type_name: &str) -> Result<Option<Arc<Schema>>, String> {
        if mode == Mode::Ephemeral { self.ephemeral(type_name) } else { self.data_source(type_name) }
            .map_err(|error| error.to_string())
    }
}
