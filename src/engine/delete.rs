//! One step towards deletion, and the deletion of the old objects of replacements.

use serde_json::Value as Json;

use super::{
    Done, Next,
    execute::Work,
    pass::{Pass, Target},
    planning::Call,
    stop::{Step, Stop},
};
use crate::{
    manifest::{self, Deletion, Mode, PREVENT_DESTROY_ANNOTATION},
    plan::gate::Facts,
    plugin::{Instance, Lane},
    schema::Block,
    status::{Action, PlanSummary, Problem, ProblemReason, Readiness, Reason},
    value::Value,
};

/// Whether a field that the spec has no place for says, in our words or another controller's, to keep the object.
fn asks_to_spare(value: &Json) -> bool {
    match value {
        Json::String(text) => ["abandon", "observe", "orphan", "retain"].contains(&text.to_lowercase().as_str()),
        Json::Object(entries) => entries.values().any(asks_to_spare),
        _ => false,
    }
}

impl Pass<'_> {
    pub async fn delete(&mut self) -> Step<Stop> {
        if self.record.current.is_none() && self.record.deposed.is_empty() && !self.create_is_lost() {
            return Ok(self.conclude(None, "There is no remote object."));
        }
        self.mend_spec()?;
        if let (Some(reader), true) = (self.request.readers.first(), self.may_act()) {
            let more = Some(self.request.readers.len() - 1)
                .filter(|more| *more > 0)
                .map(|more| format!(" and {more} more"))
                .unwrap_or_default();
            return Ok(Stop::new(
                Reason::WaitingForReaders,
                format!("The deletion waits for {reader}{more}, which read this object."),
            ));
        }
        if self.spec.lifecycle.spares_remote() {
            return Ok(self.conclude(Some(Done::Abandoned), "The remote object is left as it is."));
        }
        if manifest::is_flagged(&self.request.manifest, PREVENT_DESTROY_ANNOTATION) {
            let field = format!("metadata.annotations[{PREVENT_DESTROY_ANNOTATION:?}]");
            let problem = Problem::at(ProblemReason::NotAllowed, field, "forbids deleting the remote object");
            return Err(Stop::problem(Reason::InvalidSpec, problem));
        }
        let provider = self.own_provider().await?;
        let schema = self.resource_schema(&provider)?;
        let config = self.own_config(&self.spec.provider_config_ref);
        let connection = self.connect(provider, &config).await?;
        let target = Target { schema, lease: self.lease(&connection, Lane::Main).await?, connection };
        self.note_config_warnings(&target.connection, &target.lease);
        let observed = self.refresh(&target, &Value::Null).await?;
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
        let call = self.plan_destroy(&target, observed.instance).await?;
        self.prepare(&target, call, Work::Delete, approved)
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
    fn mend_spec(&mut self) -> Step<()> {
        let broken = |prefix: &str| self.spec_problems.iter().any(|problem| problem.field.starts_with(prefix));
        if self.spec_problems.is_empty() {
            return Ok(());
        }
        let harmless = ["interval", "ignoreChanges", "replace", "replaceOrder", "recreate", "unsetFields"]
            .map(|key| format!("spec.lifecycle.{key}"));
        let is_unclear = |field: &String| match field.strip_prefix("spec.") {
            Some(key) if key.starts_with("life") => {
                !harmless.iter().any(|known| field.split('[').next() == Some(known))
            }
            Some(key) => asks_to_spare(&self.request.manifest["spec"][key]),
            None => false,
        };
        let unclear = self.spec_problems.iter().any(|problem| is_unclear(&problem.field));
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
        let desire = self.desire(target.block()).await;
        let Some(observed) = self.adopt(target, &desire).await? else { return Ok(None) };
        self.take_claim(target, &observed)?;
        Ok(self.may_act().then(|| Stop::new(Reason::Applying, "Imported, to be deleted.").then(Next::Continue)))
    }

    pub async fn plan_destroy(&mut self, target: &Target, prior: Instance) -> Step<Call> {
        let private = if target.lease.plans_destroy() {
            self.plan(target, &prior, &Value::Null).await?.instance.private
        } else {
            Vec::new()
        };
        // The delete timeout is in there, and some providers return none from a plan.
        let private = if private.is_empty() { prior.private } else { private };
        Ok(Call {
            prior: prior.state,
            planned: Instance { state: Value::Null, private, identity: prior.identity },
            config: Value::Null,
        })
    }

    /// Finishes a create-first replacement, once the new object is whole.
    pub async fn retire_deposed(&mut self, target: &Target) -> Step<Option<Stop>> {
        let lifecycle = &self.spec.lifecycle;
        let due = self.record.readiness() == Readiness::Available
            && lifecycle.mode != Mode::Observe
            && !self.create_is_lost();
        if self.record.deposed.is_empty() || !due || self.request.keep_deposed {
            return Ok(None);
        }
        if !self.may_act() {
            return Ok(Some(Stop::new(
                Reason::ChangesPending,
                "The old object of a replacement is still to be deleted.",
            )));
        }
        if lifecycle.deletion == Deletion::Abandon {
            self.record.deposed.clear();
        }
        self.delete_deposed(target).await
    }

    /// Prepares the deletion of the next old object that still exists.
    async fn delete_deposed(&mut self, target: &Target) -> Step<Option<Stop>> {
        while let Some(mut old) = self.record.deposed.last().cloned() {
            let is_current = self.record.present().is_some_and(|current| current.is_same_object(&old));
            let found = if is_current { None } else { self.read(target, &mut old, &Value::Null).await? };
            match found {
                // A lost create stays on record until the deletion ends, so this intent cannot take its place.
                Some(_) if self.create_is_lost() => {
                    self.record.intent = None;
                    self.record.approved_attempts += 1;
                }
                Some((observed, _)) => {
                    let call = self.plan_destroy(target, observed.instance).await?;
                    return self.prepare(target, call, Work::DeleteDeposed, false).map(Some);
                }
                None if !is_current && self.config_changed(target, &old) => self.confirm_deposed_is_gone(target)?,
                None => drop(self.record.deposed.pop()),
            }
        }
        Ok(None)
    }

    fn confirm_deposed_is_gone(&mut self, target: &Target) -> Step<()> {
        self.summarise(&Block::default(), Action::Delete, &[], None, &target.connection.settings.view);
        let old = |stop: Stop| Stop { message: format!("The old object of a replacement: {}", stop.message), ..stop };
        self.pass_gate(Facts { vanished: true, config_changed: true, ..Facts::default() }).map_err(old)?;
        self.record.deposed.pop();
        if !self.is_deleting() {
            self.record.approved_attempts += 1;
            self.findings.plan = Some(PlanSummary::default());
        }
        Ok(())
    }
}
