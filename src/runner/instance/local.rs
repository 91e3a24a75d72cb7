//! An instance as a unit of a local run. Its children are units too, and come before it.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use jiff::Timestamp;
use serde_json::json;

use super::{Report, expansion::Expansion, outputs};
use crate::{
    engine::{Done, InstanceRecord, Next, Outcome, RecordChange, Request, Stop, Verb},
    graph::{Forecast, first_of, first_seen_from},
    manifest::{Mode, ObjectRef, PAUSED_ANNOTATION},
    module::{
        approval::{self, Petition},
        child::set,
        inventory::Child,
    },
    runner::{Goal, Run, Unit, View},
    status::{Action, AlsoReplaced, ConditionType, PlanSummary, Problem, Reason, Status, Tally},
    terraform::Fate,
    value::Value,
};

pub struct Instance {
    record: Result<InstanceRecord, Stop>,
    /// `None` if it is not to converge.
    expansion: Option<Result<Expansion, Stop>>,
    revision: String,
    /// Every change waits for an approval, because the revision is new.
    pub(super) is_for_revision: bool,
}

/// What becomes of a child that is not wanted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Leaving {
    Deleted,
    Forgotten,
    Undecided,
}

impl Instance {
    pub(super) fn unexpanded(record: Result<InstanceRecord, Stop>) -> Self {
        Self { record, expansion: None, revision: String::new(), is_for_revision: false }
    }

    pub(super) fn stopped(record: Result<InstanceRecord, Stop>, stop: Stop) -> Self {
        Self { expansion: Some(Err(stop)), ..Self::unexpanded(record) }
    }

    pub(super) fn expanded(
        record: InstanceRecord,
        expansion: Expansion,
        revision: String,
        is_for_revision: bool,
    ) -> Self {
        Self { record: Ok(record), expansion: Some(Ok(expansion)), revision, is_for_revision }
    }

    pub(super) fn expansion(&self) -> Option<&Expansion> {
        self.expansion.as_ref()?.as_ref().ok()
    }

    pub(super) fn stop(&self) -> Option<&Stop> {
        self.record.as_ref().err().or(self.expansion.as_ref().and_then(|it| it.as_ref().err()))
    }

    pub(super) fn listed(&self) -> &[Child] {
        self.record.as_ref().map_or(&[], |record| &record.inventory.children)
    }

    /// Its record with every wanted child in the inventory, unless they are all there.
    pub(super) fn with_wanted_listed(&self, now: Timestamp) -> Option<Bytes> {
        let mut record = self.record.clone().ok()?;
        self.expansion()?.wanted.iter().for_each(|wanted| record.inventory.put(wanted.entry()));
        let (bytes, _) = (record.inventory.children != self.listed()).then(|| record.seal(None, now))??;
        Some(bytes)
    }

    /// Whether another round may find more to do.
    pub fn is_partial(&self) -> bool {
        self.expansion().is_some_and(|expansion| expansion.lowered.is_partial)
    }

    /// The children that it comes after, and whose deletion waits for it.
    pub fn sources(&self) -> impl Iterator<Item = &ObjectRef> {
        let wanted = self.expansion().into_iter().flat_map(|expansion| &expansion.wanted).map(|wanted| wanted.id());
        wanted.chain(self.listed().iter().filter(|_| self.expansion().is_none()).map(|child| &child.object))
    }

    /// The record of a child that leaves has the lifecycle of the last apply, and the files may have another.
    pub(super) fn bequeath(&self, own: &Unit, child: Unit) -> Unit {
        let Some(record) = self.record.as_ref().ok().filter(|_| own.origin.is_some()) else { return child };
        child.edited(|manifest| {
            set(&mut manifest["spec"], "lifecycle", "mode", Some(json!(record.lifecycle.mode)));
            set(&mut manifest["spec"], "lifecycle", "deletion", Some(json!(record.lifecycle.deletion)));
            let paused = own.manifest.is_paused().then(|| "true".into());
            set(&mut manifest["metadata"], "annotations", PAUSED_ANNOTATION, paused);
        })
    }

    pub(super) fn leaving(&self, goal: Goal) -> Vec<(Child, Leaving)> {
        let spares_remote = self.record.as_ref().is_ok_and(|record| record.lifecycle.spares_remote());
        let (expansion, deleted) =
            (self.expansion(), if spares_remote { Leaving::Forgotten } else { Leaving::Deleted });
        let fates = expansion.map(Expansion::fates).unwrap_or_default();
        let course = |child: &Child| match (expansion, fates.get(&child.object)) {
            (None, _) if goal != Goal::Delete => Some((child.clone(), Leaving::Undecided)),
            (None, _) => Some((child.clone(), deleted)),
            (Some(it), _) if it.wanted.iter().any(|wanted| *wanted.id() == child.object) => None,
            (_, Some(Fate::Undecided(_))) => Some((child.clone(), Leaving::Undecided)),
            (_, Some(Fate::Forgotten)) => Some((child.clone(), Leaving::Forgotten)),
            (_, fate) => {
                Some((Child { is_protected: matches!(fate, Some(Fate::Protected(_))), ..child.clone() }, deleted))
            }
        };
        self.listed().iter().filter_map(course).collect()
    }
}

/// Whether an instance's plan has its children's deletions. What `--prune` deletes asks for itself, if it has to.
pub(super) fn lists_deletions(unit: &Unit) -> bool {
    !unit.state().prunes || (unit.goal == Goal::Delete && unit.origin.is_some())
}

/// The plan that was shown, if it still waits.
fn unapproved_plan(unit: &Unit) -> Option<PlanSummary> {
    unit.status().plan.clone().filter(|plan| plan.awaits_approval && !unit.state().confirmed)
}

impl Run {
    /// Those that are units, wanted or not.
    pub(super) fn children<'r>(&'r self, instance: &'r Instance) -> impl Iterator<Item = &'r Unit> {
        let all = BTreeSet::from_iter(instance.sources().chain(instance.listed().iter().map(|it| &it.object)));
        all.into_iter().filter_map(|id| self.unit(id))
    }

    pub async fn answer_for_instance(
        &self,
        unit: &Unit,
        instance: &Instance,
        verb: Verb,
        request: &Request,
    ) -> Outcome {
        let (clock, mut outcome) = (self.context.engine.clock(), Outcome { next: Next::Retry, ..Outcome::default() });
        let mut record = match &instance.record {
            Ok(record) => record.clone(),
            Err(Stop { reason, message, problems, .. }) => {
                outcome.status = Status { problems: problems.clone(), ..Status::default() };
                outcome.status.set_synced(*reason, message, &clock.now_text());
                return outcome;
            }
        };
        let (stop, plan) = match &instance.expansion {
            _ if unit.manifest.is_paused() && verb != Verb::Validate => (Stop::paused(), None),
            None => self.delete_instance((unit, instance, &record), verb, request),
            Some(Err(stop)) => (stop.clone(), None),
            Some(Ok(it)) if verb == Verb::Validate => {
                (Stop { problems: it.warnings.clone(), ..Stop::new(Reason::Valid, "") }, None)
            }
            Some(Ok(expansion)) => {
                self.converge_instance((unit, instance, expansion), verb, &mut record, &mut outcome).await
            }
        };
        let children = Vec::from_iter(self.children(instance).filter(|child| child.goal == Goal::Converge));
        let tally = Tally { total: children.len(), ready: children.iter().filter(|it| it.status().is_ready()).count() };
        let report = Report { stop, plan, tally, are_children_ready: tally.ready == tally.total };
        outcome.status = report.into_status(&unit.manifest, &record, &clock.now_text());
        // The record of a plan may be dropped, and a status must never be ahead of the stored one.
        outcome.status.record_serial = None;
        outcome
    }

    fn delete_instance(
        &self,
        (unit, instance, record): (&Unit, &Instance, &InstanceRecord),
        verb: Verb,
        request: &Request,
    ) -> (Stop, Option<PlanSummary>) {
        let plan = Some(PlanSummary { action: Action::Delete, ..PlanSummary::default() });
        match first_seen_from(&request.readers, &unit.id) {
            _ if request.record.is_none() => (Stop::new(Reason::Deleted, ""), None),
            _ if unit.manifest.may_mean_to_keep() => {
                (Stop::failed(Reason::InvalidSpec, unit.manifest.problems.clone()), None)
            }
            Some(readers) => (
                Stop::new(
                    Reason::WaitingForReaders,
                    format!("The deletion waits for {readers}, which read this object."),
                ),
                plan,
            ),
            None => {
                let asked = match verb {
                    Verb::Delete => unapproved_plan(unit),
                    _ if record.lifecycle.mode != Mode::Approve || !lists_deletions(unit) => None,
                    _ => self.seek_approval(unit, instance, record, &Value::Unknown),
                };
                let plan = PlanSummary { action: Action::Delete, ..asked.unwrap_or_default() };
                if plan.awaits_approval {
                    return (self.approval_required(&plan), Some(plan));
                }
                unit.state().has_let_go = verb == Verb::Delete;
                (Stop::new(Reason::ChangesPending, "Its record goes after those of its children."), Some(plan))
            }
        }
    }

    fn approval_required(&self, plan: &PlanSummary) -> Stop {
        // A cluster makes its own plan, and an apply here would make the objects a second time.
        let (command, is_local) = (&self.context.command, self.context.cluster.is_none());
        let advice = if is_local { format!(" To go ahead: {command} --approve {}", plan.id) } else { String::new() };
        Stop::new(Reason::ApprovalRequired, format!("The plan is to {}.{advice}", approval::in_words(plan)))
    }

    async fn converge_instance(
        &self,
        (unit, instance, expansion): (&Unit, &Instance, &Expansion),
        verb: Verb,
        record: &mut InstanceRecord,
        outcome: &mut Outcome,
    ) -> (Stop, Option<PlanSummary>) {
        let (is_plan, mut problems) = (verb == Verb::Plan, expansion.warnings.clone());
        let view = if is_plan { View::Planned } else { View::Applied };
        self.doubts(&expansion.lowered, view, &mut problems).await;
        let values = self.outputs(&expansion.lowered, view, &mut problems).await;
        let waiting = match is_plan {
            true => self.seek_approval(unit, instance, record, &values),
            false => unapproved_plan(unit),
        };
        let is_held = waiting.is_some() && instance.is_for_revision;
        let is_behind = |child: &&Unit| match is_plan {
            true => child.state().planned.is_none() && !child.state().deferred,
            false => !child.state().is_synced(),
        };
        let behind =
            first_of(self.children(instance).filter(|it| it.goal == Goal::Converge).filter(is_behind).map(|it| &it.id));
        let action = match &record.outputs {
            None => Action::Create,
            Some(stored) if values.is_known() && stored.is_identical(&values) => Action::None,
            _ => Action::Update,
        };
        if !is_held {
            self.list_children(instance, expansion, record);
        }
        let is_sound = behind.is_none() && !problems.iter().any(Problem::is_error);
        if !is_plan && is_sound && !is_held && values.is_known() {
            record.outputs = Some(values.clone());
            outcome.done = match action {
                Action::Create => Some(Done::Created),
                // Readers follow the new outputs at once, but the update is not done while a part of it waits.
                Action::Update if waiting.is_none() => Some(Done::Updated),
                _ => None,
            };
        }
        let approved = unit.state().approved_plan.clone().filter(|_| !is_plan);
        if let Some((plan, time)) = approved {
            record.note_approval(&plan, unit.manifest.approval_of(&plan.id), time);
        }
        if let Some((bytes, _)) = record.seal(None, self.context.engine.clock().now()) {
            outcome.record = RecordChange::Write(bytes);
        }
        let shown = if is_plan { Some(&values) } else { record.outputs.as_ref() };
        let inputs = self.context.engine.secret_inputs(&self.request(unit, view)).await;
        outcome.secret = shown
            .map_or(Ok(None), |it| outputs::secret(&unit.manifest, it, &inputs))
            .map_err(|it| problems.extend(it))
            .ok()
            .flatten();
        outcome.planned = (is_plan && is_sound).then(|| values.clone().into());
        let stop = match (&waiting, behind) {
            _ if problems.iter().any(Problem::is_error) => Stop::failed(Reason::InvalidSpec, problems.clone()),
            (Some(plan), _) if plan.awaits_approval => self.approval_required(plan),
            (_, Some(child)) => Stop::waiting(format!("Waiting for {child}.")),
            _ if expansion.lowered.is_partial => {
                Stop::new(Reason::ChangesPending, "The rest is planned in a further round.")
            }
            _ if is_plan && (action != Action::None || waiting.is_some()) => Stop::new(Reason::ChangesPending, ""),
            _ => Stop::new(Reason::UpToDate, ""),
        };
        let action = if action == Action::None && (waiting.is_some() || instance.is_partial()) {
            Action::Update
        } else {
            action
        };
        let plan = (is_plan || waiting.is_some()).then(|| PlanSummary { action, ..waiting.unwrap_or_default() });
        (Stop { problems, ..stop }, plan)
    }

    fn list_children(&self, instance: &Instance, expansion: &Expansion, record: &mut InstanceRecord) {
        let inventory = &mut record.inventory;
        inventory.revision.clone_from(&instance.revision);
        inventory.children.retain(|child| self.unit(&child.object).is_some());
        expansion.wanted.iter().for_each(|wanted| inventory.put(wanted.entry()));
        let is_child = |source: &ObjectRef| expansion.wanted.iter().any(|wanted| wanted.id() == source);
        inventory.reads = outputs::sources(&expansion.lowered).into_iter().filter(is_child).collect();
    }

    /// The plan of all that takes an approval. If it has that already, the children's own plans no longer wait.
    fn seek_approval(
        &self,
        unit: &Unit,
        instance: &Instance,
        record: &InstanceRecord,
        values: &Value,
    ) -> Option<PlanSummary> {
        let address =
            |child: &Unit| child.address().map_or_else(|| child.id.to_string(), |address| address.to_string());
        let petition = |child: &Unit| match (child.goal, child.status().plan.clone()) {
            (Goal::Converge, Some(plan))
                if child.awaited_approval().is_some() || (instance.is_for_revision && child.has_changes()) =>
            {
                let status = child.status();
                let is_lost = status.reason() == Some(Reason::CreateOutcomeUnknown);
                let synced = status.condition(ConditionType::Synced).filter(|_| is_lost);
                let note = synced.map(|synced| format!("{}: {}", synced.reason, synced.message));
                Some(Petition { note, ..Petition::new(&child.id, &address(child), plan.clone(), plan.id) })
            }
            (Goal::Converge, Some(plan))
                if child.state().evicted_by.as_ref().and_then(|it| self.unit(it)?.awaited_approval()).is_some() =>
            {
                Some(Petition::new(&child.id, &address(child), plan, String::new()))
            }
            (Goal::Delete, _) if lists_deletions(unit) && !child.lifecycle().spares_remote() => {
                Some(Petition::of_action(
                    &child.id,
                    &address(child),
                    Action::Delete,
                    child.state().summary.serial.to_string(),
                ))
            }
            _ => None,
        };
        let follower = |named: &AlsoReplaced| {
            let found = self.units.iter().find(|it| approval::is_named(&it.id, named))?;
            // Another instance's child may have the address of one of this one's.
            Some(match self.children(instance).any(|child| child.id == found.id) {
                true => Petition::of_action(&found.id, &address(found), Action::Replace, String::new()),
                false => Petition::of_outsider(&found.id, &unit.id),
            })
        };
        let petitions = approval::with_followers(self.children(instance).filter_map(petition).collect(), follower);
        let outputs =
            if instance.is_for_revision { outputs::changed(record.outputs.as_ref(), values) } else { Vec::new() };
        if petitions.is_empty() && outputs.is_empty() {
            return None;
        }
        // A record that is not stored yet has another key in each run.
        let key = if unit.has_record() { record.key().as_bytes() } else { &self.context.digest_key };
        let revision = instance.is_for_revision.then(|| instance.revision.clone());
        let mut plan = PlanSummary {
            revision,
            outputs,
            ..approval::summarise(&petitions, key, &json!([unit.id, instance.revision]))
        };
        if unit.is_approved(&plan.id, &self.context.approvals) {
            plan.awaits_approval = false;
            self.release_children(unit, instance);
        }
        Some(plan)
    }

    pub async fn foresee_instance(
        &self,
        unit: &Unit,
        instance: &Instance,
        sources: &BTreeMap<ObjectRef, Forecast>,
    ) -> Option<Forecast> {
        let stored = instance.record.as_ref().ok()?.outputs.as_ref();
        let values = self.foresee_outputs(&instance.expansion()?.lowered, stored, sources).await;
        let request = Request { forecasts: sources.clone(), ..self.request(unit, View::Recorded) };
        Some(outputs::forecast(&request, stored, values, &self.context.engine.secret_inputs(&request).await))
    }
}
