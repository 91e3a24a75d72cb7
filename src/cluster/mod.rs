//! Calls to the API server, for kinds that are known only at run time.

pub mod decode;
pub mod leases;
pub mod meta;

use std::{collections::HashMap, sync::Arc, time::Duration};

use anyhow::Context;
use http::{Method, header};
use parking_lot::RwLock;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value as Json, json, value::RawValue};

use self::meta::{finalizers, is_deleting};
use crate::{manifest::ObjectRef, schema::names, telemetry::causes};

const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_CONFLICTS: usize = 8;
const JSON: &str = "application/json";
const MERGE_PATCH: &str = "application/merge-patch+json";
const JSON_PATCH: &str = "application/json-patch+json";
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

/// A group of Kubernetes' own, a kind, its plural, and whether it is namespaced.
type BuiltIn = (&'static str, &'static str, &'static str, bool);
pub const SECRETS: BuiltIn = ("", "Secret", "secrets", true);
pub const CONFIG_MAPS: BuiltIn = ("", "ConfigMap", "configmaps", true);
pub const NAMESPACES: BuiltIn = ("", "Namespace", "namespaces", false);
pub const LEASES: BuiltIn = ("coordination.k8s.io", "Lease", "leases", true);
const EVENTS: BuiltIn = ("", "Event", "events", true);

#[derive(Clone, Debug)]
pub struct Kind {
    pub group: String,
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
}

impl From<BuiltIn> for Kind {
    fn from((group, kind, plural, namespaced): BuiltIn) -> Self {
        Self { group: group.into(), kind: kind.into(), plural: plural.into(), namespaced }
    }
}

impl Kind {
    pub fn version(&self) -> &'static str {
        if self.group.ends_with(names::GROUP) { names::VERSION } else { "v1" }
    }

    pub fn includes(&self, object: &ObjectRef) -> bool {
        object.kind == self.kind && object.group == self.group
    }

    fn collection(&self, namespace: &str) -> String {
        let root = if self.group.is_empty() { "/api".to_owned() } else { format!("/apis/{}", self.group) };
        let scope = if self.namespaced { format!("/namespaces/{namespace}") } else { String::new() };
        format!("{root}/{}{scope}/{}", self.version(), self.plural)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    /// The HTTP status, or 0 if there was no answer.
    code: u16,
    message: String,
}

impl ApiError {
    pub fn unanswered(why: impl std::fmt::Display) -> Self {
        Self { code: 0, message: format!("the API server did not answer: {why}") }
    }

    pub fn is_conflict(&self) -> bool {
        self.code == 409
    }

    /// Whether the same call may succeed with nobody's help.
    pub fn is_passing(&self) -> bool {
        matches!(self.code, 0 | 429 | 500..)
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => {
                Self { code: status.code, message: format!("the API server refused: {}", status.message) }
            }
            other => Self::unanswered(causes(&other)),
        }
    }
}

type Result<T> = std::result::Result<T, ApiError>;

fn found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(ApiError { code: 404, .. }) => Ok(None),
        other => other.map(Some),
    }
}

/// Whether an object could have this name. Users write names, and they go into URLs.
pub fn is_name(text: &str) -> bool {
    let plain = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit();
    text.len() <= 253 && text.starts_with(plain) && text.chars().all(|letter| plain(letter) || "-.".contains(letter))
}

/// Drops what is large and of no use here. The last applied configuration of a Secret also holds its values.
pub fn trim(object: &mut Json) {
    let Some(metadata) = object.get_mut("metadata").and_then(Json::as_object_mut) else { return };
    metadata.remove("managedFields");
    if let Some(annotations) = metadata.get_mut("annotations").and_then(Json::as_object_mut) {
        annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
    }
}

fn trimmed(raw: Box<RawValue>) -> Json {
    let mut object = decode::object(&raw);
    trim(&mut object);
    object
}

pub fn client_with(mut config: kube::Config) -> anyhow::Result<kube::Client> {
    // As with kubectl, HTTPS_PROXY does not apply to loopback.
    if matches!(config.cluster_url.host(), Some("localhost" | "127.0.0.1" | "[::1]")) {
        config.proxy_url = None;
    }
    config.try_into().context("cannot connect to the cluster")
}

/// Cheap to clone. Every read is live.
#[derive(Clone)]
pub struct Cluster {
    client: kube::Client,
    kinds: Arc<RwLock<HashMap<(String, String), Kind>>>,
}

impl Cluster {
    pub fn new(client: kube::Client) -> Self {
        let cluster = Self { client, kinds: Arc::default() };
        for kind in [SECRETS, CONFIG_MAPS, NAMESPACES, LEASES, EVENTS] {
            cluster.register(kind.into());
        }
        cluster
    }

    pub fn client(&self) -> kube::Client {
        self.client.clone()
    }

    pub fn register(&self, kind: Kind) {
        self.kinds.write().insert((kind.group.clone(), kind.kind.clone()), kind);
    }

    pub fn unregister(&self, kind: &Kind) {
        self.kinds.write().remove(&(kind.group.clone(), kind.kind.clone()));
    }

    pub fn kind(&self, group: &str, kind: &str) -> Option<Kind> {
        self.kinds.read().get(&(group.to_owned(), kind.to_owned())).cloned()
    }

    fn collection(&self, object: &ObjectRef) -> Result<String> {
        let kind = self.kind(&object.group, &object.kind).filter(|kind| !kind.namespaced || is_name(&object.namespace));
        let kind = kind.ok_or_else(|| ApiError { code: 404, message: format!("{} is not served", object.kind) })?;
        Ok(kind.collection(&object.namespace))
    }

    fn path(&self, object: &ObjectRef) -> Result<String> {
        if !is_name(&object.name) {
            return Err(ApiError { code: 404, message: format!("{:?} is not a valid name", object.name) });
        }
        Ok(format!("{}/{}", self.collection(object)?, object.name))
    }

    /// Parses the reply here, because kube logs one that it cannot parse, and it may be a Secret.
    async fn send<T: DeserializeOwned>(&self, request: http::request::Builder, body: Option<&Json>) -> Result<T> {
        let body = body.map(serde_json::to_vec).transpose().map_err(ApiError::unanswered)?.unwrap_or_default();
        let request = request.body(body).map_err(ApiError::unanswered)?;
        let reply = tokio::time::timeout(TIMEOUT, self.client.request_text(request)).await;
        serde_json::from_str(&reply.map_err(ApiError::unanswered)??)
            .map_err(|_| ApiError::unanswered("its reply cannot be parsed"))
    }

    async fn read<T: DeserializeOwned>(&self, path: &str, accept: &str) -> Result<T> {
        self.send(http::Request::get(path).header(header::ACCEPT, accept), None).await
    }

    async fn write(&self, method: Method, path: &str, content_type: &str, body: &Json) -> Result<Json> {
        let request = http::Request::builder().method(method).uri(format!("{path}?fieldManager=tfbridge"));
        self.send(request.header(header::CONTENT_TYPE, content_type), Some(body)).await.map(trimmed)
    }

    pub async fn get(&self, object: &ObjectRef) -> Result<Option<Json>> {
        let Ok(path) = self.path(object) else { return Ok(None) };
        found(self.read(&path, JSON).await.map(trimmed))
    }

    /// The objects that have this label. Of Secrets, only the metadata.
    pub async fn labelled(&self, kind: BuiltIn, namespace: &str, label: &str, value: &str) -> Result<Vec<Json>> {
        let path = format!("{}?labelSelector={label}%3D{value}", Kind::from(kind).collection(namespace));
        let list: Json = self.read(&path, if kind == SECRETS { METADATA_LIST } else { JSON }).await?;
        Ok(list["items"].as_array().cloned().unwrap_or_default())
    }

    pub async fn create(&self, object: &ObjectRef, body: &Json) -> Result<Json> {
        self.write(Method::POST, &self.collection(object)?, JSON, body).await
    }

    /// A compare-and-swap on the resource version in `body`.
    ///
    /// Only for objects that nobody else writes: a label or annotation that `body` lacks is lost, with its owners.
    pub async fn replace(&self, object: &ObjectRef, body: &Json) -> Result<Json> {
        self.write(Method::PUT, &self.path(object)?, JSON, body).await
    }

    /// A merge patch, and a compare-and-swap if it has a resource version.
    pub async fn patch(&self, object: &ObjectRef, body: &Json) -> Result<Json> {
        self.write(Method::PATCH, &self.path(object)?, MERGE_PATCH, body).await
    }

    /// With a `version`, deletes only that one. An object that is already gone is no error.
    pub async fn delete(&self, object: &ObjectRef, version: Option<&str>) -> Result<()> {
        let options = json!({"preconditions": {"resourceVersion": version}});
        let request = http::Request::delete(self.path(object)?).header(header::CONTENT_TYPE, JSON);
        found(self.send::<IgnoredAny>(request, Some(&options)).await).map(drop)
    }

    /// Sets the field at `pointer` to what `change` makes of the object, if anything, and touches no other.
    /// It starts again when somebody else wrote first.
    /// `None` if the object is gone, or another has taken its name.
    async fn modify(
        &self,
        object: &ObjectRef,
        known: &Json,
        (subresource, pointer): (&str, &str),
        change: impl Fn(&Json) -> Option<Json>,
    ) -> Result<Option<Json>> {
        let Ok(path) = self.path(object).map(|path| path + subresource) else { return Ok(None) };
        let mut current = known.clone();
        let mut conflicts = 0;
        loop {
            let Some(value) = change(&current) else { return Ok(Some(current)) };
            // A merge patch could not store a null. Setting a stale version is a conflict, which a `test` is not.
            let patch = json!([
                {"op": "replace", "path": "/metadata/resourceVersion", "value": current["metadata"]["resourceVersion"]},
                {"op": "add", "path": pointer, "value": value},
            ]);
            match found(self.write(Method::PATCH, &path, JSON_PATCH, &patch).await) {
                Err(error) if error.is_conflict() && conflicts < MAX_CONFLICTS => conflicts += 1,
                result => return result,
            }
            match self.get(object).await? {
                Some(newer) if newer["metadata"]["uid"] == known["metadata"]["uid"] => current = newer,
                _ => return Ok(None),
            }
        }
    }

    /// Returns the object as it then is. One that is being deleted cannot get a finalizer, and is left as it is.
    pub async fn set_finalizer(&self, object: &ObjectRef, known: &Json, name: &str, on: bool) -> Result<Option<Json>> {
        let change = |current: &Json| {
            if finalizers(current).any(|other| other == name) == on || (on && is_deleting(current)) {
                return None;
            }
            Some(finalizers(current).filter(|other| *other != name).chain(on.then_some(name)).collect())
        };
        self.modify(object, known, ("", "/metadata/finalizers"), change).await
    }

    /// Replaces the whole status, if it differs. Returns the object as it then is.
    pub async fn set_status(&self, object: &ObjectRef, known: &Json, status: &Json) -> Result<Option<Json>> {
        let change = |current: &Json| (current["status"] != *status).then(|| status.clone());
        self.modify(object, known, ("/status", "/status"), change).await
    }

    pub async fn crd<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        found(self.read(&format!("{CRDS}/{name}"), JSON).await)
    }

    pub async fn crd_metadata(&self, name: &str) -> Result<Option<Json>> {
        found(self.read(&format!("{CRDS}/{name}"), METADATA).await)
    }

    pub async fn apply_crd(&self, name: &str, crd: &Json) -> Result<()> {
        self.patch_crd(name, crd, "").await
    }

    /// A dry run of [`Self::apply_crd`]. Returns what the API server has against the CRD itself.
    pub async fn try_crd(&self, name: &str, crd: &Json) -> Result<Option<String>> {
        match self.patch_crd(name, crd, "&dryRun=All&fieldValidation=Strict").await {
            Err(ApiError { code: 400 | 413 | 422, message }) => Ok(Some(message)),
            other => other.map(|()| None),
        }
    }

    async fn patch_crd(&self, name: &str, crd: &Json, options: &str) -> Result<()> {
        let request = http::Request::patch(format!("{CRDS}/{name}?fieldManager=tfbridge&force=true{options}"))
            .header(header::CONTENT_TYPE, "application/apply-patch+yaml")
            .header(header::ACCEPT, METADATA);
        self.send::<IgnoredAny>(request, Some(crd)).await.map(drop)
    }

    /// Whether the CRD of this object is being deleted, or gone.
    pub async fn is_kind_leaving(&self, object: &ObjectRef) -> Result<bool> {
        let Some(kind) = self.kind(&object.group, &object.kind) else { return Ok(true) };
        if kind.group.is_empty() {
            return Ok(false);
        }
        Ok(self.crd_metadata(&format!("{}.{}", kind.plural, kind.group)).await?.is_none_or(|crd| is_deleting(&crd)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_real_names_reach_a_url() {
        for name in ["a", "0.db-login"] {
            assert!(is_name(name), "{name}");
        }
        for name in ["", "..", "a/b", "a?watch=1", "a%2Fb", "A", "a b", &"a".repeat(254)] {
            assert!(!is_name(name), "{name}");
        }
    }
}
