//! Probes many types in one process, and those that it failed each in a process of its own.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use futures::{StreamExt, future::join_all, stream};
use indicatif::ProgressBar;
use tokio::sync::Mutex;

use super::{
    Probing,
    question::{Answer, Question},
    settings::Dummies,
};
use crate::{
    import_id,
    install::Binary,
    plugin::Plugins,
    plugin::{Lease, PluginError, Schemas},
    value::Value,
};

/// The probes that share a process. Most of the slow ones sleep between retries.
const WIDTH: usize = 32;
/// The processes in which doubtful types are probed again, one type at a time.
const SOLO_PROCESSES: usize = 3;
/// Every importer of an unconfigured provider may crash it, through no fault of its own.
const UNCONFIGURED_RESTARTS: usize = 20;

/// Starts sealed processes of one provider, all configured alike.
pub struct Bench<'a> {
    plugins: &'a Plugins,
    binary: &'a Arc<Binary>,
    schemas: &'a Schemas,
    config: Option<Value>,
    shared: Slot,
    restarts: AtomicUsize,
}

/// A process that is replaced when it dies.
type Slot = Mutex<Option<Result<Lease, PluginError>>>;

impl<'a> Bench<'a> {
    /// Tries ever more dummy settings, and then none.
    pub async fn open(
        plugins: &'a Plugins,
        binary: &'a Arc<Binary>,
        schemas: &'a Schemas,
        mut dummies: Dummies,
    ) -> (Option<Self>, Probing) {
        let bench = |config, lease| {
            let (shared, restarts) = (Mutex::new(Some(Ok(lease))), AtomicUsize::new(0));
            Some(Self { plugins, binary, schemas, config, shared, restarts })
        };
        let rejection = loop {
            let config = Some(dummies.config());
            match plugins.host.sealed(binary, config.as_ref()).await {
                Ok(lease) => return (bench(config, lease), Probing::Full),
                Err(PluginError::Rejected(said)) if dummies.add_for(&said) => {}
                Err(error) => break error.to_string(),
            }
        };
        match plugins.host.sealed(binary, None).await {
            Ok(lease) => (bench(None, lease), Probing::Unconfigured(rejection)),
            Err(error) => (None, Probing::Skipped(error.to_string())),
        }
    }

    pub async fn sweep(&self, type_names: &[&'a str], done: &ProgressBar) -> BTreeMap<&'a str, Answer> {
        let (mut answers, mut doubtful) = (BTreeMap::new(), Vec::new());
        let asked = stream::iter(type_names).map(async |&name| (name, self.ask(None, name).await));
        let mut asked = asked.buffer_unordered(WIDTH);
        while let Some((name, answer)) = asked.next().await {
            if let Some(answer) = answer {
                answers.insert(name, answer);
                done.inc(1);
            } else {
                doubtful.push(name);
            }
        }
        self.shared.lock().await.take();
        let doubtful = parking_lot::Mutex::new(doubtful);
        let solos = (0..SOLO_PROCESSES).map(|_| self.solo(|| doubtful.lock().pop(), done));
        answers.extend(join_all(solos).await.into_iter().flatten());
        answers
    }

    async fn solo(&self, next: impl Fn() -> Option<&'a str>, done: &ProgressBar) -> Vec<(&'a str, Answer)> {
        let (slot, mut answers) = (Slot::default(), Vec::new());
        while let Some(name) = next() {
            answers.push((name, self.ask(Some(&slot), name).await.unwrap_or_default()));
            done.inc(1);
        }
        answers
    }

    /// Without a process of its `own`, a type gets no answer if the shared one fails: the fault may be another's.
    async fn ask(&self, own: Option<&Slot>, type_name: &str) -> Option<Answer> {
        let Ok(Some(schema)) = self.schemas.read_resource(type_name) else { return Some(Answer::default()) };
        let is_configured = self.config.is_some();
        let mut question = Question::new(&schema, is_configured);
        // With no cloud to name anything in, the IDs can be the same in every report.
        for probe in import_id::probes(0) {
            match self.lease(own.unwrap_or(&self.shared)).await {
                Ok(lease) if !question.put(&lease, &probe).await && own.is_none() => return None,
                Ok(_) => {}
                Err(error) => question.answer.trouble = Some(error.to_string()),
            }
            if !question.is_open() {
                break;
            }
        }
        let answer = question.answer;
        Some(Answer { trouble: if is_configured { answer.trouble } else { None }, ..answer })
    }

    /// A provider that no longer starts is not tried for each type that is left.
    async fn lease(&self, slot: &Slot) -> Result<Lease, PluginError> {
        let mut slot = slot.lock().await;
        let held = match slot.take().filter(|held| held.as_ref().map_or(true, |lease| lease.is_usable())) {
            Some(held) => held,
            None if self.config.is_none() && self.restarts.fetch_add(1, Ordering::Relaxed) >= UNCONFIGURED_RESTARTS => {
                Err(PluginError::Unavailable(format!("provider {} keeps crashing", self.binary).into()))
            }
            None => self.plugins.host.sealed(self.binary, self.config.as_ref()).await,
        };
        slot.insert(held).clone()
    }
}
