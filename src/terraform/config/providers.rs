//! Which providers the files want, which config serves each block, and the schema of each block once the caller has supplied them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    module::{self, Module, ProviderRef, Resource},
    syntax::{self, Item},
    tree::{ROOT, Tree},
};
use crate::{
    expression::tree::Node,
    manifest::ProviderSpec,
    schema::{
        Block, ResourceSchema, Schema,
        names::{self, KindName},
    },
    source::{Location, SourceError, files::Files},
    statefile::address::{Mode, config_name, module_config_name},
};

const LOCK_FILE: &str = ".terraform.lock.hcl";
pub const BUILT_IN: &str = "terraform.io/builtin/terraform";
/// They serve the same providers.
const REGISTRIES: [&str; 2] = ["registry.terraform.io/", "registry.opentofu.org/"];

/// The schemas of one provider. An error says why a schema that exists cannot be decoded.
pub trait ProviderSchemas: Send + Sync {
    /// Of the `provider` block.
    fn settings(&self) -> Result<Arc<Schema>, String>;
    fn kinds(&self) -> &[KindName];
    fn resource(&self, type_name: &str) -> Result<Option<Arc<ResourceSchema>>, String>;
    /// Of the data sources, or else of the ephemeral resources.
    fn input_names(&self, mode: Mode) -> Vec<&str>;
    fn input(&self, mode: Mode, type_name: &str) -> Result<Option<Arc<Schema>>, String>;
}

/// What the files ask of one provider.
#[derive(Clone)]
pub struct Wanted {
    /// The name of its Provider object.
    pub label: String,
    /// Where to report that it cannot be had.
    pub location: Location,
    pub spec: ProviderSpec,
}

/// A wanted provider that has been supplied.
pub struct Provider {
    /// The name of its Provider object.
    pub label: String,
    pub location: Location,
    pub source: String,
    pub version: String,
    pub settings: Arc<Schema>,
    schemas: Arc<dyn ProviderSchemas>,
}

pub enum Typed {
    Managed {
        kind: String,
        schema: Arc<ResourceSchema>,
    },
    /// A data source or an ephemeral resource.
    Input(Arc<Schema>),
}

/// The provider config that serves a block.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Config {
    pub label: String,
    /// The branch that has its `provider` block, and the name there. A default config needs none.
    pub block: Option<(usize, ProviderRef)>,
    /// Of its ProviderConfig.
    pub name: String,
    pub alias: Option<String>,
}

impl Config {
    /// `aws` or `aws.west`, as the `providers` of a Module or an instance name it.
    pub fn key(&self) -> String {
        self.alias.as_ref().map_or_else(|| self.label.clone(), |alias| format!("{}.{alias}", self.label))
    }
}

/// The providers that a tree of modules names, each under one label.
pub struct Requirements {
    /// For each branch, the source of each local name.
    sources: Vec<BTreeMap<String, String>>,
    /// By source. The root module may have further names for a source, which are labels of their own.
    labels: BTreeMap<String, String>,
    pub wanted: BTreeMap<String, Wanted>,
}

impl Typed {
    pub fn block(&self) -> &Block {
        match self {
            Self::Managed { schema, .. } => &schema.state.block,
            Self::Input(schema) => &schema.block,
        }
    }
}

/// The source and the version constraint of an entry of `required_providers`.
fn requirement(item: &Item) -> Result<(Option<String>, Option<String>), SourceError> {
    let Node::Object(entries) = item.literal()? else { return Ok((None, Some(module::text(item)?))) };
    let (mut source, mut version) = (None, None);
    for (key, value) in entries {
        let key = key.constant().ok().and_then(|key| key.to_text()).unwrap_or_default();
        let text = || value.constant().ok().and_then(|it| Some(it.as_str()?.to_owned()));
        let text = || text().ok_or_else(|| item.error(format!("{key} must be a string")));
        match key.as_str() {
            "source" => source = Some(text()?),
            "version" => version = Some(text()?),
            // An alias that the caller does not pass is reported where it is used.
            "configuration_aliases" => {}
            _ => return Err(item.error(format!("{key} is not supported in required_providers"))),
        }
    }
    Ok((source, version))
}

/// Equal for two spellings of one source.
fn canonical(source: &str) -> String {
    let source = source.to_lowercase();
    REGISTRIES.iter().find_map(|host| source.strip_prefix(host)).unwrap_or(&source).to_owned()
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

/// Each name that a module has for a provider, with where it first stands.
fn local_names(module: &Module) -> BTreeMap<&str, &Location> {
    let users = module.resources.values().map(|it| (it.provider.name.as_str(), &it.block.location));
    let configured = module.providers.iter().map(|(provider, block)| (provider.name.as_str(), &block.location));
    let required = module.requirements.iter().map(|(name, item)| (name.as_str(), &item.location));
    users.chain(configured).chain(required).collect()
}

fn implied_source(name: &str) -> String {
    if name == "terraform" { BUILT_IN.to_owned() } else { format!("hashicorp/{name}") }
}

impl Requirements {
    pub fn read(files: &dyn Files, tree: &Tree) -> Result<Self, SourceError> {
        let mut all = Self { sources: Vec::new(), labels: BTreeMap::new(), wanted: BTreeMap::new() };
        let mut constraints: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for branch in &tree.branches {
            let (module, mut sources) = (&branch.module, BTreeMap::new());
            for (name, location) in local_names(module) {
                let required = module.requirements.get(name).map(|item| requirement(item));
                let (source, constraint) = required.transpose()?.unwrap_or_default();
                let source = source.unwrap_or_else(|| name.to_owned());
                let source = if source.contains('/') { source } else { implied_source(&source) };
                let pooled = constraints.entry(canonical(&source)).or_default();
                pooled.extend(constraint);
                for (_, block) in module.providers.iter().filter(|(provider, _)| provider.name == name) {
                    pooled.extend(block.body.get("version").map(module::text).transpose()?);
                }
                all.add(&source, branch.caller.is_none().then_some(name), location);
                sources.insert(name.to_owned(), canonical(&source));
            }
            all.sources.push(sources);
        }
        for Wanted { location, spec, .. } in all.wanted.values_mut() {
            let source = spec.source.as_deref().unwrap_or_default();
            let mut pooled = constraints[&canonical(source)].clone();
            if let Some((version, locked_at)) = locked(files, tree.root(), source)? {
                pooled.push(version);
                *location = locked_at;
            }
            let mut seen = BTreeSet::new();
            pooled.retain(|constraint| seen.insert(constraint.clone()));
            spec.version = (!pooled.is_empty()).then(|| pooled.join(", "));
        }
        Ok(all)
    }

    /// The label is the root module's name for the provider, since records are kept under it. Else it is the last part
    /// of the source, or the whole if another source has that.
    fn add(&mut self, source: &str, in_root: Option<&str>, location: &Location) {
        let key = canonical(source);
        if in_root.is_none() && self.labels.contains_key(&key) {
            return;
        }
        let short = in_root.unwrap_or(key.rsplit('/').next().unwrap_or_default()).to_lowercase();
        let label = if self.wanted.contains_key(&short) { key.replace(['/', '.'], "-") } else { short };
        let spec = ProviderSpec { source: Some(source.to_owned()), ..ProviderSpec::default() };
        self.wanted.insert(label.clone(), Wanted { label: label.clone(), location: location.clone(), spec });
        self.labels.entry(key).or_insert(label);
    }

    fn source(&self, branch: usize, name: &str) -> String {
        self.sources[branch].get(name).cloned().unwrap_or_else(|| implied_source(&name.to_lowercase()))
    }

    /// The label of the provider that a module knows by this name.
    pub fn label(&self, branch: usize, name: &str) -> Option<&str> {
        let source = self.sources[branch].get(name)?;
        let own = self.wanted.get(&name.to_lowercase()).filter(|_| branch == ROOT).map(|it| &it.label);
        own.or(self.labels.get(source)).map(String::as_str)
    }

    /// A module's own block comes first, then what its caller passes. Only a default config is inherited.
    pub fn config(&self, tree: &Tree, branch: usize, provider: &ProviderRef) -> Result<Config, String> {
        self.find(tree, branch, &self.source(branch, &provider.name), provider).ok_or_else(|| {
            let (name, alias) = (&provider.name, provider.alias.as_deref().unwrap_or_default());
            let passed = if branch == ROOT { "" } else { ", and the call does not pass one in providers" };
            format!("no provider block of {name} has the alias {alias}{passed}")
        })
    }

    fn find(&self, tree: &Tree, at: usize, source: &str, wanted: &ProviderRef) -> Option<Config> {
        let branch = &tree.branches[at];
        let fits = |it: &&ProviderRef| it.alias == wanted.alias && self.source(at, &it.name) == source;
        // A block that sets nothing is an old way to say that the module expects its caller's config.
        let is_offered =
            wanted.alias.is_none() || branch.caller.iter().any(|it| it.providers.keys().any(|it| fits(&it)));
        let is_own = |it: &&ProviderRef| {
            at == ROOT
                || !is_offered
                || !branch.module.providers[*it].body.without(&["alias", "version"]).items.is_empty()
        };
        let mut blocks = branch.module.providers.keys().filter(fits).filter(is_own);
        if let Some(own) = blocks.clone().find(|it| it.name == wanted.name).or(blocks.next()) {
            let alias = own.alias.as_deref();
            let name = if at == ROOT { config_name(alias) } else { module_config_name(&branch.path.join("."), alias) };
            return Some(Config {
                label: self.label(at, &own.name)?.to_owned(),
                block: Some((at, own.clone())),
                name,
                alias: own.alias.clone(),
            });
        }
        match &branch.caller {
            Some(caller) => match caller.providers.keys().find(fits) {
                Some(own) => self.find(tree, caller.branch, source, &caller.providers[own]),
                None => wanted.alias.is_none().then(|| self.find(tree, caller.branch, source, wanted))?,
            },
            None => {
                let named = self.label(ROOT, &wanted.name).filter(|_| self.source(ROOT, &wanted.name) == source);
                let label = named.or(self.labels.get(source).map(String::as_str))?.to_owned();
                let name = config_name(wanted.alias.as_deref());
                (wanted.alias.is_none() || tree.is_offered).then_some(Config {
                    label,
                    block: None,
                    name,
                    alias: wanted.alias.clone(),
                })
            }
        }
    }
}

impl Wanted {
    pub fn check_label(&self) -> Result<(), SourceError> {
        let message = || format!("{:?} is not a provider name: use letters, digits and '-'", self.label);
        if names::is_label(&self.label) { Ok(()) } else { Err(self.location.error(message())) }
    }

    /// Takes the version and the schemas of the binary that the caller found for it.
    pub fn supply(self, version: String, schemas: Arc<dyn ProviderSchemas>) -> Result<Provider, SourceError> {
        let Self { label, location, spec } = self;
        let settings = schemas.settings().map_err(|error| location.error(error))?;
        Ok(Provider { label, location, source: spec.source.unwrap_or_default(), version, settings, schemas })
    }
}

impl Provider {
    pub fn schema_of(&self, resource: &Resource) -> Result<Typed, SourceError> {
        let (type_name, location) = (resource.type_name.as_str(), &resource.block.location);
        let kinds = self.schemas.kinds();
        let typed = if resource.mode != Mode::Managed {
            self.schemas.input(resource.mode, type_name).map(|found| found.map(Typed::Input))
        } else {
            let kind = kinds.iter().find(|name| name.type_name == type_name).map(|name| name.kind.clone());
            self.schemas.resource(type_name).map(|found| Some(Typed::Managed { kind: kind?, schema: found? }))
        };
        typed.map_err(|error| location.error(error))?.ok_or_else(|| {
            let (what, known): (_, Vec<_>) = match resource.mode {
                Mode::Managed => ("resource type", kinds.iter().map(|name| name.type_name.as_str()).collect()),
                Mode::Data => ("data source", self.schemas.input_names(Mode::Data)),
                Mode::Ephemeral => ("ephemeral resource", self.schemas.input_names(Mode::Ephemeral)),
            };
            let hint = crate::terraform::suggestion(type_name, known);
            location.error(format!("provider {} {} has no {what} {type_name}{hint}", self.label, self.version))
        })
    }
}
