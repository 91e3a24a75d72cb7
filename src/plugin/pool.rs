//! Keeps one warm process for each provider configuration, within limits.

use std::{
    cmp::Reverse,
    collections::HashMap,
    num::NonZeroU32,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::{
    Environment, Haste, PluginError,
    entry::{Claim, Entry},
    metrics::Cause,
    seats::{Rank, Seat, Seats, Shortage},
};
use crate::{install::Binary, manifest::ObjectRef};

const IMPORT_IDLE: Duration = Duration::from_secs(5);
/// The calls for one object follow each other closely, and should not each have to start a process.
const SETTLED: Duration = Duration::from_millis(250);
/// After this wait for a seat, a process that is never idle has to give way, if it has had as long itself.
const TURN: Duration = Duration::from_secs(5);
/// The same for one that is running an apply. Its configuration may then be without a process for long.
const LONG_TURN: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug)]
pub struct PoolLimits {
    /// At least two.
    pub processes: Option<usize>,
    /// How long an unused process stays warm.
    pub idle: Duration,
    /// The bytes by which a process may grow before it is replaced.
    pub growth: Option<u64>,
    /// Passes a second, for each configuration.
    pub rate: Option<NonZeroU32>,
    /// Whether to pause between crashes. That suits only callers who try again.
    pub back_off: bool,
}

impl PoolLimits {
    /// For a command that ends by itself. Providers leak with every call, so even that limits their growth.
    pub const LOCAL: Self = Self {
        processes: None,
        idle: Duration::from_secs(15 * 60),
        growth: Some(1 << 30),
        rate: None,
        back_off: false,
    };
}

/// An import can crash a provider, so it never shares a process with an apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Lane {
    Main,
    Import,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key {
    pub binary: Arc<Binary>,
    /// A digest, so that the pool holds no credentials. `None` for an unconfigured process.
    pub config: Option<[u8; 32]>,
    pub env: Environment,
    pub lane: Lane,
}

impl Key {
    pub fn rank(&self) -> Rank {
        if self.lane == Lane::Main && self.config.is_some() { Rank::Main } else { Rank::Side }
    }

    fn has_settings_of(&self, other: &Self) -> bool {
        (&self.binary, self.config, &self.env) == (&other.binary, other.config, &other.env)
    }
}

/// A process that leaves the pool runs on until its last claim is dropped, so nothing here ends a call.
pub struct Pool {
    limits: PoolLimits,
    seats: Seats,
    entries: Mutex<HashMap<Key, Entry>>,
}

impl Pool {
    pub fn new(limits: PoolLimits) -> Self {
        Self { limits, seats: Seats::new(limits.processes), entries: Mutex::default() }
    }

    /// Notes which settings a provider config has now, and lets go of those that it was the last to have.
    pub fn assign(&self, owner: &ObjectRef, key: &Key) {
        let mut entries = self.entries.lock();
        if entries.get(key).is_some_and(|entry| entry.owners.contains(owner)) {
            return;
        }
        let mut rotated = false;
        entries.retain(|other, entry| {
            let left = !other.has_settings_of(key) && entry.owners.remove(owner);
            rotated |= left;
            !(left && entry.owners.is_empty())
        });
        let entry = entries.entry(key.clone()).or_default();
        entry.owners.insert(owner.clone());
        if rotated {
            entry.cause = Cause::Rotation;
        }
    }

    /// Returns when the rate allows one more pass.
    pub async fn pace(&self, key: &Key, haste: Haste) {
        let Some(rate) = self.limits.rate.filter(|_| key.rank() == Rank::Main) else { return };
        let wait = self.entries.lock().entry(key.clone()).or_default().pace.book(rate, haste, Instant::now());
        if !wait.is_zero() {
            tokio::time::sleep(wait).await;
        }
    }

    pub fn claim(&self, key: &Key) -> Result<Claim, PluginError> {
        let mut entries = self.entries.lock();
        let entry = entries.entry(key.clone()).or_default();
        entry.bury();
        // It is a bad ID that crashes an import, and the next may well be good.
        match entry.resting().filter(|_| self.limits.back_off && key.lane == Lane::Main) {
            Some(crash) => Err(crash.clone()),
            None => Ok(entry.claim()),
        }
    }

    pub async fn seat(&self, rank: Rank) -> Result<Seat, PluginError> {
        self.seats.take(rank, |shortage| self.make_room(shortage)).await
    }

    pub fn close(&self) {
        self.seats.close();
    }

    /// Lets go of the process that is best spared, if there is one.
    fn make_room(&self, shortage: Shortage) -> bool {
        let mut entries = self.entries.lock();
        let candidates = entries.iter_mut().filter_map(|(key, entry)| {
            let (process, age) = entry.running()?;
            let usage = Usage { rank: key.rank(), idle: entry.idle(), age, applying: process.is_applying() };
            Some((usage.cost(shortage)?, entry))
        });
        candidates.min_by_key(|(cost, _)| *cost).map(|(_, entry)| entry.vacate(Cause::Capacity)).is_some()
    }

    /// Lets go of what is dead, has grown, or has not been claimed for long.
    pub fn sweep(&self) {
        self.entries.lock().retain(|key, entry| {
            entry.bury();
            if let (Some((process, _)), Some(limit)) = (entry.running(), self.limits.growth)
                && process.growth() > limit
                // Without a seat for its successor, all work would wait for the apply.
                && (self.seats.has_room() || !process.is_applying())
            {
                tracing::info!(provider = %key.binary, "replacing a provider process that has grown");
                entry.vacate(Cause::Growth);
            }
            let allowed = if key.lane == Lane::Import { self.limits.idle.min(IMPORT_IDLE) } else { self.limits.idle };
            entry.idle().is_none_or(|idle| idle < allowed) || entry.resting().is_some()
        });
    }
}

#[derive(Clone, Copy)]
struct Usage {
    rank: Rank,
    idle: Option<Duration>,
    age: Duration,
    applying: bool,
}

/// What it costs to let a process go, cheapest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Cost {
    Idle(Reverse<Duration>),
    Busy(Reverse<Duration>),
    Applying(Reverse<Duration>),
}

impl Usage {
    /// `None` if the process is to stay.
    fn cost(self, Shortage { of, waited }: Shortage) -> Option<Cost> {
        let had_its_turn = |turn| self.rank == of && waited.min(self.age) >= turn;
        match self.idle.filter(|idle| *idle >= SETTLED) {
            Some(idle) => (of == Rank::Side || self.rank == of).then_some(Cost::Idle(Reverse(idle))),
            None if self.applying => had_its_turn(LONG_TURN).then_some(Cost::Applying(Reverse(self.age))),
            None => had_its_turn(TURN).then_some(Cost::Busy(Reverse(self.age))),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use futures::executor::block_on;

    use super::*;

    fn key(lane: Lane, settings: u8) -> Key {
        let (name, source, version, path) = Default::default();
        let binary = Binary { name, source, version, path, size: 0, modified: SystemTime::UNIX_EPOCH };
        Key { binary: Arc::new(binary), config: Some([settings; 32]), env: Environment::Inherit, lane }
    }

    #[test]
    fn a_failure_is_shared_within_a_lane_only() {
        let pool = Pool::new(PoolLimits::LOCAL);
        let start = |lane, reason: &str| {
            let failure = async { Err(PluginError::Unavailable(reason.to_owned())) };
            block_on(pool.claim(&key(lane, 0)).unwrap().process().get_or(failure)).err().unwrap().to_string()
        };
        assert_eq!(start(Lane::Main, "first"), "first");
        assert_eq!(start(Lane::Main, "second"), "first");
        assert_eq!(start(Lane::Import, "third"), "third");
    }

    #[test]
    fn only_unclaimed_entries_are_swept() {
        let pool = Pool::new(PoolLimits { idle: Duration::ZERO, ..PoolLimits::LOCAL });
        let claim = pool.claim(&key(Lane::Main, 0));
        pool.sweep();
        assert_eq!(pool.entries.lock().len(), 1);
        drop(claim);
        pool.sweep();
        assert_eq!(pool.entries.lock().len(), 0);
    }

    #[test]
    fn old_settings_go_with_their_last_owner() {
        let pool = Pool::new(PoolLimits::LOCAL);
        let assign = |owner, lane, settings| {
            pool.assign(&ObjectRef::namespace(owner), &key(lane, settings));
            pool.entries.lock().len()
        };
        assert_eq!([assign("a", Lane::Main, 1), assign("b", Lane::Main, 1), assign("a", Lane::Import, 1)], [1, 1, 2]);
        assert_eq!([assign("a", Lane::Main, 2), assign("b", Lane::Main, 2)], [2, 1]);
    }

    #[test]
    fn room_is_made_by_the_longest_idle_and_only_later_by_the_busy() {
        let seconds = Duration::from_secs;
        let usage = |rank, idle: Option<u64>, age, applying| Usage {
            rank,
            idle: idle.map(seconds),
            age: seconds(age),
            applying,
        };
        let processes = [
            ("applying", usage(Rank::Main, None, 900, true)),
            ("busy", usage(Rank::Main, None, 100, false)),
            ("just started", usage(Rank::Main, None, 1, false)),
            ("idle", usage(Rank::Main, Some(1), 100, false)),
            ("long idle", usage(Rank::Main, Some(50), 100, false)),
            ("idle import", usage(Rank::Side, Some(3), 100, false)),
        ];
        for (of, waited, expected) in [
            (Rank::Main, 0, vec!["long idle", "idle"]),
            (Rank::Main, 5, vec!["long idle", "idle", "busy"]),
            (Rank::Main, 60, vec!["long idle", "idle", "busy", "applying"]),
            (Rank::Side, 60, vec!["long idle", "idle import", "idle"]),
        ] {
            let shortage = Shortage { of, waited: seconds(waited) };
            let mut order = Vec::from_iter(processes.iter().filter_map(|(name, it)| Some((it.cost(shortage)?, *name))));
            order.sort();
            assert_eq!(Vec::from_iter(order.into_iter().map(|(_, name)| name)), expected);
        }
    }
}
