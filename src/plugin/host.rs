//! The way in: schemas and leases for any provider binary.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use prometheus_client::registry::Registry;
use sha2::{Digest, Sha256};
use tonic::Code;

use super::{
    Borrower, Diagnostic, Environment, Lease, PluginError, PoolLimits, Purpose, Schemas,
    client::PluginClient,
    errors,
    pool::{Key, Pool, attempt::Attempt},
    process::{Process, fleet::Fleet, metrics::Cause, seal},
    protocol::{
        cache::{Archive, Location},
        proto::tfplugin as wire,
        value,
    },
};
use crate::{install::Binary, manifest::ObjectRef, schema::Schema, value::Value};

/// The Terraform release whose behaviour providers may count on.
const TERRAFORM_VERSION: &str = "1.13.0";
/// A provider may retry for long when its configuration needs a network.
const SEALED_START: Duration = Duration::from_secs(30);
const SWEEP_PERIOD: Duration = Duration::from_secs(1);

/// Equal setups of one binary share a process.
#[derive(Clone)]
pub struct Setup {
    /// Without one the process is good for validation only.
    pub config: Option<Configuration>,
    pub env: Environment,
    pub purpose: Purpose,
    /// The provider config with these settings. The process with its earlier ones is let go.
    pub owner: Option<ObjectRef>,
    /// The `provider_meta` of this lease's calls. It has no part in the choice of a process.
    pub meta: Option<Configuration>,
}

/// Settings as a provider is sent them. Cheap to clone.
#[derive(Clone)]
pub struct Configuration {
    encoded: Arc<wire::Encoded>,
    digest: [u8; 32],
}

impl Configuration {
    pub fn new(settings: &Value, schema: &Schema) -> Result<Self, PluginError> {
        let encoded = value::encode(settings, schema)?;
        Ok(Self { digest: Sha256::digest(&encoded.msgpack).into(), encoded: Arc::new(encoded) })
    }
}

type SchemaLoads = HashMap<(Arc<Binary>, Environment), Arc<Attempt<Arc<Schemas>>>>;

pub struct Host {
    schema_dir: PathBuf,
    schemas: Mutex<SchemaLoads>,
    pool: Arc<Pool>,
    fleet: Arc<Fleet>,
}

impl Host {
    /// Must be called inside a tokio runtime. Schemas are kept in the `schemas` folder of `cache_dir`.
    pub fn new(cache_dir: &Path, limits: PoolLimits) -> Self {
        let pool = Arc::new(Pool::new(limits));
        tokio::spawn(sweep(Arc::downgrade(&pool)));
        Self { schema_dir: cache_dir.join("schemas"), schemas: Mutex::default(), pool, fleet: Arc::default() }
    }

    pub fn register_metrics(&self, registry: &mut Registry) {
        self.fleet.metrics.register(registry, self.fleet.clone());
    }

    /// As the binary declares them in that environment: from memory, else from the cache on disk, else from a launch.
    pub async fn schemas(&self, binary: &Arc<Binary>, env: &Environment) -> Result<Arc<Schemas>, PluginError> {
        let attempt = {
            let mut schemas = self.schemas.lock();
            let attempt = schemas.entry((binary.clone(), env.clone())).or_default();
            if attempt.stale_failure().is_some() {
                *attempt = Arc::default();
            }
            attempt.clone()
        };
        attempt.get_or(async { Box::pin(self.load_schemas(binary, env)).await }).await
    }

    /// The same, with a launch that has no network if this machine can see to that.
    pub async fn sealed_schemas(&self, binary: &Arc<Binary>) -> Result<Arc<Schemas>, PluginError> {
        match seal::availability() {
            Ok(()) => self.schemas(binary, &Environment::Sealed).await,
            Err(_) => self.schemas(binary, &Environment::Clean { pass: Vec::new() }).await,
        }
    }

    /// A new process that can connect to nothing. Nobody shares it, and it ends with the last copy of its lease.
    pub async fn sealed(&self, binary: &Arc<Binary>, config: Option<&Value>) -> Result<Lease, PluginError> {
        let schemas = self.sealed_schemas(binary).await?;
        let config = config.map(|config| Configuration::new(config, &*schemas.provider()?)).transpose()?;
        let key = Key { binary: binary.clone(), config: None, env: Environment::Sealed, purpose: Purpose::Import };
        let started = tokio::time::timeout(SEALED_START, self.start(&key, Cause::Demand, &schemas, config)).await;
        let waited = humantime::format_duration(SEALED_START);
        let late = |_| PluginError::Unavailable(format!("provider {binary} was not ready in {waited}").into());
        Ok(PluginClient::lease(started.map_err(late)??, schemas, None, None, Borrower::default()))
    }

    /// A warm process for this setup, started and configured first if there is none.
    ///
    /// It may have to wait for room. A borrower may hold one main lease and one other, taken in that order.
    pub async fn lease(&self, binary: &Arc<Binary>, setup: Setup, borrower: &Borrower) -> Result<Lease, PluginError> {
        let schemas = self.schemas(binary, &setup.env).await?;
        let digest = setup.config.as_ref().map(|config| config.digest);
        // Two borrowers that each held a main process and waited for a second could wait for ever.
        let purpose = if borrower.holds_a_lease() { Purpose::Import } else { setup.purpose };
        let key = Key { binary: binary.clone(), config: digest, env: setup.env, purpose };
        if let Some(owner) = &setup.owner {
            self.pool.assign(owner, &key);
        }
        self.pool.pace(&key, borrower.priority).await;
        let claim = self.pool.claim(&key)?;
        let start = async { Box::pin(self.start(&key, claim.cause(), &schemas, setup.config)).await };
        let process = claim.process().get_or(start).await?;
        let meta = setup.meta.map(|meta| meta.encoded);
        Ok(PluginClient::lease(process, schemas, meta, Some(claim), borrower.clone()))
    }

    pub fn max_configs(&self) -> Option<usize> {
        self.pool.max_configs()
    }

    /// Makes running applies return early, with whatever state they have.
    pub async fn interrupt(&self) {
        self.fleet.interrupt().await;
    }

    /// Waits for running applies, only briefly after an [`interrupt`](Self::interrupt), and ends every process.
    pub async fn shutdown(&self) {
        self.pool.close();
        self.fleet.shutdown().await;
    }

    async fn launch(&self, key: &Key, cause: Cause) -> Result<Arc<Process>, PluginError> {
        let waiting = self.fleet.metrics.waiting();
        let permit = self.pool.permit(key).await?;
        drop(waiting);
        self.fleet.metrics.started(&key.binary.name, cause);
        let reputation = permit.reputation;
        let process = self.fleet.start(&key.binary, &key.env, permit).await?;
        self.pool.watch(key, reputation, &process);
        Ok(process)
    }

    async fn start(
        &self,
        key: &Key,
        cause: Cause,
        schemas: &Schemas,
        config: Option<Configuration>,
    ) -> Result<Arc<Process>, PluginError> {
        let process = self.launch(key, cause).await?;
        if schemas.needs_schema_call() {
            ask_schemas(&process).await.map_err(unavailable)?;
        }
        if let Some(config) = config {
            process
                .keep_warnings(configure(&process, Arc::unwrap_or_clone(config.encoded)).await.map_err(unavailable)?);
        }
        process.mark_memory();
        Ok(process)
    }

    async fn load_schemas(&self, binary: &Arc<Binary>, env: &Environment) -> Result<Arc<Schemas>, PluginError> {
        let location = Location::new(&self.schema_dir, binary, env.variant(std::env::vars_os()));
        let (at, of) = (location.clone(), binary.clone());
        let archive = match blocking(move || Archive::open(&at, &of)).await? {
            Some(archive) => archive,
            None => self.fetch_schemas(binary, env, location).await.map_err(unavailable)?,
        };
        Ok(Arc::new(Schemas::new(binary.clone(), archive)))
    }

    /// Uses a process of its own, because answering doubles a large provider's memory for good.
    async fn fetch_schemas(
        &self,
        binary: &Arc<Binary>,
        env: &Environment,
        location: Location,
    ) -> Result<Archive, PluginError> {
        let key = Key { binary: binary.clone(), config: None, env: env.clone(), purpose: Purpose::Main };
        let process = self.launch(&key, Cause::Schema).await?;
        let schemas = ask_schemas(&process).await?;
        let identities = ask_identities(&process).await;
        if identities.is_none() {
            tracing::warn!(provider = %binary, "going on without resource identities: the call for their schemas failed");
        }
        // The failure may pass, so it must not outlast this process.
        let location = identities.is_some().then_some(location);
        let (binary, protocol, identities) =
            (binary.clone(), process.client().protocol, identities.unwrap_or_default());
        blocking(move || Archive::create(location.as_ref(), &binary, protocol, schemas, identities)).await
    }
}

async fn ask_schemas(process: &Process) -> Result<wire::SchemasReply, PluginError> {
    let mut reply = process.call("schema call", process.client().schemas(wire::Empty {})).await?;
    let said = value::reply((), std::mem::take(&mut reply.diagnostics));
    if said.has_errors() {
        let (binary, errors) = (process.binary(), errors(&said.diagnostics));
        return Err(PluginError::Unavailable(format!("provider {binary} gave no schema: {errors}").into()));
    }
    Ok(reply)
}

/// `None` if the call fails. OpenTofu too goes on without identities then.
async fn ask_identities(process: &Process) -> Option<wire::IdentitySchemasReply> {
    let call = async {
        match process.client().identity_schemas(wire::Empty {}).await {
            Err(status) if status.code() == Code::Unimplemented => Ok(Default::default()),
            reply => reply,
        }
    };
    let mut reply = process.call("identity schema call", call).await.ok()?;
    (!value::reply((), std::mem::take(&mut reply.diagnostics)).has_errors()).then_some(reply)
}

/// Once for each process: a second configuration would silently replace the first under running calls.
/// Returns the provider's warnings.
async fn configure(process: &Process, config: wire::Encoded) -> Result<Vec<Diagnostic>, PluginError> {
    let accepted = |diagnostics| {
        let reply = value::reply((), diagnostics);
        if reply.has_errors() { Err(PluginError::Rejected(reply.diagnostics)) } else { Ok(reply.diagnostics) }
    };
    let request = wire::ValidateProviderRequest { config: Some(config.clone()) };
    let mut warnings =
        accepted(process.call("validation", process.client().validate_provider(request)).await?.diagnostics)?;
    let request = wire::ConfigureRequest {
        terraform_version: TERRAFORM_VERSION.to_owned(),
        config: Some(config),
        client_capabilities: value::CAPABILITIES,
    };
    warnings.extend(accepted(process.call("configuration", process.client().configure(request)).await?.diagnostics)?);
    Ok(warnings)
}

/// A call lost while a process starts has changed nothing remote.
fn unavailable(error: PluginError) -> PluginError {
    match error {
        PluginError::Lost(reason) => PluginError::Unavailable(reason),
        other => other,
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, PluginError> {
    tokio::task::spawn_blocking(work).await.map_err(|error| PluginError::Unavailable(error.to_string().into()))
}

async fn sweep(pool: Weak<Pool>) {
    loop {
        tokio::time::sleep(SWEEP_PERIOD).await;
        let Some(pool) = pool.upgrade() else { return };
        pool.sweep();
    }
}
