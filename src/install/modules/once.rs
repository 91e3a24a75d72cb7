//! Work that is done once for each key, however many ask for it at the same time.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::Result;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

type Outcome<V> = Arc<OnceCell<Result<V, String>>>;

pub struct Once<K, V>(Mutex<BTreeMap<K, Outcome<V>>>);

impl<K, V> Default for Once<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Ord, V: Clone> Once<K, V> {
    /// If the caller that is doing the work is cancelled, one that waits does its own. The work is boxed, because a
    /// future is copied into each one that passes it on, and a few layers of that fill a stack.
    pub async fn get(&self, key: K, work: BoxFuture<'_, Result<V>>) -> Result<V> {
        let cell = self.0.lock().entry(key).or_default().clone();
        let outcome = cell.get_or_init(|| async { work.await.map_err(|error| format!("{error:#}")) }).await;
        outcome.clone().map_err(anyhow::Error::msg)
    }
}
