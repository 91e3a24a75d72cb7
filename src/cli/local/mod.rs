//! The local runner's commands.

mod backup;
pub mod families;
pub mod manifests;
mod options;
pub mod outputs;
mod prompt;
mod rekey;
mod restore;
mod run;
pub mod state;
mod state_move;
mod terraform;
mod warnings;

use std::{num::NonZeroUsize, path::PathBuf, process::ExitCode};

use clap::{Args, Subcommand};

use self::options::{RunOptions, Task};
use super::{
    Common, Format,
    convert::export::Export,
    remote::{self, transfer::Direction},
};
use crate::{
    cli::{setting::Setting, variables::TerraformFlags},
    store::folder::Store,
};

#[derive(Subcommand)]
pub enum Command {
    /// Check manifests against their providers, without credentials or records
    Validate(Files),
    /// Show what apply would do. Changes nothing
    Plan {
        #[command(flatten)]
        files: Files,
        #[command(flatten)]
        choices: Choices,
        /// Show what destroy would do
        #[arg(long)]
        destroy: bool,
        /// Exit with 2 if there are changes
        #[arg(long)]
        detailed_exitcode: bool,
        /// Plan Terraform files against this state file instead of the records; - is standard input
        #[arg(long, value_name = "FILE", conflicts_with = "cluster")]
        from_state: Option<PathBuf>,
        #[command(flatten)]
        preview: remote::Preview,
    },
    /// Plan, ask, and make the remote objects match the manifests
    Apply(Change),
    /// Plan, ask, and delete the resources in the manifests
    Destroy(Change),
    /// List, show, forget, move, back up and restore records
    #[command(subcommand)]
    State(StateCommand),
}

#[derive(Args)]
pub struct Files {
    /// Manifests or Terraform files, folders of them, or - for manifests on standard input
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    terraform: TerraformFlags,
    /// How many resources to work on at once
    #[arg(long, value_name = "N", default_value = "10")]
    parallelism: NonZeroUsize,
}

#[derive(Args, Default)]
pub struct Choices {
    /// Approve the waiting plan that has this id. Repeatable
    #[arg(long, value_name = "PLAN_ID")]
    approve: Vec<String>,
    /// Also delete the resources that have a record but no manifest
    #[arg(long)]
    prune: bool,
}

#[derive(Args)]
pub struct Change {
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    choices: Choices,
    /// Do not ask. A plan that waits for approval still waits
    #[arg(short, long)]
    yes: bool,
}

#[derive(Subcommand)]
pub enum StateCommand {
    /// List the records
    List(state::Listing),
    /// Show what a record knows, without its secrets
    Show(state::Selection),
    /// Forget a record, and an instance's children with it, and leave the remote objects. Keeps a backup
    Rm(state::Selection),
    /// Give a record to another name, namespace or address. Changes no remote object, and keeps a backup
    Mv(state_move::Move),
    /// Print the records as a Terraform state file, secrets included
    Export(Export),
    /// Move local records to a cluster, which then manages their objects
    Push(remote::Transfer),
    /// Copy a cluster's records here. Changes nothing in the cluster
    Pull(remote::Transfer),
    /// Write every record again with the first --state-key-file
    Rekey(rekey::Rekey),
    /// Write all records to one file, which holds their secrets
    Backup(backup::BackUp),
    /// Compare a backup with the records and the cloud, and bring back the lost records that are safe
    Restore(restore::Restore),
}

pub async fn run(command: Command, common: &Common) -> anyhow::Result<ExitCode> {
    let json = common.output == Format::Json;
    let (mut cluster, mut state_file) = (None, None);
    let (task, files, choices, destroy) = match command {
        Command::Validate(files) => (Task::Validate, files, Choices::default(), false),
        Command::Plan { files, choices, destroy, detailed_exitcode, from_state, preview } => {
            (cluster, state_file) = (preview.source(common)?, from_state);
            (Task::Plan { detailed_exit_code: detailed_exitcode }, files, choices, destroy)
        }
        Command::Apply(Change { files, choices, yes }) => (Task::Apply { yes }, files, choices, false),
        Command::Destroy(Change { files, choices, yes }) => (Task::Apply { yes }, files, choices, true),
        Command::State(StateCommand::Push(transfer)) => return transfer.run(Direction::Push, common).await,
        Command::State(StateCommand::Pull(transfer)) => return transfer.run(Direction::Pull, common).await,
        Command::State(StateCommand::Mv(moved)) => return moved.run(Store::new(&common.state), json).await,
        Command::State(StateCommand::Rekey(rekey)) => return rekey.run(common).await,
        Command::State(StateCommand::Backup(backup)) => return backup.run(common).await,
        Command::State(StateCommand::Restore(restore)) => return restore.run(common).await,
        Command::State(StateCommand::List(listing)) => return listing.run(common).await,
        Command::State(StateCommand::Show(selection)) => return selection.show(common).await,
        Command::State(StateCommand::Rm(selection)) => return selection.remove(common).await,
        Command::State(StateCommand::Export(export)) => {
            return export.run(&common.state, &common.engine(Setting::Local)?).await;
        }
    };
    let setting = if cluster.is_some() { Setting::Preview } else { Setting::Local };
    let options = RunOptions {
        task,
        root: files.terraform.root(files.paths, common)?,
        from_state: state_file,
        named_state: common.named_state.clone(),
        state: common.state.clone(),
        key_files: common.key_files.clone(),
        cache: common.cache()?,
        destroy,
        prune: choices.prune,
        approvals: choices.approve,
        parallelism: files.parallelism.get(),
        json,
        markdown: common.output == Format::Markdown,
        fetcher: common.fetcher(setting)?,
        cluster,
    };
    run::execute(options, common.engine(setting)?).await
}
