//! One step towards the spec: observe, plan, and decide whether to go ahead.

use super::{
    Verb,
    desire::Desire,
    observe::Observed,
    pass::{Pass, Target},
    planning::Proposal,
    stop::{Step, Stop},
};
use crate::{
    manifest::{Mode, Replace},
    plan::{changes::differences, gate::Facts},
    plugin::Lane,
    schema::Block,
    status::{Action, PlanSummary, Problem, ProblemReason, Reason},
    value::{Value, json},
};

impl Pass<'_> {
    pub async fn reconcile(&mut self) -> Step<Stop> {
        self.refuse_cycle()?;
        let provider = self.own_provider().await?;
        let schema = self.resource_schema(&provider)?;
        let desire = self.desire(&schema.state.block).await;
        if let Some(stop) = &desire.blocked {
            return Err(desire.invalid_or(stop.clone()));
        }
        // With a broken providerConfigRef, the default config must not stand in.
        if !self.spec_problems.is_empty() {
            return Err(Stop::failed(Reason::InvalidSpec, desire.problems));
        }
        let config = self.own_config(&self.spec.provider_config_ref);
        let connection = self.connect(provider, &config).await.map_err(|stop| desire.invalid_or(stop))?;
        if !connection.is_known() && self.record.is_empty() && self.spec.import.is_none() && desire.problems.is_empty()
        {
            return Ok(self.foresee_create(&schema.state.block, &desire));
        }
        let lease = self.lease(&connection, Lane::Main).await.map_err(|stop| desire.invalid_or(stop))?;
        self.note_config_warnings(&connection, &lease);
        let target = Target { schema, connection, lease };
        let digest = self.validation_digest(&target, &desire);
        let was_valid = digest.is_some() && digest == self.record.validated;
        let is_silent = was_valid || self.validate(&target.lease, &target.schema, &desire).await?;
        self.record.reinstate_deposed(&desire.asked);
        let observed = self.refresh(&target, &desire.view).await?;
        let observed = self.adopt(&target, &desire).await?.or(observed);
        match &observed {
            Some(observed) => {
                self.take_claim(&target, observed)?;
                self.record.provider_config = self.spec.provider_config_ref.clone();
            }
            None if self.spec.lifecycle.mode == Mode::Observe => {
                return Ok(Stop::new(Reason::RemoteMissing, "The observed object no longer exists."));
            }
            None => {}
        }
        let proposal = self.propose(&target, &desire, observed.as_ref()).await?;
        if proposal.action == Action::None {
            self.record.validated = digest.filter(|_| is_silent);
        } else if was_valid {
            // A validation may depend on the date or on a file, so no change goes by an old one.
            self.record.validated = None;
            self.validate(&target.lease, &target.schema, &desire).await?;
        }
        self.decide(target, desire, observed, proposal).await
    }

    pub fn refuse_cycle(&self) -> Step<()> {
        let Some(first) = self.request.cycle.first() else { return Ok(()) };
        let chain: Vec<String> = self.request.cycle.iter().chain([first]).map(ToString::to_string).collect();
        let problem = Problem::at(
            ProblemReason::Conflict,
            "spec.inputs",
            format!("these read each other in a cycle: {}", chain.join(" -> ")),
        );
        Err(Stop::problem(Reason::DependencyCycle, problem))
    }

    /// The plan of a new object whose provider cannot be configured until others are applied.
    fn foresee_create(&mut self, block: &Block, desire: &Desire) -> Stop {
        let unknown = |field: &crate::schema::Field, value: Value| {
            if field.computed && value.is_null() { Value::Unknown } else { value }
        };
        let view = block
            .view(&block.map_fields(block.fill_absent(desire.written.clone()), &unknown))
            .marked_like(&desire.view);
        self.summarise(
            block,
            Action::Create,
            &differences(&block.view(&block.empty()), &view),
            Some(desire),
            &Value::Null,
        );
        self.findings.planned = Some(view);
        self.pass_gate(Facts::default())
            .err()
            .unwrap_or_else(|| Stop::new(Reason::ChangesPending, "The plan is: Create."))
    }

    async fn decide(
        &mut self,
        target: Target,
        desire: Desire,
        observed: Option<Observed>,
        proposal: Proposal,
    ) -> Step<Stop> {
        let lifecycle = self.spec.lifecycle.clone();
        self.summarise(
            target.block(),
            proposal.action,
            &proposal.changes,
            Some(&desire),
            &target.connection.settings.view,
        );
        if self.verb == Verb::Plan {
            let never = lifecycle.mode == Mode::Observe
                || (proposal.action == Action::Replace && lifecycle.replace == Replace::Never);
            self.findings.planned =
                Some(observed.as_ref().filter(|_| never).map_or(&proposal.view, |observed| &observed.view).clone());
        }
        let is_settled = proposal.action == Action::None;
        self.record.terraform.note_marks(target.block(), &proposal.call.planned.state, &desire.view, is_settled);
        let config = self.record.digest_of(&desire.asked);
        self.record.unsettled.take_if(|unsettled| is_settled || unsettled.config != config);
        let cleared =
            self.pass_gate(self.facts(&target)).and_then(|approved| self.check_timing(approved).map(|()| approved));
        match cleared {
            Ok(approved) if proposal.action != Action::None => {
                self.carry_out(target, desire, observed, proposal, approved).await
            }
            Ok(approved) => {
                self.settle(&target, desire, &proposal, approved);
                Ok(self.retire_deposed(&target).await?.unwrap_or_else(|| Stop::new(Reason::UpToDate, "")))
            }
            Err(stop) => Ok(self.retire_deposed(&target).await?.filter(|_| self.may_act()).unwrap_or(stop)),
        }
    }

    /// Records that the object matches the spec.
    fn settle(&mut self, target: &Target, desire: Desire, proposal: &Proposal, approved: bool) {
        if approved && self.record.intent.take().is_some() {
            self.record.approved_attempts += 1;
            self.findings.plan = Some(PlanSummary::default());
        }
        if desire.written.is_known() {
            self.record.last_applied = desire.asked;
        }
        // Defaults that exist only in state, such as a deletion guard, must be there when the object is deleted.
        if let (Some(stored), false) = (&mut self.record.current, self.findings.drift.is_empty()) {
            stored.state =
                json::encode(&proposal.call.prior, &target.schema.state.ty).unwrap_or_else(|_| stored.state.clone());
        }
    }
}
