//! One child, as the inventory, the module and the cluster each have it.

use std::{collections::HashSet, sync::Arc};

use serde_json::Value as Json;

use super::{Goal, Situation};
use crate::{
    manifest::{Manifest, ObjectRef, module::HELD_FINALIZER},
    module::{
        child::{Wanted, is_written},
        inventory::{Child, Inventory},
    },
    status::{PlanSummary, Reason},
    terraform::Fate,
};

/// What a cluster has under one name.
#[derive(Clone, Default)]
pub struct Found {
    pub live: Option<Arc<Manifest>>,
    /// If it has a record: a spec that is enough to delete with.
    pub recorded_spec: Option<Json>,
    pub is_evicting: bool,
    /// A reader would be given its values.
    pub is_readable: bool,
    /// It has yet to look at a change of its inputs, so its status may be out of date.
    pub is_stirring: bool,
}

pub struct Member<'a> {
    pub child: Child,
    pub wanted: Option<&'a Wanted>,
    pub found: Found,
    pub secret: Option<Arc<Manifest>>,
    /// The object that has its name, or its Secret's, and is not the instance's.
    pub rival: Option<ObjectRef>,
    /// The cluster has the spec and the Secret that the module asks for.
    pub is_written: bool,
    pub course: Course,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Course {
    Stays,
    Deleted,
    /// Its resource goes, and its remote object stays.
    Forgotten,
}

pub fn all<'a>(situation: &Situation, inventory: &Inventory, goal: Goal<'a>) -> Vec<Member<'a>> {
    let target = if let Goal::Converge(target) = goal { Some(target) } else { None };
    let mut next = inventory.clone();
    let wanted = target.map_or(&[][..], |target| &target.wanted);
    wanted.iter().for_each(|wanted| next.put(wanted.entry()));
    let ids = HashSet::<&ObjectRef>::from_iter(wanted.iter().map(Wanted::id));
    let entry = |id: &ObjectRef| next.children.iter().find(|child| child.object == *id).cloned();
    let first = wanted.iter().filter_map(|wanted| Some(Member::new(situation, entry(wanted.id())?, Some(wanted))));
    let others = inventory.children.iter().filter(|child| !ids.contains(&child.object)).map(|child| {
        let is_superseded = child.is_superseded || target.is_some_and(|it| it.superseded.contains(&child.object));
        let mut member = Member::new(situation, Child { is_superseded, ..child.clone() }, None);
        let fate = target.and_then(|target| target.fates.get(&child.object));
        // As in Terraform, the protection goes with the block.
        if target.is_some() && !matches!(fate, Some(Fate::Undecided(_))) {
            member.child.is_protected = matches!(fate, Some(Fate::Protected(_)));
            member.child.is_forgotten = matches!(fate, Some(Fate::Forgotten));
        }
        member.course = match (goal, fate) {
            (Goal::Hold, _) | (_, Some(Fate::Undecided(_))) => Course::Stays,
            _ if is_superseded || member.child.is_forgotten => Course::Forgotten,
            _ => Course::Deleted,
        };
        member
    });
    first.chain(others).collect()
}

impl<'a> Member<'a> {
    fn new(situation: &Situation, child: Child, wanted: Option<&'a Wanted>) -> Self {
        let mut found = (situation.found)(&child.object);
        let mut secret = child.secret().and_then(|id| (situation.found)(&id).live);
        let is_foreign = |live: &mut Arc<Manifest>| !situation.parent.owns(live);
        let rivals = [found.live.take_if(is_foreign), secret.take_if(is_foreign)];
        if rivals[0].is_some() {
            found = Found::default();
        }
        let is_written = wanted.zip(found.live.as_ref()).is_some_and(|(wanted, live)| {
            let has_secret = |own| secret.as_ref().is_some_and(|live| is_written(own, live));
            is_written(&wanted.object, live) && wanted.secret.as_ref().is_none_or(has_secret)
        });
        let rival = rivals.into_iter().flatten().next().map(|live| live.id.clone());
        Self { child, wanted, found, secret, rival, is_written, course: Course::Stays }
    }

    pub fn id(&self) -> &ObjectRef {
        &self.child.object
    }

    pub fn live(&self) -> Option<&Manifest> {
        self.found.live.as_deref()
    }

    /// The module asks for something else than the cluster has, and all of that is known.
    pub fn is_outdated(&self) -> bool {
        self.wanted.is_some_and(|wanted| !wanted.is_provisional) && !self.is_written
    }

    /// Whether there may be a remote object.
    pub fn is_made(&self) -> bool {
        self.found.recorded_spec.is_some() || self.live().is_some_and(|live| live.status().implies_record())
    }

    pub fn is_gone(&self) -> bool {
        self.found.live.is_none() && self.found.recorded_spec.is_none()
    }

    /// It is being deleted, and free to delete its remote object.
    pub fn is_released(&self) -> bool {
        self.live().is_some_and(|live| live.is_deleting() && !live.has_finalizer(HELD_FINALIZER))
    }

    /// Deleting it now would delete its remote object too, because somebody has removed the finalizer.
    pub fn is_loose(&self) -> bool {
        self.live().is_some_and(|live| !live.is_deleting() && !live.has_finalizer(HELD_FINALIZER))
    }

    /// It is being deleted and held, but may still begin a change that it planned before. Its status will tell.
    pub fn is_winding_down(&self) -> bool {
        self.live().is_some_and(Manifest::is_deleting) && !self.is_released() && self.reason().is_none()
    }

    /// What its status says, if that is about the spec that it has.
    pub fn reason(&self) -> Option<Reason> {
        self.live().filter(|live| live.is_observed())?.status().reason()
    }

    /// Its status is about to change, although no remote change is under way.
    pub fn is_unheard(&self) -> bool {
        let is_working = matches!(self.reason(), Some(Reason::Applying | Reason::ApplyFailed | Reason::NotYetVisible));
        self.found.live.is_some() && (self.reason().is_none() || self.found.is_stirring && !is_working)
    }

    pub fn is_settled(&self) -> bool {
        let is_checked = |live: &Manifest| live.is_settled() && !live.awaits_check();
        self.is_written && self.live().is_some_and(is_checked) && !self.found.is_stirring
    }

    pub fn plan(&self) -> Option<&PlanSummary> {
        self.live().filter(|live| live.is_observed())?.status().plan.as_ref()
    }

    /// Its own plan that waits for an approval, unless that is about a spec which is on its way out.
    pub fn waiting_plan(&self) -> Option<&PlanSummary> {
        let is_current = self.is_written || self.is_released() || (self.course == Course::Stays && !self.is_outdated());
        self.plan().filter(|plan| plan.awaits_approval && !plan.id.is_empty() && is_current)
    }
}
