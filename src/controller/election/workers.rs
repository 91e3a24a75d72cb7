//! Who may still come back with the result of a change.
//!
//! Only the sidecar that prepared a change knows of it. So a worker is a sidecar process, as one shard uses it, and
//! outlives a restart of the controller beside it. A record names the worker that wrote it, and each worker has a
//! Lease. While that exists, other replicas leave its unfinished records alone.

use std::collections::{BTreeMap, HashMap};

use kube::ResourceExt;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    cluster::leases::{Leases, Sighting, holder, renewed},
    controller::error::Error,
    manifest::ObjectRef,
    sidecar,
    store::envelope,
};

/// In lease durations: long enough for a kubelet to restart a controller that keeps crashing.
const GRACE: u32 = 4;

pub struct Workers {
    bridge: sidecar::Client,
    shard: String,
    /// `None` for a controller that runs alone.
    leases: Option<Leases>,
    own: Mutex<String>,
    max_configs: Mutex<Option<usize>>,
    /// The worker whose Lease was last renewed, and when.
    announced: tokio::sync::Mutex<Option<(String, Instant)>>,
    /// The worker of each unfinished record, as last seen.
    unfinished: Mutex<BTreeMap<ObjectRef, String>>,
}

/// The dot keeps it apart from the Lease of any shard.
fn lease_name(worker: &str) -> String {
    format!("tfbridge.worker-{worker}")
}

impl Workers {
    pub fn new(bridge: sidecar::Client, shard: String, leases: Option<Leases>) -> Self {
        Self {
            bridge,
            shard,
            leases,
            own: Mutex::default(),
            max_configs: Mutex::default(),
            announced: Default::default(),
            unfinished: Mutex::default(),
        }
    }

    /// As last heard from the sidecar, and empty before that.
    pub fn own(&self) -> String {
        self.own.lock().clone()
    }

    /// How many provider configs the sidecar can serve at once, as last heard from it.
    pub fn max_configs(&self) -> Option<usize> {
        *self.max_configs.lock()
    }

    fn holder(&self, leases: &Leases) -> String {
        format!("{}/{}", self.shard, leases.identity)
    }

    /// Asks the sidecar who it is, and makes sure of its Lease. Comes before each intent is stored.
    pub async fn announce(&self) -> Result<(), Error> {
        let (instance, max_configs) = self.bridge.instance().await?;
        let worker = envelope::digest(format!("{}/{instance}", self.shard));
        *self.max_configs.lock() = max_configs;
        self.own.lock().clone_from(&worker);
        let Some(leases) = &self.leases else { return Ok(()) };
        let mut announced = self.announced.lock().await;
        if announced.as_ref().is_some_and(|(known, at)| *known == worker && at.elapsed() < leases.renewal_period()) {
            return Ok(());
        }
        let (name, asked) = (lease_name(&worker), Instant::now());
        let lease = leases.get(&name).await?.unwrap_or_default();
        leases
            .put_expiring(renewed(lease, &name, &self.holder(leases), leases.duration * GRACE, &*leases.clock))
            .await?;
        *announced = Some((worker, asked));
        Ok(())
    }

    /// Whether it is another replica's, and not known to be dead. Never true of this replica's earlier sidecars.
    pub async fn is_alive_elsewhere(&self, worker: &str) -> Result<bool, Error> {
        let Some(leases) = &self.leases else { return Ok(false) };
        self.announce().await?;
        Ok(leases.get(&lease_name(worker)).await?.is_some_and(|lease| holder(&lease) != self.holder(leases)))
    }

    pub fn note(&self, owner: &ObjectRef, worker: Option<&str>) {
        match worker {
            Some(worker) => self.unfinished.lock().insert(owner.clone(), worker.to_owned()),
            None => self.unfinished.lock().remove(owner),
        };
    }

    pub fn has_to_finish(&self, owner: &ObjectRef) -> bool {
        let own = self.own();
        self.unfinished.lock().get(owner) == Some(&own)
    }

    pub fn own_unfinished(&self) -> Vec<ObjectRef> {
        let own = self.own();
        self.unfinished.lock().iter().filter(|(_, worker)| **worker == own).map(|(owner, _)| owner.clone()).collect()
    }

    /// Keeps this worker's Lease and deletes those that have run out. Calls `met` for each new sidecar. Never returns.
    pub async fn keep_alive(&self, met: impl Fn()) {
        let Some(leases) = &self.leases else {
            while self.announce().await.is_err() {
                tokio::time::sleep(std::time::Duration::from_secs(1)).await;
            }
            met();
            return std::future::pending().await;
        };
        let (mut known, mut sightings) = (String::new(), HashMap::new());
        loop {
            let announced = self.announce().await;
            if known != self.own() {
                known = self.own();
                met();
            }
            if let Err(error @ Error::Api(_)) = &announced {
                tracing::warn!(%error, "cannot renew this replica's Lease");
            }
            // An outage of the API server counts against nobody: after one, every Lease starts afresh.
            sightings = self.sweep(leases, sightings).await.unwrap_or_default();
            let period = leases.renewal_period();
            tokio::time::sleep(if announced.is_ok() { period } else { period / 3 }).await;
        }
    }

    async fn sweep(
        &self,
        leases: &Leases,
        mut earlier: HashMap<String, Sighting>,
    ) -> Option<HashMap<String, Sighting>> {
        let (found, now, mut sightings) = (leases.expiring().await.ok()?, Instant::now(), HashMap::new());
        let own = self.own();
        for lease in found {
            let name = lease.name_any();
            let sighting = Sighting::of(&lease, earlier.remove(&name), now);
            let superseded = !own.is_empty() && holder(&lease) == self.holder(leases) && name != lease_name(&own);
            if superseded || sighting.has_run_out(&lease, now) {
                leases.remove(&lease).await;
            }
            sightings.insert(name, sighting);
        }
        Some(sightings)
    }

    /// Deletes this worker's Lease, unless the sidecar may hold a result for the next controller.
    pub async fn retire(&self) {
        if let Some(leases) = &self.leases
            && self.own_unfinished().is_empty()
            && let Ok(Some(lease)) = leases.get(&lease_name(&self.own())).await
        {
            leases.remove(&lease).await;
        }
    }
}
