//! The built-in provider's schemas, in the form in which a binary would send them.

use std::{
    sync::{Arc, LazyLock},
    time::UNIX_EPOCH,
};

use prost::Message;

use super::{NAME, SOURCE, tfvars};
use crate::{
    install::Binary,
    plugin::{
        Schemas,
        protocol::{
            cache::Archive,
            handshake::Protocol,
            proto::{tfplugin as wire, tfplugin6 as v6},
        },
    },
    value::Type,
};

/// Records carry it, so it rises only if the state of a type changes.
const VERSION: &str = "1.0.0";

#[derive(Clone, Copy, PartialEq)]
enum Use {
    Required,
    Optional,
    Computed,
}

const DATA: [(&str, Type, Use, &str); 4] = [
    ("id", Type::String, Use::Computed, "Random, and new with each replacement."),
    ("input", Type::Dynamic, Use::Optional, "Any value to keep."),
    ("output", Type::Dynamic, Use::Computed, "The input as it was last applied."),
    ("triggers_replace", Type::Dynamic, Use::Optional, "Any value. A change to it replaces the object."),
];

const REMOTE_STATE: [(&str, Type, Use, &str); 5] = [
    ("backend", Type::String, Use::Required, "The kind of backend that has the state, such as s3."),
    ("config", Type::Dynamic, Use::Optional, "The settings of that backend."),
    ("defaults", Type::Dynamic, Use::Optional, "Values for the outputs that the state lacks."),
    ("outputs", Type::Dynamic, Use::Computed, "The outputs of the state's root module."),
    ("workspace", Type::String, Use::Optional, "The workspace, if it is not the default one."),
];

pub fn find() -> (Arc<Binary>, Arc<Schemas>) {
    static FOUND: LazyLock<(Arc<Binary>, Arc<Schemas>)> = LazyLock::new(|| {
        let (name, source, version) = (NAME.into(), SOURCE.into(), VERSION.into());
        let binary = Arc::new(Binary { name, source, version, path: SOURCE.into(), size: 0, modified: UNIX_EPOCH });
        let declared = wire::SchemasReply {
            resource_schemas: [("terraform_data".to_owned(), schema(&DATA))].into(),
            data_source_schemas: [("terraform_remote_state".to_owned(), schema(&REMOTE_STATE))].into(),
            functions: tfvars::SIGNATURES
                .map(|(name, takes, gives)| (name.to_owned(), function(&takes, &gives)))
                .into(),
            ..Default::default()
        };
        let archive = Archive::create(None, &binary, Protocol::V6, declared, Default::default());
        (binary.clone(), Arc::new(Schemas::new(binary, archive)))
    });
    FOUND.clone()
}

fn encoded(ty: &Type) -> Vec<u8> {
    ty.to_json().to_string().into_bytes()
}

fn schema(attributes: &[(&str, Type, Use, &str)]) -> Vec<u8> {
    let attributes = attributes.iter().map(|(name, ty, usage, about)| v6::Attribute {
        name: (*name).to_owned(),
        r#type: encoded(ty),
        description: (*about).to_owned(),
        required: *usage == Use::Required,
        optional: *usage == Use::Optional,
        computed: *usage == Use::Computed,
        ..Default::default()
    });
    let block = v6::Block { attributes: attributes.collect(), ..Default::default() };
    v6::Schema { version: 0, block: Some(block) }.encode_to_vec()
}

fn function(takes: &Type, gives: &Type) -> Vec<u8> {
    let parameters = vec![wire::function::Input { r#type: encoded(takes), allow_null_value: *takes == Type::Dynamic }];
    let result = wire::function::Output { r#type: encoded(gives) };
    wire::Function { parameters, variadic_parameter: None, r#return: Some(result) }.encode_to_vec()
}
