//! One step of an instance in a cluster.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use serde_json::json;

use super::{
    Report,
    expansion::{self, Expansion},
    offer::Offer,
    outputs,
    service::{InstanceOutcome, InstanceRequest, Service},
};
use crate::{
    engine::{
        InstanceRecord, Next, Outcome, RecordChange, RecordSummary, Request, Stop, Verb, readable_view,
        recorded_inputs, recorded_view,
    },
    graph::{Forecast, first_seen_from},
    manifest::{APPROVE_ANNOTATION, Manifest, Mode, ObjectRef, Rollout, with_needs_of_configs},
    module::{
        child::Parent,
        rollout::{self, Found, Goal, Situation, Step, Target},
    },
    plan::id::plan_id,
    runner::{Context, reporter::Silent, surroundings::Surroundings},
    schema::names,
    status::{PlanSummary, Problem, ProblemReason, Readiness, Reason, Status},
    terraform::Purpose,
    value::{Entries, Value},
};

const POLL: Duration = Duration::from_millis(250);

/// What the module comes to for this instance, as things are now.
struct Aim {
    expansion: Expansion,
    target: Target,
    outputs: Value,
    secret_inputs: Entries,
    problems: Vec<Problem>,
}

struct Pass<'a> {
    service: &'a Service,
    asked: &'a InstanceRequest,
    instance: &'a Manifest,
    around: Arc<Surroundings>,
    record: InstanceRecord,
    /// The time until its next check.
    wait: Duration,
}

impl Service {
    /// `Verb::Plan` changes nothing, and answers with a forecast of the outputs.
    pub async fn step(&self, verb: Verb, asked: &InstanceRequest) -> InstanceOutcome {
        let (request, instance) = (&asked.request, &*asked.request.manifest);
        let record = match self.open(asked) {
            Ok(record) => record,
            Err(status) => return Outcome { status: *status, ..Outcome::default() }.into(),
        };
        let object = |id: &ObjectRef| Some(request.related.get(id)?.object.clone());
        let hindrance = record.hindrance(instance, instance.is_deleting()).filter(|_| !instance.is_paused());
        let offer = match hindrance.or_else(|| self.why_no_offer(asked)) {
            Some(stop) => Err(stop),
            None => match self.find(&asked.module.clone().unwrap_or_default(), &object).await {
                Some(offer) => offer.and_then(|offer| of_kind(offer, instance)),
                None => return InstanceOutcome { wants_revision: true, ..InstanceOutcome::default() },
            },
        };
        let named =
            instance.granted_needs(object).into_iter().chain(offer.iter().flat_map(|offer| offer.needs(instance)));
        let mut needs: BTreeSet<_> =
            with_needs_of_configs(named, object).into_iter().chain(record.inventory.objects()).collect();
        if !needs.is_subset(&asked.looked_up) {
            return Outcome { needs, ..Outcome::default() }.into();
        }
        let around = Arc::new(surroundings(asked, &record));
        let wait = record.lifecycle.interval();
        let mut pass = Pass { service: self, asked, instance, around, record, wait };
        let aim = match offer {
            Ok(offer) => pass.aim(&offer).await,
            Err(stop) => Err(stop),
        };
        // A new child's name may be taken, or may have a record from an earlier life.
        needs.extend(
            aim.iter()
                .flat_map(|aim| &aim.target.wanted)
                .flat_map(|it| it.entry().secret().into_iter().chain([it.id().clone()])),
        );
        if !needs.is_subset(&asked.looked_up) {
            return Outcome { needs, ..Outcome::default() }.into();
        }
        let forecast = if verb == Verb::Plan { pass.forecast(aim.as_ref().ok()).await } else { None };
        let mut answer = pass.conclude(aim);
        if verb == Verb::Plan {
            answer = Outcome { status: answer.outcome.status, forecast, ..Outcome::default() }.into();
        }
        answer.outcome.needs = needs;
        answer
    }

    /// Stops on a record that is unreadable, lost or older than the status, unless a person has approved going on.
    fn open(&self, asked: &InstanceRequest) -> Result<InstanceRecord, Box<Status>> {
        let (request, instance, now) = (&asked.request, &*asked.request.manifest, self.engine.clock().now_text());
        let stopped = |message: String, plan| {
            let problems = vec![Problem::error(ProblemReason::InvalidRecord, "", &message)];
            let observed_generation = instance.metadata.generation;
            let mut status = Status { observed_generation, problems, plan, ..Status::clone(instance.status()) };
            status.set_ready(Readiness::Unknown, &now);
            status.set_synced(Reason::InvalidRecord, &message, &now);
            Box::new(status)
        };
        let mut record =
            InstanceRecord::open(&instance.id, request.record.as_deref()).map_err(|why| stopped(why, None))?;
        let newest = instance.status().record_serial.unwrap_or_default();
        // A deletion's own last step removes the record.
        if newest > record.serial() && !(instance.is_deleting() && request.record.is_none()) {
            let id = plan_id(
                &request.digest_key,
                &json!([instance.id, instance.metadata.uid, record.serial(), newest]),
                false,
            );
            if !instance.approvals().any(|it| it == id) && !request.approvals.contains(&id) {
                let command = (self.engine.policy().approval_command)(&instance.id, &id);
                let message = format!(
                    "The record that lists the children is missing, or older than the last change. Restore a newer one. \
                     To go on with this one, and leave alone the children that it lacks and the module no longer has: {command}"
                );
                return Err(stopped(
                    message,
                    Some(PlanSummary { id, awaits_approval: true, ..PlanSummary::default() }),
                ));
            }
            (record.inventory.approvals, record.inventory.grants) = (newest, Vec::new());
        }
        record.take_in(instance, &now);
        Ok(record)
    }

    fn why_no_offer(&self, asked: &InstanceRequest) -> Option<Stop> {
        let instance = &asked.request.manifest;
        match &asked.module {
            _ if instance.is_paused() => Some(Stop::paused()),
            _ if instance.is_deleting() => Some(Stop::new(Reason::Deleted, "")),
            None => Some(Stop::waiting(format!("Waiting for a Module that serves the kind {}.", instance.id.kind))),
            Some(serving) if serving.revision.as_ref().is_some_and(|encoded| encoded.is_empty()) => {
                let complaint = format!("Module/{} has no revision {}", serving.name, serving.revision_id);
                Some(match instance.spec.revision {
                    Some(_) => Stop::invalid_spec(ProblemReason::NotFound, "spec.revision", complaint),
                    None => Stop::waiting(complaint).then(Next::Retry),
                })
            }
            Some(_) => None,
        }
    }
}

/// While another namespace waits for children to make way, its sources cannot be read. Those children need the approval
/// of their instance, which therefore goes by the records. Each child still waits for its own inputs.
fn surroundings(asked: &InstanceRequest, record: &InstanceRecord) -> Surroundings {
    let (request, mut objects) = (&asked.request, asked.request.related.clone());
    if request.evicting.iter().any(|source| source.object.id.namespace != request.manifest.id.namespace) {
        let is_child = |id: &ObjectRef| record.inventory.children.iter().any(|child| child.object == *id);
        for (_, source) in objects.iter_mut().filter(|(id, _)| !is_child(id)) {
            source.planned = source.record.as_deref().and_then(recorded_view).map(Arc::new);
        }
    }
    Surroundings { objects, strays: asked.strays.clone() }
}

fn of_kind(offer: Arc<Offer>, instance: &Manifest) -> Result<Arc<Offer>, Stop> {
    let complaint = format!("it is a revision of the kind {}", offer.revision.kind);
    let is_own = offer.revision.kind == instance.id.kind;
    is_own.then_some(offer).ok_or_else(|| Stop::invalid_spec(ProblemReason::InvalidValue, "spec.revision", complaint))
}

impl Pass<'_> {
    async fn aim(&mut self, offer: &Offer) -> Result<Aim, Stop> {
        let module = ObjectRef::new(names::GROUP, names::MODULE, "", &offer.revision.module);
        if let Some(module) = self.around.objects.get(&module).filter(|_| offer.id != self.record.inventory.revision) {
            offer.check_pin(&module.object)?;
        }
        let (instance, engine) = (self.instance, &self.service.engine);
        let basis = json!([
            instance.metadata.uid,
            instance.metadata.generation,
            instance.annotation(APPROVE_ANNOTATION),
            instance.reconcile_request(),
            offer.id
        ]);
        let check = self.service.check(&instance.id, self.record.lifecycle.interval(), basis);
        let context = Context {
            reads: check.reads.clone(),
            surroundings: self.around.clone(),
            digest_key: self.asked.request.digest_key.clone(),
            ..Context::for_reading(engine.clone(), self.around.clone(), Arc::new(Silent), Default::default())
        };
        let aim = self.aim_within(&context, offer).await;
        check.reads.close().await;
        self.wait = check.time_left();
        self.service.put_back(&instance.id, check);
        self.record.inventory.module.clone_from(&offer.revision.module);
        aim
    }

    async fn aim_within(&self, context: &Context, offer: &Offer) -> Result<Aim, Stop> {
        let expansion = expansion::expand(context, offer, &self.asked.request, &self.record, Purpose::Run).await?;
        let mut problems = expansion.warnings.clone();
        let (mut target, outputs) = expansion.target(&offer.id, &self.asked.stirring, &mut problems).await?;
        let unknown =
            Value::Object(offer.interface.outputs.keys().map(|name| (name.clone(), Value::Unknown)).collect());
        let request = Request { shared: Some(context.reads.clone()), ..self.asked.request.clone() };
        let secret_inputs = context.engine.secret_inputs(&request).await;
        // Tried on unknowns, so that a mistyped key is found before anything is made.
        outputs::secret(self.instance, &unknown, &secret_inputs)
            .map_err(|problems| Stop::failed(Reason::InvalidSpec, problems))?;
        let (current, rollout) = (&self.record.inventory.revision, self.asked.module.as_ref().map(|it| it.rollout));
        let is_for_revision = rollout == Some(Rollout::Approve)
            && self.instance.spec.revision.is_none()
            && ![&offer.id[..], ""].contains(&current.as_str());
        if is_for_revision || (self.record.lifecycle.mode == Mode::Approve && !expansion.is_all_written()) {
            let stored = is_for_revision.then_some(self.record.outputs.as_ref());
            target.forecast = Some(expansion.forecast(stored, &mut problems).await?);
        }
        Ok(Aim { expansion, target, outputs, secret_inputs, problems })
    }

    async fn forecast(&self, aim: Option<&Aim>) -> Option<Forecast> {
        let (Aim { expansion, outputs, secret_inputs, .. }, stored, request) =
            (aim?, self.record.outputs.as_ref(), &self.asked.request);
        if request.forecasts.is_empty() {
            return Some(outputs::forecast(request, stored, outputs.clone(), secret_inputs));
        }
        let run = expansion.viewed(|_, live| recorded_view(live.record.as_ref()?)).ok()?;
        let foreseen = run.foresee_outputs(&expansion.lowered, stored, &request.forecasts).await;
        Some(outputs::forecast(request, stored, foreseen, secret_inputs))
    }

    fn found(&self, id: &ObjectRef) -> Found {
        let (related, summary) =
            (self.around.objects.get(id), self.around.record(id).map(|record| RecordSummary::of(record)));
        let summary = summary.map(Result::ok);
        Found {
            live: related.map(|found| found.object.clone()),
            is_evicting: summary.iter().flatten().any(|summary| summary.links.is_evicting),
            recorded_spec: summary.map(|summary| summary.map_or_else(|| json!({}), |it| it.manifest["spec"].clone())),
            is_readable: related.and_then(readable_view).is_some(),
            is_stirring: self.asked.stirring.contains(id),
        }
    }

    fn is_child(&self, id: &ObjectRef) -> bool {
        self.record.inventory.children.iter().any(|child| child.object == *id)
    }

    /// Until then, removing a child would lose its record.
    fn have_children_moved(&self) -> bool {
        self.record.inventory.children.iter().all(|child| match self.around.record(&child.object) {
            Some(record) => RecordSummary::of(record).is_ok_and(|it| it.has_moved),
            None => self.around.objects.get(&child.object).is_none_or(|found| found.object.is_deleting()),
        })
    }

    /// Why a deletion may not begin.
    fn why_not_deleted(&self) -> Option<Stop> {
        if self.record.has_moved() {
            return None;
        }
        if self.instance.may_mean_to_keep() {
            return Some(Stop::failed(Reason::InvalidSpec, self.instance.problems.clone()));
        }
        let readers = || self.asked.request.readers.iter().filter(|reader| !self.is_child(reader));
        let named = first_seen_from(readers(), &self.instance.id)?;
        let message = format!("The deletion waits for {named}, which read this object.");
        Some(Stop::new(Reason::WaitingForReaders, message).awaiting(readers()))
    }

    fn step(&self, goal: Goal) -> Step {
        let InstanceRequest { request, shard_labels, .. } = self.asked;
        let namespace = request.related.get(&ObjectRef::namespace(&self.instance.id.namespace));
        let situation = Situation {
            parent: Parent { instance: self.instance, lifecycle: &self.record.lifecycle, shard_labels },
            key: self.record.key(),
            approvals: &request.approvals,
            found: &|id| self.found(id),
            has_unmoved_readers: request.keep_deposed,
            is_read_by_child: request.readers.iter().any(|reader| self.is_child(reader)),
            is_namespace_leaving: namespace.is_some_and(|found| found.object.is_deleting()),
        };
        rollout::step(&situation, self.record.inventory.clone(), goal)
    }

    fn conclude(mut self, aim: Result<Aim, Stop>) -> InstanceOutcome {
        let (instance, engine) = (self.instance, &self.service.engine);
        let (aim, stop) = match aim {
            Ok(aim) => (Some(aim), None),
            Err(stop) if stop.reason == Reason::Deleted => (None, self.why_not_deleted()),
            Err(stop) => (None, Some(stop)),
        };
        let goal = match (&aim, &stop) {
            (Some(aim), _) => Goal::Converge(&aim.target),
            (None, Some(stop)) if stop.reason != Reason::Moved || !self.have_children_moved() => Goal::Hold,
            (None, _) => Goal::Delete,
        };
        let Step { inventory, writes, plan, approved, has_moved, publishes, awaits_readers, progress } =
            self.step(goal);
        self.record.inventory = inventory;
        if let Some(plan) = approved {
            self.record.note_approval(&plan, instance.approval_of(&plan.id), engine.clock().now());
        }
        let mut stop = stop.unwrap_or_else(|| Stop::new(progress.reason, progress.message));
        stop.problems.extend(progress.problems);
        if let Some(plan) = &plan {
            stop.message += &format!(" To go ahead: {}", (engine.policy().approval_command)(&instance.id, &plan.id));
        }
        let mut records = Vec::new();
        let inputs = match &aim {
            Some(aim) => aim.secret_inputs.clone(),
            None if instance.is_deleting() => recorded_inputs(instance, &self.asked.request.related),
            None => Entries::new(),
        };
        if let Some(Aim { expansion, outputs, problems, .. }) = aim {
            self.record.outputs = publishes.then_some(outputs).or(self.record.outputs);
            records.extend(
                expansion.records.into_iter().filter_map(|(id, record)| Some((id, record.filter(|_| has_moved)?))),
            );
            if problems.iter().any(Problem::is_error) && plan.is_none() {
                stop = Stop {
                    reason: Reason::InvalidSpec,
                    message: Stop::failed(stop.reason, problems.clone()).message,
                    ..stop
                };
            }
            stop.problems.extend(problems);
        }
        let stored = self.record.outputs.as_ref().filter(|_| !matches!(stop.reason, Reason::Paused | Reason::Deleted));
        let secret =
            stored.map_or(Ok(None), |outputs| outputs::secret(instance, outputs, &inputs)).unwrap_or_else(|problems| {
                if stop.reason == Reason::UpToDate {
                    stop = Stop::failed(Reason::SecretNotWritten, problems);
                }
                None
            });
        let next = stop.next.unwrap_or(match stop.reason {
            Reason::Deleted => Next::Gone,
            _ if progress.polls => Next::Wait(POLL),
            Reason::ReadFailed | Reason::ProviderUnavailable | Reason::Planning => Next::Retry,
            _ => Next::Wait(self.wait),
        });
        let sealed = self.record.seal(instance.status().record_serial, engine.clock().now());
        let (record, links) = match (next, sealed) {
            (Next::Gone, _) => (RecordChange::Remove, Default::default()),
            (_, Some((record, links))) => (RecordChange::Write(record), links),
            (_, None) => Default::default(),
        };
        let report = Report { stop, plan, tally: progress.tally, are_children_ready: progress.is_ready };
        let mut status = report.into_status(instance, &self.record, &engine.clock().now_text());
        status.fit_beside(instance.raw_spec());
        let audit = self.record.audit;
        let outcome = Outcome {
            status,
            record,
            links,
            next,
            secret,
            audit,
            has_former_sources: awaits_readers,
            ..Outcome::default()
        };
        InstanceOutcome { outcome, wants_revision: false, records, writes }
    }
}
