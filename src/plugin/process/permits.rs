//! The cap on processes.

use std::sync::Arc;

use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Duration, Instant, sleep},
};
use tokio_util::task::TaskTracker;

use super::GRACE;
use crate::plugin::PluginError;

const POLL: Duration = Duration::from_millis(100);
/// How long a configuration on probation lets those with a good reputation go first.
const GIVE_WAY: Duration = Duration::from_secs(60);

/// Whether the users of a process may ask for a second one while they hold it.
///
/// Main processes never get the last permit. Whoever holds that one waits for nothing, so every wait ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rank {
    Main,
    Side,
}

/// Configurations on probation share a quarter of the permits in each rank, so no number of them fills the pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reputation {
    Good,
    Probation,
}

/// Held until its process has exited.
pub struct ProcessPermit {
    pub reputation: Reputation,
    _permits: Vec<OwnedSemaphorePermit>,
}

/// A limit that a request for a permit has to pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quota {
    Probation(Rank),
    Main,
    Any,
}

impl Quota {
    /// Whether such a process counts against it.
    pub fn covers(self, rank: Rank, reputation: Reputation) -> bool {
        match self {
            Self::Probation(of) => (rank, reputation) == (of, Reputation::Probation),
            Self::Main => rank == Rank::Main,
            Self::Any => true,
        }
    }
}

/// A request for a permit that has to wait.
#[derive(Clone, Copy)]
pub struct Shortage {
    pub of: Quota,
    pub waited: Duration,
}

pub struct ProcessPermits {
    /// In the order in which they are taken.
    quotas: [(Quota, Arc<Semaphore>); 4],
    /// The waiting requests that have a good reputation.
    waiting: TaskTracker,
}

impl ProcessPermits {
    pub fn new(count: Option<usize>) -> Self {
        let count = count.unwrap_or(Semaphore::MAX_PERMITS).max(2);
        let quarter = (count / 4).max(1);
        let quotas = [
            (Quota::Probation(Rank::Main), quarter),
            (Quota::Probation(Rank::Side), quarter),
            (Quota::Main, count - 1),
            (Quota::Any, count),
        ];
        Self {
            quotas: quotas.map(|(quota, permits)| (quota, Arc::new(Semaphore::new(permits)))),
            waiting: TaskTracker::new(),
        }
    }

    /// First come, first served within a reputation. While it waits it calls `make_room`, which says whether it let a
    /// process go.
    pub async fn take(
        &self,
        rank: Rank,
        reputation: Reputation,
        make_room: impl Fn(Shortage) -> bool,
    ) -> Result<ProcessPermit, PluginError> {
        let (_waiting, since) = ((reputation == Reputation::Good).then(|| self.waiting.token()), Instant::now());
        // Only a main process gives way. The users of a side one hold a main permit, which others may be waiting for.
        while (rank, reputation) == (Rank::Main, Reputation::Probation)
            && !self.waiting.is_empty()
            && since.elapsed() < GIVE_WAY
        {
            sleep(POLL).await;
        }
        let mut taken = Vec::new();
        for (quota, permits) in &self.quotas {
            if quota.covers(rank, reputation) {
                taken.push(queue(permits, *quota, &make_room).await?);
            }
        }
        Ok(ProcessPermit { reputation, _permits: taken })
    }

    /// Whether a main process with a good reputation could start at once.
    pub fn has_room(&self) -> bool {
        self.quotas
            .iter()
            .all(|(quota, permits)| !quota.covers(Rank::Main, Reputation::Good) || permits.available_permits() > 0)
    }

    /// Turns away all who wait, and all who come later.
    pub fn close(&self) {
        self.quotas.iter().for_each(|(_, permits)| permits.close());
    }
}

async fn queue(
    permits: &Arc<Semaphore>,
    of: Quota,
    make_room: &impl Fn(Shortage) -> bool,
) -> Result<OwnedSemaphorePermit, PluginError> {
    let (since, mut pause) = (Instant::now(), Duration::ZERO);
    let mut permit = std::pin::pin!(permits.clone().acquire_owned());
    loop {
        tokio::select! {
            biased;
            permit = &mut permit => return permit.map_err(|_| PluginError::shutting_down()),
            // A process takes a moment to end, and one is all that this request needs.
            () = sleep(pause) => pause = if make_room(Shortage { of, waited: since.elapsed() }) { GRACE } else { POLL },
        }
    }
}
