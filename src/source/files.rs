//! What pure code may ask of a file system.

use std::{
    io::{self, Read},
    path::{Path, PathBuf},
};

/// A tree of files that is only read.
///
/// Paths come from users, so they may be absolute, hold `..` or pass through links. The implementation alone resolves
/// them, and can therefore confine them: for a path that leads out of its tree it fails or finds nothing.
pub trait Files {
    /// The caller bounds what it takes, because a file may be a pipe or a device with no end.
    fn open(&self, path: &Path) -> io::Result<Box<dyn Read + '_>>;

    /// What is directly in a folder, in any order. Each path is the folder's, as it was given, and one more name.
    fn list(&self, folder: &Path) -> io::Result<Vec<PathBuf>>;

    /// Follows links. `None` if there is nothing, or nothing that may be seen.
    fn stat(&self, path: &Path) -> Option<Stat>;

    /// The same for every path that leads to one file or folder.
    fn real_path(&self, path: &Path) -> Option<PathBuf>;

    /// `None` if the file has more bytes than the limit.
    fn read(&self, path: &Path, limit: u64) -> io::Result<Option<Vec<u8>>> {
        read_within(self.open(path)?, limit)
    }

    fn kind(&self, path: &Path) -> Option<FileKind> {
        self.stat(path).map(|stat| stat.kind)
    }

    fn is_folder(&self, path: &Path) -> bool {
        self.kind(path) == Some(FileKind::Folder)
    }
}

#[derive(Clone, Copy)]
pub struct Stat {
    pub kind: FileKind,
    pub bytes: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FileKind {
    Regular,
    Folder,
    /// Such as a pipe or a device.
    Special,
}

pub(super) fn read_within(source: impl Read, limit: u64) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    source.take(limit.saturating_add(1)).read_to_end(&mut bytes)?;
    Ok((bytes.len() as u64 <= limit).then_some(bytes))
}

/// The text of each file, by its path.
#[cfg(test)]
pub struct InMemory(std::collections::BTreeMap<PathBuf, String>);

#[cfg(test)]
impl InMemory {
    pub fn new(files: &[(&str, &str)]) -> Self {
        Self(files.iter().map(|&(path, text)| (path.into(), text.into())).collect())
    }
}

#[cfg(test)]
impl Files for InMemory {
    fn open(&self, path: &Path) -> io::Result<Box<dyn Read + '_>> {
        Ok(Box::new(self.0.get(path).ok_or(io::ErrorKind::NotFound)?.as_bytes()))
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<PathBuf>> {
        Ok(self.0.keys().filter(|path| path.parent() == Some(folder)).cloned().collect())
    }

    fn stat(&self, path: &Path) -> Option<Stat> {
        match self.0.get(path) {
            Some(text) => Some(Stat { kind: FileKind::Regular, bytes: text.len() as u64 }),
            None => self.0.keys().any(|it| it.starts_with(path)).then_some(Stat { kind: FileKind::Folder, bytes: 0 }),
        }
    }

    fn real_path(&self, path: &Path) -> Option<PathBuf> {
        self.stat(path).map(|_| path.to_owned())
    }
}
