//! Finds and parses the files of one Terraform module.

mod body;
mod json;

use std::{
    io,
    path::{Path, PathBuf},
};

pub use body::{Block, Body, Item, template};

use crate::source::{Location, SourceError, files::Files, text};

const MAX_FILES: usize = 1000;
const MAX_FILE_MIB: u64 = 4;
const ENDINGS: [&str; 4] = [".tf", ".tf.json", ".tofu", ".tofu.json"];

/// The files of one run, which share a folder.
pub struct ModuleFiles {
    pub folder: PathBuf,
    pub paths: Vec<PathBuf>,
}

/// The name of a configuration file without its ending.
fn stem(path: &Path) -> Option<&str> {
    let name = path.file_name()?.to_str()?;
    ENDINGS.iter().find_map(|ending| name.strip_suffix(ending))
}

pub fn is_configuration(files: &dyn Files, path: &Path) -> bool {
    stem(path).is_some() && !files.is_folder(path)
}

/// Whether any of the paths is a Terraform file, or a folder with one directly in it.
pub fn is_named(files: &dyn Files, paths: &[PathBuf]) -> bool {
    paths.iter().any(|path| {
        is_configuration(files, path) || listing(files, path).iter().any(|file| is_configuration(files, file))
    })
}

/// What is directly in a folder, sorted, without hidden files.
pub fn listing(files: &dyn Files, folder: &Path) -> Vec<PathBuf> {
    let mut paths = files.list(folder).unwrap_or_default();
    paths.retain(|path| path.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b".")));
    paths.sort();
    paths
}

fn refusal(path: &Path, message: impl Into<String>) -> SourceError {
    Location::named(path.display()).error(message.into())
}

fn folder_of(file: &Path) -> PathBuf {
    let parent = file.parent().filter(|parent| !parent.as_os_str().is_empty());
    parent.unwrap_or(Path::new(".")).components().collect()
}

pub fn find(files: &dyn Files, arguments: &[PathBuf]) -> Result<ModuleFiles, SourceError> {
    let mut paths = Vec::new();
    for argument in arguments {
        let mut found = if files.is_folder(argument) { listing(files, argument) } else { vec![argument.clone()] };
        found.retain(|path| is_configuration(files, path));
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
        if files.real_path(&folder_of(path)) != files.real_path(&folder) {
            return Err(refusal(path, format!("is not in {}; one run takes one folder", folder.display())));
        }
    }
    // Files that are all empty are more likely an accident than a wish, and `--prune` would delete everything.
    if let Some(first) = paths.first()
        && paths.iter().all(|path| files.stat(path).is_some_and(|stat| stat.bytes == 0))
    {
        return Err(refusal(first, "is empty"));
    }
    paths.sort_by(|a, b| a.file_name().cmp(&b.file_name()));
    paths.dedup_by(|a, b| a.file_name() == b.file_name());
    Ok(ModuleFiles { folder, paths })
}

/// The files of a module that is called. Unlike a root module's, they may be empty.
pub fn find_called(files: &dyn Files, folder: &Path) -> Result<ModuleFiles, String> {
    let mut paths = listing(files, folder);
    paths.retain(|path| is_configuration(files, path));
    match paths.len() {
        _ if !files.is_folder(folder) => Err(format!("there is no folder {}", folder.display())),
        count if count > MAX_FILES => Err(format!("has more than the limit of {MAX_FILES} Terraform files")),
        _ => Ok(ModuleFiles { folder: folder.to_owned(), paths }),
    }
}

impl ModuleFiles {
    /// Each file that counts, and whether it is an override file. Those come last. `x.tofu` takes the place of `x.tf`.
    pub fn in_order(&self) -> Vec<(&Path, bool)> {
        let is_shadowed = |path: &Path| {
            let mut endings = [(".tf", ".tofu"), (".tf.json", ".tofu.json")].into_iter();
            let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let twin = endings.find_map(|(own, twin)| Some(format!("{}{twin}", name(path).strip_suffix(own)?)));
            twin.is_some_and(|twin| self.paths.iter().any(|other| name(other) == twin))
        };
        let is_override =
            |path: &Path| stem(path).is_some_and(|stem| stem == "override" || stem.ends_with("_override"));
        let counting = self.paths.iter().filter(|path| !is_shadowed(path));
        let mut ordered = Vec::from_iter(counting.map(|path| (path.as_path(), is_override(path))));
        ordered.sort_by_key(|(_, is_override)| *is_override);
        ordered
    }
}

/// Refuses a file beside the named ones that is not read, because `--prune` would delete what it declares.
pub fn check_all_read(files: &dyn Files, arguments: &[PathBuf]) -> Result<(), SourceError> {
    let ModuleFiles { folder, paths } = find(files, arguments)?;
    let has_manifests = |path: &Path| {
        let is_manifest =
            path.extension().is_some_and(|ending| ending == "yaml" || ending == "yml" || ending == "json");
        is_manifest && files.open(path).and_then(io::read_to_string).is_ok_and(|text| text.contains(".tfbridge.dev/"))
    };
    let is_unread = |path: &&PathBuf| match is_configuration(files, path) {
        true => paths.iter().all(|read| read.file_name() != path.file_name()),
        false => has_manifests(path) && arguments.iter().any(|argument| files.is_folder(argument)),
    };
    let complaint = "is not read in this run, so --prune would delete what it declares; name it, or move it away";
    listing(files, &folder).iter().find(is_unread).map_or(Ok(()), |path| Err(refusal(path, complaint)))
}

/// Reads a file in HCL's own syntax or, if its name says so, in JSON.
pub fn read(files: &dyn Files, path: &Path) -> Result<Body, SourceError> {
    let name = path.strip_prefix(".").unwrap_or(path).display().to_string();
    let source = files.open(path).map_err(|error| refusal(path, format!("cannot read: {error}")))?;
    let file = text::read(&name, source, MAX_FILE_MIB)?;
    if file.text().contains('\r') && !file.text().contains('\n') {
        return Err(refusal(path, "its lines end in a bare carriage return; save it with LF or CRLF"));
    }
    if name.ends_with(".json") { json::parse(&file) } else { body::parse(&file) }
}
