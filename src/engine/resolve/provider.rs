//! From the names in a spec to a provider binary and its settings.

use std::sync::Arc;

use futures::future::BoxFuture;
use serde_json::Value as Json;

use super::{evaluate::evaluate_fields, settings::Settings};
use crate::{
    engine::{
        Engine, Setting, Verb,
        pass::Pass,
        stop::{Step, Stop, problems_of},
    },
    install::Binary,
    manifest::{Class, ConfigRef, ObjectRef, ProviderSpec, Spec},
    plan::id::digest_of_text,
    plugin::{Environment, Lease, PluginError, Purpose, Schemas, Setup},
    schema::Schema,
    status::{Problem, ProblemReason, Reason},
};

const CONFIG_REF: &str = "spec.providerConfigRef";

#[derive(Clone)]
pub struct Provider {
    pub binary: Arc<Binary>,
    pub schemas: Arc<Schemas>,
    pub settings: Arc<Schema>,
    pub spec: ProviderSpec,
    /// The one in which the schemas were read.
    env: Environment,
}

/// A provider with its settings. They hold unknowns only in a local plan.
#[derive(Clone)]
pub struct Connection {
    pub provider: Provider,
    pub config: ObjectRef,
    pub setup: Setup,
    pub settings: Arc<Settings>,
}

impl Connection {
    pub fn is_known(&self) -> bool {
        self.settings.view.is_known()
    }

    pub fn digest(&self, key: &str) -> String {
        digest_of_text(key.as_bytes(), &self.settings.revealed)
    }
}

/// Restates the problems of another object for one that depends on it.
fn restated(other: &ObjectRef, field: &str, problems: Vec<Problem>) -> Vec<Problem> {
    let restate = |problem: Problem| Problem {
        field: field.to_owned(),
        message: format!("{other}: {}", problem.message),
        ..problem
    };
    problems.into_iter().map(restate).collect()
}

fn blame(other: &ObjectRef, field: &str, problems: Vec<Problem>) -> Stop {
    Stop::failed(Reason::ProviderUnavailable, restated(other, field, problems))
}

impl Engine {
    /// The binary and the schemas that a Provider of that name asks for. A missing binary is fetched if that is allowed.
    pub async fn provider(&self, name: &str, spec: &ProviderSpec) -> Result<(Arc<Binary>, Arc<Schemas>), Problem> {
        self.provider_in(&self.environment(Class::ClusterProviderConfig, spec), name, spec).await
    }

    async fn provider_in(
        &self,
        env: &Environment,
        name: &str,
        spec: &ProviderSpec,
    ) -> Result<(Arc<Binary>, Arc<Schemas>), Problem> {
        let found = self.supply.binary(spec.source.as_deref().unwrap_or(name), spec.version.as_deref()).await;
        let binary = found.map_err(|error| Problem::error(ProblemReason::NotFound, "", format!("{error:#}")))?;
        let schemas = self.host.schemas(&binary, env).await;
        Ok((binary, schemas.map_err(|error| Problem::error(ProblemReason::ProviderError, "", error.to_string()))?))
    }

    /// Only an administrator's config lends the sidecar's own identity.
    fn environment(&self, config: Class, provider: &ProviderSpec) -> Environment {
        match (self.setting, config) {
            (Setting::Local | Setting::Preview, _) => Environment::Inherit,
            (_, Class::ClusterProviderConfig) => Environment::Clean { pass: provider.pass_env.clone() },
            _ => Environment::Clean { pass: Vec::new() },
        }
    }
}

impl Pass<'_> {
    /// The provider of that config, with the schemas that it has in the environment of this pass's calls.
    pub async fn provider(&self, config: &ObjectRef) -> Step<Provider> {
        let name = config.provider_name().unwrap_or_default();
        let reference = ObjectRef::provider(name);
        let spec = match (self.request.related.get(&reference), self.engine.setting) {
            (Some(found), _) => {
                ProviderSpec::parse(&found.object).map_err(|problems| blame(&reference, "", problems))?
            }
            (None, Setting::Local) => ProviderSpec::default(),
            (None, Setting::Cluster | Setting::Preview) => {
                return Err(Stop::new(
                    Reason::ProviderUnavailable,
                    format!("Waiting for {reference}, which does not exist."),
                ));
            }
        };
        // A validation does not ask whether the object may use the config, so it gets nothing from that.
        let lender = if self.verb == Verb::Validate { &self.object } else { config };
        let env = self.engine.environment(lender.class(), &spec);
        let (binary, schemas) = self
            .engine
            .provider_in(&env, name, &spec)
            .await
            .map_err(|problem| Stop::problem(Reason::ProviderUnavailable, problem))?;
        let settings = schemas.provider().map_err(|error| Stop::unavailable(&error, &self.secrets))?;
        Ok(Provider { binary, schemas, settings, spec, env })
    }

    pub async fn own_provider(&self) -> Step<Provider> {
        self.provider(&self.own_config(&self.spec.provider_config_ref)).await
    }

    pub fn own_config(&self, reference: &ConfigRef) -> ObjectRef {
        reference.resolve(self.object.provider_name().unwrap_or_default(), &self.object.namespace)
    }

    /// Boxed, because a provider config can read a data source, which has a provider config.
    pub fn connect<'s>(&'s mut self, provider: Provider, config: &'s ObjectRef) -> BoxFuture<'s, Step<Connection>> {
        Box::pin(async move {
            if self.resolving.contains(config) {
                return Err(Stop::problem(
                    Reason::DependencyCycle,
                    Problem::at(
                        ProblemReason::Conflict,
                        CONFIG_REF,
                        format!("{config} needs itself to read its data inputs"),
                    ),
                ));
            }
            let manifest = self.config_manifest(&provider, config)?;
            let (spec, mut problems) = Spec::parse(&manifest, config.class());
            self.check_namespace(config, &spec)?;
            self.resolving.push(config.clone());
            let inputs = self.inputs(config, &spec).await;
            self.resolving.pop();
            let (fields, more) =
                evaluate_fields(&manifest["spec"]["forProvider"], &spec.expressions, &inputs.scope, "spec.expressions")
                    .await;
            let settings = self.engine.recent.settings(config, &provider.settings, fields);
            self.secrets.learn_credentials(&settings.view);
            problems.extend(inputs.problems.into_iter().chain(more).chain(settings.problems.iter().cloned()));
            if !problems.is_empty() {
                return Err(blame(config, CONFIG_REF, problems));
            }
            if let Some(stop) = inputs.blocked {
                let message = format!("{config}: {}", stop.message);
                return Err(Stop {
                    reason: stop.reason,
                    message,
                    next: stop.next,
                    ..blame(config, CONFIG_REF, stop.problems)
                });
            }
            let env = self.engine.environment(config.class(), &provider.spec);
            let configuration =
                settings.configuration.clone().map_err(|error| Stop::unavailable(&error, &self.secrets))?;
            let setup = Setup { config: Some(configuration), env, purpose: Purpose::Main, owner: Some(config.clone()) };
            Ok(Connection { provider, config: config.clone(), setup, settings })
        })
    }

    fn config_manifest(&self, provider: &Provider, config: &ObjectRef) -> Step<Arc<Json>> {
        let is_default = config.class() == Class::ProviderConfig && config.name == ConfigRef::default().name;
        let optional = self.engine.setting == Setting::Local || provider.settings.block.fields().is_empty();
        match self.request.related.get(config) {
            Some(found) => Ok(found.object.clone()),
            None if is_default && optional => Ok(Arc::default()),
            None => Err(Stop::waiting(format!("Waiting for {config} of {}, which does not exist.", config.group))),
        }
    }

    fn check_namespace(&self, config: &ObjectRef, spec: &Spec) -> Step<()> {
        let namespace = self.object.namespace.as_str();
        let labels =
            self.request.related.get(&ObjectRef::namespace(namespace)).map(|found| &found.object["metadata"]["labels"]);
        let label =
            |key: &str| if key == "kubernetes.io/metadata.name" { Some(namespace) } else { labels?[key].as_str() };
        // Without the Namespace at hand, a selector such as NotIn would match for want of labels.
        let judged = labels.is_some() || self.engine.setting == Setting::Local;
        if config.class() == Class::ProviderConfig
            || spec.namespace_selector.as_ref().is_some_and(|selector| judged && selector.matches(label))
        {
            return Ok(());
        }
        let complaint = format!("the namespaceSelector of {config} does not select namespace {namespace}");
        Err(Stop::problem(Reason::InvalidSpec, Problem::at(ProblemReason::NotAllowed, CONFIG_REF, complaint)))
    }

    pub async fn lease(&self, connection: &Connection, purpose: Purpose) -> Step<Lease> {
        if !connection.is_known() {
            return Err(Stop::waiting(format!("The settings of {} are known only after apply.", connection.config)));
        }
        let provider = &connection.provider;
        let setup = Setup { purpose, ..connection.setup.clone() };
        self.engine.host.lease(&provider.binary, setup, &self.borrower).await.map_err(|error| match error {
            PluginError::Rejected(diagnostics) => blame(
                &connection.config,
                CONFIG_REF,
                problems_of(&diagnostics, &self.translator(&provider.settings.block, true)),
            ),
            other => Stop::unavailable(&other, &self.secrets),
        })
    }

    /// Shows what the provider said when it was configured. A process keeps that, so every pass shows the same.
    pub fn note_config_warnings(&mut self, connection: &Connection, lease: &Lease) {
        let warnings =
            problems_of(lease.config_warnings(), &self.translator(&connection.provider.settings.block, false));
        self.findings.warnings.extend(restated(&connection.config, CONFIG_REF, warnings));
    }

    /// A process that needs no credentials and can only validate.
    pub async fn unconfigured(&self, provider: &Provider) -> Step<Lease> {
        let setup = Setup { config: None, env: provider.env.clone(), purpose: Purpose::Main, owner: None };
        self.engine
            .host
            .lease(&provider.binary, setup, &self.borrower)
            .await
            .map_err(|error| Stop::unavailable(&error, &self.secrets))
    }
}
