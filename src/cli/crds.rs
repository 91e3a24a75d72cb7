//! `tfbridge crds`.

use std::{
    io::{self, BufWriter, Write},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::{anyhow, ensure};
use clap::Args;
use serde_json::Value as Json;

use super::{Common, Format, offers};
use crate::{cli::setting::Setting, crd, manifest::ProviderSpec, sidecar::CrdSource, status::Problem};

#[derive(Args)]
pub struct Crds {
    /// The provider, such as aws. It is the first label of the API group
    #[arg(required_unless_present = "files")]
    name: Option<String>,
    /// Print the CRD of Module and those of the kinds that the Modules in these files offer. NAME then chooses one. Repeatable
    #[arg(short, long = "file", value_name = "PATH", conflicts_with_all = ["resources", "version", "source"])]
    files: Vec<PathBuf>,
    /// The resource types to print, such as 'aws_s3_*'. Repeatable [default: all]
    #[arg(long, value_name = "GLOB", value_delimiter = ',')]
    resources: Vec<String>,
    /// The provider's version, or a constraint [default: the locked one, else the newest]
    #[arg(long, value_name = "VERSION")]
    version: Option<String>,
    /// The binary as [HOST/]NAMESPACE/NAME, where NAME alone does not find it
    #[arg(long, value_name = "SOURCE")]
    source: Option<String>,
}

impl Crds {
    pub async fn run(self, common: &Common) -> anyhow::Result<ExitCode> {
        if !self.files.is_empty() {
            let engine = common.engine(Setting::Local)?;
            let offers = offers::read(&self.files, self.name.as_deref(), common, &engine).await;
            engine.shutdown().await;
            let kinds =
                offers?.into_iter().map(|it| crd::instance_crd(&it.revision.module, &it.revision.kind, &it.interface));
            return conclude(print([crd::module_crd()].into_iter().chain(kinds).map(Ok), common.output));
        }
        let resources = if self.resources.is_empty() { vec!["*".to_owned()] } else { self.resources.clone() };
        let spec = ProviderSpec { source: self.source, version: self.version, resources, ..ProviderSpec::default() };
        let engine = common.engine(Setting::Local)?;
        let source = CrdSource::open(&engine, self.name.as_deref().unwrap_or_default(), &spec).await;
        engine.shutdown().await;
        let source = source.map_err(error_of)?;
        let unmatched: Vec<String> = source.unmatched().into_iter().map(|problem| problem.message).collect();
        // A provider may have no resource types at all.
        ensure!(unmatched.is_empty() || self.resources.is_empty(), "{}", unmatched.join("\nerror: "));
        let crds = source.configs().map_err(error_of)?.map(Ok).into_iter().chain(source.resources());
        conclude(print(crds.map(|crd| crd.map_err(error_of)), common.output))
    }
}

fn conclude(printed: anyhow::Result<()>) -> anyhow::Result<ExitCode> {
    match printed {
        Err(error) if error.downcast_ref().is_some_and(reader_left) => Ok(ExitCode::SUCCESS),
        printed => printed.map(|()| ExitCode::SUCCESS),
    }
}

fn error_of(problem: Problem) -> anyhow::Error {
    anyhow!("{}", format!("{}\n{}", problem.message, problem.hint).trim_end())
}

fn reader_left(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::BrokenPipe
}

/// One at a time, because all the CRDs of a large provider take hundreds of megabytes as values.
fn print(crds: impl Iterator<Item = anyhow::Result<Json>>, format: Format) -> anyhow::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    for (index, crd) in crds.enumerate() {
        match (format, index) {
            (Format::Text | Format::Markdown | Format::Junit | Format::Dot | Format::Mermaid, _) => {
                write!(out, "---\n{}", serde_saphyr::to_string(&crd?)?)?
            }
            (Format::Json, 0) => write!(out, "{{\"apiVersion\":\"v1\",\"kind\":\"List\",\"items\":[\n{}", crd?)?,
            (Format::Json, _) => write!(out, ",\n{}", crd?)?,
        }
    }
    if format == Format::Json {
        writeln!(out, "\n]}}")?;
    }
    Ok(out.flush()?)
}
