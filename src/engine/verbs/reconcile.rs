//! One step towards the spec: observe, plan, and decide whether to go ahead.

use super::{deposed, eviction, refuse_cycle};
use crate::{
    engine::{
        Done, Next, Verb,
        apply::{
            self, Grounds, audit,
            execute::{Change, Old},
        },
        import,
        observe::{
            Observed,
            claims::{self, Claimed, Route},
            refresh,
        },
        outcome::Draft,
        pass::Pass,
        plan::{
            Proposal,
            approval::{self, Plan},
            forecast, plan_destroy, propose, rehearsal,
        },
        record::Record,
        resolve::{
            desired::{self, DesiredConfig},
            provider::{self, Provider},
            target::{Target, resource_schema},
        },
        stop::{Step, Stop},
    },
    graph::Effect,
    manifest::{Deletion, Replace},
    plan::{
        changes::differences,
        gate::{self, Facts},
    },
    schema::{Block, Field},
    status::{Action, PlanSummary, ProblemReason, Reason},
    value::{Value, json},
};

/// All that has been found out when it comes to a decision.
struct Situation {
    target: Target,
    desired: DesiredConfig,
    /// The provider's validation had nothing to say.
    is_silent: bool,
    observed: Option<Observed>,
    proposal: Proposal,
}

pub async fn reconcile(pass: &Pass<'_>, draft: &mut Draft) -> Step<Stop> {
    let (Draft { record, notes, .. }, config) = (&mut *draft, pass.own_config());
    if !pass.has_object {
        refuse_new_object(pass)?;
    }
    refuse_cycle(pass)?;
    let provider = provider::find(pass, &config, notes).await?;
    let schema = resource_schema(pass, &provider, record, notes)?;
    refuse_unlisted_type(pass, &provider, record)?;
    let mut desired = desired::evaluate(pass, &schema.state.block, record, notes).await;
    if let Some(stop) = &desired.blocked {
        return Err(desired.invalid_or(stop.clone()));
    }
    // With a broken providerConfigRef, the default config must not stand in.
    if !pass.manifest.problems.is_empty() {
        return Err(Stop::failed(Reason::InvalidSpec, desired.problems));
    }
    let connection =
        provider::connect(pass, provider, &config, notes).await.map_err(|stop| desired.invalid_or(stop))?;
    if !connection.is_known() && record.is_empty() && pass.manifest.spec.import.is_none() && desired.problems.is_empty()
    {
        return Ok(foresee_create(pass, &schema.state.block, &desired, draft));
    }
    let target = Target::new(pass, schema, connection, notes).await.map_err(|stop| desired.invalid_or(stop))?;
    let digest = desired::validation_digest(record, &target, &desired);
    let was_valid = digest.is_some() && digest == *record.validated();
    desired.rehearsed = rehearsal::take(pass, &target, &desired);
    let mut is_silent = was_valid
        || desired.rehearsed.is_some()
        || desired::validate(pass, &target.lease, &target.schema, &desired, notes).await?;
    let (observed, conflict) = observe(pass, &target, &desired, draft).await?;
    let (observed, mut proposal) = choose_object(pass, &target, &desired, observed, conflict, draft).await?;
    if draft.findings.done == Some(Done::Imported) {
        refuse_new_object(pass).map_err(Stop::discarding)?;
    } else if matches!(proposal.action, Action::Create | Action::Replace) {
        refuse_new_object(pass)?;
    }
    draft.findings.drift = std::mem::take(&mut proposal.drift);
    if proposal.action == Action::None {
        draft.record.note_validated(if is_silent { digest } else { None });
    } else if was_valid {
        // A validation may depend on the date or on a file, so no change goes by an old one.
        draft.record.note_validated(None);
        is_silent = desired::validate(pass, &target.lease, &target.schema, &desired, &mut draft.notes).await?;
    }
    if proposal.action == Action::Create && is_silent && draft.notes.warnings.is_empty() {
        rehearsal::keep(pass, &target, &desired, &proposal.call.planned);
    }
    decide(pass, Situation { target, desired, is_silent, observed, proposal }, draft).await
}

/// A resource that is being deleted may have lost its finalizer already, and nothing would then delete the object.
fn refuse_new_object(pass: &Pass) -> Step<()> {
    if pass.verb != Verb::Apply || !pass.manifest.is_deleting() {
        return Ok(());
    }
    let complaint = "is set, so no remote object is created, replaced or adopted: delete this resource instead";
    Err(Stop::invalid_spec(ProblemReason::NotAllowed, "metadata.deletionTimestamp", complaint))
}

/// The CRD of a type outlives its place in the list, so that its objects can still be managed and deleted.
fn refuse_unlisted_type(pass: &Pass, provider: &Provider, record: &Record) -> Step<()> {
    let type_name = record.type_name();
    if !pass.request.only_listed_types || !record.is_empty() || provider.spec.lists(type_name) {
        return Ok(());
    }
    let complaint = format!("the Provider does not list {type_name} in spec.resources, so no new object is made");
    Err(Stop::invalid_spec(ProblemReason::NotAllowed, "kind", complaint))
}

/// The plan of a new object whose provider cannot be configured until others are applied.
fn foresee_create(pass: &Pass, block: &Block, desired: &DesiredConfig, draft: &mut Draft) -> Stop {
    let unknown = |field: &Field, value: Value| if field.computed && value.is_null() { Value::Unknown } else { value };
    let state = block.map_fields(block.fill_absent(desired.written.clone()), &unknown);
    let view = block.view(&state).marked_like(&desired.view);
    let changes = &differences(&block.view(&block.empty()), &view);
    let plan = Plan { block, action: Action::Create, changes, desired: Some(desired), settings: &Value::Null };
    let plan = draft.findings.plan.insert(approval::summarise(pass, &draft.record, plan));
    draft.findings.planned = Some(view);
    let blocked = approval::check_gate(pass, &draft.record, plan, Facts::default()).err();
    blocked.unwrap_or_else(|| Stop::new(Reason::ChangesPending, "The plan is: Create."))
}

/// The object as it is now, and the conflict if another record has it.
async fn observe(
    pass: &Pass<'_>,
    target: &Target,
    desired: &DesiredConfig,
    Draft { record, notes, findings, .. }: &mut Draft,
) -> Step<(Option<Observed>, Option<Stop>)> {
    let read = if target.has_left(record) { Route::ReadElsewhere } else { Route::Read };
    let (mut imported, mut refreshed) = (import::follow(pass, target, desired, record, notes).await?, None);
    if imported.is_none() {
        refreshed = refresh(pass, target, &desired.view, record, notes).await?;
        imported = import::adopt(pass, target, desired, record, notes).await?;
    }
    findings.done = imported.is_some().then_some(Done::Imported);
    let route = if imported.is_some() { Route::Import } else { read };
    let Some(observed) = imported.or(refreshed) else {
        let missing = Stop::new(Reason::RemoteMissing, "The observed object no longer exists.");
        return if pass.is_observer() { Err(missing) } else { Ok((None, None)) };
    };
    let claimed = claims::take(pass, target, &observed, route, record, notes)?;
    if let Claimed::Superseded(heir) = claimed {
        let inherited = claims::follow_heir(pass, target, &desired.view, heir, record, notes).await?;
        findings.done = Some(if inherited.is_some() { Done::Imported } else { Done::HandedOver });
        return Ok((inherited, None));
    }
    findings.adopted = matches!(claimed, Claimed::Adopted);
    record.found_through(&pass.config_ref, pass.is_observer());
    record.forget_seeming_changes(target.block());
    if pass.is_observer() {
        record.settle_reads(&pass.sources());
    } else if findings.adopted {
        record.add_reads(&pass.sources());
    } else {
        import::compare(pass, target, desired, record, notes).await;
    }
    Ok((Some(observed), if let Claimed::Conflict(conflict) = claimed { Some(conflict) } else { None }))
}

/// Plans for the object at hand, unless an old one, or one that another record hands over, is what the spec asks for.
async fn choose_object(
    pass: &Pass<'_>,
    target: &Target,
    desired: &DesiredConfig,
    mut observed: Option<Observed>,
    conflict: Option<Stop>,
    Draft { record, notes, findings, .. }: &mut Draft,
) -> Step<(Option<Observed>, Proposal)> {
    let mut proposal = propose(pass, target, desired, observed.as_ref(), record, notes).await?;
    if let Some(conflict) = conflict {
        let is_tainted = record.present().is_some_and(|object| object.tainted);
        let is_edited = record.last_applied().config != desired.applied.config;
        if proposal.action != Action::Replace || (is_tainted && !is_edited) {
            return Err(conflict);
        }
        // The spec has moved on, and the object is its owner's to keep.
        record.forget_current();
        (observed, proposal) = (None, propose(pass, target, desired, None, record, notes).await?);
    }
    if matches!(proposal.action, Action::Create | Action::Replace)
        && let Some((old, proposal)) = deposed::go_back(pass, target, desired, record, notes).await?
    {
        return Ok((Some(old), proposal));
    }
    if proposal.action == Action::Create
        && let Ok(name) =
            claims::check_name(pass, target, Action::Create, [&proposal.view, &desired.view], record, notes)
        && let Some(holder) = name.predecessor
        && let Some(inherited) = claims::inherit(pass, target, &desired.view, holder, record, notes).await?
    {
        findings.done = Some(Done::Imported);
        proposal = propose(pass, target, desired, Some(&inherited), record, notes).await?;
        observed = Some(inherited);
    }
    Ok((observed, proposal))
}

async fn decide(pass: &Pass<'_>, situation: Situation, draft: &mut Draft) -> Step<Stop> {
    let Situation { target, desired, observed, proposal, .. } = &situation;
    let (Draft { record, notes, findings, .. }, action) = (&mut *draft, proposal.action);
    eviction::review(pass, action, desired, record);
    let (facts, is_evicting) = (approval::facts(pass, record, target), record.eviction().is_some());
    let is_replaced = action == Action::Replace && !pass.is_observer();
    if is_replaced && pass.request.wants_forecast && !is_evicting {
        let effect =
            Effect::Replaced { destroys: gate::destroys_first(&pass.lifecycle, facts.tainted), is_automatic: false };
        findings.forecast = Some(forecast::of(pass, effect, proposal.view.clone(), record, notes));
        return Ok(Stop::new(Reason::ChangesPending, "").discarding());
    }
    let (block, settings) = (target.block(), target.settings());
    let plan = Plan { block, action, changes: &proposal.changes, desired: Some(desired), settings };
    let plan = findings.plan.insert(approval::summarise(pass, record, plan));
    let name = claims::check_name(pass, target, action, [&proposal.view, &desired.view], record, notes)?;
    findings.reserves.clone_from(&name.reserves);
    if pass.verb == Verb::Plan {
        let never_happens = pass.is_observer() || (is_replaced && pass.lifecycle.replace == Replace::Never);
        findings.planned = Some(match observed {
            Some(observed) if never_happens => observed.view.clone(),
            _ => proposal.view.clone(),
        });
    }
    record.terraform_mut().note_marks(block, &proposal.call.planned.state, &desired.view, action == Action::None);
    record.planned(&desired.applied, action);
    // An eviction has passed the gate, and its approval lasts until the old object is gone.
    let allowed = if is_evicting { Ok(false) } else { approval::check_gate(pass, record, plan, facts) };
    let approved =
        match allowed.and_then(|approved| approval::check_timing(pass, record, plan, approved).map(|()| approved)) {
            Ok(approved) => approved,
            Err(stop) => return Ok(deposed::retire(pass, target, false, draft).await?.unwrap_or(stop)),
        };
    if action == Action::None {
        return settle(pass, situation, approved, draft).await;
    }
    let entry = audit::of_step(pass, plan, approved, record);
    if let (Some(holder), true) = (name.predecessor, is_replaced)
        && claims::inherit(pass, target, &desired.view, holder, record, notes).await?.is_some()
    {
        if approved {
            record.spend_approval();
        }
        findings.done = Some(Done::Imported);
        return Ok(Stop::new(Reason::Applying, "Took the remote object over.").then(Next::Continue));
    }
    record.reserve(name.reserves);
    if is_replaced {
        eviction::evict_readers(pass, desired, approved, record)?;
    }
    carry_out(pass, situation, Grounds::new(approved, entry), draft).await
}

/// Records that the object matches the spec, and lets go of what it no longer needs.
async fn settle(pass: &Pass<'_>, situation: Situation, approved: bool, draft: &mut Draft) -> Step<Stop> {
    let Situation { target, desired, proposal, .. } = situation;
    if approved && draft.record.create_is_lost() {
        draft.record.give_up_lost_create();
        draft.findings.plan = Some(PlanSummary::default());
    }
    // Defaults that exist only in state, such as a deletion guard, must be there when the object is deleted.
    let has_drift = !draft.findings.drift.is_empty();
    let state = has_drift.then(|| json::encode(&proposal.call.prior, &target.schema.state.ty).ok()).flatten();
    // A successor finds the object by its config wherever that leaves the name to the cloud or to the provider.
    let is_named = target.claimer().of_plan(&desired.view, &desired.view).is_some();
    let claim = if is_named { None } else { target.claimer().of_config(&desired.view) };
    draft.record.settle(desired.written.is_known().then_some(desired.applied), claim, state);
    let retired = deposed::retire(pass, &target, true, draft).await?;
    // Its own readers may lie in a source that it has left, until they have followed it.
    let sources = pass.sources();
    match pass.request.keep_deposed || (pass.request.wants_forecast && !pass.may_act()) {
        true => draft.record.add_reads(&sources),
        false => draft.record.settle_reads(&sources),
    }
    draft.findings.has_former_sources = draft.record.reads().iter().any(|source| !sources.contains(source));
    Ok(retired.unwrap_or_else(|| Stop::new(Reason::UpToDate, "")))
}

/// Prepares the plan's one change, or the first of a replacement's two.
async fn carry_out(
    pass: &Pass<'_>,
    situation: Situation,
    grounds: Grounds,
    Draft { record, notes, .. }: &mut Draft,
) -> Step<Stop> {
    let Situation { target, desired, is_silent, observed, proposal } = situation;
    record.ensure_key();
    let validated = desired::validation_digest(record, &target, &desired).filter(|_| is_silent);
    let DesiredConfig { applied, view: config, .. } = desired;
    let is_tainted = record.present().is_some_and(|object| object.tainted);
    let step = match (proposal.action, observed) {
        (Action::Update, _) => (proposal.call, Change::Update { applied, config }),
        (Action::Replace, _) if pass.lifecycle.deletion == Deletion::Abandon => {
            (proposal.call, Change::Create { applied, config, old: Old::Abandon })
        }
        (Action::Replace, Some(old)) if gate::destroys_first(&pass.lifecycle, is_tainted) => {
            let call = plan_destroy(pass, &target, old.instance, None, record, notes).await?;
            (call, Change::DeleteForReplacement { applied })
        }
        (Action::Replace, _) => (proposal.call, Change::Create { applied, config, old: Old::Depose }),
        _ => (proposal.call, Change::Create { applied, config, old: Old::Gone }),
    };
    apply::prepare(pass, &target, step, Grounds { validated, ..grounds }, record, notes)
}
