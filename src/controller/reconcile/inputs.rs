//! Gathers what the engine needs to know about a resource or a provider config.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use futures::future::try_join_all;

use super::{in_use, module, sharing};
use crate::{
    cluster::{ApiError, meta},
    controller::{context::Context, error::Error, index::is_kept_whole},
    engine::{Related, Request, Verb},
    manifest::{Class, Manifest, ObjectRef, module::INSTANCE_LABEL},
    store::secrets,
};

/// Where the object, its record, Providers, provider configs and Namespaces come from. Inputs are always read live.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    /// Good enough to find that nothing has to be done.
    Index,
    Live,
}

pub struct Inputs {
    pub verb: Verb,
    /// Without the record.
    pub request: Request,
    pub source: Source,
    /// What the manifest and its provider configs name.
    pub named: BTreeSet<ObjectRef>,
}

impl Inputs {
    /// `extra` is what the engine has asked for beyond the manifest.
    pub async fn gather(
        context: &Context,
        manifest: Arc<Manifest>,
        extra: &[ObjectRef],
        source: Source,
    ) -> Result<Self, Error> {
        // Waits out the removal of an in-use finalizer, so as not to see one that is about to go.
        drop(context.releasing.read().await);
        let mut related: BTreeMap<ObjectRef, Related> = BTreeMap::new();
        let mut looked_up = BTreeSet::new();
        let named = loop {
            let named = manifest.needs(|config| related.get(config).map(|found| found.object.clone()));
            let new = BTreeSet::from_iter(named.iter().chain(extra).filter(|need| !looked_up.contains(*need)));
            looked_up.extend(new.iter().copied().cloned());
            if new.is_empty() {
                break named;
            }
            let found = try_join_all(new.iter().map(|need| look_up(context, need, source))).await?;
            related.extend(new.into_iter().zip(found).filter_map(|(need, found)| Some((need.clone(), found?))));
        };
        in_use::take(context, &related).await?;
        if manifest.metadata.labels.contains_key(INSTANCE_LABEL) {
            module::switch_types_on(context, &named, &mut related);
        }

        let (key, deleting) = (&manifest.id, manifest.is_deleting());
        let sources = context.index.lock().evicting_upstream(key);
        let evicting = try_join_all(sources.iter().map(|source| look_up(context, source, Source::Live))).await?;
        let readers = if deleting { context.index.lock().dependencies.blocking_readers(key) } else { Vec::new() };
        let readers = sharing::confirmed(context, key, readers).await?;
        // A successor would wait for the replacement, which waits for this deletion. But no approval in another
        // namespace may turn a rename into a deletion.
        let may_hand_over = deleting && sources.iter().all(|source| source.namespace != key.namespace);
        let index = context.index.lock();
        let may_be_read = !deleting && (!index.is_complete() || index.has_readers(key));
        let request = Request {
            manifest: manifest.clone(),
            related,
            cycle: index.dependencies.cycle(key),
            readers,
            successors: if may_hand_over { index.families.successors(key) } else { Vec::new() },
            evicting: evicting.into_iter().flatten().collect(),
            keep_deposed: may_be_read,
            wants_forecast: may_be_read,
            only_listed_types: true,
            checks_result: true,
            digest_key: context.digest_key.clone(),
            ..Request::default()
        };
        Ok(Self { verb: if deleting { Verb::Delete } else { Verb::Apply }, request, source, named })
    }

    /// Equal for two requests that would get the same answer from an unchanged cloud.
    pub fn fingerprint(&self) -> u64 {
        let Request { manifest, related, cycle, readers, successors, evicting, .. } = &self.request;
        let related = BTreeMap::from_iter(
            related.iter().map(|(key, found)| (key, (meta::content_fingerprint(&found.object), &found.record))),
        );
        let evicting = Vec::from_iter(evicting.iter().map(|source| (source.object.raw_status(), &source.record)));
        meta::fingerprint((meta::request_fingerprint(manifest), related, cycle, readers, successors, evicting))
    }
}

async fn look_up(context: &Context, key: &ObjectRef, source: Source) -> Result<Option<Related>, Error> {
    if source == Source::Index && is_kept_whole(key) {
        let object = context.index.lock().object(key);
        // Nothing waits for the list of Namespaces, so one that is absent may well exist.
        if object.is_some() || key.class() != Class::Namespace {
            return Ok(object.map(|object| Related { object, ..Related::default() }));
        }
    }
    Ok(context.look_ups.share(key, read(context, key)).await?)
}

async fn read(context: &Context, key: &ObjectRef) -> Result<Option<Related>, ApiError> {
    let Some(object) = context.cluster.get(key).await? else { return Ok(None) };
    // The status comes first, so that the record is never older than it.
    let record = match key.has_record() {
        true => match context.records.read(key).await {
            // Its own status says so, and without a record its readers wait.
            Err(secrets::Error::Unreadable(_)) => None,
            Err(secrets::Error::Api(error)) => return Err(error),
            Ok(stored) => stored.map(|stored| stored.record),
        },
        false => None,
    };
    Ok(Some(Related { object, record, ..Related::default() }))
}
