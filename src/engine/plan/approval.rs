//! A plan's id, and whether the plan is allowed and due.

use std::time::Duration;

use serde_json::json;

use crate::{
    engine::{
        Next, ReviewedPlan, Setting,
        pass::{Pass, Target},
        record::ConvergenceAttempts,
        resolve::desired::DesiredConfig,
        stop::{Step, Stop},
    },
    graph::Impact,
    manifest::{self, ObjectRef},
    plan::{
        changes::{AppliedConfig, Causes, Difference},
        gate::{self, Facts},
        id::plan_id,
    },
    schema::Block,
    status::{AT_PROVIDER, Action, AlsoReplaced, Cause, Change, PlanSummary, Problem, ProblemReason, Reason},
    value::{Path, Value},
};

impl<'a> Pass<'a> {
    /// Puts a plan into the status, with its id.
    pub fn summarise(
        &mut self,
        block: &Block,
        action: Action,
        changes: &[Difference],
        desired: Option<&DesiredConfig>,
        settings: &Value,
    ) {
        if action == Action::None && !self.create_is_lost() {
            self.findings.plan = Some(PlanSummary::default());
            return;
        }
        let record = &self.record;
        let config = desired.map_or(&Value::Null, |desired| &desired.view);
        let proposed = changes.iter().filter(|change| !block.is_computed_only(&change.path));
        let proposed: Vec<_> =
            proposed.map(|change| json!([change.path, change.after.reveal(), change.forces_replacement])).collect();
        // Until something was applied, the record may be one that a plan made up and dropped, key and all.
        let key =
            if record.last_applied.config.is_null() { &self.request.digest_key[..] } else { record.key.as_bytes() };
        // A resource that is restored from a backup has a new uid.
        let life = json!([self.request.manifest["metadata"]["uid"], record.current.as_ref().map(|it| &it.view["id"])]);
        let mut facts =
            json!([self.object, life, action, record.approved_attempts, config.reveal(), proposed, settings.public()]);
        let readers = if action == Action::Replace { self.listed_readers() } else { Vec::new() };
        let is_for_deposed = action == Action::Delete && !self.is_deleting();
        // Left out where there is none of them, so that an id in Git keeps naming its plan.
        if record.restored.is_some() || !readers.is_empty() || is_for_deposed {
            let order = (!readers.is_empty()).then_some(self.spec.lifecycle.replace_order);
            facts = json!([facts, record.restored, readers, order, is_for_deposed]);
        }
        let id = plan_id(
            key,
            &facts,
            config.has_secret() || changes.iter().any(|change| change.after.has_secret() && change.after.is_known()),
        );
        let shown = |ObjectRef { kind, name, namespace, .. }| AlsoReplaced { kind, name, namespace };
        let also_replaces = readers.into_iter().map(shown).collect();
        let changes = self.shown_changes(block, action, changes, desired);
        self.findings.plan = Some(PlanSummary { id, action, changes, also_replaces, refused: false });
    }

    /// Those that a replacement takes with it, or is already deleting.
    fn listed_readers(&self) -> Vec<ObjectRef> {
        let affected_readers = self.request.affected_readers.iter().filter(|reader| reader.impact != Impact::Leaving);
        let evicted = self.record.eviction.as_ref().map(|eviction| eviction.readers.clone());
        let mut readers = evicted.unwrap_or_else(|| affected_readers.map(|reader| reader.object.clone()).collect());
        readers.sort();
        readers
    }

    /// With their causes.
    pub fn shown_changes(
        &self,
        block: &Block,
        action: Action,
        changes: &[Difference],
        desired: Option<&DesiredConfig>,
    ) -> Vec<Change> {
        let record = &self.record;
        let (nothing, everything) = (AppliedConfig::default(), [Path::default()]);
        let (last, remote) = match (action, &record.current) {
            (Action::Create, None) => (&nothing, &[][..]),
            (Action::Create, Some(_)) => (&record.last_applied, &everything[..]),
            _ => (&record.last_applied, &record.remote_changes[..]),
        };
        let causes = Causes::new(last, desired.map_or(last, |desired| &desired.asked), remote);
        let show = |change: &Difference| match change.show(block, &causes) {
            // Only the provider sets it, as when it finds a certificate due for renewal.
            shown if shown.forces_replacement && shown.field.starts_with(AT_PROVIDER) => {
                Change { cause: Cause::Provider, ..shown }
            }
            shown => shown,
        };
        changes.iter().map(show).collect()
    }

    pub fn facts(&self, target: &Target) -> Facts<'a> {
        let current = self.record.current.as_ref();
        Facts {
            vanished: current.is_some_and(|stored| stored.missing),
            config_changed: current.is_some_and(|stored| stored.missing && self.config_changed(target, stored)),
            adopted: current.is_some_and(|stored| stored.adopted),
            tainted: current.is_some_and(|stored| stored.tainted),
            // Its approval covered the spec that the old object was deleted for.
            replacing: self.record.replacing
                && (self.record.unsettled.is_some() || self.record.evicted == Some(self.spec_digest())),
            affected_readers: &self.request.affected_readers,
            ..Facts::default()
        }
    }

    pub fn is_approved(&self, plan: &PlanSummary) -> bool {
        let mut named =
            manifest::approvals(&self.request.manifest).chain(self.request.approvals.iter().map(|id| &**id));
        let was_confirmed = self.request.shown.as_ref().is_some_and(|shown| shown.approved && shown.covers(plan));
        !plan.id.is_empty() && (was_confirmed || named.any(|id| id == plan.id))
    }

    /// Stops unless the plan in the findings may go ahead. Returns whether that takes an approval.
    pub fn pass_gate(&mut self, facts: Facts) -> Step<bool> {
        let plan = self.findings.plan.clone().unwrap_or_default();
        let approved = self.is_approved(&plan);
        let Some(blocked) =
            gate::check(&plan, &self.spec.lifecycle, Facts { approved, create_lost: self.create_is_lost(), ..facts })
        else {
            return Ok(approved);
        };
        if let Some(plan) = &mut self.findings.plan {
            plan.refused = plan.action == Action::Replace && blocked.reason.is_stalled() && blocked.approval.is_none();
        }
        let command =
            blocked.approval.map(|lead| format!(" {lead}: {}", self.approve_command(&plan.id))).unwrap_or_default();
        let mut stop = match (blocked.reason, self.unsettled()) {
            (Reason::ReplacementRequired, Some(ConvergenceAttempts { replaced: true, .. })) => Stop::new(
                Reason::NotConverging,
                format!("The same change came back after a replacement. {}{command}", blocked.why),
            ),
            (Reason::ApprovalRequired, Some(_)) => {
                Stop::new(Reason::NotConverging, format!("{}{command}", what_came_back(&plan)))
            }
            _ => Stop::new(blocked.reason, format!("{}{command}", blocked.why)),
        };
        let failure = self.record.intent.as_ref().and_then(|intent| intent.failure.as_ref());
        stop.problems
            .extend(failure.map(|failure| Problem::error(ProblemReason::ProviderError, "", failure).warning()));
        Err(stop)
    }

    /// The applies that should have left nothing to do.
    fn unsettled(&self) -> Option<&ConvergenceAttempts> {
        self.record.unsettled.as_ref().filter(|_| !self.record.replacing && !self.is_deleting())
    }

    pub fn approve_command(&self, id: &str) -> String {
        let object = &self.object;
        match (&self.request.command, self.engine.setting) {
            (Some(command), _) => format!("{command} --approve {id}"),
            (None, Setting::Local) => {
                format!("tfbridge {} --approve {id}", if self.is_deleting() { "destroy" } else { "apply" })
            }
            (None, Setting::Cluster | Setting::Preview) => {
                let kind = object.kind.to_lowercase();
                format!(
                    "kubectl annotate --overwrite -n {} {kind}.{}/{} {}={id}",
                    object.namespace,
                    object.group,
                    object.name,
                    manifest::APPROVE_ANNOTATION
                )
            }
        }
    }

    /// Stops a change that is allowed but not due: in a plan, beyond what a person saw, or too soon after the same one.
    pub fn check_timing(&self, approved: bool) -> Step<()> {
        let Some(plan) = self.findings.plan.as_ref().filter(|plan| plan.action != Action::None) else { return Ok(()) };
        let wanted = self.may_act() && self.request.shown.as_ref().is_none_or(|shown| shown.covers(plan));
        let Some(unsettled) = self.unsettled() else {
            let unseen = if self.may_act() { " It was not in the plan that was shown: apply again." } else { "" };
            return if wanted {
                Ok(())
            } else {
                Err(Stop::new(Reason::ChangesPending, format!("The plan is: {:?}.{unseen}", plan.action)))
            };
        };
        let remaining = gate::back_off(unsettled.applies)
            .saturating_sub(Duration::from_secs(jiff::Timestamp::now().as_second().abs_diff(unsettled.time)));
        if wanted && (approved || self.request.retry_now || remaining.is_zero()) {
            return Ok(());
        }
        Err(Stop::new(Reason::NotConverging, what_came_back(plan))
            .then(Next::Wait(remaining.max(Duration::from_secs(1)))))
    }
}

fn what_came_back(plan: &PlanSummary) -> String {
    match plan.action {
        Action::Create => "The object was gone again right after it was applied.".to_owned(),
        _ => format!(
            "After the apply, the provider still plans a change to {}. Make the spec match the object, or use lifecycle.ignoreChanges.",
            gate::fields(plan)
        ),
    }
}

impl ReviewedPlan {
    /// Whether a final plan does no more than this one announced.
    fn covers(&self, plan: &PlanSummary) -> bool {
        let among = |field: &str, shown: &[String]| {
            let leads_into = |outer: &str, inner: &str| {
                inner.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
            };
            shown.iter().any(|other| leads_into(other, field) || leads_into(field, other))
        };
        let mut changes = plan.changes.iter().filter(|change| change.field.starts_with("spec.") && !change.unknown);
        match (plan.action, self.action) {
            (Action::None, _)
            | (Action::Create, Action::Create | Action::Replace)
            | (Action::Delete, Action::Delete) => true,
            (Action::Update, Action::Update | Action::Replace) => {
                changes.all(|change| among(&change.field, &self.fields))
            }
            (Action::Replace, Action::Replace) => {
                changes.all(|change| !change.forces_replacement || among(&change.field, &self.forcing))
            }
            _ => false,
        }
    }
}
