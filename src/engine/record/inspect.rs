//! Looking into a record and altering one outside a pass, for the harness and for moving records.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde_json::{
    Value as Json,
    value::{RawValue, to_raw_value},
};

use super::Record;
use crate::value::Value;

/// It holds secrets.
pub struct RecordedObject {
    /// With its secret marks.
    pub view: Value,
    /// In the provider's spelling, or null.
    pub identity: Json,
    /// What the spec set at the last apply, without write-only values.
    pub asked: Value,
}

impl RecordedObject {
    /// `None` if the record has no object, or one that has vanished.
    pub fn of(record: &[u8]) -> Option<Self> {
        let record = Record::decode(record).ok()?;
        let stored = record.present()?;
        let identity = stored.identity.as_ref().and_then(|identity| serde_json::from_str(identity.value.get()).ok());
        Some(Self {
            view: stored.view(),
            identity: identity.unwrap_or_default(),
            asked: Value::from(&record.last_applied.config),
        })
    }
}

/// Whether the record's object was imported and not created. `None` if it has none, and no create was started.
pub fn is_imported(record: &[u8]) -> Option<bool> {
    let record = Record::decode(record).ok()?;
    record.current().map(|stored| stored.adopted).or(record.intent().map(|_| false))
}

/// A record to read with and never to store: it has no identity, and the texts at the top of its state are what `edit`
/// makes of each name and text. `None` if nothing was edited.
pub fn with_state_texts(record: &[u8], edit: impl Fn(&str, &str) -> Option<String>) -> Option<Bytes> {
    let mut record = Record::decode(record).ok()?;
    let stored = record.current.as_mut()?;
    let mut state: BTreeMap<String, Box<RawValue>> = serde_json::from_str(stored.state.get()).ok()?;
    let edited = |(name, raw): (&String, &RawValue)| {
        let text = edit(name, &serde_json::from_str::<String>(raw.get()).ok()?)?;
        Some((name.clone(), to_raw_value(&text).ok()?))
    };
    let edits: Vec<_> = state.iter().filter_map(|(name, raw)| edited((name, raw))).collect();
    if edits.is_empty() {
        return None;
    }
    state.extend(edits);
    (stored.state, stored.identity) = (to_raw_value(&state).ok()?, None);
    Some(record.encode())
}

/// `record` as it may take the place of `replaced`, because a person has said so.
pub fn superseding(record: &Bytes, replaced: Option<&Bytes>) -> Bytes {
    let newest = replaced.and_then(|replaced| Record::decode(replaced).ok()).map(|replaced| replaced.serial);
    match (Record::decode(record), newest) {
        (Ok(mut record), Some(newest)) if record.serial < newest => {
            record.accept_as_restored(newest);
            record.advance_serial(newest, None, jiff::Timestamp::UNIX_EPOCH);
            record.encode()
        }
        _ => record.clone(),
    }
}
