//! Starts provider processes, watches over them and ends them.

use std::{
    fs, io,
    os::unix::fs::FileTypeExt,
    sync::{Arc, Weak},
    time::Duration,
};

use futures::future::join_all;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader},
    net::UnixStream,
    process::{Child, ChildStdout},
    time::timeout,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tonic::transport::Endpoint;

use super::{GRACE, Life, Process, launch, metrics::Metrics, output, permits::ProcessPermit};
use crate::{
    install::Binary,
    plugin::{
        Environment, PluginError,
        protocol::{client::Client, handshake::Handshake},
    },
};

const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(60);
const MAX_HANDSHAKE: u64 = 8 << 10;

/// Every process of a host, also those that the pool has let go of.
#[derive(Default)]
pub struct Fleet {
    pub metrics: Metrics,
    processes: Mutex<Vec<Weak<Process>>>,
    applies: TaskTracker,
    supervisors: TaskTracker,
    interrupted: CancellationToken,
    stop: CancellationToken,
}

impl Fleet {
    pub async fn start(
        &self,
        binary: &Arc<Binary>,
        environment: &Environment,
        permit: ProcessPermit,
    ) -> Result<Arc<Process>, PluginError> {
        let process = self.launch(binary, environment, permit).await.map(Arc::new).map_err(|reason| {
            PluginError::Unavailable(
                format!("provider {binary} ({}) did not start: {reason}", binary.path.display()).into(),
            )
        })?;
        let mut processes = self.processes.lock();
        processes.retain(|process| process.strong_count() > 0);
        processes.push(Arc::downgrade(&process));
        Ok(process)
    }

    async fn launch(
        &self,
        binary: &Arc<Binary>,
        environment: &Environment,
        permit: ProcessPermit,
    ) -> Result<Process, String> {
        if self.applies.is_closed() {
            return Err(PluginError::shutting_down().to_string());
        }
        // The folder goes as soon as the one connection stands. After that nobody else can
        // connect, and nothing is left behind however the host ends.
        let socket_dir = launch::private_dir().map_err(|error| format!("no folder for its socket: {error}"))?;
        let home = environment.hides_home().then(launch::private_dir).transpose();
        let home = home.map_err(|error| format!("no home folder for it: {error}"))?;
        let mut child = launch::spawn(binary, environment, socket_dir.path(), home.as_ref().map(TempDir::path))
            .await
            .map_err(|error| error.to_string())?;
        tracing::debug!(provider = %binary, pid = child.id(), "started a provider process");
        let stdout = child.stdout.take().ok_or("it has no standard output")?;
        let life = Arc::new(Life::of(child.id()));
        let stop = self.stop.child_token();
        let supervised = supervise(child, life.clone(), stop.clone());
        self.supervisors.spawn(async move {
            supervised.await;
            drop((home, permit));
        });
        let stop = stop.drop_guard();

        let connected = timeout(HANDSHAKE_DEADLINE, async { connect(handshake(stdout, &life).await?, &life).await });
        let client = connected.await.map_err(|_| "it sent no plugin handshake within a minute")??;
        let _ = life.client.set(client.clone());
        tokio::spawn(client.clone().discard_stdio());
        Ok(Process::new(binary.clone(), client, life, self.applies.clone(), self.metrics.clone(), stop))
    }

    pub fn running(&self) -> Vec<Arc<Process>> {
        self.processes.lock().iter().filter_map(Weak::upgrade).filter(|process| !process.has_exited()).collect()
    }

    /// Asks every process to cut its running calls short. They still reply, unless that crashes it.
    pub async fn interrupt(&self) {
        self.interrupted.cancel();
        let processes = self.running();
        join_all(processes.iter().map(|process| timeout(GRACE, process.stop()))).await;
    }

    /// Refuses new applies, waits for the running ones, and ends every process.
    ///
    /// After an interrupt the wait is short, or a provider that ignores it could never be ended.
    pub async fn shutdown(&self) {
        self.applies.close();
        let patience = async {
            self.interrupted.cancelled().await;
            tokio::time::sleep(GRACE).await;
        };
        tokio::select! { () = self.applies.wait() => {}, () = patience => {} }
        self.stop.cancel();
        self.supervisors.close();
        self.supervisors.wait().await;
    }
}

async fn handshake(stdout: ChildStdout, life: &Life) -> Result<Handshake, String> {
    let mut stdout = BufReader::new(stdout);
    let mut line = Vec::new();
    (&mut stdout).take(MAX_HANDSHAKE).read_until(b'\n', &mut line).await.map_err(|error| error.to_string())?;
    if line.is_empty() {
        let exit = timeout(GRACE, life.exit.wait()).await.map_or("closed its output", String::as_str);
        let output = life.output.lock();
        let said = output.crash().or_else(|| output.opening()).map(|text| format!(":\n{text}")).unwrap_or_default();
        return Err(format!("it is not a working Terraform provider: before any plugin handshake it {exit}{said}"));
    }
    tokio::spawn(async move { tokio::io::copy(&mut stdout, &mut tokio::io::sink()).await });
    Handshake::parse(&String::from_utf8_lossy(&line))
}

/// No HTTP/2 keepalive: providers answer frequent pings by hanging up, also during an apply.
async fn connect(handshake: Handshake, life: &Life) -> Result<Client, String> {
    let stream = UnixStream::connect(&handshake.socket).await;
    // An old provider ignores the private folder and listens in TMPDIR, where others could connect.
    if fs::symlink_metadata(&handshake.socket).is_ok_and(|found| found.file_type().is_socket()) {
        let _ = fs::remove_file(&handshake.socket);
    }
    let mut stream = Some(stream.map_err(|error| format!("cannot connect to its socket: {error}"))?);
    let retired = life.retired.clone();
    let connector = tower::service_fn(move |_| {
        std::future::ready(stream.take().map(TokioIo::new).ok_or_else(|| {
            retired.cancel();
            io::Error::from(io::ErrorKind::NotConnected)
        }))
    });
    let channel = Endpoint::from_static("http://localhost").connect_with_connector(connector).await;
    Ok(Client::new(handshake.protocol, channel.map_err(|error| format!("no gRPC: {error}"))?))
}

/// Owns the child until it has exited by itself or been stopped.
async fn supervise(mut child: Child, life: Arc<Life>, stop: CancellationToken) {
    let (stderr, shared) = (child.stderr.take(), life.clone());
    let drained = tokio::spawn(async move {
        if let Some(stderr) = stderr {
            output::drain(stderr, &shared.output).await;
        }
    });
    let status = stop.run_until_cancelled(child.wait()).await;
    life.retired.cancel();
    let exit = match status {
        Some(status) => {
            // A helper that the provider started can hold the pipe open for ever.
            let _ = stop.run_until_cancelled(timeout(GRACE / 4, drained)).await;
            status.map_or_else(|error| format!("vanished ({error})"), |status| format!("exited ({status})"))
        }
        None => {
            end(&mut child, life.client.get()).await;
            "was shut down".to_owned()
        }
    };
    let _ = life.exit.set(exit);
}

async fn end(child: &mut Child, client: Option<&Client>) {
    if let Some(client) = client {
        tokio::spawn(client.clone().shutdown());
        if timeout(GRACE, child.wait()).await.is_ok() {
            return;
        }
    }
    if let Some(group) = child.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
        let _ = kill_process_group(group, Signal::KILL);
    }
    let _ = child.kill().await;
}
