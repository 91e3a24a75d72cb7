//! Which task runs next: each once at a time, changes ahead of routine checks, timers and back-off.

use std::{
    collections::{BTreeSet, HashMap},
    hash::Hash,
    time::Duration,
};

use tokio::time::Instant;

use super::{
    limits::{ConcurrencyLimits, Config, Ticket},
    lines::FairQueue,
    turns::Turns,
};

const FIRST_RETRY: Duration = Duration::from_millis(500);
/// A retry after a longer pause stands in line with the checks.
const EARLY_RETRY: Duration = Duration::from_secs(60);
/// Waits are cut by up to this share, so that objects made together are not checked together for ever.
const JITTER: f64 = 0.1;

/// Long waits end together on a tick, because checks that run in a batch share their system calls.
const TICK: Duration = Duration::from_millis(200);
/// For this long, or until it is done, an urgent task has the machine nearly to itself.
const RIGHT_OF_WAY: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    Urgent,
    Routine,
}

/// The waiting tasks of one sort.
#[derive(Clone, Copy, PartialEq)]
enum Lane {
    Change,
    /// Waits for its config's turn.
    Check,
    /// Routine too, but a turn or the end of a sweep may be much further off than its back-off.
    Retry,
}

impl Lane {
    fn priority(self) -> Priority {
        if self == Self::Change { Priority::Urgent } else { Priority::Routine }
    }
}

/// When a task is to run next, unless it is woken first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Requeue {
    Never,
    After(Duration),
    /// For its next drift check, which may come sooner to go with the others of its provider config.
    Check(Duration),
    /// After this time, or at the earlier timer if that comes first.
    Within(Duration),
    /// With a delay that doubles up to this limit.
    BackOff(Duration),
    /// The wake-up was needless: the earlier timer stands.
    AsPlanned,
}

#[derive(Debug, PartialEq)]
pub struct WorkItem<K> {
    pub task: K,
    pub priority: Priority,
    /// The provider config whose share of the permits it uses.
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
    waiting: Option<Priority>,
    /// The line that it waits in.
    line: Option<(Lane, Config)>,
    due: bool,
    timer: Option<Instant>,
    /// Its timer is that of an early retry.
    is_retry: bool,
    failures: u32,
}

impl Slot {
    fn lane(&self) -> Option<Lane> {
        self.waiting.map(|priority| match priority {
            Priority::Urgent => Lane::Change,
            Priority::Routine if self.due && self.is_retry => Lane::Retry,
            Priority::Routine => Lane::Check,
        })
    }
}

pub fn back_off(failures: u32, limit: Duration) -> Duration {
    FIRST_RETRY.saturating_mul(2u32.saturating_pow(failures)).min(limit)
}

pub struct Schedule<K> {
    slots: HashMap<K, Slot>,
    /// The tasks whose line has to be looked up.
    woken: Vec<K>,
    /// By lane. May hold a task that has since moved to another line. Its slot has the last word.
    queues: [FairQueue<K>; 3],
    timers: BTreeSet<(Instant, K)>,
    pub limits: ConcurrencyLimits,
    pub turns: Turns,
    first_tick: Instant,
    /// By priority, the tasks that are running, in the order of their start.
    running: [BTreeSet<(Instant, K)>; 2],
}

impl<K: Clone + Ord + Hash> Schedule<K> {
    pub fn new(limits: usize) -> Self {
        Self {
            slots: HashMap::new(),
            woken: Vec::new(),
            queues: Default::default(),
            timers: BTreeSet::new(),
            limits: ConcurrencyLimits::new(limits),
            turns: Turns::default(),
            first_tick: Instant::now(),
            running: Default::default(),
        }
    }

    pub fn wake(&mut self, task: K, priority: Priority) {
        self.enqueue(task, priority);
    }

    fn enqueue(&mut self, task: K, priority: Priority) -> &mut Slot {
        let slot = self.slots.entry(task.clone()).or_default();
        slot.waiting = Some(slot.waiting.map_or(priority, |waiting| waiting.min(priority)));
        // Also one that is waiting already: the edit may have been to leave a config that hangs.
        self.woken.push(task);
        slot
    }

    /// The tasks that were woken or have fallen due. They run only after [`Self::line_up`].
    pub fn take_woken(&mut self, now: Instant) -> Vec<K> {
        while self.timers.first().is_some_and(|(at, _)| *at <= now)
            && let Some((_, task)) = self.timers.pop_first()
        {
            let slot = self.enqueue(task, Priority::Routine);
            (slot.due, slot.timer) = (true, None);
        }
        std::mem::take(&mut self.woken)
    }

    pub fn start_next(&mut self, now: Instant) -> Option<WorkItem<K>> {
        self.limits.free_slow(now);
        self.end_turns(now);
        // By lot: if they alternated, a config at its share could get each of its places in the same lane.
        let routine = if fastrand::bool() { [Lane::Retry, Lane::Check] } else { [Lane::Check, Lane::Retry] };
        for lane in [Lane::Change].into_iter().chain(routine) {
            let priority = lane.priority();
            while let Some((config, task)) = self.pop(lane, now) {
                let Some(slot) = self.slots.get_mut(&task) else { continue };
                // One that has become urgent since it was lined up is among the woken, and gets another line.
                if slot.line.take_if(|line| (line.0, &line.1) == (lane, &config)).is_some() && slot.lane() == Some(lane)
                {
                    let ticket = self.limits.take(priority, config.clone(), now);
                    if let (Lane::Check, Some(config)) = (lane, &config) {
                        self.turns.note_start(config, now);
                    }
                    self.running[priority as usize].insert((now, task.clone()));
                    (slot.running, slot.waiting) = (true, None);
                    let (due, failures) = (std::mem::take(&mut slot.due), slot.failures);
                    return Some(WorkItem { task, priority, config, ticket, started: now, due, failures });
                }
            }
        }
        None
    }

    fn end_turns(&mut self, now: Instant) {
        let checks = &mut self.queues[Lane::Check as usize];
        let has_work = |config: &Config| checks.has_line(config) || self.limits.is_running(config);
        for config in self.turns.end(now, |config| has_work(&Some(config.clone()))) {
            checks.send_back(Some(config));
        }
    }

    pub fn line_up(&mut self, woken: impl IntoIterator<Item = (Config, K)>) {
        for (config, task) in woken {
            let Some(slot) = self.slots.get_mut(&task).filter(|slot| !slot.running) else { continue };
            let line = slot.lane().map(|lane| (lane, config));
            if slot.line != line {
                slot.line.clone_from(&line);
                line.into_iter().for_each(|(lane, config)| self.queues[lane as usize].push(config, task.clone()));
            }
        }
    }

    /// When [`Self::start_next`] may have a task although nothing else has happened.
    pub fn next_alarm(&self, now: Instant) -> Option<Instant> {
        [self.timers.first().map(|(at, _)| *at), self.right_of_way(now), self.limits.next_slow(), self.turns.next_end()]
            .into_iter()
            .flatten()
            .min()
    }

    /// Whether it has been woken by a change, and has not finished looking at that.
    pub fn is_stirring(&self, task: &K) -> bool {
        self.slots.get(task).is_some_and(|slot| slot.waiting == Some(Priority::Urgent))
            || self.running[Priority::Urgent as usize].iter().any(|(_, running)| running == task)
    }

    /// Whether it stands in line for a change, behind no task that is slow.
    pub fn is_advancing(&self, task: &K) -> bool {
        let line = self.slots.get(task).and_then(|slot| slot.line.as_ref());
        line.is_some_and(|(lane, config)| *lane == Lane::Change && !self.limits.has_slow(config))
    }

    pub fn depth(&self) -> usize {
        self.slots.values().filter(|slot| slot.waiting.is_some()).count()
    }

    /// Until when routine tasks hold back.
    fn right_of_way(&self, now: Instant) -> Option<Instant> {
        self.running[Priority::Urgent as usize]
            .last()
            .map(|(started, _)| *started + RIGHT_OF_WAY)
            .filter(|until| *until > now)
    }

    /// Checks that have run for long are waiting for a cloud, not using the machine, and so do not count.
    fn holds_checks_back(&self, now: Instant) -> bool {
        let mut newest = self.running[Priority::Routine as usize].iter().rev();
        self.right_of_way(now).is_some()
            && newest.nth(self.limits.trickle() - 1).is_some_and(|(started, _)| *started + RIGHT_OF_WAY > now)
    }

    fn pop(&mut self, lane: Lane, now: Instant) -> Option<(Config, K)> {
        let priority = lane.priority();
        if !self.limits.is_open(priority) || priority == Priority::Routine && self.holds_checks_back(now) {
            return None;
        }
        let (queue, load) = (&mut self.queues[lane as usize], |it: &Config| self.limits.admission(it, priority));
        match self.turns.admitted().filter(|_| lane == Lane::Check) {
            Some(configs) => queue.pop_among(configs.cloned().map(Some).chain([None]), load),
            None => queue.pop(load),
        }
    }

    fn end_of(&self, wait: Duration, now: Instant) -> Instant {
        let end = now + wait.mul_f64(1.0 - JITTER * fastrand::f64());
        let past_tick = Duration::from_nanos_u128((end - self.first_tick).as_nanos() % TICK.as_nanos());
        if wait.mul_f64(JITTER) >= TICK { end - past_tick } else { end }
    }

    fn end_of_interval(&self, config: &Config, interval: Duration, now: Instant) -> Instant {
        let gathered = config.as_ref().and_then(|config| self.turns.wait(config, interval, now - self.first_tick));
        gathered.map_or_else(|| self.end_of(interval, now), |wait| now + wait)
    }

    pub fn finish(&mut self, item: WorkItem<K>, requeue: Requeue, now: Instant) {
        self.running[item.priority as usize].remove(&(item.started, item.task.clone()));
        item.config.iter().for_each(|config| self.turns.note_finish(config, now));
        let Some(mut slot) = self.slots.remove(&item.task) else { return };
        slot.running = false;
        if requeue != Requeue::AsPlanned {
            if let Some(at) = slot.timer {
                self.timers.remove(&(at, item.task.clone()));
            }
            // After a change, the earlier failures say little.
            let earlier = if item.due { slot.failures } else { 0 };
            (slot.timer, slot.failures) = match requeue {
                Requeue::After(delay) => (Some(self.end_of(delay, now)), 0),
                Requeue::Check(interval) => (Some(self.end_of_interval(&item.config, interval, now)), 0),
                // A timer that ran out during the run has only set `due`.
                Requeue::Within(_) if slot.due => (Some(now), slot.failures),
                Requeue::Within(delay) => (slot.timer.into_iter().chain([now + delay]).min(), slot.failures),
                Requeue::BackOff(limit) => {
                    (Some(self.end_of(back_off(earlier, limit), now)), earlier.saturating_add(1))
                }
                Requeue::Never | Requeue::AsPlanned => (None, 0),
            };
            let retry = slot.timer.filter(|_| item.config.is_some() && !matches!(requeue, Requeue::Check(_)));
            (slot.due, slot.is_retry) = (false, retry.is_some_and(|at| at - now < EARLY_RETRY));
            self.timers.extend(slot.timer.map(|at| (at, item.task.clone())));
        }
        self.woken.extend(slot.waiting.map(|_| item.task.clone()));
        if slot.waiting.is_some() || slot.timer.is_some() {
            self.slots.insert(item.task, slot);
        }
    }
}

#[cfg(test)]
impl<K: Clone + Ord + Hash> Schedule<K> {
    pub fn take(&mut self, now: Instant, config_of: impl Fn(&K) -> Config) -> Option<WorkItem<K>> {
        let woken = self.take_woken(now);
        self.line_up(woken.into_iter().map(|task| (config_of(&task), task)));
        self.start_next(now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{controller::queue::limits::SLOW, manifest::ObjectRef};

    const MINUTE: Duration = Duration::from_secs(60);

    fn running(task: &'static str, now: Instant) -> (Schedule<&'static str>, WorkItem<&'static str>) {
        let mut schedule = Schedule::new(1000);
        schedule.wake(task, Priority::Urgent);
        let item = schedule.take(now, |_| None).unwrap();
        (schedule, item)
    }

    #[test]
    fn edits_overtake_routine_checks_and_each_task_runs_once() {
        let mut schedule = Schedule::new(1000);
        for (task, priority) in
            [("a", Priority::Routine), ("b", Priority::Routine), ("b", Priority::Urgent), ("b", Priority::Routine)]
        {
            schedule.wake(task, priority);
        }
        let order =
            Vec::from_iter(std::iter::from_fn(|| schedule.take(Instant::now(), |_| None)).map(|item| item.task));
        assert_eq!(order, ["b", "a"]);
    }

    #[test]
    fn an_edit_between_the_line_up_and_the_start_is_still_urgent() {
        let (mut schedule, now) = (Schedule::new(1000), Instant::now());
        schedule.wake("a", Priority::Routine);
        let woken = schedule.take_woken(now);
        schedule.line_up(woken.into_iter().map(|task| (None, task)));
        schedule.wake("a", Priority::Urgent);
        assert_eq!(schedule.start_next(now), None);
        assert_eq!(schedule.take(now, |_| None).unwrap().priority, Priority::Urgent);
    }

    #[test]
    fn a_task_woken_while_it_runs_runs_afterwards() {
        let now = Instant::now();
        let (mut schedule, item) = running("a", now);
        schedule.wake("a", Priority::Urgent);
        assert_eq!(schedule.take(now, |_| None), None);
        schedule.finish(item, Requeue::Never, now);
        let item = schedule.take(now, |_| None).unwrap();
        schedule.finish(item, Requeue::Never, now);
        assert!(schedule.slots.is_empty());
    }

    #[test]
    fn a_needless_wake_up_leaves_the_timer() {
        let now = Instant::now();
        let (mut schedule, item) = running("a", now);
        schedule.finish(item, Requeue::After(MINUTE), now);
        schedule.wake("a", Priority::Urgent);
        let item = schedule.take(now, |_| None).unwrap();
        assert!(!item.due);
        schedule.finish(item, Requeue::AsPlanned, now + MINUTE / 2);
        assert_eq!(schedule.take(now + MINUTE / 2, |_| None), None);
        assert!(schedule.take(now + MINUTE, |_| None).unwrap().due);
    }

    #[test]
    fn a_task_that_is_put_off_again_and_again_still_runs_in_time() {
        let now = Instant::now();
        let (mut schedule, item) = running("a", now);
        schedule.finish(item, Requeue::Within(MINUTE), now);
        schedule.wake("a", Priority::Urgent);
        let item = schedule.take(now + MINUTE / 2, |_| None).unwrap();
        schedule.finish(item, Requeue::Within(MINUTE), now + MINUTE / 2);
        assert!(schedule.take(now + MINUTE, |_| None).unwrap().due);
    }

    #[test]
    fn failures_back_off_up_to_the_limit() {
        let mut now = Instant::now();
        let (mut schedule, mut item) = running("a", now);
        for failures in 0..40 {
            assert_eq!(item.failures, failures);
            schedule.finish(item, Requeue::BackOff(MINUTE), now);
            assert_eq!(schedule.take(now + back_off(failures, MINUTE) / 2, |_| None), None);
            now += back_off(failures, MINUTE);
            item = schedule.take(now, |_| None).unwrap();
        }
        assert_eq!([0, 2, 39].map(|failures| back_off(failures, MINUTE).as_millis()), [500, 2000, 60_000]);
    }

    /// The provider config of a task is its name up to the first digit.
    fn start_all(schedule: &mut Schedule<String>, now: Instant) -> Vec<WorkItem<String>> {
        let config_of = |task: &String| task.split(char::is_numeric).next().map(ObjectRef::provider);
        std::iter::from_fn(|| schedule.take(now, config_of)).collect()
    }

    fn configs(items: &[WorkItem<String>]) -> String {
        items.iter().flat_map(|item| &item.config).map(|config| config.name.as_str()).collect()
    }

    fn wake_many(schedule: &mut Schedule<String>, config: &str, count: usize, priority: Priority) {
        (0..count).for_each(|number| schedule.wake(format!("{config}{number}{priority:?}"), priority));
    }

    fn end(schedule: &mut Schedule<String>, items: impl IntoIterator<Item = WorkItem<String>>, now: Instant) {
        for item in items {
            schedule.limits.give_back(item.ticket, &item.config);
            schedule.finish(item, Requeue::Never, now);
        }
    }

    #[test]
    fn the_retries_and_the_sweep_of_a_config_share_its_places_while_another_config_comes_and_goes() {
        let (mut schedule, now) = (Schedule::new(4), Instant::now());
        for number in 0..200 {
            schedule.wake(format!("a{number}Failed"), Priority::Urgent);
            let failed = start_all(&mut schedule, now).remove(0);
            schedule.limits.give_back(failed.ticket, &failed.config);
            schedule.finish(failed, Requeue::BackOff(MINUTE), now);
        }
        wake_many(&mut schedule, "a", 200, Priority::Routine);
        let (mut running, later) = (start_all(&mut schedule, now), now + FIRST_RETRY);
        let mut retries = 0;
        for _ in 0..200 {
            end(&mut schedule, running.pop(), later);
            running.extend(start_all(&mut schedule, later));
            retries += running.last().unwrap().failures;
            wake_many(&mut schedule, "b", 1, Priority::Routine);
            let other = start_all(&mut schedule, later);
            assert_eq!(configs(&other), "b");
            end(&mut schedule, other, later);
        }
        assert!((50..150).contains(&retries), "{retries} of 200");
    }

    #[test]
    fn checks_hold_back_for_an_edit_until_it_is_done_or_has_had_its_time() {
        for is_done in [true, false] {
            let now = Instant::now();
            let (mut schedule, edit) = (Schedule::new(32), 0);
            schedule.wake(edit, Priority::Urgent);
            (1..=10).for_each(|check| schedule.wake(check, Priority::Routine));
            let mut started = Vec::from_iter(std::iter::from_fn(|| schedule.take(now, |_| None)));
            assert_eq!(Vec::from_iter(started.iter().map(|item| item.task)), [edit, 1, 2]);
            if is_done {
                schedule.finish(started.remove(0), Requeue::Never, now);
            }
            let later = if is_done { now } else { now + RIGHT_OF_WAY };
            assert_eq!(std::iter::from_fn(|| schedule.take(later, |_| None)).count(), 8);
        }
    }

    #[test]
    fn neither_one_config_nor_routine_checks_take_every_place() {
        let (mut schedule, now) = (Schedule::new(8), Instant::now());
        let started =
            [("a", Priority::Routine), ("b", Priority::Routine), ("a", Priority::Urgent)].map(|(config, priority)| {
                wake_many(&mut schedule, config, 20, priority);
                start_all(&mut schedule, now)
            });
        assert_eq!(started.each_ref().map(|items| configs(items)), ["aaaa", "bb", "aa"]);
        let [checks, _, edits] = started;
        end(&mut schedule, checks.into_iter().chain(edits), now);
        assert_eq!(configs(&start_all(&mut schedule, now)), "aaaaaa");
    }

    #[test]
    fn the_edits_of_a_config_that_hangs_stop_no_check_of_another() {
        let mut schedule = Schedule::new(32);
        wake_many(&mut schedule, "a", 40, Priority::Urgent);
        wake_many(&mut schedule, "b", 40, Priority::Routine);
        assert_eq!(configs(&start_all(&mut schedule, Instant::now())), "a".repeat(24) + "bb");
    }

    #[test]
    fn any_number_of_configs_that_hang_leave_half_of_the_places() {
        for priority in [Priority::Urgent, Priority::Routine] {
            let (mut schedule, mut now) = (Schedule::new(8), Instant::now());
            ('A'..='X').for_each(|config| wake_many(&mut schedule, &config.to_string(), 100, Priority::Urgent));
            let mut hanging = Vec::new();
            for _ in 0..4 {
                now += SLOW;
                hanging.extend(start_all(&mut schedule, now));
            }
            assert_eq!(configs(&hanging), "ABCDEFGHIJKLMNOPQRSTUVWXABCD");
            wake_many(&mut schedule, "ok", 10, priority);
            let healthy = start_all(&mut schedule, now + RIGHT_OF_WAY);
            assert_eq!(configs(&healthy), "okokokok");
            end(&mut schedule, healthy, now);

            for _ in 0..100 {
                now += SLOW;
                hanging.extend(start_all(&mut schedule, now));
            }
            assert_eq!(configs(&hanging).matches('A').count(), 6, "slow tasks count against their config's share");
        }
    }

    #[test]
    fn a_task_that_waits_for_its_config_runs_once_and_can_still_become_urgent() {
        let (mut schedule, now) = (Schedule::new(4), Instant::now());
        (1..=4).for_each(|number| schedule.wake(format!("a{number}"), Priority::Routine));
        let mut started = start_all(&mut schedule, now);
        schedule.wake("a4".to_owned(), Priority::Urgent);
        started.extend(start_all(&mut schedule, now));
        assert_eq!(Vec::from_iter(started.iter().map(|item| &item.task)), ["a1", "a2", "a4"]);
        end(&mut schedule, started, now);
        assert_eq!(Vec::from_iter(start_all(&mut schedule, now).into_iter().map(|item| item.task)), ["a3"]);
    }

    #[test]
    fn a_waiting_task_that_leaves_a_config_that_hangs_goes_ahead() {
        let (mut schedule, now) = (Schedule::new(4), Instant::now());
        wake_many(&mut schedule, "a", 4, Priority::Urgent);
        assert_eq!(configs(&start_all(&mut schedule, now)), "aaa");
        schedule.wake("a3Urgent".to_owned(), Priority::Urgent);
        assert_eq!(schedule.take(now, |_| Some(ObjectRef::provider("b"))).unwrap().task, "a3Urgent");
    }
}
