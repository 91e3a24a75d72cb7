//! Makes a record from that of another resource. If the type changes, the provider of the new one translates the state.

use std::sync::Arc;

use base64::{Engine, engine::general_purpose::STANDARD};

use super::{refuse_broken_spec, remember_spec};
use crate::{
    engine::{
        observe::{Observed, marked, settled},
        outcome::Draft,
        pass::{Notes, Pass},
        record::{Record, RemoteObject, ReplacementState},
        resolve::{
            provider::Provider,
            target::{Target, objection, too_old},
        },
        stop::{Step, Stop},
    },
    install::Binary,
    plugin::{ForeignState, ResourceState},
    schema::ResourceSchema,
    statefile::StateInstance,
    status::{Problem, ProblemReason, Reason},
    value::Value,
};

pub async fn move_record(pass: &Pass<'_>, draft: &mut Draft, source: &[u8]) -> Step<Stop> {
    let Draft { record, notes, .. } = &mut *draft;
    refuse_broken_spec(pass, notes)?;
    let source = Record::decode(source).map_err(Stop::invalid_record)?;
    let refusal = |why: &str| {
        let message = format!("{} cannot be moved: {why}", source.object());
        Err(Stop::problem(Reason::Conflict, Problem::error(ProblemReason::Conflict, "", message)))
    };
    if source.intent().is_some() || *source.replacement() != ReplacementState::None {
        return refusal("a change to it is under way. Finish that under its old type first");
    }
    if !source.has_objects() {
        return refusal("it has no remote object");
    }
    source.objects().for_each(|object| notes.secrets.learn(&object.view()));
    if (&source.object().group, &source.object().kind) == (&pass.id().group, &pass.id().kind) {
        *record = source.renamed(pass.id());
    } else {
        let target = Target::of(pass, record, notes).await?;
        let mut objects = Vec::new();
        for stored in source.objects() {
            objects.push(moved(&target, &source, stored, notes).await?);
        }
        record.move_from(&source, objects, target.block(), &pass.config_ref);
    }
    remember_spec(pass, record);
    if let Some(uid) = &pass.manifest.metadata.uid {
        record.bind_to(uid);
    }
    draft.findings.planned = draft.record.ready_view();
    draft.is_open = true;
    Ok(Stop::new(Reason::UpToDate, ""))
}

async fn moved(target: &Target, source: &Record, stored: &RemoteObject, notes: &mut Notes) -> Step<RemoteObject> {
    let provider = &target.connection.provider;
    if is_same_source(&stored.provider_source, &provider.binary)
        && let Some(why) =
            objection(stored, &provider.binary, old_schema(provider, source.type_name(), notes)?.as_deref())
    {
        return Err(too_old(stored, &provider.binary, &why));
    }
    let foreign = ForeignState {
        provider: &full_address(&stored.provider_source),
        type_name: source.type_name(),
        schema_version: stored.schema_version,
        state_json: stored.state.get().as_bytes(),
        private: stored.private().ok_or_else(|| Stop::invalid_record("the record's state cannot be loaded"))?,
        identity: stored.identity.as_ref().map(|identity| (identity.version, identity.value.get().as_bytes())),
    };
    let block = target.block();
    let instance = translated(target, foreign, notes).await?;
    let view = marked(block, &instance.state, &Value::Null, &mut notes.secrets).marked_like(&stored.view());
    let observed = Observed { instance, view };
    let mut object = stored.updated(observed.to_record(target, source.key())?);
    // Nothing was read, so it was last seen where it was before. Another provider spells that place differently.
    if object.provider_source == stored.provider_source || stored.location_digest.is_empty() {
        object.location_digest.clone_from(&stored.location_digest);
    }
    if stored.claims.all().next().is_some() {
        object.claims = observed.claims(target);
    }
    // The two types' fields differ through no edit.
    Ok(RemoteObject {
        adopted: true,
        failed_update: None,
        missing: stored.missing,
        unseen_since: stored.unseen_since,
        ..object
    })
}

async fn translated(target: &Target, foreign: ForeignState<'_>, notes: &mut Notes) -> Step<ResourceState> {
    let block = target.block();
    let instance = notes.accept(target.lease.move_state(&target.schema, foreign).await, block, Reason::PlanFailed)?;
    if instance.state.is_null() {
        let problem = Problem::error(ProblemReason::ProviderBug, "", "the provider returned no state for the move");
        return Err(Stop::problem(Reason::PlanFailed, problem));
    }
    Ok(settled(block, instance))
}

/// An instance of a state file as Terraform would have it after a move to the target's type.
pub async fn move_instance(target: &Target, old: &StateInstance, notes: &mut Notes) -> Step<StateInstance> {
    let (mut new, provider) = (old.clone(), full_address(&old.provider.source));
    new.provider.source = full_address(&target.connection.provider.binary.source);
    for remote in new.current.iter_mut().chain(&mut new.deposed) {
        let private = STANDARD.decode(&remote.private);
        let foreign = ForeignState {
            provider: &provider,
            type_name: &old.address.type_name,
            schema_version: remote.schema_version,
            state_json: remote.attributes.get().as_bytes(),
            private: private.map_err(|_| Stop::invalid_record("the state's private data is not Base64"))?,
            identity: remote.identity.as_ref().map(|(version, value)| (*version, value.get().as_bytes())),
        };
        let instance = translated(target, foreign, notes).await?;
        let stored = Observed { instance, view: Value::Null }.to_record(target, "")?;
        (remote.schema_version, remote.attributes, remote.private) =
            (stored.schema_version, stored.state, stored.private);
        remote.identity = stored.identity.map(|identity| (identity.version, identity.value));
    }
    Ok(new)
}

/// Registries mirror each other, so the host does not count.
pub fn is_same_source(source: &str, binary: &Binary) -> bool {
    source.rsplit('/').zip(binary.source.rsplit('/')).take(2).all(|(a, b)| a.eq_ignore_ascii_case(b))
}

/// That of the type which an object leaves, if the provider still has it.
pub fn old_schema(provider: &Provider, type_name: &str, notes: &Notes) -> Step<Option<Arc<ResourceSchema>>> {
    provider.schemas.resource(type_name).map_err(|error| Stop::unavailable(&error, &notes.secrets))
}

/// Providers compare it with a whole address, and a flat binary has only a name.
fn full_address(source: &str) -> String {
    let lacking = match source.matches('/').count() {
        0 => "registry.terraform.io/hashicorp/",
        1 => "registry.terraform.io/",
        _ => "",
    };
    format!("{lacking}{source}")
}
