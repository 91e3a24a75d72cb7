//! For when there are more provider configs than places for their processes: runs each config's checks together.
//!
//! Checks that came one by one would each start a process. So those of one config fall due at the same moment, and only
//! a few configs run checks at a time, each until it has none left.

use std::{collections::BTreeMap, time::Duration};

use tokio::time::Instant;

use crate::{cluster::meta::fingerprint, manifest::ObjectRef};

/// Beside this much work, another start of the process costs little.
const LONGEST_TURN: Duration = Duration::from_secs(60);
/// A config that finishes no task for this long is taken to hang. A large provider starts in far less.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Turns {
    /// How many configs run checks at a time. `None` while every config can keep its process.
    count: Option<usize>,
    holders: BTreeMap<ObjectRef, Turn>,
}

struct Turn {
    began: Instant,
    progressed: Instant,
}

impl Turn {
    fn end(&self) -> Instant {
        (self.began + LONGEST_TURN).min(self.progressed + PATIENCE)
    }
}

impl Turns {
    /// Half of the places are left to edits, and to the processes that are on their way out.
    pub fn fit(&mut self, configs: usize, places: Option<usize>) {
        self.count = places.filter(|places| configs > *places).map(|places| places.div_ceil(2));
    }

    /// The configs whose checks may run, unless any may.
    pub fn admitted(&self) -> Option<impl Iterator<Item = &ObjectRef>> {
        self.count.filter(|count| self.holders.len() >= *count).map(|_| self.holders.keys())
    }

    pub fn note_start(&mut self, config: &ObjectRef, now: Instant) {
        if self.count.is_some() && !self.holders.contains_key(config) {
            self.holders.insert(config.clone(), Turn { began: now, progressed: now });
        }
    }

    pub fn note_finish(&mut self, config: &ObjectRef, now: Instant) {
        self.holders.get_mut(config).into_iter().for_each(|turn| turn.progressed = now);
    }

    /// Ends the turns that are over, and returns whose they were.
    pub fn end(&mut self, now: Instant, has_work: impl Fn(&ObjectRef) -> bool) -> Vec<ObjectRef> {
        let is_over = |config: &ObjectRef, turn: &mut Turn| turn.end() <= now || !has_work(config);
        self.holders.extract_if(.., is_over).map(|(config, _)| config).collect()
    }

    pub fn next_end(&self) -> Option<Instant> {
        self.holders.values().map(Turn::end).min()
    }

    /// How long a check waits, `uptime` after the start, for its config's next moment. That is at most its interval.
    ///
    /// The moments of an interval are among those of any interval that divides it, and configs differ in theirs.
    pub fn wait(&self, config: &ObjectRef, interval: Duration, uptime: Duration) -> Option<Duration> {
        self.count?;
        let past = (uptime.as_nanos() + u128::from(fingerprint(config))).checked_rem(interval.as_nanos())?;
        Some(interval - Duration::from_nanos_u128(past))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::controller::queue::schedule::{Priority, Requeue, Schedule, WorkItem};

    /// A config and a number.
    type Task = (&'static str, u32);

    const INTERVAL: Duration = Duration::from_secs(600);

    /// Three configs with `count` checks each, in turns, and a process for two.
    fn crowded(count: u32) -> Schedule<Task> {
        let mut schedule = Schedule::new(4);
        schedule.turns.fit(3, Some(2));
        (0..count).for_each(|at| ["a", "b", "c"].into_iter().for_each(|it| schedule.wake((it, at), Priority::Routine)));
        schedule
    }

    fn take(schedule: &mut Schedule<Task>, now: Instant) -> Option<WorkItem<Task>> {
        schedule.take(now, |task| Some(ObjectRef::provider(task.0)))
    }

    /// Runs the next task to its end, and returns its config.
    fn run(schedule: &mut Schedule<Task>, now: Instant) -> Option<&'static str> {
        let item = take(schedule, now)?;
        let config = item.task.0;
        schedule.limits.give_back(item.ticket, &item.config);
        schedule.finish(item, Requeue::Check(INTERVAL), now);
        Some(config)
    }

    #[test]
    fn a_config_runs_all_its_checks_before_the_next_begins_unless_there_is_room_for_all() {
        for (places, order) in [(Some(2), "aaabbbccc"), (Some(3), "abcabcabc"), (None, "abcabcabc")] {
            let (mut schedule, now) = (crowded(3), Instant::now());
            schedule.turns.fit(3, places);
            assert_eq!(String::from_iter(std::iter::from_fn(|| run(&mut schedule, now))), order);
        }
    }

    #[test]
    fn an_edit_needs_no_turn() {
        let (mut schedule, now) = (crowded(3), Instant::now());
        run(&mut schedule, now);
        schedule.wake(("c", 2), Priority::Urgent);
        assert_eq!([(); 2].map(|()| run(&mut schedule, now).unwrap()), ["c", "a"]);
    }

    #[test]
    fn an_early_retry_is_routine_and_needs_no_turn() {
        let (mut schedule, now) = (crowded(100), Instant::now());
        schedule.wake(("c", 2), Priority::Urgent);
        let failed = take(&mut schedule, now).unwrap();
        schedule.limits.give_back(failed.ticket, &failed.config);
        schedule.finish(failed, Requeue::BackOff(INTERVAL), now);
        assert_eq!(run(&mut schedule, now), Some("a"));
        let running = Vec::from_iter(std::iter::from_fn(|| take(&mut schedule, now + PATIENCE / 2)));
        let retry = running.iter().find(|item| item.task.0 != "a").unwrap();
        assert_eq!((retry.task, retry.priority), (("c", 2), Priority::Routine));
    }

    #[test]
    fn a_config_that_hangs_or_never_ends_gives_its_turn_up() {
        let (mut schedule, now) = (crowded(3), Instant::now());
        let hanging = Vec::from_iter(std::iter::from_fn(|| take(&mut schedule, now)));
        assert_eq!(Vec::from_iter(hanging.iter().map(|item| item.task)), [("a", 0), ("a", 1)]);
        assert_eq!(run(&mut schedule, now + PATIENCE / 2), None);
        assert_eq!(schedule.next_alarm(now + PATIENCE / 2), Some(now + PATIENCE));
        assert_eq!(run(&mut schedule, now + PATIENCE), Some("b"));

        let mut schedule = crowded(100);
        let order = (0..=120).filter_map(|second| run(&mut schedule, now + Duration::from_secs(second)));
        assert_eq!(String::from_iter(order), "a".repeat(60) + &"b".repeat(60) + "c");
    }

    #[test]
    fn the_checks_of_a_config_fall_due_together_and_never_late() {
        let mut turns = Turns::default();
        turns.fit(3, Some(2));
        let moments = |config: &str, interval: Duration| {
            let uptimes = (0..3600).step_by(7).map(Duration::from_secs);
            BTreeSet::from_iter(uptimes.map(|uptime| {
                let wait = turns.wait(&ObjectRef::provider(config), interval, uptime).unwrap();
                assert!(!wait.is_zero() && wait <= interval);
                uptime + wait
            }))
        };
        let own = moments("a", INTERVAL);
        assert!((6..=7).contains(&own.len()) && own.is_disjoint(&moments("b", INTERVAL)));
        assert!(own.contains(moments("a", 3 * INTERVAL).first().unwrap()));
    }
}
