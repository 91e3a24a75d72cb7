//! The Kubernetes controller. It reaches providers only through the sidecar's API, and records are opaque to it.
//!
//! Watches feed one [`Index`] and one [`Queue`] for all kinds. The index decides only what to look at and when:
//! whatever leads to a change is read from the API server first, or is written with a compare-and-swap.

pub mod context;
pub mod dispatch;
pub mod election;
pub mod error;
pub mod index;
pub mod look_ups;
pub mod monitor;
pub mod put_off;
pub mod queue;
pub mod reconcile;
pub mod retry;
pub mod watch;

use std::{sync::Arc, time::Duration};

use anyhow::Context as _;
use parking_lot::Mutex;
use tokio::{
    sync::{RwLock, Semaphore},
    task::JoinSet,
};
use tokio_util::sync::CancellationToken;

use self::{
    context::Context,
    election::{Election, workers::Workers},
    index::{Index, claims::ClaimIndex, copies::Copies, keys::KeyCensus},
    look_ups::LookUps,
    queue::{Priority, Queue, Task},
    reconcile::{handover, provider},
    watch::{kinds, records},
};
pub use self::{
    election::shard::{Selector, Shard},
    monitor::Monitor,
};
use crate::{
    cluster::{self, Cluster, Kind, leases::Leases},
    sidecar,
    store::{keys::Keys, secrets::Records},
    system::Clock,
};

/// How long the first lists may bring nothing before work starts without them.
const LIST_PATIENCE: Duration = Duration::from_secs(15);
/// So many more objects show that a list is under way.
const LIST_PAGE: usize = 500;

pub struct Options {
    pub client: kube::Client,
    pub clock: Arc<dyn Clock>,
    pub state_namespace: String,
    pub keys: Keys,
    pub shard: Shard,
    /// `None` for a controller that runs alone.
    pub candidate: Option<Candidate>,
    pub concurrency: usize,
    pub max_applies: usize,
    /// The CRDs that are in the category `tfbridge`. Empty for all.
    pub listed_kinds: Vec<String>,
}

pub struct Candidate {
    pub identity: String,
    pub lease_duration: Duration,
}

/// Runs until `stop` is cancelled and the changes under way are stored.
pub async fn run(
    options: Options,
    bridge: sidecar::Client,
    monitor: Arc<Monitor>,
    stop: CancellationToken,
) -> anyhow::Result<()> {
    let Some(context) = stop.run_until_cancelled(connect(options, bridge, stop.clone())).await else {
        return Ok(());
    };
    let context = Arc::new(context?);
    let mut watches = JoinSet::new();
    watches.spawn(kinds::follow(context.clone()));
    watches.spawn(records::follow(context.clone()));
    let heartbeat = watches.spawn(keep_alive(context.clone()));
    for kind in Kind::inputs() {
        watch::start(&context, &kind, &mut watches);
    }
    if stop.run_until_cancelled(first_lists(&context)).await == Some(false) {
        tracing::warn!("some kinds cannot be listed; nothing is deleted or replaced until they can");
    }
    tracing::info!("the controller is running");
    monitor.attach(&context);
    // The Lease goes as soon as the stop comes, while the changes under way may take hours.
    tokio::join!(biased; campaign(&context), dispatch::dispatch(&context, &monitor));
    handover::finish_all(&context).await;
    heartbeat.abort();
    context.workers.retire().await;
    Ok(())
}

/// Whether all of them came. Checks that ran beside long lists would only slow those down.
async fn first_lists(context: &Context) -> bool {
    let listed = || context.copies.record_count() + context.index.lock().size();
    loop {
        let before = listed();
        let is_complete = retry::eventually(LIST_PATIENCE, || context.index.lock().is_complete()).await;
        if is_complete || listed() < before + LIST_PAGE {
            return is_complete;
        }
    }
}

async fn campaign(context: &Context) {
    let Some(election) = &context.election else { return };
    let elected = || {
        // Another leader may have come in between.
        context.seen.lock().clear();
        context.update(|index| index.wake_everything());
    };
    election.run(&context.stop, elected).await;
}

async fn keep_alive(context: Arc<Context>) {
    let task = |owner| (Task::Reconcile(owner), Priority::Urgent);
    context.workers.keep_alive(|| context.queue.wake(context.workers.own_unfinished().into_iter().map(task))).await;
}

async fn connect(options: Options, bridge: sidecar::Client, stop: CancellationToken) -> anyhow::Result<Context> {
    let (cluster, clock, state_namespace) = (Cluster::new(options.client), options.clock, options.state_namespace);
    let mut shard = options.shard;
    for namespace in shard.namespaces.iter().chain([&state_namespace]) {
        anyhow::ensure!(cluster::is_name(namespace), "{namespace:?} cannot be the name of a namespace");
    }
    shard.namespaces.sort();
    shard.namespaces.dedup();

    let leases = options.candidate.map(|Candidate { identity, lease_duration: duration }| Leases {
        objects: cluster.objects(&state_namespace),
        clock: clock.clone(),
        identity,
        duration,
    });
    let records = Records::new(&cluster, state_namespace.clone(), leases.clone(), options.keys);
    let digest_key = retry::persist(|| async { Ok(records.digest_key().await?) })
        .await
        .with_context(|| format!("cannot keep records in the namespace {state_namespace} (see --state-namespace)"))?;
    retry::persist(|| provider::install_own_crds(&cluster, &options.listed_kinds))
        .await
        .context("cannot install the CRDs of Provider, Module and InputGrant")?;
    let in_use_finalizer = shard.in_use_finalizer(&state_namespace);
    let mut index = Index::new(in_use_finalizer.clone(), shard.selector.clone());
    index.dependencies.namespaces.clone_from(&shard.namespaces);
    Ok(Context {
        election: leases.clone().map(|leases| Election::new(leases, shard.lease())),
        workers: Workers::new(bridge.clone(), shard.lease(), leases),
        cluster,
        bridge,
        clock,
        key_census: KeyCensus::new(records.keys()),
        records,
        digest_key,
        index: Mutex::new(index),
        queue: Queue::new(options.concurrency),
        seen: Mutex::default(),
        copies: Copies::default(),
        look_ups: LookUps::default(),
        changes: Mutex::default(),
        claims: ClaimIndex::default(),
        shard,
        in_use_finalizer,
        releasing: RwLock::default(),
        applies: Arc::new(Semaphore::new(options.max_applies)),
        max_applies: options.max_applies,
        listed_kinds: options.listed_kinds,
        stop,
    })
}
