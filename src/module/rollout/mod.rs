//! One step of an instance in a cluster, from the children that it has towards those that it wants.
//!
//! The children apply themselves. The instance only writes their manifests, passes approvals on, and lets go of those
//! that it no longer wants. Each step starts from what the cluster holds, so any of them may be cut short.

mod member;
mod petitions;
mod prune;
mod report;
mod write;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::Value as Json;

pub use self::member::Found;
use self::member::Member;
use super::{
    child::{Parent, Wanted},
    inventory::Inventory,
};
use crate::{
    manifest::ObjectRef,
    status::{PlanSummary, Problem, Reason, Tally},
    terraform::Fate,
};

/// For the driver to carry out in order, after it has stored the inventory.
#[derive(Clone, Debug, PartialEq)]
pub enum Write {
    /// The whole object. With a resource version it replaces the one that has it, and else it is created.
    Put(Json),
    /// Only if it still has this resource version.
    Delete(ObjectRef, String),
}

impl Write {
    pub fn target(&self) -> Option<ObjectRef> {
        match self {
            Self::Put(object) => ObjectRef::of(object),
            Self::Delete(id, _) => Some(id.clone()),
        }
    }
}

/// What the instance should come to.
#[derive(Default)]
pub struct Target {
    pub revision: String,
    /// Each comes after its sources.
    pub wanted: Vec<Wanted>,
    /// Of the children that are not wanted. One without a fate is simply unwanted.
    pub fates: HashMap<ObjectRef, Fate>,
    /// The children whose records a move to another type has copied.
    pub superseded: Vec<ObjectRef>,
    /// Those that may not be written, because a condition is not known to hold.
    pub guarded: BTreeSet<ObjectRef>,
    /// A part of the module is unknown, or a condition is not known to hold.
    pub is_partial: bool,
    /// The children that the outputs come from, if all outputs have a value.
    pub output_sources: Option<Vec<ObjectRef>>,
    /// Present if every change takes an approval.
    pub forecast: Option<Forecast>,
}

/// What the target would change, by real plans.
#[derive(Default)]
pub struct Forecast {
    pub plans: BTreeMap<ObjectRef, PlanSummary>,
    /// The outputs that a new revision would change.
    pub outputs: Vec<String>,
    pub is_for_revision: bool,
    /// Every child could be planned.
    pub is_whole: bool,
}

pub struct Situation<'a> {
    pub parent: Parent<'a>,
    /// Keys the digests.
    pub key: &'a str,
    pub approvals: &'a [String],
    /// What a cluster has under the name of each child and Secret.
    pub found: &'a dyn Fn(&ObjectRef) -> Found,
    /// The readers of the instance may still use what it no longer wants.
    pub has_unmoved_readers: bool,
    /// A child reads the instance, as through a provider config that logs in with its Secret.
    pub is_read_by_child: bool,
    /// Nothing can be created in its namespace any more.
    pub is_namespace_leaving: bool,
}

pub struct Step {
    pub inventory: Inventory,
    pub writes: Vec<Write>,
    /// The plan that waits.
    pub plan: Option<PlanSummary>,
    /// The plan whose approval the inventory has just taken.
    pub approved: Option<PlanSummary>,
    /// The inventory has the target's moves.
    pub has_moved: bool,
    /// The target's outputs are now the instance's.
    pub publishes: bool,
    /// Only its readers keep it from pruning.
    pub awaits_readers: bool,
    pub progress: Progress,
}

pub struct Progress {
    pub reason: Reason,
    pub message: String,
    pub problems: Vec<Problem>,
    pub tally: Tally,
    /// Every child that it has written and still wants is Ready.
    pub is_ready: bool,
    /// It waits for something of which no event will tell.
    pub polls: bool,
}

/// What the children are to come to.
#[derive(Clone, Copy)]
pub enum Goal<'a> {
    Converge(&'a Target),
    /// The module cannot be expanded, or must not be. The children only follow the instance's lifecycle.
    Hold,
    Delete,
}

struct Rollout<'a> {
    situation: &'a Situation<'a>,
    goal: Goal<'a>,
    inventory: Inventory,
    /// The wanted ones come first, each after its sources.
    members: Vec<Member<'a>>,
    positions: HashMap<ObjectRef, usize>,
    writes: Vec<Write>,
    /// What keeps a change from being made, with the reason that the instance should give.
    refusals: Vec<(Reason, Problem)>,
}

pub fn step(situation: &Situation, inventory: Inventory, goal: Goal) -> Step {
    let members = member::all(situation, &inventory, goal);
    let positions = members.iter().enumerate().map(|(at, member)| (member.id().clone(), at)).collect();
    let (writes, refusals) = Default::default();
    let mut rollout = Rollout { situation, goal, inventory, members, positions, writes, refusals };
    rollout.refuse_protected();
    let mut verdict = rollout.seek_approval();
    verdict.holds_writes = verdict.holds_writes || rollout.freeze_superseded();
    let is_applied = rollout.write(&verdict);
    let publishes = rollout.publish(is_applied);
    let awaits_readers = rollout.prune(&verdict, publishes);
    rollout.forget_the_gone();
    let progress = rollout.progress(&verdict, publishes, awaits_readers);
    let has_moved = !verdict.holds_writes;
    let plan = verdict.plan.filter(|_| progress.reason == Reason::ApprovalRequired);
    let Rollout { inventory, writes, .. } = rollout;
    Step { inventory, writes, plan, approved: verdict.taken, has_moved, publishes, awaits_readers, progress }
}

impl<'a> Rollout<'a> {
    fn target(&self) -> Option<&'a Target> {
        if let Goal::Converge(target) = self.goal { Some(target) } else { None }
    }

    fn member(&self, id: &ObjectRef) -> Option<&Member<'a>> {
        self.positions.get(id).map(|&at| &self.members[at])
    }

    fn member_named(&self, follower: &crate::status::AlsoReplaced) -> Option<&Member<'a>> {
        self.members.iter().find(|member| super::approval::is_named(member.id(), follower))
    }

    fn publish(&mut self, is_applied: bool) -> bool {
        let sources = self.target().and_then(|target| target.output_sources.clone()).filter(|_| is_applied);
        sources.map(|sources| self.inventory.reads = sources).is_some()
    }
}
