//! What an instance gives its readers, and whether its conditions hold.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use crate::{
    engine::{Request, WrittenSecret, follows_forecasts, secret_contents},
    graph::{Effect, Forecast},
    manifest::{Manifest, ObjectRef},
    runner::{Run, View},
    status::{Problem, ProblemReason},
    terraform::{Condition, Lowered, Output, Timing},
    value::{Entries, Value},
};

/// As a record would give it back, so that equal outputs compare equal.
fn as_stored(output: &Output, fields: &Value) -> Value {
    let value = fields.get("value").clone();
    let value = if output.is_sensitive || fields.has_secret() && !value.has_secret() { value.secret() } else { value };
    if value.is_known() { Value::from(&value.reveal()).with_secrets(&value.secret_paths()) } else { value }
}

/// The resources that the outputs are made from.
pub fn sources(lowered: &Lowered) -> BTreeSet<ObjectRef> {
    let needs = lowered.outputs.iter().flat_map(|output| output.formula.object.parse().direct_needs());
    needs.filter(ObjectRef::has_record).collect()
}

/// The names of the stored outputs that are known to change, or to go.
pub fn changed(stored: Option<&Value>, next: &Value) -> Vec<String> {
    let differs = |name: &String, before: &Value| {
        next.entries()
            .and_then(|next| next.get(name))
            .is_none_or(|after| after.is_known() && after.reveal() != before.reveal())
    };
    stored
        .and_then(Value::entries)
        .into_iter()
        .flatten()
        .filter(|(name, it)| differs(name, it))
        .map(|(name, _)| name.clone())
        .collect()
}

/// `inputs` are those that its keys read.
pub fn secret(instance: &Manifest, outputs: &Value, inputs: &Entries) -> Result<Option<WrittenSecret>, Vec<Problem>> {
    secret_contents(&instance.spec, outputs.clone(), inputs, &Default::default())
}

/// `request` has the instance, and the forecasts of its sources.
pub fn forecast(request: &Request, stored: Option<&Value>, outputs: Value, inputs: &Entries) -> Forecast {
    let is_same = stored.is_some_and(|stored| outputs.is_known() && stored.reveal() == outputs.reveal())
        && !follows_forecasts(&request.manifest.spec, &request.forecasts);
    Forecast {
        effect: if is_same { Effect::Unchanged } else { Effect::Updated },
        secret: secret(&request.manifest, &outputs, inputs).ok().flatten().map(|secret| (secret.name, secret.values)),
        view: Arc::new(outputs),
        destroyed: Vec::new(),
    }
}

impl Run {
    /// An object, in which an output that has no value yet is unknown.
    pub(super) async fn outputs(&self, lowered: &Lowered, view: View, problems: &mut Vec<Problem>) -> Value {
        let mut all = Entries::new();
        for output in &lowered.outputs {
            let (formula, name) = (&output.formula, &output.formula.object.id.name);
            let value = match self.evaluate(formula, view).await {
                _ if output.is_provisional => Value::Unknown,
                Ok(fields) => as_stored(output, &fields),
                Err(_) if self.is_held_up(formula, view) => Value::Unknown,
                Err(failures) => {
                    problems.extend(failures.iter().map(|failure| {
                        let error = formula
                            .object
                            .origin
                            .location(&failure.field)
                            .error(format!("output {name}: {}", failure.message));
                        Problem::error(ProblemReason::InvalidExpression, "", error.to_string())
                    }));
                    Value::Unknown
                }
            };
            all.insert(name.clone(), value);
        }
        Value::Object(all)
    }

    /// The outputs after these changes of their sources. One that reads none of those stays as it is stored.
    pub(super) async fn foresee_outputs(
        &self,
        lowered: &Lowered,
        stored: Option<&Value>,
        forecasts: &BTreeMap<ObjectRef, Forecast>,
    ) -> Value {
        let mut all = stored.and_then(Value::entries).cloned().unwrap_or_default();
        for output in &lowered.outputs {
            let request =
                Request { forecasts: forecasts.clone(), ..self.request_to_evaluate(&output.formula, View::Recorded) };
            if request.manifest.direct_needs().iter().any(|need| forecasts.contains_key(need)) {
                let fields = self.context.engine.evaluate(request).await;
                all.insert(
                    output.formula.object.id.name.clone(),
                    fields.map_or(Value::Unknown, |it| as_stored(output, &it)),
                );
            }
        }
        Value::Object(all)
    }

    /// The conditions that are not known to hold, but for checks. Each that fails is also among the problems.
    pub(super) async fn doubts<'l>(
        &self,
        lowered: &'l Lowered,
        view: View,
        problems: &mut Vec<Problem>,
    ) -> Vec<&'l Condition> {
        let mut doubts = Vec::new();
        for condition in &lowered.conditions {
            let (holds, is_check) = (self.holds(condition, view).await, condition.timing == Timing::Check);
            if let Err(error) = &holds {
                let problem = Problem::error(ProblemReason::InvalidValue, "", error.to_string());
                problems.push(if is_check { problem.warning() } else { problem });
            }
            doubts.extend((!is_check && !holds.is_ok_and(|holds| holds)).then_some(condition));
        }
        doubts
    }
}
