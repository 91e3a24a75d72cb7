//! `compat run`: takes real objects through the steps of scenarios, and destroys them again.
//!
//! A [`bench::Bench`] gives each scenario a folder of records and hands its manifests to the local runner.
//! The `given` objects are applied, each `step` is run, the subject is destroyed, OpenTofu has its turn if asked,
//! and the `given` objects are destroyed.

mod bench;
mod clean_up;
mod expect;
mod forgery;
mod import;
mod notes;
mod results;
mod scenario;
mod step;
mod tofu;

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    time::Instant,
};

use anyhow::{Context, Result, anyhow, ensure};
use futures::{StreamExt, stream};

use self::{
    bench::Bench,
    results::{Findings, Played, StepResult},
    scenario::Scenario,
    tofu::Tofu,
};
use super::report::Report;
use crate::{
    engine::Engine,
    manifest::{Class, stack::Object},
    runner::Cancellation,
    runner::load,
    source::SourceError,
    ui::{errors::report_errors, progress::Progress, signals, terminal},
};

pub struct ScenarioOptions {
    pub paths: Vec<PathBuf>,
    pub configs: Vec<PathBuf>,
    pub parallelism: usize,
    pub work_dir: PathBuf,
    /// For the command that cleans up after a failure.
    pub plugin_dirs: Vec<PathBuf>,
    /// The user's own records, which are never searched for files.
    pub state: PathBuf,
    pub tofu: Option<PathBuf>,
}

/// What all scenarios have in common.
struct Shared {
    engine: Engine,
    progress: Progress,
    stop: Cancellation,
    config: Vec<Object>,
    plugin_dirs: Vec<PathBuf>,
    tofu: Option<Tofu>,
}

pub async fn execute(options: ScenarioOptions, engine: Engine) -> Result<Report> {
    let (scenarios, config) = read(&options).map_err(|errors| {
        report_errors(&errors);
        anyhow!("nothing was run")
    })?;
    ensure!(!scenarios.is_empty(), "these files hold no scenario");
    let tofu = options.tofu.as_deref().map(Tofu::find).transpose()?;
    let progress = Progress::default();
    let stop = signals::watch(engine.clone(), progress.clone()).context("cannot watch for signals")?;
    let folder = make_folder(&options.work_dir)
        .with_context(|| format!("cannot keep records in {}; give --work-dir", options.work_dir.display()))?;
    let shared = Shared { engine, progress, stop, config, plugin_dirs: options.plugin_dirs, tofu };
    let play = async |(at, scenario): (usize, &Scenario)| {
        (at, Box::pin(play(&shared, scenario, folder.join((at + 1).to_string()))).await)
    };
    let mut played: Vec<_> =
        stream::iter(scenarios.iter().enumerate()).map(play).buffer_unordered(options.parallelism).collect().await;
    shared.engine.shutdown().await;
    // It stays if a scenario has kept its records.
    let _ = fs::remove_dir(&folder);
    played.sort_by_key(|(at, _)| *at);
    Ok(results::report(
        scenarios.iter().zip(played.into_iter().map(|(_, played)| played)).collect(),
        shared.tofu.is_some(),
    ))
}

fn read(options: &ScenarioOptions) -> Result<(Vec<Scenario>, Vec<Object>), Vec<SourceError>> {
    let scenarios = scenario::read(&options.paths, &options.state);
    let (scenarios, config) = match (scenarios, load::load(&options.configs, &options.state, &terminal::warn)) {
        (Ok(scenarios), Ok(config)) => (scenarios, config),
        (scenarios, config) => return Err(scenarios.err().into_iter().chain(config.err()).flatten().collect()),
    };
    crate::manifest::stack::Stack::new(config.clone())?;
    let resources = config.iter().filter(|object| object.id.class() == Class::Resource);
    let complaint = "--config takes no resources; put this one under a scenario's given";
    let errors = Vec::from_iter(resources.map(|object| object.origin.error("kind", complaint)));
    if errors.is_empty() { Ok((scenarios, config)) } else { Err(errors) }
}

fn make_folder(parent: &Path) -> std::io::Result<PathBuf> {
    fs::create_dir_all(parent)?;
    let private = fs::Permissions::from_mode(0o700);
    let folder = tempfile::Builder::new().prefix(".tfbridge-run-").permissions(private).tempdir_in(parent)?.keep();
    fs::File::open(parent)?.sync_all()?;
    folder.canonicalize()
}

async fn play(shared: &Shared, scenario: &Scenario, folder: PathBuf) -> Played {
    let mut played = Played { steps: scenario.steps.iter().map(StepResult::untried).collect(), ..Played::default() };
    let mut bench = match Bench::open(shared, scenario, folder) {
        Ok(bench) => bench,
        Err(error) => {
            played.set_up.conclude(Err(error), Instant::now());
            return played;
        }
    };
    let started = Instant::now();
    let outcome = step::set_up(&mut bench, &mut played).await;
    played.set_up.conclude(outcome, started);
    let mut goes_on = played.set_up.has_passed();
    for (step, result) in scenario.steps.iter().zip(&mut played.steps) {
        if goes_on {
            let started = Instant::now();
            let outcome = step::run(&mut bench, step, result).await;
            result.findings.conclude(outcome, started);
            goes_on = result.findings.has_passed();
            bench.progress.say(&format!("{}: {}", step.name, if goes_on { "passed" } else { "failed" }));
        }
    }
    finish(bench, &mut played).await;
    played
}

/// OpenTofu comes between, so that it finds the subject's name free and the `given` objects as the steps saw them.
async fn finish(mut bench: Bench<'_>, played: &mut Played) {
    let (started, mut findings) = (Instant::now(), Findings::default());
    let subject = clean_up::subject(&mut bench, &mut findings).await;
    findings.conclude(subject, started);
    if let Some(tofu) = &bench.shared.tofu {
        tofu.judge(&bench, &mut played.steps, &mut findings).await;
    }
    let started = Instant::now();
    // OpenTofu's object may need them in order to be deleted.
    let given = match bench.unfinished_tofu() {
        Some(_) => Ok(()),
        None => clean_up::given(&mut bench, &mut findings).await,
    };
    findings.conclude(given, started);
    played.finish = bench.close(&mut findings);
    played.clean_up = findings;
}
