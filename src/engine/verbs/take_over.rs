//! Makes a record from an instance in a Terraform state file. No cloud is called, since no provider is configured
//! unless the instance moves to another type.

use std::collections::BTreeMap;

use serde_json::{Value as Json, value::RawValue};

use super::{
    move_record::{is_same_source, move_instance, old_schema},
    refuse_cycle, remember_spec,
};
use crate::{
    claim::Claimer,
    engine::{
        observe::marked,
        outcome::Draft,
        pass::{Notes, Pass},
        record::object::{RemoteObject, StoredIdentity},
        resolve::{
            desired, provider,
            target::{Target, resource_schema},
        },
        stop::{Step, Stop, check},
    },
    install::Binary,
    plan::skew,
    schema::{Block, ResourceSchema},
    statefile::{Remote, StateInstance},
    status::{FOR_PROVIDER, Problem, ProblemReason, Reason},
    value::{Path, Value, json},
};

pub async fn take_over(pass: &Pass<'_>, draft: &mut Draft, instance: Option<&StateInstance>) -> Step<Stop> {
    let (Draft { record, notes, findings, .. }, config) = (&mut *draft, pass.own_config());
    refuse_cycle(pass)?;
    let provider = provider::find(pass, &config, notes).await?;
    let schema = resource_schema(pass, &provider, record, notes)?;
    findings.planned = Some(schema.state.block.unknown_view());
    let Some(instance) = instance else { return Ok(Stop::new(Reason::ChangesPending, "")) };
    let moved;
    let instance = if instance.address.type_name == schema.type_name {
        instance
    } else {
        if is_same_source(&instance.provider.source, &provider.binary)
            && let Some(old) = old_schema(&provider, &instance.address.type_name, notes)?
        {
            check_fit(instance, &provider.binary, &old)?;
        }
        // The marks go by the old type's names, and the provider may quote or rename what they hide.
        for remote in instance.current.iter().chain(&instance.deposed) {
            notes.secrets.learn(&untyped(&remote.attributes).with_secrets(&remote.sensitive));
        }
        moved = move_instance(&Target::of(pass, record, notes).await?, instance, notes).await?;
        &moved
    };
    check_fit(instance, &provider.binary, &schema)?;
    // A spec that cannot be evaluated does not say which values are secret.
    let desired = desired::evaluate(pass, &schema.state.block, record, notes).await;
    check(desired.problems, Reason::InvalidSpec, &mut notes.warnings)?;
    desired.blocked.map_or(Ok(()), Err)?;
    let connection = provider::connect(pass, provider, &config, notes).await?;
    let mut convert = |remote| converted(remote, &connection.provider.binary, &schema, &desired.view, notes);
    let deposed = instance.deposed.iter().map(|old| convert(old).0).collect();
    let current = instance.current.as_ref().map(|remote| {
        let (mut object, view) = convert(remote);
        if !pass.is_observer() {
            let identity = remote.identity.as_ref().map(|(_, raw)| untyped(raw)).unwrap_or_default();
            let location = &connection.stated_location(&schema).unwrap_or_default();
            let claimer = Claimer { schema: &schema, location, settings: &connection.settings.view };
            object.claims = claimer.of_object(&view, &identity);
        }
        findings.planned = Some(view);
        (object, desired.applied)
    });
    record.take_over(current, deposed, &pass.config_ref);
    remember_spec(pass, record);
    record.add_reads(&pass.sources());
    record.terraform_mut().inherit(instance);
    draft.is_open = true;
    Ok(Stop::new(Reason::UpToDate, ""))
}

/// The state stays as Terraform wrote it: an upgrade may need a configured provider, so the next plan does that.
fn converted(
    remote: &Remote,
    binary: &Binary,
    schema: &ResourceSchema,
    config: &Value,
    notes: &mut Notes,
) -> (RemoteObject, Value) {
    let (block, raw) = (&schema.state.block, untyped(&remote.attributes));
    let state = readable_part(block, &remote.attributes);
    let is_same_schema = remote.schema_version == schema.state.version;
    let dropped = if is_same_schema { skew::dropped(block, &raw) } else { Vec::new() };
    notes.warnings.extend(dropped.iter().map(|path| dropped_warning(path, binary)));
    let is_current = is_same_schema
        && state.is_known()
        && json::decode(remote.attributes.get().as_bytes(), &schema.state.ty).is_ok();
    notes.secrets.learn(&raw.with_secrets(&remote.sensitive));
    let paths: Vec<Path> = remote.sensitive.iter().map(|path| block.view_path(path)).collect();
    let view = marked(block, &state, config, &mut notes.secrets).with_secrets(paths.iter().filter(|it| !it.is_empty()));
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

fn check_fit(instance: &StateInstance, binary: &Binary, schema: &ResourceSchema) -> Step<()> {
    let (address, source) = (&instance.address, &instance.provider.source);
    let refusal = |reason, message, hint| {
        Err(Stop::problem(reason, Problem::error(ProblemReason::ProviderError, "", message).hint(hint)))
    };
    if !is_same_source(source, binary) {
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
