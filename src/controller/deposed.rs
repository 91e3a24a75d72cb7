//! When the old object of a create-first replacement may go.

use super::{
    Context, Error,
    inputs::{Inputs, Source},
    summary::is_deleting,
};
use crate::{
    engine::Verb,
    manifest::{Class, Mode, ObjectRef, Spec},
    status::Reason,
};

/// The first reader that may still use the old object.
pub async fn unmoved_reader(context: &Context, key: &ObjectRef) -> Result<Option<ObjectRef>, Error> {
    let readers = context.index.lock().blocking_readers(key);
    for reader in readers.into_iter().filter(|reader| reader.class() == Class::Resource) {
        if !has_moved(context, &reader).await? {
            return Ok(Some(reader));
        }
    }
    Ok(None)
}

/// Only a plan tells: a reader's status does not say which values it was about, and another shard may write it.
async fn has_moved(context: &Context, reader: &ObjectRef) -> Result<bool, Error> {
    let Some(object) = context.cluster.get(reader).await? else { return Ok(true) };
    let stored = match context.records.read(reader).await {
        Ok(Some(stored)) => stored,
        Ok(None) => return Ok(true),
        Err(Error::UnreadableRecord { .. }) => return Ok(false),
        Err(error) => return Err(error),
    };
    if Spec::parse(&object, Class::Resource).0.lifecycle.mode == Mode::Observe {
        return Ok(true);
    }
    if stored.unfinished || is_deleting(&object) {
        return Ok(false);
    }
    let extra = context.index.lock().extra_needs(reader);
    let mut request = Inputs::gather(context, reader, object.into(), &extra, Source::Live).await?.request;
    (request.record, request.keep_deposed) = (Some(stored.record), false);
    Ok(context.bridge.run(Verb::Plan, &request).await?.status.reason().is_some_and(Reason::is_synced))
}
