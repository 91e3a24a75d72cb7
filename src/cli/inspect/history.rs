//! `history`: the entries of a record. Those of an instance come with its children's.

use std::process::ExitCode;

use anyhow::{Context, anyhow};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};

use super::{Place, Target};
use crate::{
    cli::{Common, Format, local::families},
    engine::history_of,
    manifest::ObjectRef,
    status::audit::{AuditEntry, MAX_ENTRIES},
    store::{RecordStore, secrets::Error},
    ui::{
        history::{self, Line},
        render, terminal,
    },
};

const CONCURRENT_READS: usize = 8;

pub async fn run(target: Target, common: &Common) -> anyhow::Result<ExitCode> {
    let (place, id) = target.find(common, true).await?;
    let record = read(&place, &id).await?.with_context(|| absence(&place, &id))?;
    let mut lines = entries(&id, &record, None)?;
    let children = stream::iter(families::inventory(&id, &record).unwrap_or_default().children).map(async |child| {
        let record = read(&place, &child.object).await?;
        record.map_or(Ok(Vec::new()), |record| entries(&child.object, &record, Some(&child.address)))
    });
    lines.extend(children.buffered(CONCURRENT_READS).try_concat().await?);
    lines.sort_by(|(_, a), (_, b)| a.time.cmp(&b.time));
    let lines = &lines[lines.len().saturating_sub(MAX_ENTRIES)..];
    match common.output {
        Format::Json => terminal::print_list(lines.iter().map(history::item).collect())?,
        _ if lines.is_empty() => {
            terminal::print(&terminal::harmless(&format!("The record of {id} has no history.\n")))?
        }
        _ => terminal::print(&format!("{}\n", String::from_iter(lines.iter().map(history::text)).trim_end()))?,
    }
    Ok(ExitCode::SUCCESS)
}

fn entries(id: &ObjectRef, record: &[u8], address: Option<&str>) -> anyhow::Result<Vec<Line>> {
    let entries = history_of(record).map_err(|why| anyhow!("cannot read the record of {id}: {why}"))?;
    let line =
        |entry: AuditEntry| (id.clone(), AuditEntry { address: address.map(str::to_owned).or(entry.address), ..entry });
    Ok(entries.into_iter().map(line).collect())
}

async fn read(place: &Place, id: &ObjectRef) -> anyhow::Result<Option<Bytes>> {
    match place {
        Place::Folder(store) => store.read(id).with_context(|| format!("cannot read the record of {id}")),
        Place::Cluster(access) => match access.record(id).await {
            Err(error) if matches!(error.downcast_ref(), Some(Error::Api(it)) if it.is_forbidden()) => {
                Err(error.context(format!("the history is in the record, which you may not read. {}", events(id))))
            }
            stored => Ok(stored?.map(|stored| stored.record)),
        },
    }
}

fn events(id: &ObjectRef) -> String {
    let selector = format!("involvedObject.kind={},involvedObject.name={}", id.kind, id.name);
    format!("Recent changes are also Events: `kubectl get events -n {} --field-selector {selector}`", id.namespace)
}

fn absence(place: &Place, id: &ObjectRef) -> String {
    let name = render::title(id);
    match place {
        Place::Folder(_) => format!("the state folder has no record of {name}"),
        Place::Cluster(access) => {
            format!("{} has no record of {name} (see --state-namespace). {}", access.url, events(id))
        }
    }
}
