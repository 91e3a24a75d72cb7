//! Takes every resource of a stack through the engine, in the order of their inputs.

pub mod action;
pub mod apply;
mod apply_input;
pub mod claims;
pub mod converted_secrets;
pub mod delete;
pub mod evaluate;
pub mod expand;
pub mod instance;
pub mod load;
pub mod moves;
pub mod plan;
pub mod preview;
pub mod protection;
pub mod readers;
pub mod reporter;
pub mod restore;
pub mod serials;
pub mod step;
pub mod surroundings;
pub mod take_over;
pub mod unit;
pub mod walk;

use std::{collections::HashMap, sync::Arc};

use anyhow::bail;
use bytes::Bytes;
use parking_lot::Mutex;
use serde_json::json;

pub use reporter::Cancellation;
pub use unit::{Goal, Unit};

use self::{
    preview::Preview,
    reporter::Reporter,
    surroundings::Surroundings,
    unit::State,
    walk::{Direction, walk},
};
use crate::{
    engine::{self, Engine, Policy, Related, Request, SharedReads},
    graph::{Dependencies, Needs, Order, Owners},
    manifest::{
        self, Class, Manifest, ObjectRef,
        stack::{Object, Stack},
    },
    status::{Problem, ProblemReason, Reason},
    store::RecordStore,
};

/// Each member of a cycle is told the whole of it, which would cost the square of a huge one.
const MAX_CYCLE: usize = 200;

/// On a person's own machine, the author of the manifests also owns the process.
pub const POLICY: Policy = Policy {
    has_implicit_objects: true,
    allows_any_data_source: true,
    inherits_environment: true,
    blocks_on_input_errors: true,
    fits_status: false,
    audits_providers: false,
    approval_command: |_, plan_id| format!("tfbridge apply --approve {plan_id}"),
    state_flags: "",
};

#[derive(Clone)]
pub struct Context {
    pub engine: Engine,
    pub store: Arc<dyn RecordStore>,
    pub reporter: Arc<dyn Reporter>,
    pub stop: Cancellation,
    pub parallelism: usize,
    pub approvals: Vec<String>,
    /// What a person is told to run with `--approve`.
    pub command: String,
    /// See [`Request::state_flags`].
    pub state_flags: String,
    /// See [`Request::digest_key`]. Without one, a first plan's id takes a slow hash.
    pub digest_key: Bytes,
    /// It is also the `store`. Only for plans.
    pub cluster: Option<Arc<Preview>>,
    pub surroundings: Arc<Surroundings>,
    /// Whoever ends the run closes them, before the engine shuts down.
    pub reads: Arc<SharedReads>,
}

impl Context {
    /// For a run that is never applied.
    pub fn for_reading(
        engine: Engine,
        store: Arc<dyn RecordStore>,
        reporter: Arc<dyn Reporter>,
        stop: Cancellation,
    ) -> Self {
        let (approvals, command, digest_key, reads, cluster, surroundings) = Default::default();
        Self {
            engine,
            store,
            reporter,
            stop,
            parallelism: 10,
            approvals,
            command,
            state_flags: String::new(),
            digest_key,
            reads,
            cluster,
            surroundings,
        }
    }

    /// Plans against a cluster's records, if there is one.
    pub fn against(self, cluster: Option<Arc<Preview>>) -> Self {
        match cluster {
            Some(it) => Self { store: it.clone(), digest_key: it.digest_key.clone(), cluster: Some(it), ..self },
            None => self,
        }
    }
}

pub struct Run {
    pub context: Context,
    pub units: Vec<Unit>,
    stack: Stack,
    /// The objects of the stack, but for the resources among the units.
    others: HashMap<ObjectRef, Arc<Manifest>>,
    index: HashMap<ObjectRef, usize>,
    /// By the specs and by the records as they were when the run began.
    dependencies: Dependencies,
    /// By the specs alone.
    order: Order,
    /// The claims of the records, and during the plan also those that it would store.
    owners: Mutex<Owners>,
    forecasts: readers::Forecasts,
}

/// Which values of its inputs a reader is given.
#[derive(Clone, Copy, PartialEq)]
pub enum View {
    Planned,
    Applied,
    Recorded,
}

/// What becomes of a record that has no manifest.
pub enum Absence {
    Goal(Goal),
    /// It is deleted, and its remote object stays.
    Forget,
}

impl Run {
    /// For `validate`: the resources and provider configs, without records.
    pub fn of_specs(context: Context, stack: Stack) -> anyhow::Result<Arc<Self>> {
        let has_spec = |class| matches!(class, Class::Resource | Class::ProviderConfig | Class::ClusterProviderConfig);
        let objects = stack.objects.values().filter(|object| has_spec(object.id.class()));
        let units = objects.map(|object| Unit::written(object, Goal::Converge, Ok(None))).collect();
        Self::new(context, stack, units)
    }

    /// `written` is the goal of the resources in the files, and `absence` decides about the other records.
    pub fn of_records(
        context: Context,
        stack: Stack,
        written: Goal,
        absence: impl Fn(&ObjectRef) -> Absence,
    ) -> anyhow::Result<Arc<Self>> {
        let store = &context.store;
        let resources = stack.objects.values().filter(|object| object.id.class() == Class::Resource);
        let mut units: Vec<_> =
            resources.map(|object| Unit::written(object, written, context.store.read(&object.id))).collect();
        if context.cluster.is_none() {
            let others = store.list()?.into_iter().filter(|id| !stack.objects.contains_key(id));
            units.extend(others.map(|id| match absence(&id) {
                Absence::Goal(goal) => Unit::recorded(store.read(&id), id, goal),
                Absence::Forget => Unit::recorded(store.read(&id), id, Goal::Delete).abandoning(),
            }));
        }
        Self::new(context, stack, units)
    }

    /// The objects of the stack that are given a goal, and no other records.
    pub fn of_chosen(
        context: Context,
        stack: Stack,
        goal: impl Fn(&ObjectRef) -> Option<Goal>,
    ) -> anyhow::Result<Arc<Self>> {
        let chosen = stack.objects.iter().filter_map(|(id, object)| Some((object, goal(id)?)));
        let units = chosen.map(|(object, goal)| Unit::written(object, goal, context.store.read(&object.id))).collect();
        Self::new(context, stack, units)
    }

    fn new(context: Context, stack: Stack, mut units: Vec<Unit>) -> anyhow::Result<Arc<Self>> {
        let index: HashMap<_, _> = units.iter().enumerate().map(|(at, unit)| (unit.id.clone(), at)).collect();
        let others = stack.objects.values().filter(|it| !it.id.has_record() || !index.contains_key(&it.id));
        let others = others.map(Object::parse).chain(stack.input_grants()).map(|it| (it.id.clone(), Arc::new(it)));
        let decides_needs =
            |id: &ObjectRef| id.is_config() || matches!(id.class(), Class::InputGrant | Class::Namespace);
        let around = context.surroundings.objects.iter().filter(|(id, _)| decides_needs(id));
        let others: HashMap<_, _> =
            around.map(|(id, found)| (id.clone(), found.object.clone())).chain(others).collect();
        for unit in &mut units {
            unit.needs = unit.manifest.needs(|id| others.get(id).cloned());
        }
        let (dependencies, order, owners, forecasts) = Default::default();
        let mut run = Self { context, units, stack, others, index, dependencies, order, owners, forecasts };
        run.dependencies = run.dependencies_by(|_| true);
        run.order = Order::new(run.units.iter().map(|it| run.numbers(run.dependencies.inputs(&it.id))).collect());
        for knot in &run.order.knots {
            if knot.len() > MAX_CYCLE {
                bail!("{} and {} other resources read each other in a cycle", run.units[knot[0]].id, knot.len() - 1);
            }
            for &member in knot {
                run.units[member].cycle = run.dependencies.cycle(&run.units[member].id);
            }
        }
        run.reset_claims();
        Ok(Arc::new(run))
    }

    /// Between the units that have not been deleted. `with_record` says whose records count beside their specs.
    fn dependencies_by(&self, with_record: impl Fn(&Unit) -> bool) -> Dependencies {
        let mut dependencies = Dependencies::default();
        for config in self.others.values().filter(|object| object.id.is_config()) {
            dependencies.set_needs(&config.id, Needs::of(config, false));
        }
        for (id, object) in self.others.iter().filter(|(id, _)| !id.is_input_grants()) {
            dependencies.sharing.set(id, Some(object));
        }
        self.stack.objects.keys().for_each(|id| dependencies.sharing.imply_namespace(&id.namespace));
        for (secret, writer) in &self.stack.writers {
            dependencies.set_writer(secret, Some(writer.clone()));
        }
        for unit in self.units.iter().filter(|unit| unit.goal == Goal::Converge || unit.has_record()) {
            let mut needs = Needs::of(&unit.manifest, unit.goal == Goal::Delete);
            needs.has_moved = unit.state().summary.has_moved;
            needs.named.extend(unit.instance.iter().flat_map(|instance| instance.sources().cloned()));
            dependencies.set_needs(&unit.id, needs);
            if with_record(unit) && unit.instance.is_none() {
                dependencies.set_applied(&unit.id, &unit.state().summary.links);
            }
            dependencies.set_predecessors(&unit.id, unit.state().summary.links.predecessors.clone());
        }
        dependencies
    }

    /// The positions of those that are units.
    fn numbers<'a>(&self, ids: impl IntoIterator<Item = &'a ObjectRef>) -> Vec<usize> {
        ids.into_iter().filter_map(|id| self.index.get(id).copied()).collect()
    }

    pub fn unit(&self, id: &ObjectRef) -> Option<&Unit> {
        self.index.get(id).map(|&at| &self.units[at])
    }

    pub fn inputs(&self, at: usize) -> impl Iterator<Item = &Unit> {
        self.order.inputs[at].iter().map(|&input| &self.units[input])
    }

    pub fn object(&self, id: &ObjectRef) -> Option<&Object> {
        self.stack.objects.get(id)
    }

    /// A request for the unit as things stand, for a caller that has questions of its own for the engine.
    pub fn request_for(&self, unit: &Unit) -> Request {
        self.request(unit, if unit.goal == Goal::Converge { View::Applied } else { View::Recorded })
    }

    fn set_synced(&self, state: &mut State, reason: Reason, message: &str) {
        Arc::make_mut(&mut state.status).set_synced(reason, message, &self.context.engine.clock().now_text());
    }

    /// A failure of the runner's own.
    fn fail(&self, unit: &Unit, reason: Reason, problem: ProblemReason, message: String) {
        let mut state = unit.state();
        self.set_synced(&mut state, reason, &message);
        Arc::make_mut(&mut state.status).problems.push(Problem::error(problem, "", message));
    }

    /// Visits the units that have this goal, until a stop is asked for.
    async fn each<F>(
        self: &Arc<Self>,
        order: &Order,
        direction: Direction,
        goal: Goal,
        visit: impl Fn(Arc<Self>, usize) -> F,
    ) where
        F: Future<Output = ()> + Send + 'static,
    {
        let visit = |at: usize| {
            let wanted = self.units[at].goal == goal && !self.context.stop.asked.is_cancelled();
            let work = wanted.then(|| visit(self.clone(), at));
            async {
                if let Some(work) = work {
                    work.await;
                }
            }
        };
        walk(order, direction, self.context.parallelism, visit).await;
    }

    fn request(&self, unit: &Unit, view: View) -> Request {
        let writers = unit.needs.iter().filter_map(|id| self.stack.writers.get(id));
        let related = unit.needs.iter().chain(writers).filter_map(|id| Some((id.clone(), self.related(id, view)?)));
        let (related, last_serial) = (related.collect(), unit.state().last_serial);
        let granted = unit.state().granted.clone();
        let mut returned_readers = unit.state().summary.awaits.clone();
        returned_readers.retain(|reader| self.unit(reader).is_some_and(|it| it.goal == Goal::Converge));
        Request {
            returned_readers,
            manifest: unit.manifest.clone(),
            record: unit.state().record.clone(),
            related,
            approvals: self.context.approvals.clone(),
            cycle: if unit.goal == Goal::Converge { unit.cycle.clone() } else { Vec::new() },
            command: self.context.cluster.is_none().then(|| self.context.command.clone()),
            state_flags: self.context.state_flags.clone(),
            digest_key: self.context.digest_key.clone(),
            retry_now: true,
            checks_result: true,
            shared: Some(self.context.reads.clone()),
            only_listed_types: self.context.cluster.is_some(),
            last_serial,
            granted,
            ..Request::default()
        }
    }

    fn related(&self, id: &ObjectRef, view: View) -> Option<Related> {
        if let Some(writer) = self.stack.writers.get(id) {
            return self.written_secret(id, &self.units[*self.index.get(writer)?], view);
        }
        if let Some(marker) = apply_input::related(id, view) {
            return Some(marker);
        }
        if let Some(object) = self.others.get(id).cloned() {
            return Some(Related { object, ..Related::default() });
        }
        let Some(unit) = self.unit(id) else {
            let around = self.context.surroundings.objects.get(id).cloned();
            return around.or_else(|| self.context.cluster.as_ref()?.related(id));
        };
        let object = unit.manifest.clone();
        if view == View::Recorded {
            let status = unit.summary().map(|summary| Arc::new(summary.status));
            return Some(Related { object, status, record: unit.state().record.clone(), planned: None });
        }
        let state = unit.state();
        let (record, planned) = match view {
            View::Planned => (state.record_after(&state.unsaved), state.planned.clone()),
            _ => (state.record.clone(), None),
        };
        (unit.goal == Goal::Converge).then(|| Related { object, status: Some(state.status.clone()), record, planned })
    }

    fn written_secret(&self, id: &ObjectRef, writer: &Unit, view: View) -> Option<Related> {
        let secret = match view {
            View::Recorded => {
                // In a cycle, gathering its inputs would lead back here.
                let reads_inputs = !writer.manifest.spec.inputs_of_secret().is_empty()
                    && self.dependencies.cycle(&writer.id).is_empty();
                let record = writer.state().record.clone()?;
                let related = if reads_inputs { self.request(writer, view).related } else { Default::default() };
                engine::written_secret(&writer.manifest, &record, &engine::recorded_inputs(&writer.manifest, &related))?
            }
            _ if writer.status().errors().next().is_some() => return None,
            _ => writer.state().secret.clone()?,
        };
        let owners = manifest::written_by(&writer.id);
        let metadata = json!({"name": id.name, "namespace": id.namespace, "ownerReferences": owners});
        let object = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata});
        Some(Related { planned: Some(secret.values), ..Related::of(object) })
    }
}
