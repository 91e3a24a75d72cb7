//! The state folder: `records/GROUP/NAMESPACE/KIND/NAME`, `pushed/`, `backups/`, `converted/` and `lock`.
//!
//! Every part of such a path is a checked Kubernetes name, so none needs escaping or starts with a dot.

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io::{self, ErrorKind, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
    sync::{Arc, Weak},
};

use anyhow::{Context, bail};
use bytes::Bytes;
use parking_lot::Mutex;

use super::RecordStore;
use crate::manifest::ObjectRef;

/// Names only what is ours, in case the folder is shared with other files.
const GITIGNORE: &str = "# Records hold secrets.\n/.gitignore\n/backups/\n/converted/\n/lock\n/pushed/\n/records/\n";
const CONVERTED: &str = "converted";

/// Reading needs no lock, because a record is replaced whole. Writing needs a [`Lock`].
#[derive(Clone)]
pub struct Store {
    root: PathBuf,
    own_lock: Arc<Mutex<Weak<File>>>,
}

/// Held until it is dropped or the process ends, however it ends.
pub struct Lock {
    _file: Arc<File>,
}

impl Store {
    pub fn new(root: &Path) -> Self {
        Self { root: root.to_owned(), own_lock: Arc::default() }
    }

    pub fn lock(&self) -> anyhow::Result<Lock> {
        let (root, path) = (self.root.display(), self.root.join("lock"));
        let open = || File::options().create(true).truncate(false).write(true).mode(0o600).open(&path);
        let cannot = || format!("cannot write to the state folder {root}");
        let mut file = create_folder(&self.root).and_then(|()| open()).with_context(cannot)?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => {
                let holder = fs::read_to_string(&path).unwrap_or_default();
                bail!(
                    "the state folder {root} is locked by another run (process {}); wait until it ends",
                    holder.trim()
                )
            }
            Err(TryLockError::Error(error)) => bail!("cannot lock the state folder {root}: {error}"),
        }
        file.set_len(0).and_then(|()| writeln!(file, "{}", std::process::id())).with_context(cannot)?;
        let ignore = self.root.join(".gitignore");
        if !ignore.exists() {
            replace(&ignore, GITIGNORE.as_bytes()).with_context(cannot)?;
        }
        let file = Arc::new(file);
        *self.own_lock.lock() = Arc::downgrade(&file);
        Ok(Lock { _file: file })
    }

    pub fn given_away(&self) -> anyhow::Result<Vec<ObjectRef>> {
        self.list_in("pushed")
    }

    fn list_in(&self, folder: &str) -> anyhow::Result<Vec<ObjectRef>> {
        let mut found = Vec::new();
        for (group, path) in children(&self.root.join(folder))? {
            for (namespace, path) in children(&path)? {
                for (kind, path) in children(&path)? {
                    found.extend(
                        children(&path)?.iter().map(|(name, _)| ObjectRef::new(&group, &kind, &namespace, name)),
                    );
                }
            }
        }
        found.sort();
        Ok(found)
    }

    /// Writes records that do not exist yet: all of them, or none. Into a folder without records, that takes one
    /// rename, so it also holds if the process is killed.
    pub fn add_all(&self, records: &[(ObjectRef, Bytes)]) -> io::Result<()> {
        let folder = self.root.join(CONVERTED);
        let staging = create_folder(&folder).and_then(|()| tempfile::tempdir_in(&folder))?;
        let (staged, target) = (Self::new(staging.path()), self.root.join("records"));
        records.iter().try_for_each(|(id, record)| staged.put(id, Some(record)))?;
        if fs::rename(staged.root.join("records"), &target).is_ok() {
            return sync_parent(&target);
        }
        let added = records.iter().try_for_each(|(id, record)| self.put(id, Some(record)));
        added.inspect_err(|_| records.iter().for_each(|(id, _)| drop(self.put(id, None))))
    }

    /// A file that `convert` keeps.
    pub fn converted(&self, name: &str) -> PathBuf {
        self.root.join(CONVERTED).join(name)
    }

    pub fn keep_converted(&self, name: &str, content: &[u8]) -> io::Result<()> {
        replace(&self.converted(name), content)
    }

    /// Writes a private file beside the records, and returns where it is.
    pub fn keep(&self, name: &str, content: &[u8]) -> io::Result<PathBuf> {
        let path = self.root.join(name);
        replace(&path, content).map(|()| path)
    }

    /// Moves a record to the backups, and returns where it is now.
    pub fn retire(&self, id: &ObjectRef) -> io::Result<PathBuf> {
        let (path, backup) = (self.path(id), self.backup_path(id));
        create_folder(parent(&backup))?;
        fs::rename(&path, &backup)?;
        sync_parent(&backup).and_then(|()| sync_parent(&path))?;
        Ok(backup)
    }

    /// Keeps a copy of a record from anywhere in the backups.
    pub fn back_up(&self, id: &ObjectRef, record: &[u8]) -> io::Result<PathBuf> {
        let backup = self.backup_path(id);
        replace(&backup, record).map(|()| backup)
    }

    /// Retires a record that a cluster now has, and leaves a note in its place.
    pub fn give_away(&self, id: &ObjectRef, cluster: &str) -> io::Result<PathBuf> {
        replace(&self.note(id), format!("{cluster}\n").as_bytes())?;
        self.retire(id)
    }

    /// Removes the note of [`Self::give_away`], if there is one.
    pub fn take_back(&self, id: &ObjectRef) -> io::Result<()> {
        remove(&self.note(id))
    }

    fn note(&self, id: &ObjectRef) -> PathBuf {
        self.root.join("pushed").join(relative(id))
    }

    fn backup_path(&self, id: &ObjectRef) -> PathBuf {
        let moment = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%.fZ").to_string();
        self.root.join("backups").join(moment).join(relative(id))
    }
}

impl RecordStore for Store {
    fn path(&self, id: &ObjectRef) -> PathBuf {
        self.root.join("records").join(relative(id))
    }

    fn list(&self) -> anyhow::Result<Vec<ObjectRef>> {
        self.list_in("records")
    }

    /// A record that was given away is an error: taking it for absent would make its object twice.
    fn read(&self, id: &ObjectRef) -> io::Result<Option<Bytes>> {
        match fs::read(self.path(id)) {
            Err(error) if error.kind() == ErrorKind::NotFound => match fs::read_to_string(self.note(id)) {
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
                note => Err(io::Error::other(format!(
                    "it was pushed to {}. Use `plan --cluster`, or `state pull` to bring it back, or `state rm` to start anew",
                    note?.trim()
                ))),
            },
            read => read.map(|bytes| Some(bytes.into())),
        }
    }

    fn put(&self, id: &ObjectRef, record: Option<&[u8]>) -> io::Result<()> {
        let path = self.path(id);
        match record {
            Some(record) => replace(&path, record),
            None => remove(&path),
        }
    }

    fn is_locked_elsewhere(&self) -> bool {
        let is_taken = |file: File| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
        self.own_lock.lock().strong_count() == 0 && File::open(self.root.join("lock")).is_ok_and(is_taken)
    }

    fn rescue(&self, record: &[u8]) -> Option<PathBuf> {
        let save = |folder: PathBuf| {
            let mut file = tempfile::Builder::new().prefix("tfbridge-rescued-").tempfile_in(folder).ok()?;
            file.write_all(record).and_then(|()| file.as_file().sync_all()).ok()?;
            file.keep().ok().map(|(_, path)| path)
        };
        [dirs::home_dir(), Some(std::env::temp_dir())].into_iter().flatten().find_map(save)
    }
}

fn relative(id: &ObjectRef) -> PathBuf {
    [&id.group, &id.namespace, &id.kind, &id.name].into_iter().collect()
}

fn children(folder: &Path) -> anyhow::Result<Vec<(String, PathBuf)>> {
    let entries = match fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Vec::new(),
        entries => entries.with_context(|| format!("cannot list the records in {}", folder.display()))?,
    };
    let named = entries.iter().filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry.path())));
    Ok(named.filter(|(name, _)| !name.starts_with('.')).collect())
}

fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn sync_parent(path: &Path) -> io::Result<()> {
    File::open(parent(path))?.sync_all()
}

/// Syncs each new level too: a synced file is lost with a folder that was not.
fn create_folder(folder: &Path) -> io::Result<()> {
    let missing: Vec<_> =
        folder.ancestors().take_while(|level| !level.as_os_str().is_empty() && !level.exists()).collect();
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    missing.into_iter().try_for_each(sync_parent)
}

fn remove(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.and_then(|()| sync_parent(path)),
    }
}

pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    create_folder(parent(path))?;
    let mut file = tempfile::NamedTempFile::new_in(parent(path))?;
    file.write_all(content)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    sync_parent(path)
}
