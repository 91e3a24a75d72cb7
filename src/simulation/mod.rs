//! Deterministic simulation: the real engine and drivers against a cloud in memory, from a seed.
//!
//! `docs/contributing/simulation.md` says how to run it and how to read a failure.
#![allow(clippy::unwrap_used, reason = "all of it is a test")]

mod api_server;
mod cases;
mod cloud;
mod cluster;
mod faults;
mod instances;
mod judge;
mod local;
mod provider;
mod repository;
mod rotation;
mod story;
mod transport;
mod user;
mod world;

use std::{
    num::NonZero,
    sync::atomic::{AtomicU64, Ordering},
};

use parking_lot::Mutex;

use self::{
    cluster::Cluster,
    faults::{Counts, Schedule},
    local::Local,
    story::Story,
    world::Shared,
};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const TRACE_LINES: usize = 40;

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().filter(|text| !text.is_empty()).map(|text| text.parse().unwrap())
}

/// One seed in four is for a cluster, which takes longer.
fn is_for_cluster(seed: u64) -> bool {
    seed.is_multiple_of(4)
}

fn play(story: Story) -> Shared {
    if is_for_cluster(story.seed) { story.play::<Cluster>() } else { story.play::<Local>() }
}

fn verdict(story: Story, lines: usize) -> Result<Counts, String> {
    outcome(&play(story), story.seed, story.schedule, lines)
}

/// Fails with the seed and the end of the trace.
fn outcome(world: &Shared, seed: u64, schedule: Schedule, lines: usize) -> Result<Counts, String> {
    let world = world.lock();
    let Some(violation) = &world.violation else { return Ok(world.counts) };
    let trace = world.trace[world.trace.len().saturating_sub(lines)..].join("\n");
    Err(format!("seed {seed} with {schedule:?} faults: {violation}\n{trace}"))
}

fn check(story: Story) -> Counts {
    verdict(story, TRACE_LINES).unwrap_or_else(|failure| panic!("{failure}"))
}

#[test]
fn random_stories_keep_the_rules() {
    let mut counts = Counts::default();
    (0..8).for_each(|seed| counts += check(Story::random(seed)));
    assert!(counts.crashes > 0 && counts.losses > 0 && counts.errors > 0 && counts.hand_overs > 0, "{counts:?}");
    assert!(counts.moves > 0, "{counts:?}");
}

#[test]
fn a_seed_always_takes_the_same_course() {
    for seed in [0, 1] {
        let [first, second] = [(); 2].map(|()| play(Story::random(seed)));
        assert_eq!(first.lock().trace, second.lock().trace);
    }
}

/// `make simulate`.
#[test]
#[ignore = "takes minutes"]
fn many_faults() {
    campaign("resources", 1, |seed, lines| verdict(Story::random(seed), lines));
}

fn in_parallel(work: impl Fn() + Sync) {
    std::thread::scope(|scope| {
        (0..std::thread::available_parallelism().map_or(1, NonZero::get)).for_each(|_| drop(scope.spawn(&work)))
    });
}

/// Plays seeds until it has had one in `divisor` of the faults that were asked for. It goes on after a failure, to show
/// how many kinds there are.
fn campaign(subject: &str, divisor: u64, verdict: impl Fn(u64, usize) -> Result<Counts, String> + Sync) {
    let (first, wanted) = (setting("SEED").unwrap_or(0), setting("FAULTS").unwrap_or(0) / divisor);
    let (next, totals, failures) = (AtomicU64::new(first), Mutex::new([Counts::default(); 2]), Mutex::new(Vec::new()));
    let is_enough = || totals.lock().iter().map(Counts::faults).sum::<u64>() >= wanted || failures.lock().len() >= 50;
    in_parallel(|| {
        loop {
            let seed = next.fetch_add(1, Ordering::Relaxed);
            if seed > first && is_enough() {
                return;
            }
            match verdict(seed, if wanted == 0 { usize::MAX } else { TRACE_LINES }) {
                Ok(counts) => totals.lock()[usize::from(is_for_cluster(seed))] += counts,
                Err(failure) => failures.lock().push(failure),
            }
        }
    });
    for (driver, counts) in ["local runner", "controller"].iter().zip(*totals.lock()) {
        println!("{subject}, {driver}: {} faults, {counts:?}", counts.faults());
    }
    assert!(failures.lock().is_empty(), "\n{}", failures.lock().join("\n\n"));
}
