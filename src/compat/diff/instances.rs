//! Instances in a rehearsal. Their children are rehearsed as resources, and their readers see the recorded outputs.

use std::sync::Arc;

use anyhow::Result;
use serde::Deserialize;
use serde_json::json;

use super::scene::{Scene, Sources, made_up, refusal};
use crate::{
    engine::{self, Engine, Related},
    manifest::{Class, ObjectRef, ProviderSpec, interface::Types},
    runner::{
        Context,
        instance::{assembly::Assembly, catalogue::Catalogue},
        load::{self, terraform::Pin},
        preview::Preview,
    },
    schema::names,
    store::RecordStore,
    terraform::BUILT_IN,
    ui::{progress::Progress, terminal},
};

impl Scene {
    /// Adds the children that the instances in the files have under the old version.
    pub(super) async fn add_children(&mut self, sources: &Sources, old: Pin<'_>, engine: &Engine) -> Result<()> {
        if self.stack.objects.keys().all(|id| id.class() != Class::Instance) {
            return Ok(());
        }
        let (mut stack, id, mut spec) =
            (self.stack.clone(), ObjectRef::provider(old.name), self.provider_spec(old.name)?);
        spec = ProviderSpec {
            source: old.source.map(str::to_owned).or(spec.source),
            version: Some(old.version.to_owned()),
            ..spec
        };
        stack.objects.insert(id.clone(), made_up(&id, json!(spec)));
        load::settle_unquoted(&mut stack, engine).await.map_err(refusal)?;
        let (catalogue, errors) = Catalogue::read(&mut stack, engine, Some(&sources.fetcher)).await;
        if !errors.is_empty() {
            return Err(refusal(errors));
        }
        let (store, progress) = (Arc::new(self.store.clone()), Arc::new(Progress::default()));
        let context = Context::for_reading(engine.clone(), store, progress, Default::default());
        let expanded = Assembly::new(context.clone(), stack, &catalogue).into_stack().await;
        context.reads.close().await.iter().for_each(|warning| terminal::warn(warning));
        for (id, object) in expanded?.objects {
            self.stack.objects.entry(id).or_insert(object);
        }
        Ok(())
    }

    /// A cluster's children may use the types of its Modules, although no Provider lists those.
    pub(super) async fn switch_types_on(&mut self, cluster: &Preview) -> Result<()> {
        for module in cluster.access.objects_of(&[names::GROUP], |kind| kind.kind == names::MODULE).await? {
            for (name, types) in module["status"]["types"].as_object().into_iter().flatten() {
                let id = ObjectRef::provider(name);
                if BUILT_IN.ends_with(&format!("/{name}")) {
                    self.stack.objects.entry(id.clone()).or_insert_with(|| made_up(&id, json!({"source": BUILT_IN})));
                }
                if let Some(provider) = self.stack.objects.get_mut(&id) {
                    let types = Types::deserialize(types).unwrap_or_default();
                    provider.manifest = Arc::new(types.switched_on(provider.manifest.as_ref().clone()));
                }
            }
        }
        Ok(())
    }

    /// No provider plans an instance. A cluster has its own for the readers.
    pub(super) fn set_instances_aside(&mut self) {
        let is_aside = |id: &ObjectRef| matches!(id.class(), Class::Instance | Class::Module);
        self.stack.writers.retain(|_, writer| !is_aside(writer));
        for (id, object) in Vec::from_iter(self.stack.objects.extract_if(.., |id, _| is_aside(id))) {
            if id.class() != Class::Instance || self.cluster.is_some() {
                continue;
            }
            let Some(record) = self.store.read(&id).ok().flatten() else { continue };
            let (manifest, planned) = (object.parse(), engine::recorded_view(&record).map(Arc::new));
            if let Some(secret) = engine::written_secret(&manifest, &record, &Default::default()) {
                let own = ObjectRef::new("", "Secret", &id.namespace, &secret.name);
                let related = Related { planned: Some(secret.values), ..Related::of(made_up(&own, json!({})).parse()) };
                self.around.objects.insert(own, related);
            }
            self.around.objects.insert(id, Related { planned, record: Some(record), ..Related::of(manifest) });
        }
    }
}
