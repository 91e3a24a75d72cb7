//! From a stored object to the remote one as it is now, and back into the record.

pub mod claims;

use serde_json::{Value as Json, json};

use super::{
    Next,
    pass::{Pass, Target, invalid_record},
    record::object::RemoteObject,
    resolve::provider::Provider,
    stop::{Step, Stop},
};
use crate::{
    install::Binary,
    plan::{changes::differences, id::digest, skew},
    plugin::ResourceState,
    schema::{Block, ResourceSchema},
    status::{FOR_PROVIDER, Problem, ProblemReason, Reason, Secrets},
    value::{Path, Value, json},
};

const MAX_REMOTE_CHANGES: usize = 200;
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

impl Target {
    pub fn store(&self, observed: &Observed, key: &str) -> Step<RemoteObject> {
        let stored = RemoteObject::new(
            &self.connection.provider.binary,
            &self.schema,
            &observed.instance,
            &observed.view,
            self.location_digest(key),
        );
        let bug = |error| {
            Problem::error(
                ProblemReason::ProviderBug,
                "",
                format!("the provider returned state that cannot be stored: {error}"),
            )
        };
        stored.map_err(|error| Stop::problem(Reason::ProviderUnavailable, bug(error)))
    }

    pub fn location_digest(&self, key: &str) -> String {
        digest(key.as_bytes(), &json!(self.location))
    }
}

/// A field that a failed update may have changed takes the attempted value where the spec has gone back to the earlier
/// one. If no read returns that field, the plan then sends it again. A name stays, or the read might find another object.
fn with_attempted(target: &Target, state: Value, fields: &[String], attempted: &Value, config: &Value) -> Value {
    let (block, names) = (target.block(), target.claimer().name_fields());
    let view = block.view(&state);
    block.object(|field| {
        let is_name =
            field.name == "name" || names.iter().any(|name| name.starts_with(&Path::default().child(&field.key)));
        let is_reverted = !config.is_null() && config.get(&field.key).reveal() == view.get(&field.key).reveal();
        if fields.contains(&field.name) && is_reverted && !is_name { attempted } else { &state }
            .get(&field.name)
            .clone()
    })
}

fn is_from_newer(stored: &RemoteObject, binary: &Binary) -> bool {
    matches!((semver::Version::parse(&stored.provider_version), semver::Version::parse(&binary.version)), (Ok(wrote), Ok(running)) if wrote > running)
}

fn too_old(stored: &RemoteObject, binary: &Binary, why: &str) -> Stop {
    let message = format!(
        "The state was written by version {} of the provider, and {binary} {why}. It is left untouched.",
        stored.provider_version
    );
    let problem = Problem::error(ProblemReason::ProviderError, "", message)
        .hint(format!("Run version {} or later again.", stored.provider_version));
    Stop::problem(Reason::ProviderTooOld, problem)
}

impl Pass<'_> {
    pub fn refuse_older_provider(&mut self, provider: &Provider, schema: Option<&ResourceSchema>) -> Step<()> {
        let objection = |stored: &RemoteObject| {
            let newer = is_from_newer(stored, &provider.binary);
            let Some(schema) = schema else { return newer.then(|| "does not have its type".to_owned()) };
            let identities = stored.identity.as_ref().zip(schema.identity.as_ref());
            if stored.schema_version > schema.state.version
                || identities.is_some_and(|(stored, known)| stored.version > known.version)
            {
                return Some("has an older schema for it".to_owned());
            }
            let state: Json = serde_json::from_str(newer.then(|| stored.state.get())?).ok()?;
            let dropped: Vec<String> = skew::dropped(&schema.state.block, &Value::from(&state))
                .iter()
                .take(5)
                .map(|path| path.under(FOR_PROVIDER))
                .collect();
            (!dropped.is_empty()).then(|| format!("would drop {}", dropped.join(", ")))
        };
        let mut all = self.record.current.iter().chain(&self.record.deposed);
        let Some(stop) = all.find_map(|stored| Some(too_old(stored, &provider.binary, &objection(stored)?))) else {
            return Ok(());
        };
        self.may_write = false;
        Err(stop)
    }

    /// Stored state in the running provider's schema.
    async fn load(&mut self, target: &Target, stored: &RemoteObject) -> Step<ResourceState> {
        let (schema, binary, text) =
            (&*target.schema, &target.connection.provider.binary, stored.state.get().as_bytes());
        // The provider that wrote it has nothing to upgrade, and its upgrade would round large numbers.
        let same_provider = stored.provider_version == binary.version && stored.schema_version == schema.state.version;
        let state = match same_provider.then(|| json::decode(text, &schema.state.ty)) {
            Some(Ok(state)) => state,
            _ => match self.accept(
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
            (Some(stored), Some(known)) if stored.version < known.version => self.accept(
                target.lease.upgrade_identity(schema, stored.version, stored.value.get().as_bytes()).await,
                target.block(),
                Reason::ReadFailed,
            )?,
            (Some(stored), Some(known)) => json::decode(stored.value.get().as_bytes(), &known.ty).unwrap_or_default(),
            _ => Value::Null,
        };
        // Null state would read as an object that is gone.
        let private = stored
            .private()
            .filter(|_| !state.is_null())
            .ok_or_else(|| invalid_record("the record's state cannot be loaded"))?;
        Ok(settled(target.block(), ResourceState { state, private, identity }))
    }

    /// Reads a stored object and updates it. `None` if it is gone, which an error never means.
    /// Also returns the state as it was stored.
    pub async fn read(
        &mut self,
        target: &Target,
        stored: &mut RemoteObject,
        config: &Value,
    ) -> Step<Option<(Observed, Value)>> {
        if config.is_null() {
            // With no spec to go by, what was shown so far is still no secret.
            self.secrets.learn_config(&stored.view());
        }
        let mut before = self.load(target, stored).await?;
        let attempted = stored.failed_update.as_ref().and_then(|failed| {
            Some((&failed.fields, json::decode(failed.state.get().as_bytes(), &target.schema.state.ty).ok()?))
        });
        if let Some((fields, attempted)) = &attempted {
            before.state = with_attempted(target, before.state, fields, attempted, config);
        }
        let mut reply = self.read_instance(target, &before).await;
        // The failed update may have changed what the object is found by.
        if let Some((_, state)) = attempted
            && !reply.as_ref().is_ok_and(|found| !found.state.is_null())
        {
            before.state = state;
            reply = self.read_instance(target, &before).await;
        }
        let (before, instance) = (before.state, reply?);
        if instance.state.is_null() {
            let now = jiff::Timestamp::now().as_second();
            if stored.unseen_since.is_some_and(|since| now.abs_diff(since) < VISIBLE_WITHIN_SECONDS) {
                let message = format!(
                    "The object was created, but no read has found it yet. It counts as gone {} minutes after its creation.",
                    VISIBLE_WITHIN_SECONDS / 60
                );
                return Err(Stop::new(Reason::NotYetVisible, message).then(Next::Retry));
            }
            stored.missing = true;
            return Ok(None);
        }
        let instance = settled(target.block(), instance);
        let view = marked(target.block(), &instance.state, config, &mut self.secrets).marked_like(&stored.view());
        let observed = Observed { instance, view };
        *stored = stored.updated(target.store(&observed, &self.record.key)?);
        Ok(Some((observed, before)))
    }

    async fn read_instance(&mut self, target: &Target, before: &ResourceState) -> Step<ResourceState> {
        self.accept(target.lease.read(&target.schema, before).await, target.block(), Reason::ReadFailed)
    }

    /// Reads the current object, if the record has one.
    pub async fn refresh(&mut self, target: &Target, config: &Value) -> Step<Option<Observed>> {
        let Some(mut stored) = self.record.current.clone() else { return Ok(None) };
        let was_missing = stored.missing;
        let found = self.read(target, &mut stored, config).await?;
        self.record.current = Some(stored);
        let Some((observed, before)) = found else { return Ok(None) };
        // Nothing had its name before the create whose result was lost, so this is what that made.
        if was_missing {
            self.record.intent = None;
        }
        // The first read after an apply only tidies what the apply returned.
        if before != observed.instance.state && self.record.unsettled.is_none() {
            for path in differences(&target.block().view(&before), &observed.view)
                .iter()
                .map(|change| change.path.before_index())
            {
                if !self.record.remote_changes.contains(&path) && self.record.remote_changes.len() < MAX_REMOTE_CHANGES
                {
                    self.record.remote_changes.push(path);
                }
            }
        }
        Ok(Some(observed))
    }

    /// Whether a stored object may have been last seen in another location.
    pub fn config_changed(&self, target: &Target, stored: &RemoteObject) -> bool {
        let key = &self.record.key;
        stored.location_digest != target.location_digest(key) && stored.location_digest != target.connection.digest(key)
    }

    /// Whether the current object is known to have been last seen in another location.
    pub fn has_moved(&self, target: &Target) -> bool {
        let is_located = |stored: &&RemoteObject| !stored.location_digest.is_empty() && !stored.claims.is_format_1;
        self.record.current.as_ref().filter(is_located).is_some_and(|stored| self.config_changed(target, stored))
    }
}
