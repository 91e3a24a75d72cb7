//! Fingerprints, which tell whether anything has to be done about an object.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value as Json, json};

use crate::{
    manifest::{Class, Manifest, module::HELD_FINALIZER},
    status::{Reason, Status},
};

/// Keeps a managed resource until its remote object is dealt with.
pub const FINALIZER: &str = "tfbridge.dev/remote-object";
/// A finalizer on what resources need. The state namespace comes after it, and a shard's name before it.
pub const IN_USE_DOMAIN: &str = "in-use.tfbridge.dev/";

/// Good for comparisons within this process only.
pub fn fingerprint(parts: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    parts.hash(&mut hasher);
    hasher.finish()
}

/// Changes with every write to the object.
pub fn version(object: &Manifest) -> u64 {
    fingerprint(&object.metadata.resource_version)
}

/// Changes when a user asks for something. The controller's own writes leave it alone.
pub fn request_fingerprint(object: &Manifest) -> u64 {
    let metadata = &object.metadata;
    let ours = Vec::from_iter(metadata.annotations.iter().filter(|(key, _)| key.starts_with("tfbridge.dev/")));
    fingerprint((&metadata.uid, metadata.generation, object.is_deleting(), object.has_finalizer(HELD_FINALIZER), ours))
}

/// Changes when the object's readers may come to another result.
pub fn content_fingerprint(object: &Manifest) -> u64 {
    let json = object.json();
    let without_names = (object.status().reason() == Some(Reason::WaitingForReaders)).then(|| {
        // Each of its readers would otherwise be woken whenever the wait passes from one to the next.
        let mut status = Status { waiting_for: Vec::new(), ..Status::clone(object.status()) };
        status.conditions.iter_mut().for_each(|condition| condition.message.clear());
        json!(status)
    });
    let content = match object.id.class() {
        Class::Resource | Class::Instance => [without_names.as_ref().unwrap_or(&json["status"]), &Json::Null],
        Class::Module => [&json["status"]["revision"], &json["status"]["types"]],
        Class::Provider => [&json["status"]["version"], &Json::Null],
        Class::Secret => [&json["data"], &json["metadata"]["ownerReferences"]],
        Class::ConfigMap => [&json["data"], &json["binaryData"]],
        Class::Namespace => [&json["metadata"]["labels"], &Json::Null],
        Class::InputGrant => [&json["items"], &Json::Null],
        Class::ProviderConfig | Class::ClusterProviderConfig | Class::Foreign => [&Json::Null; 2],
    };
    fingerprint((&object.metadata.uid, object.metadata.generation, content))
}
