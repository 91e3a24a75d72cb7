//! The rules between objects, for every driver: who reads whom and in what order they go, who owns a remote object,
//! what a replacement takes with it, and when its old object may go.

mod cascade;
mod dependencies;
mod edges;
pub mod health;
mod order;
pub mod overview;
mod owners;
mod sharing;
mod successors;

pub use cascade::{AffectedReader, Cascade, Effect, Forecast, Impact, Reader};
pub use dependencies::{Dependencies, Needs, ReaderState};
pub use order::Order;
pub use owners::{Owners, Rival};
pub use successors::{Successor, family};

use crate::manifest::ObjectRef;

/// How a record bears on other objects. A driver keeps it beside the record, which it need not open.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Links {
    /// The claims that it holds. The first is by ID, if there is such a one.
    pub claims: Vec<String>,
    /// The resources that its remote objects were made from. Empty while it has none.
    pub reads: Vec<ObjectRef>,
    /// Those of `reads` that it has by an InputGrant. They count only while there is one.
    pub granted_reads: Vec<ObjectRef>,
    /// The resources that handed its object over to it. Whoever read one of those reads it.
    pub predecessors: Vec<ObjectRef>,
    /// It has begun a replacement that deletes its readers first.
    pub is_evicting: bool,
}

/// `Pet/a and 2 more`. `None` for no objects.
pub fn first_of<'a>(objects: impl IntoIterator<Item = &'a ObjectRef>) -> Option<String> {
    first_and_count(objects.into_iter().map(ToString::to_string))
}

/// The same, with the namespace of the first unless it is that of `own`.
pub fn first_seen_from<'a>(objects: impl IntoIterator<Item = &'a ObjectRef>, own: &ObjectRef) -> Option<String> {
    let title = |it: &ObjectRef| if it.namespace.is_empty() { it.to_string() } else { it.seen_from(own) };
    first_and_count(objects.into_iter().map(title))
}

fn first_and_count(mut titles: impl Iterator<Item = String>) -> Option<String> {
    let first = titles.next()?;
    Some(match titles.count() {
        0 => first,
        more => format!("{first} and {more} more"),
    })
}

pub fn old_object_stays(reader: impl std::fmt::Display) -> String {
    format!("The old object of a replacement is kept until it is no longer needed by {reader}.")
}

pub fn former_sources_stay(reader: impl std::fmt::Display) -> String {
    format!("It has moved to other inputs, and keeps the earlier ones from being deleted until {reader} has followed.")
}
