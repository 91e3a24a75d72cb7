//! `tfbridge compat check`.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;
use serde_json::Value as Json;

use crate::{
    cli::setting::Setting,
    cli::{Common, remote::Kube},
    compat::{
        check::{self, Checked, Request},
        probe::{Probing, Settings},
        report::Report,
    },
    install::Binary,
    plugin::{Plugins, PoolLimits, Providers},
    store::access::{Access, Address},
    ui::progress::Progress,
};

const MAX_SETTINGS_MIB: u64 = 1;

#[derive(Args)]
pub struct Check {
    /// The provider, such as aws, or the path of its binary, such as ./terraform-provider-acme
    name: String,
    /// The resource types to check, such as 'aws_s3_*'. Repeatable [default: all]
    #[arg(long, value_name = "GLOB", value_delimiter = ',')]
    resources: Vec<String>,
    /// The provider's version, or a constraint [default: the locked one, else the newest]
    #[arg(long, value_name = "VERSION")]
    version: Option<String>,
    /// The binary as [HOST/]NAMESPACE/NAME, where NAME alone does not find it
    #[arg(long, value_name = "SOURCE")]
    source: Option<String>,
    /// A YAML file of dummy provider settings for the import probes, written as in forProvider
    #[arg(long, value_name = "FILE")]
    settings: Option<PathBuf>,
    /// Decides the generated values
    #[arg(long, value_name = "NUMBER", default_value_t = 0)]
    seed: u32,
    /// Add the import formats to this file, as a table for the import-formats folder of a plugin dir
    #[arg(long, value_name = "FILE")]
    write_formats: Option<PathBuf>,
    /// Have the API server judge each CRD by a dry run. Writes nothing there
    #[arg(long, help_heading = "Cluster options")]
    cluster: bool,
    #[command(flatten)]
    kube: Kube,
}

impl Check {
    pub async fn run(self, common: &Common) -> Result<Report> {
        let (provider, binary) = self.binary(common).await?;
        let settings = self.settings.as_deref().map(read_settings).transpose()?.unwrap_or_default();
        let address = Address::from(self.kube);
        let names_cluster = address.kubeconfig.is_some() || address.context.is_some();
        ensure!(self.cluster || !names_cluster, "--kubeconfig and --context need --cluster");
        let cluster = if self.cluster { Some(Access::connect(&address).await?) } else { None };
        let request =
            Request { provider, binary, resources: self.resources, settings, seed: self.seed.into(), cluster };
        let plugins = common.plugins(Setting::Local, PoolLimits::LOCAL)?;
        let checked = check::check(&plugins, request, &Progress::default()).await;
        plugins.shutdown().await;
        let checked = checked?;
        if let Some(path) = &self.write_formats {
            write_formats(path, &checked, &plugins).with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(checked.report())
    }

    /// With the name that its API group gets.
    async fn binary(&self, common: &Common) -> Result<(String, Arc<Binary>)> {
        if !self.name.contains('/') {
            let source = self.source.as_deref().unwrap_or(&self.name);
            let binary = common.supply(Setting::Local)?.binary(source, self.version.as_deref()).await?;
            return Ok((self.name.clone(), binary));
        }
        let path = Path::new(&self.name);
        ensure!(path.is_file(), "{} is not a file; for a NAMESPACE/NAME, give NAME and --source", self.name);
        ensure!(self.version.is_none() && self.source.is_none(), "a path takes neither --version nor --source");
        let binary = Binary::at(path).with_context(|| format!("{} is not named terraform-provider-NAME", self.name))?;
        Ok((binary.name.clone(), Arc::new(binary)))
    }
}

fn read_settings(path: &Path) -> Result<Settings> {
    let name = path.display().to_string();
    let file = File::open(path).with_context(|| format!("cannot read {name}"))?;
    let documents = crate::source::yaml::parse(&crate::source::text::read(&name, file, MAX_SETTINGS_MIB)?)?;
    match Vec::from_iter(documents.into_iter().map(|(json, _)| json).filter(|json| !json.is_null())).as_slice() {
        [] => Ok(Settings::default()),
        [Json::Object(fields)] => Ok(Settings(fields.clone())),
        _ => bail!("{name}: expected one map of settings, written as in forProvider"),
    }
}

fn write_formats(path: &Path, checked: &Checked, plugins: &Plugins) -> Result<()> {
    if let Probing::Skipped(why) = checked.probing() {
        bail!("imports were not probed: {why}");
    }
    let earlier = path.is_file().then(|| fs::read_to_string(path)).transpose()?.filter(|text| !text.trim().is_empty());
    let tables = plugins.import_formats().map_err(|problem| anyhow!(problem.message))?;
    let text = checked.format_table(&tables, earlier.as_deref())?;
    path.parent().map(fs::create_dir_all).transpose()?;
    Ok(fs::write(path, text)?)
}
