//! The forms that two records pass through when one resource takes over from another.
//!
//! No store changes two records at once. So the heir first gets a copy that is *arriving*, with which nothing may be
//! done. Replacing the source by a *tombstone* then decides the move, and the copy loses its mark.

use bytes::Bytes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{OperationState, Record};
use crate::{
    engine::{Next, Stop},
    graph::Links,
    manifest::{Class, Lifecycle, Manifest, ObjectRef},
    module::inventory::{Child, Inventory},
    statefile::address::Address,
    status::{Reason, audit::AuditEntry},
};

/// Part of the record's format.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Moves {
    /// The resource that it took over from.
    from: Option<ObjectRef>,
    /// The resource that took over from it. An arriving copy keeps that of the tombstone in whose place it is.
    to: Option<ObjectRef>,
    is_arriving: bool,
}

impl Moves {
    pub fn is_none(&self) -> bool {
        *self == Self::default()
    }
}

impl Record {
    pub fn is_arriving(&self) -> bool {
        self.moves.is_arriving
    }

    /// Present in a tombstone.
    pub fn went_to(&self) -> Option<&ObjectRef> {
        self.moves.to.as_ref().filter(|_| !self.is_arriving())
    }

    fn children(&self) -> &[Child] {
        self.inventory.as_ref().map_or(&[], |inventory| &inventory.children)
    }

    fn is_owner(&self) -> bool {
        let has_any = self.has_objects() || self.intent().is_some() || self.is_replacing();
        (has_any || !self.children().is_empty()) && self.moves.to.is_none() && !self.is_arriving()
    }

    /// As the record of another resource of its kind.
    pub fn renamed(&self, heir: &ObjectRef) -> Self {
        let mut record = Self { object: heir.clone(), uid: None, ..self.clone() };
        record.succeed(self);
        record.call_off_eviction();
        // No worker is on it, so nobody has the result.
        if matches!(record.operation, OperationState::Announced(_)) {
            record.lose_result(None);
        }
        record
    }

    /// What keeps a pass from going on with this record. Drivers carry moves out, since the engine sees only one.
    pub fn hindrance(&self, manifest: &Manifest, is_deleting: bool) -> Option<Stop> {
        match (self.went_to(), manifest.moved_from()) {
            _ if self.is_arriving() => Some(Stop::waiting("A move to this object is not finished.").then(Next::Retry)),
            _ if is_deleting => None,
            (Some(heir), _) => {
                let heir = heir.seen_from(&self.object);
                Some(Stop::new(Reason::Moved, format!("It has moved to {heir}. Deleting it touches nothing.")))
            }
            (None, Some(source)) if !self.is_owner() && self.moves.from.is_none() => {
                Some(Stop::waiting(format!("Waiting for the record of {}.", source.seen_from(&self.object))))
            }
            _ => None,
        }
    }
}

/// A record, as far as a move is concerned.
#[derive(Clone)]
pub struct Movable(pub(super) Record);

impl Movable {
    pub fn open(bytes: &[u8]) -> Result<Self, String> {
        Record::decode(bytes).map(Self)
    }

    /// For a resource that has no record.
    pub fn blank(id: &ObjectRef) -> Self {
        let inventory = (id.class() == Class::Instance).then(Inventory::default);
        Self(Record { inventory, ..Record::new(id.clone()) })
    }

    pub fn encode(&self) -> Bytes {
        self.0.encode()
    }

    pub fn id(&self) -> &ObjectRef {
        &self.0.object
    }

    pub fn links(&self) -> Links {
        self.0.links()
    }

    pub fn claim(&self) -> Option<String> {
        self.0.claim()
    }

    /// Zero if it was never stored.
    pub fn serial(&self) -> u64 {
        self.0.serial
    }

    /// Whether it has a remote object or children, or may have.
    pub fn is_owner(&self) -> bool {
        self.0.is_owner()
    }

    pub fn came_from(&self) -> Option<&ObjectRef> {
        self.0.moves.from.as_ref()
    }

    pub fn arriving_from(&self) -> Option<&ObjectRef> {
        self.came_from().filter(|_| self.0.is_arriving())
    }

    pub fn went_to(&self) -> Option<&ObjectRef> {
        self.0.went_to()
    }

    pub fn is_heir_of(&self, resource: &ObjectRef) -> bool {
        self.0.is_heir_of(resource)
    }

    /// The resources from which it came by one move or several, the latest first.
    pub fn origins(&self) -> impl Iterator<Item = &ObjectRef> {
        self.0.predecessors.iter().rev().filter(|_| self.came_from().is_some() && self.is_owner())
    }

    /// Whether one was made from the other, and is not just a later record of the same name.
    pub fn is_akin(&self, other: &Self) -> bool {
        self.0.key == other.0.key
    }

    pub fn children(&self) -> impl Iterator<Item = &ObjectRef> {
        self.0.children().iter().map(|child| &child.object)
    }

    /// As of its last pass.
    pub fn lifecycle(&self) -> &Lifecycle {
        &self.0.lifecycle
    }

    /// Whether deleting its objects may lose what no provider can tell again, such as a generated password.
    pub fn is_irreplaceable(&self) -> bool {
        self.0.inventory.is_some() || self.0.objects().any(|object| !object.secret_paths.is_empty())
    }

    /// As the record of another resource of its kind, or of any other instance. Children get that instance's names, in
    /// the same order.
    pub fn renamed(&self, heir: &ObjectRef) -> Self {
        let mut record = self.0.renamed(heir);
        if let Some(inventory) = &mut record.inventory {
            inventory.grants.clear();
            for child in &mut inventory.children {
                let name = child.address.parse::<Address>().map(|it| it.child_name(&heir.kind, &heir.name, 0));
                child.object.name = name.unwrap_or_else(|_| child.object.name.clone());
                (child.object.namespace, child.secret) = (heir.namespace.clone(), None);
            }
        }
        let renamed = Self(record);
        renamed.clone().following(self, &renamed)
    }

    /// With the children of `new` wherever it read those of `old`.
    pub fn following(mut self, old: &Self, new: &Self) -> Self {
        let of_inventory = self.0.inventory.iter_mut().flat_map(|inventory| &mut inventory.reads);
        for read in self.0.reads.iter_mut().chain(of_inventory) {
            if let Some((_, heir)) = old.children().zip(new.children()).find(|(child, _)| *child == read) {
                read.clone_from(heir);
            }
        }
        self
    }

    /// The copy that takes the place of `replaced`. `last_seen` is the serial in the heir's status.
    pub fn arriving(mut self, from: &ObjectRef, replaced: &Self, last_seen: Option<u64>, now: Timestamp) -> Self {
        self.0.moves = Moves { from: Some(from.clone()), to: replaced.0.moves.to.clone(), is_arriving: true };
        self.0.note_done(AuditEntry::of_move(now, from.seen_from(self.id())));
        // The children that an instance was left with when it moved away are still its to remove.
        let is_left = |child: &&Child| self.children().all(|own| *own != child.object);
        let left = Vec::from_iter(replaced.0.children().iter().filter(is_left).cloned());
        self.0.inventory.iter_mut().for_each(|inventory| inventory.children.extend(left.clone()));
        self.0.advance_serial(0, last_seen.max(Some(replaced.serial())), now);
        self
    }

    pub fn arrived(mut self) -> Self {
        (self.0.moves.to, self.0.moves.is_arriving) = (None, false);
        self.0.serial += 1;
        self
    }

    /// What is left of an arriving copy whose move was never decided.
    pub fn withdrawn(&self, now: Timestamp) -> Self {
        self.emptied(Moves { to: self.0.moves.to.clone(), ..Moves::default() }, now)
    }

    /// A tombstone as an empty record.
    pub fn reopened(&self, now: Timestamp) -> Self {
        self.emptied(Moves::default(), now)
    }

    pub fn tombstone(&self, heir: &ObjectRef, now: Timestamp) -> Self {
        self.emptied(Moves { from: self.0.moves.from.clone(), to: Some(heir.clone()), is_arriving: false }, now)
    }

    fn emptied(&self, moves: Moves, now: Timestamp) -> Self {
        let Record { object, type_name, key, uid, serial, provider_config, lifecycle, inventory, .. } = self.0.clone();
        let inventory = inventory.map(|Inventory { children, .. }| {
            let spared = |child| Child { is_superseded: true, is_protected: false, ..child };
            Inventory {
                children: children.into_iter().filter(|_| moves.to.is_some()).map(spared).collect(),
                ..Inventory::default()
            }
        });
        let mut record =
            Record { type_name, key, uid, provider_config, lifecycle, inventory, moves, ..Record::new(object) };
        record.advance_serial(serial, None, now);
        Self(record)
    }

    /// Under another address of Terraform files.
    pub fn readdressed(mut self, address: &Address) -> Self {
        self.0.terraform.address = address.to_string();
        self
    }
}
