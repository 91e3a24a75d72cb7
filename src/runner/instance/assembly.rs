//! Makes a local run of manifests among which are instances. Each is expanded once what it reads has been planned.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use super::{
    catalogue::Catalogue,
    expansion,
    local::{Instance, Leaving},
};
use crate::{
    engine::{InstanceRecord, Request, Stop},
    manifest::{
        Class, Manifest, ObjectRef, Rollout,
        stack::{Object, Stack},
        with_needs_of_configs,
    },
    module::{child::Parent, inventory::Child},
    runner::{
        Context, Goal, Run, Unit, View,
        expand::overlay::Overlay,
        moves::{self, Arrivals},
        plan::PlanCache,
        surroundings::Surroundings,
    },
    source::Location,
    status::{Problem, ProblemReason, Reason},
    terraform::{Fate, Orphan, Purpose},
};

pub struct Assembly<'a> {
    /// Its store is `overlay`.
    context: Context,
    overlay: Arc<Overlay>,
    catalogue: &'a Catalogue,
    /// With the children of the instances that are expanded.
    stack: Stack,
    instances: HashMap<ObjectRef, Arc<Instance>>,
    plans: PlanCache,
    arrivals: Arrivals,
}

pub struct Assembled {
    pub run: Arc<Run>,
    /// The protected children that the run would delete.
    pub protected: Vec<Orphan>,
    /// Has what moves do to the records, to be committed when the apply begins.
    pub overlay: Arc<Overlay>,
}

impl<'a> Assembly<'a> {
    pub fn new(context: Context, stack: Stack, catalogue: &'a Catalogue) -> Self {
        let overlay = Arc::new(Overlay::over(context.store.clone(), false));
        let (context, (instances, plans, arrivals)) =
            (Context { store: overlay.clone(), ..context }, Default::default());
        Self { context, overlay, catalogue, stack, instances, plans, arrivals }
    }

    /// For `validate`: the resources, instances and provider configs, without records.
    pub async fn of_specs(mut self) -> anyhow::Result<Arc<Run>> {
        self.expand_all(Purpose::Validate).await?;
        let objects = self.stack.objects.values().filter(|object| object.id.has_record() || object.id.is_config());
        let units = objects.map(|object| self.with_instance(Unit::written(object, Goal::Converge, Ok(None)))).collect();
        Run::new(self.context, self.stack, units)
    }

    /// The files' objects and the children of their instances, each of which must expand.
    pub async fn into_stack(mut self) -> anyhow::Result<Stack> {
        self.expand_all(Purpose::Run).await?;
        match self.instances.iter().filter_map(|(id, it)| Some((id, it.stop()?))).min_by_key(|(id, _)| *id) {
            Some((id, stop)) => anyhow::bail!("{id} cannot be expanded: {}", stop.message),
            None => Ok(self.stack),
        }
    }

    /// `written` is the goal of what is in the files, and `absent` that of the other records.
    pub async fn of_records(mut self, written: Goal, absent: Goal) -> anyhow::Result<Assembled> {
        self.arrivals = moves::stage(&self.overlay, &self.stack, Some(&self.context), (written, absent)).await?;
        // The record that a failed move was meant to get may be any of the others.
        let absent = if self.arrivals.values().all(Result::is_ok) { absent } else { Goal::LeaveAlone };
        if written == Goal::Converge {
            self.expand_all(Purpose::Run).await?;
        }
        let store = self.context.store.clone();
        let in_files = self.stack.objects.values().filter(|object| object.id.has_record());
        let mut units = Vec::from_iter(in_files.map(|it| Unit::written(it, written, store.read(&it.id))));
        let mut others =
            BTreeSet::from_iter(store.list()?.into_iter().filter(|id| !self.stack.objects.contains_key(id)));
        let instances = others.extract_if(.., |id| id.class() == Class::Instance);
        units.extend(instances.map(|id| Unit::recorded(store.read(&id), id, absent)));
        let (mut leaving, mut protected) = (BTreeMap::new(), Vec::new());
        for unit in units.iter_mut().filter(|unit| unit.id.class() == Class::Instance) {
            let instance = self.instances.get(&unit.id).cloned();
            let instance =
                instance.unwrap_or_else(|| Arc::new(Instance::unexpanded(self.record(&unit.manifest, &unit.id))));
            for (child, course) in instance.leaving(unit.goal) {
                let is_protected = self.is_protected(&child, unit) || unit.manifest.prevents_destroy();
                if let (Ok(address), Leaving::Deleted, true) = (child.address.parse(), course, is_protected) {
                    let location = unit.origin.as_ref().map_or(Location::named(&unit.id), |it| it.location(""));
                    protected.push(Orphan {
                        address,
                        holder: Some(child.object.clone()),
                        fate: Fate::Protected(location),
                    });
                }
                let (record, id) = (store.read(&child.object), child.object);
                let left = match course {
                    Leaving::Deleted => instance.bequeath(unit, Unit::recorded(record, id.clone(), Goal::Delete)),
                    Leaving::Forgotten => {
                        instance.bequeath(unit, Unit::recorded(record, id.clone(), Goal::Delete)).abandoning()
                    }
                    Leaving::Undecided => Unit::recorded(record, id.clone(), Goal::LeaveAlone),
                };
                leaving.insert(id, left);
            }
            unit.state().prunes = absent == Goal::Delete;
            unit.instance = Some(instance);
        }
        others.extend(leaving.iter().filter(|(_, child)| child.has_record()).map(|(id, _)| id.clone()));
        let other = |id| leaving.remove(&id).unwrap_or_else(|| Unit::recorded(store.read(&id), id, absent));
        units.extend(others.into_iter().map(other));
        for unit in &units {
            match self.arrivals.remove(&unit.id) {
                Some(Ok(source)) => unit.state().moved_from = Some(source.seen_from(&unit.id)),
                Some(Err(stop)) => unit.state().unmoved = Some(stop),
                None => {}
            }
        }
        let run = Run::new(self.context, self.stack, units)?;
        self.plans.lend(&run);
        run.take_in_instances();
        Ok(Assembled { run, protected, overlay: self.overlay })
    }

    /// A deletion expands nothing, but a Module in the files may have gained or lost a `prevent_destroy` since the apply.
    fn is_protected(&self, child: &Child, parent: &Unit) -> bool {
        let offer = self.catalogue.offer(&parent.manifest).ok().filter(|_| parent.goal == Goal::Delete);
        let written = offer.and_then(|(offer, _)| offer.configuration.protection(&child.address.parse().ok()?));
        written.map_or(child.is_protected, |protection| protection.is_some())
    }

    fn with_instance(&self, mut unit: Unit) -> Unit {
        unit.instance = self.instances.get(&unit.id).cloned();
        unit
    }

    fn record(&self, instance: &Manifest, id: &ObjectRef) -> Result<InstanceRecord, Stop> {
        let stored = self.context.store.read(id).map_err(|error| Stop::invalid_record(error.to_string()))?;
        let mut record = InstanceRecord::open(id, stored.as_deref()).map_err(Stop::invalid_record)?;
        if self.stack.objects.contains_key(id) {
            record.take_in(instance, &self.context.engine.clock().now_text());
        }
        Ok(record)
    }

    /// What the instance's own pass looks up.
    fn needs(&self, instance: &Manifest) -> BTreeSet<ObjectRef> {
        let configs = self.catalogue.offer(instance).map(|(offer, _)| offer.needs(instance)).unwrap_or_default();
        let object = |id: &ObjectRef| self.stack.needed(id);
        with_needs_of_configs(instance.granted_needs(object).into_iter().chain(configs), object)
    }

    /// All that has to be planned before the instance can be expanded, and all that those need.
    fn upstream(&self, instance: &Manifest) -> BTreeSet<ObjectRef> {
        let (mut found, mut pending) = (BTreeSet::new(), Vec::from_iter(self.needs(instance)));
        while let Some(id) = pending.pop() {
            if found.insert(id.clone()) {
                pending.extend(self.stack.writers.get(&id).cloned());
                pending.extend(self.instances.get(&id).iter().flat_map(|instance| instance.sources().cloned()));
                let object = self.stack.objects.get(&id).map(Object::parse);
                pending.extend(object.iter().flat_map(|object| object.granted_needs(|id| self.stack.needed(id))));
            }
        }
        found
    }

    async fn expand_all(&mut self, purpose: Purpose) -> anyhow::Result<()> {
        let written = self.stack.objects.values().filter(|object| object.id.class() == Class::Instance);
        let mut open = BTreeMap::from_iter(written.map(|object| (object.id.clone(), Arc::new(object.parse()))));
        loop {
            let is_due = |instance: &&Arc<Manifest>| !self.upstream(instance).iter().any(|id| open.contains_key(id));
            let due = Vec::from_iter(open.values().filter(is_due).cloned());
            if due.is_empty() {
                break;
            }
            for instance in due {
                open.remove(&instance.id);
                let expanded = self.expand(&instance, purpose).await?;
                self.instances.insert(instance.id.clone(), Arc::new(expanded));
            }
        }
        for (id, instance) in open {
            let problem =
                Problem::at(ProblemReason::Conflict, "spec.inputs", "it reads a cycle of inputs, or is part of one");
            let stopped =
                Instance::stopped(self.record(&instance, &id), Stop::problem(Reason::DependencyCycle, problem));
            self.instances.insert(id, Arc::new(stopped));
        }
        Ok(())
    }

    async fn surroundings(&mut self, instance: &Manifest, purpose: Purpose) -> anyhow::Result<Surroundings> {
        let (upstream, mut stack) = (self.upstream(instance), Stack::default());
        stack.objects.extend(upstream.iter().filter_map(|id| Some((id.clone(), self.stack.objects.get(id)?.clone()))));
        let grants = self.stack.objects.iter().filter(|(id, _)| id.class() == Class::InputGrant);
        stack.objects.extend(grants.map(|(id, grant)| (id.clone(), grant.clone())));
        stack.writers.extend(upstream.iter().filter_map(|id| Some((id.clone(), self.stack.writers.get(id)?.clone()))));
        let objects = stack.objects.values().filter(|object| object.id.has_record());
        let units =
            objects.map(|it| self.with_instance(Unit::written(it, Goal::Converge, self.context.store.read(&it.id))));
        let run = Run::new(self.context.clone(), stack.clone(), units.collect())?;
        if purpose == Purpose::Run {
            run.plan_with(&mut self.plans).await;
        }
        let objects =
            self.needs(instance).into_iter().filter_map(|id| Some((id.clone(), run.related(&id, View::Planned)?)));
        Ok(Surroundings { objects: objects.collect(), strays: BTreeMap::new() })
    }

    async fn expand(&mut self, instance: &Arc<Manifest>, purpose: Purpose) -> anyhow::Result<Instance> {
        let record = self.record(instance, &instance.id);
        let unmoved = self.arrivals.get(&instance.id).and_then(|arrival| arrival.clone().err());
        let hindrance = || record.as_ref().ok()?.hindrance(instance, false).filter(|_| purpose == Purpose::Run);
        let offer = unmoved.or_else(hindrance).map_or_else(|| self.catalogue.offer(instance), Err);
        let (mut record, (offer, rollout)) = match (record, offer) {
            (Ok(record), Ok(found)) => (record, found),
            (record, Err(stop)) => return Ok(Instance::stopped(record, stop)),
            (record, _) => return Ok(Instance::unexpanded(record)),
        };
        if let Err(stop) = self.catalogue.check_pin(&offer, &record.inventory.revision) {
            return Ok(Instance::stopped(Ok(record), stop));
        }
        record.inventory.module.clone_from(&offer.revision.module);
        let context =
            Context { surroundings: Arc::new(self.surroundings(instance, purpose).await?), ..self.context.clone() };
        let request = Request { manifest: instance.clone(), ..Request::default() };
        let expansion = match expansion::expand(&context, &offer, &request, &record, purpose).await {
            Ok(expansion) => expansion,
            Err(stop) => return Ok(Instance::stopped(Ok(record), stop)),
        };
        let parent = Parent { instance, lifecycle: &record.lifecycle, shard_labels: &[] };
        for wanted in &expansion.wanted {
            let manifest = Arc::new(parent.child(&wanted.entry(), Some(&wanted.object), None));
            for object in wanted.secret.clone().into_iter().chain([Object { manifest, ..wanted.object.clone() }]) {
                if let Some(other) = self.stack.objects.insert(object.id.clone(), object) {
                    anyhow::bail!(
                        "{}: {} is the name of a child of {}",
                        other.origin.location(""),
                        other.id,
                        instance.id
                    );
                }
            }
        }
        expansion.records.iter().for_each(|(id, record)| self.overlay.stage(id.clone(), record.clone()));
        let is_for_revision =
            rollout == Rollout::Approve && ![&offer.id[..], ""].contains(&record.inventory.revision.as_str());
        Ok(Instance::expanded(record, expansion, offer.id.clone(), is_for_revision))
    }
}
