//! Stories with a Module and its instances, on the same drivers and the same cloud as those with resources.

pub mod judge;
pub mod platform;
mod story;
mod user;

use parking_lot::Mutex;

use self::{platform::Design, story::Story};
use super::{
    TRACE_LINES, campaign,
    cluster::Cluster,
    faults::{Counts, Fault, Schedule},
    in_parallel, is_for_cluster,
    local::Local,
    outcome, setting,
    world::{Shared, World},
};
use crate::manifest::Mode;

const CLUSTER: u64 = 0;
const LOCAL: u64 = 1;

/// The revision has an update, a move, a replacement with readers and a removal.
const ROLLOUT: &[fn(&mut World)] = &[
    |world| user::add(world, "blue", Mode::Manage),
    |world| user::edit(world, "blue", |it| (it.subnets, it.password) = (['a', 'b'].into(), 1)),
    |world| user::revise(world, |it| *it = Design { zone: 1, size: 1, place: 1, lacks_queue: true }),
    |world| user::delete(world, "blue"),
];

fn play(story: Story) -> Shared {
    if is_for_cluster(story.seed) { story.play::<Cluster>() } else { story.play::<Local>() }
}

fn verdict(story: Story, lines: usize) -> Result<Counts, String> {
    outcome(&play(story), story.seed, story.schedule, lines)
}

fn check(story: Story) -> Counts {
    verdict(story, TRACE_LINES).unwrap_or_else(|failure| panic!("{failure}"))
}

/// The rollout once for each fault at each point. Every act of it gets that fault at its own point of that number.
fn rollouts_with_faults(seed: u64) -> impl Iterator<Item = Story> {
    let story = Story { seed, schedule: Schedule::Never, script: ROLLOUT };
    let points = play(story).lock().faults.write_points;
    (1..=points).flat_map(move |point| Fault::ALL.map(|fault| Story { schedule: Schedule::At(point, fault), ..story }))
}

#[test]
fn a_rollout_takes_one_approval_and_changes_no_more_than_it_must() {
    // In a cluster, the queue that is to go still follows the new network first.
    for (seed, revising) in [(LOCAL, 9), (CLUSTER, 10)] {
        let counts = check(Story { seed, schedule: Schedule::Never, script: ROLLOUT });
        assert_eq!((counts.approvals, counts.changes), (1, 5 + 2 + revising + 5), "seed {seed}");
    }
}

#[test]
fn an_unwanted_child_waits_for_its_approval() {
    let script: &[fn(&mut World)] =
        &[|world| user::add(world, "blue", Mode::Manage), |world| user::edit(world, "blue", |it| it.subnets.clear())];
    for seed in [LOCAL, CLUSTER] {
        assert_eq!(check(Story { seed, schedule: Schedule::Never, script }).approvals, 1);
    }
}

/// The stride has no factor in common with the number of faults, or with the two sides of an effect.
#[test]
fn a_local_rollout_survives_a_fault_at_some_of_its_points() {
    assert!(rollouts_with_faults(LOCAL).step_by(29).map(|story| check(story).faults()).sum::<u64>() > 0);
}

#[test]
fn a_rollout_in_a_cluster_survives_a_fault_at_some_of_its_points() {
    for (point, fault) in [(12, Fault::Crash), (36, Fault::Loss), (61, Fault::Crash)] {
        assert!(check(Story { seed: CLUSTER, schedule: Schedule::At(point, fault), script: ROLLOUT }).faults() > 0);
    }
}

/// Those in a cluster take too long for a debug build.
#[test]
fn random_local_stories_keep_the_rules() {
    let mut counts = Counts::default();
    [1, 2, 3].into_iter().for_each(|seed| counts += check(Story::random(seed)));
    assert!(counts.crashes > 0 && counts.losses > 0 && counts.errors > 0 && counts.approvals > 0, "{counts:?}");
}

/// `make simulate`.
#[test]
#[ignore = "takes minutes"]
fn many_faults() {
    campaign("instances", 4, |seed, lines| verdict(Story::random(seed), lines));
}

/// `make simulate`, unless that is asked for one seed. With `STRIDE`, only one story in so many.
#[test]
#[ignore = "takes minutes"]
fn many_faults_one_at_each_point_of_a_rollout() {
    if setting("FAULTS") == Some(0) {
        return;
    }
    for (driver, seed) in [("local runner", LOCAL), ("controller", CLUSTER)] {
        let stories = rollouts_with_faults(seed).step_by(setting("STRIDE").map_or(1, |it| it.try_into().unwrap()));
        let (stories, total) = (Mutex::new(stories), Mutex::new(Counts::default()));
        let next = || stories.lock().next();
        in_parallel(|| std::iter::from_fn(next).map(check).for_each(|counts| *total.lock() += counts));
        let total = total.into_inner();
        println!("rollouts, {driver}: {} faults, {total:?}", total.faults());
    }
}
