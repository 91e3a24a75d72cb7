//! What needs an approval now, and what the approvals so far allow.

use std::collections::{HashMap, HashSet};

use serde_json::json;

use super::{Goal, Member, Rollout, member::Course};
use crate::{
    manifest::{Coordinates, Mode, ObjectRef},
    module::{
        approval::{self, Petition, is_named},
        inventory::Grant,
    },
    plan::id::digest,
    status::{Action, AlsoReplaced, ConditionType, PlanSummary, Reason, audit::Approval},
};

#[derive(Default)]
pub struct Verdict {
    /// Of all that is not approved yet.
    pub plan: Option<PlanSummary>,
    /// The plan whose approval this step takes.
    pub taken: Option<PlanSummary>,
    /// Nothing new may be written before that plan is approved, or before it can be made.
    pub holds_writes: bool,
    /// The plan id to put on each child whose own plan is covered.
    pub approved: HashMap<ObjectRef, String>,
    /// The unwanted children that may go.
    pub deletable: HashSet<ObjectRef>,
}

impl Rollout<'_> {
    fn basis(&self, member: &Member) -> String {
        digest(self.situation.key.as_bytes(), &member.wanted.map(|wanted| wanted.content()).unwrap_or_default())
    }

    /// A question that is about no edit, such as whether a lost create made an object, is covered only if it was asked.
    fn of_waiting_plan(&self, member: &Member, plan: &PlanSummary) -> Petition {
        let is_routine = matches!(member.reason(), Some(Reason::ReplacementRequired | Reason::ApprovalRequired));
        if is_routine && plan.action != Action::Delete {
            return Petition::new(member.id(), &member.child.address, plan.clone(), self.basis(member));
        }
        let synced = member.live().and_then(|live| live.status().condition(ConditionType::Synced));
        let note = synced.map(|synced| format!("{}: {}", synced.reason, synced.message));
        Petition { note, ..Petition::new(member.id(), &member.child.address, plan.clone(), plan.id.clone()) }
    }

    fn of_deletion(&self, member: &Member) -> Option<Petition> {
        let is_asked_for = matches!(self.goal, Goal::Delete) && self.situation.parent.lifecycle.mode != Mode::Approve;
        let is_due = member.course == Course::Deleted && member.is_made() && !member.is_released() && !is_asked_for;
        let spares = self.situation.parent.lifecycle.spares_remote();
        let note = spares.then(|| "The remote object stays, because lifecycle.deletion is Abandon.".to_owned());
        // An approval to forget an object is none to delete it.
        let basis = if spares { "forget" } else { "delete" }.to_owned();
        is_due.then(|| Petition {
            note,
            ..Petition::of_action(member.id(), &member.child.address, Action::Delete, basis)
        })
    }

    /// `None` for a child that is to be deleted anyway.
    fn of_follower(&self, follower: &AlsoReplaced) -> Option<Petition> {
        match self.member_named(follower) {
            Some(member) if member.course != Course::Stays => None,
            Some(it) => Some(Petition::of_action(it.id(), &it.child.address, Action::Replace, self.basis(it))),
            None => {
                let AlsoReplaced { kind, name, namespace } = follower.clone();
                let object = ObjectRef::from(Coordinates { kind, name, namespace, group: String::new() });
                Some(Petition::of_outsider(&object, &self.situation.parent.instance.id))
            }
        }
    }

    fn petitions(&self) -> Vec<Petition> {
        let forecast = self.target().and_then(|target| target.forecast.as_ref());
        let own = self.members.iter().filter_map(|member| {
            let foreseen = forecast.and_then(|forecast| forecast.plans.get(member.id())).map(|plan| {
                let plan = PlanSummary { id: String::new(), ..plan.clone() };
                Petition::new(member.id(), &member.child.address, plan, self.basis(member))
            });
            member.waiting_plan().map(|plan| self.of_waiting_plan(member, plan)).or(foreseen)
        });
        let mut all = approval::with_followers(own.collect(), |follower| self.of_follower(follower));
        all.extend(self.members.iter().filter(|it| !self.is_refused(it)).filter_map(|it| self.of_deletion(it)));
        all
    }

    /// About the specs that the children have, whatever the module now asks for.
    fn lost_creates(&self) -> Vec<Petition> {
        let lost = self.members.iter().filter(|member| member.reason() == Some(Reason::CreateOutcomeUnknown));
        lost.filter_map(|it| Some(self.of_waiting_plan(it, it.plan().filter(|plan| plan.awaits_approval)?))).collect()
    }

    /// A grant lasts until its change has happened, or is no longer wanted.
    fn expire_grants(&mut self, petitions: &[Petition]) {
        let mut is_done = Vec::new();
        for member in &self.members {
            let sources = member.wanted.iter().flat_map(|wanted| &wanted.sources);
            let is_after_done = |source| self.positions.get(source).and_then(|&at| is_done.get(at)) == Some(&true);
            is_done.push(member.is_settled() && sources.into_iter().all(is_after_done));
        }
        let is_asked_for =
            |grant: &Grant| petitions.iter().any(|it| (&it.object, &it.basis) == (&grant.object, &grant.basis));
        let is_pending = |grant: &Grant| {
            self.positions
                .get(&grant.object)
                .is_some_and(|&at| !is_done[at] && self.basis(&self.members[at]) == grant.basis)
        };
        let kept = self.inventory.grants.iter().filter(|grant| is_asked_for(grant) || is_pending(grant));
        self.inventory.grants = kept.cloned().collect();
    }

    fn is_covered(&self, petition: &Petition) -> bool {
        self.inventory.grants.iter().any(|grant| petition.is_covered_by(grant))
    }

    pub(super) fn seek_approval(&mut self) -> Verdict {
        if matches!(self.goal, Goal::Hold) {
            return Verdict::default();
        }
        let (petitions, lost) = (self.petitions(), self.lost_creates());
        self.expire_grants(&[&petitions[..], &lost].concat());
        let forecast = self.target().and_then(|target| target.forecast.as_ref());
        let is_foreseen = forecast.is_none_or(|forecast| forecast.is_whole);
        // A child whose create was lost cannot be planned, so that question has to come before the forecast.
        let petitions = if is_foreseen { petitions } else { lost };
        let open = Vec::from_iter(petitions.iter().filter(|petition| !self.is_covered(petition)).cloned());
        let mut plan = self.summarise(&open);
        let instance = self.situation.parent.instance;
        let is_named =
            |id: &str| instance.approvals().any(|it| it == id) || self.situation.approvals.iter().any(|it| it == id);
        let taken = plan.take_if(|plan| is_named(&plan.id));
        if let Some(taken) = &taken {
            let approval = Some(Approval { object: Some(instance.id.to_string()), ..instance.approval_of(&taken.id) });
            self.inventory.grants.retain(|grant| open.iter().all(|petition| petition.object != grant.object));
            self.inventory.grants.extend(open.iter().map(|it| Grant { approval: approval.clone(), ..it.grant() }));
            self.inventory.approvals += 1;
        }
        let holds_writes = forecast.is_some() && (plan.is_some() || !is_foreseen);
        let is_deletable = |member: &&Member| {
            member.course != Course::Stays
                && !self.is_refused(member)
                && self.of_deletion(member).is_none_or(|petition| self.is_covered(&petition))
        };
        let deletable = self.members.iter().filter(is_deletable).map(|member| member.id().clone()).collect();
        let approved =
            if holds_writes && is_foreseen { HashMap::new() } else { self.spend_grants(&petitions, &deletable) };
        Verdict { plan, taken, holds_writes, approved, deletable }
    }

    fn summarise(&self, open: &[Petition]) -> Option<PlanSummary> {
        let target = self.target();
        let for_revision = target.and_then(|it| it.forecast.as_ref()).filter(|it| it.is_for_revision && it.is_whole);
        let outputs = for_revision.map(|forecast| forecast.outputs.clone()).unwrap_or_default();
        let revision = for_revision.and(target).map(|target| target.revision.clone());
        if open.is_empty() && outputs.is_empty() {
            return None;
        }
        let instance = self.situation.parent.instance;
        let epoch = json!([instance.metadata.uid, self.inventory.approvals, instance.is_deleting(), revision, outputs]);
        let action = if instance.is_deleting() { Action::Delete } else { Action::Update };
        Some(PlanSummary {
            action,
            revision,
            outputs,
            ..approval::summarise(open, self.situation.key.as_bytes(), &epoch)
        })
    }

    /// Binds a grant to each waiting plan that may go ahead now.
    fn spend_grants(&mut self, petitions: &[Petition], deletable: &HashSet<ObjectRef>) -> HashMap<ObjectRef, String> {
        // Their sources replace them. An approval of their own would replace them in the old source first.
        let replacing = self.members.iter().filter_map(Member::plan).filter(|plan| plan.action == Action::Replace);
        let followers = replacing.flat_map(|plan| &plan.also_replaces);
        let taken_along = HashSet::<_>::from_iter(followers.filter_map(|it| self.member_named(it)).map(Member::id));
        let may_follow = |follower: &AlsoReplaced| match self.member_named(follower) {
            // Its deletion comes first, and changes the plan. Unless others read it, which only a replacement can move.
            Some(member) if member.course != Course::Stays => deletable.contains(member.id()),
            Some(member) if member.is_outdated() || member.is_unheard() => false,
            _ => petitions.iter().any(|it| is_named(&it.object, follower) && self.is_covered(it)),
        };
        let mut approved = HashMap::new();
        for petition in petitions.iter().filter(|it| !it.plan.id.is_empty() && self.is_covered(it)) {
            let Some(member) = self.member(&petition.object).filter(|member| !member.is_unheard()) else { continue };
            if !taken_along.contains(member.id())
                && petition.plan.also_replaces.iter().all(may_follow)
                && self.in_the_way_of(&petition.plan).is_empty()
            {
                approved.insert(petition.object.clone(), petition.plan.id.clone());
            }
        }
        for grant in &mut self.inventory.grants {
            grant.plan = approved.get(&grant.object).cloned().or(grant.plan.take());
        }
        approved
    }

    /// The unwanted children that a replacement would delete and then make again, and that should go before it instead.
    /// If it takes others' objects along, which may lie in them, only those do whose remote objects are to stay.
    pub(super) fn in_the_way_of(&self, plan: &PlanSummary) -> Vec<&Member<'_>> {
        let members = Vec::from_iter(plan.also_replaces.iter().map(|follower| self.member_named(follower)));
        let are_all_own = members.iter().all(Option::is_some);
        let goes_first = |it: &&Member| it.course == Course::Forgotten || (it.course == Course::Deleted && are_all_own);
        members.into_iter().flatten().filter(goes_first).collect()
    }

    /// Whether the member's own replacement is approved, and only waits for unwanted readers to go.
    pub(super) fn may_be_replaced(&self, member: &Member) -> bool {
        member.waiting_plan().is_some_and(|plan| self.is_covered(&self.of_waiting_plan(member, plan)))
    }
}
