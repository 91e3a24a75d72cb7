//! The state folder: `records/GROUP/NAMESPACE/KIND/NAME`, `pushed/`, `backups/`, `converted/` and `lock`.
//!
//! Every part of such a path is a checked Kubernetes name, so none needs escaping or starts with a dot.
//! With keys, the files in `records/`, `backups/` and `converted/` are encrypted.

use std::{
    collections::BTreeMap,
    fs::{self, DirBuilder, File, TryLockError},
    io::{self, ErrorKind, Read, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
    sync::{Arc, Weak},
};

use anyhow::{Context, bail};
use bytes::Bytes;
use parking_lot::Mutex;

use super::{
    RecordStore,
    keys::{self, Keys, record_name},
};
use crate::{engine::RecordSummary, manifest::ObjectRef};

/// Names only what is ours, in case the folder is shared with other files.
const GITIGNORE: &str = "# Records hold secrets.\n/.gitignore\n/backups/\n/converted/\n/lock\n/pushed/\n/records/\n";
const CONVERTED: &str = "converted";
pub const WORKSPACES: &str = "workspaces";

/// Where a state folder is, and what opens its files.
#[derive(Clone, Default)]
pub struct Folder {
    pub path: PathBuf,
    pub keys: Keys,
}

impl Folder {
    pub fn plain(path: &Path) -> Self {
        Self { path: path.to_owned(), keys: Keys::default() }
    }
}

impl std::ops::Deref for Folder {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.path
    }
}

/// Reading needs no lock, because a record is replaced whole. Writing needs a [`Lock`].
#[derive(Clone)]
pub struct Store {
    root: PathBuf,
    keys: Keys,
    own_lock: Arc<Mutex<Weak<File>>>,
}

/// Held until it is dropped or the process ends, however it ends.
pub struct Lock {
    _file: Arc<File>,
}

impl Store {
    pub fn new(folder: &Folder) -> Self {
        Self { root: folder.path.clone(), keys: folder.keys.clone(), own_lock: Arc::default() }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn has(&self, id: &ObjectRef) -> bool {
        self.path(id).exists()
    }

    pub fn keys(&self) -> &Keys {
        &self.keys
    }

    /// The folder of the default workspace holds those of the others.
    pub fn with_workspaces(self) -> anyhow::Result<Vec<Self>> {
        let others = children(&self.root.join(WORKSPACES))?.into_iter().filter(|(_, path)| path.is_dir());
        let others = Vec::from_iter(others.map(|(_, path)| Self::new(&Folder { path, keys: self.keys.clone() })));
        Ok([self].into_iter().chain(others).collect())
    }

    /// Every file that the keys are for, with the name under which it is encrypted.
    pub fn private_files(&self) -> anyhow::Result<Vec<(PathBuf, String)>> {
        let backups = children(&self.root.join("backups"))?.into_iter().map(|(_, path)| path);
        let mut files = Vec::new();
        for folder in [self.root.join("records")].into_iter().chain(backups) {
            files.extend(list_in(&folder)?.iter().map(|id| (folder.join(relative(id)), record_name(id))));
        }
        let converted = children(&self.root.join(CONVERTED))?;
        files.extend(converted.into_iter().map(|(name, path)| (path, converted_name(&name))));
        Ok(files)
    }

    fn read_private(&self, path: &Path, name: &str) -> io::Result<Vec<u8>> {
        self.keys.decrypt(name, fs::read(path)?).map_err(io::Error::other)
    }

    /// Any other trouble with the record is left to whoever reads it.
    fn check_key(&self, id: &ObjectRef) -> anyhow::Result<()> {
        let (path, mut heading) = (self.path(id), Vec::new());
        let read = File::open(&path).and_then(|file| file.take(keys::HEADING as u64).read_to_end(&mut heading));
        if let (Ok(_), Ok(Some(key))) = (read, keys::key_id(&heading)) {
            self.keys.find(key).with_context(|| format!("cannot read the record {}", path.display()))?;
        }
        Ok(())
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
        list_in(&self.root.join("pushed"))
    }

    /// The records that were given away, and the cluster that has each.
    pub fn notes(&self) -> anyhow::Result<Vec<(ObjectRef, String)>> {
        let read = |id: ObjectRef| Ok((id.clone(), fs::read_to_string(self.note(&id))?.trim().to_owned()));
        self.given_away()?.into_iter().map(read).collect()
    }

    /// By the name of the file.
    pub fn all_converted(&self) -> anyhow::Result<BTreeMap<String, String>> {
        let read = |(name, path): (String, PathBuf)| {
            let text = || anyhow::Ok(String::from_utf8(self.read_private(&path, &converted_name(&name))?)?);
            Ok((name.clone(), text().with_context(|| format!("cannot read {}", path.display()))?))
        };
        children(&self.root.join(CONVERTED))?.into_iter().map(read).collect()
    }

    /// Writes what is lacking of [`Self::all_converted`] and [`Self::notes`].
    pub fn reinstate(&self, converted: &BTreeMap<String, String>, notes: &[(ObjectRef, String)]) -> io::Result<()> {
        for (name, text) in converted.iter().filter(|(name, _)| !self.converted(name).exists()) {
            self.keep_converted(name, text.as_bytes())?;
        }
        let mut lacking = notes.iter().filter(|(id, _)| !self.has(id) && !self.note(id).exists());
        lacking.try_for_each(|(id, cluster)| replace(&self.note(id), format!("{cluster}\n").as_bytes()))
    }

    /// Writes records that do not exist yet: all of them, or none. Into a folder without records, that takes one
    /// rename, so it also holds if the process is killed.
    pub fn add_all(&self, records: &[(ObjectRef, Bytes)]) -> io::Result<()> {
        let folder = self.root.join(CONVERTED);
        let staging = create_folder(&folder).and_then(|()| tempfile::tempdir_in(&folder))?;
        let (staged, target) = (Self { root: staging.path().to_owned(), ..self.clone() }, self.root.join("records"));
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
        replace(&self.converted(name), &self.keys.encrypt(&converted_name(name), content))
    }

    pub fn read_converted(&self, name: &str) -> io::Result<Option<Vec<u8>>> {
        match self.read_private(&self.converted(name), &converted_name(name)) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
            read => read.map(Some),
        }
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
        replace(&backup, &self.keys.encrypt(&record_name(id), record)).map(|()| backup)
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

    /// Fails if the key of a record is missing: a run would not know what that record has, and could make it again.
    fn list(&self) -> anyhow::Result<Vec<ObjectRef>> {
        let all = list_in(&self.root.join("records"))?;
        all.iter().try_for_each(|id| self.check_key(id))?;
        Ok(all)
    }

    /// A record that was given away is an error: taking it for absent would make its object twice.
    fn read(&self, id: &ObjectRef) -> io::Result<Option<Bytes>> {
        match self.read_private(&self.path(id), &record_name(id)) {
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
            Some(record) => replace(&path, &self.keys.encrypt(&record_name(id), record)),
            None => remove(&path),
        }
    }

    fn is_locked_elsewhere(&self) -> bool {
        let is_taken = |file: File| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
        self.own_lock.lock().strong_count() == 0 && File::open(self.root.join("lock")).is_ok_and(is_taken)
    }

    fn rescue(&self, record: &[u8]) -> Option<PathBuf> {
        // Encrypted as it would be in its place, to which a person moves it.
        let owner = RecordSummary::of(record).map(|summary| summary.object).unwrap_or_default();
        let record = &self.keys.encrypt(&record_name(&owner), record);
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

fn converted_name(file: &str) -> String {
    format!("{CONVERTED}/{file}")
}

fn list_in(folder: &Path) -> anyhow::Result<Vec<ObjectRef>> {
    let mut found = Vec::new();
    for (group, path) in children(folder)? {
        for (namespace, path) in children(&path)? {
            for (kind, path) in children(&path)? {
                found.extend(children(&path)?.iter().map(|(name, _)| ObjectRef::new(&group, &kind, &namespace, name)));
            }
        }
    }
    found.sort();
    Ok(found)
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

/// A file beside `path` that only its owner can read.
fn stage(path: &Path, content: &[u8]) -> io::Result<tempfile::NamedTempFile> {
    create_folder(parent(path))?;
    let mut file = tempfile::NamedTempFile::new_in(parent(path))?;
    file.write_all(content)?;
    file.as_file().sync_all()?;
    Ok(file)
}

pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    stage(path, content)?.persist(path)?;
    sync_parent(path)
}

/// Fails if anything has that name.
pub fn create(path: &Path, content: &[u8]) -> io::Result<()> {
    stage(path, content)?.persist_noclobber(path)?;
    sync_parent(path)
}
