//! From a stored object to the remote one as it is now, and back into the record.

pub mod claims;

use super::{
    Next,
    pass::{Notes, Pass},
    record::{Record, RemoteObject},
    resolve::target::{Target, is_from_newer, too_old},
    stop::{Step, Stop},
};
use crate::{
    claim::Claims,
    plan::changes::differences,
    plugin::ResourceState,
    schema::{Block, Field},
    status::{Problem, ProblemReason, Reason, Secrets},
    value::{Path, Value, json},
};

/// How long a new object may stay invisible in an eventually consistent cloud.
const VISIBLE_WITHIN_SECONDS: u64 = 300;

/// A remote object as just read.
pub struct Observed {
    pub instance: ResourceState,
    pub view: Value,
}

/// A state as it may be shown: marked by its schema, like `config`, and wherever it echoes a secret.
pub fn marked(block: &Block, state: &Value, config: &Value, secrets: &mut Secrets) -> Value {
    let view = block.view(state).marked_like(config);
    secrets.learn(&view);
    secrets.mark_echoes(view)
}

/// What a provider returned, in the form that is kept: whole, and without write-only values.
pub fn settled(block: &Block, instance: ResourceState) -> ResourceState {
    let state = block.without_write_only(block.fill_absent(instance.state.unknown_as_null()));
    ResourceState { state, identity: instance.identity.unknown_as_null(), ..instance }
}

impl Observed {
    /// As a record holds it. `key` is the record's.
    pub fn to_record(&self, target: &Target, key: &str) -> Step<RemoteObject> {
        let (binary, location) = (&target.connection.provider.binary, target.location_digest(key));
        RemoteObject::new(binary, &target.schema, &self.instance, &self.view, location).map_err(|error| {
            let complaint = format!("the provider returned state that cannot be stored: {error}");
            Stop::problem(Reason::ProviderUnavailable, Problem::error(ProblemReason::ProviderBug, "", complaint))
        })
    }

    pub fn claims(&self, target: &Target) -> Claims {
        target.claimer().of_object(&self.view, &self.instance.identity)
    }
}

/// What a read has found.
pub struct Found {
    pub observed: Observed,
    /// The stored object with that state.
    pub object: RemoteObject,
    /// The state that the read went by.
    before: Value,
}

/// Reads the current object, if the record has one. `config` is a view, or null for a pass with no use for the spec.
pub async fn refresh(
    pass: &Pass<'_>,
    target: &Target,
    config: &Value,
    record: &mut Record,
    notes: &mut Notes,
) -> Step<Option<Observed>> {
    let Some(stored) = record.current() else { return Ok(None) };
    let Some(Found { observed, object, before }) = read(pass, target, stored, config, record.key(), notes).await?
    else {
        record.refreshed(RemoteObject { missing: true, ..stored.clone() }, Vec::new);
        return Ok(None);
    };
    record.refreshed(object, || {
        if before == observed.instance.state {
            return Vec::new();
        }
        differences(&target.block().view(&before), &observed.view).iter().map(|it| it.path.before_index()).collect()
    });
    Ok(Some(observed))
}

/// `None` if the object is gone, which an error never means. `key` is that of the record that will hold it.
pub async fn read(
    pass: &Pass<'_>,
    target: &Target,
    stored: &RemoteObject,
    config: &Value,
    key: &str,
    notes: &mut Notes,
) -> Step<Option<Found>> {
    if config.is_null() {
        // With no spec to go by, what was shown so far is still no secret.
        notes.secrets.learn_config(&stored.view());
    }
    let (block, mut before) = (target.block(), load(target, stored, notes).await?);
    let attempted = stored.failed_update.as_ref().and_then(|failed| {
        Some((&failed.fields, json::decode(failed.state.get().as_bytes(), &target.schema.state.ty).ok()?))
    });
    let mut alternative = None;
    if let Some((fields, attempted)) = &attempted {
        let [assumed, other] = with_attempted(target, &before.state, fields, attempted, config);
        (before.state, alternative) = (assumed, json::encode(&other, &target.schema.state.ty).ok());
    }
    let mut reply = notes.accept(target.lease.read(&target.schema, &before).await, block, Reason::ReadFailed);
    // The failed update may have changed what the object is found by.
    if let Some((fields, attempted)) = attempted
        && !reply.as_ref().is_ok_and(|found| !found.state.is_null())
    {
        // The first read may have failed by chance, and a read repeats the fields that the cloud never returns.
        // So only those that can find an object take the attempted values.
        let is_taken = |field: &Field| !fields.contains(&field.name) || can_find(target, field);
        before.state = block.object(|it| if is_taken(it) { &attempted } else { &before.state }.get(&it.name).clone());
        reply = notes.accept(target.lease.read(&target.schema, &before).await, block, Reason::ReadFailed);
    }
    let instance = reply?;
    if instance.state.is_null() {
        return check_visibility(stored, pass.now()).map(|()| None);
    }
    let instance = settled(block, instance);
    let view = marked(block, &instance.state, config, &mut notes.secrets).marked_like(&stored.view());
    let observed = Observed { instance, view };
    let mut object = stored.updated(observed.to_record(target, key)?);
    if let (Some(failed), Some(alternative)) = (&mut object.failed_update, alternative) {
        failed.state = alternative;
    }
    Ok(Some(Found { object, observed, before: before.state }))
}

/// Stops while an object that reads as gone may only be too new to be seen.
fn check_visibility(stored: &RemoteObject, now: i64) -> Step<()> {
    if stored.unseen_since.is_none_or(|since| now.abs_diff(since) >= VISIBLE_WITHIN_SECONDS) {
        return Ok(());
    }
    let message = format!(
        "The object was created, but no read has found it yet. It counts as gone {} minutes after its creation.",
        VISIBLE_WITHIN_SECONDS / 60
    );
    Err(Stop::new(Reason::NotYetVisible, message).then(Next::Retry))
}

/// A field that a failed update may have changed takes the attempted value where the spec has gone back to the earlier
/// one. If no read returns that field, the plan then sends it again. A name stays, or the read might find another object.
///
/// Also returns `attempted` with the values that gave way, which stay possible until an update succeeds.
fn with_attempted(target: &Target, state: &Value, fields: &[String], attempted: &Value, config: &Value) -> [Value; 2] {
    let block = target.block();
    let view = block.view(state);
    let is_swapped = |field: &Field| {
        let is_reverted = !config.is_null() && config.get(&field.key).reveal() == view.get(&field.key).reveal();
        fields.contains(&field.name) && is_reverted && !is_name(target, field)
    };
    [(state, attempted), (attempted, state)]
        .map(|(own, other)| block.object(|it| if is_swapped(it) { other } else { own }.get(&it.name).clone()))
}

/// Whether a read may go by this field to find its object.
pub fn can_find(target: &Target, field: &Field) -> bool {
    is_name(target, field) || (field.required && !field.sensitive)
}

fn is_name(target: &Target, field: &Field) -> bool {
    let path = Path::default().child(&field.key);
    field.name == "name" || target.claimer().name_fields().iter().any(|name| name.starts_with(&path))
}

/// Stored state in the running provider's schema.
async fn load(target: &Target, stored: &RemoteObject, notes: &mut Notes) -> Step<ResourceState> {
    let (schema, binary, text) = (&*target.schema, &target.connection.provider.binary, stored.state.get().as_bytes());
    // The provider that wrote it has nothing to upgrade, and its upgrade would round large numbers.
    let same_provider = stored.provider_version == binary.version && stored.schema_version == schema.state.version;
    let state = match same_provider.then(|| json::decode(text, &schema.state.ty)) {
        Some(Ok(state)) => state,
        _ => match notes.accept(
            target.lease.upgrade_state(schema, stored.schema_version, text).await,
            target.block(),
            Reason::ReadFailed,
        ) {
            Err(stop) if stop.reason == Reason::ReadFailed && is_from_newer(stored, binary) => {
                return Err(too_old(stored, binary, "cannot read it"));
            }
            upgraded => upgraded?,
        },
    };
    let identity = match (&stored.identity, &schema.identity) {
        (Some(stored), Some(known)) if stored.version < known.version => notes.accept(
            target.lease.upgrade_identity(schema, stored.version, stored.value.get().as_bytes()).await,
            target.block(),
            Reason::ReadFailed,
        )?,
        (Some(stored), Some(known)) => json::decode(stored.value.get().as_bytes(), &known.ty).unwrap_or_default(),
        _ => Value::Null,
    };
    // Null state would read as an object that is gone.
    let (Some(private), false) = (stored.private(), state.is_null()) else {
        return Err(Stop::invalid_record("the record's state cannot be loaded"));
    };
    Ok(settled(target.block(), ResourceState { state, private, identity }))
}
