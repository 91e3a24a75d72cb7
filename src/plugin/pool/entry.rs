//! What the pool knows of one provider configuration: its process, if it has one, and its past.

use std::{
    collections::HashSet,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::{
    attempt::Attempt,
    pacing::{Pace, back_off, renewal_age},
};
use crate::{
    manifest::ObjectRef,
    plugin::{
        PluginError,
        process::{Process, metrics::Cause},
    },
};

/// A process that lived this long, or finished an apply, ends a row of crashes.
const HEALTHY: Duration = Duration::from_secs(10);

struct Slot {
    process: Attempt<Arc<Process>>,
    cause: Cause,
    released: Mutex<Instant>,
}

/// Keeps a process alive, and from counting as idle.
#[derive(Clone)]
pub struct Claim(Arc<Slot>);

impl Claim {
    pub fn process(&self) -> &Attempt<Arc<Process>> {
        &self.0.process
    }

    pub fn cause(&self) -> Cause {
        self.0.cause
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        *self.0.released.lock() = Instant::now();
    }
}

pub struct Entry {
    /// The provider configs that had these settings when they were last used.
    pub owners: HashSet<ObjectRef>,
    pub pace: Pace,
    /// Why the next process will start.
    pub cause: Cause,
    slot: Option<Arc<Slot>>,
    vacated: Instant,
    /// How many processes in a row were replaced for a failed call.
    renewals: u32,
    crashes: u32,
    last_crash: Option<PluginError>,
}

impl Default for Entry {
    fn default() -> Self {
        let (owners, pace) = Default::default();
        Self {
            owners,
            pace,
            cause: Cause::Demand,
            slot: None,
            vacated: Instant::now(),
            renewals: 0,
            crashes: 0,
            last_crash: None,
        }
    }
}

impl Entry {
    pub fn claim(&mut self) -> Claim {
        let fresh = || Slot { process: Attempt::default(), cause: self.cause, released: Mutex::new(Instant::now()) };
        Claim(self.slot.get_or_insert_with(|| Arc::new(fresh())).clone())
    }

    /// Its process, and how long that has been ready.
    pub fn running(&self) -> Option<(&Arc<Process>, Duration)> {
        self.slot.as_ref()?.process.success()
    }

    /// How long nobody has had a claim. `None` while somebody has.
    pub fn idle(&self) -> Option<Duration> {
        match &self.slot {
            Some(slot) => (Arc::strong_count(slot) == 1).then(|| slot.released.lock().elapsed()),
            None => Some(self.vacated.elapsed()),
        }
    }

    /// Why its process is due for a successor, which reads files, logs in and discovers APIs afresh.
    pub fn staleness(&self, max_age: Option<Duration>) -> Option<Cause> {
        let (process, age) = self.running()?;
        if max_age.is_some_and(|max_age| age >= max_age) {
            return Some(Cause::Age);
        }
        (process.activity.has_failed() && age >= renewal_age(self.renewals)).then_some(Cause::Failure)
    }

    /// The next claim gets a new process. This one runs on until its last claim is dropped.
    pub fn vacate(&mut self, cause: Cause) {
        self.renewals = if cause == Cause::Failure { self.renewals.saturating_add(1) } else { 0 };
        (self.slot, self.vacated, self.cause, self.last_crash) = (None, Instant::now(), cause, None);
    }

    /// Lets go of a process that has died or never started.
    pub fn reap(&mut self) {
        let Some(slot) = self.slot.clone() else { return };
        let crash = match (slot.process.success(), slot.process.stale_failure()) {
            (Some((process, lived)), _) => {
                if lived >= HEALTHY || process.has_applied() {
                    self.crashes = 0;
                }
                if process.is_usable() {
                    return;
                }
                tracing::warn!(provider = %process.binary(), "a provider process has crashed or stopped answering");
                PluginError::Unavailable(process.exit_reason().into())
            }
            // What the provider objected to may be put right at any moment, and has not harmed it.
            (_, Some(PluginError::Rejected(_))) => return self.vacate(Cause::Retry),
            (_, Some(failure)) => failure.clone(),
            _ => return,
        };
        self.vacate(Cause::Crash);
        (self.crashes, self.last_crash) = (self.crashes.saturating_add(1), Some(crash));
    }

    /// Why no process may start yet.
    pub fn resting(&self) -> Option<&PluginError> {
        let is_backing_off = self.slot.is_none() && self.vacated.elapsed() < back_off(self.crashes);
        if is_backing_off { self.last_crash.as_ref() } else { None }
    }
}
