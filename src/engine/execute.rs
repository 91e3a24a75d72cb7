//! The one provider call that changes something, and the record that follows from its reply.

use std::sync::Arc;

use super::{
    Done, Next,
    observe::{Observed, marked, settled},
    pass::Target,
    planning::{Call, violations_as_problems},
    record::{Record, Stored, Unsettled},
    resolve::Connection,
    stop::{Stop, problems_of},
};
use crate::{
    plan::{changes::Asked, checks::result_violations},
    plugin::{Applied, Borrower, Haste, Host, Lease, PluginError, Reply, Reservation},
    schema::ResourceSchema,
    status::{Action, FOR_PROVIDER, Problem, ProblemReason, Reason, Secrets, diagnostics},
    value::Value,
};

pub struct Job {
    pub host: Arc<Host>,
    /// The process that made the plan, so that a stored intent waits neither for room nor for a start.
    pub reservation: Reservation,
    pub schema: Arc<ResourceSchema>,
    pub connection: Connection,
    /// With the intent.
    pub record: Record,
    pub secrets: Secrets,
    pub call: Call,
    pub work: Work,
    pub is_auditing: bool,
}

/// `config` is a view, for its secret marks.
#[derive(Clone)]
pub enum Work {
    Create {
        asked: Asked,
        config: Value,
        old: Old,
    },
    Update {
        asked: Asked,
        config: Value,
    },
    Delete,
    DeleteForReplacement {
        asked: Asked,
    },
    /// The last in the record.
    DeleteDeposed,
}

/// What becomes of the object that a create succeeds.
#[derive(Clone, Copy, PartialEq)]
pub enum Old {
    Gone,
    Depose,
    Abandon,
}

pub struct Finished {
    pub record: Record,
    pub done: Option<Done>,
    pub stop: Stop,
}

impl Work {
    pub fn action(&self) -> Action {
        match self {
            Self::Create { .. } => Action::Create,
            Self::Update { .. } => Action::Update,
            _ => Action::Delete,
        }
    }

    pub fn description(&self) -> &'static str {
        match self {
            Self::Create { .. } => "Creating the remote object.",
            Self::Update { .. } => "Updating the remote object.",
            Self::Delete => "Deleting the remote object.",
            Self::DeleteForReplacement { .. } | Self::DeleteDeposed => "Deleting the old object of a replacement.",
        }
    }

    fn done(&self) -> Done {
        match self {
            Self::Create { .. } => Done::Created,
            Self::Update { .. } => Done::Updated,
            Self::Delete => Done::Deleted,
            Self::DeleteForReplacement { .. } | Self::DeleteDeposed => Done::DeletedOld,
        }
    }
}

impl Job {
    pub async fn run(mut self) -> Finished {
        let stop = self.attempt().await;
        let succeeded = matches!(stop.reason, Reason::Applying | Reason::Deleted);
        // Whatever is tried after a failure is a new attempt, which may take a new approval.
        if !succeeded && stop.reason != Reason::ProviderUnavailable {
            self.record.unsettled = None;
        }
        Finished { record: self.record, done: succeeded.then(|| self.work.done()), stop }
    }

    async fn attempt(&mut self) -> Stop {
        let lease = match self.lease().await {
            Ok(lease) => lease,
            Err(error) => return self.never_started(&error),
        };
        let reply = lease.apply(&self.schema, &self.call.prior, &self.call.planned, &self.call.config).await;
        match reply {
            Ok(reply) => {
                self.take(&Target { schema: self.schema.clone(), connection: self.connection.clone(), lease }, reply)
            }
            Err(error @ (PluginError::Unavailable(_) | PluginError::Rejected(_))) => self.never_started(&error),
            Err(error) => self.lost(Stop::unavailable(&error, &self.secrets)),
        }
    }

    async fn lease(&self) -> Result<Lease, PluginError> {
        let Connection { provider, setup, .. } = &self.connection;
        match self.reservation.take() {
            Some(lease) => Ok(lease),
            None => self.host.lease(&provider.binary, setup.clone(), &Borrower::new(Haste::Exempt)).await,
        }
    }

    fn never_started(&mut self, error: &PluginError) -> Stop {
        self.record.withdraw_intent();
        Stop::unavailable(error, &self.secrets)
    }

    /// The change may have happened. Only for a create can a read not tell.
    fn lost(&mut self, stop: Stop) -> Stop {
        match &mut self.record.intent {
            Some(intent) if intent.action == Action::Create => {
                intent.failure = Some(stop.message);
                let message = "The result of the create was lost, so the remote object may or may not exist. The next plan says how to go on.";
                Stop { problems: stop.problems, ..Stop::new(Reason::CreateOutcomeUnknown, message) }.then(Next::Retry)
            }
            intent => {
                *intent = None;
                Stop { reason: Reason::ApplyFailed, ..stop }
            }
        }
    }

    fn take(&mut self, target: &Target, reply: Reply<Applied>) -> Stop {
        let (block, failed) = (target.block(), reply.has_errors());
        let Applied { instance, legacy } = reply.value;
        let breaches = if failed { Vec::new() } else { self.breaches(&instance.state, legacy) };
        let observed = (!instance.state.is_null()).then(|| self.observed(target, instance));
        let translator =
            diagnostics::Translator { block, root: FOR_PROVIDER, secrets: &self.secrets, validating: false };
        let problems = [problems_of(&reply.diagnostics, &translator), breaches].concat();
        let succeeded = problems.iter().all(|problem| !problem.is_error());
        match observed {
            Some(observed) => {
                if let Err(stop) = self.keep(target, &observed, succeeded) {
                    return self.lost(stop);
                }
            }
            None if self.work.action() == Action::Create
                && (!failed || reply.diagnostics.iter().any(diagnostics::is_unanswered)) =>
            {
                return self.lost(Stop::failed(Reason::ApplyFailed, problems));
            }
            // No state beside an error says nothing: the prior state stands.
            None => {}
        }
        self.record.intent = None;
        if succeeded { Stop { problems, ..self.advance() } } else { Stop::failed(Reason::ApplyFailed, problems) }
    }

    fn breaches(&self, state: &Value, legacy: bool) -> Vec<Problem> {
        let bug = |what: &str| {
            vec![Problem::error(ProblemReason::ProviderBug, "", format!("the provider reported success and {what}"))]
        };
        match (self.work.action(), state.is_null()) {
            (Action::Delete, true) => Vec::new(),
            (Action::Delete, false) => bug("still returned an object"),
            (_, true) => bug("returned no object"),
            _ if !state.is_known() => bug("left values unknown"),
            _ if legacy && !self.is_auditing => Vec::new(),
            _ => violations_as_problems(
                &self.schema.state.block,
                result_violations(&self.call.planned.state, state),
                legacy,
            ),
        }
    }

    fn subject(&self) -> Option<&Stored> {
        if matches!(self.work, Work::DeleteDeposed) { self.record.deposed.last() } else { self.record.current.as_ref() }
    }

    fn observed(&mut self, target: &Target, instance: crate::plugin::Instance) -> Observed {
        let instance = settled(target.block(), instance);
        let before = self.subject().map(Stored::view).unwrap_or_default();
        let config = match &self.work {
            Work::Create { config, .. } | Work::Update { config, .. } => config,
            _ => &before,
        };
        Observed {
            view: marked(target.block(), &instance.state, config, &mut self.secrets).marked_as_before(&before),
            instance,
        }
    }

    /// Stores returned state, also beside an error.
    fn keep(&mut self, target: &Target, observed: &Observed, succeeded: bool) -> Result<(), Stop> {
        let new = target.store(observed, &self.record.key)?;
        let flags = self.subject().map(|stored| (stored.tainted, stored.adopted)).unwrap_or_default();
        let record = &mut self.record;
        match self.work {
            Work::Create { old, .. } => {
                let previous = record.present().cloned();
                let is_same = previous.as_ref().is_some_and(|previous| previous.is_same_object(&new));
                // A failed create that names the old object must not taint it.
                if is_same && !succeeded {
                    return Ok(());
                }
                record.deposed.extend(previous.filter(|_| old == Old::Depose && !is_same));
                record.current = Some(Stored { tainted: !succeeded, ..new });
                record.claim = target.claim(&observed.instance);
                record.replacing &= succeeded;
            }
            Work::DeleteDeposed => record.deposed.last_mut().into_iter().for_each(|slot| *slot = new.clone()),
            _ => record.current = Some(Stored { tainted: flags.0, adopted: flags.1, ..new }),
        }
        Ok(())
    }

    /// What a success adds to the record.
    fn advance(&mut self) -> Stop {
        let record = &mut self.record;
        let (time, earlier) =
            (jiff::Timestamp::now().as_second(), record.unsettled.as_ref().map_or(0, |unsettled| unsettled.applies));
        match self.work.clone() {
            Work::Delete => return Stop::new(Reason::Deleted, "The remote object is deleted."),
            Work::DeleteDeposed => drop(record.deposed.pop()),
            Work::DeleteForReplacement { asked } => {
                (record.current, record.claim, record.replacing) = (None, None, true);
                record.unsettled =
                    Some(Unsettled { config: record.digest_of(&asked), applies: earlier, time, replaced: true });
            }
            Work::Create { asked, .. } | Work::Update { asked, .. } => {
                let replaced = std::mem::take(&mut record.replacing)
                    || matches!(self.work, Work::Create { old: Old::Depose | Old::Abandon, .. });
                let config = record.digest_of(&asked);
                record.unsettled = Some(Unsettled { config, applies: earlier.saturating_add(1), time, replaced });
                (record.last_applied, record.remote_changes) = (asked, Vec::new());
            }
        }
        Stop::new(Reason::Applying, "Checking the result.").then(Next::Continue)
    }
}
