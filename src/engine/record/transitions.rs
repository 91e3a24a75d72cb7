//! Every way in which a record changes.
//!
//! ```text
//! operation:    Idle ─announce─▶ Announced ─withdraw, conclude─▶ Idle
//!                                    └─lose_result (a create)─▶ CreateLost ─adopt, give_up_lost_create, announce─▶ …
//!
//! replacement:  None ─begin_eviction─▶ Evicting ─old_object_deleted─▶ OldDeleted ─applied, adopt─▶ None
//!                 └─evicted─▶ Evicted ─applied─▶ None
//! ```

use jiff::Timestamp;
use serde_json::value::RawValue;

use super::{
    ConvergenceAttempts, Eviction, ImportCheck, InputChanges, Intent, OperationState, Record, RemoteObject,
    ReplacementState, export::InTerraform,
};
use crate::{
    claim::Claims,
    manifest::{ConfigRef, Lifecycle, ObjectRef},
    plan::{changes::AppliedConfig, ownership::Inherited},
    schema::Block,
    status::Action,
    system::random_bytes,
    value::Path,
};

const MAX_PREDECESSORS: usize = 8;
const MAX_REMOTE_CHANGES: usize = 200;

/// Another resource's record, and the object that it hands over as that is now.
pub struct Predecessor<'a> {
    pub record: &'a Record,
    pub object: RemoteObject,
}

/// Opening and closing.
impl Record {
    pub fn ensure_key(&mut self) {
        if self.key.is_empty() {
            self.key = hex::encode(random_bytes::<16>());
        }
    }

    /// Another uid means that the resource was restored too, so it has no status that could tell the record's age.
    pub fn bind_to(&mut self, uid: &str) {
        if self.uid.replace(uid.to_owned()).is_some_and(|earlier| earlier != uid) {
            self.distrust();
        }
    }

    /// A person has chosen to go on with it, although there was a record with the serial `newest`.
    pub fn accept_as_restored(&mut self, newest: u64) {
        self.distrust();
        self.restored = Some(newest);
    }

    /// Whatever was applied since the backup would look like an edit, and the object may have been replaced.
    fn distrust(&mut self) {
        for object in self.current.iter_mut().chain(&mut self.deposed) {
            (object.adopted, object.location_digest) = (true, String::new());
        }
        self.deposed.iter_mut().for_each(|old| old.reverted = true);
        self.call_off_eviction();
        self.void_attempts();
    }

    /// Keeps what a deletion needs if the manifest is gone or broken by then.
    pub fn remember_spec(&mut self, lifecycle: &Lifecycle, address: Option<&str>) {
        self.lifecycle = lifecycle.clone();
        if let Some(address) = address {
            address.clone_into(&mut self.terraform.address);
        }
    }

    pub fn set_type(&mut self, type_name: &str) {
        type_name.clone_into(&mut self.type_name);
    }

    /// What is kept only for an export.
    pub fn terraform_mut(&mut self) -> &mut InTerraform {
        &mut self.terraform
    }

    /// Drops what only a change under way, or an object, has a use for.
    pub fn tidy(&mut self) {
        self.tidy_history();
        if self.intent().is_none() && self.replacement == ReplacementState::None {
            self.reserved = None;
        }
        if self.intent().is_none() && !self.has_objects() {
            self.reads.clear();
        }
        self.granted_reads.retain(|source| self.reads.contains(source));
        if self.present().is_none_or(|object| object.claims.id.is_none()) {
            self.config_claim = None;
        }
    }

    /// An operation's record is copied before the intent raises the serial, so its result may come with an older one.
    pub fn keep_serial(&mut self, stored: u64) {
        self.serial = self.serial.max(stored);
    }

    /// A first record starts at the time, which is past the serials of this object's earlier records.
    pub fn advance_serial(&mut self, stored: u64, last_seen: Option<u64>, now: Timestamp) {
        let start = if stored == 0 { now.as_millisecond().unsigned_abs() } else { 0 };
        self.keep_serial(start.max(stored.max(last_seen.unwrap_or_default()) + 1));
    }
}

/// Reading, and coming by an object without making it.
impl Record {
    /// `changed` is where the read differs from the state before it.
    pub fn refreshed(&mut self, object: RemoteObject, changed: impl FnOnce() -> Vec<Path>) {
        let was_missing = self.current.as_ref().is_some_and(|earlier| earlier.missing);
        let is_found = !self.current.insert(object).missing;
        // Nothing had its name before the create whose result was lost, so this is what that made.
        if is_found && was_missing {
            self.operation = OperationState::Idle;
        }
        // The first read after an apply only tidies what the apply returned, so it shows no remote change.
        if is_found && self.attempts.is_none() {
            for path in changed() {
                if !self.remote_changes.contains(&path) && self.remote_changes.len() < MAX_REMOTE_CHANGES {
                    self.remote_changes.push(path);
                }
            }
        }
    }

    /// A pass towards the spec has found the object through this provider config.
    pub fn found_through(&mut self, config: &ConfigRef, is_observer: bool) {
        (self.provider_config, self.deletion_tried) = (config.clone(), false);
        self.current.iter_mut().for_each(|object| object.observed = is_observer);
    }

    pub fn set_claims(&mut self, claims: Claims) {
        self.current.iter_mut().for_each(|object| object.claims = claims.clone());
    }

    /// The current object becomes an old one. The new one has no claims until they are known to be free.
    pub fn adopt(&mut self, object: RemoteObject) {
        if self.present().is_some() {
            self.depose();
        }
        (self.operation, self.replacement) = Default::default();
        self.turn_to(object);
    }

    /// For an observer, which owns nothing that it would have to keep.
    pub fn turn_to(&mut self, object: RemoteObject) {
        self.current = Some(RemoteObject { adopted: true, claims: Claims::default(), ..object });
    }

    /// Takes over the object of a renamed resource. Its own becomes an old one, unless that is to be abandoned.
    pub fn inherit(&mut self, Predecessor { record, mut object }: Predecessor, config: &ConfigRef, keeps_own: bool) {
        if self.present().is_some() && keeps_own {
            self.depose();
        }
        self.begin_with(object.asked.take().unwrap_or_else(|| record.last_applied.clone()));
        self.current = Some(RemoteObject { adopted: true, reverted: false, ..object });
        self.provider_config = config.clone();
        self.add_reads(&record.reads);
        self.succeed(record);
    }

    /// Its serial passes the predecessor's, for [`Self::cmp_recency`].
    pub fn succeed(&mut self, predecessor: &Self) {
        self.keep_serial(predecessor.serial + 1);
        self.add_granted_reads(&predecessor.granted_reads);
        self.inherit_history(predecessor);
        self.predecessors = [&predecessor.predecessors[..], std::slice::from_ref(&predecessor.object)].concat();
        self.predecessors.retain(|name| *name != self.object);
        self.predecessors.drain(..self.predecessors.len().saturating_sub(MAX_PREDECESSORS));
    }

    /// For the instance of a state file. Its current object comes with what the files ask of it.
    pub fn take_over(
        &mut self,
        current: Option<(RemoteObject, AppliedConfig)>,
        deposed: Vec<RemoteObject>,
        config: &ConfigRef,
    ) {
        let (current, applied) = current.unzip();
        (self.current, self.last_applied, self.deposed) = (current, applied.unwrap_or_default(), deposed);
        self.provider_config = config.clone();
        self.ensure_key();
    }

    /// Takes the place of a record of another type. `objects` are its [`Self::objects`] in this type, whose fields
    /// `block` has.
    pub fn move_from(&mut self, source: &Self, mut objects: Vec<RemoteObject>, block: &Block, config: &ConfigRef) {
        self.current = source.current.is_some().then(|| objects.remove(0));
        (self.deposed, self.provider_config) = (objects, config.clone());
        // With the key go the digests that the objects carry, and with the counts the approvals that are spent.
        (self.key, self.approved_attempts, self.restored) =
            (source.key.clone(), source.approved_attempts, source.restored);
        self.last_applied = source.last_applied.clone();
        if let Some(fields) = self.last_applied.config.as_object_mut() {
            fields.retain(|key, _| block.by_key(key).is_some());
        }
        self.add_reads(&source.reads);
        self.succeed(source);
    }

    /// The object is another record's, or an observer's spec has left it.
    pub fn forget_current(&mut self) {
        self.current = None;
    }

    pub fn note_import(&mut self, check: ImportCheck) {
        self.import = Some(check);
    }

    pub fn note_validated(&mut self, digest: Option<String>) {
        self.validated = digest;
    }

    /// Notes the default tags of the object as it was last read. Returns what the next apply should remember of them.
    pub fn note_default_tags(&mut self, block: &Block) -> Inherited {
        let inherited = &mut self.last_applied.inherited;
        self.current.as_ref().map(|object| inherited.note_tags(block, &object.view)).unwrap_or_default()
    }

    /// A read through other default tags moves a tag from one field to another, which is no remote change.
    pub fn forget_seeming_changes(&mut self, block: &Block) {
        let all = self.remote_changes.clone();
        self.remote_changes.retain(|path| !self.last_applied.inherited.only_seems_changed(block, path, &all));
    }

    /// Adds to `wanted.moved` what earlier passes found for the same config and `is_read` still, and keeps the whole.
    pub fn recall_input_changes(&mut self, wanted: &mut AppliedConfig, is_read: impl Fn(&Path) -> bool) {
        let config = self.digest(&wanted.config);
        let earlier = self.input_changes.take().filter(|earlier| earlier.config == config);
        for path in earlier.into_iter().flat_map(|earlier| earlier.paths) {
            wanted.moved.extend((is_read(&path) && !wanted.moved.contains(&path)).then_some(path));
        }
        if self.last_applied.config != wanted.config && !wanted.moved.is_empty() {
            self.input_changes = Some(InputChanges { config, paths: wanted.moved.clone() });
        }
    }

    pub fn add_reads(&mut self, reads: &[ObjectRef]) {
        self.reads.extend_from_slice(reads);
        self.reads.sort();
        self.reads.dedup();
    }

    /// [`Self::tidy`] keeps those that have become reads.
    pub fn add_granted_reads(&mut self, sources: &[ObjectRef]) {
        self.granted_reads.extend_from_slice(sources);
        self.granted_reads.sort();
        self.granted_reads.dedup();
    }

    /// For when the current object is made from `reads` alone. An old object still holds on to its own sources.
    pub fn settle_reads(&mut self, reads: &[ObjectRef]) {
        if self.deposed.is_empty() {
            self.reads.clear();
        }
        self.add_reads(reads);
    }

    /// A plan for `wanted` has been made. Earlier applies count against it only if they were for the same config.
    pub fn planned(&mut self, wanted: &AppliedConfig, action: Action) {
        let config = self.digest(&wanted.config);
        self.attempts.take_if(|attempts| action == Action::None || attempts.config != config);
    }

    /// The object matches the spec. `state` is its state with the defaults that a plan has filled in.
    pub fn settle(&mut self, applied: Option<AppliedConfig>, claim: Option<String>, state: Option<Box<RawValue>>) {
        (self.config_claim, self.input_changes) = (claim, None);
        if let Some(applied) = applied {
            self.last_applied = applied;
        }
        if let Some(object) = &mut self.current {
            object.failed_update = None;
            if let Some(state) = state {
                object.state = state;
            }
        }
    }

    /// Starts afresh with an object that was last given this config.
    fn begin_with(&mut self, applied: AppliedConfig) {
        (self.last_applied, self.remote_changes) = (applied, Vec::new());
        (self.replacement, self.attempts) = (ReplacementState::None, None);
    }
}

/// Operations and approvals.
impl Record {
    /// Makes every plan id new.
    pub fn spend_approval(&mut self) {
        self.approved_attempts += 1;
    }

    pub fn reserve(&mut self, name: Option<String>) {
        self.reserved = name;
    }

    pub fn try_deletion(&mut self) {
        self.deletion_tried = true;
    }

    /// `reads` are the sources of the spec.
    pub fn announce(&mut self, mut intent: Intent, config: &ConfigRef, reads: &[ObjectRef]) {
        self.ensure_key();
        self.provider_config = config.clone();
        if intent.approved {
            self.spend_approval();
        }
        // What was said of a lost create stands. Were that withdrawn too, a first record would be empty and be removed,
        // while the status still spoke of it.
        intent.approved &= !self.create_is_lost();
        if intent.action != Action::Delete {
            self.add_reads(reads);
        }
        self.operation = OperationState::Announced(intent);
    }

    /// The operation certainly changed nothing, so the approval that it used is good again.
    pub fn withdraw(&mut self) {
        if self.intent().is_some_and(|intent| intent.approved) {
            self.approved_attempts = self.approved_attempts.saturating_sub(1);
        }
        self.drop_pending();
        self.conclude();
    }

    /// What the operation returned is in the record.
    pub fn conclude(&mut self) {
        self.operation = OperationState::Idle;
    }

    /// The operation may have happened. The next read shows what became of a delete, and of an update's readable fields.
    pub fn lose_result(&mut self, failure: Option<String>) {
        self.doubt_update();
        self.operation = match self.intent().cloned() {
            Some(intent) if intent.action == Action::Create => OperationState::CreateLost { intent, failure },
            _ => OperationState::Idle,
        };
    }

    /// A person has said that the lost create made nothing.
    pub fn give_up_lost_create(&mut self) {
        self.conclude();
        self.spend_approval();
    }

    /// Whatever is tried next is a new attempt, which may take a new approval.
    pub fn void_attempts(&mut self) {
        self.attempts = None;
        if self.is_replacing() {
            self.replacement = ReplacementState::OldDeleted;
        }
    }

    /// A create returned this object, whole or tainted. With `deposes`, the one before it is kept as an old one.
    /// Returns whether the record took it.
    pub fn created(&mut self, object: RemoteObject, deposes: bool) -> bool {
        let is_same = self.present().map(|previous| previous.is_same_object(&object));
        // A failed create that names the old object must not taint it.
        if is_same == Some(true) && object.tainted {
            return false;
        }
        if is_same == Some(false) && deposes {
            self.depose();
        }
        if object.tainted {
            self.replacement = ReplacementState::None;
        }
        self.current = Some(object);
        true
    }

    pub fn updated(&mut self, newer: RemoteObject, claims: Claims) {
        self.current = self.current().map(|it| RemoteObject { claims, failed_update: None, ..it.updated(newer) });
    }

    /// `reported` is the state that came with the error, which may say more than the plan did.
    pub fn update_failed(&mut self, newer: Option<RemoteObject>, reported: Option<Box<RawValue>>) {
        self.current = self.current().map(|it| newer.map_or_else(|| it.clone(), |newer| it.updated(newer)));
        self.doubt_update();
        if let (Some(failed), Some(state)) = (self.current.as_mut().and_then(|it| it.failed_update.as_mut()), reported)
        {
            failed.state = state;
        }
    }

    fn doubt_update(&mut self) {
        if let (Some(attempt), Some(object)) = (self.intent().and_then(|it| it.attempt.clone()), &mut self.current) {
            object.failed_update = Some(attempt);
        }
    }

    /// A deletion returned a state. `is_old` says that it was that of the last old object.
    pub fn deletion_failed(&mut self, newer: RemoteObject, is_old: bool) {
        if let Some(object) = if is_old { self.deposed.last_mut() } else { self.current.as_mut() } {
            *object = object.updated(newer);
        }
    }

    /// A create or an update has succeeded. `replaces` says that it was the create of a create-first replacement.
    pub fn applied(&mut self, applied: AppliedConfig, replaces: bool, time: i64) {
        let (config, applies) = (self.digest(&applied.config), self.applies().saturating_add(1));
        let attempts = ConvergenceAttempts { config, applies, time, replaced: replaces || self.is_replacing() };
        self.begin_with(applied);
        self.attempts = Some(attempts);
    }

    fn applies(&self) -> u32 {
        self.attempts.as_ref().map_or(0, |attempts| attempts.applies)
    }
}

/// Replacements.
impl Record {
    pub fn begin_eviction(&mut self, eviction: Eviction, is_approved: bool) {
        self.replacement = ReplacementState::Evicting(eviction);
        if is_approved {
            self.spend_approval();
        }
    }

    pub fn call_off_eviction(&mut self) {
        if self.eviction().is_some() {
            self.replacement = ReplacementState::None;
        }
    }

    /// The old object's deletion has failed. A reader that could not be planned may be why, so all are asked again.
    pub fn doubt_eviction(&mut self) {
        if self.eviction().is_some_and(|eviction| eviction.is_partial) {
            self.call_off_eviction();
        }
    }

    /// The attempt that this leaves on record is what lets the create for `wanted` go ahead with no second approval.
    pub fn old_object_deleted(&mut self, wanted: &AppliedConfig, time: i64) {
        let (config, applies) = (self.digest(&wanted.config), self.applies());
        (self.current, self.replacement) = (None, ReplacementState::OldDeleted);
        self.attempts = Some(ConvergenceAttempts { config, applies, time, replaced: true });
    }

    /// Its object has made way for a source's replacement.
    pub fn evicted(&mut self, spec: String) {
        (self.current, self.replacement, self.attempts) = (None, ReplacementState::Evicted { spec }, None);
    }

    /// Makes the current object an old one, to be deleted once its successor is whole.
    fn depose(&mut self) {
        let old = self.current.take().map(|old| RemoteObject { asked: Some(self.last_applied.clone()), ..old });
        self.deposed.extend(old);
    }

    /// Goes back to the old object `at`, which now reads as `old`. The newer one may have been in use meanwhile, so
    /// `needs_approval` says whether a person must agree to its deletion.
    pub fn reinstate(&mut self, at: usize, mut old: RemoteObject, needs_approval: bool) {
        self.deposed.remove(at);
        self.current.take_if(|newer| newer.missing);
        self.current.iter_mut().for_each(|newer| newer.reverted = needs_approval && !newer.tainted);
        self.depose();
        self.begin_with(old.asked.take().unwrap_or_else(|| self.last_applied.clone()));
        self.current = Some(RemoteObject { reverted: false, ..old });
    }

    /// Their deletion needs no further approval.
    pub fn release_old_objects(&mut self) {
        self.deposed.iter_mut().for_each(|old| old.reverted = false);
    }

    pub fn abandon_old_objects(&mut self) {
        self.deposed.clear();
    }

    /// The last old object is deleted, gone, or somebody's current one.
    pub fn drop_old_object(&mut self) {
        self.deposed.pop();
    }
}
