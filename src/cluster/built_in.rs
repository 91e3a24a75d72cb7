//! Secrets, Leases and Events, in the types of k8s-openapi.

use std::marker::PhantomData;

use kube::{
    ResourceExt,
    api::{GetParams, ListParams, ObjectMeta, Patch, PostParams},
    core::Request,
};
use serde::{
    Deserialize, Serialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::Value as Json;

use super::{
    call::{ApiError, Result, delete_params, found, patch_params, post_params, send},
    kinds::BuiltIn,
};

/// The objects of one kind in one namespace. It stands in for `kube::Api`, which may log a reply.
#[derive(Clone)]
pub struct Objects<K> {
    client: kube::Client,
    collection: Request,
    kind: PhantomData<K>,
}

#[derive(Deserialize)]
struct List<K> {
    items: Option<Vec<K>>,
}

#[derive(Deserialize)]
struct Head {
    metadata: ObjectMeta,
}

impl<K: BuiltIn + Serialize + DeserializeOwned> Objects<K> {
    pub(super) fn new(client: kube::Client, namespace: &str) -> Self {
        Self { client, collection: Request::new(K::url_path(&(), Some(namespace))), kind: PhantomData }
    }

    pub async fn get(&self, name: &str) -> Result<Option<K>> {
        if !super::is_name(name) {
            return Ok(None);
        }
        found(send(&self.client, self.collection.get(name, &GetParams::default())).await)
    }

    pub async fn list(&self, selector: &str) -> Result<Vec<K>> {
        let list: List<K> = send(&self.client, self.collection.list(&ListParams::default().labels(selector))).await?;
        Ok(list.items.unwrap_or_default())
    }

    pub async fn list_metadata(&self, selector: &str) -> Result<Vec<ObjectMeta>> {
        let request = self.collection.list_metadata(&ListParams::default().labels(selector));
        let list: List<Head> = send(&self.client, request).await?;
        Ok(list.items.into_iter().flatten().map(|head| head.metadata).collect())
    }

    pub async fn create(&self, object: &K) -> Result<K> {
        send(&self.client, self.collection.create(&post_params(), body(object)?)).await
    }

    /// A dry run of [`Self::create`]. A name that is taken is no error, since the object is validated before that.
    pub async fn try_create(&self, object: &K) -> Result<()> {
        let params = PostParams { dry_run: true, ..post_params() };
        match send::<IgnoredAny>(&self.client, self.collection.create(&params, body(object)?)).await {
            Err(error) if error.is_conflict() => Ok(()),
            other => other.map(drop),
        }
    }

    /// A compare-and-swap on the object's resource version.
    ///
    /// Only for objects that nobody else writes: a label or annotation that it lacks is lost, with its owners.
    pub async fn replace(&self, object: &K) -> Result<K> {
        send(&self.client, self.collection.replace(&object.name_any(), &post_params(), body(object)?)).await
    }

    /// A merge patch, and a compare-and-swap if it has a resource version.
    pub async fn patch(&self, name: &str, patch: &Json) -> Result<K> {
        send(&self.client, self.collection.patch(name, &patch_params(), &Patch::Merge(patch))).await
    }

    /// With a `version`, deletes only that one. An object that is already gone is no error.
    pub async fn delete(&self, name: &str, version: Option<&str>) -> Result<()> {
        found(send::<IgnoredAny>(&self.client, self.collection.delete(name, &delete_params(version))).await).map(drop)
    }
}

fn body(object: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(object).map_err(ApiError::unanswered)
}
