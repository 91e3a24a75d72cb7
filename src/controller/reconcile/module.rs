//! Stores a Module's revisions, installs the CRDs that it needs, and counts its instances.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json, value::to_raw_value};

use super::{
    provider::{RECHECK, install_all},
    report,
};
use crate::{
    cluster::meta,
    controller::{
        context::Context,
        error::Error,
        index::{copies::Seen, modules::served_kind},
        queue::Requeue,
        retry::{LONG_BACK_OFF, WHEN_LISTED},
    },
    crd::MODULE_LABEL,
    engine::{Related, Stop},
    manifest::{Class, Manifest, ObjectRef, interface::Types, module::kind_of},
    module::revision::{self, record_name},
    schema::names::{self, KindName},
    sidecar::Offered,
    status::{ConditionType, Problem, ProblemReason, Readiness, Reason, Status},
    store::envelope::Labels,
    terraform::BUILT_IN,
};

/// These stay although no instance uses them, so that one can go back.
const SPARE_REVISIONS: usize = 5;
/// Many instances change together, and one write can count them all.
const COUNTING_PAUSE: Duration = Duration::from_millis(500);

/// The fields that only a Module's status has.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Served {
    #[serde(skip_serializing_if = "String::is_empty")]
    kind: String,
    #[serde(skip_serializing_if = "Json::is_null")]
    packages: Json,
    /// The newest comes first.
    revisions: Vec<Kept>,
    instances: usize,
    waiting: usize,
    /// Of all that are kept.
    types: BTreeMap<String, Types>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Kept {
    id: String,
    instances: usize,
}

impl Served {
    fn of(module: &Manifest) -> Self {
        Self::deserialize(module.raw_status()).unwrap_or_default()
    }

    fn take_in(&mut self, Offered { id, kind, types, packages, .. }: Offered) {
        self.revisions.retain(|kept| kept.id != id);
        self.revisions.insert(0, Kept { id, instances: 0 });
        (self.kind, self.packages) = (kind, Some(packages).filter(|it| *it != json!([])).unwrap_or_default());
        types.into_iter().for_each(|(provider, types)| self.types.entry(provider).or_default().add(types));
    }
}

/// The Provider as a child sees it, which need not exist if it is the built-in one.
fn provider_for_children(name: &str, found: Option<&Manifest>, types: &Types) -> Option<Json> {
    let id = ObjectRef::provider(name);
    let built_in = || json!({"apiVersion": id.api_version(), "kind": id.kind, "metadata": {"name": name}, "spec": {"source": BUILT_IN}});
    let provider = found
        .map(|found| Json::clone(found.json()))
        .or_else(|| BUILT_IN.ends_with(&format!("/{name}")).then(built_in))?;
    // The instance reads the data sources, so no child needs one.
    Some(Types { data_sources: BTreeSet::new(), ..types.clone() }.switched_on(provider))
}

/// Lets a child use the types that Modules use, although their Providers do not list them.
pub fn switch_types_on(context: &Context, named: &BTreeSet<ObjectRef>, related: &mut BTreeMap<ObjectRef, Related>) {
    let modules = Vec::from_iter(context.index.lock().all_of(names::MODULE).cloned());
    for id in named.iter().filter(|id| id.class() == Class::Provider) {
        let mut types = Types::default();
        for module in &modules {
            types.add(Types::deserialize(&module.raw_status()["types"][&id.name]).unwrap_or_default());
        }
        let provider = provider_for_children(&id.name, related.get(id).map(|found| &*found.object), &types);
        related.extend(provider.map(|provider| (id.clone(), Related::of(provider))));
    }
}

pub async fn reconcile(context: &Context, key: &ObjectRef, is_due: bool) -> Result<Requeue, Error> {
    // Until then, no revision seems to be in use.
    if !context.index.lock().is_complete() {
        return Ok(WHEN_LISTED);
    }
    let (basis, seen) = (basis(context, key), context.seen.lock().remove(key));
    let is_loaded = !is_due && seen.is_some_and(|seen| seen.inputs == basis);
    if is_loaded {
        tokio::time::sleep(COUNTING_PAUSE).await;
    }
    let Some(module) = context.cluster.get(key).await? else {
        return remove_revisions(context, &key.name, &[]).await.map(|()| Requeue::Never);
    };
    let (mut served, now) = (Served::of(&module), context.clock.now_text());
    let mut status = Status::clone(module.status());
    let mut requeue = Requeue::AsPlanned;
    if !is_loaded || !module.is_observed() {
        let Some(offered) = context.stop.run_until_cancelled(offer(context, &module)).await else {
            return Ok(Requeue::Never);
        };
        let stop = match offered? {
            Ok(offered) => {
                status.revision = Some(offered.id.clone());
                served.take_in(offered);
                Stop::new(Reason::UpToDate, "")
            }
            Err(stop) => stop,
        };
        let may_pass = matches!(stop.reason, Reason::ReadFailed | Reason::ProviderUnavailable | Reason::ApplyFailed);
        requeue = if may_pass { Requeue::BackOff(LONG_BACK_OFF) } else { Requeue::After(RECHECK) };
        (status.observed_generation, status.problems) = (module.metadata.generation, stop.problems);
        status.set_ready(if status.revision.is_some() { Readiness::Available } else { Readiness::NotCreated }, &now);
        status.set_synced(stop.reason, &stop.message, &now);
    }
    let has_dropped = count(context, key, &mut served);
    if module.is_deleting() && served.instances > 0 {
        let message = format!("The deletion waits until its instances are deleted. It has {}.", served.instances);
        let since = module
            .status()
            .condition(ConditionType::Synced)
            .filter(|it| !it.is_true())
            .map(|it| &it.last_transition_time);
        status.set_synced(Reason::WaitingForReaders, &message, since.unwrap_or(&now));
    }
    let details = json!(served);
    let details = details.as_object().into_iter().flatten().map(|(field, value)| (field.as_str(), value.clone()));
    report::status_with(context, &module, status, details.collect()).await?;
    if has_dropped || !is_loaded {
        remove_revisions(context, &key.name, &served.revisions).await?;
    }
    context.seen.lock().insert(key.clone(), Seen { inputs: basis, record: None, secret: None, copy: None });
    Ok(requeue)
}

/// Changes when loading it may give another result.
fn basis(context: &Context, key: &ObjectRef) -> u64 {
    let index = context.index.lock();
    let providers = Vec::from_iter(index.all_of(names::PROVIDER).map(|it| meta::content_fingerprint(it)));
    let kinds = Vec::from_iter(index.all_of(names::MODULE).filter(|it| it.id != *key).map(|it| served_kind(it)));
    let is_unused = index.instances_of(key).next().is_none();
    let own = index
        .object(key)
        .map(|it| (meta::request_fingerprint(&it), is_unused && served_kind(&it) != Some(&kind_of(&it))));
    meta::fingerprint((own, providers, kinds))
}

/// Returns whether a revision is no longer kept.
fn count(context: &Context, key: &ObjectRef, served: &mut Served) -> bool {
    let (index, before) = (context.index.lock(), served.revisions.len());
    for kept in &mut served.revisions {
        kept.instances = index.dependencies.applied_by(&record_name(&key.name, &kept.id)).count();
    }
    let mut position = 0..;
    served.revisions.retain(|kept| position.next() < Some(SPARE_REVISIONS) || kept.instances > 0);
    served.instances = index.instances_of(key).count();
    served.waiting = index.instances_of(key).filter(|instance| index.awaits_approval(instance)).count();
    served.revisions.len() < before
}

/// Removes those that are neither kept nor in use.
async fn remove_revisions(context: &Context, module: &str, kept: &[Kept]) -> Result<(), Error> {
    // Another shard may just have stored a revision that this one's status does not list yet.
    if context.shard.is_one_of_several() && !kept.is_empty() && kept.len() < SPARE_REVISIONS {
        return Ok(());
    }
    for owner in context.records.owners_of_kind(revision::KIND).await? {
        let is_spare = |(own, id): (&str, &str)| own == module && kept.iter().all(|kept| kept.id != id);
        if revision::named_by(&owner).is_some_and(is_spare)
            && context.index.lock().dependencies.applied_by(&owner).next().is_none()
        {
            context.records.remove(&owner, context.records.read(&owner).await?.as_ref()).await?;
        }
    }
    Ok(())
}

/// The newest revision, stored and with its CRDs served, or why there is none.
async fn offer(context: &Context, module: &Manifest) -> Result<Result<Offered, Stop>, Error> {
    if let Some(complaint) = why_not_this_kind(context, module).await? {
        return Ok(Err(Stop::problem(Reason::Conflict, Problem::at(ProblemReason::Conflict, "spec.kind", complaint))));
    }
    let name = |id: &str| record_name(&module.id.name, id);
    let previous = context.records.read(&name(module.status().revision.as_deref().unwrap_or_default())).await;
    let providers = Vec::from_iter(context.index.lock().all_of(names::PROVIDER).cloned());
    let offered = match context.bridge.module(module, &providers, previous?.map(|stored| stored.record)).await? {
        Ok(offered) => offered,
        failure => return Ok(failure),
    };
    let stored = context.records.read(&name(&offered.id)).await?;
    if stored.as_ref().is_none_or(|stored| stored.record != offered.revision) {
        context.records.write(&name(&offered.id), stored.as_ref(), &offered.revision, Labels::default()).await?;
    }
    let problems = install(context, &offered, &providers).await?;
    Ok(if problems.is_empty() { Ok(offered) } else { Err(Stop::failed(Reason::ApplyFailed, problems)) })
}

async fn why_not_this_kind(context: &Context, module: &Manifest) -> Result<Option<String>, Error> {
    let kind = kind_of(module);
    if served_kind(module).is_some_and(|served| served != kind)
        && context.index.lock().instances_of(&module.id).next().is_some()
    {
        return Ok(Some("it cannot change while the Module has instances".to_owned()));
    }
    let plural = KindName::own(&kind).plural;
    let crd = if names::is_label(&plural) {
        context.cluster.crd_metadata(&format!("{plural}.{}", names::MODULES_GROUP)).await?
    } else {
        None
    };
    let index = context.index.lock();
    let is_rival = |other: &&Arc<Manifest>| {
        let has_crd = crd.as_ref().is_some_and(|crd| crd.metadata.labels.get(MODULE_LABEL) == Some(&other.id.name));
        let own = served_kind(other).map_or_else(|| has_crd.then(|| kind_of(other)), |kind| Some(kind.to_owned()));
        other.id != module.id && own.is_some_and(|own| KindName::own(&own).plural == plural)
    };
    let rival = index
        .all_of(names::MODULE)
        .find(is_rival)
        .filter(|other| served_kind(module) != Some(&kind) || other.id < module.id);
    Ok(rival.map(|other| format!("{} has this kind", other.id)))
}

/// The kinds of the children come first, so that no instance is ahead of them.
async fn install(context: &Context, offered: &Offered, providers: &[Arc<Manifest>]) -> Result<Vec<Problem>, Error> {
    let mut problems = Vec::new();
    for (name, types) in &offered.types {
        let found = providers.iter().find(|provider| provider.id.name == *name);
        let Some(mut provider) = provider_for_children(name, found.map(|found| &**found), types) else { continue };
        provider["spec"]["resources"] = json!(types.resources);
        let mut crds = context.bridge.crds(&provider).await?;
        crds.problems.retain(Problem::is_error);
        problems.extend(crds.problems);
        install_all(context, crds.crds, "spec", &mut problems).await?;
    }
    if problems.is_empty() {
        install_all(context, Vec::from_iter(to_raw_value(&offered.crd).ok()), "spec.kind", &mut problems).await?;
    }
    Ok(problems)
}
