//! From a document to a manifest: the checks that an API server would make.

use std::sync::Arc;

use serde_json::Value as Json;

use super::{Class, ObjectRef, input_grant::InputGrant, stack::Object};
use crate::{
    schema::names,
    source::{Lines, Origin, SourceError, yaml::elements},
    value::Path,
};

const ROOT_FIELDS: [&str; 5] = ["apiVersion", "kind", "metadata", "spec", "status"];
const METADATA: [&str; 4] = ["name", "namespace", "labels", "annotations"];
const SERVER_METADATA: [&str; 11] = [
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "finalizers",
    "generateName",
    "generation",
    "managedFields",
    "ownerReferences",
    "resourceVersion",
    "selfLink",
    "uid",
];
/// Text whatever the provider, so a number there is its own spelling. `*` is every key.
const TEXT_FIELDS: [&str; 18] = [
    "metadata.name",
    "metadata.namespace",
    "metadata.labels.*",
    "metadata.annotations.*",
    "data.*",
    "stringData.*",
    "spec.version",
    "spec.revision",
    "spec.providers.*.name",
    "spec.import.id",
    "spec.movedFrom.*",
    "spec.expressions.*",
    "spec.inputs.*.*.name",
    "spec.providerConfigRef.name",
    "spec.writeSecret.name",
    "spec.writeSecret.keys.*",
    "spec.writeSecret.labels.*",
    "spec.writeSecret.annotations.*",
];

/// The objects in a document, which may be empty, an array or a `List`.
pub fn items((mut json, lines): (Json, Lines)) -> Vec<(Json, Lines)> {
    let is_list = json["kind"].as_str().is_some_and(|kind| kind.ends_with("List")) && json.get("items").is_some();
    if is_list {
        let lines = lines.children.into_iter().find(|(step, _)| step.text() == Some("items")).map(|(_, lines)| lines);
        return items((json["items"].take(), lines.unwrap_or_default()));
    }
    match json {
        Json::Null => Vec::new(),
        Json::Array(_) => elements(json, lines).into_iter().flat_map(items).collect(),
        _ => vec![(json, lines)],
    }
}

pub fn resembles_manifest(json: &Json) -> bool {
    ["apiVersion", "kind", "spec"].iter().any(|key| json.get(key).is_some())
}

/// `None` for a Kubernetes object that is none of the bridge's business.
pub fn checked(mut json: Json, origin: Origin) -> Result<Option<Object>, SourceError> {
    if !json.is_object() {
        return Err(origin.error("", "expected an object with apiVersion, kind and metadata"));
    }
    let (api_version, kind) = (required(&json, "apiVersion", &origin)?, required(&json, "kind", &origin)?);
    let (group, version) = api_version.rsplit_once('/').unwrap_or(("", api_version));
    let class = ObjectRef::new(group, kind, "", "").class();
    let is_core = matches!(class, Class::Secret | Class::ConfigMap | Class::Namespace);
    if class == Class::Foreign && !is_meant_for_us(api_version, &json) {
        return Ok(None);
    }
    if group == names::GROUP && class == Class::Foreign {
        let complaint = format!(
            "{api_version} has only Provider, Module and InputGrant; a {kind} belongs in {}",
            names::api_version("PROVIDER")
        );
        return Err(origin.error("apiVersion", complaint));
    }
    let provider_is_valid = names::provider_of(group).is_none_or(is_label);
    if class == Class::Foreign || !is_core && (version != names::VERSION || !provider_is_valid) {
        let complaint = format!("{api_version:?} is not known; did you mean {}?", intended(api_version, kind));
        return Err(origin.error("apiVersion", complaint));
    }
    if kind.len() > 63 || !kind.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        return Err(origin.error("kind", format!("{kind:?} is not a kind; aws_s3_bucket, for example, is S3Bucket")));
    }
    if !is_core {
        known_keys(&json, "", &ROOT_FIELDS, &origin)?;
    }
    known_keys(&json["metadata"], "metadata", &[&METADATA[..], &SERVER_METADATA].concat(), &origin)?;
    tidy(&mut json);
    check_names(&json, &origin)?;
    // It has no status in which a run could say this.
    if class == Class::InputGrant
        && let Err(problems) = InputGrant::parse(&json)
    {
        return Err(origin.error(&problems[0].field, &problems[0].message));
    }
    Ok(ObjectRef::of(&json).map(|id| Object { id, manifest: Arc::new(json), origin: Arc::new(origin), compiled: None }))
}

fn required<'a>(json: &'a Json, field: &str, origin: &Origin) -> Result<&'a str, SourceError> {
    match field.split('.').fold(json, |json, key| &json[key]) {
        Json::String(text) if !text.is_empty() => Ok(text),
        Json::Null | Json::String(_) => Err(origin.error(field, "is required")),
        _ => Err(origin.error(field, "must be text")),
    }
}

/// Skipping a misspelt object in silence would let `--prune` delete it.
fn is_meant_for_us(api_version: &str, json: &Json) -> bool {
    let lower = api_version.to_lowercase();
    let is_near = |word| strsim::damerau_levenshtein(word, "tfbridge") <= 1;
    let lacks_group = !api_version.contains('/') && json["spec"].get("forProvider").is_some();
    lacks_group || lower.contains("tfbridge") || lower.len() < 320 && lower.split(['.', '/']).any(is_near)
}

fn intended(api_version: &str, kind: &str) -> String {
    let first = api_version.split(['.', '/']).next().unwrap_or_default().to_lowercase();
    match kind {
        names::PROVIDER | names::MODULE | names::INPUT_GRANT => format!("{}/{}", names::GROUP, names::VERSION),
        _ if is_label(&first) && api_version.matches('.').count() >= 2 => names::api_version(&first),
        _ => names::api_version("PROVIDER"),
    }
}

fn known_keys(json: &Json, parent: &str, known: &[&str], origin: &Origin) -> Result<(), SourceError> {
    let mut keys = json.as_object().into_iter().flat_map(|entries| entries.keys());
    let Some(key) = keys.find(|key| !known.contains(&key.as_str())) else { return Ok(()) };
    let field = parent.parse::<Path>().unwrap_or_default().child(key).to_string();
    Err(match names::nearest(key, known.iter().copied()) {
        Some(near) => origin.error(&field, format!("no such field; did you mean {near}?")),
        None => origin.error(&field, "no such field; check its indentation"),
    })
}

fn tidy(json: &mut Json) {
    if let Some(root) = json.as_object_mut() {
        root.remove("status");
    }
    if let Some(metadata) = json.get_mut("metadata").and_then(Json::as_object_mut) {
        metadata.retain(|key, _| METADATA.contains(&key.as_str()));
    }
    for field in TEXT_FIELDS {
        spell_out(json, field);
    }
}

fn spell_out(json: &mut Json, field: &str) {
    let (key, rest) = field.split_once('.').unwrap_or((field, ""));
    match json {
        Json::Number(_) | Json::Bool(_) if field.is_empty() => *json = json.to_string().into(),
        Json::Object(entries) if key == "*" => entries.values_mut().for_each(|child| spell_out(child, rest)),
        Json::Object(entries) if !field.is_empty() => {
            entries.get_mut(key).into_iter().for_each(|child| spell_out(child, rest))
        }
        _ => {}
    }
}

fn check_names(json: &Json, origin: &Origin) -> Result<(), SourceError> {
    let name = required(json, "metadata.name", origin)?;
    if !is_subdomain(name) {
        let rule = "up to 253 lower-case letters, digits, '-' and '.', with a letter or digit at each end";
        return Err(origin.error("metadata.name", format!("{name:?} is not a valid name: use {rule}")));
    }
    let namespace = &json["metadata"]["namespace"];
    if !namespace.is_null() && !namespace.as_str().is_some_and(|text| text.is_empty() || is_label(text)) {
        let rule = "up to 63 lower-case letters, digits and '-', with a letter or digit at each end";
        return Err(origin.error("metadata.namespace", format!("{namespace} is not a valid namespace: use {rule}")));
    }
    Ok(())
}

fn is_dns_word(text: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    !text.is_empty() && text.bytes().all(allowed) && !text.starts_with('-') && !text.ends_with('-')
}

impl ObjectRef {
    /// Each of its parts becomes a part of a path, in a URL or in the state folder.
    pub fn has_valid_names(&self) -> bool {
        let is_kind = !self.kind.is_empty() && self.kind.chars().all(|letter| letter.is_ascii_alphanumeric());
        is_kind && is_subdomain(&self.group) && is_label(&self.namespace) && is_subdomain(&self.name)
    }
}

fn is_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_dns_word)
}

fn is_label(text: &str) -> bool {
    text.len() <= 63 && is_dns_word(text)
}
