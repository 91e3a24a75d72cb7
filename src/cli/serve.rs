//! `tfbridge serve`.

use std::{convert::Infallible, process::ExitCode, sync::Arc};

use clap::Args;
use prometheus_client::registry::Registry;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::{Common, http::Http, logging::Logging, pool::Pool, setting::Setting};
use crate::{
    engine::Engine,
    sidecar::{Server, Socket},
    telemetry,
};

#[derive(Args)]
pub struct Serve {
    /// The socket to listen on. Only its owner and group can open it
    #[arg(long, value_name = "unix://PATH", env = "TFBRIDGE_LISTEN")]
    listen: String,
    /// When stopping, how long to wait for callers to collect the results of finished changes
    #[arg(long, value_name = "DURATION", default_value = "60s")]
    drain_timeout: humantime::Duration,
    #[command(flatten)]
    pool: Pool,
    #[command(flatten)]
    http: Http,
    #[command(flatten)]
    logging: Logging,
}

impl Serve {
    /// Fails if it stops with a result that nobody collected.
    pub async fn run(self, common: &Common) -> anyhow::Result<ExitCode> {
        self.logging.start();
        let mut signals = StopSignals::new()?;
        let mut registry = Registry::default();
        let engine = common.server_engine(self.pool.into(), &mut registry)?;
        let server = Server::start(engine.clone(), Some(common.fetcher(Setting::Cluster)?))?;
        let socket = Socket::bind(&self.listen).await?;
        let _probes = match self.http.http_listen {
            Some(address) => {
                let draining = server.draining();
                let ready = move || std::future::ready(!draining.is_cancelled());
                Some(telemetry::serve(address, Arc::new(registry), ready).await?)
            }
            None => None,
        };
        tracing::info!(address = self.listen, version = super::VERSION, "listening");
        let drained = async {
            signals.next().await;
            tracing::info!("draining: running changes go on, unless a second signal interrupts them");
            tokio::select! {
                lost = server.drain(self.drain_timeout.into()) => lost,
                never = signals.interrupt(&engine) => match never {},
            }
        };
        let lost = tokio::select! {
            lost = drained => lost,
            never = socket.accept(server.connector()) => match never {},
        };
        drop(socket);
        server.stop().await;
        tracing::info!("stopped");
        Ok(if lost == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

pub struct StopSignals([Signal; 2]);

impl StopSignals {
    pub fn new() -> std::io::Result<Self> {
        Ok(Self([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]))
    }

    pub async fn next(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }

    /// Passes the next signal on to the providers, and ends them at the one after, in case they ignore it.
    pub async fn interrupt(&mut self, engine: &Engine) -> Infallible {
        self.next().await;
        tracing::warn!("asking providers to interrupt the running changes; one more signal ends them");
        engine.interrupt().await;
        self.next().await;
        tracing::warn!("ending the providers");
        engine.shutdown().await;
        std::future::pending().await
    }
}
