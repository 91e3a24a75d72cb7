//! `state push` and `state pull`. A record that is replaced or given away stays in the local backups.

use std::{
    collections::{HashMap, HashSet},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::{Context, anyhow, bail, ensure};
use bytes::Bytes;
use serde_json::json;

use crate::{
    cli::local::{families, state},
    engine::{RecordSummary, superseding},
    manifest::{Class, ObjectRef},
    status::{Problem, ProblemReason, Status},
    store::RecordStore,
    store::{
        access::{Access, Address},
        folder::{Folder, Store},
        secrets::StoredRecord,
    },
    ui::{render, terminal},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Push,
    Pull,
}

pub struct Transfer {
    pub direction: Direction,
    pub address: Address,
    pub state: Folder,
    /// All, if absent.
    pub resource: Option<String>,
    pub namespace: Option<String>,
    pub overwrite: bool,
    pub json: bool,
}

struct Moved {
    /// The other side had this very record.
    unchanged: bool,
    /// Where the record that was overwritten is now.
    backup: Option<PathBuf>,
    /// The cluster has the object, so its controller acts on it.
    live: bool,
}

struct Mover<'a> {
    transfer: &'a Transfer,
    access: Access,
    store: Store,
    /// The local claims from before this run.
    local_claims: HashMap<String, ObjectRef>,
    /// Records that were created side by side may share a claim, as two equal random numbers do.
    pushed_claims: HashSet<String>,
}

pub async fn transfer(transfer: Transfer) -> anyhow::Result<ExitCode> {
    let (access, store) = (Access::connect(&transfer.address).await?, Store::new(&transfer.state));
    let chosen = choose(&transfer, &access, &store).await?;
    let _lock = store.lock()?;
    let claim = |id: ObjectRef| Some((RecordSummary::of(&store.read(&id).ok()??).ok()?.claim?, id));
    let local_claims = store.list()?.into_iter().filter_map(claim).collect();
    let mut mover = Mover { transfer: &transfer, access, store, local_claims, pushed_claims: HashSet::new() };
    let (mut items, mut moves) = (Vec::new(), Vec::new());
    let mut failed = HashSet::new();
    for (id, children) in &chosen {
        let result = match (children.iter().find(|child| failed.contains(child)), transfer.direction) {
            (Some(child), _) => Err(anyhow!("its child {child} has to go first")),
            (None, Direction::Push) => mover.push(id).await,
            (None, Direction::Pull) => mover.pull(id).await,
        };
        failed.extend(result.is_err().then_some(id));
        items.push(mover.report(id, &result)?);
        moves.extend(result);
    }
    if transfer.json {
        terminal::print_list(items)?;
    } else {
        terminal::print(&aftermath(transfer.direction, &moves))?;
    }
    Ok(if moves.len() == chosen.len() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Each with its children, which come before it: an instance would make again a child whose record it did not find.
async fn choose(
    transfer: &Transfer,
    access: &Access,
    store: &Store,
) -> anyhow::Result<Vec<(ObjectRef, Vec<ObjectRef>)>> {
    let (mut all, place) = match transfer.direction {
        Direction::Push => (access.digest_key().await.and(store.list())?, transfer.state.display().to_string()),
        Direction::Pull => {
            (access.recorded().await?.0.into_keys().collect(), format!("{} (see --state-namespace)", access.url))
        }
    };
    all.retain(|id| transfer.namespace.as_ref().is_none_or(|namespace| *namespace == id.namespace));
    let named = match &transfer.resource {
        Some(wanted) => vec![
            state::pick(all.clone(), wanted, None)?.with_context(|| format!("{place} has no record of {wanted:?}"))?,
        ],
        None => all.clone(),
    };
    ensure!(!named.is_empty(), "{place} has no records to move");
    let mut instances = Vec::new();
    for id in named.iter().filter(|id| id.class() == Class::Instance) {
        // If the record cannot be read, moving it says why.
        let record = match transfer.direction {
            Direction::Push => store.read(id).ok().flatten(),
            Direction::Pull => access.record(id).await.ok().flatten().map(|stored| stored.record),
        };
        let children = record.and_then(|record| families::inventory(id, &record)).unwrap_or_default().children;
        instances.push((id.clone(), Vec::from_iter(children.into_iter().map(|child| child.object))));
    }
    let children = instances.iter().flat_map(|(_, children)| children);
    let wanted: HashSet<_> = named.iter().chain(children).cloned().collect();
    all.retain(|id| wanted.contains(id) && id.class() != Class::Instance);
    Ok(all.into_iter().map(|id| (id, Vec::new())).chain(instances).collect())
}

/// The record's claim, if it is one of `id` that may be moved.
fn claim_at_rest(id: &ObjectRef, record: &[u8]) -> anyhow::Result<Option<String>> {
    let summary = RecordSummary::of(record).map_err(anyhow::Error::msg)?;
    ensure!(summary.object == *id, "the record belongs to {}", summary.object);
    ensure!(summary.pending.is_none(), "a change is under way, or its result is lost; settle that where it began");
    Ok(summary.claim)
}

impl Mover<'_> {
    async fn cluster_record(&self, id: &ObjectRef) -> anyhow::Result<Option<StoredRecord>> {
        let stored = self.access.record(id).await?;
        ensure!(!stored.as_ref().is_some_and(|it| it.unfinished), "a change is under way in the cluster; wait for it");
        Ok(stored)
    }

    /// Checks that the other side's record may give way, and returns its claim.
    fn displace(&self, old: Option<&Bytes>, side: &str) -> anyhow::Result<Option<String>> {
        let Some(old) = old else { return Ok(None) };
        let summary = RecordSummary::of(old).ok();
        ensure!(summary.as_ref().is_none_or(|it| it.pending.is_none()), "a change is under way in {side}");
        let remote = summary.as_ref().and_then(|it| Some(format!(" (id {})", json!(it.status.id.as_ref()?))));
        let remote = remote.unwrap_or_default();
        ensure!(
            self.transfer.overwrite,
            "{side} has a different record{remote}; --overwrite replaces it and keeps a backup"
        );
        Ok(summary.and_then(|summary| summary.claim))
    }

    fn back_up(&self, id: &ObjectRef, old: Option<&Bytes>) -> anyhow::Result<Option<PathBuf>> {
        old.map(|old| self.store.back_up(id, old)).transpose().context("cannot write a backup")
    }

    async fn push(&mut self, id: &ObjectRef) -> anyhow::Result<Moved> {
        let record = self.store.read(id)?.context("the record is gone")?;
        let claim = claim_at_rest(id, &record)?;
        let (live, stored) = (self.access.object(id).await?.is_some(), self.cluster_record(id).await?);
        let old = stored.as_ref().map(|stored| &stored.record);
        let mut moved = Moved { unchanged: old == Some(&record), backup: None, live };
        if !moved.unchanged {
            let is_held = self.displace(old, "the cluster")? == claim;
            let exclusive = !is_held && claim.as_ref().is_some_and(|claim| !self.pushed_claims.contains(claim));
            moved.backup = self.back_up(id, old)?;
            let record = superseding(&record, old);
            let links = &RecordSummary::of(&record).map_err(anyhow::Error::msg)?.links;
            if let Some(owner) =
                self.access.put_record(id, stored.as_ref(), &record, (claim.as_deref(), links), exclusive).await?
            {
                bail!("{owner} in the namespace {} already manages this remote object in the cluster", owner.namespace);
            }
        }
        self.pushed_claims.extend(claim);
        let given = self.store.give_away(id, &self.access.url);
        given.map_err(|error| anyhow!("the cluster has the record, but the local one cannot be retired: {error}"))?;
        Ok(moved)
    }

    async fn pull(&mut self, id: &ObjectRef) -> anyhow::Result<Moved> {
        let live = self.access.object(id).await?.is_some();
        let record = self.cluster_record(id).await?.context("the record is gone")?.record;
        let claim = claim_at_rest(id, &record)?;
        let old = if self.store.path(id).exists() { self.store.read(id)? } else { None };
        let mut moved = Moved { unchanged: old.as_ref() == Some(&record), backup: None, live };
        if !moved.unchanged {
            let is_held = self.displace(old.as_ref(), "the state folder")? == claim;
            if !is_held && let Some(owner) = claim.and_then(|claim| self.local_claims.get(&claim)) {
                bail!("{} already manages this remote object in the state folder", render::title(owner));
            }
            moved.backup = self.back_up(id, old.as_ref())?;
            self.store.put(id, Some(&superseding(&record, old.as_ref()))).context("cannot write the record")?;
        }
        self.store.take_back(id)?;
        Ok(moved)
    }

    /// Prints a line, and returns the item for `-o json`.
    fn report(&self, id: &ObjectRef, result: &anyhow::Result<Moved>) -> anyhow::Result<serde_json::Value> {
        let is_push = self.transfer.direction == Direction::Push;
        let (title, verb) =
            (format!("{id} in the namespace {}", id.namespace), if is_push { "pushed" } else { "pulled" });
        let moved = match result {
            Ok(moved) => moved,
            Err(error) => {
                terminal::error(&format!("{title} was not {verb}: {error:#}"));
                let problems = vec![Problem::error(ProblemReason::InvalidRecord, "", format!("{error:#}"))];
                return Ok(render::item(id, &Status { problems, ..Status::default() }));
            }
        };
        let (manager, outlook) = match (is_push, moved.live) {
            (true, true) => ("Cluster", "the cluster manages it".to_owned()),
            (true, false) => ("Cluster", format!("the cluster manages it after kubectl apply -n {}", id.namespace)),
            (false, true) => ("Cluster", "the cluster still manages it".to_owned()),
            (false, false) => ("Local", "this folder manages it, as the cluster has no such object".to_owned()),
        };
        let backup = moved.backup.as_ref().map(|path| path.display().to_string());
        if !self.transfer.json {
            let kept = backup.as_ref().map(|path| format!(" The record that it replaced is now {path}"));
            let done = if moved.unchanged { "already there" } else { verb };
            terminal::print(&terminal::harmless(&format!(
                "{title}: {done}; {outlook}.{}\n",
                kept.unwrap_or_default()
            )))?;
        }
        let mut item = render::item(id, &Status::default());
        item["record"] = json!({"changed": !moved.unchanged, "managedBy": manager, "backup": backup});
        Ok(item)
    }
}

fn aftermath(direction: Direction, moves: &[Moved]) -> String {
    let advice = match direction {
        Direction::Push if !moves.is_empty() => {
            "Local runs now refuse what was pushed. `plan --cluster` previews it, and `state pull` brings it back."
        }
        Direction::Pull if moves.iter().any(|moved| moved.live) => {
            "Do not apply here what the cluster still manages. To take it over, set lifecycle.deletion to Abandon in \
             the cluster, and then delete the object there."
        }
        _ => return String::new(),
    };
    format!("\n{advice}\n")
}
