//! From the files of a module to manifests, in two stages, between which the caller loads the providers.

use std::{collections::BTreeMap, path::PathBuf};

use super::{
    Environment, all,
    config::{
        module::Module,
        providers::{self, Provider, Typed, Wanted},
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
    manifest::{ObjectRef, limits, stack::Object},
    source::{Location, SourceError},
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
    pub location: Location,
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

/// A module that has been read, with the values of its variables. It lacks only its providers' schemas.
pub struct Configuration<'a> {
    environment: &'a Environment<'a>,
    module: Module,
    values: Entries,
    warnings: Vec<String>,
}

impl<'a> Configuration<'a> {
    /// Also returns the providers that [`Self::lower`] needs.
    pub fn read(
        paths: &[PathBuf],
        variables: &Variables,
        environment: &'a Environment<'a>,
    ) -> Result<(Self, Vec<Wanted>), Vec<SourceError>> {
        stacker::grow(STACK_BYTES, || {
            let (module, mut warnings) = (Module::read(environment.files, paths)?, Vec::new());
            let values = variables::resolve(&module, variables, environment, &mut warnings)?;
            let wanted = providers::wanted(environment.files, &module)?;
            Ok((Self { environment, module, values, warnings }, wanted))
        })
    }

    /// The manifests that mean what the files mean. `supplied` must have an answer for every wanted provider.
    pub fn lower(self, supplied: Vec<Result<Provider, SourceError>>) -> Result<Lowered, Vec<SourceError>> {
        stacker::grow(STACK_BYTES, move || {
            let Self { environment, module, values, warnings } = self;
            let providers = all(supplied.into_iter().map(|found| found.map(|it| (it.name.clone(), it))))?;
            let schemas = schemas(&module, &providers)?;
            Ok(Lowered { warnings, ..lower_module(&module, environment, values, &providers, &schemas)? })
        })
    }
}

fn schemas(
    module: &Module,
    providers: &BTreeMap<String, Provider>,
) -> Result<BTreeMap<String, Typed>, Vec<SourceError>> {
    all(module.resources.iter().map(|(key, it)| Ok((key.clone(), providers[&it.provider.name].schema_of(it)?))))
}

fn lower_module(
    module: &Module,
    environment: &Environment,
    values: Entries,
    providers: &BTreeMap<String, Provider>,
    schemas: &BTreeMap<String, Typed>,
) -> Result<Lowered, Vec<SourceError>> {
    let mut drafter = Drafter { module, evaluator: Evaluator::new(module, environment, schemas, values) };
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
            return Err(draft.location.error(format!("output {name}: {}", problem.message)));
        }
        Ok(Output { is_sensitive, object, secret })
    }))?;
    let mut objects: Vec<_> = providers.iter().map(|(name, provider)| writer.provider(name, provider)).collect();
    objects.extend(written.into_iter().flat_map(|it| it.secret.into_iter().chain([it.object])));
    let mut protected = Vec::new();
    for (key, resource) in &module.resources {
        let lifecycle = lifecycle::read(resource, schemas[key].block()).map_err(|error| vec![error])?;
        if lifecycle.prevents_destroy {
            let block = writer.named(resource, &schemas[key], &resource.name);
            protected.extend(block.zip(lifecycle.location).map(|(block, location)| Protected { location, block }));
        }
    }
    let state_file =
        Some(module.folder.join("terraform.tfstate")).filter(|file| environment.files.stat(file).is_some());
    Ok(Lowered { objects, outputs, protected, state_file, warnings: Vec::new() })
}
