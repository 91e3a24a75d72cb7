//! Forecasts: what a replacement would give its readers, and what that would do to each of them.

use std::sync::Arc;

use crate::{
    engine::{
        observe::Observed,
        pass::{Pass, Target},
        record::object::RemoteObject,
        resolve::{desired::DesiredConfig, write_secret},
        stop::{Step, Stop},
    },
    graph::{Effect, Forecast},
    plan::{action, gate},
    schema::Field,
    status::{Action, Cause, Change, FOR_PROVIDER, Reason},
    value::{Path, Value},
};

impl Pass<'_> {
    /// Ends the pass with the forecast.
    pub fn forecast(&mut self, effect: Effect, view: Value) -> Stop {
        let wanted = self.spec.write_secret.as_ref();
        let secret = wanted.and_then(|wanted| write_secret::contents(wanted, view.clone(), &self.findings.work).ok());
        let secret = secret.map(|secret| (secret.name, secret.values));
        let destroyed = self.record.present().filter(|_| matches!(effect, Effect::Replaced { destroys: true, .. }));
        let destroyed = destroyed.into_iter().flat_map(RemoteObject::names).map(str::to_owned).collect();
        self.findings.forecast = Some(Forecast { effect, view: Arc::new(view), secret, destroyed });
        Stop::new(Reason::ChangesPending, "")
    }

    /// Plans the object against the forecasts of its sources. If this fails, the effect on it is unknown.
    pub async fn foresee(&mut self) -> Step<Stop> {
        let target = self.own_target().await?;
        self.forecasts = Some(&self.request.forecasts);
        let Target { connection, schema, .. } = &target;
        let foreseen = self.connect(connection.provider.clone(), &connection.config).await?;
        let desired = self.desired(target.block()).await;
        if foreseen.stated_location(schema) != connection.stated_location(schema)
            || self.create_is_lost()
            || desired.blocked.is_some()
            || !desired.problems.is_empty()
        {
            return Ok(self.forecast(Effect::Unknown, Value::Null));
        }
        let Some(observed) = self.refresh(&target, &desired.view).await? else {
            return Ok(self.forecast(Effect::Unchanged, Value::Null));
        };
        let proposal = self.propose(&target, &desired, Some(&observed)).await?;
        let changes = self.shown_changes(target.block(), proposal.action, &proposal.changes, Some(&desired));
        let forcing = Vec::from_iter(changes.into_iter().filter(|change| change.forces_replacement));
        let is_forced = proposal.action == Action::Replace && self.is_forced_by_sources(&forcing);
        let is_inside = !is_forced && self.is_inside_a_source(&target, &observed).await?;
        let (causes, view) = match proposal.action {
            _ if is_forced => (forcing.iter().map(|change| change.cause).collect(), proposal.view),
            _ if is_inside => (vec![Cause::Input], self.anew(&target, &desired).await?),
            Action::Update => return Ok(self.forecast(Effect::Updated, proposal.view)),
            _ => return Ok(self.forecast(Effect::Unchanged, Value::Null)),
        };
        let adopted = self.record.current.as_ref().is_some_and(|stored| stored.adopted);
        let is_automatic = gate::is_automatic(&self.spec.lifecycle, adopted, causes.into_iter());
        let destroys = self.request.forecasts.values().any(is_destroyed);
        Ok(self.forecast(Effect::Replaced { destroys, is_automatic }, view))
    }

    async fn anew(&mut self, target: &Target, desired: &DesiredConfig) -> Step<Value> {
        Ok(self.propose(target, desired, None).await?.view)
    }

    /// False for a replacement that only its own literal fields call for, which no source's approval should cover.
    fn is_forced_by_sources(&self, forcing: &[Change]) -> bool {
        let computed = Vec::from_iter(self.spec.expressions.keys().filter_map(|key| key.parse::<Path>().ok()));
        let is_computed = |change: &Change| {
            let field =
                change.field.strip_prefix(FOR_PROVIDER).map(|rest| rest.trim_start_matches('.').parse::<Path>());
            field.and_then(Result::ok).is_some_and(|field| computed.iter().any(|it| it.before_index().overlaps(&field)))
        };
        let reads = self.reads();
        forcing.iter().any(|change| is_computed(change) || matches!(change.cause, Cause::Input | Cause::Provider))
            || self.request.forecasts.keys().any(|it| self.record.reads.contains(it) && !reads.contains(it))
    }

    /// Whether a field that cannot change names a destroyed source, as a schema's names its database. The object then
    /// goes with the source, although no plan says so if the new source has the same name.
    async fn is_inside_a_source(&mut self, target: &Target, observed: &Observed) -> Step<bool> {
        let (block, prior) = (target.block(), &observed.instance);
        let sources = self.request.forecasts.iter().filter(|(source, _)| source.group == self.object.group);
        let names = Vec::from_iter(sources.flat_map(|(_, forecast)| &forecast.destroyed).map(String::as_str));
        let names_a_source = |path: &Path| {
            let is_own_name = path.last().and_then(|step| step.text()).is_some_and(|key| ["name", "id"].contains(&key));
            !is_own_name && observed.view.at(path).and_then(Value::as_str).is_some_and(|text| names.contains(&text))
        };
        if target.claimer().name_fields().iter().any(names_a_source) {
            return Ok(true);
        }
        let refers = |field: &Field| !field.is_computed_only() && names_a_source(&Path::default().child(&field.key));
        if !block.fields().iter().any(refers) {
            return Ok(false);
        }
        let as_it_is = block.without_computed_only(prior.state.clone());
        let config = block.object(|it| if refers(it) { Value::Unknown } else { as_it_is.get(&it.name).clone() });
        let (planned, _) = self.plan_unchecked(target, prior, &block.fill_absent(config)).await?;
        let forcing = action::forcing(block, &prior.state, &planned.instance.state, &planned.requires_replace);
        Ok(forcing.iter().filter_map(|path| block.by_name(path.first()?.text()?)).any(refers))
    }
}

fn is_destroyed(forecast: &Forecast) -> bool {
    matches!(forecast.effect, Effect::Replaced { destroys: true, .. })
}
