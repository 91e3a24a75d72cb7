//! Which job runs next: each once at a time, changes ahead of routine checks, timers and back-off.

use std::{
    collections::{BTreeSet, HashMap},
    hash::Hash,
    time::Duration,
};

use tokio::time::Instant;

use super::{
    limits::{Config, Places, Ticket},
    lines::Lines,
};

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
    pub config: Config,
    pub ticket: Ticket,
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
    /// The line that it waits in.
    line: Option<(Lane, Config)>,
    due: bool,
    timer: Option<Instant>,
    failures: u32,
}

pub fn back_off(failures: u32, limit: Duration) -> Duration {
    FIRST_RETRY.saturating_mul(2u32.saturating_pow(failures)).min(limit)
}

pub struct Schedule<K> {
    slots: HashMap<K, Slot>,
    /// The jobs whose line has to be looked up.
    woken: Vec<K>,
    /// May hold a job that has since moved to another line. Its slot has the last word.
    lanes: [Lines<K>; 2],
    timers: BTreeSet<(Instant, K)>,
    pub places: Places,
    first_tick: Instant,
    /// By lane, the jobs that are running, in the order of their start.
    running: [BTreeSet<(Instant, K)>; 2],
}

impl<K: Clone + Ord + Hash> Schedule<K> {
    pub fn new(places: usize) -> Self {
        Self {
            slots: HashMap::new(),
            woken: Vec::new(),
            lanes: Default::default(),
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
        slot.waiting = Some(slot.waiting.map_or(lane, |waiting| waiting.min(lane)));
        // Also one that is waiting already: the edit may have been to leave a config that hangs.
        self.woken.push(job);
        slot
    }

    pub fn take(&mut self, now: Instant, config_of: impl Fn(&K) -> Config) -> Option<Turn<K>> {
        while self.timers.first().is_some_and(|(at, _)| *at <= now) {
            let slot = self.timers.pop_first().map(|(_, job)| self.enqueue(job, Lane::Routine))?;
            (slot.due, slot.timer) = (true, None);
        }
        self.line_up(config_of);
        self.places.free_slow(now);
        for lane in [Lane::Urgent, Lane::Routine] {
            while let Some((config, job)) = self.pop(lane, now) {
                let Some(slot) = self.slots.get_mut(&job) else { continue };
                if slot.line.take_if(|line| (line.0, &line.1) == (lane, &config)).is_some() {
                    let ticket = self.places.take(lane, config.clone(), now);
                    self.running[lane as usize].insert((now, job.clone()));
                    (slot.running, slot.waiting) = (true, None);
                    let (due, failures) = (std::mem::take(&mut slot.due), slot.failures);
                    return Some(Turn { job, lane, config, ticket, started: now, due, failures });
                }
            }
        }
        None
    }

    fn line_up(&mut self, config_of: impl Fn(&K) -> Config) {
        for job in std::mem::take(&mut self.woken) {
            let Some(slot) = self.slots.get_mut(&job).filter(|slot| !slot.running) else { continue };
            let line = slot.waiting.map(|lane| (lane, config_of(&job)));
            if slot.line != line {
                slot.line.clone_from(&line);
                line.into_iter().for_each(|(lane, config)| self.lanes[lane as usize].push(config, job.clone()));
            }
        }
    }

    /// When [`Self::take`] may have a job although nothing else has happened.
    pub fn next_alarm(&self, now: Instant) -> Option<Instant> {
        [self.timers.first().map(|(at, _)| *at), self.right_of_way(now), self.places.next_slow()]
            .into_iter()
            .flatten()
            .min()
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

    fn pop(&mut self, lane: Lane, now: Instant) -> Option<(Config, K)> {
        if !self.places.is_open(lane) || lane == Lane::Routine && self.holds_checks_back(now) {
            return None;
        }
        self.lanes[lane as usize].pop(|config| self.places.admission(config, lane))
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
        self.woken.extend(slot.waiting.map(|_| turn.job.clone()));
        if slot.waiting.is_some() || slot.timer.is_some() {
            self.slots.insert(turn.job, slot);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{controller::queue::limits::SLOW, manifest::ObjectRef};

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

    /// The provider config of a job is its name up to the first digit.
    fn start_all(schedule: &mut Schedule<String>, now: Instant) -> Vec<Turn<String>> {
        let config_of = |job: &String| job.split(char::is_numeric).next().map(ObjectRef::provider);
        std::iter::from_fn(|| schedule.take(now, config_of)).collect()
    }

    fn configs(turns: &[Turn<String>]) -> String {
        turns.iter().flat_map(|turn| &turn.config).map(|config| config.name.as_str()).collect()
    }

    fn wake_many(schedule: &mut Schedule<String>, config: &str, count: usize, lane: Lane) {
        (0..count).for_each(|number| schedule.wake(format!("{config}{number}{lane:?}"), lane));
    }

    fn end(schedule: &mut Schedule<String>, turns: impl IntoIterator<Item = Turn<String>>, now: Instant) {
        for turn in turns {
            schedule.places.give_back(turn.ticket, &turn.config);
            schedule.finish(turn, Again::Never, now);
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
        let (mut schedule, now) = (Schedule::new(8), Instant::now());
        let started = [("a", Lane::Routine), ("b", Lane::Routine), ("a", Lane::Urgent)].map(|(config, lane)| {
            wake_many(&mut schedule, config, 20, lane);
            start_all(&mut schedule, now)
        });
        assert_eq!(started.each_ref().map(|turns| configs(turns)), ["aaaa", "bb", "aa"]);
        let [checks, _, edits] = started;
        end(&mut schedule, checks.into_iter().chain(edits), now);
        assert_eq!(configs(&start_all(&mut schedule, now)), "aaaaaa");
    }

    #[test]
    fn the_edits_of_a_config_that_hangs_stop_no_check_of_another() {
        let mut schedule = Schedule::new(32);
        wake_many(&mut schedule, "a", 40, Lane::Urgent);
        wake_many(&mut schedule, "b", 40, Lane::Routine);
        assert_eq!(configs(&start_all(&mut schedule, Instant::now())), "a".repeat(24) + "bb");
    }

    #[test]
    fn any_number_of_configs_that_hang_leave_half_of_the_places() {
        for lane in [Lane::Urgent, Lane::Routine] {
            let (mut schedule, mut now) = (Schedule::new(8), Instant::now());
            ('A'..='X').for_each(|config| wake_many(&mut schedule, &config.to_string(), 100, Lane::Urgent));
            let mut hanging = Vec::new();
            for _ in 0..4 {
                now += SLOW;
                hanging.extend(start_all(&mut schedule, now));
            }
            assert_eq!(configs(&hanging), "ABCDEFGHIJKLMNOPQRSTUVWXABCD");
            wake_many(&mut schedule, "ok", 10, lane);
            let healthy = start_all(&mut schedule, now + RIGHT_OF_WAY);
            assert_eq!(configs(&healthy), "okokokok");
            end(&mut schedule, healthy, now);

            for _ in 0..100 {
                now += SLOW;
                hanging.extend(start_all(&mut schedule, now));
            }
            assert_eq!(configs(&hanging).matches('A').count(), 6, "slow jobs count against their config's share");
        }
    }

    #[test]
    fn a_job_that_waits_for_its_config_runs_once_and_can_still_become_urgent() {
        let (mut schedule, now) = (Schedule::new(4), Instant::now());
        (1..=4).for_each(|number| schedule.wake(format!("a{number}"), Lane::Routine));
        let mut started = start_all(&mut schedule, now);
        schedule.wake("a4".to_owned(), Lane::Urgent);
        started.extend(start_all(&mut schedule, now));
        assert_eq!(Vec::from_iter(started.iter().map(|turn| &turn.job)), ["a1", "a2", "a4"]);
        end(&mut schedule, started, now);
        assert_eq!(Vec::from_iter(start_all(&mut schedule, now).into_iter().map(|turn| turn.job)), ["a3"]);
    }

    #[test]
    fn a_waiting_job_that_leaves_a_config_that_hangs_goes_ahead() {
        let (mut schedule, now) = (Schedule::new(4), Instant::now());
        wake_many(&mut schedule, "a", 4, Lane::Urgent);
        assert_eq!(configs(&start_all(&mut schedule, now)), "aaa");
        schedule.wake("a3Urgent".to_owned(), Lane::Urgent);
        assert_eq!(schedule.take(now, |_| Some(ObjectRef::provider("b"))).unwrap().job, "a3Urgent");
    }
}
