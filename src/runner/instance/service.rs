//! What a sidecar keeps for Modules between calls. All of it can be lost.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use parking_lot::Mutex;
use serde_json::Value as Json;
use tokio::time::Instant;

use super::offer::{self, Offer, Origins, Providers};
use crate::{
    crd,
    engine::{Engine, Outcome, Request, SharedReads, Stop},
    install::modules::Fetcher,
    manifest::{Manifest, ObjectRef, Rollout, interface::Types},
    module::{revision::Revision, rollout::Write},
};

const MAX_OFFERS: usize = 32;
/// A caller may cut a wait short by a tenth, and that call must count as the check.
const CHECK_SHARE: f64 = 0.85;

#[derive(Clone, Default)]
pub struct InstanceRequest {
    /// Its `related` has all Providers, the instance's needs, its children and their Secrets, and the Module of a pin.
    pub request: Request,
    /// What was looked up, whether it exists or not.
    pub looked_up: BTreeSet<ObjectRef>,
    /// The records of the children whose resources are gone.
    pub strays: BTreeMap<ObjectRef, Bytes>,
    /// Absent if no Module serves its kind.
    pub module: Option<Serving>,
    /// The children that have yet to look at a change of their inputs.
    pub stirring: BTreeSet<ObjectRef>,
    pub shard_labels: Vec<String>,
}

#[derive(Clone, Default)]
pub struct Serving {
    pub name: String,
    pub rollout: Rollout,
    /// The one that the instance pins, or else the Module's.
    pub revision_id: String,
    /// Only after [`InstanceOutcome::wants_revision`]. Empty if there is no such revision.
    pub revision: Option<Bytes>,
}

#[derive(Default)]
pub struct InstanceOutcome {
    /// If its `needs` were not all looked up, it has nothing else.
    pub outcome: Outcome,
    pub wants_revision: bool,
    /// The records of new children, to be stored before the instance's own.
    pub records: Vec<(ObjectRef, Bytes)>,
    pub writes: Vec<Write>,
}

/// What a Module comes to.
pub struct Offered {
    pub revision: Bytes,
    pub id: String,
    pub kind: String,
    pub crd: Json,
    pub types: BTreeMap<String, Types>,
    /// As its status shows them.
    pub packages: Json,
}

/// What one instance's data sources gave at its last check.
pub(super) struct Check {
    pub reads: Arc<SharedReads>,
    began: Instant,
    interval: Duration,
    /// Changes with all that calls for a new check.
    basis: Json,
}

pub struct Service {
    pub(super) engine: Engine,
    fetcher: Option<Fetcher>,
    /// The one that was used last comes last.
    offers: Mutex<Vec<Arc<Offer>>>,
    checks: Mutex<HashMap<ObjectRef, Check>>,
}

impl From<Outcome> for InstanceOutcome {
    fn from(outcome: Outcome) -> Self {
        Self { outcome, ..Self::default() }
    }
}

impl Check {
    fn is_over(&self) -> bool {
        self.began.elapsed() >= self.interval.mul_f64(CHECK_SHARE)
    }

    pub fn time_left(&self) -> Duration {
        self.interval.saturating_sub(self.began.elapsed()).max(self.interval.mul_f64(1.0 - CHECK_SHARE))
    }
}

impl Service {
    pub fn new(engine: Engine, fetcher: Option<Fetcher>) -> Self {
        Self { engine, fetcher, offers: Mutex::default(), checks: Mutex::default() }
    }

    pub async fn offer(
        &self,
        module: &Manifest,
        previous: Option<&[u8]>,
        providers: Providers<'_>,
    ) -> Result<Offered, Stop> {
        let previous = previous.and_then(|bytes| Revision::decode(bytes).ok());
        let origins = Origins { previous: previous.as_ref(), fetcher: self.fetcher.as_ref(), folder: None };
        let revision = offer::revise(module, origins).await?;
        let offer = self.keep(Arc::new(Offer::open(&revision, &self.engine, providers).await?));
        let pins = offer.revision.pins().iter().filter(|pin| !pin.source.is_empty()).map(|pin| {
            let parts =
                [("source", Some(&pin.source)), ("version", pin.version.as_ref()), ("digest", Some(&pin.digest))];
            Json::from_iter(parts.into_iter().filter_map(|(key, text)| Some((key, text?.as_str()))))
        });
        Ok(Offered {
            revision,
            id: offer.id.clone(),
            kind: offer.revision.kind.clone(),
            crd: crd::instance_crd(&module.id.name, &offer.revision.kind, &offer.interface),
            types: offer.interface.types.clone(),
            packages: pins.collect(),
        })
    }

    fn keep(&self, offer: Arc<Offer>) -> Arc<Offer> {
        let mut offers = self.offers.lock();
        offers.retain(|other| (&other.id, &other.revision.module) != (&offer.id, &offer.revision.module));
        offers.push(offer.clone());
        let excess = offers.len().saturating_sub(MAX_OFFERS);
        offers.drain(..excess);
        offer
    }

    /// `None` if the caller has to send the revision.
    pub(super) async fn find(&self, serving: &Serving, providers: Providers<'_>) -> Option<Result<Arc<Offer>, Stop>> {
        let is_meant =
            |offer: &&Arc<Offer>| (&offer.id, &offer.revision.module) == (&serving.revision_id, &serving.name);
        let known = self.offers.lock().iter().find(is_meant).cloned();
        let offer = match (known, &serving.revision) {
            (Some(known), _) => known.renewed(&self.engine, providers).await,
            (None, encoded) => Offer::open(encoded.as_ref()?, &self.engine, providers).await.map(Arc::new),
        };
        Some(offer.map(|offer| self.keep(offer)))
    }

    /// The check under way, or a new one. It is the caller's alone until [`Self::put_back`].
    pub(super) fn check(&self, id: &ObjectRef, interval: Duration, basis: Json) -> Check {
        let current = self.checks.lock().remove(id).filter(|check| !check.is_over() && check.basis == basis);
        current.unwrap_or_else(|| Check { reads: Arc::default(), began: Instant::now(), interval, basis })
    }

    pub(super) fn put_back(&self, id: &ObjectRef, check: Check) {
        let mut checks = self.checks.lock();
        // Those of instances that are gone would otherwise stay for ever.
        if checks.len() == checks.capacity() {
            checks.retain(|_, check| !check.is_over());
        }
        checks.insert(id.clone(), check);
    }
}
