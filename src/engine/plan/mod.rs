//! Asking the provider what it would do, and deciding whether that may happen.

pub mod approval;
pub mod forecast;
pub mod guards;
mod ownership;
pub mod rehearsal;

use super::{
    observe::{Observed, marked},
    pass::{Notes, Pass},
    record::Record,
    resolve::{desired::DesiredConfig, target::Target},
    stop::{Step, check},
};
use crate::{
    plan::{
        action,
        changes::{self, AppliedConfig, Difference, differences, partial::refined},
        checks::{Violation, plan_violations},
        ownership::Pins,
        proposed::proposed_new,
    },
    plugin::{Planned, ResourceState},
    schema::Block,
    status::{Action, Drift, FOR_PROVIDER, Problem, Reason},
    value::{Path, Value},
};

/// All that an apply call takes.
#[derive(Clone, Default)]
pub struct Call {
    pub prior: Value,
    pub planned: ResourceState,
    pub config: Value,
    /// For a deletion: the update that lifts its guards.
    pub first: Option<Box<Call>>,
}

pub struct Proposal {
    pub action: Action,
    pub changes: Vec<Difference>,
    /// For a replacement, the create.
    pub call: Call,
    /// The object afterwards.
    pub view: Value,
    pub drift: Vec<Drift>,
}

pub fn violations_as_problems(block: &Block, violations: Vec<Violation>, excused: bool) -> Vec<Problem> {
    let problem = |Violation(path, how)| {
        // The rest of the path could be a secret map key.
        let field = block.view_path(&path[..path.len().min(1)]).under(FOR_PROVIDER);
        let problem = Problem::of_breach(field, how);
        if excused { problem.warning() } else { problem.hint("This is a bug in the provider.") }
    };
    violations.into_iter().map(problem).collect()
}

pub async fn propose(
    pass: &Pass<'_>,
    target: &Target,
    desired: &DesiredConfig,
    observed: Option<&Observed>,
    record: &Record,
    notes: &mut Notes,
) -> Step<Proposal> {
    let Some(observed) = observed else { return plan_create(pass, target, desired, None, notes).await };
    if record.present().is_some_and(|object| object.tainted) {
        let creation = plan_create(pass, target, desired, Some(observed), notes).await?;
        return Ok(Proposal {
            changes: changes::of_replacement(Vec::new(), &[], creation.changes, &desired.view),
            ..creation
        });
    }
    let (block, mut written) = (target.block(), desired.written.clone());
    if pass.is_observer() {
        written = written.unknown_from(&block.without_computed_only(observed.instance.state.clone()));
    }
    let update = ownership::Update { pass, target, desired, prior: &observed.instance };
    let (pins, planned) = update.plan(&written, record, notes).await?;
    let prior = pins.mask(observed.instance.state.clone());
    let drift = pins.held().into_iter().map(|path| drift(block, path, &pins, &observed.view)).collect();
    let forcing = action::forcing(block, &prior, &planned.instance.state, &planned.requires_replace);
    let action = match desired.fired(record).is_empty() {
        true => action::choose(&prior, &planned.instance.state, &forcing),
        false => Action::Replace,
    };
    let (changes, view) = if action == Action::None {
        (Vec::new(), observed.view.clone())
    } else {
        let after =
            marked(block, &planned.instance.state, &desired.view, &mut notes.secrets).marked_as_before(&observed.view);
        let before = block.view(&prior).marked_like(&observed.view);
        (differences(&before, &refined(after.clone(), &desired.view)), after)
    };
    if action != Action::Replace {
        let call = Call { prior, planned: planned.instance, config: block.fill_absent(pins.pin(written)), first: None };
        return Ok(Proposal { action, changes, call, view, drift });
    }
    let forcing: Vec<Path> = forcing.iter().map(|path| block.view_path(path)).collect();
    let creation = match pass.is_observer() {
        true => Proposal { action, changes: Vec::new(), call: Call::default(), view, drift: Vec::new() },
        false => plan_create(pass, target, desired, Some(observed), notes).await?,
    };
    Ok(Proposal {
        changes: changes::of_replacement(changes, &forcing, creation.changes, &desired.view),
        drift,
        ..creation
    })
}

/// From the spec alone. With `old`, it is a replacement.
async fn plan_create(
    pass: &Pass<'_>,
    target: &Target,
    desired: &DesiredConfig,
    old: Option<&Observed>,
    notes: &mut Notes,
) -> Step<Proposal> {
    let block = target.block();
    let config = block.fill_absent(desired.written.clone());
    let planned = match desired.rehearsed.clone() {
        Some(planned) => planned,
        None => plan(pass, target, &ResourceState::default(), &config, notes).await?.instance,
    };
    let view = marked(block, &planned.state, &desired.view, &mut notes.secrets);
    let (action, before, view) = match old {
        Some(old) => (Action::Replace, old.view.clone(), view.marked_as_before(&old.view)),
        None => (Action::Create, block.view(&block.empty()), view),
    };
    let changes = differences(&before, &refined(view.clone(), &desired.view));
    Ok(Proposal {
        action,
        changes,
        view,
        call: Call { prior: Value::Null, planned, config, first: None },
        drift: Vec::new(),
    })
}

/// The deletion of an object. `last` is what was applied to it, if that is not the record's last config.
pub async fn plan_destroy(
    pass: &Pass<'_>,
    target: &Target,
    prior: ResourceState,
    last: Option<AppliedConfig>,
    record: &mut Record,
    notes: &mut Notes,
) -> Step<Call> {
    let last = last.unwrap_or_else(|| record.last_applied().clone());
    let first = guards::lift(pass, target, &prior, &last, record, notes).await.map(Box::new);
    let mut private = Vec::new();
    if target.lease.plans_destroy() {
        private = plan(pass, target, &prior, &Value::Null, notes).await?.instance.private;
    }
    // The delete timeout is in there, and some providers return none from a plan.
    let private = if private.is_empty() { prior.private } else { private };
    let planned = ResourceState { state: Value::Null, private, identity: prior.identity };
    Ok(Call { prior: prior.state, planned, config: Value::Null, first })
}

/// One plan call, checked. A null `config` plans a deletion.
async fn plan(
    pass: &Pass<'_>,
    target: &Target,
    prior: &ResourceState,
    config: &Value,
    notes: &mut Notes,
) -> Step<Planned> {
    let (planned, violations) = plan_unchecked(pass, target, prior, config, notes).await?;
    check_plan(target.block(), &planned, config, violations, notes).map(|()| planned)
}

/// One plan call, and where it breaks the rules if anybody is going to ask.
async fn plan_unchecked(
    pass: &Pass<'_>,
    target: &Target,
    prior: &ResourceState,
    config: &Value,
    notes: &mut Notes,
) -> Step<(Planned, Vec<Violation>)> {
    let block = target.block();
    let proposed = proposed_new(block, &prior.state, config);
    let reply = target.lease.plan(&target.schema, prior, &proposed, config).await;
    let planned = notes.accept(reply, block, Reason::PlanFailed)?;
    let violations = match is_excused(&planned, config) && !pass.engine.policy.audits_providers {
        true => Vec::new(),
        false => plan_violations(block, &prior.state, config, &planned.instance.state),
    };
    Ok((planned, violations))
}

fn check_plan(
    block: &Block,
    planned: &Planned,
    config: &Value,
    violations: Vec<Violation>,
    notes: &mut Notes,
) -> Step<()> {
    let problems = violations_as_problems(block, violations, is_excused(planned, config));
    check(problems, Reason::PlanFailed, &mut notes.warnings)
}

/// The plugin SDK is excused from the rules, but not from planning an object where one is wanted.
fn is_excused(planned: &Planned, config: &Value) -> bool {
    planned.legacy && planned.instance.state.is_null() == config.is_null()
}

fn drift(block: &Block, held: &Path, pins: &Pins, view: &Value) -> Drift {
    let path = block.view_path(held);
    let mut value = view.at(&path).cloned().unwrap_or_default();
    // Only some entries of a map may be held.
    if let (Value::Map(entries), Some(Value::Map(pinned))) = (&mut value, pins.pinned(held)) {
        entries.retain(|key, _| pinned.contains_key(key));
    }
    let sensitive =
        (0..path.len()).any(|end| matches!(view.at(&path[..end]), Some(Value::Secret(_)))) || value.has_secret();
    let value = Some(value.public()).filter(|value| !sensitive && !value.is_null());
    Drift { field: path.under(FOR_PROVIDER), value, sensitive }
}
