//! The flag for probes and metrics.

use std::net::SocketAddr;

use clap::Args;

#[derive(Args, Clone, Copy)]
pub struct Http {
    /// Serve /healthz, /readyz and /metrics here, as in [::]:8080 for every IPv4 and IPv6 address [default: off]
    #[arg(long, value_name = "ADDR", env = "TFBRIDGE_HTTP_LISTEN")]
    pub http_listen: Option<SocketAddr>,
}
