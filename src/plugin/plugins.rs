//! The real providers: binaries in the plugin folders, run as processes.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::{Arc, LazyLock},
};

use super::{Borrower, Environment, Host, Lease, PluginError, Providers, Schemas, Setup, built_in};
use crate::{
    import_id::Table,
    install::{Binary, Supply},
    status::{Problem, ProblemReason},
};

/// Inside a plugin directory.
const TABLE_FOLDER: &str = "import-formats";

pub struct Plugins {
    pub supply: Supply,
    pub host: Host,
}

#[tonic::async_trait]
impl Providers for Plugins {
    async fn find(
        &self,
        source: &str,
        version: Option<&str>,
        env: &Environment,
    ) -> Result<(Arc<Binary>, Arc<Schemas>), Problem> {
        if built_in::is_source(source) {
            return Ok(built_in::find());
        }
        let found = self.supply.binary(source, version).await;
        let binary = found.map_err(|error| Problem::error(ProblemReason::NotFound, "", format!("{error:#}")))?;
        let schemas = self.host.schemas(&binary, env).await;
        Ok((binary, schemas.map_err(|error| Problem::error(ProblemReason::ProviderError, "", error.to_string()))?))
    }

    async fn lease(&self, binary: &Arc<Binary>, setup: Setup, borrower: &Borrower) -> Result<Lease, PluginError> {
        if binary.source == built_in::SOURCE {
            return Ok(Arc::new(built_in::BuiltIn));
        }
        self.host.lease(binary, setup, borrower).await
    }

    fn max_configs(&self) -> Option<usize> {
        self.host.max_configs()
    }

    fn installed(&self) -> Vec<Arc<Binary>> {
        self.supply.catalog.list()
    }

    /// The built-in table under the users' files, which are read afresh so that a change needs no restart.
    fn import_formats(&self) -> Result<Table, Problem> {
        static BUILT_IN: LazyLock<Table> = LazyLock::new(Table::built_in);
        let broken = |path: &Path, cause: String| {
            let message = format!("cannot use the import formats in {}: {cause}", path.display());
            Problem::error(ProblemReason::InvalidValue, "", message)
        };
        let mut table = BUILT_IN.clone();
        for folder in self.supply.catalog.plugin_dirs().iter().rev().map(|dir| dir.join(TABLE_FOLDER)) {
            for file in table_files(&folder).map_err(|error| broken(&folder, error.to_string()))? {
                let text = fs::read_to_string(&file).map_err(|error| broken(&file, error.to_string()))?;
                table.add(&text).map_err(|cause| broken(&file, cause))?;
            }
        }
        Ok(table)
    }

    async fn interrupt(&self) {
        self.host.interrupt().await;
    }

    async fn shutdown(&self) {
        self.host.shutdown().await;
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
