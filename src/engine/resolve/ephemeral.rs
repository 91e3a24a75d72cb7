//! Keeping the values of ephemeral inputs out of all that is stored.
//!
//! What depends on one is found by evaluating a spec a second time, with those inputs unknown.

use serde_json::Value as Json;

use super::evaluate_fields;
use crate::{
    manifest::{
        Manifest, Spec,
        config::{self, Written},
        fields::Scope,
    },
    schema::{Block, Field},
    status::{FOR_PROVIDER, Problem, ProblemReason},
    value::{Path, Step, Value},
};

pub fn leak(input: &str, field: String) -> Problem {
    let complaint = format!("the input {input} is ephemeral, and this would store its value");
    Problem::at(ProblemReason::NotAllowed, field, complaint)
        .hint("An ephemeral value can go only into a write-only field, a provider config or another ephemeral input.")
}

/// The fields with the ephemeral inputs unknown, which they then stay in `scope`. `None` if there are none.
pub async fn masked(manifest: &Manifest, block: &Block, scope: &mut Scope) -> Option<Written> {
    let spec = &manifest.spec;
    spec.ephemeral_inputs().next()?;
    scope.extend(spec.ephemeral_inputs().map(|name| (name.clone(), Value::Unknown.secret())));
    // The first evaluation has paid for this work.
    let mut again = scope.clone();
    again.work = Default::default();
    let (fields, _) = evaluate_fields(manifest.for_provider(), &spec.expressions, &again, "").await;
    Some(config::convert(block, &fields, FOR_PROVIDER))
}

/// A problem for each expression that takes an ephemeral value to a field that is not write-only. Both are wire values.
pub fn leaks(spec: &Spec, block: &Block, written: &Value, masked: &Value) -> Vec<Problem> {
    let [written, masked] = [written, masked].map(|value| block.without_write_only(value.clone()));
    let leaks = spec.expressions.iter().filter_map(|(target, expression)| {
        let input = spec.ephemeral_read_by(expression)?;
        let field = block.by_key(target.parse::<Path>().ok()?.first()?.text()?)?;
        let (written, masked) = (written.get(&field.name), masked.get(&field.name));
        // Beside a write-only field, another input may be the unknown one. The pass that knows it will tell.
        let depends = !masked.is_known() && (!has_write_only(field) || written != masked);
        depends.then(|| leak(&input, Path(vec![Step::Key(target.clone())]).under("spec.expressions")))
    });
    leaks.collect()
}

fn has_write_only(field: &Field) -> bool {
    field.write_only || field.nested().is_some_and(|inside| inside.fields().iter().any(has_write_only))
}

/// A view without the known parts that are unknown in `masked`.
pub fn lasting(mut view: Value, masked: &Value) -> Value {
    if masked.is_unknown() {
        return if view.is_known() { Value::Null } else { Value::Unknown };
    }
    if masked.is_known() {
        return view;
    }
    let Some(entries) = view.entries_mut() else {
        // The items of a set cannot be paired, so those of `masked` stand in.
        return if view.is_known() { masked.clone().unknown_as_null() } else { view };
    };
    entries.iter_mut().for_each(|(key, item)| *item = lasting(std::mem::take(item), masked.get(key)));
    view
}

/// The spec as a record may keep it. The arguments of an ephemeral input may be as secret as its result.
pub fn without_inputs(manifest: &Manifest) -> Json {
    let mut spec = manifest.raw_spec().clone();
    if let Some(inputs) = spec["inputs"].as_object_mut() {
        inputs.retain(|_, input| input["ephemeral"].is_null());
    }
    spec
}
