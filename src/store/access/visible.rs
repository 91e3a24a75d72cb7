//! What a person's own rights show of a cluster. It reads no Secret, and so no record.

use std::{collections::BTreeSet, sync::Arc};

use anyhow::{Context, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;

use super::{Access, CONCURRENT_LISTS};
use crate::{
    cluster::{self, ApiError, Kind},
    graph::overview::{self, Overview},
    manifest::{Manifest, ObjectRef},
    schema::names,
};

#[derive(Clone, Copy)]
pub enum Scope<'a> {
    All,
    /// Its objects, and those of cluster-scoped kinds.
    Namespace(&'a str),
    /// All, but only this namespace for each kind that may not be listed everywhere.
    AtLeast(&'a str),
}

#[derive(Default)]
pub struct Visible {
    pub objects: Vec<Arc<Manifest>>,
    /// The kinds of resources and instances that may not be listed.
    pub forbidden: Vec<Kind>,
    /// The same of the other kinds, which tenants are not meant to see.
    withheld: Vec<Kind>,
    /// The objects of other namespaces that may not be read.
    refused: BTreeSet<ObjectRef>,
}

fn any_of(kind: &Kind) -> ObjectRef {
    ObjectRef::new(&kind.group, &kind.kind, "", "")
}

/// `None` if it is forbidden.
fn allowed<T: Default>(result: anyhow::Result<T>) -> anyhow::Result<Option<T>> {
    match result {
        Err(error) if error.downcast_ref().is_some_and(ApiError::is_forbidden) => Ok(None),
        // Its CRD has just been deleted.
        Err(error) if error.downcast_ref().is_some_and(ApiError::is_not_found) => Ok(Some(T::default())),
        other => other.map(Some),
    }
}

impl Visible {
    pub fn overview(&self, now: Timestamp) -> Overview {
        let is_hidden = |id: &ObjectRef| {
            self.refused.contains(id) || self.forbidden.iter().chain(&self.withheld).any(|kind| kind.includes(id))
        };
        Overview::of(&self.objects, is_hidden, now)
    }
}

impl Access {
    /// The objects that have a status and match the label selector. Fails if no resource or instance may be listed.
    pub async fn visible(&self, scope: Scope<'_>, selector: &str) -> anyhow::Result<Visible> {
        if let Scope::Namespace(name) | Scope::AtLeast(name) = scope {
            ensure!(cluster::is_name(name), "{name:?} cannot be the name of a namespace");
        }
        let mut kinds = Vec::new();
        for group in self.cluster.client().list_api_groups().await.map_err(ApiError::from)?.groups {
            if group.name == names::GROUP || names::label_of(&group.name).is_some() {
                kinds.extend(self.kinds(&group.name).await?.into_iter().filter(|kind| any_of(kind).has_status()));
            }
        }
        ensure!(!kinds.is_empty(), "{} serves no kind of tfbridge", self.url);
        let managed = kinds.iter().filter(|kind| any_of(kind).has_record()).count();
        let lists = stream::iter(kinds).map(|kind| async move {
            let found = self.list_within(&kind, scope, selector).await;
            found.with_context(|| format!("cannot list {}.{}", kind.plural, kind.group)).map(|found| (kind, found))
        });
        let mut visible = Visible::default();
        for (kind, found) in lists.buffered(CONCURRENT_LISTS).try_collect::<Vec<_>>().await? {
            match found {
                Some(objects) => visible.objects.extend(objects),
                None if any_of(&kind).has_record() => visible.forbidden.push(kind),
                None => visible.withheld.push(kind),
            }
        }
        let place = match scope {
            Scope::All => "across namespaces: name one with --namespace".to_owned(),
            Scope::Namespace(name) | Scope::AtLeast(name) => format!("in the namespace {name}"),
        };
        ensure!(managed == 0 || visible.forbidden.len() < managed, "you may list no resource or instance {place}");
        Ok(visible)
    }

    async fn list_within(
        &self,
        kind: &Kind,
        scope: Scope<'_>,
        selector: &str,
    ) -> anyhow::Result<Option<Vec<Arc<Manifest>>>> {
        let tries = match scope {
            Scope::All => vec![None],
            Scope::AtLeast(name) if kind.namespaced => vec![None, Some(name)],
            Scope::Namespace(name) | Scope::AtLeast(name) => vec![Some(name)],
        };
        for namespace in tries {
            if let Some(objects) = allowed(self.list(kind, namespace, selector).await)? {
                return Ok(Some(objects.into_iter().map(|object| Arc::new(object.into())).collect()));
            }
        }
        Ok(None)
    }

    /// Adds what the objects of this namespace read or wait for in others, at any distance.
    pub async fn look_beyond(&self, namespace: &str, visible: &mut Visible) -> anyhow::Result<()> {
        let mut asked = BTreeSet::from_iter(visible.objects.iter().map(|object| object.id.clone()));
        let mut pending = visible.objects.clone();
        while let Some(object) = pending.pop() {
            let named = overview::sources(&object).chain(object.status().waiting_for.iter().map(ObjectRef::from));
            for id in named.filter(|id| id.has_status() && ![namespace, ""].contains(&id.namespace.as_str())) {
                if !asked.insert(id.clone()) {
                    continue;
                }
                match allowed(self.object(&id).await)? {
                    Some(found) => {
                        pending.extend(found.clone());
                        visible.objects.extend(found);
                    }
                    None => drop(visible.refused.insert(id)),
                }
            }
        }
        Ok(())
    }
}
