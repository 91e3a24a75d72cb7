//! How many of this shard's resources are in each state. The counts follow each change, so a scrape need not walk the index.

use std::collections::{BTreeMap, HashMap};

use super::Entry;
use crate::{
    manifest::{Class, ObjectRef},
    status::Reason,
};

/// Drift that a plan would undo, and drift in fields that the spec leaves alone.
pub const DRIFT_STATES: [&str; 2] = ["unrepaired", "unmanaged"];

#[derive(Clone, PartialEq, Eq, Hash)]
struct Bucket {
    group: String,
    kind: String,
    reason: Option<Reason>,
    /// `None` for an instance, which has no remote object.
    drift: Option<[bool; 2]>,
}

#[derive(Clone, Default)]
pub struct Census(HashMap<Bucket, i64>);

impl Census {
    pub(super) fn add(&mut self, key: &ObjectRef, entry: &Entry, count: i64) {
        if !entry.selected || !key.has_record() {
            return;
        }
        let drift = (key.class() == Class::Resource).then_some(entry.drift);
        let bucket = Bucket { group: key.group.clone(), kind: key.kind.clone(), reason: entry.reason, drift };
        let total = self.0.remove(&bucket).unwrap_or_default() + count;
        self.0.extend((total != 0).then_some((bucket, total)));
    }

    /// By group, kind and reason.
    pub fn reasons(&self) -> HashMap<(&str, &str, Option<Reason>), i64> {
        let mut counts = HashMap::new();
        for (bucket, count) in &self.0 {
            *counts.entry((&*bucket.group, &*bucket.kind, bucket.reason)).or_default() += count;
        }
        counts
    }

    /// By group, kind and state of drift. A kind with none has zeros.
    pub fn drifted(&self) -> BTreeMap<(&str, &str, &'static str), i64> {
        let mut counts = BTreeMap::new();
        for (bucket, count) in &self.0 {
            for (state, has_it) in DRIFT_STATES.into_iter().zip(bucket.drift.into_iter().flatten()) {
                *counts.entry((&*bucket.group, &*bucket.kind, state)).or_default() += count * i64::from(has_it);
            }
        }
        counts
    }
}
