//! From the files of a module to manifests.

use std::{collections::BTreeMap, path::PathBuf};

use super::{
    all,
    config::{
        module::Module,
        providers::{self, Pin, Provider, Typed},
        variables::{self, Variables},
    },
    emit::manifests::{Writer, Written},
    eval::{
        draft::{Drafter, Instances},
        lifecycle,
        partial::Evaluator,
    },
};
use crate::{
    engine::Engine,
    manifest::{ObjectRef, limits, stack::Object},
    source::SourceError,
    statefile::address::may_be_instance,
    value::Entries,
};

/// The parser and the evaluator recurse. Their limits on nesting keep them within this.
const STACK_BYTES: usize = 256 << 20;

#[derive(Default)]
pub struct Lowered {
    /// Providers, ProviderConfigs, resources and Secrets.
    pub objects: Vec<Object>,
    pub outputs: Vec<Output>,
    pub warnings: Vec<String>,
    pub protected: Vec<Protected>,
    /// Terraform's own state, if it lies beside the files.
    pub state_file: Option<PathBuf>,
}

/// A block with `prevent_destroy`, which also covers the instances that it no longer has.
pub struct Protected {
    pub place: String,
    /// Has the name of the block as it is written.
    block: ObjectRef,
}

impl Protected {
    /// A record keeps no address, so this goes by the name, and errs towards protecting.
    pub fn covers(&self, id: &ObjectRef) -> bool {
        (&id.group, &id.kind) == (&self.block.group, &self.block.kind) && may_be_instance(&id.name, &self.block.name)
    }
}

pub struct Output {
    pub is_sensitive: bool,
    /// Has the output's name, and its value as the field `value`.
    pub object: Object,
    pub secret: Option<Object>,
}

/// The manifests that mean what the Terraform files at these paths mean.
pub async fn lower(paths: &[PathBuf], variables: &Variables, engine: &Engine) -> Result<Lowered, Vec<SourceError>> {
    lower_pinned(paths, variables, engine, None).await
}

/// The same, but the pinned provider has that binary whatever the files ask for.
pub async fn lower_pinned(
    paths: &[PathBuf],
    variables: &Variables,
    engine: &Engine,
    pin: Option<Pin<'_>>,
) -> Result<Lowered, Vec<SourceError>> {
    let mut warnings = Vec::new();
    let (module, values, wanted) = stacker::grow(STACK_BYTES, || {
        let module = Module::read(paths)?;
        let (values, wanted) = (variables::resolve(&module, variables, &mut warnings)?, providers::wanted(&module)?);
        Ok::<_, Vec<SourceError>>((module, values, wanted))
    })?;
    let providers = all(futures::future::join_all(wanted.into_iter().map(|it| it.load(engine, pin))).await)?;
    let lowered = stacker::grow(STACK_BYTES, move || {
        let schemas = schemas(&module, &providers)?;
        lower_module(&module, values, &providers, &schemas)
    })?;
    Ok(Lowered { warnings, ..lowered })
}

fn schemas(
    module: &Module,
    providers: &BTreeMap<String, Provider>,
) -> Result<BTreeMap<String, Typed>, Vec<SourceError>> {
    all(module.resources.iter().map(|(key, it)| Ok((key.clone(), providers[&it.provider.name].schema_of(it)?))))
}

fn lower_module(
    module: &Module,
    values: Entries,
    providers: &BTreeMap<String, Provider>,
    schemas: &BTreeMap<String, Typed>,
) -> Result<Lowered, Vec<SourceError>> {
    let mut drafter = Drafter { module, evaluator: Evaluator::new(module, schemas, values) };
    all::<_, ()>(module.variables.values().map(|block| drafter.check_variable(block)))?;
    let locals =
        module.locals.iter().map(|(name, item)| drafter.evaluator.local(name).map(drop).map_err(|it| it.at(item)));
    all::<_, ()>(locals)?;
    let blocks: Vec<_> = all(module.resources.iter().map(|(key, it)| drafter.instances(key, it, &schemas[key])))?;
    let mut instances: Instances = blocks.into_iter().flatten().collect();
    all::<_, ()>(module.imports.iter().map(|block| drafter.import(block, &mut instances)))?;
    lifecycle::spread_create_first(&mut instances);

    let writer = Writer { providers, instances: &instances };
    let mut written: Vec<Written> = all(module.providers.iter().map(|(provider, block)| {
        Ok(writer.config(provider, &drafter.provider(block, &providers[&provider.name].settings.block)?))
    }))?;
    written.extend(instances.values().filter_map(|instance| writer.resource(instance)));
    let outputs = all(module.outputs.iter().map(|(name, block)| {
        let (draft, is_sensitive) = drafter.output(block)?;
        let Written { object, secret } = writer.output(name, &draft);
        if let Some(problem) = limits::excess(&object.manifest["spec"]) {
            return Err(draft.place.error(format!("output {name}: {}", problem.message)));
        }
        Ok(Output { is_sensitive, object, secret })
    }))?;
    let mut objects: Vec<_> = providers.iter().map(|(name, provider)| writer.provider(name, provider)).collect();
    objects.extend(written.into_iter().flat_map(|it| it.secret.into_iter().chain([it.object])));
    let mut protected = Vec::new();
    for (key, resource) in &module.resources {
        let lifecycle = lifecycle::read(resource, schemas[key].block()).map_err(|error| vec![error])?;
        let block = writer.named(resource, &schemas[key], &resource.name).filter(|_| lifecycle.prevents_destroy);
        protected
            .extend(block.zip(lifecycle.place).map(|(block, place)| Protected { place: place.to_string(), block }));
    }
    let state_file = Some(module.folder.join("terraform.tfstate")).filter(|file| file.exists());
    Ok(Lowered { objects, outputs, protected, state_file, warnings: Vec::new() })
}
