//! What an object takes from its provider config. That is the user's too, although the spec does not set it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::{
    schema::{Block, Field},
    value::{Entries, Path, Value},
};

/// A provider with default tags keeps them, with the object's own, in the second of these. It reads any tag that is not
/// one of today's defaults into the first. Google's default labels never show in a field that a spec can set.
const OWN_TAGS: &str = "tags";
const ALL_TAGS: &str = "tags_all";
const DEFAULT_TAGS: &str = "defaultTags";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Inherited {
    /// The keys of default tags.
    tags: BTreeSet<String>,
    /// The provider's names of the fields that follow the setting of the same name, such as `region`.
    #[serde(skip)]
    fields: BTreeSet<String>,
}

fn keys(map: &Json) -> impl Iterator<Item = &String> {
    map.as_object().into_iter().flat_map(serde_json::Map::keys)
}

impl Inherited {
    pub fn is_empty(&self) -> bool {
        self.tags.is_empty()
    }

    /// Notes the default tags in the view of a stored object, before a read through new settings disguises them.
    /// Returns what to remember after the next apply: a tag that has left the object is the user's no longer.
    pub fn note_tags(&mut self, block: &Block, stored: &Json) -> Self {
        let [own, all] =
            [OWN_TAGS, ALL_TAGS].map(|name| block.by_name(name).map_or(&Json::Null, |it| &stored[&it.key]));
        self.tags.extend(keys(all).filter(|key| own.get(key).is_none()).cloned());
        Self { tags: keys(all).filter(|key| self.tags.contains(*key)).cloned().collect(), ..Self::default() }
    }

    /// With all that today's settings give: `settings` is a view of `schema`.
    /// An `adopted` object may have been found in another region than theirs, and keeps its own.
    pub fn with_settings(mut self, block: &Block, schema: &Block, settings: &Value, adopted: bool) -> Self {
        let defaults = settings.get(DEFAULT_TAGS);
        let blocks = defaults.items().unwrap_or(std::slice::from_ref(defaults));
        self.tags.extend(blocks.iter().filter_map(|it| it.get(OWN_TAGS).entries()).flat_map(Entries::keys).cloned());
        let follows = |field: &&Field| !adopted && field.computed && schema.by_name(&field.name).is_some();
        self.fields.extend(block.fields().iter().filter(follows).map(|field| field.name.clone()));
        self
    }

    /// Whether one of the `changed` places of a view is only a former default tag, now read as the object's own.
    pub fn only_seems_changed(&self, block: &Block, path: &Path, changed: &[Path]) -> bool {
        let ([field, key], Some(all)) = (&path[..], block.by_name(ALL_TAGS)) else { return false };
        let among_all = Path::default().child(&all.key).join(key.clone());
        field.text() == Some(OWN_TAGS)
            && key.text().is_some_and(|key| self.tags.contains(key))
            && !changed.iter().any(|other| other.overlaps(&among_all))
    }

    /// Whether a top-level field moves from one value to another because its setting did.
    pub(super) fn moves(&self, field: &Field, prior: &Value, planned: &Value) -> bool {
        self.fields.contains(&field.name) && !prior.is_blank() && planned.is_known()
    }

    /// The part of a field's prior value that is the cloud's. `None` if the provider config has the say over all of it.
    pub(super) fn leave(&self, block: &Block, field: &Field, mut prior: Value, planned: &Value) -> Option<Value> {
        match field.name.as_str() {
            ALL_TAGS if self.tags.iter().any(|key| prior.get(key) != planned.get(key)) => None,
            OWN_TAGS if block.by_name(ALL_TAGS).is_some() && !prior.is_blank() => {
                prior.entries_mut().into_iter().for_each(|tags| tags.retain(|key, _| !self.tags.contains(key)));
                Some(prior).filter(|tags| !tags.is_blank())
            }
            _ => Some(prior),
        }
    }
}
