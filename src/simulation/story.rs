//! One run: a user's edits under faults, then calm, then the removal of everything.

use std::{sync::Arc, time::Duration};

use fastrand::Rng;
use parking_lot::Mutex;

use super::{
    faults::{Faults, Schedule},
    judge::{self, Statuses},
    repository::{Sharing, number_of},
    user::{User, share},
    world::{Shared, World},
};

const STEPS: usize = 50;
const SCRIPT_STEP: Duration = Duration::from_secs(25);
/// Longer than the longest back-off, and than a new object may stay invisible.
pub const PATIENCE: Duration = Duration::from_secs(330);
/// Each may need one answer of the user's.
const CALM_ROUNDS: usize = 40;

/// The local runner or the controller.
pub trait Driver {
    type Backup: Clone;
    const IS_LOCAL: bool;

    fn new(world: &Shared, rng: Rng) -> Self;

    /// Takes in the repository as it is now, and works on it for about this long.
    async fn work(&mut self, time: Duration);

    fn statuses(&self) -> Statuses;

    fn back_up(&self, name: &str) -> Option<Self::Backup>;

    /// Does nothing unless the driver knows the newest record's serial, since it could not notice the restore otherwise.
    fn restore(&mut self, name: &str, backup: Self::Backup) -> bool;

    /// Deletes or edits children behind the back of their instance, if there is a place to do that.
    fn meddle(&mut self) {}
}

/// The same seed always takes the same course.
pub fn in_new_world(seed: u64, schedule: Schedule, play: impl AsyncFnOnce(&Shared, Rng)) -> Shared {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    fastrand::seed(seed);
    runtime.block_on(async {
        let mut rng = Rng::with_seed(seed);
        let world = Arc::new(Mutex::new(World::new(Faults::new(schedule, rng.fork()))));
        play(&world, rng).await;
        world
    })
}

#[derive(Clone, Copy)]
pub struct Story {
    pub seed: u64,
    pub schedule: Schedule,
    /// The user's commits. Without any, they are random.
    pub script: &'static [fn(&mut World, &Statuses)],
}

impl Story {
    pub fn random(seed: u64) -> Self {
        Self { seed, schedule: Schedule::Random, script: &[] }
    }

    pub fn play<D: Driver>(self) -> Shared {
        in_new_world(self.seed, self.schedule, async |world, mut rng| {
            if self.script.is_empty() && self.seed % 3 == 2 {
                share(&mut world.lock(), Sharing::Granted);
            }
            let (user, driver) = (User(rng.fork()), D::new(world, rng.fork()));
            Play { world: world.clone(), user, driver, rng, backups: Vec::new() }.run(self.script).await;
        })
    }
}

struct Play<D: Driver> {
    world: Shared,
    user: User,
    driver: D,
    rng: Rng,
    backups: Vec<(String, D::Backup)>,
}

impl<D: Driver> Play<D> {
    async fn improvise(&mut self) -> Option<()> {
        (0..self.rng.usize(2..6)).for_each(|_| self.user.add(&mut self.world.lock()));
        for _ in 0..STEPS {
            let time =
                Duration::from_millis(if self.rng.bool() { self.rng.u64(..4000) } else { self.rng.u64(..60_000) });
            let statuses = self.step(time).await?;
            let has_answered = self.user.attend(&mut self.world.lock(), &statuses, 0.7);
            match self.rng.u8(..20) {
                0..3 => self.back_up(),
                3 => self.restore(),
                4..14 if !has_answered => self.user.edit(&mut self.world.lock(), &statuses),
                4..8 => self.user.edit(&mut self.world.lock(), &Statuses::new()),
                _ => {}
            }
        }
        Some(())
    }

    async fn run(&mut self, script: &[fn(&mut World, &Statuses)]) -> Option<()> {
        let mut statuses = Statuses::new();
        for commit in script {
            commit(&mut self.world.lock(), &statuses);
            statuses = self.step(SCRIPT_STEP).await?;
            self.user.attend(&mut self.world.lock(), &statuses, 1.0);
        }
        if script.is_empty() {
            self.improvise().await?;
        }
        self.world.lock().faults.schedule = Schedule::Never;
        self.world.lock().say("the faults stop");
        self.calm(judge::unrest).await?;
        {
            let world = &mut *self.world.lock();
            world.say("user: lifts every protection and removes everything");
            world.consent.renamed.clear();
            world.refused.clear();
            world.repository.resources.iter_mut().for_each(|it| (it.is_protected, it.is_written) = (false, false));
        }
        self.calm(judge::leftovers).await
    }

    /// `None` once a rule is broken.
    async fn step(&mut self, time: Duration) -> Option<Statuses> {
        Box::pin(self.driver.work(time)).await;
        let (statuses, world) = (self.driver.statuses(), &mut *self.world.lock());
        judge::after_step(world, &statuses);
        world.violation.is_none().then_some(statuses)
    }

    /// Goes on until the judge has no complaint and the user nothing to answer.
    async fn calm(&mut self, judge: fn(&World, &Statuses) -> Option<String>) -> Option<()> {
        let (mut complaint, mut time) = (None, PATIENCE / 16);
        for _ in 0..CALM_ROUNDS {
            let statuses = self.step(time).await?;
            let world = &mut *self.world.lock();
            complaint = judge(world, &statuses);
            if self.user.attend(world, &statuses, 1.0) {
                time = PATIENCE / 16;
            } else if complaint.is_none() {
                return Some(());
            } else {
                time = (time * 2).min(PATIENCE);
            }
        }
        self.world.lock().violation = complaint.or(Some("stuck: the user is asked again and again".into()));
        None
    }

    fn back_up(&mut self) {
        let name = self.rng.choice(self.world.lock().records.keys()).cloned();
        self.backups.extend(name.and_then(|name| Some((name.clone(), self.driver.back_up(&name)?))));
    }

    fn restore(&mut self) {
        let Some((name, backup)) = self.rng.choice(&self.backups).cloned() else { return };
        let known = self
            .world
            .lock()
            .records
            .get(&name)
            .filter(|it| it.intent.is_none())
            .map(|it| Vec::from_iter(it.ids().map(str::to_owned)));
        let Some(known) = known else { return };
        if self.driver.restore(&name, backup) {
            let world = &mut *self.world.lock();
            world.say(format!("user: has restored an older record of {name}"));
            world.counts.edits += 1;
            world.consent.renamed.clear();
            world.consent.restored.insert(number_of(&name));
            world.consent.orphans.extend(known.iter().filter_map(|id| Some(world.cloud.objects.get(id)?.birth)));
        }
    }
}
