//! From a plan that may go ahead to the intent in the record, and from there to the change and its result.

pub mod audit;
pub mod execute;
pub mod operations;

use self::{
    execute::{Change, Operation},
    operations::Found,
};
use super::{
    Done, Next,
    observe::claims,
    pass::{Notes, Pass},
    plan::Call,
    record::{Intent, OperationState, Record},
    resolve::target::Target,
    stop::{Step, Stop},
};
use crate::{
    claim::Claims,
    plugin::Reservation,
    status::{
        Reason,
        audit::{AuditEntry, AuditResult},
    },
};

/// An operation that has run.
pub struct Joined {
    pub operation: String,
    pub done: Option<Done>,
    pub stop: Stop,
}

/// What is known of a change before it starts.
pub struct Grounds {
    pub approved: bool,
    pub entry: AuditEntry,
    /// A digest of the spec that the provider has just validated, which spares the check of the result a call.
    pub validated: Option<String>,
}

impl Grounds {
    pub fn new(approved: bool, entry: AuditEntry) -> Self {
        Self { approved, entry, validated: None }
    }
}

/// Puts the intent into the record. The change starts when the caller comes back with that record stored.
pub fn prepare(
    pass: &Pass,
    target: &Target,
    (call, change): (Call, Change),
    Grounds { approved, entry, validated }: Grounds,
    record: &mut Record,
    notes: &Notes,
) -> Step<Stop> {
    let engine = pass.engine;
    let shutting_down = || Stop::new(Reason::ChangesPending, "The bridge is shutting down.").then(Next::Retry);
    let (id, message) = (engine.operations.next_id().ok_or_else(shutting_down)?, change.description());
    let attempt = change.attempt(target, &call, record);
    let intent = Intent { operation: id.clone(), action: change.action(), approved, attempt };
    record.note_pending(audit::with_subject(entry, &change, record));
    record.announce(intent, &pass.config_ref, &pass.sources());
    // In the intent, the digest would give whoever finds a create lost something to write, and the result could then
    // no longer be stored.
    let mut result = record.clone();
    if validated.is_some() {
        result.note_validated(validated);
    }
    let operation = Operation {
        providers: engine.providers.clone(),
        clock: engine.clock.clone(),
        is_auditing: engine.policy.audits_providers,
        reservation: Reservation::new(target.lease.clone()),
        schema: target.schema.clone(),
        connection: target.connection.clone(),
        location: target.location.clone(),
        record: result,
        secrets: notes.secrets.clone(),
        new_claims: Vec::new(),
        is_lost: false,
        reads: pass.reads.clone(),
        call,
        change,
    };
    engine.operations.prepare(id, pass.request_fingerprint(), operation);
    if pass.reads.holds_a_process() {
        engine.operations.expire_later();
    }
    Ok(Stop::new(Reason::Applying, message).then(Next::Continue))
}

/// Carries out, joins or gives up the operation that the record announces. Afterwards it announces none.
pub async fn follow_intent(pass: &Pass<'_>, record: &mut Record, notes: &mut Notes) -> Step<Option<Joined>> {
    let OperationState::Announced(Intent { operation, .. }) = record.operation().clone() else { return Ok(None) };
    let operations = &pass.engine.operations;
    if !pass.may_act() && operations.is_open(&operation) {
        return Err(Stop::new(Reason::Applying, "A change is under way."));
    }
    let finished = match operations.find(&operation, &pass.request_fingerprint()) {
        Found::Started(result) => result.await,
        Found::Unknown => None,
        Found::NeverStarted => {
            record.withdraw();
            return Ok(None);
        }
    };
    let Some(finished) = finished else {
        record.lose_result(None);
        if !record.create_is_lost() {
            notes.audit.extend(record.note_result(AuditResult::Unknown));
        } else if pass.manifest.status().reason() == Some(Reason::Applying) || pass.last_serial().is_none() {
            // Only once: the status that follows has another reason, and the record's serial.
            notes.audit.extend(record.pending_entry().cloned());
        }
        return Ok(None);
    };
    *record = finished.record.clone();
    notes.audit.extend(finished.entry.clone());
    let mut stop = finished.stop.clone();
    let owner = claims::owner(pass, finished.new_claims.clone(), notes);
    // The name was free when it was reserved, so a doubtful holder has come by it through a restore.
    if let Some(owner) = owner.filter(|owner| !(record.has_reserved() && owner.is_doubtful())) {
        // The state stays: without it, the next pass would create and overwrite again.
        record.set_claims(Claims::default());
        stop = owner.conflict("manages the remote object on which the create landed");
    }
    Ok(Some(Joined { operation, done: finished.done, stop }))
}
