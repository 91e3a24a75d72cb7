//! The steps of `validate`, `plan`, `apply` and `destroy`, whatever the files are.

use std::{collections::HashSet, process::ExitCode, sync::Arc};

use anyhow::{Context as _, bail, ensure};

use super::{
    manifests,
    options::{RunOptions, Task},
    outputs::Outputs,
    prompt, terraform,
};
use crate::{
    engine::{Engine, SharedReads},
    runner::{
        Context, Goal, Run, Unit,
        action::{self, PlannedAction, Rest},
        load,
        preview::Preview,
        protection,
        serials::SerialFile,
    },
    source::SourceError,
    status::Status,
    store::folder::{Lock, Store},
    terraform::Orphan,
    ui::{
        markdown,
        progress::Progress,
        render, signals,
        terminal::{self, BOLD, paint},
    },
};

const CHANGES: u8 = 2;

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
    let result =
        if is_terraform { terraform::perform(&mut command).await } else { manifests::perform(&mut command).await };
    command.reads.close().await.iter().for_each(|warning| terminal::warn(warning));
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
        let context = Context {
            engine: self.engine.clone(),
            store: Arc::new(store),
            reporter: Arc::new(self.progress.clone()),
            stop: signals::watch(self.engine.clone(), self.progress.clone()).context("cannot watch for signals")?,
            parallelism: options.parallelism,
            approvals: options.approvals.clone(),
            command: options.command(),
            state_flags: options.state_flags(),
            digest_key: Default::default(),
            cluster: None,
            surroundings: Arc::default(),
            reads: self.reads.clone(),
        };
        Ok(context.against(cluster.map(Arc::new)))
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

    pub fn show_plan(&mut self, run: &Run, rest: &Rest) -> anyhow::Result<()> {
        self.report.has_shown_plan = true;
        let render = if self.options.markdown { markdown::plan } else { render::plan };
        self.show(|| render(&listed(run), rest))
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
            unless_stopped(&run.context, prompt::ask(self.options, &units)).await?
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

/// Nothing has failed or waits for a person, and the next expansion knows more than this one. The second always does,
/// since `timestamp()` and its like have values by then.
pub fn is_worth_another_round(run: &Run, round: usize) -> bool {
    let units = listed(run);
    let is_stuck = |unit: &&Unit| unit.status().errors().next().is_some() || unit.awaits_person();
    !units.iter().any(is_stuck) && (round == 1 || units.iter().any(|unit| !unit.state().done.is_empty()))
}
