//! Feeds the index from watches.

pub mod kinds;
pub mod records;

use std::{borrow::Cow, collections::HashSet, fmt::Debug, sync::Arc};

use futures::{Stream, StreamExt};
use kube::{
    Api, Resource,
    api::{ApiResource, DynamicObject, ObjectMeta, PartialObjectMeta},
    core::DynamicResourceScope,
    runtime::{
        WatchStreamExt,
        watcher::{self, Event},
    },
};
use serde::{Deserialize, Deserializer, Serialize, de::DeserializeOwned};
use serde_json::{Value as Json, value::RawValue};
use tokio::task::JoinSet;

use super::{context::Context, queue::Priority};
use crate::{
    cluster::{Kind, decode, trim},
    manifest::{Manifest, ObjectRef},
    store::envelope::SECRET_TYPE,
    telemetry::causes,
};

pub type Metadata = PartialObjectMeta<DynamicObject>;

/// An object that always decodes, so that none can fail the list or the watch of its whole kind.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
struct Whole {
    #[serde(skip)]
    metadata: ObjectMeta,
    object: Json,
}

impl<'de> Deserialize<'de> for Whole {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let object = decode::object(&Box::<RawValue>::deserialize(deserializer)?);
        let text = |field: &str| object["metadata"][field].as_str().map(str::to_owned);
        let (name, namespace, resource_version) = (text("name"), text("namespace"), text("resourceVersion"));
        Ok(Self { metadata: ObjectMeta { name, namespace, resource_version, ..ObjectMeta::default() }, object })
    }
}

impl Resource for Whole {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::kind(resource)
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::group(resource)
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::version(resource)
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::plural(resource)
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

/// A list and then a watch, both repeated for ever after failures.
pub fn events<K>(api: Api<K>, config: watcher::Config, what: String) -> impl Stream<Item = Event<K>> + Send + Unpin
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let events = watcher::watcher(api, config).default_backoff();
    let log = move |error: &watcher::Error| match has_expired(error) {
        true => tracing::debug!("listing {what} again, because the API server has forgotten that version"),
        false => tracing::warn!(error = %causes(error), "cannot watch {what}"),
    };
    Box::pin(events.filter_map(move |event| std::future::ready(event.inspect_err(&log).ok())))
}

/// The API server keeps only minutes of history. After these, the watcher starts again from a fresh list.
fn has_expired(error: &watcher::Error) -> bool {
    use watcher::Error::{InitialListFailed, WatchError};
    matches!(error, WatchError(status) | InitialListFailed(kube::Error::Api(status)) if status.code == http::StatusCode::GONE)
}

/// Watches a kind in every namespace that this controller serves. Of core kinds, only metadata is sent.
pub fn start(context: &Arc<Context>, kind: &Kind, tasks: &mut JoinSet<()>) {
    // Those of another shard's namespaces say what this one's may read.
    let is_for_all = kind.includes(&ObjectRef::input_grants(""));
    let namespaces = match kind.namespaced && !is_for_all && !context.shard.namespaces.is_empty() {
        true => context.shard.namespaces.iter().cloned().map(Some).collect(),
        false => vec![None],
    };
    for namespace in namespaces {
        let name = format!("{}.{} in {}", kind.plural, kind.group, namespace.as_deref().unwrap_or("the cluster"));
        let watch = Watch { context: context.clone(), kind: kind.clone(), namespace, name };
        if kind.group.is_empty() {
            tasks.spawn(watch.run::<Metadata>());
        } else {
            context.index.lock().set_listed(&watch.name, false);
            tasks.spawn(watch.run::<Whole>());
        }
    }
}

struct Watch {
    context: Arc<Context>,
    kind: Kind,
    namespace: Option<String>,
    name: String,
}

/// Nothing waits for the list of a watch that has been stopped.
impl Drop for Watch {
    fn drop(&mut self) {
        self.context.index.lock().set_listed(&self.name, true);
    }
}

impl Watch {
    async fn run<K>(self)
    where
        K: Resource<DynamicType = ApiResource, Scope = DynamicResourceScope>,
        K: Clone + Serialize + DeserializeOwned + Debug + Send + 'static,
    {
        let resource = self.kind.resource();
        let client = self.context.cluster.client();
        let api = match &self.namespace {
            Some(namespace) => Api::<K>::namespaced_with(client, namespace, &resource),
            None => Api::all_with(client, &resource),
        };
        let mut config = watcher::Config::default();
        if self.kind.group.is_empty() && self.kind.kind == "Secret" {
            // Records have a watch of their own, and may be most of all Secrets.
            config = config.fields(&format!("type!={SECRET_TYPE}"));
        }
        let mut events = events(api, config, self.name.clone());
        let mut listed = HashSet::new();
        while let Some(event) = events.next().await {
            match event {
                Event::Init => listed.clear(),
                Event::InitApply(object) => drop(listed.insert(self.put(&object, Priority::Routine))),
                Event::InitDone => self.end_list(&std::mem::take(&mut listed)),
                Event::Apply(object) => drop(self.put(&object, Priority::Urgent)),
                Event::Delete(object) => self.context.update(|index| index.remove(&self.key(&object))),
            }
        }
    }

    fn key(&self, object: &impl Resource) -> ObjectRef {
        let (namespace, name) = (object.meta().namespace.as_deref(), object.meta().name.as_deref());
        ObjectRef::new(&self.kind.group, &self.kind.kind, namespace.unwrap_or_default(), name.unwrap_or_default())
    }

    fn put(&self, object: &(impl Resource + Serialize), priority: Priority) -> ObjectRef {
        let key = self.key(object);
        let mut object = serde_json::to_value(object).unwrap_or_default();
        trim(&mut object);
        let object = Arc::new(Manifest::named(key.clone(), object.into()));
        self.context.update(|index| index.put(&object, priority));
        key
    }

    fn end_list(&self, listed: &HashSet<ObjectRef>) {
        let scope = |key: &ObjectRef| {
            self.kind.includes(key) && self.namespace.as_ref().is_none_or(|own| *own == key.namespace)
        };
        self.context.update(|index| {
            index.set_listed(&self.name, true);
            index.keep_only(scope, listed)
        });
    }
}
