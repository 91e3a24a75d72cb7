//! What stands in the way of running converted manifests without the files.

use std::path::Path;

use serde_json::Value as Json;

use super::Emission;
use crate::{
    manifest::limits,
    source::{Location, SourceError},
    terraform::{Fate, Lowered, all},
};

/// A field with one of these in its name may hold a path.
const PATH_WORDS: [&str; 4] = ["file", "path", "source", "dir"];

impl Emission<'_> {
    /// Manifests get no further expansion, have limits, and run where these files are not.
    pub fn check_for_cluster(&self, lowered: &mut Lowered) -> Result<(), Vec<SourceError>> {
        const ADVICE: &str = "is known only after an apply. Apply first, or convert with --from-state";
        let deferred = lowered
            .deferred
            .iter()
            .map(|it| it.location.error(format!("the {} of {} {ADVICE}", it.argument, it.address)));
        let provisional =
            self.writer.instances.values().filter(|it| it.draft.is_provisional && !lowered.provisional.is_empty());
        let provisional = provisional.map(|it| it.draft.location.error(format!("a part of {} {ADVICE}", it.address)));
        // Manifests say nothing of these, so their next `--prune` would delete the objects.
        let forgotten = lowered.orphans.iter().filter(|it| it.holder.is_some() && matches!(it.fate, Fate::Forgotten));
        let retyped = self.names.placements.iter().filter(|it| it.holder.as_ref().is_some_and(|own| *own != it.object));
        let root = Location::named(self.configuration.folder().display());
        let pending = forgotten.map(|it| &it.address).chain(retyped.map(|it| &it.from));
        let pending = pending.map(|it| root.error(format!("{it} is yet to be forgotten or moved. Apply first")));
        all::<_, ()>(deferred.chain(provisional).chain(pending).map(Err))?;
        for object in &lowered.objects {
            let warn = |what: String| object.origin.error("", format!("{}: {what}", object.id)).to_string();
            let excess = limits::excess(&object.manifest["spec"]).map(|problem| problem.message);
            let mut paths = Vec::new();
            self.local_paths("", &object.manifest["spec"], &mut paths);
            let paths = paths.into_iter().map(|path| format!("{path} is on this machine, and a cluster will lack it"));
            lowered.warnings.extend(excess.into_iter().chain(paths).map(warn));
        }
        if !lowered.conditions.is_empty() && !self.writer.facts.is_for_module {
            lowered
                .warnings
                .push("manifests have no conditions, so those that depend on resources are left out".into());
        }
        Ok(())
    }

    fn local_paths<'j>(&self, key: &str, json: &'j Json, found: &mut Vec<&'j str>) {
        let is_local = |text: &str| {
            let is_path =
                PATH_WORDS.iter().any(|word| key.to_lowercase().contains(word)) && !text.trim_matches('/').is_empty();
            is_path && self.configuration.loader.environment.files.stat(Path::new(text)).is_some()
        };
        match json {
            Json::String(text) if is_local(text) => found.push(text),
            Json::Array(items) => items.iter().for_each(|item| self.local_paths(key, item, found)),
            Json::Object(entries) => entries.iter().for_each(|(key, item)| self.local_paths(key, item, found)),
            _ => {}
        }
    }
}
