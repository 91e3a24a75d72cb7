//! The root module and all that it calls.

use std::{
    collections::{BTreeMap, HashMap},
    path::{Component, Path, PathBuf},
    sync::Arc,
};

use super::{
    module::{Module, ProviderRef},
    syntax::{self, Block},
    variables::Variable,
};
use crate::{
    expression::tree::Node,
    source::{SourceError, files::Files},
    terraform::{all, suggestion},
};

/// The arguments of a `module` block that set no variable.
pub const CALL_ARGUMENTS: [&str; 7] =
    ["source", "version", "count", "for_each", "providers", "depends_on", "lifecycle"];
const MAX_DEPTH: usize = 32;
const MAX_CALLS: usize = 5000;

pub const ROOT: usize = 0;

/// By position, each after its caller.
pub struct Tree {
    pub branches: Vec<Branch>,
    /// The root is offered by a Module, whose instances pass it its provider configs.
    pub is_offered: bool,
    /// By folder, since one module is often called many times.
    parsed: HashMap<PathBuf, Parsed>,
}

type Parsed = (Arc<Module>, Arc<BTreeMap<String, Variable>>);

/// A module as one `module` block calls it, whatever its instances.
pub struct Branch {
    pub module: Arc<Module>,
    pub variables: Arc<BTreeMap<String, Variable>>,
    /// The names of the calls that lead to it.
    pub path: Vec<String>,
    pub caller: Option<Caller>,
    pub children: BTreeMap<String, usize>,
    /// The folder of the package that it came in, out of which no local source may lead.
    pub package: Option<PathBuf>,
}

pub struct Caller {
    pub branch: usize,
    pub block: Block,
    /// From the called module's names to the caller's.
    pub providers: BTreeMap<ProviderRef, ProviderRef>,
}

/// Where a called module's files are.
pub enum Place<'a> {
    /// A path from the caller's folder.
    Local(&'a str),
    Package {
        root: &'a Path,
        folder: &'a Path,
    },
}

/// Without `.`, and without `..` wherever a name comes before it, as Terraform cleans a path.
pub fn cleaned(path: &Path) -> PathBuf {
    let mut kept: Vec<Component> = Vec::new();
    for part in path.components() {
        match (part, kept.last()) {
            (Component::CurDir, _) | (Component::ParentDir, Some(Component::RootDir)) => {}
            (Component::ParentDir, Some(Component::Normal(_))) => drop(kept.pop()),
            _ => kept.push(part),
        }
    }
    if kept.is_empty() { ".".into() } else { kept.into_iter().collect() }
}

fn parse(files: &dyn Files, found: &syntax::ModuleFiles) -> Result<Parsed, Vec<SourceError>> {
    let module = Module::read(files, found)?;
    let variables = all(module.variables.iter().map(|(name, block)| Ok((name.clone(), Variable::read(block)?))))?;
    Ok((Arc::new(module), Arc::new(variables)))
}

impl Tree {
    pub fn of_root(files: &dyn Files, paths: &[PathBuf]) -> Result<Self, Vec<SourceError>> {
        let (module, variables) = parse(files, &syntax::find(files, paths).map_err(|error| vec![error])?)?;
        let root =
            Branch { module, variables, path: Vec::new(), caller: None, children: BTreeMap::new(), package: None };
        Ok(Self { branches: vec![root], is_offered: false, parsed: HashMap::new() })
    }

    pub fn root(&self) -> &Module {
        &self.branches[ROOT].module
    }

    pub fn find<'n>(&self, mut calls: impl Iterator<Item = &'n str>) -> Option<&Branch> {
        calls.try_fold(&self.branches[ROOT], |branch, name| Some(&self.branches[*branch.children.get(name)?]))
    }

    /// The calls whose modules have not been read, each with the position of its caller.
    pub fn open_calls(&self) -> Vec<(usize, String)> {
        let of = |(at, branch): (usize, &Branch)| {
            let open = branch.module.calls.keys().filter(|name| !branch.children.contains_key(*name));
            Vec::from_iter(open.map(|name| (at, name.clone())))
        };
        self.branches.iter().enumerate().flat_map(of).collect()
    }

    pub fn add(&mut self, files: &dyn Files, caller: usize, name: &str, place: Place) -> Result<(), Vec<SourceError>> {
        let parent = &self.branches[caller];
        let block = parent.module.calls[name].clone();
        let refuse = |complaint: String| vec![block.location.error(format!("module.{name}: {complaint}"))];
        if parent.path.len() >= MAX_DEPTH {
            return Err(refuse(format!("modules nest deeper than the limit of {MAX_DEPTH}; does one call itself?")));
        }
        if self.branches.len() > MAX_CALLS {
            return Err(refuse(format!("there are more than the limit of {MAX_CALLS} module calls")));
        }
        let (folder, package) = match place {
            Place::Local(path) => (cleaned(&parent.module.folder.join(path)), parent.package.clone()),
            Place::Package { root, folder } => (cleaned(folder), Some(root.to_owned())),
        };
        let found = syntax::find_called(files, &folder).map_err(refuse)?;
        if let Some(root) = package.as_ref().map(|root| files.real_path(root)) {
            let is_inside = |path: &PathBuf| {
                root.as_ref().zip(files.real_path(path)).is_some_and(|(root, it)| it.starts_with(root))
            };
            if !found.paths.iter().chain([&folder]).all(is_inside) {
                return Err(refuse("its source leads out of the package that its caller came in".into()));
            }
        }
        let path = [&parent.path[..], &[name.to_owned()]].concat();
        let (module, variables) = match self.parsed.get(&folder) {
            Some(parsed) => parsed.clone(),
            None => self.parsed.entry(folder).insert_entry(parse(files, &found)?).get().clone(),
        };
        check_arguments(&block, &variables)?;
        if let Some(import) = module.imports.first() {
            return Err(vec![import.location.error("import blocks belong in the root module")]);
        }
        let providers = passed_providers(&block).map_err(|error| vec![error])?;
        let position = self.branches.len();
        self.branches[caller].children.insert(name.to_owned(), position);
        let caller = Some(Caller { branch: caller, block, providers });
        self.branches.push(Branch { module, variables, path, caller, children: BTreeMap::new(), package });
        Ok(())
    }
}

fn check_arguments(call: &Block, variables: &BTreeMap<String, Variable>) -> Result<(), Vec<SourceError>> {
    let arguments = call.body.without(&CALL_ARGUMENTS);
    let unknown = arguments.items.iter().filter(|item| !variables.contains_key(&item.name)).map(|item| {
        item.error(format!(
            "the module has no such variable{}",
            suggestion(&item.name, variables.keys().map(String::as_str))
        ))
    });
    let missing = variables.iter().filter(|(name, it)| it.default.is_none() && arguments.get(name).is_none());
    let missing =
        missing.map(|(name, _)| call.location.error(format!("module.{}: {name} is required", call.labels[0])));
    all(unknown.chain(missing).map(Err::<(), _>))
}

fn passed_providers(call: &Block) -> Result<BTreeMap<ProviderRef, ProviderRef>, SourceError> {
    let Some(item) = call.body.get("providers") else { return Ok(BTreeMap::new()) };
    let pairs = match item.literal()? {
        Node::Object(pairs) => {
            pairs.iter().map(|(own, passed)| ProviderRef::of(own).zip(ProviderRef::of(passed))).collect()
        }
        _ => None,
    };
    pairs.ok_or_else(|| item.error("expected a map such as { aws = aws.west }"))
}
