//! The rules for instances. An object is known by its label, which also begins the name of its child.

use std::collections::{BTreeMap, BTreeSet};

use super::platform::{MODULE, Platform, instance_of, stands_for};
use crate::{
    manifest::Mode,
    simulation::{
        cloud::{Fields, Object},
        judge::{Statuses, check_message, fail},
        world::{Stored, World},
    },
    status::{Action, ConditionType, Reason, Status},
};

/// What the user has agreed to and has brought about, since all was last at rest.
#[derive(Default)]
pub struct Ledger {
    /// The labels that an approved plan listed, with any action.
    pub listed: BTreeSet<String>,
    /// The births of the objects that it would delete or replace. No later object is covered.
    pub doomed: BTreeSet<u64>,
    /// The labels that it would delete or replace before they had a whole object. Each covers one.
    pub doomed_unborn: BTreeSet<String>,
    /// The labels that have been unwanted at some time, or were to be replaced. `Abandon` leaves their objects behind.
    pub dropped: BTreeSet<String>,
    /// A local run has `--prune`, which is consent to delete all that is not wanted.
    pub prunes: bool,
    /// The Module or a child was edited, which the status of an instance may not know yet.
    pub may_lag: bool,
}

fn platform(world: &World) -> &Platform {
    world.platform.as_ref().unwrap()
}

fn records_for<'a>(world: &'a World, label: &'a str) -> impl Iterator<Item = &'a Stored> {
    world.records.iter().filter(move |(name, _)| stands_for(name, label)).map(|(_, record)| record)
}

pub fn is_announced(world: &World, label: &str, action: Action) -> bool {
    records_for(world, label).any(|record| record.announces(action))
}

fn is_in_inventory(world: &World, label: &str) -> bool {
    let inventory = world.records.get(instance_of(label)).and_then(|record| record.inventory.as_ref());
    let mut names = inventory.iter().flat_map(|it| &it.children).filter_map(|child| child["object"]["name"].as_str());
    names.any(|name| stands_for(name, label))
}

pub fn untracked(world: &World) -> impl Iterator<Item = (&String, &Object)> {
    world.cloud.objects.iter().filter(|(id, _)| world.trackers(id).next().is_none())
}

pub fn may_be_abandoned(world: &World, label: &str) -> bool {
    let Platform { instances, ledger, .. } = platform(world);
    instances.get(instance_of(label)).is_some_and(|it| it.abandons) && ledger.dropped.contains(label)
}

pub fn is_half_made(world: &World, id: &str) -> bool {
    world.records.values().flat_map(Stored::objects).any(|object| object.id() == id && object.tainted)
}

fn objection_to_changing(world: &World, label: &str) -> Option<String> {
    let Platform { instances, ledger, .. } = platform(world);
    let needs_approval = instances.get(instance_of(label)).is_none_or(|it| it.mode == Mode::Approve);
    (needs_approval && !ledger.listed.contains(label))
        .then(|| format!("changed unasked: no approved plan listed {label}"))
}

pub fn before_create(world: &mut World, Fields { label, .. }: &Fields) {
    let violation = if !is_announced(world, label, Action::Create) {
        Some(format!("no intent: {label} is created with none stored"))
    } else if untracked(world).any(|(_, it)| it.fields.label == *label) && !may_be_abandoned(world, label) {
        Some(format!("made twice: {label} already has an object that no record knows"))
    } else if !is_in_inventory(world, label) {
        Some(format!("not listed: {label} is created before its instance has stored it as a child"))
    } else if records_for(world, label).count() > 1 {
        Some(format!("made twice: {label} has two children"))
    } else {
        objection_to_changing(world, label)
    };
    fail(world, violation);
}

pub fn before_update(world: &mut World, Fields { label, .. }: &Fields) {
    let violation = objection_to_changing(world, label);
    fail(world, violation);
}

pub fn before_delete(world: &mut World, id: &str) {
    let Some(Object { fields: Fields { label, .. }, birth, .. }) = world.cloud.objects.get(id).cloned() else { return };
    let (Platform { instances, ledger, .. }, name) = (platform(world), instance_of(&label));
    let instance = instances.get(name).cloned().unwrap_or_default();
    let is_pruned = ledger.prunes && !platform(world).wanted_labels().contains(&label);
    let is_asked_for = (instance.is_deleted && instance.mode != Mode::Approve) || is_pruned;
    let is_agreed = is_asked_for || ledger.doomed.contains(&birth) || is_half_made(world, id);
    // A link does not keep its reader from a replacement, which it then follows by an update.
    let is_final = instance.is_deleted && !ledger.doomed.contains(&birth) && !is_half_made(world, id);
    let reads_it = |fields: &Fields| fields.parent == id || (is_final && fields.link == id);
    // A known limit: a reader that cannot be planned is listed, but not deleted first. A failed read may be the cause,
    // or the replacement of another of its sources.
    let has_read_failed = world.counts.faults() > world.counts.at_writes;
    let is_at_risk = |Object { fields, birth, .. }: &Object| {
        let is_link_replaced = world.cloud.objects.get(&fields.link).is_none_or(|it| ledger.doomed.contains(&it.birth));
        !is_final && ledger.doomed.contains(birth) && (has_read_failed || (!fields.link.is_empty() && is_link_replaced))
    };
    let mut readers = world.cloud.objects.iter().filter(|(_, it)| reads_it(&it.fields) && !is_at_risk(it));
    let reader = readers.find(|(reader, _)| world.trackers(reader).next().is_some()).map(|(reader, _)| reader);
    let violation = match reader {
        _ if instance.abandons => Some(format!("destroyed unasked: {id} of {label}, in spite of Abandon")),
        _ if !is_announced(world, &label, Action::Delete) => {
            Some(format!("no intent: {id} is deleted with none stored"))
        }
        _ if !is_agreed && !ledger.doomed_unborn.contains(&label) => {
            Some(format!("destroyed unasked: {id} of {label}"))
        }
        Some(reader) => Some(format!("out of order: {id} is deleted before {reader}, which reads it")),
        None => None,
    };
    fail(world, violation);
    let ledger = &mut world.platform.as_mut().unwrap().ledger;
    if !is_agreed && ledger.doomed_unborn.remove(&label) {
        ledger.doomed.insert(birth);
    }
}

/// Holds at any moment.
pub fn after_step(world: &mut World, statuses: &Statuses) {
    statuses.values().for_each(|status| check_message(world, &serde_json::to_string(status).unwrap()));
    let is_excused = |label: &str| is_announced(world, label, Action::Create) || may_be_abandoned(world, label);
    let lost = untracked(world).find(|(_, it)| !is_excused(&it.fields.label));
    let alarm = statuses.iter().find(|(_, status)| status.reason() == Some(Reason::InvalidRecord));
    let mut done = platform(world).written().filter(|name| statuses.get(*name).is_some_and(is_up_to_date));
    let violation = lost
        .map(|(id, _)| format!("lost: no record has {id}"))
        .or(alarm.map(|(name, _)| format!("false alarm: {name} says InvalidRecord")))
        .or(done.find_map(|name| falsehood(world, name, &statuses[name])).filter(|_| !platform(world).ledger.may_lag));
    drop(done);
    fail(world, violation);
}

fn is_up_to_date(status: &Status) -> bool {
    status.reason() == Some(Reason::UpToDate)
}

/// How the cloud or the outputs differ from what an instance that says UpToDate asks for.
fn falsehood(world: &World, name: &str, status: &Status) -> Option<String> {
    let own = world.cloud.objects.iter().filter(|(_, it)| instance_of(&it.fields.label) == name);
    let own = Vec::from_iter(own.filter(|(id, _)| world.trackers(id).next().is_some()));
    let label = |id: &String| world.cloud.objects.get(id).map_or(id, |it| &it.fields.label).clone();
    let labelled = |it: &Fields| Fields { parent: label(&it.parent), link: label(&it.link), ..it.clone() };
    let mut both = [platform(world).wanted(name), own.iter().map(|(_, it)| labelled(&it.fields)).collect()];
    both.iter_mut().for_each(|all| all.sort_by(|a, b| a.label.cmp(&b.label)));
    let [wanted, found] = both;
    if wanted != found {
        let only =
            |these: &[Fields], those: &[Fields]| Vec::from_iter(these.iter().filter(|it| !those.contains(it)).cloned());
        let (lacking, spare) = (only(&wanted, &found), only(&found, &wanted));
        return Some(format!("falsely UpToDate: {name} lacks {lacking:?} and has {spare:?} among {}", found.len()));
    }
    let subnets = own.iter().filter_map(|(id, it)| Some((it.fields.label.split_once("-sub-")?.1, id)));
    let outputs = serde_json::json!({"subnets": BTreeMap::from_iter(subnets)});
    (status.outputs.as_ref() != Some(&outputs))
        .then(|| format!("falsely UpToDate: {name} shows {:?} for {outputs}", status.outputs))
}

/// Whether there is any trace of the instance.
pub fn has_remains(world: &World, name: &str) -> bool {
    let labels = world.cloud.objects.values().map(|it| &it.fields.label);
    world.records.keys().chain(&world.in_namespace).chain(labels).any(|it| instance_of(it) == name)
}

/// `None` once each instance is UpToDate with the right objects, or has left nothing behind.
pub fn unrest(world: &World, statuses: &Statuses) -> Option<String> {
    let stuck = |name: &str| {
        let all = statuses.iter().filter_map(|(name, it)| Some((name, it.condition(ConditionType::Synced)?)));
        let open =
            all.filter(|(_, it)| !it.is_true()).map(|(name, it)| format!("{name}: {}: {}", it.reason, it.message));
        format!("stuck: {name}, among {:?}", Vec::from_iter(open))
    };
    // A local run has no status for a Module.
    let revision = statuses.get(MODULE).map(|module| &module.revision);
    for (name, instance) in &platform(world).instances {
        let status = statuses.get(*name).filter(|it| is_up_to_date(it) && revision.is_none_or(|id| *id == it.revision));
        let Some(status) = status.filter(|_| !instance.is_deleted) else { return Some(stuck(name)) };
        if let Some(falsehood) = falsehood(world, name, status) {
            return Some(falsehood);
        }
    }
    let is_idle = |name: &String, record: &Stored| {
        record.intent.is_none() && record.deposed.is_empty() && statuses.get(name).is_some_and(is_up_to_date)
    };
    let busy = world.records.iter().find(|(name, record)| !is_idle(name, record)).map(|(name, _)| name);
    let unsettled = statuses.iter().find(|(_, status)| !is_up_to_date(status)).map(|(name, _)| name);
    busy.or(unsettled).map(|name| stuck(name))
}
