//! Which key each record is encrypted with, as the watch last saw it.

use std::collections::{BTreeMap, HashMap};

use kube::api::ObjectMeta;
use parking_lot::Mutex;

use crate::store::{envelope, keys::Keys};

const PLAIN: &str = "none";
/// Stands for every key that this controller lacks, so that no label of a metric comes from an object.
const UNKNOWN: &str = "unknown";

pub struct KeyCensus {
    labels: Vec<String>,
    /// By the name of the head: the place of its label.
    records: Mutex<HashMap<String, usize>>,
}

impl KeyCensus {
    pub fn new(keys: &Keys) -> Self {
        let labels = [UNKNOWN, PLAIN].into_iter().chain(keys.ids()).map(str::to_owned).collect();
        Self { labels, records: Mutex::default() }
    }

    pub fn note(&self, head: &ObjectMeta, exists: bool) {
        let (name, key) = (head.name.clone().unwrap_or_default(), envelope::key_id(head).unwrap_or(PLAIN));
        match exists {
            true => self.records.lock().insert(name, self.labels.iter().position(|it| it == key).unwrap_or_default()),
            false => self.records.lock().remove(&name),
        };
    }

    /// For when the records have been listed anew. Until then the earlier counts stand, since a zero lets a key go.
    pub fn retain(&self, is_listed: impl Fn(&str) -> bool) {
        self.records.lock().retain(|name, _| is_listed(name));
    }

    /// With a zero for a key that no record has.
    pub fn counts(&self) -> BTreeMap<&str, i64> {
        let mut counts = BTreeMap::from_iter(self.labels.iter().map(|label| (label.as_str(), 0)));
        self.records.lock().values().for_each(|at| *counts.entry(self.labels[*at].as_str()).or_default() += 1);
        counts
    }
}
