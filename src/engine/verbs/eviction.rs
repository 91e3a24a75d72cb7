//! `replaceOrder: ReadersFirst`: the readers that a replacement takes with it are deleted before the object itself.
//!
//! Only an object's own pass changes it. So the source lists the readers in its record and waits, and each reader that
//! finds itself there deletes its object and waits in turn, until the source's old object is gone.

use super::{delete::for_deletion, deposed};
use crate::{
    engine::{
        Done, Next,
        apply::{self, execute::Change},
        observe::claims::{self, Doomed},
        outcome::Draft,
        pass::Pass,
        plan::plan_destroy,
        record::{Eviction, Record},
        resolve::{desired::DesiredConfig, target::Target},
        stop::{Step, Stop},
    },
    graph::{Impact, first_of},
    manifest::{ObjectRef, Replace},
    plan::gate,
    status::{Action, PlanSummary, Reason},
};

/// A source whose record lists this object.
pub struct Evictor {
    source: ObjectRef,
    eviction: Eviction,
    /// Its latest spec still wants the replacement.
    is_waiting: bool,
}

fn waiting_for<'a>(readers: impl IntoIterator<Item = &'a ObjectRef>) -> Step<()> {
    let Some(readers) = first_of(readers) else { return Ok(()) };
    let message = format!("The replacement waits for the remote object of {readers} to be deleted first.");
    Err(Stop::new(Reason::WaitingForReaders, message).then(Next::Retry))
}

fn may_replace(pass: &Pass) -> bool {
    pass.lifecycle.replace != Replace::Never && !pass.lifecycle.spares_remote()
}

/// Calls off an eviction whose replacement is no longer the one that was let through.
pub fn review(pass: &Pass, action: Action, desired: &DesiredConfig, record: &mut Record) {
    let is_wanted = action == Action::Replace && gate::evicts_readers(&pass.lifecycle) && may_replace(pass);
    let is_wanted = is_wanted && pass.request.returned_readers.is_empty();
    if record.eviction().is_some_and(|it| !is_wanted || it.config != record.digest(&desired.applied.config)) {
        record.call_off_eviction();
    }
}

/// For a replacement that may go ahead. Passes once no reader is in its way.
pub fn evict_readers(pass: &Pass, desired: &DesiredConfig, approved: bool, record: &mut Record) -> Step<()> {
    if let Some(eviction) = record.eviction() {
        return waiting_for(pass.request.readers.iter().filter(|reader| eviction.waits_for(reader)));
    }
    if !gate::evicts_readers(&pass.lifecycle) {
        return Ok(());
    }
    let [readers, leaving] = [Impact::Replaced, Impact::Leaving].map(|impact| {
        let affected = pass.request.affected_readers.iter().filter(|reader| reader.impact == impact);
        Vec::from_iter(affected.map(|reader| reader.object.clone()))
    });
    let waiting = waiting_for(readers.iter().chain(&leaving));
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
        Some(Evictor { source: record.object().clone(), eviction, is_waiting })
    });
    evictors.max_by_key(|evictor| evictor.is_waiting)
}

/// One step towards deleting this object for its source's replacement.
pub async fn make_way(pass: &Pass<'_>, evictor: Evictor, draft: &mut Draft) -> Step<Stop> {
    let Evictor { source, eviction, is_waiting } = evictor;
    let wait = Stop::waiting(format!("Waiting for {source}, which is being replaced together with this object."));
    if !draft.record.has_objects() || !is_waiting || !pass.may_act() || draft.record.create_is_lost() {
        return Ok(wait);
    }
    let pass = &for_deletion(pass, &draft.record)?;
    if !may_replace(pass) {
        draft.findings.plan = Some(PlanSummary { action: Action::Replace, refused: true, ..PlanSummary::default() });
        let message = format!(
            "The replacement of {source} waits for this object to be deleted, which its lifecycle or \
             prevent-destroy now forbids. Lift that, or take back the edit to {source}."
        );
        return Ok(Stop::new(Reason::ReplacementRequired, message));
    }
    waiting_for(pass.request.readers.iter().filter(|reader| eviction.waits_for(reader)))?;
    let target = Target::of(pass, &mut draft.record, &mut draft.notes).await?;
    let doomed = claims::refresh_to_delete(pass, &target, &mut draft.record, &mut draft.notes).await?;
    if let Doomed::Anothers(_) = doomed {
        draft.findings.done = Some(Done::HandedOver);
    }
    if let Some(stop) = deposed::delete_next(pass, &target, draft).await? {
        return Ok(stop);
    }
    let Draft { record, notes, .. } = draft;
    let spec = record.digest(pass.manifest.raw_spec());
    match doomed {
        Doomed::Own(observed) if claims::keeper(pass, &observed.claims(&target), record, notes).is_none() => {
            let call = plan_destroy(pass, &target, observed.instance, None, record, notes).await?;
            apply::prepare(pass, &target, (call, Change::DeleteForSource { spec }), false, record, notes)
        }
        _ => {
            record.evicted(spec);
            Ok(wait)
        }
    }
}
