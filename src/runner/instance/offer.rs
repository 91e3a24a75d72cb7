//! From a Module to a revision, and from a revision to what can be expanded.

use std::{collections::BTreeMap, path::Path, sync::Arc};

use bytes::Bytes;
use serde_json::{Value as Json, json};

use crate::{
    engine::{Engine, Stop},
    install::{
        Constraint,
        modules::{Fetcher, read_folder},
    },
    manifest::{ConfigRef, Manifest, ObjectRef, ProviderSpec, interface::Interface, module::ModuleSpec},
    module::revision::{self, Loading, Revision},
    source::{
        SourceError,
        module::{ModuleSource, RemoteSource},
    },
    status::{Problem, ProblemReason, Reason},
    system::blocking,
    terraform::{BUILT_IN, Configuration, Provider, Wanted},
};

const SOURCE: &str = "spec.source";

/// A revision, loaded with the schemas of its providers.
pub struct Offer {
    pub id: String,
    pub revision: Arc<Revision>,
    pub configuration: Arc<Configuration>,
    pub interface: Interface,
    /// What the module asks of each Provider.
    wanted: Vec<Wanted>,
}

/// Where the packages of a new revision come from.
#[derive(Clone, Copy, Default)]
pub struct Origins<'a> {
    /// Its pins stand for as long as their sources and constraints do.
    pub previous: Option<&'a Revision>,
    pub fetcher: Option<&'a Fetcher>,
    /// Where a local path starts. A cluster has no such place.
    pub folder: Option<&'a Path>,
}

/// Gives the Provider of that name, if there is one.
pub type Providers<'a> = &'a (dyn Fn(&ObjectRef) -> Option<Arc<Manifest>> + Sync);

impl Offer {
    /// Whether an instance may be pinned to it anew. A pin may keep an instance where it is, but it may not lead to a
    /// revision that allows what the Module no longer does.
    pub fn check_pin(&self, module: &Manifest) -> Result<(), Stop> {
        let is_served = module.status().revision.as_ref() == Some(&self.id);
        if is_served || ModuleSpec::parse(module).is_ok_and(|spec| self.revision.has_terms_of(&spec)) {
            return Ok(());
        }
        let complaint = format!("{} has changed its variables, expose or providers since this revision", module.id);
        Err(Stop::invalid_spec(ProblemReason::NotAllowed, "spec.revision", complaint))
    }
}

fn in_files(errors: &[SourceError]) -> Stop {
    let problem = |error: &SourceError| Problem::error(ProblemReason::InvalidValue, "", error.to_string());
    Stop::failed(Reason::InvalidSpec, errors.iter().map(problem).collect())
}

async fn load(revision: &Arc<Revision>) -> Result<Loading, Stop> {
    let revision = revision.clone();
    let loaded = blocking(move || revision.load()).await;
    loaded.map_err(|_| Stop::new(Reason::InvalidSpec, "Reading the files was cut short."))?.map_err(|it| in_files(&it))
}

impl Origins<'_> {
    /// `what` leads a message about it.
    async fn add(
        &self,
        to: &mut Revision,
        source: &RemoteSource,
        constraint: Option<&str>,
        what: &str,
    ) -> Result<(), Stop> {
        let known = [Some(&*to), self.previous].into_iter().flatten().find_map(|it| it.find(source, constraint));
        let fetched = match (known, self.fetcher) {
            _ if to.find(source, constraint).is_some() => return Ok(()),
            (Some((pin, package)), _) => Ok((pin.clone(), package.clone())),
            (None, Some(fetcher)) => fetcher.fetch(source, constraint).await,
            (None, None) => Err(anyhow::anyhow!("nothing is fetched here")),
        };
        let failed = |error| Problem::error(ProblemReason::NotFound, SOURCE, format!("{what}: {error:#}"));
        let (pin, package) = fetched.map_err(|error| Stop::problem(Reason::ReadFailed, failed(error)))?;
        to.add(pin, package);
        Ok(())
    }

    async fn add_root(&self, to: &mut Revision, source: &str, constraint: Option<&str>) -> Result<(), Stop> {
        let invalid = |field, complaint: String| Stop::invalid_spec(ProblemReason::InvalidValue, field, complaint);
        match (ModuleSource::parse(source).map_err(|complaint| invalid(SOURCE, complaint))?, self.folder) {
            (ModuleSource::Remote(remote), _) if remote.is_registry() || constraint.is_none() => {
                self.add(to, &remote, constraint, SOURCE).await
            }
            _ if constraint.is_some() => Err(invalid("spec.version", "only a module from a registry has one".into())),
            (ModuleSource::Local(path), Some(folder)) => {
                let files = read_folder(&folder.join(path)).map_err(|error| invalid(SOURCE, format!("{error:#}")))?;
                to.add_own(files);
                Ok(())
            }
            _ => Err(invalid(SOURCE, "a cluster has no local paths: give the files in spec.files".into())),
        }
    }
}

/// The revision that a Module's spec comes to, encoded.
pub async fn revise(module: &Manifest, origins: Origins<'_>) -> Result<Bytes, Stop> {
    let spec = ModuleSpec::parse(module).map_err(|problems| Stop::failed(Reason::InvalidSpec, problems))?;
    let mut revision = Revision::new(&module.id.name, &spec);
    if let Some(source) = &spec.source {
        origins.add_root(&mut revision, source, spec.version.as_deref()).await?;
    }
    loop {
        let encoded = revision.encode().map_err(|why| Stop::invalid_spec(ProblemReason::TooLarge, SOURCE, why))?;
        let Loading::Lacks(wanted) = load(&Arc::new(revision.clone())).await? else { return Ok(encoded) };
        for wanted in wanted {
            let what = format!("{}: module.{}", wanted.location, wanted.call);
            origins.add(&mut revision, &wanted.source, wanted.version.as_deref(), &what).await?;
        }
    }
}

/// What stands in for a Provider that need not exist: the built-in one, and any on a person's own machine.
fn implied(wanted: &Wanted, engine: &Engine) -> Option<Json> {
    let (id, ProviderSpec { source, version, .. }) = (ObjectRef::provider(&wanted.label), &wanted.spec);
    let spec = json!({"source": source, "version": version});
    let object = json!({"apiVersion": id.api_version(), "kind": id.kind, "metadata": {"name": id.name}, "spec": spec});
    (engine.policy().has_implicit_objects || source.as_deref() == Some(BUILT_IN)).then_some(object)
}

/// The operator's Provider chooses the binary, which must be one that the module takes.
async fn supply(wanted: &Wanted, engine: &Engine, providers: Providers<'_>) -> Result<Provider, Stop> {
    wanted.check_label().map_err(|error| in_files(&[error]))?;
    let (id, source) = (ObjectRef::provider(&wanted.label), wanted.spec.source.as_deref().unwrap_or_default());
    let unavailable = |complaint: String| {
        Stop::problem(
            Reason::ProviderUnavailable,
            Problem::error(ProblemReason::NotFound, "", format!("{id}{complaint}")),
        )
    };
    let found = providers(&id).or_else(|| Some(Arc::new(implied(wanted, engine)?.into())));
    let found = found.ok_or_else(|| unavailable(format!(" does not exist, and the module needs it for {source}")))?;
    let spec = found.provider_spec().map_err(|_| unavailable(" has a spec that is not valid".into()))?;
    let (binary, schemas) =
        engine.provider(&wanted.label, &spec).await.map_err(|it| unavailable(format!(": {}", it.message)))?;
    let constraint = wanted.spec.version.as_deref().unwrap_or_default();
    let allowed = wanted.spec.version.as_deref().map(str::parse::<Constraint>).transpose();
    let allowed = allowed.map_err(|error| in_files(&[wanted.location.error(error)]))?;
    let is_allowed = allowed.zip(binary.version.parse().ok()).is_none_or(|(allowed, version)| allowed.allows(&version));
    // A fork keeps the name of the provider, and is the operator's to choose.
    if !is_allowed || !source.rsplit('/').next().is_some_and(|name| name.eq_ignore_ascii_case(&binary.name)) {
        return Err(unavailable(
            format!(" is {binary}, and the module needs {source} {constraint}").trim_end().to_owned(),
        ));
    }
    wanted.clone().supply(binary.version.clone(), schemas).map_err(|error| in_files(&[error]))
}

impl Offer {
    pub async fn open(encoded: &[u8], engine: &Engine, providers: Providers<'_>) -> Result<Self, Stop> {
        let unreadable =
            |why| Stop::problem(Reason::InvalidRecord, Problem::error(ProblemReason::InvalidRecord, "", why));
        let revision = Revision::decode(encoded).map_err(unreadable)?;
        Self::of(revision::id_of(encoded), Arc::new(revision), engine, providers).await
    }

    async fn of(id: String, revision: Arc<Revision>, engine: &Engine, providers: Providers<'_>) -> Result<Self, Stop> {
        let Loading::Whole(loader) = load(&revision).await? else {
            return Err(Stop::new(Reason::InvalidRecord, "The revision lacks a package."));
        };
        let (requirements, wanted) = loader.requirements().map_err(|errors| in_files(&errors))?;
        let mut supplied = Vec::new();
        for wanted in &wanted {
            supplied.push(Ok(supply(wanted, engine, providers).await?));
        }
        let configuration = loader.finish(requirements, supplied).map_err(|errors| in_files(&errors))?;
        let mut interface = configuration.interface();
        let mut problems = interface.restrict(&revision.variables, revision.expose.as_deref());
        problems.extend(interface.unknown_configs(revision.providers.keys()));
        if !problems.is_empty() {
            return Err(Stop::failed(Reason::InvalidSpec, problems));
        }
        Ok(Self { id, revision, configuration: Arc::new(configuration), interface, wanted })
    }

    /// The same, or one with other schemas if a Provider now has another binary.
    pub async fn renewed(self: Arc<Self>, engine: &Engine, providers: Providers<'_>) -> Result<Arc<Self>, Stop> {
        for wanted in &self.wanted {
            if self.configuration.provider_version(&wanted.label)
                != Some(&supply(wanted, engine, providers).await?.version)
            {
                return Self::of(self.id.clone(), self.revision.clone(), engine, providers).await.map(Arc::new);
            }
        }
        Ok(self)
    }

    /// Its Providers, as if they listed the types that it uses.
    pub fn providers(&self, engine: &Engine, providers: Providers<'_>) -> Vec<(ObjectRef, Json)> {
        let switched_on = |wanted: &Wanted| {
            let id = ObjectRef::provider(&wanted.label);
            let object = providers(&id).map(|found| Json::clone(found.json())).or_else(|| implied(wanted, engine))?;
            Some((id, self.interface.types.get(&wanted.label).cloned().unwrap_or_default().switched_on(object)))
        };
        self.wanted.iter().filter_map(switched_on).collect()
    }

    /// The provider config for each of the module's, and what is wrong with the instance's choice.
    pub fn configs(&self, instance: &Manifest) -> (BTreeMap<String, ConfigRef>, Vec<Problem>) {
        let (fixed, chosen) = (&self.revision.providers, &instance.spec.providers);
        // Fixing a provider fixes its aliases too, or one of those would be a way around it.
        let fixed_for = |key: &str| fixed.get(key).or_else(|| fixed.get(key.split_once('.')?.0));
        let mut problems = self.interface.unknown_configs(chosen.keys());
        problems.extend(chosen.keys().filter(|key| fixed_for(key).is_some()).map(|key| {
            let field = crate::value::Path::default().child(key).under("spec.providers");
            Problem::at(ProblemReason::NotAllowed, field, "the Module fixes this provider config")
        }));
        let configs = self.interface.configs.iter().map(|(key, used)| {
            let default = || ConfigRef { name: used.default_name.clone(), ..ConfigRef::default() };
            (key.clone(), fixed_for(key).or(chosen.get(key)).cloned().unwrap_or_else(default))
        });
        (configs.collect(), problems)
    }

    /// The provider configs and Providers that an instance's children and data sources name.
    pub fn needs(&self, instance: &Manifest) -> Vec<ObjectRef> {
        let resolve = |(key, config): (String, ConfigRef)| {
            let config = config.resolve(&self.interface.configs[&key].provider, &instance.id.namespace);
            crate::manifest::config_needs(config, &instance.id)
        };
        self.configs(instance).0.into_iter().flat_map(resolve).collect()
    }
}
