//! Puts off a task that could only say that it waits for objects whose statuses are about to wake it.

use super::{
    context::Context,
    index::copies::Seen,
    queue::{Task, WorkItem},
};
use crate::manifest::{Class, ObjectRef};

/// Past its time, it is put off only while one of those objects stands in a line that moves.
pub fn is_early(context: &Context, item: &WorkItem<Task>) -> bool {
    let Task::Reconcile(key) = &item.task else { return false };
    let awaited = context.index.lock().awaited_statuses(key);
    let is_soon = |other: ObjectRef| !item.due || context.queue.is_advancing(&Task::Reconcile(other));
    awaited.into_iter().any(is_soon)
        && !context.workers.has_to_finish(key)
        && (key.class() != Class::Instance || has_taken_in_all(context, key))
}

/// Whether its last step knew of every edit, annotation and revision. Those must not wait for the children.
pub fn has_taken_in_all(context: &Context, instance: &ObjectRef) -> bool {
    let asked = context.index.lock().instance_fingerprint(instance);
    context.seen.lock().get(instance).is_some_and(|seen| seen.inputs == asked)
}

/// `asked` is the index's `instance_fingerprint` from before the step that has just succeeded.
pub fn note_step(context: &Context, instance: &ObjectRef, asked: u64) {
    context.seen.lock().insert(instance.clone(), Seen { inputs: asked, record: None, secret: None, copy: None });
}
