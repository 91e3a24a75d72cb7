//! Converts values, paths and diagnostics between the wire and our own types.

use super::proto::tfplugin as wire;
use crate::{
    plugin::{Diagnostic, PluginError, Reply},
    schema::{ResourceSchema, Schema},
    status::Message,
    value::{CodecError, Path, Step, Type, Value, json, msgpack},
};

pub const CAPABILITIES: Option<wire::ClientCapabilities> =
    Some(wire::ClientCapabilities { write_only_attributes_allowed: true });

/// Null is encoded too: some providers crash on a field that is left out.
pub fn encode(value: &Value, schema: &Schema) -> Result<wire::Encoded, PluginError> {
    encode_as(value, &schema.ty)
}

pub fn encode_as(value: &Value, ty: &Type) -> Result<wire::Encoded, PluginError> {
    let msgpack = msgpack::encode(value, ty).map_err(|error| {
        PluginError::Unavailable(Message::quoting("a value does not fit the provider's schema: ", error))
    })?;
    Ok(wire::Encoded { msgpack, json: Vec::new() })
}

pub fn null() -> wire::Encoded {
    wire::Encoded { msgpack: vec![rmp::Marker::Null.to_u8()], json: Vec::new() }
}

pub fn encode_identity(identity: &Value, schema: &ResourceSchema) -> Result<Option<wire::Identity>, PluginError> {
    let schema = if identity.is_null() { None } else { schema.identity.as_ref() };
    schema.map(|schema| Ok(wire::Identity { value: Some(encode(identity, schema)?) })).transpose()
}

pub fn decode(encoded: Option<wire::Encoded>, schema: &Schema) -> Result<Value, CodecError> {
    decode_as(encoded, &schema.ty)
}

pub fn decode_as(encoded: Option<wire::Encoded>, ty: &Type) -> Result<Value, CodecError> {
    let encoded = encoded.unwrap_or_default();
    if encoded.msgpack.is_empty() && !encoded.json.is_empty() {
        json::decode(&encoded.json, ty)
    } else {
        msgpack::decode(&encoded.msgpack, ty)
    }
}

pub fn decode_identity(identity: Option<wire::Identity>, schema: &ResourceSchema) -> Result<Value, CodecError> {
    schema.identity.as_ref().map_or(Ok(Value::Null), |schema| decode(identity.and_then(|it| it.value), schema))
}

/// Ends before a step that cannot be expressed, such as an element of a set.
pub fn path(path: wire::Path) -> Path {
    use wire::path::step::Selector;
    let steps = path.steps.into_iter().map_while(|step| match step.selector? {
        Selector::Name(name) => Some(Step::Name(name)),
        Selector::Key(key) => Some(Step::Key(json::valid_text(&key).into_owned())),
        Selector::Index(index) => usize::try_from(index).ok().map(Step::Index),
    });
    Path(steps.collect())
}

pub fn reply<T>(value: T, diagnostics: Vec<wire::Diagnostic>) -> Reply<T> {
    Reply { value, diagnostics: diagnostics.into_iter().map(diagnostic).collect() }
}

fn diagnostic(diagnostic: wire::Diagnostic) -> Diagnostic {
    Diagnostic {
        // A severity that we do not know must not pass for success.
        is_error: diagnostic.severity() != wire::diagnostic::Severity::Warning,
        summary: json::valid_text(&diagnostic.summary).into_owned(),
        detail: json::valid_text(&diagnostic.detail).into_owned(),
        path: diagnostic.path.map(path).unwrap_or_default(),
    }
}
