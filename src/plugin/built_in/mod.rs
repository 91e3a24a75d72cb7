//! The provider that is part of Terraform itself. It runs in this process, and reaches nothing outside it.

mod data;
mod remote_state;
mod schemas;
mod tfvars;

pub use self::schemas::find;
use super::{
    Applied, Diagnostic, ForeignState, Planned, Reply, ResourceState,
    provider::{Outcome, Provider},
};
use crate::{
    schema::{ResourceSchema, Schema, Signature},
    value::{Value, json},
};

pub const SOURCE: &str = "terraform.io/builtin/terraform";
const NAME: &str = "terraform";

/// A Provider without a source goes by its name.
pub fn is_source(source: &str) -> bool {
    source == NAME || source.eq_ignore_ascii_case(SOURCE)
}

/// It has one resource type and one data source, so no call looks at a type's name.
pub struct BuiltIn;

fn answer<T: Default>(result: Result<T, String>) -> Outcome<T> {
    Ok(match result {
        Ok(value) => Reply { value, diagnostics: Vec::new() },
        Err(summary) => Reply { value: T::default(), diagnostics: vec![Diagnostic::error(summary, "")] },
    })
}

fn instance(state: Value) -> ResourceState {
    ResourceState { state, ..ResourceState::default() }
}

#[tonic::async_trait]
impl Provider for BuiltIn {
    fn is_usable(&self) -> bool {
        true
    }

    fn retire(&self) {}

    fn config_warnings(&self) -> &[Diagnostic] {
        &[]
    }

    fn plans_destroy(&self) -> bool {
        false
    }

    async fn validate_provider(&self, _: &Value) -> Outcome<()> {
        answer(Ok(()))
    }

    /// The schema says all there is to check.
    async fn validate_resource(&self, _: &ResourceSchema, _: &Value) -> Outcome<()> {
        answer(Ok(()))
    }

    async fn upgrade_state(&self, schema: &ResourceSchema, _: i64, state_json: &[u8]) -> Outcome<Value> {
        answer(json::decode(state_json, &schema.state.ty).map_err(|error| format!("cannot read the state: {error}")))
    }

    async fn upgrade_identity(&self, _: &ResourceSchema, _: i64, _: &[u8]) -> Outcome<Value> {
        answer(Ok(Value::Null))
    }

    async fn read(&self, _: &ResourceSchema, current: &ResourceState) -> Outcome<ResourceState> {
        answer(Ok(current.clone()))
    }

    async fn plan(
        &self,
        schema: &ResourceSchema,
        prior: &ResourceState,
        proposed: &Value,
        _: &Value,
    ) -> Outcome<Planned> {
        let (state, requires_replace) = data::plan(&schema.state.block, &prior.state, proposed);
        answer(Ok(Planned { instance: instance(state), requires_replace, legacy: false }))
    }

    async fn apply(&self, schema: &ResourceSchema, _: &Value, planned: &ResourceState, _: &Value) -> Outcome<Applied> {
        answer(Ok(Applied { instance: instance(data::apply(&schema.state.block, &planned.state)), legacy: false }))
    }

    async fn import(&self, schema: &ResourceSchema, id: &str, _: &Value) -> Outcome<Vec<ResourceState>> {
        answer(Ok(vec![instance(data::without_input(&schema.state.block, &id.into(), &Value::Null))]))
    }

    async fn move_state(&self, target: &ResourceSchema, source: ForeignState<'_>) -> Outcome<ResourceState> {
        answer(data::moved(&target.state.block, &source).map(instance))
    }

    async fn validate_data(&self, _: &str, _: &Schema, config: &Value) -> Outcome<()> {
        Ok(Reply { value: (), diagnostics: remote_state::validate(config) })
    }

    async fn read_data(&self, _: &str, _: &Schema, _: &Value) -> Outcome<Value> {
        answer(Err(remote_state::NOT_READ.to_owned()))
    }

    async fn call_function(&self, name: &str, _: &Signature, arguments: &[Value]) -> Outcome<Value> {
        answer(tfvars::call(name, arguments))
    }
}
