//! One step towards deletion.

use crate::{
    claim::Claims,
    engine::{
        Done, Next,
        apply::execute::Change,
        observe::Observed,
        pass::{Pass, Target},
        plan::Call,
        stop::{Step, Stop},
    },
    graph::first_of,
    manifest::{self, Mode, PREVENT_DESTROY_ANNOTATION},
    plan::{changes::AppliedConfig, gate::Facts},
    plugin::ResourceState,
    schema::Block,
    status::{Action, PlanSummary, Problem, ProblemReason, Reason},
    value::Value,
};

/// The fields of `lifecycle` whose value cannot ask to keep the object.
const HARMLESS: [&str; 7] =
    ["interval", "ignoreChanges", "replace", "replaceOn", "replaceOrder", "recreate", "unsetFields"];

impl Pass<'_> {
    pub async fn delete(&mut self) -> Step<Stop> {
        if self.has_nothing_to_delete() {
            return Ok(self.conclude(None, "There is no remote object."));
        }
        self.record.eviction = None;
        self.mend_spec()?;
        // The claims of format 1 cannot tell a successor, and a hand-over waits for no reader and no approval.
        let is_outdated = self.record.present().is_some_and(|stored| stored.claims.is_format_1);
        if is_outdated && !self.request.successors.is_empty() && !self.spec.lifecycle.spares_remote() {
            let target = self.own_target().await?;
            self.refresh_to_delete(&target).await?;
        }
        self.hand_over()?;
        if let Some(stop) = self.conclude_hand_over() {
            return Ok(stop);
        }
        if let Some(readers) = first_of(&self.request.readers).filter(|_| self.may_act()) {
            let message = format!("The deletion waits for {readers}, which read this object.");
            return Ok(Stop::new(Reason::WaitingForReaders, message));
        }
        if self.spec.lifecycle.spares_remote() {
            return Ok(self.conclude(Some(Done::Abandoned), "The remote object is left as it is."));
        }
        if manifest::is_flagged(&self.request.manifest, PREVENT_DESTROY_ANNOTATION) {
            let field = format!("metadata.annotations[{PREVENT_DESTROY_ANNOTATION:?}]");
            let problem = Problem::at(ProblemReason::NotAllowed, field, "forbids deleting the remote object");
            return Err(Stop::problem(Reason::InvalidSpec, problem));
        }
        let target = self.own_target().await?;
        let mut observed = self.refresh_to_delete(&target).await?;
        if self.hand_over()? {
            observed = None;
        }
        if let Some(stop) = self.conclude_hand_over() {
            return Ok(stop);
        }
        if let Some(stop) = self.recover_lost_create(&target).await? {
            return Ok(stop);
        }
        self.summarise(&Block::default(), Action::Delete, &[], None, &target.connection.settings.view);
        let facts = self.facts(&target);
        // An old object that is left still takes an approval where every deletion does.
        let facts =
            Facts { vanished: facts.vanished && (facts.config_changed || self.record.deposed.is_empty()), ..facts };
        let approved = self.pass_gate(facts)?;
        self.check_timing(approved)?;
        // The current object goes last, so that one approval lasts through all the steps.
        if let Some(stop) = self.delete_deposed(&target).await? {
            return Ok(stop);
        }
        let Some(observed) = observed else { return Ok(self.conclude(None, "The remote object is already gone.")) };
        let call = self.plan_destroy(&target, observed.instance, None).await?;
        self.record.deletion_tried = true;
        self.prepare(&target, call, Change::Delete, approved)
    }

    fn has_nothing_to_delete(&self) -> bool {
        self.record.objects().next().is_none() && !self.create_is_lost()
    }

    /// `None` unless the last object has just been left to another record.
    fn conclude_hand_over(&mut self) -> Option<Stop> {
        let keeper = self.findings.keeper.clone().filter(|_| self.has_nothing_to_delete())?;
        Some(self.conclude(Some(Done::HandedOver), &format!("The remote object stays, because {keeper} manages it.")))
    }

    /// Reads the current object and renews its claims, by which a record that also has it is then found.
    pub async fn refresh_to_delete(&mut self, target: &Target) -> Step<Option<Observed>> {
        let has_moved = self.has_moved(target);
        let Some(observed) = self.refresh(target, &Value::Null).await? else { return Ok(None) };
        let claims =
            if self.spec.lifecycle.mode == Mode::Observe { Claims::default() } else { target.claims(&observed) };
        if has_moved && let Some(holder) = self.opponent(claims.exclusive().cloned()) {
            return Err(self.found_anothers(holder));
        }
        let is_unclaimed = self.record.current.as_ref().is_some_and(|stored| stored.claims.all().next().is_none());
        // Taking them would make the owner see a rival too.
        if is_unclaimed && let Some(owner) = self.opponent(target.claims_of_created(&claims, &observed.instance)) {
            self.leave_to(owner);
            return Ok(None);
        }
        self.record.current.iter_mut().for_each(|stored| stored.claims = claims.clone());
        Ok(Some(observed))
    }

    fn conclude(&mut self, done: Option<Done>, message: &str) -> Stop {
        self.findings.plan = Some(PlanSummary::default());
        if !self.may_act() && self.request.record.is_some() {
            return Stop::new(Reason::ChangesPending, format!("{message} Only the record is removed."));
        }
        self.findings.done = done;
        Stop::new(Reason::Deleted, message)
    }

    /// Takes from the record what a broken spec fails to say, and never errs towards deleting.
    pub fn mend_spec(&mut self) -> Step<()> {
        let broken = |prefix: &str| self.spec_problems.iter().any(|problem| problem.field.starts_with(prefix));
        if self.spec_problems.is_empty() {
            return Ok(());
        }
        // Another controller's way to say "keep it", such as `managementPolicies`, is an unknown field here.
        let is_unclear = |problem: &Problem| match problem.field.strip_prefix("spec.lifecycle") {
            Some(rest) => !HARMLESS.iter().any(|key| rest.split(['.', '[']).nth(1) == Some(key)),
            None => problem.reason == ProblemReason::UnknownField,
        };
        let unclear = self.spec_problems.iter().any(is_unclear);
        if broken("spec.provider") {
            self.spec.provider_config_ref = self.record.provider_config.clone();
        }
        if unclear && !self.spec.lifecycle.spares_remote() {
            // A mistyped or misplaced `deletion: Abandon` must not end in a deletion.
            return Err(Stop::failed(Reason::InvalidSpec, self.spec_problems.clone()));
        }
        if self.request.manifest["spec"]["lifecycle"].is_null() {
            self.spec.lifecycle = self.record.lifecycle.clone();
        }
        Ok(())
    }

    /// Imports what a lost create made, so that it can be deleted.
    async fn recover_lost_create(&mut self, target: &Target) -> Step<Option<Stop>> {
        if !self.create_is_lost() || self.spec.import.is_none() {
            return Ok(None);
        }
        let desired = self.desired(target.block()).await;
        let Some(observed) = self.adopt(target, &desired).await? else { return Ok(None) };
        self.take_claims(target, &observed, false)?;
        Ok(self.may_act().then(|| Stop::new(Reason::Applying, "Imported, to be deleted.").then(Next::Continue)))
    }

    /// `last` is what was applied to an old object.
    pub async fn plan_destroy(
        &mut self,
        target: &Target,
        prior: ResourceState,
        last: Option<AppliedConfig>,
    ) -> Step<Call> {
        let last = last.unwrap_or_else(|| self.record.last_applied.clone());
        let first = self.lift_guards(target, &prior, &last).await.map(Box::new);
        let private = if target.lease.plans_destroy() {
            self.plan(target, &prior, &Value::Null).await?.instance.private
        } else {
            Vec::new()
        };
        // The delete timeout is in there, and some providers return none from a plan.
        let private = if private.is_empty() { prior.private } else { private };
        Ok(Call {
            prior: prior.state,
            planned: ResourceState { state: Value::Null, private, identity: prior.identity },
            config: Value::Null,
            first,
        })
    }
}
