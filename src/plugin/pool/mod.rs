//! Keeps one warm process for each provider configuration, within limits.

pub mod attempt;
pub mod borrower;
pub mod entry;
pub mod eviction;
pub mod pacing;
pub mod probation;

use std::{
    collections::HashMap,
    num::NonZeroU32,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use self::{
    entry::{Claim, Entry},
    eviction::{Cost, Service, Usage},
    probation::Probation,
};
use super::{
    Environment, PluginError, RatePriority,
    process::{
        Process,
        metrics::Cause,
        permits::{ProcessPermit, ProcessPermits, Rank, Reputation, Shortage},
    },
};
use crate::{claim::Rules, install::Binary, manifest::ObjectRef};

/// Imports and validations come in bursts, and their process takes as much memory as any other.
const SIDE_IDLE: Duration = Duration::from_secs(5);
/// Live processes for one key. A failed call gets a process replaced, and the old one runs on for its slowest call.
/// So without a limit, one object that keeps failing would pile them up.
const MAX_GENERATIONS: usize = 3;

#[derive(Clone, Copy, Debug)]
pub struct PoolLimits {
    /// At least two.
    pub processes: Option<usize>,
    /// How long an unused process stays warm.
    pub idle: Duration,
    /// The bytes by which a process may grow before it is replaced.
    pub growth: Option<u64>,
    /// How long a process takes new work.
    pub age: Option<Duration>,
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
        age: Some(Duration::from_secs(30 * 60)),
        rate: None,
        back_off: false,
    };
}

/// An import can crash a provider, so it never shares a process with an apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Purpose {
    Main,
    Import,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key {
    pub binary: Arc<Binary>,
    /// A digest, so that the pool holds no credentials. `None` for an unconfigured process.
    pub config: Option<[u8; 32]>,
    pub env: Environment,
    pub purpose: Purpose,
}

impl Key {
    pub fn rank(&self) -> Rank {
        if self.purpose == Purpose::Main && self.config.is_some() { Rank::Main } else { Rank::Side }
    }

    pub fn for_purpose(&self, purpose: Purpose) -> Self {
        Self { purpose, ..self.clone() }
    }

    fn has_settings_of(&self, other: &Self) -> bool {
        (&self.binary, self.config, &self.env) == (&other.binary, other.config, &other.env)
    }
}

/// A process that leaves the pool runs on until its last claim is dropped, so nothing here ends an apply.
pub struct Pool {
    limits: PoolLimits,
    permits: ProcessPermits,
    /// These three are locked in this order.
    entries: Mutex<HashMap<Key, Entry>>,
    holders: Mutex<Vec<PermitHolder>>,
    probation: Mutex<Probation>,
}

impl Pool {
    pub fn new(limits: PoolLimits) -> Self {
        let (entries, holders, probation) = Default::default();
        Self { limits, permits: ProcessPermits::new(limits.processes), entries, holders, probation }
    }

    /// The last permit is for side processes.
    pub fn max_configs(&self) -> Option<usize> {
        self.limits.processes.map(|count| count - 1)
    }

    /// Notes which settings a provider config has now, and lets go of those that it was the last to have.
    pub fn assign(&self, owner: &ObjectRef, key: &Key) {
        let mut entries = self.entries.lock();
        if entries.get(key).is_some_and(|entry| entry.owners.contains(owner)) {
            return;
        }
        let (mut rotated, mut abandoned) = (false, Vec::new());
        for (other, entry) in entries.iter_mut() {
            if !other.has_settings_of(key) && entry.owners.remove(owner) {
                rotated = true;
                abandoned.extend(entry.owners.is_empty().then(|| other.clone()));
            }
        }
        for other in abandoned {
            entries.remove(&other);
        }
        let entry = entries.entry(key.clone()).or_default();
        entry.owners.insert(owner.clone());
        if rotated {
            entry.cause = Cause::Rotation;
        }
    }

    /// Returns when the rate allows one more pass. It spares a cloud's quota, which a logical provider does not use.
    pub async fn pace(&self, key: &Key, priority: RatePriority) {
        let rate = self.limits.rate.filter(|_| !Rules::of(&key.binary.name).logical);
        let (Some(rate), Rank::Main) = (rate, key.rank()) else { return };
        let wait = self.entries.lock().entry(key.clone()).or_default().pace.book(rate, priority, Instant::now());
        if !wait.is_zero() {
            tokio::time::sleep(wait).await;
        }
    }

    pub fn claim(&self, key: &Key) -> Result<Claim, PluginError> {
        let mut entries = self.entries.lock();
        if self.probation.lock().is_resting(key) {
            return Err(PluginError::preempted(&key.binary));
        }
        let entry = entries.entry(key.clone()).or_default();
        entry.reap();
        // Imports do not back off: it is a bad ID that crashes one, and the next may well be good.
        match entry.resting() {
            Some(crash) if self.limits.back_off && key.purpose == Purpose::Main => Err(crash.clone()),
            _ => Ok(entry.claim()),
        }
    }

    pub async fn permit(&self, key: &Key) -> Result<ProcessPermit, PluginError> {
        let reputation = self.probation.lock().reputation(key);
        self.permits.take(key.rank(), reputation, |shortage| self.make_room(shortage)).await
    }

    /// Notes who has taken a permit. Only a process that is noted can be preempted, so this comes before its first
    /// call, which may be the one that hangs.
    pub fn watch(&self, key: &Key, reputation: Reputation, process: &Arc<Process>) {
        let mut holders = self.holders.lock();
        holders.retain(PermitHolder::is_alive);
        holders.push(PermitHolder { key: key.clone(), reputation, process: Arc::downgrade(process) });
    }

    pub fn close(&self) {
        self.permits.close();
    }

    /// Lets go of the process that is best spared, if there is one.
    fn make_room(&self, shortage: Shortage) -> bool {
        let (mut entries, holders) = (self.entries.lock(), self.holders.lock());
        let candidates = holders.iter().filter_map(|holder| {
            let process = holder.process.upgrade()?;
            Some((holder.usage(&process, entries.get(&holder.key)).cost(shortage)?, &holder.key, process))
        });
        let Some((cost, key, process)) = candidates.min_by_key(|(cost, ..)| *cost) else { return false };
        let hangs = matches!(cost, Cost::Hanging(_));
        if hangs {
            tracing::warn!(provider = %key.binary, "failing the calls of a provider process that hangs in a full pool");
            self.probation.lock().begin(key);
            process.preempt();
        }
        // After a hang the processes of both purposes start again on probation. Otherwise the one that is left would
        // hold a permit while it waits for the other.
        for purpose in [Purpose::Main, Purpose::Import].into_iter().filter(|purpose| hangs || *purpose == key.purpose) {
            if let Some(entry) = entries.get_mut(&key.for_purpose(purpose)) {
                entry.vacate(Cause::Capacity);
            }
        }
        true
    }

    /// Lets go of what is dead, has grown, is stale, or has not been claimed for long.
    pub fn sweep(&self) {
        self.probation.lock().expire();
        let mut entries = self.entries.lock();
        for (key, entry) in entries.iter_mut() {
            entry.reap();
            if let Some(cause) = self.cause_to_replace(key, entry) {
                tracing::info!(provider = %key.binary, cause = cause.label(), "replacing a provider process");
                entry.vacate(cause);
            }
        }
        entries.retain(|key, entry| {
            // Each step of an instance calls its module's functions again.
            let is_needed = key.rank() == Rank::Main || entry.running().is_some_and(|(it, _)| it.has_run_a_function());
            let allowed = if is_needed { self.limits.idle } else { self.limits.idle.min(SIDE_IDLE) };
            entry.idle().is_none_or(|idle| idle < allowed) || entry.resting().is_some()
        });
    }

    fn cause_to_replace(&self, key: &Key, entry: &Entry) -> Option<Cause> {
        // A process keeps its permit until its apply ends. If it were replaced in a full pool, its successor and all
        // new work would wait for that apply.
        let (process, _) = entry.running().filter(|(process, _)| self.permits.has_room() || !process.is_applying())?;
        if self.limits.growth.is_some_and(|limit| process.growth() > limit) {
            return Some(Cause::Growth);
        }
        let generations =
            || self.holders.lock().iter().filter(|holder| holder.key == *key && holder.is_alive()).count();
        let cause = entry.staleness(self.limits.age)?;
        (entry.idle().is_some() || generations() < MAX_GENERATIONS).then_some(cause)
    }
}

/// A process from its launch to its end, whether or not it takes new work.
struct PermitHolder {
    key: Key,
    reputation: Reputation,
    process: Weak<Process>,
}

impl PermitHolder {
    fn is_alive(&self) -> bool {
        self.process.strong_count() > 0
    }

    fn usage(&self, process: &Arc<Process>, entry: Option<&Entry>) -> Usage {
        let service = entry.and_then(|entry| {
            let (_, age) = entry.running().filter(|(current, _)| Arc::ptr_eq(current, process))?;
            Some(Service { idle: entry.idle(), age })
        });
        // An unconfigured process has no cloud to wait for, and serves every tenant.
        let silence = (self.key.config.is_some() && !process.is_preempted()).then(|| process.activity.silence());
        Usage { rank: self.key.rank(), reputation: self.reputation, applying: process.is_applying(), silence, service }
    }
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use futures::executor::block_on;

    use super::*;

    fn key(purpose: Purpose, settings: u8) -> Key {
        let (name, source, version, path) = Default::default();
        let binary = Binary { name, source, version, path, size: 0, modified: SystemTime::UNIX_EPOCH };
        Key { binary: Arc::new(binary), config: Some([settings; 32]), env: Environment::Inherit, purpose }
    }

    #[test]
    fn a_failure_is_shared_within_a_purpose_only() {
        let pool = Pool::new(PoolLimits::LOCAL);
        let start = |purpose, reason: &str| {
            let failure = async { Err(PluginError::Unavailable(reason.to_owned().into())) };
            block_on(pool.claim(&key(purpose, 0)).unwrap().process().get_or(failure)).err().unwrap().to_string()
        };
        assert_eq!(start(Purpose::Main, "first"), "first");
        assert_eq!(start(Purpose::Main, "second"), "first");
        assert_eq!(start(Purpose::Import, "third"), "third");
    }

    #[test]
    fn only_unclaimed_entries_are_swept() {
        let pool = Pool::new(PoolLimits { idle: Duration::ZERO, ..PoolLimits::LOCAL });
        let claim = pool.claim(&key(Purpose::Main, 0));
        pool.sweep();
        assert_eq!(pool.entries.lock().len(), 1);
        drop(claim);
        pool.sweep();
        assert_eq!(pool.entries.lock().len(), 0);
    }

    #[test]
    fn old_settings_go_with_their_last_owner() {
        let pool = Pool::new(PoolLimits::LOCAL);
        let assign = |owner, purpose, settings| {
            pool.assign(&ObjectRef::namespace(owner), &key(purpose, settings));
            pool.entries.lock().len()
        };
        assert_eq!(
            [assign("a", Purpose::Main, 1), assign("b", Purpose::Main, 1), assign("a", Purpose::Import, 1)],
            [1, 1, 2]
        );
        assert_eq!([assign("a", Purpose::Main, 2), assign("b", Purpose::Main, 2)], [2, 1]);
    }
}
