//! Which failed requests are made again, and when.

use std::{error::Error, io, time::Duration};

use backon::{ExponentialBuilder, Retryable};
use jiff::{Timestamp, fmt::rfc2822::DateTimeParser};
use reqwest::{Response, StatusCode, header::RETRY_AFTER};

const RETRIES: usize = 2;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
/// A run or a pass is waiting, so a server that asks for more gets the usual pause.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
#[error("the server answered {status}")]
pub struct Refusal {
    pub status: StatusCode,
    retry_after: Option<Duration>,
}

impl Refusal {
    pub fn of(response: &Response) -> Self {
        let header = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok());
        Self { status: response.status(), retry_after: header.and_then(|text| retry_after(text, Timestamp::now())) }
    }
}

/// Seconds, or a date.
fn retry_after(text: &str, now: Timestamp) -> Option<Duration> {
    let until_date = || now.duration_until(DateTimeParser::new().parse_timestamp(text).ok()?).try_into().ok();
    text.parse().ok().map(Duration::from_secs).or_else(until_date).filter(|pause| *pause <= MAX_RETRY_AFTER)
}

/// Repeats a request that changes nothing. `notify` hears of each failure that is followed by another try.
pub async fn retrying<T, F: Future<Output = anyhow::Result<T>>>(
    request: impl FnMut() -> F,
    notify: impl FnMut(&anyhow::Error, Duration),
) -> anyhow::Result<T> {
    let pauses = ExponentialBuilder::new().with_min_delay(FIRST_PAUSE).with_max_times(RETRIES).with_jitter();
    let as_asked = |error: &anyhow::Error, pause: Option<Duration>| {
        let asked = error.downcast_ref::<Refusal>().and_then(|refusal| refusal.retry_after);
        pause.map(|pause| pause.max(asked.unwrap_or_default()))
    };
    request.retry(pauses).when(is_transient).adjust(as_asked).notify(notify).await
}

fn is_transient(error: &anyhow::Error) -> bool {
    if let Some(Refusal { status, .. }) = error.downcast_ref() {
        return status.is_server_error()
            || [StatusCode::TOO_MANY_REQUESTS, StatusCode::REQUEST_TIMEOUT].contains(status);
    }
    let is_of_network = |error: &reqwest::Error| !error.is_builder() && !error.is_redirect();
    error.downcast_ref().is_some_and(is_of_network) && !error.chain().any(is_untrusted)
}

fn is_untrusted(error: &(dyn Error + 'static)) -> bool {
    // The chain of causes skips what an I/O error wraps.
    match error.downcast_ref().and_then(io::Error::get_ref) {
        Some(wrapped) => is_untrusted(wrapped),
        None => matches!(error.downcast_ref(), Some(rustls::Error::InvalidCertificate(_))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_sane_retry_after_counts() {
        let now = "2026-01-02T10:00:00Z".parse().unwrap();
        for (text, seconds) in [
            ("7", Some(7)),
            ("60", Some(60)),
            ("86400", None),
            ("-1", None),
            ("soon", None),
            ("Fri, 02 Jan 2026 10:00:30 GMT", Some(30)),
            ("Fri, 02 Jan 2026 09:00:00 GMT", None),
            ("Sat, 03 Jan 2026 10:00:00 GMT", None),
        ] {
            assert_eq!(retry_after(text, now), seconds.map(Duration::from_secs), "{text}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn the_pause_is_the_servers_and_the_tries_are_counted() {
        let asked = Duration::from_secs(20);
        for (status, retries) in [(429, 2), (500, 2), (503, 2), (401, 0), (403, 0)] {
            let refusal = || Refusal { status: StatusCode::from_u16(status).unwrap(), retry_after: Some(asked) };
            let mut pauses = Vec::new();
            let outcome = retrying(|| async { Err::<(), _>(refusal().into()) }, |_, pause| pauses.push(pause)).await;
            assert_eq!((outcome.is_err(), pauses), (true, vec![asked; retries]), "{status}");
        }
    }
}
