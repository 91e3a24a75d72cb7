//! Takes every resource of a stack through the engine, in the order of their inputs.

mod apply;
mod delete;
mod evaluate;
mod plan;
mod step;
mod take_over;
mod unit;

use std::{
    collections::{BTreeSet, HashMap},
    io,
    sync::{Arc, OnceLock},
};

use anyhow::bail;
use bytes::Bytes;
use parking_lot::Mutex;
use serde_json::json;

pub use unit::{Goal, Unit};

use super::{
    graph::{Graph, Order},
    progress::Progress,
    remote::Preview,
    signals::Stop,
    stack::{Object, Stack},
    store::Store,
};
use crate::{
    engine::{self, Engine, Related, Request},
    manifest::{self, Class, ObjectRef},
};

/// Each member of a cycle is told the whole of it, which would cost the square of a huge one.
const MAX_CYCLE: usize = 200;

pub struct Context {
    pub engine: Engine,
    pub store: Store,
    pub progress: Progress,
    pub stop: Stop,
    pub parallelism: usize,
    pub approvals: Vec<String>,
    /// What a person is told to run with `--approve`.
    pub command: String,
    /// Takes the place of `store`. Only for plans.
    pub cluster: Option<Arc<Preview>>,
}

impl Context {
    fn record(&self, id: &ObjectRef) -> io::Result<Option<Bytes>> {
        self.cluster.as_ref().map_or_else(|| self.store.read(id), |cluster| cluster.record(id))
    }
}

pub struct Run {
    pub context: Context,
    pub units: Vec<Unit>,
    stack: Stack,
    index: HashMap<ObjectRef, usize>,
    graph: Graph,
    /// Which unit manages each remote object. Only an import needs it, so it is built late.
    claims: OnceLock<Mutex<HashMap<String, usize>>>,
}

/// Which values of its inputs a reader is given.
#[derive(Clone, Copy, PartialEq)]
enum View {
    Planned,
    Applied,
    Recorded,
}

impl Run {
    /// For `validate`: the resources and provider configs, without records.
    pub fn of_specs(context: Context, stack: Stack) -> anyhow::Result<Arc<Self>> {
        let has_spec = |class| matches!(class, Class::Resource | Class::ProviderConfig | Class::ClusterProviderConfig);
        let objects = stack.objects.values().filter(|object| has_spec(object.id.class()));
        let units = objects.map(|object| Unit::written(object, Goal::Converge, Ok(None))).collect();
        Self::new(context, stack, units)
    }

    /// `written` is the goal of the resources in the files, and `absent` that of the other records.
    pub fn of_resources(context: Context, stack: Stack, written: Goal, absent: Goal) -> anyhow::Result<Arc<Self>> {
        let store = &context.store;
        let resources = stack.objects.values().filter(|object| object.id.class() == Class::Resource);
        let mut units: Vec<_> =
            resources.map(|object| Unit::written(object, written, context.record(&object.id))).collect();
        if context.cluster.is_none() {
            let others = store.list()?.into_iter().filter(|id| !stack.objects.contains_key(id));
            units.extend(others.map(|id| Unit::recorded(store.read(&id), id, absent)));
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
        let units = chosen.map(|(object, goal)| Unit::written(object, goal, context.record(&object.id))).collect();
        Self::new(context, stack, units)
    }

    fn new(context: Context, stack: Stack, mut units: Vec<Unit>) -> anyhow::Result<Arc<Self>> {
        for unit in &mut units {
            unit.needs =
                manifest::needs(&unit.manifest, |id| stack.objects.get(id).map(|found| found.manifest.clone()));
        }
        let index = units.iter().enumerate().map(|(at, unit)| (unit.id.clone(), at)).collect();
        let mut run = Self { context, units, stack, index, graph: Graph::default(), claims: OnceLock::new() };
        let inputs: Vec<Vec<usize>> = run.units.iter().map(|unit| run.sources(&unit.needs).collect()).collect();
        run.graph = Graph::new(inputs.clone());
        for knot in &run.graph.knots {
            if knot.len() > MAX_CYCLE {
                bail!("{} and {} other resources read each other in a cycle", run.units[knot[0]].id, knot.len() - 1);
            }
            for &member in knot {
                let reads = |id: &ObjectRef| {
                    let inside = inputs[run.index[id]].iter().filter(|input| knot.contains(input));
                    inside.map(|&input| run.units[input].id.clone()).collect::<Vec<_>>()
                };
                run.units[member].cycle = manifest::find_cycle(&run.units[member].id, reads);
            }
        }
        Ok(Arc::new(run))
    }

    /// The resources behind these objects: themselves, or the writers of Secrets.
    fn sources<'a>(&'a self, ids: &'a BTreeSet<ObjectRef>) -> impl Iterator<Item = usize> + 'a {
        let resources = ids.iter().map(|id| self.stack.writers.get(id).unwrap_or(id));
        resources.filter(|id| id.class() == Class::Resource).filter_map(|id| self.index.get(id).copied())
    }

    pub fn inputs(&self, at: usize) -> impl Iterator<Item = &Unit> {
        self.graph.inputs[at].iter().map(|&input| &self.units[input])
    }

    pub fn object(&self, id: &ObjectRef) -> Option<&Object> {
        self.stack.objects.get(id)
    }

    /// A request for the unit as things stand, for a caller that has questions of its own for the engine.
    pub fn request_for(&self, unit: &Unit) -> Request {
        self.request(unit, if unit.goal == Goal::Converge { View::Applied } else { View::Recorded })
    }

    /// Visits the units that have this goal, until a stop is asked for.
    async fn each<F>(self: &Arc<Self>, graph: &Graph, order: Order, goal: Goal, visit: impl Fn(Arc<Self>, usize) -> F)
    where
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
        graph.walk(order, self.context.parallelism, visit).await;
    }

    fn request(&self, unit: &Unit, view: View) -> Request {
        let related = unit.needs.iter().filter_map(|id| Some((id.clone(), self.related(id, view)?))).collect();
        Request {
            manifest: unit.manifest.clone(),
            record: unit.state().record.clone(),
            related,
            approvals: self.context.approvals.clone(),
            cycle: if unit.goal == Goal::Converge { unit.cycle.clone() } else { Vec::new() },
            command: self.context.cluster.is_none().then(|| self.context.command.clone()),
            digest_key: self.context.cluster.as_ref().map(|cluster| cluster.digest_key.clone()).unwrap_or_default(),
            retry_now: true,
            ..Request::default()
        }
    }

    fn related(&self, id: &ObjectRef, view: View) -> Option<Related> {
        if let Some(writer) = self.stack.writers.get(id) {
            return self.written_secret(id, &self.units[*self.index.get(writer)?], view);
        }
        let unit = self.index.get(id).filter(|_| id.class() == Class::Resource).map(|&at| &self.units[at]);
        let Some(unit) = unit else {
            let Some(found) = self.stack.objects.get(id) else { return self.context.cluster.as_ref()?.related(id) };
            return Some(Related { object: found.manifest.clone(), ..Related::default() });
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
        let state = writer.state();
        let secret = match view {
            View::Recorded => engine::written_secret(&writer.manifest, state.record.as_ref()?)?,
            _ => state.secret.clone().filter(|_| state.status.errors().next().is_none())?,
        };
        let object =
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": id.name, "namespace": id.namespace}});
        Some(Related { object: Arc::new(object), planned: Some(secret.values), ..Related::default() })
    }
}
