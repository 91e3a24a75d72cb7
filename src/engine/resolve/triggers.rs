//! The values of `lifecycle.replaceTriggeredBy`.

use super::ephemeral;
use crate::{
    manifest::{
        Spec,
        fields::{self, Scope},
    },
    plan::triggers::field_of,
    status::{Problem, ProblemReason},
    system::blocking,
    value::{Entries, Value},
};

/// By label. One that fails is unknown.
pub async fn evaluate(spec: &Spec, scope: &Scope) -> (Entries, Vec<Problem>) {
    let triggers = &spec.lifecycle.replace_triggered_by;
    let leaks =
        triggers.iter().filter_map(|(label, it)| Some(ephemeral::leak(&spec.ephemeral_read_by(it)?, field_of(label))));
    let leaks = Vec::from_iter(leaks);
    if triggers.is_empty() || !leaks.is_empty() {
        return (Entries::new(), leaks);
    }
    let (triggers, scope) = (triggers.clone(), scope.clone());
    let evaluate = move || {
        let (mut values, mut problems) = (Entries::new(), Vec::new());
        for (label, expression) in triggers {
            let value = fields::evaluate(&expression, &scope, &field_of(&label));
            values.insert(label, value.map_err(|problem| problems.push(problem)).unwrap_or(Value::Unknown));
            if scope.work.is_past_limit() && !problems.is_empty() {
                break;
            }
        }
        (values, problems)
    };
    let cut_short = || Problem::at(ProblemReason::InvalidExpression, "spec.lifecycle", "the evaluation was cut short");
    blocking(evaluate).await.unwrap_or_else(|_| (Entries::new(), vec![cut_short()]))
}
