//! Short stories that each hold a case worth keeping.

use super::{
    check,
    cloud::Kind,
    faults::{Fault, Schedule},
    judge::Statuses,
    play,
    repository::{OTHER_NAMESPACE, Resource, Sharing, Spec},
    story::Story,
    user::{move_on, rename, share},
    world::World,
};
use crate::manifest::ReplaceOrder;

type Script = &'static [fn(&mut World, &Statuses)];

const LOCAL: u64 = 1;
const CLUSTER: u64 = 0;

fn add(world: &mut World, kind: Kind, order: ReplaceOrder, parent: Option<usize>) {
    world.repository.resources.push(Resource::new(kind, order, Spec { parent, ..Spec::default() }));
}

fn edit(world: &mut World, number: usize, change: impl FnOnce(&mut Spec)) {
    let resource = &mut world.repository.resources[number];
    resource.earlier_specs.push(resource.spec.clone());
    change(&mut resource.spec);
}

fn with_a_fault_at_each_point(seed: u64, faults: &[Fault], script: Script) {
    let story = Story { seed, schedule: Schedule::Never, script };
    let points = play(story).lock().faults.write_points;
    // A story in a cluster takes seconds in a debug build, so only `make simulate` tries every point of one.
    let stride = if seed == CLUSTER && super::setting("FAULTS").is_none() { 3 } else { 1 };
    let played = (1..=points).step_by(stride).flat_map(|point| {
        faults.iter().map(move |fault| check(Story { schedule: Schedule::At(point, *fault), ..story }))
    });
    assert!(played.map(|counts| counts.faults()).sum::<u64>() > 0);
}

#[test]
fn an_update_is_reverted_whatever_became_of_it() {
    with_a_fault_at_each_point(
        LOCAL,
        &Fault::ALL,
        &[
            |world, _| {
                [Kind::Queue, Kind::Network]
                    .into_iter()
                    .for_each(|kind| add(world, kind, ReplaceOrder::DestroyFirst, None))
            },
            |world, _| edit(world, 1, |spec| (spec.password, spec.link) = (1, Some(0))),
            |world, _| edit(world, 1, |spec| *spec = Spec::default()),
        ],
    );
}

#[test]
fn a_network_is_replaced_after_its_subnet() {
    with_a_fault_at_each_point(
        LOCAL,
        &Fault::ALL,
        &[
            |world, _| {
                add(world, Kind::Network, ReplaceOrder::ReadersFirst, None);
                add(world, Kind::Subnet, ReplaceOrder::DestroyFirst, Some(0));
            },
            |world, _| edit(world, 0, |spec| spec.zone = 1),
            |_, _| {},
        ],
    );
}

#[test]
fn a_rename_in_a_cluster_survives_a_crash() {
    with_a_fault_at_each_point(
        CLUSTER,
        &[Fault::Crash],
        &[
            |world, _| add(world, Kind::Database, ReplaceOrder::DestroyFirst, None),
            |world, statuses| rename(world, 0, statuses),
        ],
    );
}

#[test]
fn a_protected_schema_keeps_its_database() {
    let script: Script = &[
        |world, _| {
            add(world, Kind::Database, ReplaceOrder::DestroyFirst, None);
            add(world, Kind::Schema, ReplaceOrder::DestroyFirst, Some(0));
            world.repository.resources[1].is_protected = true;
        },
        |world, _| edit(world, 0, |spec| spec.zone = 1),
    ];
    for seed in [LOCAL, CLUSTER] {
        assert_eq!(check(Story { seed, schedule: Schedule::Never, script }).changes, 4);
    }
}

#[test]
fn the_approval_of_a_lost_create_does_not_serve_the_resources_next_life() {
    let script: Script = &[
        // The first intent is stored, and the create never starts.
        |world, _| add(world, Kind::Network, ReplaceOrder::DestroyFirst, None),
        |_, _| {},
        |_, _| {},
        |world, _| world.repository.resources[0].is_written = false,
        |world, _| (world.repository.resources[0].is_written, world.faults.schedule) = (true, Schedule::LoseReplies),
        |world, _| world.repository.resources[0].import = None,
    ];
    assert_eq!(check(Story { seed: LOCAL, schedule: Schedule::At(3, Fault::Crash), script }).crashes, 1);
}

#[test]
fn a_local_rename_survives_a_write_that_fails() {
    with_a_fault_at_each_point(
        LOCAL,
        &Fault::ALL,
        &[
            |world, _| add(world, Kind::Queue, ReplaceOrder::DestroyFirst, None),
            |world, statuses| {
                rename(world, 0, statuses);
                edit(world, 0, |spec| spec.size = 1);
            },
        ],
    );
}

#[test]
fn a_rename_is_taken_back_whatever_became_of_it() {
    with_a_fault_at_each_point(
        LOCAL,
        &Fault::ALL,
        &[
            |world, _| add(world, Kind::Queue, ReplaceOrder::DestroyFirst, None),
            |world, statuses| {
                rename(world, 0, statuses);
                edit(world, 0, |spec| spec.password = 1);
            },
            |world, _| {
                world.repository.resources[0].renames = 0;
                edit(world, 0, |spec| spec.password = 0);
            },
        ],
    );
}

#[test]
fn a_resource_that_comes_back_does_not_drive_its_heir_out() {
    with_a_fault_at_each_point(
        LOCAL,
        &Fault::ALL,
        &[
            |world, _| add(world, Kind::Queue, ReplaceOrder::DestroyFirst, None),
            |world, _| {
                world.repository.resources[0].is_written = false;
                add(world, Kind::Queue, ReplaceOrder::DestroyFirst, None);
                edit(world, 1, |spec| spec.password = 1);
            },
            |world, _| world.repository.resources[0].is_written = true,
            |_, _| {},
        ],
    );
}

#[test]
fn a_create_over_a_vanished_object_leaves_no_password_for_applied() {
    with_a_fault_at_each_point(
        LOCAL,
        &Fault::ALL,
        &[
            |world, _| add(world, Kind::Database, ReplaceOrder::DestroyFirst, None),
            |world, _| {
                world.cloud.objects.clear();
                edit(world, 0, |spec| spec.password = 1);
            },
            |world, _| edit(world, 0, |spec| spec.password = 0),
        ],
    );
}

#[test]
fn a_leaving_reader_that_comes_back_calls_the_replacement_off() {
    with_a_fault_at_each_point(
        LOCAL,
        &[Fault::Error],
        &[
            |world, _| {
                add(world, Kind::Network, ReplaceOrder::ReadersFirst, None);
                add(world, Kind::Subnet, ReplaceOrder::DestroyFirst, Some(0));
            },
            |world, _| {
                world.repository.resources[1].is_written = false;
                edit(world, 0, |spec| spec.zone = 1);
            },
            |_, _| {},
            |world, _| world.repository.resources[1].is_written = true,
        ],
    );
}

const MOVE: Script = &[
    |world, _| {
        add(world, Kind::Network, ReplaceOrder::DestroyFirst, None);
        add(world, Kind::Subnet, ReplaceOrder::DestroyFirst, Some(0));
    },
    |world, statuses| move_on(world, 0, statuses),
];

#[test]
fn a_local_move_survives_any_fault() {
    with_a_fault_at_each_point(LOCAL, &Fault::ALL, MOVE);
}

#[test]
fn a_move_in_a_cluster_survives_a_crash() {
    const ALONE: Script = &[|world, _| add(world, Kind::Network, ReplaceOrder::DestroyFirst, None), MOVE[1]];
    with_a_fault_at_each_point(CLUSTER, &[Fault::Crash], ALONE);
}

#[test]
fn a_move_is_reverted_whatever_became_of_it() {
    const REVERT: fn(&mut World, &Statuses) = |world, _| {
        let resource = &mut world.repository.resources[0];
        (resource.renames, resource.moved_from) = (0, None);
    };
    with_a_fault_at_each_point(LOCAL, &Fault::ALL, const { &[MOVE[0], MOVE[1], REVERT] });
}

/// A database, and a schema in it from another namespace.
const SHARED: fn(&mut World, &Statuses) = |world, _| {
    share(world, Sharing::Granted);
    add(world, Kind::Database, ReplaceOrder::DestroyFirst, None);
    add(world, Kind::Schema, ReplaceOrder::DestroyFirst, Some(0));
    world.repository.resources[1].namespace = OTHER_NAMESPACE;
};

#[test]
fn a_reader_in_another_namespace_goes_only_with_its_own_approval() {
    let script: Script = &[SHARED, |world, _| edit(world, 0, |spec| spec.zone = 1), |_, _| {}, |_, _| {}];
    with_a_fault_at_each_point(LOCAL, &Fault::ALL, script);
    assert_eq!(check(Story { seed: CLUSTER, schedule: Schedule::Never, script }).changes, 8);
}

#[test]
fn a_revoked_grant_freezes_the_reader() {
    // The reader must exist before it is frozen, and waits for a database that may stay invisible for a while.
    let script: Script = &[
        SHARED,
        |_, _| {},
        |world, _| share(world, Sharing::Revoked),
        |world, _| edit(world, 1, |spec| spec.size = 1),
    ];
    for seed in [LOCAL, CLUSTER] {
        assert_eq!(check(Story { seed, schedule: Schedule::Never, script }).changes, 4);
    }
}
