//! Planning an update so that the fields that the spec never set keep the cloud's values.

use crate::{
    engine::{
        pass::{Pass, Target},
        resolve::{desired::DesiredConfig, provider::Connection},
        stop::{Step, Stop},
    },
    manifest::{Mode, UnsetFields},
    plan::{
        action,
        checks::Violation,
        ownership::{Inherited, Ownership, Pins},
    },
    plugin::{Planned, ResourceState},
    status::{Reason, diagnostics},
    value::{Path, Value},
};

/// Holding a block can uncover defaults inside it, and a failed hold is tried another way. Few plans need more than two.
const MAX_ROUNDS: usize = 8;

impl Pass<'_> {
    /// Plans until the fields that the spec never set are left alone.
    pub async fn plan_update(
        &mut self,
        target: &Target,
        desired: &DesiredConfig,
        written: &Value,
        prior: &ResourceState,
    ) -> Step<(Pins, Planned)> {
        let (block, mut pins) = (target.block(), Pins::default());
        let unpinned = self.plan_pinned(target, desired, written, prior, &mut pins).await;
        if self.spec.lifecycle.unset_fields == UnsetFields::Enforce {
            return Ok((pins, unpinned?));
        }
        // An observer owns nothing, so a field that it no longer names is no difference.
        let (last, inherited) = match self.spec.lifecycle.mode {
            Mode::Observe => Default::default(),
            _ => (self.record.last_applied.config.clone(), self.inherited(target)),
        };
        let whole = Ownership { block, written, last: &last, prior: &prior.state, inherited: &inherited };
        let mut planned;
        (pins, planned) = match unpinned {
            Err(stop) if stop.reason == Reason::PlanFailed => {
                self.pin_needed(target, desired, whole, prior, stop).await?
            }
            unpinned => (pins, unpinned?),
        };
        for _ in 0..MAX_ROUNDS {
            let (pinned, masked, state) =
                (pins.pin(written.clone()), pins.mask(prior.state.clone()), &planned.instance.state);
            let ownership = Ownership { written: &pinned, prior: &masked, ..whole };
            let forcing = action::forcing(block, &masked, state, &planned.requires_replace);
            let (certain, mut doubtful): (Vec<_>, Vec<_>) = ownership
                .resets(state)
                .into_iter()
                .partition(|reset| !reset.computed || forcing.iter().any(|path| path.overlaps(&reset.path)));
            let mut moved = pins.advance(certain, state);
            doubtful.retain(|reset| !pins.has_seen(reset) && reset.is_known());
            if !moved && !doubtful.is_empty() {
                // A computed field may follow an edit. It is held only if it would change without one.
                let at_rest =
                    self.plan_pinned(target, desired, &ownership.at_rest(), prior, &mut pins.clone()).await.ok();
                doubtful.retain(|reset| {
                    at_rest.as_ref().is_some_and(|plan| plan.instance.state.at(&reset.path) != masked.at(&reset.path))
                });
                moved = pins.advance(doubtful, state);
            }
            if !moved && *state != masked {
                moved = self.release_conflicts(target, whole, &mut pins).await;
            }
            if !moved {
                break;
            }
            planned = match self.plan_pinned(target, desired, written, prior, &mut pins).await {
                // Some providers refuse even to plan with both sides of a conflict.
                Err(_) if self.release_conflicts(target, whole, &mut pins).await => {
                    self.plan_pinned(target, desired, written, prior, &mut pins).await?
                }
                held => held?,
            };
        }
        Ok((pins, planned))
    }

    /// What the provider config gives the object now, or gave it at the last apply.
    fn inherited(&self, target: &Target) -> Inherited {
        let Connection { provider, settings, .. } = &target.connection;
        let adopted = self.record.present().is_some_and(|stored| stored.adopted);
        let remembered = self.record.last_applied.inherited.clone();
        remembered.with_settings(target.block(), &provider.settings.block, &settings.view, adopted)
    }

    /// For a provider that refused to plan: holds the unset fields that it cannot do without, if that helps.
    async fn pin_needed(
        &mut self,
        target: &Target,
        desired: &DesiredConfig,
        ownership: Ownership<'_>,
        prior: &ResourceState,
        refusal: Stop,
    ) -> Step<(Pins, Planned)> {
        let mut pins = Pins::of_all_unset(&ownership);
        if pins.held().is_empty() {
            return Err(refusal);
        }
        self.release_conflicts(target, ownership, &mut pins).await;
        let mut planned =
            self.plan_pinned(target, desired, ownership.written, prior, &mut pins).await.map_err(|_| refusal)?;
        for path in pins.held().into_iter().cloned().collect::<Vec<_>>() {
            let mut fewer = pins.without(&path);
            if let Ok(plan) = self.plan_pinned(target, desired, ownership.written, prior, &mut fewer).await {
                (pins, planned) = (fewer, plan);
            }
        }
        Ok((pins, planned))
    }

    /// Gives up the cloud's values that conflict with a newly set field. Conflicts among those values are no concern.
    async fn release_conflicts(&self, target: &Target, ownership: Ownership<'_>, pins: &mut Pins) -> bool {
        if pins.held().is_empty() {
            return false;
        }
        let config = target.block().fill_absent(pins.pin(ownership.written.clone()));
        let diagnostics = target
            .lease
            .validate_resource(&target.schema, &config)
            .await
            .map(|reply| reply.diagnostics)
            .unwrap_or_default();
        let conflicts =
            diagnostics.iter().filter(|diagnostic| diagnostic.is_error && diagnostics::is_conflict(diagnostic));
        let parties = conflicts.map(|conflict| diagnostics::mentioned(target.block(), conflict));
        let losers: Vec<Path> =
            parties.filter(|paths| paths.iter().any(|path| ownership.is_newly_set(path))).flatten().collect();
        losers.iter().filter(|path| pins.release(path)).count() > 0
    }

    /// Lets go of the held values that the provider overrides. That breaks no rule, since the user did not write them.
    async fn plan_pinned(
        &mut self,
        target: &Target,
        desired: &DesiredConfig,
        written: &Value,
        prior: &ResourceState,
        pins: &mut Pins,
    ) -> Step<Planned> {
        let block = target.block();
        loop {
            let prior = ResourceState {
                state: pins.mask(prior.state.clone()),
                private: prior.private.clone(),
                identity: prior.identity.clone(),
            };
            let config = block.fill_absent(desired.ignored.in_config(block, &prior.state, pins.pin(written.clone())));
            let (mut planned, violations) = self.plan_unchecked(target, &prior, &config).await?;
            let overridden = |Violation(path, _): &&Violation| pins.pinned(path).is_some() && pins.release(path);
            if !planned.legacy && violations.iter().filter(overridden).count() > 0 {
                continue;
            }
            self.check_plan(block, &planned, &config, violations)?;
            if planned.legacy {
                planned.instance.state = desired.ignored.in_plan(&prior.state, planned.instance.state);
            }
            return Ok(planned);
        }
    }
}
