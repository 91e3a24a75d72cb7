//! From a plan that may go ahead to the intent in the record and the job that will carry it out.

pub mod execute;
pub mod operations;

use self::execute::{Change, Old, Operation};
use super::{
    Next,
    observe::Observed,
    pass::{Pass, Target},
    plan::{Call, Proposal},
    record::Intent,
    resolve::desired::DesiredConfig,
    stop::{Step, Stop},
};
use crate::{
    manifest::Deletion,
    plan::gate,
    plugin::Reservation,
    status::{Action, Reason},
};

impl Pass<'_> {
    pub async fn carry_out(
        &mut self,
        target: Target,
        desired: DesiredConfig,
        observed: Option<Observed>,
        proposal: Proposal,
        approved: bool,
    ) -> Step<Stop> {
        let lifecycle = &self.spec.lifecycle;
        let tainted = self.record.present().is_some_and(|stored| stored.tainted);
        let (asked, config) = (desired.asked, desired.view);
        let (call, work) = match (proposal.action, observed) {
            (Action::Update, _) => (proposal.call, Change::Update { asked, config }),
            (Action::Replace, _) if lifecycle.deletion == Deletion::Abandon => {
                (proposal.call, Change::Create { asked, config, old: Old::Abandon })
            }
            (Action::Replace, Some(old)) if gate::destroys_first(lifecycle, tainted) => {
                (self.plan_destroy(&target, old.instance, None).await?, Change::DeleteForReplacement { asked })
            }
            (Action::Replace, _) => (proposal.call, Change::Create { asked, config, old: Old::Depose }),
            _ => (proposal.call, Change::Create { asked, config, old: Old::Gone }),
        };
        self.record.reserved = self.findings.reserves.clone();
        self.prepare(&target, call, work, approved)
    }

    /// Puts the intent into the record. The work starts when the caller comes back with that record stored.
    pub fn prepare(&mut self, target: &Target, call: Call, work: Change, approved: bool) -> Step<Stop> {
        let operations = &self.engine.operations;
        let id = operations
            .next_id()
            .ok_or_else(|| Stop::new(Reason::ChangesPending, "The bridge is shutting down.").then(Next::Retry))?;
        let message = work.description();
        self.record.ensure_key();
        self.record.provider_config = self.spec.provider_config_ref.clone();
        self.record.approved_attempts += u64::from(approved);
        self.record.intent = Some(Intent { operation: id.clone(), action: work.action(), approved, failure: None });
        let (reads, location, new_claims) = (self.reads(), target.location.clone(), Vec::new());
        if work.action() != Action::Delete {
            self.record.add_reads(&reads);
        }
        let (host, schema, connection) = (self.engine.host.clone(), target.schema.clone(), target.connection.clone());
        let (reservation, record) = (Reservation::new(target.lease.clone()), self.record.clone());
        let (secrets, is_auditing) = (self.secrets.clone(), self.engine.is_auditing);
        let operation = Operation {
            host,
            reservation,
            schema,
            connection,
            location,
            new_claims,
            record,
            secrets,
            call,
            work,
            is_auditing,
        };
        operations.prepare(id, self.request_fingerprint(), operation);
        Ok(Stop::new(Reason::Applying, message).then(Next::Continue))
    }
}
