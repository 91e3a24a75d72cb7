//! The files of a provider: unpacking, copying and hashing them. Everything here blocks.

use std::{
    collections::BTreeMap,
    fs::{self, File, OpenOptions},
    io::{self, BufRead, BufReader, Read},
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::{Component, Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use sha2::{Digest, Sha256};
use zip::ZipArchive;

use super::layout;

const MAX_UNPACKED: u128 = 4 << 30;
const MAX_ENTRIES: usize = 10_000;

/// The entries of an archive by the bytes of their names. All but folders have the name of an unpacked file.
pub type Entries = BTreeMap<Vec<u8>, Option<String>>;

/// Writes only plain files, and only below `into`.
pub fn unpack(archive: &Path, into: &Path) -> Result<Entries> {
    let mut archive = ZipArchive::new(BufReader::new(File::open(archive)?))?;
    ensure!(archive.len() <= MAX_ENTRIES, "it has more than {MAX_ENTRIES} entries");
    let sizes = (0..archive.len()).map(|index| Ok(u128::from(archive.by_index_raw(index)?.size())));
    ensure!(sizes.sum::<Result<u128>>()? <= MAX_UNPACKED, "it holds more than {} GiB", MAX_UNPACKED >> 30);
    let mut entries = Entries::new();
    for index in 0..archive.len() {
        let entry = archive.by_index(index)?;
        let (name, size) = (entry.name()?.into_owned(), entry.size());
        let stays_inside =
            Path::new(&name).components().all(|it| matches!(it, Component::Normal(_) | Component::CurDir));
        ensure!(stays_inside, "the entry {name:?} leads out of the package");
        ensure!(!name.contains(char::is_control), "the entry {name:?} has a control character in its name");
        ensure!(!entry.is_symlink(), "the entry {name:?} is a link");
        let file = Vec::from_iter(name.split('/').filter(|part| !["", "."].contains(part))).join("/");
        entries.insert(entry.name_raw().to_vec(), (!entry.is_dir()).then(|| file.clone()));
        if !entry.is_dir() {
            let mode = entry.unix_mode().unwrap_or_default();
            // One byte more makes the reader reach the end, where it checks the entry's CRC.
            let written =
                write(into, &file, mode, entry.take(size + 1)).with_context(|| format!("the entry {name:?}"))?;
            ensure!(written == size, "the entry {name:?} is not of the size that it states");
        }
    }
    Ok(entries)
}

pub fn copy(folder: &Path, into: &Path) -> Result<()> {
    for (name, path) in files(folder)? {
        let file = File::open(path)?;
        write(into, &name, file.metadata()?.mode(), file)?;
    }
    Ok(())
}

/// Of `mode` only the right to execute is kept, which the provider itself always gets.
fn write(folder: &Path, name: &str, mode: u32, mut content: impl Read) -> io::Result<u64> {
    let path = folder.join(name);
    fs::create_dir_all(path.parent().unwrap_or(folder))?;
    let mode = plain_mode(if name.starts_with(layout::PREFIX) { 0o111 } else { mode });
    let mut file = OpenOptions::new().write(true).create_new(true).mode(mode).open(path)?;
    let written = io::copy(&mut content, &mut file)?;
    file.sync_all()?;
    Ok(written)
}

/// Readable by all, and executable by all or none.
pub fn plain_mode(mode: u32) -> u32 {
    if mode & 0o111 != 0 { 0o755 } else { 0o644 }
}

/// Terraform's `zh:` hash, of an archive's bytes.
pub fn archive_hash(archive: &Path) -> io::Result<String> {
    Ok(format!("zh:{}", sha256(archive)?))
}

/// The sums of the files in a folder, by name.
pub struct Contents(BTreeMap<String, String>);

impl Contents {
    pub fn of(folder: &Path) -> io::Result<Self> {
        let sums = files(folder)?.into_iter().map(|(name, path)| Ok((name, sha256(&path)?)));
        sums.collect::<io::Result<_>>().map(Self)
    }

    /// Terraform's `h1:` hash of a folder, as in a lock file.
    pub fn hash(&self) -> String {
        h1(self.0.iter().map(|(name, sum)| (name.as_bytes(), sum)))
    }

    /// Its `h1:` hash of the archive that they came from, as in a mirror. This counts each name as the archive spells
    /// it, and a folder as an empty file, so the two differ for an archive with `docs/` or `./LICENSE`.
    pub fn hash_as(&self, entries: &Entries) -> String {
        let empty = hex::encode(Sha256::digest([]));
        let sum = |file: &Option<String>| file.as_ref().and_then(|file| self.0.get(file)).unwrap_or(&empty);
        h1(entries.iter().map(|(name, file)| (name.as_slice(), sum(file))))
    }
}

/// Of names in order, with their sums.
fn h1<'a>(files: impl Iterator<Item = (&'a [u8], &'a String)>) -> String {
    let mut summary = Sha256::new();
    files.for_each(|(name, sum)| summary.update([sum.as_bytes(), b"  ", name, b"\n"].concat()));
    format!("h1:{}", BASE64_STANDARD.encode(summary.finalize()))
}

pub fn sha256(path: &Path) -> io::Result<String> {
    let (mut reader, mut hash) = (BufReader::with_capacity(64 << 10, File::open(path)?), Sha256::new());
    while let chunk @ [_, ..] = reader.fill_buf()? {
        hash.update(chunk);
        let length = chunk.len();
        reader.consume(length);
    }
    Ok(hex::encode(hash.finalize()))
}

/// By their names relative to `folder`.
pub fn files(folder: &Path) -> io::Result<BTreeMap<String, PathBuf>> {
    let (mut files, mut folders) = (BTreeMap::new(), vec![(String::new(), folder.to_owned())]);
    while let Some((prefix, folder)) = folders.pop() {
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let name = format!("{prefix}{}", entry.file_name().display());
            if entry.file_type()?.is_dir() {
                folders.push((name + "/", entry.path()));
            } else {
                files.insert(name, entry.path());
            }
        }
    }
    Ok(files)
}
