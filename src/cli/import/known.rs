//! The resources that there are already: in the state folder, in a cluster, and in the files.

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::Context as _;
use futures::{StreamExt, stream};
use serde_json::Value as Json;

use super::{
    bulk::PARALLELISM,
    context::Context,
    links::{Links, Party},
};
use crate::{
    engine::RecordSummary,
    manifest::{Coordinates, Manifest, Mode, ObjectRef},
    store::{RecordStore, access::Recorded},
    ui::{progress::Progress, terminal},
};

/// Only those of the kind's provider.
#[derive(Default)]
pub struct Known<'a> {
    /// The names that a new resource cannot have.
    pub names: HashSet<String>,
    pub links: Links,
    owners: HashMap<String, ObjectRef>,
    recorded: Option<&'a Recorded>,
}

impl<'a> Known<'a> {
    pub async fn read(context: &'a Context<'a>, progress: &Progress) -> anyhow::Result<Self> {
        let mut known = Self::default();
        let mut stored = known.read_folder(context)?;
        if let Some(cluster) = &context.cluster {
            let recorded = known.recorded.insert(cluster.recorded().await?).0.keys();
            known.names.extend(rival_names(context, recorded));
            // The new manifests are for the cluster, which cannot read what this folder manages.
            stored.retain(|id, _| context.stack.objects.contains_key(id));
        }
        known.names.extend(rival_names(context, context.stack.objects.keys()));

        let mut pending = Vec::new();
        for object in context.stack.objects.values().filter(|it| it.id.group == context.id.group && it.id.has_record())
        {
            let manifest = object.parse();
            let view = stored.remove(&object.id).and_then(|record| record.status.at_provider);
            match view.or_else(|| manifest.status().at_provider.clone()) {
                Some(view) => known.offer(context, &manifest, &view)?,
                None if manifest.spec.import.is_some() || is_observer(&manifest) => pending.push(manifest),
                None => {}
            }
        }
        // A record with an address is that of an instance's child or of Terraform files, which no manifest may rely on.
        for record in stored.into_values().filter(|record| record.address.is_none()) {
            known.offer(context, &record.manifest.into(), &record.status.at_provider.unwrap_or_default())?;
        }
        if !pending.is_empty() {
            known.read_pending(context, pending, progress).await?;
        }
        Ok(known)
    }

    /// The resource that manages an object with these claims, or is about to.
    pub fn owner(&self, claims: &[String]) -> Option<ObjectRef> {
        claims.iter().find_map(|claim| self.owners.get(claim).or_else(|| self.recorded?.holders(claim).next()).cloned())
    }

    fn read_folder(&mut self, context: &Context) -> anyhow::Result<HashMap<ObjectRef, RecordSummary>> {
        let (store, is_related) = (&context.store, |id: &ObjectRef| id.group == context.id.group);
        let pushed = BTreeSet::from_iter(store.given_away()?.into_iter().filter(is_related));
        if let (Some(first), None) = (pushed.first(), &context.cluster) {
            terminal::warn(&format!(
                "records such as {first} were pushed to a cluster: give --cluster to skip their objects"
            ));
        }
        let mut records = HashMap::new();
        for id in store.list()?.into_iter().filter(is_related) {
            let cannot = || format!("cannot tell which object {id} manages: its record cannot be read");
            let Some(record) = store.read(&id).with_context(cannot)? else { continue };
            let summary = RecordSummary::of(&record).map_err(anyhow::Error::msg).with_context(cannot)?;
            self.owners.extend(summary.links.claims.iter().map(|claim| (claim.clone(), id.clone())));
            records.insert(id, summary);
        }
        self.names.extend(rival_names(context, records.keys().chain(&pushed)));
        Ok(records)
    }

    /// Finds the objects that manifests will adopt or observe once they are applied.
    async fn read_pending(
        &mut self,
        context: &Context<'_>,
        all: Vec<Manifest>,
        progress: &Progress,
    ) -> anyhow::Result<()> {
        let doing = "Reading the objects of manifests that are not applied";
        let outcomes = progress.counting(doing, all.len(), async |bar| {
            let finds = stream::iter(&all).map(|manifest| context.engine.find(context.request(manifest.clone())));
            finds.buffered(PARALLELISM).inspect(|_| bar.inc(1)).collect::<Vec<_>>().await
        });
        for (manifest, outcome) in all.iter().zip(outcomes.await) {
            if let Some(view) = outcome.planned {
                self.offer(context, manifest, &view.public())?;
                let claims = outcome.assumed_free.into_iter().filter(|_| !is_observer(manifest));
                self.owners.extend(claims.map(|claim| (claim, manifest.id.clone())));
            } else if let Some(problem) = outcome.status.errors().next() {
                terminal::warn(&format!("cannot tell which object {} names: {}", manifest.id, problem.message));
            }
        }
        Ok(())
    }

    fn offer(&mut self, context: &Context, manifest: &Manifest, view: &Json) -> anyhow::Result<()> {
        let Manifest { id, metadata, spec, .. } = manifest;
        let is_readable = id.namespace == context.id.namespace && metadata.writer.is_none() && !manifest.is_deleting();
        let Some(type_name) = context.schemas.type_of_kind(&id.kind).filter(|_| is_readable) else { return Ok(()) };
        if let Some(schema) = &context.schemas.resource(type_name)? {
            let config = &spec.provider_config_ref.resolve(id.provider_name().unwrap_or_default(), &id.namespace);
            self.links.offer(&Party { id, schema, config, view, is_observer: is_observer(manifest) });
        }
        Ok(())
    }
}

fn is_observer(manifest: &Manifest) -> bool {
    manifest.spec.lifecycle.mode == Mode::Observe
}

fn rival_names<'i>(context: &Context, ids: impl Iterator<Item = &'i ObjectRef>) -> Vec<String> {
    let Coordinates { group, kind, namespace, .. } = &*context.id;
    ids.filter(|id| (&id.group, &id.kind, &id.namespace) == (group, kind, namespace))
        .map(|id| id.name.clone())
        .collect()
}
