//! What a run asks of providers only once: data sources, ephemeral resources and the plans of creates.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::OnceCell, task::JoinHandle};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::plan::rehearsal::Rehearsals;
use crate::{
    plugin::{Diagnostic, Lease, Reply, Tenure, provider::Outcome},
    system::Clock,
    value::Value,
};

/// A provider that keeps asking for a renewal in the past gets one this often.
const MIN_RENEWAL_PAUSE: Duration = Duration::from_millis(250);

/// Dropping it closes the ephemeral resources too, but in the background, which a shutdown may cut short.
#[derive(Default)]
pub struct SharedReads {
    data: Answers<Value>,
    ephemeral: Answers<Opened>,
    pub(super) rehearsals: Rehearsals,
    /// For each open resource: what tells its keeper to close it, and that keeper.
    keepers: Mutex<Vec<(DropGuard, JoinHandle<Vec<String>>)>>,
}

#[derive(Clone, Default)]
pub(super) struct Opened {
    result: Value,
    /// Cancelled once a renewal has failed.
    lapsed: CancellationToken,
}

/// By a digest of the question.
#[derive(Default)]
struct Answers<T>(Mutex<HashMap<String, Arc<OnceCell<Outcome<T>>>>>);

impl<T: Clone> Answers<T> {
    /// A failure goes only to those who waited for it: what a plan did not find, its apply may make.
    async fn once(&self, key: &str, ask: impl Future<Output = Outcome<T>>) -> Outcome<T> {
        let cell = self.0.lock().entry(key.to_owned()).or_default().clone();
        let answer = cell.get_or_init(|| ask).await.clone();
        let mut all = self.0.lock();
        if !succeeded(&answer) && all.get(key).is_some_and(|held| Arc::ptr_eq(held, &cell)) {
            all.remove(key);
        }
        answer
    }
}

fn succeeded<T>(answer: &Outcome<T>) -> bool {
    answer.as_ref().is_ok_and(|reply| !reply.has_errors())
}

impl SharedReads {
    /// Closes every ephemeral resource, the latest first, since it may have been opened with an earlier one.
    /// Returns a warning for each renewal or closing that has failed, for a caller that has no log.
    pub async fn close(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        self.ephemeral.0.lock().clear();
        self.rehearsals.clear();
        let keepers = std::mem::take(&mut *self.keepers.lock());
        for (in_use, keeper) in keepers.into_iter().rev() {
            drop(in_use);
            // A keeper that panicked has nothing left to wait for.
            warnings.extend(keeper.await.unwrap_or_default());
        }
        warnings
    }

    /// Lets each data source be read, and each create be planned, anew. The ephemeral resources stay open.
    pub fn forget_data(&self) {
        self.rehearsals.clear();
        self.data.0.lock().clear();
    }

    /// Closes them if nobody else has a use for them.
    pub(super) async fn release(self: Arc<Self>) {
        if let Some(last) = Arc::into_inner(self) {
            last.close().await;
        }
    }

    /// Whether an ephemeral resource is open, which holds on to its provider's process.
    pub(super) fn holds_a_process(&self) -> bool {
        !self.keepers.lock().is_empty()
    }

    pub(super) async fn read(&self, key: &str, read: impl Future<Output = Outcome<Value>>) -> Outcome<Value> {
        self.data.once(key, read).await
    }

    /// The result of an ephemeral resource. If it is not open yet, `open` opens it in the process of `keeper`.
    pub(super) async fn open(
        &self,
        key: &str,
        keeper: Keeper,
        open: impl Future<Output = Outcome<(Value, Tenure)>>,
    ) -> Outcome<Value> {
        let open = async {
            let reply = open.await?;
            let (is_open, Reply { value: (result, tenure), diagnostics }) = (!reply.has_errors(), reply);
            let (released, lapsed) = (CancellationToken::new(), CancellationToken::new());
            if is_open {
                let keeper = tokio::spawn(keeper.keep(tenure, released.clone(), lapsed.clone()));
                self.keepers.lock().push((released.drop_guard(), keeper));
            }
            Ok(Reply { value: Opened { result, lapsed }, diagnostics })
        };
        let Reply { value: Opened { result, lapsed }, mut diagnostics } = self.ephemeral.once(key, open).await?;
        // Opening it again would give this reader another value than the earlier ones have.
        diagnostics.extend(lapsed.is_cancelled().then(|| Diagnostic::error("The provider failed to renew it", "")));
        Ok(Reply { value: result, diagnostics })
    }
}

/// Renews one ephemeral resource until it is released, and then closes it.
pub(super) struct Keeper {
    pub lease: Lease,
    pub type_name: String,
    pub clock: Arc<dyn Clock>,
}

impl Keeper {
    /// What a provider says of a failure is not logged: it may quote the secret.
    async fn keep(self, mut tenure: Tenure, released: CancellationToken, lapsed: CancellationToken) -> Vec<String> {
        let (Self { lease, type_name, clock }, mut warnings) = (self, Vec::new());
        let mut warn = |done: &str| {
            tracing::warn!(r#type = type_name, "an ephemeral resource could not be {done}");
            warnings.push(format!("an ephemeral {type_name} could not be {done}"));
        };
        while let Some(due) = tenure.renew_at {
            let left = due.saturating_mul(1000).saturating_sub(clock.now().as_millisecond());
            let pause = Duration::from_millis(left.try_into().unwrap_or(0)).max(MIN_RENEWAL_PAUSE);
            if released.run_until_cancelled(tokio::time::sleep(pause)).await.is_none() {
                break;
            }
            match lease.renew(&type_name, &tenure).await {
                Ok(reply) if !reply.has_errors() => tenure = reply.value,
                _ => {
                    warn("renewed");
                    lapsed.cancel();
                    break;
                }
            }
        }
        released.cancelled().await;
        if !succeeded(&lease.close(&type_name, &tenure).await) {
            warn("closed");
        }
        warnings
    }
}
