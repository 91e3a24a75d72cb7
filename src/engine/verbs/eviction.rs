//! `replaceOrder: ReadersFirst`: the readers that a replacement takes with it are deleted before the object itself.
//!
//! Only an object's own pass changes it. So the source lists the readers in its record and waits, and each reader that
//! finds itself there deletes its object and waits in turn, until the source's old object is gone.
//!
//! A reader in another namespace does so only with a consent of its own. Guests are waited for in `DestroyFirst` too,
//! since the cloud may delete them with the object that they lie in.

use serde_json::json;

use super::{delete::for_deletion, deposed};
use crate::{
    claim::Rules,
    engine::{
        Done, Next,
        apply::{self, Grounds, audit, execute::Change},
        observe::claims::{self, Doomed},
        outcome::Draft,
        pass::Pass,
        plan::plan_destroy,
        record::{Eviction, Record},
        resolve::{desired::DesiredConfig, target::Target},
        stop::{Step, Stop},
    },
    graph::{AffectedReader, Impact, first_seen_from},
    manifest::{ObjectRef, Replace},
    plan::{gate, id::plan_id},
    status::{Action, Cause, PlanSummary, Reason, audit::Approval},
};

/// A source whose record lists this object.
pub struct Evictor {
    source: ObjectRef,
    eviction: Eviction,
    /// Its latest spec still wants the replacement.
    is_waiting: bool,
    approval: Option<Approval>,
}

fn waiting_for<'a>(pass: &Pass, readers: impl IntoIterator<Item = &'a ObjectRef>) -> Step<()> {
    let is_own = |reader: &ObjectRef| reader.namespace == pass.id().namespace;
    let mut readers = Vec::from_iter(readers);
    readers.sort_by_key(|reader| is_own(reader));
    let Some(named) = first_seen_from(readers.iter().copied(), pass.id()) else { return Ok(()) };
    let advice = if is_own(readers[0]) { "" } else { " Only that namespace can approve this." };
    let message = format!("The replacement waits for the remote object of {named} to be deleted first.{advice}");
    Err(Stop::new(Reason::WaitingForReaders, message).awaiting(readers).then(Next::Retry))
}

fn may_replace(pass: &Pass) -> bool {
    pass.lifecycle.replace != Replace::Never && !pass.lifecycle.spares_remote()
}

fn destroys_first(pass: &Pass, record: &Record) -> bool {
    gate::destroys_first(&pass.lifecycle, record.present().is_some_and(|object| object.tainted))
}

/// Whether the replacement destroys something that a guest could lie in. Nothing lies in a random name or a key.
fn endangers_guests(pass: &Pass, record: &Record) -> bool {
    let is_evicted =
        |it: &AffectedReader| gate::evicts_readers(&pass.lifecycle) && !it.is_guest && it.impact != Impact::AtRisk;
    destroys_first(pass, record)
        && (!Rules::of(record.type_name()).logical || pass.request.affected_readers.iter().any(is_evicted))
}

/// Calls off an eviction whose replacement is no longer the one that was let through.
pub fn review(pass: &Pass, action: Action, desired: &DesiredConfig, record: &mut Record) {
    let is_of_guests = record.eviction().is_some_and(|eviction| {
        eviction.readers.iter().chain(&eviction.leaving).all(|reader| reader.namespace != pass.id().namespace)
    });
    let is_in_order = gate::evicts_readers(&pass.lifecycle) || (is_of_guests && destroys_first(pass, record));
    let is_wanted = action == Action::Replace && is_in_order && may_replace(pass);
    let is_wanted = is_wanted && pass.request.returned_readers.is_empty();
    if record.eviction().is_some_and(|it| !is_wanted || it.config != record.digest(&desired.applied.config)) {
        record.call_off_eviction();
    }
}

/// For a replacement that may go ahead. Passes once no reader is in its way.
pub fn evict_readers(pass: &Pass, desired: &DesiredConfig, approved: bool, record: &mut Record) -> Step<()> {
    if let Some(eviction) = record.eviction() {
        return waiting_for(pass, pass.request.readers.iter().filter(|reader| eviction.waits_for(reader)));
    }
    let (awaits_guests, awaits_others) = (endangers_guests(pass, record), gate::evicts_readers(&pass.lifecycle));
    let awaited =
        pass.request.affected_readers.iter().filter(|it| if it.is_guest { awaits_guests } else { awaits_others });
    let stuck = awaited.clone().filter(|reader| reader.is_guest && reader.impact == Impact::AtRisk);
    if let Some(guests) = first_seen_from(stuck.map(|reader| &reader.object), pass.id()) {
        let message = format!(
            "The replacement waits for {guests}, which could be lost with this object and cannot be deleted first. It \
             goes on once that is mended or deleted, or the InputGrant that it reads through is revoked, if it has one."
        );
        return Err(Stop::new(Reason::WaitingForReaders, message).then(Next::Retry));
    }
    let [readers, leaving] = [Impact::Replaced, Impact::Leaving].map(|impact| {
        let affected = awaited.clone().filter(|reader| reader.impact == impact);
        Vec::from_iter(affected.map(|reader| reader.object.clone()))
    });
    let waiting = waiting_for(pass, readers.iter().chain(&leaving));
    if waiting.is_err() {
        let is_partial = pass.request.affected_readers.iter().any(|reader| reader.impact == Impact::AtRisk);
        let config = record.digest(&desired.applied.config);
        record.begin_eviction(Eviction { config, readers, leaving, is_partial }, approved);
    }
    waiting
}

pub fn evictor(pass: &Pass) -> Option<Evictor> {
    let evictors = pass.request.evicting.iter().filter_map(|source| {
        let (record, status) = (Record::decode(source.record.as_ref()?).ok()?, source.status());
        let eviction = record.eviction().filter(|eviction| eviction.readers.contains(pass.id()))?.clone();
        let is_waiting = status.reason() == Some(Reason::WaitingForReaders)
            && status.record_serial <= Some(record.serial())
            && status.observed_generation == source.object.metadata.generation
            && !source.object.is_paused();
        let approval = record.replacement_entry().and_then(|entry| entry.approval.clone());
        Some(Evictor { source: record.object().clone(), eviction, is_waiting, approval })
    });
    evictors.max_by_key(|evictor| evictor.is_waiting)
}

/// Stops until this object's own approval or lifecycle lets it make way. Returns the approval.
fn seek_consent(pass: &Pass, source: &ObjectRef, eviction: &Eviction, draft: &mut Draft) -> Step<Option<Approval>> {
    let (record, current) = (&draft.record, draft.record.current());
    let life = json!([pass.manifest.metadata.uid, current.map(|object| &object.view["id"]), record.approval_epoch()]);
    let id = plan_id(record.key().as_bytes(), &json!([pass.id(), life, source, eviction.config]), false);
    let is_automatic =
        gate::is_automatic(&pass.lifecycle, current.is_some_and(|object| object.adopted), [Cause::Input].into_iter());
    let plan = draft.findings.plan.insert(PlanSummary { id, action: Action::Replace, ..PlanSummary::default() });
    let approved = pass.is_approved(plan);
    if approved || is_automatic {
        return Ok(audit::of_plan(pass, plan, approved).approval.filter(|_| approved));
    }
    plan.awaits_approval = true;
    let message = format!(
        "The namespace {} is replacing what this object was made from, and waits for it. To delete it now, and make it \
         again once that is done: {}",
        source.namespace,
        pass.approval_command(&plan.id)
    );
    Err(Stop::new(Reason::ReplacementRequired, message))
}

/// One step towards deleting this object for its source's replacement.
pub async fn make_way(pass: &Pass<'_>, evictor: Evictor, draft: &mut Draft) -> Step<Stop> {
    let Evictor { source, eviction, is_waiting, approval } = evictor;
    let is_foreign = source.namespace != pass.id().namespace;
    // It may be one that no InputGrant shares, such as the child of an instance.
    let title = if is_foreign { format!("a source in the namespace {}", source.namespace) } else { source.to_string() };
    let wait = Stop::waiting(format!("Waiting for {title}, which is being replaced together with this object."))
        .awaiting([&source].into_iter().filter(|_| !is_foreign));
    if !draft.record.has_objects() || !is_waiting || !pass.may_act() || draft.record.create_is_lost() {
        return Ok(wait);
    }
    let pass = &for_deletion(pass, &draft.record)?;
    if !may_replace(pass) {
        draft.findings.plan = Some(PlanSummary { action: Action::Replace, refused: true, ..PlanSummary::default() });
        let message = format!(
            "The replacement of {title} waits for this object to be deleted, which its lifecycle or \
             prevent-destroy now forbids. Lift that, or take back the edit to that source."
        );
        return Ok(Stop::new(Reason::ReplacementRequired, message));
    }
    let consent = if is_foreign { seek_consent(pass, &source, &eviction, draft)? } else { None };
    waiting_for(pass, pass.request.readers.iter().filter(|reader| eviction.waits_for(reader)))?;
    let target = Target::of(pass, &mut draft.record, &mut draft.notes).await?;
    let doomed = claims::refresh_to_delete(pass, &target, &mut draft.record, &mut draft.notes).await?;
    if let Doomed::Anothers(_) = doomed {
        draft.findings.done = Some(Done::HandedOver);
    }
    let approved = consent.is_some();
    let entry = audit::of_eviction(pass, if is_foreign { consent } else { approval.map(|it| it.given_on(&source)) });
    draft.record.note_replacement(entry.clone());
    if let Some(stop) = deposed::delete_next(pass, &target, draft).await? {
        return Ok(stop);
    }
    let Draft { record, notes, .. } = draft;
    let spec = record.digest(pass.manifest.raw_spec());
    match doomed {
        Doomed::Own(observed) if claims::keeper(pass, &observed.claims(&target), record, notes).is_none() => {
            let call = plan_destroy(pass, &target, observed.instance, None, record, notes).await?;
            apply::prepare(
                pass,
                &target,
                (call, Change::DeleteForSource { spec }),
                Grounds::new(approved, entry),
                record,
                notes,
            )
        }
        _ => {
            record.evicted(spec);
            Ok(wait)
        }
    }
}
