//! The values that expressions read.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::Deserialize;
use serde_json::Value as Json;

use super::{
    data::{Reading, Unread},
    evaluate::evaluate_fields,
};
use crate::{
    engine::{
        Related, Setting, Verb,
        pass::Pass,
        record::Record,
        stop::{Step, Stop, check},
    },
    graph::Effect,
    manifest::{self, Class, Input, ObjectRef, Spec, fields::Scope},
    status::{Problem, ProblemReason, Reason, Status},
    value::{Entries, Path, Value},
};

/// An input that cannot be had is unknown in `scope`, so that the rest of a spec can still be checked.
#[derive(Default)]
pub struct Inputs {
    pub scope: Scope,
    pub problems: Vec<Problem>,
    /// Why no provider call may be made with these values.
    pub blocked: Option<Stop>,
    /// In a local plan, the inputs that the apply will change first.
    pub pending: BTreeSet<String>,
}

pub fn field_of(input: &str) -> String {
    Path::default().child(input).under("spec.inputs")
}

impl Inputs {
    fn add(&mut self, name: &str, value: Step<Value>) {
        let value = value.unwrap_or_else(|stop| {
            match &mut self.blocked {
                _ if stop.reason == Reason::InvalidSpec => self.problems.extend(stop.problems),
                Some(first) => first.message = format!("{} {}", first.message, stop.message),
                None => self.blocked = Some(stop),
            }
            Value::Unknown
        });
        self.scope.insert(name.to_owned(), value);
    }
}

pub fn invalid(reason: ProblemReason, field: String, complaint: impl std::fmt::Display) -> Stop {
    Stop::problem(Reason::InvalidSpec, Problem::at(reason, field, complaint))
}

impl Pass<'_> {
    pub async fn inputs(&mut self, reader: &ObjectRef, spec: &Spec) -> Inputs {
        let mut inputs = Inputs::default();
        // Those that could not be parsed are already reported, and expressions may still name them.
        inputs.scope.extend(
            spec.input_names
                .iter()
                .filter(|name| !spec.inputs.contains_key(*name))
                .map(|name| (name.clone(), Value::Unknown)),
        );
        let mut data = Unread::default();
        for (name, input) in &spec.inputs {
            match (input, input.target(reader)) {
                (Input::Data(source), _) => data.add(name, source),
                (_, Ok(target)) => {
                    let target = target.unwrap_or_default();
                    if self.foreseen(&target).is_some() || self.request.related.get(&target).is_some_and(is_pending) {
                        inputs.pending.insert(name.clone());
                    }
                    inputs.add(name, self.object_input(&target));
                }
                (_, Err(complaint)) => {
                    inputs.add(name, Err(invalid(ProblemReason::NotAllowed, field_of(name), complaint)))
                }
            }
        }
        inputs.scope.values().for_each(|value| self.secrets.learn_input(value));
        while let Some((name, source)) = data.take_next() {
            let value = Box::pin(self.read_source(Reading { reader, spec, name, source }, &inputs)).await;
            inputs.pending.extend(value.as_ref().is_ok_and(|value| !value.is_known()).then(|| name.clone()));
            inputs.add(name, value);
        }
        for name in data.into_names() {
            inputs.add(
                name,
                Err(invalid(ProblemReason::Conflict, field_of(name), "data inputs read each other in a cycle")),
            );
        }
        inputs
    }

    /// Serves [`crate::engine::Engine::read_data`].
    pub async fn data_input(&mut self, name: &str) -> Step<Value> {
        check(self.spec_problems.clone(), Reason::InvalidSpec, &mut Vec::new())?;
        if !matches!(self.spec.inputs.get(name), Some(Input::Data(_))) {
            return Err(invalid(ProblemReason::NotFound, field_of(name), "the manifest has no such data input"));
        }
        let mut inputs = self.inputs(&self.object.clone(), &self.spec.clone()).await;
        check(inputs.problems, Reason::InvalidSpec, &mut Vec::new())?;
        inputs.blocked.map_or_else(|| Ok(inputs.scope.remove(name).unwrap_or_default()), Err)
    }

    /// Serves [`crate::engine::Engine::evaluate`].
    pub async fn evaluated_fields(&mut self) -> Step<Value> {
        let inputs = self.inputs(&self.object.clone(), &self.spec.clone()).await;
        let literal = &self.request.manifest["spec"]["forProvider"];
        let (fields, problems) =
            evaluate_fields(literal, &self.spec.expressions, &inputs.scope, "spec.expressions").await;
        check([inputs.problems, problems].concat(), Reason::InvalidSpec, &mut Vec::new())?;
        inputs.blocked.map_or(Ok(fields), Err)
    }

    /// What a forecast says that a resource, or the Secret that one writes, will hold.
    fn foreseen(&self, target: &ObjectRef) -> Option<&Value> {
        let forecasts = self.forecasts?;
        let beside = forecasts.iter().filter(|(writer, _)| writer.namespace == target.namespace);
        let mut secrets = beside.filter_map(|(_, forecast)| forecast.secret.as_ref());
        match target.class() {
            Class::Secret => secrets.find(|(name, _)| *name == target.name).map(|(_, values)| &**values),
            _ => forecasts.get(target).filter(|it| it.effect != Effect::Unchanged).map(|forecast| &*forecast.view),
        }
    }

    fn object_input(&mut self, target: &ObjectRef) -> Step<Value> {
        let waiting = |why: &str| Stop::waiting(format!("Waiting for {target}, which {why}."));
        let related = self.request.related.get(target);
        if self.verb == Verb::Validate {
            return Ok(match target.class() {
                Class::Secret => Value::Unknown.secret(),
                _ => related.and_then(|related| related.planned.as_deref()).cloned().unwrap_or(Value::Unknown),
            });
        }
        if let Some(foreseen) = self.foreseen(target) {
            return Ok(as_recorded(foreseen.clone()));
        }
        let related = related.ok_or_else(|| waiting("does not exist"))?;
        // Until its writer is made again, a Secret still has the values of the object that was deleted.
        if self.record.evicted.is_some()
            && related.planned.is_none()
            && let Some((writer, _)) = manifest::writer_of(&target.namespace, &related.object)
        {
            self.findings.needs.push(writer.clone());
            self.object_input(&writer)?;
        }
        match (&related.planned, target.class()) {
            (Some(planned), _) => Ok(as_recorded(Value::clone(planned))),
            (_, Class::Resource) => self.resource_input(related).map_err(|why| waiting(&why)),
            (_, Class::Secret) => {
                Ok(Value::Map(secret_entries(&related.object).ok_or_else(|| waiting("has data that is not base64"))?))
            }
            _ => Ok(Value::Map(texts(&related.object["data"]).map(|(key, text)| (key, Value::String(text))).collect())),
        }
    }

    /// Its view, or why it cannot be read yet.
    fn resource_input(&self, related: &Related) -> Result<Value, String> {
        use Reason::*;
        let record =
            related.record.as_deref().map(Record::decode).transpose().map_err(|_| "has an unreadable record")?;
        let view = record.as_ref().and_then(Record::ready_view).ok_or("is not Ready")?;
        if self.reads_records {
            return Ok(view);
        }
        let (status, record) = (status_of(related), record.unwrap_or_default());
        let (changing, has_deposed) = (record.intent.is_some(), !record.deposed.is_empty());
        match status.reason() {
            _ if status.record_serial > Some(record.serial) => Err("has a record that is older than its status".into()),
            _ if !status.is_ready() => Err("is not Ready".into()),
            _ if status.observed_generation != manifest::generation(&related.object) => {
                Err("has an edit that is not yet applied".into())
            }
            // A new reader would be in the way of the deletion that comes next.
            _ if record.eviction.is_some() && self.record.present().is_none() => Err("is being replaced".into()),
            // Its old object may be deletable only once its readers have moved to the new one.
            Some(Applying | ApplyFailed) if has_deposed => Ok(view),
            _ if changing => Err("is being changed".into()),
            Some(
                reason @ (Planning | Applying | NotYetVisible | ApplyFailed | PlanFailed | ImportFailed | Conflict
                | InvalidSpec | WaitingForDependency | DependencyCycle),
            ) => Err(format!("reports {reason:?}")),
            _ if self.engine.setting != Setting::Cluster && status.errors().next().is_some() => {
                Err("has errors".into())
            }
            _ => Ok(view),
        }
    }
}

pub fn status_of(related: &Related) -> Arc<Status> {
    related.status.clone().unwrap_or_else(|| Status::deserialize(&related.object["status"]).unwrap_or_default().into())
}

/// A planned view in the form that its record will have, so that a plan and an apply evaluate alike.
fn as_recorded(view: Value) -> Value {
    match view.map_children(as_recorded) {
        Value::Map(entries) => Value::Object(entries),
        Value::Set(items) if items.iter().all(Value::is_known) => Value::List(items),
        // Its size and order are still open.
        set @ Value::Set(_) if set.has_secret() => Value::Unknown.secret(),
        Value::Set(_) => Value::Unknown,
        other => other,
    }
}

/// Whether a local plan is going to change it.
fn is_pending(related: &Related) -> bool {
    let recorded = || Record::decode(related.record.as_deref()?).ok()?.ready_view();
    related.planned.as_ref().is_some_and(|planned| {
        !planned.is_known() || recorded().is_some_and(|recorded| recorded.reveal() != planned.reveal())
    })
}

fn texts(map: &Json) -> impl Iterator<Item = (String, String)> {
    map.as_object().into_iter().flatten().filter_map(|(key, value)| Some((key.clone(), Value::from(value).to_text()?)))
}

/// A value that is not text is left out, since no provider field could take it.
fn secret_entries(secret: &Json) -> Option<Entries> {
    let mut entries = BTreeMap::new();
    for (key, encoded) in texts(&secret["data"]) {
        let bytes = STANDARD.decode(encoded.replace(['\r', '\n'], "")).ok()?;
        entries.extend(String::from_utf8(bytes).ok().map(|text| (key, text)));
    }
    entries.extend(texts(&secret["stringData"]));
    Some(entries.into_iter().map(|(key, text)| (key, Value::String(text).secret())).collect())
}
