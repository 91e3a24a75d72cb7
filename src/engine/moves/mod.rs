//! `spec.movedFrom`: the order in which records are written, for every driver. Any write may be the last.

mod party;

use std::sync::Arc;

use bytes::Bytes;
use jiff::Timestamp;

pub use self::party::Party;
use crate::{
    engine::{Movable, Next, Outcome, RecordChange, Stop, rename_time_left},
    manifest::{Class, MOVE_TO_ANNOTATION, Manifest, ObjectRef, moved_from::FIELD},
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
    async fn translate(&mut self, heir: &Arc<Manifest>, source: Bytes) -> Result<Outcome, Halt<Self::Error>>;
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
    let named = match own.asks_for() {
        Some(named) => {
            let source = ledger.look_up(&named).await?;
            let is_open = is_open(ledger, &source, id);
            own.choose(source, is_open)
        }
        None => Ok(None),
    };
    // A revert may bring a name back together with the `movedFrom` of an earlier move.
    let source = match named {
        Ok(Some(source)) => Some(source),
        named => match leaving_heir(ledger, &own, heirs).await? {
            None => named.map_err(Halt::Stopped)?,
            heir => heir,
        },
    };
    let Some(source) = source else { return Ok(None) };
    source.check_free_for(id).map_err(Halt::Stopped)?;
    if ledger.needs_consent() {
        source.check_guards_kept_by(&manifest).map_err(Halt::Stopped)?;
    }
    let (from, now) = (source.id(), ledger.now());
    let copy = if id.class() == Class::Instance || (&from.group, &from.kind) == (&id.group, &id.kind) {
        source.record.renamed(id)
    } else {
        let outcome = ledger.translate(&manifest, source.record.encode()).await?;
        let RecordChange::Write(translated) = outcome.record else {
            return Err(Halt::Stopped(Stop::failed(Reason::PlanFailed, outcome.status.problems)));
        };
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

fn is_open(ledger: &impl Ledger, source: &Party, heir: &ObjectRef) -> bool {
    source.id().namespace == heir.namespace || !ledger.needs_consent() || source.consents_to(heir)
}

/// A revert of a move deletes the heir and brings the old name back, in either order. That must not end in a new object.
async fn leaving_heir<L: Ledger>(
    ledger: &mut L,
    own: &Party,
    heirs: &[ObjectRef],
) -> Result<Option<Party>, Halt<L::Error>> {
    let id = own.id();
    let is_new = rename_time_left(own.manifest.as_ref().and_then(|it| it.created_at()), ledger.now()).is_some();
    for heir in own.record.went_to().into_iter().chain(heirs).filter(|_| own.is_vacant()) {
        let heir = ledger.look_up(heir).await?;
        if heir.record.origins().all(|origin| origin != id) {
            continue;
        }
        let (is_offered, is_moved) = (heir.is_leaving && is_open(ledger, &heir, id), own.record.went_to().is_some());
        // It may be a new resource with an old name, whose first plan would replace what was to be left alone.
        let endangers_it = !is_moved && !heir.names_an_origin() && heir.spares_remote() && !own.spares_remote();
        let advice = match &heir.manifest {
            _ if is_offered && !endangers_it => return Ok(Some(heir)),
            _ if is_offered => {
                "That is to abandon its object. To take it back, set lifecycle.deletion: Abandon here too. To make a \
                 new object, remove this resource until that one is gone"
            }
            _ if is_moved => continue,
            None if heir.is_leaving => continue,
            None => "To take it back, give --prune. To make a new object, give the manifest of that one too",
            Some(_) if heir.names_an_origin() => {
                "It comes back when that one is deleted. To make a new object, remove that one's movedFrom"
            }
            // Of another namespace, no more is told than its own spec allows.
            Some(_) if heir.id().namespace != id.namespace => continue,
            Some(_) if own.written_secret().is_some_and(|secret| heir.written_secret() == Some(secret)) => {
                "It comes back when that one is deleted. To make a new object, write another Secret"
            }
            Some(_) if is_new => "It comes back if that one is deleted now. Otherwise a new object is made shortly",
            Some(_) => continue,
        };
        let message = format!("The record of this name has moved to {}. {advice}.", heir.id().seen_from(id));
        return Err(Halt::Stopped(Stop::waiting(message).awaiting([heir.id()]).then(Next::Retry)));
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

/// Why a deletion has to wait for another resource. `takers` are of its namespace, and have a `movedFrom`.
pub async fn awaited_heir<L: Ledger>(
    ledger: &mut L,
    own: &Party,
    takers: &[ObjectRef],
) -> Result<Option<Stop>, L::Error> {
    let id = own.id();
    let waiting = |why: String| Stop::new(Reason::WaitingForSuccessor, format!("The deletion waits {why}."));
    if let Some(heir) = own.record.went_to() {
        let is_arriving = ledger.look_up(heir).await?.record.arriving_from() == Some(id);
        let why = format!("until the move to {} is finished", heir.seen_from(id));
        return Ok(is_arriving.then(|| waiting(why).awaiting([heir])));
    }
    if !own.record.is_owner() {
        return Ok(None);
    }
    if let Some(namespace) = own.manifest.as_ref().and_then(|it| it.moves_to()) {
        let why = format!("for a move to the namespace {namespace}. To go on without one, remove {MOVE_TO_ANNOTATION}");
        return Ok(Some(waiting(why).awaiting(own.record.origins().filter(|it| it.namespace == *namespace))));
    }
    // Another namespace holds it up only for as long as its own spec says that it came from elsewhere.
    let origins = own.record.origins().filter(|it| it.namespace == id.namespace || own.names_an_origin());
    for other in takers.iter().chain(origins) {
        let party = ledger.look_up(other).await?;
        let why = if party.wants(own) && other.namespace == id.namespace {
            format!("for {other} to take the record over. If it should not, mend or delete it")
        } else if party.wants(own) {
            let annotation = format!("{MOVE_TO_ANNOTATION}: {}", other.namespace);
            format!(
                "for {}, from which it came. To give the record back, set {annotation}. To delete, remove {FIELD}",
                other.seen_from(id)
            )
        } else if is_stranded(ledger, &party, id).await? {
            format!("for {other}, whose {FIELD} gives it no record and may mean this one. Mend or delete it")
        } else {
            continue;
        };
        return Ok(Some(waiting(why).awaiting([other])));
    }
    Ok(None)
}

/// Whether it waits for a record that it cannot get, and could take that of `leaving` instead.
async fn is_stranded<L: Ledger>(ledger: &mut L, taker: &Party, leaving: &ObjectRef) -> Result<bool, L::Error> {
    let is_near = (&taker.id().namespace, taker.id().class()) == (&leaving.namespace, leaving.class());
    let waits = is_near && taker.is_vacant() && !taker.is_leaving && taker.record.went_to().is_none();
    match taker.asks_for() {
        Some(named) if waits => {
            let source = ledger.look_up(&named).await?;
            Ok(source.is_vacant() || !is_open(ledger, &source, taker.id()))
        }
        _ => Ok(waits && taker.manifest.as_ref().is_some_and(|it| it.has_moved_from())),
    }
}
