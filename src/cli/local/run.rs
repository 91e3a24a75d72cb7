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

use super::{outputs::Outputs, terraform};
use crate::{
    cli::DEFAULT_WORKSPACE,
    engine::{Engine, SharedReads},
    manifest::{ObjectRef, stack::Stack},
    runner::{
        Context, Goal, Run, Unit,
        action::{self, PlannedAction},
        converted_secrets,
        load::{self, terraform::Root},
        preview::{Preview, Source},
        protection,
        serials::SerialFile,
    },
    source::{Location, SourceError},
    status::Status,
    store::folder::{Lock, Store},
    terraform::{Assignment, Orphan},
    ui::{
        errors::{MAX_LISTED, report_errors},
        markdown,
        progress::Progress,
        render, signals,
        terminal::{self, BOLD, paint},
    },
};

const CHANGES: u8 = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Task {
    Validate,
    Plan { detailed_exit_code: bool },
    Apply { yes: bool },
}

pub struct RunOptions {
    pub task: Task,
    /// Its paths may be those of manifests too.
    pub root: Root,
    /// A state file that takes the place of the records.
    pub from_state: Option<PathBuf>,
    pub state: PathBuf,
    /// As `--state` gave it.
    pub named_state: Option<PathBuf>,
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
        words.extend(self.root.paths.iter().map(word));
        words.extend(self.root.variables.0.iter().map(|assignment| match assignment {
            // The value may be secret.
            Assignment::Value { name, .. } => format!("--var {name}=..."),
            Assignment::File(path) => format!("--var-file {}", word(path)),
        }));
        words.extend(
            self.root
                .remote_states
                .iter()
                .map(|(name, path)| format!("--remote-state {}", word(&format!("{name}={}", path.display()).into()))),
        );
        words.extend(self.named_state.iter().map(|state| format!("--state {}", word(state))));
        words
            .extend((self.root.workspace != DEFAULT_WORKSPACE).then(|| format!("--workspace {}", self.root.workspace)));
        words.extend(self.prune.then(|| "--prune".to_owned()));
        words.join(" ")
    }

    /// The goal of the records that have no manifest.
    pub fn unwanted(&self) -> Goal {
        if self.prune { Goal::Delete } else { Goal::LeaveAlone }
    }
}

/// What a command has come to, however it ends.
#[derive(Default)]
pub struct Report {
    /// One for each round.
    pub runs: Vec<Arc<Run>>,
    pub outputs: Option<Outputs>,
    /// Further fields of the JSON result.
    pub details: Vec<(&'static str, serde_json::Value)>,
    pub has_shown_plan: bool,
}

/// What a command holds while it runs.
pub struct Command<'a> {
    pub options: &'a RunOptions,
    pub engine: &'a Engine,
    pub progress: Progress,
    pub report: Report,
    reads: Arc<SharedReads>,
    _lock: Option<Lock>,
}

pub async fn execute(options: RunOptions, engine: Engine) -> anyhow::Result<ExitCode> {
    let (progress, report, reads) = Default::default();
    let mut command = Command { options: &options, engine: &engine, progress, report, reads, _lock: None };
    let is_terraform = options.cluster.is_none() && load::terraform::is_named(&options.root.paths);
    let result = if is_terraform { terraform::perform(&mut command).await } else { command.perform().await };
    command.reads.close().await;
    engine.shutdown().await;
    let Report { runs, outputs, details, has_shown_plan } = command.report;
    if options.markdown && !has_shown_plan {
        terminal::print(markdown::FAILURE).context("cannot write the result")?;
    }
    let code = result.unwrap_or_else(|error| {
        terminal::error(&format!("{error:#}"));
        ExitCode::FAILURE
    });
    if options.json {
        // A later round has the last word on a resource, and an earlier one may have deleted others.
        let mut seen = HashSet::new();
        let mut units = Vec::from_iter(runs.iter().rev().flat_map(|run| listed(run)));
        units.retain(|unit| seen.insert(&unit.id));
        for unit in &units {
            unit.status().errors().for_each(|problem| terminal::tell(&format!("{}\n", render::problem(unit, problem))));
        }
        let mut list = terminal::list(units.into_iter().map(render::unit_item).collect());
        for (key, value) in details.into_iter().chain(outputs.map(|outputs| ("outputs", outputs.json()))) {
            list[key] = value;
        }
        terminal::print_json(&list).context("cannot write the result")?;
    }
    Ok(code)
}

impl Command<'_> {
    /// Takes the lock, if the command may write.
    pub fn context(&mut self, cluster: Option<Preview>) -> anyhow::Result<Context> {
        let (options, store) = (self.options, Store::new(&self.options.state));
        self._lock = matches!(options.task, Task::Apply { .. }).then(|| store.lock()).transpose()?;
        Ok(Context {
            engine: self.engine.clone(),
            store: Arc::new(store),
            reporter: Arc::new(self.progress.clone()),
            stop: signals::watch(self.engine.clone(), self.progress.clone()).context("cannot watch for signals")?,
            parallelism: options.parallelism,
            approvals: options.approvals.clone(),
            command: options.command(),
            digest_key: cluster.as_ref().map(|cluster| cluster.digest_key.clone()).unwrap_or_default(),
            cluster: cluster.map(Arc::new),
            reads: self.reads.clone(),
        })
    }

    /// For manifests.
    async fn perform(&mut self) -> anyhow::Result<ExitCode> {
        let (options, engine) = (self.options, self.engine);
        ensure!(options.from_state.is_none(), "--from-state: only Terraform files have a state file");
        let mut cluster = OptionFuture::from(options.cluster.as_ref().map(Preview::connect)).await.transpose()?;
        let read = match &mut cluster {
            Some(cluster) => read_preview(options, engine, cluster).await?,
            None if options.root.variables.0.is_empty() => {
                read_files(&options.root.paths, &options.state, engine).await
            }
            None => Err(vec![Location::named("--var and --var-file").error("only Terraform files have variables")]),
        };
        let stack = match read {
            Ok(stack) => stack,
            Err(errors) => return Ok(report_errors(&errors)),
        };
        let context = self.context(cluster)?;
        if options.task == Task::Validate {
            return self.validate(Run::of_specs(context, stack)?).await;
        }
        let written = if options.destroy { Goal::Delete } else { Goal::Converge };
        let run = Run::of_resources(context, stack, written, options.unwanted())?;
        if let Err(errors) = self.plan(&run, &[]).await? {
            return Ok(report_errors(&errors));
        }
        self.show_plan(&run, "")?;
        warn_of_leftovers(&run, &HashSet::new());
        warn_of_spare_approvals(options, &run);
        match options.task {
            Task::Apply { yes } => {
                self.consent(&run, yes).await?;
                self.apply(&run).await
            }
            _ => Ok(self.plan_code(&run, false)),
        }
    }

    pub async fn validate(&mut self, run: Arc<Run>) -> anyhow::Result<ExitCode> {
        self.report.runs.push(run.clone());
        unless_stopped(&run.context, run.validate()).await?;
        let invalid = run.units.iter().filter(|unit| has_failed(unit)).count();
        let summary = format!("{} valid, {invalid} with problems.", run.units.len() - invalid);
        self.show(|| format!("{}{}\n", render::resources(&run.units), paint(BOLD, &summary)))?;
        Ok(if invalid == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    fn serial_file(&self) -> SerialFile {
        SerialFile::read(&self.options.cache, &self.options.state)
    }

    /// The inner errors forbid the whole run.
    pub async fn plan(&mut self, run: &Arc<Run>, orphans: &[Orphan]) -> anyhow::Result<Result<(), Vec<SourceError>>> {
        self.report.runs.push(run.clone());
        if self.options.cluster.is_none() && self.options.from_state.is_none() {
            self.serial_file().serials.tell(run);
        }
        let protected = protection::refusals(run, orphans);
        if !protected.is_empty() {
            return Ok(Err(protected));
        }
        unless_stopped(&run.context, self.progress.reminding("Planning", run.plan())).await?;
        if let Some(cluster) = &run.context.cluster {
            run.flag_unseen_readers().await;
            run.units.iter().for_each(|unit| cluster.flag_provisional_id(unit));
        }
        Ok(Ok(()))
    }

    /// `more` has a line for each thing that the plan leaves out.
    pub fn show_plan(&mut self, run: &Run, more: &str) -> anyhow::Result<()> {
        self.report.has_shown_plan = true;
        let (units, more) = (listed(run), terminal::harmless(more));
        self.show(|| match self.options.markdown {
            true if more.is_empty() => markdown::plan(&units),
            true => format!(
                "{}\n{}",
                markdown::plan(&units),
                String::from_iter(more.lines().map(|line| format!("    {line}\n")))
            ),
            false => plan_text(&units) + &more,
        })
    }

    pub fn plan_code(&self, run: &Run, has_more: bool) -> ExitCode {
        let units = listed(run);
        match self.options.task {
            _ if units.iter().any(|unit| has_failed(unit)) => ExitCode::FAILURE,
            Task::Plan { detailed_exit_code: true } if has_more || has_changes(&units) => CHANGES.into(),
            _ => ExitCode::SUCCESS,
        }
    }

    /// Fails unless the plan may be applied.
    pub async fn consent(&self, run: &Run, yes: bool) -> anyhow::Result<()> {
        let units = listed(run);
        if yes || !has_changes(&units) {
            Ok(())
        } else {
            unless_stopped(&run.context, ask(self.options, &units)).await?
        }
    }

    pub async fn apply(&self, run: &Arc<Run>) -> anyhow::Result<ExitCode> {
        let units = listed(run);
        let had_changes = has_changes(&units);
        let planned: Vec<_> = units.iter().map(|unit| unit.status()).collect();
        run.apply().await;
        self.serial_file().keep(run);
        let is_finished = units.iter().all(|unit| unit.state().is_synced());
        let is_news = |(unit, planned): &(&&Unit, Arc<Status>)| {
            let has_new_problems = unit.status().problems != planned.problems;
            let state = unit.state();
            has_new_problems || had_changes && !state.is_synced() && !state.is_provisional
        };
        let news: Vec<_> = units.iter().zip(planned).filter(is_news).map(|(unit, _)| *unit).collect();
        if had_changes || !news.is_empty() {
            self.show(|| format!("\n{}{}\n", render::resources(news), paint(BOLD, &action::apply_summary(&units))))?;
        }
        ensure!(is_finished || !run.context.stop.asked.is_cancelled(), "interrupted; what had finished is saved");
        Ok(if is_finished { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    pub fn show(&self, text: impl FnOnce() -> String) -> anyhow::Result<()> {
        if self.options.json { Ok(()) } else { terminal::print(&text()).context("cannot write to standard output") }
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

/// Asks about each waiting plan, then about the whole.
async fn ask(options: &RunOptions, units: &[&Unit]) -> anyhow::Result<()> {
    let reads_stdin = options.root.paths.iter().any(|path| path.as_os_str() == "-");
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

pub async fn unless_stopped<T>(context: &Context, work: impl Future<Output = T>) -> anyhow::Result<T> {
    let asked = &context.stop.asked;
    match asked.run_until_cancelled(work).await {
        Some(result) if !asked.is_cancelled() => Ok(result),
        _ => bail!("interrupted; nothing was changed"),
    }
}

pub fn listed(run: &Run) -> Vec<&Unit> {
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

/// Records without a manifest, but for those that are `explained`.
pub fn warn_of_leftovers(run: &Run, explained: &HashSet<&ObjectRef>) {
    let absent: Vec<_> =
        run.units.iter().filter(|it| it.goal == Goal::LeaveAlone && !explained.contains(&it.id)).collect();
    if !absent.is_empty() {
        let mut names: Vec<_> = absent.iter().take(MAX_LISTED).map(|unit| render::title(&unit.id)).collect();
        names.extend((absent.len() > MAX_LISTED).then(|| format!("and {} more", absent.len() - MAX_LISTED)));
        let advice = "--prune deletes such resources, and `tfbridge state rm` forgets one";
        terminal::warn(&format!("recorded but not in these files, so left alone: {}\n  {advice}", names.join(", ")));
    }
}

pub fn warn_of_spare_approvals(options: &RunOptions, run: &Run) {
    let ids: HashSet<_> = run.units.iter().filter_map(|unit| Some(unit.status().plan.as_ref()?.id.clone())).collect();
    for approval in options.approvals.iter().filter(|approval| !ids.contains(*approval)) {
        terminal::warn(&format!("--approve {approval} matches no plan: it was used already, or the plan has changed"));
    }
}
