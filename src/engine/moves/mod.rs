//! `spec.movedFrom`: the order in which records are written, for every driver. Any write may be the last.

mod party;

use std::sync::Arc;

use bytes::Bytes;
use jiff::Timestamp;

pub use self::party::Party;
use crate::{
    engine::{Movable, Stop},
    manifest::{Class, MOVE_TO_ANNOTATION, Manifest, ObjectRef},
    status::Reason,
};

/// A driver's objects and records.
pub trait Ledger {
    type Error;

    fn now(&self) -> Timestamp;

    /// Whether a move to another namespace takes the source's annotation.
    fn needs_consent(&self) -> bool;

    async fn look_up(&mut self, id: &ObjectRef) -> Result<Party, Self::Error>;

    /// Fails if the record has changed since it was last looked up or swapped.
    async fn swap(&mut self, record: &Movable) -> Result<(), Self::Error>;

    /// Has the heir's provider make its record from that of another kind.
    async fn translate(&mut self, heir: &Arc<Manifest>, source: Bytes) -> Result<Bytes, Halt<Self::Error>>;
}

pub enum Halt<E> {
    /// For the status of the resource.
    Stopped(Stop),
    Failed(E),
}

impl<E> From<E> for Halt<E> {
    fn from(error: E) -> Self {
        Self::Failed(error)
    }
}

/// Finishes the move to a resource that was cut short, or makes the one that it asks for. Returns the source.
/// `heirs` are the resources that may have taken over from this one.
pub async fn arrive<L: Ledger>(
    ledger: &mut L,
    id: &ObjectRef,
    heirs: &[ObjectRef],
) -> Result<Option<ObjectRef>, Halt<L::Error>> {
    let mut own = ledger.look_up(id).await?;
    if own.is_unreadable || own.is_busy || own.is_paused() {
        return Ok(None);
    }
    if let Some(from) = own.record.arriving_from().cloned() {
        let source = ledger.look_up(&from).await?;
        if source.is_unreadable {
            return Err(Halt::Stopped(source.holding_up(id, "has an unreadable record")));
        }
        // A record of another lineage means that the tombstone has gone with its resource.
        let is_akin = source.record.is_akin(&own.record);
        if !is_akin || source.record.went_to() == Some(id) {
            let source = if is_akin { source.record } else { Movable::blank(&from) };
            return finish(ledger, own.record, &source).await.map(|()| Some(from));
        }
        own.record = own.record.withdrawn(ledger.now());
        ledger.swap(&own.record).await?;
    }
    let Some(manifest) = own.manifest.clone().filter(|_| !own.is_leaving) else { return Ok(None) };
    let source = match own.asks_for() {
        Some(named) => named_source(ledger, &own, &named).await?,
        None => leaving_heir(ledger, &own, heirs).await?,
    };
    let Some(source) = source else { return Ok(None) };
    source.check_free_for(id).map_err(Halt::Stopped)?;
    let (from, now) = (source.id(), ledger.now());
    let copy = if id.class() == Class::Instance || (&from.group, &from.kind) == (&id.group, &id.kind) {
        source.record.renamed(id)
    } else {
        let translated = ledger.translate(&manifest, source.record.encode()).await?;
        Movable::open(&translated).map_err(|why| Halt::Stopped(Stop::invalid_record(why)))?
    };
    for (old, new) in source.record.children().zip(copy.children()) {
        pair(ledger, old, new).await?;
    }
    let (copy, tombstone) =
        (copy.arriving(from, &own.record, own.last_serial(), now), source.record.tombstone(id, now));
    ledger.swap(&copy).await?;
    ledger.swap(&tombstone).await?;
    finish(ledger, copy, &tombstone).await.map(|()| Some(from.clone()))
}

async fn named_source<L: Ledger>(
    ledger: &mut L,
    own: &Party,
    named: &ObjectRef,
) -> Result<Option<Party>, Halt<L::Error>> {
    let source = ledger.look_up(named).await?;
    let is_open = named.namespace == own.id().namespace
        || !ledger.needs_consent()
        || source.manifest.as_ref().is_some_and(|it| it.moves_to() == Some(&own.id().namespace));
    own.choose(source, is_open).map_err(Halt::Stopped)
}

/// A revert of a move deletes the heir and brings the old name back, which must not end in a new object.
async fn leaving_heir<L: Ledger>(ledger: &mut L, own: &Party, heirs: &[ObjectRef]) -> Result<Option<Party>, L::Error> {
    let id = own.id();
    let near = own.record.went_to().into_iter().chain(heirs).filter(|heir| heir.namespace == id.namespace);
    for heir in near.filter(|_| own.is_vacant()) {
        let heir = ledger.look_up(heir).await?;
        if heir.record.came_from() != Some(id) || heir.record.went_to().is_some() {
            continue;
        }
        if heir.is_leaving && heir.record.is_owner() {
            return Ok(Some(heir));
        }
        if own.record.went_to().is_none() && heir.asks_for().as_ref() == Some(id) {
            ledger.swap(&own.record.tombstone(heir.id(), ledger.now())).await?;
            break;
        }
    }
    Ok(None)
}

/// A child and its heir, unless something is in the way of that move.
async fn pair<L: Ledger>(ledger: &mut L, old: &ObjectRef, new: &ObjectRef) -> Result<[Party; 2], Halt<L::Error>> {
    let [old, new] = [ledger.look_up(old).await?, ledger.look_up(new).await?];
    old.check_at_rest_for(new.id()).map_err(Halt::Stopped)?;
    if new.is_unreadable || (new.record.is_owner() && old.record.went_to() != Some(new.id()) && old.record.is_owner()) {
        return Err(Halt::Stopped(new.holding_up(new.id(), "has a record of its own")));
    }
    Ok([old, new])
}

/// Once the move is decided: moves each child in the same three writes, and lifts the mark.
async fn finish<L: Ledger>(ledger: &mut L, copy: Movable, tombstone: &Movable) -> Result<(), Halt<L::Error>> {
    for (old, new) in tombstone.children().zip(copy.children()) {
        let ([source, heir], now) = (pair(ledger, old, new).await?, ledger.now());
        let mut record = heir.record.clone();
        if source.record.is_owner() {
            let renamed = source.record.renamed(new).following(tombstone, &copy);
            record = renamed.arriving(old, &heir.record, heir.last_serial(), now);
            ledger.swap(&record).await?;
        } else if record.went_to().is_some() {
            // It never had an object, so the tombstone from an earlier move must not keep it from making one.
            ledger.swap(&record.reopened(now)).await?;
        }
        // Also for one with no record, which might otherwise still make an object.
        if source.record.went_to().is_none() {
            ledger.swap(&source.record.tombstone(new, now)).await?;
        }
        if record.arriving_from().is_some() {
            ledger.swap(&record.arrived()).await?;
        }
    }
    Ok(ledger.swap(&copy.arrived()).await?)
}

/// Why a deletion has to wait, and the resource that it waits for. `takers` name it in their `movedFrom`.
pub async fn awaited_heir<L: Ledger>(
    ledger: &mut L,
    own: &Party,
    takers: &[ObjectRef],
) -> Result<Option<(Stop, Option<ObjectRef>)>, L::Error> {
    let (id, waiting) = (own.id(), |message| Stop::new(Reason::WaitingForSuccessor, message));
    if let Some(heir) = own.record.went_to() {
        let is_arriving = ledger.look_up(heir).await?.record.arriving_from() == Some(id);
        let message = format!("The deletion waits until the move to {} is finished.", heir.seen_from(id));
        return Ok(is_arriving.then(|| (waiting(message), Some(heir.clone()))));
    }
    if !own.record.is_owner() {
        return Ok(None);
    }
    if let Some(namespace) = own.manifest.as_ref().and_then(|it| it.moves_to()) {
        let message = format!(
            "The deletion waits for a move to the namespace {namespace}. To go on without one, remove {MOVE_TO_ANNOTATION}."
        );
        return Ok(Some((waiting(message), None)));
    }
    // Without its consent, another namespace holds nothing up.
    for other in takers.iter().chain(own.record.came_from()).filter(|other| other.namespace == id.namespace) {
        if ledger.look_up(other).await?.wants(own) {
            let message =
                format!("The deletion waits for {other} to take the record over. If it should not, mend or delete it.");
            return Ok(Some((waiting(message), Some(other.clone()))));
        }
    }
    Ok(None)
}
