//! `replaceOrder: ReadersFirst`: the readers that a replacement takes with it are deleted before the object itself.
//!
//! Only an object's own pass changes it. So the source lists the readers in its record and waits, and each reader that
//! finds itself there deletes its object and waits in turn, until the source's old object is gone.

use crate::{
    engine::{
        Next,
        apply::execute::Change,
        pass::Pass,
        record::{Eviction, Record},
        resolve::{desired::DesiredConfig, inputs::status_of},
        stop::{Step, Stop},
    },
    graph::{Impact, first_of},
    manifest::{self, ObjectRef, Replace},
    plan::{gate, id::digest},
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

impl Pass<'_> {
    /// Calls off an eviction whose replacement is no longer the one that was let through.
    pub fn review_eviction(&mut self, action: Action, desired: &DesiredConfig) {
        let lifecycle = &self.spec.lifecycle;
        let is_wanted = action == Action::Replace
            && gate::evicts_readers(lifecycle)
            && lifecycle.replace != Replace::Never
            && !lifecycle.spares_remote();
        let config = self.record.digest_of(&desired.asked);
        self.record.eviction.take_if(|eviction| !is_wanted || eviction.config != config);
    }

    /// For a replacement that may go ahead. Passes once no reader is in its way.
    pub fn evict_readers(&mut self, desired: &DesiredConfig, approved: bool) -> Step<()> {
        if let Some(eviction) = &self.record.eviction {
            return waiting_for(self.request.readers.iter().filter(|reader| eviction.waits_for(reader)));
        }
        let with_fate = |impact| {
            let affected_readers = self.request.affected_readers.iter().filter(|reader| reader.impact == impact);
            Vec::from_iter(affected_readers.map(|reader| reader.object.clone()))
        };
        let (readers, leaving) = (with_fate(Impact::Replaced), with_fate(Impact::Leaving));
        if !gate::evicts_readers(&self.spec.lifecycle) {
            return Ok(());
        }
        waiting_for(readers.iter().chain(&leaving)).inspect_err(|_| {
            let (config, readers, leaving) = (self.record.digest_of(&desired.asked), readers.clone(), leaving.clone());
            self.record.eviction = Some(Eviction { config, readers, leaving });
            self.record.reserved = self.findings.reserves.clone();
            self.record.approved_attempts += u64::from(approved);
        })
    }

    pub fn evictor(&self) -> Option<Evictor> {
        let evictors = self.request.evicting.iter().filter_map(|source| {
            let record = Record::decode(source.record.as_ref()?).ok()?;
            let eviction = record.eviction.filter(|eviction| eviction.readers.contains(&self.object))?;
            let status = status_of(source);
            let is_waiting = status.reason() == Some(Reason::WaitingForReaders)
                && status.record_serial <= Some(record.serial)
                && status.observed_generation == manifest::generation(&source.object)
                && !manifest::is_flagged(&source.object, manifest::PAUSED_ANNOTATION);
            Some(Evictor { source: record.object, eviction, is_waiting })
        });
        evictors.max_by_key(|evictor| evictor.is_waiting)
    }

    /// One step towards deleting this object for its source's replacement.
    pub async fn make_way(&mut self, Evictor { source, eviction, is_waiting }: Evictor) -> Step<Stop> {
        let wait = Stop::waiting(format!("Waiting for {source}, which is being replaced together with this object."));
        if self.record.objects().next().is_none() || !is_waiting || !self.may_act() || self.create_is_lost() {
            return Ok(wait);
        }
        self.mend_spec()?;
        if self.spec.lifecycle.replace == Replace::Never || self.spec.lifecycle.spares_remote() {
            self.findings.plan = Some(PlanSummary { action: Action::Replace, refused: true, ..PlanSummary::default() });
            let message = format!(
                "The replacement of {source} waits for this object to be deleted, which its lifecycle or \
                 prevent-destroy now forbids. Lift that, or take back the edit to {source}."
            );
            return Ok(Stop::new(Reason::ReplacementRequired, message));
        }
        waiting_for(self.request.readers.iter().filter(|reader| eviction.waits_for(reader)))?;
        self.reads_records = true;
        let target = self.own_target().await?;
        let observed = self.refresh_to_delete(&target).await?;
        if let Some(stop) = self.delete_deposed(&target).await? {
            return Ok(stop);
        }
        let spec = self.spec_digest();
        match observed {
            Some(observed) if self.keeper(&target.claims(&observed)).is_none() => {
                let call = self.plan_destroy(&target, observed.instance, None).await?;
                self.prepare(&target, call, Change::DeleteForSource { spec }, false)
            }
            _ => {
                self.record.note_evicted(spec);
                Ok(wait)
            }
        }
    }

    pub fn spec_digest(&self) -> String {
        digest(self.record.key.as_bytes(), &self.request.manifest["spec"])
    }
}

impl Record {
    pub fn note_evicted(&mut self, spec: String) {
        (self.current, self.replacing, self.evicted) = (None, true, Some(spec));
        (self.unsettled, self.eviction) = (None, None);
    }
}
