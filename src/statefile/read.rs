//! Reading a state file. No complaint quotes a value.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::value::RawValue;

use super::{
    Heading, ProviderAddress, Remote, StateFile, StateInstance,
    address::{Address, Mode, ModulePath},
    wire,
};
use crate::value::Path;

const PULL: &str = "`tofu state pull` prints the state itself";

/// Tells a state file from the files that get mistaken for one.
#[derive(Deserialize)]
struct Outline {
    version: Option<u64>,
    format_version: Option<IgnoredAny>,
    backend: Option<IgnoredAny>,
    encrypted_data: Option<IgnoredAny>,
}

impl StateFile {
    /// Complains of every entry that cannot be taken over.
    pub fn parse(text: &str) -> Result<Self, Vec<String>> {
        let file = check_outline(text).and_then(|()| decode::<wire::File>(text)).map_err(|why| vec![why])?;
        let (mut instances, mut data_sources, mut complaints) = (BTreeMap::new(), BTreeMap::new(), Vec::new());
        for resource in file.resources.into_iter().filter(|resource| !resource.instances.is_empty()) {
            let Some((module, "")) = ModulePath::take(&resource.module) else {
                complaints.push(format!("{:?} names no module", resource.module));
                continue;
            };
            let (type_name, name) = (resource.type_name.clone(), resource.name.clone());
            let block = Address { module, mode: Mode::Managed, type_name, name, key: None };
            match resource.mode.as_str() {
                "data" => data_sources.extend(resource.instances.into_iter().filter_map(|it| {
                    Some((Address { mode: Mode::Data, key: it.index_key, ..block.clone() }, it.attributes?))
                })),
                wire::MANAGED => complaints.extend(add(&block, resource, &mut instances).err()),
                mode => complaints.push(format!("{block} has the unknown mode {mode:?}")),
            }
        }
        let outputs = file.outputs.into_iter().map(|(name, raw)| (name, compact(raw))).collect();
        let heading = Heading { lineage: file.lineage, serial: file.serial, outputs };
        let state = Self { heading, instances: instances.into_values().collect(), data_sources };
        if complaints.is_empty() { Ok(state) } else { Err(complaints) }
    }
}

fn check_outline(text: &str) -> Result<(), String> {
    if text.trim().is_empty() {
        return Err(format!("is empty. With a remote backend, {PULL}"));
    }
    Err(match decode(text)? {
        Outline { encrypted_data: Some(_), .. } => format!("is encrypted; {PULL}"),
        Outline { format_version: Some(_), .. } => format!("is the output of `tofu show -json`; {PULL}"),
        Outline { backend: Some(_), .. } => format!("only says where the backend is; {PULL}"),
        Outline { version: Some(wire::VERSION), .. } => return Ok(()),
        Outline { version: Some(version), .. } => {
            format!("is a state file of version {version}. Only version 4 is read, which Terraform writes since 0.12")
        }
        Outline { version: None, .. } => "is not a Terraform state file: it has no version".to_owned(),
    })
}

fn decode<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, String> {
    let complaint = |error: &serde_json::Error, path: String| {
        let place = format!("line {}, column {}", error.line(), error.column());
        match error {
            _ if error.is_eof() => format!("ends too soon, at {place}"),
            _ if error.is_data() => {
                format!("is not a Terraform state file: a part is missing or wrong at {path} ({place})")
            }
            _ => format!("is not valid JSON at {place}"),
        }
    };
    let mut reader = serde_json::Deserializer::from_str(text);
    let value = serde_path_to_error::deserialize(&mut reader);
    let value = value.map_err(|error| complaint(error.inner(), error.path().to_string()))?;
    reader.end().map(|()| value).map_err(|error| complaint(&error, String::new()))
}

fn add(
    block: &Address,
    resource: wire::Resource,
    instances: &mut BTreeMap<Address, StateInstance>,
) -> Result<(), String> {
    let provider = ProviderAddress::parse(&resource.provider).ok_or_else(|| {
        format!("{block} names no single provider configuration; for_each on a provider is not supported")
    })?;
    for mut object in resource.instances {
        let address = Address { key: object.index_key.take(), ..block.clone() };
        let instance = instances.entry(address.clone()).or_insert_with(|| StateInstance {
            address: address.clone(),
            provider: provider.clone(),
            current: None,
            deposed: Vec::new(),
            dependencies: std::mem::take(&mut object.dependencies),
            create_before_destroy: object.create_before_destroy,
        });
        let is_deposed = !object.deposed.is_empty();
        let remote = remote(object).map_err(|why| format!("{address} {why}"))?;
        if is_deposed {
            instance.deposed.push(remote);
        } else if instance.current.replace(remote).is_some() {
            return Err(format!("{address} is there twice"));
        }
    }
    Ok(())
}

/// Drops the file's own layout, so that equal values have equal text.
fn compact(raw: Box<RawValue>) -> Box<RawValue> {
    let (mut text, mut is_quoted, mut is_escaped) = (String::new(), false, false);
    for c in raw.get().chars() {
        is_quoted ^= c == '"' && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        if is_quoted || !c.is_ascii_whitespace() {
            text.push(c);
        }
    }
    RawValue::from_string(text).unwrap_or(raw)
}

fn remote(object: wire::Object) -> Result<Remote, &'static str> {
    let attributes = object.attributes.filter(|raw| raw.get().starts_with('{'));
    let attributes = attributes.ok_or("has no attributes in today's form; `tofu apply -refresh-only` rewrites them")?;
    STANDARD.decode(&object.private).map_err(|_| "has private data that is not base64")?;
    let tainted = match object.status.as_str() {
        "" => false,
        wire::TAINTED => true,
        _ => return Err("has an unknown status"),
    };
    let path = |steps: &Vec<wire::PathStep>| Path(steps.iter().map_while(wire::PathStep::step).collect());
    Ok(Remote {
        schema_version: object.schema_version,
        attributes: compact(attributes),
        sensitive: object.sensitive_attributes.iter().flatten().map(path).filter(|path| !path.is_empty()).collect(),
        private: object.private,
        identity: object
            .identity
            .map(|identity| (object.identity_schema_version.unwrap_or_default(), compact(identity))),
        tainted,
    })
}
