//! Learns what a type's import IDs look like, from its provider and from the tables.

use std::{
    collections::HashMap,
    fs, io,
    path::{Path, PathBuf},
    sync::{Arc, LazyLock},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{sync::OnceCell, time::timeout};

use super::{Lookup, error_text};
use crate::{
    engine::{
        Engine,
        pass::{Pass, Target},
        stop::Step,
    },
    import_id::{self, Format, Refusal, Table, classify},
    install::Binary,
    manifest::ObjectRef,
    plugin::Purpose,
    status::{Problem, ProblemReason},
};

/// Inside a plugin directory.
const TABLE_FOLDER: &str = "import-formats";
/// A provider refuses an ID at once. One that takes longer has accepted it and is retrying a call.
const PROBE_DEADLINE: Duration = Duration::from_secs(15);

/// What a provider answers to IDs that name nothing.
#[derive(Clone)]
pub enum Stated {
    Formats(Vec<Format>),
    Unsupported,
}

type ProbeKey = (Arc<Binary>, ObjectRef, String);
type Probed = Arc<OnceCell<Stated>>;

/// The answers so far, by binary, provider config and type. A probe can hang with its config, so none is shared.
#[derive(Default)]
pub struct Probes(Mutex<HashMap<ProbeKey, Probed>>);

impl Pass<'_> {
    pub async fn stated_formats(&self, target: &Target) -> Step<Stated> {
        let connection = &target.connection;
        let key = (connection.provider.binary.clone(), connection.config.clone(), target.schema.type_name.clone());
        let probed = self.engine.probes.0.lock().entry(key).or_default().clone();
        probed.get_or_try_init(|| self.probe(target)).await.cloned()
    }

    async fn probe(&self, target: &Target) -> Step<Stated> {
        // A provider that cannot start has said nothing worth remembering.
        self.lease(&target.connection, Purpose::Import).await?;
        for probe in import_id::probes(fastrand::u64(..)) {
            let probe = if probe.reads { Lookup::id(probe.id) } else { Lookup::id(probe.id).unread() };
            let Ok(Ok(reply)) = timeout(PROBE_DEADLINE, self.look_up(target, &probe)).await else { continue };
            match classify(&error_text(&reply.diagnostics), &probe.id) {
                Refusal::BadId(formats) if !formats.is_empty() => return Ok(Stated::Formats(formats)),
                Refusal::Unsupported => return Ok(Stated::Unsupported),
                _ => {}
            }
        }
        Ok(Stated::Formats(Vec::new()))
    }
}

impl Engine {
    /// The built-in table under the users' files, which are read afresh so that a change needs no restart.
    pub fn format_table(&self) -> Result<Table, Problem> {
        static BUILT_IN: LazyLock<Table> = LazyLock::new(Table::built_in);
        let broken = |path: &Path, cause: String| {
            let message = format!("cannot use the import formats in {}: {cause}", path.display());
            Problem::error(ProblemReason::InvalidValue, "", message)
        };
        let mut table = BUILT_IN.clone();
        for folder in self.catalog().plugin_dirs().iter().rev().map(|dir| dir.join(TABLE_FOLDER)) {
            for file in table_files(&folder).map_err(|error| broken(&folder, error.to_string()))? {
                let text = fs::read_to_string(&file).map_err(|error| broken(&file, error.to_string()))?;
                table.add(&text).map_err(|cause| broken(&file, cause))?;
            }
        }
        Ok(table)
    }
}

fn table_files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    if !folder.exists() {
        return Ok(Vec::new());
    }
    let mut files = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    files.retain(|file| {
        let hidden = file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        !hidden && file.extension().is_some_and(|extension| extension == "yaml" || extension == "yml")
    });
    files.sort();
    Ok(files)
}
