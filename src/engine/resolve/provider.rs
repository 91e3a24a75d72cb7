//! From the names in a spec to a provider binary and its settings.

use std::{sync::Arc, time::Duration};

use futures::future::BoxFuture;
use serde_json::{Map, Value as Json};

use super::{ephemeral, evaluate_fields, inputs, settings::Settings};
use crate::{
    engine::{
        Policy, Verb,
        pass::{Notes, Pass},
        stop::{Step, Stop, problems_of},
    },
    install::Binary,
    manifest::{Class, ConfigRef, Manifest, ObjectRef, PROVIDER_META_ANNOTATION, ProviderSpec, Spec},
    plan::id::digest_of_text,
    plugin::{Configuration, Environment, Lease, PluginError, Purpose, Schemas, Setup},
    schema::Schema,
    status::{Problem, ProblemReason, Reason},
    value::json,
};

const CONFIG_REF: &str = "spec.providerConfigRef";
/// In a full pool, passes that each keep a process for an ephemeral resource could wait for each other for ever.
const WAIT_WHILE_HOLDING: Duration = Duration::from_secs(120);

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

/// Only an administrator's config lends the sidecar's own identity.
pub fn environment(policy: &Policy, config: Class, provider: &ProviderSpec) -> Environment {
    match config {
        _ if policy.inherits_environment => Environment::Inherit,
        Class::ClusterProviderConfig => Environment::Clean { pass: provider.pass_env.clone() },
        _ => Environment::Clean { pass: Vec::new() },
    }
}

/// The provider of that config, with the schemas that it has in the environment of this pass's calls.
pub async fn find(pass: &Pass<'_>, config: &ObjectRef, notes: &Notes) -> Step<Provider> {
    let (name, policy) = (config.provider_name().unwrap_or_default(), &pass.engine.policy);
    let reference = ObjectRef::provider(name);
    let spec = match pass.related(&reference) {
        Some(found) => found.provider_spec().map_err(|problems| blame(&reference, "", problems))?,
        None if policy.has_implicit_objects => ProviderSpec::default(),
        None => {
            return Err(Stop::new(
                Reason::ProviderUnavailable,
                format!("Waiting for {reference}, which does not exist."),
            ));
        }
    };
    // A validation does not ask whether the object may use the config, so it gets nothing from that.
    let lender = if pass.verb == Verb::Validate { pass.id() } else { config };
    let env = environment(policy, lender.class(), &spec);
    let found = pass.engine.providers.find(spec.source.as_deref().unwrap_or(name), spec.version.as_deref(), &env).await;
    let (binary, schemas) = found.map_err(|problem| Stop::problem(Reason::ProviderUnavailable, problem))?;
    let settings = schemas.provider().map_err(|error| Stop::unavailable(&error, &notes.secrets))?;
    Ok(Provider { binary, schemas, settings, spec, env })
}

/// Boxed, because a provider config can read a data source, which has a provider config.
pub fn connect<'s>(
    pass: &'s Pass<'_>,
    provider: Provider,
    config: &'s ObjectRef,
    notes: &'s mut Notes,
) -> BoxFuture<'s, Step<Connection>> {
    Box::pin(async move {
        if pass.resolving.contains(config) {
            let complaint = format!("{config} needs itself to read its data inputs");
            let problem = Problem::at(ProblemReason::Conflict, CONFIG_REF, complaint);
            return Err(Stop::problem(Reason::DependencyCycle, problem));
        }
        let manifest = config_manifest(pass, &provider, config)?;
        check_namespace(pass, config, &manifest.spec)?;
        let inner = Pass { resolving: [&pass.resolving[..], std::slice::from_ref(config)].concat(), ..pass.clone() };
        let mut inputs = inputs::gather(&inner, config, &manifest.spec, notes).await;
        let (fields, evaluation) =
            evaluate_fields(manifest.for_provider(), &manifest.spec.expressions, &inputs.scope, "spec.expressions")
                .await;
        let mut settings = pass.engine.settings.settings(config, &provider.settings, fields);
        notes.secrets.learn_credentials(&settings.view);
        if let Some(masked) = ephemeral::masked(&manifest, &provider.settings.block, &mut inputs.scope).await {
            settings = Arc::new(settings.lasting(&masked.view));
        }
        let problems = [manifest.problems.clone(), inputs.problems, evaluation, settings.problems.clone()].concat();
        if !problems.is_empty() {
            return Err(blame(config, CONFIG_REF, problems));
        }
        if let Some(stop) = inputs.blocked {
            let message = format!("{config}: {}", stop.message);
            return Err(Stop {
                reason: stop.reason,
                message,
                next: stop.next,
                awaited: stop.awaited,
                ..blame(config, CONFIG_REF, stop.problems)
            });
        }
        let env = environment(&pass.engine.policy, config.class(), &provider.spec);
        let configuration =
            settings.configuration.clone().map_err(|error| Stop::unavailable(&error, &notes.secrets))?;
        let meta = meta(pass, &provider, config, notes);
        let setup =
            Setup { config: Some(configuration), env, purpose: Purpose::Main, owner: Some(config.clone()), meta };
        Ok(Connection { provider, config: config.clone(), setup, settings })
    })
}

/// What the object's annotation has for this provider. A mistake in it stops nothing, and so never a deletion.
fn meta(pass: &Pass, provider: &Provider, config: &ObjectRef, notes: &mut Notes) -> Option<Configuration> {
    let text = pass.manifest.annotation(PROVIDER_META_ANNOTATION).filter(|_| pass.resolving.is_empty())?;
    let schema = provider.schemas.provider_meta().ok()??;
    let read = || {
        let all: Map<String, Json> = serde_json::from_str(text).map_err(|_| "it is not a JSON object".to_owned())?;
        let Some(given) = config.provider_name().and_then(|name| all.get(name)) else { return Ok(None) };
        let value = json::decode(given.to_string().as_bytes(), &schema.ty).map_err(|error| error.to_string())?;
        Configuration::new(&value, &schema).map(Some).map_err(|error| error.to_string())
    };
    read().unwrap_or_else(|why: String| {
        let field = format!("metadata.annotations[{PROVIDER_META_ANNOTATION:?}]");
        let complaint = format!("this provider_meta is not sent to {}: {why}", provider.binary);
        notes.warnings.push(Problem::at(ProblemReason::InvalidValue, field, complaint).warning());
        None
    })
}

fn config_manifest(pass: &Pass, provider: &Provider, config: &ObjectRef) -> Step<Arc<Manifest>> {
    let is_default = config.class() == Class::ProviderConfig && config.name == ConfigRef::default().name;
    let is_optional = pass.engine.policy.has_implicit_objects || provider.settings.block.fields().is_empty();
    match pass.request.related.get(config) {
        Some(found) => Ok(found.object.clone()),
        None if is_default && is_optional => Ok(Arc::default()),
        None => Err(Stop::waiting(format!("Waiting for {config} of {}, which does not exist.", config.group))
            .awaiting([config])),
    }
}

fn check_namespace(pass: &Pass, config: &ObjectRef, spec: &Spec) -> Step<()> {
    let namespace = pass.id().namespace.as_str();
    let labels = pass.related(&ObjectRef::namespace(namespace)).map(|found| &found.metadata.labels);
    let label = |key: &str| match key {
        "kubernetes.io/metadata.name" => Some(namespace),
        _ => labels?.get(key).map(String::as_str),
    };
    // Without the Namespace at hand, a selector such as NotIn would match for want of labels.
    let can_tell = labels.is_some() || pass.engine.policy.has_implicit_objects;
    if config.class() == Class::ProviderConfig
        || spec.namespace_selector.as_ref().is_some_and(|selector| can_tell && selector.matches(label))
    {
        return Ok(());
    }
    if !can_tell && spec.namespace_selector.is_some() {
        let missing = ObjectRef::namespace(namespace);
        return Err(Stop::waiting(format!("Waiting for {missing}, whose labels say whether it may use {config}.")));
    }
    let complaint = format!("the namespaceSelector of {config} does not select namespace {namespace}");
    Err(Stop::invalid_spec(ProblemReason::NotAllowed, CONFIG_REF, complaint))
}

pub async fn lease(pass: &Pass<'_>, connection: &Connection, purpose: Purpose, notes: &Notes) -> Step<Lease> {
    let Connection { provider, config, setup, .. } = connection;
    if !connection.is_known() {
        return Err(Stop::waiting(format!("The settings of {config} are known only after apply.")));
    }
    let leased = pass.engine.providers.lease(&provider.binary, Setup { purpose, ..setup.clone() }, pass.borrower);
    let leased = if pass.request.shared.is_none() && (pass.reads.holds_a_process() || pass.holds_a_process) {
        let late = |_| Stop::new(Reason::ProviderUnavailable, format!("No process was free for {config} in time."));
        tokio::time::timeout(WAIT_WHILE_HOLDING, leased).await.map_err(late)?
    } else {
        leased.await
    };
    leased.map_err(|error| match error {
        PluginError::Rejected(diagnostics) => {
            blame(config, CONFIG_REF, problems_of(&diagnostics, &notes.translator(&provider.settings.block, true)))
        }
        other => Stop::unavailable(&other, &notes.secrets),
    })
}

/// The lease for a pass's own calls. It brings what the provider said when it was configured, which a process keeps,
/// so that every pass shows the same warnings.
pub async fn main_lease(pass: &Pass<'_>, connection: &Connection, notes: &mut Notes) -> Step<Lease> {
    let lease = lease(pass, connection, Purpose::Main, notes).await?;
    let warnings = problems_of(lease.config_warnings(), &notes.translator(&connection.provider.settings.block, false));
    notes.warnings.extend(restated(&connection.config, CONFIG_REF, warnings));
    Ok(lease)
}

/// A process that needs no credentials and can only validate.
pub async fn unconfigured(pass: &Pass<'_>, provider: &Provider, notes: &Notes) -> Step<Lease> {
    let setup = Setup { config: None, env: provider.env.clone(), purpose: Purpose::Main, owner: None, meta: None };
    let leased = pass.engine.providers.lease(&provider.binary, setup, pass.borrower).await;
    leased.map_err(|error| Stop::unavailable(&error, &notes.secrets))
}
