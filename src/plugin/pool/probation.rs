//! The provider configurations that hung while others needed their seats.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use super::Key;
use crate::plugin::{Lane, process::permits::Standing};

/// Lets the passes that were cut off end. Some would ask for a second process at once, while they hold the first.
const REST: Duration = Duration::from_secs(5);
const TERM: Duration = Duration::from_secs(5 * 60);

/// When each was last preempted, in either lane.
#[derive(Default)]
pub struct Probation(HashMap<Key, Instant>);

impl Probation {
    pub fn begin(&mut self, key: &Key) {
        self.0.insert(key.in_lane(Lane::Main), Instant::now());
    }

    pub fn standing(&self, key: &Key) -> Standing {
        if self.0.contains_key(&key.in_lane(Lane::Main)) { Standing::Probation } else { Standing::Good }
    }

    pub fn is_resting(&self, key: &Key) -> bool {
        self.0.get(&key.in_lane(Lane::Main)).is_some_and(|since| since.elapsed() < REST)
    }

    pub fn expire(&mut self) {
        self.0.retain(|_, since| since.elapsed() < TERM);
    }
}
