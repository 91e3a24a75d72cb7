//! One side of a move, and the rules for who may take over from whom.

use std::sync::Arc;

use crate::{
    engine::{Movable, Next, Stop},
    manifest::{MOVE_TO_ANNOTATION, Manifest, ObjectRef, PREVENT_DESTROY_ANNOTATION, moved_from::FIELD},
    status::{Problem, ProblemReason, Reason},
};

pub struct Party {
    pub manifest: Option<Arc<Manifest>>,
    /// Blank if it has none, or that cannot be read.
    pub record: Movable,
    pub is_unreadable: bool,
    /// A worker is carrying out a change.
    pub is_busy: bool,
    /// It is being deleted, or its manifest is gone for good.
    pub is_leaving: bool,
    pub is_child: bool,
}

impl Party {
    /// `stored` is an error for a record that could not be read.
    pub fn new<E>(id: &ObjectRef, manifest: Option<Arc<Manifest>>, stored: Result<Option<&[u8]>, E>) -> Self {
        let opened = stored.map_err(drop).and_then(|it| it.map(Movable::open).transpose().map_err(drop));
        let opened = opened.ok().filter(|record| record.as_ref().is_none_or(|it| it.id() == id));
        Self {
            is_leaving: manifest.as_ref().is_none_or(|it| it.is_deleting()),
            is_unreadable: opened.is_none(),
            record: opened.flatten().unwrap_or_else(|| Movable::blank(id)),
            is_child: manifest.as_ref().is_some_and(|it| it.is_child()),
            manifest,
            is_busy: false,
        }
    }

    pub fn id(&self) -> &ObjectRef {
        self.record.id()
    }

    pub fn is_paused(&self) -> bool {
        self.manifest.as_ref().is_some_and(|it| it.is_paused())
    }

    pub(super) fn last_serial(&self) -> Option<u64> {
        self.manifest.as_ref()?.status().record_serial
    }

    /// Its `movedFrom`, unless it has passed on what it got from there. Two that name each other would never rest.
    pub(super) fn asks_for(&self) -> Option<ObjectRef> {
        let is_spent = |named: &ObjectRef| self.record.went_to().is_some() && self.record.came_from() == Some(named);
        self.manifest.as_ref()?.moved_from().filter(|named| !is_spent(named))
    }

    /// Whether its `movedFrom` still names one of the resources that its record came from.
    pub(super) fn names_an_origin(&self) -> bool {
        self.asks_for().is_some_and(|named| self.record.is_heir_of(&named))
    }

    pub(super) fn spares_remote(&self) -> bool {
        self.manifest.as_ref().map_or(self.record.lifecycle(), |it| &it.spec.lifecycle).spares_remote()
    }

    pub(super) fn written_secret(&self) -> Option<ObjectRef> {
        self.manifest.as_ref()?.secret_to_write()
    }

    /// Whether it certainly has nothing of its own. A record that is lost or unreadable may have had something.
    pub(super) fn is_vacant(&self) -> bool {
        let is_lost =
            self.record.serial() == 0 && self.manifest.as_ref().is_some_and(|it| it.status().implies_record());
        !self.record.is_owner() && !self.is_unreadable && !is_lost
    }

    /// Whether [`super::arrive`] may have anything to do.
    pub fn may_receive(&self, has_heirs: bool) -> bool {
        let is_unmet = |named: ObjectRef| !(self.record.is_owner() && self.record.is_heir_of(&named));
        self.record.arriving_from().is_some()
            || self.asks_for().is_some_and(is_unmet)
            || (self.is_vacant() && (has_heirs || self.record.went_to().is_some()))
    }

    /// Whether it asks for the other's record, or would take it back.
    pub(super) fn wants(&self, other: &Self) -> bool {
        let is_unmet = !(self.record.is_owner() && self.record.is_heir_of(other.id()));
        let asks = is_unmet && self.asks_for().as_ref() == Some(other.id());
        !self.is_leaving && (asks || (self.is_vacant() && other.record.origins().any(|it| it == self.id())))
    }

    /// Whether another namespace may have its record.
    pub(super) fn consents_to(&self, heir: &ObjectRef) -> bool {
        self.manifest.as_ref().is_some_and(|it| it.moves_to() == Some(&heir.namespace))
    }

    /// A move must not be a way around an admission policy that guards these.
    pub(super) fn check_guards_kept_by(&self, heir: &Manifest) -> Result<(), Stop> {
        let Some(own) = &self.manifest else { return Ok(()) };
        let asks = |it: &Manifest, field: &str| it.raw_spec()["lifecycle"][field] == "Approve";
        let lost = ["mode", "recreate"].into_iter().find(|field| asks(own, field) && !asks(heir, field));
        let guard = match lost {
            Some(field) => format!("lifecycle.{field}: Approve"),
            None if own.prevents_destroy() && !heir.prevents_destroy() => PREVENT_DESTROY_ANNOTATION.to_owned(),
            None => return Ok(()),
        };
        Err(self.holding_up(&heir.id, &format!("has {guard}. Give this object the same, until it has moved")))
    }

    /// What to make of the source that it names. Unless that `is_open` to it, the answer tells nothing of the source.
    pub(super) fn choose(&self, source: Self, is_open: bool) -> Result<Option<Self>, Stop> {
        let (id, title) = (self.id(), source.id().seen_from(self.id()));
        if !self.is_vacant() {
            let complaint = format!("{title} and this object each have remote objects of their own");
            let hint = "Remove movedFrom to keep both. Otherwise delete this object, and create it again.";
            let clashes = is_open && self.record.is_owner() && source.record.is_owner() && self.wants(&source);
            let problem = Problem::at(ProblemReason::Conflict, FIELD, complaint).hint(hint);
            return if clashes { Err(Stop::problem(Reason::Conflict, problem)) } else { Ok(None) };
        }
        if !is_open {
            let annotation = format!("{MOVE_TO_ANNOTATION}: {}", id.namespace);
            return Err(Stop::waiting(format!("Waiting for {title} to have the annotation {annotation}.")));
        }
        match source.record.went_to() {
            _ if source.is_unreadable || source.record.is_owner() => Ok(Some(source)),
            Some(heir) => Err(source.holding_up(id, &format!("has moved to {}", heir.seen_from(id)))),
            None => Err(Stop::waiting(format!(
                "Waiting for {title}, which has no record. Mend {FIELD}, or remove it to make a new object."
            ))),
        }
    }

    pub(super) fn holding_up(&self, heir: &ObjectRef, why: &str) -> Stop {
        Stop::waiting(format!("The move waits for {}, which {why}.", self.id().seen_from(heir))).then(Next::Retry)
    }

    pub(super) fn check_at_rest_for(&self, heir: &ObjectRef) -> Result<(), Stop> {
        let why = if self.is_unreadable {
            "has an unreadable record"
        } else if self.is_busy {
            "is being changed"
        } else if self.record.is_owner() && self.last_serial() > Some(self.record.serial()) {
            "has a record that is older than its status"
        } else {
            return Ok(());
        };
        Err(self.holding_up(heir, why))
    }

    pub(super) fn check_free_for(&self, heir: &ObjectRef) -> Result<(), Stop> {
        if self.is_child {
            let complaint = format!("{} is a child of an instance, and moves only with that", self.id());
            return Err(Stop::invalid_spec(ProblemReason::NotAllowed, FIELD, complaint));
        }
        if self.is_paused() { Err(self.holding_up(heir, "is paused")) } else { self.check_at_rest_for(heir) }
    }
}
