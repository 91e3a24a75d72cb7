//! The command line.

pub mod compat;
pub mod completions;
pub mod controller;
pub mod convert;
pub mod crds;
pub mod explain;
pub mod fetch;
pub mod http;
pub mod import;
pub mod inspect;
pub mod local;
pub mod logging;
pub mod offers;
mod open_files;
pub mod pool;
pub mod provider;
pub mod remote;
pub mod serve;
pub mod setting;
pub mod variables;

use std::{io::ErrorKind, num::NonZero, path::PathBuf, process::ExitCode};

use anyhow::Context;
use clap::{Args, Parser, Subcommand, ValueEnum};
use tokio::runtime::{Builder, Runtime};

use crate::store::{
    folder::{Folder, WORKSPACES},
    keys::Key,
};

const VERSION: &str = env!("TFBRIDGE_VERSION");
const CORES_PER_SERVER_THREAD: usize = 3;

/// Drives unmodified Terraform providers from Kubernetes custom resources.
#[derive(Parser)]
#[command(name = "tfbridge", version = VERSION, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    common: Common,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Local(local::Command),
    /// Print Terraform files as manifests, and take over their state
    Convert(convert::Convert),
    /// Show what is failing, waiting or drifted in a cluster. Exits 1 if anything needs a person
    Status(remote::status::Status),
    /// Show an object's inputs, readers and children, with their health
    Tree(inspect::Target),
    /// Show the last twenty changes to an object, with their causes and approvals
    History(inspect::Target),
    /// Show the plans that wait in a cluster, ask, and approve them
    Approve(remote::approve::Approve),
    /// Have a cluster check an object now
    Reconcile(remote::reconcile::Reconcile),
    /// Print the smallest manifest that matches an existing object. Writes no record
    Import(import::Import),
    /// Print the CRDs of a provider's config kinds and resource types, or those of Modules
    Crds(crds::Crds),
    /// Describe a kind, a data source or one of their fields
    Explain(explain::Explain),
    /// Check a provider against Kubernetes, rehearse an upgrade, or run lifecycle scenarios
    #[command(subcommand)]
    Compat(compat::Command),
    /// Fetch and list provider binaries, or pack them into an image
    #[command(subcommand)]
    Provider(provider::Command),
    /// Serve the engine over gRPC, as a sidecar beside a controller
    Serve(serve::Serve),
    /// Reconcile the custom resources of a cluster
    Controller(controller::Controller),
    /// Print a completion script for a shell
    Completions(completions::Completions),
}

/// The flags that every command takes.
#[derive(Args, Clone)]
#[command(next_help_heading = "Common options")]
pub struct Common {
    /// A folder of provider binaries, in Terraform's mirror layout or flat. Repeatable
    #[arg(long = "plugin-dir", value_name = "DIR", global = true, env = "TFBRIDGE_PLUGIN_DIR", value_delimiter = ':')]
    pub plugin_dirs: Vec<PathBuf>,
    /// Where schemas, fetched providers and modules are kept [default: tfbridge in the user's cache folder]
    #[arg(long, value_name = "DIR", global = true, env = "TFBRIDGE_CACHE_DIR")]
    pub cache_dir: Option<PathBuf>,
    /// Where the local records are kept [default: .tfbridge]
    #[arg(long = "state", value_name = "DIR", global = true, env = "TFBRIDGE_STATE")]
    pub named_state: Option<PathBuf>,
    /// The value of terraform.workspace. Each workspace has its own records
    #[arg(long, value_name = "NAME", global = true, default_value = DEFAULT_WORKSPACE, value_parser = workspace_name)]
    pub workspace: String,
    /// Encrypt records with this key, 32 bytes in base64. Repeatable: the first writes, and all read
    #[arg(long = "state-key-file", value_name = "FILE", global = true)]
    #[arg(env = "TFBRIDGE_STATE_KEY_FILE", value_delimiter = ':')]
    pub key_files: Vec<PathBuf>,
    /// The folder of that workspace's records, and those keys.
    #[arg(skip)]
    pub state: Folder,
    /// The output format; markdown is for plan and compat, junit for compat, dot and mermaid for tree
    #[arg(short, long, value_name = "FORMAT", global = true, default_value = "text")]
    pub output: Format,
    #[command(flatten)]
    fetch: fetch::Fetch,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
    Markdown,
    Junit,
    Dot,
    Mermaid,
}

const DEFAULT_STATE: &str = ".tfbridge";
const DEFAULT_WORKSPACE: &str = "default";

/// It becomes the name of a folder.
fn workspace_name(name: &str) -> Result<String, &'static str> {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c)) && !name.starts_with('.');
    if is_plain && !name.is_empty() { Ok(name.to_owned()) } else { Err("use letters, digits, '-', '_' and '.'") }
}

async fn dispatch(Cli { command, mut common }: Cli) -> anyhow::Result<ExitCode> {
    common.state.keys = common.key_files.iter().map(|path| Key::read(path)).collect::<Result<_, _>>()?;
    common.state.path = common.named_state.clone().unwrap_or_else(|| DEFAULT_STATE.into());
    if common.workspace != DEFAULT_WORKSPACE {
        common.state.path.extend([WORKSPACES, &common.workspace]);
    }
    let is_plan = matches!(command, Command::Local(local::Command::Plan { .. }));
    let is_compat = matches!(command, Command::Compat(_));
    anyhow::ensure!(is_plan || is_compat || common.output != Format::Markdown, "only plan and compat take -o markdown");
    anyhow::ensure!(is_compat || common.output != Format::Junit, "only compat takes -o junit");
    let is_drawing = matches!(common.output, Format::Dot | Format::Mermaid);
    anyhow::ensure!(!is_drawing || matches!(command, Command::Tree(_)), "only tree takes -o dot and -o mermaid");
    match command {
        Command::Local(command) => local::run(command, &common).await,
        Command::Convert(convert) => convert.run(&common).await,
        Command::Approve(approve) => approve.run(&common).await,
        Command::Status(status) => status.run(&common).await,
        Command::Tree(target) => inspect::tree::run(target, &common).await,
        Command::History(target) => inspect::history::run(target, &common).await,
        Command::Reconcile(reconcile) => reconcile.run(&common).await,
        Command::Import(import) => import.run(&common).await,
        Command::Crds(crds) => crds.run(&common).await,
        Command::Explain(explain) => explain.run(&common).await,
        Command::Compat(command) => command.run(&common).await,
        Command::Provider(command) => command.run(&common).await,
        Command::Completions(completions) => completions.run(),
        Command::Serve(serve) => serve.run(&common).await,
        Command::Controller(controller) => controller.run(&common).await,
    }
}

/// Providers do most of a server's work, and threads that have little to do spend their time waking each other.
fn runtime(command: &Command) -> std::io::Result<Runtime> {
    if !matches!(command, Command::Serve(_) | Command::Controller(_)) {
        return Runtime::new();
    }
    match std::thread::available_parallelism().map_or(1, NonZero::get).div_ceil(CORES_PER_SERVER_THREAD) {
        1 => Builder::new_current_thread().enable_all().build(),
        threads => Builder::new_multi_thread().worker_threads(threads).enable_all().build(),
    }
}

pub fn run() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        // Clap would exit with 2, which `plan --detailed-exitcode` uses for changes.
        Err(error) => {
            let is_printed = error.print().err().is_none_or(|error| error.kind() == ErrorKind::BrokenPipe);
            return if is_printed && !error.use_stderr() { ExitCode::SUCCESS } else { ExitCode::FAILURE };
        }
    };
    open_files::raise_limit();
    let result = runtime(&cli.command).context("cannot start").and_then(|runtime| {
        let result = runtime.block_on(dispatch(cli));
        // A prompt may still be blocked on standard input.
        runtime.shutdown_background();
        result
    });
    result.unwrap_or_else(|error| {
        crate::ui::terminal::error(&format!("{error:#}"));
        ExitCode::FAILURE
    })
}
