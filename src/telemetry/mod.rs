//! The probes, metrics and logs of the commands that keep running.

mod causes;

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
};

use anyhow::Context;
use axum::{
    Router,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
    routing::get,
};
use prometheus_client::{encoding::text, registry::Registry};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

pub use self::causes::causes;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Answers `/healthz`, `/readyz` and `/metrics` until the handle is dropped.
pub async fn serve<F>(
    address: SocketAddr,
    registry: Arc<Registry>,
    ready: impl Fn() -> F + Clone + Send + Sync + 'static,
) -> anyhow::Result<AbortOnDropHandle<io::Result<()>>>
where
    F: Future<Output = bool> + Send + 'static,
{
    let listener = listen(address).await.with_context(|| format!("cannot listen on {address} (see --http-listen)"))?;
    let routes = Router::new()
        .route("/healthz", get(|| async { "ok\n" }))
        .route("/readyz", get(move || async move { readiness(ready().await) }))
        .route("/metrics", get(move || async move { metrics(&registry) }));
    tracing::info!(address = %listener.local_addr()?, "serving probes and metrics");
    Ok(AbortOnDropHandle::new(tokio::spawn(axum::serve(listener, routes).into_future())))
}

/// `[::]` takes IPv4 too, as a pod's network namespace has it by default. A kernel may lack IPv6 altogether.
async fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    match TcpListener::bind(address).await {
        Err(error) if address.ip() == Ipv6Addr::UNSPECIFIED && error.kind() != io::ErrorKind::AddrInUse => {
            TcpListener::bind((Ipv4Addr::UNSPECIFIED, address.port())).await
        }
        bound => bound,
    }
}

fn readiness(ready: bool) -> (StatusCode, &'static str) {
    if ready { (StatusCode::OK, "ok\n") } else { (StatusCode::SERVICE_UNAVAILABLE, "not ready\n") }
}

fn metrics(registry: &Registry) -> Response {
    let mut body = String::new();
    match text::encode(&mut body, registry) {
        Ok(()) => ([(header::CONTENT_TYPE, OPEN_METRICS)], body).into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests {
    use seccompiler::{
        BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
    };

    use super::*;

    /// Makes this test's thread answer as a kernel without IPv6 does.
    fn disable_ipv6() {
        let family = SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, libc::AF_INET6 as u64);
        let rules = [(libc::SYS_socket, vec![SeccompRule::new(vec![family.unwrap()]).unwrap()])];
        let (refusal, arch) = (SeccompAction::Errno(libc::EAFNOSUPPORT as u32), std::env::consts::ARCH.try_into());
        let filter = SeccompFilter::new(rules.into(), SeccompAction::Allow, refusal, arch.unwrap()).unwrap();
        seccompiler::apply_filter(&BpfProgram::try_from(filter).unwrap()).unwrap();
    }

    #[tokio::test]
    async fn without_ipv6_only_the_wildcard_falls_back_to_ipv4() {
        disable_ipv6();
        let listener = listen("[::]:0".parse().unwrap()).await.unwrap();
        assert_eq!(listener.local_addr().unwrap().ip(), Ipv4Addr::UNSPECIFIED);
        assert!(listen("[::1]:0".parse().unwrap()).await.is_err());
    }
}
