//! What the files declare, sorted by kind. Nothing is evaluated here but constants.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    path::PathBuf,
    sync::Arc,
};

use super::{
    overrides,
    syntax::{self, Block, Item, ModuleFiles},
};
use crate::{
    expression::tree::Node,
    source::{Location, SourceError, files::Files},
    statefile::address::Mode,
    terraform::eval::partial::names_in,
    value::Value,
};

/// With the number of their labels.
#[rustfmt::skip]
const BLOCKS: [(&str, usize); 13] = [
    ("terraform", 0), ("provider", 1), ("resource", 2), ("data", 2), ("ephemeral", 2), ("variable", 1), ("locals", 0),
    ("output", 1), ("module", 1), ("import", 0), ("moved", 0), ("removed", 0), ("check", 1),
];
pub const REMOTE_STATE: &str = "terraform_remote_state";
const SETTINGS: [&str; 7] =
    ["required_providers", "required_version", "backend", "cloud", "provider_meta", "experiments", "encryption"];

#[derive(Default)]
pub struct Module {
    pub folder: PathBuf,
    /// Those that it was read from.
    pub files: Vec<PathBuf>,
    /// The entries of `required_providers`.
    pub requirements: BTreeMap<String, Arc<Item>>,
    /// Its `backend` or `cloud` block.
    pub backend: Option<Location>,
    /// The arguments of its `provider_meta` blocks, by its name for the provider.
    pub provider_meta: BTreeMap<String, serde_json::Value>,
    pub providers: BTreeMap<ProviderRef, Block>,
    /// By their address in the module.
    pub resources: BTreeMap<String, Resource>,
    pub variables: BTreeMap<String, Block>,
    pub locals: BTreeMap<String, Arc<Item>>,
    pub outputs: BTreeMap<String, Block>,
    pub calls: BTreeMap<String, Block>,
    pub checks: BTreeMap<String, Block>,
    pub imports: Vec<Block>,
    pub moves: Vec<Block>,
    pub removals: Vec<Block>,
}

/// `aws` or `aws.west`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct ProviderRef {
    pub name: String,
    pub alias: Option<String>,
}

/// A `resource`, `data` or `ephemeral` block.
pub struct Resource {
    pub mode: Mode,
    /// It stands in a `check` block, so its failure is only a warning.
    pub is_for_check: bool,
    pub type_name: String,
    pub name: String,
    pub provider: ProviderRef,
    pub block: Block,
}

/// The value of an argument that may read nothing.
pub fn constant(item: &Item) -> Result<Value, SourceError> {
    item.literal()?.constant().map_err(|error| item.error(format!("must be a constant: {error}")))
}

pub fn text(item: &Item) -> Result<String, SourceError> {
    constant(item)?.to_text().ok_or_else(|| item.error("expected a string"))
}

pub fn flag(item: Option<&Item>) -> Result<Option<bool>, SourceError> {
    item.map(|item| text(item)?.parse().map_err(|_| item.error("expected true or false"))).transpose()
}

impl ProviderRef {
    pub fn read(item: &Item) -> Result<Self, SourceError> {
        Self::of(&item.reference()?).ok_or_else(|| item.error("expected a provider such as aws or aws.west"))
    }

    /// The key of an object is text where it is one word.
    pub fn of(node: &Node) -> Option<Self> {
        let quoted = || match node {
            Node::Literal(text) => Some(text.as_str()?.split('.').map(str::to_owned).collect()),
            _ => None,
        };
        match names_in(node).or_else(quoted)?.as_slice() {
            [name] => Some(Self { name: name.clone(), alias: None }),
            [name, alias] => Some(Self { name: name.clone(), alias: Some(alias.clone()) }),
            _ => None,
        }
    }
}

fn declare<K: Ord, T>(
    all: &mut BTreeMap<K, T>,
    key: K,
    new: T,
    location: fn(&T) -> &Location,
) -> Result<(), SourceError> {
    match all.entry(key) {
        Entry::Vacant(free) => drop(free.insert(new)),
        Entry::Occupied(first) => {
            return Err(location(&new).error(format!("this name is already declared at {}", location(first.get()))));
        }
    }
    Ok(())
}

fn check_name(name: &str, location: &Location) -> Result<(), SourceError> {
    let rule = "use letters, digits, '_' and '-', and begin with a letter or '_'";
    hcl::edit::Ident::try_new(name)
        .map(drop)
        .map_err(|_| location.error(format!("{name:?} is not a valid name: {rule}")))
}

impl Resource {
    fn new(mode: Mode, block: Block) -> Result<Self, SourceError> {
        let (type_name, name) = (block.labels[0].clone(), block.labels[1].clone());
        let implied = || ProviderRef { name: type_name.split('_').next().unwrap_or_default().into(), alias: None };
        let provider = block.body.get("provider").map(ProviderRef::read).transpose()?.unwrap_or_else(implied);
        Ok(Self { mode, is_for_check: false, type_name, name, provider, block })
    }

    /// Whether it is `terraform_remote_state`, which the caller reads itself.
    pub fn is_remote_state(&self) -> bool {
        (self.mode, self.type_name.as_str()) == (Mode::Data, REMOTE_STATE)
    }

    pub fn key(&self) -> String {
        format!("{}{}.{}", self.mode.prefix(), self.type_name, self.name)
    }
}

impl Module {
    pub fn read(files: &dyn Files, found: &ModuleFiles) -> Result<Self, Vec<SourceError>> {
        let mut module = Self { folder: found.folder.clone(), ..Self::default() };
        let mut errors = Vec::new();
        for (path, overrides) in found.in_order() {
            module.files.push(path.to_owned());
            match syntax::read(files, path) {
                Ok(body) => errors.extend(body.items.iter().filter_map(|item| module.add(item, overrides).err())),
                Err(error) => errors.push(error),
            }
        }
        if errors.is_empty() { Ok(module) } else { Err(errors) }
    }

    fn add(&mut self, item: &Item, overrides: bool) -> Result<(), SourceError> {
        let Some((_, labels)) = BLOCKS.iter().find(|(name, _)| *name == item.name) else {
            return Err(item.unsupported("a Terraform file", &BLOCKS.map(|(name, _)| name)));
        };
        for block in item.blocks(*labels)? {
            block.labels.iter().try_for_each(|label| check_name(label, &block.location))?;
            let name = block.labels.last().cloned().unwrap_or_default();
            match item.name.as_str() {
                "terraform" => self.add_settings(&block, overrides)?,
                "provider" => self.add_provider(name, block, overrides)?,
                "variable" => add_block(&mut self.variables, name, block, overrides)?,
                "output" => add_block(&mut self.outputs, name, block, overrides)?,
                "module" => add_block(&mut self.calls, name, block, overrides)?,
                "locals" => add_each(&mut self.locals, &block, overrides)?,
                "resource" => self.add_resource(Resource::new(Mode::Managed, block)?, overrides)?,
                "data" => self.add_resource(Resource::new(Mode::Data, block)?, overrides)?,
                "ephemeral" => self.add_resource(Resource::new(Mode::Ephemeral, block)?, overrides)?,
                _ if overrides => return Err(item.unsupported("an override file", &[])),
                "import" => self.imports.push(block),
                "moved" => self.moves.push(block),
                "removed" => self.removals.push(block),
                _ => self.add_check(name, block)?,
            }
        }
        Ok(())
    }

    fn add_settings(&mut self, block: &Block, overrides: bool) -> Result<(), SourceError> {
        let body = &block.body;
        body.allow_only(&SETTINGS, "the terraform block")?;
        if let Some(item) = body.get("backend").or(body.get("cloud")) {
            self.backend = Some(item.location.clone());
        }
        for meta in body.blocks("provider_meta", 1)? {
            let arguments = meta.body.items.iter().map(|item| Ok((item.name.clone(), constant(item)?.public())));
            self.provider_meta.insert(meta.labels[0].clone(), arguments.collect::<Result<_, SourceError>>()?);
        }
        body.blocks("required_providers", 0)?.iter().try_for_each(|it| add_each(&mut self.requirements, it, overrides))
    }

    fn add_provider(&mut self, name: String, block: Block, overrides: bool) -> Result<(), SourceError> {
        if let Some(item) = ["for_each", "count", "depends_on"].iter().find_map(|name| block.body.get(name)) {
            return Err(item.unsupported("a provider block", &[]));
        }
        let alias = block.body.get("alias").map(text).transpose()?;
        alias.iter().try_for_each(|alias| check_name(alias, &block.location))?;
        let provider = ProviderRef { name, alias };
        // A default config exists without a block, so an override file may be the first to have one.
        let overrides = overrides && (provider.alias.is_some() || self.providers.contains_key(&provider));
        add_block(&mut self.providers, provider, block, overrides)
    }

    fn add_check(&mut self, name: String, block: Block) -> Result<(), SourceError> {
        block.body.allow_only(&["data", "assert"], "a check block")?;
        for data in block.body.blocks("data", 2)? {
            self.add_resource(Resource { is_for_check: true, ..Resource::new(Mode::Data, data)? }, false)?;
        }
        add_block(&mut self.checks, name, block, false)
    }

    fn add_resource(&mut self, resource: Resource, overrides: bool) -> Result<(), SourceError> {
        if !overrides {
            return declare(&mut self.resources, resource.key(), resource, |it| &it.block.location);
        }
        let base = self.resources.get_mut(&resource.key()).ok_or_else(|| nothing_to_override(&resource.block))?;
        overrides::merge(&mut base.block.body, &resource.block.body)?;
        if resource.block.body.get("provider").is_some() {
            base.provider = resource.provider;
        }
        Ok(())
    }
}

fn nothing_to_override(block: &Block) -> SourceError {
    block.location.error("no other file has a block for this one to override")
}

fn add_block<K: Ord>(all: &mut BTreeMap<K, Block>, key: K, block: Block, overrides: bool) -> Result<(), SourceError> {
    if !overrides {
        return declare(all, key, block, |it| &it.location);
    }
    overrides::merge(&mut all.get_mut(&key).ok_or_else(|| nothing_to_override(&block))?.body, &block.body)
}

fn add_each(all: &mut BTreeMap<String, Arc<Item>>, block: &Block, overrides: bool) -> Result<(), SourceError> {
    for item in &block.body.items {
        if overrides {
            all.remove(&item.name);
        }
        declare(all, item.name.clone(), item.clone(), |it| &it.location)?;
    }
    Ok(())
}
