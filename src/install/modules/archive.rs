//! The archives that a package may come in. Everything here blocks.

use std::{
    fs::{self, File},
    io::{BufReader, Read},
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};
use bzip2::bufread::MultiBzDecoder;
use flate2::bufread::MultiGzDecoder;
use lzma_rust2::XzReader;
use sha2::Digest;
use tar::EntryType;
use zip::ZipArchive;

use super::tree::{self, Tree};
use crate::source::module::Locator;

/// Twice what `xz -9` needs.
const MAX_XZ_MEMORY_KIB: u32 = 130 << 10;
/// Room for the headers and the padding of one entry of a tar file.
const TAR_OVERHEAD: u64 = 2048;
const MAX_LINK_BYTES: u64 = 4096;

#[derive(Clone, Copy)]
pub enum Format {
    Zip,
    Tar,
    TarGzip,
    TarBzip2,
    TarXz,
}

const EXTENSIONS: [(&str, Format); 9] = [
    ("zip", Format::Zip),
    ("tar", Format::Tar),
    ("tar.gz", Format::TarGzip),
    ("tgz", Format::TarGzip),
    ("tar.bz2", Format::TarBzip2),
    ("tar.tbz2", Format::TarBzip2),
    ("tbz2", Format::TarBzip2),
    ("tar.xz", Format::TarXz),
    ("txz", Format::TarXz),
];

impl Format {
    /// By `archive=`, else by the end of the path. `None` if it is not an archive.
    pub fn of(locator: &Locator) -> Result<Option<Self>> {
        let find =
            |fits: &dyn Fn(&str) -> bool| EXTENSIONS.iter().find(|(name, _)| fits(name)).map(|(_, format)| *format);
        match locator.argument("archive").as_deref() {
            None => Ok(find(&|name| locator.url.path().ends_with(&format!(".{name}")))),
            Some("false") => Ok(None),
            Some(given) => find(&|name| name == given)
                .map(Some)
                .with_context(|| format!("archive={given} is none of {}", EXTENSIONS.map(|(name, _)| name).join(", "))),
        }
    }

    pub fn unpack(self, archive: &Path, tree: &mut Tree) -> Result<()> {
        let file = BufReader::new(File::open(archive)?);
        match self {
            Self::Zip => unzip(file, tree),
            Self::Tar => untar(file, tree),
            Self::TarGzip => untar(MultiGzDecoder::new(file), tree),
            Self::TarBzip2 => untar(MultiBzDecoder::new(file), tree),
            Self::TarXz => untar(XzReader::new_mem_limit(file, true, MAX_XZ_MEMORY_KIB), tree),
        }
    }
}

fn unzip(file: BufReader<File>, tree: &mut Tree) -> Result<()> {
    let mut archive = ZipArchive::new(file)?;
    let mut stated: u64 = 0;
    for index in 0..archive.len() {
        stated = stated.saturating_add(archive.by_index_raw(index)?.size());
    }
    tree::check_size(archive.len(), stated)?;
    for index in 0..archive.len() {
        let entry = archive.by_index(index)?;
        let (name, size, mode) = (entry.name()?.into_owned(), entry.size(), entry.unix_mode().unwrap_or_default());
        if entry.is_dir() {
            tree.folder(&name)?;
        } else if entry.is_symlink() {
            tree.link(&name, &std::io::read_to_string(entry.take(MAX_LINK_BYTES))?)?;
        } else {
            tree.file(&name, mode, size, entry)?;
        }
    }
    Ok(())
}

fn untar(stream: impl Read, tree: &mut Tree) -> Result<()> {
    // Long names and other headers are read before the tree sees an entry, so they need a bound of their own.
    let mut archive = tar::Archive::new(stream.take(tree::MAX_BYTES + tree::MAX_ENTRIES as u64 * TAR_OVERHEAD));
    let text = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).context("the name of an entry is not UTF-8");
    for entry in archive.entries()? {
        let entry = entry?;
        let (name, target) = (text(&entry.path_bytes())?, text(&entry.link_name_bytes().unwrap_or_default())?);
        match entry.header().entry_type() {
            EntryType::Directory => tree.folder(&name)?,
            EntryType::Symlink => tree.link(&name, &target)?,
            EntryType::Link => tree.duplicate(&name, &target)?,
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                tree.file(&name, entry.header().mode().unwrap_or_default(), entry.size(), entry)?;
            }
            // `git archive` notes the commit in one.
            EntryType::XGlobalHeader => {}
            _ => bail!("the entry {name:?} is not a file, a folder or a link"),
        }
    }
    // The checksum of the compression comes after the last entry, and a bound that was reached looks like an end.
    let mut rest = archive.into_inner();
    std::io::copy(&mut rest, &mut std::io::sink())?;
    ensure!(rest.limit() > 0, tree::too_large());
    Ok(())
}

/// Holds an archive to the `checksum=[KIND:]HEX` of its source. The length tells the kind.
pub fn check_sum(archive: &Path, checksum: &str) -> Result<()> {
    let stated = checksum.split_once(':').map_or(checksum, |(_, sum)| sum);
    let stated = hex::decode(stated).unwrap_or_default();
    tree::check_size(0, fs::metadata(archive)?.len())?;
    let bytes = fs::read(archive)?;
    let actual = match stated.len() {
        16 => md5::Md5::digest(bytes).to_vec(),
        20 => sha1::Sha1::digest(bytes).to_vec(),
        32 => sha2::Sha256::digest(bytes).to_vec(),
        64 => sha2::Sha512::digest(bytes).to_vec(),
        _ => bail!("checksum= takes an MD5, SHA-1, SHA-256 or SHA-512 sum in hex"),
    };
    ensure!(actual == stated, "the archive has the sum {}, not that of checksum=", hex::encode(actual));
    Ok(())
}
