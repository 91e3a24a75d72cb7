//! What a restore says of one resource, and does for it.

use serde::Serialize;

use crate::engine::Restorable;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Change {
    None,
    Created,
    Replaced,
    Deleted,
    Moved,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Action {
    Restore,
    /// Its object is gone. The record comes back only so that the resource stops, and makes no second one.
    Hold,
    /// A record is there.
    Keep,
    Skip,
}

pub struct Finding {
    pub change: Change,
    pub action: Action,
    pub needs_person: bool,
    pub message: String,
    /// Of the object that the resource has now, where that is another than in the backup.
    pub remote_id: Option<String>,
    /// What to write.
    pub record: Option<Restorable>,
}

impl Finding {
    pub fn new(change: Change, action: Action) -> Self {
        Self { change, action, needs_person: false, message: String::new(), remote_id: None, record: None }
    }

    pub fn saying(self, message: impl Into<String>) -> Self {
        Self { message: message.into(), ..self }
    }

    pub(super) fn asking(self, message: impl Into<String>) -> Self {
        Self { needs_person: true, ..self.saying(message) }
    }
}
