//! The provider configurations that hung while others needed their permits.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use super::Key;
use crate::plugin::{Purpose, process::permits::Reputation};

/// Lets the passes that were cut off end. Some would ask for a second process at once, while they hold the first.
const REST: Duration = Duration::from_secs(5);
const TERM: Duration = Duration::from_secs(5 * 60);

/// When each was last preempted, for either purpose.
#[derive(Default)]
pub struct Probation(HashMap<Key, Instant>);

impl Probation {
    pub fn begin(&mut self, key: &Key) {
        self.0.insert(key.for_purpose(Purpose::Main), Instant::now());
    }

    pub fn reputation(&self, key: &Key) -> Reputation {
        if self.0.contains_key(&key.for_purpose(Purpose::Main)) { Reputation::Probation } else { Reputation::Good }
    }

    pub fn is_resting(&self, key: &Key) -> bool {
        self.0.get(&key.for_purpose(Purpose::Main)).is_some_and(|since| since.elapsed() < REST)
    }

    pub fn expire(&mut self) {
        self.0.retain(|_, since| since.elapsed() < TERM);
    }
}
