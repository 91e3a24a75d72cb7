//! `state restore`: gathers what the site, the files and the cloud know, and writes the records that `rules` allows.

pub mod finding;
mod rules;
mod scene;
pub mod site;
mod survey;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::Context as _;
use bytes::Bytes;
use futures::{StreamExt, stream};

use self::{
    finding::{Action, Finding},
    scene::Scene,
    site::{Present, Site},
};
use super::{
    Context,
    instance::{assembly::Assembly, catalogue::Catalogue},
    preview,
};
use crate::{
    engine::{RecordSummary, Restorable, Sighting},
    install::modules::Fetcher,
    manifest::{Class, Manifest, ObjectRef, stack::Stack},
    module::revision,
    store::{backup::Backup, snapshot::Snapshot},
};

const CONCURRENT_WRITES: usize = 8;

pub struct Restoration<'a> {
    site: &'a Site,
    present: Present,
    revisions: BTreeMap<ObjectRef, Bytes>,
    pub scene: Scene,
}

impl<'a> Restoration<'a> {
    pub async fn begin(site: &'a Site, backup: &Backup) -> anyhow::Result<Self> {
        let (mut scene, mut revisions) = (Scene::default(), BTreeMap::new());
        for entry in &backup.records {
            let (id, bytes) = (entry.object.clone(), Bytes::from(entry.record.clone()));
            if id.has_record() {
                let saved = Restorable::open(&id, bytes).map_err(anyhow::Error::msg);
                scene.saved.insert(id, saved.with_context(|| format!("cannot read {} in the backup", entry.object))?);
            } else {
                revisions.insert(id, bytes);
            }
        }
        let mut restoration = Self { site, present: Present::default(), revisions, scene };
        restoration.look().await?;
        Ok(restoration)
    }

    /// Reads the site, which may have changed while the cloud was asked.
    pub async fn look(&mut self) -> anyhow::Result<()> {
        self.present = self.site.look().await?;
        let Present { records, objects, serials } = &self.present;
        let stored = records.records.iter().filter(|(id, _)| id.has_record());
        self.scene.stored =
            stored.map(|(id, it)| (id.clone(), it.clone().and_then(|it| Restorable::open(id, it)))).collect();
        let live = objects.iter().filter(|(id, _)| id.has_record());
        self.scene.live =
            live.map(|(id, it)| (id.clone(), Arc::new(Manifest::named(id.clone(), it.clone())))).collect();
        self.scene.serials.clone_from(serials);
        Ok(())
    }

    /// The records that are there, and those of the backup in the gaps.
    pub fn merged_records(&self) -> Snapshot {
        let mut merged = self.present.records.clone();
        for (id, saved) in &self.scene.saved {
            merged.records.entry(id.clone()).or_insert_with(|| Ok(saved.bytes.clone()));
        }
        merged
    }

    /// Takes in the files and asks the cloud. The context's store is [`Self::merged_records`]. Returns warnings.
    pub async fn survey(
        &mut self,
        context: &Context,
        mut stack: Stack,
        fetcher: &Fetcher,
    ) -> anyhow::Result<Vec<String>> {
        let mut warnings = Vec::new();
        self.add_live(&mut stack, |id| !id.has_record());
        let is_unborn = |id: &ObjectRef| id.class() == Class::Instance && !self.scene.live.contains_key(id);
        if stack.objects.keys().any(is_unborn) && !self.scene.skips_cloud {
            self.site.supply(&mut stack).await?;
            match with_children(context, stack.clone(), fetcher).await {
                Ok(expanded) => stack = expanded,
                Err(error) => {
                    warnings.push(format!("children that were added since the backup are not listed: {error:#}"))
                }
            }
        }
        let written = stack.objects.values().filter(|object| object.id.has_record());
        self.scene.written = written.map(|object| (object.id.clone(), Arc::new(object.parse()))).collect();
        if self.scene.skips_cloud {
            let remote = self.scene.saved.iter().filter(|(_, saved)| saved.has_object() && !saved.is_logical());
            self.scene.sightings = remote.map(|(id, _)| (id.clone(), Sighting::Unread(String::new()))).collect();
            return Ok(warnings);
        }
        self.add_live(&mut stack, ObjectRef::has_record);
        for (id, record) in self.merged_records().records {
            if let (false, Ok(record)) = (stack.objects.contains_key(&id), record)
                && let Ok(summary) = RecordSummary::of(&record)
            {
                preview::insert(&mut stack, &id, &summary.manifest);
            }
        }
        self.site.supply(&mut stack).await?;
        survey::survey(context, stack, &mut self.scene).await?;
        Ok(warnings)
    }

    fn add_live(&self, stack: &mut Stack, is_wanted: impl Fn(&ObjectRef) -> bool) {
        for (id, live) in &self.present.objects {
            if is_wanted(id) && !stack.objects.contains_key(id) {
                preview::insert(stack, id, live);
            }
        }
    }

    /// With `writes`, a record that could not be stored is among the skipped.
    pub async fn conclude(self, context: &Context, writes: bool) -> anyhow::Result<BTreeMap<ObjectRef, Finding>> {
        let Self { site, present, revisions, scene } = self;
        let mut read = BTreeSet::from_iter(scene.stored.values().flatten().flat_map(|it| it.record.links().reads));
        let pins = scene.live.values().chain(scene.written.values()).filter_map(|it| it.spec.revision.clone());
        let pins = BTreeSet::from_iter(pins);
        let mut findings = rules::judge(scene, context.engine.clock().now());
        if !writes {
            return Ok(findings);
        }
        read.extend(findings.values().filter_map(|it| it.record.as_ref()).flat_map(|it| it.record.links().reads));
        for (id, encoded) in &revisions {
            let is_pinned = revision::named_by(id).is_some_and(|(_, id)| pins.contains(id));
            if (read.contains(id) || is_pinned) && !present.records.records.contains_key(id) {
                site.add_revision(id, encoded).await.with_context(|| format!("cannot restore {id}"))?;
            }
        }
        // An instance would make again a child whose record it did not find.
        for class in [Class::Resource, Class::Instance] {
            let due = findings.iter_mut().filter(|(id, _)| id.class() == class);
            let write = async |(id, finding): (&ObjectRef, &mut Finding)| {
                let Some(record) = &finding.record else { return };
                if let Err(error) = site.add(id, record).await {
                    (finding.action, finding.needs_person, finding.message) =
                        (Action::Skip, true, format!("{error:#}"));
                }
            };
            stream::iter(due).for_each_concurrent(CONCURRENT_WRITES, write).await;
        }
        Ok(findings)
    }
}

async fn with_children(context: &Context, mut stack: Stack, fetcher: &Fetcher) -> anyhow::Result<Stack> {
    let (catalogue, errors) = Catalogue::read(&mut stack, &context.engine, Some(fetcher)).await;
    match errors.first() {
        Some(error) => anyhow::bail!("{error}"),
        None => Assembly::new(context.clone(), stack, &catalogue).into_stack().await,
    }
}
