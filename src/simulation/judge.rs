//! The rules, checked against the cloud and the stored records. Nothing here asks the engine for its opinion.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    cloud::{Cloud, Fields, Kind},
    instances,
    repository::{PASSWORD, Resource, Sharing, Spec, number_of},
    world::{Stored, World},
};
use crate::{
    manifest::ReplaceOrder,
    status::{Action, ConditionType, Reason, Status},
};

/// By the name of their resource. Only those that are about its latest spec.
pub type Statuses = BTreeMap<String, Status>;

/// What the user has agreed to, and has brought about.
#[derive(Default)]
pub struct Consent {
    /// The resources whose deletion was asked for.
    pub leaving: BTreeSet<String>,
    /// The births of the objects that an approved plan was about. No later object is covered.
    pub approved: BTreeSet<u64>,
    /// The readers that an approved plan listed before they had an object.
    pub approved_unborn: BTreeSet<String>,
    /// The IDs of objects that were only renamed.
    pub renamed: BTreeSet<String>,
    /// The births of the objects that an older record, which the user restored, does not know.
    pub orphans: BTreeSet<u64>,
    /// The resources whose records were restored, and so may be wrong about what no read returns.
    pub restored: BTreeSet<usize>,
    /// Those that have imported an object, and so leave it the fields that their spec does not set.
    pub importers: BTreeSet<usize>,
}

pub fn fail(world: &mut World, violation: Option<String>) {
    if world.violation.is_none() {
        world.violation = violation;
    }
}

fn resource<'a>(world: &'a World, name: &str) -> &'a Resource {
    &world.repository.resources[number_of(name)]
}

fn announcing(world: &World, action: Action) -> impl Iterator<Item = (&String, &Stored)> {
    world.records.iter().filter(move |(_, record)| record.announces(action) && !record.moves.is_arriving)
}

/// The resources that stay, and have this as their current object.
fn owners<'a>(world: &'a World, id: &'a str) -> impl Iterator<Item = &'a String> {
    world.trackers(id).filter(move |name| {
        let record = &world.records[*name];
        !world.consent.leaving.contains(*name) && record.current_id() == Some(id) && !record.moves.is_arriving
    })
}

/// The objects that no record has, unless the user is the cause.
fn untracked(world: &World) -> impl Iterator<Item = &String> {
    accountable(world).filter(|id| world.trackers(id).next().is_none())
}

/// Those, and the ones that only another resource's restored record has, which may mean an earlier object of that ID.
pub fn unclaimed(world: &World, number: usize) -> impl Iterator<Item = &String> {
    let is_doubtful =
        move |name: &String| number_of(name) != number && world.consent.restored.contains(&number_of(name));
    accountable(world).filter(move |id| world.trackers(id).all(is_doubtful))
}

fn accountable(world: &World) -> impl Iterator<Item = &String> {
    world.cloud.objects.iter().filter(|(_, object)| !world.consent.orphans.contains(&object.birth)).map(|(id, _)| id)
}

pub fn before_create(world: &mut World, kind: Kind, fields: &Fields) {
    if world.platform.is_some() {
        return instances::judge::before_create(world, fields);
    }
    let number = number_of(&fields.label);
    let creators = Vec::from_iter(
        announcing(world, Action::Create).map(|(name, _)| name).filter(|name| number_of(name) == number),
    );
    let overwritten =
        Cloud::id_of(kind, fields).filter(|id| kind == Kind::Queue && world.cloud.objects.contains_key(id));
    let owner = overwritten.as_ref().and_then(|id| owners(world, id).find(|owner| number_of(owner) != number));
    let made = untracked(world).filter(|id| world.cloud.objects[*id].fields.label == fields.label);
    let violation = match (creators.len(), owner, made.count()) {
        (0, ..) => Some(format!("no intent: r{number} creates with none stored")),
        (_, Some(owner), _) => Some(format!("two owners: the create of r{number} overwrites the object of {owner}")),
        (intents, _, made) if made >= intents => {
            Some(format!("made twice: r{number} already has an object that no record knows"))
        }
        _ => None,
    };
    fail(world, violation);
}

pub fn before_update(world: &mut World, id: &str, fields: &Fields) {
    if world.platform.is_some() {
        instances::judge::before_update(world, fields);
    }
    // A deletion may begin with an update, which lifts a guard.
    let mut announced = announcing(world, Action::Update).chain(announcing(world, Action::Delete));
    let is_announced = announced.any(|(_, record)| record.ids().any(|own| own == id));
    drop(announced);
    fail(world, (!is_announced).then(|| format!("no intent: {id} is updated with none stored")));
}

pub fn before_delete(world: &mut World, id: &str) {
    if world.platform.is_some() {
        instances::judge::before_delete(world, id);
    } else if world.cloud.objects.contains_key(id) && world.cloud.refuses_deletion(id).is_none() {
        let violation = objection_to_deleting(world, id);
        fail(world, violation);
    }
}

fn objection_to_deleting(world: &World, id: &str) -> Option<String> {
    let Some((name, record)) = announcing(world, Action::Delete).find(|(_, record)| record.ids().any(|own| own == id))
    else {
        return Some(format!("no intent: {id} is deleted with none stored"));
    };
    let is_restored = |name: &str| world.consent.restored.contains(&number_of(name));
    if let Some(owner) = owners(world, id).find(|owner| *owner != name && !is_restored(owner)) {
        return Some(format!("two owners: {name} deletes {id}, which {owner} manages"));
    }
    let (is_leaving, own) = (world.consent.leaving.contains(name), resource(world, name));
    let is_half_made = record.objects().any(|object| object.id() == id && object.tainted);
    let fields = &world.cloud.objects[id].fields;
    let is_replaced_by = |spec: &Spec| {
        spec.parent.is_some()
            || fields.zone != format!("z{}", spec.zone)
            || (own.kind.is_named() && fields.name != format!("n{}", spec.name))
    };
    let is_agreed = (own.is_automatic && own.specs().any(is_replaced_by))
        || world.consent.approved_unborn.contains(name)
        || world.consent.approved.contains(&world.cloud.objects[id].birth);
    if world.consent.renamed.contains(id) || !(is_leaving || is_half_made || (is_agreed && !own.is_protected)) {
        return Some(format!("destroyed unasked: {name} deletes {id}"));
    }
    // Only a destroy-first replacement says that it takes with it what lies inside.
    let is_announced = !record.was_leaving && record.current_id() == Some(id);
    // A known limit: records name their sources, so a reader that never followed its source's object to an heir counts
    // as a reader of the next resource with the source's name.
    let has_lost_track = |reader: &&String| {
        let source = resource(world, reader).spec.parent.filter(|source| *source != number_of(name));
        let heeded =
            source.is_some_and(|_| resource(world, reader).specs().any(|it| it.parent == Some(number_of(name))));
        !heeded && source.is_some_and(|source| world.repository.resources[source].returns > 0)
    };
    let mut inside = world.cloud.children(id).flat_map(|child| owners(world, child)).filter(|it| !has_lost_track(it));
    // Its approval covers no other namespace, which only a revoked InputGrant frees it of.
    let victim = inside.find(|owner| match world.repository.are_apart(number_of(owner), number_of(name)) {
        true => world.repository.sharing == Sharing::Granted,
        false => !is_announced || resource(world, owner).is_protected,
    })?;
    Some(format!("destroyed unasked: the object of {victim} goes with {id}, which {name} deletes"))
}

pub fn check_message(world: &mut World, message: &str) {
    fail(world, message.contains(PASSWORD).then(|| format!("secret shown: {message}")));
}

/// Holds at any moment.
pub fn after_step(world: &mut World, statuses: &Statuses) {
    let is_expected = |id: &&String| {
        let number = number_of(&world.cloud.objects[*id].fields.label);
        world.records.iter().any(|(name, record)| record.announces(Action::Create) && number_of(name) == number)
    };
    let lost = untracked(world).find(|id| !is_expected(id)).map(|id| format!("lost: no record has {id}"));
    let violation = lost.or_else(|| statuses.iter().find_map(|(name, status)| falsehood(world, name, status, false)));
    fail(world, violation);
}

/// What is wrong with a status. Until things are `at_rest`, it may lag behind what other resources have done.
fn falsehood(world: &World, name: &str, status: &Status, at_rest: bool) -> Option<String> {
    if serde_json::to_string(status).unwrap().contains(PASSWORD) {
        return Some(format!("secret shown: in the status of {name}"));
    }
    if status.reason() == Some(Reason::InvalidRecord) && !world.consent.restored.contains(&number_of(name)) {
        return Some(format!("false alarm: {name} says InvalidRecord, and nothing was restored"));
    }
    if status.reason() != Some(Reason::UpToDate) || !world.repository.has(name) {
        return None;
    }
    let (number, id) = (number_of(name), status.id.as_deref().unwrap_or_default());
    if at_rest && world.repository.is_cut_off(number) {
        return Some(format!("falsely UpToDate: {name} reads another namespace with no InputGrant"));
    }
    let Some(object) = world.cloud.objects.get(id) else {
        return at_rest.then(|| format!("falsely UpToDate: the object of {name} does not exist"));
    };
    let (spec, mut wanted) = (&resource(world, name).spec, world.repository.fields(number));
    let id_of = |source: Option<usize>| {
        let record = source.and_then(|source| world.records.get(&world.repository.name(source)));
        record.and_then(Stored::current_id).unwrap_or_default().to_owned()
    };
    (wanted.parent, wanted.link) = match at_rest {
        true => (id_of(spec.parent), id_of(spec.link)),
        false => (object.fields.parent.clone(), object.fields.link.clone()),
    };
    if world.consent.restored.contains(&number) {
        wanted.password.clone_from(&object.fields.password);
    }
    if spec.link.is_none() && (world.consent.restored.contains(&number) || world.consent.importers.contains(&number)) {
        wanted.link.clone_from(&object.fields.link);
    }
    if let Some(other) =
        owners(world, id).find(|other| at_rest && *other != name && !world.consent.restored.contains(&number_of(other)))
    {
        return Some(format!("two owners: {name} and {other} have {id}"));
    }
    let is_current = at_rest
        || world.records.get(name).is_some_and(|record| record.intent.is_none() && record.current_id() == Some(id));
    (is_current && wanted != object.fields)
        .then(|| format!("falsely UpToDate: {name} asks for {wanted:?} and has {:?}", object.fields))
}

pub fn is_at_rest(world: &World, statuses: &Statuses) -> bool {
    let is_done = |name: &String| statuses.get(name).is_some_and(|status| status.reason() == Some(Reason::UpToDate));
    world.repository.written().all(|number| is_done(&world.repository.name(number)))
        && world.records.iter().all(|(name, record)| {
            is_done(name)
                && world.repository.has(name)
                && record.deposed.is_empty()
                && record.intent.is_none()
                && record.current_id().is_some_and(|id| world.cloud.objects.contains_key(id))
        })
}

/// Holds once the faults have stopped and the user has answered everything: whatever waits has a cause in the
/// manifests or in the cloud.
pub fn unrest(world: &World, statuses: &Statuses) -> Option<String> {
    let written = world.repository.written().map(|number| world.repository.name(number));
    let (mut waiting, mut explained) = (Vec::new(), BTreeSet::new());
    for name in BTreeSet::from_iter(written.chain(world.records.keys().cloned())) {
        let Some((status, reason)) = statuses.get(&name).and_then(|status| Some((status, status.reason()?))) else {
            return Some(format!("stuck: {name} has no status for its latest spec"));
        };
        let says = status.condition(ConditionType::Synced).map_or("", |synced| &synced.message);
        let stuck = format!("stuck: {name} says {reason:?}: {says}");
        match reason {
            Reason::UpToDate => {}
            _ if says.is_empty() => return Some(stuck),
            _ if has_own_cause(world, &name, status) => explained.extend([number_of(&name)]),
            Reason::WaitingForDependency | Reason::WaitingForReaders | Reason::WaitingForSuccessor => {
                waiting.push((number_of(&name), stuck))
            }
            _ => return Some(stuck),
        }
        if let Some(falsehood) = falsehood(world, &name, status, true) {
            return Some(falsehood);
        }
    }
    let explained = with_connected(world, explained);
    waiting.into_iter().find(|(number, _)| !explained.contains(number)).map(|(_, stuck)| stuck)
}

fn has_own_cause(world: &World, name: &str, status: &Status) -> bool {
    let (repository, number, own) = (&world.repository, number_of(name), resource(world, name));
    let is_gone = |source: usize| {
        !repository.resources[source].is_written || world.consent.leaving.contains(&repository.name(source))
    };
    let is_refused = world.refused.contains(&format!("r{number}"));
    match status.reason() {
        Some(Reason::WaitingForDependency) => own.spec.sources().any(is_gone) || repository.is_cut_off(number),
        Some(Reason::WaitingForReaders) => {
            let is_read =
                repository.written().any(|reader| repository.resources[reader].spec.sources().any(|it| it == number));
            (is_gone(number) && repository.name(number) == name && is_read)
                || (repository.has(name) && own.spec.sources().any(is_gone))
        }
        // A local run does not rename a reader while its source is being replaced readers first.
        Some(Reason::WaitingForSuccessor) => {
            let evicts =
                |source: &Resource| source.order == ReplaceOrder::ReadersFirst && !source.earlier_specs.is_empty();
            own.renames > 0
                && with_connected(world, [number].into())
                    .into_iter()
                    .any(|it| it < number && evicts(&repository.resources[it]))
        }
        Some(Reason::ApplyFailed | Reason::RemoteMissing) => is_refused,
        Some(Reason::Conflict) => has_namesake(world, name),
        Some(Reason::ImportFailed) => own.import.as_ref().is_some_and(|id| world.trackers(id).next().is_some()),
        Some(Reason::InvalidSpec) => own.is_protected && world.consent.leaving.contains(name),
        Some(Reason::ReplacementRequired) if status.plan.as_ref().is_some_and(|plan| plan.refused) => {
            with_connected(world, [number].into())
                .into_iter()
                .any(|other| other >= number && repository.resources[other].is_protected)
        }
        Some(Reason::ReplacementRequired) => is_refused,
        _ => false,
    }
}

/// Adds the resources that have ever read one of these or been read by it, and those that may be one of them renamed.
fn with_connected(world: &World, mut numbers: BTreeSet<usize>) -> BTreeSet<usize> {
    let all = &world.repository.resources;
    let reads = |reader: usize, source: usize| all[reader].specs().flat_map(Spec::sources).any(|it| it == source);
    let are_connected = |a: usize, b: usize| reads(a, b) || reads(b, a) || all[a].kind == all[b].kind;
    while let Some(next) =
        (0..all.len()).find(|a| !numbers.contains(a) && numbers.iter().any(|b| are_connected(*a, *b)))
    {
        numbers.insert(next);
    }
    numbers
}

/// Whether another record has the object that this resource has or asks for, or is in the middle of making it.
fn has_namesake(world: &World, name: &str) -> bool {
    let suffix = format!("/{}", world.repository.fields(number_of(name)).name);
    let is_same = |id: &str| id.ends_with(&suffix) || world.trackers(id).any(|tracker| tracker == name);
    let own = resource(world, name);
    world.records.iter().any(|(other, record)| {
        let theirs = resource(world, other);
        let is_making = record.current_id().is_none() || record.reserved.is_some();
        let may_reserve = is_making && theirs.specs().any(|spec| spec.name == own.spec.name);
        other != name && theirs.kind == own.kind && (record.ids().any(is_same) || may_reserve)
    })
}

/// Holds once everything has been removed from the repository. Only an orphan can keep its network, and its sources.
pub fn leftovers(world: &World, statuses: &Statuses) -> Option<String> {
    let orphans =
        world.cloud.objects.values().filter(|it| it.kind == Kind::Subnet && world.consent.orphans.contains(&it.birth));
    let blocked = with_connected(
        world,
        orphans.flat_map(|it| world.trackers(&it.fields.parent)).map(|name| number_of(name)).collect(),
    );
    let name = world.records.keys().find(|name| !blocked.contains(&number_of(name)))?;
    let says = statuses.get(name).and_then(|status| status.condition(ConditionType::Synced));
    Some(format!("stuck: {name} is not deleted, and says {:?}", says.map(|it| (&it.reason, &it.message))))
}
