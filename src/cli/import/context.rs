//! What an import works with: the kind, the files, the state folder and perhaps a cluster.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::{Context as _, bail, ensure};
use serde_json::{Value as Json, json};

use super::Options;
use crate::{
    cli::{Common, Format, local::manifests},
    engine::{Engine, RecordSummary, Related, Request},
    manifest::{Class, ConfigRef, Manifest, ObjectRef, ProviderSpec, stack::Stack},
    plugin::Schemas,
    runner::{
        load,
        preview::{Preview, Source},
    },
    schema::{ResourceSchema, names},
    source::SourceError,
    store::{RecordStore, folder::Store},
    ui::terminal,
};

pub struct Context<'a> {
    pub options: &'a Options,
    pub engine: &'a Engine,
    pub store: Store,
    pub cluster: Option<Preview>,
    /// With a cluster, also its Providers and the objects of the namespace.
    pub stack: Stack,
    /// What the new resources have in common, under the name of their kind.
    pub id: ObjectRef,
    pub schema: Arc<ResourceSchema>,
    pub schemas: Arc<Schemas>,
    pub json: bool,
}

impl<'a> Context<'a> {
    pub async fn read(
        options: &'a Options,
        common: &Common,
        engine: &'a Engine,
        source: Option<Source>,
    ) -> anyhow::Result<Result<Self, Vec<SourceError>>> {
        for given in options.name.iter().chain(&options.namespace) {
            ensure!(given.split('.').all(names::is_label), "{given:?} is not a valid name: use a-z, 0-9 and '-'");
        }
        let (mut namespace, mut cluster) = (options.namespace.clone().unwrap_or_default(), None);
        let read = match &source {
            None => manifests::read_files(&options.paths, &common.state, engine).await,
            Some(source) => {
                let cluster = cluster.insert(Preview::connect(source).await?);
                namespace = options.namespace.clone().unwrap_or_else(|| cluster.access.default_namespace.clone());
                let objects = load::load(&options.paths, &common.state, &terminal::warn);
                match objects.and_then(Stack::new).and_then(|stack| cluster.place(stack)) {
                    Ok(mut stack) => {
                        cluster.add_live(&mut stack, Some(&namespace)).await?;
                        load::settle_unquoted(&mut stack, engine).await.map(|()| stack)
                    }
                    Err(errors) => Err(errors),
                }
            }
        };
        let stack = match read {
            Ok(stack) => stack,
            Err(errors) => return Ok(Err(errors)),
        };
        let (id, schema, schemas) = identify(&options.kind, &namespace, &stack, engine).await?;
        let (store, json) = (Store::new(&common.state), common.output == Format::Json);
        let mut context = Self { options, engine, store, cluster, stack, id, schema, schemas, json };
        context.complete().await?;
        Ok(Ok(context))
    }

    /// Reads from the cluster what the provider config needs, and the resources whose object is not known yet.
    async fn complete(&mut self) -> anyhow::Result<()> {
        let needs = Manifest::from(self.manifest(&self.id)).direct_needs();
        let Some(cluster) = &mut self.cluster else { return Ok(()) };
        let (aside, open): (BTreeMap<_, _>, _) =
            std::mem::take(&mut self.stack.objects).into_iter().partition(|(id, object)| {
                id.has_record() && (id.group != self.id.group || object.manifest["status"]["atProvider"].is_object())
            });
        (self.stack.objects, self.stack.writers) = (open, BTreeMap::new());
        cluster.complete_with(&mut self.stack, &|_| needs.iter().cloned().collect()).await?;
        self.stack.objects.extend(aside);
        Ok(())
    }

    /// One that says nothing of its object yet.
    pub fn manifest(&self, id: &ObjectRef) -> Json {
        let mut spec = json!({"forProvider": {}});
        let config = self.config();
        if config.class() == Class::ClusterProviderConfig {
            spec["providerConfigRef"] = json!({"kind": config.kind, "name": config.name});
        } else if config.name != ConfigRef::default().name {
            spec["providerConfigRef"] = json!({"name": config.name});
        }
        let mut metadata = json!({"name": id.name});
        if self.options.namespace.is_some() || self.cluster.is_some() {
            metadata["namespace"] = id.namespace.as_str().into();
        }
        json!({"apiVersion": id.api_version(), "kind": id.kind, "metadata": metadata, "spec": spec})
    }

    /// The provider config of the new resources.
    pub fn config(&self) -> ObjectRef {
        let [own, shared] = [names::PROVIDER_CONFIG, names::CLUSTER_PROVIDER_CONFIG]
            .map(|kind| ObjectRef::new(&self.id.group, kind, &self.id.namespace, &self.options.provider_config));
        if self.stack.objects.contains_key(&shared) && !self.stack.objects.contains_key(&own) { shared } else { own }
    }

    pub fn request(&self, manifest: Manifest) -> Request {
        let object = |id: &ObjectRef| self.stack.needed(id).map(Arc::new);
        let related = |id: &ObjectRef| match &self.cluster {
            Some(cluster) if id.has_record() => cluster.related(id),
            _ => {
                let record = self.store.read(id).ok().flatten();
                let status = record.as_ref().and_then(|record| Some(Arc::new(RecordSummary::of(record).ok()?.status)));
                Some(Related { object: object(id)?, record, status, planned: None })
            }
        };
        let related = manifest.needs(object).into_iter().filter_map(|id| Some((id.clone(), related(&id)?))).collect();
        Request { manifest: Arc::new(manifest), related, ..Request::default() }
    }
}

async fn identify(
    given: &str,
    namespace: &str,
    stack: &Stack,
    engine: &Engine,
) -> anyhow::Result<(ObjectRef, Arc<ResourceSchema>, Arc<Schemas>)> {
    let named = BTreeSet::from_iter(stack.objects.keys().filter_map(|id| match id.class() {
        Class::Provider => Some(id.name.as_str()),
        _ => id.provider_name(),
    }));
    let (provider, kind) = match (given.split_once('.'), given.split_once('_'), named.first()) {
        (Some((kind, group)), ..) if kind.starts_with(char::is_uppercase) => {
            (names::provider_of(group).unwrap_or(group), kind)
        }
        (Some(pair), ..) => pair,
        (_, Some((provider, _)), _) => (provider, given),
        (.., Some(only)) if named.len() == 1 => (*only, given),
        _ => bail!("say whose kind {given:?} is, as in aws.S3Bucket"),
    };
    ensure!(names::is_label(provider), "{provider:?} cannot be the name of a provider");
    let spec = stack.objects.get(&ObjectRef::provider(provider)).map(|found| ProviderSpec::parse(&found.manifest));
    let spec = spec.transpose().ok().with_context(|| format!("Provider/{provider} is not valid"))?.unwrap_or_default();
    let (binary, schemas) = engine.provider(provider, &spec).await.map_err(|it| anyhow::Error::msg(it.message))?;
    let found = schemas.kinds().iter().find(|known| known.kind.eq_ignore_ascii_case(kind) || known.type_name == kind);
    let found = found.with_context(|| {
        let nearest = names::nearest(kind, schemas.kinds().iter().map(|known| known.kind.as_str()));
        let hint = nearest.map(|near| format!("; did you mean {near}?")).unwrap_or_default();
        format!("provider {binary} has no kind {kind}{hint}")
    })?;
    let id = ObjectRef::new(&names::group(provider), &found.kind, namespace, &found.kind.to_lowercase());
    let schema = schemas.resource(&found.type_name)?.context("the provider has no schema for it")?;
    Ok((id, schema, schemas))
}
