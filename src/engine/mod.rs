//! Takes a manifest, what it reads and its record to a status and the next record.
//!
//! One call is a [`pass::Pass`]. It gathers (`resolve`, `inputs`, `desired`), observes (`observe`, `import`),
//! plans (`planning`, `holding`) and decides (`reconcile`, `delete`, `approval`).
//! What concerns other records is in `claims` and `locate`, `foresee` and `eviction`, and `deposed`.
//! Changes run apart from any call (`prepare`, `operations`, `execute`).
//! `take_over` and `export` turn the instances of a Terraform state file into records and back.

pub mod api;
pub mod apply;
pub mod import;
pub mod observe;
pub mod pass;
pub mod plan;
pub mod record;
pub mod report;
pub mod resolve;
pub mod stop;
pub mod verbs;

use self::{apply::operations::Operations, import::formats, pass::Pass};
use crate::{
    engine::resolve::{settings, target},
    install::{Catalog, Supply},
    plugin::{Host, PoolLimits},
    status::Problem,
    value::Value,
};
use std::{path::PathBuf, sync::Arc};

pub use crate::engine::resolve::write_secret::written_secret;
pub use api::*;
pub use import::error_text;
use prometheus_client::registry::Registry;
pub use record::export::export;
pub use record::inspect::{RecordedObject, is_imported, with_state_texts};
pub use record::restore::superseding;
pub use record::summary::{RecordSummary, recorded_view};

/// Whose rules apply to Providers, provider configs, data sources and the environment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setting {
    Local,
    Cluster,
    /// A plan for a cluster, made elsewhere: the cluster's rules, with this machine's environment.
    Preview,
}

pub struct Options {
    pub setting: Setting,
    pub supply: Supply,
    pub cache_dir: PathBuf,
    pub pool: PoolLimits,
}

/// Cheap to clone.
#[derive(Clone)]
pub struct Engine {
    setting: Setting,
    supply: Arc<Supply>,
    host: Arc<Host>,
    operations: Arc<Operations>,
    probes: Arc<formats::Probes>,
    recent: Arc<settings::Recent>,
    accounts: Arc<target::Accounts>,
    is_auditing: bool,
}

impl Engine {
    /// Must be called inside a tokio runtime.
    pub fn new(options: Options) -> Self {
        Self {
            setting: options.setting,
            supply: Arc::new(options.supply),
            host: Arc::new(Host::new(&options.cache_dir, options.pool)),
            operations: Arc::new(Operations::new()),
            probes: Arc::default(),
            recent: Arc::default(),
            accounts: Arc::default(),
            is_auditing: false,
        }
    }

    /// Also warns, as `ProviderBug`, of the breaches of contract from which the plugin SDK is excused.
    pub fn auditing(self) -> Self {
        Self { is_auditing: true, ..self }
    }

    /// The names begin with `tfbridge_`, so give it a registry without a prefix.
    pub fn register_metrics(&self, registry: &mut Registry) {
        self.host.register_metrics(registry);
        let help = "Changes that have started and whose result no caller has acknowledged";
        registry.register("tfbridge_unacknowledged_results", help, self.operations.backlog.clone());
    }

    pub fn host(&self) -> &Host {
        &self.host
    }

    pub fn supply(&self) -> &Supply {
        &self.supply
    }

    pub fn catalog(&self) -> &Catalog {
        &self.supply.catalog
    }

    /// Dropping the future never cancels a change that has started.
    pub async fn run(&self, verb: Verb, request: Request) -> Outcome {
        let mut pass = Pass::new(self, verb, &request);
        let (Ok(stop) | Err(stop)) = Box::pin(pass.run()).await;
        pass.finish(stop)
    }

    /// Reads the record's object for its claims, with no use for the spec. The outcome's record must not be stored.
    pub async fn survey(&self, request: Request) -> Outcome {
        let mut pass = Pass { reads_records: true, ..Pass::new(self, Verb::Plan, &request) };
        let (Ok(stop) | Err(stop)) = Box::pin(pass.survey()).await;
        pass.finish(stop)
    }

    /// Reads the data input of that name in the manifest's `spec.inputs`. The value is a view with secret marks.
    pub async fn read_data(&self, request: Request, input: &str) -> Result<Value, Vec<Problem>> {
        Pass::new(self, Verb::Plan, &request).data_input(input).await.map_err(stop::Stop::into_problems)
    }

    /// The manifest's `forProvider` with the results of its expressions, whatever its kind.
    pub async fn evaluate(&self, request: Request) -> Result<Value, Vec<Problem>> {
        Pass::new(self, Verb::Plan, &request).evaluated_fields().await.map_err(stop::Stop::into_problems)
    }

    /// Differs from that of any other engine, none of which knows this one's operations.
    pub fn instance(&self) -> &str {
        &self.operations.process
    }

    /// Forgets the result of an operation, because its record is stored.
    pub fn acknowledge(&self, operation: &str) {
        self.operations.acknowledge(operation);
    }

    /// Starts no more changes, and returns when the running ones have finished.
    pub async fn drain(&self) {
        self.operations.drain().await;
    }

    /// How many operations a caller has yet to come back for.
    pub fn unacknowledged(&self) -> usize {
        self.operations.open()
    }

    /// Asks providers to stop what they are doing, so that running changes return what they have.
    pub async fn interrupt(&self) {
        self.host.interrupt().await;
    }

    /// Stops the providers. Drain first.
    pub async fn shutdown(&self) {
        self.host.shutdown().await;
    }
}
