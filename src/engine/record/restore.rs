//! Opening the record, unless it is lost or older than the status.

use bytes::Bytes;
use serde_json::json;

use super::Record;
use crate::{
    engine::{
        Next,
        pass::{Pass, invalid_record},
        stop::{Step, Stop},
    },
    manifest::Mode,
    plan::id::plan_id,
    status::{PlanSummary, Problem, ProblemReason, Reason},
};

impl Record {
    /// Whatever was applied since the backup would look like an edit, and the object may have been replaced.
    fn distrust(&mut self) {
        for stored in self.current.iter_mut().chain(&mut self.deposed) {
            (stored.adopted, stored.location_digest) = (true, String::new());
        }
        self.deposed.iter_mut().for_each(|old| old.reverted = true);
        (self.eviction, self.evicted, self.unsettled) = (None, None, None);
    }
}

/// `record` as it may take the place of `replaced`, because a person has said so.
pub fn superseding(record: &Bytes, replaced: Option<&Bytes>) -> Bytes {
    let newest = replaced.and_then(|replaced| Record::decode(replaced).ok()).map(|replaced| replaced.serial);
    match (Record::decode(record), newest) {
        (Ok(mut record), Some(newest)) if record.serial < newest => {
            record.distrust();
            (record.serial, record.restored) = (newest + 1, Some(newest));
            record.encode()
        }
        _ => record.clone(),
    }
}

impl Pass<'_> {
    pub fn open_record(&mut self) -> Step<()> {
        let Some(bytes) = &self.request.record else { return self.accept_absence() };
        let record = Record::decode(bytes).map_err(invalid_record)?;
        if record.object != self.object {
            let (object, namespace) = (&record.object, &record.object.namespace);
            return Err(invalid_record(format!("the record is that of {object} in namespace {namespace}")));
        }
        record.objects().for_each(|stored| self.secrets.learn(&stored.view()));
        self.opened = Some((&record).into());
        self.record = record;
        if let Some(newest) = self.last_serial().filter(|newest| *newest > self.record.serial) {
            self.accept_older(newest)?;
        }
        if let Some(uid) = self.request.manifest["metadata"]["uid"].as_str()
            && self.record.uid.replace(uid.to_owned()).is_some_and(|earlier| earlier != uid)
        {
            // The resource was restored too, so it has no status that could tell the record's age.
            self.record.distrust();
        }
        self.may_write = true;
        Ok(())
    }

    pub fn last_serial(&self) -> Option<u64> {
        self.last_status.record_serial.max(self.request.last_serial)
    }

    fn accept_absence(&mut self) -> Step<()> {
        let finds_it_again = self.spec.import.is_some() || self.spec.lifecycle.mode == Mode::Observe;
        // A deletion goes on, because its own last step removes the record.
        if self.last_status.implies_record() && !finds_it_again && !self.is_deleting() {
            let complaint = "the status speaks of a remote object, but its record is missing";
            let hint = "Restore the record, or name the object in spec.import. \
                To make a new one, delete this resource and create it again.";
            let problem = Problem::error(ProblemReason::InvalidRecord, "", complaint).hint(hint);
            return Err(Stop::problem(Reason::InvalidRecord, problem).then(Next::Retry));
        }
        self.record.uid = self.request.manifest["metadata"]["uid"].as_str().map(str::to_owned);
        self.may_write = true;
        Ok(())
    }

    /// Stops until a person approves going on with this very record.
    fn accept_older(&mut self, newest: u64) -> Step<()> {
        let facts = json!([self.object, self.request.manifest["metadata"]["uid"], self.record.serial, newest]);
        let plan = PlanSummary { id: plan_id(self.record.key.as_bytes(), &facts, false), ..PlanSummary::default() };
        if self.is_approved(&plan) || (self.is_deleting() && self.spec.lifecycle.spares_remote()) {
            self.record.distrust();
            self.record.restored = Some(newest);
            return Ok(());
        }
        let message = format!(
            "The record is older than the last change to this object, as after restoring a backup. Restore a newer \
             one, or remove it and name the object in spec.import. To go on with this one, for which no earlier \
             approval counts: {}",
            self.approve_command(&plan.id)
        );
        self.findings.plan = Some(plan);
        let problem = Problem::error(ProblemReason::InvalidRecord, "", message);
        Err(Stop::problem(Reason::InvalidRecord, problem).then(Next::Retry))
    }
}
