//! The values that expressions read.

use std::collections::{BTreeMap, BTreeSet};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value as Json;

use super::{
    data::{self, Reading, Unread},
    evaluate_fields, shared,
};
use crate::{
    engine::{
        Related, Verb,
        pass::{Notes, Pass},
        record::Record,
        stop::{Step, Stop, check},
    },
    graph::Effect,
    manifest::{Class, Input, ObjectRef, Spec, fields::Scope, input_grant::is_granted},
    status::{Problem, ProblemReason, Reason},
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
    /// Those that the keys of `writeSecret` read. None while any input cannot be had.
    pub fn for_secret(&self, spec: &Spec) -> Entries {
        let names = spec.inputs_of_secret().into_iter().filter(|_| self.blocked.is_none() && self.problems.is_empty());
        names.filter_map(|name| Some((name.clone(), self.scope.get(&name)?.clone()))).collect()
    }

    fn add(&mut self, name: &str, value: Step<Value>) {
        let value = value.unwrap_or_else(|stop| {
            match &mut self.blocked {
                _ if stop.reason == Reason::InvalidSpec => self.problems.extend(stop.problems),
                Some(first) => {
                    first.message = format!("{} {}", first.message, stop.message);
                    first.awaited.extend(stop.awaited);
                }
                None => self.blocked = Some(stop),
            }
            Value::Unknown
        });
        self.scope.insert(name.to_owned(), value);
    }
}

/// The inputs of a resource or of a provider config.
pub async fn gather(pass: &Pass<'_>, reader: &ObjectRef, spec: &Spec, notes: &mut Notes) -> Inputs {
    let mut inputs = Inputs::default();
    // Those that could not be parsed are already reported, and expressions may still name them.
    let unparsed = spec.input_names.iter().filter(|name| !spec.inputs.contains_key(*name));
    inputs.scope.extend(unparsed.map(|name| (name.clone(), Value::Unknown)));
    let mut unread = Unread::default();
    for (name, input) in &spec.inputs {
        match (input, input.target(reader)) {
            (Input::Data(source) | Input::Ephemeral(source), _) => unread.add(name, source),
            (_, Ok(target)) => {
                let target = target.unwrap_or_default();
                if foreseen(pass, &target).is_some() || pass.request.related.get(&target).is_some_and(is_pending) {
                    inputs.pending.insert(name.clone());
                }
                if reader.needs_grant_for(&target) {
                    inputs.scope.foreign.insert(name.clone());
                    inputs.add(name, foreign_input(pass, reader, &target, notes));
                } else {
                    inputs.add(name, object_input(pass, &target, &target.to_string(), notes));
                }
            }
            (_, Err(why)) => inputs.add(name, Err(Stop::invalid_spec(ProblemReason::NotAllowed, field_of(name), why))),
        }
    }
    inputs.scope.values().for_each(|value| notes.secrets.learn_input(value));
    while let Some((name, source)) = unread.take_next() {
        let value = Box::pin(data::read(pass, Reading { reader, spec, name, source }, &inputs, notes)).await;
        inputs.pending.extend(value.as_ref().is_ok_and(|value| value.is_deferred).then(|| name.clone()));
        inputs.add(name, value.map(|value| value.view));
    }
    for name in unread.into_names() {
        let complaint = "data inputs read each other in a cycle";
        inputs.add(name, Err(Stop::invalid_spec(ProblemReason::Conflict, field_of(name), complaint)));
    }
    inputs
}

/// The value of one of the manifest's data inputs.
pub async fn data_input(pass: &Pass<'_>, name: &str, notes: &mut Notes) -> Step<Value> {
    let spec = &pass.manifest.spec;
    check(pass.manifest.problems.clone(), Reason::InvalidSpec, &mut Vec::new())?;
    if !matches!(spec.inputs.get(name), Some(Input::Data(_))) {
        return Err(Stop::invalid_spec(ProblemReason::NotFound, field_of(name), "the manifest has no such data input"));
    }
    let mut inputs = gather(pass, pass.id(), spec, notes).await;
    check(inputs.problems, Reason::InvalidSpec, &mut Vec::new())?;
    inputs.blocked.map_or_else(|| Ok(inputs.scope.remove(name).unwrap_or_default()), Err)
}

/// The manifest's `forProvider` with the results of its expressions.
pub async fn evaluated_fields(pass: &Pass<'_>, notes: &mut Notes) -> Step<Value> {
    evaluated(pass, pass.manifest.for_provider(), notes).await.map(|(fields, _)| fields)
}

/// The literal fields with the results of the manifest's expressions, and the inputs that those read.
pub async fn evaluated(pass: &Pass<'_>, literal: &Json, notes: &mut Notes) -> Step<(Value, Scope)> {
    let spec = &pass.manifest.spec;
    let inputs = gather(pass, pass.id(), spec, notes).await;
    let (fields, problems) = evaluate_fields(literal, &spec.expressions, &inputs.scope, "spec.expressions").await;
    check([inputs.problems, problems].concat(), Reason::InvalidSpec, &mut Vec::new())?;
    inputs.blocked.map_or(Ok((fields, inputs.scope)), Err)
}

/// What a forecast says that a resource, or the Secret that one writes, will hold.
fn foreseen<'a>(pass: &Pass<'a>, target: &ObjectRef) -> Option<&'a Value> {
    let forecasts = &pass.request.forecasts;
    let beside = forecasts.iter().filter(|(writer, _)| writer.namespace == target.namespace);
    let mut secrets = beside.filter_map(|(_, forecast)| forecast.secret.as_ref());
    match target.class() {
        _ if !pass.reads_forecasts => None,
        Class::Secret => secrets.find(|(name, _)| *name == target.name).map(|(_, values)| &**values),
        _ => forecasts.get(target).filter(|it| it.effect != Effect::Unchanged).map(|forecast| &*forecast.view),
    }
}

fn foreign_input(pass: &Pass, reader: &ObjectRef, source: &ObjectRef, notes: &mut Notes) -> Step<Value> {
    if pass.verb != Verb::Validate {
        shared::check_grant(pass, reader, source)?;
    }
    object_input(pass, source, &source.seen_from(reader), notes).map(|view| shared::part_of(source, view))
}

fn object_input(pass: &Pass, target: &ObjectRef, title: &str, notes: &mut Notes) -> Step<Value> {
    let waiting = |why: &str| Stop::waiting(format!("Waiting for {title}, which {why}.")).awaiting([target]);
    let related = pass.request.related.get(target);
    if pass.verb == Verb::Validate {
        return Ok(match target.class() {
            Class::Secret => Value::Unknown.secret(),
            _ => related.and_then(|related| related.planned.as_deref()).cloned().unwrap_or(Value::Unknown),
        });
    }
    if let Some(foreseen) = foreseen(pass, target) {
        return Ok(as_recorded(foreseen.clone()));
    }
    let related = related.ok_or_else(|| waiting("does not exist"))?;
    // Until its writer is made again, a Secret still has the values of the object that was deleted.
    let writer = related.object.metadata.writer.as_ref().filter(|_| target.class() == Class::Secret);
    if let (true, None, Some(writer)) = (pass.is_evicted, &related.planned, writer) {
        notes.looked_up.push(writer.clone());
        object_input(pass, writer, &writer.to_string(), notes)?;
    }
    let (reads_records, has_object) = (pass.reads_records, pass.has_object);
    let reader = Reader { reads_records, has_object, minds_errors: pass.engine.policy.blocks_on_input_errors };
    value_of(reader, target, related).map_err(|why| waiting(&why))
}

/// What a deletion would be given.
pub fn recorded(reader: &ObjectRef, target: &ObjectRef, related: &BTreeMap<ObjectRef, Related>) -> Option<Value> {
    let view = value_of(Reader { reads_records: true, ..Reader::default() }, target, related.get(target)?).ok()?;
    if !reader.needs_grant_for(target) {
        return Some(view);
    }
    is_granted(reader, target, |id| Some(&*related.get(id)?.object)).then(|| shared::part_of(target, view))
}

fn value_of(reader: Reader, target: &ObjectRef, related: &Related) -> Result<Value, String> {
    let json = related.object.json();
    match (&related.planned, target.class()) {
        (Some(planned), _) => Ok(as_recorded(Value::clone(planned))),
        (_, Class::Resource | Class::Instance) => resource_input(reader, related),
        (_, Class::Secret) => secret_entries(json).map(Value::Map).ok_or_else(|| "has data that is not base64".into()),
        _ => Ok(Value::Map(texts(&json["data"]).map(|(key, text)| (key, Value::String(text))).collect())),
    }
}

/// What decides whether a resource can be read. [`Pass`] describes the fields.
#[derive(Clone, Copy, Default)]
struct Reader {
    reads_records: bool,
    has_object: bool,
    minds_errors: bool,
}

/// What a new reader in a cluster would be given now.
pub fn readable_view(related: &Related) -> Option<Value> {
    resource_input(Reader::default(), related).ok()
}

/// Its view, or why it cannot be read yet.
fn resource_input(reader: Reader, related: &Related) -> Result<Value, String> {
    use Reason::*;
    let record =
        Record::decode(related.record.as_ref().ok_or("is not Ready")?).map_err(|_| "has an unreadable record")?;
    if let Some(heir) = record.went_to() {
        return Err(format!("has moved to {}", heir.seen_from(record.object())));
    }
    let (view, status) = (record.ready_view().ok_or("is not Ready")?, related.status());
    match status.reason() {
        _ if reader.reads_records => Ok(view),
        _ if status.record_serial > Some(record.serial()) => Err("has a record that is older than its status".into()),
        _ if !status.is_ready() => Err("is not Ready".into()),
        _ if status.observed_generation != related.object.metadata.generation => {
            Err("has an edit that is not yet applied".into())
        }
        // A new reader would be in the way of the deletion that comes next.
        _ if record.eviction().is_some() && !reader.has_object => Err("is being replaced".into()),
        // Its old object may be deletable only once its readers have moved to the new one.
        Some(Applying | ApplyFailed) if !record.deposed().is_empty() => Ok(view),
        _ if record.intent().is_some() => Err("is being changed".into()),
        Some(
            reason @ (Planning | Applying | NotYetVisible | ApplyFailed | PlanFailed | ImportFailed | Conflict
            | InvalidSpec | WaitingForDependency | DependencyCycle),
        ) => Err(format!("reports {reason:?}")),
        _ if reader.minds_errors && status.errors().next().is_some() => Err("has errors".into()),
        _ => Ok(view),
    }
}

/// A planned view in the form that its record will have, so that a plan and an apply evaluate alike.
pub fn as_recorded(view: Value) -> Value {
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
