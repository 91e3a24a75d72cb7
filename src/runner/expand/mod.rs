//! Expands Terraform files in stages: finds the facts that an expansion asks for, until it asks for none.

mod calls;
pub mod overlay;
pub mod remote_state;

use std::{
    collections::{BTreeMap, HashMap},
    path::PathBuf,
    sync::Arc,
};

use futures::{StreamExt, stream};

use self::overlay::Overlay;
use super::{Absence, Context, Goal, Run, View, plan::PlanCache, reporter::Event};
use crate::{
    engine::{RecordChange, RecordSummary, as_recorded, recorded_view},
    manifest::{
        Class, DEFAULT_NAMESPACE, ObjectRef,
        stack::{Object, Stack},
    },
    source::{Location, SourceError},
    statefile::{StateFile, address::Address},
    status::{Action, Problem},
    store::RecordStore,
    system::{blocking, random_bytes},
    terraform::{Configuration, Expansion, Facts, Fate, Lowered, Needs, Placement, Planned, Purpose, Read},
    value::{Value, json},
};

type Result<T, E = Vec<SourceError>> = std::result::Result<T, E>;

pub struct Expander<'a> {
    configuration: Arc<Configuration>,
    /// Its store is `overlay`.
    pub context: Context,
    pub overlay: Arc<Overlay>,
    pub facts: Facts,
    plans: PlanCache,
    /// Its instances take the place of all records.
    pub state: Option<StateFile>,
    pub remote_states: &'a [(String, PathBuf)],
    /// The objects are to be deleted, which takes only their records. So nothing is planned, and a read may fail.
    pub destroys: bool,
    /// The last error came from a provider, so it may pass.
    pub has_failed_call: bool,
}

fn located(formula: &Object, subject: &Address, problems: Vec<Problem>) -> Vec<SourceError> {
    problems.iter().map(|it| formula.origin.location(&it.field).error(format!("{subject}: {}", it.message))).collect()
}

impl<'a> Expander<'a> {
    pub fn new(
        configuration: &Arc<Configuration>,
        context: Context,
        purpose: Purpose,
        state: Option<StateFile>,
    ) -> Self {
        let overlay = Arc::new(Overlay::over(context.store.clone(), state.is_some()));
        let facts =
            Facts { purpose, time: context.engine.clock().now_text(), seed: random_bytes(), ..Facts::default() };
        let context = Context { store: overlay.clone(), ..context };
        Self {
            configuration: configuration.clone(),
            context,
            overlay,
            facts,
            plans: PlanCache::default(),
            state,
            remote_states: &[],
            destroys: false,
            has_failed_call: false,
        }
    }

    /// What the files come to as things are now. It may be called again after an apply.
    pub async fn lower(&mut self) -> Result<Lowered> {
        (self.facts.plans, self.facts.reads, self.plans) = Default::default();
        self.context.reads.forget_data();
        self.facts.existing = self.existing().map_err(|error| vec![self.location().error(format!("{error:#}"))])?;
        self.complete().await
    }

    /// What the files come to, beginning with the facts at hand.
    pub async fn complete(&mut self) -> Result<Lowered> {
        loop {
            match self.expand().await? {
                Expansion::Needs(needs) => self.find(needs).await.inspect_err(|_| self.has_failed_call = true)?,
                Expansion::Complete(lowered) if self.facts.purpose == Purpose::Validate => return Ok(lowered),
                Expansion::Complete(lowered) => {
                    self.place(&lowered.objects, &lowered.placements).await?;
                    return Ok(lowered);
                }
            }
        }
    }

    async fn expand(&mut self) -> Result<Expansion> {
        let (configuration, facts) = (self.configuration.clone(), std::mem::take(&mut self.facts));
        let expanded = blocking(move || (configuration.expand(&facts), facts)).await;
        let (expansion, facts) = expanded.map_err(|_| vec![self.location().error("the expansion was cut short")])?;
        self.facts = facts;
        expansion
    }

    fn location(&self) -> Location {
        Location::named(self.configuration.folder().display())
    }

    fn existing(&self) -> anyhow::Result<BTreeMap<Address, Option<ObjectRef>>> {
        if let Some(state) = &self.state {
            return Ok(state.instances.iter().map(|instance| (instance.address.clone(), None)).collect());
        }
        if self.facts.purpose == Purpose::Validate {
            return Ok(BTreeMap::new());
        }
        let summary = |id: ObjectRef| {
            RecordSummary::of(&self.overlay.read(&id).ok()??).ok().filter(|it| it.object == id).map(|it| (id, it))
        };
        let mut records: BTreeMap<_, _> = self.overlay.list()?.into_iter().filter_map(summary).collect();
        // A move to another type writes the new record and then removes the old one, and a crash may have come between.
        let moved = records.values().flat_map(|heir| {
            let sources = heir.links.predecessors.iter().filter_map(|id| records.get(id));
            sources.filter(|it| it.lineage == heir.lineage && it.serial < heir.serial).map(|it| it.object.clone())
        });
        for source in Vec::from_iter(moved) {
            records.remove(&source);
            self.overlay.stage(source, None);
        }
        let own = records.into_iter().filter(|(id, _)| id.namespace == DEFAULT_NAMESPACE);
        Ok(own.filter_map(|(id, summary)| Some((summary.address?, Some(id)))).collect())
    }

    /// A run over these objects alone.
    pub fn run_over(&self, objects: &[Object]) -> Result<Arc<Run>> {
        let goal = |id: &ObjectRef| (id.class() == Class::Resource).then_some(Goal::Converge);
        let run = Run::of_chosen(self.context.clone(), Stack::new(objects.to_vec())?, goal);
        run.map_err(|error| vec![self.location().error(format!("{error:#}"))])
    }

    /// Gives the resources among these objects the records that they do not have on disk: from a state file, or from a
    /// resource of another type.
    async fn place(&self, objects: &[Object], placements: &[Placement]) -> Result<()> {
        let is_new = |it: &&Placement| it.holder.as_ref() != Some(&it.object) && !self.overlay.has_staged(&it.object);
        // An instance's inventory also lists a child that was never made, or whose move a crash has interrupted.
        let has_record =
            |it: &&Placement| it.holder.as_ref().is_none_or(|id| !matches!(self.overlay.read(id), Ok(None)));
        let placements = Vec::from_iter(placements.iter().filter(is_new).filter(has_record));
        if placements.is_empty() {
            return Ok(());
        }
        let run = self.run_over(objects)?;
        let placements = Vec::from_iter(placements.into_iter().filter_map(|it| Some((it, run.unit(&it.object)?))));
        if let Some(state) = &self.state {
            let by_address: HashMap<_, _> = state.instances.iter().map(|it| (&it.address, it)).collect();
            let instances = placements.iter().map(|(it, _)| (it.object.clone(), by_address[&it.from].clone()));
            run.take_over(Arc::new(instances.collect())).await;
        }
        let mut errors = Vec::new();
        for (placement, unit) in placements {
            if let Some(holder) = &placement.holder {
                run.move_record(unit, holder).await;
            }
            let RecordChange::Write(record) = unit.state().unsaved.clone() else {
                errors.extend(unit.errors());
                continue;
            };
            for problem in &unit.status().problems {
                self.context.reporter.report(&unit.id, Event::Warning(format!("{} {}", problem.message, problem.hint)));
            }
            self.overlay.stage(unit.id.clone(), Some(record));
            placement.holder.iter().for_each(|holder| self.overlay.stage(holder.clone(), None));
        }
        if errors.is_empty() { Ok(()) } else { Err(errors) }
    }

    async fn find(&mut self, needs: Needs) -> Result<()> {
        self.place(&needs.objects, &needs.placements).await?;
        let run = self.run_over(&needs.objects)?;
        // A conversion goes by the records if it can, so that it calls no cloud.
        let is_recorded = self.facts.purpose == Purpose::Convert && run.units.iter().all(|unit| unit.has_record());
        let view = if self.destroys || is_recorded { View::Recorded } else { View::Planned };
        if view == View::Planned {
            run.plan_with(&mut self.plans).await;
        }
        for (address, unit) in needs.names.iter().filter_map(|(address, id)| Some((address, run.unit(id)?))) {
            let (state, is_planned) = (unit.state(), view == View::Planned);
            let found = if is_planned {
                state.planned.as_deref().cloned().map(as_recorded)
            } else {
                state.record.as_deref().and_then(recorded_view)
            };
            let has_change = found.is_none() || state.status.action() != Action::None;
            self.facts.plans.insert(address.to_string(), Planned { view: found.unwrap_or(Value::Unknown), has_change });
        }
        let reads = stream::iter(Vec::from_iter(needs.reads.iter().map(|read| self.read(&run, read, view))));
        let reads: Vec<_> = reads.buffered(self.context.parallelism).collect().await;
        let mut errors = Vec::new();
        for (read, result) in needs.reads.iter().zip(reads) {
            let result = result.unwrap_or_else(|failures| {
                errors.extend(failures);
                None
            });
            self.facts.reads.insert(read.address.to_string(), result);
        }
        for (call, wanted) in needs.calls {
            let result = calls::call(&self.context.engine, &call, &wanted).await;
            errors.extend(result.map(|result| self.facts.results.insert(call, result)).err());
        }
        self.facts.names.extend(needs.names);
        match errors.is_empty() {
            _ if self.context.stop.asked.is_cancelled() => {
                Err(vec![self.location().error("interrupted; nothing was changed")])
            }
            true => Ok(()),
            false => Err(errors),
        }
    }

    /// Changes with the children that a data source comes after. If it changed with its readers too, one that never
    /// gives the same answer would be read and applied for ever.
    fn epoch_of(&self, read: &Read) -> String {
        let serial = |id: &ObjectRef| {
            Some(format!(" {id} {}", RecordSummary::of(self.context.surroundings.record(id)?).ok()?.serial))
        };
        read.after.iter().filter(|_| self.facts.instance.is_some()).filter_map(serial).collect()
    }

    async fn read(&self, run: &Run, read: &Read, view: View) -> Result<Option<Value>> {
        let (block, object) = (&read.schema.block, &read.reader.object);
        let cached = if self.facts.purpose == Purpose::Convert { self.state.as_ref() } else { None };
        let cached = cached.and_then(|state| state.data_sources.get(&read.address));
        if let Some(Ok(state)) = cached.map(|raw| json::decode(raw.get().as_bytes(), &read.schema.ty)) {
            return Ok(Some(block.view(&state)));
        }
        let result = match read.is_remote_state {
            true => run
                .evaluate(&read.reader, view)
                .await
                .map_err(|problems| located(object, &read.address, problems))
                .and_then(|arguments| {
                    let failed = |why| vec![read.location.error(format!("{}: {why}", read.address))];
                    remote_state::read(&read.address, arguments, self.remote_states).map_err(failed)
                }),
            false => run
                .read_data(&read.reader, Read::INPUT, view, self.epoch_of(read))
                .await
                .map_err(|problems| located(object, &read.address, problems)),
        };
        match result {
            Err(errors) if self.destroys => {
                errors
                    .iter()
                    .for_each(|error| self.context.reporter.report(&object.id, Event::Warning(error.to_string())));
                Ok(None)
            }
            // Its provider config is known only after the apply.
            result => result.map(|view| view.is_known().then_some(view)),
        }
    }

    /// The run over all that the files came to, which takes its objects from `lowered`.
    /// `unwanted` is the goal of the records that the files say nothing of.
    pub fn run(&mut self, lowered: &mut Lowered, unwanted: Goal) -> Result<Arc<Run>> {
        let fates: HashMap<_, _> =
            lowered.orphans.iter().filter_map(|it| Some((it.holder.as_ref()?, &it.fate))).collect();
        let written = if self.destroys { Goal::Delete } else { Goal::Converge };
        let absence = |id: &ObjectRef| match fates.get(id) {
            Some(Fate::Undecided(_)) if self.destroys => Absence::Goal(Goal::Delete),
            Some(Fate::Undecided(_)) => Absence::Goal(Goal::LeaveAlone),
            Some(Fate::Forgotten) => Absence::Forget,
            Some(Fate::Destroyed) => Absence::Goal(Goal::Delete),
            Some(Fate::Unwanted | Fate::Protected(_)) | None => Absence::Goal(unwanted),
        };
        let stack = Stack::new(std::mem::take(&mut lowered.objects))?;
        let run = Run::of_records(self.context.clone(), stack, written, absence);
        let run = run.map_err(|error| vec![self.location().error(format!("{error:#}"))])?;
        self.plans.lend(&run);
        if !self.destroys {
            run.take_in(lowered);
        }
        Ok(run)
    }

    /// Stores the records of moves to another type. The caller holds the lock.
    pub fn begin_apply(&mut self) -> std::io::Result<()> {
        self.facts.is_applying = true;
        self.overlay.commit()
    }

    /// Those that were made from the state file.
    pub fn staged_records(&self) -> Vec<(ObjectRef, bytes::Bytes)> {
        self.overlay.staged()
    }
}
