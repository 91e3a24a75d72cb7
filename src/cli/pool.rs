//! The flags that limit provider processes.

use std::num::NonZeroU32;

use clap::{Args, value_parser};

use crate::plugin::PoolLimits;

#[derive(Args, Clone, Copy)]
pub struct Pool {
    /// The most provider processes at once, of which one is kept for imports and validation
    #[arg(long, value_name = "N", env = "TFBRIDGE_MAX_PROVIDERS", default_value = "32")]
    #[arg(value_parser = value_parser!(u16).range(2..))]
    max_providers: u16,
    /// How long an unused provider process is kept
    // Longer than the default drift interval, so that periodic checks find their process running.
    #[arg(long, value_name = "DURATION", env = "TFBRIDGE_PROVIDER_IDLE", default_value = "15m")]
    provider_idle: humantime::Duration,
    /// Replace a provider process at this age, so that it reads its credential files and logs in again. 0 is never
    #[arg(long, value_name = "DURATION", env = "TFBRIDGE_PROVIDER_MAX_AGE", default_value = "30m")]
    provider_max_age: humantime::Duration,
    /// Replace a provider process once its memory has grown by this much. 0 is never
    #[arg(long, value_name = "SIZE", env = "TFBRIDGE_PROVIDER_MAX_GROWTH", default_value = "256Mi")]
    #[arg(value_parser = size)]
    provider_max_growth: u64,
    /// How many objects a second are read and planned with one provider configuration. 0 is no limit
    #[arg(long, value_name = "N", env = "TFBRIDGE_PROVIDER_RATE", default_value = "50")]
    provider_rate: u32,
}

impl From<Pool> for PoolLimits {
    fn from(flags: Pool) -> Self {
        Self {
            processes: Some(flags.max_providers.into()),
            idle: flags.provider_idle.into(),
            growth: Some(flags.provider_max_growth).filter(|bytes| *bytes > 0),
            age: Some(*flags.provider_max_age).filter(|age| !age.is_zero()),
            rate: NonZeroU32::new(flags.provider_rate),
            back_off: true,
        }
    }
}

/// A number with its unit forgotten would have every process replaced at once.
fn size(text: &str) -> Result<u64, &'static str> {
    let bytes = parse_size::parse_size(text).ok().filter(|bytes| !(1..1_000_000).contains(bytes));
    bytes.ok_or("expected a size of at least 1M, such as 256Mi or 1G, or 0")
}
