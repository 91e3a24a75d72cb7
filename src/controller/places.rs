//! Shares out the places for running jobs, so that neither routine checks nor one provider config can take them all.

use std::collections::HashMap;

use super::schedule::Lane;
use crate::manifest::ObjectRef;

pub struct Places {
    total: usize,
    taken: usize,
    routine: usize,
    by_config: HashMap<ObjectRef, usize>,
}

impl Places {
    pub fn new(total: usize) -> Self {
        Self { total, taken: 0, routine: 0, by_config: HashMap::new() }
    }

    fn quarters(&self, count: usize) -> usize {
        (self.total * count / 4).max(1)
    }

    /// A quarter is kept for edits.
    pub fn is_open(&self, lane: Lane) -> bool {
        self.taken < self.total && (lane == Lane::Urgent || self.routine < self.quarters(3))
    }

    /// How many checks go on beside an edit.
    pub fn trickle(&self) -> usize {
        self.total.div_ceil(16)
    }

    /// A config whose cloud hangs or whose rate is used up holds its places for long.
    pub fn admits(&self, config: &ObjectRef, lane: Lane) -> bool {
        self.taken_by(config) < self.quarters(if lane == Lane::Urgent { 3 } else { 2 })
    }

    pub fn taken_by(&self, config: &ObjectRef) -> usize {
        self.by_config.get(config).copied().unwrap_or(0)
    }

    pub fn take(&mut self, lane: Lane, config: Option<&ObjectRef>) {
        self.taken += 1;
        self.routine += usize::from(lane == Lane::Routine);
        if let Some(config) = config {
            *self.by_config.entry(config.clone()).or_default() += 1;
        }
    }

    pub fn give_back(&mut self, lane: Lane, config: Option<&ObjectRef>) {
        self.taken -= 1;
        self.routine -= usize::from(lane == Lane::Routine);
        let Some((config, taken)) = config.and_then(|config| Some((config, self.by_config.get_mut(config)?))) else {
            return;
        };
        *taken -= 1;
        if *taken == 0 {
            self.by_config.remove(config);
        }
    }
}
