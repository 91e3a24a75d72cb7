//! One run with a Module: acts under faults, and after each a calm in which all must come to rest.

use std::time::Duration;

use fastrand::Rng;

use super::{
    judge::{self, Ledger},
    platform::Platform,
    user::{self, NAMES},
};
use crate::simulation::{
    faults::Schedule,
    judge::{Statuses, fail},
    story::{Driver, PATIENCE, in_new_world},
    world::{Shared, World},
};

const ACTS: usize = 3;
const STEPS_IN_AN_ACT: usize = 12;
const GLANCE: Duration = Duration::from_secs(5);
/// Longer than the `interval` of an instance, so each object is checked in it.
const REST: Duration = Duration::from_secs(150);
const CALM_ROUNDS: usize = 40;

#[derive(Clone, Copy)]
pub struct Story {
    pub seed: u64,
    /// Its points are counted anew in each act.
    pub schedule: Schedule,
    /// One commit for each act. Without any, the acts are random.
    pub script: &'static [fn(&mut World)],
}

impl Story {
    pub fn random(seed: u64) -> Self {
        Self { seed, schedule: Schedule::Random, script: &[] }
    }

    pub fn play<D: Driver>(self) -> Shared {
        in_new_world(self.seed, self.schedule, async |world, mut rng| {
            let mut sometimes = || self.script.is_empty() && rng.u8(..3) == 0;
            let (creates_first, approves_revisions) = (sometimes(), sometimes());
            world.lock().platform = Some(Platform { creates_first, approves_revisions, ..Platform::default() });
            world.lock().say(format!("create_before_destroy={creates_first}, Approve={approves_revisions}"));
            let driver = D::new(world, rng.fork());
            Play { story: self, world: world.clone(), driver, rng, longest_act: 0 }.run().await;
        })
    }
}

struct Play<D> {
    story: Story,
    world: Shared,
    driver: D,
    rng: Rng,
    /// In points of changes and writes.
    longest_act: u64,
}

impl<D: Driver> Play<D> {
    async fn run(&mut self) -> Option<()> {
        for commit in self.story.script {
            self.begin_act();
            commit(&mut self.world.lock());
            self.calm().await?;
        }
        if self.story.script.is_empty() {
            for _ in 0..ACTS {
                self.improvise().await?;
            }
            self.begin_act();
            let written = Vec::from_iter(self.world.lock().platform.as_ref().unwrap().written());
            written.into_iter().for_each(|name| user::delete(&mut self.world.lock(), name));
            self.step(GLANCE * 6).await?;
            self.calm().await?;
        }
        self.world.lock().faults.write_points = self.longest_act;
        Some(())
    }

    fn begin_act(&mut self) {
        let faults = &mut self.world.lock().faults;
        (faults.schedule, faults.write_points) = (self.story.schedule, 0);
    }

    async fn improvise(&mut self) -> Option<()> {
        self.begin_act();
        user::improvise(&mut self.world.lock(), &mut self.rng);
        for _ in 0..STEPS_IN_AN_ACT {
            let longest = if self.rng.bool() { 4000 } else { 40_000 };
            let time = Duration::from_millis(self.rng.u64(..longest));
            let statuses = self.step(time).await?;
            self.attend(&statuses, 0.6);
            match self.rng.u8(..40) {
                0..18 => user::improvise(&mut self.world.lock(), &mut self.rng),
                18..22 => self.driver.meddle(),
                22 => self.abandon().await?,
                _ => {}
            }
        }
        self.calm().await
    }

    async fn abandon(&mut self) -> Option<()> {
        let name = NAMES[self.rng.usize(..NAMES.len())];
        if self.world.lock().platform.as_ref().unwrap().written().all(|written| written != name) {
            return Some(());
        }
        self.calm().await?;
        user::abandon(&mut self.world.lock(), name);
        // What is no longer in the files is deleted as its record says, so that has to be written first.
        if D::IS_LOCAL {
            self.calm().await?;
        }
        self.begin_act();
        if self.rng.bool() {
            user::delete(&mut self.world.lock(), name);
        }
        Some(())
    }

    /// `None` once a rule is broken.
    async fn step(&mut self, time: Duration) -> Option<Statuses> {
        Box::pin(self.driver.work(time)).await;
        let (statuses, world) = (self.driver.statuses(), &mut *self.world.lock());
        judge::after_step(world, &statuses);
        user::tidy(world);
        world.violation.is_none().then_some(statuses)
    }

    fn attend(&mut self, statuses: &Statuses, chance: f64) -> bool {
        let world = &mut *self.world.lock();
        if D::IS_LOCAL {
            user::attend_to_leaving_children(world, statuses);
        }
        user::attend(world, statuses, &mut self.rng, chance)
    }

    /// Approves all that is asked until everything is at rest. Only a fault at a chosen point may still come.
    async fn calm(&mut self) -> Option<()> {
        if matches!(self.story.schedule, Schedule::Random) {
            self.world.lock().faults.schedule = Schedule::Never;
            self.world.lock().say("the faults stop");
        }
        let (mut complaint, mut time) = (None, GLANCE);
        for _ in 0..CALM_ROUNDS {
            let statuses = self.step(time).await?;
            complaint = judge::unrest(&self.world.lock(), &statuses);
            if self.attend(&statuses, 1.0) {
                time = GLANCE;
            } else if complaint.is_some() && time > PATIENCE {
                break;
            } else if complaint.is_some() {
                time *= 2;
            } else if self.stays_at_rest().await? {
                return Some(());
            } else {
                complaint = Some("restless: something is written again and again".into());
            }
        }
        fail(&mut self.world.lock(), complaint.or(Some("stuck: the user is asked again and again".into())));
        None
    }

    /// If nothing is written for a while, all approvals are spent.
    async fn stays_at_rest(&mut self) -> Option<bool> {
        let (writes, points) = {
            let world = self.world.lock();
            (world.writes, world.faults.write_points)
        };
        // Scripts with faults are played too often to wait each time.
        let time = if matches!(self.story.schedule, Schedule::At(..)) { GLANCE } else { REST };
        let statuses = self.step(time).await?;
        let world = &mut *self.world.lock();
        if world.writes != writes || judge::unrest(world, &statuses).is_some() {
            return Some(false);
        }
        self.longest_act = self.longest_act.max(points);
        world.say("all is at rest");
        let platform = world.platform.as_mut().unwrap();
        (platform.ledger, platform.approvals) = (Ledger::default(), Vec::new());
        platform.instances.values_mut().for_each(|instance| instance.approval.clear());
        Some(true)
    }
}
