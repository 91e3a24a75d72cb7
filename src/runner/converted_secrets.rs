//! The Secrets of converted manifests. They go to an owner-only file, never to standard output.

use std::{
    collections::BTreeMap,
    fs::File,
    io::Write,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow, ensure};
use serde_json::Value as Json;

use super::load;
use crate::{
    manifest::{
        Class,
        stack::{Object, Stack},
    },
    source::{Location, SourceError},
    store::folder::Store,
    terraform::emit::yaml::documents,
};

const KEPT: &str = "secrets.yaml";

/// Adds the Secrets in the state folder, except those that the files define or a resource writes.
pub fn supply(stack: &mut Stack, store: &Store) -> Result<(), Vec<SourceError>> {
    kept(store).map(|secrets| add(stack, secrets))
}

/// The same for those among the converted files of a backup.
pub fn supply_from_backup(stack: &mut Stack, converted: &BTreeMap<String, String>) -> Result<(), Vec<SourceError>> {
    converted.get(KEPT).map_or(Ok(()), |text| parse(KEPT, text.as_bytes()).map(|secrets| add(stack, secrets)))
}

fn add(stack: &mut Stack, secrets: Vec<Object>) {
    for secret in secrets.into_iter().filter(|secret| !stack.writers.contains_key(&secret.id)) {
        stack.objects.entry(secret.id.clone()).or_insert(secret);
    }
}

fn kept(store: &Store) -> Result<Vec<Object>, Vec<SourceError>> {
    let name = store.converted(KEPT).display().to_string();
    let unreadable = |error| vec![Location::named(&name).error(format!("cannot read: {error}"))];
    let Some(content) = store.read_converted(KEPT).map_err(unreadable)? else { return Ok(Vec::new()) };
    parse(&name, &content)
}

fn parse(name: &str, content: &[u8]) -> Result<Vec<Object>, Vec<SourceError>> {
    let objects = load::parse(name, content)?;
    Ok(objects.into_iter().filter(|object| object.id.class() == Class::Secret).collect())
}

pub struct SecretFile {
    /// `None` for the one in the state folder.
    path: Option<PathBuf>,
    text: String,
    names: Vec<String>,
}

impl SecretFile {
    /// Refuses to overwrite a file of the user's, or a value that earlier manifests read.
    pub fn prepare(secrets: Vec<Object>, path: Option<&Path>, store: &Store) -> anyhow::Result<Option<Self>> {
        if secrets.is_empty() {
            return Ok(None);
        }
        let names = secrets.iter().map(|secret| secret.id.to_string()).collect();
        let earlier = match path {
            Some(path) => {
                ensure!(!path.exists(), "{} exists already; give --secrets a new file", path.display());
                Vec::new()
            }
            None => kept(store).map_err(|errors| anyhow!("{}", errors[0]))?,
        };
        let mut all: BTreeMap<_, _> = earlier.into_iter().map(|secret| (secret.id, secret.manifest)).collect();
        for Object { id, manifest, .. } in secrets {
            ensure!(
                all.insert(id.clone(), manifest.clone()).is_none_or(|old| keeps_values(&old, &manifest)),
                "{} holds other values for {id}. Remove it from there, or name a new file with --secrets",
                store.converted(KEPT).display()
            );
        }
        Ok(Some(Self { path: path.map(Path::to_owned), text: documents(all.values().map(AsRef::as_ref))?, names }))
    }

    /// Returns a note that tells the user where the values are.
    pub fn write(self, store: &Store) -> anyhow::Result<String> {
        let (path, written, advice) = match self.path {
            Some(path) => {
                let file = File::options().write(true).create_new(true).mode(0o600).open(&path);
                let written = file.and_then(|mut file| file.write_all(self.text.as_bytes()));
                (path, written, "Give that file along with the manifests, and keep it out of Git.")
            }
            None => {
                let advice = match store.keys().writing_id() {
                    None => "Local runs with this state folder read that file. For a cluster, apply it.",
                    Some(_) => "Local runs read that encrypted file. For a cluster, convert with --secrets.",
                };
                (store.converted(KEPT), store.keep_converted(KEPT, self.text.as_bytes()), advice)
            }
        };
        written.with_context(|| format!("cannot write {}", path.display()))?;
        let names = self.names.join(", ");
        Ok(format!("the secret values are not printed, but in {}: {names}\n  {advice}", path.display()))
    }
}

fn keeps_values(old: &Json, new: &Json) -> bool {
    ["data", "stringData"]
        .into_iter()
        .all(|part| old[part].as_object().into_iter().flatten().all(|(key, value)| new[part][key] == *value))
}
