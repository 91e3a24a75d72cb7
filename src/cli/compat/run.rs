//! `tfbridge compat run`.

use std::{num::NonZeroUsize, path::PathBuf};

use anyhow::Result;
use clap::{Args, ValueEnum};

use crate::{
    cli::Common,
    cli::setting::{self, Setting},
    compat::{
        report::Report,
        run::{self, ScenarioOptions},
    },
    engine::Policy,
    plugin::PoolLimits,
};

#[derive(Args)]
pub struct Run {
    /// Scenario files, folders of them, or - for standard input
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// Provider configs, Providers, Secrets and ConfigMaps for every scenario. Repeatable
    #[arg(long = "config", value_name = "FILE")]
    configs: Vec<PathBuf>,
    /// How many scenarios to run at once
    #[arg(long, value_name = "N", default_value = "4")]
    parallelism: NonZeroUsize,
    /// Where the run makes its own folder of records, which it removes after a full clean-up
    #[arg(long, value_name = "DIR", default_value = ".")]
    work_dir: PathBuf,
    /// Repeat the steps with this program, and compare the verdicts
    #[arg(long, value_name = "JUDGE")]
    against: Option<Judge>,
    /// The OpenTofu binary; implies --against tofu [default: tofu, on PATH]
    #[arg(long, value_name = "PATH")]
    tofu: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Judge {
    Tofu,
}

impl Run {
    pub async fn run(self, common: &Common) -> Result<Report> {
        let plugins = common.plugins(Setting::Local, PoolLimits::LOCAL)?;
        let options = ScenarioOptions {
            paths: self.paths,
            configs: self.configs,
            parallelism: self.parallelism.get(),
            work_dir: self.work_dir,
            plugin_dirs: plugins.supply.catalog.plugin_dirs().to_vec(),
            state: common.state.path.clone(),
            tofu: self.tofu.or(self.against.map(|Judge::Tofu| "tofu".into())),
        };
        run::execute(options, setting::engine(Policy { audits_providers: true, ..Setting::Local.policy() }, &plugins))
            .await
    }
}
