//! `tfbridge compat diff`.

use std::{fs, num::NonZeroUsize, path::PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use tempfile::TempDir;

use crate::{
    cli::setting::{self, Setting},
    cli::variables::TerraformFlags,
    cli::{Common, remote::Records},
    compat::{
        diff::{self, DiffOptions, Sources},
        report::Report,
    },
    plugin::PoolLimits,
    runner::preview::Source,
};

/// In the cache folder. No other command looks here, so trying a version does not make it the newest installed one.
const CANDIDATES: &str = "candidates";

#[derive(Args)]
pub struct Diff {
    /// The provider, such as aws. It is the first label of the API group
    name: String,
    /// The version that runs now, or a constraint
    old: String,
    /// The version to move to, or a constraint
    new: String,
    /// Manifests or Terraform files to rehearse, folders of them, or - for manifests on standard input
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The resource types and data sources to look at, such as 'aws_s3_*'. Repeatable [default: all]
    #[arg(long, value_name = "GLOB", value_delimiter = ',')]
    resources: Vec<String>,
    /// The binary as [HOST/]NAMESPACE/NAME [default: the Provider's source, else NAME]
    #[arg(long, value_name = "SOURCE")]
    source: Option<String>,
    #[command(flatten)]
    terraform: TerraformFlags,
    /// How many resources to plan at once
    #[arg(long, value_name = "N", default_value = "10")]
    parallelism: NonZeroUsize,
    /// Rehearse on a cluster's objects and records, with the files in place of the objects that they name
    #[arg(long, help_heading = "Cluster options")]
    cluster: bool,
    /// Only this namespace, which is also that of manifests that name none [default: all, and the context's]
    #[arg(short, long, value_name = "NS", requires = "cluster", help_heading = "Cluster options")]
    namespace: Option<String>,
    #[command(flatten)]
    records: Records,
}

impl Diff {
    pub async fn run(self, common: &Common) -> Result<Report> {
        let setting = if self.cluster { Setting::Preview } else { Setting::Local };
        let options = self.options(common)?;
        let scratch = TempDir::new().context("cannot make a temporary folder")?;
        let plugins = fetching_aside(common, setting, &scratch)?.plugins(setting, PoolLimits::LOCAL)?;
        let engine = setting::engine(setting.policy(), &plugins);
        let report = tokio::select! {
            report = diff::diff(options, &engine, &plugins) => report,
            _ = tokio::signal::ctrl_c() => Err(anyhow!("interrupted; nothing was changed")),
        };
        engine.shutdown().await;
        report
    }

    fn options(self, common: &Common) -> Result<DiffOptions> {
        let Self { name, old, new, paths, resources, source, terraform, parallelism, cluster, namespace, records } =
            self;
        let address = records.address(common);
        let names_cluster = address.kubeconfig.is_some() || address.context.is_some();
        ensure!(cluster || !names_cluster, "--kubeconfig and --context need --cluster");
        ensure!(!paths.is_empty() || terraform.variables.0.is_empty(), "--var and --var-file need Terraform files");
        let cluster = cluster.then_some(Source { address, namespace });
        let rehearses = cluster.is_some() || !paths.is_empty();
        let objects = rehearses.then_some(Sources {
            root: terraform.root(paths, common)?,
            state: common.state.clone(),
            fetcher: common.fetcher(Setting::Local)?,
            cluster,
        });
        Ok(DiffOptions { name, old, new, source, patterns: resources, objects, parallelism: parallelism.get() })
    }
}

/// The same flags, but a missing binary is held to a copy of the lock file and kept out of the user's plugin folders.
fn fetching_aside(common: &Common, setting: Setting, scratch: &TempDir) -> Result<Common> {
    let (installer, copy) = (common.installer(setting)?, scratch.path().join("copy-of-tfbridge.lock"));
    // A damaged file is reported under its own name.
    installer.lock()?;
    if let Some(file) = installer.lock_file.filter(|file| file.exists()) {
        fs::write(&copy, fs::read(file)?).context("cannot copy the lock file")?;
    }
    let mut aside = common.clone();
    aside.plugin_dirs.insert(0, common.cache()?.join(CANDIDATES));
    aside.fetch.lock_file = Some(copy);
    Ok(aside)
}
