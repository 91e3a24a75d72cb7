//! The unix socket that the sidecar listens on.

use std::{
    convert::Infallible,
    fs::{self, File, Permissions},
    io,
    os::unix::fs::{FileTypeExt, PermissionsExt},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, bail, ensure};
use tokio::{
    io::DuplexStream,
    net::{UnixListener, UnixSocket, UnixStream},
};
use tokio_util::{codec::FramedRead, io::StreamReader};

use super::{authority::LocalAuthority, server::InMemoryConnector, socket_path};

const OWNER_AND_GROUP: u32 = 0o660;
const BACKLOG: u32 = 1024;
/// Accepting fails while the process is out of file descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(200);

/// Dropping it removes the socket's file.
pub struct Socket {
    listener: UnixListener,
    path: PathBuf,
}

impl Socket {
    /// Takes the place of a socket that nothing listens on, and of nothing else.
    pub async fn bind(address: &str) -> anyhow::Result<Self> {
        let path = socket_path(address)?;
        let listener = listen(path).await.with_context(|| format!("cannot listen on {}", path.display()))?;
        Ok(Self { listener, path: path.to_owned() })
    }

    /// Leads every connection to a server.
    pub async fn accept(&self, connector: InMemoryConnector) -> Infallible {
        loop {
            match self.listener.accept().await {
                Ok((client, _)) => drop(tokio::spawn(relay(client, connector.open()))),
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        // The listener is still open, so no other sidecar has taken the path. A leftover does no harm.
        let _ = fs::remove_file(&self.path);
    }
}

async fn listen(path: &Path) -> anyhow::Result<UnixListener> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    // Of two sidecars that start together, one could take the other's new socket for a stale one.
    // Not every file system can lock a folder.
    let _turn = File::open(folder).and_then(|folder| folder.lock().map(|()| folder));
    remove_stale(path).await?;
    let socket = UnixSocket::new_stream()?;
    socket.bind(path)?;
    // Nobody can connect before `listen`, so the umask's mode never lets anyone in.
    fs::set_permissions(path, Permissions::from_mode(OWNER_AND_GROUP))?;
    Ok(socket.listen(BACKLOG)?)
}

async fn remove_stale(path: &Path) -> anyhow::Result<()> {
    let found = match fs::symlink_metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        found => found?,
    };
    ensure!(found.file_type().is_socket(), "something that is not a socket is there");
    match UnixStream::connect(path).await {
        Ok(_) => bail!("another process listens there"),
        Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => Ok(fs::remove_file(path)?),
        Err(error) => Err(error).context("the socket that is there may be in use"),
    }
}

async fn relay(client: UnixStream, mut server: DuplexStream) {
    let (from_client, to_client) = client.into_split();
    let from_client = StreamReader::new(FramedRead::new(from_client, LocalAuthority::default()));
    let mut client = tokio::io::join(from_client, to_client);
    match tokio::io::copy_bidirectional(&mut client, &mut server).await {
        Err(error) if error.kind() == io::ErrorKind::InvalidData => tracing::warn!(%error, "closed a connection"),
        _ => {}
    }
}
