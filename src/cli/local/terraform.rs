//! The local commands on Terraform files, which may take several rounds of expanding, planning and applying.

use std::{collections::HashSet, process::ExitCode, sync::Arc};

use anyhow::{Context as _, ensure};
use serde_json::{Value as Json, json};

use super::{
    options::Task,
    outputs::Outputs,
    run::{Command, is_worth_another_round, listed, unless_stopped},
    warnings,
};
use crate::{
    manifest::{Class, stack::Stack},
    runner::{
        Goal, Run, View,
        action::{PlannedAction, Rest},
        expand::Expander,
        load,
    },
    source::SourceError,
    store::{RecordStore, folder::Store},
    terraform::{Configuration, Deferred, Fate, Lowered, Purpose, Timing},
    ui::{errors::report_errors, terminal},
};

/// Why a command ends early.
enum Failure {
    Files(Vec<SourceError>),
    Other(anyhow::Error),
}

impl From<Vec<SourceError>> for Failure {
    fn from(errors: Vec<SourceError>) -> Self {
        Self::Files(errors)
    }
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self::Other(error)
    }
}

pub async fn perform(command: &mut Command<'_>) -> anyhow::Result<ExitCode> {
    let mut rounds_done = 0;
    let result = rounds(command, &mut rounds_done).await;
    if result.is_err() && rounds_done > 0 {
        terminal::warn("the earlier rounds were applied; what follows is about the last one alone");
    }
    match result {
        Ok(code) => Ok(code),
        Err(Failure::Files(errors)) => Ok(report_errors(&errors)),
        Err(Failure::Other(error)) => Err(error),
    }
}

async fn rounds(command: &mut Command<'_>, rounds_done: &mut usize) -> Result<ExitCode, Failure> {
    let (options, root) = (command.options, &command.options.root);
    if options.prune {
        load::terraform::check_all_read(&root.paths).map_err(|error| vec![error])?;
    }
    if let Some(selected) = root.selected_workspace().filter(|it| *it != root.workspace) {
        terminal::warn(&format!(
            "Terraform has the workspace {selected:?} selected, and this run is in {:?}; see --workspace",
            root.workspace
        ));
    }
    let configuration = root.load(command.engine, None).await?;
    for (name, _) in root.remote_states.iter().filter(|(name, _)| !configuration.has_remote_state(name)) {
        terminal::warn(&format!("--remote-state {name} matches no terraform_remote_state in the files"));
    }
    let state = options.from_state.as_deref().map(load::state::read).transpose()?;
    if options.task != Task::Validate && state.is_none() {
        check_where_state_is(command, &configuration)?;
    }
    let purpose = if options.task == Task::Validate { Purpose::Validate } else { Purpose::Run };
    let context = command.context(None)?;
    let mut expander = Expander::new(&configuration, context.clone(), purpose, state);
    (expander.remote_states, expander.destroys) = (&root.remote_states, options.destroy);
    let mut warned = HashSet::new();
    loop {
        let mut lowered = unless_stopped(&context, command.progress.reminding("Reading", expander.lower())).await??;
        lowered.warnings.retain(|warning| warned.insert(warning.clone()));
        lowered.warnings.iter().for_each(|warning| terminal::warn(warning));
        if options.task == Task::Validate {
            return Ok(command.validate(Run::of_specs(context, Stack::new(lowered.objects)?)?).await?);
        }
        let run = expander.run(&mut lowered, options.unwanted())?;
        let has_more = plan(command, &run, &lowered).await?;
        let Task::Apply { yes } = options.task else { return Ok(command.plan_code(&run, has_more)) };
        command.consent(&run, yes).await?;
        expander.begin_apply().context("cannot write the records of the moves")?;
        let code = command.apply(&run).await?;
        if options.destroy {
            return Ok(code);
        }
        // Terraform deletes before such a read, and here deletions come last.
        let has_deleted = || listed(&run).iter().any(|unit| unit.goal == Goal::Delete && !unit.state().done.is_empty());
        let has_rest = lowered.is_partial || (lowered.has_ordered_reads && has_deleted());
        if !has_rest || !is_worth_another_round(&run, command.report.runs.len()) {
            return conclude(command, &run, &lowered, code).await;
        }
        *rounds_done += 1;
        command.show(|| "\nPlanning the rest.\n\n".to_owned())?;
    }
}

/// Without records, a plan would create again all that Terraform's own state has.
fn check_where_state_is(command: &Command, configuration: &Configuration) -> Result<(), Failure> {
    let (options, file) = (command.options, configuration.folder().join("terraform.tfstate"));
    let store = Store::new(&options.state);
    // The files would take the children for their own by their addresses, or else make them again.
    if let Some(id) = [store.list()?, store.given_away()?].concat().iter().find(|id| id.class() == Class::Instance) {
        let (folder, advice) = (options.state.display(), "Give its manifests, or for these files another --state");
        return Err(anyhow::anyhow!("{folder} has the records of the instance {id} of a Module. {advice}").into());
    }
    if !store.list()?.is_empty() || !store.given_away()?.is_empty() {
        return Ok(());
    }
    if let (Some(backend), None) = (configuration.backend(), &options.named_state) {
        let message = "the state is in this backend, which is not read, and there are no records\n  \
            To try a plan: tofu state pull | tfbridge plan . --from-state -\n  \
            To take the resources over: tofu state pull | tfbridge convert . --from-state -\n  \
            To start with no resources: give --state .tfbridge";
        return Err(vec![backend.error(message)].into());
    }
    if file.exists() {
        let advice = "to take its resources over, run tfbridge convert with --from-state";
        terminal::warn(&format!("{} is not read, and there are no records\n  {advice}", file.display()));
    }
    Ok(())
}

/// Plans and shows the plan. Returns whether there is more to do than its resources say.
async fn plan(command: &mut Command<'_>, run: &Arc<Run>, lowered: &Lowered) -> Result<bool, Failure> {
    let options = command.options;
    command.plan(run, &lowered.orphans).await??;
    if !options.destroy {
        // A check is looked at once in a command: here if nothing is applied, else after the apply.
        let is_due = |timing| timing != Timing::Check || !matches!(options.task, Task::Apply { .. });
        check_conditions(run, lowered, View::Planned, |timing, _| is_due(timing)).await?;
    }
    let (mut rest, mut deferred, mut gone) = (Rest::default(), Vec::new(), Vec::new());
    for Deferred { address, argument, location } in if options.destroy { &[][..] } else { &lowered.deferred } {
        let line = format!("Deferred: {address}, whose {argument} is known only after apply ({location}).");
        rest.0.push((PlannedAction::Deferred, line));
        deferred.push(json!({"address": address, "argument": argument}));
    }
    for orphan in lowered.orphans.iter().filter(|it| it.holder.is_none() && !matches!(it.fate, Fate::Undecided(_))) {
        let (action, word) = match orphan.fate {
            Fate::Forgotten => (PlannedAction::Forget, "forget"),
            _ => (PlannedAction::Delete, "delete"),
        };
        rest.0.push((action, format!("To {word}: {}, which is in the state but not in the files.", orphan.address)));
        gone.push(json!({"address": orphan.address.to_string(), "action": word}));
    }
    let details = [("deferred", deferred), ("onlyInState", gone)].into_iter().filter(|(_, items)| !items.is_empty());
    command.report.details = details.map(|(key, items)| (key, Json::from(items))).collect();
    command.show_plan(run, &rest)?;
    let undecided = lowered.orphans.iter().filter(|it| matches!(it.fate, Fate::Undecided(_)));
    warnings::warn_of_leftovers(run, &undecided.filter_map(|it| it.holder.as_ref()).collect());
    if !lowered.is_partial && command.report.runs.len() == 1 {
        warnings::warn_of_spare_approvals(options, run);
    }
    Ok(!rest.0.is_empty())
}

/// `is_due` is given a condition's timing, and whether it has a resource that checks it during an apply.
async fn check_conditions(
    run: &Run,
    lowered: &Lowered,
    view: View,
    is_due: impl Fn(Timing, bool) -> bool,
) -> Result<(), Vec<SourceError>> {
    let mut errors = Vec::new();
    for condition in lowered.conditions.iter().filter(|it| is_due(it.timing, it.owner.is_some())) {
        match run.holds(condition, view).await.err() {
            Some(error) if condition.timing == Timing::Check => terminal::warn(&error.to_string()),
            error => errors.extend(error),
        }
    }
    if errors.is_empty() { Ok(()) } else { Err(errors) }
}

/// After the last apply: the data sources that waited, the conditions and the outputs.
async fn conclude(
    command: &mut Command<'_>,
    run: &Run,
    lowered: &Lowered,
    code: ExitCode,
) -> Result<ExitCode, Failure> {
    let mut errors = Vec::new();
    for reader in lowered.late_reads.iter().filter(|reader| !run.is_held_up(reader, View::Applied)) {
        let problems = run.evaluate(reader, View::Applied).await.err().unwrap_or_default();
        errors.extend(problems.iter().map(|it| reader.object.origin.location(&it.field).error(&it.message)));
    }
    errors.extend(
        check_conditions(run, lowered, View::Applied, |_, has_owner| !has_owner).await.err().unwrap_or_default(),
    );
    if !lowered.outputs.is_empty() {
        let (outputs, failures) = Outputs::read(run, &lowered.outputs).await;
        command.show(|| outputs.text())?;
        command.report.outputs = Some(outputs);
        errors.extend(failures);
    }
    if !errors.is_empty() {
        return Err(errors.into());
    }
    let is_whole = || {
        ensure!(!lowered.is_partial, "a part of the files is still unknown, and was not applied");
        Ok(code)
    };
    Ok(if code == ExitCode::SUCCESS { is_whole()? } else { code })
}
