//! Work that many callers ask for at once.

use std::time::{Duration, Instant};

use tokio::sync::OnceCell;

use crate::plugin::PluginError;

/// A thousand resources with one bad configuration start one process in this time, not a thousand.
const REMEMBER_FAILURE: Duration = Duration::from_secs(3);

/// A result that is worked out once, however many ask at the same time.
///
/// If the caller who works it out leaves, one of those waiting starts again.
pub struct Attempt<T>(OnceCell<(Result<T, PluginError>, Instant)>);

impl<T> Default for Attempt<T> {
    fn default() -> Self {
        Self(OnceCell::new())
    }
}

impl<T: Clone> Attempt<T> {
    pub async fn get_or(&self, work: impl Future<Output = Result<T, PluginError>>) -> Result<T, PluginError> {
        self.0.get_or_init(|| async { (work.await, Instant::now()) }).await.0.clone()
    }

    /// The value, and how long it has been there.
    pub fn success(&self) -> Option<(&T, Duration)> {
        let (result, at) = self.0.get()?;
        Some((result.as_ref().ok()?, at.elapsed()))
    }

    /// A failure so old that the next caller should try afresh.
    pub fn stale_failure(&self) -> Option<&PluginError> {
        let (result, at) = self.0.get()?;
        if at.elapsed() > REMEMBER_FAILURE { result.as_ref().err() } else { None }
    }
}
