//! The flags that say where providers are looked for and how missing providers and modules are fetched.

use std::path::PathBuf;

use anyhow::Context;
use clap::{
    Args,
    builder::{BoolishValueParser, FalseyValueParser},
};

use super::Common;
use crate::{
    cli::setting::Setting,
    install::{
        Allowed, Installer, Mirror, SourcePattern, Supply,
        modules::{self, Fetcher, Modules},
    },
    ui::terminal,
};

const DEFAULT_LOCK_FILE: &str = "tfbridge.lock";
const DEFAULT_DATA_DIR: &str = ".terraform";

#[derive(Args, Clone)]
#[command(next_help_heading = "Fetching providers and modules")]
pub struct Fetch {
    /// Fetch no provider or module over the network
    #[arg(long, global = true, env = "TFBRIDGE_OFFLINE", value_parser = FalseyValueParser::new())]
    offline: bool,
    /// A network mirror or a mirror folder, used instead of the registries. Repeatable
    #[arg(long = "mirror", value_name = "URL|DIR", global = true, value_delimiter = ',')]
    #[arg(env = "TFBRIDGE_MIRROR", hide_env_values = true)]
    mirrors: Vec<Mirror>,
    /// The sources that may be fetched when missing, such as 'hashicorp/*'. Repeatable
    /// [default: none for serve, controller and plan --cluster, else all]
    #[arg(long = "allow-source", value_name = "PATTERN", global = true, value_delimiter = ',')]
    #[arg(env = "TFBRIDGE_ALLOW_SOURCE")]
    allowed: Vec<SourcePattern>,
    /// The sources that a Module may fetch, such as 'terraform-aws-modules/*'. Repeatable
    /// [default: none for serve, controller and plan --cluster, else all]
    #[arg(long = "allow-module", value_name = "PATTERN", global = true, value_delimiter = ',')]
    #[arg(env = "TFBRIDGE_ALLOW_MODULE")]
    allowed_modules: Vec<String>,
    /// Accept a provider for which its registry has no signing key
    #[arg(long, global = true, env = "TFBRIDGE_ALLOW_UNSIGNED", value_parser = BoolishValueParser::new())]
    allow_unsigned: bool,
    /// Pins the versions and hashes of fetched providers and modules
    /// [default: none for serve and controller, else tfbridge.lock]
    #[arg(long, value_name = "FILE", global = true, env = "TFBRIDGE_LOCK_FILE")]
    pub(super) lock_file: Option<PathBuf>,
    /// Take the newest allowed version of each module, and what each branch or URL now holds, and pin those
    #[arg(long, global = true)]
    upgrade_modules: bool,
}

fn tell(line: &str) {
    terminal::tell(&format!("{}\n", terminal::harmless(line)));
}

type Voice = fn(&str);

/// How progress and warnings are told.
fn voices(setting: Setting) -> (Voice, Voice) {
    match setting {
        Setting::Local | Setting::Preview => (tell, terminal::warn),
        Setting::Cluster => (
            |line| tracing::info!("{}", terminal::harmless(line)),
            |line| tracing::warn!("{}", terminal::harmless(line)),
        ),
    }
}

impl Common {
    pub(super) fn cache(&self) -> anyhow::Result<PathBuf> {
        let folder = self.cache_dir.clone().or_else(|| Some(dirs::cache_dir()?.join("tfbridge")));
        folder.context("there is no home folder for the cache: give --cache-dir")
    }

    fn cached_plugins(&self) -> anyhow::Result<PathBuf> {
        Ok(self.cache()?.join("plugins"))
    }

    pub(super) fn searched_dirs(&self) -> anyhow::Result<Vec<PathBuf>> {
        Ok([self.plugin_dirs.clone(), vec![self.cached_plugins()?]].concat())
    }

    pub(super) fn installer(&self, setting: Setting) -> anyhow::Result<Installer> {
        let Fetch { offline, mirrors, allow_unsigned, lock_file, .. } = self.fetch.clone();
        // A pod's plugin folders are read-only, and it has no working folder to keep a lock file in.
        let is_local = setting != Setting::Cluster;
        let cached = self.cached_plugins()?;
        let folder = match self.plugin_dirs.first() {
            Some(first) if is_local => first.clone(),
            _ => cached,
        };
        let lock_file = lock_file.or_else(|| is_local.then(|| DEFAULT_LOCK_FILE.into()));
        let (notify, warn) = voices(setting);
        let folder = std::path::absolute(folder)?;
        Ok(Installer { folder, mirrors, lock_file, offline, allow_unsigned, notify, warn })
    }

    fn module_settings(&self, setting: Setting) -> anyhow::Result<modules::Settings> {
        let (notify, warn) = voices(setting);
        let lock_file = self.fetch.lock_file.clone().unwrap_or_else(|| DEFAULT_LOCK_FILE.into());
        Ok(modules::Settings {
            cache: self.cache()?.join("modules"),
            // A cluster keeps its pins in revisions.
            lock_file: (setting == Setting::Local).then_some(lock_file),
            data_dir: None,
            offline: self.fetch.offline,
            upgrade: self.fetch.upgrade_modules,
            notify,
            warn,
        })
    }

    /// For the `module` blocks of Terraform files.
    pub fn modules(&self) -> anyhow::Result<Modules> {
        let data_dir = std::env::var_os("TF_DATA_DIR").filter(|folder| !folder.is_empty());
        let data_dir = Some(data_dir.map_or_else(|| DEFAULT_DATA_DIR.into(), PathBuf::from));
        Modules::new(modules::Settings { data_dir, ..self.module_settings(Setting::Local)? })
    }

    /// For Modules.
    pub fn fetcher(&self, setting: Setting) -> anyhow::Result<Fetcher> {
        let patterns = self.fetch.allowed_modules.clone();
        let allowed = (setting != Setting::Local || !patterns.is_empty()).then_some(patterns);
        Ok(Fetcher { settings: self.module_settings(setting)?, allowed })
    }

    pub(super) fn supply(&self, setting: Setting) -> anyhow::Result<Supply> {
        // A preview plans a pull request, whose author must not choose what runs with the rights of the job.
        let allowed = match (setting, self.fetch.allowed.as_slice()) {
            (Setting::Local, []) => Allowed::Any,
            (_, patterns) => Allowed::Only(patterns.to_vec()),
        };
        Ok(Supply::new(self.searched_dirs()?, self.installer(setting)?, allowed))
    }
}
