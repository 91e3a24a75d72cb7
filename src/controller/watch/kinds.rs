//! Watches the objects of every CRD of the bridge, for as long as it exists.
//!
//! CRDs decide this, not Providers: objects must stay deletable after their type has left `spec.resources`.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use futures::StreamExt;
use kube::{
    Api, ResourceExt,
    api::{ApiResource, GroupVersionKind},
    runtime::watcher::{Config, Event},
};
use serde::Deserialize;
use serde_json::Value as Json;
use tokio::task::JoinSet;

use super::Metadata;
use crate::{
    cluster::Kind,
    controller::{
        context::Context,
        index::CRD_WATCH,
        queue::{Priority, Task, back_off},
        retry::SHORT_BACK_OFF,
        watch,
    },
    manifest::{Class, ObjectRef},
    schema::names,
};

/// A CRD without its schema.
#[derive(Deserialize)]
struct Crd {
    spec: CrdSpec,
    #[serde(default)]
    status: Json,
}

#[derive(Deserialize)]
struct CrdSpec {
    group: String,
    scope: String,
    names: CrdNames,
}

#[derive(Deserialize)]
struct CrdNames {
    kind: String,
    plural: String,
}

impl Crd {
    fn served_kind(self) -> Option<Kind> {
        let conditions = self.status["conditions"].as_array()?;
        conditions.iter().find(|condition| condition["type"] == "Established" && condition["status"] == "True")?;
        let CrdSpec { group, scope, names: CrdNames { kind, plural } } = self.spec;
        Some(Kind { group, kind, plural, namespaced: scope == "Namespaced" })
    }
}

struct Followed {
    uid: Option<String>,
    kind: Kind,
    watches: JoinSet<()>,
}

struct Kinds {
    context: Arc<Context>,
    /// By the name of the CRD.
    followed: BTreeMap<String, Followed>,
}

pub async fn follow(context: Arc<Context>) {
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("apiextensions.k8s.io", "v1", CRD_WATCH));
    let mut events =
        watch::events(Api::<Metadata>::all_with(context.cluster.client(), &resource), Config::default(), "CRDs".into());
    let mut kinds = Kinds { context, followed: BTreeMap::new() };
    let mut listed = HashSet::new();
    while let Some(event) = events.next().await {
        match event {
            Event::Init => listed.clear(),
            Event::InitApply(crd) | Event::Apply(crd) if is_ours(&crd.name_any()) => {
                listed.insert(crd.name_any());
                kinds.put(&crd).await;
            }
            Event::InitApply(_) | Event::Apply(_) => {}
            Event::Delete(crd) => kinds.remove(&crd.name_any()).await,
            Event::InitDone => {
                for name in Vec::from_iter(kinds.followed.keys().filter(|name| !listed.contains(*name)).cloned()) {
                    kinds.remove(&name).await;
                }
                kinds.context.index.lock().set_listed(CRD_WATCH, true);
            }
        }
    }
}

fn is_ours(crd: &str) -> bool {
    crd.split_once('.').is_some_and(|(plural, group)| {
        names::label_of(group).is_some()
            || (group == names::GROUP && ["providers", "modules", "inputgrants"].contains(&plural))
    })
}

impl Kinds {
    async fn put(&mut self, crd: &Metadata) {
        let name = crd.name_any();
        if self.followed.get(&name).is_none_or(|followed| followed.uid != crd.uid()) {
            self.remove(&name).await;
            // A CRD that is not served yet has no objects, and sends another event when it is.
            let Some(kind) = self.read(&name).await.and_then(Crd::served_kind) else { return };
            self.context.cluster.register(kind.clone());
            let mut watches = JoinSet::new();
            watch::start(&self.context, &kind, &mut watches);

            self.followed.insert(name.clone(), Followed { uid: crd.uid(), kind, watches });
        }
        if let (Some(followed), Some(_)) = (self.followed.get(&name), &crd.metadata.deletion_timestamp) {
            self.context.update(|index| index.wake_all(|key| followed.kind.includes(key)));
        }
    }

    /// Going on without the CRD would hide its objects, and with them their claims on others.
    async fn read(&self, name: &str) -> Option<Crd> {
        let mut failures = 0;
        loop {
            match self.context.cluster.crd(name).await {
                Ok(crd) => return crd,
                Err(error) => tracing::warn!(%error, "cannot read the CRD {name}"),
            }
            tokio::time::sleep(back_off(failures, SHORT_BACK_OFF)).await;
            failures += 1;
        }
    }

    /// Tasks that are running are not touched: they belong to the queue.
    async fn remove(&mut self, name: &str) {
        let Some(Followed { kind, mut watches, .. }) = self.followed.remove(name) else { return };
        watches.shutdown().await;
        self.context.cluster.unregister(&kind);
        self.context.update(|index| index.keep_only(|key| kind.includes(key), &HashSet::new()));
        // Its Provider or a Module may still ask for it.
        let provider = names::provider_of(&kind.group).map(ObjectRef::provider);
        self.context.queue.wake(provider.map(|provider| (Task::Reconcile(provider), Priority::Urgent)));
        self.context.seen.lock().retain(|key, _| key.class() != Class::Module);
        self.context.update(|index| index.wake_modules(Priority::Urgent));
    }
}
