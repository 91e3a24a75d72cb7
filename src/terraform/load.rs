//! From the files of a root module to a whole configuration. The caller fetches packages and providers on the way.

use std::{
    collections::{BTreeMap, HashMap},
    path::{Path, PathBuf},
};

use super::{
    Environment, Facts, Purpose, STACK_BYTES, all,
    config::{
        providers::{Config, Provider, Requirements, Typed, Wanted},
        refactoring::Refactoring,
        tree::{Place, ROOT, Tree},
        variables::{self, Variables},
    },
    eval::{imports, partial::Evaluator},
};
use crate::{
    source::{
        Location, SourceError,
        module::{ModuleSource, RemoteSource},
    },
    statefile::address::Address,
    value::Entries,
};

/// The modules that have been read, with the values of the root's variables.
pub struct Loader {
    pub(super) environment: Environment,
    pub(super) tree: Tree,
    pub(super) values: Entries,
    pub(super) warnings: Vec<String>,
}

/// The package that a call names.
pub struct WantedPackage {
    /// The names of the calls that lead to it, with dots between.
    pub call: String,
    pub source: RemoteSource,
    pub version: Option<String>,
    pub location: Location,
    caller: usize,
    name: String,
}

/// All that expanding needs, but for the facts.
pub struct Configuration {
    pub(super) loader: Loader,
    pub(super) bindings: Bindings,
    pub(super) refactoring: Refactoring,
}

/// What ties the blocks to providers.
pub struct Bindings {
    pub requirements: Requirements,
    /// By label.
    pub providers: BTreeMap<String, Provider>,
    /// For each branch, by the block's address in its module.
    pub blocks: Vec<HashMap<String, (Config, Typed)>>,
    /// Those that have a `provider` block.
    pub configs: Vec<Config>,
    /// The positions of the `import` blocks, by the block that they import into.
    pub imports: HashMap<Address, Vec<usize>>,
}

impl Loader {
    pub fn new(paths: &[PathBuf], flags: &Variables, environment: Environment) -> Result<Self, Vec<SourceError>> {
        stacker::grow(STACK_BYTES, || {
            let (tree, mut warnings) = (Tree::of_root(&*environment.files, paths)?, Vec::new());
            let (declared, folder) = (&tree.branches[ROOT].variables, &tree.root().folder);
            let values = variables::resolve(declared, folder, flags, &environment, &mut warnings)?;
            Ok(Self { environment, tree, values, warnings })
        })
    }

    /// For a module that a Module offers. No file sets its variables: `fixed` and the defaults are all that is known
    /// before there is an instance.
    pub fn offered(folder: &Path, fixed: &Entries, environment: Environment) -> Result<Self, Vec<SourceError>> {
        let mut tree = stacker::grow(STACK_BYTES, || Tree::of_root(&*environment.files, &[folder.to_owned()]))?;
        tree.is_offered = true;
        let known = |(name, variable): (&String, &variables::Variable)| {
            Some((name.clone(), fixed.get(name).or(variable.default.as_ref())?.clone()))
        };
        let values = tree.branches[ROOT].variables.iter().filter_map(known).collect();
        Ok(Self { environment, tree, values, warnings: Vec::new() })
    }

    pub fn folder(&self) -> &Path {
        &self.tree.root().folder
    }

    /// Reads the modules that need no further package, and returns the calls that do. Give each to [`Self::supply`].
    pub fn advance(&mut self) -> Result<Vec<WantedPackage>, Vec<SourceError>> {
        stacker::grow(STACK_BYTES, || {
            loop {
                let sources: Vec<_> = all(self.tree.open_calls().into_iter().map(|(at, name)| self.source(at, name)))?;
                let mut wanted = Vec::new();
                let before = self.tree.branches.len();
                for (caller, name, source, version, location) in sources {
                    match source {
                        ModuleSource::Local(path) => {
                            self.tree.add(&*self.environment.files, caller, &name, Place::Local(&path))?
                        }
                        ModuleSource::Remote(source) => {
                            let call =
                                [&self.tree.branches[caller].path[..], std::slice::from_ref(&name)].concat().join(".");
                            wanted.push(WantedPackage { call, source, version, location, caller, name });
                        }
                    }
                }
                if self.tree.branches.len() == before {
                    return Ok(wanted);
                }
            }
        })
    }

    /// A source and a version may use the variables and locals that need no provider.
    fn source(
        &self,
        caller: usize,
        name: String,
    ) -> Result<(usize, String, ModuleSource, Option<String>, Location), SourceError> {
        let block = &self.tree.branches[caller].module.calls[&name];
        let item = block.body.get("source").ok_or_else(|| block.location.error("a module block takes a source"))?;
        let facts = Facts { purpose: Purpose::Validate, ..Facts::default() };
        let text = |item| Evaluator::new(self, None, &facts).early_text(caller, item);
        let source = ModuleSource::parse(&text(item)?).map_err(|complaint| item.error(complaint))?;
        let version = match (block.body.get("version"), &source) {
            (None, _) => None,
            (Some(version), ModuleSource::Remote(remote)) if remote.is_registry() => Some(text(version)?),
            (Some(version), _) => return Err(version.error("only a module from a registry has one")),
        };
        Ok((caller, name, source, version, item.location.clone()))
    }

    /// `root` is the package's folder, and `folder` that of the module in it.
    pub fn supply(&mut self, wanted: &WantedPackage, root: &Path, folder: &Path) -> Result<(), Vec<SourceError>> {
        let (files, place) = (&*self.environment.files, Place::Package { root, folder });
        stacker::grow(STACK_BYTES, || self.tree.add(files, wanted.caller, &wanted.name, place))
    }

    /// Also returns the providers that have blocks. One that serves only functions is asked for when it is called.
    pub fn requirements(&self) -> Result<(Requirements, Vec<Wanted>), Vec<SourceError>> {
        let requirements = Requirements::read(&*self.environment.files, &self.tree).map_err(|error| vec![error])?;
        let mut used = BTreeMap::new();
        for (at, branch) in self.tree.branches.iter().enumerate() {
            let resources = branch.module.resources.values().map(|it| &it.provider);
            let configs = resources.chain(branch.module.providers.keys());
            for config in configs.filter_map(|provider| requirements.config(&self.tree, at, provider).ok()) {
                used.entry(config.label).or_insert_with_key(|label| requirements.wanted[label].clone());
            }
        }
        Ok((requirements, used.into_values().collect()))
    }

    /// `supplied` must have an answer for every wanted provider.
    pub fn finish(
        self,
        requirements: Requirements,
        supplied: Vec<Result<Provider, SourceError>>,
    ) -> Result<Configuration, Vec<SourceError>> {
        let providers: BTreeMap<_, _> = all(supplied.into_iter().map(|found| found.map(|it| (it.label.clone(), it))))?;
        let (mut blocks, mut configs) = (Vec::new(), Vec::new());
        for (at, branch) in self.tree.branches.iter().enumerate() {
            blocks.push(all(branch.module.resources.iter().map(|(key, resource)| {
                let config = requirements.config(&self.tree, at, &resource.provider);
                let config = config.map_err(|complaint| resource.block.location.error(complaint))?;
                let typed = providers[&config.label].schema_of(resource)?;
                Ok((key.clone(), (config, typed)))
            }))?);
            let declared = branch.module.providers.keys().filter_map(|it| requirements.config(&self.tree, at, it).ok());
            configs.extend(declared.filter(|config| config.block.as_ref().is_some_and(|(own, _)| *own == at)));
        }
        all::<_, ()>(configs.iter().filter_map(|config| self.repeated_caller(config.block.as_ref()?.0)).map(Err))?;
        let refactoring = Refactoring::read(&self.tree).map_err(|error| vec![error])?;
        let imports = imports::by_target(&self.tree.root().imports).map_err(|error| vec![error])?;
        Ok(Configuration {
            loader: self,
            bindings: Bindings { requirements, providers, blocks, configs, imports },
            refactoring,
        })
    }

    /// A provider config has to outlive its resources, so a module with one cannot come and go.
    fn repeated_caller(&self, branch: usize) -> Option<SourceError> {
        let caller = self.tree.branches[branch].caller.as_ref()?;
        match ["count", "for_each", "depends_on"].iter().find_map(|name| caller.block.body.get(name)) {
            Some(item) => Some(item.error("is not allowed for a module that has a provider block of its own")),
            None => self.repeated_caller(caller.branch),
        }
    }
}

impl Configuration {
    pub fn folder(&self) -> &Path {
        self.loader.folder()
    }

    /// Whether a `terraform_remote_state` block has this name, or may have an instance at this address.
    pub fn has_remote_state(&self, given: &str) -> bool {
        let instance = given.rsplit_once("data.terraform_remote_state.").map_or(given, |(_, instance)| instance);
        let name = instance.split_once('[').map_or(instance, |(name, _)| name);
        let mut blocks = self.loader.tree.branches.iter().flat_map(|branch| branch.module.resources.values());
        blocks.any(|block| block.is_remote_state() && block.name == name)
    }

    /// The root module's `backend` or `cloud` block.
    pub fn backend(&self) -> Option<&Location> {
        self.loader.tree.root().backend.as_ref()
    }
}
