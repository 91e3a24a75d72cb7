//! What becomes of the objects that no instance in the files stands for.

use std::collections::BTreeMap;

use super::Emission;
use crate::{
    source::SourceError,
    statefile::address::{Address, Mode},
    terraform::{Configuration, Fate, Orphan, all, config::module::flag},
};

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
        let Configuration { loader, refactoring, .. } = self.configuration;
        let protection = |address: &Address| {
            let key = format!("{}.{}", address.type_name, address.name);
            let lifecycle = loader
                .tree
                .find(address.module.names())?
                .module
                .resources
                .get(&key)?
                .block
                .body
                .only_block("lifecycle")
                .ok()??;
            flag(lifecycle.body.get("prevent_destroy")).ok()??.then_some(lifecycle.location)
        };
        let orphan = |(address, from): (&Address, &Address)| {
            let fate = match (refactoring.removal_of(address), protection(address)) {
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
