//! The `files` of the Module that a root module becomes. Whole lines are taken out, and the rest stays as it was written.

use std::{
    collections::{BTreeMap, BTreeSet, btree_map::Entry},
    ops::Range,
    path::{Path, PathBuf},
};

use hcl::edit::Span;
use serde_json::{Value as Json, value::RawValue};

use crate::{
    expression::parse_body,
    runner::load::disk::Disk,
    source::{Location, SourceError, files::Files},
    terraform::{Configuration, STACK_BYTES, Sight, config::tree::cleaned},
};

/// Where the modules go that lie outside the root's folder, since a Module's own files are at its top.
const OUTSIDE: &str = "_outside";
/// What the `terraform` block says of Terraform's own state, which may include credentials.
const STATE_BLOCKS: [&str; 3] = ["backend", "cloud", "encryption"];
/// An API server stores no larger object.
const MAX_BYTES: usize = 1 << 20;

/// What changes in the root's own files, besides the blocks that always go.
struct Edits<'a> {
    /// The variables whose defaults are not to be printed.
    secret: &'a BTreeSet<String>,
    /// The old and the new source, by the name of the call.
    sources: BTreeMap<&'a str, (String, String)>,
}

fn absolute(path: &Path) -> PathBuf {
    cleaned(&std::path::absolute(path).unwrap_or_else(|_| path.to_owned()))
}

fn text_of(path: &Path) -> Result<String, String> {
    let bytes = Disk.read(path, MAX_BYTES as u64).map_err(|error| format!("cannot read: {error}"))?;
    let bytes = bytes.ok_or("is larger than the 1 MiB that a Module's files can have in all")?;
    String::from_utf8(bytes).map_err(|_| "is not text, and a Module's files hold only text".to_owned())
}

/// By their paths in the Module. `secret` names the variables that lose their defaults.
pub fn gather(
    configuration: &Configuration,
    sights: &BTreeSet<Sight>,
    secret: &BTreeSet<String>,
) -> Result<BTreeMap<String, String>, Vec<SourceError>> {
    let (root, modules) = (absolute(configuration.folder()), Vec::from_iter(configuration.local_modules()));
    let folders = Vec::from_iter(modules.iter().map(|module| absolute(module.folder)));
    let top = root.ancestors().find(|top| folders.iter().all(|it| it.starts_with(top))).unwrap_or(&root);
    let place = |path: &Path| {
        let path = absolute(path);
        let outside = || Some(Path::new(OUTSIDE).join(path.strip_prefix(top).ok()?));
        let inside = path.strip_prefix(&root).ok().map(Path::to_owned);
        let placed = inside.or_else(outside).filter(|_| folders.iter().any(|folder| path.starts_with(folder)));
        placed.map(|placed| placed.display().to_string())
    };
    let (mut edits, mut errors) = (Edits { secret, sources: BTreeMap::new() }, Vec::new());
    for module in modules.iter().filter(|module| !absolute(module.folder).starts_with(&root)) {
        if let Some(((name, old), new)) = module.call.clone().zip(place(module.folder)) {
            edits.sources.insert(name, (old, format!("./{new}")));
        }
    }
    let read = sights.iter().filter_map(|sight| if let Sight::File(path) = sight { Some(path) } else { None });
    let read = read.filter(|path| !configuration.is_in_package(path));
    let mut files = BTreeMap::<String, String>::new();
    for path in modules.iter().flat_map(|module| module.files).chain(read) {
        let carried = place(path).ok_or_else(|| {
            "is read, but lies outside the folders of the root and its modules. Move it in, or pass its text as a variable"
                .to_owned()
        });
        let carried = carried.and_then(|name| {
            if let Entry::Vacant(free) = files.entry(name) {
                let text = text_of(path)?;
                let is_own = modules[0].files.contains(path);
                let edit = if free.key().ends_with(".json") { Edits::json } else { Edits::native };
                free.insert(if is_own { edit(&edits, &text)? } else { text });
            }
            Ok(())
        });
        errors.extend(carried.err().map(|why| Location::named(cleaned(path).display()).error(why)));
    }
    if errors.is_empty() && files.values().map(String::len).sum::<usize>() > MAX_BYTES {
        let complaint = "the files are larger than the 1 MiB that a cluster takes. Publish the modules that it calls";
        errors.push(Location::named(configuration.folder().display()).error(complaint));
    }
    if errors.is_empty() { Ok(files) } else { Err(errors) }
}

impl Edits<'_> {
    fn native(&self, text: &str) -> Result<String, String> {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let parsed = stacker::grow(STACK_BYTES, || parse_body(text));
        let (body, source) = parsed.map_err(|error| format!("syntax error: {}", error.message()))?;
        // The spans are not those of the text itself, but the lines are.
        let line = |offset: usize| source.bytes().take(offset).filter(|byte| *byte == b'\n').count();
        let lines_of = |span: Option<Range<usize>>| span.map_or(0..0, |it| line(it.start)..line(it.end.max(1) - 1) + 1);
        let mut lines = Vec::from_iter(text.split_inclusive('\n').map(str::to_owned));
        let mut dropped = Vec::new();
        for block in body.blocks() {
            let name = block.labels.first().map_or("", |label| label.as_str());
            let argument = |key| lines_of(block.body.get_attribute(key).and_then(Span::span));
            match (block.ident.as_str(), self.sources.get(name)) {
                ("provider", _) => dropped.push(lines_of(block.span())),
                ("terraform", _) => {
                    let of_state = block.body.blocks().filter(|it| STATE_BLOCKS.contains(&it.ident.as_str()));
                    dropped.extend(of_state.map(|it| lines_of(it.span())));
                }
                // A block on one line is refused later, if its default is worth hiding.
                ("variable", _) if self.secret.contains(name) && lines_of(block.span()).len() > 1 => {
                    dropped.push(argument("default"));
                }
                ("module", Some((old, new))) => {
                    for line in lines.get_mut(argument("source")).unwrap_or_default() {
                        *line = line.replacen(&format!("\"{old}\""), &format!("\"{new}\""), 1);
                    }
                }
                _ => {}
            }
        }
        let is_dropped = |at: usize| dropped.iter().any(|range| range.contains(&at));
        let mut kept = String::new();
        for (at, line) in lines.iter().enumerate().filter(|(at, _)| !is_dropped(*at)) {
            let is_spare_gap = at > 0 && is_dropped(at - 1) && (kept.is_empty() || kept.ends_with("\n\n"));
            if !is_spare_gap || !line.trim().is_empty() {
                kept.push_str(line);
            }
        }
        if is_dropped(lines.len().saturating_sub(1)) && kept.ends_with("\n\n") {
            kept.pop();
        }
        Ok(kept)
    }

    /// Only the sections that change are written anew.
    fn json(&self, text: &str) -> Result<String, String> {
        let invalid = |_| "is not a JSON object".to_owned();
        let mut sections: BTreeMap<String, Box<RawValue>> =
            serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(invalid)?;
        let mut has_changed = sections.remove("provider").is_some();
        for (key, raw) in &mut sections {
            let mut section: Json = serde_json::from_str(raw.get()).map_err(invalid)?;
            let before = section.clone();
            for entries in objects(&mut section) {
                entries.retain(|name, _| key != "terraform" || !STATE_BLOCKS.contains(&name.as_str()));
                for (name, bodies) in entries {
                    for body in objects(bodies) {
                        match (key.as_str(), self.sources.get(name.as_str()), body.get_mut("source")) {
                            ("variable", ..) if self.secret.contains(name) => drop(body.remove("default")),
                            ("module", Some((_, new)), Some(source)) => *source = new.as_str().into(),
                            _ => {}
                        }
                    }
                }
            }
            if section != before {
                (*raw, has_changed) = (serde_json::value::to_raw_value(&section).map_err(invalid)?, true);
            }
        }
        if has_changed { Ok(serde_json::to_string_pretty(&sections).map_err(invalid)? + "\n") } else { Ok(text.into()) }
    }
}

/// In HCL's JSON syntax, an array of objects may stand for an object.
fn objects(json: &mut Json) -> Vec<&mut serde_json::Map<String, Json>> {
    match json {
        Json::Array(items) => items.iter_mut().flat_map(objects).collect(),
        other => other.as_object_mut().into_iter().collect(),
    }
}
