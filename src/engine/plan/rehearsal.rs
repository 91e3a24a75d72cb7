//! The creates that a local run has validated and planned, so that its apply need not ask the provider the same again.

use std::{collections::HashMap, time::Duration};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    engine::{
        Verb,
        pass::Pass,
        resolve::{desired::DesiredConfig, target::Target},
    },
    manifest::ObjectRef,
    plugin::ResourceState,
    value::Value,
};

/// A provider's answer may depend on the time or on the cloud, and a person may think for long at the prompt.
const GOOD_FOR: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Rehearsals(Mutex<HashMap<ObjectRef, Rehearsal>>);

struct Rehearsal {
    question: Question,
    at: Instant,
    planned: ResourceState,
}

#[derive(PartialEq)]
struct Question {
    config: Value,
    /// A digest.
    settings: String,
    /// A source that has changed may change the answer even if none of its values is used.
    source_records: Vec<Option<Bytes>>,
}

impl Question {
    fn of(pass: &Pass, target: &Target, desired: &DesiredConfig) -> Self {
        let record = |source: &ObjectRef| pass.request.related.get(source)?.record.clone();
        let source_records = pass.sources().iter().map(record).collect();
        Self { config: desired.written.clone(), settings: target.connection.digest(""), source_records }
    }
}

impl Rehearsals {
    pub fn clear(&self) {
        self.0.lock().clear();
    }
}

/// For a create of which the provider had nothing to say.
pub fn keep(pass: &Pass, target: &Target, desired: &DesiredConfig, planned: &ResourceState) {
    if let (Some(run), Verb::Plan, true) = (&pass.request.shared, pass.verb, desired.written.is_known()) {
        let (question, planned) = (Question::of(pass, target, desired), planned.clone());
        run.rehearsals.0.lock().insert(pass.id().clone(), Rehearsal { question, at: Instant::now(), planned });
    }
}

/// The planned object, once, if the apply is about to ask the very same.
pub fn take(pass: &Pass, target: &Target, desired: &DesiredConfig) -> Option<ResourceState> {
    let run = pass.request.shared.as_ref().filter(|_| pass.verb == Verb::Apply)?;
    let Rehearsal { question, at, planned } = run.rehearsals.0.lock().remove(pass.id())?;
    let is_same = at.elapsed() < GOOD_FOR && question == Question::of(pass, target, desired);
    (is_same && desired.problems.is_empty()).then_some(planned)
}
