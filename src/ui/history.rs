//! The entries of a history, for people and as the items of a `List`.

use serde_json::{Value as Json, json};

use super::{
    render,
    terminal::{BOLD, DIM, RED, harmless, paint},
};
use crate::{manifest::ObjectRef, status::audit::AuditEntry};

/// An entry with the object whose record has it.
pub type Line = (ObjectRef, AuditEntry);

pub fn item((object, entry): &Line) -> Json {
    let mut item = json!(entry);
    item["object"] = object.to_string().into();
    item
}

pub fn text((_, entry): &Line) -> String {
    let result = paint(if entry.has_failed() { RED.bold() } else { BOLD }, &format!("{:?}", entry.result));
    let time = entry.time.parse::<jiff::Timestamp>().map_or_else(|_| entry.time.clone(), |time| format!("{time:.0}"));
    let subject = String::from_iter(entry.from.iter().chain(&entry.address).map(|name| harmless(&format!(" {name}"))));
    let id = entry.id.as_ref().map(|id| paint(DIM, &format!("  id {}", json!(id)))).unwrap_or_default();
    let tries = (entry.repeats > 0).then(|| format!("the last of {} tries", entry.repeats + 1));
    let grounds = Vec::from_iter(entry.grounds().into_iter().chain(tries)).join(", ");
    let mut lines = vec![harmless(&grounds)];
    lines.extend(entry.changes.iter().map(|change| render::change(change, entry.action)));
    lines.extend(entry.resources.iter().map(|it| harmless(&format!("{}: {:?}", it.address, it.action))));
    lines.extend((entry.omitted > 0).then(|| paint(DIM, &format!("and {} more", entry.omitted))));
    render::paragraph(&format!("{}  {result}{subject}{id}", harmless(&time)), &lines)
}
