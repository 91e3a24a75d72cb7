//! `import`: prints the smallest manifest that matches and names a remote object. It only plans, and keeps no record.

use super::{
    draft::{self, Draft, Entry},
    naming, search,
};
use crate::{
    cli::local::manifests,
    engine::{self, Engine, Outcome, RecordChange, RecordSummary, Related, Request, Verb},
    manifest::{Class, ConfigRef, Manifest, ObjectRef, ProviderSpec, stack::Stack},
    runner::Unit,
    schema::{ResourceSchema, names},
    status::{Action, Status},
    store::RecordStore,
    store::folder::{Folder, Store},
    ui::{
        progress::Progress,
        render,
        terminal::{self, harmless},
    },
    value::Value,
};
use std::{collections::BTreeSet, path::PathBuf, process::ExitCode, sync::Arc};

use anyhow::{Context, bail, ensure};
use serde_json::{Map, Value as Json, json};

const SECRET_INPUT: &str = "secret";
const SECRET_ID: &str = "REPLACE-WITH-THE-ID";

pub struct ImportOptions {
    pub kind: String,
    pub id: String,
    pub paths: Vec<PathBuf>,
    pub name: Option<String>,
    pub namespace: Option<String>,
    pub provider_config: String,
    pub state: Folder,
    pub json: bool,
}

struct Subject<'a> {
    options: &'a ImportOptions,
    engine: &'a Engine,
    stack: Stack,
    id: ObjectRef,
}

pub async fn execute(options: &ImportOptions, engine: &Engine) -> anyhow::Result<ExitCode> {
    let stack = match manifests::read_files(&options.paths, &options.state, engine).await {
        Ok(stack) => stack,
        Err(errors) => return Ok(crate::ui::errors::report_errors(&errors)),
    };
    let (id, schema) = identify(options, &stack, engine).await?;
    let mut subject = Subject { options, engine, stack, id };
    let view = match subject.observe().await {
        Ok(view) => view,
        Err(status) => return Ok(subject.report(*status)),
    };
    let id_is_secret = view
        .secret_paths()
        .iter()
        .filter_map(|path| view.at(path)?.as_str())
        .any(|secret| !secret.is_empty() && options.id.contains(secret));
    if options.name.is_none() && !id_is_secret {
        subject.id.name = name_from(&options.id).unwrap_or(subject.id.name);
    }
    let best = Progress::default().reminding("Trying fields", subject.search(&schema, &view)).await?;
    let mut manifest = subject.manifest(&best.draft);
    if id_is_secret {
        manifest["spec"]["import"]["id"] = SECRET_ID.into();
        terminal::warn("the ID holds a secret, so spec.import.id is left for you to fill in");
    }
    print(&manifest, options.json)?;
    if let Some(keys) = manifest["spec"]["expressions"].as_object() {
        let keys = Vec::from_iter(keys.keys().map(String::as_str)).join(", ");
        terminal::warn(&format!("secret values are not printed: create the Secret {} with {keys}", subject.id.name));
    }
    let matches = best.status.plan.is_some() && best.status.action() == Action::None;
    Ok(if matches { ExitCode::SUCCESS } else { subject.report(best.status) })
}

async fn identify(
    options: &ImportOptions,
    stack: &Stack,
    engine: &Engine,
) -> anyhow::Result<(ObjectRef, Arc<ResourceSchema>)> {
    let named = BTreeSet::from_iter(stack.objects.keys().filter_map(|id| match id.class() {
        Class::Provider => Some(id.name.as_str()),
        _ => id.provider_name(),
    }));
    let (provider, kind) = match (options.kind.split_once('.'), options.kind.split_once('_'), named.first()) {
        (Some((kind, group)), ..) if kind.starts_with(char::is_uppercase) => {
            (names::provider_of(group).unwrap_or(group), kind)
        }
        (Some(pair), ..) => pair,
        (_, Some((provider, _)), _) => (provider, options.kind.as_str()),
        (.., Some(only)) if named.len() == 1 => (*only, options.kind.as_str()),
        _ => bail!("say whose kind {:?} is, as in aws.S3Bucket", options.kind),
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
    for given in options.name.iter().chain(&options.namespace) {
        ensure!(given.split('.').all(names::is_label), "{given:?} is not a valid name: use a-z, 0-9 and '-'");
    }
    let name = options.name.clone().unwrap_or_else(|| found.kind.to_lowercase());
    let id =
        ObjectRef::new(&names::group(provider), &found.kind, options.namespace.as_deref().unwrap_or_default(), &name);
    Ok((id, schemas.resource(&found.type_name)?.context("the provider has no schema for it")?))
}

/// From the last part of a path or an ARN.
fn name_from(id: &str) -> Option<String> {
    let last = id.rsplit('/').find(|part| !part.is_empty())?.to_lowercase();
    let words = Vec::from_iter(last.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()));
    Some(words.join("-")).filter(|name| names::is_label(name))
}

fn print(manifest: &Json, json: bool) -> anyhow::Result<()> {
    let yaml = serde_saphyr::to_string(manifest)?;
    // JSON is YAML too, and only there does escaping for the terminal leave a value as it is.
    Ok(if json || harmless(&yaml) != yaml { terminal::print_json(manifest) } else { terminal::print(&yaml) }?)
}

impl Subject<'_> {
    fn manifest(&self, draft: &Draft) -> Json {
        let mut spec = json!({"forProvider": {}, "import": {"id": self.options.id}});
        for (key, entry) in draft {
            match entry {
                Entry::Literal(value) => spec["forProvider"][key] = value.clone(),
                Entry::Secret(_) => {
                    spec["expressions"][key] = format!("{SECRET_INPUT}.{key}").into();
                    spec["inputs"][SECRET_INPUT] = json!({"secret": {"name": self.id.name}});
                }
            }
        }
        let name = &self.options.provider_config;
        let has =
            |kind| self.stack.objects.contains_key(&ObjectRef::new(&self.id.group, kind, &self.id.namespace, name));
        if has(names::CLUSTER_PROVIDER_CONFIG) && !has(names::PROVIDER_CONFIG) {
            spec["providerConfigRef"] = json!({"kind": names::CLUSTER_PROVIDER_CONFIG, "name": name});
        } else if *name != ConfigRef::default().name {
            spec["providerConfigRef"] = json!({"name": name});
        }
        let mut metadata = json!({"name": self.id.name});
        if let Some(namespace) = &self.options.namespace {
            metadata["namespace"] = namespace.as_str().into();
        }
        json!({"apiVersion": self.id.api_version(), "kind": self.id.kind, "metadata": metadata, "spec": spec})
    }

    async fn search(&self, schema: &ResourceSchema, view: &Value) -> anyhow::Result<search::Best> {
        let plan = async |draft: &Draft| self.plan(self.manifest(draft), draft).await.status;
        let candidates = draft::candidates(&schema.state.block, view);
        let best = search::smallest(&schema.state.block, &candidates, &plan).await;
        let table = self.engine.providers().import_formats().map_err(|problem| anyhow::Error::msg(problem.message))?;
        let mut names = naming::names(schema, table.formats(&schema.type_name), &self.options.id, view);
        // A part that a create gets right by itself, such as the provider config's region, needs no field.
        let created = self.created(&best.draft).await;
        names.retain(|name| naming::value_in(&created, name) != naming::value_in(view, name));
        Ok(search::named(best, &candidates, &names, &plan).await)
    }

    /// What the draft would make if the object were lost. Null if that cannot be planned.
    async fn created(&self, draft: &Draft) -> Arc<Value> {
        let mut manifest = self.manifest(draft);
        manifest["spec"]["import"].take();
        self.plan(manifest, draft).await.planned.unwrap_or_default()
    }

    /// The object with its secret marks. An observer needs none of the required fields.
    async fn observe(&self) -> Result<Value, Box<Status>> {
        let mut manifest = self.manifest(&Draft::new());
        manifest["spec"]["lifecycle"] = json!({"mode": "Observe"});
        let Outcome { record, status, .. } = self.plan(manifest, &Draft::new()).await;
        let RecordChange::Write(record) = record else { return Err(status.into()) };
        engine::recorded_view(&record).ok_or(status.into())
    }

    async fn plan(&self, manifest: Json, draft: &Draft) -> Outcome {
        let manifest = Manifest::from(manifest);
        let object = |id: &ObjectRef| self.stack.needed(id).map(Arc::new);
        let related = |id: ObjectRef| {
            let record = Store::new(&self.options.state).read(&id).ok().flatten();
            let status = record.as_ref().and_then(|record| Some(Arc::new(RecordSummary::of(record).ok()?.status)));
            Some((id.clone(), Related { object: object(&id)?, record, status, planned: None }))
        };
        let mut request = Request::default();
        request.related.extend(manifest.needs(object).into_iter().filter_map(related));
        let secrets = Map::from_iter(draft.iter().filter_map(|(key, entry)| match entry {
            Entry::Secret(text) => Some((key.clone(), text.as_str().into())),
            Entry::Literal(_) => None,
        }));
        if !secrets.is_empty() {
            let secret = Related::of(json!({"stringData": secrets}));
            request.related.insert(ObjectRef::new("", "Secret", &self.id.namespace, &self.id.name), secret);
        }
        self.engine.run(Verb::Plan, Request { manifest: Arc::new(manifest), ..request }).await
    }

    fn report(&self, status: Status) -> ExitCode {
        terminal::tell(&render::resources([&Unit::reported(self.id.clone(), Arc::default(), status)]));
        terminal::error("no manifest was found that matches the object");
        ExitCode::FAILURE
    }
}
