//! Forecasts: what a replacement would give its readers, and what that would do to each of them.

use std::sync::Arc;

use super::{
    desire::Desire,
    observe::Observed,
    pass::{Pass, Target},
    record::Record,
    stop::{Step, Stop},
    write_secret,
};
use crate::{
    graph::{Effect, Forecast},
    plan::gate,
    status::{Action, Cause, Change, FOR_PROVIDER, Reason},
    value::{Path, Value},
};

/// The attributes by which one object refers to another.
const REFERENCES: [&str; 4] = ["id", "name", "arn", "selfLink"];

impl Pass<'_> {
    /// Ends the pass with the forecast.
    pub fn forecast(&mut self, effect: Effect, view: Value) -> Stop {
        let wanted = self.spec.write_secret.as_ref();
        let secret = wanted.and_then(|wanted| write_secret::contents(wanted, view.clone(), &self.findings.work).ok());
        let secret = secret.map(|secret| (secret.name, secret.values));
        self.findings.forecast = Some(Forecast { effect, view: Arc::new(view), secret });
        Stop::new(Reason::ChangesPending, "")
    }

    /// Plans the object against the forecasts of its sources. If this fails, the effect on it is unknown.
    pub async fn foresee(&mut self) -> Step<Stop> {
        let target = self.own_target().await?;
        self.forecasts = Some(&self.request.forecasts);
        let Target { connection, schema, .. } = &target;
        let foreseen = self.connect(connection.provider.clone(), &connection.config).await?;
        let desire = self.desire(target.block()).await;
        if foreseen.stated_location(schema) != connection.stated_location(schema)
            || self.create_is_lost()
            || desire.blocked.is_some()
            || !desire.problems.is_empty()
        {
            return Ok(self.forecast(Effect::Unknown, Value::Null));
        }
        let Some(observed) = self.refresh(&target, &desire.view).await? else {
            return Ok(self.forecast(Effect::Unchanged, Value::Null));
        };
        let proposal = self.propose(&target, &desire, Some(&observed)).await?;
        let changes = self.shown_changes(target.block(), proposal.action, &proposal.changes, Some(&desire));
        let forcing = Vec::from_iter(changes.into_iter().filter(|change| change.forces_replacement));
        let (causes, view) = match proposal.action {
            Action::Replace if self.is_forced_by_sources(&forcing) => {
                (forcing.iter().map(|change| change.cause).collect(), proposal.view)
            }
            _ if self.is_inside_a_source(&target, &observed) => {
                (vec![Cause::Input], self.anew(&target, &desire).await?)
            }
            Action::Update => return Ok(self.forecast(Effect::Updated, proposal.view)),
            _ => return Ok(self.forecast(Effect::Unchanged, Value::Null)),
        };
        let adopted = self.record.current.as_ref().is_some_and(|stored| stored.adopted);
        let is_automatic = gate::is_automatic(&self.spec.lifecycle, adopted, causes.into_iter());
        let destroys = self.request.forecasts.values().any(is_destroyed);
        Ok(self.forecast(Effect::Replaced { destroys, is_automatic }, view))
    }

    async fn anew(&mut self, target: &Target, desire: &Desire) -> Step<Value> {
        Ok(self.propose(target, desire, None).await?.view)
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
            || self.request.forecasts.keys().any(|source| !reads.contains(source))
    }

    /// Whether a destroyed source is part of this object's name, as a database is of a schema's. The object then goes
    /// with it, although no plan says so if the new source has the same name.
    fn is_inside_a_source(&self, target: &Target, observed: &Observed) -> bool {
        let is_own_name = |path: &Path| path.last().and_then(|step| step.text()) == Some("name");
        let fields = target.claimer().name_fields();
        let parents =
            fields.iter().filter(|path| !is_own_name(path)).filter_map(|path| observed.view.at(path)?.as_str());
        let parents = Vec::from_iter(parents.filter(|text| !text.is_empty()));
        let sources = self
            .request
            .forecasts
            .iter()
            .filter(|(it, forecast)| it.group == self.object.group && is_destroyed(forecast));
        let records = sources.filter_map(|(it, _)| Record::decode(self.request.related.get(it)?.record.as_ref()?).ok());
        records.filter_map(|record| record.current).any(|source| {
            REFERENCES.iter().filter_map(|key| source.view[key].as_str()).any(|name| parents.contains(&name))
        })
    }
}

fn is_destroyed(forecast: &Forecast) -> bool {
    matches!(forecast.effect, Effect::Replaced { destroys: true, .. })
}
