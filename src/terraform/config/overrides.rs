//! Merges the blocks of override files into those of the other files.

use std::sync::Arc;

use super::syntax::{Block, Body, Item};
use crate::source::SourceError;

/// The argument or the type of block that an item sets.
fn subject(item: &Item) -> String {
    let generated = (item.name == "dynamic").then(|| item.blocks(1).ok()?.first()?.labels.first().cloned());
    generated.flatten().unwrap_or_else(|| item.name.clone())
}

/// An argument or a type of block takes the place of all of that name. Only `lifecycle` is merged in turn.
pub fn merge(base: &mut Body, over: &Body) -> Result<(), SourceError> {
    let mut added = over.items.clone();
    if let (Some(own), Some(other)) = (base.blocks("lifecycle", 0)?.pop(), over.blocks("lifecycle", 0)?.pop()) {
        let mut body = own.body;
        merge(&mut body, &other.body)?;
        added.retain(|item| item.name != "lifecycle");
        added.push(Item::block("lifecycle", Block { body, ..other }));
    }
    let replaced = Vec::from_iter(added.iter().map(|item| subject(item)));
    base.items.retain(|item: &Arc<Item>| !replaced.contains(&subject(item)));
    base.items.extend(added);
    Ok(())
}
