//! The gRPC server, from its start to an orderly end.

use std::{convert::Infallible, time::Duration};

use tokio::{io::DuplexStream, sync::mpsc, task::JoinHandle, time};
use tokio_stream::{StreamExt, wrappers::UnboundedReceiverStream};
use tokio_util::sync::CancellationToken;
use tonic_health::{ServingStatus, server::HealthReporter};

use super::{
    MAX_REQUEST_BYTES,
    pb::{self, bridge_server},
    service::Service,
};
use crate::{engine::Engine, install::modules::Fetcher, runner::instance};

const PIPE_BYTES: usize = 64 * 1024;
const DRAIN_POLL: Duration = Duration::from_millis(50);
/// Lets the last responses out. An open health watch would hold the server for ever.
const LAST_RESPONSES: Duration = Duration::from_secs(2);

pub struct Server {
    engine: Engine,
    connector: InMemoryConnector,
    health: HealthReporter,
    draining: CancellationToken,
    closing: CancellationToken,
    task: JoinHandle<Result<(), tonic::transport::Error>>,
}

/// Makes connections to a server, in memory.
#[derive(Clone)]
pub struct InMemoryConnector(mpsc::UnboundedSender<DuplexStream>);

impl InMemoryConnector {
    pub fn open(&self) -> DuplexStream {
        let (client, server) = tokio::io::duplex(PIPE_BYTES);
        // If the server has stopped, this closes the connection, which tells the client.
        let _ = self.0.send(server);
        client
    }
}

impl Server {
    pub fn start(engine: Engine, fetcher: Option<Fetcher>) -> anyhow::Result<Self> {
        let (health, health_service) = tonic_health::server::health_reporter();
        let reflection = || {
            tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(pb::DESCRIPTORS)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        };
        let modules = instance::service::Service::new(engine.clone(), fetcher);
        let bridge = bridge_server::BridgeServer::new(Service { engine: engine.clone(), modules });
        let router = tonic::transport::Server::builder()
            // Each long apply holds a stream, and must not keep an acknowledgement from getting one.
            .max_concurrent_streams(u32::MAX)
            .add_service(bridge.max_decoding_message_size(MAX_REQUEST_BYTES))
            .add_service(health_service)
            .add_service(reflection().build_v1()?)
            .add_service(reflection().build_v1alpha()?);
        let (connector, connections) = mpsc::unbounded_channel();
        let connections = UnboundedReceiverStream::new(connections).map(Ok::<_, Infallible>);
        let closing = CancellationToken::new();
        let (reporter, closed) = (health.clone(), closing.clone().cancelled_owned());
        let task = tokio::spawn(async move {
            report(&reporter, ServingStatus::Serving).await;
            router.serve_with_incoming_shutdown(connections, closed).await
        });
        Ok(Self {
            engine,
            connector: InMemoryConnector(connector),
            health,
            draining: CancellationToken::new(),
            closing,
            task,
        })
    }

    pub fn connector(&self) -> InMemoryConnector {
        self.connector.clone()
    }

    /// Cancelled once [`Self::drain`] has begun.
    pub fn draining(&self) -> CancellationToken {
        self.draining.child_token()
    }

    /// Starts no more changes and lets the running ones finish, however long they take. Then it
    /// waits up to `patience` for their results to be acknowledged, and returns how many were not.
    pub async fn drain(&self, patience: Duration) -> usize {
        self.draining.cancel();
        report(&self.health, ServingStatus::NotServing).await;
        self.engine.drain().await;
        let acknowledged = async {
            while self.engine.unacknowledged() > 0 {
                time::sleep(DRAIN_POLL).await;
            }
        };
        if time::timeout(patience, acknowledged).await.is_ok() {
            return 0;
        }
        let results = self.engine.unacknowledged();
        tracing::error!(results, "stopping with results that no caller has acknowledged");
        results
    }

    /// Closes the connections and stops the providers. Drain first.
    pub async fn stop(mut self) {
        self.closing.cancel();
        if time::timeout(LAST_RESPONSES, &mut self.task).await.is_err() {
            self.task.abort();
        }
        self.engine.shutdown().await;
    }
}

async fn report(health: &HealthReporter, status: ServingStatus) {
    for service in ["", bridge_server::SERVICE_NAME] {
        health.set_service_status(service, status).await;
    }
}
