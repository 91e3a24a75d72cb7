//! One owner for each remote object: taking claims, meeting rivals, and handing an object to a renamed resource.
//!
//! The engine sees one record. So it says which claims it took to be free, and the caller, who sees all records,
//! calls again with the rivals if there are any.

use std::time::Duration;

use super::Observed;
use crate::{
    claim::{self, Claimer, Claims, Rules},
    engine::{
        ClaimHolder, Done, Next,
        import::{IMPORT_FIELD, refused},
        pass::{Pass, Target},
        plan::Proposal,
        record::{Record, object::RemoteObject},
        resolve::desired::DesiredConfig,
        stop::{Step, Stop},
    },
    graph::{Successor, family, first_of},
    manifest::{Deletion, Mode, ObjectRef},
    plugin::ResourceState,
    status::{Action, FOR_PROVIDER, Problem, ProblemReason, Reason},
};

/// How long after its deletion was asked for an object waits for a successor to arrive. The two edits of a rename
/// come in any order.
const RENAME_TIME: Duration = Duration::from_secs(3);

impl Target {
    pub fn claimer(&self) -> Claimer<'_> {
        Claimer { schema: &self.schema, location: &self.location, settings: &self.connection.settings.view }
    }

    pub fn claims(&self, observed: &Observed) -> Claims {
        self.claimer().of_object(&observed.view, &observed.instance.identity)
    }

    /// What a record of format 1 would hold for the object.
    fn earlier_claim(&self, ResourceState { state, identity, .. }: &ResourceState) -> Option<String> {
        claim::of_format_1(&self.schema.type_name, state, identity, &self.connection.settings.public)
    }

    /// The claims that must be free for an object that was created. Of the earlier ones, only a global name is unique.
    pub fn claims_of_created(&self, claims: &Claims, instance: &ResourceState) -> Vec<String> {
        let is_global = ["arn", "self_link"].iter().any(|name| !instance.state.get(name).is_blank());
        let earlier = self.earlier_claim(instance).filter(|_| is_global && claims.is_unique);
        claims.exclusive().cloned().chain(earlier).collect()
    }
}

impl Record {
    fn claimed(&self, claim: &str) -> Option<&RemoteObject> {
        let by_config = self.current.as_ref().filter(|_| self.config_claim.as_deref() == Some(claim));
        by_config.or_else(|| self.objects().find(|stored| stored.claims.all().any(|own| own == claim)))
    }
}

impl ClaimHolder {
    fn record(&self) -> Option<Record> {
        Record::decode(self.record.as_ref()?).ok()
    }

    /// Whether it lets `heir` have its object. It does not once that is being changed or deleted.
    fn yields_to(&self, heir: &ObjectRef) -> bool {
        let is_at_rest = |record: Record| record.intent.is_none() && record.claimed(&self.claim).is_some();
        self.is_leaving && self.owner.namespace == heir.namespace && self.record().is_some_and(is_at_rest)
    }

    fn title(&self) -> String {
        format!("{} in the namespace {}", self.owner, self.owner.namespace)
    }

    pub fn conflict(&self, complaint: &str) -> Stop {
        let problem = Problem::at(ProblemReason::Conflict, FOR_PROVIDER, format!("{} {complaint}", self.title()));
        let hint = "Choose another name, or set lifecycle.mode to Observe. If this is that resource renamed, delete \
            the old one (locally: --prune), which hands the object over within a namespace.";
        Stop::problem(Reason::Conflict, problem.hint(hint)).then(Next::Retry)
    }
}

const MANAGES: &str = "already manages this remote object";

impl<'a> Pass<'a> {
    /// The known holders of these claims. The outcome then says that there are taken to be no others.
    fn claim_holders(&mut self, claims: impl IntoIterator<Item = String>) -> Vec<&'a ClaimHolder> {
        let claims = Vec::from_iter(claims);
        let claim_holders = self.request.claim_holders.iter().filter(|holder| claims.contains(&holder.claim)).collect();
        self.findings.assumed_free.extend(claims);
        claim_holders
    }

    /// The first rival that keeps its object.
    pub fn opponent(&mut self, claims: impl IntoIterator<Item = String>) -> Option<&'a ClaimHolder> {
        let claim_holders = self.claim_holders(claims);
        let yields =
            |owner: &ObjectRef| claim_holders.iter().any(|it| it.owner == *owner && it.yields_to(&self.object));
        claim_holders.iter().copied().find(|holder| !yields(&holder.owner))
    }

    /// Takes the claims on the object that was just read. If another record has it, returns that conflict: the spec
    /// may still lead away from the object. `has_moved` says that it was last seen in another location.
    pub fn take_claims(&mut self, target: &Target, observed: &Observed, has_moved: bool) -> Step<Option<Stop>> {
        let Some(stored) = &self.record.current else { return Ok(None) };
        let claims =
            if self.spec.lifecycle.mode == Mode::Observe { Claims::default() } else { target.claims(observed) };
        let is_new = stored.claims.all().next().is_none() && claims.all().next().is_some();
        let mut conflict = None;
        if is_new && stored.adopted {
            let holder = self.opponent(claims.all().cloned().chain(target.earlier_claim(&observed.instance)));
            if let Some(owner) = holder.map(ClaimHolder::title).or_else(|| self.request.claimed_by.clone()) {
                self.forget_changes();
                let problem = Problem::at(ProblemReason::Conflict, IMPORT_FIELD, format!("{owner} {MANAGES}"));
                let hint = "Set lifecycle.mode to Observe to read it without managing it. If this is that resource \
                    renamed, delete the old one (locally: --prune), which hands the object over within a namespace.";
                return Err(refused(problem.hint(hint)));
            }
            self.findings.adopted = true;
            if let Some(predecessor) =
                self.claim_holders(claims.all().cloned()).into_iter().find_map(ClaimHolder::record)
            {
                self.record.succeed(&predecessor);
            }
        } else {
            let wanted = match is_new {
                true => target.claims_of_created(&claims, &observed.instance),
                false => claims.exclusive().cloned().collect(),
            };
            match self.opponent(wanted) {
                Some(holder) if has_moved => return Err(self.found_anothers(holder)),
                holder => conflict = holder.map(|holder| holder.conflict(MANAGES)),
            }
        }
        if let Some(stored) = &mut self.record.current {
            stored.claims = if conflict.is_some() { Claims::default() } else { claims };
            stored.observed = self.spec.lifecycle.mode == Mode::Observe;
        }
        Ok(conflict)
    }

    /// The record stays as it was, because its own object is still in the earlier location.
    pub fn found_anothers(&mut self, holder: &ClaimHolder) -> Stop {
        self.forget_changes();
        let complaint = format!("now leads to an object of the same name that {} manages", holder.title());
        let problem = Problem::at(ProblemReason::Conflict, "spec.providerConfigRef", complaint);
        Stop::problem(Reason::Conflict, problem.hint("Change the provider config back.")).then(Next::Retry)
    }

    /// Checks the name that the plan would give the object. Returns the rival that hands its object over instead.
    pub fn check_name(
        &mut self,
        target: &Target,
        desired: &DesiredConfig,
        proposal: &Proposal,
    ) -> Step<Option<&'a ClaimHolder>> {
        if proposal.action == Action::None || self.spec.lifecycle.mode == Mode::Observe {
            return Ok(None);
        }
        let name = target.claimer().of_plan(&proposal.view, &desired.view);
        let is_own = self.record.present().is_some_and(|stored| stored.claims.name == name);
        let can_inherit = proposal.action != Action::Update && !self.create_is_lost();
        if name.is_none() && can_inherit && proposal.action == Action::Create {
            let alike = self.claim_holders(target.claimer().of_config(&desired.view));
            return Ok(alike.into_iter().find(|holder| holder.yields_to(&self.object)));
        }
        let claim_holders = if is_own { Vec::new() } else { self.claim_holders(name.clone()) };
        // Only the state of an alias can be read as this type's.
        let is_akin = |holder: &ClaimHolder| family(&holder.owner) == family(&self.object);
        let yields = |holder: &ClaimHolder| can_inherit && is_akin(holder) && holder.yields_to(&self.object);
        if let Some(holder) = claim_holders.iter().find(|holder| !yields(holder)) {
            return Err(holder.conflict("already manages the remote object of this name"));
        }
        self.findings.reserves = name;
        Ok(claim_holders.first().copied())
    }

    /// Copies the object of a rival that yields, whose own deletion then finds it taken and only forgets it.
    /// `None` if that object is gone.
    pub async fn inherit(
        &mut self,
        target: &Target,
        desired: &DesiredConfig,
        holder: &ClaimHolder,
    ) -> Step<Option<Observed>> {
        let Some(theirs) = holder.record() else { return Ok(None) };
        let Some(mut stored) = theirs.claimed(&holder.claim).cloned() else { return Ok(None) };
        let Record { type_name, last_applied, reads, .. } = theirs.clone();
        let last_applied = stored.asked.take().unwrap_or(last_applied);
        self.secrets.learn(&stored.view());
        if type_name != target.schema.type_name {
            // An alias has the same attributes, or nearly. With no provider version, the state goes through an upgrade.
            (stored.provider_version, stored.identity) = (String::new(), None);
            stored.schema_version = target.schema.state.version;
        }
        self.record.ensure_key();
        let Some((observed, _)) = self.read(target, &mut stored, &desired.view).await? else { return Ok(None) };
        let claims = target.claims(&observed);
        // Another new resource with the same config may have been first.
        if self.opponent(claims.all().cloned()).is_some() {
            return Ok(None);
        }
        if self.record.present().is_some() && self.spec.lifecycle.deletion != Deletion::Abandon {
            self.record.depose();
        }
        let record = &mut self.record;
        record.current = Some(RemoteObject { adopted: true, reverted: false, claims, ..stored });
        (record.last_applied, record.remote_changes) = (last_applied, Vec::new());
        (record.replacing, record.unsettled, record.eviction) = (false, None, None);
        record.provider_config = self.spec.provider_config_ref.clone();
        record.add_reads(&reads);
        record.succeed(&theirs);
        self.findings.done = Some(Done::Imported);
        Ok(Some(observed))
    }

    /// The other record whose object must not be deleted from here. Of two that are both leaving, the first deletes.
    pub fn keeper(&mut self, claims: &Claims) -> Option<&'a ClaimHolder> {
        let has_imported =
            |holder: &ClaimHolder| holder.record().and_then(|it| it.current).is_some_and(|it| it.adopted);
        let is_same =
            |holder: &ClaimHolder| claims.exclusive().any(|claim| *claim == holder.claim) || has_imported(holder);
        // Two resources that set the same part of a shared object, such as one grant, have made it only once.
        let is_shared = Rules::of(&self.record.type_name).shared.contains(&self.record.type_name);
        let is_current = self.record.current.as_ref().is_some_and(|current| current.claims == *claims);
        let by_config = self.record.config_claim.clone().filter(|_| is_shared && is_current);
        let is_same = |holder: &ClaimHolder| is_same(holder) || by_config.as_ref() == Some(&holder.claim);
        let claim_holders = self.claim_holders(claims.all().chain(&by_config).cloned());
        claim_holders.into_iter().find(|holder| is_same(holder) && !(holder.is_leaving && holder.owner > self.object))
    }

    /// Serves [`crate::engine::Engine::survey`].
    pub async fn survey(&mut self) -> Step<Stop> {
        self.open_record()?;
        if !self.is_paused() {
            let target = self.own_target().await?;
            self.refresh_to_delete(&target).await?;
        }
        Ok(Stop::new(Reason::ChangesPending, ""))
    }

    pub fn leave_to(&mut self, keeper: &ClaimHolder) {
        self.record.current = None;
        (self.findings.done, self.findings.keeper) = (Some(Done::HandedOver), Some(keeper.title()));
    }

    /// For a deletion: lets go of the current object if another record has it, or waits while one may want it.
    /// Returns whether it let go.
    pub fn hand_over(&mut self) -> Step<bool> {
        let Some(stored) = self.record.present().cloned() else { return Ok(false) };
        if let Some(keeper) = self.keeper(&stored.claims) {
            self.leave_to(keeper);
            return Ok(true);
        }
        if stored.claims.all().next().is_none() {
            return Ok(false);
        }
        let is_logical = Rules::of(&self.record.type_name).logical;
        let objects = Vec::from_iter(self.record.objects().map(|it| (it.claims.name_fields.clone(), it.view())));
        let may_want = |successor: &&Successor| {
            (!is_logical || successor.imports) && objects.iter().any(|(fields, view)| successor.may_want(fields, view))
        };
        let successors = self.request.successors.iter().filter(may_want);
        if let Some(successor) = first_of(successors.map(|successor| &successor.object)) {
            let message = format!(
                "The deletion waits for {successor}, which may be this resource renamed and would then take the remote \
                 object over. If it is not, let it finish, or mend or delete it."
            );
            return Err(Stop::new(Reason::WaitingForSuccessor, message).then(Next::Retry));
        }
        let asked = self.request.manifest["metadata"]["deletionTimestamp"].as_str().and_then(|it| it.parse().ok());
        let elapsed = asked.and_then(|asked| jiff::Timestamp::now().duration_since(asked).try_into().ok());
        match elapsed.and_then(|elapsed| RENAME_TIME.checked_sub(elapsed)) {
            Some(left) if !is_logical => {
                Err(Stop::new(Reason::ChangesPending, "The deletion begins.").then(Next::Wait(left)))
            }
            _ => Ok(false),
        }
    }
}
