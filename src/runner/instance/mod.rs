//! Modules and their instances.
//!
//! `offer` makes a revision of a Module and loads it, `expansion` finds the children that an instance wants, and
//! `outputs` evaluates what it gives. `served` is one step of an instance in a cluster, which the sidecar offers.
//! `local` and `assembly` make an instance and its children units of a local run.

pub mod assembly;
pub mod catalogue;
mod expansion;
mod forecast;
pub mod local;
pub mod offer;
mod outputs;
pub mod served;
pub mod service;
mod stages;
pub mod take_over;
mod unclaimed;

use crate::{
    engine::{InstanceRecord, Stop, public_outputs},
    manifest::{Manifest, annotation_warnings},
    status::{PlanSummary, Readiness, Reason, Status, Tally},
};

/// A status has to fit in an object, however many children fail.
const MAX_PROBLEMS: usize = 100;

/// What an instance's status says, besides what its record has.
struct Report {
    stop: Stop,
    plan: Option<PlanSummary>,
    tally: Tally,
    are_children_ready: bool,
}

impl Report {
    fn into_status(self, instance: &Manifest, record: &InstanceRecord, now: &str) -> Status {
        let Stop { reason, message, mut problems, awaited, .. } = self.stop;
        problems.extend(annotation_warnings(instance.json()));
        problems.sort_by(|a, b| (a.severity, &a.field, &a.message).cmp(&(b.severity, &b.field, &b.message)));
        problems.dedup();
        problems.truncate(MAX_PROBLEMS);
        let mut status = Status {
            observed_generation: instance.metadata.generation,
            conditions: instance.status().conditions.clone(),
            record_serial: (record.serial() > 0).then(|| record.serial()),
            last_handled_reconcile_at: instance.reconcile_request(),
            revision: Some(record.inventory.revision.clone()).filter(|id| !id.is_empty()),
            outputs: record.outputs.as_ref().map(public_outputs),
            resources: Some(self.tally),
            plan: self.plan,
            problems,
            ..Status::default()
        };
        let readiness = match (&record.outputs, self.are_children_ready) {
            _ if reason == Reason::Deleted => Readiness::NotCreated,
            _ if record.has_moved() => Readiness::Moved,
            (Some(_), true) => Readiness::Available,
            (None, _) if record.inventory.children.is_empty() => Readiness::NotCreated,
            _ if instance.is_deleting() => Readiness::Missing,
            _ => Readiness::Creating,
        };
        status.set_ready(readiness, now);
        status.set_synced(reason, &message, now);
        status.wait_for(&awaited);
        status
    }
}
