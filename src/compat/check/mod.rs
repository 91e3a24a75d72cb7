//! `compat check`: whether every resource type of a provider can be a Kubernetes kind.
//!
//! Each type is held to three pure rules: its `names`, the `structure` of its CRD, and the `round_trip` of a `sample`.

mod names;
mod report;
mod round_trip;
mod sample;
mod structure;

use std::{
    num::NonZero,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use serde_json::Value as Json;

use self::names::Register;
use super::{
    probe::{self, Imports, Probing, Settings},
    report::Report,
};
use crate::{
    crd::{self, Origin},
    import_id::Table,
    install::Binary,
    plugin::Plugins,
    plugin::Schemas,
    schema::{
        Schema,
        names::{CLUSTER_PROVIDER_CONFIG, KindName, PROVIDER_CONFIG, is_label},
    },
    store::access::Access,
    ui::progress::Progress,
};

/// The most that is said of one rule for one type.
const MAX_FINDINGS: usize = 10;
/// Also the most dry runs that a cluster gets at once.
const MAX_THREADS: usize = 8;

pub struct Request {
    /// The first label of the API group.
    pub provider: String,
    pub binary: Arc<Binary>,
    /// Globs of types. None stands for all.
    pub resources: Vec<String>,
    pub settings: Settings,
    pub seed: u64,
    pub cluster: Option<Access>,
}

pub struct Checked {
    request: Request,
    protocol: u8,
    configs: Vec<TypeResult>,
    types: Vec<TypeResult>,
    imports: Imports,
}

#[derive(Default)]
struct TypeResult {
    name: KindName,
    /// As `kubectl apply` counts them.
    crd_bytes: Option<usize>,
    problems: Vec<Problem>,
    notes: Vec<String>,
    time: Duration,
}

#[derive(Serialize)]
struct Problem {
    check: Rule,
    message: String,
}

#[derive(Clone, Copy, Debug, Serialize)]
enum Rule {
    Schema,
    Names,
    Structure,
    Size,
    RoundTrip,
    Cluster,
}

pub async fn check(plugins: &Plugins, request: Request, progress: &Progress) -> Result<Checked> {
    let Request { provider, binary, .. } = &request;
    ensure!(is_label(provider), "{provider:?} cannot be the first label of an API group");
    let schemas = progress.reminding(format!("Reading the schemas of {binary}"), plugins.host.sealed_schemas(binary));
    let schemas = schemas.await?;
    let selected = select(&schemas, &request.resources)?;
    let type_names = Vec::from_iter(selected.iter().map(|name| name.type_name.as_str()));
    let (mut configs, imports) = tokio::try_join!(
        judge_all(&request, &schemas, &selected, progress),
        probe::imports(plugins, binary, &type_names, &request.settings, progress)
    )?;
    let types = configs.split_off(configs.len() - selected.len());
    Ok(Checked { request, protocol: schemas.protocol(), configs, types, imports })
}

impl Checked {
    pub fn report(&self) -> Report {
        report::of(self)
    }

    pub fn probing(&self) -> &Probing {
        &self.imports.probing
    }

    /// The entries of the `earlier` file, those of `tables` for these types, and for the others what the provider stated.
    pub fn format_table(&self, tables: &Table, earlier: Option<&str>) -> Result<String> {
        let stated = self.imports.types.iter().map(|(name, facts)| (name.as_str(), facts.stated.as_slice()));
        Ok(format!(
            "# The import formats of {}.\n{}",
            self.request.binary,
            tables.yaml_with(stated, earlier).map_err(anyhow::Error::msg)?
        ))
    }
}

fn select<'a>(schemas: &'a Schemas, patterns: &[String]) -> Result<Vec<&'a KindName>> {
    let unmatched = Vec::from_iter(crd::unmatched(schemas.kinds(), patterns).into_iter().map(|it| it.message));
    ensure!(unmatched.is_empty(), "{}", unmatched.join("\nerror: "));
    Ok(if patterns.is_empty() { schemas.kinds().iter().collect() } else { crd::select(schemas.kinds(), patterns) })
}

/// The verdicts of the two config kinds, and then of the types.
async fn judge_all(
    request: &Request,
    schemas: &Arc<Schemas>,
    types: &[&KindName],
    progress: &Progress,
) -> Result<Vec<TypeResult>> {
    let configs = [PROVIDER_CONFIG, CLUSTER_PROVIDER_CONFIG].map(KindName::own);
    let judge = Arc::new(Judge {
        provider: request.provider.clone(),
        version: request.binary.version.clone(),
        schemas: schemas.clone(),
        register: Register::new(configs.iter().chain(schemas.kinds())),
        seed: request.seed,
    });
    let names = Vec::from_iter(configs.iter().chain(types.iter().copied()).cloned());
    let (doing, total) = (format!("Checking the kinds of {}", request.binary), names.len());
    let verdicts = stream::iter(names).map(|name| judge_one(judge.clone(), name, request.cluster.as_ref()));
    let verdicts =
        verdicts.buffer_unordered(std::thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS));
    let verdicts = progress.counting(&doing, total, async |done| verdicts.inspect(|_| done.inc(1)).try_collect().await);
    let mut verdicts: Vec<TypeResult> = verdicts.await?;
    verdicts.sort_by(|a, b| (&a.name.type_name, &a.name.kind).cmp(&(&b.name.type_name, &b.name.kind)));
    Ok(verdicts)
}

async fn judge_one(judge: Arc<Judge>, name: KindName, cluster: Option<&Access>) -> Result<TypeResult> {
    let started = Instant::now();
    let (mut verdict, crd) = tokio::task::spawn_blocking(move || judge.verdict(name)).await?;
    if let Some((cluster, crd)) = cluster.zip(crd) {
        let refusal = cluster.try_crd(&crd).await.with_context(|| format!("cannot try CRDs on {}", cluster.url))?;
        verdict.add(Rule::Cluster, refusal);
    }
    Ok(TypeResult { time: started.elapsed(), ..verdict })
}

struct Judge {
    provider: String,
    version: String,
    schemas: Arc<Schemas>,
    register: Register,
    seed: u64,
}

impl Judge {
    /// With the CRD, if the schema can be read.
    fn verdict(&self, name: KindName) -> (TypeResult, Option<Json>) {
        let mut verdict = TypeResult { notes: Vec::from_iter(names::renaming(&name)), ..TypeResult::default() };
        verdict.add(Rule::Names, self.register.faults(&name));
        let crd = match self.schema_and_crd(&name) {
            Ok((schema, crd)) => {
                verdict.examine(&schema, &crd, sample::seed_for(self.seed, &name.kind));
                Some(crd)
            }
            Err(error) => {
                verdict.add(Rule::Schema, [error.to_string()]);
                None
            }
        };
        (TypeResult { name, ..verdict }, crd)
    }

    fn schema_and_crd(&self, name: &KindName) -> Result<(Arc<Schema>, Json)> {
        let origin = Origin { provider: &self.provider, version: &self.version };
        if [PROVIDER_CONFIG, CLUSTER_PROVIDER_CONFIG].contains(&name.kind.as_str()) {
            let settings = self.schemas.provider()?;
            let [namespaced, cluster_wide] = crd::config_crds(origin, &settings.block);
            return Ok((settings, if name.kind == PROVIDER_CONFIG { namespaced } else { cluster_wide }));
        }
        let schema = self.schemas.read_resource(&name.type_name)?.context("it has no schema")?.state;
        let crd = crd::resource_crd(origin, name, &schema.block);
        Ok((Arc::new(schema), crd))
    }
}

impl TypeResult {
    fn examine(&mut self, schema: &Schema, crd: &Json, seed: u64) {
        let fields = names::fields(&schema.block);
        self.add(Rule::Names, fields.faults);
        self.notes.extend(fields.renamings.into_iter().take(MAX_FINDINGS));
        let root = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        self.add(Rule::Structure, structure::violations(root));
        let (bytes, budget) = (crd::size_in_kubectl(crd), crd::MAX_BYTES);
        self.crd_bytes = Some(bytes);
        self.add(
            Rule::Size,
            (bytes > budget).then(|| format!("the CRD takes {bytes} bytes, and {budget} are allowed")),
        );
        self.add(Rule::RoundTrip, round_trip::survives(schema, root, seed).err());
    }

    fn add(&mut self, check: Rule, messages: impl IntoIterator<Item = String>) {
        self.problems.extend(messages.into_iter().take(MAX_FINDINGS).map(|message| Problem { check, message }));
    }
}
