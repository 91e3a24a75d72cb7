//! `state backup`.

use std::{
    io::{self, ErrorKind, IsTerminal, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, bail, ensure};
use clap::Args;
use serde_json::json;

use crate::{
    cli::{Common, Format, remote::Place},
    engine::Restorable,
    store::{
        access::{Access, Address},
        backup::{Backup, Entry, Source},
        envelope,
        folder::{self, Store},
        snapshot::Snapshot,
    },
    system::{Clock, SystemClock},
    ui::{render, terminal},
};

#[derive(Args)]
pub struct BackUp {
    /// A new file, or - for standard output. It holds secrets, and is encrypted with the first --state-key-file
    #[arg(value_name = "FILE")]
    file: PathBuf,
    #[command(flatten)]
    place: Place,
}

impl BackUp {
    pub async fn run(self, common: &Common) -> anyhow::Result<ExitCode> {
        let (is_piped, json, keys) = (self.file == Path::new("-"), common.output == Format::Json, &common.state.keys);
        ensure!(!is_piped || !json, "with -o json, give a file");
        ensure!(!is_piped || !io::stdout().is_terminal(), "a backup holds secrets, so it is not written to a terminal");
        let (snapshot, source) = match self.place.address(common)? {
            Some(address) => of_cluster(&address).await?,
            None => of_folder(common)?,
        };
        let (mut records, mut failed) = (Vec::new(), Vec::new());
        for (object, record) in snapshot.records {
            let is_record = object.has_record();
            let checked =
                record.and_then(|it| if is_record { Restorable::open(&object, it).map(|it| it.bytes) } else { Ok(it) });
            match checked.and_then(|it| String::from_utf8(it.into()).map_err(|_| "it is not text".to_owned())) {
                Ok(record) => records.push(Entry { object, record }),
                Err(why) => {
                    terminal::error(&format!("the record of {} is left out: {why}", render::title(&object)));
                    failed.push(json!({"name": format!("{}/{object}", object.namespace), "message": why}));
                }
            }
        }
        let count = records.iter().filter(|entry| entry.object.has_record()).count();
        // After a loss, a scheduled backup must not push the good ones out.
        ensure!(count > 0, "{} has no records to back up", snapshot.place);
        let backup = Backup::new(SystemClock.now_text(), source, records);
        write(&self.file, &backup.encode(keys)?)?;

        let (file, code) = (self.file.display().to_string(), u8::from(!failed.is_empty()));
        let how = keys.writing_id().map_or("It holds their secrets, and is not encrypted".to_owned(), |key| {
            format!("It is encrypted with the key {key}")
        });
        let summary = terminal::harmless(&format!("Wrote {count} records to {file}. {how}.\n"));
        if json {
            let key = keys.writing_id();
            terminal::print_json(
                &json!({"file": file, "time": backup.time, "records": count, "key": key, "failed": failed}),
            )?;
        } else if is_piped {
            terminal::tell(&summary);
        } else {
            terminal::print(&summary)?;
        }
        Ok(code.into())
    }
}

async fn of_cluster(address: &Address) -> anyhow::Result<(Snapshot, Source)> {
    let access = Access::find(address).await?;
    let envelopes = access.records().envelopes().await?;
    let source = Source::Cluster {
        identity: access.identity().await,
        state_namespace: access.records().namespace().to_owned(),
        digest_key: hex::encode(access.digest_key().await?),
        has_encrypted_records: envelopes.values().any(|it| envelope::key_id(&it.head.metadata).is_some()),
    };
    Ok((Snapshot::of_cluster(access.records(), &envelopes), source))
}

fn of_folder(common: &Common) -> anyhow::Result<(Snapshot, Source)> {
    let (store, root) = (Store::new(&common.state), common.state.display());
    ensure!(common.state.is_dir(), "there is no state folder {root}: give --state or --cluster");
    let _lock = store.lock()?;
    if store.clone().with_workspaces()?.len() > 1 {
        terminal::warn("the other workspaces are not in this backup: give --workspace for each");
    }
    let source = Source::Folder {
        workspace: common.workspace.clone(),
        converted: store.all_converted()?,
        pushed: store.notes()?,
    };
    Ok((Snapshot::of_folder(&store)?, source))
}

fn write(file: &Path, content: &[u8]) -> anyhow::Result<()> {
    if file == Path::new("-") {
        // A closed pipe is a failure here.
        let mut out = io::stdout().lock();
        return out.write_all(content).and_then(|()| out.flush()).context("cannot write to standard output");
    }
    match folder::create(file, content) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            bail!("{} exists already; give a new file", file.display())
        }
        written => written.with_context(|| format!("cannot write {}", file.display())),
    }
}
