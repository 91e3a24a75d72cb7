//! One step towards deletion.

use std::time::Duration;

use jiff::Timestamp;

use super::{deposed, open};
use crate::{
    claim::Rules,
    engine::{
        ClaimHolder, Done, Next,
        apply::{self, Grounds, audit, execute::Change},
        import,
        observe::claims::{self, Claimed, Doomed, Route},
        outcome::Draft,
        pass::{Notes, Pass},
        plan::{approval, plan_destroy},
        record::Record,
        resolve::{desired, target::Target},
        stop::{Step, Stop},
    },
    graph::{Successor, first_of, first_seen_from},
    manifest::PREVENT_DESTROY_ANNOTATION,
    plan::gate::Facts,
    status::{PlanSummary, ProblemReason, Reason},
};

/// How long one edit of a rename waits for the other. A deletion and its successor come in any order.
const RENAME_TIME: Duration = Duration::from_secs(3);

pub fn rename_time_left(edited: Option<Timestamp>, now: Timestamp) -> Option<Duration> {
    RENAME_TIME.checked_sub(now.duration_since(edited?).try_into().ok()?)
}

pub async fn delete(pass: &Pass<'_>, draft: &mut Draft) -> Step<Stop> {
    if let Some(stop) = settle_lost_create(pass, draft).await? {
        return Ok(stop);
    }
    if has_nothing_to_delete(&draft.record) {
        return Ok(conclude(pass, None, "There is no remote object.", draft));
    }
    let Draft { record, notes, .. } = &mut *draft;
    record.call_off_eviction();
    let pass = &for_deletion(pass, record)?;
    let mut keeper = None;
    // A hand-over waits for no reader and no approval, so it comes first. The claims of format 1 cannot tell a
    // successor, so those are renewed for it.
    let is_outdated = record.present().is_some_and(|object| object.claims.is_format_1);
    if is_outdated && !pass.request.successors.is_empty() && !pass.lifecycle.spares_remote() {
        let target = Target::of(pass, record, notes).await?;
        if let Doomed::Anothers(owner) = claims::refresh_to_delete(pass, &target, record, notes).await? {
            keeper = Some(owner);
        }
    }
    keeper = keeper.or(hand_over(pass, record, notes)?);
    if let Some(stop) = conclude_hand_over(pass, keeper, draft) {
        return Ok(stop);
    }
    if let (Some(readers), true) = (first_seen_from(&pass.request.readers, pass.id()), pass.may_act()) {
        let message = format!("The deletion waits for {readers}, which read this object.");
        return Ok(Stop::new(Reason::WaitingForReaders, message).awaiting(&pass.request.readers));
    }
    if pass.lifecycle.spares_remote() {
        return Ok(conclude(pass, Some(Done::Abandoned), "The remote object is left as it is.", draft));
    }
    if pass.manifest.prevents_destroy() {
        let field = format!("metadata.annotations[{PREVENT_DESTROY_ANNOTATION:?}]");
        return Err(Stop::invalid_spec(ProblemReason::NotAllowed, field, "forbids deleting the remote object"));
    }
    destroy(pass, draft).await
}

/// The part of a deletion that needs the provider.
async fn destroy(pass: &Pass<'_>, draft: &mut Draft) -> Step<Stop> {
    let Draft { record, notes, .. } = &mut *draft;
    let target = Target::of(pass, record, notes).await?;
    let (observed, keeper) = match claims::refresh_to_delete(pass, &target, record, notes).await? {
        Doomed::Own(observed) => hand_over(pass, record, notes)?.map_or((Some(observed), None), |it| (None, Some(it))),
        Doomed::Anothers(owner) => (None, Some(owner)),
        Doomed::Gone => (None, None),
    };
    if let Some(stop) = conclude_hand_over(pass, keeper, draft) {
        return Ok(stop);
    }
    if let Some(stop) = recover_lost_create(pass, &target, draft).await? {
        return Ok(stop);
    }
    let Draft { record, findings, .. } = &mut *draft;
    let plan = findings.plan.insert(approval::summarise_deletion(pass, record, &target));
    let facts = approval::facts(pass, record, &target);
    // An old object that is left still takes an approval where every deletion does.
    let facts = Facts { vanished: facts.vanished && (facts.config_changed || record.deposed().is_empty()), ..facts };
    let approved = approval::check_gate(pass, record, plan, facts)?;
    approval::check_timing(pass, record, plan, approved)?;
    let entry = audit::of_plan(pass, plan, approved);
    if !record.deposed().is_empty() {
        record.note_replacement(entry.clone());
    }
    // The current object goes last, so that one approval lasts through all the steps.
    if let Some(stop) = deposed::delete_next(pass, &target, draft).await? {
        return Ok(stop);
    }
    let Some(observed) = observed else { return Ok(conclude(pass, None, "The remote object is already gone.", draft)) };
    let Draft { record, notes, .. } = draft;
    let call = plan_destroy(pass, &target, observed.instance, None, record, notes).await?;
    record.try_deletion();
    apply::prepare(pass, &target, (call, Change::Delete), Grounds::new(approved, entry), record, notes)
}

/// Reads the record's object as a deletion would, which renews its claims.
pub async fn survey(pass: &Pass<'_>, draft: &mut Draft) -> Step<Stop> {
    open(pass, draft)?;
    if !pass.manifest.is_paused() {
        let target = Target::of(pass, &mut draft.record, &mut draft.notes).await?;
        claims::refresh_to_delete(pass, &target, &mut draft.record, &mut draft.notes).await?;
    }
    Ok(Stop::new(Reason::ChangesPending, ""))
}

/// The pass with what a broken spec fails to say taken from the record. It never errs towards deleting.
pub fn for_deletion<'a>(pass: &Pass<'a>, record: &Record) -> Step<Pass<'a>> {
    let (problems, mut mended) = (&pass.manifest.problems, Pass { reads_records: true, ..pass.clone() });
    if pass.manifest.may_mean_to_keep() {
        return Err(Stop::failed(Reason::InvalidSpec, problems.clone()));
    }
    if problems.iter().any(|problem| problem.field.starts_with("spec.provider")) {
        mended.config_ref = record.provider_config().clone();
    }
    if !problems.is_empty() && pass.manifest.raw_spec()["lifecycle"].is_null() {
        mended.lifecycle = record.lifecycle().clone();
    }
    Ok(mended)
}

fn has_nothing_to_delete(record: &Record) -> bool {
    !record.has_objects() && !record.create_is_lost()
}

/// Lets go of the current object if another record has it, and returns that one. Stops while one may want it.
fn hand_over<'a>(pass: &Pass<'a>, record: &mut Record, notes: &mut Notes) -> Step<Option<&'a ClaimHolder>> {
    let Some(object) = record.present() else { return Ok(None) };
    if let Some(keeper) = claims::keeper(pass, &object.claims, record, notes) {
        // Only this record knows what was done to the object since the rename.
        if keeper.is_superseded_by(record) {
            let message = format!("The deletion waits for {} to take its remote object back.", keeper.owner);
            return Err(Stop::new(Reason::WaitingForSuccessor, message).awaiting([&keeper.owner]).then(Next::Retry));
        }
        record.forget_current();
        return Ok(Some(keeper));
    }
    let is_logical = Rules::of(record.type_name()).logical;
    if !is_logical && object.claims.all().next().is_none() {
        return Ok(None);
    }
    let mut objects = Vec::from_iter(record.objects().map(|it| (&it.claims.name_fields[..], it.view())));
    // Its spec does not give the name, so that of a successor will not either.
    objects.extend(record.config_claim().map(|_| (&[][..], object.view())));
    let may_want = |successor: &&Successor| {
        (!is_logical || successor.imports) && objects.iter().any(|(fields, view)| successor.may_want(fields, view))
    };
    let successors = Vec::from_iter(pass.request.successors.iter().filter(may_want).map(|it| &it.object));
    if let Some(successor) = first_of(successors.iter().copied()) {
        let message = format!(
            "The deletion waits for {successor}, which may be this resource renamed and would then take the remote \
             object over. If it is not, let it finish, or mend or delete it."
        );
        return Err(Stop::new(Reason::WaitingForSuccessor, message).awaiting(successors).then(Next::Retry));
    }
    match rename_time_left(pass.manifest.metadata.deleted_at, pass.engine.clock.now()) {
        Some(left) if !is_logical => {
            Err(Stop::new(Reason::ChangesPending, "The deletion begins.").then(Next::Wait(left)))
        }
        _ => Ok(None),
    }
}

/// Ends the deletion if the object that was just left to `keeper` was the last.
fn conclude_hand_over(pass: &Pass, keeper: Option<&ClaimHolder>, draft: &mut Draft) -> Option<Stop> {
    let message = format!("The remote object stays, because {} manages it.", keeper?.title());
    draft.findings.done = Some(Done::HandedOver);
    has_nothing_to_delete(&draft.record).then(|| conclude(pass, Some(Done::HandedOver), &message, draft))
}

fn conclude(pass: &Pass, done: Option<Done>, message: &str, draft: &mut Draft) -> Stop {
    draft.findings.plan = Some(PlanSummary::default());
    if !pass.may_act() && pass.request.record.is_some() {
        return Stop::new(Reason::ChangesPending, format!("{message} Only the record is removed."));
    }
    draft.findings.done = done;
    Stop::new(Reason::Deleted, message)
}

/// A lost create keeps its name reserved, which a successor may want, and readers may wait for that one. So it is
/// settled before the deletion waits for any of them.
async fn settle_lost_create(pass: &Pass<'_>, draft: &mut Draft) -> Step<Option<Stop>> {
    if !draft.record.create_is_lost() || (pass.request.readers.is_empty() && pass.request.successors.is_empty()) {
        return Ok(None);
    }
    let pass = &for_deletion(pass, &draft.record)?;
    let target = Target::of(pass, &mut draft.record, &mut draft.notes).await?;
    if let Some(stop) = recover_lost_create(pass, &target, draft).await? {
        return Ok(Some(stop));
    }
    let plan = draft.findings.plan.insert(approval::summarise_deletion(pass, &draft.record, &target));
    approval::check_gate(pass, &draft.record, plan, Facts::default())?;
    draft.findings.plan = None;
    draft.record.give_up_lost_create();
    Ok(None)
}

/// Imports what a lost create made, so that it can be deleted.
async fn recover_lost_create(pass: &Pass<'_>, target: &Target, draft: &mut Draft) -> Step<Option<Stop>> {
    let Draft { record, notes, findings, .. } = draft;
    if !record.create_is_lost() || pass.manifest.spec.import.is_none() {
        return Ok(None);
    }
    let (desired, mut trial) = (desired::evaluate(pass, target.block(), record, notes).await, record.clone());
    let Some(observed) = import::adopt(pass, target, &desired, &mut trial, notes).await? else { return Ok(None) };
    // An object that another record has is not this one's to delete, so the question about the create stays open.
    let Ok(claimed) = claims::take(pass, target, &observed, Route::Import, &mut trial, notes) else { return Ok(None) };
    (*record, findings.adopted, findings.done) = (trial, matches!(claimed, Claimed::Adopted), Some(Done::Imported));
    Ok(pass.may_act().then(|| Stop::new(Reason::Applying, "Imported, to be deleted.").then(Next::Continue)))
}
