//! Calls a sidecar with the engine's own types.

use std::{error::Error, sync::Arc, time::Duration};

use bytes::Bytes;
use prost::Message;
use serde_json::{Value as Json, value::RawValue};
use tonic::transport::{Channel, Endpoint};
use tonic_health::pb::{HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient};

use super::{
    InstanceOutcome, InstanceRequest, MAX_REQUEST_BYTES, Offered,
    pb::{self, bridge_client::BridgeClient},
    socket_path,
    wire::{self, Malformed},
    wire_module,
};
use crate::{
    engine::{Outcome, Request, Stop, Verb},
    manifest::Manifest,
    status::Problem,
    telemetry::causes,
};

/// For calls that wait for no provider. The others have no deadline: a change may take hours.
const QUICK_CALL: Duration = Duration::from_secs(10);

/// Cheap to clone. It connects on first use, and again whenever the connection was lost.
#[derive(Clone)]
pub struct Client {
    channel: Channel,
}

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    /// The call may have been carried out all the same. Repeating it is safe.
    #[error("the sidecar does not answer: {0}")]
    Unavailable(String),
    /// Repeating the same call will not help.
    #[error("the sidecar cannot take the call: {0}")]
    Refused(String),
    #[error("the sidecar's answer is malformed: {0}")]
    Malformed(#[from] Malformed),
}

impl From<tonic::Status> for ClientError {
    fn from(status: tonic::Status) -> Self {
        use tonic::Code::{InvalidArgument, OutOfRange, Unimplemented};
        match status.code() {
            InvalidArgument | OutOfRange => Self::Refused(status.message().to_owned()),
            Unimplemented => Self::Refused("it does not know this call".to_owned()),
            _ => Self::Unavailable(status.source().map_or_else(|| status.message().to_owned(), causes)),
        }
    }
}

/// What a Provider object comes to.
pub struct ProviderCrds {
    /// Of the binary that was found. `None`, with no CRDs, if `problems` holds an error.
    pub version: Option<String>,
    pub problems: Vec<Problem>,
    /// ProviderConfig, ClusterProviderConfig, then the selected resource types.
    /// They are left as text, which takes a tenth of the memory.
    pub crds: Vec<Box<RawValue>>,
}

impl Client {
    /// `address` is `unix://PATH`. Nothing needs to listen there yet.
    pub fn connect(address: &str) -> anyhow::Result<Self> {
        socket_path(address)?;
        Ok(Self::over(Endpoint::from_shared(address.to_owned())?.connect_lazy()))
    }

    pub(super) fn over(channel: Channel) -> Self {
        Self { channel }
    }

    fn bridge(&self) -> BridgeClient<Channel> {
        BridgeClient::new(self.channel.clone()).max_decoding_message_size(usize::MAX)
    }

    /// As [`crate::engine::Engine::run`], but a plan returns no record.
    pub async fn run(&self, verb: Verb, request: &Request) -> Result<Outcome, ClientError> {
        let request = pb::ResourceRequest::from(request);
        check_size(&request)?;
        let mut bridge = self.bridge();
        let response = match verb {
            Verb::Validate => bridge.validate(request).await,
            Verb::Plan => bridge.plan(request).await,
            Verb::Apply => bridge.apply(request).await,
            Verb::Delete => bridge.delete(request).await,
            Verb::PlanDelete => bridge.plan_delete(request).await,
        };
        Ok(response?.into_inner().try_into()?)
    }

    pub async fn move_record(&self, request: &Request, source: Bytes) -> Result<Outcome, ClientError> {
        let request = pb::MoveRequest { request: Some(request.into()), source_record: source.into() };
        check_size(&request)?;
        Ok(self.bridge().r#move(request).await?.into_inner().try_into()?)
    }

    /// The inner error says why the Module does not load.
    pub async fn module(
        &self,
        module: &Manifest,
        providers: &[Arc<Manifest>],
        previous: Option<Bytes>,
    ) -> Result<Result<Offered, Stop>, ClientError> {
        let request = pb::GetModuleRequest {
            module: wire::text(module.json()),
            providers: providers.iter().map(|provider| wire::text(provider.json())).collect(),
            previous_revision: previous.unwrap_or_default().into(),
        };
        Ok(wire_module::offered(self.bridge().get_module(request).await?.into_inner())?)
    }

    /// `Verb::Plan` asks only for a forecast.
    pub async fn expand(&self, verb: Verb, request: &InstanceRequest) -> Result<InstanceOutcome, ClientError> {
        let request = pb::ExpandRequest { forecast_only: verb == Verb::Plan, ..request.into() };
        check_size(&request)?;
        Ok(self.bridge().expand(request).await?.into_inner().try_into()?)
    }

    pub async fn acknowledge(&self, operation: &str) -> Result<(), ClientError> {
        self.bridge().acknowledge(quick(pb::AcknowledgeRequest { operation: operation.to_owned() })).await?;
        Ok(())
    }

    /// The id of the process, and how many provider configs it can serve at once if that is limited.
    pub async fn instance(&self) -> Result<(String, Option<usize>), ClientError> {
        let found = self.bridge().get_instance(quick(pb::GetInstanceRequest {})).await?.into_inner();
        Ok((found.id, found.max_configs.try_into().ok().filter(|count| *count > 0)))
    }

    pub async fn crds(&self, provider: &Json) -> Result<ProviderCrds, ClientError> {
        let request = pb::GetCrdsRequest { provider: provider.to_string() };
        let mut stream = self.bridge().get_crds(request).await?.into_inner();
        let first = stream.message().await?.ok_or_else(|| Malformed::new("GetCrds", "returned nothing"))?;
        let mut crds = Vec::new();
        while let Some(message) = stream.message().await? {
            crds.push(wire::parse("crd", &message.crd)?);
        }
        let problems = wire::parse("problems", &first.problems)?;
        Ok(ProviderCrds { version: first.binary.map(|binary| binary.version), problems, crds })
    }

    /// False also while the sidecar drains, when it still returns results and takes acknowledgements.
    pub async fn is_serving(&self) -> bool {
        let health = HealthClient::new(self.channel.clone()).check(quick(HealthCheckRequest::default())).await;
        health.is_ok_and(|health| health.get_ref().status() == ServingStatus::Serving)
    }
}

fn check_size(request: &impl Message) -> Result<(), ClientError> {
    if request.encoded_len() > MAX_REQUEST_BYTES {
        let limit = MAX_REQUEST_BYTES >> 20;
        return Err(ClientError::Refused(format!("the object, its record and its inputs exceed {limit} MiB")));
    }
    Ok(())
}

fn quick<T>(message: T) -> tonic::Request<T> {
    let mut request = tonic::Request::new(message);
    request.set_timeout(QUICK_CALL);
    request
}
