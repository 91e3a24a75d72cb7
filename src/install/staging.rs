//! Folders in which a package is put together, on the file system that it is then renamed in.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result};
use tempfile::TempDir;

/// Hidden, so that no search finds what is inside.
const PREFIX: &str = ".installing-";
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 3600);

/// Private, because a repository's settings may hold a login. Also clears away what killed processes left behind.
pub fn create(folder: &Path) -> Result<TempDir> {
    let unwritable = || format!("cannot write to {}", folder.display());
    fs::create_dir_all(folder).with_context(unwritable)?;
    for entry in fs::read_dir(folder).with_context(unwritable)?.flatten() {
        let age = entry.metadata().and_then(|it| it.modified()).ok().and_then(|at| at.elapsed().ok());
        if entry.file_name().to_string_lossy().starts_with(PREFIX) && age > Some(ABANDONED_AFTER) {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
    let private = Permissions::from_mode(0o700);
    tempfile::Builder::new().prefix(PREFIX).permissions(private).tempdir_in(folder).with_context(unwritable)
}
