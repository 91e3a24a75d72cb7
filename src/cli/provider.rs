//! `tfbridge provider`.

use std::{path::PathBuf, process::ExitCode, sync::Arc};

use anyhow::{Context, Result, ensure};
use clap::Subcommand;
use serde_json::{Value as Json, json};

use super::{Common, Format};
use crate::{
    cli::setting::Setting,
    install::{Binary, Catalog, Constraint, Installed, Installer, Reference, image},
    ui::terminal::{self, harmless},
};

const NONE_LOCKED: &str = "no provider is locked yet: name one, such as hashicorp/aws@6.46.0";

#[derive(Subcommand)]
pub enum Command {
    /// Fetch providers into the first plugin folder, else into the cache, and lock them
    Install {
        /// Such as aws, hashicorp/aws@6.46.0 or 'example.com/acme/dns@~> 1.2' [default: all in the lock file]
        #[arg(value_name = "SOURCE[@VERSION]")]
        providers: Vec<String>,
        /// Take the newest allowed version, not the locked one
        #[arg(long)]
        upgrade: bool,
    },
    /// List the providers in the plugin folders and the cache
    List,
    /// Write an OCI image of locked providers, for an init container or an image volume
    Image {
        /// As for install, which fetches and locks what is missing [default: every version in the lock file]
        #[arg(value_name = "SOURCE[@VERSION]")]
        providers: Vec<String>,
        /// The image's name, such as registry.example.com/providers:1
        #[arg(short, long, value_name = "NAME", default_value = "localhost/providers")]
        tag: Reference,
        /// The archive to write, for docker load, podman load or skopeo
        #[arg(short, long, value_name = "FILE", default_value = "providers.tar")]
        file: PathBuf,
    },
}

impl Command {
    pub async fn run(self, common: &Common) -> Result<ExitCode> {
        match self {
            Self::Install { providers, upgrade } => install_all(providers, upgrade, common).await,
            Self::Image { providers, tag, file } => {
                write_image(providers, tag, file, common).await.map(|()| ExitCode::SUCCESS)
            }
            Self::List => list(common).map(|()| ExitCode::SUCCESS),
        }
    }
}

/// One failure stops no other provider.
async fn install_all(mut providers: Vec<String>, upgrade: bool, common: &Common) -> Result<ExitCode> {
    let installer = Arc::new(common.installer(Setting::Local)?);
    let lock = installer.lock()?;
    if providers.is_empty() {
        providers = lock.sources().map(str::to_owned).collect();
        ensure!(!providers.is_empty(), NONE_LOCKED);
    }
    let mut items = Vec::new();
    for provider in &providers {
        match install(&installer, provider, upgrade).await {
            Ok(installed) => {
                if common.output != Format::Json {
                    terminal::print(&harmless(&format!("{installed}\n")))?;
                }
                let mut item = item(&installed.binary, true);
                item["fetched"] = installed.checked.is_some().into();
                items.push(item);
            }
            Err(error) => terminal::error(&format!("{error:#}")),
        }
    }
    if common.output == Format::Json {
        terminal::print_json(&json!({"providers": items}))?;
    }
    Ok(if items.len() == providers.len() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn write_image(mut providers: Vec<String>, tag: Reference, file: PathBuf, common: &Common) -> Result<()> {
    let installer = Arc::new(common.installer(Setting::Local)?);
    if providers.is_empty() {
        providers = installer.lock()?.releases().map(|(source, version)| format!("{source}@{version}")).collect();
        ensure!(!providers.is_empty(), NONE_LOCKED);
    }
    let mut binaries = Vec::new();
    for provider in &providers {
        binaries.push(install(&installer, provider, false).await?.binary);
    }
    binaries.sort_by(|a, b| a.path.cmp(&b.path));
    binaries.dedup();
    let digest = image::write(&binaries, &installer.lock()?, tag.clone(), &file)?;
    if common.output == Format::Json {
        let items = Vec::from_iter(binaries.iter().map(|binary| item(binary, true)));
        let (file, image) = (file.to_string_lossy(), tag.to_string());
        return Ok(terminal::print_json(&json!({"file": file, "image": image, "digest": digest, "providers": items}))?);
    }
    let lines = String::from_iter(binaries.iter().map(|it| format!("  {} {}\n", it.source, it.version)));
    Ok(terminal::print(&harmless(&format!("Wrote {tag} to {}, with\n{lines}", file.display())))?)
}

async fn install(installer: &Arc<Installer>, provider: &str, upgrade: bool) -> Result<Installed> {
    let (source, wanted) = match provider.split_once('@') {
        Some((source, version)) => (source, version.parse()?),
        None => (provider, Constraint::default()),
    };
    let address = installer.lock()?.address(source)?;
    let installed = installer.clone().install(address.clone(), wanted, upgrade).await;
    installed.with_context(|| format!("cannot install {address}"))
}

fn list(common: &Common) -> Result<()> {
    let catalog = Catalog::new(common.searched_dirs()?);
    let (binaries, lock) = (catalog.list(), common.installer(Setting::Local)?.lock()?);
    let is_locked = |binary: &Binary| lock.has(&binary.source, &binary.version);
    if common.output == Format::Json {
        let items: Vec<Json> = binaries.iter().map(|binary| item(binary, is_locked(binary))).collect();
        return Ok(terminal::print_json(&json!({"providers": items}))?);
    }
    if binaries.is_empty() {
        let folders: Vec<String> = catalog.plugin_dirs().iter().map(|dir| dir.display().to_string()).collect();
        terminal::tell(&harmless(&format!("No provider is in {}.\n", folders.join(" or "))));
        return Ok(());
    }
    let mut rows = vec![["SOURCE", "VERSION", "LOCKED", "PATH"].map(str::to_owned)];
    rows.extend(binaries.iter().map(|it| {
        let locked = if is_locked(it) { "yes" } else { "no" };
        [it.source.clone(), it.version.clone(), locked.to_owned(), it.path.display().to_string()]
    }));
    let [sources, versions] = [0, 1].map(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0));
    let line = |[source, version, locked, path]: &[String; 4]| {
        format!("{source:sources$}  {version:versions$}  {locked:6}  {path}\n")
    };
    Ok(terminal::print(&harmless(&rows.iter().map(line).collect::<String>()))?)
}

fn item(binary: &Binary, locked: bool) -> Json {
    let Binary { name, source, version, path, .. } = binary;
    json!({"name": name, "source": source, "version": version, "path": path.to_string_lossy(), "locked": locked})
}
