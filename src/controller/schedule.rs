//! Which job runs next: each once at a time, changes ahead of routine checks, timers and back-off.

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    hash::Hash,
    time::Duration,
};

use tokio::time::Instant;

use super::places::Places;
use crate::manifest::ObjectRef;

const FIRST_RETRY: Duration = Duration::from_millis(500);
/// Waits are cut by up to this share, so that objects made together are not checked together for ever.
const JITTER: f64 = 0.1;

/// Long waits end together on a tick, because checks that run in a batch share their system calls.
const TICK: Duration = Duration::from_millis(200);
/// For this long, or until it is done, an urgent job has the machine nearly to itself.
const RIGHT_OF_WAY: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    Urgent,
    Routine,
}

/// When a job is to run next, unless it is woken first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Again {
    Never,
    After(Duration),
    /// With a delay that doubles up to this limit.
    BackOff(Duration),
    /// The wake-up was needless: the earlier timer stands.
    AsPlanned,
}

#[derive(Debug, PartialEq)]
pub struct Turn<K> {
    pub job: K,
    pub lane: Lane,
    /// The provider config whose share of the places it uses.
    pub config: Option<ObjectRef>,
    started: Instant,
    /// Its timer ran out, so it has to run even if nothing changed.
    pub due: bool,
    /// How many runs in a row have backed off.
    pub failures: u32,
}

#[derive(Default)]
struct Slot {
    running: bool,
    waiting: Option<Lane>,
    due: bool,
    timer: Option<Instant>,
    failures: u32,
}

pub fn back_off(failures: u32, limit: Duration) -> Duration {
    FIRST_RETRY.saturating_mul(2u32.saturating_pow(failures)).min(limit)
}

pub struct Schedule<K> {
    slots: HashMap<K, Slot>,
    /// May hold a job that has since moved to the other lane. Its slot has the last word.
    lanes: [VecDeque<K>; 2],
    /// By lane, the jobs whose turn came while their provider config had its share of the places.
    set_aside: [HashMap<ObjectRef, VecDeque<K>>; 2],
    timers: BTreeSet<(Instant, K)>,
    pub places: Places,
    first_tick: Instant,
    /// By lane, the jobs that are running, in the order of their start.
    running: [BTreeSet<(Instant, K)>; 2],
}

impl<K: Clone + Ord + Hash> Schedule<K> {
    pub fn new(places: usize) -> Self {
        let (lanes, set_aside) = Default::default();
        Self {
            slots: HashMap::new(),
            lanes,
            set_aside,
            timers: BTreeSet::new(),
            places: Places::new(places),
            first_tick: Instant::now(),
            running: Default::default(),
        }
    }

    pub fn wake(&mut self, job: K, lane: Lane) {
        self.enqueue(job, lane);
    }

    fn enqueue(&mut self, job: K, lane: Lane) -> &mut Slot {
        let slot = self.slots.entry(job.clone()).or_default();
        if slot.waiting.is_none_or(|waiting| lane < waiting) {
            slot.waiting = Some(lane);
            if !slot.running {
                self.lanes[lane as usize].push_back(job);
            }
        }
        slot
    }

    pub fn take(&mut self, now: Instant, config_of: impl Fn(&K) -> Option<ObjectRef>) -> Option<Turn<K>> {
        while self.timers.first().is_some_and(|(at, _)| *at <= now) {
            let slot = self.timers.pop_first().map(|(_, job)| self.enqueue(job, Lane::Routine))?;
            (slot.due, slot.timer) = (true, None);
        }
        for lane in [Lane::Urgent, Lane::Routine] {
            while let Some((job, is_new)) = self.pop(lane, now) {
                let is_next = |slot: &&mut Slot| !slot.running && slot.waiting == Some(lane);
                let Some(slot) = self.slots.get_mut(&job).filter(is_next) else { continue };
                match config_of(&job) {
                    Some(config)
                        if !self.places.admits(&config, lane)
                            || is_new && self.set_aside[lane as usize].contains_key(&config) =>
                    {
                        self.set_aside[lane as usize].entry(config).or_default().push_back(job);
                    }
                    config => {
                        self.places.take(lane, config.as_ref());
                        self.running[lane as usize].insert((now, job.clone()));
                        (slot.running, slot.waiting) = (true, None);
                        let (due, failures) = (std::mem::take(&mut slot.due), slot.failures);
                        return Some(Turn { job, lane, config, started: now, due, failures });
                    }
                }
            }
        }
        None
    }

    /// When [`Self::take`] may have a job although nothing else has happened.
    pub fn next_alarm(&self, now: Instant) -> Option<Instant> {
        self.timers.first().map(|(at, _)| *at).into_iter().chain(self.right_of_way(now)).min()
    }

    pub fn depth(&self) -> usize {
        self.slots.values().filter(|slot| slot.waiting.is_some()).count()
    }

    /// Until when routine jobs hold back.
    fn right_of_way(&self, now: Instant) -> Option<Instant> {
        self.running[Lane::Urgent as usize]
            .last()
            .map(|(started, _)| *started + RIGHT_OF_WAY)
            .filter(|until| *until > now)
    }

    /// Checks that have run for long are waiting for a cloud, not using the machine, and so do not count.
    fn holds_checks_back(&self, now: Instant) -> bool {
        let mut newest = self.running[Lane::Routine as usize].iter().rev();
        self.right_of_way(now).is_some()
            && newest.nth(self.places.trickle() - 1).is_some_and(|(started, _)| *started + RIGHT_OF_WAY > now)
    }

    /// Also says whether the job is new, and so has to wait behind any that its config has set aside.
    fn pop(&mut self, lane: Lane, now: Instant) -> Option<(K, bool)> {
        if !self.places.is_open(lane) || lane == Lane::Routine && self.holds_checks_back(now) {
            return None;
        }
        let set_aside = &mut self.set_aside[lane as usize];
        set_aside.retain(|_, jobs| !jobs.is_empty());
        let admitted = set_aside.iter_mut().filter(|(config, _)| self.places.admits(config, lane));
        let neediest =
            admitted.map(|(config, jobs)| (self.places.taken_by(config), jobs)).min_by_key(|(taken, _)| *taken);
        // New ones go ahead of a config that has a place, or two with long lines would shut out a third.
        let new = &mut self.lanes[lane as usize];
        match neediest.filter(|(taken, _)| *taken == 0 || new.is_empty()) {
            Some((_, jobs)) => jobs.pop_front().map(|job| (job, false)),
            None => new.pop_front().map(|job| (job, true)),
        }
    }

    fn end_of(&self, wait: Duration, now: Instant) -> Instant {
        let end = now + wait.mul_f64(1.0 - JITTER * fastrand::f64());
        let past_tick = Duration::from_nanos_u128((end - self.first_tick).as_nanos() % TICK.as_nanos());
        if wait.mul_f64(JITTER) >= TICK { end - past_tick } else { end }
    }

    pub fn finish(&mut self, turn: Turn<K>, again: Again, now: Instant) {
        self.running[turn.lane as usize].remove(&(turn.started, turn.job.clone()));
        let Some(mut slot) = self.slots.remove(&turn.job) else { return };
        slot.running = false;
        if again != Again::AsPlanned {
            if let Some(at) = slot.timer {
                self.timers.remove(&(at, turn.job.clone()));
            }
            // After a change, the earlier failures say little.
            let earlier = if turn.due { slot.failures } else { 0 };
            let (delay, failures) = match again {
                Again::After(delay) => (Some(delay), 0),
                Again::BackOff(limit) => (Some(back_off(earlier, limit)), earlier.saturating_add(1)),
                Again::Never | Again::AsPlanned => (None, 0),
            };
            slot.timer = delay.map(|delay| self.end_of(delay, now));
            (slot.failures, slot.due) = (failures, false);
            self.timers.extend(slot.timer.map(|at| (at, turn.job.clone())));
        }
        if let Some(lane) = slot.waiting {
            self.lanes[lane as usize].push_back(turn.job.clone());
        }
        if slot.waiting.is_some() || slot.timer.is_some() {
            self.slots.insert(turn.job, slot);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    fn running(job: &'static str, now: Instant) -> (Schedule<&'static str>, Turn<&'static str>) {
        let mut schedule = Schedule::new(1000);
        schedule.wake(job, Lane::Urgent);
        let turn = schedule.take(now, |_| None).unwrap();
        (schedule, turn)
    }

    #[test]
    fn edits_overtake_routine_checks_and_each_job_runs_once() {
        let mut schedule = Schedule::new(1000);
        for (job, lane) in [("a", Lane::Routine), ("b", Lane::Routine), ("b", Lane::Urgent), ("b", Lane::Routine)] {
            schedule.wake(job, lane);
        }
        let order = Vec::from_iter(std::iter::from_fn(|| schedule.take(Instant::now(), |_| None)).map(|turn| turn.job));
        assert_eq!(order, ["b", "a"]);
    }

    #[test]
    fn a_job_woken_while_it_runs_runs_afterwards() {
        let now = Instant::now();
        let (mut schedule, turn) = running("a", now);
        schedule.wake("a", Lane::Urgent);
        assert_eq!(schedule.take(now, |_| None), None);
        schedule.finish(turn, Again::Never, now);
        let turn = schedule.take(now, |_| None).unwrap();
        schedule.finish(turn, Again::Never, now);
        assert!(schedule.slots.is_empty());
    }

    #[test]
    fn a_needless_wake_up_leaves_the_timer() {
        let now = Instant::now();
        let (mut schedule, turn) = running("a", now);
        schedule.finish(turn, Again::After(MINUTE), now);
        schedule.wake("a", Lane::Urgent);
        let turn = schedule.take(now, |_| None).unwrap();
        assert!(!turn.due);
        schedule.finish(turn, Again::AsPlanned, now + MINUTE / 2);
        assert_eq!(schedule.take(now + MINUTE / 2, |_| None), None);
        assert!(schedule.take(now + MINUTE, |_| None).unwrap().due);
    }

    #[test]
    fn failures_back_off_up_to_the_limit() {
        let mut now = Instant::now();
        let (mut schedule, mut turn) = running("a", now);
        for failures in 0..40 {
            assert_eq!(turn.failures, failures);
            schedule.finish(turn, Again::BackOff(MINUTE), now);
            assert_eq!(schedule.take(now + back_off(failures, MINUTE) / 2, |_| None), None);
            now += back_off(failures, MINUTE);
            turn = schedule.take(now, |_| None).unwrap();
        }
        assert_eq!([0, 2, 39].map(|failures| back_off(failures, MINUTE).as_millis()), [500, 2000, 60_000]);
    }

    /// The first letter of a job is its provider config.
    fn start_all(schedule: &mut Schedule<String>) -> String {
        let config_of = |job: &String| Some(ObjectRef::provider(&job[..1]));
        std::iter::from_fn(|| schedule.take(Instant::now(), config_of)).map(|turn| turn.job[..1].to_owned()).collect()
    }

    fn give_back(schedule: &mut Schedule<String>, [routine, urgent]: [usize; 2]) {
        schedule.running = Default::default();
        for lane in std::iter::repeat_n(Lane::Routine, routine).chain(std::iter::repeat_n(Lane::Urgent, urgent)) {
            schedule.places.give_back(lane, Some(&ObjectRef::provider("a")));
        }
    }

    #[test]
    fn checks_hold_back_for_an_edit_until_it_is_done_or_has_had_its_time() {
        for is_done in [true, false] {
            let now = Instant::now();
            let (mut schedule, edit) = (Schedule::new(32), 0);
            schedule.wake(edit, Lane::Urgent);
            (1..=10).for_each(|check| schedule.wake(check, Lane::Routine));
            let mut started = Vec::from_iter(std::iter::from_fn(|| schedule.take(now, |_| None)));
            assert_eq!(Vec::from_iter(started.iter().map(|turn| turn.job)), [edit, 1, 2]);
            if is_done {
                schedule.finish(started.remove(0), Again::Never, now);
            }
            let later = if is_done { now } else { now + RIGHT_OF_WAY };
            assert_eq!(std::iter::from_fn(|| schedule.take(later, |_| None)).count(), 8);
        }
    }

    #[test]
    fn neither_one_config_nor_routine_checks_take_every_place() {
        let mut schedule = Schedule::new(8);
        let mut start = |config: &str, lane| {
            for number in 0..20 {
                schedule.wake(format!("{config}{lane:?}{number}"), lane);
            }
            start_all(&mut schedule)
        };
        assert_eq!(start("a", Lane::Routine), "aaaa");
        assert_eq!(start("b", Lane::Routine), "bb");
        assert_eq!(start("a", Lane::Urgent), "aa");
        give_back(&mut schedule, [4, 2]);
        assert_eq!(start_all(&mut schedule), "aaaaaa");
    }

    #[test]
    fn the_edits_of_a_config_that_hangs_stop_no_check_of_another() {
        let mut schedule = Schedule::new(32);
        (0..40).for_each(|number| schedule.wake(format!("a{number}"), Lane::Urgent));
        (0..40).for_each(|number| schedule.wake(format!("b{number}"), Lane::Routine));
        assert_eq!(start_all(&mut schedule), "a".repeat(24) + "bb");
    }

    #[test]
    fn a_job_that_was_set_aside_runs_once_and_can_still_become_urgent() {
        let mut schedule = Schedule::new(4);
        for job in ["a1", "a2", "a3", "a4"] {
            schedule.wake(job.to_owned(), Lane::Routine);
        }
        assert_eq!(start_all(&mut schedule), "aa");
        schedule.wake("a4".to_owned(), Lane::Urgent);
        assert_eq!(start_all(&mut schedule), "a");
        give_back(&mut schedule, [2, 1]);
        assert_eq!(start_all(&mut schedule), "a");
        assert!(schedule.slots.values().all(|slot| slot.running));
    }
}
