//! When a configuration may be used again: its rate, and the pauses after crashes and failed calls.

use std::{
    num::NonZeroU32,
    time::{Duration, Instant},
};

use crate::plugin::RatePriority;

const SECOND: Duration = Duration::from_secs(1);
/// One crash says little, and the calls that it cut off should not have to wait.
const FREE_RESTARTS: u32 = 2;
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const FIRST_RENEWAL: Duration = Duration::from_secs(10);
const LATEST_RENEWAL: Duration = Duration::from_secs(60);

/// Spaces turns evenly, after a burst of one second's worth.
#[derive(Default)]
pub struct Pace {
    booked_until: Option<Instant>,
    /// The same for the turns that were asked for, which go ahead of the routine ones.
    asked_until: Option<Instant>,
}

impl Pace {
    /// Books a turn, and returns how long it is until then.
    pub fn book(&mut self, per_second: NonZeroU32, priority: RatePriority, now: Instant) -> Duration {
        let extend = |until: &mut Option<Instant>| {
            *until.insert(until.map_or(now, |booked| booked.max(now)) + SECOND / per_second.get())
        };
        let until = match priority {
            RatePriority::Exempt => now,
            RatePriority::Routine => extend(&mut self.booked_until),
            RatePriority::Normal => {
                extend(&mut self.booked_until);
                extend(&mut self.asked_until)
            }
        };
        until.saturating_duration_since(now + SECOND)
    }
}

/// The pause before a provider is started again, after that many crashes in a row.
pub fn back_off(crashes: u32) -> Duration {
    let doublings = crashes.checked_sub(FREE_RESTARTS + 1);
    doublings.map_or(Duration::ZERO, |doublings| (SECOND * 2u32.saturating_pow(doublings)).min(LONGEST_PAUSE))
}

/// The age from which a process with a failed call is replaced, after that many such replacements in a row.
///
/// Most failures are the object's own, and a new process does not help with those.
pub fn renewal_age(renewals: u32) -> Duration {
    FIRST_RENEWAL.saturating_mul(2u32.saturating_pow(renewals)).min(LATEST_RENEWAL)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_is_one_seconds_worth_however_long_the_rest() {
        let (mut pace, start, rate) = (Pace::default(), Instant::now(), NonZeroU32::new(4).unwrap());
        for now in [start, start + 60 * SECOND] {
            let waits = [(); 7].map(|()| pace.book(rate, RatePriority::Normal, now).as_millis());
            assert_eq!(waits, [0, 0, 0, 0, 250, 500, 750]);
        }
    }

    #[test]
    fn what_was_asked_for_overtakes_routine_work_and_counts_against_it() {
        use RatePriority::*;
        let (mut pace, now, rate) = (Pace::default(), Instant::now(), NonZeroU32::MIN);
        let turns = [Routine, Routine, Routine, Normal, Normal, Exempt, Routine];
        assert_eq!(turns.map(|priority| pace.book(rate, priority, now).as_secs()), [0, 1, 2, 0, 1, 0, 5]);
    }

    #[test]
    fn failures_that_go_on_replace_a_process_once_a_minute() {
        assert_eq!([0, 1, 2, 3, u32::MAX].map(|renewals| renewal_age(renewals).as_secs()), [10, 20, 40, 60, 60]);
    }

    #[test]
    fn the_pause_doubles_up_to_a_limit() {
        let pauses = [1, 2, 3, 4, 5, 7, 8, u32::MAX].map(|crashes| back_off(crashes).as_secs());
        assert_eq!(pauses, [0, 0, 1, 2, 4, 16, 30, 30]);
    }
}
