//! `tfbridge controller`.

use std::{num::NonZeroU16, process::ExitCode, sync::Arc, time::Duration};

use anyhow::Context;
use clap::{Args, builder::NonEmptyStringValueParser};
use prometheus_client::registry::Registry;
use tokio_util::sync::CancellationToken;

use super::{Common, http::Http, logging::Logging, pool::Pool, serve::StopSignals, setting::Setting};
use crate::{
    cluster,
    controller::{self, Candidate, Monitor, Selector, Shard},
    sidecar::{Client, Embedded},
    store::secrets::DEFAULT_STATE_NAMESPACE,
    system::SystemClock,
    telemetry,
};

const POD_NAMESPACE_FILE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";

#[derive(Args)]
pub struct Controller {
    /// The sidecar's socket. Without it, providers run inside this process
    #[arg(long, value_name = "unix://PATH", env = "TFBRIDGE_BRIDGE")]
    bridge: Option<String>,
    /// Where the records are kept [default: the pod's own namespace, else tfbridge]
    #[arg(long, value_name = "NS", env = "TFBRIDGE_STATE_NAMESPACE")]
    state_namespace: Option<String>,
    /// Write records without encryption. The keys still read, as replicas need while encryption is turned on or off
    #[arg(long, env = "TFBRIDGE_WRITE_PLAIN")]
    write_plain: bool,
    /// Serve only this namespace. Repeatable [default: all]
    #[arg(long = "watch-namespace", value_name = "NS", env = "TFBRIDGE_WATCH_NAMESPACE", value_delimiter = ',')]
    watch_namespaces: Vec<String>,
    /// Serve only the managed resources whose labels match, as in 'shard=a' or '!shard' [default: all]
    #[arg(long, value_name = "SELECTOR", env = "TFBRIDGE_WATCH_LABEL")]
    watch_label: Option<Selector>,
    /// Names this shard's Lease and finalizer. Controllers that serve different objects need different names
    #[arg(long, value_name = "NAME", env = "TFBRIDGE_SHARD", value_parser = Shard::parse_name)]
    shard: Option<String>,
    /// Unique to this replica. A restart with the same one leads again at once [default: host name and a random suffix]
    #[arg(long, value_name = "NAME", env = "TFBRIDGE_IDENTITY", value_parser = NonEmptyStringValueParser::new())]
    identity: Option<String>,
    /// Use no Leases. No other controller may then use the state namespace
    #[arg(long, env = "TFBRIDGE_NO_LEADER_ELECTION")]
    no_leader_election: bool,
    /// How long a standby waits for a silent leader
    #[arg(long, value_name = "DURATION", env = "TFBRIDGE_LEASE_DURATION", default_value = "15s", value_parser = lease_duration)]
    lease_duration: Duration,
    /// How many objects are read and planned at once. No provider config gets all of these places
    #[arg(long, value_name = "N", env = "TFBRIDGE_CONCURRENCY", default_value = "32")]
    concurrency: NonZeroU16,
    /// How many changes are carried out at once. They do not count towards --concurrency
    #[arg(long, value_name = "N", env = "TFBRIDGE_MAX_APPLIES", default_value = "256")]
    max_applies: NonZeroU16,
    /// Have `kubectl get tfbridge` list only this kind, for tenants who may read no others. Repeatable [default: all]
    #[arg(long = "listed-kind", value_name = "PLURAL.GROUP", env = "TFBRIDGE_LISTED_KIND", value_delimiter = ',')]
    listed_kinds: Vec<String>,
    #[command(flatten)]
    pool: Pool,
    #[command(flatten)]
    http: Http,
    #[command(flatten)]
    logging: Logging,
}

fn lease_duration(text: &str) -> anyhow::Result<Duration> {
    let duration = humantime::parse_duration(text)?;
    anyhow::ensure!((1..=3600).contains(&duration.as_secs()), "it must be between 1s and 1h");
    Ok(duration)
}

fn random_identity() -> String {
    let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
    format!("{}-{:08x}", host.trim(), fastrand::u32(..))
}

impl Controller {
    pub async fn run(self, common: &Common) -> anyhow::Result<ExitCode> {
        self.logging.start();
        let mut signals = StopSignals::new()?;
        let mut registry = Registry::default();
        let monitor = Arc::new(Monitor::new(&mut registry));
        let (client, embedded) = match &self.bridge {
            Some(address) => (Client::connect(address)?, None),
            None => {
                let engine = common.server_engine(self.pool.into(), &mut registry)?;
                let embedded = Embedded::start(engine.clone(), Some(common.fetcher(Setting::Cluster)?))?;
                (embedded.client(), Some((embedded, engine)))
            }
        };
        let _http = match self.http.http_listen {
            Some(address) => {
                let monitor = monitor.clone();
                let ready = move || {
                    let monitor = monitor.clone();
                    async move { monitor.is_ready().await }
                };
                Some(telemetry::serve(address, Arc::new(registry), ready).await?)
            }
            None => None,
        };
        let identity = self.identity.unwrap_or_else(random_identity);
        let config = kube::Config::infer().await.context("cannot find a cluster: set KUBECONFIG, or run in a pod")?;
        let own_namespace = || Some(std::fs::read_to_string(POD_NAMESPACE_FILE).ok()?.trim().to_owned());
        let options = controller::Options {
            client: cluster::client_with(config)?,
            clock: Arc::new(SystemClock),
            state_namespace: self
                .state_namespace
                .or_else(own_namespace)
                .unwrap_or_else(|| DEFAULT_STATE_NAMESPACE.into()),
            keys: if self.write_plain { common.state.keys.only_reading() } else { common.state.keys.clone() },
            shard: Shard {
                name: self.shard,
                namespaces: self.watch_namespaces,
                selector: self.watch_label.unwrap_or_default(),
            },
            candidate: (!self.no_leader_election)
                .then_some(Candidate { identity, lease_duration: self.lease_duration }),
            concurrency: self.concurrency.get().into(),
            max_applies: self.max_applies.get().into(),
            listed_kinds: self.listed_kinds,
        };
        let stop = CancellationToken::new();
        let impatient = async {
            signals.next().await;
            stop.cancel();
            // A sidecar keeps results for the next controller. This process would lose them.
            match &embedded {
                Some((_, engine)) => match signals.interrupt(engine).await {},
                None => signals.next().await,
            }
        };
        let result = tokio::select! {
            result = controller::run(options, client, monitor, stop.clone()) => result,
            () = impatient => Err(anyhow::anyhow!("stopped early: the sidecar keeps the results of running changes")),
        };
        if let Some((embedded, _)) = embedded {
            embedded.stop().await;
        }
        result.map(|()| ExitCode::SUCCESS)
    }
}
