//! A user who edits at random, and answers truthfully whatever a status asks.

use fastrand::Rng;

use super::{
    cloud::Kind,
    judge::{self, Statuses},
    repository::{NAMESPACE, OTHER_NAMESPACE, Resource, Sharing, Spec, number_of},
    world::World,
};
use crate::{
    manifest::ReplaceOrder,
    status::{Action, Reason, Status},
};

const MAX_RESOURCES: usize = 7;
/// Few, so that names collide and edits lead back to earlier values.
const NAMES: u8 = 5;
const VALUES: u8 = 3;

pub struct User(pub Rng);

impl User {
    fn source(&mut self, world: &World, before: usize, kind: Option<Kind>) -> Option<usize> {
        let fits = |&number: &usize| {
            number < before && kind.is_none_or(|kind| world.repository.resources[number].kind == kind)
        };
        self.0.choice(Vec::from_iter(world.repository.written().filter(fits)))
    }

    pub fn add(&mut self, world: &mut World) {
        let (number, mut kind) = (world.repository.resources.len(), Kind::ALL[self.0.usize(..Kind::ALL.len())]);
        let parent = kind.parent().and_then(|kind| self.source(world, number, Some(kind)));
        if parent.is_none() {
            kind = kind.parent().unwrap_or(kind);
        }
        let link = if self.0.u8(..3) == 0 { self.source(world, number, None) } else { None };
        let order =
            [ReplaceOrder::DestroyFirst, ReplaceOrder::ReadersFirst, ReplaceOrder::CreateFirst][self.0.usize(..3)];
        let (is_automatic, is_protected) = (self.0.u8(..3) == 0, self.0.u8(..8) == 0);
        let spec = Spec { name: self.0.u8(..NAMES), parent, link, ..Spec::default() };
        let namespace =
            if world.repository.sharing != Sharing::Unused && self.0.bool() { OTHER_NAMESPACE } else { NAMESPACE };
        world.say(format!(
            "user: adds r{number} in {namespace}, {kind:?} {order:?} automatic={is_automatic} protected={is_protected} {spec:?}"
        ));
        world.repository.resources.push(Resource {
            namespace,
            is_automatic,
            is_protected,
            ..Resource::new(kind, order, spec)
        });
    }

    /// One commit.
    pub fn edit(&mut self, world: &mut World, statuses: &Statuses) {
        world.counts.edits += 1;
        let (number, choice) = (self.0.usize(..world.repository.resources.len()), self.0.u8(..16));
        let resource = world.repository.resources[number].clone();
        if resource.is_written && choice < 2 {
            let has_object = current_id(world, number).is_some();
            return if has_object && self.0.bool() {
                move_on(world, number, statuses)
            } else {
                rename(world, number, statuses)
            };
        }
        world.consent.renamed.clear();
        world.refused.clear();
        let mut spec = resource.spec.clone();
        match choice {
            _ if choice % 4 == 0 && world.repository.sharing == Sharing::Revoked => {
                return share(world, Sharing::GrantedAgain);
            }
            15 if world.repository.sharing != Sharing::Unused => return share(world, Sharing::Revoked),
            2 if world.repository.resources.len() < MAX_RESOURCES => return self.add(world),
            _ if !resource.is_written => {
                world.say(format!("user: brings r{number} back"));
                world.repository.resources[number].returns += 1;
                return world.repository.resources[number].is_written = true;
            }
            3 => return self.remove(world, number),
            4..7 => spec = resource.earlier_specs.last().cloned().unwrap_or(spec),
            7 | 8 if resource.kind.is_named() => spec.name = self.0.u8(..NAMES),
            7..10 => spec.zone = self.0.u8(..VALUES),
            10 | 11 => spec.password = self.0.u8(..VALUES),
            12 => spec.link = if self.0.bool() { self.source(world, number, None) } else { None },
            13 | 14 if spec.parent.is_some() => {
                spec.parent = self.source(world, number, resource.kind.parent()).or(spec.parent)
            }
            _ => spec.size = self.0.u8(..VALUES),
        }
        world.say(format!("user: edits r{number} to {spec:?}"));
        let resource = &mut world.repository.resources[number];
        let earlier = std::mem::replace(&mut resource.spec, spec);
        resource.earlier_specs.push(earlier);
    }

    /// Mostly with what lies in it, and the links to it.
    fn remove(&mut self, world: &mut World, number: usize) {
        if world.repository.resources[number].is_protected {
            return;
        }
        world.say(format!("user: removes r{number}"));
        world.repository.resources[number].is_written = false;
        for reader in Vec::from_iter(world.repository.written()) {
            let Resource { spec, earlier_specs, .. } = &mut world.repository.resources[reader];
            if self.0.u8(..5) > 0 {
                if spec.link == Some(number) {
                    earlier_specs.push(spec.clone());
                    spec.link = None;
                }
                if spec.parent == Some(number) {
                    self.remove(world, reader);
                }
            }
        }
    }

    /// Reads the statuses, and does what they ask with this probability. Returns whether that changed anything.
    pub fn attend(&mut self, world: &mut World, statuses: &Statuses, diligence: f64) -> bool {
        let before = world.counts.edits;
        for (name, status) in statuses {
            if self.0.f64() < diligence {
                answer(world, name, status);
            }
        }
        world.counts.edits > before
    }
}

pub fn share(world: &mut World, sharing: Sharing) {
    world.say(format!("user: the InputGrants are {sharing:?}"));
    world.repository.sharing = sharing;
}

fn current_id(world: &World, number: usize) -> Option<String> {
    world.records.get(&world.repository.name(number))?.current_id().map(str::to_owned)
}

/// Gives the resource its next name, and returns the ID of its object.
fn next_name(world: &mut World, number: usize, statuses: &Statuses) -> Option<String> {
    let id = current_id(world, number);
    if judge::is_at_rest(world, statuses) {
        world.consent.renamed.extend(id.clone());
    }
    world.repository.resources[number].renames += 1;
    id
}

/// A rename with `movedFrom`.
pub fn move_on(world: &mut World, number: usize, statuses: &Statuses) {
    let old = world.repository.name(number);
    next_name(world, number, statuses);
    world.say(format!("user: moves {old} to {}", world.repository.name(number)));
    world.repository.resources[number].moved_from = Some(old);
    world.counts.moves += 1;
}

/// An object that the cloud named is found again only by an import.
pub fn rename(world: &mut World, number: usize, statuses: &Statuses) {
    if world.repository.resources[number].moved_from.is_some() && current_id(world, number).is_none() {
        // The earlier move has not been made, so the same `movedFrom` serves the next name.
        next_name(world, number, statuses);
        return world.say(format!("user: moves r{number} to {} instead", world.repository.name(number)));
    }
    let id = next_name(world, number, statuses);
    let resource = &mut world.repository.resources[number];
    resource.moved_from = None;
    let import = if resource.kind.is_named() { None } else { id };
    set_import(world, number, import);
    world.say(format!("user: renames r{number} to {}", world.repository.name(number)));
}

fn answer(world: &mut World, name: &str, status: &Status) {
    let (number, record) = (number_of(name), world.records.get(name));
    let import = world.repository.resources[number].import.clone();
    let is_current_name = world.repository.name(number) == name;
    let made = judge::unclaimed(world, number).find(|id| world.cloud.objects[*id].fields.label == format!("r{number}"));
    let made = made.cloned();
    let is_lost = record.is_some_and(|record| record.announces(Action::Create));
    let source = world.repository.resources[number].moved_from.as_ref().filter(|_| is_current_name);
    let is_vacant = |name: &str| world.records.get(name).is_none_or(|it| it.current.is_none() && it.intent.is_none());
    let waits_in_vain = source.is_some_and(|source| is_vacant(source) && is_vacant(name));
    match (status.reason(), made) {
        (Some(Reason::WaitingForDependency), _) if waits_in_vain => {
            world.say(format!("user: removes the movedFrom of r{number}"));
            world.counts.edits += 1;
            world.repository.resources[number].moved_from = None;
        }
        (Some(reason), Some(id)) if is_lost && reason != Reason::Applying && reason != Reason::InvalidRecord => {
            if is_current_name && world.repository.has(name) {
                return set_import(world, number, Some(id));
            }
            // It has no manifest to name the object in.
            if world.cloud.children(&id).next().is_none() {
                world.say(format!("user: deletes {id} by hand"));
                world.counts.edits += 1;
                world.cloud.objects.remove(&id);
            }
        }
        (Some(Reason::ImportFailed), _)
            if is_current_name && import.as_ref().is_some_and(|id| !world.cloud.objects.contains_key(id)) =>
        {
            set_import(world, number, None);
        }
        (Some(Reason::UpToDate), _) if is_current_name => set_import(world, number, None),
        _ => approve(world, name, status),
    }
}

fn set_import(world: &mut World, number: usize, id: Option<String>) {
    if world.repository.resources[number].import != id {
        world.say(format!("user: sets the import of r{number} to {id:?}"));
        world.counts.edits += 1;
        world.consent.importers.insert(number);
        world.repository.resources[number].import = id;
    }
}

fn approve(world: &mut World, name: &str, status: &Status) {
    let Some(plan) = status.plan.as_ref().filter(|plan| plan.awaits_approval) else { return };
    let resource = &mut world.repository.resources[number_of(name)];
    let is_futile = matches!(status.reason(), Some(Reason::ReplacementRequired | Reason::RemoteMissing))
        && world.refused.contains(&format!("r{}", number_of(name)));
    if resource.approvals.contains(&plan.id) || is_futile {
        return;
    }
    resource.approvals.push(plan.id.clone());
    let readers = if resource.order == ReplaceOrder::ReadersFirst { &plan.also_replaces[..] } else { &[] };
    let readers = readers.iter().filter(|reader| reader.namespace == resource.namespace);
    let covered = Vec::from_iter(std::iter::once(name).chain(readers.map(|reader| &*reader.name)));
    world.say(format!("user: approves {:?} of {covered:?}, which said {:?}", plan.action, status.reason().unwrap()));
    world.counts.edits += 1;
    if matches!(plan.action, Action::Replace | Action::Delete) {
        let is_unborn = |name: &&&str| world.records.get(**name).and_then(|record| record.current_id()).is_none();
        world.consent.approved_unborn.extend(covered[1..].iter().filter(is_unborn).map(|name| name.to_string()));
        let ids = covered.iter().filter_map(|name| world.records.get(*name)).flat_map(|record| record.ids());
        // The status may be about an import whose record could not be written.
        let ids = ids.chain(status.id.as_deref());
        world.consent.approved.extend(ids.filter_map(|id| Some(world.cloud.objects.get(id)?.birth)));
    }
}
