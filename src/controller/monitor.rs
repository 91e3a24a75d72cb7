//! The controller's metrics and readiness. Labels come from fixed lists and the installed kinds, never from objects.

use std::{
    fmt,
    sync::{Arc, OnceLock},
    time::Duration,
};

use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, NoLabelSet},
    metrics::{
        MetricType,
        counter::Counter,
        family::Family,
        histogram::{Histogram, exponential_buckets},
    },
    registry::{Registry, Unit},
};

use super::{context::Context, error::Error, index::census::Census, queue::Requeue};
use crate::status::{Cause, audit::AuditResult};

pub struct Monitor {
    reconciles: Family<[(&'static str, &'static str); 1], Counter>,
    durations: Histogram,
    running: Arc<Running>,
}

/// Set once the first lists are in.
#[derive(Default)]
struct Running(OnceLock<Arc<Context>>);

const OUTCOMES: [&str; 5] = ["done", "unchanged", "retry", "error", "panic"];

impl Monitor {
    pub fn new(registry: &mut Registry) -> Self {
        let durations = Histogram::new(exponential_buckets(0.01, 3.0, 13));
        let monitor = Self { reconciles: Family::default(), durations, running: Arc::default() };
        // A rate needs the zero before the first failure.
        OUTCOMES.iter().for_each(|outcome| drop(monitor.reconciles.get_or_create(&[("outcome", *outcome)])));
        registry.register("tfbridge_reconciles", "Passes over an object", monitor.reconciles.clone());
        let help = "How long a pass took, with its changes";
        registry.register_with_unit("tfbridge_reconcile_duration", help, Unit::Seconds, monitor.durations.clone());
        registry.register_collector(Box::new(monitor.running.clone()));
        monitor
    }

    pub(super) fn attach(&self, context: &Arc<Context>) {
        self.running.0.get_or_init(|| context.clone());
    }

    /// `None` stands for a panic.
    pub(super) fn count(&self, result: Option<&Result<Requeue, Error>>, took: Duration) {
        let [done, unchanged, retry, error, panic] = OUTCOMES;
        let outcome = match result {
            Some(Ok(Requeue::Never | Requeue::After(_) | Requeue::Check(_))) => done,
            Some(Ok(Requeue::AsPlanned | Requeue::Within(_))) => unchanged,
            Some(Ok(Requeue::BackOff(_))) => retry,
            Some(Err(_)) => error,
            None => panic,
        };
        self.reconciles.get_or_create(&[("outcome", outcome)]).inc();
        self.durations.observe(took.as_secs_f64());
    }

    /// A standby is ready too, or a rolling update could never finish.
    pub async fn is_ready(&self) -> bool {
        let Some(context) = self.running.0.get() else { return false };
        !context.stop.is_cancelled()
            && context.election.as_ref().is_none_or(|election| election.is_informed())
            && context.bridge.is_serving().await
    }
}

impl fmt::Debug for Running {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Running")
    }
}

impl Collector for Running {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let Some(context) = self.0.get() else { return Ok(()) };
        let applies = context.max_applies - context.applies.available_permits();
        for (name, help, value) in [
            ("tfbridge_leader", "Whether this replica leads its shard.", context.leads().into()),
            ("tfbridge_queue_depth", "Tasks that are waiting to run.", context.queue.depth()),
            ("tfbridge_running_applies", "Objects whose changes are being carried out.", applies),
        ] {
            encoder.encode_descriptor(name, help, None, MetricType::Gauge)?.encode_gauge(&(value as i64))?;
        }
        let help = "The records in the state namespace, by the id of the key that encrypts them.";
        let mut records = encoder.encode_descriptor("tfbridge_records", help, None, MetricType::Gauge)?;
        for (key, count) in context.key_census.counts() {
            records.encode_family(&[("key", key)])?.encode_gauge(&count)?;
        }
        let help = "The shard's managed resources, by the reason of Synced.";
        let mut objects = encoder.encode_descriptor("tfbridge_objects", help, None, MetricType::Gauge)?;
        // A standby reports none, so that a sum over all pods counts each object once.
        let census = if context.leads() { context.index.lock().census.clone() } else { Census::default() };
        for ((group, kind, reason), count) in census.reasons() {
            let reason = reason.map_or_else(|| "Unknown".to_owned(), |reason| format!("{reason:?}"));
            objects.encode_family(&[("group", group), ("kind", kind), ("reason", &reason)])?.encode_gauge(&count)?;
        }
        encode_drift(&census, &mut encoder)?;
        encode_changes(context, &mut encoder)
    }
}

fn encode_drift(census: &Census, encoder: &mut DescriptorEncoder) -> fmt::Result {
    let help = "The shard's managed resources whose remote objects have drifted.";
    let mut drifted = encoder.encode_descriptor("tfbridge_drifted_objects", help, None, MetricType::Gauge)?;
    for ((group, kind, state), count) in census.drifted() {
        drifted.encode_family(&[("group", group), ("kind", kind), ("state", state)])?.encode_gauge(&count)?;
    }
    Ok(())
}

/// Every series is there from the start, since a rate needs the zero.
fn encode_changes(context: &Context, encoder: &mut DescriptorEncoder) -> fmt::Result {
    use AuditResult::*;
    let help = "Changes to remote objects. Those with the cause Remote undo drift.";
    let mut changes = encoder.encode_descriptor("tfbridge_changes", help, None, MetricType::Counter)?;
    let counts = context.changes.lock().clone();
    for result in [Created, Updated, Deleted, DeletedOld, Failed, Unknown] {
        for cause in [Cause::Spec, Cause::Input, Cause::Remote, Cause::Provider] {
            let labels = [("result", format!("{result:?}")), ("cause", format!("{cause:?}"))];
            let count = counts.get(&(result, cause)).unwrap_or(&0);
            changes.encode_family(&labels)?.encode_counter::<NoLabelSet, _, u64>(count, None)?;
        }
    }
    Ok(())
}
