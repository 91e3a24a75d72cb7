//! What a root module consists of, and what else it has seen of the machine. A Module can take only the former along.

use std::path::{Path, PathBuf};

use super::{
    Configuration, all,
    config::{
        module::text,
        tree::{Branch, ROOT, cleaned},
        variables::Variable,
    },
};
use crate::{
    source::{Location, SourceError},
    value::Value,
};

/// Something that an expansion has seen of its environment.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sight {
    File(PathBuf),
    /// What gave a path of this machine, such as `path.cwd`.
    Place(&'static str),
    Workspace,
}

/// A module that came in no package.
pub struct LocalModule<'a> {
    pub folder: &'a Path,
    pub files: &'a [PathBuf],
    /// The name and the source of its call, if the root module makes that and spells it out.
    pub call: Option<(&'a str, String)>,
}

impl Configuration {
    /// The root comes first.
    pub fn local_modules(&self) -> impl Iterator<Item = LocalModule<'_>> {
        self.loader.tree.branches.iter().filter(|branch| branch.package.is_none()).map(|branch| {
            let caller = branch.caller.as_ref().filter(|caller| caller.branch == ROOT);
            let call =
                caller.and_then(|it| Some((it.block.labels[0].as_str(), text(it.block.body.get("source")?).ok()?)));
            LocalModule { folder: &branch.module.folder, files: &branch.module.files, call }
        })
    }

    pub fn is_in_package(&self, path: &Path) -> bool {
        let mut packages = self.loader.tree.branches.iter().filter_map(|branch| branch.package.as_ref());
        packages.any(|package| cleaned(path).starts_with(cleaned(package)))
    }

    /// The calls of packaged modules whose files are not those that `other` has for the same call.
    pub fn calls_unlike(&self, other: &Self) -> Vec<(String, Location)> {
        let texts = |of: &Self, branch: &Branch| {
            let read = |file: &PathBuf| of.loader.environment.files.read(file, u64::from(u32::MAX)).ok().flatten();
            Vec::from_iter(branch.module.files.iter().map(read))
        };
        let differs = |branch: &&Branch| {
            let twin = other.loader.tree.find(branch.path.iter().map(String::as_str));
            branch.package.is_some() && twin.is_some_and(|twin| texts(other, twin) != texts(self, branch))
        };
        let call = |it: &Branch| Some((it.path.join(".module."), it.caller.as_ref()?.block.location.clone()));
        self.loader.tree.branches.iter().filter(differs).filter_map(call).collect()
    }

    /// The root's variables that have a value.
    pub fn variables(&self) -> impl Iterator<Item = (&String, &Variable, &Value)> {
        let declared = self.loader.tree.branches[ROOT].variables.iter();
        declared.filter_map(|(name, variable)| Some((name, variable, self.loader.values.get(name)?)))
    }

    /// Whether a Module can offer it, once the root's own provider blocks are taken out.
    pub fn check_portable(&self) -> Result<(), Vec<SourceError>> {
        let modules = || self.loader.tree.branches.iter().map(|branch| &branch.module);
        let providers = modules().skip(1).flat_map(|module| module.providers.values()).map(|block| {
            block
                .location
                .error("a Module takes no provider block: move this one to the root, and pass it in providers")
        });
        let states = modules().flat_map(|module| module.resources.values()).filter(|it| it.is_remote_state());
        let states =
            states.map(|it| it.block.location.error("a Module reads no remote state: pass the values as variables"));
        all(providers.chain(states).map(Err::<(), _>))
    }
}
