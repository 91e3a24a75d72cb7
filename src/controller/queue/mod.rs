//! The work queue: a schedule that many tasks share.

pub mod limits;
pub mod lines;
pub mod schedule;
mod turns;

use std::{hash::Hash, sync::Arc};

use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};

use self::{
    limits::{Config, Ticket},
    schedule::Schedule,
};
use crate::manifest::ObjectRef;
pub use schedule::{Priority, Requeue, WorkItem, back_off};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Task {
    Reconcile(ObjectRef),
    /// Add or release the finalizer that keeps an object while resources depend on it.
    InUse(ObjectRef),
}

pub struct Queue<K> {
    schedule: Mutex<Schedule<K>>,
    changed: Notify,
}

/// The right to read and plan. A task gives it up early when it goes on to make a change.
pub struct QueuePermit<K> {
    queue: Arc<Queue<K>>,
    ticket: Ticket,
    config: Config,
}

impl<K> Drop for QueuePermit<K> {
    fn drop(&mut self) {
        self.queue.schedule.lock().limits.give_back(self.ticket, &self.config);
        self.queue.changed.notify_one();
    }
}

impl<K: Clone + Ord + Hash> Queue<K> {
    pub fn new(limits: usize) -> Arc<Self> {
        Arc::new(Self { schedule: Mutex::new(Schedule::new(limits)), changed: Notify::new() })
    }

    /// A task that is running runs again afterwards.
    pub fn wake(&self, tasks: impl IntoIterator<Item = (K, Priority)>) {
        let mut schedule = self.schedule.lock();
        for (task, priority) in tasks {
            schedule.wake(task, priority);
            self.changed.notify_one();
        }
    }

    /// For a single caller, who must hand each work item back to [`Self::finish`].
    pub async fn next(self: &Arc<Self>, config_of: impl Fn(&K) -> Config) -> (WorkItem<K>, QueuePermit<K>) {
        loop {
            let now = Instant::now();
            let woken = self.schedule.lock().take_woken(now);
            // Without the lock, because `config_of` takes others, whose holders may call the queue.
            let woken = Vec::from_iter(woken.into_iter().map(|task| (config_of(&task), task)));
            let timer = {
                let mut schedule = self.schedule.lock();
                schedule.line_up(woken);
                if let Some(item) = schedule.start_next(now) {
                    let permit = QueuePermit { queue: self.clone(), ticket: item.ticket, config: item.config.clone() };
                    return (item, permit);
                }
                schedule.next_alarm(now)
            };
            match timer {
                Some(at) => drop(tokio::time::timeout_at(at, self.changed.notified()).await),
                None => self.changed.notified().await,
            }
        }
    }

    /// Takes in how many provider configs are in use, and how many can have a process at once.
    pub fn fit_turns(&self, configs: usize, places: Option<usize>) {
        self.schedule.lock().turns.fit(configs, places);
    }

    pub fn is_stirring(&self, task: &K) -> bool {
        self.schedule.lock().is_stirring(task)
    }

    pub fn is_advancing(&self, task: &K) -> bool {
        self.schedule.lock().is_advancing(task)
    }

    pub fn depth(&self) -> usize {
        self.schedule.lock().depth()
    }

    pub fn finish(&self, item: WorkItem<K>, requeue: Requeue) {
        self.schedule.lock().finish(item, requeue, Instant::now());
        self.changed.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_queue_is_free_while_a_config_is_looked_up() {
        let queue = Queue::new(4);
        queue.wake([("a", Priority::Urgent)]);
        let (item, _permit) = queue.next(|_| queue.schedule.try_lock().map(|_| ObjectRef::provider("free"))).await;
        assert_eq!(item.config, Some(ObjectRef::provider("free")));
    }
}
