//! The Kubernetes controller. It reaches providers only through the sidecar's API, and records are opaque to it.
//!
//! Watches feed one [`Index`] and one [`Queue`] for all kinds. The index decides only what to look at and when:
//! whatever leads to a change is read from the API server first.

mod access;
mod claims;
mod cluster;
mod config;
mod copies;
mod decode;
mod election;
mod envelope;
mod families;
mod handover;
mod holds;
mod index;
mod inputs;
mod kinds;
mod leases;
mod monitor;
mod places;
mod provider;
mod queue;
mod readers;
mod records;
mod report;
mod resource;
mod schedule;
mod shard;
mod slow;
mod store;
mod summary;
mod watch;
mod work;
mod workers;
mod written;

use std::{collections::HashMap, sync::Arc, time::Duration};

use anyhow::Context as _;
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::{
    sync::{RwLock, Semaphore},
    task::JoinSet,
};
use tokio_util::sync::CancellationToken;

pub use self::{
    access::{Access, Address, Recorded},
    monitor::Monitor,
    records::Stored,
    shard::{Selector, Shard},
};
use self::{
    claims::Claims,
    cluster::{ApiError, Cluster},
    copies::Copies,
    election::Election,
    index::{Index, Job, Wakes},
    leases::Leases,
    queue::{Lane, Queue},
    records::Records,
    workers::Workers,
};
use crate::{manifest::ObjectRef, sidecar};

/// Keeps a managed resource until its remote object is dealt with.
const FINALIZER: &str = "tfbridge.dev/remote-object";
const FALLBACK_STATE_NAMESPACE: &str = "tfbridge";
const POD_NAMESPACE_FILE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";
/// How long the first lists may take before work starts without them.
const LIST_PATIENCE: Duration = Duration::from_secs(15);

pub struct Options {
    pub state_namespace: Option<String>,
    pub shard: Shard,
    /// `None` for a controller that runs alone.
    pub candidate: Option<Candidate>,
    pub concurrency: usize,
    pub max_applies: usize,
}

pub struct Candidate {
    pub identity: String,
    pub lease_duration: Duration,
}

/// What every job shares.
struct Context {
    cluster: Cluster,
    bridge: sidecar::Client,
    records: Records,
    digest_key: Bytes,
    index: Mutex<Index>,
    queue: Arc<Queue<Job>>,
    /// What each resource's last provider round was based on.
    seen: Mutex<HashMap<ObjectRef, resource::Seen>>,
    copies: Copies,
    claims: Claims,
    shard: Shard,
    election: Option<Election>,
    workers: Workers,
    monitor: Arc<Monitor>,
    hold_finalizer: String,
    /// Written while a hold is being released.
    releasing: RwLock<()>,
    applies: Arc<Semaphore>,
    max_applies: usize,
    stop: CancellationToken,
}

/// Why a job could not finish. No variant quotes an object's contents.
#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("{0}")]
    Api(#[from] ApiError),
    #[error("{0}")]
    Bridge(#[from] sidecar::ClientError),
    #[error("the record in the Secret {secret} cannot be used: {why}")]
    UnreadableRecord { secret: String, why: String },
    #[error("the reconciliation does not come to an end")]
    Endless,
}

impl Context {
    /// Changes the index, and queues the jobs that the change calls for.
    fn update(&self, change: impl FnOnce(&mut Index) -> Wakes) {
        let wakes = change(&mut self.index.lock());
        self.queue.wake(wakes);
    }

    fn holds_lease(&self) -> bool {
        self.election.as_ref().is_none_or(Election::leads)
    }

    fn leads(&self) -> bool {
        self.holds_lease() && !self.stop.is_cancelled()
    }

    /// Whether this replica may start work on the object.
    fn owns(&self, object: &ObjectRef) -> bool {
        self.leads() && self.index.lock().is_selected(object)
    }
}

/// Runs until `stop` is cancelled and the changes under way are stored.
pub async fn run(
    options: Options,
    bridge: sidecar::Client,
    monitor: Arc<Monitor>,
    stop: CancellationToken,
) -> anyhow::Result<()> {
    let Some(context) = stop.run_until_cancelled(connect(options, bridge, monitor, stop.clone())).await else {
        return Ok(());
    };
    let context = Arc::new(context?);
    let mut watches = JoinSet::new();
    watches.spawn(kinds::follow(context.clone()));
    watches.spawn(handover::follow_records(context.clone()));
    let heartbeat = watches.spawn(keep_alive(context.clone()));
    for kind in [cluster::SECRETS, cluster::CONFIG_MAPS, cluster::NAMESPACES] {
        watch::start(&context, &kind.into(), &mut watches);
    }
    let listed = work::eventually(LIST_PATIENCE, || context.index.lock().is_complete());
    if stop.run_until_cancelled(listed).await == Some(false) {
        tracing::warn!("some kinds cannot be listed; nothing is deleted or replaced until they can");
    }
    tracing::info!("the controller is running");
    context.monitor.attach(&context);
    // The Lease goes as soon as the stop comes, while the changes under way may take hours.
    tokio::join!(campaign(&context), work::dispatch(&context));
    handover::finish_all(&context).await;
    heartbeat.abort();
    context.workers.retire().await;
    Ok(())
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
    let job = |owner| (Job::Reconcile(owner), Lane::Urgent);
    context.workers.keep_alive(|| context.queue.wake(context.workers.own_unfinished().into_iter().map(job))).await;
}

async fn client() -> anyhow::Result<kube::Client> {
    client_with(kube::Config::infer().await.context("cannot find a cluster: set KUBECONFIG, or run in a pod")?)
}

fn client_with(mut config: kube::Config) -> anyhow::Result<kube::Client> {
    // As with kubectl, HTTPS_PROXY does not apply to loopback.
    if matches!(config.cluster_url.host(), Some("localhost" | "127.0.0.1" | "[::1]")) {
        config.proxy_url = None;
    }
    config.try_into().context("cannot connect to the cluster")
}

async fn connect(
    options: Options,
    bridge: sidecar::Client,
    monitor: Arc<Monitor>,
    stop: CancellationToken,
) -> anyhow::Result<Context> {
    let client = client().await?;
    let cluster = Cluster::new(client);
    let state_namespace = options
        .state_namespace
        .or_else(|| Some(std::fs::read_to_string(POD_NAMESPACE_FILE).ok()?.trim().to_owned()))
        .unwrap_or_else(|| FALLBACK_STATE_NAMESPACE.to_owned());
    let mut shard = options.shard;
    for namespace in shard.namespaces.iter().chain([&state_namespace]) {
        anyhow::ensure!(cluster::is_name(namespace), "{namespace:?} cannot be the name of a namespace");
    }
    shard.namespaces.sort();
    shard.namespaces.dedup();

    let leases = options.candidate.map(|Candidate { identity, lease_duration: duration }| Leases {
        cluster: cluster.clone(),
        namespace: state_namespace.clone(),
        identity,
        duration,
    });
    let records = Records::new(cluster.clone(), state_namespace.clone(), leases.clone());
    let digest_key = work::persist(|| records.digest_key())
        .await
        .with_context(|| format!("cannot keep records in the namespace {state_namespace} (see --state-namespace)"))?;
    work::persist(|| provider::install_own_crd(&cluster)).await.context("cannot install the Provider CRD")?;
    let hold_finalizer = shard.hold_finalizer(&state_namespace);
    Ok(Context {
        election: leases.clone().map(|leases| Election::new(leases, shard.lease())),
        workers: Workers::new(bridge.clone(), shard.lease(), leases),
        cluster,
        bridge,
        records,
        digest_key,
        index: Mutex::new(Index::new(hold_finalizer.clone(), shard.selector.clone())),
        queue: Queue::new(options.concurrency),
        seen: Mutex::default(),
        copies: Copies::default(),
        claims: Claims::default(),
        shard,
        monitor,
        hold_finalizer,
        releasing: RwLock::default(),
        applies: Arc::new(Semaphore::new(options.max_applies)),
        max_applies: options.max_applies,
        stop,
    })
}
