//! Finds and parses the files of one Terraform module.

mod body;
mod json;

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

pub use body::{Block, Body, Item, Place, template};

use crate::source::{SourceError, text::text_of};

const MAX_FILES: usize = 1000;
const MAX_FILE_MIB: u64 = 4;
const ENDINGS: [&str; 4] = [".tf", ".tf.json", ".tofu", ".tofu.json"];

/// The files of one run, which share a folder.
pub struct Files {
    pub folder: PathBuf,
    pub paths: Vec<PathBuf>,
}

/// The name of a configuration file without its ending.
fn stem(path: &Path) -> Option<&str> {
    let name = path.file_name()?.to_str()?;
    ENDINGS.iter().find_map(|ending| name.strip_suffix(ending))
}

pub fn is_configuration(path: &Path) -> bool {
    stem(path).is_some() && !path.is_dir()
}

/// Whether any of the paths is a Terraform file, or a folder with one directly in it.
pub fn is_named(paths: &[PathBuf]) -> bool {
    paths.iter().any(|path| is_configuration(path) || listing(path).iter().any(|file| is_configuration(file)))
}

/// What is directly in a folder, sorted, without hidden files.
pub fn listing(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let visible = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut paths: Vec<_> = visible.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

fn refusal(path: &Path, message: impl Into<String>) -> SourceError {
    SourceError { place: path.display().to_string(), message: message.into() }
}

fn folder_of(file: &Path) -> PathBuf {
    let parent = file.parent().filter(|parent| !parent.as_os_str().is_empty());
    parent.unwrap_or(Path::new(".")).components().collect()
}

pub fn find(arguments: &[PathBuf]) -> Result<Files, SourceError> {
    let mut paths = Vec::new();
    for argument in arguments {
        let mut found = if argument.is_dir() { listing(argument) } else { vec![argument.clone()] };
        found.retain(|path| is_configuration(path));
        if found.is_empty() {
            return Err(refusal(argument, "has no .tf or .tf.json; one run takes Terraform files or manifests"));
        }
        paths.extend(found);
    }
    let folder = folder_of(paths.first().map_or(Path::new(""), PathBuf::as_path));
    if paths.len() > MAX_FILES {
        return Err(refusal(&folder, format!("has more than the limit of {MAX_FILES} Terraform files")));
    }
    for path in &paths {
        if folder_of(path).canonicalize().ok() != folder.canonicalize().ok() {
            return Err(refusal(path, format!("is not in {}; one run takes one folder", folder.display())));
        }
        if stem(path).is_some_and(|stem| stem == "override" || stem.ends_with("_override")) {
            return Err(refusal(path, "override files are not supported; merge it into the other files"));
        }
        if [".tofu", ".tofu.json"].iter().any(|ending| path.to_string_lossy().ends_with(ending)) {
            return Err(refusal(path, ".tofu files are not supported; rename it to .tf"));
        }
    }
    // More likely an accident than a wish, and `--prune` would act on it.
    if let Some(first) =
        paths.first().filter(|_| paths.iter().all(|path| path.metadata().is_ok_and(|it| it.len() == 0)))
    {
        return Err(refusal(first, "is empty"));
    }
    paths.sort_by(|a, b| a.file_name().cmp(&b.file_name()));
    paths.dedup_by(|a, b| a.file_name() == b.file_name());
    Ok(Files { folder, paths })
}

/// Refuses a file beside the named ones that is not read, because `--prune` would delete what it declares.
pub fn check_all_read(arguments: &[PathBuf]) -> Result<(), SourceError> {
    let Files { folder, paths } = find(arguments)?;
    let has_manifests = |path: &Path| {
        let is_manifest =
            path.extension().is_some_and(|ending| ending == "yaml" || ending == "yml" || ending == "json");
        is_manifest && fs::read_to_string(path).is_ok_and(|text| text.contains(".tfbridge.dev/"))
    };
    let is_unread = |path: &&PathBuf| match is_configuration(path) {
        true => paths.iter().all(|read| read.file_name() != path.file_name()),
        false => has_manifests(path) && arguments.iter().any(|argument| argument.is_dir()),
    };
    let complaint = "is not read in this run, so --prune would delete what it declares; name it, or move it away";
    listing(&folder).iter().find(is_unread).map_or(Ok(()), |path| Err(refusal(path, complaint)))
}

/// Reads a file in HCL's own syntax or, if its name says so, in JSON.
pub fn read(path: &Path) -> Result<Body, SourceError> {
    let name = path.strip_prefix(".").unwrap_or(path).display().to_string();
    let file = File::open(path).map_err(|error| refusal(path, format!("cannot read: {error}")))?;
    let text = text_of(&name, file, MAX_FILE_MIB)?;
    if text.contains('\r') && !text.contains('\n') {
        return Err(refusal(path, "its lines end in a bare carriage return; save it with LF or CRLF"));
    }
    if name.ends_with(".json") { json::parse(&name, &text) } else { body::parse(&name, text) }
}
