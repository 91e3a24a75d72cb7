//! How long to wait, and for what.

use std::time::Duration;

use super::{
    error::Error,
    queue::{Requeue, back_off},
};

/// The longest wait for the API server or the sidecar to come back.
pub const SHORT_BACK_OFF: Duration = Duration::from_secs(30);
/// The longest wait after a provider's failure.
pub const LONG_BACK_OFF: Duration = Duration::from_secs(300);
/// For a task that has to wait until every kind is listed.
pub const WHEN_LISTED: Requeue = Requeue::After(Duration::from_secs(1));
const POLL: Duration = Duration::from_millis(50);

/// Repeats a call for as long as the API server is away.
pub async fn persist<T, F: Future<Output = Result<T, Error>>>(call: impl Fn() -> F) -> Result<T, Error> {
    let mut failures = 0;
    loop {
        match call().await {
            Err(Error::Api(error)) if error.is_passing() => tracing::warn!(%error, "will try again"),
            result => return result,
        }
        tokio::time::sleep(back_off(failures, SHORT_BACK_OFF)).await;
        failures += 1;
    }
}

/// Whether something in memory comes true in time.
pub async fn eventually(patience: Duration, holds: impl Fn() -> bool) -> bool {
    let poll = async {
        while !holds() {
            tokio::time::sleep(POLL).await;
        }
    };
    tokio::time::timeout(patience, poll).await.is_ok()
}
