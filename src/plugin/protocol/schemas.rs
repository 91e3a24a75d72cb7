//! The schemas of one provider binary, each decoded when it is first asked for.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use parking_lot::Mutex;

use super::{
    cache::{Archive, Span},
    handshake::Protocol,
    schema::{self, SchemaError},
};
use crate::{
    install::Binary,
    plugin::PluginError,
    schema::{
        Block, Field, ResourceSchema, Schema, Signature,
        names::{self, KindName},
    },
};

/// A schema that cannot be decoded fails only the look-ups of its own type.
pub struct Schemas {
    binary: Arc<Binary>,
    archive: Archive,
    kinds: Vec<KindName>,
    provider: OnceLock<Result<Arc<Schema>, PluginError>>,
    provider_meta: OnceLock<Result<Option<Arc<Schema>>, PluginError>>,
    resources: Memo<ResourceSchema>,
    data_sources: Memo<Schema>,
    ephemeral_resources: Memo<Schema>,
    functions: Memo<Signature>,
}

type Memo<T> = Mutex<HashMap<String, Arc<T>>>;

impl Schemas {
    pub fn new(binary: Arc<Binary>, archive: Archive) -> Self {
        let kinds = names::kinds(archive.index.resources.keys().map(String::as_str));
        Self {
            binary,
            archive,
            kinds,
            provider: OnceLock::new(),
            provider_meta: OnceLock::new(),
            resources: Memo::default(),
            data_sources: Memo::default(),
            ephemeral_resources: Memo::default(),
            functions: Memo::default(),
        }
    }

    /// Every resource type, sorted by type name.
    pub fn kinds(&self) -> &[KindName] {
        &self.kinds
    }

    pub fn type_of_kind(&self, kind: &str) -> Option<&str> {
        self.kinds.iter().find(|name| name.kind == kind).map(|name| name.type_name.as_str())
    }

    /// Sorted.
    pub fn data_source_names(&self) -> impl Iterator<Item = &str> {
        self.archive.index.data_sources.keys().map(String::as_str)
    }

    /// Sorted.
    pub fn ephemeral_names(&self) -> impl Iterator<Item = &str> {
        self.archive.index.ephemeral_resources.keys().map(String::as_str)
    }

    /// Sorted.
    pub fn function_names(&self) -> impl Iterator<Item = &str> {
        self.archive.index.functions.keys().map(String::as_str)
    }

    /// The schema of the provider's own settings.
    pub fn provider(&self) -> Result<Arc<Schema>, PluginError> {
        let read = || self.read_declared_settings().map(without_required_attributes);
        self.provider.get_or_init(|| read().map(Arc::new)).clone()
    }

    /// With the settings that the provider calls required, which a user's environment may still supply.
    pub fn read_declared_settings(&self) -> Result<Schema, PluginError> {
        self.schema("its settings", self.archive.index.provider)
    }

    pub fn resource(&self, type_name: &str) -> Result<Option<Arc<ResourceSchema>>, PluginError> {
        memoised(&self.resources, type_name, || self.read_resource(type_name))
    }

    pub fn data_source(&self, type_name: &str) -> Result<Option<Arc<Schema>>, PluginError> {
        memoised(&self.data_sources, type_name, || self.read_data_source(type_name))
    }

    pub fn ephemeral(&self, type_name: &str) -> Result<Option<Arc<Schema>>, PluginError> {
        let span = self.archive.index.ephemeral_resources.get(type_name);
        memoised(&self.ephemeral_resources, type_name, || span.map(|&span| self.schema(type_name, span)).transpose())
    }

    /// The arguments by which the objects of a resource type are listed, if they can be.
    pub fn list(&self, type_name: &str) -> Result<Option<Schema>, PluginError> {
        self.archive.index.lists.get(type_name).map(|&span| self.schema(type_name, span)).transpose()
    }

    pub fn function(&self, name: &str) -> Result<Option<Arc<Signature>>, PluginError> {
        let span = self.archive.index.functions.get(name);
        memoised(&self.functions, name, || span.map(|&span| self.decode(name, span, schema::signature)).transpose())
    }

    /// Keeps nothing in memory, which suits a sweep over all types.
    pub fn read_resource(&self, type_name: &str) -> Result<Option<ResourceSchema>, PluginError> {
        let Some(&state) = self.archive.index.resources.get(type_name) else { return Ok(None) };
        let (state, identity) = (self.schema(type_name, state)?, self.read_identity(type_name)?);
        Ok(Some(ResourceSchema { type_name: type_name.to_owned(), state, identity }))
    }

    pub fn read_identity(&self, type_name: &str) -> Result<Option<Schema>, PluginError> {
        let span = self.archive.index.identities.get(type_name);
        span.map(|&span| self.decode(type_name, span, schema::identity)).transpose()
    }

    /// Keeps nothing in memory, which suits a sweep over all types.
    pub fn read_data_source(&self, type_name: &str) -> Result<Option<Schema>, PluginError> {
        self.archive.index.data_sources.get(type_name).map(|&span| self.schema(type_name, span)).transpose()
    }

    /// The major version of the plugin protocol.
    pub fn protocol(&self) -> u8 {
        match self.archive.index.protocol {
            Protocol::V5 => 5,
            Protocol::V6 => 6,
        }
    }

    pub fn plans_destroy(&self) -> bool {
        self.archive.index.plans_destroy
    }

    /// Whether each process must be asked for its schemas before it works.
    pub fn needs_schema_call(&self) -> bool {
        !self.archive.index.schema_call_optional
    }

    pub fn has_provider_meta(&self) -> bool {
        self.archive.index.provider_meta.is_some()
    }

    /// The schema of what a module may say of itself in `provider_meta`.
    pub fn provider_meta(&self) -> Result<Option<Arc<Schema>>, PluginError> {
        let read = |span| self.schema("provider_meta", span).map(Arc::new);
        self.provider_meta.get_or_init(|| self.archive.index.provider_meta.map(read).transpose()).clone()
    }

    fn schema(&self, of: &str, span: Span) -> Result<Schema, PluginError> {
        self.decode(of, span, |encoded| schema::schema(self.archive.index.protocol, encoded))
    }

    fn decode<T>(
        &self,
        of: &str,
        span: Span,
        decode: impl FnOnce(&[u8]) -> Result<T, SchemaError>,
    ) -> Result<T, PluginError> {
        let binary = &self.binary;
        let encoded = self.archive.read(span).map_err(|error| {
            PluginError::Unavailable(format!("cannot read the cached schemas of provider {binary}: {error}").into())
        })?;
        decode(&encoded).map_err(|error| {
            PluginError::BadReply(format!("provider {binary} has a broken schema for {of}: {error}").into())
        })
    }
}

/// The plugin SDK calls a setting required whenever the variable that holds its default is unset, so
/// a cached schema cannot tell. The provider's own validation reports what is really missing.
fn without_required_attributes(settings: Schema) -> Schema {
    let relaxed = settings.block.fields().iter().cloned().map(|field| {
        if field.required && !field.is_block() { Field { required: false, optional: true, ..field } } else { field }
    });
    let mut block = Block::new(relaxed.collect());
    block.description = settings.block.description;
    Schema::new(settings.version, block)
}

/// Decodes outside the lock, so that a huge schema holds up no other.
fn memoised<T>(
    memo: &Memo<T>,
    name: &str,
    read: impl FnOnce() -> Result<Option<T>, PluginError>,
) -> Result<Option<Arc<T>>, PluginError> {
    if let Some(known) = memo.lock().get(name) {
        return Ok(Some(known.clone()));
    }
    Ok(read()?.map(|schema| memo.lock().entry(name.to_owned()).or_insert(Arc::new(schema)).clone()))
}
