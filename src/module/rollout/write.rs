//! Writes the children that stay, and puts back what others changed in them.

use serde_json::{Value as Json, json};

use super::{Member, Rollout, Write, member::Course, petitions::Verdict};
use crate::{
    manifest::{APPROVE_ANNOTATION, GRANTED_ANNOTATION, Manifest, RECONCILE_ANNOTATION},
    module::child::{is_same, set, set_held},
    status::{Problem, ProblemReason, Reason},
};

pub fn put_if_changed(object: Json, live: Option<&Manifest>) -> Option<Write> {
    let is_kept =
        |live: &Manifest| ["metadata", "spec", "data"].iter().all(|it| is_same(&object[it], &live.json()[it]));
    (!live.is_some_and(is_kept)).then_some(Write::Put(object))
}

/// A deletion cannot be taken back. So the resource goes without its remote object, and a new one finds the record.
pub fn without_finalizers(mut object: Json) -> Json {
    object["metadata"]["finalizers"] = Json::Array(Vec::new());
    object
}

impl Rollout<'_> {
    /// Returns whether every child had the module's spec before this step.
    pub(super) fn write(&mut self, verdict: &Verdict) -> bool {
        let target = self.target().filter(|_| !verdict.holds_writes);
        let mut is_held = vec![true; self.members.len()];
        let mut is_in_flux = vec![false; self.members.len()];
        for (at, member) in self.members.iter().enumerate() {
            let (Some(wanted), Some(target)) = (member.wanted, target) else { continue };
            let sources =
                Vec::from_iter(wanted.sources.iter().filter_map(|source| self.positions.get(source).copied()));
            let is_below_flux = sources.iter().any(|&source| is_in_flux[source]);
            let is_steady = member.is_written && member.found.is_readable && member.waiting_plan().is_none();
            is_in_flux[at] = is_below_flux || (member.is_made() && !is_steady);
            // A new object would be made in a source that may be about to be replaced.
            is_held[at] = (is_below_flux && member.is_gone())
                || wanted.is_provisional
                || member.rival.is_some()
                || target.guarded.contains(member.id())
                || sources.iter().any(|&source| source < at && is_held[source] && !self.members[source].is_written);
        }
        for (member, is_held) in self.members.iter().zip(is_held) {
            if member.course == Course::Stays || !verdict.deletable.contains(member.id()) && !member.is_released() {
                self.writes.extend(self.writes_for(member, is_held, verdict));
            }
            if let (Some(rival), Some(_)) = (&member.rival, member.wanted) {
                let complaint = format!("{rival} exists, and does not belong to this instance");
                let problem = Problem::error(ProblemReason::Conflict, "", complaint).hint("Delete that object.");
                self.refusals.push((Reason::Conflict, problem.of_child(&member.child.address)));
            }
        }
        let Some(target) = target else { return false };
        self.inventory.revision.clone_from(&target.revision);
        self.members.iter().for_each(|member| self.inventory.put(member.child.clone()));
        self.members.iter().all(|member| !member.is_outdated())
    }

    /// One that was called off before the child had used it would approve the same plan, should that ever come again.
    fn standing_approval<'m>(&self, member: &'m Member) -> Option<&'m str> {
        let live = member.live()?;
        let spent = self.inventory.grants.iter().filter(|it| it.object == live.id).filter_map(|it| it.plan.as_ref());
        let is_standing = spent.chain(member.plan().map(|plan| &plan.id)).any(|id| live.approvals().any(|it| it == id));
        live.annotation(APPROVE_ANNOTATION).filter(|_| is_standing)
    }

    /// The value of [`GRANTED_ANNOTATION`], while the child has a grant.
    pub(super) fn granted(&self, member: &Member) -> Option<Json> {
        let grant = self.inventory.grants.iter().find(|grant| grant.object == *member.id())?;
        Some(json!(grant.approval.as_ref()?).to_string().into())
    }

    fn writes_for(&self, member: &Member, is_held: bool, verdict: &Verdict) -> Vec<Write> {
        let (parent, live) = (self.situation.parent, member.live());
        let wanted = member.wanted.filter(|_| !is_held);
        if (live.is_none() && wanted.is_none()) || member.is_released() {
            return Vec::new();
        }
        // While the inventory may not change, neither may what it says of a child.
        let listed =
            self.inventory.children.iter().find(|it| it.object == *member.id()).filter(|_| verdict.holds_writes);
        let mut object = parent.child(listed.unwrap_or(&member.child), wanted.map(|wanted| &wanted.object), live);
        if live.is_some_and(Manifest::is_deleting) {
            if wanted.is_some() && !self.situation.is_namespace_leaving {
                object = without_finalizers(object);
            }
            return Vec::from_iter(put_if_changed(object, live));
        }
        set_held(&mut object, true);
        let approval = verdict.approved.get(member.id()).map(String::as_str).or(self.standing_approval(member));
        set(&mut object["metadata"], "annotations", APPROVE_ANNOTATION, approval.map(Json::from));
        // Only beside a write that starts the change, so that it wakes no child by itself.
        let is_due = approval.is_some()
            || (wanted.is_some() && !member.is_written)
            || live.is_some_and(|live| live.annotation(GRANTED_ANNOTATION).is_some());
        set(&mut object["metadata"], "annotations", GRANTED_ANNOTATION, self.granted(member).filter(|_| is_due));
        if let Some(asked) = parent.instance.reconcile_request().filter(|_| parent.instance.awaits_check()) {
            set(&mut object["metadata"], "annotations", RECONCILE_ANNOTATION, Some(asked.into()));
        }
        let stored = member.secret.as_deref();
        let secret = wanted.and_then(|it| put_if_changed(parent.secret(it.secret.as_ref()?, stored), stored));
        secret.into_iter().chain(put_if_changed(object, live)).collect()
    }
}
