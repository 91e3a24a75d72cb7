//! Forecasts: what a replacement would give its readers, and what that would do to each of them.

use std::sync::Arc;

use super::{approval::with_causes, plan_unchecked, propose};
use crate::{
    engine::{
        observe::{Observed, refresh},
        pass::{Notes, Pass},
        record::{Record, RemoteObject},
        resolve::{desired, provider, target::Target, write_secret},
        stop::Step,
    },
    graph::{Effect, Forecast},
    manifest::{Compiled, Manifest},
    plan::{action, gate},
    schema::Field,
    status::{Action, Cause, Change, FOR_PROVIDER},
    value::{Path, Value},
};

/// `view` is the object as it would be after that effect.
pub fn of(pass: &Pass, effect: Effect, view: Value, record: &Record, notes: &Notes) -> Forecast {
    let secret = write_secret::contents(&pass.manifest.spec, view.clone(), &notes.secret_inputs, &notes.work);
    let secret = secret.ok().flatten();
    let destroyed = if destroys(effect) { record.present() } else { None };
    Forecast {
        effect,
        view: Arc::new(view),
        secret: secret.map(|secret| (secret.name, secret.values)),
        destroyed: destroyed.into_iter().flat_map(RemoteObject::names).map(str::to_owned).collect(),
    }
}

fn destroys(effect: Effect) -> bool {
    matches!(effect, Effect::Replaced { destroys: true, .. })
}

/// Plans the object against the forecasts of its sources. If this fails, the effect on it is unknown.
pub async fn foresee(pass: &Pass<'_>, record: &mut Record, notes: &mut Notes) -> Step<(Effect, Value)> {
    let target = Target::of(pass, record, notes).await?;
    let (pass, Target { connection, schema, .. }) = (&Pass { reads_forecasts: true, ..pass.clone() }, &target);
    let foreseen = provider::connect(pass, connection.provider.clone(), &connection.config, notes).await?;
    let desired = desired::evaluate(pass, target.block(), record, notes).await;
    if foreseen.stated_location(schema) != connection.stated_location(schema)
        || record.create_is_lost()
        || desired.blocked.is_some()
        || !desired.problems.is_empty()
    {
        return Ok((Effect::Unknown, Value::Null));
    }
    let Some(observed) = refresh(pass, &target, &desired.view, record, notes).await? else {
        return Ok((Effect::Unchanged, Value::Null));
    };
    let proposal = propose(pass, &target, &desired, Some(&observed), record, notes).await?;
    let mut forcing = with_causes(record, target.block(), proposal.action, &proposal.changes, Some(&desired));
    forcing.retain(|change| change.forces_replacement);
    let (causes, view) = if proposal.action == Action::Replace && is_forced_by_sources(pass, &forcing, record) {
        (forcing.iter().map(|change| change.cause).collect(), proposal.view)
    } else if is_inside_a_source(pass, &target, &observed, notes).await? {
        (vec![Cause::Input], propose(pass, &target, &desired, None, record, notes).await?.view)
    } else if may_follow_a_pin(pass, &target, &observed, notes).await? {
        return Ok((Effect::Unknown, Value::Null));
    } else if proposal.action == Action::Update {
        return Ok((Effect::Updated, proposal.view));
    } else if write_secret::follows_forecasts(&pass.manifest.spec, &pass.request.forecasts) {
        return Ok((Effect::Updated, observed.view));
    } else {
        return Ok((Effect::Unchanged, Value::Null));
    };
    let adopted = record.current().is_some_and(|object| object.adopted);
    let is_automatic = gate::is_automatic(&pass.lifecycle, adopted, causes.into_iter());
    let destroys = pass.request.forecasts.values().any(|forecast| destroys(forecast.effect));
    Ok((Effect::Replaced { destroys, is_automatic }, view))
}

/// False for a replacement that only its own literal fields call for, which no source's approval should cover.
fn is_forced_by_sources(pass: &Pass, forcing: &[Change], record: &Record) -> bool {
    let computed = pass.manifest.spec.computed_fields();
    let is_computed = |change: &Change| {
        let field = change.field.strip_prefix(FOR_PROVIDER).map(|rest| rest.trim_start_matches('.').parse::<Path>());
        field.and_then(Result::ok).is_some_and(|field| computed.iter().any(|it| it.before_index().overlaps(&field)))
    };
    let reads = pass.sources();
    forcing.iter().any(|change| is_computed(change) || matches!(change.cause, Cause::Input | Cause::Provider))
        || pass.request.forecasts.keys().any(|it| record.reads().contains(it) && !reads.contains(it))
}

/// Whether a field that cannot change names a destroyed source, as a schema's names its database. The object then
/// goes with the source, although no plan says so if the new source has the same name.
async fn is_inside_a_source(pass: &Pass<'_>, target: &Target, observed: &Observed, notes: &mut Notes) -> Step<bool> {
    let sources = pass.request.forecasts.iter().filter(|(source, _)| source.group == pass.id().group);
    let names = Vec::from_iter(sources.flat_map(|(_, forecast)| &forecast.destroyed).map(String::as_str));
    let names_a_source = |path: &Path| {
        let is_own_name = path.last().and_then(|step| step.text()).is_some_and(|key| ["name", "id"].contains(&key));
        !is_own_name && observed.view.at(path).and_then(Value::as_str).is_some_and(|text| names.contains(&text))
    };
    if target.claimer().name_fields().iter().any(names_a_source) {
        return Ok(true);
    }
    let refers = |field: &Field| !field.is_computed_only() && names_a_source(&Path::default().child(&field.key));
    is_any_immutable(pass, target, observed, &refers, notes).await
}

/// A child gets the new value of a pinned input only from its instance, so nothing says what that will be. It is at
/// risk if such a value stands in a field that cannot change.
async fn may_follow_a_pin(pass: &Pass<'_>, target: &Target, observed: &Observed, notes: &mut Notes) -> Step<bool> {
    let Manifest { id, spec, .. } = pass.manifest;
    let changes = |name: &String| {
        let source = spec.inputs.get(name).and_then(|input| input.target(id).ok().flatten());
        source.and_then(|it| pass.request.forecasts.get(&it)).is_some_and(|it| it.effect != Effect::Unchanged)
    };
    let is_pinned = |it: &Compiled| it.get().is_ok_and(|it| it.root().pinned_variables().iter().any(changes));
    let pinned = spec.expressions.iter().filter(|(_, it)| pass.manifest.is_child() && is_pinned(it));
    let paths = Vec::from_iter(pinned.filter_map(|(path, _)| path.parse::<Path>().ok()));
    let holds_one = |field: &Field| paths.iter().any(|path| path.first().and_then(|it| it.text()) == Some(&field.key));
    is_any_immutable(pass, target, observed, &holds_one, notes).await
}

/// Asks the provider with a plan in which the fields that `refers` picks are unknown.
async fn is_any_immutable(
    pass: &Pass<'_>,
    target: &Target,
    observed: &Observed,
    refers: &(dyn Fn(&Field) -> bool + Sync),
    notes: &mut Notes,
) -> Step<bool> {
    let (block, prior) = (target.block(), &observed.instance);
    if !block.fields().iter().any(refers) {
        return Ok(false);
    }
    let as_it_is = block.without_computed_only(prior.state.clone());
    let config = block.object(|it| if refers(it) { Value::Unknown } else { as_it_is.get(&it.name).clone() });
    let (planned, _) = plan_unchecked(pass, target, prior, &block.fill_absent(config), notes).await?;
    let forcing = action::forcing(block, &prior.state, &planned.instance.state, &planned.requires_replace);
    Ok(forcing.iter().filter_map(|path| block.by_name(path.first()?.text()?)).any(refers))
}
