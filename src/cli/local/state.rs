//! `state list`, `state show` and `state rm`. They need no provider, and print no secret.

use std::{collections::BTreeSet, process::ExitCode};

use anyhow::{Context, bail};
use clap::Args;
use serde_json::{Value as Json, json};

use super::families::Families;
use crate::{
    cli::{
        Common, Format,
        remote::{Place, records::ClusterRecords},
    },
    engine::RecordSummary,
    manifest::{Class, ObjectRef},
    schema::names,
    statefile::address::Address,
    status::{ConditionType, Problem, ProblemReason, Status},
    store::RecordStore,
    store::folder::Store,
    ui::{
        render,
        terminal::{self, harmless},
    },
};

#[derive(Args)]
pub struct Listing {
    /// Only the records of this namespace
    #[arg(short, long, value_name = "NS")]
    namespace: Option<String>,
    #[command(flatten)]
    place: Place,
}

#[derive(Args)]
pub struct Selection {
    /// The resource or its Terraform address; KIND.PROVIDER/NAME where two providers have that kind
    #[arg(value_name = "KIND/NAME")]
    resource: String,
    /// Its namespace, where several have that name
    #[arg(short, long)]
    namespace: Option<String>,
    #[command(flatten)]
    place: Place,
}

impl Listing {
    pub async fn run(self, common: &Common) -> anyhow::Result<ExitCode> {
        let (namespace, json) = (self.namespace.as_deref(), common.output == Format::Json);
        match self.place.address(common)? {
            Some(address) => {
                let snapshot = ClusterRecords::read(&address).await?.snapshot;
                list(&snapshot, &snapshot.place, namespace, json)
            }
            None => list(&Store::new(&common.state), &common.state.display().to_string(), namespace, json),
        }
    }
}

impl Selection {
    pub async fn show(self, common: &Common) -> anyhow::Result<ExitCode> {
        let (wanted, namespace, json) = (&self.resource, self.namespace.as_deref(), common.output == Format::Json);
        match self.place.address(common)? {
            Some(address) => {
                let snapshot = ClusterRecords::read(&address).await?.snapshot;
                show(&snapshot, &find_among(&snapshot, Vec::new(), wanted, namespace)?, json)
            }
            None => {
                let store = Store::new(&common.state);
                show(&store, &find(&store, wanted, namespace)?, json)
            }
        }
    }

    pub async fn remove(self, common: &Common) -> anyhow::Result<ExitCode> {
        let (wanted, namespace, json) = (&self.resource, self.namespace.as_deref(), common.output == Format::Json);
        let store = Store::new(&common.state);
        match self.place.address(common)? {
            Some(address) => {
                let cluster = ClusterRecords::read(&address).await?;
                cluster.remove(&find_among(&cluster.snapshot, Vec::new(), wanted, namespace)?, &store, json).await
            }
            None => remove(&store, find(&store, wanted, namespace)?, json),
        }
    }
}

fn list(store: &impl RecordStore, place: &str, namespace: Option<&str>, json: bool) -> anyhow::Result<ExitCode> {
    let families = Families::of(store)?;
    let mut rows = vec![["NAMESPACE", "NAME", "PROVIDER", "STATE", "ID"].map(str::to_owned)];
    let mut items = Vec::new();
    let mut code = ExitCode::SUCCESS;
    for id in store.list()?.into_iter().filter(|id| namespace.is_none_or(|namespace| namespace == id.namespace)) {
        let summary = summary(store, &id).map_err(|error| format!("{error:#}"));
        rows.push(row(&id, summary.as_ref().ok(), &families));
        items.push(summary.map(|summary| item(&id, &summary, &families)).unwrap_or_else(|why| {
            terminal::error(&why);
            code = ExitCode::FAILURE;
            let problems = vec![Problem::error(ProblemReason::InvalidRecord, "", why)];
            render::item(&id, &Status { problems, ..Status::default() })
        }));
    }
    match items.len() {
        _ if json => terminal::print_list(items)?,
        0 => terminal::tell(&harmless(&format!("No records in {place}.\n"))),
        _ => terminal::print(&table(&rows))?,
    }
    Ok(code)
}

fn show(store: &impl RecordStore, id: &ObjectRef, json: bool) -> anyhow::Result<ExitCode> {
    let item = item(id, &summary(store, id)?, &Families::of(store)?);
    if json { terminal::print_json(&item) } else { terminal::print(&harmless(&serde_saphyr::to_string(&item)?)) }?;
    Ok(ExitCode::SUCCESS)
}

fn remove(store: &Store, id: ObjectRef, json: bool) -> anyhow::Result<ExitCode> {
    let _lock = store.lock()?;
    // Left behind, they would be records without a manifest, whose objects --prune deletes.
    let mut children = Vec::new();
    for child in Families::of(store)?.children(&id) {
        children.extend(forget(store, child)?.map(|backup| (child.clone(), backup)));
    }
    let backup = forget(store, &id)?;
    report_forgotten(id, backup, children, json)
}

/// With where each backup is. There is none of a record that was pushed.
pub fn report_forgotten(
    id: ObjectRef,
    backup: Option<String>,
    children: Vec<(ObjectRef, String)>,
    json: bool,
) -> anyhow::Result<ExitCode> {
    if json {
        let mut item = render::item(&id, &Status::default());
        item["record"] = json!({"backup": backup});
        if id.class() == Class::Instance {
            let child = |(id, backup): &(ObjectRef, String)| json!({"object": id.to_string(), "backup": backup});
            item["record"]["children"] = children.iter().map(child).collect();
        }
        terminal::print_json(&item)?;
    } else {
        for (id, backup) in children.into_iter().map(|(id, backup)| (id, Some(backup))).chain([(id, backup)]) {
            let impact =
                backup.map_or("The cluster keeps its record".to_owned(), |path| format!("The record is now {path}"));
            let stays =
                if id.class() == Class::Instance { "its remote objects stay" } else { "the remote object stays" };
            terminal::print(&harmless(&format!("Forgot {}; {stays}. {impact}\n", render::title(&id))))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Returns where the backup is, if the record was here.
fn forget(store: &Store, id: &ObjectRef) -> anyhow::Result<Option<String>> {
    let path = store.path(id);
    let backup = path.exists().then(|| store.retire(id)).transpose();
    let backup = backup.with_context(|| format!("cannot move {}", path.display()))?;
    store.take_back(id)?;
    Ok(backup.map(|it| it.display().to_string()))
}

/// `KIND/NAME` or `KIND.PROVIDER/NAME`. As in kubectl, the kind's case does not matter.
pub struct Wanted<'a> {
    pub kind: &'a str,
    pub provider: Option<&'a str>,
    pub name: &'a str,
}

impl<'a> Wanted<'a> {
    pub fn parse(text: &'a str) -> anyhow::Result<Self> {
        let (kind, name) = text.split_once('/').with_context(|| format!("{text:?} is not KIND/NAME"))?;
        let (kind, group) = kind.split_once('.').map_or((kind, None), |(kind, group)| (kind, Some(group)));
        Ok(Self { kind, provider: group.map(|group| names::label_of(group).unwrap_or(group)), name })
    }
}

pub fn find(store: &Store, wanted: &str, namespace: Option<&str>) -> anyhow::Result<ObjectRef> {
    find_among(store, store.given_away()?, wanted, namespace)
}

fn find_among(
    store: &impl RecordStore,
    others: Vec<ObjectRef>,
    wanted: &str,
    namespace: Option<&str>,
) -> anyhow::Result<ObjectRef> {
    let found = search(store, others, wanted, namespace)?;
    found.with_context(|| format!("there is no record of {wanted:?}; `tfbridge state list` shows them all"))
}

/// `others` count as if the store had them.
pub fn search(
    store: &impl RecordStore,
    others: Vec<ObjectRef>,
    wanted: &str,
    namespace: Option<&str>,
) -> anyhow::Result<Option<ObjectRef>> {
    let all = BTreeSet::from_iter(store.list()?.into_iter().chain(others));
    match wanted.parse::<Address>() {
        Ok(address) => {
            let all = all.into_iter().filter(|id| namespace.is_none_or(|namespace| namespace == id.namespace));
            let has_it = |id: &ObjectRef| summary(store, id).is_ok_and(|it| it.address.as_ref() == Some(&address));
            only(all.filter(has_it).collect(), wanted)
        }
        Err(_) => pick(all.into_iter().collect(), wanted, namespace),
    }
}

pub fn pick(mut found: Vec<ObjectRef>, wanted: &str, namespace: Option<&str>) -> anyhow::Result<Option<ObjectRef>> {
    let Wanted { kind, provider, name } = Wanted::parse(wanted)?;
    found.retain(|id| {
        id.name == name
            && id.kind.eq_ignore_ascii_case(kind)
            && namespace.is_none_or(|namespace| namespace == id.namespace)
            && provider.is_none_or(|provider| Some(provider) == names::label_of(&id.group))
    });
    only(found, wanted)
}

fn only(mut found: Vec<ObjectRef>, wanted: &str) -> anyhow::Result<Option<ObjectRef>> {
    if found.len() <= 1 {
        return Ok(found.pop());
    }
    let choice = |id: &ObjectRef| format!("\n  {} --namespace {}", id.qualified(), id.namespace);
    bail!("{wanted} is ambiguous; choose one of:{}", found.iter().map(choice).collect::<String>())
}

fn summary(store: &impl RecordStore, id: &ObjectRef) -> anyhow::Result<RecordSummary> {
    let read = || RecordSummary::of(&store.read(id)?.context("it is gone")?).map_err(anyhow::Error::msg);
    read().with_context(|| format!("cannot read the record {}", store.path(id).display()))
}

fn item(id: &ObjectRef, summary: &RecordSummary, families: &Families) -> Json {
    let mut item = render::item(id, &summary.status);
    item["record"] = json!({
        "type": summary.type_name,
        "providerVersion": summary.provider_version,
        "reads": summary.links.reads.iter().map(ObjectRef::to_string).collect::<Vec<_>>(),
        "deposed": summary.deposed,
        "pending": summary.pending,
    });
    if let Some(inventory) = families.0.get(id) {
        let children =
            inventory.children.iter().map(|it| json!({"address": it.address, "object": it.object.to_string()}));
        item["record"]["module"] = inventory.module.as_str().into();
        item["record"]["children"] = children.collect();
    }
    families.parent(id).iter().for_each(|parent| item["record"]["instance"] = parent.to_string().into());
    summary.address.iter().for_each(|address| item["address"] = address.to_string().into());
    item
}

fn row(id: &ObjectRef, summary: Option<&RecordSummary>, families: &Families) -> [String; 5] {
    let version = summary.map_or("", |summary| &summary.provider_version);
    let ready = summary.and_then(|summary| summary.status.condition(ConditionType::Ready));
    let remote = summary.and_then(|summary| summary.status.id.as_deref()).unwrap_or_default();
    let provider = match families.0.get(id) {
        Some(inventory) => format!("Module/{} {}", inventory.module, inventory.revision),
        None => format!("{} {version}", id.provider_name().unwrap_or(&id.group)),
    };
    let state = ready.map_or("Unreadable", |ready| &ready.reason);
    [&id.namespace, &id.to_string(), &provider, state, remote].map(|cell| harmless(cell).replace('\n', "\\n"))
}

fn table(rows: &[[String; 5]]) -> String {
    let widths: [usize; 5] = std::array::from_fn(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0));
    let line = |[cells @ .., last]: &[String; 5]| {
        let padded: String = cells.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        format!("{}\n", format!("{padded}{last}").trim_end())
    };
    rows.iter().map(line).collect()
}
