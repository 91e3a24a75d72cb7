//! The calls of `tfbridge.v1.Bridge`.

use std::collections::BTreeSet;

use futures::stream::{self, BoxStream, StreamExt};
use serde_json::{Value as Json, json};
use tonic::{Request, Response, Status};

use super::{
    CrdSource,
    pb::{self, bridge_server::Bridge},
    wire::{self, Malformed},
};
use crate::{
    engine::{self, Engine, Next, Outcome, RecordChange, Verb},
    install::Binary,
    manifest::{Class, Coordinates, Manifest, ObjectRef},
    runner::instance::{self, service::InstanceRequest},
    status::{Problem, Reason},
    system,
};

type Reply<T> = Result<Response<T>, Status>;
type ResourceRequest = Request<pb::ResourceRequest>;

pub struct Service {
    pub engine: Engine,
    pub modules: instance::service::Service,
}

impl From<Malformed> for Status {
    fn from(error: Malformed) -> Self {
        tracing::warn!(%error, "refused a call");
        Self::invalid_argument(error.to_string())
    }
}

impl Service {
    async fn run(&self, verb: Verb, request: pb::ResourceRequest) -> Result<Outcome, Status> {
        let watches_needs = request.watches_needs;
        Ok(self.answer(verb, request.try_into()?, watches_needs).await)
    }

    /// Only the caller can tell an object that does not exist from one that it has yet to send.
    async fn answer(&self, verb: Verb, request: engine::Request, watches_needs: bool) -> Outcome {
        let sent = BTreeSet::from_iter(request.related.keys().cloned());
        let mut outcome = self.logged(verb, request).await;
        if !watches_needs
            && !outcome.needs.is_subset(&sent)
            && outcome.status.reason() == Some(Reason::WaitingForDependency)
        {
            outcome.next = Next::Retry;
        }
        outcome
    }

    async fn crd_source(&self, provider: &Manifest) -> Result<CrdSource, Vec<Problem>> {
        CrdSource::open(&self.engine, &provider.id.name, &provider.provider_spec()?)
            .await
            .map_err(|problem| vec![problem])
    }

    /// Of a request, only the object's name may reach the log.
    async fn logged(&self, verb: Verb, request: engine::Request) -> Outcome {
        let object = request.manifest.id.clone();
        let Coordinates { group, kind, namespace, name } = &*object;
        let outcome = self.engine.run(verb, request).await;
        for id in &outcome.untracked {
            tracing::warn!(group, kind, namespace, name, id, "the remote object is no longer tracked");
        }
        match outcome.done {
            Some(done) => tracing::info!(?verb, group, kind, namespace, name, ?done, "answered"),
            None => tracing::debug!(?verb, group, kind, namespace, name, next = ?outcome.next, "answered"),
        }
        outcome
    }
}

/// One bad pattern or schema is only a warning, so that it cannot take the provider's other kinds down.
fn crd_messages(source: &CrdSource) -> Vec<pb::GetCrdsResponse> {
    let configs = match source.configs() {
        Ok(configs) => configs,
        Err(problem) => return vec![first_message(None, &[problem])],
    };
    let mut warnings: Vec<Problem> = source.unmatched().into_iter().map(Problem::warning).collect();
    let resources = source.resources().filter_map(|crd| crd.map_err(|problem| warnings.push(problem.warning())).ok());
    let message = |crd: Json| pb::GetCrdsResponse { crd: crd.to_string(), ..Default::default() };
    let mut messages: Vec<_> = configs.into_iter().chain(resources).map(message).collect();
    messages.insert(0, first_message(Some(&source.binary), &warnings));
    messages
}

fn first_message(binary: Option<&Binary>, problems: &[Problem]) -> pb::GetCrdsResponse {
    pb::GetCrdsResponse { binary: binary.map(Into::into), problems: json!(problems).to_string(), crd: String::new() }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Status> {
    system::blocking(work).await.map_err(|_| Status::internal("the call failed: see the sidecar's log"))
}

/// An operation must not be acknowledged by a caller that never saw its record.
fn without_effects(plan: Outcome) -> Outcome {
    Outcome { record: RecordChange::Keep, operation: None, done: None, secret: None, ..plan }
}

fn reply<T>(message: impl Into<T>) -> Reply<T> {
    Ok(Response::new(message.into()))
}

#[tonic::async_trait]
impl Bridge for Service {
    type GetCrdsStream = BoxStream<'static, Result<pb::GetCrdsResponse, Status>>;

    async fn list_providers(&self, _: Request<pb::ListProvidersRequest>) -> Reply<pb::ListProvidersResponse> {
        let engine = self.engine.clone();
        let binaries = blocking(move || engine.providers().installed()).await?;
        reply(pb::ListProvidersResponse { providers: binaries.iter().map(|binary| binary.as_ref().into()).collect() })
    }

    async fn get_crds(&self, request: Request<pb::GetCrdsRequest>) -> Reply<Self::GetCrdsStream> {
        let provider = wire::object("provider", &request.get_ref().provider)?;
        if provider.id.class() != Class::Provider {
            return Err(Malformed::new("provider", "expected a Provider of tfbridge.dev").into());
        }
        let messages = match self.crd_source(&provider).await {
            Ok(source) => blocking(move || crd_messages(&source)).await?,
            Err(problems) => vec![first_message(None, &problems)],
        };
        reply(stream::iter(messages).map(Ok).boxed())
    }

    async fn validate(&self, request: ResourceRequest) -> Reply<pb::ResourceResponse> {
        reply(self.run(Verb::Validate, request.into_inner()).await?)
    }

    async fn plan(&self, request: ResourceRequest) -> Reply<pb::ResourceResponse> {
        reply(without_effects(self.run(Verb::Plan, request.into_inner()).await?))
    }

    async fn plan_delete(&self, request: ResourceRequest) -> Reply<pb::ResourceResponse> {
        reply(without_effects(self.run(Verb::PlanDelete, request.into_inner()).await?))
    }

    async fn apply(&self, request: ResourceRequest) -> Reply<pb::ResourceResponse> {
        reply(self.run(Verb::Apply, request.into_inner()).await?)
    }

    async fn import(&self, request: ResourceRequest) -> Reply<pb::ResourceResponse> {
        let watches_needs = request.get_ref().watches_needs;
        let request = engine::Request::try_from(request.into_inner())?;
        if request.manifest.raw_spec()["import"].is_null() {
            return Err(Malformed::new("manifest", "Import needs spec.import").into());
        }
        reply(self.answer(Verb::Plan, request, watches_needs).await)
    }

    async fn delete(&self, request: ResourceRequest) -> Reply<pb::ResourceResponse> {
        reply(self.run(Verb::Delete, request.into_inner()).await?)
    }

    async fn r#move(&self, request: Request<pb::MoveRequest>) -> Reply<pb::ResourceResponse> {
        let pb::MoveRequest { request, source_record } = request.into_inner();
        let request = request.ok_or_else(|| Malformed::new("request", "is required"))?.try_into()?;
        reply(self.engine.move_record(request, &source_record).await)
    }

    async fn read_data_source(&self, request: Request<pb::ReadDataSourceRequest>) -> Reply<pb::ReadDataSourceResponse> {
        let pb::ReadDataSourceRequest { request, input } = request.into_inner();
        let request = request.ok_or_else(|| Malformed::new("request", "is required"))?.try_into()?;
        reply(match self.engine.read_data(request, &input).await {
            Ok(value) => pb::ReadDataSourceResponse {
                value: value.reveal().to_string(),
                secret_paths: value.secret_paths().iter().map(ToString::to_string).collect(),
                problems: json!([]).to_string(),
            },
            Err(problems) => pb::ReadDataSourceResponse { problems: json!(problems).to_string(), ..Default::default() },
        })
    }

    async fn acknowledge(&self, request: Request<pb::AcknowledgeRequest>) -> Reply<pb::AcknowledgeResponse> {
        self.engine.acknowledge(&request.get_ref().operation);
        reply(pb::AcknowledgeResponse {})
    }

    async fn get_module(&self, request: Request<pb::GetModuleRequest>) -> Reply<pb::GetModuleResponse> {
        let pb::GetModuleRequest { module, providers, previous_revision } = request.into_inner();
        let module = wire::object("module", &module)?;
        if module.id.class() != Class::Module {
            return Err(Malformed::new("module", "expected a Module of tfbridge.dev").into());
        }
        let providers: Vec<_> = providers.iter().map(|it| wire::object("providers", it)).collect::<Result<_, _>>()?;
        let provider = |id: &ObjectRef| providers.iter().find(|provider| provider.id == *id).cloned();
        reply(self.modules.offer(&module, wire::record(previous_revision).as_deref(), &provider).await)
    }

    async fn expand(&self, request: Request<pb::ExpandRequest>) -> Reply<pb::ExpandResponse> {
        let verb = if request.get_ref().forecast_only { Verb::Plan } else { Verb::Apply };
        let asked = InstanceRequest::try_from(request.into_inner())?;
        if asked.request.manifest.id.class() != Class::Instance {
            return Err(Malformed::new("manifest", "expected an object of modules.tfbridge.dev").into());
        }
        reply(Box::pin(self.modules.step(verb, &asked)).await)
    }

    async fn get_instance(&self, _: Request<pb::GetInstanceRequest>) -> Reply<pb::GetInstanceResponse> {
        let max_configs = self.engine.providers().max_configs().and_then(|count| count.try_into().ok());
        reply(pb::GetInstanceResponse {
            id: self.engine.instance().to_owned(),
            max_configs: max_configs.unwrap_or_default(),
        })
    }
}
