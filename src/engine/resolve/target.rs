//! From a provider config to a running provider, the schema of a type and the location that it points at.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde_json::{Value as Json, json};
use tokio::{sync::OnceCell, time::Instant};

use super::provider::{self, Connection, Provider};
use crate::{
    claim::{Claimer, Location, Rules},
    engine::{
        pass::{Notes, Pass},
        record::{Record, RemoteObject},
        stop::{Step, Stop},
    },
    install::Binary,
    manifest::ObjectRef,
    plan::{id::digest, skew},
    plugin::Lease,
    schema::{Block, ResourceSchema, names},
    status::{FOR_PROVIDER, Problem, ProblemReason, Reason},
    value::Value,
};

/// Equal settings may lead to another account once a credentials file has changed.
const ACCOUNT_LIFE: Duration = Duration::from_secs(600);

/// The account of each provider config, which takes a call to the cloud to learn.
#[derive(Default)]
pub struct Accounts(Mutex<HashMap<ObjectRef, Known>>);

struct Known {
    /// A digest of the settings.
    settings: String,
    since: Instant,
    account: Arc<OnceCell<Option<String>>>,
}

impl Accounts {
    fn of(&self, connection: &Connection) -> Arc<OnceCell<Option<String>>> {
        let (mut all, settings) = (self.0.lock(), connection.digest(""));
        let is_fresh = |known: &Known| known.since.elapsed() < ACCOUNT_LIFE;
        if let Some(known) = all.get(&connection.config).filter(|known| known.settings == settings && is_fresh(known)) {
            return known.account.clone();
        }
        all.retain(|_, known| is_fresh(known));
        let account = Arc::new(OnceCell::new());
        all.insert(connection.config.clone(), Known { settings, since: Instant::now(), account: account.clone() });
        account
    }
}

impl Connection {
    /// As far as the settings state it. `None` while that is not known.
    pub fn stated_location(&self, schema: &ResourceSchema) -> Option<Location> {
        Location::of(Rules::of(&schema.type_name), &self.provider.settings.block, &self.settings.view)
    }
}

/// A resource type on a configured, running provider.
#[derive(Clone)]
pub struct Target {
    pub schema: Arc<ResourceSchema>,
    pub connection: Connection,
    pub lease: Lease,
    pub location: Arc<Location>,
}

impl Target {
    /// That of the object's own type and provider config, for a pass that has no use for its spec.
    pub async fn of(pass: &Pass<'_>, record: &mut Record, notes: &mut Notes) -> Step<Self> {
        let config = pass.own_config();
        let provider = provider::find(pass, &config, notes).await?;
        let schema = resource_schema(pass, &provider, record, notes)?;
        let connection = provider::connect(pass, provider, &config, notes).await?;
        Self::new(pass, schema, connection, notes).await
    }

    pub async fn new(
        pass: &Pass<'_>,
        schema: Arc<ResourceSchema>,
        connection: Connection,
        notes: &mut Notes,
    ) -> Step<Self> {
        let lease = provider::main_lease(pass, &connection, notes).await?;
        let mut location = connection.stated_location(&schema).unwrap_or_default();
        let account = pass.engine.accounts.of(&connection);
        let asked = account.get_or_try_init(|| ask_account(&schema, &connection, &lease, notes)).await?;
        location.account = asked.clone().or(location.account);
        Ok(Self { schema, connection, lease, location: Arc::new(location) })
    }

    pub fn block(&self) -> &Block {
        &self.schema.state.block
    }

    pub fn settings(&self) -> &Value {
        &self.connection.settings.view
    }

    pub fn claimer(&self) -> Claimer<'_> {
        Claimer { schema: &self.schema, location: &self.location, settings: self.settings() }
    }

    pub fn location_digest(&self, key: &str) -> String {
        digest(key.as_bytes(), &json!(self.location))
    }

    /// Whether the object may have been last seen in another location. Format 1 has a digest of all the settings.
    pub fn may_have_left(&self, object: &RemoteObject, key: &str) -> bool {
        object.location_digest != self.location_digest(key) && object.location_digest != self.connection.digest(key)
    }

    /// Whether the record's object is known to have been last seen in another location.
    pub fn has_left(&self, record: &Record) -> bool {
        let is_located = |object: &RemoteObject| !object.location_digest.is_empty() && !object.claims.is_format_1;
        record.current().is_some_and(|object| is_located(object) && self.may_have_left(object, record.key()))
    }
}

async fn ask_account(
    of: &ResourceSchema,
    connection: &Connection,
    lease: &Lease,
    notes: &mut Notes,
) -> Step<Option<String>> {
    let way = Rules::of(&of.type_name).account.as_ref();
    let Some(way) = way.filter(|way| connection.settings.view.get(&way.unless).is_blank()) else { return Ok(None) };
    let schema = connection.provider.schemas.data_source(&way.data_source);
    let Some(schema) = schema.map_err(|error| Stop::unavailable(&error, &notes.secrets))? else { return Ok(None) };
    let reply = lease.read_data(&way.data_source, &schema, &schema.block.empty()).await;
    let state = notes.accept(reply, &schema.block, Reason::ReadFailed)?;
    Ok(schema.block.view(&state).get(&way.attribute).to_text())
}

/// The schema of the object's type, if this provider can take on its state. The record notes the type.
pub fn resource_schema(
    pass: &Pass,
    provider: &Provider,
    record: &mut Record,
    notes: &Notes,
) -> Step<Arc<ResourceSchema>> {
    let kind = &pass.id().kind;
    // The record's type holds, even if a later provider gives the kind to another.
    let type_name = if record.is_empty() { provider.schemas.type_of_kind(kind) } else { Some(record.type_name()) };
    let found = type_name.map(|name| provider.schemas.resource(name)).transpose();
    let schema = found.map_err(|error| Stop::unavailable(&error, &notes.secrets))?.flatten();
    for object in record.objects() {
        if let Some(why) = objection(object, &provider.binary, schema.as_deref()) {
            return Err(too_old(object, &provider.binary, &why).discarding());
        }
    }
    let schema = schema.ok_or_else(|| {
        let suggestion = names::nearest(kind, provider.schemas.kinds().iter().map(|known| known.kind.as_str()));
        let complaint = format!("provider {} has no kind {kind}", provider.binary);
        let problem = Problem::at(ProblemReason::UnknownKind, "kind", complaint);
        Stop::problem(Reason::InvalidSpec, problem.did_you_mean(suggestion))
    })?;
    record.set_type(&schema.type_name);
    // A flat binary does not say who publishes it.
    if record.terraform_mut().source.is_empty() && !provider.binary.source.contains('/') {
        record.terraform_mut().source = provider.spec.source.clone().unwrap_or_default();
    }
    Ok(schema)
}

/// What this binary would do to state that a newer one wrote.
pub fn objection(object: &RemoteObject, binary: &Binary, schema: Option<&ResourceSchema>) -> Option<String> {
    let is_newer = is_from_newer(object, binary);
    let Some(schema) = schema else { return is_newer.then(|| "does not have its type".to_owned()) };
    let identities = object.identity.as_ref().zip(schema.identity.as_ref());
    if object.schema_version > schema.state.version
        || identities.is_some_and(|(own, known)| own.version > known.version)
    {
        return Some("has an older schema for it".to_owned());
    }
    let state: Json = serde_json::from_str(is_newer.then(|| object.state.get())?).ok()?;
    let dropped = skew::dropped(&schema.state.block, &Value::from(&state));
    let dropped = Vec::from_iter(dropped.iter().take(5).map(|path| path.under(FOR_PROVIDER)));
    (!dropped.is_empty()).then(|| format!("would drop {}", dropped.join(", ")))
}

pub fn is_from_newer(object: &RemoteObject, binary: &Binary) -> bool {
    let [wrote, running] = [&object.provider_version, &binary.version].map(|text| semver::Version::parse(text).ok());
    running.is_some() && wrote > running
}

pub fn too_old(object: &RemoteObject, binary: &Binary, why: &str) -> Stop {
    let message = format!(
        "The state was written by version {} of the provider, and {binary} {why}. It is left untouched.",
        object.provider_version
    );
    let problem = Problem::error(ProblemReason::ProviderError, "", message)
        .hint(format!("Run version {} or later again.", object.provider_version));
    Stop::problem(Reason::ProviderTooOld, problem)
}
