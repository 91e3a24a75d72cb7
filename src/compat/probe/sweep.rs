//! Probes many types in one process, and those that it failed each in a process of its own.

use std::{collections::BTreeMap, sync::Arc};

use futures::{StreamExt, future::join_all, stream};
use indicatif::ProgressBar;
use tokio::sync::Mutex;

use super::{
    Probing,
    question::{self, Answer, Attempt},
    settings::Dummies,
};
use crate::{
    engine::Engine,
    install::Binary,
    plugin::{Lease, PluginError, Schemas},
    value::Value,
};

/// The probes that share a process. Most of the slow ones sleep between retries.
const WIDTH: usize = 32;
/// The processes in which doubtful types are probed again, one type at a time.
const SOLO_PROCESSES: usize = 3;

/// Starts sealed processes of one provider, all configured alike.
pub struct Bench<'a> {
    engine: &'a Engine,
    binary: &'a Arc<Binary>,
    schemas: &'a Schemas,
    config: Option<Value>,
    shared: Slot,
}

/// A process that is replaced when it dies.
type Slot = Mutex<Option<Result<Lease, PluginError>>>;

impl<'a> Bench<'a> {
    /// Tries ever more dummy settings, and then none.
    pub async fn open(
        engine: &'a Engine,
        binary: &'a Arc<Binary>,
        schemas: &'a Schemas,
        mut dummies: Dummies,
    ) -> (Option<Self>, Probing) {
        let bench = |config, lease| Some(Self { engine, binary, schemas, config, shared: Mutex::new(Some(Ok(lease))) });
        let rejection = loop {
            let config = Some(dummies.config());
            match engine.host().sealed(binary, config.as_ref()).await {
                Ok(lease) => return (bench(config, lease), Probing::Full),
                Err(PluginError::Rejected(said)) if dummies.add_for(&said) => {}
                Err(error) => break error.to_string(),
            }
        };
        match engine.host().sealed(binary, None).await {
            Ok(lease) => (bench(None, lease), Probing::Unconfigured(rejection)),
            Err(error) => (None, Probing::Skipped(error.to_string())),
        }
    }

    pub async fn sweep(&self, type_names: &[&'a str], done: &ProgressBar) -> BTreeMap<&'a str, Answer> {
        let (mut answers, mut doubtful) = (BTreeMap::new(), Vec::new());
        let asked = stream::iter(type_names).map(async |&name| (name, self.ask(&self.shared, name).await));
        let mut asked = asked.buffer_unordered(WIDTH);
        while let Some((name, attempt)) = asked.next().await {
            if attempt.is_in_doubt {
                doubtful.push(name);
            } else {
                answers.insert(name, attempt.answer);
                done.inc(1);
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
            answers.push((name, self.ask(&slot, name).await.answer));
            done.inc(1);
        }
        answers
    }

    async fn ask(&self, slot: &Slot, type_name: &str) -> Attempt {
        match self.schemas.read_resource(type_name) {
            Ok(Some(schema)) => question::ask(async || self.lease(slot).await, &schema, self.config.is_some()).await,
            _ => Attempt { answer: Answer::default(), is_in_doubt: false },
        }
    }

    /// A provider that no longer starts is not tried for each type that is left.
    async fn lease(&self, slot: &Slot) -> Result<Lease, PluginError> {
        let mut slot = slot.lock().await;
        match slot.take().filter(|held| held.as_ref().map_or(true, Lease::is_usable)) {
            Some(held) => slot.insert(held).clone(),
            None => slot.insert(self.engine.host().sealed(self.binary, self.config.as_ref()).await).clone(),
        }
    }
}
