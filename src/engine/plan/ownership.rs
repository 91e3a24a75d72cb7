//! Planning an update so that the fields that the spec never set keep the cloud's values.
//!
//! Such a field is *pinned*: the provider is told that the user wants the value that it has.

use super::{check_plan, plan_unchecked};
use crate::{
    engine::{
        pass::{Notes, Pass},
        record::Record,
        resolve::{desired::DesiredConfig, target::Target},
        stop::{Step, Stop},
    },
    manifest::UnsetFields,
    plan::{
        action,
        checks::Violation,
        ownership::{Inherited, Ownership, Pins},
    },
    plugin::{Planned, ResourceState},
    status::{Reason, diagnostics},
    value::{Path, Value},
};

/// Pinning a block can uncover defaults inside it, and a failed pin is tried another way. Few plans need more than two.
const MAX_ROUNDS: usize = 8;

/// What all the plan calls for one update share.
pub struct Update<'a> {
    pub pass: &'a Pass<'a>,
    pub target: &'a Target,
    pub desired: &'a DesiredConfig,
    pub prior: &'a ResourceState,
}

impl Update<'_> {
    /// Plans, pins what the plan would reset, and plans again until nothing moves.
    pub async fn plan(&self, written: &Value, record: &Record, notes: &mut Notes) -> Step<(Pins, Planned)> {
        let (block, prior, mut pins) = (self.target.block(), &self.prior.state, Pins::default());
        let unpinned = self.plan_pinned(written, &mut pins, notes).await;
        if self.pass.lifecycle.unset_fields == UnsetFields::Enforce {
            return Ok((pins, unpinned?));
        }
        // An observer owns nothing, so a field that it no longer names is no difference.
        let (last, inherited) = match self.pass.is_observer() {
            true => Default::default(),
            false => (record.owned_config(), self.inherited(record)),
        };
        let whole = Ownership { block, written, last: &last, prior, inherited: &inherited };
        let mut planned;
        (pins, planned) = match unpinned {
            Err(stop) if stop.reason == Reason::PlanFailed => self.pin_needed(whole, stop, notes).await?,
            unpinned => (pins, unpinned?),
        };
        for _ in 0..MAX_ROUNDS {
            let (pinned, masked, state) =
                (pins.pin(written.clone()), pins.mask(prior.clone()), &planned.instance.state);
            let ownership = Ownership { written: &pinned, prior: &masked, ..whole };
            let forcing = action::forcing(block, &masked, state, &planned.requires_replace);
            let (certain, mut doubtful): (Vec<_>, Vec<_>) = ownership
                .resets(state)
                .into_iter()
                .partition(|reset| !reset.computed || forcing.iter().any(|path| path.overlaps(&reset.path)));
            let mut moved = pins.advance(certain, state);
            doubtful.retain(|reset| !pins.has_seen(reset) && reset.is_known());
            if !moved && !doubtful.is_empty() {
                // A computed field may follow an edit. It is pinned only if it would change without one.
                let at_rest = self.plan_pinned(&ownership.at_rest(), &mut pins.clone(), notes).await.ok();
                doubtful.retain(|reset| {
                    at_rest.as_ref().is_some_and(|plan| plan.instance.state.at(&reset.path) != masked.at(&reset.path))
                });
                moved = pins.advance(doubtful, state);
            }
            if !moved && *state != masked {
                moved = self.release_conflicts(whole, &mut pins).await;
            }
            if !moved {
                break;
            }
            planned = match self.plan_pinned(written, &mut pins, notes).await {
                // Some providers refuse even to plan with both sides of a conflict.
                Err(_) if self.release_conflicts(whole, &mut pins).await => {
                    self.plan_pinned(written, &mut pins, notes).await?
                }
                pinned => pinned?,
            };
        }
        Ok((pins, planned))
    }

    /// What the provider config gives the object now, or gave it at the last apply.
    fn inherited(&self, record: &Record) -> Inherited {
        let (target, adopted) = (self.target, record.present().is_some_and(|object| object.adopted));
        let schema = &target.connection.provider.settings.block;
        record.last_applied().inherited.clone().with_settings(target.block(), schema, target.settings(), adopted)
    }

    /// For a provider that refused to plan: pins the unset fields that it cannot do without, if that helps.
    async fn pin_needed(&self, ownership: Ownership<'_>, refusal: Stop, notes: &mut Notes) -> Step<(Pins, Planned)> {
        let mut pins = Pins::of_all_unset(&ownership);
        if pins.held().is_empty() {
            return Err(refusal);
        }
        self.release_conflicts(ownership, &mut pins).await;
        let mut planned = self.plan_pinned(ownership.written, &mut pins, notes).await.map_err(|_| refusal)?;
        for path in pins.held().into_iter().cloned().collect::<Vec<_>>() {
            let mut fewer = pins.without(&path);
            if let Ok(plan) = self.plan_pinned(ownership.written, &mut fewer, notes).await {
                (pins, planned) = (fewer, plan);
            }
        }
        Ok((pins, planned))
    }

    /// Gives up the cloud's values that conflict with a newly set field. Conflicts among those values are no concern.
    async fn release_conflicts(&self, ownership: Ownership<'_>, pins: &mut Pins) -> bool {
        if pins.held().is_empty() {
            return false;
        }
        let target = self.target;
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
        let mut has_released = false;
        for path in &losers {
            has_released |= pins.release(path);
        }
        has_released
    }

    /// Lets go of the pinned values that the provider overrides. That breaks no rule, since the user did not write them.
    async fn plan_pinned(&self, written: &Value, pins: &mut Pins, notes: &mut Notes) -> Step<Planned> {
        let (block, ignored) = (self.target.block(), &self.desired.ignored);
        loop {
            let prior = ResourceState { state: pins.mask(self.prior.state.clone()), ..self.prior.clone() };
            let config = block.fill_absent(ignored.in_config(block, &prior.state, pins.pin(written.clone())));
            let (mut planned, violations) = plan_unchecked(self.pass, self.target, &prior, &config, notes).await?;
            let mut has_released = false;
            for Violation(path, ..) in if planned.legacy { &[] } else { &violations[..] } {
                has_released |= pins.pinned(path).is_some() && pins.release(path);
            }
            if has_released {
                continue;
            }
            check_plan(block, &planned, &config, violations, notes)?;
            if planned.legacy {
                planned.instance.state = ignored.in_plan(&prior.state, planned.instance.state);
            }
            return Ok(planned);
        }
    }
}
