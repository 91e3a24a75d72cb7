//! Runs the queue's jobs.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Instant};

use futures::FutureExt;

use tokio_util::task::TaskTracker;
use tracing::Instrument;

use super::{
    context::Context,
    error::Error,
    monitor::Monitor,
    queue::{Again, Job, Place, Turn},
    reconcile::{config, in_use, provider, report, resource},
    retry::{LONG_BACK_OFF, SHORT_BACK_OFF},
};
use crate::manifest::{Class, ObjectRef};

/// About 15 seconds of them. A shorter outage, such as a restart of the sidecar, shows in no status.
const QUIET_FAILURES: u32 = 5;

/// Starts jobs until the controller is told to stop, then waits for those that are running.
pub async fn dispatch(context: &Arc<Context>, monitor: &Arc<Monitor>) {
    let running = TaskTracker::new();
    let start_jobs = async {
        loop {
            let (turn, place) = context.queue.next(|job| context.index.lock().config_of(job)).await;
            let (context, monitor) = (context.clone(), monitor.clone());
            let (Job::Reconcile(object) | Job::Hold(object)) = &turn.job;
            let ObjectRef { group, kind, namespace, name } = object;
            // At the highest level, so that no log level drops it. In JSON, `name` is the span's own.
            let span = tracing::error_span!("object", group, kind, namespace, object = name);
            let job = async move {
                let again = run(&context, &monitor, &turn, place).await;
                context.queue.finish(turn, again);
            };
            running.spawn(job.instrument(span));
        }
    };
    context.stop.run_until_cancelled(start_jobs).await;
    tracing::info!(running = running.len(), "stopping once the running jobs have finished");
    running.close();
    running.wait().await;
}

/// The futures are boxed because they are large, and would be copied several times on the way to their task.
async fn attempt(context: &Context, turn: &Turn<Job>, place: Place<Job>) -> Result<Again, Error> {
    match &turn.job {
        Job::Hold(object) => Box::pin(in_use::reconcile(context, object)).await,
        Job::Reconcile(object) => match object.class() {
            Class::Resource => Box::pin(resource::reconcile(context, object, turn, place)).await,
            Class::Provider => Box::pin(provider::reconcile(context, object)).await,
            _ => Box::pin(config::reconcile(context, object)).await,
        },
    }
}

/// A job that is dropped here is queued again when this replica starts to lead or the object joins its shard.
fn is_for_here(context: &Context, job: &Job) -> bool {
    match job {
        Job::Hold(_) => context.leads(),
        Job::Reconcile(object) if context.owns(object) || context.workers.has_to_finish(object) => true,
        Job::Reconcile(object) => {
            context.seen.lock().remove(object);
            false
        }
    }
}

async fn run(context: &Context, monitor: &Monitor, turn: &Turn<Job>, place: Place<Job>) -> Again {
    if !is_for_here(context, &turn.job) {
        return Again::Never;
    }
    let started = Instant::now();
    let result = AssertUnwindSafe(attempt(context, turn, place)).catch_unwind().await.ok();
    if matches!(turn.job, Job::Reconcile(_)) {
        monitor.count(result.as_ref(), started.elapsed());
    }
    let error = match result {
        Some(Ok(again)) => return again,
        Some(Err(error)) => error,
        None => return Again::BackOff(LONG_BACK_OFF),
    };
    tracing::warn!(%error, "will try again");
    let lasting = turn.failures >= QUIET_FAILURES || matches!(error, Error::UnreadableRecord { .. });
    if let (Job::Reconcile(object), true) = (&turn.job, lasting)
        && context.owns(object)
        && let Err(error) = Box::pin(report::failure(context, object, &error)).await
    {
        tracing::warn!(%error, "cannot write the status");
    }
    Again::BackOff(SHORT_BACK_OFF)
}
