//! The sidecar's API inside its caller's process, with no socket.

use std::{
    convert::Infallible,
    future::{self, Ready},
    task::{Context, Poll},
    time::Duration,
};

use hyper_util::rt::TokioIo;
use tokio::io::DuplexStream;
use tonic::transport::{Endpoint, Uri};

use super::{Client, Server, server::InMemoryConnector};
use crate::{engine::Engine, install::modules::Fetcher};

/// The only caller is in this process, so it acknowledges soon or never.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Embedded {
    server: Server,
    client: Client,
}

impl Embedded {
    pub fn start(engine: Engine, fetcher: Option<Fetcher>) -> anyhow::Result<Self> {
        let server = Server::start(engine, fetcher)?;
        let channel = Endpoint::from_static("http://localhost").connect_with_connector_lazy(server.connector());
        Ok(Self { server, client: Client::over(channel) })
    }

    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// Lets running changes finish and be acknowledged, then stops the providers.
    pub async fn stop(self) {
        self.server.drain(PATIENCE).await;
        self.server.stop().await;
    }
}

impl tonic::codegen::Service<Uri> for InMemoryConnector {
    type Response = TokioIo<DuplexStream>;
    type Error = Infallible;
    type Future = Ready<Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Uri) -> Self::Future {
        future::ready(Ok(TokioIo::new(self.open())))
    }
}
