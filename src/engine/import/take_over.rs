//! Makes a record from an instance in a Terraform state file. No provider is configured, so no cloud is called.

use std::collections::BTreeMap;

use serde_json::{Value as Json, value::RawValue};

use crate::{
    claim::Claimer,
    engine::{
        Engine, Outcome, Request, Verb,
        observe::marked,
        pass::Pass,
        record::object::{RemoteObject, StoredIdentity},
        stop::{Step, Stop, check},
    },
    install::Binary,
    manifest::Mode,
    plan::skew,
    schema::{Block, ResourceSchema},
    statefile::{Remote, StateInstance},
    status::{FOR_PROVIDER, Problem, ProblemReason, Reason},
    value::{Path, Value, json},
};

impl Engine {
    /// Returns the record, and as `planned` what the readers of this object should be given.
    /// Without an instance there is only the latter. The request's own record is not looked at.
    pub async fn take_over(&self, request: Request, instance: Option<&StateInstance>) -> Outcome {
        let mut pass = Pass { offline: true, ..Pass::new(self, Verb::Plan, &request) };
        let (Ok(stop) | Err(stop)) = Box::pin(pass.take_over(instance)).await;
        pass.finish(stop)
    }
}

impl Pass<'_> {
    async fn take_over(&mut self, instance: Option<&StateInstance>) -> Step<Stop> {
        self.refuse_cycle()?;
        let provider = self.own_provider().await?;
        let schema = self.resource_schema(&provider)?;
        let block = &schema.state.block;
        self.findings.planned = Some(block.unknown_view());
        let Some(instance) = instance else { return Ok(Stop::new(Reason::ChangesPending, "")) };
        check_fit(instance, &provider.binary, &schema)?;
        // A spec that cannot be evaluated does not say which values are secret.
        let desired = self.desired(block).await;
        check(desired.problems, Reason::InvalidSpec, &mut self.findings.warnings)?;
        desired.blocked.map_or(Ok(()), Err)?;
        let config = self.own_config(&self.spec.provider_config_ref);
        let connection = self.connect(provider, &config).await?;
        let binary = &connection.provider.binary;
        for old in &instance.deposed {
            let (stored, _) = self.stored(old, binary, &schema, &desired.view);
            self.record.deposed.push(stored);
        }
        if let Some(remote) = &instance.current {
            let (mut stored, view) = self.stored(remote, binary, &schema, &desired.view);
            if self.spec.lifecycle.mode != Mode::Observe {
                let identity = remote.identity.as_ref().map(|(_, raw)| untyped(raw)).unwrap_or_default();
                let location = &connection.stated_location(&schema).unwrap_or_default();
                let claimer = Claimer { schema: &schema, location, settings: &connection.settings.view };
                stored.claims = claimer.of_object(&view, &identity);
            }
            (self.record.current, self.record.last_applied) = (Some(stored), desired.asked);
            self.findings.planned = Some(view);
        }
        self.record.ensure_key();
        self.record.provider_config = self.spec.provider_config_ref.clone();
        self.remember_spec();
        self.record.add_reads(&self.reads());
        self.record.terraform.inherit(instance);
        self.may_write = true;
        Ok(Stop::new(Reason::UpToDate, ""))
    }

    /// The state stays as Terraform wrote it: an upgrade may need a configured provider, so the next plan does that.
    fn stored(
        &mut self,
        remote: &Remote,
        binary: &Binary,
        schema: &ResourceSchema,
        config: &Value,
    ) -> (RemoteObject, Value) {
        let (block, raw) = (&schema.state.block, untyped(&remote.attributes));
        let state = readable_part(block, &remote.attributes);
        let is_same_schema = remote.schema_version == schema.state.version;
        let dropped = if is_same_schema { skew::dropped(block, &raw) } else { Vec::new() };
        self.findings.warnings.extend(dropped.iter().map(|path| dropped_warning(path, binary)));
        let is_current = is_same_schema
            && state.is_known()
            && json::decode(remote.attributes.get().as_bytes(), &schema.state.ty).is_ok();
        self.secrets.learn(&raw.with_secrets(&remote.sensitive));
        let paths: Vec<Path> = remote.sensitive.iter().map(|path| block.view_path(path)).collect();
        let view =
            marked(block, &state, config, &mut self.secrets).with_secrets(paths.iter().filter(|it| !it.is_empty()));
        let stored = RemoteObject {
            provider_source: binary.source.clone(),
            // The file does not say. An empty one makes the provider upgrade the state.
            provider_version: if is_current { binary.version.clone() } else { String::new() },
            schema_version: remote.schema_version,
            state: remote.attributes.clone(),
            private: remote.private.clone(),
            identity: remote.identity.clone().map(|(version, value)| StoredIdentity { version, value }),
            view: view.reveal(),
            secret_paths: view.secret_paths(),
            // Nothing shows that these settings reach it, so if it reads as gone, a person must confirm that.
            location_digest: String::new(),
            tainted: remote.tainted,
            // The files may have been edited since Terraform last applied them.
            adopted: true,
            ..RemoteObject::default()
        };
        (stored, view)
    }
}

fn check_fit(instance: &StateInstance, binary: &Binary, schema: &ResourceSchema) -> Step<()> {
    let (address, source) = (&instance.address, &instance.provider.source);
    let refusal = |reason, message, hint| {
        Err(Stop::problem(reason, Problem::error(ProblemReason::ProviderError, "", message).hint(hint)))
    };
    // Registries mirror each other, so the host does not count.
    if !source.rsplit('/').zip(binary.source.rsplit('/')).take(2).all(|(a, b)| a.eq_ignore_ascii_case(b)) {
        let message = format!("{address} was made by the provider {source}, not by {}", binary.source);
        return refusal(Reason::ProviderUnavailable, message, "Name its source in required_providers.");
    }
    let is_newer = |remote: &Remote| {
        let identities = remote.identity.as_ref().zip(schema.identity.as_ref());
        remote.schema_version > schema.state.version || identities.is_some_and(|(own, known)| own.0 > known.version)
    };
    if instance.current.iter().chain(&instance.deposed).any(is_newer) {
        let message = format!("the state of {address} was written by a newer provider than {binary}");
        return refusal(Reason::ProviderTooOld, message, "Install the version that Terraform last ran.");
    }
    Ok(())
}

/// The attributes as the running provider types them. Those that an older version lacked or typed otherwise are unknown.
fn readable_part(block: &Block, attributes: &RawValue) -> Value {
    let given: BTreeMap<String, &RawValue> = serde_json::from_str(attributes.get()).unwrap_or_default();
    block.object(|field| {
        let decoded = given.get(&field.name).and_then(|raw| json::decode(raw.get().as_bytes(), &field.shape.ty()).ok());
        decoded.unwrap_or(Value::Unknown)
    })
}

fn untyped(raw: &RawValue) -> Value {
    Value::from(&serde_json::from_str::<Json>(raw.get()).unwrap_or_default())
}

fn dropped_warning(path: &Path, binary: &Binary) -> Problem {
    let complaint = format!("is in the state, but {binary} has no such field and will drop it");
    let problem = Problem::at(ProblemReason::UnknownField, path.under(FOR_PROVIDER), complaint);
    problem.hint("If a newer provider wrote the state, install that before the next apply.").warning()
}
