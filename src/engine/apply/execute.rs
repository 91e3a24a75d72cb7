//! The one provider call that changes something, and the record that follows from its reply.

use std::sync::Arc;

use crate::{
    claim::{Location, Rules},
    engine::{
        Done, Next, SharedReads,
        observe::{Observed, can_find, claims, marked, settled},
        plan::{Call, violations_as_problems},
        record::{Record, RemoteObject, object::FailedUpdate},
        resolve::{provider::Connection, target::Target},
        stop::{Stop, problems_of},
    },
    plan::{changes::AppliedConfig, checks::result_violations},
    plugin::{Applied, Borrower, Lease, PluginError, Providers, RatePriority, Reply, Reservation, ResourceState},
    schema::{Field, ResourceSchema},
    status::{
        Action, FOR_PROVIDER, Problem, ProblemReason, Reason, Secrets,
        audit::{AuditEntry, AuditResult},
        diagnostics,
    },
    system::Clock,
    value::{Value, json},
};

pub struct Operation {
    pub providers: Arc<dyn Providers>,
    pub clock: Arc<dyn Clock>,
    /// The process that made the plan, so that a stored intent waits neither for room nor for a start.
    pub reservation: Reservation,
    pub schema: Arc<ResourceSchema>,
    pub connection: Connection,
    pub location: Arc<Location>,
    /// What the result adds that no other record may hold.
    pub new_claims: Vec<String>,
    /// With the intent.
    pub record: Record,
    pub secrets: Secrets,
    pub call: Call,
    pub change: Change,
    pub is_auditing: bool,
    /// The provider gave no usable answer.
    pub is_lost: bool,
    /// Keeps open the ephemeral resources that the call and the provider config were made from.
    pub reads: Arc<SharedReads>,
}

/// `config` is a view, for its secret marks.
#[derive(Clone)]
pub enum Change {
    Create {
        applied: AppliedConfig,
        config: Value,
        old: Old,
    },
    Update {
        applied: AppliedConfig,
        config: Value,
    },
    Delete,
    DeleteForReplacement {
        applied: AppliedConfig,
    },
    /// For the replacement of an object that it reads. `spec` is the digest for [`Record::evicted`].
    DeleteForSource {
        spec: String,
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
    pub new_claims: Vec<String>,
    pub done: Option<Done>,
    /// Absent if the change never started.
    pub entry: Option<AuditEntry>,
    pub stop: Stop,
}

impl Change {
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
            Self::DeleteForSource { .. } => "Deleting the remote object, because one that it reads is being replaced.",
        }
    }

    /// What it sets out to change in the record's object. A create counts if that has vanished, since a later read may
    /// find the new object in its place.
    pub fn attempt(&self, target: &Target, call: &Call, record: &Record) -> Option<FailedUpdate> {
        let (object, ty) = (record.current()?, &target.schema.state.ty);
        let (applied, prior) = match self {
            Self::Update { applied, .. } => (applied, &call.prior),
            Self::Create { applied, .. } if object.missing => {
                (applied, &json::decode(object.state.get().as_bytes(), ty).ok()?)
            }
            _ => return None,
        };
        let block = target.block();
        let planned = settled(block, call.planned.clone()).state;
        // Only the vanished object's name is known to have been free, so no read may go by the name of the create.
        let changes = |it: &Field| call.differs_from(prior, it) && !(object.missing && can_find(target, it));
        // What only the provider sets is unknown in a plan, and the object may be found by it.
        let state = block.object(|it| if changes(it) { &planned } else { prior }.get(&it.name).clone());
        Some(FailedUpdate {
            fields: block.fields().iter().filter(|it| changes(it)).map(|it| it.name.clone()).collect(),
            state: json::encode(&state, ty).ok()?,
            configs: vec![object.landed_config(), applied.config.clone()],
        })
    }

    fn done(&self) -> Done {
        match self {
            Self::Create { .. } => Done::Created,
            Self::Update { .. } => Done::Updated,
            Self::Delete => Done::Deleted,
            Self::DeleteForReplacement { .. } | Self::DeleteForSource { .. } | Self::DeleteDeposed => Done::DeletedOld,
        }
    }
}

impl Call {
    fn differs_from(&self, prior: &Value, field: &Field) -> bool {
        prior.get(&field.name) != self.planned.state.get(&field.name) && !field.is_computed_only() && field.name != "id"
    }
}

impl Operation {
    pub async fn run(mut self) -> Finished {
        let stop = self.attempt().await;
        // The result must not wait to be stored for a provider that is slow to close.
        tokio::spawn(std::mem::take(&mut self.reads).release());
        let succeeded = matches!(stop.reason, Reason::Applying | Reason::Deleted);
        if !succeeded && stop.reason != Reason::ProviderUnavailable {
            self.record.void_attempts();
            self.record.doubt_eviction();
        }
        let done = succeeded.then(|| self.change.done());
        let otherwise = if self.is_lost { AuditResult::Unknown } else { AuditResult::Failed };
        let entry = self.record.note_result(done.map_or(otherwise, Into::into));
        Finished { record: self.record, new_claims: self.new_claims, done, entry, stop }
    }

    async fn attempt(&mut self) -> Stop {
        let lease = match self.lease().await {
            Ok(lease) => lease,
            Err(error) => return self.never_started(&error),
        };
        let mut said = Vec::new();
        if let Some(Call { prior, planned, config, .. }) = self.call.first.as_deref() {
            match lease.apply(&self.schema, prior, planned, config).await {
                Ok(reply) if !reply.has_errors() && !reply.value.instance.state.is_null() => {
                    self.call.prior = settled(&self.schema.state.block, reply.value.instance).state;
                }
                // The deletion may not need it. If that fails too, the status has both errors.
                reply => said = reply.map(|reply| reply.diagnostics).unwrap_or_default(),
            }
        }
        let reply = lease.apply(&self.schema, &self.call.prior, &self.call.planned, &self.call.config).await;
        match reply {
            Ok(mut reply) => {
                if reply.has_errors() {
                    reply.diagnostics.extend(said);
                }
                let (schema, connection) = (self.schema.clone(), self.connection.clone());
                self.take(&Target { schema, connection, lease, location: self.location.clone() }, reply)
            }
            Err(error @ (PluginError::Unavailable(_) | PluginError::Rejected(_))) => self.never_started(&error),
            Err(error) => self.lost(Stop::unavailable(&error, &self.secrets)),
        }
    }

    async fn lease(&self) -> Result<Lease, PluginError> {
        let Connection { provider, setup, .. } = &self.connection;
        match self.reservation.take() {
            Some(lease) => Ok(lease),
            None => self.providers.lease(&provider.binary, setup.clone(), &Borrower::new(RatePriority::Exempt)).await,
        }
    }

    fn never_started(&mut self, error: &PluginError) -> Stop {
        self.record.withdraw();
        Stop::unavailable(error, &self.secrets)
    }

    /// The change may have happened.
    fn lost(&mut self, stop: Stop) -> Stop {
        self.is_lost = true;
        self.record.lose_result(Some(stop.message.clone()));
        if !self.record.create_is_lost() {
            return Stop { reason: Reason::ApplyFailed, ..stop };
        }
        let message = "The result of the create was lost, so the remote object may or may not exist. The next plan says how to go on.";
        Stop { problems: stop.problems, ..Stop::new(Reason::CreateOutcomeUnknown, message) }.then(Next::Retry)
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
                let kept = match self.change {
                    Change::Update { .. } if failed => self.keep_doubtful(target, observed.instance),
                    _ => self.keep(target, &observed, succeeded),
                };
                if let Err(stop) = kept {
                    return self.lost(stop);
                }
            }
            None if self.change.action() == Action::Create
                && (!failed || reply.diagnostics.iter().any(diagnostics::is_unanswered)) =>
            {
                return self.lost(Stop::failed(Reason::ApplyFailed, problems));
            }
            // No state beside an error says nothing: the prior state stands.
            None => self.record.update_failed(None, None),
        }
        self.record.conclude();
        if succeeded { Stop { problems, ..self.advance() } } else { Stop::failed(Reason::ApplyFailed, problems) }
    }

    fn breaches(&self, state: &Value, legacy: bool) -> Vec<Problem> {
        let bug = |what: &str| {
            vec![Problem::error(ProblemReason::ProviderBug, "", format!("the provider reported success and {what}"))]
        };
        match (self.change.action(), state.is_null()) {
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

    fn subject(&self) -> Option<&RemoteObject> {
        if matches!(self.change, Change::DeleteDeposed) { self.record.deposed().last() } else { self.record.current() }
    }

    fn observed(&mut self, target: &Target, instance: ResourceState) -> Observed {
        let instance = settled(target.block(), instance);
        let before = self.subject().map(RemoteObject::view).unwrap_or_default();
        let config = match &self.change {
            Change::Create { config, .. } | Change::Update { config, .. } => config,
            _ => &before,
        };
        Observed {
            view: marked(target.block(), &instance.state, config, &mut self.secrets).marked_as_before(&before),
            instance,
        }
    }

    /// Stores returned state, also beside an error.
    fn keep(&mut self, target: &Target, observed: &Observed, succeeded: bool) -> Result<(), Stop> {
        let (new, claims) = (observed.to_record(target, self.record.key())?, observed.claims(target));
        match self.change {
            Change::Create { old, .. } => {
                // Only a cloud can be slow to show an object. A logical one that reads as gone has expired.
                let unseen_since = (!Rules::of(&self.schema.type_name).logical).then(|| self.clock.now().as_second());
                let wanted = claims::of_created(target, &claims, &observed.instance);
                let new = RemoteObject { tainted: !succeeded, claims, unseen_since, ..new };
                if self.record.created(new, old == Old::Depose) {
                    self.new_claims = wanted;
                }
            }
            Change::Update { .. } => self.record.updated(new, claims),
            _ => self.record.deletion_failed(new, matches!(self.change, Change::DeleteDeposed)),
        }
        Ok(())
    }

    /// The plugin SDK answers a failed update with the planned values. The next read mends those that the cloud
    /// returns, but the others, such as a password's version, would pass for applied. So they get their prior values.
    fn keep_doubtful(&mut self, target: &Target, reported: ResourceState) -> Result<(), Stop> {
        let (block, call) = (target.block(), &self.call);
        let state = block.object(|it| {
            if call.differs_from(&call.prior, it) { &call.prior } else { &reported.state }.get(&it.name).clone()
        });
        let encoded = json::encode(&settled(block, reported.clone()).state, &self.schema.state.ty).ok();
        let observed = self.observed(target, ResourceState { state, ..reported });
        self.record.update_failed(Some(observed.to_record(target, self.record.key())?), encoded);
        Ok(())
    }

    /// What a success adds to the record.
    fn advance(&mut self) -> Stop {
        let (record, time) = (&mut self.record, self.clock.now().as_second());
        match self.change.clone() {
            Change::Delete => return Stop::new(Reason::Deleted, "The remote object is deleted."),
            Change::DeleteDeposed => record.drop_old_object(),
            Change::DeleteForSource { spec } => record.evicted(spec),
            Change::DeleteForReplacement { applied } => record.old_object_deleted(&applied, time),
            Change::Create { applied, old, .. } => record.applied(applied, old != Old::Gone, time),
            Change::Update { applied, .. } => record.applied(applied, false, time),
        }
        Stop::new(Reason::Applying, "Checking the result.").then(Next::Continue)
    }
}
