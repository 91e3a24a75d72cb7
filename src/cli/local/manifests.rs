//! The local commands on manifests.

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Context as _, ensure};
use futures::future::OptionFuture;

use super::{
    options::{RunOptions, Task},
    run::{Command, is_worth_another_round, unless_stopped},
    warnings::{warn_of_leftovers, warn_of_spare_approvals},
};
use crate::{
    engine::Engine,
    manifest::stack::Stack,
    runner::{
        Goal,
        action::Rest,
        converted_secrets,
        instance::{
            assembly::{Assembled, Assembly},
            catalogue::Catalogue,
        },
        load,
        preview::Preview,
    },
    source::{Location, SourceError},
    store::folder::{Folder, Store},
    ui::{errors::report_errors, terminal},
};

pub async fn perform(command: &mut Command<'_>) -> anyhow::Result<ExitCode> {
    let (options, engine) = (command.options, command.engine);
    ensure!(options.from_state.is_none(), "--from-state: only Terraform files have a state file");
    let mut cluster = OptionFuture::from(options.cluster.as_ref().map(Preview::connect)).await.transpose()?;
    let read = match &mut cluster {
        Some(cluster) => read_preview(options, engine, cluster).await?,
        None if options.root.variables.0.is_empty() => read_local(options, engine).await,
        None => Err(vec![Location::named("--var and --var-file").error("only Terraform files have variables")]),
    };
    let (stack, catalogue) = match read {
        Ok(read) => read,
        Err(errors) => return Ok(report_errors(&errors)),
    };
    let context = command.context(cluster)?;
    let assembly = || Assembly::new(context.clone(), stack.clone(), &catalogue);
    if options.task == Task::Validate {
        return command.validate(unless_stopped(&context, Box::pin(assembly().of_specs())).await??).await;
    }
    let written = if options.destroy { Goal::Delete } else { Goal::Converge };
    loop {
        let assembled = command.progress.reminding("Reading", assembly().of_records(written, options.unwanted()));
        let Assembled { run, protected, overlay } = unless_stopped(&context, assembled).await??;
        if let Err(errors) = command.plan(&run, &protected).await? {
            return Ok(report_errors(&errors));
        }
        command.show_plan(&run, &Rest::default())?;
        let children = run.units.iter().filter(|unit| unit.state().parent.is_some());
        warn_of_leftovers(&run, &children.map(|unit| &unit.id).collect());
        let (round, is_partial) =
            (command.report.runs.len(), run.units.iter().flat_map(|it| &it.instance).any(|it| it.is_partial()));
        if round == 1 && !is_partial {
            warn_of_spare_approvals(options, &run);
        }
        let Task::Apply { yes } = options.task else { return Ok(command.plan_code(&run, false)) };
        command.consent(&run, yes).await?;
        overlay.commit().context("cannot write the records of the moves")?;
        let code = command.apply(&run).await?;
        if !is_partial || !is_worth_another_round(&run, round) {
            return Ok(code);
        }
        context.reads.forget_data();
        command.show(|| "\nPlanning the rest.\n\n".to_owned())?;
    }
}

type Read = Result<(Stack, Catalogue), Vec<SourceError>>;

async fn read_local(options: &RunOptions, engine: &Engine) -> Read {
    let mut stack = read_files(&options.root.paths, &options.state, engine).await?;
    let (catalogue, errors) = Catalogue::read(&mut stack, engine, Some(&options.fetcher)).await;
    // A deletion needs no Module.
    if errors.is_empty() || options.destroy { Ok((stack, catalogue)) } else { Err(errors) }
}

pub async fn read_files(paths: &[PathBuf], state: &Folder, engine: &Engine) -> Result<Stack, Vec<SourceError>> {
    let mut stack = Stack::new(load::load(paths, state, &terminal::warn)?)?;
    converted_secrets::supply(&mut stack, &Store::new(state))?;
    load::settle_unquoted(&mut stack, engine).await?;
    Ok(stack)
}

async fn read_preview(options: &RunOptions, engine: &Engine, cluster: &mut Preview) -> anyhow::Result<Read> {
    let is_terraform = load::terraform::is_named(&options.root.paths) || !options.root.variables.0.is_empty();
    ensure!(!is_terraform, "a cluster takes manifests: run `tfbridge convert` on Terraform files first");
    let objects = load::load(&options.root.paths, &options.state, &terminal::warn);
    let mut stack = match objects.and_then(Stack::new).and_then(|it| cluster.place(it)) {
        Ok(stack) => stack,
        Err(errors) => return Ok(Err(errors)),
    };
    let (catalogue, errors) = Catalogue::read_for_preview(&mut stack, engine, &options.fetcher, cluster).await?;
    if !errors.is_empty() && !options.destroy {
        return Ok(Err(errors));
    }
    Ok(load::settle_unquoted(&mut stack, engine).await.map(|()| (stack, catalogue)))
}
