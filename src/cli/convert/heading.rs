//! The lineage, serial and outputs of a converted state file, kept for its export.

use std::collections::BTreeMap;

use anyhow::{Context, bail};
use serde::{Deserialize, Serialize};

use super::outputs::Formula;
use crate::{manifest::ObjectRef, statefile::Heading, store::folder::Store};

const FILE: &str = "state.json";
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Kept {
    format: u32,
    pub heading: Heading,
    pub formulas: BTreeMap<String, Formula>,
}

impl Kept {
    pub fn new(heading: Heading, formulas: BTreeMap<String, Formula>) -> Self {
        Self { format: FORMAT, heading, formulas }
    }
}

/// Each instance continues a state file of its own.
fn file(instance: Option<&ObjectRef>) -> String {
    instance.map_or(FILE.to_owned(), |id| format!("{}.{}.{}.{FILE}", id.namespace, id.kind, id.name))
}

pub fn read(store: &Store, instance: Option<&ObjectRef>) -> anyhow::Result<Option<Kept>> {
    let path = store.converted(&file(instance));
    let bytes = store.read_converted(&file(instance)).with_context(|| format!("cannot read {}", path.display()))?;
    let Some(bytes) = bytes else { return Ok(None) };
    match serde_json::from_slice(&bytes) {
        Ok(kept @ Kept { format: FORMAT, .. }) => Ok(Some(kept)),
        _ => bail!("{} is corrupt or from a newer tfbridge. Without it, an export has a new lineage", path.display()),
    }
}

pub fn write(store: &Store, instance: Option<&ObjectRef>, kept: &Kept) -> anyhow::Result<()> {
    let written = store.keep_converted(&file(instance), &serde_json::to_vec(kept)?);
    written.with_context(|| format!("cannot write {}", store.converted(&file(instance)).display()))
}

/// That of a state file which continues no other, and so cannot be pushed over one unasked.
pub fn fresh() -> Kept {
    let hex = format!("{:032x}", fastrand::u128(..));
    let lineage = [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-");
    Kept::new(Heading { lineage, ..Heading::default() }, BTreeMap::new())
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::store::folder::Folder;

    const SAMPLE: &str = r#"{"format":1,"heading":{"lineage":"a-b","serial":7,"outputs":{"n":{"value":1,"type":"number"}}},"formulas":{"n":{"manifest":{"spec":{"forProvider":{"value":1}}},"secret":null}}}"#;

    #[test]
    fn format_1_is_read_and_written_the_same_and_another_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::new(&Folder::plain(folder.path()));
        store.keep_converted(FILE, SAMPLE.as_bytes()).unwrap();
        write(&store, None, &read(&store, None).unwrap().unwrap()).unwrap();
        assert_eq!(fs::read_to_string(store.converted(FILE)).unwrap(), SAMPLE);
        store.keep_converted(FILE, SAMPLE.replacen('1', "2", 1).as_bytes()).unwrap();
        assert!(read(&store, None).is_err());
    }
}
