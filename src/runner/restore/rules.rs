//! What has become of each object since a backup, and whether its record may come back. No record is ever overwritten.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::Timestamp;

use super::{
    finding::{Action, Change, Finding},
    scene::Scene,
};
use crate::{
    engine::{Restorable, Sighting, telling_id},
    graph::first_of,
    manifest::{Class, Manifest, Mode, ObjectRef},
    plan::gate,
};

fn skipped(change: Change) -> Finding {
    Finding::new(change, Action::Skip)
}

fn force(id: &ObjectRef) -> String {
    format!("--force {}/{}", id.namespace, id.qualified())
}

/// It comes by its object with no record.
pub fn finds_itself(manifest: &Manifest) -> bool {
    manifest.spec.import.is_some() || manifest.spec.lifecycle.mode == Mode::Observe
}

struct Judge {
    scene: Scene,
    /// For a record of the backup that now has its heir's name: the name that it had.
    origins: BTreeMap<ObjectRef, ObjectRef>,
    /// For one that cannot be given that name: the heir.
    heirs: BTreeMap<ObjectRef, ObjectRef>,
    /// For one whose object a stored record has under another name: that name.
    holders: BTreeMap<ObjectRef, ObjectRef>,
    parents: BTreeMap<ObjectRef, ObjectRef>,
}

/// A resource about which there is nothing to say is left out.
pub fn judge(scene: Scene, now: Timestamp) -> BTreeMap<ObjectRef, Finding> {
    let (origins, heirs, holders, parents) = (BTreeMap::new(), BTreeMap::new(), scene.holders(), scene.parents());
    let mut judge = Judge { scene, origins, heirs, holders, parents };
    judge.follow_moves(now);
    judge.parents = judge.scene.parents();
    let Scene { saved, stored, live, written, .. } = &judge.scene;
    let all = BTreeSet::from_iter(saved.keys().chain(stored.keys()).chain(live.keys()).chain(written.keys()));
    let mut findings = BTreeMap::from_iter(all.into_iter().filter_map(|id| Some((id.clone(), judge.finding(id)?))));
    for (old, holder) in &judge.holders {
        if let Some(finding) = findings.get_mut(holder).filter(|it| it.change == Change::Created) {
            *finding = Finding::new(Change::Moved, Action::Keep).saying(format!("It was {}.", old.seen_from(holder)));
        }
    }
    suggest_renames(&mut findings, &judge);
    let changed =
        BTreeSet::from_iter(findings.iter().filter(|(_, it)| it.change != Change::None).map(|it| it.0.clone()));
    for (id, finding) in findings.iter_mut().filter(|(_, it)| matches!(it.action, Action::Restore | Action::Hold)) {
        let saved = &saved[id];
        let is_as_it_was = judge.is_current(id, saved) && finding.action == Action::Restore;
        // Readers must not be given the outputs of objects that have been replaced.
        let keeps_outputs = !judge.is_behind(id, saved) && saved.record.children().all(|it| !changed.contains(it));
        finding.record = Some(if is_as_it_was {
            saved.clone()
        } else {
            saved.distrusted(judge.scene.last_serial(id), keeps_outputs)
        });
    }
    findings
}

/// A rename whose `movedFrom` is gone looks like a deletion and a creation, and a password has no ID to tell by.
fn suggest_renames(findings: &mut BTreeMap<ObjectRef, Finding>, judge: &Judge) {
    let is_skipped = |id: &ObjectRef, it: &Finding| it.action == Action::Skip && !judge.parents.contains_key(id);
    let deleted = findings.iter().filter(|(id, it)| it.change == Change::Deleted && is_skipped(id, it));
    let deleted = Vec::from_iter(deleted.map(|(id, _)| id.clone()));
    for (id, finding) in findings.iter_mut().filter(|(id, it)| it.needs_person && is_skipped(id, it)) {
        let alike = deleted.iter().filter(|old| old.with_name(&id.name) == *id);
        let is_new = !judge.scene.saved.contains_key(id) && judge.scene.manifest(id).is_some_and(|it| !it.is_child());
        if let Some(old) = first_of(alike).filter(|_| is_new) {
            finding.message +=
                &format!("\nIf it is {old} renamed, name that in spec.movedFrom instead, and restore again.");
        }
    }
}

impl Judge {
    /// Whether its resource is known to have changed since.
    fn is_behind(&self, id: &ObjectRef, saved: &Restorable) -> bool {
        self.scene.last_serial(id) > Some(saved.record.serial())
    }

    /// Whether a status shows it to be the last record that its resource had.
    fn is_current(&self, id: &ObjectRef, saved: &Restorable) -> bool {
        self.scene.status(id).is_some_and(|it| it.record_serial == Some(saved.record.serial())) && !saved.is_pending()
    }

    /// Gives a record to the resource that took it over since, and has lost it too.
    fn follow_moves(&mut self, now: Timestamp) {
        let scene = &self.scene;
        let is_vacant = |id: &&ObjectRef| {
            !scene.stored.contains_key(id) && scene.saved.get(id).is_none_or(|it| !it.record.is_owner())
        };
        let takers =
            scene.written.keys().chain(scene.live.keys()).filter(is_vacant).filter_map(|id| scene.manifest(id));
        let takers = Vec::from_iter(takers.filter(|it| it.spec.lifecycle.mode != Mode::Observe && !it.is_child()));
        let mut moves = Vec::<(ObjectRef, ObjectRef)>::new();
        for (old, saved) in scene.saved.iter().filter(|(_, saved)| saved.record.is_owner()) {
            if scene.stored.contains_key(old) || self.holders.contains_key(old) || self.parents.contains_key(old) {
                continue;
            }
            let is_emptied = self.is_behind(old, saved) && scene.status(old).is_some_and(|status| status.id.is_none());
            let is_heir = |heir: &&&Arc<Manifest>| {
                let is_alike = heir.id.with_name(&old.name) == *old;
                let has_it =
                    is_alike && telling_id(saved.remote_id()).is_some_and(|id| scene.present_id(&heir.id) == Some(id));
                let has_left = scene.manifest(old).is_none() || (is_emptied && scene.was_made(&heir.id));
                // It had moved away and is still wanted, so it has taken the record back from the one that left.
                let takes_back = scene.saved.get(&heir.id).is_some_and(|it| it.record.went_to().is_some())
                    && saved.record.origins().any(|origin| *origin == heir.id);
                has_left
                    && (has_it || takes_back || heir.moved_from().as_ref() == Some(old))
                    && moves.iter().all(|it| it.1 != heir.id)
            };
            let heir = takers.iter().find(is_heir).map(|heir| (old.clone(), heir.id.clone()));
            moves.extend(heir);
        }
        for (old, heir) in moves {
            let scene = &self.scene;
            let is_same_kind = (&old.group, &old.kind) == (&heir.group, &heir.kind) || old.class() == Class::Instance;
            // Anybody can write a movedFrom that names another namespace.
            let has_consent = old.namespace == heir.namespace
                || scene.forced.contains(&old)
                || scene.manifest(&old).is_some_and(|it| it.moves_to() == Some(&heir.namespace));
            if is_same_kind && has_consent {
                self.bequeath(&old, &heir, now, |_, _, _| true);
            } else {
                self.heirs.insert(old, heir);
            }
        }
        // An earlier restore may have brought an instance back under its new name, and skipped one of its children.
        for (old, heir) in self.holders.clone().into_iter().filter(|(old, _)| old.class() == Class::Instance) {
            self.bequeath(&old, &heir, now, |judge, from, to| {
                let is_wanted = judge.scene.manifest(to).is_some() && !judge.scene.stored.contains_key(to);
                is_wanted && !judge.holders.contains_key(from)
            });
        }
    }

    /// Renames the record and those of its children, as far as `is_due` says.
    fn bequeath(
        &mut self,
        old: &ObjectRef,
        heir: &ObjectRef,
        now: Timestamp,
        is_due: fn(&Self, &ObjectRef, &ObjectRef) -> bool,
    ) {
        let Some(source) = self.scene.saved.get(old).map(|saved| saved.record.clone()) else { return };
        let renamed = source.renamed(heir);
        let pairs = source.children().zip(renamed.children()).chain([(old, heir)]);
        for (from, to) in Vec::from_iter(pairs.filter(|(from, to)| is_due(self, from, to))) {
            let scene = &mut self.scene;
            let Some(saved) = scene.saved.remove(from) else { continue };
            scene.saved.insert(to.clone(), saved.record.renamed(to).following(&source, &renamed).into());
            if scene.live.contains_key(from) {
                scene.saved.insert(from.clone(), saved.record.tombstone(to, now).into());
            }
            if let Some(sighting) = scene.sightings.remove(from) {
                scene.sightings.insert(to.clone(), sighting);
            }
            if scene.forced.contains(from) {
                scene.forced.insert(to.clone());
            }
            self.origins.insert(to.clone(), from.clone());
        }
    }

    fn finding(&self, id: &ObjectRef) -> Option<Finding> {
        let kept = |change| Finding::new(change, Action::Keep);
        Some(match (self.scene.saved.get(id), self.scene.stored.get(id)) {
            (saved, Some(Err(why))) => {
                let advice = if saved.is_some() { " Remove it with `state rm`, and restore again." } else { "" };
                kept(Change::Unknown).asking(format!("Its record cannot be read: {why}.{advice}"))
            }
            (Some(saved), Some(Ok(stored))) => self.compare(id, saved, stored),
            (None, Some(Ok(stored))) => kept(if stored.record.is_owner() { Change::Created } else { Change::None }),
            (Some(saved), None) => self.lost(id, saved),
            (None, None) => self.unrecorded(id)?,
        })
    }

    /// For a resource that has a record.
    fn compare(&self, id: &ObjectRef, saved: &Restorable, stored: &Restorable) -> Finding {
        let (kept, is_akin) = (|change| Finding::new(change, Action::Keep), stored.record.is_akin(&saved.record));
        let sighting = self.scene.sightings.get(id);
        if is_akin && stored.record.serial() < saved.record.serial() {
            let advice =
                "Its record is older than the one in the backup. Remove it with `state rm`, and restore again.";
            return kept(Change::Unknown).asking(advice);
        }
        let heir = stored.record.went_to().filter(|_| saved.record.is_owner());
        if let Some(heir) = self.holders.get(id).filter(|_| !stored.has_object_of(saved)).or(heir) {
            return kept(Change::Moved).saying(format!("It is now {}.", heir.seen_from(id)));
        }
        match (saved.has_object(), stored.has_object()) {
            (false, false) => kept(Change::None),
            (false, true) => kept(Change::Created),
            (true, false) => kept(Change::Deleted),
            _ if stored.has_object_of(saved) => kept(match sighting {
                Some(Sighting::Gone) => Change::Deleted,
                Some(Sighting::Reborn(_)) => Change::Replaced,
                _ => Change::None,
            }),
            _ => {
                let remote_id = telling_id(stored.remote_id()).map(str::to_owned);
                let replaced = Finding { remote_id, ..kept(Change::Replaced) };
                let left = match sighting {
                    Some(Sighting::Found(_)) if saved.remote_id() != stored.remote_id() => {
                        format!("{} still exists, and no record has it", described(saved.remote_id()))
                    }
                    _ if saved.is_logical() && !is_akin => "It was made anew, and the backup has another value".into(),
                    _ => return replaced,
                };
                let way_back = format!("remove the record with `state rm`, and restore with {}", force(id));
                replaced.asking(format!("{left}. To go back to that one, {way_back}."))
            }
        }
    }

    /// Whether its manifest is known to be gone.
    fn is_removed(&self, id: &ObjectRef) -> bool {
        let scene = &self.scene;
        match self.parents.get(id) {
            _ if scene.manifest(id).is_some() => false,
            Some(parent) => self.is_removed(parent) || (scene.is_intact && scene.was_made(parent)),
            None if self.heirs.contains_key(id) => false,
            None => scene.is_intact || scene.covered.as_ref().is_none_or(|all| all.contains(&id.namespace)),
        }
    }

    /// For a record of the backup whose resource has none.
    fn lost(&self, id: &ObjectRef, saved: &Restorable) -> Finding {
        if let Some(holder) = self.holders.get(id) {
            let moved = format!("It is now {}.", holder.seen_from(id));
            return match self.scene.manifest(id) {
                Some(_) => {
                    skipped(Change::Moved).asking(format!("{moved} Delete this resource, which touches nothing."))
                }
                None => skipped(Change::Moved).saying(moved),
            };
        }
        let source = self.parents.get(id).unwrap_or(id);
        // Otherwise the record comes back under its old name, and the heir then takes it over by itself.
        let is_cut_off =
            |heir: &&ObjectRef| self.scene.was_made(heir) || (self.scene.is_cluster && heir.namespace != id.namespace);
        if let Some(heir) = self.heirs.get(source).filter(is_cut_off) {
            let advice = match heir.kind == source.kind || heir.class() == Class::Instance {
                true => format!("If that is so, restore with {} to give it the record.", force(source)),
                false => "Import the object there.".to_owned(),
            };
            let heir = heir.seen_from(id);
            return skipped(Change::Moved).asking(format!("{heir} says that it has moved there. {advice}"));
        }
        let mut finding = self.weigh(id, saved);
        if finding.action == Action::Skip && self.is_forced(id) {
            finding = Finding::new(finding.change, Action::Restore).saying("Forced.");
        }
        match (finding.change, self.origins.get(id), saved.record.went_to()) {
            (Change::None, Some(origin), _) => {
                Finding { change: Change::Moved, ..finding }.saying(format!("It was {}.", origin.seen_from(id)))
            }
            (Change::None, _, Some(heir)) if self.origins.get(heir) == Some(id) => {
                Finding { change: Change::Moved, ..finding }.saying(format!("It is now {}.", heir.seen_from(id)))
            }
            _ => finding,
        }
    }

    /// The children of a removed instance come back with it.
    fn is_forced(&self, id: &ObjectRef) -> bool {
        let is_named = |id| self.scene.forced.contains(id);
        is_named(id) || (self.is_removed(id) && self.parents.get(id).is_some_and(is_named))
    }

    fn weigh(&self, id: &ObjectRef, saved: &Restorable) -> Finding {
        let (scene, sighting) = (&self.scene, self.scene.sightings.get(id));
        let anyway = format!("To restore it all the same: {}", force(id));
        if self.is_removed(id) {
            let advice = format!("To manage it again, restore with its manifest, or with {}", force(id));
            return match sighting {
                Some(Sighting::Found(found)) => skipped(Change::Deleted).asking(format!(
                    "It has no manifest. {} still exists, and no record has it. {advice}",
                    described(found.as_deref())
                )),
                Some(Sighting::Gone | Sighting::Reborn(_)) => skipped(Change::Deleted),
                _ => skipped(Change::Deleted).saying(format!("It has no manifest. {advice}")),
            };
        }
        if self.is_behind(id, saved) {
            let (status, shown) = (scene.status(id), scene.status(id).and_then(|status| status.id.as_deref()));
            let is_read = |shown: &str| matches!(sighting, Some(Sighting::Found(Some(found))) if found == shown);
            if !saved.has_object() && shown.is_some() {
                return self.to_import(id, skipped(Change::Created), shown);
            }
            if telling_id(shown).is_some_and(|shown| Some(shown) != saved.remote_id() && !is_read(shown)) {
                return self.to_import(id, skipped(Change::Replaced), shown);
            }
            let has_lost_object = saved.remote_id().is_some() && shown.is_none() && sighting != Some(&Sighting::Gone);
            let children = || saved.record.children().filter(|_| saved.record.is_owner());
            let has_lost_children = children().next().is_some() && children().all(|it| !scene.live.contains_key(it));
            if status.is_some() && (has_lost_object || has_lost_children) {
                let doubt = "Its status no longer shows what it had, which may have moved to another resource.";
                return skipped(Change::Unknown).asking(format!("{doubt} {anyway}"));
            }
            if saved.is_logical() && telling_id(shown).is_none() {
                let doubt = "It has changed since the backup, which may have an earlier value.";
                return skipped(Change::Unknown).asking(format!("{doubt} Restore a newer one, or import it. {anyway}"));
            }
        }
        match sighting {
            Some(Sighting::Reborn(found)) => self.to_import(id, skipped(Change::Replaced), found.as_deref()),
            Some(Sighting::Gone) => self.vanished(id),
            Some(Sighting::Unread(why)) if !self.is_current(id, saved) && !scene.skips_cloud => {
                let advice =
                    "Give its Provider, provider config and credentials as files, or restore with --skip-cloud.";
                let why = why.trim_end_matches('.');
                skipped(Change::Unknown).asking(format!("Its object cannot be read: {why}. {advice}"))
            }
            Some(Sighting::Unread(_)) if !self.is_current(id, saved) => {
                Finding::new(Change::Unknown, Action::Restore).saying("Its object was not read.")
            }
            _ => Finding::new(Change::None, Action::Restore),
        }
    }

    fn vanished(&self, id: &ObjectRef) -> Finding {
        let scene = &self.scene;
        // The module no longer has it, since its other children are in the files.
        let is_expanded = |parent| scene.saved[parent].record.children().any(|it| scene.written.contains_key(it));
        if scene.manifest(id).is_none() && self.parents.get(id).is_some_and(is_expanded) {
            return skipped(Change::Deleted);
        }
        let action = if scene.manifest(id).is_some_and(|it| finds_itself(it)) { Action::Skip } else { Action::Hold };
        match scene.named.get(id) {
            Some(Sighting::Found(found)) => {
                self.to_import(id, Finding::new(Change::Replaced, action), found.as_deref())
            }
            _ if action == Action::Skip => skipped(Change::Deleted).saying("It goes by its own import."),
            _ => Finding::new(Change::Deleted, action).asking(format!(
                "Its object is gone, so the resource stops with RemoteMissing. If another object took its place, {}. \
                 If not, approve making it again, or remove the record of a deleted resource with `state rm`.",
                self.how_to_import(id, None)
            )),
        }
    }

    /// For a resource that has no record, in the backup or now.
    fn unrecorded(&self, id: &ObjectRef) -> Option<Finding> {
        let (scene, manifest) = (&self.scene, self.scene.manifest(id)?);
        let is_instance = id.class() == Class::Instance;
        if scene.was_made(id) && is_instance {
            let advice = "Import its children, and then run the approval command in its status.";
            return Some(skipped(Change::Created).asking(advice));
        }
        if scene.was_made(id) || matches!(scene.named.get(id), Some(Sighting::Found(_))) {
            return Some(self.to_import(id, skipped(Change::Created), scene.present_id(id)));
        }
        // It waits for a move, and never creates.
        let takes_over = manifest.moved_from().is_some_and(|source| scene.saved.contains_key(&source));
        if scene.is_intact || takes_over || finds_itself(manifest) || scene.named.get(id) == Some(&Sighting::Gone) {
            return None;
        }
        let how = if is_instance { "import its children".to_owned() } else { self.how_to_import(id, None) };
        let advice = format!("It is not in the backup. If it was applied since, {how} first, or it is made twice.");
        Some(skipped(Change::Unknown).asking(advice))
    }

    fn to_import(&self, id: &ObjectRef, finding: Finding, remote_id: Option<&str>) -> Finding {
        let finding = Finding { remote_id: telling_id(remote_id).map(str::to_owned), ..finding };
        match self.scene.manifest(id).is_some_and(|it| finds_itself(it)) {
            true => finding.saying("It goes by its own import."),
            false => {
                finding.asking(format!("The backup lacks its present object: {}.", self.how_to_import(id, remote_id)))
            }
        }
    }

    fn how_to_import(&self, id: &ObjectRef, remote_id: Option<&str>) -> String {
        let is_child = self.parents.contains_key(id) || self.scene.manifest(id).is_some_and(|it| it.is_child());
        match (is_child, telling_id(remote_id)) {
            (true, Some(remote_id)) => format!("import {remote_id:?} into this child, as the guide to backups shows"),
            (false, Some(remote_id)) => format!("set spec.import.id to {remote_id:?}"),
            (_, None) => gate::how_to_import(is_child).to_owned(),
        }
    }
}

fn described(remote_id: Option<&str>) -> String {
    remote_id.map_or("The object in the backup".to_owned(), |id| format!("The object {id:?}"))
}
