//! What a simulation must control besides providers and stores: the time, chance and threads.
//!
//! Durations are measured with tokio's clock, which a test can pause. Only the date comes from a [`Clock`].

use jiff::Timestamp;
use tokio::task::JoinError;

pub trait Clock: Send + Sync {
    fn now(&self) -> Timestamp;

    /// As a condition states it.
    fn now_text(&self) -> String {
        format!("{:.0}", self.now())
    }
}

pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }
}

/// Fit for keys. Unit tests get them from the thread's seed instead, so that a simulation can be repeated.
pub fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    if cfg!(test) {
        fastrand::fill(&mut bytes);
    } else {
        getrandom::fill(&mut bytes).expect("nothing can be kept private without the system's random bytes");
    }
    bytes
}

/// Runs work where it holds up no task. Unit tests run it in place, since a second thread would make their order vary.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, JoinError> {
    if cfg!(test) { Ok(work()) } else { tokio::task::spawn_blocking(work).await }
}
