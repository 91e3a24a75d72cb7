//! Which process gives way when the pool is full.

use std::{cmp::Reverse, time::Duration};

use crate::plugin::process::permits::{Quota, Rank, Reputation, Shortage};

/// The calls for one object follow each other closely, and should not each have to start a process.
const SETTLED: Duration = Duration::from_millis(250);
/// After this wait for a permit, a process that is never idle has to give way, if it has had as long itself.
const TURN: Duration = Duration::from_secs(5);
/// The same for one that is running an apply. Its configuration may then be without a process for long.
const LONG_TURN: Duration = Duration::from_secs(60);
/// Before calls are failed for a permit, another process gets this long to fall idle.
const BEFORE_PREEMPTING: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub struct Usage {
    pub rank: Rank,
    pub reputation: Reputation,
    pub applying: bool,
    /// How long it has had calls and answered none. `None` if they are not to be failed.
    pub silence: Option<Duration>,
    /// `None` while it starts and once it was let go.
    pub service: Option<Service>,
}

/// Of a process that takes new work.
#[derive(Clone, Copy)]
pub struct Service {
    pub idle: Option<Duration>,
    pub age: Duration,
}

/// What it costs to let a process go, cheapest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cost {
    Idle(Reverse<Duration>),
    /// It would not end by itself, so its calls have to be failed.
    Hanging(Reverse<Duration>),
    Busy(Reverse<Duration>),
    Applying(Reverse<Duration>),
}

impl Usage {
    /// `None` if the process is to stay.
    pub fn cost(self, shortage: Shortage) -> Option<Cost> {
        self.cost_of_preempting(shortage).or_else(|| self.cost_of_letting_go(shortage))
    }

    fn cost_of_preempting(self, Shortage { of, waited }: Shortage) -> Option<Cost> {
        // A configuration that was only slow gets its answers at the second try.
        let patience = if self.reputation == Reputation::Probation { LONG_TURN } else { TURN };
        let silence = self.silence.filter(|silence| *silence >= patience && waited >= BEFORE_PREEMPTING)?;
        // The users of a side process hold a main one as well.
        let helps = of.covers(self.rank, self.reputation) || of.covers(Rank::Main, self.reputation);
        (helps && !self.applying).then_some(Cost::Hanging(Reverse(silence)))
    }

    fn cost_of_letting_go(self, Shortage { of, waited }: Shortage) -> Option<Cost> {
        if !of.covers(self.rank, self.reputation) {
            return None;
        }
        let Service { idle, age } = self.service?;
        // Only a side process can get the last permit, and its users hold a main one meanwhile. So a busy main process
        // may be busy with the very callers who wait, and letting it go would free nothing.
        let had_its_turn = |turn| (of != Quota::Any || self.rank == Rank::Side) && waited.min(age) >= turn;
        match idle.filter(|idle| *idle >= SETTLED) {
            Some(idle) => Some(Cost::Idle(Reverse(idle))),
            None if self.applying => had_its_turn(LONG_TURN).then_some(Cost::Applying(Reverse(age))),
            None => had_its_turn(TURN).then_some(Cost::Busy(Reverse(age))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn serving(rank: Rank, idle: Option<u64>, age: u64) -> Usage {
        let service = Some(Service { idle: idle.map(Duration::from_secs), age: Duration::from_secs(age) });
        Usage { rank, reputation: Reputation::Good, applying: false, silence: Some(Duration::ZERO), service }
    }

    fn silent(rank: Rank, reputation: Reputation, seconds: u64) -> Usage {
        Usage { rank, reputation, applying: false, silence: Some(Duration::from_secs(seconds)), service: None }
    }

    fn order(processes: &[(&'static str, Usage)], of: Quota, waited: u64) -> Vec<&'static str> {
        let shortage = Shortage { of, waited: Duration::from_secs(waited) };
        let mut order = Vec::from_iter(processes.iter().filter_map(|(name, it)| Some((it.cost(shortage)?, *name))));
        order.sort();
        order.into_iter().map(|(_, name)| name).collect()
    }

    #[test]
    fn room_is_made_by_the_longest_idle_and_only_later_by_the_busy() {
        let processes = [
            ("applying", Usage { applying: true, ..serving(Rank::Main, None, 900) }),
            ("busy", serving(Rank::Main, None, 100)),
            ("just started", serving(Rank::Main, None, 1)),
            ("idle", serving(Rank::Main, Some(1), 100)),
            ("long idle", serving(Rank::Main, Some(50), 100)),
            ("idle import", serving(Rank::Side, Some(3), 100)),
        ];
        assert_eq!(order(&processes, Quota::Main, 0), ["long idle", "idle"]);
        assert_eq!(order(&processes, Quota::Main, 5), ["long idle", "idle", "busy"]);
        assert_eq!(order(&processes, Quota::Main, 60), ["long idle", "idle", "busy", "applying"]);
        assert_eq!(order(&processes, Quota::Any, 60), ["long idle", "idle import", "idle"]);
    }

    #[test]
    fn a_process_that_hangs_goes_before_a_busy_one_unless_it_is_applying() {
        let processes = [
            ("busy", serving(Rank::Main, None, 100)),
            ("idle", serving(Rank::Main, Some(1), 100)),
            ("slow", silent(Rank::Main, Reputation::Good, 4)),
            ("read", silent(Rank::Main, Reputation::Good, 6)),
            ("import", silent(Rank::Side, Reputation::Good, 7)),
            ("apply", Usage { applying: true, ..silent(Rank::Main, Reputation::Good, 900) }),
            ("second try", silent(Rank::Main, Reputation::Probation, 59)),
            ("hangs again", silent(Rank::Main, Reputation::Probation, 60)),
        ];
        assert_eq!(order(&processes, Quota::Main, 0), ["idle"]);
        assert_eq!(order(&processes, Quota::Main, 5), ["idle", "hangs again", "import", "read", "busy"]);
        assert_eq!(order(&processes, Quota::Probation(Rank::Main), 900), ["hangs again"]);
    }
}
