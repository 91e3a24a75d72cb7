//! The record's account of what was done to its object. Nothing is ever decided by it.

use serde::{Deserialize, Serialize};

use super::{Record, ReplacementState};
use crate::status::audit::{AuditEntry, AuditResult, MAX_ENTRIES};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct History {
    /// The oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    entries: Vec<AuditEntry>,
    /// That of the announced operation. It is stored with the intent, so that a crash does not lose it, and stays
    /// here while a create is lost: a write for its sake would shut out a replica that still has the result.
    #[serde(skip_serializing_if = "Option::is_none")]
    pending: Option<AuditEntry>,
    /// The replacement under way, as it was let through. Its later steps have other plans, and no approval of their own.
    #[serde(skip_serializing_if = "Option::is_none")]
    replacement: Option<AuditEntry>,
}

impl History {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// The oldest first. The error never quotes the record.
pub fn history_of(record: &[u8]) -> Result<Vec<AuditEntry>, String> {
    let History { entries, pending, .. } = Record::decode(record)?.history;
    Ok(entries.into_iter().chain(pending).collect())
}

impl Record {
    pub fn history(&self) -> &[AuditEntry] {
        &self.history.entries
    }

    pub fn replacement_entry(&self) -> Option<&AuditEntry> {
        self.history.replacement.as_ref()
    }

    /// Without its time, or each pass that waits would write the record.
    pub fn note_replacement(&mut self, entry: AuditEntry) {
        self.history.replacement = Some(AuditEntry { time: String::new(), ..entry });
    }

    pub fn note_pending(&mut self, entry: AuditEntry) {
        self.note_result(AuditResult::Unknown);
        self.history.pending = Some(entry);
    }

    pub fn pending_entry(&self) -> Option<&AuditEntry> {
        self.history.pending.as_ref()
    }

    pub fn note_done(&mut self, entry: AuditEntry) {
        self.settle_history();
        entry.append_to(&mut self.history.entries);
    }

    /// Gives the announced operation its result, and returns its entry.
    pub fn note_result(&mut self, result: AuditResult) -> Option<AuditEntry> {
        let mut entry = AuditEntry { result, ..self.history.pending.take()? };
        if result == AuditResult::Created {
            entry = entry.with_id(self.current().and_then(|object| object.public_id()));
        }
        self.note_done(entry);
        self.history.entries.last().cloned()
    }

    /// The change never started.
    pub(super) fn drop_pending(&mut self) {
        self.history.pending = None;
    }

    /// An entry that has outlived its intent will get no result.
    fn settle_history(&mut self) {
        if self.intent().is_none() {
            self.note_result(AuditResult::Unknown);
        }
    }

    pub(super) fn tidy_history(&mut self) {
        self.settle_history();
        if self.intent().is_none() && self.replacement == ReplacementState::None && self.deposed.is_empty() {
            self.history.replacement = None;
        }
    }

    /// The history goes with the object.
    pub(super) fn inherit_history(&mut self, predecessor: &Self) {
        let entries = &mut self.history.entries;
        let others = Vec::from_iter(predecessor.history().iter().filter(|it| !entries.contains(it)).cloned());
        entries.splice(..0, others);
        entries.sort_by(|a, b| a.time.cmp(&b.time));
        entries.drain(..entries.len().saturating_sub(MAX_ENTRIES));
    }
}
