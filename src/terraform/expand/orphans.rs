//! What becomes of the objects that no instance in the files stands for.

use std::collections::BTreeMap;

use super::Emission;
use crate::{
    source::{Location, SourceError},
    statefile::address::{Address, Mode},
    terraform::{Configuration, Fate, Orphan, all, config::module::flag},
};

impl Configuration {
    /// Where the block of this address has `prevent_destroy`, if it has. `None` if there is no such block.
    pub fn protection(&self, address: &Address) -> Option<Option<Location>> {
        let key = format!("{}.{}", address.type_name, address.name);
        let resource = self.loader.tree.find(address.module.names())?.module.resources.get(&key)?;
        let lifecycle = resource.block.body.only_block("lifecycle").ok().flatten();
        let is_set =
            lifecycle.as_ref().is_some_and(|it| matches!(flag(it.body.get("prevent_destroy")), Ok(Some(true))));
        Some(lifecycle.filter(|_| is_set).map(|it| it.location))
    }
}

impl Emission<'_> {
    /// Its next object would be moved away too.
    pub fn refuse_moves_from_instances(&self) -> Result<(), Vec<SourceError>> {
        let managed = self.walk.it.instances.iter().filter(|it| it.address.mode == Mode::Managed);
        let is_placeholder = |address: &Address| self.walk.undecided.iter().any(|it| it.covers(address));
        all(managed.filter(|it| !is_placeholder(&it.address)).filter_map(|instance| {
            let refactoring = &self.configuration.refactoring;
            let moved = refactoring.move_from(&instance.address).map(|it| &it.location);
            let location = moved.or(refactoring.removal_of(&instance.address).map(|it| &it.location))?;
            Some(Err::<(), _>(location.error(format!("{} is still declared", instance.address.block()))))
        }))
    }

    pub fn orphans(&self, origins: &BTreeMap<Address, Address>) -> Vec<Orphan> {
        let refactoring = &self.configuration.refactoring;
        let orphan = |(address, from): (&Address, &Address)| {
            let fate = match (refactoring.removal_of(address), self.configuration.protection(address).flatten()) {
                (_, protection) if self.walk.undecided.iter().any(|it| it.covers(address)) => {
                    Fate::Undecided(protection)
                }
                (Some(removal), _) if removal.destroys => Fate::Destroyed,
                (Some(_), _) => Fate::Forgotten,
                (None, protection) => protection.map_or(Fate::Unwanted, Fate::Protected),
            };
            Orphan { address: from.clone(), holder: self.walk.it.facts.existing[from].clone(), fate }
        };
        origins.iter().filter(|(address, _)| !self.names.of.contains_key(address)).map(orphan).collect()
    }
}
