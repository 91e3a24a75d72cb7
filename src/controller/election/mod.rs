//! Leader election on a shard's Lease.

pub mod shard;
pub mod workers;

use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::cluster::{
    ApiError,
    leases::{Leases, Sighting, holder, renewed},
};

pub struct Election {
    leases: Leases,
    name: String,
    term: Mutex<Term>,
}

#[derive(Default)]
struct Term {
    /// Well before any other replica may take the Lease.
    leads_until: Option<Instant>,
    informed_until: Option<Instant>,
}

fn is_ahead(time: Option<Instant>) -> bool {
    time.is_some_and(|time| Instant::now() < time)
}

impl Election {
    pub fn new(leases: Leases, name: String) -> Self {
        Self { leases, name, term: Mutex::default() }
    }

    /// Turns false by the clock alone, so also in a process that was frozen or whose calls hang.
    pub fn leads(&self) -> bool {
        is_ahead(self.term.lock().leads_until)
    }

    /// Whether this replica leads or could take over.
    pub fn is_informed(&self) -> bool {
        is_ahead(self.term.lock().informed_until)
    }

    /// Stands for election until `stop`, and then gives the Lease up. Calls `elected` at the start of each term.
    pub async fn run(&self, stop: &CancellationToken, elected: impl Fn()) {
        let (mut sighting, duration) = (None, self.leases.duration);
        while !stop.is_cancelled() {
            let asked = Instant::now();
            let result = self.try_to_hold(&mut sighting).await;
            let led = self.leads();
            match result {
                Ok(holds) => {
                    let leads_until = holds.then(|| asked + duration * 2 / 3);
                    *self.term.lock() = Term { leads_until, informed_until: Some(asked + duration) };
                }
                Err(error) if error.is_conflict() => {}
                Err(error) => tracing::warn!(%error, leading = led, "cannot read or renew the Lease {}", self.name),
            }
            if !led && self.leads() {
                tracing::info!(lease = self.name, identity = self.leases.identity, "leading");
                elected();
            }
            let renewed = self.term.lock().leads_until > Some(asked + duration / 2);
            let pause = if renewed { self.leases.renewal_period() } else { self.leases.renewal_period() / 3 };
            stop.run_until_cancelled(tokio::time::sleep(pause)).await;
        }
        if let Err(error) = self.resign().await {
            tracing::warn!(%error, "cannot give up the Lease {}, so it has to run out", self.name);
        }
    }

    async fn try_to_hold(&self, sighting: &mut Option<Sighting>) -> Result<bool, ApiError> {
        let Leases { identity, duration, .. } = &self.leases;
        let lease = self.leases.get(&self.name).await?.unwrap_or_default();
        if !["", identity].contains(&holder(&lease)) {
            if sighting.is_none() {
                tracing::info!(lease = self.name, identity, leader = holder(&lease), "standing by");
            }
            let (earlier, now) = (sighting.take(), Instant::now());
            if !sighting.insert(Sighting::of(&lease, earlier, now)).has_run_out(&lease, now) {
                return Ok(false);
            }
        }
        self.leases.put(&renewed(lease, &self.name, identity, *duration, &*self.leases.clock)).await?;
        *sighting = None;
        Ok(true)
    }

    async fn resign(&self) -> Result<(), ApiError> {
        let lease = self.leases.get(&self.name).await?;
        let Some(mut lease) = lease.filter(|lease| holder(lease) == self.leases.identity) else { return Ok(()) };
        lease.spec.get_or_insert_default().holder_identity = Some(String::new());
        self.leases.put(&lease).await.map(drop)
    }
}
