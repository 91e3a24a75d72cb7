//! Lets go of the children that are no longer wanted.

use std::collections::HashSet;

use serde_json::Value as Json;

use super::{
    Goal, Member, Rollout, Write,
    member::Course,
    petitions::Verdict,
    write::{put_if_changed, without_finalizers},
};
use crate::{
    graph::family,
    manifest::{APPROVE_ANNOTATION, GRANTED_ANNOTATION, Manifest, PREVENT_DESTROY_ANNOTATION},
    module::child::{set, set_held},
    status::{Problem, ProblemReason, Reason},
};

fn deletion(live: &Manifest) -> Write {
    Write::Delete(live.id.clone(), live.metadata.resource_version.clone())
}

impl Rollout<'_> {
    fn is_protected(&self, member: &Member) -> bool {
        let parent = self.situation.parent;
        let is_at_stake = member.course == Course::Deleted && member.is_made() && !parent.lifecycle.spares_remote();
        is_at_stake && !member.is_released() && (member.child.is_protected || parent.instance.prevents_destroy())
    }

    /// As in Terraform, one protected child stops the deletion of the whole instance before it begins.
    pub(super) fn is_refused(&self, member: &Member) -> bool {
        if matches!(self.goal, Goal::Delete) { !self.refusals.is_empty() } else { self.is_protected(member) }
    }

    pub(super) fn refuse_protected(&mut self) {
        let refusal = |member: &Member| {
            let (complaint, hint) = match member.child.is_protected {
                true => (
                    "its block has prevent_destroy".to_owned(),
                    "To keep the object and go on, set lifecycle.deletion to Abandon.",
                ),
                false => (format!("the instance has {PREVENT_DESTROY_ANNOTATION}"), "Remove the annotation."),
            };
            let problem =
                Problem::error(ProblemReason::NotAllowed, "", format!("it is not deleted, because {complaint}"));
            (Reason::InvalidSpec, problem.hint(hint).of_child(&member.child.address))
        };
        self.refusals = self.members.iter().filter(|member| self.is_protected(member)).map(refusal).collect();
    }

    /// A record is copied to another type only once its resource is being deleted and held, and so changes nothing more.
    /// Returns whether any has yet to get there.
    pub(super) fn freeze_superseded(&mut self) -> bool {
        let superseded = self.target().into_iter().flat_map(|target| &target.superseded);
        let superseded = Vec::from_iter(superseded.filter_map(|id| self.member(id)));
        let held = superseded.iter().filter(|it| !it.is_loose()).filter_map(|it| it.live());
        let writes = Vec::from_iter(held.filter(|live| !live.is_deleting()).map(deletion));
        let is_pending = !writes.is_empty() || superseded.iter().any(|it| it.is_loose() || it.is_winding_down());
        self.writes = writes;
        is_pending
    }

    /// Every wanted child is in sync, or waits only for an unwanted one to go.
    fn is_resolved(&self, publishes: bool) -> bool {
        let waits_for_one = |it: &Member| it.reason() == Some(Reason::WaitingForReaders) && !it.found.is_evicting;
        let mut wanted = self.members.iter().filter(|member| member.wanted.is_some());
        let is_whole = publishes && self.target().is_some_and(|target| !target.is_partial);
        is_whole && wanted.all(|member| member.is_settled() || (member.is_written && waits_for_one(member)))
    }

    /// A child that asks for the remote object of an unwanted one takes that over, as after a rename. Until then it
    /// has no values, so nothing that reads it can be resolved.
    fn has_heir(&self, leaving: &Member) -> bool {
        let is_heir = |it: &Member| {
            it.is_written && it.reason() == Some(Reason::Conflict) && family(it.id()) == family(leaving.id())
        };
        self.members.iter().any(is_heir)
    }

    /// Returns whether only the instance's readers are in the way.
    pub(super) fn prune(&mut self, verdict: &Verdict, publishes: bool) -> bool {
        let (is_deleting, is_resolved) = (matches!(self.goal, Goal::Delete), self.is_resolved(publishes));
        let replaced = self.members.iter().filter(|member| self.may_be_replaced(member)).filter_map(Member::plan);
        let early = HashSet::<_>::from_iter(replaced.flat_map(|plan| self.in_the_way_of(plan)).map(Member::id));
        let (mut writes, mut released, mut awaits_readers) = (Vec::new(), HashSet::new(), false);
        let is_whole = !is_deleting || verdict.plan.is_none();
        for member in self.members.iter().filter(|it| it.is_released() || verdict.deletable.contains(it.id())) {
            let is_urgent = is_deleting
                || !member.is_made()
                || member.child.is_superseded
                || early.contains(member.id())
                || self.has_heir(member);
            let is_due = is_urgent || (is_resolved && !self.situation.has_unmoved_readers);
            // One that goes with no approval, because it has made nothing, must not make something after all.
            let is_in_hand = !member.is_loose() && (member.is_made() || !member.is_winding_down());
            if self.is_recalled(member) {
                writes.extend(member.live().map(|live| Write::Put(without_finalizers(Json::clone(live.json())))));
            } else if member.is_released() || (is_due && is_whole && is_in_hand && !verdict.holds_writes) {
                writes.extend(self.let_go(member, verdict));
                released.insert(member.id().clone());
            } else {
                awaits_readers |= is_resolved && is_in_hand && !member.is_gone();
                writes.extend(self.steer(member));
            }
        }
        self.writes.extend(writes);
        // The children that give the outputs outlive those that read them.
        if !(is_deleting && self.situation.is_read_by_child) {
            self.inventory.reads.retain(|child| !released.contains(child));
        }
        awaits_readers
    }

    /// It was let go of and is wanted again, in time to keep its remote object.
    fn is_recalled(&self, member: &Member) -> bool {
        let is_in_time = member.reason() != Some(Reason::Applying) && !self.situation.is_namespace_leaving;
        member.is_released() && member.wanted.is_some() && is_in_time
    }

    /// Until it is let go of, an unwanted child is held and follows the instance's lifecycle.
    fn steer(&self, member: &Member) -> Option<Write> {
        let mut object = self.situation.parent.child(&member.child, None, Some(member.live()?));
        set_held(&mut object, true);
        put_if_changed(object, member.live())
    }

    /// The deletion is asked for while the child is held. So it is released only as it will be deleted, never as it was.
    fn let_go(&self, member: &Member, verdict: &Verdict) -> Option<Write> {
        let parent = self.situation.parent;
        match member.live() {
            None => Some(Write::Put(parent.stand_in(&member.child, member.found.recorded_spec.as_ref()?))),
            Some(live) if !live.is_deleting() => Some(deletion(live)),
            Some(live) => {
                // What was let go of to be forgotten has no approval to be deleted, whatever has been edited since.
                let was_spared = member.is_released() && live.spec.lifecycle.spares_remote();
                let spares_remote = member.course == Course::Forgotten || member.child.is_superseded || was_spared;
                let mut object = parent.released(&member.child, live, spares_remote);
                if let Some(id) = verdict.approved.get(member.id()) {
                    set(&mut object["metadata"], "annotations", APPROVE_ANNOTATION, Some(id.as_str().into()));
                }
                // The grant ends with the release, and the deletion has yet to name it.
                if !member.is_released() {
                    set(&mut object["metadata"], "annotations", GRANTED_ANNOTATION, self.granted(member));
                }
                put_if_changed(object, Some(live))
            }
        }
    }

    /// Deletes the Secrets that nothing reads any more, and drops from the inventory what no longer exists.
    pub(super) fn forget_the_gone(&mut self) {
        for member in &self.members {
            let has_left = member.course != Course::Stays && member.is_gone();
            let needs_no_secret =
                has_left || (member.is_settled() && member.wanted.is_some_and(|it| it.secret.is_none()));
            match member.secret.as_deref().filter(|_| needs_no_secret) {
                Some(secret) => self.writes.push(deletion(secret)),
                None if has_left => self.inventory.children.retain(|child| child.object != *member.id()),
                None if needs_no_secret => {
                    let listed = self.inventory.children.iter_mut().filter(|child| child.object == *member.id());
                    listed.for_each(|child| child.secret = None);
                }
                None => {}
            }
        }
    }
}
