//! The few facts about an object that decide whether anything has to be done.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde::Deserialize;
use serde_json::Value as Json;

use crate::{
    manifest::{self, Class},
    status::{Reason, Status},
};

/// Keeps a managed resource until its remote object is dealt with.
pub const FINALIZER: &str = "tfbridge.dev/remote-object";

pub fn is_deleting(object: &Json) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

pub fn finalizers(object: &Json) -> impl Iterator<Item = &str> {
    object["metadata"]["finalizers"].as_array().into_iter().flatten().filter_map(Json::as_str)
}

pub fn status_of(object: &Json) -> Status {
    Status::deserialize(&object["status"]).unwrap_or_default()
}

/// Whether the status says that the current spec has been carried out.
pub fn is_settled(object: &Json) -> bool {
    let status = status_of(object);
    status.observed_generation == manifest::generation(object)
        && status.reason().is_some_and(Reason::is_synced)
        && !is_deleting(object)
}

/// Good for comparisons within this process only.
pub fn fingerprint(parts: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    parts.hash(&mut hasher);
    hasher.finish()
}

/// Changes with every write to the object.
pub fn version(object: &Json) -> u64 {
    fingerprint(object["metadata"]["resourceVersion"].as_str().unwrap_or_default())
}

/// Changes when a user asks for something. The controller's own writes leave it alone.
pub fn request_fingerprint(object: &Json) -> u64 {
    let metadata = &object["metadata"];
    let annotations = metadata["annotations"].as_object().into_iter().flatten();
    let ours = Vec::from_iter(annotations.filter(|(key, _)| key.starts_with("tfbridge.dev/")));
    fingerprint((&metadata["uid"], &metadata["generation"], is_deleting(object), ours))
}

/// Changes when the object's readers may come to another result.
pub fn content_fingerprint(class: Class, object: &Json) -> u64 {
    let metadata = &object["metadata"];
    let content = match class {
        Class::Resource => [&object["status"], &Json::Null],
        Class::Provider => [&object["status"]["version"], &Json::Null],
        Class::Secret => [&object["data"], &metadata["ownerReferences"]],
        Class::ConfigMap => [&object["data"], &object["binaryData"]],
        Class::Namespace => [&metadata["labels"], &Json::Null],
        Class::ProviderConfig | Class::ClusterProviderConfig | Class::Foreign => [&Json::Null; 2],
    };
    fingerprint((&metadata["uid"], &metadata["generation"], content))
}
