//! What the engine asks of providers. Real binaries answer it, and so does the simulation's cloud.

use std::sync::Arc;

use super::{
    Applied, Borrower, Diagnostic, Environment, ForeignState, Planned, PluginError, Reply, ResourceState, Schemas,
    Setup, Tenure,
};
use crate::{
    import_id::Table,
    install::Binary,
    schema::{ResourceSchema, Schema, Signature},
    status::Problem,
    value::Value,
};

pub type Outcome<T> = Result<Reply<T>, PluginError>;

/// The use of one provider process, which is neither evicted nor replaced under it.
/// If the process dies, every later call fails: take a new lease.
pub type Lease = Arc<dyn Provider>;

#[tonic::async_trait]
pub trait Providers: Send + Sync {
    /// The binary of that source and version, with the schemas that it has in that environment.
    async fn find(
        &self,
        source: &str,
        version: Option<&str>,
        env: &Environment,
    ) -> Result<(Arc<Binary>, Arc<Schemas>), Problem>;

    /// A process for this setup, which may have to wait for room.
    async fn lease(&self, binary: &Arc<Binary>, setup: Setup, borrower: &Borrower) -> Result<Lease, PluginError>;

    /// How many configurations can have a process at once, if that is limited.
    fn max_configs(&self) -> Option<usize> {
        None
    }

    /// It may block.
    fn installed(&self) -> Vec<Arc<Binary>>;

    fn import_formats(&self) -> Result<Table, Problem>;

    /// Makes running applies return early, with whatever state they have.
    async fn interrupt(&self);

    /// Waits for running applies, and ends every process.
    async fn shutdown(&self);
}

/// One configured provider. All values are wire values.
#[tonic::async_trait]
pub trait Provider: Send + Sync {
    fn is_usable(&self) -> bool;

    /// Marks the process as no longer usable. Running calls go on.
    fn retire(&self);

    /// What the provider warned of when this process was configured.
    fn config_warnings(&self) -> &[Diagnostic];

    /// Whether the provider wants to plan a deletion before it applies one.
    fn plans_destroy(&self) -> bool;

    async fn validate_provider(&self, config: &Value) -> Outcome<()>;

    async fn validate_resource(&self, schema: &ResourceSchema, config: &Value) -> Outcome<()>;

    /// The caller must refuse a `version` above the schema's: providers may accept one silently.
    async fn upgrade_state(&self, schema: &ResourceSchema, version: i64, state_json: &[u8]) -> Outcome<Value>;

    async fn upgrade_identity(&self, schema: &ResourceSchema, version: i64, identity_json: &[u8]) -> Outcome<Value>;

    /// A null state means that the object is gone, but only if there are no errors.
    async fn read(&self, schema: &ResourceSchema, current: &ResourceState) -> Outcome<ResourceState>;

    async fn plan(
        &self,
        schema: &ResourceSchema,
        prior: &ResourceState,
        proposed: &Value,
        config: &Value,
    ) -> Outcome<Planned>;

    /// Never drop this future: that cancels the provider's work and loses its result.
    ///
    /// State can come beside errors and must be stored. Of the failures, only
    /// [`PluginError::Unavailable`] means that nothing was changed.
    async fn apply(
        &self,
        schema: &ResourceSchema,
        prior_state: &Value,
        planned: &ResourceState,
        config: &Value,
    ) -> Outcome<Applied>;

    /// Imports by `identity` unless that is null. Results of other types are left out.
    async fn import(&self, schema: &ResourceSchema, id: &str, identity: &Value) -> Outcome<Vec<ResourceState>>;

    async fn validate_data(&self, type_name: &str, schema: &Schema, config: &Value) -> Outcome<()>;

    async fn read_data(&self, type_name: &str, schema: &Schema, config: &Value) -> Outcome<Value>;

    /// Changes nothing remote. This call and those below are ones that a provider need not have.
    async fn move_state(&self, _target: &ResourceSchema, _source: ForeignState<'_>) -> Outcome<ResourceState> {
        lacks("moves between types")
    }

    async fn validate_list(&self, _type_name: &str, _arguments: &Schema, _config: &Value) -> Outcome<()> {
        lacks("lists")
    }

    /// The identities of the objects that exist. Beside errors, those that were found in spite of them.
    async fn list(&self, _schema: &ResourceSchema, _arguments: &Schema, _config: &Value) -> Outcome<Vec<Value>> {
        lacks("lists")
    }

    /// Needs no configuration. The arguments are known, and as many as the signature takes.
    async fn call_function(&self, _name: &str, _signature: &Signature, _arguments: &[Value]) -> Outcome<Value> {
        lacks("functions")
    }

    async fn validate_ephemeral(&self, _type_name: &str, _schema: &Schema, _config: &Value) -> Outcome<()> {
        lacks(EPHEMERAL)
    }

    /// Unless the reply has errors, the caller must close it.
    async fn open(&self, _type_name: &str, _schema: &Schema, _config: &Value) -> Outcome<(Value, Tenure)> {
        lacks(EPHEMERAL)
    }

    async fn renew(&self, _type_name: &str, _tenure: &Tenure) -> Outcome<Tenure> {
        lacks(EPHEMERAL)
    }

    async fn close(&self, _type_name: &str, _tenure: &Tenure) -> Outcome<()> {
        lacks(EPHEMERAL)
    }
}

const EPHEMERAL: &str = "ephemeral resources";

fn lacks<T>(what: &str) -> Outcome<T> {
    Err(PluginError::Unavailable(format!("the provider has no {what}").into()))
}
