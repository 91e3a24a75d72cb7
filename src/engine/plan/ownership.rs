//! Planning an update so that the fields that the spec never set keep the cloud's values.

use crate::{
    engine::{
        pass::{Pass, Target},
        resolve::{desired::Desire, provider::Connection},
        stop::{Step, Stop},
    },
    manifest::{Mode, UnsetFields},
    plan::{
        action,
        checks::Violation,
        ownership::{Holds, Inherited, Ownership},
    },
    plugin::{Instance, Planned},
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
        desire: &Desire,
        written: &Value,
        prior: &Instance,
    ) -> Step<(Holds, Planned)> {
        let (block, mut holds) = (target.block(), Holds::default());
        let unheld = self.plan_held(target, desire, written, prior, &mut holds).await;
        if self.spec.lifecycle.unset_fields == UnsetFields::Enforce {
            return Ok((holds, unheld?));
        }
        // An observer owns nothing, so a field that it no longer names is no difference.
        let (last, inherited) = match self.spec.lifecycle.mode {
            Mode::Observe => Default::default(),
            _ => (self.record.last_applied.config.clone(), self.inherited(target)),
        };
        let whole = Ownership { block, written, last: &last, prior: &prior.state, inherited: &inherited };
        let mut planned;
        (holds, planned) = match unheld {
            Err(stop) if stop.reason == Reason::PlanFailed => {
                self.hold_needed(target, desire, whole, prior, stop).await?
            }
            unheld => (holds, unheld?),
        };
        for _ in 0..MAX_ROUNDS {
            let (pinned, masked, state) =
                (holds.pin(written.clone()), holds.mask(prior.state.clone()), &planned.instance.state);
            let ownership = Ownership { written: &pinned, prior: &masked, ..whole };
            let forcing = action::forcing(block, &masked, state, &planned.requires_replace);
            let (certain, mut doubtful): (Vec<_>, Vec<_>) = ownership
                .resets(state)
                .into_iter()
                .partition(|reset| !reset.computed || forcing.iter().any(|path| path.overlaps(&reset.path)));
            let mut moved = holds.advance(certain, state);
            doubtful.retain(|reset| !holds.has_seen(reset) && reset.is_known());
            if !moved && !doubtful.is_empty() {
                // A computed field may follow an edit. It is held only if it would change without one.
                let at_rest =
                    self.plan_held(target, desire, &ownership.at_rest(), prior, &mut holds.clone()).await.ok();
                doubtful.retain(|reset| {
                    at_rest.as_ref().is_some_and(|plan| plan.instance.state.at(&reset.path) != masked.at(&reset.path))
                });
                moved = holds.advance(doubtful, state);
            }
            if !moved && *state != masked {
                moved = self.release_conflicts(target, whole, &mut holds).await;
            }
            if !moved {
                break;
            }
            planned = match self.plan_held(target, desire, written, prior, &mut holds).await {
                // Some providers refuse even to plan with both sides of a conflict.
                Err(_) if self.release_conflicts(target, whole, &mut holds).await => {
                    self.plan_held(target, desire, written, prior, &mut holds).await?
                }
                held => held?,
            };
        }
        Ok((holds, planned))
    }

    /// What the provider config gives the object now, or gave it at the last apply.
    fn inherited(&self, target: &Target) -> Inherited {
        let Connection { provider, settings, .. } = &target.connection;
        let adopted = self.record.present().is_some_and(|stored| stored.adopted);
        let remembered = self.record.last_applied.inherited.clone();
        remembered.with_settings(target.block(), &provider.settings.block, &settings.view, adopted)
    }

    /// For a provider that refused to plan: holds the unset fields that it cannot do without, if that helps.
    async fn hold_needed(
        &mut self,
        target: &Target,
        desire: &Desire,
        ownership: Ownership<'_>,
        prior: &Instance,
        refusal: Stop,
    ) -> Step<(Holds, Planned)> {
        let mut holds = Holds::of_all_unset(&ownership);
        if holds.held().is_empty() {
            return Err(refusal);
        }
        self.release_conflicts(target, ownership, &mut holds).await;
        let mut planned =
            self.plan_held(target, desire, ownership.written, prior, &mut holds).await.map_err(|_| refusal)?;
        for path in holds.held().into_iter().cloned().collect::<Vec<_>>() {
            let mut fewer = holds.without(&path);
            if let Ok(plan) = self.plan_held(target, desire, ownership.written, prior, &mut fewer).await {
                (holds, planned) = (fewer, plan);
            }
        }
        Ok((holds, planned))
    }

    /// Gives up the cloud's values that conflict with a newly set field. Conflicts among those values are no concern.
    async fn release_conflicts(&self, target: &Target, ownership: Ownership<'_>, holds: &mut Holds) -> bool {
        if holds.held().is_empty() {
            return false;
        }
        let config = target.block().fill_absent(holds.pin(ownership.written.clone()));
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
        losers.iter().filter(|path| holds.release(path)).count() > 0
    }

    /// Lets go of the held values that the provider overrides. That breaks no rule, since the user did not write them.
    async fn plan_held(
        &mut self,
        target: &Target,
        desire: &Desire,
        written: &Value,
        prior: &Instance,
        holds: &mut Holds,
    ) -> Step<Planned> {
        let block = target.block();
        loop {
            let prior = Instance {
                state: holds.mask(prior.state.clone()),
                private: prior.private.clone(),
                identity: prior.identity.clone(),
            };
            let config = block.fill_absent(desire.ignored.in_config(block, &prior.state, holds.pin(written.clone())));
            let (mut planned, violations) = self.plan_unchecked(target, &prior, &config).await?;
            let overridden = |Violation(path, _): &&Violation| holds.pinned(path).is_some() && holds.release(path);
            if !planned.legacy && violations.iter().filter(overridden).count() > 0 {
                continue;
            }
            self.check_plan(block, &planned, &config, violations)?;
            if planned.legacy {
                planned.instance.state = desire.ignored.in_plan(&prior.state, planned.instance.state);
            }
            return Ok(planned);
        }
    }
}
