//! What the files declare, sorted by kind. Nothing is evaluated here but constants.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    path::PathBuf,
    rc::Rc,
};

use super::syntax::{self, Block, Item};
use crate::{
    source::{Location, SourceError, files::Files},
    terraform::eval::partial::names_in,
    value::Value,
};

const BLOCKS: [&str; 8] = ["terraform", "provider", "resource", "data", "variable", "locals", "output", "import"];

#[derive(Default)]
pub struct Module {
    pub folder: PathBuf,
    /// The entries of `required_providers`.
    pub requirements: BTreeMap<String, Rc<Item>>,
    pub providers: BTreeMap<ProviderRef, Block>,
    /// By `TYPE.NAME` or `data.TYPE.NAME`.
    pub resources: BTreeMap<String, Resource>,
    pub variables: BTreeMap<String, Block>,
    pub locals: BTreeMap<String, Rc<Item>>,
    pub outputs: BTreeMap<String, Block>,
    pub imports: Vec<Block>,
}

/// `aws` or `aws.west`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct ProviderRef {
    pub name: String,
    pub alias: Option<String>,
}

/// A `resource` or a `data` block.
pub struct Resource {
    pub is_data: bool,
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
        match names_in(&item.reference()?).as_deref() {
            Some([name]) => Ok(Self { name: name.clone(), alias: None }),
            Some([name, alias]) => Ok(Self { name: name.clone(), alias: Some(alias.clone()) }),
            _ => Err(item.error("expected a provider such as aws or aws.west")),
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

impl Module {
    pub fn read(files: &dyn Files, paths: &[PathBuf]) -> Result<Self, Vec<SourceError>> {
        let found = syntax::find(files, paths).map_err(|error| vec![error])?;
        let mut module = Self { folder: found.folder, ..Self::default() };
        let mut errors = Vec::new();
        for path in &found.paths {
            match syntax::read(files, path) {
                Ok(body) => errors.extend(body.items.iter().filter_map(|item| module.add(item).err())),
                Err(error) => errors.push(error),
            }
        }
        if errors.is_empty() { Ok(module) } else { Err(errors) }
    }

    fn add(&mut self, item: &Item) -> Result<(), SourceError> {
        let labels = match item.name.as_str() {
            "resource" | "data" => 2,
            "provider" | "variable" | "output" => 1,
            "terraform" | "locals" | "import" => 0,
            _ => return Err(item.unsupported("a Terraform file", &BLOCKS)),
        };
        for block in item.blocks(labels)? {
            block.labels.iter().try_for_each(|label| check_name(label, &block.location))?;
            let name = block.labels.last().cloned().unwrap_or_default();
            match item.name.as_str() {
                "terraform" => self.add_settings(&block)?,
                "provider" => self.add_provider(name, block)?,
                "variable" => declare(&mut self.variables, name, block, |it| &it.location)?,
                "output" => declare(&mut self.outputs, name, block, |it| &it.location)?,
                "locals" => add_each(&mut self.locals, &block)?,
                "import" => self.imports.push(block),
                kind => self.add_resource(kind == "data", name, block)?,
            }
        }
        Ok(())
    }

    fn add_settings(&mut self, block: &Block) -> Result<(), SourceError> {
        block.body.allow_only(&["required_providers", "required_version"], "the terraform block")?;
        block.body.blocks("required_providers", 0)?.iter().try_for_each(|it| add_each(&mut self.requirements, it))
    }

    fn add_provider(&mut self, name: String, block: Block) -> Result<(), SourceError> {
        if let Some(item) = ["for_each", "count", "depends_on"].iter().find_map(|name| block.body.get(name)) {
            return Err(item.unsupported("a provider block", &[]));
        }
        let alias = block.body.get("alias").map(text).transpose()?;
        alias.iter().try_for_each(|alias| check_name(alias, &block.location))?;
        declare(&mut self.providers, ProviderRef { name, alias }, block, |it| &it.location)
    }

    fn add_resource(&mut self, is_data: bool, name: String, block: Block) -> Result<(), SourceError> {
        if let Some(item) = ["provisioner", "connection"].iter().find_map(|name| block.body.get(name)) {
            return Err(item.unsupported("a resource", &[]));
        }
        let type_name = block.labels[0].clone();
        let implied = || ProviderRef { name: type_name.split('_').next().unwrap_or_default().into(), alias: None };
        let provider = block.body.get("provider").map(ProviderRef::read).transpose()?.unwrap_or_else(implied);
        if provider.name == "terraform" {
            return Err(block.location.error(format!("{type_name} is not supported: it is built into Terraform")));
        }
        let key = format!("{}{type_name}.{name}", if is_data { "data." } else { "" });
        declare(&mut self.resources, key, Resource { is_data, type_name, name, provider, block }, |it| {
            &it.block.location
        })
    }
}

fn add_each(all: &mut BTreeMap<String, Rc<Item>>, block: &Block) -> Result<(), SourceError> {
    block.body.items.iter().try_for_each(|item| declare(all, item.name.clone(), item.clone(), |it| &it.location))
}
