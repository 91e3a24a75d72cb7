//! Reads manifests from YAML and JSON files, folders and standard input, and from `terraform` files.

pub mod disk;
pub mod state;
pub mod terraform;
pub mod unquoted;

use std::{
    collections::HashSet,
    fmt,
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use serde_json::Value as Json;
pub use unquoted::{schemas, settle_unquoted};

use self::disk::Disk;
pub use crate::manifest::document::checked;
use crate::{
    manifest::{document, stack::Object},
    source::{Location, Origin, SourceError, text, yaml},
    terraform::is_configuration,
};

const MAX_FILE_MIB: u64 = 16;

/// Is told of each file or document that is skipped.
pub type Warn<'a> = &'a dyn Fn(&str);

/// What a set of files is read for.
pub struct Reading<T> {
    /// Such as `manifests`.
    pub plural: &'static str,
    /// Of the files that are read in a folder.
    pub extensions: &'static [&'static str],
    /// Is also told whether the file was named, and not just found in a folder.
    pub document: fn(Json, Origin, bool, Warn) -> Result<Option<T>, SourceError>,
}

const MANIFESTS: Reading<Object> =
    Reading { plural: "manifests", extensions: &["yaml", "yml", "json"], document: manifest };

/// Reads every path, and reports the errors of all. `state` is the one folder that is never searched.
pub fn load(paths: &[PathBuf], state: &Path, warn: Warn) -> Result<Vec<Object>, Vec<SourceError>> {
    read(paths, state, MANIFESTS, warn)
}

/// Like [`load`], for documents of any sort.
pub fn read<T>(paths: &[PathBuf], state: &Path, reading: Reading<T>, warn: Warn) -> Result<Vec<T>, Vec<SourceError>> {
    let (state, visited) = (state.canonicalize().ok(), HashSet::new());
    let mut loader = Loader { reading, warn, state, visited, files: 0, objects: Vec::new(), errors: Vec::new() };
    for path in paths {
        loader.argument(path);
    }
    if loader.errors.is_empty() { Ok(loader.objects) } else { Err(loader.errors) }
}

/// The manifests of a file that has been read already.
pub fn parse(name: &str, content: &[u8]) -> Result<Vec<Object>, Vec<SourceError>> {
    let (state, visited, objects, errors) = Default::default();
    let mut loader = Loader { reading: MANIFESTS, warn: &|_| {}, state, visited, files: 0, objects, errors };
    loader.source(name, content, true);
    if loader.errors.is_empty() { Ok(loader.objects) } else { Err(loader.errors) }
}

fn manifest(json: Json, origin: Origin, named: bool, warn: Warn) -> Result<Option<Object>, SourceError> {
    if !named && !document::resembles_manifest(&json) {
        warn(&format!("{}: skipped, because it is not a Kubernetes object", origin.location("")));
        return Ok(None);
    }
    checked(json, origin)
}

struct Loader<'a, T> {
    reading: Reading<T>,
    warn: Warn<'a>,
    state: Option<PathBuf>,
    /// Makes a file that is reached twice count once, and ends loops of links.
    visited: HashSet<PathBuf>,
    files: usize,
    objects: Vec<T>,
    errors: Vec<SourceError>,
}

impl<T> Loader<'_, T> {
    /// An empty pipe, file or folder is more likely an accident than a wish, and `--prune` would act on it.
    fn argument(&mut self, path: &Path) {
        if path == Path::new("-") {
            let before = (self.objects.len(), self.errors.len());
            self.source("<stdin>", io::stdin(), true);
            if before == (self.objects.len(), self.errors.len()) {
                self.refuse("<stdin>", format!("holds no {}", self.reading.plural));
            }
            return;
        }
        let before = self.files;
        if self.visit(path, true) && self.files == before {
            let (last, others) = self.reading.extensions.split_last().unwrap_or((&"", &[]));
            self.refuse(path.display(), format!("holds no .{} or .{last} files", others.join(", .")));
        }
    }

    /// Returns whether the path is a folder that had not been searched.
    fn visit(&mut self, path: &Path, named: bool) -> bool {
        let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        if !named && self.state.as_ref() == Some(&real) {
            return false;
        }
        let is_folder = path.is_dir();
        if is_configuration(&Disk, path) {
            (self.warn)(&format!("{}: skipped; name its folder to run Terraform files", path.display()));
            return false;
        }
        let extension = path.extension().unwrap_or_default();
        if named && !is_folder && extension.eq_ignore_ascii_case("tf") {
            self.refuse(path.display(), "Terraform reads only files that end in .tf, in lower case; rename it");
            return false;
        }
        if !is_folder && !named && !self.reading.extensions.iter().any(|known| extension.eq_ignore_ascii_case(known)) {
            return false;
        }
        if !self.visited.insert(real) {
            self.files += 1;
            return false;
        }
        let read = if is_folder {
            self.folder(path)
        } else {
            File::open(path).map(|file| self.source(&path.display().to_string(), file, named))
        };
        read.map_err(|error| self.refuse(path.display(), format!("cannot read: {error}"))).is_ok() && is_folder
    }

    fn folder(&mut self, folder: &Path) -> io::Result<()> {
        let mut entries = fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
        entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
        entries.sort_by_key(fs::DirEntry::file_name);
        for entry in entries {
            self.visit(&entry.path(), false);
        }
        Ok(())
    }

    fn source(&mut self, name: &str, source: impl Read, named: bool) {
        self.files += 1;
        let parsed = text::read(name, source, MAX_FILE_MIB).and_then(|file| Ok((yaml::parse(&file)?, file)));
        let (documents, file) = match parsed {
            Ok(parsed) => parsed,
            Err(error) => return self.errors.push(error),
        };
        if file.text().is_empty() {
            return match named {
                true => self.refuse(name, "is empty"),
                false => (self.warn)(&format!("{name}: skipped, because it is empty")),
            };
        }
        for (json, lines) in documents.into_iter().flat_map(document::items) {
            match (self.reading.document)(json, Origin { file: file.clone(), lines }, named, self.warn) {
                Ok(object) => self.objects.extend(object),
                Err(error) => self.errors.push(error),
            }
        }
    }

    fn refuse(&mut self, name: impl fmt::Display, message: impl fmt::Display) {
        self.errors.push(Location::named(name).error(message));
    }
}
