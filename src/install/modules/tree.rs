//! Writes the files of a package, within its limits and never outside its folder. Everything here blocks.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File, OpenOptions},
    io::{self, Read},
    os::unix::fs::{MetadataExt, OpenOptionsExt, symlink},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};

use super::{
    inventory::{Entry, Inventory},
    paths,
};
use crate::install::package::sha256;

pub const MAX_BYTES: u64 = 256 << 20;
/// Files, folders and links.
pub const MAX_ENTRIES: usize = 50_000;
const MAX_NAME_BYTES: usize = 1024;

pub fn too_large() -> String {
    format!("the package is larger than the limit of {} MiB", MAX_BYTES >> 20)
}

pub fn check_size(entries: usize, bytes: u64) -> Result<()> {
    ensure!(entries <= MAX_ENTRIES, "the package has more than the limit of {MAX_ENTRIES} files and folders");
    ensure!(bytes <= MAX_BYTES, too_large());
    Ok(())
}

pub struct Tree {
    root: PathBuf,
    inventory: Inventory,
    folders: BTreeSet<String>,
    /// Made last, so that nothing is ever written through one.
    links: BTreeMap<String, String>,
    entries: usize,
    bytes: u64,
}

impl Tree {
    pub fn new(root: PathBuf) -> io::Result<Self> {
        fs::create_dir_all(&root)?;
        let (inventory, folders, links) = Default::default();
        Ok(Self { root, inventory, folders, links, entries: 0, bytes: 0 })
    }

    pub fn folder(&mut self, name: &str) -> Result<()> {
        self.make_folders(&inner_name(name)?)
    }

    /// Of `mode` only the right to execute is kept.
    pub fn file(&mut self, name: &str, mode: u32, size: u64, content: impl Read) -> Result<()> {
        let name = self.admit(name, size)?;
        let (path, is_program) = (self.root.join(&name), mode & 0o111 != 0);
        let file =
            OpenOptions::new().write(true).create_new(true).mode(if is_program { 0o755 } else { 0o644 }).open(&path);
        // One byte more makes a reader reach its end, where it checks its CRC.
        let written = file.and_then(|mut file| io::copy(&mut content.take(size + 1), &mut file));
        let written = written.with_context(|| format!("the entry {name:?}"))?;
        ensure!(written == size, "the entry {name:?} is not of the size that it states");
        let sum = sha256(&path)?;
        self.inventory.add(name, if is_program { Entry::Program(sum) } else { Entry::File(sum) });
        Ok(())
    }

    pub fn link(&mut self, name: &str, target: &str) -> Result<()> {
        ensure!(target.len() <= MAX_NAME_BYTES, "the target of a link is longer than {MAX_NAME_BYTES} bytes");
        let name = self.admit(name, 0)?;
        self.links.insert(name, target.to_owned());
        Ok(())
    }

    /// A hard link becomes a copy of a file that came before it.
    pub fn duplicate(&mut self, name: &str, original: &str) -> Result<()> {
        let path = self.root.join(inner_name(original)?);
        self.copy_file(name, &path).with_context(|| format!("the hard link {name:?}"))
    }

    pub fn copy(&mut self, folder: &Path) -> Result<()> {
        for entry in paths::walk(folder) {
            let entry = entry?;
            let (path, kind) = (entry.path(), entry.file_type());
            let text = |path: &Path| path.to_str().map(str::to_owned).with_context(|| format!("{path:?} is not UTF-8"));
            let name = text(path.strip_prefix(folder)?)?;
            if kind.is_dir() {
                self.folder(&name)?;
            } else if kind.is_symlink() {
                self.link(&name, &text(&fs::read_link(path)?)?)?;
            } else if kind.is_file() {
                self.copy_file(&name, path)?;
            } else {
                bail!("the entry {name:?} is not a file, a folder or a link");
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Inventory> {
        // The folders above every link exist by now, so a link that would stand for one of them cannot be made.
        for (name, target) in &self.links {
            symlink(target, self.root.join(name)).with_context(|| format!("the link {name:?}"))?;
        }
        for (name, target) in self.links {
            paths::check_inside(&self.root, Path::new(&name))?;
            self.inventory.add(name, Entry::Link(target));
        }
        Ok(self.inventory)
    }

    fn copy_file(&mut self, name: &str, path: &Path) -> Result<()> {
        let file = File::open(path).with_context(|| format!("cannot read {name:?}"))?;
        let metadata = file.metadata()?;
        self.file(name, metadata.mode(), metadata.len(), file)
    }

    /// Counts an entry, and makes the folders above it.
    fn admit(&mut self, name: &str, size: u64) -> Result<String> {
        let name = inner_name(name)?;
        self.count(size)?;
        self.make_folders(name.rsplit_once('/').map_or("", |(parent, _)| parent))?;
        Ok(name)
    }

    fn make_folders(&mut self, name: &str) -> Result<()> {
        for end in name.match_indices('/').map(|(at, _)| at).chain([name.len()]).filter(|end| *end > 0) {
            if self.folders.insert(name[..end].to_owned()) {
                self.count(0)?;
                fs::create_dir_all(self.root.join(&name[..end])).with_context(|| format!("the folder {name:?}"))?;
            }
        }
        Ok(())
    }

    fn count(&mut self, size: u64) -> Result<()> {
        self.entries += 1;
        self.bytes = self.bytes.saturating_add(size);
        check_size(self.entries, self.bytes)
    }
}

fn inner_name(name: &str) -> Result<String> {
    ensure!(name.len() <= MAX_NAME_BYTES, "the name of an entry is longer than {MAX_NAME_BYTES} bytes");
    let parts = Vec::from_iter(name.split('/').filter(|part| !["", "."].contains(part)));
    ensure!(!name.starts_with('/') && !parts.contains(&".."), "the entry {name:?} leads out of the package");
    Ok(parts.join("/"))
}
