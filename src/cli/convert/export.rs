//! `state export`.

use std::{collections::BTreeMap, process::ExitCode};

use anyhow::{Context, bail, ensure};
use bytes::Bytes;
use clap::Args;
use futures::future::OptionFuture;
use serde_json::value::RawValue;

use super::{
    heading::{self, Kept},
    outputs,
};
use crate::{
    cli::local::{families, state},
    engine::{self, Engine, InstanceRecord},
    manifest::{Class, ObjectRef},
    statefile::StateFile,
    store::RecordStore,
    store::folder::{Folder, Store},
    ui::{
        render,
        terminal::{self, harmless},
    },
};

/// A state file is that of one root module: of one instance, or of the resources that belong to none.
#[derive(Args)]
pub struct Export {
    /// Only this instance of a Module: its children, and its outputs
    #[arg(long, value_name = "KIND/NAME")]
    instance: Option<String>,
    /// Its namespace, where several have that name
    #[arg(short, long, value_name = "NS", requires = "instance")]
    namespace: Option<String>,
    /// Only the resources that belong to no instance
    #[arg(long, conflicts_with = "instance")]
    no_instances: bool,
}

/// Reading a record that was pushed to a cluster fails, and says where it is.
fn read(store: &Store, id: &ObjectRef) -> anyhow::Result<Option<Bytes>> {
    store.read(id).with_context(|| format!("cannot read the record {}", store.path(id).display()))
}

fn open(store: &Store, id: &ObjectRef) -> anyhow::Result<InstanceRecord> {
    let record = InstanceRecord::open(id, Some(&read(store, id)?.context("the record is gone")?));
    record.map_err(anyhow::Error::msg).with_context(|| format!("cannot export {}", render::title(id)))
}

impl Export {
    /// The instance, if it is the export of one, and the resources.
    fn choose(&self, store: &Store) -> anyhow::Result<(Option<ObjectRef>, Vec<ObjectRef>)> {
        let all = [store.list()?, store.given_away()?].concat();
        let (instances, mut plain): (Vec<_>, Vec<_>) = all.into_iter().partition(|id| id.class() == Class::Instance);
        let chosen = match &self.instance {
            Some(wanted) => state::pick(instances, wanted, self.namespace.as_deref())?
                .with_context(|| format!("there is no record of an instance {wanted:?}; see `tfbridge state list`"))?,
            None => {
                for id in &instances {
                    let children = open(store, id)?.inventory.children;
                    plain.retain(|other| children.iter().all(|child| child.object != *other));
                }
                match &instances[..] {
                    _ if self.no_instances || instances.is_empty() => return Ok((None, plain)),
                    [only] if plain.is_empty() => only.clone(),
                    _ => {
                        let choices = instances.iter().map(|id| format!("\n  --instance {id} -n {}", id.namespace));
                        let rest = (!plain.is_empty()).then(|| "\n  --no-instances".to_owned());
                        let choices = String::from_iter(choices.chain(rest));
                        bail!("a state file holds one root module, and these records are of several; choose:{choices}")
                    }
                }
            }
        };
        let children = open(store, &chosen)?.inventory.children.into_iter().filter(|child| !child.is_superseded);
        Ok((Some(chosen), children.map(|child| child.object).collect()))
    }

    /// Prints all the records or none: Terraform would create again whatever the file lacked.
    pub async fn run(&self, state: &Folder, engine: &Engine) -> anyhow::Result<ExitCode> {
        let store = Store::new(state);
        let (instance, resources) = self.choose(&store)?;
        let (mut records, mut unmade) = (Vec::new(), Vec::new());
        for id in resources {
            match read(&store, &id)? {
                Some(record) => records.push((id, record)),
                None => unmade.push(id),
            }
        }
        ensure!(!records.is_empty(), "there are no records in {}", state.display());
        let instances = match engine::export(&records) {
            Ok(instances) => instances,
            Err(refused) => {
                refused
                    .iter()
                    .for_each(|(id, why)| terminal::error(&format!("cannot export {}: {why}", render::title(id))));
                return Ok(ExitCode::FAILURE);
            }
        };
        let Kept { mut heading, formulas, .. } =
            heading::read(&store, instance.as_ref())?.unwrap_or_else(heading::fresh);
        heading.serial = heading.serial.saturating_add(1);
        let mut stale = Vec::new();
        match &instance {
            Some(id) => {
                stale = take_outputs(&mut heading.outputs, &open(&store, id)?);
                let inventory = read(&store, id)?.and_then(|record| families::inventory(id, &record));
                for child in inventory.iter().flat_map(|it| &it.children).filter(|it| unmade.contains(&it.object)) {
                    terminal::warn(&format!("{} has no record here, so Terraform will create it", child.address));
                }
            }
            None => {
                for (name, entry) in &mut heading.outputs {
                    let update = formulas.get(name).map(|formula| formula.update(entry, &records, engine));
                    match OptionFuture::from(update).await.flatten() {
                        Some(updated) => *entry = updated,
                        None => stale.push(name.clone()),
                    }
                }
            }
        }
        let file = StateFile { heading, instances, data_sources: Default::default() };
        let text = file.print().map_err(anyhow::Error::msg).context("cannot export")?;
        terminal::print(&harmless(&text)).context("cannot write to standard output")?;
        if !stale.is_empty() {
            terminal::note(&format!(
                "until Terraform applies, these outputs are as it last wrote them: {}",
                stale.join(", ")
            ));
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Replaces the entries with the instance's outputs, if it has any yet. Returns the names of those that stay.
fn take_outputs(entries: &mut BTreeMap<String, Box<RawValue>>, record: &InstanceRecord) -> Vec<String> {
    let Some(values) = record.outputs.as_ref().and_then(|outputs| outputs.entries()) else {
        return entries.keys().cloned().collect();
    };
    let entry = |(name, value): (&String, _)| {
        let typed = entries.get(name).and_then(|old| outputs::updated(old, value));
        Some((name.clone(), typed.or_else(|| outputs::untyped(value))?))
    };
    // Terraform keeps no output that is null.
    *entries = values.iter().filter(|(_, value)| !value.is_null()).filter_map(entry).collect();
    Vec::new()
}
