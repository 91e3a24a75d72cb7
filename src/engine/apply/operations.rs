//! The changes that this process has prepared, is running, or has finished and not yet handed over.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use parking_lot::Mutex;
use prometheus_client::metrics::gauge::Gauge;
use serde_json::Value as Json;
use tokio::time::Instant;
use tokio_util::task::TaskTracker;
use tracing::Instrument;

use super::execute::{Finished, Operation};
use crate::system::random_bytes;

/// An older plan is made again rather than applied.
const PREPARED_LIFE: Duration = Duration::from_secs(300);
/// How long a shutdown waits for a caller that was just given an intent, to tell it that nothing started.
const RETURN_TIME: Duration = Duration::from_secs(10);

/// `None` if the task panicked.
type Result = Shared<BoxFuture<'static, Option<Arc<Finished>>>>;

pub enum Found {
    Started(Result),
    /// It was prepared here and will never run.
    NeverStarted,
    /// It is another process's, or its result was acknowledged.
    Unknown,
}

pub struct Operations {
    /// Begins the id of each operation, so that this process knows its own.
    pub process: String,
    table: Mutex<Table>,
    tasks: TaskTracker,
    /// How many are unacknowledged.
    pub backlog: Gauge,
}

#[derive(Default)]
struct Table {
    last: u64,
    prepared: HashMap<u64, Prepared>,
    unacknowledged: HashMap<u64, Result>,
    /// Kept for good, at a few bytes each: an acknowledged create must never pass for one that did not start.
    started: HashSet<u64>,
}

struct Prepared {
    operation: Operation,
    request_fingerprint: Json,
    at: Instant,
}

impl Operations {
    pub fn new() -> Self {
        Self {
            process: hex::encode(random_bytes::<16>()),
            table: Mutex::default(),
            tasks: TaskTracker::new(),
            backlog: Gauge::default(),
        }
    }

    fn number(&self, id: &str) -> Option<u64> {
        id.strip_prefix(&self.process)?.strip_prefix('-')?.parse().ok()
    }

    /// `None` once draining has begun.
    pub fn next_id(&self) -> Option<String> {
        let mut table = self.table.lock();
        table.last += 1;
        (!self.tasks.is_closed()).then(|| format!("{}-{}", self.process, table.last))
    }

    pub fn prepare(&self, id: String, request_fingerprint: Json, operation: Operation) {
        let mut table = self.table.lock();
        table.prepared.retain(|_, prepared| prepared.at.elapsed() < PREPARED_LIFE);
        table.prepared.extend(
            self.number(&id).map(|number| (number, Prepared { operation, request_fingerprint, at: Instant::now() })),
        );
    }

    /// Otherwise an operation that never starts is dropped only when another is prepared.
    pub fn expire_later(self: &Arc<Self>) {
        let operations = Arc::downgrade(self);
        tokio::spawn(async move {
            tokio::time::sleep(PREPARED_LIFE).await;
            if let Some(operations) = operations.upgrade() {
                operations.table.lock().prepared.retain(|_, prepared| prepared.at.elapsed() < PREPARED_LIFE);
            }
        });
    }

    /// Starts a prepared operation, if it is fresh and the request asks for the same.
    pub fn find(&self, id: &str, request_fingerprint: &Json) -> Found {
        let Some(number) = self.number(id) else { return Found::Unknown };
        let mut table = self.table.lock();
        let is_due = |prepared: &Prepared| {
            prepared.request_fingerprint == *request_fingerprint
                && prepared.at.elapsed() < PREPARED_LIFE
                && !self.tasks.is_closed()
        };
        if let Some(prepared) = table.prepared.remove(&number).filter(is_due) {
            let task = self.tasks.spawn(prepared.operation.run().in_current_span());
            table.started.insert(number);
            self.backlog.inc();
            table.unacknowledged.insert(number, task.map(|joined| joined.ok().map(Arc::new)).boxed().shared());
        }
        match table.unacknowledged.get(&number) {
            Some(result) => Found::Started(result.clone()),
            None if table.started.contains(&number) => Found::Unknown,
            None => Found::NeverStarted,
        }
    }

    pub fn is_open(&self, id: &str) -> bool {
        let table = self.table.lock();
        self.number(id)
            .is_some_and(|number| table.prepared.contains_key(&number) || table.unacknowledged.contains_key(&number))
    }

    /// Only a result that was handed out can be acknowledged.
    pub fn acknowledge(&self, id: &str) {
        let mut table = self.table.lock();
        if let Some(number) = self
            .number(id)
            .filter(|number| table.unacknowledged.get(number).is_some_and(|result| result.peek().is_some()))
        {
            table.unacknowledged.remove(&number);
            self.backlog.dec();
        }
    }

    pub fn open(&self) -> usize {
        let table = self.table.lock();
        table.unacknowledged.len()
            + table.prepared.values().filter(|prepared| prepared.at.elapsed() < RETURN_TIME).count()
    }

    pub async fn drain(&self) {
        {
            // Under the lock, so that nothing starts between the closing and the wait.
            let _table = self.table.lock();
            self.tasks.close();
        }
        self.tasks.wait().await;
    }
}
