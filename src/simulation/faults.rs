//! Where and how things fail.
//!
//! An effect is a call to the cloud, to the API server or to the disk. Each has a point before it and one after it,
//! and any point may be given a fault.

use std::{
    ops::AddAssign,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use tokio::time::sleep;

use super::world::{Shared, World};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The process ends, and has no further effect.
    Crash,
    /// The request or the reply does not arrive.
    Loss,
    /// The other side answers with an error. After the effect, that is although it did the work.
    Error,
}

impl Fault {
    pub const ALL: [Self; 3] = [Self::Crash, Self::Loss, Self::Error];
}

#[derive(Clone, Copy, Debug)]
pub enum Schedule {
    Never,
    Random,
    /// Only at the point with this number, among those of changes and writes.
    At(u64, Fault),
    /// The reply to each change is lost.
    LoseReplies,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// A create, an update or a deletion in the cloud.
    Change,
    /// A write to the API server or to the disk.
    Write,
    Read,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Side {
    Before,
    After,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counts {
    pub runs: u64,
    pub points: u64,
    pub crashes: u64,
    pub losses: u64,
    pub errors: u64,
    /// The faults at changes and writes.
    pub at_writes: u64,
    pub changes: u64,
    pub edits: u64,
    /// Of the plans of instances.
    pub approvals: u64,
    pub hand_overs: u64,
    pub moves: u64,
    /// Those that came as far as dropping the old key.
    pub key_rotations: u64,
}

impl Counts {
    pub fn faults(&self) -> u64 {
        self.crashes + self.losses + self.errors
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.runs += other.runs;
        self.points += other.points;
        self.crashes += other.crashes;
        self.losses += other.losses;
        self.errors += other.errors;
        self.at_writes += other.at_writes;
        self.changes += other.changes;
        self.edits += other.edits;
        self.approvals += other.approvals;
        self.hand_overs += other.hand_overs;
        self.moves += other.moves;
        self.key_rotations += other.key_rotations;
    }
}

pub struct Faults {
    pub schedule: Schedule,
    /// At a change. Other effects are far more frequent, and get less.
    rate: f64,
    /// The points of changes and writes so far.
    pub write_points: u64,
    rng: fastrand::Rng,
}

impl Faults {
    pub fn new(schedule: Schedule, mut rng: fastrand::Rng) -> Self {
        Self { schedule, rate: 0.05 + 0.45 * rng.f64(), write_points: 0, rng }
    }

    fn at(&mut self, effect: Effect, side: Side) -> Option<Fault> {
        self.write_points += u64::from(effect != Effect::Read);
        match self.schedule {
            Schedule::Never => None,
            Schedule::At(chosen, fault) => (effect != Effect::Read && chosen == self.write_points).then_some(fault),
            Schedule::LoseReplies => ((effect, side) == (Effect::Change, Side::After)).then_some(Fault::Loss),
            Schedule::Random => {
                let (share, crashes) = match effect {
                    Effect::Change => (1.0, 0.3),
                    Effect::Write => (0.5, 0.15),
                    Effect::Read => (0.2, 0.02),
                };
                let other = if self.rng.bool() { Fault::Loss } else { Fault::Error };
                (self.rng.f64() < self.rate * share)
                    .then(|| if self.rng.f64() < crashes { Fault::Crash } else { other })
            }
        }
    }

    /// Mostly short, so that calls interleave, and now and then longer than a Lease.
    pub fn delay(&mut self, effect: Effect) -> Duration {
        Duration::from_millis(match (effect, self.rng.u8(..100)) {
            (Effect::Change, 0) => self.rng.u64(..200_000),
            (Effect::Change, _) => self.rng.u64(..3000),
            (_, 0) => self.rng.u64(..2000),
            (_, 1..30) => self.rng.u64(..20),
            _ => 0,
        })
    }
}

/// How a call ended for its caller.
pub enum Call<T> {
    Done(T),
    NotDone(Fault),
    DoneBut(T, Fault),
}

/// A local run, a controller or a sidecar. Tasks cannot be killed, so a crash only cuts it off from the world.
#[derive(Clone)]
pub struct Process {
    pub world: Shared,
    pub name: String,
    is_dead: Arc<AtomicBool>,
}

impl Process {
    pub fn new(world: &Shared, name: impl Into<String>) -> Self {
        Self { world: world.clone(), name: name.into(), is_dead: Arc::default() }
    }

    pub fn is_dead(&self) -> bool {
        self.is_dead.load(Ordering::Relaxed)
    }

    pub fn kill(&self) {
        self.is_dead.store(true, Ordering::Relaxed);
    }

    fn point(&self, world: &mut World, effect: Effect, side: Side, what: &str) -> Option<Fault> {
        if self.is_dead() {
            return Some(Fault::Crash);
        }
        world.counts.points += 1;
        let fault = world.faults.at(effect, side)?;
        *match fault {
            Fault::Crash => &mut world.counts.crashes,
            Fault::Loss => &mut world.counts.losses,
            Fault::Error => &mut world.counts.errors,
        } += 1;
        world.counts.at_writes += u64::from(effect != Effect::Read);
        if fault == Fault::Crash || effect != Effect::Read {
            world.say(format!("{}: {fault:?} {side:?} {what}", self.name));
        }
        if fault == Fault::Crash {
            self.kill();
        }
        Some(fault)
    }

    /// An effect that takes no time.
    pub fn perform<T>(&self, effect: Effect, what: &str, work: impl FnOnce(&mut World) -> T) -> Call<T> {
        let world = &mut *self.world.lock();
        if let Some(fault) = self.point(world, effect, Side::Before, what) {
            return Call::NotDone(fault);
        }
        let result = work(world);
        match self.point(world, effect, Side::After, what) {
            Some(fault) => Call::DoneBut(result, fault),
            None => Call::Done(result),
        }
    }

    pub async fn call<T>(&self, effect: Effect, what: &str, work: impl FnOnce(&mut World) -> T) -> Call<T> {
        self.pause(effect).await;
        let call = self.perform(effect, what, work);
        self.pause(effect).await;
        match call {
            Call::Done(result) | Call::DoneBut(result, _) if self.is_dead() => Call::DoneBut(result, Fault::Crash),
            call => call,
        }
    }

    pub async fn pause(&self, effect: Effect) {
        let delay = self.world.lock().faults.delay(effect);
        if !delay.is_zero() && !self.is_dead() {
            sleep(delay).await;
        }
    }
}
