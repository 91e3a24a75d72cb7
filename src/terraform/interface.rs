//! What a module that is offered as a kind shows, and what it may not have.

use super::{
    Configuration, Loader, all,
    config::{
        module::{flag, text},
        syntax::Block,
        tree::ROOT,
    },
};
use crate::{
    manifest::interface::{Exposure, Interface, Output, UsedConfig, Variable},
    source::SourceError,
    statefile::address::Mode,
};

fn description(block: &Block) -> String {
    block.body.get("description").and_then(|item| text(item).ok()).unwrap_or_default()
}

pub fn is_flagged(block: &Block, name: &str) -> bool {
    flag(block.body.get(name)).is_ok_and(|it| it == Some(true))
}

impl Loader {
    /// Such a module is code from outside, which may choose neither credentials nor files of the machine.
    pub fn check_offered(&self) -> Result<(), Vec<SourceError>> {
        let modules = || self.tree.branches.iter().map(|branch| &branch.module);
        let providers = modules()
            .flat_map(|module| module.providers.values())
            .map(|block| block.location.error("a Module takes no provider block: its instances use provider configs"));
        let states = modules().flat_map(|module| module.resources.values()).filter(|it| it.is_remote_state());
        let states =
            states.map(|it| it.block.location.error("a Module reads no remote state: pass the values as variables"));
        all(providers.chain(states).map(Err::<(), _>))
    }
}

impl Configuration {
    /// With every variable exposed.
    pub fn interface(&self) -> Interface {
        let (branches, mut interface) = (&self.loader.tree.branches, Interface::default());
        let root = &branches[ROOT];
        for (name, variable) in root.variables.iter() {
            let shown = Variable {
                description: description(&root.module.variables[name]),
                constraint: variable.constraint.clone(),
                default: variable.default.clone(),
                is_sensitive: variable.is_sensitive || variable.is_ephemeral,
                deprecation: variable.deprecation.clone(),
                exposure: Exposure::Exposed,
            };
            interface.variables.insert(name.clone(), shown);
        }
        for (name, block) in root.module.outputs.iter().filter(|(_, block)| !is_flagged(block, "ephemeral")) {
            let shown = Output { description: description(block), is_sensitive: is_flagged(block, "sensitive") };
            interface.outputs.insert(name.clone(), shown);
        }
        for (branch, blocks) in branches.iter().zip(&self.bindings.blocks) {
            for (key, resource) in &branch.module.resources {
                let (config, _) = &blocks[key];
                let used = UsedConfig { provider: config.label.clone(), default_name: config.name.clone() };
                interface.configs.insert(config.key(), used);
                let types = interface.types.entry(config.label.clone()).or_default();
                let list = match resource.mode {
                    Mode::Managed => &mut types.resources,
                    Mode::Data => &mut types.data_sources,
                    Mode::Ephemeral => &mut types.ephemeral_resources,
                };
                list.insert(resource.type_name.clone());
            }
        }
        interface
    }

    /// The version of the binary whose schemas it has for that provider.
    pub fn provider_version(&self, label: &str) -> Option<&str> {
        self.bindings.providers.get(label).map(|provider| provider.version.as_str())
    }
}
