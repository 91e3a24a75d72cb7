//! Runs the queue's tasks.

use std::{panic::AssertUnwindSafe, sync::Arc};

use futures::FutureExt;
use tokio::time::Instant;
use tokio_util::task::TaskTracker;
use tracing::Instrument;

use super::{
    context::Context,
    error::Error,
    monitor::Monitor,
    put_off,
    queue::{QueuePermit, Requeue, Task, WorkItem},
    reconcile::{config, in_use, instance, module, provider, report, resource, sharing},
    retry::{LONG_BACK_OFF, SHORT_BACK_OFF},
};
use crate::{
    engine::QUICK_CHANGE,
    manifest::{Class, Coordinates},
};

/// About 15 seconds of them. A shorter outage, such as a restart of the sidecar, shows in no status.
const QUIET_FAILURES: u32 = 5;

/// Starts tasks until the controller is told to stop, then waits for those that are running.
pub async fn dispatch(context: &Arc<Context>, monitor: &Arc<Monitor>) {
    let running = TaskTracker::new();
    let start_tasks = async {
        loop {
            let configs = context.index.lock().configs_in_use();
            context.queue.fit_turns(configs, context.workers.max_configs());
            let (item, permit) = context.queue.next(|task| context.index.lock().config_of(task)).await;
            let (context, monitor) = (context.clone(), monitor.clone());
            let (Task::Reconcile(object) | Task::InUse(object)) = &item.task;
            let Coordinates { group, kind, namespace, name } = &**object;
            // At the highest level, so that no log level drops it. In JSON, `name` is the span's own.
            let span = tracing::error_span!("object", group, kind, namespace, object = name);
            let task = async move {
                let requeue = run(&context, &monitor, &item, permit).await;
                context.queue.finish(item, requeue);
            };
            running.spawn(task.instrument(span));
        }
    };
    context.stop.run_until_cancelled(start_tasks).await;
    tracing::info!(running = running.len(), "stopping once the running tasks have finished");
    running.close();
    running.wait().await;
}

/// The futures are boxed because they are large, and would be copied several times on the way to their task.
async fn attempt(context: &Context, item: &WorkItem<Task>, permit: QueuePermit<Task>) -> Result<Requeue, Error> {
    match &item.task {
        Task::InUse(object) => Box::pin(in_use::reconcile(context, object)).await,
        Task::Reconcile(object) => match object.class() {
            Class::Resource => Box::pin(resource::reconcile(context, object, item, permit)).await,
            Class::Instance => Box::pin(instance::reconcile(context, object)).await,
            Class::Module => Box::pin(module::reconcile(context, object, item.due)).await,
            Class::Provider => Box::pin(provider::reconcile(context, object)).await,
            Class::InputGrant => Box::pin(sharing::reconcile(context, object)).await,
            _ => Box::pin(config::reconcile(context, object)).await,
        },
    }
}

/// A task that is dropped here is queued again when this replica starts to lead or the object joins its shard.
fn is_for_here(context: &Context, task: &Task) -> bool {
    match task {
        Task::InUse(_) => context.leads(),
        Task::Reconcile(object) if context.owns(object) || context.workers.has_to_finish(object) => true,
        Task::Reconcile(object) => {
            context.seen.lock().remove(object);
            false
        }
    }
}

async fn run(context: &Context, monitor: &Monitor, item: &WorkItem<Task>, permit: QueuePermit<Task>) -> Requeue {
    if !is_for_here(context, &item.task) {
        return Requeue::Never;
    }
    if put_off::is_early(context, item) {
        return Requeue::Within(QUICK_CHANGE);
    }
    let started = Instant::now();
    let result = AssertUnwindSafe(attempt(context, item, permit)).catch_unwind().await.ok();
    if matches!(item.task, Task::Reconcile(_)) {
        monitor.count(result.as_ref(), started.elapsed());
    }
    let error = match result {
        Some(Ok(requeue)) => return requeue,
        Some(Err(error)) => error,
        None => return Requeue::BackOff(LONG_BACK_OFF),
    };
    tracing::warn!(%error, "will try again");
    let lasting = item.failures >= QUIET_FAILURES || matches!(error, Error::UnreadableRecord { .. });
    if let (Task::Reconcile(object), true) = (&item.task, lasting)
        && context.owns(object)
        && let Err(error) = Box::pin(report::failure(context, object, &error)).await
    {
        tracing::warn!(%error, "cannot write the status");
    }
    Requeue::BackOff(SHORT_BACK_OFF)
}
