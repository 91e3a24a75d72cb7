//! `validate`, `plan`, `apply` and `destroy`, from the files to the exit status.

use std::{
    collections::HashSet,
    io::{self, IsTerminal},
    path::{Path, PathBuf},
    process::ExitCode,
    sync::Arc,
};

use anyhow::{Context as _, bail, ensure};
use futures::future::OptionFuture;

use super::outputs::Outputs;
use crate::{
    engine::Engine,
    manifest::stack::Stack,
    runner::{
        Context, Goal, Run, Unit,
        action::{self, PlannedAction},
        converted_secrets, load,
        preview::{Preview, Source},
        protection,
        serials::SerialFile,
    },
    source::{Location, SourceError},
    status::Status,
    store::folder::Store,
    terraform::{Assignment, Lowered, Variables},
    ui::{
        errors::{MAX_LISTED, report_errors},
        markdown,
        progress::Progress,
        render, signals,
        terminal::{self, BOLD, paint},
    },
};

pub const DEFAULT_STATE: &str = ".tfbridge";
const CHANGES: u8 = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Task {
    Validate,
    Plan { detailed_exit_code: bool },
    Apply { yes: bool },
}

pub struct RunOptions {
    pub task: Task,
    pub paths: Vec<PathBuf>,
    pub variables: Variables,
    pub state: PathBuf,
    pub cache: PathBuf,
    /// Delete the resources in the files.
    pub destroy: bool,
    /// Delete those that have a record and no manifest.
    pub prune: bool,
    pub approvals: Vec<String>,
    pub parallelism: usize,
    pub json: bool,
    pub markdown: bool,
    /// Plan against this cluster.
    pub cluster: Option<Source>,
}

impl RunOptions {
    /// The command that would carry out this run's plans, as a shell takes it.
    fn command(&self) -> String {
        let word = |path: &PathBuf| terminal::shell_word(path);
        let mut words = vec![format!("tfbridge {}", if self.destroy { "destroy" } else { "apply" })];
        words.extend(self.paths.iter().map(word));
        words.extend(self.variables.0.iter().map(|assignment| match assignment {
            // The value may be secret.
            Assignment::Value { name, .. } => format!("--var {name}=..."),
            Assignment::File(path) => format!("--var-file {}", word(path)),
        }));
        words.extend((self.state.as_os_str() != DEFAULT_STATE).then(|| format!("--state {}", word(&self.state))));
        words.extend(self.prune.then(|| "--prune".to_owned()));
        words.join(" ")
    }
}

pub async fn execute(options: RunOptions, engine: Engine) -> anyhow::Result<ExitCode> {
    let (mut run, mut outputs) = (None, None);
    let result = perform(&options, &engine, &mut run, &mut outputs).await;
    engine.shutdown().await;
    if options.markdown && (result.is_err() || run.is_none()) {
        terminal::print(markdown::FAILURE).context("cannot write the result")?;
    }
    let code = result.unwrap_or_else(|error| {
        terminal::error(&format!("{error:#}"));
        ExitCode::FAILURE
    });
    if options.json {
        let units = run.as_deref().map(listed).unwrap_or_default();
        for unit in &units {
            unit.status().errors().for_each(|problem| terminal::tell(&format!("{}\n", render::problem(unit, problem))));
        }
        let items = units.iter().map(|unit| render::item(&unit.id, &unit.status())).collect();
        let mut list = terminal::list(items);
        if let Some(outputs) = outputs {
            list["outputs"] = outputs.json();
        }
        terminal::print_json(&list).context("cannot write the result")?;
    }
    Ok(code)
}

/// Leaves the run in `started`, so that its statuses are printed however it ends.
async fn perform(
    options: &RunOptions,
    engine: &Engine,
    started: &mut Option<Arc<Run>>,
    values: &mut Option<Outputs>,
) -> anyhow::Result<ExitCode> {
    let mut cluster = OptionFuture::from(options.cluster.as_ref().map(Preview::connect)).await.transpose()?;
    let read = match &mut cluster {
        Some(cluster) => read_preview(options, engine, cluster).await?.map(|stack| (stack, Lowered::default())),
        None => read_stack(options, engine).await,
    };
    let (stack, lowered) = match read {
        Ok(read) => read,
        Err(errors) => return Ok(report_errors(&errors)),
    };
    let (store, progress) = (Store::new(&options.state), Progress::default());
    let _lock = matches!(options.task, Task::Apply { .. }).then(|| store.lock()).transpose()?;
    let stop = signals::watch(engine.clone(), progress.clone()).context("cannot watch for signals")?;
    let (parallelism, approvals) = (options.parallelism, options.approvals.clone());
    let (engine, command) = (engine.clone(), options.command());
    let digest_key = cluster.as_ref().map(|cluster| cluster.digest_key.clone()).unwrap_or_default();
    let cluster = cluster.map(Arc::new);
    let (store, reporter) = (Arc::new(store), Arc::new(progress.clone()));
    let context = Context { engine, store, reporter, stop, parallelism, approvals, command, digest_key, cluster };
    if options.task == Task::Validate {
        return validate(options, started.insert(Run::of_specs(context, stack)?)).await;
    }
    let written = if options.destroy { Goal::Delete } else { Goal::Converge };
    let absent = if options.prune { Goal::Delete } else { Goal::LeaveAlone };
    let run = started.insert(Run::of_resources(context, stack, written, absent)?);
    let serial_file = SerialFile::read(&options.cache, &options.state);
    if options.cluster.is_none() {
        serial_file.serials.tell(run);
    }
    let mut protected = protection::refusals(run, &lowered.protected);
    protected.extend(protection::implied_moves(run));
    if !protected.is_empty() {
        if options.markdown {
            terminal::print(markdown::FAILURE)?;
        }
        return Ok(report_errors(&protected));
    }
    if let Some(file) = lowered.state_file
        && run.units.iter().all(|unit| unit.state().record.is_none())
    {
        let advice = "to take its resources over, run tfbridge convert with --from-state";
        terminal::warn(&format!("{} is not read, and there are no records\n  {advice}", file.display()));
    }
    unless_stopped(run, progress.reminding("Planning", run.plan())).await?;
    if let Some(cluster) = &run.context.cluster {
        run.flag_unseen_readers().await;
        run.units.iter().for_each(|unit| cluster.flag_provisional_id(unit));
    }
    let units = listed(run);
    show(options, || if options.markdown { markdown::plan(&units) } else { plan_text(&units) })?;
    report_leftovers(options, run);
    match options.task {
        Task::Apply { yes } => {
            let code = apply(options, run, yes).await;
            serial_file.keep(run);
            let code = code?;
            if code != ExitCode::SUCCESS || options.destroy || lowered.outputs.is_empty() {
                return Ok(code);
            }
            let (read, errors) = Outputs::read(run, &lowered.outputs).await;
            let read = values.insert(read);
            show(options, || read.text())?;
            Ok(if errors.is_empty() { code } else { report_errors(&errors) })
        }
        _ if units.iter().any(|unit| has_failed(unit)) => Ok(ExitCode::FAILURE),
        Task::Plan { detailed_exit_code: true } if has_changes(&units) => Ok(CHANGES.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}

/// Also returns what Terraform files hold besides their objects.
async fn read_stack(options: &RunOptions, engine: &Engine) -> Result<(Stack, Lowered), Vec<SourceError>> {
    if load::terraform::is_named(&options.paths) {
        if options.prune {
            load::terraform::check_all_read(&options.paths).map_err(|error| vec![error])?;
        }
        let mut lowered = load::terraform::lower(&options.paths, &options.variables, engine, None).await?;
        lowered.warnings.iter().for_each(|warning| terminal::warn(warning));
        return Ok((Stack::new(std::mem::take(&mut lowered.objects))?, lowered));
    }
    if !options.variables.0.is_empty() {
        return Err(vec![Location::named("--var and --var-file").error("only Terraform files have variables")]);
    }
    Ok((read_files(&options.paths, &options.state, engine).await?, Lowered::default()))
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
    let is_terraform = load::terraform::is_named(&options.paths) || !options.variables.0.is_empty();
    ensure!(!is_terraform, "a cluster takes manifests: run `tfbridge convert` on Terraform files first");
    let objects = load::load(&options.paths, &options.state, &terminal::warn);
    let mut stack = match objects.and_then(Stack::new).and_then(|it| cluster.place(it)) {
        Ok(stack) => stack,
        errors => return Ok(errors),
    };
    cluster.complete(&mut stack).await?;
    Ok(load::settle_unquoted(&mut stack, engine).await.map(|()| stack))
}

async fn validate(options: &RunOptions, run: &Arc<Run>) -> anyhow::Result<ExitCode> {
    unless_stopped(run, run.validate()).await?;
    let invalid = run.units.iter().filter(|unit| has_failed(unit)).count();
    let summary = format!("{} valid, {invalid} with problems.", run.units.len() - invalid);
    show(options, || format!("{}{}\n", render::resources(&run.units), paint(BOLD, &summary)))?;
    Ok(if invalid == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn apply(options: &RunOptions, run: &Arc<Run>, yes: bool) -> anyhow::Result<ExitCode> {
    let units = listed(run);
    let had_changes = has_changes(&units);
    if had_changes && !yes {
        unless_stopped(run, consent(options, &units)).await??;
    }
    let planned: Vec<_> = units.iter().map(|unit| unit.status()).collect();
    run.apply().await;
    let is_finished = units.iter().all(|unit| unit.state().is_synced());
    let is_news = |(unit, planned): &(&&Unit, Arc<Status>)| {
        let has_new_problems = unit.status().problems != planned.problems;
        has_new_problems || had_changes && !unit.state().is_synced()
    };
    let news: Vec<_> = units.iter().zip(planned).filter(is_news).map(|(unit, _)| *unit).collect();
    if had_changes || !news.is_empty() {
        show(options, || format!("\n{}{}\n", render::resources(news), paint(BOLD, &action::apply_summary(&units))))?;
    }
    ensure!(is_finished || !run.context.stop.asked.is_cancelled(), "interrupted; what had finished is saved");
    Ok(if is_finished { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Asks about each waiting plan, then about the whole.
async fn consent(options: &RunOptions, units: &[&Unit]) -> anyhow::Result<()> {
    let reads_stdin = options.paths.iter().any(|path| path.as_os_str() == "-");
    if reads_stdin || !io::stdin().is_terminal() {
        bail!("nothing was changed: there is no terminal to ask on. Give --yes to go ahead without a prompt");
    }
    if options.json || !io::stdout().is_terminal() {
        terminal::tell(&plan_text(units));
    }
    terminal::tell("\n");
    for unit in units {
        if let Some(id) = unit.awaited_approval() {
            let question =
                format!("Approve plan {id}, {} {}?", PlannedAction::of(unit).phrase(), render::title(&unit.id));
            let confirmed = terminal::confirm(&question).await;
            unit.state().confirmed = confirmed;
        }
    }
    let goes_ahead =
        |unit: &&Unit| PlannedAction::of(unit).is_change() && (!unit.awaits_person() || unit.state().confirmed);
    ensure!(units.iter().any(goes_ahead), "nothing was changed: every change still waits");
    let question = if options.destroy { "Delete these resources?" } else { "Apply these changes?" };
    ensure!(terminal::confirm(question).await, "cancelled; nothing was changed");
    Ok(())
}

async fn unless_stopped<T>(run: &Run, work: impl Future<Output = T>) -> anyhow::Result<T> {
    let asked = &run.context.stop.asked;
    match asked.run_until_cancelled(work).await {
        Some(result) if !asked.is_cancelled() => Ok(result),
        _ => bail!("interrupted; nothing was changed"),
    }
}

fn listed(run: &Run) -> Vec<&Unit> {
    run.units.iter().filter(|unit| unit.goal != Goal::LeaveAlone).collect()
}

fn has_failed(unit: &Unit) -> bool {
    PlannedAction::of(unit) == PlannedAction::Failed || unit.status().errors().next().is_some()
}

fn has_changes(units: &[&Unit]) -> bool {
    units.iter().any(|unit| PlannedAction::of(unit).is_change())
}

fn plan_text(units: &[&Unit]) -> String {
    format!("{}{}\n", render::resources(units.iter().copied()), paint(BOLD, &action::plan_summary(units)))
}

fn show(options: &RunOptions, text: impl FnOnce() -> String) -> anyhow::Result<()> {
    if options.json { Ok(()) } else { terminal::print(&text()).context("cannot write to standard output") }
}

/// Records without a manifest, and approvals without a plan.
fn report_leftovers(options: &RunOptions, run: &Run) {
    let absent: Vec<_> = run.units.iter().filter(|unit| unit.goal == Goal::LeaveAlone).collect();
    if !absent.is_empty() {
        let mut names: Vec<_> = absent.iter().take(MAX_LISTED).map(|unit| render::title(&unit.id)).collect();
        names.extend((absent.len() > MAX_LISTED).then(|| format!("and {} more", absent.len() - MAX_LISTED)));
        let advice = "--prune deletes such resources, and `tfbridge state rm` forgets one";
        terminal::warn(&format!("recorded but not in these files, so left alone: {}\n  {advice}", names.join(", ")));
    }
    let ids: HashSet<_> = run.units.iter().filter_map(|unit| Some(unit.status().plan.as_ref()?.id.clone())).collect();
    for approval in options.approvals.iter().filter(|approval| !ids.contains(*approval)) {
        terminal::warn(&format!("--approve {approval} matches no plan: it was used already, or the plan has changed"));
    }
}
