//! One step towards the spec: observe, plan, and decide whether to go ahead.

use crate::{
    engine::{
        Next, Verb,
        observe::Observed,
        pass::{Pass, Target},
        plan::Proposal,
        resolve::{desired::DesiredConfig, provider::Provider},
        stop::{Step, Stop},
    },
    graph::Effect,
    manifest::{Mode, Replace},
    plan::{
        changes::differences,
        gate::{self, Facts},
    },
    schema::Block,
    status::{Action, PlanSummary, Problem, ProblemReason, Reason},
    value::{Value, json},
};

impl Pass<'_> {
    pub async fn reconcile(&mut self) -> Step<Stop> {
        self.refuse_cycle()?;
        let provider = self.own_provider().await?;
        let schema = self.resource_schema(&provider)?;
        self.refuse_unlisted_type(&provider)?;
        let desired = self.desired(&schema.state.block).await;
        if let Some(stop) = &desired.blocked {
            return Err(desired.invalid_or(stop.clone()));
        }
        // With a broken providerConfigRef, the default config must not stand in.
        if !self.spec_problems.is_empty() {
            return Err(Stop::failed(Reason::InvalidSpec, desired.problems));
        }
        let config = self.own_config(&self.spec.provider_config_ref);
        let connection = self.connect(provider, &config).await.map_err(|stop| desired.invalid_or(stop))?;
        if !connection.is_known() && self.record.is_empty() && self.spec.import.is_none() && desired.problems.is_empty()
        {
            return Ok(self.foresee_create(&schema.state.block, &desired));
        }
        let target = self.target(schema, connection).await.map_err(|stop| desired.invalid_or(stop))?;
        let digest = self.validation_digest(&target, &desired);
        let was_valid = digest.is_some() && digest == self.record.validated;
        let is_silent = was_valid || self.validate(&target.lease, &target.schema, &desired).await?;
        let (observed, conflict) = self.observe(&target, &desired).await?;
        let (observed, proposal) = self.choose_object(&target, &desired, observed, conflict).await?;
        if proposal.action == Action::None {
            self.record.validated = digest.filter(|_| is_silent);
        } else if was_valid {
            // A validation may depend on the date or on a file, so no change goes by an old one.
            self.record.validated = None;
            self.validate(&target.lease, &target.schema, &desired).await?;
        }
        self.decide(target, desired, observed, proposal).await
    }

    /// The object as it is now, and the conflict if another record has it.
    async fn observe(&mut self, target: &Target, desired: &DesiredConfig) -> Step<(Option<Observed>, Option<Stop>)> {
        let has_moved = self.has_moved(target);
        let observed = match self.follow_import(target, desired).await? {
            Some(followed) => Some(followed),
            None => {
                let refreshed = self.refresh(target, &desired.view).await?;
                self.adopt(target, desired).await?.or(refreshed)
            }
        };
        let is_observer = self.spec.lifecycle.mode == Mode::Observe;
        let Some(observed) = observed else {
            let missing = || Stop::new(Reason::RemoteMissing, "The observed object no longer exists.");
            return if is_observer { Err(missing()) } else { Ok((None, None)) };
        };
        let conflict = self.take_claims(target, &observed, has_moved)?;
        self.record.provider_config = self.spec.provider_config_ref.clone();
        self.record.deletion_tried = false;
        if is_observer {
            self.record.settle_reads(&self.reads());
        } else if self.findings.adopted {
            self.record.add_reads(&self.reads());
        } else {
            self.compare_import(target, desired).await?;
        }
        Ok((Some(observed), conflict))
    }

    /// Plans for the object at hand, unless an old one, or one that another record hands over, is what the spec asks for.
    async fn choose_object(
        &mut self,
        target: &Target,
        desired: &DesiredConfig,
        mut observed: Option<Observed>,
        conflict: Option<Stop>,
    ) -> Step<(Option<Observed>, Proposal)> {
        let mut proposal = self.propose(target, desired, observed.as_ref()).await?;
        if let Some(conflict) = conflict {
            let is_tainted = self.record.present().is_some_and(|stored| stored.tainted);
            let is_edited = self.record.last_applied.config != desired.asked.config;
            if proposal.action != Action::Replace || (is_tainted && !is_edited) {
                return Err(conflict);
            }
            // The spec has moved on, and the object is its owner's to keep.
            (self.record.current, observed) = (None, None);
            proposal = self.propose(target, desired, None).await?;
        }
        if matches!(proposal.action, Action::Create | Action::Replace)
            && let Some((old, proposal)) = self.go_back(target, desired).await?
        {
            return Ok((Some(old), proposal));
        }
        if proposal.action == Action::Create
            && let Ok(Some(holder)) = self.check_name(target, desired, &proposal)
            && let Some(inherited) = self.inherit(target, desired, holder).await?
        {
            proposal = self.propose(target, desired, Some(&inherited)).await?;
            observed = Some(inherited);
        }
        Ok((observed, proposal))
    }

    /// The CRD of a type outlives its place in the list, so that its objects can still be managed and deleted.
    fn refuse_unlisted_type(&self, provider: &Provider) -> Step<()> {
        let type_name = &self.record.type_name;
        if !self.request.only_listed_types || !self.record.is_empty() || provider.spec.lists(type_name) {
            return Ok(());
        }
        let complaint = format!("the Provider does not list {type_name} in spec.resources, so no new object is made");
        Err(Stop::problem(Reason::InvalidSpec, Problem::at(ProblemReason::NotAllowed, "kind", complaint)))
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
    fn foresee_create(&mut self, block: &Block, desired: &DesiredConfig) -> Stop {
        let unknown = |field: &crate::schema::Field, value: Value| {
            if field.computed && value.is_null() { Value::Unknown } else { value }
        };
        let view = block
            .view(&block.map_fields(block.fill_absent(desired.written.clone()), &unknown))
            .marked_like(&desired.view);
        self.summarise(
            block,
            Action::Create,
            &differences(&block.view(&block.empty()), &view),
            Some(desired),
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
        desired: DesiredConfig,
        observed: Option<Observed>,
        proposal: Proposal,
    ) -> Step<Stop> {
        let lifecycle = self.spec.lifecycle.clone();
        self.review_eviction(proposal.action, &desired);
        let (facts, is_evicting) = (self.facts(&target), self.record.eviction.is_some());
        let is_replaced = proposal.action == Action::Replace && lifecycle.mode != Mode::Observe;
        if is_replaced && self.request.wants_forecast && !is_evicting {
            let destroys = gate::destroys_first(&lifecycle, facts.tainted);
            self.may_write = false;
            return Ok(self.forecast(Effect::Replaced { destroys, is_automatic: false }, proposal.view));
        }
        self.summarise(
            target.block(),
            proposal.action,
            &proposal.changes,
            Some(&desired),
            &target.connection.settings.view,
        );
        if self.verb == Verb::Plan {
            let never = lifecycle.mode == Mode::Observe
                || (proposal.action == Action::Replace && lifecycle.replace == Replace::Never);
            self.findings.planned =
                Some(observed.as_ref().filter(|_| never).map_or(&proposal.view, |observed| &observed.view).clone());
        }
        let predecessor =
            self.check_name(&target, &desired, &proposal).inspect_err(|_| self.findings.planned = None)?;
        let is_settled = proposal.action == Action::None;
        self.record.terraform.note_marks(target.block(), &proposal.call.planned.state, &desired.view, is_settled);
        let config = self.record.digest_of(&desired.asked);
        self.record.unsettled.take_if(|unsettled| is_settled || unsettled.config != config);
        // An eviction has passed the gate, and its approval lasts until the old object is gone.
        let allowed = if is_evicting { Ok(false) } else { self.pass_gate(facts) };
        match allowed.and_then(|approved| self.check_timing(approved).map(|()| approved)) {
            Ok(approved) if is_settled => {
                self.settle(&target, desired, &proposal, approved);
                let retired = self.retire_deposed(&target, true).await?;
                // Its own readers may lie in a source that it has left, until they have followed it.
                let reads = self.reads();
                match self.request.keep_deposed || (self.request.wants_forecast && !self.may_act()) {
                    true => self.record.add_reads(&reads),
                    false => self.record.settle_reads(&reads),
                }
                self.findings.has_former_sources = self.record.reads.iter().any(|source| !reads.contains(source));
                Ok(retired.unwrap_or_else(|| Stop::new(Reason::UpToDate, "")))
            }
            Ok(approved) => {
                if let (Some(holder), true) = (predecessor, is_replaced)
                    && self.inherit(&target, &desired, holder).await?.is_some()
                {
                    self.record.approved_attempts += u64::from(approved);
                    return Ok(Stop::new(Reason::Applying, "Took the remote object over.").then(Next::Continue));
                }
                if is_replaced {
                    self.evict_readers(&desired, approved)?;
                }
                self.carry_out(target, desired, observed, proposal, approved).await
            }
            Err(stop) => Ok(self.retire_deposed(&target, false).await?.unwrap_or(stop)),
        }
    }

    /// Records that the object matches the spec.
    fn settle(&mut self, target: &Target, desired: DesiredConfig, proposal: &Proposal, approved: bool) {
        if approved && self.record.intent.take().is_some() {
            self.record.approved_attempts += 1;
            self.findings.plan = Some(PlanSummary::default());
        }
        self.record.config_claim = target.claimer().of_config(&desired.view);
        self.record.current.iter_mut().for_each(|stored| stored.failed_update = None);
        self.record.input_changes = None;
        if desired.written.is_known() {
            self.record.last_applied = desired.asked;
        }
        // Defaults that exist only in state, such as a deletion guard, must be there when the object is deleted.
        if let (Some(stored), false) = (&mut self.record.current, self.findings.drift.is_empty()) {
            stored.state =
                json::encode(&proposal.call.prior, &target.schema.state.ty).unwrap_or_else(|_| stored.state.clone());
        }
    }
}
