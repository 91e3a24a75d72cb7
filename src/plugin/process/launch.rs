//! Starts a provider binary so that it cannot outlive this process.

use std::{
    env,
    fs::Permissions,
    io,
    os::unix::fs::PermissionsExt,
    path::Path,
    process::Stdio,
    sync::{LazyLock, mpsc},
};

use tempfile::TempDir;
use tokio::{
    process::{Child, Command},
    runtime::Handle,
    sync::oneshot,
};

use super::seal;
use crate::{install::Binary, plugin::Environment};

/// Leaves room for the folder and the socket within the 104 bytes that a socket address may have.
const MAX_TEMP_DIR: usize = 64;

/// A folder that only its owner can enter: whoever connects to a socket in it acts with the provider's credentials.
pub fn private_dir() -> io::Result<TempDir> {
    let temp = env::temp_dir();
    let parent = if temp.as_os_str().len() <= MAX_TEMP_DIR { &temp } else { Path::new("/tmp") };
    tempfile::Builder::new().prefix("tfbridge-").permissions(Permissions::from_mode(0o700)).tempdir_in(parent)
}

/// The child leads its own process group, so a Ctrl-C at the terminal does not reach it or its helpers.
pub async fn spawn(
    binary: &Binary,
    environment: &Environment,
    socket_dir: &Path,
    home: Option<&Path>,
) -> io::Result<Child> {
    let mut command = Command::new(&binary.path);
    command.env_clear().envs(environment.variables(&binary.name, env::vars_os()));
    command.env("PLUGIN_UNIX_SOCKET_DIR", socket_dir).envs(home.map(|home| ("HOME", home)));
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0).kill_on_drop(true);
    #[cfg(target_os = "linux")]
    die_with_parent(&mut command);

    let is_sealed = *environment == Environment::Sealed;
    if is_sealed && let Some(home) = home {
        command.current_dir(home);
    }

    let (reply, child) = oneshot::channel();
    let spawner = if is_sealed { &SEALED_SPAWNER } else { &SPAWNER };
    spawner.send((command, Handle::current(), reply)).map_err(|_| io::Error::other("no thread to start it from"))?;
    child.await.map_err(io::Error::other)?
}

type Request = (Command, Handle, oneshot::Sender<io::Result<Child>>);

/// The parent-death signal fires when the spawning *thread* ends, so all children come from one that never does.
static SPAWNER: LazyLock<mpsc::Sender<Request>> = LazyLock::new(|| spawner(|| Ok(())));
/// Children inherit the seal of this thread.
static SEALED_SPAWNER: LazyLock<mpsc::Sender<Request>> = LazyLock::new(|| spawner(seal::this_thread));

fn spawner(prepare: fn() -> Result<(), String>) -> mpsc::Sender<Request> {
    let (sender, requests) = mpsc::channel::<Request>();
    // If the thread cannot start, every send fails and says so.
    let _ = std::thread::Builder::new().name("provider-spawner".into()).spawn(move || {
        let prepared = prepare();
        for (mut command, runtime, reply) in requests {
            let _runtime = runtime.enter();
            let _ = reply.send(prepared.clone().map_err(io::Error::other).and_then(|()| command.spawn()));
        }
    });
    sender
}

/// Providers do not notice that their host is gone, and would keep its credentials for ever.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn die_with_parent(command: &mut Command) {
    use rustix::process::{Signal, getpid, getppid, set_parent_process_death_signal};
    let parent = getpid();
    let arm = move || {
        set_parent_process_death_signal(Some(Signal::KILL))?;
        // The parent may have died before the signal was armed.
        if getppid() == Some(parent) { Ok(()) } else { Err(rustix::io::Errno::SRCH.into()) }
    };
    // SAFETY: between fork and exec the closure makes two system calls; it neither allocates nor locks.
    unsafe { command.pre_exec(arm) };
}
