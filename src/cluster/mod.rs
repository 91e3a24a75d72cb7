//! The Kubernetes client.

mod built_in;
mod call;
pub mod decode;
mod kinds;
pub mod leases;
pub mod meta;

use std::{collections::HashMap, sync::Arc};

use anyhow::Context;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    Resource,
    api::{GetParams, ListParams, Patch, PatchParams},
    core::Request,
};
use parking_lot::RwLock;
use serde::{
    Deserialize, Serialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::{Value as Json, json, value::RawValue};

pub use self::{
    built_in::Objects,
    call::ApiError,
    kinds::{Kind, is_name},
};
use self::{
    call::{Built, Result, delete_params, found, patch_params, post_params, send},
    kinds::BuiltIn,
};
use crate::manifest::{APPROVE_ANNOTATION, Coordinates, Manifest, ObjectRef, approver::approvers_only};

const MAX_CONFLICTS: usize = 8;

/// Its subresource and its JSON pointer.
type Field = (Option<&'static str>, &'static str);
const FINALIZERS: Field = (None, "/metadata/finalizers");
const STATUS: Field = (Some("status"), "/status");

/// Drops what is large and of no use here. The last applied configuration of a Secret also holds its values.
pub fn trim(object: &mut Json) {
    let Some(metadata) = object.get_mut("metadata").and_then(Json::as_object_mut) else { return };
    if let Some(approvers) = metadata.remove("managedFields").as_ref().and_then(approvers_only) {
        metadata.insert("managedFields".to_owned(), approvers);
    }
    if let Some(annotations) = metadata.get_mut("annotations").and_then(Json::as_object_mut) {
        annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
    }
}

pub fn approval_command(object: &ObjectRef, plan_id: &str) -> String {
    let Coordinates { group, kind, namespace, name } = &**object;
    let kind = kind.to_lowercase();
    format!("kubectl annotate --overwrite -n {namespace} {kind}.{group}/{name} {APPROVE_ANNOTATION}={plan_id}")
}

pub const STATE_FLAGS: &str = " --cluster";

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
        Kind::inputs().into_iter().for_each(|kind| cluster.register(kind));
        cluster
    }

    pub fn client(&self) -> kube::Client {
        self.client.clone()
    }

    pub fn objects<K: BuiltIn + Serialize + DeserializeOwned>(&self, namespace: &str) -> Objects<K> {
        Objects::new(self.client(), namespace)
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

    /// `None` if the kind is not served, or no object can have that name.
    async fn call(&self, id: &ObjectRef, build: impl FnOnce(Request) -> Built) -> Result<Option<Arc<Manifest>>> {
        let is_named = |kind: &Kind| is_name(&id.name) && (!kind.namespaced || is_name(&id.namespace));
        let Some(kind) = self.kind(&id.group, &id.kind).filter(is_named) else { return Ok(None) };
        let reply = send::<Box<RawValue>>(&self.client, build(kind.collection(Some(&id.namespace)))).await;
        Ok(found(reply)?.map(|raw| {
            let mut object = decode::object(&raw);
            trim(&mut object);
            Arc::new(Manifest::named(id.clone(), object.into()))
        }))
    }

    pub async fn get(&self, id: &ObjectRef) -> Result<Option<Arc<Manifest>>> {
        if id.is_input_grants() {
            return self.input_grants(id).await;
        }
        self.call(id, |collection| collection.get(&id.name, &GetParams::default())).await
    }

    async fn input_grants(&self, id: &ObjectRef) -> Result<Option<Arc<Manifest>>> {
        #[derive(Deserialize)]
        struct List {
            items: Vec<Box<RawValue>>,
        }
        let Some(kind) = self.kind(&id.group, &id.kind).filter(|_| is_name(&id.namespace)) else { return Ok(None) };
        let reply = send::<List>(&self.client, kind.collection(Some(&id.namespace)).list(&ListParams::default())).await;
        Ok(found(reply)?.map(|list| {
            let mut items = Vec::from_iter(list.items.iter().map(|raw| decode::object(raw)));
            items.iter_mut().for_each(trim);
            Arc::new(Manifest::of_input_grants(&id.namespace, items))
        }))
    }

    /// Replaces the object that has this resource version, or creates one if it has none. `None` if its kind is not served.
    pub async fn put(&self, id: &ObjectRef, object: &Json) -> Result<Option<Arc<Manifest>>> {
        // What `trim` has left of them must not take the place of the whole.
        let mut object = object.clone();
        object["metadata"].as_object_mut().map(|metadata| metadata.remove("managedFields"));
        let (body, is_new) = (object.to_string().into_bytes(), object["metadata"]["resourceVersion"].is_null());
        let build = |all: Request| {
            if is_new { all.create(&post_params(), body) } else { all.replace(&id.name, &post_params(), body) }
        };
        self.call(id, build).await
    }

    /// Only if it still has this resource version.
    pub async fn delete(&self, id: &ObjectRef, version: &str) -> Result<()> {
        self.call(id, |collection| collection.delete(&id.name, &delete_params(Some(version)))).await.map(drop)
    }

    /// A merge patch for a person, and a compare-and-swap if it has a resource version. `None` if the object is gone.
    pub async fn patch_as(&self, manager: &str, id: &ObjectRef, patch: &Json) -> Result<Option<Arc<Manifest>>> {
        self.call(id, |collection| collection.patch(&id.name, &PatchParams::apply(manager), &Patch::Merge(patch))).await
    }

    /// Sets one field of the object that has this resource version.
    async fn swap(
        &self,
        id: &ObjectRef,
        version: &str,
        (subresource, pointer): Field,
        value: Json,
    ) -> Result<Option<Arc<Manifest>>> {
        // A merge patch could not store a null. Setting a stale version is a conflict, which a `test` is not.
        let patch = json!([
            {"op": "replace", "path": "/metadata/resourceVersion", "value": version},
            {"op": "add", "path": pointer, "value": value},
        ]);
        let patch = Patch::<()>::Json(serde_json::from_value(patch).map_err(ApiError::unanswered)?);
        let build = |collection: Request| match subresource {
            Some(subresource) => collection.patch_subresource(subresource, &id.name, &patch_params(), &patch),
            None => collection.patch(&id.name, &patch_params(), &patch),
        };
        self.call(id, build).await
    }

    /// As [`Self::get`]. If the object still has `bare_version`, at which it had no finalizer, it gets this one.
    pub async fn get_guarded(
        &self,
        id: &ObjectRef,
        bare_version: Option<&str>,
        finalizer: &str,
    ) -> Result<Option<Arc<Manifest>>> {
        if let Some(version) = bare_version {
            match self.swap(id, version, FINALIZERS, json!([finalizer])).await {
                Err(error) if error.is_conflict() => {}
                result => return result,
            }
        }
        self.get(id).await
    }

    /// Sets the field to what `change` makes of the object, if anything, and touches no other.
    /// It starts again when somebody else wrote first.
    /// `None` if the object is gone, or another has taken its name.
    async fn modify(
        &self,
        known: &Arc<Manifest>,
        field: Field,
        change: impl Fn(&Manifest) -> Option<Json>,
    ) -> Result<Option<Arc<Manifest>>> {
        let (id, mut current, mut conflicts) = (&known.id, known.clone(), 0);
        loop {
            let Some(value) = change(&current) else { return Ok(Some(current)) };
            match self.swap(id, &current.metadata.resource_version, field, value).await {
                Err(error) if error.is_conflict() && conflicts < MAX_CONFLICTS => conflicts += 1,
                result => return result,
            }
            match self.get(id).await? {
                Some(newer) if newer.metadata.uid == known.metadata.uid => current = newer,
                _ => return Ok(None),
            }
        }
    }

    /// Returns the object as it then is. One that is being deleted cannot get a finalizer, and is left as it is.
    pub async fn set_finalizer(&self, known: &Arc<Manifest>, name: &str, on: bool) -> Result<Option<Arc<Manifest>>> {
        let change = |current: &Manifest| {
            if current.has_finalizer(name) == on || (on && current.is_deleting()) {
                return None;
            }
            let others = current.metadata.finalizers.iter().map(String::as_str).filter(|other| *other != name);
            Some(others.chain(on.then_some(name)).collect())
        };
        self.modify(known, FINALIZERS, change).await
    }

    /// Replaces the whole status, if it differs. Returns the object as it then is.
    pub async fn set_status(&self, known: &Arc<Manifest>, status: &Json) -> Result<Option<Arc<Manifest>>> {
        let change = |current: &Manifest| (current.raw_status() != status).then(|| status.clone());
        self.modify(known, STATUS, change).await
    }

    pub async fn crd<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        found(send(&self.client, crds().get(name, &GetParams::default())).await)
    }

    pub async fn crd_metadata(&self, name: &str) -> Result<Option<Manifest>> {
        let found = found(send::<Json>(&self.client, crds().get_metadata(name, &GetParams::default())).await)?;
        Ok(found.map(Manifest::from))
    }

    pub async fn apply_crd(&self, name: &str, crd: &Json) -> Result<()> {
        self.patch_crd(name, crd, patch_params()).await
    }

    /// A dry run of [`Self::apply_crd`]. Returns what the API server has against the CRD itself.
    pub async fn try_crd(&self, name: &str, crd: &Json) -> Result<Option<String>> {
        match self.patch_crd(name, crd, patch_params().dry_run().validation_strict()).await {
            Err(ApiError { code: 400 | 413 | 422, message }) => Ok(Some(message)),
            other => other.map(|()| None),
        }
    }

    async fn patch_crd(&self, name: &str, crd: &Json, params: PatchParams) -> Result<()> {
        send::<IgnoredAny>(&self.client, crds().patch_metadata(name, &params.force(), &Patch::Apply(crd)))
            .await
            .map(drop)
    }

    /// Whether the CRD of this object is being deleted, or gone.
    pub async fn is_kind_leaving(&self, object: &ObjectRef) -> Result<bool> {
        let Some(kind) = self.kind(&object.group, &object.kind) else { return Ok(true) };
        if kind.group.is_empty() {
            return Ok(false);
        }
        Ok(self.crd_metadata(&format!("{}.{}", kind.plural, kind.group)).await?.is_none_or(|crd| crd.is_deleting()))
    }
}

fn crds() -> Request {
    Request::new(CustomResourceDefinition::url_path(&(), None))
}
