//! One owner for each remote object: taking claims, and meeting other records that hold them.
//!
//! The engine sees one record. So it says which claims it took to be free, and the caller, who sees all records,
//! calls again with their holders if there are any.

use super::{Found, Observed, read, refresh};
use crate::{
    claim::{self, Claims, Rules},
    engine::{
        ClaimHolder, Next,
        pass::{Notes, Pass},
        record::{Predecessor, Record, RemoteObject},
        resolve::target::Target,
        stop::{Step, Stop},
    },
    graph::family,
    manifest::{Deletion, ObjectRef},
    plugin::ResourceState,
    status::{Action, FOR_PROVIDER, Problem, ProblemReason, Reason},
    value::Value,
};

const MANAGES: &str = "already manages this remote object";

/// What came of taking the claims on an object.
pub enum Claimed<'a> {
    Kept,
    /// The record had handed its object over to this holder, and was still there when its resource came back.
    Superseded(&'a ClaimHolder),
    /// They are new, and no create made them.
    Adopted,
    /// Another record has the object. The spec may still lead away from it, so this does not end the pass yet.
    Conflict(Stop),
}

/// How a pass has come by an object.
#[derive(Clone, Copy, PartialEq)]
pub enum Route {
    Import,
    Read,
    /// Through a provider config that has come to point elsewhere: see [`Target::has_left`].
    ReadElsewhere,
}

impl ClaimHolder {
    fn record(&self) -> Option<Record> {
        Record::decode(self.record.as_ref()?).ok()
    }

    /// Whether it lets `heir` have its object. It does not once that is being changed or deleted.
    fn yields_to(&self, heir: &ObjectRef) -> bool {
        let is_at_rest = |record: Record| record.intent().is_none() && record.claimed(&self.claim).is_some();
        self.is_leaving && self.owner.namespace == heir.namespace && self.record().is_some_and(is_at_rest)
    }

    /// Its record has no object with the claim, but only means to make one.
    fn only_reserves(&self) -> bool {
        self.record().is_some_and(|record| record.claimed(&self.claim).is_none() && record.intent().is_some())
    }

    /// A restored record can bring back a claim on a name that another record has taken since: that of a lost create,
    /// or of an object that is long gone.
    pub fn is_doubtful(&self) -> bool {
        self.only_reserves() || self.record().is_some_and(|record| record.is_unconfirmed())
    }

    pub fn is_superseded_by(&self, heir: &Record) -> bool {
        self.record().is_some_and(|own| heir.has_succeeded(&own))
    }

    pub fn title(&self) -> String {
        format!("{} in the namespace {}", self.owner, self.owner.namespace)
    }

    pub fn conflict(&self, complaint: &str) -> Stop {
        let problem = Problem::at(ProblemReason::Conflict, FOR_PROVIDER, format!("{} {complaint}", self.title()));
        let hint = "Choose another name, or set lifecycle.mode to Observe. If this is that resource renamed, delete \
            the old one, which hands the object over. From another namespace, use spec.movedFrom.";
        Stop::problem(Reason::Conflict, problem.hint(hint)).then(Next::Retry)
    }
}

/// The known holders of these claims. The outcome then says that there are taken to be no others.
fn holders<'a>(pass: &Pass<'a>, claims: impl IntoIterator<Item = String>, notes: &mut Notes) -> Vec<&'a ClaimHolder> {
    let claims = Vec::from_iter(claims);
    let holders = pass.request.claim_holders.iter().filter(|holder| claims.contains(&holder.claim)).collect();
    notes.assumed_free.extend(claims);
    holders
}

/// The first holder of one of these claims that keeps its object.
pub fn owner<'a>(
    pass: &Pass<'a>,
    claims: impl IntoIterator<Item = String>,
    notes: &mut Notes,
) -> Option<&'a ClaimHolder> {
    let holders = holders(pass, claims, notes);
    let yields = |owner: &ObjectRef| holders.iter().any(|it| it.owner == *owner && it.yields_to(pass.id()));
    holders.iter().copied().find(|holder| !yields(&holder.owner))
}

/// After several renames in a row, more than one leaving record may still have the object.
fn latest<'a>(holders: impl IntoIterator<Item = &'a ClaimHolder>) -> Option<&'a ClaimHolder> {
    let opened = holders.into_iter().filter_map(|holder| Some((holder.record()?, holder)));
    opened.max_by(|(one, _), (other, _)| one.cmp_recency(other)).map(|(_, holder)| holder)
}

/// What a record of format 1 would hold for the object.
fn earlier_claim(target: &Target, ResourceState { state, identity, .. }: &ResourceState) -> Option<String> {
    claim::of_format_1(&target.schema.type_name, state, identity, &target.connection.settings.public)
}

/// The claims that must be free for an object that was created. Of the earlier ones, only a global name is unique.
pub fn of_created(target: &Target, claims: &Claims, instance: &ResourceState) -> Vec<String> {
    let is_global = ["arn", "self_link"].iter().any(|name| !instance.state.get(name).is_blank());
    let earlier = if is_global && claims.is_unique { earlier_claim(target, instance) } else { None };
    claims.exclusive().cloned().chain(earlier).collect()
}

/// The claims that must be free for an object to be imported.
pub fn of_imported(target: &Target, observed: &Observed) -> Vec<String> {
    observed.claims(target).all().cloned().chain(earlier_claim(target, &observed.instance)).collect()
}

fn wanted(pass: &Pass, target: &Target, observed: &Observed) -> Claims {
    if pass.is_observer() { Claims::default() } else { observed.claims(target) }
}

/// Takes the claims on the object that was just found.
pub fn take<'a>(
    pass: &Pass<'a>,
    target: &Target,
    observed: &Observed,
    route: Route,
    record: &mut Record,
    notes: &mut Notes,
) -> Step<Claimed<'a>> {
    let Some(stored) = record.current() else { return Ok(Claimed::Kept) };
    let claims = wanted(pass, target, observed);
    let is_new = stored.claims.all().next().is_none() && claims.all().next().is_some();
    let is_chosen_now = route == Route::Import || stored.observed;
    if is_new && stored.adopted {
        let holder = owner(pass, of_imported(target, observed), notes);
        if let (Some(owner), false) = (holder, is_chosen_now) {
            return Ok(Claimed::Conflict(owner.conflict(MANAGES)));
        }
        if let Some(owner) = holder.map(ClaimHolder::title).or_else(|| pass.request.claimed_by.clone()) {
            let problem = Problem::at(ProblemReason::Conflict, "spec.import", format!("{owner} {MANAGES}"));
            let hint = "Set lifecycle.mode to Observe to read it without managing it. If this is that resource \
                renamed, delete the old one, which hands the object over. From another namespace, use spec.movedFrom.";
            return Err(Stop::problem(Reason::ImportFailed, problem.hint(hint)).discarding());
        }
        if let Some(predecessor) = holders(pass, claims.all().cloned(), notes).into_iter().find_map(ClaimHolder::record)
        {
            record.succeed(&predecessor);
        }
        record.set_claims(claims);
        return Ok(Claimed::Adopted);
    }
    let exclusive =
        if is_new { of_created(target, &claims, &observed.instance) } else { claims.exclusive().cloned().collect() };
    let has_succeeded = |holder: &&ClaimHolder| holder.record().is_some_and(|it| it.has_succeeded(record));
    if !is_new && let Some(heir) = holders(pass, exclusive.clone(), notes).into_iter().find(has_succeeded) {
        return Ok(Claimed::Superseded(heir));
    }
    let gives_way = |it: &ClaimHolder| it.is_doubtful() || record.is_heir_of(&it.owner) || it.is_superseded_by(record);
    match owner(pass, exclusive, notes) {
        Some(owner) if route == Route::ReadElsewhere => Err(found_anothers(owner)),
        Some(owner) if is_new || !gives_way(owner) => {
            record.set_claims(Claims::default());
            Ok(Claimed::Conflict(owner.conflict(MANAGES)))
        }
        _ => {
            record.set_claims(claims);
            Ok(Claimed::Kept)
        }
    }
}

/// The record stays as it was, because its own object is still in the earlier location.
fn found_anothers(owner: &ClaimHolder) -> Stop {
    let complaint = format!("now leads to an object of the same name that {} manages", owner.title());
    let problem = Problem::at(ProblemReason::Conflict, "spec.providerConfigRef", complaint);
    Stop::problem(Reason::Conflict, problem.hint("Change the provider config back.")).then(Next::Retry).discarding()
}

/// What a read for a deletion finds.
pub enum Doomed<'a> {
    Own(Observed),
    Gone,
    /// The record has let go of it.
    Anothers(&'a ClaimHolder),
}

/// Reads the current object and renews its claims, by which a record that also has it is then found.
pub async fn refresh_to_delete<'a>(
    pass: &Pass<'a>,
    target: &Target,
    record: &mut Record,
    notes: &mut Notes,
) -> Step<Doomed<'a>> {
    let has_left = target.has_left(record);
    let Some(observed) = refresh(pass, target, &Value::Null, record, notes).await? else { return Ok(Doomed::Gone) };
    let claims = wanted(pass, target, &observed);
    if has_left && let Some(owner) = owner(pass, claims.exclusive().cloned(), notes) {
        return Err(found_anothers(owner));
    }
    // A record without claims has lost a conflict. If it took them now, the owner would see a conflict too.
    let is_unclaimed = record.current().is_some_and(|object| object.claims.all().next().is_none());
    if is_unclaimed && let Some(owner) = owner(pass, of_created(target, &claims, &observed.instance), notes) {
        record.forget_current();
        return Ok(Doomed::Anothers(owner));
    }
    record.set_claims(claims);
    Ok(Doomed::Own(observed))
}

/// The other record whose object must not be deleted from here. Of two that are both leaving, the later one deletes.
pub fn keeper<'a>(pass: &Pass<'a>, claims: &Claims, record: &Record, notes: &mut Notes) -> Option<&'a ClaimHolder> {
    // Two resources that set the same part of a shared object, such as one grant, have made it only once.
    let is_shared = Rules::of(record.type_name()).shared.iter().any(|shared| shared == record.type_name());
    let is_current = record.current().is_some_and(|current| current.claims == *claims);
    let by_config = if is_shared && is_current { record.config_claim() } else { None };
    let has_imported =
        |holder: &ClaimHolder| holder.record().is_some_and(|it| it.current().is_some_and(|it| it.adopted));
    let is_same =
        |it: &ClaimHolder| claims.exclusive().chain(by_config).any(|claim| *claim == it.claim) || has_imported(it);
    let holders = holders(pass, claims.all().chain(by_config).cloned(), notes);
    // A restored record can bring back the lost create of a name. Unless that is this one, the other has no object.
    let has_object = |it: &ClaimHolder| record.is_restored() || !it.only_reserves();
    let is_earlier = |it: &ClaimHolder| it.record().map_or(it.owner > *pass.id(), |it| it.cmp_recency(record).is_lt());
    holders
        .into_iter()
        .find(|holder| is_same(holder) && has_object(holder) && !(holder.is_leaving && is_earlier(holder)))
}

/// The name that a plan would give the object.
#[derive(Default)]
pub struct NameCheck<'a> {
    /// The claim to hold while the change is under way.
    pub reserves: Option<String>,
    /// A renamed resource that hands its object over instead.
    pub predecessor: Option<&'a ClaimHolder>,
}

/// Stops if the name is another record's. `planned` and `config` are views.
pub fn check_name<'a>(
    pass: &Pass<'a>,
    target: &Target,
    action: Action,
    [planned, config]: [&Value; 2],
    record: &Record,
    notes: &mut Notes,
) -> Step<NameCheck<'a>> {
    if action == Action::None || pass.is_observer() {
        return Ok(NameCheck::default());
    }
    let name = target.claimer().of_plan(planned, config);
    let can_inherit = action != Action::Update && !record.create_is_lost();
    if name.is_none() && can_inherit && action == Action::Create {
        let alike = holders(pass, target.claimer().of_config(config), notes);
        return Ok(NameCheck {
            reserves: None,
            predecessor: latest(alike.into_iter().filter(|it| it.yields_to(pass.id()))),
        });
    }
    let is_own = record.present().is_some_and(|object| object.claims.name == name);
    let holders = if is_own { Vec::new() } else { holders(pass, name.clone(), notes) };
    // Only the state of an alias can be read as this type's.
    let yields = |it: &ClaimHolder| can_inherit && family(&it.owner) == family(pass.id()) && it.yields_to(pass.id());
    match holders.iter().find(|holder| !yields(holder)) {
        Some(owner) => Err(owner.conflict("already manages the remote object of this name")),
        None => Ok(NameCheck { reserves: name, predecessor: latest(holders) }),
    }
}

/// Lets go of an object that `heir` has taken over, whose record alone knows what was done to it since. If the heir is
/// leaving in turn, takes the object back from it.
pub async fn follow_heir(
    pass: &Pass<'_>,
    target: &Target,
    config: &Value,
    heir: &ClaimHolder,
    record: &mut Record,
    notes: &mut Notes,
) -> Step<Option<Observed>> {
    if heir.is_leaving && !heir.yields_to(pass.id()) {
        return Err(heir.conflict(MANAGES).discarding());
    }
    let mut trial = record.clone();
    trial.forget_current();
    let inherited = if heir.is_leaving { inherit(pass, target, config, heir, &mut trial, notes).await? } else { None };
    *record = trial;
    Ok(inherited)
}

/// Copies the object of a holder that yields, whose own deletion then finds it taken and only forgets it.
/// `None` if that object is gone or taken.
pub async fn inherit(
    pass: &Pass<'_>,
    target: &Target,
    config: &Value,
    holder: &ClaimHolder,
    record: &mut Record,
    notes: &mut Notes,
) -> Step<Option<Observed>> {
    let Some(theirs) = holder.record() else { return Ok(None) };
    let Some(mut stored) = theirs.claimed(&holder.claim).cloned() else { return Ok(None) };
    notes.secrets.learn(&stored.view());
    if theirs.type_name() != target.schema.type_name {
        // An alias has the same attributes, or nearly. With no provider version, the state goes through an upgrade.
        (stored.provider_version, stored.identity) = (String::new(), None);
        stored.schema_version = target.schema.state.version;
    }
    record.ensure_key();
    let found = read(pass, target, &stored, config, record.key(), notes).await?;
    let Some(Found { observed, object, .. }) = found else { return Ok(None) };
    let claims = observed.claims(target);
    // Another new resource with the same config may have been first.
    if owner(pass, claims.all().cloned(), notes).is_some() {
        return Ok(None);
    }
    let predecessor = Predecessor { record: &theirs, object: RemoteObject { claims, ..object } };
    record.inherit(predecessor, &pass.config_ref, pass.lifecycle.deletion != Deletion::Abandon);
    Ok(Some(observed))
}
