//! The old objects of create-first replacements: going back to one, and deleting them.

use crate::{
    engine::{
        Verb,
        apply::execute::Change,
        observe::Observed,
        pass::{Pass, Target},
        plan::Proposal,
        record::object::RemoteObject,
        resolve::desired::DesiredConfig,
        stop::{Step, Stop},
    },
    manifest::{Deletion, Mode, Replace},
    plan::gate::{self, Facts},
    schema::Block,
    status::{Action, Cause, PlanSummary, Readiness, Reason},
    value::Value,
};

const PROTECTED: &str = "The old object of a replacement is kept, because prevent-destroy or replace: Never protects \
    it too. Lift that to have it deleted, revert the spec to go back to it, or set lifecycle.deletion to Abandon to \
    forget it.";

impl Pass<'_> {
    /// Instead of making a new object, returns to an old one that fits the spec. A create could only collide with it.
    pub async fn go_back(&mut self, target: &Target, desired: &DesiredConfig) -> Step<Option<(Observed, Proposal)>> {
        if self.create_is_lost() || self.spec.lifecycle.mode == Mode::Observe {
            return Ok(None);
        }
        for at in (0..self.record.deposed.len()).rev() {
            let mut old = self.record.deposed[at].clone();
            // One from a state file is Terraform's to have deposed, and Terraform never goes back.
            let is_converted = old.asked.is_none() && old.location_digest.is_empty();
            if old.tainted || is_converted || self.config_changed(target, &old) && !old.location_digest.is_empty() {
                continue;
            }
            let Some((observed, _)) = self.read(target, &mut old, &desired.view).await? else { continue };
            old.claims = target.claims(&observed);
            if self.opponent(old.claims.exclusive().cloned()).is_some() {
                continue;
            }
            let before = (self.record.clone(), self.findings.drift.clone());
            self.record.deposed.remove(at);
            self.reinstate(old);
            match self.propose(target, desired, Some(&observed)).await {
                Ok(proposal) if proposal.action != Action::Replace => return Ok(Some((observed, proposal))),
                other => {
                    (self.record, self.findings.drift) = before;
                    other?;
                }
            }
        }
        Ok(None)
    }

    fn reinstate(&mut self, mut old: RemoteObject) {
        let record = &mut self.record;
        record.current.take_if(|newer| newer.missing);
        if let Some(newer) = &mut record.current {
            // Going back replaces the newer object, which may have been in use meanwhile.
            newer.reverted =
                !newer.tainted && !gate::is_automatic(&self.spec.lifecycle, newer.adopted, [Cause::Spec].into_iter());
        }
        record.depose();
        record.last_applied = old.asked.take().unwrap_or_else(|| record.last_applied.clone());
        record.current = Some(RemoteObject { reverted: false, ..old });
        (record.replacing, record.unsettled, record.remote_changes) = (false, None, Vec::new());
    }

    /// Finishes a create-first replacement, once the new object is whole. It asks for an approval only if `may_ask`,
    /// since a status has room for one plan.
    pub async fn retire_deposed(&mut self, target: &Target, may_ask: bool) -> Step<Option<Stop>> {
        let lifecycle = &self.spec.lifecycle;
        let due = self.record.readiness() == Readiness::Available
            && lifecycle.mode != Mode::Observe
            && !self.create_is_lost();
        if self.record.deposed.is_empty() || !due {
            return Ok(None);
        }
        let is_abandoned = lifecycle.deletion == Deletion::Abandon;
        let is_protected = lifecycle.replace == Replace::Never && !is_abandoned;
        let needs_approval = self.record.deposed.iter().any(|old| old.reverted) && !is_abandoned;
        if is_protected && may_ask {
            self.findings.plan = Some(PlanSummary { refused: true, ..PlanSummary::default() });
            return Ok(Some(Stop::new(Reason::ReplacementRequired, PROTECTED)));
        }
        if self.request.keep_deposed || is_protected || (needs_approval && !may_ask) {
            return Ok(None);
        }
        if needs_approval {
            self.approve_for_deposed(target, Facts { reverted: true, ..Facts::default() })?;
        }
        if !self.may_act() {
            let pending = Stop::new(Reason::ChangesPending, "The old object of a replacement is still to be deleted.");
            return Ok(may_ask.then_some(pending));
        }
        self.record.deposed.iter_mut().for_each(|old| old.reverted = false);
        if is_abandoned {
            self.record.deposed.clear();
        }
        self.delete_deposed(target).await
    }

    /// Prepares the deletion of the next old object that still exists and is nobody's current one.
    pub async fn delete_deposed(&mut self, target: &Target) -> Step<Option<Stop>> {
        while let Some(mut old) = self.record.deposed.last().cloned() {
            let has_moved = self.config_changed(target, &old);
            let mut found = self.read(target, &mut old, &Value::Null).await?.map(|(observed, _)| observed);
            // Only both as they are now can tell: an upsert or a read by name makes one object of the two.
            if let Some(observed) = &found {
                old.claims = target.claims(observed);
                if self.record.present().is_some_and(|current| current.is_same_object(&old))
                    || self.keeper(&old.claims).is_some()
                {
                    found = None;
                }
            }
            match found {
                // A lost create stays on record until the deletion ends, so this intent cannot take its place.
                Some(_) if self.create_is_lost() => {
                    self.record.intent = None;
                    self.record.approved_attempts += 1;
                }
                Some(observed) => {
                    let call =
                        self.plan_destroy(target, observed.instance, Some(old.asked.unwrap_or_default())).await?;
                    return self.prepare(target, call, Change::DeleteDeposed, false).map(Some);
                }
                None => {
                    if has_moved {
                        let facts = Facts { vanished: true, config_changed: true, ..Facts::default() };
                        self.approve_for_deposed(target, facts).map_err(|stop| Stop {
                            message: format!("The old object of a replacement: {}", stop.message),
                            ..stop
                        })?;
                    }
                    self.record.deposed.pop();
                }
            }
        }
        Ok(None)
    }

    /// Uses up the approval, unless that of the whole resource's deletion has to last through its other steps.
    fn approve_for_deposed(&mut self, target: &Target, facts: Facts) -> Step<()> {
        self.summarise(&Block::default(), Action::Delete, &[], None, &target.connection.settings.view);
        self.pass_gate(facts)?;
        if self.verb == Verb::Apply {
            self.record.approved_attempts += 1;
            self.findings.plan = Some(PlanSummary::default());
        }
        Ok(())
    }
}
