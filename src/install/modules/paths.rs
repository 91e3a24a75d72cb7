//! Paths in a package that is on disk.

use std::{
    fs,
    path::{Component, Path, PathBuf},
};

use anyhow::{Result, bail, ensure};
use walkdir::{DirEntry, WalkDir};
use wildmatch::WildMatch;

use crate::install::layout;

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// Everything below a folder, following no link, and without the working files of Git and Terraform.
pub fn walk(folder: &Path) -> impl Iterator<Item = walkdir::Result<DirEntry>> {
    let is_content = |entry: &DirEntry| entry.file_name() != ".git" && entry.file_name() != ".terraform";
    WalkDir::new(folder).min_depth(1).into_iter().filter_entry(is_content)
}

/// Follows a relative path link by link. Unlike `canonicalize` this also judges a link to nothing, through which a file
/// could be written, and one that leaves the package and comes back, which breaks when the package is moved.
pub fn check_inside(root: &Path, name: &Path) -> Result<()> {
    let (mut reached, mut ahead, mut links) = (PathBuf::new(), name.to_owned(), 0);
    loop {
        let mut parts = ahead.components();
        let Some(part) = parts.next() else { return Ok(()) };
        let mut rest = parts.as_path().to_owned();
        match part {
            Component::CurDir => {}
            Component::ParentDir if reached.pop() => {}
            Component::Normal(part) => match fs::read_link(root.join(&reached).join(part)) {
                Ok(target) => (rest, links) = (target.join(rest), links + 1),
                Err(_) => reached.push(part),
            },
            _ => bail!("{name:?} leads out of the package"),
        }
        ensure!(links <= MAX_LINKS, "{name:?} leads through more than {MAX_LINKS} links");
        ahead = rest;
    }
}

/// A part with `*` must match one folder: the archives of code hosts have a top folder that is named for the commit.
pub fn module_folder(root: &Path, subdir: &str) -> Result<PathBuf> {
    let (mut inner, mut folder) = (PathBuf::new(), root.to_owned());
    for part in subdir.split('/').filter(|part| !part.is_empty()) {
        let name = if part.contains('*') { only_match(&folder, part)? } else { part.to_owned() };
        inner.push(name);
        check_inside(root, &inner)?;
        folder = root.join(&inner);
        ensure!(folder.is_dir(), "the package has no folder {inner:?}");
    }
    Ok(folder)
}

fn only_match(folder: &Path, pattern: &str) -> Result<String> {
    let matcher = WildMatch::new(pattern);
    let mut found = layout::children(folder);
    found.retain(|(name, path)| matcher.matches(name) && path.is_dir());
    ensure!(found.len() == 1, "{pattern:?} must match one folder of the package, and matches {}", found.len());
    Ok(found.remove(0).0)
}
