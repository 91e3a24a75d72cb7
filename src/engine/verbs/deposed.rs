//! The old objects of create-first replacements: going back to one, and deleting them.

use crate::{
    engine::{
        Verb,
        apply::{self, Grounds, audit, execute::Change},
        observe::{Found, Observed, claims, read},
        outcome::Draft,
        pass::{Notes, Pass},
        plan::{Proposal, approval, plan_destroy, propose},
        record::{Record, RemoteObject},
        resolve::{desired::DesiredConfig, target::Target},
        stop::{Step, Stop},
    },
    manifest::{Deletion, Replace},
    plan::gate::{self, Facts},
    status::{Action, Cause, PlanSummary, Readiness, Reason},
    value::Value,
};

const PROTECTED: &str = "The old object of a replacement is kept, because prevent-destroy or replace: Never protects \
    it too. Lift that to have it deleted, revert the spec to go back to it, or set lifecycle.deletion to Abandon to \
    forget it.";

/// Instead of making a new object, returns to an old one that fits the spec. A create could only collide with it.
pub async fn go_back(
    pass: &Pass<'_>,
    target: &Target,
    desired: &DesiredConfig,
    record: &mut Record,
    notes: &mut Notes,
) -> Step<Option<(Observed, Proposal)>> {
    if record.create_is_lost() || pass.is_observer() {
        return Ok(None);
    }
    for (at, old) in record.deposed().iter().enumerate().rev() {
        let is_located = !old.location_digest.is_empty();
        // One from a state file is Terraform's to have deposed, and Terraform never goes back.
        let is_converted = old.asked.is_none() && !is_located;
        if old.tainted || is_converted || (is_located && target.may_have_left(old, record.key())) {
            continue;
        }
        let found = read(pass, target, old, &desired.view, record.key(), notes).await?;
        let Some(Found { observed, object, .. }) = found else { continue };
        let old = RemoteObject { claims: observed.claims(target), ..object };
        if claims::owner(pass, old.claims.exclusive().cloned(), notes).is_some() {
            continue;
        }
        // Going back replaces the newer object, so it takes what a replacement would.
        let adopted = record.current().is_some_and(|newer| newer.adopted);
        let mut trial = record.clone();
        trial.reinstate(at, old, !gate::is_automatic(&pass.lifecycle, adopted, [Cause::Spec].into_iter()));
        let proposal = propose(pass, target, desired, Some(&observed), &trial, notes).await?;
        if proposal.action != Action::Replace {
            *record = trial;
            return Ok(Some((observed, proposal)));
        }
    }
    Ok(None)
}

/// Finishes a create-first replacement, once the new object is whole. It asks for an approval only if `may_ask`,
/// since a status has room for one plan.
pub async fn retire(pass: &Pass<'_>, target: &Target, may_ask: bool, draft: &mut Draft) -> Step<Option<Stop>> {
    let record = &draft.record;
    let is_due = record.readiness() == Readiness::Available && !pass.is_observer() && !record.create_is_lost();
    if record.deposed().is_empty() || !is_due {
        return Ok(None);
    }
    let is_abandoned = pass.lifecycle.deletion == Deletion::Abandon;
    let is_protected = pass.lifecycle.replace == Replace::Never && !is_abandoned;
    let needs_approval = record.deposed().iter().any(|old| old.reverted) && !is_abandoned;
    if is_protected && may_ask {
        draft.findings.plan = Some(PlanSummary { refused: true, ..PlanSummary::default() });
        return Ok(Some(Stop::new(Reason::ReplacementRequired, PROTECTED)));
    }
    if pass.request.keep_deposed || is_protected || (needs_approval && !may_ask) {
        return Ok(None);
    }
    if needs_approval {
        approve(pass, target, Facts { reverted: true, ..Facts::default() }, draft)?;
    }
    if !pass.may_act() {
        let pending = Stop::new(Reason::ChangesPending, "The old object of a replacement is still to be deleted.");
        return Ok(may_ask.then_some(pending));
    }
    if is_abandoned {
        draft.record.abandon_old_objects()
    } else {
        draft.record.release_old_objects()
    }
    delete_next(pass, target, draft).await
}

/// Prepares the deletion of the next old object that still exists and is nobody's current one.
pub async fn delete_next(pass: &Pass<'_>, target: &Target, draft: &mut Draft) -> Step<Option<Stop>> {
    while let Some(old) = draft.record.deposed().last().cloned() {
        let Draft { record, notes, .. } = &mut *draft;
        let mut found = read(pass, target, &old, &Value::Null, record.key(), notes).await?;
        if let Some(Found { observed, object, .. }) = &found {
            // An upsert or a read by name makes one object of the old and the new, so only both as they are now can tell.
            let object = RemoteObject { claims: observed.claims(target), ..object.clone() };
            if record.present().is_some_and(|current| current.is_same_object(&object))
                || claims::keeper(pass, &object.claims, record, notes).is_some()
            {
                found = None;
            }
        }
        let Some(Found { observed, .. }) = found else {
            if target.may_have_left(&old, record.key()) {
                let about_old =
                    |stop: Stop| Stop { message: format!("The old object of a replacement: {}", stop.message), ..stop };
                let facts = Facts { vanished: true, config_changed: true, ..Facts::default() };
                approve(pass, target, facts, draft).map_err(about_old)?;
            }
            draft.record.drop_old_object();
            continue;
        };
        // A deletion gets here with a lost create only once a person has said that it made nothing.
        if record.create_is_lost() {
            record.give_up_lost_create();
        }
        let call =
            plan_destroy(pass, target, observed.instance, Some(old.asked.unwrap_or_default()), record, notes).await?;
        let entry = audit::of_old_object(pass, record);
        return apply::prepare(pass, target, (call, Change::DeleteDeposed), Grounds::new(false, entry), record, notes)
            .map(Some);
    }
    Ok(None)
}

/// Uses up the approval, unless that of the whole resource's deletion has to last through its other steps.
fn approve(pass: &Pass, target: &Target, facts: Facts, Draft { record, findings, .. }: &mut Draft) -> Step<()> {
    let plan = findings.plan.insert(approval::summarise_deletion(pass, record, target));
    let approved = approval::check_gate(pass, record, plan, facts)?;
    if pass.verb == Verb::Apply {
        record.note_replacement(audit::of_plan(pass, plan, approved));
        record.spend_approval();
        findings.plan = Some(PlanSummary::default());
    }
    Ok(())
}
