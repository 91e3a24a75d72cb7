//! All that one run shares, and its trace.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::time::Instant;

use super::{
    cloud::Cloud,
    faults::{Counts, Faults},
    instances::platform::Platform,
    judge::Consent,
    repository::Repository,
};
use crate::{manifest::ObjectRef, status::Action, system::Clock};

pub type Shared = Arc<Mutex<World>>;

pub struct World {
    pub clock: PausedClock,
    pub cloud: Cloud,
    pub repository: Repository,
    /// In a story about instances, it takes the place of the repository.
    pub platform: Option<Platform>,
    /// The names of the objects in the user's namespace.
    pub in_namespace: BTreeSet<String>,
    /// To the disk and to the API server, but for Leases.
    pub writes: u64,
    /// As they are stored, by the name of their resource.
    pub records: BTreeMap<String, Stored>,
    pub consent: Consent,
    /// The labels of the resources whose last change the cloud refused, for a cause that still holds.
    pub refused: BTreeSet<String>,
    pub faults: Faults,
    pub counts: Counts,
    pub trace: Vec<String>,
    /// The first rule that was broken. The trace ends with it.
    pub violation: Option<String>,
}

impl World {
    pub fn new(faults: Faults) -> Self {
        let (cloud, repository, records, consent, refused, trace, violation) = Default::default();
        let (platform, in_namespace, writes) = Default::default();
        let (clock, counts) = (PausedClock(Instant::now()), Counts { runs: 1, ..Counts::default() });
        Self {
            clock,
            cloud,
            repository,
            platform,
            in_namespace,
            writes,
            records,
            consent,
            refused,
            faults,
            counts,
            trace,
            violation,
        }
    }

    pub fn say(&mut self, line: impl std::fmt::Display) {
        if self.violation.is_none() {
            self.trace.push(format!("{:9.3} {line}", self.clock.0.elapsed().as_secs_f64()));
        }
    }

    pub fn note_record(&mut self, name: &str, record: Option<&[u8]>) {
        let stored = record.map(|record| serde_json::from_slice::<Stored>(record).unwrap());
        if self.records.get(name).map(Stored::to_string) != stored.as_ref().map(Stored::to_string) {
            self.say(format!("record of {name}: {}", stored.as_ref().map_or("removed".into(), Stored::to_string)));
        }
        match stored {
            Some(stored) => {
                let earlier = self.records.get(name).filter(|it| it.intent.is_some() && it.serial == stored.serial);
                let was_leaving = earlier.map_or(self.consent.leaving.contains(name), |it| it.was_leaving);
                self.records.insert(name.into(), Stored { was_leaving, ..stored })
            }
            None => self.records.remove(name),
        };
    }

    /// The names of the resources whose records have this remote object.
    pub fn trackers<'a>(&'a self, id: &'a str) -> impl Iterator<Item = &'a String> {
        self.records.iter().filter(move |(_, record)| record.ids().any(|own| own == id)).map(|(name, _)| name)
    }
}

/// A date that moves with tokio's paused clock.
#[derive(Clone, Copy)]
pub struct PausedClock(Instant);

impl Clock for PausedClock {
    fn now(&self) -> Timestamp {
        Timestamp::UNIX_EPOCH + Duration::from_secs(1_800_000_000) + self.0.elapsed()
    }
}

/// The parts of a record that the rules are about, read without the engine's help.
#[derive(Deserialize)]
pub struct Stored {
    pub current: Option<StoredObject>,
    #[serde(default)]
    pub deposed: Vec<StoredObject>,
    pub intent: Option<StoredIntent>,
    pub reserved: Option<String>,
    pub inventory: Option<StoredInventory>,
    #[serde(default)]
    pub moves: StoredMoves,
    #[serde(default)]
    pub serial: u64,
    /// Its resource's deletion had been asked for when its intent was stored.
    #[serde(skip)]
    pub was_leaving: bool,
}

#[derive(Deserialize)]
pub struct StoredObject {
    view: View,
    #[serde(default)]
    pub missing: bool,
    #[serde(default)]
    pub tainted: bool,
}

#[derive(Deserialize)]
struct View {
    /// An instance has its outputs here.
    #[serde(default)]
    id: String,
}

#[derive(Deserialize)]
pub struct StoredInventory {
    pub children: Vec<serde_json::Value>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StoredMoves {
    pub is_arriving: bool,
    to: Option<ObjectRef>,
}

#[derive(Deserialize)]
pub struct StoredIntent {
    pub action: Action,
}

impl StoredObject {
    pub fn id(&self) -> &str {
        &self.view.id
    }
}

impl Stored {
    pub fn objects(&self) -> impl Iterator<Item = &StoredObject> {
        self.current.iter().filter(|object| !object.missing).chain(&self.deposed)
    }

    pub fn ids(&self) -> impl Iterator<Item = &str> {
        self.objects().map(StoredObject::id)
    }

    pub fn current_id(&self) -> Option<&str> {
        self.current.as_ref().filter(|object| !object.missing).map(StoredObject::id)
    }

    pub fn announces(&self, action: Action) -> bool {
        self.intent.as_ref().is_some_and(|intent| intent.action == action)
    }
}

impl std::fmt::Display for Stored {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let taint = if self.current.as_ref().is_some_and(|object| object.tainted) { " (tainted)" } else { "" };
        write!(f, "{}{taint}", self.current_id().unwrap_or("no object"))?;
        self.deposed.iter().try_for_each(|old| write!(f, ", old {}", old.id()))?;
        self.moves.to.iter().try_for_each(|heir| write!(f, ", moved to {}", heir.name))?;
        f.write_str(if self.moves.is_arriving { ", arriving" } else { "" })?;
        self.intent.iter().try_for_each(|intent| write!(f, ", intent {:?}", intent.action))
    }
}
