//! Lets the tasks that need one object share a live read of it.
//!
//! A task takes only the answer to a read that began after it asked, which is as fresh as a read of its own.

use std::{
    collections::HashMap,
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, Ordering},
    },
};

use parking_lot::Mutex;

use crate::manifest::ObjectRef;

/// The last answer, and when its read began. It is locked during a read.
type Latest<T> = tokio::sync::Mutex<Option<(u64, T)>>;

pub struct LookUps<T> {
    /// Orders the questions and the reads.
    clock: AtomicU64,
    open: Mutex<HashMap<ObjectRef, Weak<Latest<T>>>>,
}

impl<T> Default for LookUps<T> {
    fn default() -> Self {
        Self { clock: AtomicU64::default(), open: Mutex::default() }
    }
}

impl<T: Clone> LookUps<T> {
    pub async fn share(&self, key: &ObjectRef, read: impl Future<Output = T>) -> T {
        let (asked, latest) = (self.tick(), self.latest(key));
        let mut latest = latest.lock().await;
        match &*latest {
            Some((began, answer)) if *began > asked => answer.clone(),
            _ => latest.insert((self.tick(), read.await)).1.clone(),
        }
    }

    fn tick(&self) -> u64 {
        self.clock.fetch_add(1, Ordering::SeqCst)
    }

    fn latest(&self, key: &ObjectRef) -> Arc<Latest<T>> {
        let mut open = self.open.lock();
        open.get(key).and_then(Weak::upgrade).unwrap_or_else(|| {
            if open.len() == open.capacity() {
                open.retain(|_, latest| latest.strong_count() > 0);
            }
            let latest = Arc::default();
            open.insert(key.clone(), Arc::downgrade(&latest));
            latest
        })
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures::future::join_all;
    use tokio::time::{Instant, sleep};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_answer_goes_only_to_those_who_asked_before_its_read_began() {
        let (look_ups, start) = (LookUps::default(), Instant::now());
        let ask = async |(name, at): (&str, u64)| {
            sleep(Duration::from_secs(at)).await;
            let read = async {
                let began = start.elapsed().as_secs();
                sleep(Duration::from_secs(10)).await;
                began
            };
            look_ups.share(&ObjectRef::provider(name), read).await
        };
        let askers = [("a", 0), ("a", 1), ("b", 2), ("a", 9), ("a", 11), ("a", 40)];
        assert_eq!(join_all(askers.map(ask)).await, [0, 10, 2, 10, 20, 40]);
    }
}
