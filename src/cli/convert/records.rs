//! `convert --from-state`: a record for every instance in a state file, or for none.

use std::{
    collections::{HashMap, HashSet},
    path::Path,
};

use anyhow::Context as _;
use bytes::Bytes;

use super::{
    heading::{self, Kept},
    outputs::formulas,
};
use crate::{
    cli::local::families::Families,
    engine::RecordSummary,
    manifest::{Class, ObjectRef, annotation, stack::Object},
    runner::load,
    source::{Location, SourceError},
    statefile::{
        StateFile,
        address::{ADDRESS_ANNOTATION, Address},
    },
    store::{RecordStore, folder::Store},
    terraform::{Fate, Lowered},
    ui::{errors::MAX_LISTED, render, terminal},
};

/// Ready to be written.
pub struct Records {
    records: Vec<(ObjectRef, Bytes)>,
    kept: Kept,
    instance: Option<ObjectRef>,
    notes: Vec<String>,
}

pub fn address_of(object: &Object) -> Option<Address> {
    annotation(&object.manifest, ADDRESS_ANNOTATION)?.parse().ok()
}

/// `records` were made from `state`, which was read from `file`. The caller holds the lock.
pub fn prepare(
    (file, state): (&Path, StateFile),
    records: Vec<(ObjectRef, Bytes)>,
    lowered: &Lowered,
    store: &Store,
) -> anyhow::Result<Result<Records, Vec<SourceError>>> {
    let (forgotten, orphans): (Vec<_>, Vec<_>) =
        lowered.orphans.iter().partition(|it| matches!(it.fate, Fate::Forgotten));
    let advice = "is in the state but not in the files. Add its block, or let Terraform destroy or forget it";
    let orphans =
        orphans.iter().map(|it| Location::named(load::state::name(file)).error(format!("{} {advice}", it.address)));
    let errors = Vec::from_iter(orphans.chain(clashes(&records, store)?));
    if !errors.is_empty() {
        return Ok(Err(errors));
    }
    let made: HashSet<_> = records.iter().map(|(id, _)| id).collect();
    let unmade = lowered.objects.iter().filter(|it| !made.contains(&it.id)).filter_map(address_of);
    let notes = [
        ("not in the state, so the next apply creates or imports", Vec::from_iter(unmade)),
        ("forgotten by a removed block", forgotten.iter().map(|it| it.address.clone()).collect()),
        ("data sources get no record, because every plan reads them", state.data_sources.into_keys().collect()),
    ];
    let notes = notes.iter().filter(|(_, addresses)| !addresses.is_empty()).map(|(what, addresses)| {
        let more = addresses.len().checked_sub(MAX_LISTED + 1).map(|more| format!("and {} more", more + 1));
        format!(
            "{what}: {}",
            Vec::from_iter(addresses.iter().take(MAX_LISTED).map(Address::to_string).chain(more)).join(", ")
        )
    });
    let instance = instance_among(&records).cloned();
    // Records from two state files continue neither.
    let is_mixed = instance.is_none()
        && !store.list()?.is_empty()
        && heading::read(store, None)?.is_some_and(|old| old.heading.lineage != state.heading.lineage);
    // An instance's record has its outputs.
    let formulas = formulas(if instance.is_some() { &[] } else { &lowered.outputs });
    let kept = if is_mixed { heading::fresh() } else { Kept::new(state.heading, formulas) };
    Ok(Ok(Records { notes: notes.collect(), records, kept, instance }))
}

fn instance_among(records: &[(ObjectRef, Bytes)]) -> Option<&ObjectRef> {
    records.iter().map(|(id, _)| id).find(|id| id.class() == Class::Instance)
}

/// With the records that are there already: by name, by address or by remote object.
fn clashes(records: &[(ObjectRef, Bytes)], store: &Store) -> anyhow::Result<Vec<SourceError>> {
    let stored = Vec::from_iter(store.list()?.iter().filter_map(|id| RecordSummary::of(&store.read(id).ok()??).ok()));
    let claims: HashMap<_, _> = stored.iter().filter_map(|it| Some((it.claim.as_ref()?, &it.object))).collect();
    let (families, is_instance) = (Families::of(store)?, instance_among(records).is_some());
    let mut addresses: HashMap<_, Vec<_>> = HashMap::new();
    stored.iter().for_each(|it| addresses.entry(it.address.as_ref()).or_default().push(it));
    let clash = |(id, record): &(ObjectRef, Bytes)| {
        let RecordSummary { address, claim, status, .. } = RecordSummary::of(record).ok()?;
        // Each instance has addresses of its own, so there an address tells only together with the object's ID.
        let is_same =
            |it: &&&RecordSummary| it.status.id == status.id || (!is_instance && families.parent(&it.object).is_none());
        let namesake =
            address.as_ref().and_then(|it| addresses.get(&Some(it))?.iter().find(is_same)).map(|it| &it.object);
        let address = address.as_ref().map_or_else(|| id.to_string(), Address::to_string);
        let taken = |id: &ObjectRef, why: String| {
            Some(Location::named(store.path(id).display()).error(format!("{address} {why}")))
        };
        if let Err(error) = store.read(id) {
            return taken(id, format!("has a record that cannot be read here: {error}"));
        }
        if let Some(own) = store.path(id).symlink_metadata().is_ok().then_some(id).or(namesake) {
            let advice = "Leave out --from-state, give another --state, or forget it with `tfbridge state rm`";
            return taken(own, format!("has a record already, as {own}. {advice}"));
        }
        let owner = claims.get(&claim?)?;
        taken(owner, format!("is already managed by {}", render::title(owner)))
    };
    Ok(records.iter().filter_map(clash).collect())
}

impl Records {
    pub fn write(self, store: &Store) -> anyhow::Result<()> {
        heading::write(store, self.instance.as_ref(), &self.kept)?;
        store.add_all(&self.records).context("cannot write the records, so none is written")?;
        self.notes.iter().for_each(|note| terminal::note(note));
        let count = self.records.len();
        terminal::note(&format!("records written: {count}. Run `tfbridge plan`, and no longer apply with Terraform"));
        Ok(())
    }
}
