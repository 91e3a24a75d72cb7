//! The calls that a provider answers, in our own types.

use std::sync::Arc;

use super::{
    Applied, Borrower, Diagnostic, ForeignState, Lease, Planned, PluginError, Reply, ResourceState, Schemas, Tenure,
    errors,
    pool::entry::Claim,
    process::Process,
    protocol::{
        proto::tfplugin as wire,
        value::{
            CAPABILITIES, decode, decode_as, decode_identity, encode, encode_as, encode_identity, null, path, reply,
        },
    },
    provider::{Outcome, Provider},
};
use crate::{
    schema::{ResourceSchema, Schema, Signature},
    status::Message,
    value::{CodecError, Value, json},
};

/// The calls of one process, over gRPC.
pub struct PluginClient {
    process: Arc<Process>,
    schemas: Arc<Schemas>,
    meta: Option<Arc<wire::Encoded>>,
    /// None for a process outside the pool.
    _claim: Option<Claim>,
    _borrower: Borrower,
}

#[tonic::async_trait]
impl Provider for PluginClient {
    fn is_usable(&self) -> bool {
        self.process.is_usable()
    }

    fn retire(&self) {
        self.process.retire();
    }

    fn config_warnings(&self) -> &[Diagnostic] {
        self.process.warnings()
    }

    fn plans_destroy(&self) -> bool {
        self.schemas.plans_destroy()
    }

    async fn validate_provider(&self, config: &Value) -> Outcome<()> {
        let request = wire::ValidateProviderRequest { config: Some(encode(config, &*self.schemas.provider()?)?) };
        let answer = self.process.call("validation", self.process.client().validate_provider(request)).await?;
        Ok(reply((), answer.diagnostics))
    }

    async fn validate_resource(&self, schema: &ResourceSchema, config: &Value) -> Outcome<()> {
        let request = wire::ValidateResourceRequest {
            type_name: schema.type_name.clone(),
            config: Some(encode(config, &schema.state)?),
            client_capabilities: CAPABILITIES,
        };
        let answer = self.process.call("validation", self.process.client().validate_resource(request)).await?;
        Ok(reply((), answer.diagnostics))
    }

    async fn upgrade_state(&self, schema: &ResourceSchema, version: i64, state_json: &[u8]) -> Outcome<Value> {
        let request = upgrade_request(schema, version, state_json);
        let answer = self.process.call("state upgrade", self.process.client().upgrade_state(request)).await?;
        self.finish("state upgrade", decode(answer.upgraded_state, &schema.state), answer.diagnostics, None)
    }

    async fn upgrade_identity(&self, schema: &ResourceSchema, version: i64, identity_json: &[u8]) -> Outcome<Value> {
        let request = upgrade_request(schema, version, identity_json);
        let answer = self.process.call("identity upgrade", self.process.client().upgrade_identity(request)).await?;
        self.finish("identity upgrade", decode_identity(answer.upgraded_identity, schema), answer.diagnostics, None)
    }

    async fn read(&self, schema: &ResourceSchema, current: &ResourceState) -> Outcome<ResourceState> {
        let request = wire::ReadRequest {
            type_name: schema.type_name.clone(),
            current_state: Some(encode(&current.state, &schema.state)?),
            private: current.private.clone(),
            provider_meta: self.provider_meta(),
            client_capabilities: CAPABILITIES,
            current_identity: encode_identity(&current.identity, schema)?,
        };
        let answer = self.process.call("read", self.process.client().read(request)).await?;
        let read = instance(schema, answer.new_state, answer.private, answer.new_identity);
        self.finish("read", read, answer.diagnostics, answer.deferred)
    }

    async fn plan(
        &self,
        schema: &ResourceSchema,
        prior: &ResourceState,
        proposed: &Value,
        config: &Value,
    ) -> Outcome<Planned> {
        let request = wire::PlanRequest {
            type_name: schema.type_name.clone(),
            prior_state: Some(encode(&prior.state, &schema.state)?),
            proposed_new_state: Some(encode(proposed, &schema.state)?),
            config: Some(encode(config, &schema.state)?),
            prior_private: prior.private.clone(),
            provider_meta: self.provider_meta(),
            client_capabilities: CAPABILITIES,
            prior_identity: encode_identity(&prior.identity, schema)?,
        };
        let answer = self.process.call("plan", self.process.client().plan(request)).await?;
        let requires_replace = answer.requires_replace.into_iter().map(path).collect();
        let planned = instance(schema, answer.planned_state, answer.planned_private, answer.planned_identity)
            .map(|instance| Planned { instance, requires_replace, legacy: answer.legacy_type_system });
        self.finish("plan", planned, answer.diagnostics, answer.deferred)
    }

    async fn apply(
        &self,
        schema: &ResourceSchema,
        prior_state: &Value,
        planned: &ResourceState,
        config: &Value,
    ) -> Outcome<Applied> {
        let request = wire::ApplyRequest {
            type_name: schema.type_name.clone(),
            prior_state: Some(encode(prior_state, &schema.state)?),
            planned_state: Some(encode(&planned.state, &schema.state)?),
            config: Some(encode(config, &schema.state)?),
            planned_private: planned.private.clone(),
            provider_meta: self.provider_meta(),
            planned_identity: encode_identity(&planned.identity, schema)?,
        };
        let answer = self.process.apply(self.process.client().apply(request)).await?;
        let mut diagnostics = self.configured_reply((), answer.diagnostics).diagnostics;
        // Even beside errors this cannot pass for null, which would say that nothing was made.
        let state = decode(answer.new_state, &schema.state).map_err(|error| self.bad("apply", &error, &diagnostics))?;
        // The next read brings the identity back; nothing would bring back the state.
        let identity = decode_identity(answer.new_identity, schema).unwrap_or_else(|error| {
            let unreadable = Diagnostic::error("The provider returned an unreadable identity", error.to_string());
            diagnostics.push(Diagnostic { is_error: false, ..unreadable });
            Value::Null
        });
        let instance = ResourceState { state, private: answer.private, identity };
        Ok(Reply { value: Applied { instance, legacy: answer.legacy_type_system }, diagnostics })
    }

    async fn import(&self, schema: &ResourceSchema, id: &str, identity: &Value) -> Outcome<Vec<ResourceState>> {
        let identity = encode_identity(identity, schema)?;
        let request = wire::ImportRequest {
            type_name: schema.type_name.clone(),
            id: if identity.is_some() { String::new() } else { id.to_owned() },
            client_capabilities: CAPABILITIES,
            identity,
        };
        let answer = self.process.call("import", self.process.client().import(request)).await?;
        let of_this_type = answer.imported_resources.into_iter().filter(|found| found.type_name == schema.type_name);
        let instances = of_this_type.map(|found| instance(schema, found.state, found.private, found.identity));
        self.finish("import", instances.collect(), answer.diagnostics, answer.deferred)
    }

    async fn validate_data(&self, type_name: &str, schema: &Schema, config: &Value) -> Outcome<()> {
        let request =
            wire::ValidateDataRequest { type_name: type_name.to_owned(), config: Some(encode(config, schema)?) };
        let answer = self.process.call("validation", self.process.client().validate_data(request)).await?;
        Ok(reply((), answer.diagnostics))
    }

    async fn read_data(&self, type_name: &str, schema: &Schema, config: &Value) -> Outcome<Value> {
        let request = wire::ReadDataRequest {
            type_name: type_name.to_owned(),
            config: Some(encode(config, schema)?),
            provider_meta: self.provider_meta(),
            client_capabilities: CAPABILITIES,
        };
        let answer = self.process.call("data source read", self.process.client().read_data(request)).await?;
        self.finish("data source read", decode(answer.state, schema), answer.diagnostics, answer.deferred)
    }

    async fn move_state(&self, target: &ResourceSchema, source: ForeignState<'_>) -> Outcome<ResourceState> {
        let stored = |json: &[u8]| wire::Stored { json: json.to_vec() };
        let request = wire::MoveRequest {
            source_provider_address: source.provider.to_owned(),
            source_type_name: source.type_name.to_owned(),
            source_schema_version: source.schema_version,
            source_state: Some(stored(source.state_json)),
            target_type_name: target.type_name.clone(),
            source_private: source.private,
            source_identity: source.identity.map(|(_, json)| stored(json)),
            source_identity_schema_version: source.identity.map_or(0, |(version, _)| version),
        };
        let answer = self.process.call("move", self.process.client().move_state(request)).await?;
        let moved = instance(target, answer.target_state, answer.target_private, answer.target_identity);
        self.finish("move", moved, answer.diagnostics, None)
    }

    async fn validate_list(&self, type_name: &str, arguments: &Schema, config: &Value) -> Outcome<()> {
        let request =
            wire::ValidateDataRequest { type_name: type_name.to_owned(), config: Some(encode(config, arguments)?) };
        let answer = self.process.call("validation", self.process.client().validate_list(request)).await?;
        Ok(reply((), answer.diagnostics))
    }

    async fn list(&self, schema: &ResourceSchema, arguments: &Schema, config: &Value) -> Outcome<Vec<Value>> {
        let request = wire::ListRequest {
            type_name: schema.type_name.clone(),
            config: Some(encode(config, arguments)?),
            // Only the identities are used, but without this aws lists no S3 buckets.
            include_resource_object: true,
            limit: i32::MAX.into(),
        };
        let mut events = self.process.call("listing", self.process.client().list(request)).await?;
        let (mut identities, mut diagnostics) = (Vec::new(), Vec::new());
        // Each event has its own deadline, since a list may be of any length.
        while let Some(event) = self.process.call("listing", events.message()).await? {
            let identity = decode_identity(event.identity, schema).map_err(|error| self.bad("listing", &error, &[]))?;
            identities.extend((!identity.is_null()).then_some(identity));
            diagnostics.extend(event.diagnostic);
        }
        Ok(self.configured_reply(identities, diagnostics))
    }

    async fn call_function(&self, name: &str, signature: &Signature, arguments: &[Value]) -> Outcome<Value> {
        let arguments = arguments.iter().zip(signature.types()).map(|(argument, ty)| encode_as(argument, ty));
        let request = wire::CallRequest { name: name.to_owned(), arguments: arguments.collect::<Result<_, _>>()? };
        self.process.note_function();
        let answer = self.process.call("function call", self.process.client().call_function(request)).await?;
        let Some(failure) = answer.error else {
            return self.finish("function call", decode_as(answer.result, &signature.returns), Vec::new(), None);
        };
        let place = failure.function_argument.map(|index| format!("argument {}: ", index.saturating_add(1)));
        let summary = place.unwrap_or_default() + &json::valid_text(&failure.text);
        Ok(Reply { value: Value::Null, diagnostics: vec![Diagnostic::error(summary, "")] })
    }

    async fn validate_ephemeral(&self, type_name: &str, schema: &Schema, config: &Value) -> Outcome<()> {
        let request =
            wire::ValidateDataRequest { type_name: type_name.to_owned(), config: Some(encode(config, schema)?) };
        let answer = self.process.call("validation", self.process.client().validate_ephemeral(request)).await?;
        Ok(reply((), answer.diagnostics))
    }

    async fn open(&self, type_name: &str, schema: &Schema, config: &Value) -> Outcome<(Value, Tenure)> {
        let request = wire::OpenRequest {
            type_name: type_name.to_owned(),
            config: Some(encode(config, schema)?),
            client_capabilities: CAPABILITIES,
        };
        let answer = self.process.call("opening", self.process.client().open(request)).await?;
        let tenure = Tenure { private: answer.private, renew_at: answer.renew_at.map(|time| time.seconds) };
        // It is open even if its result is unreadable, and a null lets the caller both refuse and close it.
        let result = decode(answer.result, schema).unwrap_or_default();
        self.finish("opening", Ok((result, tenure)), answer.diagnostics, answer.deferred)
    }

    async fn renew(&self, type_name: &str, tenure: &Tenure) -> Outcome<Tenure> {
        let request = wire::OpenedRequest { type_name: type_name.to_owned(), private: tenure.private.clone() };
        let answer = self.process.call("renewal", self.process.client().renew(request)).await?;
        let private = answer.private.or_else(|| tenure.private.clone());
        Ok(reply(Tenure { private, renew_at: answer.renew_at.map(|time| time.seconds) }, answer.diagnostics))
    }

    async fn close(&self, type_name: &str, tenure: &Tenure) -> Outcome<()> {
        let request = wire::OpenedRequest { type_name: type_name.to_owned(), private: tenure.private.clone() };
        Ok(reply((), self.process.call("closing", self.process.client().close(request)).await?.diagnostics))
    }
}

impl PluginClient {
    pub(super) fn lease(
        process: Arc<Process>,
        schemas: Arc<Schemas>,
        meta: Option<Arc<wire::Encoded>>,
        claim: Option<Claim>,
        borrower: Borrower,
    ) -> Lease {
        Arc::new(Self { process, schemas, meta, _claim: claim, _borrower: borrower })
    }

    fn provider_meta(&self) -> Option<wire::Encoded> {
        self.meta.as_deref().cloned().or_else(|| self.schemas.has_provider_meta().then(null))
    }

    /// A reply that depends on what the process read when it started. Any error may mean that this is out of date.
    fn configured_reply<T>(&self, value: T, diagnostics: Vec<wire::Diagnostic>) -> Reply<T> {
        let reply = reply(value, diagnostics);
        if reply.has_errors() {
            self.process.activity.note_failure();
        }
        reply
    }

    /// The provider's own errors say more than the fact that the value beside them is unreadable.
    fn finish<T: Default>(
        &self,
        what: &str,
        value: Result<T, CodecError>,
        diagnostics: Vec<wire::Diagnostic>,
        deferred: Option<wire::Empty>,
    ) -> Outcome<T> {
        let mut reply = self.configured_reply(T::default(), diagnostics);
        if deferred.is_some() {
            let detail = "tfbridge does not allow a provider to put work off until later.";
            reply.diagnostics.push(Diagnostic::error(format!("The provider deferred the {what}"), detail));
        }
        match value {
            Ok(value) => Ok(Reply { value, ..reply }),
            Err(_) if reply.has_errors() => Ok(reply),
            Err(error) => Err(self.bad(what, &error, &[])),
        }
    }

    fn bad(&self, what: &str, error: &CodecError, diagnostics: &[Diagnostic]) -> PluginError {
        let (binary, errors) = (self.process.binary(), errors(diagnostics));
        let also = if errors.is_empty() { errors } else { format!("; it also reported: {errors}") };
        let answered = format!("provider {binary} answered the {what} with an unreadable value: ");
        PluginError::BadReply(Message::quoting(answered, format!("{error}{also}")))
    }
}

fn upgrade_request(schema: &ResourceSchema, version: i64, json: &[u8]) -> wire::UpgradeRequest {
    let stored = Some(wire::Stored { json: json.to_vec() });
    wire::UpgradeRequest { type_name: schema.type_name.clone(), version, stored }
}

fn instance(
    schema: &ResourceSchema,
    state: Option<wire::Encoded>,
    private: Vec<u8>,
    identity: Option<wire::Identity>,
) -> Result<ResourceState, CodecError> {
    Ok(ResourceState { state: decode(state, &schema.state)?, private, identity: decode_identity(identity, schema)? })
}
