//! Finalizers on what resources need in order to be deleted: Providers, provider configs, and what those read.

use std::collections::BTreeMap;

use crate::{
    controller::{context::Context, error::Error, queue::Requeue, retry::WHEN_LISTED},
    engine::Related,
    manifest::ObjectRef,
};

/// An object outside the watched namespaces gets no finalizer, as nothing would remove it after a restart.
fn is_wanted(context: &Context, key: &ObjectRef) -> bool {
    context.shard.watches(key) && context.index.lock().is_in_use(key)
}

/// Puts the finalizer on a resource's credentials before it makes anything with them.
pub async fn take(context: &Context, related: &BTreeMap<ObjectRef, Related>) -> Result<(), Error> {
    for (key, Related { object, .. }) in related {
        if !object.has_finalizer(&context.in_use_finalizer) && is_wanted(context, key) {
            context.cluster.set_finalizer(object, &context.in_use_finalizer, true).await?;
        }
    }
    Ok(())
}

pub async fn reconcile(context: &Context, key: &ObjectRef) -> Result<Requeue, Error> {
    let (has_finalizer, deleting) = {
        let index = context.index.lock();
        (index.has_finalizer(key), index.object(key).is_some_and(|object| object.is_deleting()))
    };
    let abandoned = has_finalizer && deleting && context.cluster.is_kind_leaving(key).await?;
    let wanted = !abandoned && is_wanted(context, key);
    if wanted == has_finalizer {
        return Ok(Requeue::Never);
    }
    let Some(object) = context.cluster.get(key).await? else { return Ok(Requeue::Never) };
    if wanted {
        context.cluster.set_finalizer(&object, &context.in_use_finalizer, true).await?;
        return Ok(Requeue::Never);
    }
    // A resource that appears from here on reads its credentials only after the release, and so sees what is left.
    let _releasing = context.releasing.write().await;
    if !context.index.lock().is_complete() {
        return Ok(WHEN_LISTED);
    }
    if abandoned || !is_wanted(context, key) {
        context.cluster.set_finalizer(&object, &context.in_use_finalizer, false).await?;
    }
    Ok(Requeue::Never)
}
