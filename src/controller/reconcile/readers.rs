//! What only the plans of an object's readers can tell: what its replacement does to them, and whether they have moved.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream};

use super::{
    inputs::{Inputs, Source},
    instance,
};
use crate::{
    controller::{context::Context, error::Error},
    engine::{Outcome, RecordSummary, Verb},
    graph::{AffectedReader, Cascade, Effect, Forecast, Reader, ReaderState},
    manifest::{Class, Manifest, ObjectRef},
    status::Reason,
    store::secrets::{self, StoredRecord},
};

const CONCURRENT_PLANS: usize = 8;

type Forecasts = BTreeMap<ObjectRef, Forecast>;

pub async fn affected_readers(
    context: &Context,
    key: &ObjectRef,
    forecast: Forecast,
) -> Result<Vec<AffectedReader>, Error> {
    let mut cascade = Cascade::new(&context.index.lock().dependencies, key, forecast);
    while let Some(wave) = cascade.next_wave() {
        let found = stream::iter(wave).map(|(reader, forecasts)| foresee(context, reader, forecasts));
        let found: Vec<_> = found.buffered(CONCURRENT_PLANS).try_collect().await?;
        found.into_iter().flatten().for_each(|(object, reader, forecast)| cascade.note(object, &reader, forecast));
    }
    Ok(cascade.affected_readers())
}

async fn foresee(
    context: &Context,
    key: ObjectRef,
    forecasts: Forecasts,
) -> Result<Option<(ObjectRef, Reader, Option<Forecast>)>, Error> {
    let Some((reader, stored)) = look_up(context, &key).await? else { return Ok(None) };
    let forecast = match stored {
        Some(stored) if reader.is_plannable(&forecasts) => {
            plan(context, &key, &reader, stored, forecasts).await?.forecast
        }
        _ => None,
    };
    Ok(Some((key, reader, forecast)))
}

/// A reader, direct or not, that may still use the old object.
pub async fn unmoved_reader(
    context: &Context,
    source: &Manifest,
    old_names: &[String],
) -> Result<Option<ObjectRef>, Error> {
    let key = &source.id;
    let mut readers = {
        let dependencies = &context.index.lock().dependencies;
        BTreeSet::from_iter([dependencies.blocking_readers(key), dependencies.standing_downstream(key)].concat())
    };
    readers.retain(ObjectRef::has_record);
    // Starting from the first each time would plan those that have moved again for each one that follows.
    let last_awaited = source.status().waiting_for.first().map(ObjectRef::from);
    let from_there = last_awaited.map(|reader| readers.split_off(&reader)).unwrap_or_default();
    for reader in from_there.into_iter().chain(readers) {
        if !has_moved(context, &reader, source, old_names).await? {
            return Ok(Some(reader));
        }
    }
    Ok(None)
}

/// Only a plan tells: a reader's status does not say which values it was about, and another shard may write it.
async fn has_moved(
    context: &Context,
    reader: &ObjectRef,
    source: &Manifest,
    old_names: &[String],
) -> Result<bool, Error> {
    let Some((found, stored)) = look_up(context, reader).await? else { return Ok(true) };
    let (has_record, is_observer) = (found.has_record, found.is_observer());
    let mut state = ReaderState { has_record, is_observer, is_in_sync: false, has_deposed: false };
    if let Some(stored) = stored.filter(|stored| !stored.unfinished && !found.is_leaving && !is_observer) {
        let outcome = plan(context, reader, &found, stored.clone(), Forecasts::new()).await?;
        if reader.class() == Class::Instance {
            // An instance is not in sync before its own child is, so of that one only the outputs count.
            let is_parent = source.metadata.writer.as_ref() == Some(reader);
            let has_published = outcome.forecast.is_some_and(|forecast| forecast.effect == Effect::Unchanged);
            return Ok(has_published && (is_parent || outcome.status.reason().is_some_and(Reason::is_synced)));
        }
        state.is_in_sync = outcome.status.reason().is_some_and(Reason::is_synced);
        state.has_deposed = outcome.has_deposed;
        if state.has_moved() && !old_names.is_empty() {
            let question = Forecasts::from([(source.id.clone(), Forecast::of_old_object(old_names))]);
            let answer = plan(context, reader, &found, stored, question).await?.forecast;
            state.is_in_sync = answer.is_some_and(|forecast| forecast.effect == Effect::Unchanged);
        }
    }
    Ok(state.has_moved())
}

/// With its record, if that can be read.
async fn look_up(context: &Context, key: &ObjectRef) -> Result<Option<(Reader, Option<StoredRecord>)>, Error> {
    let Some(object) = context.cluster.get(key).await? else { return Ok(None) };
    let (has_record, stored) = match context.records.read(key).await {
        Err(secrets::Error::Unreadable(_)) => (true, None),
        stored => stored.map(|stored| (stored.is_some(), stored))?,
    };
    // Its heir answers for the object.
    if stored.as_ref().is_some_and(|it| RecordSummary::of(&it.record).is_ok_and(|it| it.has_moved)) {
        return Ok(None);
    }
    // An object whose record is lost still exists.
    let has_record = has_record || object.status().implies_record();
    Ok(Some((Reader { is_leaving: object.is_deleting(), manifest: object, has_record }, stored)))
}

async fn plan(
    context: &Context,
    key: &ObjectRef,
    reader: &Reader,
    stored: StoredRecord,
    forecasts: Forecasts,
) -> Result<Outcome, Error> {
    if key.class() == Class::Instance {
        return instance::forecast(context, &reader.manifest, stored, forecasts).await;
    }
    let extra = context.index.lock().extra_needs(key);
    let mut request = Inputs::gather(context, reader.manifest.clone(), &extra, Source::Live).await?.request;
    (request.record, request.forecasts) = (Some(stored.record), forecasts);
    Ok(context.bridge.run(Verb::Plan, &request).await?)
}
