//! `convert --from-state`: a record for every instance in a state file, or for none.

use std::{collections::HashMap, fs::File, io, path::Path, sync::Arc};

use anyhow::{Context as _, ensure};
use bytes::Bytes;

use super::{
    heading::{self, Kept},
    outputs::formulas,
};
use crate::{
    engine::{Engine, RecordChange, RecordSummary},
    manifest::{
        ObjectRef, annotation,
        stack::{Object, Stack},
    },
    runner::{Context, Goal, Run, Unit},
    source::{Location, SourceError, text},
    statefile::{
        Heading, StateFile, StateInstance,
        address::{ADDRESS_ANNOTATION, Address},
    },
    status::{ConditionType, Problem},
    store::RecordStore,
    store::folder::Store,
    terraform::{Output, emit::pairing::pair},
    ui::{progress::Progress, render, signals, terminal},
};

const MAX_STATE_MIB: u64 = 256;
const PARALLELISM: usize = 10;

type Instances = HashMap<ObjectRef, StateInstance>;

/// Ready to be written.
pub struct Records {
    records: Vec<(ObjectRef, Bytes)>,
    kept: Kept,
    notes: Vec<String>,
}

pub fn address_of(object: &Object) -> Option<Address> {
    annotation(&object.manifest, ADDRESS_ANNOTATION)?.parse().ok()
}

/// The caller holds the lock.
pub async fn prepare(
    file: &Path,
    stack: Stack,
    outputs: &[Output],
    store: &Store,
    engine: &Engine,
) -> anyhow::Result<Result<Records, Vec<SourceError>>> {
    let (heading, instances, notes) = match read(file, &stack) {
        Ok(read) => read,
        Err(errors) => return Ok(Err(errors)),
    };
    let (instances, progress) = (Arc::new(instances), Progress::default());
    let stop = signals::watch(engine.clone(), progress.clone()).context("cannot watch for signals")?;
    let (engine, approvals, command) = (engine.clone(), Vec::new(), String::new());
    let context = Context {
        engine,
        store: Arc::new(store.clone()),
        reporter: Arc::new(progress),
        stop,
        parallelism: PARALLELISM,
        approvals,
        command,
        digest_key: Default::default(),
        cluster: None,
    };
    let run = Run::of_resources(context, stack, Goal::Converge, Goal::LeaveAlone)?;
    run.take_over(instances.clone()).await;
    ensure!(!run.context.stop.asked.is_cancelled(), "interrupted; nothing was written");
    // Records from two state files continue neither.
    let is_mixed =
        !store.list()?.is_empty() && heading::read(store)?.is_some_and(|old| old.heading.lineage != heading.lineage);
    let kept = if is_mixed { heading::fresh() } else { Kept::new(heading, formulas(outputs)) };
    Ok(collect(&run, &instances).map(|records| Records { records, kept, notes }))
}

/// Also returns what is worth telling about the entries that get no record.
fn read(file: &Path, stack: &Stack) -> Result<(Heading, Instances, Vec<String>), Vec<SourceError>> {
    let name = if file == Path::new("-") { "<stdin>".to_owned() } else { file.display().to_string() };
    let errors = |messages: Vec<String>| {
        messages.into_iter().map(|message| Location::named(&name).error(message)).collect::<Vec<_>>()
    };
    let source: Box<dyn io::Read> = match file == Path::new("-") {
        true => Box::new(io::stdin()),
        false => Box::new(File::open(file).map_err(|error| errors(vec![format!("cannot read: {error}")]))?),
    };
    let contents = text::read(&name, source, MAX_STATE_MIB).map_err(|error| vec![error])?;
    let state = StateFile::parse(contents.text()).map_err(errors)?;
    let addressed = || stack.objects.values().filter_map(|object| Some((address_of(object)?, object.id.clone())));
    let orphan = |address: &Address| {
        format!("{address} is in the state but not in the files. Add its block, or let Terraform destroy or forget it")
    };
    let instances =
        pair(state.instances, addressed().collect()).map_err(|all| errors(all.iter().map(orphan).collect()))?;
    let unmade = addressed().filter(|(_, id)| !instances.contains_key(id)).map(|(address, _)| address.to_string());
    let notes = [
        ("not in the state, so the next apply creates or imports", unmade.collect()),
        ("data sources get no record, because every plan reads them", state.data_sources),
    ];
    let notes = notes
        .iter()
        .filter(|(_, names)| !names.is_empty())
        .map(|(what, names)| format!("{what}: {}", names.join(", ")));
    let notes = notes.collect();
    Ok((state.heading, instances, notes))
}

fn collect(run: &Run, instances: &Instances) -> Result<Vec<(ObjectRef, Bytes)>, Vec<SourceError>> {
    let claim = |record: Option<Bytes>| RecordSummary::of(&record?).ok()?.claim;
    let claims: HashMap<_, _> =
        run.units.iter().filter_map(|it| Some((claim(it.state().record.clone())?, &it.id))).collect();
    let (mut records, mut errors) = (Vec::new(), Vec::new());
    for unit in run.units.iter().filter(|unit| instances.contains_key(&unit.id)) {
        let (path, address) = (run.context.store.path(&unit.id), &instances[&unit.id].address);
        let taken = |file: &Path, why: String| Location::named(file.display()).error(format!("{address} {why}"));
        let RecordChange::Write(record) = unit.state().unsaved.clone() else {
            errors.extend(failure(unit));
            continue;
        };
        if let Err(error) = run.context.store.read(&unit.id) {
            errors.push(taken(&path, format!("has a record that cannot be read here: {error}")));
        } else if path.symlink_metadata().is_ok() {
            let advice = "Leave out --from-state, give another --state, or forget it with `tfbridge state rm`";
            errors.push(taken(&path, format!("has a record already, as {}. {advice}", unit.id)));
        } else if let Some(owner) = claim(Some(record.clone())).and_then(|claim| claims.get(&claim)) {
            errors
                .push(taken(&run.context.store.path(owner), format!("is already managed by {}", render::title(owner))));
        }
        unit.status().problems.iter().for_each(|it| terminal::tell(&format!("{}\n", render::problem(unit, it))));
        records.push((unit.id.clone(), record));
    }
    if errors.is_empty() { Ok(records) } else { Err(errors) }
}

/// Never empty.
fn failure(unit: &Unit) -> Vec<SourceError> {
    let status = unit.status();
    let error = |field: &str, message: &str| {
        let location = unit.origin.as_ref().map_or_else(|| Location::named(""), |origin| origin.location(field));
        location.error(format!("{}: {}", unit.id, message.trim_end()))
    };
    let of_problem = |problem: &Problem| error(&problem.field, &format!("{}\n  {}", problem.message, problem.hint));
    let errors: Vec<_> = status.errors().map(of_problem).collect();
    let why = status.condition(ConditionType::Synced).map_or("no record was made", |synced| &synced.message);
    if errors.is_empty() { vec![error("", why)] } else { errors }
}

impl Records {
    pub fn write(self, store: &Store) -> anyhow::Result<()> {
        heading::write(store, &self.kept)?;
        store.add_all(&self.records).context("cannot write the records, so none is written")?;
        self.notes.iter().for_each(|note| terminal::note(note));
        let count = self.records.len();
        terminal::note(&format!("records written: {count}. Run `tfbridge plan`, and no longer apply with Terraform"));
        Ok(())
    }
}
