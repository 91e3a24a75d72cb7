//! The real file system, for the code that may not touch it by itself.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use crate::source::files::{FileKind, Files, Stat};

/// Every file that this process may read. Relative paths start at its working folder.
pub struct Disk;

impl Files for Disk {
    fn open(&self, path: &Path) -> io::Result<Box<dyn Read + '_>> {
        Ok(Box::new(File::open(path)?))
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<PathBuf>> {
        Ok(fs::read_dir(folder)?.flatten().map(|entry| entry.path()).collect())
    }

    fn stat(&self, path: &Path) -> Option<Stat> {
        let found = path.metadata().ok()?;
        let kind = match (found.is_file(), found.is_dir()) {
            (true, _) => FileKind::Regular,
            (_, true) => FileKind::Folder,
            _ => FileKind::Special,
        };
        Some(Stat { kind, bytes: found.len() })
    }

    fn real_path(&self, path: &Path) -> Option<PathBuf> {
        path.canonicalize().ok()
    }
}
