//! Calls into one running provider, and what to say when one gets no reply.

pub mod activity;
pub mod environment;
pub mod fleet;
pub mod launch;
pub mod metrics;
pub mod output;
pub mod permits;
pub mod seal;

use std::{
    error::Error,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{sync::SetOnce, time::timeout};
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::TaskTracker,
};
use tonic::{Code, Status};

use self::{activity::Activity, metrics::Metrics, output::Output};
use super::{
    Diagnostic, PluginError,
    protocol::{client::Client, proto::tfplugin::Empty},
};
use crate::{install::Binary, status::Message};

/// The default that providers give their own slowest reads.
const CALL_DEADLINE: Duration = Duration::from_secs(20 * 60);
/// How long a process gets to act on a request to stop, or to finish dying.
pub const GRACE: Duration = Duration::from_secs(2);

/// Dropping it ends the process.
pub struct Process {
    binary: Arc<Binary>,
    client: Client,
    life: Arc<Life>,
    applies: TaskTracker,
    own_applies: TaskTracker,
    has_applied: AtomicBool,
    has_run_a_function: AtomicBool,
    metrics: Metrics,
    /// Its memory when it was ready for work.
    first_memory: AtomicU64,
    /// What it said to its configuration.
    warnings: OnceLock<Vec<Diagnostic>>,
    pub activity: Activity,
    /// Ends every call but applies.
    preempted: CancellationToken,
    /// Several calls were under way when it died, so none knows whose values its last words quote.
    died_shared: AtomicBool,
    _stop: DropGuard,
}

/// What the supervisor and the users of a process both see.
#[derive(Default)]
pub struct Life {
    pid: Option<u32>,
    pub client: OnceLock<Client>,
    pub output: Mutex<Output>,
    /// How the process ended, once its stderr has been read.
    pub exit: SetOnce<String>,
    /// Cancelled when the process should get no new work.
    pub retired: CancellationToken,
}

impl Life {
    pub fn of(pid: Option<u32>) -> Self {
        Self { pid, ..Self::default() }
    }
}

impl Process {
    pub fn new(
        binary: Arc<Binary>,
        client: Client,
        life: Arc<Life>,
        applies: TaskTracker,
        metrics: Metrics,
        stop: DropGuard,
    ) -> Self {
        Self {
            binary,
            client,
            life,
            applies,
            own_applies: TaskTracker::new(),
            has_applied: AtomicBool::new(false),
            has_run_a_function: AtomicBool::new(false),
            metrics,
            first_memory: AtomicU64::new(0),
            warnings: OnceLock::new(),
            activity: Activity::default(),
            preempted: CancellationToken::new(),
            died_shared: AtomicBool::new(false),
            _stop: stop,
        }
    }

    pub fn binary(&self) -> &Binary {
        &self.binary
    }

    pub fn client(&self) -> Client {
        self.client.clone()
    }

    pub fn is_usable(&self) -> bool {
        !self.life.retired.is_cancelled()
    }

    pub fn retire(&self) {
        self.life.retired.cancel();
    }

    /// Fails its running and later calls, so that their leases come back. It still carries out applies.
    pub fn preempt(&self) {
        self.preempted.cancel();
    }

    pub fn is_preempted(&self) -> bool {
        self.preempted.is_cancelled()
    }

    pub fn keep_warnings(&self, warnings: Vec<Diagnostic>) {
        self.warnings.get_or_init(|| warnings);
    }

    pub fn warnings(&self) -> &[Diagnostic] {
        self.warnings.get().map_or(&[], Vec::as_slice)
    }

    pub fn has_exited(&self) -> bool {
        self.life.exit.initialized()
    }

    pub fn is_applying(&self) -> bool {
        !self.own_applies.is_empty()
    }

    pub fn has_applied(&self) -> bool {
        self.has_applied.load(Ordering::Relaxed)
    }

    pub fn note_function(&self) {
        self.has_run_a_function.store(true, Ordering::Relaxed);
    }

    pub fn has_run_a_function(&self) -> bool {
        self.has_run_a_function.load(Ordering::Relaxed)
    }

    /// Resident bytes, without the pages of its binary, which processes share. Zero where there is no `/proc`.
    pub fn memory(&self) -> u64 {
        let kibibytes = || {
            let status = std::fs::read_to_string(format!("/proc/{}/status", self.life.pid?)).ok()?;
            status.split_once("RssAnon:")?.1.split_whitespace().next()?.parse::<u64>().ok()
        };
        kibibytes().unwrap_or(0) << 10
    }

    /// Sets the point from which [`Self::growth`] counts.
    pub fn mark_memory(&self) {
        self.first_memory.store(self.memory(), Ordering::Relaxed);
    }

    pub fn growth(&self) -> u64 {
        self.memory().saturating_sub(self.first_memory.load(Ordering::Relaxed))
    }

    /// What any caller may be told while its successor waits to start.
    pub fn exit_reason(&self) -> String {
        let how = self.life.output.lock().crash_without_values().or_else(|| self.life.exit.get().cloned());
        let how = how.map(|how| format!(": {how}")).unwrap_or_default();
        format!("provider {} keeps crashing, and is started again after a pause{how}", self.binary)
    }

    /// Makes a call that changes nothing remote. `what` names it in errors.
    pub async fn call<T>(
        &self,
        what: &'static str,
        call: impl Future<Output = Result<T, Status>>,
    ) -> Result<T, PluginError> {
        let reply = self.preempted.run_until_cancelled(timeout(CALL_DEADLINE, self.send(what, call))).await;
        reply.ok_or_else(|| PluginError::preempted(&self.binary))?.unwrap_or_else(|_| {
            self.life.retired.cancel();
            let waited = humantime::format_duration(CALL_DEADLINE);
            Err(PluginError::Lost(format!("provider {} did not finish the {what} in {waited}", self.binary).into()))
        })
    }

    /// Has no deadline, which would lose the result, and holds off a shutdown.
    pub async fn apply<T>(&self, call: impl Future<Output = Result<T, Status>>) -> Result<T, PluginError> {
        // Taken before the check, so that a shutdown either sees this apply or is seen by it.
        let _running = (self.applies.token(), self.own_applies.token());
        if self.applies.is_closed() {
            return Err(PluginError::shutting_down());
        }
        self.send("apply", call).await.inspect(|_| self.has_applied.store(true, Ordering::Relaxed))
    }

    /// Asks it to cut its running calls short.
    pub async fn stop(&self) {
        let _ = self.send("stop", self.client().stop(Empty {})).await;
    }

    async fn send<T>(
        &self,
        what: &'static str,
        call: impl Future<Output = Result<T, Status>>,
    ) -> Result<T, PluginError> {
        let mut under_way = self.activity.begin();
        if let Some(exit) = self.life.exit.get() {
            return Err(PluginError::Unavailable(self.death(exit, "before", what, false)));
        }
        let reply = call.await;
        self.metrics.called(&self.binary.name, what, under_way.answered());
        match reply {
            Ok(reply) => Ok(reply),
            Err(status) => {
                self.activity.note_failure();
                Err(self.explain(what, &status).await)
            }
        }
    }

    async fn explain(&self, what: &str, status: &Status) -> PluginError {
        let binary = &self.binary;
        if std::iter::successors(status.source(), |&cause| cause.source())
            .any(|cause| cause.is::<tonic::ConnectError>())
        {
            return PluginError::Unavailable(format!("provider {binary} hung up before the {what}").into());
        }
        // A status that the provider sent has no source. A dying one may still send `Unavailable`.
        if status.source().is_some() || status.code() == Code::Unavailable {
            self.life.retired.cancel();
            self.died_shared.fetch_or(self.activity.is_shared(self.client.late_answers()), Ordering::SeqCst);
            if let Ok(exit) = timeout(GRACE, self.life.exit.wait()).await {
                let alone = !self.died_shared.load(Ordering::SeqCst);
                return PluginError::Lost(self.death(exit, "during", what, alone));
            }
        }
        let failed = format!("the {what} failed in provider {binary} ({:?}): ", status.code());
        PluginError::Lost(Message::quoting(failed, status.message()))
    }

    fn death(&self, exit: &str, when: &str, what: &str, caused_it: bool) -> Message {
        let output = self.life.output.lock();
        match if caused_it { output.crash() } else { output.crash_without_values() } {
            Some(crash) => Message::quoting(format!("provider {} crashed {when} the {what}: ", self.binary), crash),
            None => format!("provider {} {exit} {when} the {what}", self.binary).into(),
        }
    }
}
