//! The engine behind the gRPC API of `proto/tfbridge/v1`, and a client of that API.

mod authority;
mod client;
mod crds;
mod embedded;
mod server;
mod service;
mod socket;
mod wire;
mod wire_graph;
mod wire_module;

use std::path::Path;

use anyhow::Context;

pub use client::{Client, ClientError};
pub use crds::CrdSource;
pub use embedded::Embedded;
pub use server::Server;
pub use socket::Socket;

pub use crate::runner::instance::service::{InstanceOutcome, InstanceRequest, Offered, Serving};
use crate::{cluster, engine::Policy};

/// In a cluster, tenants write the manifests, and the process and its environment are the operator's.
pub const POLICY: Policy = Policy {
    has_implicit_objects: false,
    allows_any_data_source: false,
    inherits_environment: false,
    blocks_on_input_errors: false,
    fits_status: true,
    audits_providers: false,
    approval_command: cluster::approval_command,
    state_flags: cluster::STATE_FLAGS,
};

#[allow(clippy::all, reason = "generated")]
mod pb {
    tonic::include_proto!("tfbridge.v1");

    pub const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("tfbridge_descriptor");
}

/// Responses have no limit, because one that was refused could hold the only copy of a record.
const MAX_REQUEST_BYTES: usize = 64 * 1024 * 1024;

/// The path in an address of the form `unix://PATH`.
fn socket_path(address: &str) -> anyhow::Result<&Path> {
    let path = address.strip_prefix("unix://").filter(|path| !path.is_empty());
    let path =
        path.with_context(|| format!("{address:?} is not an address such as unix:///run/tfbridge/bridge.sock"))?;
    std::os::unix::net::SocketAddr::from_pathname(path).with_context(|| format!("{path} cannot name a socket"))?;
    Ok(Path::new(path))
}
