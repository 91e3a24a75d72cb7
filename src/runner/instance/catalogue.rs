//! The Modules of a local run or a preview, loaded.

use std::{collections::BTreeMap, path::Path, sync::Arc};

use super::offer::{self, Offer, Origins};
use crate::{
    engine::{Engine, InstanceRecord, Stop},
    install::modules::Fetcher,
    manifest::{
        Class, Manifest, ObjectRef, Rollout,
        module::{kind_of, rollout_of},
        stack::{Object, Stack},
    },
    module::revision::Revision,
    runner::preview::Preview,
    schema::names,
    source::SourceError,
    status::{Problem, ProblemReason, Reason},
    store::RecordStore,
};

#[derive(Default)]
pub struct Catalogue {
    /// By kind.
    current: BTreeMap<String, (Arc<Offer>, Rollout)>,
    /// The older revisions that a cluster's instances pin, by kind and id.
    pinned: BTreeMap<(String, String), Arc<Offer>>,
    /// By id, why an instance cannot go to one of those.
    outdated: BTreeMap<String, Stop>,
}

fn of_class(stack: &Stack, class: Class) -> Vec<Object> {
    stack.objects.values().filter(|object| object.id.class() == class).cloned().collect()
}

fn located(module: &Object, stop: Stop) -> Vec<SourceError> {
    let error = |it: &Problem| module.origin.location(&it.field).error(format!("{}: {}", module.id, it.message));
    stop.into_problems().iter().map(error).collect()
}

/// Also puts its Providers into the stack.
async fn open(encoded: &[u8], module: &Object, stack: &mut Stack, engine: &Engine) -> Result<Arc<Offer>, Stop> {
    let provider = |id: &ObjectRef| stack.objects.get(id).map(|object| Arc::new(object.parse()));
    let offer = Offer::open(encoded, engine, &provider).await?;
    for (id, provider) in offer.providers(engine, &provider) {
        let origin = stack.objects.get(&id).unwrap_or(module).origin.clone();
        stack.objects.insert(id.clone(), Object { id, manifest: Arc::new(provider), origin, compiled: None });
    }
    Ok(Arc::new(offer))
}

/// The cluster would keep serving the Module as it is, so a plan of its instances would mislead.
async fn why_not_this_kind(
    module: &Object,
    written: &[Object],
    live: &[Object],
    cluster: &Preview,
) -> anyhow::Result<Option<String>> {
    let kind = kind_of(&module.parse());
    for other in live {
        let Some(served) = other.manifest["status"]["kind"].as_str() else { continue };
        if other.id == module.id && served != kind {
            let instances = cluster.access.objects_of(&[names::MODULES_GROUP], |it| it.kind == served).await?;
            if !instances.is_empty() {
                return Ok(Some(format!("it cannot change while the cluster has instances of {served}")));
            }
        } else if served == kind && written.iter().all(|it| it.id != other.id) {
            return Ok(Some(format!("the cluster's {} has this kind", other.id)));
        }
    }
    Ok(None)
}

impl Catalogue {
    /// With every error. The Modules that have none are loaded all the same.
    pub async fn read(stack: &mut Stack, engine: &Engine, fetcher: Option<&Fetcher>) -> (Self, Vec<SourceError>) {
        let (mut catalogue, mut errors) = (Self::default(), Vec::new());
        for module in of_class(stack, Class::Module) {
            let folder = Path::new(module.origin.file.name()).parent();
            errors
                .extend(catalogue.add(&module, Origins { fetcher, folder, previous: None }, stack, engine).await.err());
        }
        (catalogue, errors.concat())
    }

    /// Adds to the stack every instance of its Modules, and takes the Modules that it lacks from the cluster.
    pub async fn read_for_preview(
        stack: &mut Stack,
        engine: &Engine,
        fetcher: &Fetcher,
        cluster: &mut Preview,
    ) -> anyhow::Result<(Self, Vec<SourceError>)> {
        let (mut catalogue, mut errors, written) = (Self::default(), Vec::new(), of_class(stack, Class::Module));
        if written.is_empty() && of_class(stack, Class::Instance).is_empty() {
            return cluster.complete(stack).await.map(|()| (catalogue, Vec::new()));
        }
        let live =
            cluster.add_for_modules(stack, &Vec::from_iter(written.iter().map(|it| kind_of(&it.parse())))).await?;
        let instances = Vec::from_iter(of_class(stack, Class::Instance).iter().map(Object::parse));
        let served = |module: &Object| module.manifest["status"]["revision"].as_str().unwrap_or_default().to_owned();
        for module in &written {
            if let Some(complaint) = why_not_this_kind(module, &written, &live, cluster).await? {
                errors.push(vec![module.origin.error("spec.kind", complaint)]);
            }
            let id = live.iter().find(|live| live.id == module.id).map(served).unwrap_or_default();
            let previous = cluster.revision(&module.id.name, &id).await?.and_then(|it| Revision::decode(&it).ok());
            let origins = Origins { fetcher: Some(fetcher), folder: None, previous: previous.as_ref() };
            errors.extend(catalogue.add(module, origins, stack, engine).await.err());
        }
        for instance in &instances {
            let kind = &instance.id.kind;
            let Some(module) = live.iter().find(|live| live.manifest["status"]["kind"] == **kind) else { continue };
            let edited = written.iter().find(|it| it.id == module.id);
            let Some(id) = instance.spec.revision.clone().or_else(|| edited.is_none().then(|| served(module))) else {
                continue;
            };
            if catalogue.offer(instance).is_err()
                && let Some(encoded) = cluster.revision(&module.id.name, &id).await?
            {
                match open(&encoded, module, stack, engine).await {
                    Ok(offer) if instance.spec.revision.is_some() => {
                        if let Err(refusal) = offer.check_pin(&edited.unwrap_or(module).parse()) {
                            catalogue.outdated.insert(id.clone(), refusal);
                        }
                        catalogue.pinned.insert((kind.clone(), id), offer);
                    }
                    Ok(offer) => drop(catalogue.current.insert(kind.clone(), (offer, rollout_of(&module.parse())))),
                    Err(stop) => errors.push(located(module, stop)),
                }
            }
        }
        let needs = |cluster: &Preview| {
            let of = |instance: &Manifest| {
                let record = cluster.read(&instance.id).ok().flatten();
                let children = InstanceRecord::open(&instance.id, record.as_deref()).map(|it| it.inventory.children);
                let configs = catalogue.offer(instance).map(|(offer, _)| offer.needs(instance)).unwrap_or_default();
                children.unwrap_or_default().into_iter().map(|child| child.object).chain(configs)
            };
            instances.iter().flat_map(of).collect()
        };
        cluster.complete_with(stack, &needs).await?;
        Ok((catalogue, errors.concat()))
    }

    async fn add(
        &mut self,
        module: &Object,
        origins: Origins<'_>,
        stack: &mut Stack,
        engine: &Engine,
    ) -> Result<(), Vec<SourceError>> {
        let manifest = module.parse();
        let encoded = offer::revise(&manifest, origins).await.map_err(|stop| located(module, stop))?;
        let offer = open(&encoded, module, stack, engine).await.map_err(|stop| located(module, stop))?;
        match self.current.insert(offer.revision.kind.clone(), (offer, rollout_of(&manifest))) {
            Some((other, _)) => Err(vec![
                module.origin.error("spec.kind", format!("Module/{} has this kind too", other.revision.module)),
            ]),
            None => Ok(()),
        }
    }

    /// As in the cluster, an instance may stay on a revision with outdated terms, but not go to one.
    pub(super) fn check_pin(&self, offer: &Offer, present: &str) -> Result<(), Stop> {
        self.outdated.get(&offer.id).filter(|_| offer.id != present).cloned().map_or(Ok(()), Err)
    }

    pub fn offers(&self) -> impl Iterator<Item = &Arc<Offer>> {
        self.current.values().map(|(offer, _)| offer)
    }

    pub fn offer(&self, instance: &Manifest) -> Result<(Arc<Offer>, Rollout), Stop> {
        let (kind, current) = (&instance.id.kind, self.current.get(&instance.id.kind));
        let Some(id) = &instance.spec.revision else {
            let problem = Problem::at(ProblemReason::UnknownKind, "kind", "no Module has this kind");
            let nearest = names::nearest(kind, self.current.keys().map(String::as_str));
            return current.cloned().ok_or_else(|| Stop::problem(Reason::InvalidSpec, problem.did_you_mean(nearest)));
        };
        let pinned = current
            .map(|(offer, _)| offer)
            .filter(|offer| offer.id == *id)
            .or(self.pinned.get(&(kind.clone(), id.clone())));
        let hint =
            current.map(|(offer, _)| format!("; the Module in the files is revision {}", offer.id)).unwrap_or_default();
        let unknown = || {
            Stop::invalid_spec(ProblemReason::NotFound, "spec.revision", format!("no such revision is at hand{hint}"))
        };
        pinned.map(|offer| (offer.clone(), Rollout::Automatic)).ok_or_else(unknown)
    }
}
