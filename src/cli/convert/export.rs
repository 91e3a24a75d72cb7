//! `state export`.

use std::{path::Path, process::ExitCode};

use anyhow::{Context, ensure};
use futures::future::OptionFuture;

use super::heading::{self, Kept};
use crate::{
    engine::{self, Engine},
    statefile::StateFile,
    store::RecordStore,
    store::folder::Store,
    ui::{
        render,
        terminal::{self, harmless},
    },
};

/// Prints all the records or none: Terraform would create again whatever the file lacked.
pub async fn export(state: &Path, engine: &Engine) -> anyhow::Result<ExitCode> {
    let store = Store::new(state);
    let mut records = Vec::new();
    // Reading a record that was pushed to a cluster fails, and says where it is.
    for id in [store.list()?, store.given_away()?].concat() {
        let record =
            store.read(&id).with_context(|| format!("cannot read the record {}", store.path(&id).display()))?;
        records.extend(record.map(|record| (id, record)));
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
    let Kept { mut heading, formulas, .. } = heading::read(&store)?.unwrap_or_else(heading::fresh);
    heading.serial = heading.serial.saturating_add(1);
    let mut stale = Vec::new();
    for (name, entry) in &mut heading.outputs {
        let update = OptionFuture::from(formulas.get(name).map(|formula| formula.update(entry, &records, engine)));
        match update.await.flatten() {
            Some(updated) => *entry = updated,
            None => stale.push(name.clone()),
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
