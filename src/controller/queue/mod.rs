//! The work queue: a schedule that many tasks share.

pub mod limits;
pub mod lines;
pub mod schedule;

use std::{hash::Hash, sync::Arc};

use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};

use self::{
    limits::{Config, Ticket},
    schedule::Schedule,
};
use crate::manifest::ObjectRef;
pub use schedule::{Again, Lane, Turn, back_off};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Job {
    Reconcile(ObjectRef),
    /// Add or release the finalizer that keeps an object while resources depend on it.
    Hold(ObjectRef),
}

pub struct Queue<K> {
    schedule: Mutex<Schedule<K>>,
    changed: Notify,
}

/// The right to read and plan. A job gives it up early when it goes on to make a change.
pub struct Place<K> {
    queue: Arc<Queue<K>>,
    ticket: Ticket,
    config: Config,
}

impl<K> Drop for Place<K> {
    fn drop(&mut self) {
        self.queue.schedule.lock().places.give_back(self.ticket, &self.config);
        self.queue.changed.notify_one();
    }
}

impl<K: Clone + Ord + Hash> Queue<K> {
    pub fn new(places: usize) -> Arc<Self> {
        Arc::new(Self { schedule: Mutex::new(Schedule::new(places)), changed: Notify::new() })
    }

    /// A job that is running runs again afterwards.
    pub fn wake(&self, jobs: impl IntoIterator<Item = (K, Lane)>) {
        let mut schedule = self.schedule.lock();
        for (job, lane) in jobs {
            schedule.wake(job, lane);
            self.changed.notify_one();
        }
    }

    /// For a single caller, who must hand each turn back to [`Self::finish`].
    pub async fn next(self: &Arc<Self>, config_of: impl Fn(&K) -> Config) -> (Turn<K>, Place<K>) {
        loop {
            let timer = {
                let mut schedule = self.schedule.lock();
                let now = Instant::now();
                if let Some(turn) = schedule.take(now, &config_of) {
                    let place = Place { queue: self.clone(), ticket: turn.ticket, config: turn.config.clone() };
                    return (turn, place);
                }
                schedule.next_alarm(now)
            };
            match timer {
                Some(at) => drop(tokio::time::timeout_at(at, self.changed.notified()).await),
                None => self.changed.notified().await,
            }
        }
    }

    pub fn depth(&self) -> usize {
        self.schedule.lock().depth()
    }

    pub fn finish(&self, turn: Turn<K>, again: Again) {
        self.schedule.lock().finish(turn, again, Instant::now());
        self.changed.notify_one();
    }
}
