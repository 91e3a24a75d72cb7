//! The people who edit a Module and its instances, and who do what a status asks.

use fastrand::Rng;

use super::{
    judge,
    platform::{Design, Instance, Platform, Variables, instance_of, label_of, stands_for},
};
use crate::{
    manifest::Mode,
    simulation::{
        judge::{Statuses, fail},
        world::World,
    },
    status::{Action, PlanSummary, Reason, Status},
};

pub const NAMES: [&str; 2] = ["blue", "green"];
const SUBNETS: [char; 3] = ['a', 'b', 'c'];
/// Few, so that edits lead back to earlier values.
const VALUES: u8 = 3;

/// One commit. `change` says what it did.
fn commit(world: &mut World, change: impl FnOnce(&mut Platform) -> String) {
    let platform = world.platform.as_mut().unwrap();
    let (before, what) = (platform.wanted_labels(), change(platform));
    platform.ledger.dropped.extend(&before - &platform.wanted_labels());
    world.say(format!("user: {what}"));
    world.counts.edits += 1;
}

pub fn add(world: &mut World, name: &'static str, mode: Mode) {
    commit(world, |platform| {
        let variables = Variables { subnets: ['a'].into(), ..Variables::default() };
        platform.instances.insert(name, Instance { variables, mode, ..Instance::default() });
        format!("adds {name} in mode {mode:?}")
    });
}

pub fn edit(world: &mut World, name: &str, change: impl FnOnce(&mut Variables)) {
    commit(world, |platform| {
        let instance = platform.instances.get_mut(name).unwrap();
        instance.earlier_variables.push(instance.variables.clone());
        change(&mut instance.variables);
        format!("edits {name} to {:?}", instance.variables)
    });
}

pub fn revise(world: &mut World, change: impl FnOnce(&mut Design)) {
    commit(world, |platform| {
        platform.earlier_designs.push(platform.design.clone());
        change(&mut platform.design);
        platform.ledger.may_lag = true;
        format!("revises the Module to {:?}", platform.design)
    });
}

pub fn abandon(world: &mut World, name: &str) {
    commit(world, |platform| {
        platform.instances.get_mut(name).unwrap().abandons = true;
        format!("sets Abandon on {name}")
    });
}

pub fn delete(world: &mut World, name: &str) {
    commit(world, |platform| {
        platform.instances.get_mut(name).unwrap().is_deleted = true;
        format!("deletes {name}")
    });
}

/// One commit at random, but for `Abandon`.
pub fn improvise(world: &mut World, rng: &mut Rng) {
    let (platform, name) = (world.platform.as_ref().unwrap(), NAMES[usize::from(rng.u8(..4) == 0)]);
    let (design, instance) = (platform.earlier_designs.last().cloned(), platform.instances.get(name).cloned());
    let Some(instance) = instance else {
        return add(world, name, if rng.u8(..4) == 0 { Mode::Approve } else { Mode::Manage });
    };
    let (value, subnet) = (rng.u8(..VALUES), SUBNETS[rng.usize(..SUBNETS.len())]);
    match rng.u8(..20) {
        0..2 => revise(world, |it| it.zone = value),
        2 => revise(world, |it| (it.size, it.place) = (value, rng.u8(..Design::PLACES))),
        3 => revise(world, |it| it.lacks_queue = !it.lacks_queue),
        4 => revise(world, |it| {
            *it = Design { zone: value, size: value, place: rng.u8(..Design::PLACES), lacks_queue: rng.bool() }
        }),
        5..7 => revise(world, |it| *it = design.unwrap_or_default()),
        _ if instance.is_deleted => {}
        7 => delete(world, name),
        // An abandoned database keeps its name, so none can take its place.
        8..13 if instance.abandons => {}
        8..11 => edit(world, name, |it| *it = instance.earlier_variables.last().unwrap_or(it).clone()),
        11..13 => edit(world, name, |it| it.zone = value),
        13..15 => edit(world, name, |it| it.password = value),
        _ => edit(world, name, |it| it.subnets = &it.subnets ^ &[subnet].into()),
    }
}

/// Removes what was abandoned, and forgets the instances of which nothing is left.
pub fn tidy(world: &mut World) {
    let is_abandoned =
        |label: &str| judge::may_be_abandoned(world, label) && !judge::is_announced(world, label, Action::Create);
    let abandoned = judge::untracked(world).filter(|(_, it)| is_abandoned(&it.fields.label));
    delete_by_hand(world, abandoned.map(|(id, _)| id.clone()).collect());
    for name in NAMES.into_iter().filter(|name| !judge::has_remains(world, name)).collect::<Vec<_>>() {
        world.platform.as_mut().unwrap().instances.retain(|other, it| *other != name || !it.is_deleted);
    }
}

fn delete_by_hand(world: &mut World, ids: Vec<String>) {
    for id in ids {
        world.say(format!("user: deletes {id} by hand"));
        world.cloud.objects.remove(&id);
    }
}

/// Nothing can be imported into a child, so the object of a lost create has to go before that is repeated.
fn undo_lost_create(world: &mut World, child: &str) {
    let made = judge::untracked(world).filter(|(_, it)| stands_for(child, &it.fields.label));
    delete_by_hand(world, made.map(|(id, _)| id.clone()).collect());
}

fn has_lost_create(status: &Status) -> bool {
    status.reason() == Some(Reason::CreateOutcomeUnknown)
}

fn waiting_plan(status: &Status) -> Option<&PlanSummary> {
    status.plan.as_ref().filter(|plan| plan.awaits_approval)
}

/// Approves each plan of an instance with this chance, and returns whether there was any to approve.
pub fn attend(world: &mut World, statuses: &Statuses, rng: &mut Rng, chance: f64) -> bool {
    let mut has_answered = false;
    for name in NAMES {
        let instance = world.platform.as_ref().unwrap().instances.get(name);
        let is_new = |plan: &&PlanSummary| instance.is_some_and(|it| it.approval != plan.id);
        if let Some(plan) = statuses.get(name).and_then(waiting_plan).filter(is_new).filter(|_| rng.f64() < chance) {
            approve(world, name, plan);
            has_answered = true;
        }
    }
    has_answered
}

/// A local run asks in a child's own status about the lost create of one that is to be deleted, and about a deletion
/// that `--prune` has put in no plan of its instance.
pub fn attend_to_leaving_children(world: &mut World, statuses: &Statuses) {
    let platform = world.platform.as_ref().unwrap();
    let (wanted, prunes) = (platform.wanted_labels(), platform.ledger.prunes);
    let asks = |status: &Status| has_lost_create(status) || (prunes && waiting_plan(status).is_some());
    let is_leaving = |name: &str| instance_of(name) != name && !wanted.iter().any(|label| stands_for(name, label));
    for (name, status) in statuses.iter().filter(|(name, status)| is_leaving(name) && asks(status)) {
        undo_lost_create(world, name);
        world.say(format!("user: approves going on with {name}"));
        world.platform.as_mut().unwrap().approvals.extend(waiting_plan(status).map(|plan| plan.id.clone()));
    }
}

fn approve(world: &mut World, name: &str, plan: &PlanSummary) {
    let steps = Vec::from_iter(plan.resources.iter().map(|it| format!("{:?} {}", it.action, it.address)));
    world.say(format!("user: approves for {name}: {}", steps.join(", ")));
    world.counts.approvals += 1;
    world.platform.as_mut().unwrap().instances.get_mut(name).unwrap().approval.clone_from(&plan.id);
    for entry in &plan.resources {
        let (Some(label), Some((_, child))) = (label_of(name, &entry.address), entry.object.split_once('/')) else {
            return fail(world, Some(format!("false alarm: the plan of {name} lists {}", entry.address)));
        };
        if entry.note.as_ref().is_some_and(|note| note.starts_with("CreateOutcomeUnknown")) {
            undo_lost_create(world, child);
        }
        let own = Vec::from_iter(world.cloud.objects.iter().filter(|(_, it)| it.fields.label == label));
        let is_unborn = own.iter().all(|(id, _)| world.trackers(id).next().is_none() || judge::is_half_made(world, id));
        let births = Vec::from_iter(own.iter().map(|(_, it)| it.birth));
        let ledger = &mut world.platform.as_mut().unwrap().ledger;
        if matches!(entry.action, Action::Replace | Action::Delete) {
            ledger.doomed.extend(births);
            ledger.doomed_unborn.extend(is_unborn.then(|| label.clone()));
        }
        ledger.dropped.extend((entry.action == Action::Replace).then(|| label.clone()));
        ledger.listed.insert(label);
    }
}
