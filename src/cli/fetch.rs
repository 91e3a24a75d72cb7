//! The flags that say where providers are looked for and how missing ones are fetched.

use std::path::PathBuf;

use anyhow::Context;
use clap::{
    Args,
    builder::{BoolishValueParser, FalseyValueParser},
};

use super::Common;
use crate::{
    cli::setting::Setting,
    install::{Allowed, Installer, Mirror, SourcePattern, Supply},
    ui::terminal,
};

const DEFAULT_LOCK_FILE: &str = "tfbridge.lock";

#[derive(Args, Clone)]
#[command(next_help_heading = "Fetching providers")]
pub struct Fetch {
    /// Fetch no provider over the network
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
    /// Accept a provider for which its registry has no signing key
    #[arg(long, global = true, env = "TFBRIDGE_ALLOW_UNSIGNED", value_parser = BoolishValueParser::new())]
    allow_unsigned: bool,
    /// Pins the versions and hashes of fetched providers [default: none for serve and controller, else tfbridge.lock]
    #[arg(long, value_name = "FILE", global = true, env = "TFBRIDGE_LOCK_FILE")]
    pub(super) lock_file: Option<PathBuf>,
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
        let notify: fn(&str) = match setting {
            Setting::Local | Setting::Preview => |line| terminal::tell(&format!("{}\n", terminal::harmless(line))),
            Setting::Cluster => |line| tracing::info!("{line}"),
        };
        let warn: fn(&str) = match setting {
            Setting::Local | Setting::Preview => terminal::warn,
            Setting::Cluster => |line| tracing::warn!("{}", terminal::harmless(line)),
        };
        let folder = std::path::absolute(folder)?;
        Ok(Installer { folder, mirrors, lock_file, offline, allow_unsigned, notify, warn })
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
