//! What every task of the controller shares.

use std::{collections::HashMap, sync::Arc};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::{RwLock, Semaphore};
use tokio_util::sync::CancellationToken;

use super::{
    election::{Election, shard::Shard, workers::Workers},
    index::{
        Index, Wakes,
        claims::ClaimIndex,
        copies::{Copies, Seen},
        keys::KeyCensus,
    },
    look_ups::LookUps,
    queue::{Queue, Task},
};
use crate::{
    cluster::{ApiError, Cluster, meta::FINALIZER},
    engine::Related,
    manifest::{Manifest, ObjectRef},
    sidecar,
    status::{Cause, audit::AuditResult},
    store::secrets::Records,
    system::Clock,
};

pub struct Context {
    pub cluster: Cluster,
    pub bridge: sidecar::Client,
    pub clock: Arc<dyn Clock>,
    pub records: Records,
    pub digest_key: Bytes,
    pub index: Mutex<Index>,
    pub queue: Arc<Queue<Task>>,
    /// What each resource's last provider round was based on.
    pub seen: Mutex<HashMap<ObjectRef, Seen>>,
    pub copies: Copies,
    pub look_ups: LookUps<Result<Option<Related>, ApiError>>,
    pub key_census: KeyCensus,
    /// How many changes this replica has made.
    pub changes: Mutex<HashMap<(AuditResult, Cause), u64>>,
    pub claims: ClaimIndex,
    pub shard: Shard,
    pub election: Option<Election>,
    pub workers: Workers,
    pub in_use_finalizer: String,
    /// Locked for writing while an in-use finalizer is being removed.
    pub releasing: RwLock<()>,
    pub applies: Arc<Semaphore>,
    pub max_applies: usize,
    /// See [`super::Options::listed_kinds`].
    pub listed_kinds: Vec<String>,
    pub stop: CancellationToken,
}

impl Context {
    /// Changes the index, and queues the tasks that the change calls for.
    pub fn update(&self, change: impl FnOnce(&mut Index) -> Wakes) {
        let wakes = change(&mut self.index.lock());
        self.queue.wake(wakes);
    }

    /// A live read of a resource or an instance. The write that gives a new one its finalizer serves as that.
    pub async fn read_own(&self, key: &ObjectRef) -> Result<Option<Arc<Manifest>>, ApiError> {
        let bare_version = self.index.lock().bare_version(key).filter(|_| self.leads());
        self.cluster.get_guarded(key, bare_version.as_deref(), FINALIZER).await
    }

    pub fn holds_lease(&self) -> bool {
        self.election.as_ref().is_none_or(Election::leads)
    }

    pub fn leads(&self) -> bool {
        self.holds_lease() && !self.stop.is_cancelled()
    }

    /// Whether this replica may start work on the object.
    pub fn owns(&self, object: &ObjectRef) -> bool {
        self.leads() && self.index.lock().is_selected(object)
    }
}
