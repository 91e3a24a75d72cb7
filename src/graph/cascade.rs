//! What a replacement takes with it.
//!
//! Only a reader's own plan tells whether it can follow its source in place. So a driver plans the readers against a
//! forecast of the new object, then their readers against the forecasts that this gives, and so on.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{Dependencies, Order, family};
use crate::{
    manifest::{Class, Manifest, Mode, ObjectRef},
    value::Value,
};

/// An object as its readers would see it after a change that has not been made.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Forecast {
    pub effect: Effect,
    pub view: Arc<Value>,
    /// The name and the values of the Secret that it writes.
    pub secret: Option<(String, Arc<Value>)>,
    /// The ID and the other names of the remote object, if that is destroyed before there is a new one.
    pub destroyed: Vec<String>,
}

impl Forecast {
    /// Asks a reader whether it lies in an old object with these names, which it then answers with `Replaced`.
    pub fn of_old_object(names: &[String]) -> Self {
        Self { effect: Effect::Unchanged, destroyed: names.to_vec(), ..Self::default() }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    /// It could not be planned, or its provider config would point elsewhere.
    #[default]
    Unknown,
    Unchanged,
    Updated,
    Replaced {
        /// The old object goes before there is a new one.
        destroys: bool,
        /// Its own lifecycle would let that go ahead with no approval.
        is_automatic: bool,
    },
}

/// A reader that a replacement affects.
#[derive(Clone, Debug, PartialEq)]
pub struct AffectedReader {
    pub object: ObjectRef,
    pub impact: Impact,
    pub is_protected: bool,
    pub is_automatic: bool,
    /// It has a record, and is one of [`Dependencies::guests`].
    pub is_guest: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Impact {
    Replaced,
    /// It may be lost with the old object. It is listed and its protection counts, but it is never deleted first.
    AtRisk,
    /// It is being deleted anyway, so it is not listed.
    Leaving,
}

/// What a driver knows of a reader without planning it.
#[derive(Clone)]
pub struct Reader {
    pub manifest: Arc<Manifest>,
    pub has_record: bool,
    pub is_leaving: bool,
}

/// One walk from a replaced object through all that reads it.
pub struct Cascade {
    /// The last comes first. Each reader stands with its sources, which are all in earlier waves.
    waves: Vec<Vec<(ObjectRef, Vec<ObjectRef>)>>,
    changed: BTreeMap<ObjectRef, Forecast>,
    /// For each reader, the objects upstream that are destroyed. Its own readers may lie in one of those.
    destroyed: BTreeMap<ObjectRef, BTreeMap<ObjectRef, Forecast>>,
    /// The readers with no record, and whether each imports its object.
    newcomers: Vec<(AffectedReader, bool)>,
    affected_readers: Vec<AffectedReader>,
    guests: BTreeSet<ObjectRef>,
}

impl Cascade {
    pub fn new(dependencies: &Dependencies, source: &ObjectRef, forecast: Forecast) -> Self {
        let readers = Vec::from_iter(BTreeSet::from_iter(dependencies.downstream(source)));
        let numbers = |reader| dependencies.sources(reader).filter_map(|it| readers.binary_search(&it).ok()).collect();
        let order = Order::new(readers.iter().map(|reader| numbers(reader)).collect());
        let mut waiting = Vec::from_iter(order.inputs.iter().map(Vec::len));
        let mut wave = Vec::from_iter((0..readers.len()).filter(|&at| waiting[at] == 0));
        let mut waves = Vec::new();
        while !wave.is_empty() {
            let with_sources =
                |&at: &usize| (readers[at].clone(), dependencies.sources(readers[at]).cloned().collect());
            waves.push(wave.iter().map(with_sources).collect());
            let mut next = Vec::new();
            for &reader in wave.iter().flat_map(|&at| &order.readers[at]) {
                waiting[reader] -= 1;
                next.extend((waiting[reader] == 0).then_some(reader));
            }
            wave = next;
        }
        waves.reverse();
        let changed = BTreeMap::from([(source.clone(), forecast)]);
        let (guests, (destroyed, newcomers, affected_readers)) =
            (dependencies.guests(source).cloned().collect(), Default::default());
        Self { waves, changed, destroyed, newcomers, affected_readers, guests }
    }

    /// The readers to look at next, each with the forecasts of its sources that change. Give each to [`Self::note`].
    pub fn next_wave(&mut self) -> Option<Vec<(ObjectRef, BTreeMap<ObjectRef, Forecast>)>> {
        let changes = |source: ObjectRef| {
            let behind = self.destroyed.get(&source).cloned().unwrap_or_default();
            behind.into_iter().chain(self.changed.get(&source).cloned().map(|forecast| (source, forecast)))
        };
        let wave = self.waves.pop()?.into_iter();
        let wave = wave.map(|(reader, sources)| (reader, BTreeMap::from_iter(sources.into_iter().flat_map(changes))));
        let wave = Vec::from_iter(wave.filter(|(_, forecasts)| !forecasts.is_empty()));
        for (reader, mut forecasts) in wave.iter().cloned() {
            forecasts.retain(|_, forecast| !forecast.destroyed.is_empty());
            self.destroyed.insert(reader, forecasts);
        }
        Some(wave)
    }

    /// `forecast` is the result of planning the reader. It is not looked at unless [`Reader::is_plannable`].
    pub fn note(&mut self, object: ObjectRef, reader: &Reader, forecast: Option<Forecast>) {
        if reader.is_observer() {
            return;
        }
        if !reader.has_record {
            let (is_protected, imports) = (reader.manifest.is_protected(), reader.manifest.spec.import.is_some());
            self.newcomers.push((
                AffectedReader { object, impact: Impact::AtRisk, is_protected, is_automatic: false, is_guest: false },
                imports,
            ));
            return;
        }
        let forecast = forecast.unwrap_or_default();
        let (impact, is_automatic) = match forecast.effect {
            _ if reader.is_leaving => (Some(Impact::Leaving), true),
            // It has no remote object to lose. Its children and its readers answer for themselves.
            Effect::Unknown if object.class() == Class::Instance => (None, true),
            Effect::Unknown => (Some(Impact::AtRisk), false),
            Effect::Replaced { is_automatic, .. } if reader.manifest.spec.lifecycle.spares_remote() => {
                (Some(Impact::AtRisk), is_automatic)
            }
            Effect::Replaced { is_automatic, .. } => (Some(Impact::Replaced), is_automatic),
            Effect::Updated => (None, true),
            Effect::Unchanged => return,
        };
        // Deleting a resource is no replacement, so `replace: Never` does not stand in its way.
        let is_protected = match reader.is_leaving {
            true => reader.manifest.prevents_destroy(),
            false => reader.manifest.is_protected(),
        };
        self.affected_readers.extend(impact.map(|impact| AffectedReader {
            object: object.clone(),
            impact,
            is_protected,
            is_automatic,
            is_guest: self.guests.contains(&object),
        }));
        self.changed.insert(object, forecast);
    }

    /// Each comes after its sources.
    pub fn affected_readers(mut self) -> Vec<AffectedReader> {
        // A newcomer has an object at stake if it imports one, or is a leaving reader renamed.
        let leaving = self.affected_readers.iter().filter(|it| it.impact == Impact::Leaving);
        let leaving = BTreeSet::from_iter(leaving.map(|it| family(&it.object)));
        self.newcomers.retain(|(newcomer, imports)| *imports || leaving.contains(&family(&newcomer.object)));
        self.affected_readers.extend(self.newcomers.into_iter().map(|(newcomer, _)| newcomer));
        self.affected_readers
    }
}

impl Reader {
    pub fn is_observer(&self) -> bool {
        self.manifest.spec.lifecycle.mode == Mode::Observe
    }

    pub fn is_plannable(&self, forecasts: &BTreeMap<ObjectRef, Forecast>) -> bool {
        let is_foreseen = forecasts.values().all(|forecast| forecast.effect != Effect::Unknown);
        is_foreseen && self.has_record && !self.is_leaving && !self.is_observer()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::graph::dependencies::tests::{graph, key};

    #[test]
    fn the_walk_goes_on_through_what_changes_and_stops_at_what_does_not() {
        let graph = graph(&[
            ("tagged", "vpc"),
            ("subnet", "vpc tagged"),
            ("same", "vpc"),
            ("behind-same", "same"),
            ("broken", "subnet"),
            ("behind-broken", "broken"),
            ("unborn", "vpc"),
            ("-leaving", "vpc"),
        ]);
        let of = |effect| Forecast { effect, ..Forecast::default() };
        let replaced = of(Effect::Replaced { destroys: true, is_automatic: false });
        let (mut cascade, mut planned) = (Cascade::new(&graph, &key("vpc"), replaced.clone()), Vec::new());
        while let Some(wave) = cascade.next_wave() {
            for (object, forecasts) in wave {
                let name = object.name.as_str();
                let lifecycle = json!({"replace": if name == "behind-broken" { "Never" } else { "Auto" }});
                let manifest =
                    Arc::new(Manifest::named(object.clone(), json!({"spec": {"lifecycle": lifecycle}}).into()));
                let reader = Reader { manifest, has_record: name != "unborn", is_leaving: graph.is_deleting(&object) };
                let forecast = reader.is_plannable(&forecasts).then(|| match name {
                    "tagged" => of(Effect::Updated),
                    "subnet" => replaced.clone(),
                    "same" => of(Effect::Unchanged),
                    _ => of(Effect::Unknown),
                });
                planned.extend(forecast.is_some().then(|| format!("{name}:{}", forecasts.len())));
                cascade.note(object, &reader, forecast);
            }
        }
        assert_eq!(planned, ["same:1", "tagged:1", "subnet:2", "broken:1"]);
        let found = cascade
            .affected_readers()
            .into_iter()
            .map(|it| format!("{} {:?} {}", it.object.name, it.impact, it.is_protected));
        let expected = [
            "leaving Leaving false",
            "subnet Replaced false",
            "broken AtRisk false",
            "behind-broken AtRisk true",
            "unborn AtRisk false",
        ];
        assert_eq!(Vec::from_iter(found), expected);
    }
}
