//! Puts off a task that could only say that it waits for objects whose statuses are about to wake it.

use super::{
    context::Context,
    index::copies::Seen,
    queue::{Task, WorkItem},
};
use crate::manifest::{Class, ObjectRef};

/// Past its time, it is put off only while one of those objects stands in a line that moves. An instance's news
/// do not wait for its children.
pub fn is_early(context: &Context, item: &WorkItem<Task>) -> bool {
    let Task::Reconcile(key) = &item.task else { return false };
    let awaited = context.index.lock().awaited_statuses(key);
    let is_soon = |other: ObjectRef| !item.due || context.queue.is_advancing(&Task::Reconcile(other));
    let has_news = || !has_taken_in_all(context, key) || context.index.lock().input_changes(key) > 0;
    awaited.into_iter().any(is_soon)
        && !context.workers.has_to_finish(key)
        && !(key.class() == Class::Instance && has_news())
}

/// Whether its last step knew of every edit, annotation and revision.
pub fn has_taken_in_all(context: &Context, instance: &ObjectRef) -> bool {
    let asked = context.index.lock().instance_fingerprint(instance);
    context.seen.lock().get(instance).is_some_and(|seen| seen.inputs == asked)
}

/// What the index knew of an instance when a step began.
#[derive(Clone, Copy)]
pub struct Basis {
    asked: u64,
    input_changes: u64,
}

pub fn basis(context: &Context, instance: &ObjectRef) -> Basis {
    let index = context.index.lock();
    Basis { asked: index.instance_fingerprint(instance), input_changes: index.input_changes(instance) }
}

/// For a step that has succeeded.
pub fn note_step(context: &Context, instance: &ObjectRef, Basis { asked, input_changes }: Basis) {
    context.index.lock().take_in_inputs(instance, input_changes);
    context.seen.lock().insert(instance.clone(), Seen { inputs: asked, record: None, secret: None, copy: None });
}
