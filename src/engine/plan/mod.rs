//! Asking the provider what it would do.

pub mod approval;
pub mod forecast;
pub mod guards;
pub mod ownership;

use super::{
    observe::{Observed, marked},
    pass::{Pass, Target},
    resolve::desired::DesiredConfig,
    stop::{Step, check},
};
use crate::{
    manifest::Mode,
    plan::{
        action,
        changes::{self, Difference, differences, partial::refined},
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

impl Pass<'_> {
    pub async fn propose(
        &mut self,
        target: &Target,
        desired: &DesiredConfig,
        observed: Option<&Observed>,
    ) -> Step<Proposal> {
        let Some(observed) = observed else { return self.plan_create(target, desired, None).await };
        if self.record.present().is_some_and(|stored| stored.tainted) {
            let creation = self.plan_create(target, desired, Some(observed)).await?;
            return Ok(Proposal {
                changes: changes::of_replacement(Vec::new(), &[], creation.changes, &desired.view),
                ..creation
            });
        }
        let block = target.block();
        let observing = self.spec.lifecycle.mode == Mode::Observe;
        let written = if observing {
            desired.written.clone().unknown_from(&block.without_computed_only(observed.instance.state.clone()))
        } else {
            desired.written.clone()
        };
        let (pins, planned) = self.plan_update(target, desired, &written, &observed.instance).await?;
        let prior = pins.mask(observed.instance.state.clone());
        self.findings.drift = pins.held().into_iter().map(|path| drift(block, path, &pins, &observed.view)).collect();
        let remote = self.record.remote_changes.clone();
        self.record
            .remote_changes
            .retain(|path| !self.record.last_applied.inherited.only_seems_changed(block, path, &remote));
        let forcing = action::forcing(block, &prior, &planned.instance.state, &planned.requires_replace);
        let action = action::choose(&prior, &planned.instance.state, &forcing);
        let (changes, view) = if action == Action::None {
            (Vec::new(), observed.view.clone())
        } else {
            let after = marked(block, &planned.instance.state, &desired.view, &mut self.secrets)
                .marked_as_before(&observed.view);
            let before = block.view(&prior).marked_like(&observed.view);
            (differences(&before, &refined(after.clone(), &desired.view)), after)
        };
        if action == Action::Replace {
            let forcing: Vec<Path> = forcing.iter().map(|path| block.view_path(path)).collect();
            let creation = if observing {
                Proposal { action, changes: Vec::new(), call: Call::default(), view }
            } else {
                self.plan_create(target, desired, Some(observed)).await?
            };
            return Ok(Proposal {
                changes: changes::of_replacement(changes, &forcing, creation.changes, &desired.view),
                ..creation
            });
        }
        Ok(Proposal {
            action,
            changes,
            view,
            call: Call { prior, planned: planned.instance, config: block.fill_absent(pins.pin(written)), first: None },
        })
    }

    /// From the spec alone. With `old`, it is a replacement.
    async fn plan_create(
        &mut self,
        target: &Target,
        desired: &DesiredConfig,
        old: Option<&Observed>,
    ) -> Step<Proposal> {
        let block = target.block();
        let config = block.fill_absent(desired.written.clone());
        let planned = self.plan(target, &ResourceState::default(), &config).await?.instance;
        let view = marked(block, &planned.state, &desired.view, &mut self.secrets);
        let (action, before, view) = match old {
            Some(old) => (Action::Replace, old.view.clone(), view.marked_as_before(&old.view)),
            None => (Action::Create, block.view(&block.empty()), view),
        };
        Ok(Proposal {
            action,
            changes: differences(&before, &refined(view.clone(), &desired.view)),
            view,
            call: Call { prior: Value::Null, planned, config, first: None },
        })
    }

    /// One plan call, checked. A null `config` plans a deletion.
    pub async fn plan(&mut self, target: &Target, prior: &ResourceState, config: &Value) -> Step<Planned> {
        let (planned, violations) = self.plan_unchecked(target, prior, config).await?;
        self.check_plan(target.block(), &planned, config, violations).map(|()| planned)
    }

    /// One plan call, and where it breaks the rules if anybody is going to ask.
    pub async fn plan_unchecked(
        &mut self,
        target: &Target,
        prior: &ResourceState,
        config: &Value,
    ) -> Step<(Planned, Vec<Violation>)> {
        let block = target.block();
        let proposed = proposed_new(block, &prior.state, config);
        let planned =
            self.accept(target.lease.plan(&target.schema, prior, &proposed, config).await, block, Reason::PlanFailed)?;
        let violations = match is_excused(&planned, config) && !self.engine.is_auditing {
            true => Vec::new(),
            false => plan_violations(block, &prior.state, config, &planned.instance.state),
        };
        Ok((planned, violations))
    }

    pub fn check_plan(
        &mut self,
        block: &Block,
        planned: &Planned,
        config: &Value,
        violations: Vec<Violation>,
    ) -> Step<()> {
        let problems = violations_as_problems(block, violations, is_excused(planned, config));
        check(problems, Reason::PlanFailed, &mut self.findings.warnings)
    }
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
