//! `state list`, `state show` and `state rm` for a cluster.

use std::{collections::BTreeMap, process::ExitCode};

use anyhow::{Context, bail, ensure};
use serde_json::json;

use crate::{
    cli::local::{families::Families, state},
    manifest::ObjectRef,
    store::{
        RecordStore,
        access::{Access, Address},
        envelope::{self, Envelope},
        folder::Store,
        snapshot::Snapshot,
    },
    ui::terminal,
};

pub struct ClusterRecords {
    access: Access,
    envelopes: BTreeMap<ObjectRef, Envelope>,
    pub snapshot: Snapshot,
}

impl ClusterRecords {
    pub async fn read(address: &Address) -> anyhow::Result<Self> {
        let access = Access::find(address).await?;
        let mut envelopes = access.records().envelopes().await?;
        // Their names become paths in the local backups.
        envelopes.retain(|id, _| id.has_valid_names());
        let snapshot = Snapshot::of_cluster(access.records(), &envelopes);
        Ok(Self { access, envelopes, snapshot })
    }

    /// `local` gets the backups.
    pub async fn remove(&self, id: &ObjectRef, local: &Store, json: bool) -> anyhow::Result<ExitCode> {
        let families = Families::of(&self.snapshot)?;
        let children = Vec::from_iter(families.children(id).filter(|child| self.envelopes.contains_key(child)));
        for id in children.iter().copied().chain([id]) {
            // Nobody comes back to the record of a resource that is gone.
            let is_busy =
                envelope::is_unfinished(&self.envelopes[id].head.metadata) && self.access.object(id).await?.is_some();
            ensure!(!is_busy, "a change of {id} is under way; wait for it");
        }
        let _lock = local.lock()?;
        let mut forgotten = Vec::new();
        for child in children {
            forgotten.push((child.clone(), self.forget(child, local).await?));
        }
        let backup = self.forget(id, local).await?;
        let code = state::report_forgotten(id.clone(), Some(backup), forgotten, json)?;
        if self.access.object(id).await?.is_some_and(|live| live.status().implies_record()) {
            terminal::note(&format!(
                "{id} stops with InvalidRecord until its object is imported. Deleting it now touches nothing"
            ));
        }
        Ok(code)
    }

    /// Returns where the backup is.
    async fn forget(&self, id: &ObjectRef, local: &Store) -> anyhow::Result<String> {
        let envelope = &self.envelopes[id];
        let backup = match self.snapshot.read(id) {
            Ok(Some(record)) => local.back_up(id, &record),
            _ => {
                let secrets = Vec::from_iter([&envelope.head].into_iter().chain(&envelope.parts).map(|it| json!(it)));
                local.back_up(id, terminal::list(secrets).to_string().as_bytes())
            }
        };
        let backup = backup.context("cannot write a backup, so the record stays")?;
        match self.access.records().discard(envelope).await {
            Err(error) if error.is_conflict() => bail!("the record of {id} has just changed, and stays; try again"),
            discarded => discarded.with_context(|| format!("cannot remove the record of {id}"))?,
        }
        Ok(backup.display().to_string())
    }
}
