//! `tree`: an object's inputs, readers and children. A cluster has them in its specs, and a state folder in its records.

use std::{collections::BTreeSet, process::ExitCode};

use anyhow::ensure;

use super::{Place, Target};
use crate::{
    cli::{
        Common, Format,
        local::families::Families,
        remote::{absence, note_forbidden},
    },
    engine::RecordSummary,
    graph::{
        health::Health,
        overview::{Node, Overview, Relation},
    },
    manifest::ObjectRef,
    status::ConditionType,
    store::{
        RecordStore,
        access::{Access, visible::Scope},
        folder::Store,
    },
    system::{Clock, SystemClock},
    ui::{terminal, tree::Tree},
};

pub async fn run(target: Target, common: &Common) -> anyhow::Result<ExitCode> {
    let (place, id) = target.find(common, false).await?;
    let overview = match &place {
        Place::Folder(store) => of_folder(store, &id)?,
        Place::Cluster(access) => of_cluster(access, &id).await?,
    };
    let tree = Tree::new(&overview, &id);
    match common.output {
        Format::Json => terminal::print_json(&tree.json()),
        Format::Dot => terminal::print(&tree.dot()),
        Format::Mermaid => terminal::print(&tree.mermaid()),
        _ => terminal::print(&tree.text()),
    }?;
    Ok(ExitCode::SUCCESS)
}

async fn of_cluster(access: &Access, root: &ObjectRef) -> anyhow::Result<Overview> {
    let found = access.object(root).await?;
    ensure!(found.is_some(), absence(root));
    let namespace = if root.namespace.is_empty() { &access.default_namespace } else { &root.namespace };
    // Its readers may be in any namespace.
    let mut visible = access.visible(Scope::AtLeast(namespace), "").await?;
    visible.objects.retain(|object| object.id != *root);
    visible.objects.extend(found);
    access.look_beyond(namespace, &mut visible).await?;
    note_forbidden(&visible);
    Ok(visible.overview(SystemClock.now()))
}

fn of_folder(store: &Store, root: &ObjectRef) -> anyhow::Result<Overview> {
    ensure!(store.read(root)?.is_some(), "the state folder has no record of {root}");
    let (mut overview, families) = (Overview::default(), Families::of(store)?);
    for id in store.list()? {
        let Some(summary) = store.read(&id).ok().flatten().and_then(|record| RecordSummary::of(&record).ok()) else {
            overview.put(id, Node::bare(Health::Failing, "InvalidRecord"));
            continue;
        };
        let ready = summary.status.condition(ConditionType::Ready);
        let health = match ready.is_some_and(|ready| ready.is_true()) {
            _ if summary.pending.is_some() => Health::Progressing,
            _ if summary.has_moved => Health::Healthy,
            true => Health::Healthy,
            false => Health::Failing,
        };
        let node = Node::bare(health, ready.map_or("", |ready| &ready.reason));
        overview.set_reads(&id, summary.links.reads.iter().filter(|it| it.has_record()).cloned().collect());
        families.children(&id).for_each(|child| overview.set_instance(child, id.clone()));
        overview.put(id, Node { address: summary.address.map(|address| address.to_string()), ..node });
    }
    // The record of an instance names none of its inputs, but those of its children do.
    for instance in families.0.keys() {
        let children = BTreeSet::from_iter(families.children(instance));
        let sources = children.iter().flat_map(|child| overview.related(child, Relation::Inputs));
        let inputs = BTreeSet::from_iter(sources.filter(|source| !children.contains(source)).cloned());
        overview.set_reads(instance, inputs.into_iter().collect());
    }
    Ok(overview)
}
