//! Shares out the permits for running tasks, so that neither routine checks nor provider configs that hang take them all.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use tokio::time::Instant;

use super::schedule::Priority;
use crate::manifest::ObjectRef;

/// A task that has run this long is waiting for a cloud, not using the machine.
pub const SLOW: Duration = Duration::from_secs(2);

/// The provider config of a task. Tasks that use none go together.
pub type Config = Option<ObjectRef>;

/// Names a permit that was taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(u64);

/// A slow task frees its permit for other configs, and goes on counting against the share of its own.
pub struct ConcurrencyLimits {
    total: usize,
    issued: u64,
    /// The tasks that are not slow yet, oldest first.
    taken: BTreeMap<Ticket, Taken>,
    routine: usize,
    lagging: usize,
    by_config: HashMap<Config, Tasks>,
}

struct Taken {
    priority: Priority,
    config: Config,
    since: Instant,
    /// Its config had a slow task when it started, so it may well become one.
    is_lagging: bool,
}

#[derive(Clone, Copy, Default)]
struct Tasks {
    running: usize,
    slow: usize,
}

impl ConcurrencyLimits {
    pub fn new(total: usize) -> Self {
        Self { total, issued: 0, taken: BTreeMap::new(), routine: 0, lagging: 0, by_config: HashMap::new() }
    }

    fn quarters(&self, count: usize) -> usize {
        (self.total * count / 4).max(1)
    }

    /// A quarter is kept for edits.
    pub fn is_open(&self, priority: Priority) -> bool {
        self.taken.len() < self.total && (priority == Priority::Urgent || self.routine < self.quarters(3))
    }

    /// How many checks go on beside an edit.
    pub fn trickle(&self) -> usize {
        self.total.div_ceil(16)
    }

    /// How many tasks a config is running, if it may start another.
    pub fn admission(&self, config: &Config, priority: Priority) -> Option<usize> {
        let tasks = self.by_config.get(config).copied().unwrap_or_default();
        let share = self.quarters(if priority == Priority::Urgent { 3 } else { 2 });
        let has_its_share = config.is_some() && tasks.running >= share;
        (!has_its_share && (tasks.slow == 0 || self.lagging < self.quarters(2))).then_some(tasks.running)
    }

    pub fn is_running(&self, config: &Config) -> bool {
        self.by_config.contains_key(config)
    }

    pub fn has_slow(&self, config: &Config) -> bool {
        self.by_config.get(config).is_some_and(|tasks| tasks.slow > 0)
    }

    pub fn take(&mut self, priority: Priority, config: Config, now: Instant) -> Ticket {
        let tasks = self.by_config.entry(config.clone()).or_default();
        tasks.running += 1;
        let is_lagging = tasks.slow > 0;
        self.routine += usize::from(priority == Priority::Routine);
        self.lagging += usize::from(is_lagging);
        self.issued += 1;
        self.taken.insert(Ticket(self.issued), Taken { priority, config, since: now, is_lagging });
        Ticket(self.issued)
    }

    /// When the next task becomes slow.
    pub fn next_slow(&self) -> Option<Instant> {
        self.taken.first_key_value().map(|(_, taken)| taken.since + SLOW)
    }

    pub fn free_slow(&mut self, now: Instant) {
        while self.next_slow().is_some_and(|at| at <= now)
            && let Some((_, taken)) = self.taken.pop_first()
        {
            self.free(&taken);
            self.by_config.entry(taken.config).or_default().slow += 1;
        }
    }

    fn free(&mut self, taken: &Taken) {
        self.routine -= usize::from(taken.priority == Priority::Routine);
        self.lagging -= usize::from(taken.is_lagging);
    }

    pub fn give_back(&mut self, ticket: Ticket, config: &Config) {
        let was_slow = self.taken.remove(&ticket).inspect(|taken| self.free(taken)).is_none();
        let Some(tasks) = self.by_config.get_mut(config) else { return };
        tasks.running -= 1;
        tasks.slow -= usize::from(was_slow);
        if tasks.running == 0 {
            self.by_config.remove(config);
        }
    }
}
