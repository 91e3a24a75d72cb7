//! Figures about provider processes. Labels are the names of installed binaries and fixed words.

use std::{collections::BTreeMap, fmt, sync::Arc, time::Duration};

use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric},
    metrics::{
        MetricType,
        counter::Counter,
        family::Family,
        gauge::{ConstGauge, Gauge},
        histogram::Histogram,
    },
    registry::Registry,
};

use super::{Process, fleet::Fleet};

/// From a validation to the creation of a database.
const SECONDS: [f64; 10] = [0.005, 0.025, 0.1, 0.5, 2.0, 10.0, 30.0, 120.0, 600.0, 3600.0];

/// Why a process was started.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    Demand,
    Schema,
    Rotation,
    Retry,
    Crash,
    Growth,
    Age,
    Failure,
    Capacity,
}

impl Cause {
    pub fn label(self) -> &'static str {
        match self {
            Self::Demand => "demand",
            Self::Schema => "schema",
            Self::Rotation => "rotation",
            Self::Retry => "retry",
            Self::Crash => "crash",
            Self::Growth => "growth",
            Self::Age => "age",
            Self::Failure => "failure",
            Self::Capacity => "capacity",
        }
    }
}

type Labels = [(&'static str, String); 2];

#[derive(Clone)]
pub struct Metrics {
    calls: Family<Labels, Histogram>,
    starts: Family<Labels, Counter>,
    waiting: Gauge,
}

impl Default for Metrics {
    fn default() -> Self {
        let calls = Family::<Labels, Histogram>::new_with_constructor(|| Histogram::new(SECONDS));
        Self { calls, starts: Family::default(), waiting: Gauge::default() }
    }
}

/// Counts as waiting for a permit until it is dropped.
pub struct Waiting<'a>(&'a Gauge);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.dec();
    }
}

impl Metrics {
    pub fn called(&self, provider: &str, call: &'static str, took: Duration) {
        let labels = [("provider", provider.to_owned()), ("call", call.replace(' ', "_"))];
        self.calls.get_or_create(&labels).observe(took.as_secs_f64());
    }

    pub fn started(&self, provider: &str, cause: Cause) {
        self.starts.get_or_create(&[("provider", provider.to_owned()), ("cause", cause.label().to_owned())]).inc();
    }

    pub fn waiting(&self) -> Waiting<'_> {
        self.waiting.inc();
        Waiting(&self.waiting)
    }

    pub fn register(&self, registry: &mut Registry, fleet: Arc<Fleet>) {
        registry.register("tfbridge_provider_call_duration_seconds", "The time of provider calls", self.calls.clone());
        registry.register("tfbridge_provider_starts", "Provider processes started, by cause", self.starts.clone());
        registry.register("tfbridge_provider_starts_waiting", "Starts that wait for room", self.waiting.clone());
        registry.register_collector(Box::new(Census(fleet)));
    }
}

/// Looks at the running processes on each scrape.
struct Census(Arc<Fleet>);

impl fmt::Debug for Census {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("Census")
    }
}

impl Collector for Census {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let processes = self.0.running();
        let mut gauge = |name, help, measure: fn(&Process) -> u64| {
            let mut sums = BTreeMap::<&str, u64>::new();
            for process in &processes {
                *sums.entry(&process.binary().name).or_default() += measure(process);
            }
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            sums.into_iter().try_for_each(|(provider, sum)| {
                ConstGauge::new(sum).encode(family.encode_family(&[("provider", provider)])?)
            })
        };
        gauge("tfbridge_provider_processes", "Running provider processes.", |_| 1)?;
        gauge("tfbridge_provider_memory_bytes", "Their resident memory, without their binary.", Process::memory)
    }
}
