//! The local commands on manifests.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::ensure;
use futures::future::OptionFuture;

use super::{
    options::{RunOptions, Task},
    run::Command,
    warnings::{warn_of_leftovers, warn_of_spare_approvals},
};
use crate::{
    engine::Engine,
    manifest::stack::Stack,
    runner::{Goal, Run, action::Rest, converted_secrets, load, preview::Preview},
    source::{Location, SourceError},
    store::folder::Store,
    ui::{errors::report_errors, terminal},
};

pub async fn perform(command: &mut Command<'_>) -> anyhow::Result<ExitCode> {
    let (options, engine) = (command.options, command.engine);
    ensure!(options.from_state.is_none(), "--from-state: only Terraform files have a state file");
    let mut cluster = OptionFuture::from(options.cluster.as_ref().map(Preview::connect)).await.transpose()?;
    let read = match &mut cluster {
        Some(cluster) => read_preview(options, engine, cluster).await?,
        None if options.root.variables.0.is_empty() => read_files(&options.root.paths, &options.state, engine).await,
        None => Err(vec![Location::named("--var and --var-file").error("only Terraform files have variables")]),
    };
    let stack = match read {
        Ok(stack) => stack,
        Err(errors) => return Ok(report_errors(&errors)),
    };
    let context = command.context(cluster)?;
    if options.task == Task::Validate {
        return command.validate(Run::of_specs(context, stack)?).await;
    }
    let written = if options.destroy { Goal::Delete } else { Goal::Converge };
    let run = Run::of_resources(context, stack, written, options.unwanted())?;
    if let Err(errors) = command.plan(&run, &[]).await? {
        return Ok(report_errors(&errors));
    }
    command.show_plan(&run, &Rest::default())?;
    warn_of_leftovers(&run, &HashSet::new());
    warn_of_spare_approvals(options, &run);
    match options.task {
        Task::Apply { yes } => {
            command.consent(&run, yes).await?;
            command.apply(&run).await
        }
        _ => Ok(command.plan_code(&run, false)),
    }
}

pub async fn read_files(paths: &[PathBuf], state: &Path, engine: &Engine) -> Result<Stack, Vec<SourceError>> {
    let mut stack = Stack::new(load::load(paths, state, &terminal::warn)?)?;
    converted_secrets::supply(&mut stack, &Store::new(state))?;
    load::settle_unquoted(&mut stack, engine).await?;
    Ok(stack)
}

async fn read_preview(
    options: &RunOptions,
    engine: &Engine,
    cluster: &mut Preview,
) -> anyhow::Result<Result<Stack, Vec<SourceError>>> {
    let is_terraform = load::terraform::is_named(&options.root.paths) || !options.root.variables.0.is_empty();
    ensure!(!is_terraform, "a cluster takes manifests: run `tfbridge convert` on Terraform files first");
    let objects = load::load(&options.root.paths, &options.state, &terminal::warn);
    let mut stack = match objects.and_then(Stack::new).and_then(|it| cluster.place(it)) {
        Ok(stack) => stack,
        errors => return Ok(errors),
    };
    cluster.complete(&mut stack).await?;
    Ok(load::settle_unquoted(&mut stack, engine).await.map(|()| stack))
}
