//! Gathers the objects that an upgrade can touch, from files and records or from a cluster.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::{Context as _, Result, anyhow, ensure};
use serde_json::json;

use super::{finding::Sort, subjects::Upgrade};
use crate::{
    engine::{Engine, RecordSummary},
    install::modules::Fetcher,
    manifest::{
        Class, Input, ObjectRef, ProviderSpec, Spec,
        stack::{Object, Stack},
    },
    runner::{
        Context, converted_secrets,
        expand::Expander,
        load::{
            self,
            terraform::{self, Pin, Root},
        },
        preview::{Preview, Source},
        surroundings::Surroundings,
    },
    schema::names,
    source::{Lines, Origin, SourceError},
    status::Problem,
    store::RecordStore,
    store::folder::{Folder, Store},
    terraform::Purpose,
    ui::{errors::report_errors, progress::Progress, terminal},
};

/// Where the objects come from.
pub struct Sources {
    /// Its paths may be those of manifests too.
    pub root: Root,
    pub state: Folder,
    pub fetcher: Fetcher,
    pub cluster: Option<Source>,
}

pub struct Scene {
    pub stack: Stack,
    pub store: Store,
    pub cluster: Option<Preview>,
    /// The objects that come from files.
    pub written: BTreeSet<ObjectRef>,
    /// Records without a manifest. The stack has one for each, made from the record.
    pub leftovers: BTreeSet<ObjectRef>,
    pub rereading: Rereading,
    /// The instances in the files, and the Secrets that they write.
    pub around: Surroundings,
}

/// What the new version makes of Terraform files, whose manifests depend on the schemas.
#[derive(Default)]
pub struct Rereading {
    pub objects: Vec<Object>,
    /// Why it cannot read files that the old version can.
    pub errors: Vec<SourceError>,
}

/// Files that only one version can read mean the same to both.
async fn lower(
    sources: &Sources,
    pins: [Pin<'_>; 2],
    engine: &Engine,
) -> Result<(Vec<Object>, Rereading), Vec<SourceError>> {
    let store = Arc::new(Store::new(&sources.state));
    let context = Context::for_reading(engine.clone(), store, Arc::new(Progress::default()), Default::default());
    let with = async |pin| {
        let configuration = sources.root.load(engine, Some(pin)).await?;
        let mut expander = Expander::new(&configuration, context.clone(), Purpose::Convert, None);
        expander.remote_states = &sources.root.remote_states;
        expander.lower().await
    };
    let both = (with(pins[0]).await, with(pins[1]).await);
    context.reads.close().await.iter().for_each(|warning| terminal::warn(warning));
    match both {
        (Ok(old), Ok(new)) => Ok((old.objects, Rereading { objects: new.objects, errors: Vec::new() })),
        (Ok(old), Err(errors)) => Ok((old.objects, Rereading { objects: Vec::new(), errors })),
        (Err(_), new) => Ok((new?.objects, Rereading::default())),
    }
}

pub fn refusal(errors: Vec<SourceError>) -> anyhow::Error {
    report_errors(&errors);
    anyhow!("the files have mistakes, so nothing was rehearsed")
}

impl Scene {
    /// The pins are the old and the new version of one provider.
    pub async fn read(sources: &Sources, pins: [Pin<'_>; 2], engine: &Engine) -> Result<Self> {
        let provider = pins[0].name;
        let Sources { root: Root { paths, variables, .. }, state, cluster, .. } = sources;
        let (store, is_terraform) = (Store::new(state), terraform::is_named(paths));
        ensure!(is_terraform || variables.0.is_empty(), "--var and --var-file: only Terraform files have variables");
        ensure!(!is_terraform || cluster.is_none(), "a cluster takes manifests: run `tfbridge convert` first");
        let (objects, rereading) = match is_terraform {
            true => lower(sources, pins, engine).await.map_err(refusal)?,
            false => (load::load(paths, state, &terminal::warn).map_err(refusal)?, Rereading::default()),
        };
        let (stack, written, leftovers) = (Stack::new(objects).map_err(refusal)?, BTreeSet::new(), BTreeSet::new());
        let mut scene =
            Self { stack, store, cluster: None, written, leftovers, rereading, around: Surroundings::default() };
        match cluster {
            Some(source) => scene.add_cluster(source, provider).await?,
            None => scene.add_state(sources, pins[0], engine).await?,
        }
        scene.set_instances_aside();
        Ok(scene)
    }

    async fn add_state(&mut self, sources: &Sources, old: Pin<'_>, engine: &Engine) -> Result<()> {
        converted_secrets::supply(&mut self.stack, &self.store).map_err(refusal)?;
        self.add_children(sources, old, engine).await?;
        self.written.extend(self.stack.objects.keys().cloned());
        for id in self.unmatched(self.store.list()?, old.name) {
            let record = self.store.read(&id).ok().flatten();
            self.add_leftover(id, record.as_deref());
        }
        Ok(())
    }

    async fn add_cluster(&mut self, source: &Source, provider: &str) -> Result<()> {
        let (cluster, namespace) = (Preview::connect(source).await?, source.namespace.as_deref());
        self.stack = cluster.place(std::mem::take(&mut self.stack)).map_err(refusal)?;
        self.written.extend(self.stack.objects.keys().cloned());
        // Records come first: an object that is made in between must not seem to have lost its manifest.
        let mut recorded = Vec::from_iter(cluster.access.recorded().await?.0.into_keys());
        recorded.retain(|id| namespace.is_none_or(|only| id.namespace == only));
        cluster.add_live(&mut self.stack, namespace).await?;
        self.switch_types_on(&cluster).await?;
        let wanted = ObjectRef::provider(provider);
        ensure!(self.stack.objects.contains_key(&wanted), "{} has no {wanted}", cluster.access.url);
        for id in self.unmatched(recorded, provider) {
            let stored = cluster.access.record(&id).await.ok().flatten();
            self.add_leftover(id, stored.as_ref().map(|stored| &*stored.record));
        }
        self.cluster = Some(cluster);
        Ok(())
    }

    fn unmatched(&self, mut recorded: Vec<ObjectRef>, provider: &str) -> Vec<ObjectRef> {
        recorded.retain(|id| id.provider_name() == Some(provider) && !self.stack.objects.contains_key(id));
        recorded
    }

    /// If the record cannot be read, the run says why.
    fn add_leftover(&mut self, id: ObjectRef, record: Option<&[u8]>) {
        let spec = record.and_then(|record| RecordSummary::of(record).ok()).map(|mut it| it.manifest["spec"].take());
        self.stack.objects.insert(id.clone(), made_up(&id, spec.unwrap_or_default()));
        self.leftovers.insert(id);
    }

    pub fn provider_spec(&self, name: &str) -> Result<ProviderSpec> {
        let id = ObjectRef::provider(name);
        let Some(found) = self.stack.objects.get(&id) else { return Ok(ProviderSpec::default()) };
        let said = |problems: Vec<Problem>| Vec::from_iter(problems.into_iter().map(|it| it.message));
        ProviderSpec::parse(&found.manifest).map_err(|problems| anyhow!(said(problems).join("; "))).context(id)
    }

    /// Returns the resources and provider configs that use the provider, or read one that does, however indirectly.
    /// Other resources leave the stack, except those in the files that these read.
    pub fn narrow(&mut self, upgrade: &Upgrade) -> BTreeSet<ObjectRef> {
        let objects = &self.stack.objects;
        let (mut inputs, mut readers) = (Links::new(), Links::new());
        for (id, object) in objects {
            for need in object.parse().direct_needs() {
                let need = self.stack.writers.get(&need).cloned().unwrap_or(need);
                // The provider's own configs would draw in the kinds that a pattern leaves out.
                if need.class() == Class::Resource || need.provider_name() != Some(&upgrade.name) {
                    readers.entry(need.clone()).or_default().push(id.clone());
                }
                inputs.entry(id.clone()).or_default().push(need);
            }
        }
        let is_user = |object: &&Object| {
            uses(object, &upgrade.name).iter().any(|(sort, name)| match sort {
                Sort::ProviderConfig => true,
                Sort::Resource => upgrade.covers_kind(name),
                Sort::DataSource | Sort::EphemeralResource => upgrade.covers_type(name),
            })
        };
        let touched = reach(objects.values().filter(is_user).map(|object| object.id.clone()).collect(), &readers);
        let read = reach(touched.clone(), &inputs);
        let stays = |id: &ObjectRef| {
            id.class() != Class::Resource || touched.contains(id) || read.contains(id) && self.written.contains(id)
        };
        self.stack.objects.retain(|id, _| stays(id));
        self.stack.writers.retain(|_, writer| stays(writer));
        touched
    }
}

type Links = BTreeMap<ObjectRef, Vec<ObjectRef>>;

fn reach(mut found: BTreeSet<ObjectRef>, links: &Links) -> BTreeSet<ObjectRef> {
    let mut pending = Vec::from_iter(found.iter().cloned());
    while let Some(next) = pending.pop() {
        for id in links.get(&next).into_iter().flatten() {
            if found.insert(id.clone()) {
                pending.push(id.clone());
            }
        }
    }
    found
}

/// The schemas of this provider that an object names: its own, and those of its data inputs and ephemeral inputs.
pub fn uses(object: &Object, provider: &str) -> Vec<(Sort, String)> {
    let Object { id, manifest, .. } = object;
    let own = match id.class() {
        Class::Resource => (Sort::Resource, id.kind.clone()),
        Class::ProviderConfig | Class::ClusterProviderConfig => (Sort::ProviderConfig, names::PROVIDER_CONFIG.into()),
        _ => return Vec::new(),
    };
    let spec = Spec::parse(&manifest["spec"], id.class()).0;
    let data = spec.inputs.values().filter_map(|input| {
        let query = input.query().filter(|query| query.config(id, &spec).provider_name() == Some(provider))?;
        let sort = if matches!(input, Input::Ephemeral(_)) { Sort::EphemeralResource } else { Sort::DataSource };
        Some((sort, query.type_name.clone()))
    });
    data.chain((id.provider_name() == Some(provider)).then_some(own)).collect()
}

/// An object that no file holds.
pub fn made_up(id: &ObjectRef, spec: serde_json::Value) -> Object {
    let metadata = json!({"name": id.name, "namespace": id.namespace});
    let manifest = json!({"apiVersion": id.api_version(), "kind": id.kind, "metadata": metadata, "spec": spec});
    let origin = Origin { file: "<rehearsal>".into(), lines: Lines::default() };
    Object { id: id.clone(), manifest: Arc::new(manifest), origin: Arc::new(origin), compiled: None }
}
