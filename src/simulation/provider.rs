//! The provider `sim`, which drives the cloud in memory.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, SystemTime},
};

use prost::Message;
use tokio::time::Instant;

use super::{
    cloud::{Fields, Kind, Refusal},
    faults::{Call, Effect, Fault, Process},
    judge,
    world::World,
};
use crate::{
    import_id::Table,
    install::Binary,
    plugin::{
        Applied, Borrower, Diagnostic, Environment, Lease, Planned, PluginError, Providers, Reply, ResourceState,
        Schemas, Setup,
        protocol::{
            cache::Archive,
            handshake::Protocol,
            proto::{tfplugin as wire, tfplugin6 as v6},
        },
        provider::{Outcome, Provider},
    },
    schema::{ResourceSchema, Schema},
    status::Problem,
    value::{Path, Value},
};

const STRING: &[u8] = br#""string""#;
const MAX_INVISIBLE_MILLISECONDS: u64 = 15_000;

thread_local! {
    static FOUND: (Arc<Binary>, Arc<Schemas>) = describe();
}

fn describe() -> (Arc<Binary>, Arc<Schemas>) {
    let (name, source, version) = ("sim".into(), "sim".into(), "1.0.0".into());
    let binary =
        Arc::new(Binary { name, source, version, path: "sim".into(), size: 0, modified: SystemTime::UNIX_EPOCH });
    let attribute = |name: &str| {
        let (computed, sensitive) = (["id", "arn"].contains(&name), name == "password");
        v6::Attribute {
            name: name.into(),
            r#type: STRING.into(),
            optional: !computed,
            computed,
            sensitive,
            ..Default::default()
        }
    };
    let attributes = Fields::NAMES.into_iter().chain(["id", "arn"]).map(attribute).collect();
    let schema = v6::Schema { version: 0, block: Some(v6::Block { attributes, ..Default::default() }) }.encode_to_vec();
    let identity = |kind: Kind| {
        let part = |name: &str| wire::identity_schema::Attribute {
            name: name.into(),
            r#type: STRING.into(),
            required_for_import: true,
            description: String::new(),
        };
        let identity_attributes = identity_parts(kind).map(part).collect();
        (kind.type_name(), wire::IdentitySchema { version: 0, identity_attributes }.encode_to_vec())
    };
    let schemas = wire::SchemasReply {
        resource_schemas: Kind::ALL.map(|kind| (kind.type_name(), schema.clone())).into(),
        ..Default::default()
    };
    let identity_schemas = Kind::ALL.into_iter().filter(|kind| kind.is_named()).map(identity).collect();
    let identities = wire::IdentitySchemasReply { identity_schemas, diagnostics: Vec::new() };
    let archive = Archive::create(None, &binary, Protocol::V6, schemas, identities);
    (binary.clone(), Arc::new(Schemas::new(binary, archive)))
}

fn identity_parts(kind: Kind) -> impl Iterator<Item = &'static str> {
    std::iter::once("name").chain(kind.parent().map(|_| "parent"))
}

fn kind_of(schema: &ResourceSchema) -> Kind {
    Kind::ALL.into_iter().find(|kind| kind.type_name() == schema.type_name).unwrap()
}

fn text(state: &Value, name: &str) -> String {
    state.get(name).as_str().unwrap_or_default().to_owned()
}

fn fields_of(state: &Value) -> Fields {
    Fields::from_fn(|name| text(state, name))
}

fn instance(kind: Kind, id: &str, fields: &Fields) -> ResourceState {
    let arn = format!("arn:{id}");
    let entry = |(name, text): (&str, &str)| (name.to_owned(), if text.is_empty() { Value::Null } else { text.into() });
    let state = Value::Object(fields.entries().chain([("id", id), ("arn", &arn)]).map(entry).collect());
    let parts = BTreeMap::from_iter(identity_parts(kind).map(|part| (part.to_owned(), state.get(part).clone())));
    let identity = if kind.is_named() { Value::Object(parts) } else { Value::Null };
    ResourceState { state, identity, private: Vec::new() }
}

fn ok<T>(value: T) -> Outcome<T> {
    Ok(Reply { value, diagnostics: Vec::new() })
}

fn failed<T>(value: T, why: &str) -> Outcome<T> {
    Ok(Reply { value, diagnostics: vec![Diagnostic::error(why, "")] })
}

fn lost() -> PluginError {
    PluginError::Lost("the provider did not answer".to_owned().into())
}

/// The providers of one process, and each of their leases.
#[derive(Clone)]
pub struct Simulated(pub Process);

impl Simulated {
    async fn look_up<T: Default>(&self, work: impl FnOnce(&mut World) -> T) -> Outcome<T> {
        match self.0.call(Effect::Read, "a read of the cloud", work).await {
            Call::Done(value) => ok(value),
            Call::NotDone(Fault::Error) | Call::DoneBut(_, Fault::Error) => failed(T::default(), "the cloud is busy"),
            _ => Err(lost()),
        }
    }
}

fn change_and_note(world: &mut World, kind: Kind, prior: &Value, planned: &Value) -> Result<ResourceState, Refusal> {
    let result = change(world, kind, prior, planned);
    match result {
        Ok(_) => world.refused.clear(),
        Err(refusal) => {
            world.say(format!("cloud: refused, because {refusal}"));
            world.refused.insert(text(if planned.is_null() { prior } else { planned }, "label"));
        }
    }
    result
}

/// Returns the object as it then is.
fn change(world: &mut World, kind: Kind, prior: &Value, planned: &Value) -> Result<ResourceState, Refusal> {
    let (id, fields) = (text(prior, "id"), fields_of(planned));
    world.counts.changes += 1;
    if planned.is_null() {
        world.say(format!("cloud: delete {id}"));
        judge::before_delete(world, &id);
        return world.cloud.delete(&id).map(|()| ResourceState::default());
    }
    let shown = Vec::from_iter(
        fields.entries().filter(|(_, text)| !text.is_empty()).map(|(name, text)| format!("{name}={text}")),
    );
    if prior.is_null() {
        world.say(format!("cloud: create {kind:?} {}", shown.join(" ")));
        judge::before_create(world, kind, &fields);
        let lag = if fastrand::u8(..5) == 0 { fastrand::u64(..MAX_INVISIBLE_MILLISECONDS) } else { 0 };
        let id = world.cloud.create(kind, fields.clone(), Instant::now() + Duration::from_millis(lag))?;
        return Ok(instance(kind, &id, &fields));
    }
    world.say(format!("cloud: update {id} {}", shown.join(" ")));
    judge::before_update(world, &id, &fields);
    world.cloud.update(&id, &fields_of(prior), fields.clone()).map(|()| instance(kind, &id, &fields))
}

#[tonic::async_trait]
impl Providers for Simulated {
    async fn find(&self, _: &str, _: Option<&str>, _: &Environment) -> Result<(Arc<Binary>, Arc<Schemas>), Problem> {
        Ok(FOUND.with(Clone::clone))
    }

    async fn lease(&self, _: &Arc<Binary>, _: Setup, _: &Borrower) -> Result<Lease, PluginError> {
        Ok(Arc::new(self.clone()))
    }

    fn installed(&self) -> Vec<Arc<Binary>> {
        vec![FOUND.with(|(binary, _)| binary.clone())]
    }

    fn import_formats(&self) -> Result<Table, Problem> {
        Ok(Table::default())
    }

    async fn interrupt(&self) {}

    async fn shutdown(&self) {}
}

#[tonic::async_trait]
impl Provider for Simulated {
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
        ok(())
    }

    async fn validate_resource(&self, _: &ResourceSchema, _: &Value) -> Outcome<()> {
        ok(())
    }

    async fn upgrade_state(&self, _: &ResourceSchema, _: i64, _: &[u8]) -> Outcome<Value> {
        unreachable!("the provider has one version")
    }

    async fn upgrade_identity(&self, _: &ResourceSchema, _: i64, _: &[u8]) -> Outcome<Value> {
        unreachable!("the provider has one version")
    }

    async fn read(&self, _: &ResourceSchema, current: &ResourceState) -> Outcome<ResourceState> {
        let (id, password) = (text(&current.state, "id"), text(&current.state, "password"));
        let read = |world: &mut World| {
            let object = world.cloud.read(&id)?;
            Some(instance(object.kind, &id, &Fields { password, ..object.fields.clone() }))
        };
        self.look_up(|world| read(world).unwrap_or_default()).await
    }

    async fn plan(&self, _: &ResourceSchema, prior: &ResourceState, proposed: &Value, _: &Value) -> Outcome<Planned> {
        let mut state = proposed.clone();
        if let (true, Some(entries)) = (prior.state.is_null(), state.entries_mut()) {
            entries.extend(["id", "arn"].map(|name| (name.to_owned(), Value::Unknown)));
        }
        let requires_replace = Fields::IMMUTABLE.map(|name| Path::default().child(name)).into();
        ok(Planned { instance: ResourceState { state, ..prior.clone() }, requires_replace, legacy: false })
    }

    async fn apply(
        &self,
        schema: &ResourceSchema,
        prior: &Value,
        planned: &ResourceState,
        _: &Value,
    ) -> Outcome<Applied> {
        let (kind, applied) = (kind_of(schema), |instance| Applied { instance, legacy: false });
        // As the plugin SDK does, a failed update returns the planned values.
        let after_failure = if prior.is_null() { ResourceState::default() } else { planned.clone() };
        let what = format!("a change to a {kind:?}");
        match self.0.call(Effect::Change, &what, |world| change_and_note(world, kind, prior, &planned.state)).await {
            Call::Done(Ok(instance)) => ok(applied(instance)),
            Call::DoneBut(Ok(instance), Fault::Error) => failed(applied(instance), "a later step failed"),
            Call::Done(Err(refusal)) | Call::DoneBut(Err(refusal), Fault::Error) => {
                failed(applied(after_failure), refusal)
            }
            Call::NotDone(Fault::Error) => failed(applied(after_failure), "the cloud is busy"),
            _ => Err(lost()),
        }
    }

    async fn import(&self, _: &ResourceSchema, id: &str, _: &Value) -> Outcome<Vec<ResourceState>> {
        let read = |world: &mut World| {
            let object = world.cloud.read(id)?;
            Some(instance(object.kind, id, &Fields { password: String::new(), ..object.fields.clone() }))
        };
        self.look_up(|world| Vec::from_iter(read(world))).await
    }

    async fn validate_data(&self, _: &str, _: &Schema, _: &Value) -> Outcome<()> {
        unreachable!("the provider has no data source")
    }

    async fn read_data(&self, _: &str, _: &Schema, _: &Value) -> Outcome<Value> {
        unreachable!("the provider has no data source")
    }
}
