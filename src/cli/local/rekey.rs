//! `state rekey`.

use std::process::ExitCode;

use anyhow::ensure;
use clap::Args;
use serde_json::json;

use crate::{
    cli::{Common, Format, remote::Place},
    store::{
        access::Access,
        folder::Store,
        rekey::{self, Rekeyed},
    },
    ui::terminal,
};

#[derive(Args)]
pub struct Rekey {
    /// Write them without encryption
    #[arg(long)]
    decrypt: bool,
    #[command(flatten)]
    place: Place,
}

impl Rekey {
    pub async fn run(self, common: &Common) -> anyhow::Result<ExitCode> {
        let mut common = common.clone();
        ensure!(
            common.state.keys.writing_id().is_some(),
            "give --state-key-file: first the new key, then the old ones"
        );
        if self.decrypt {
            common.state.keys = common.state.keys.only_reading();
        }
        let all = match self.place.address(&common)? {
            Some(address) => rekey::cluster(Access::find(&address).await?.records()).await?,
            None => {
                let root = &common.state.path;
                // A wrong path must not pass for a folder whose old key can go.
                ensure!(root.is_dir(), "there is no state folder {}: give --state or --cluster", root.display());
                let mut all = Vec::new();
                for store in Store::new(&common.state).with_workspaces()? {
                    let _lock = store.lock()?;
                    all.extend(rekey::folder(&store)?);
                }
                all
            }
        };
        report(&all, common.state.keys.writing_id(), common.output == Format::Json)
    }
}

fn report(all: &[Rekeyed], key: Option<&str>, json: bool) -> anyhow::Result<ExitCode> {
    let failed = Vec::from_iter(all.iter().filter_map(|it| Some((&it.what, it.result.as_ref().err()?))));
    failed.iter().for_each(|(what, why)| terminal::error(&format!("{what} is left as it was: {why}")));
    let [rewritten, unchanged] = [true, false].map(|was| all.iter().filter(|it| it.result == Ok(was)).count());
    if json {
        let failed = Vec::from_iter(failed.iter().map(|(what, why)| json!({"name": what, "message": why})));
        terminal::print_json(&json!({"key": key, "rewritten": rewritten, "unchanged": unchanged, "failed": failed}))?;
    } else {
        let how = key.map_or("without encryption".to_owned(), |key| format!("with the key {key}"));
        let advice = if failed.is_empty() { "" } else { " Keep the old keys." };
        let failed = failed.len();
        terminal::print(&format!("{rewritten} rewritten {how}, {unchanged} already so, {failed} failed.{advice}\n"))?;
    }
    Ok(if failed.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
