//! Runs expressions where they hold up no other object: a server may have a single thread.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use crate::{
    manifest::fields::{self, Scope},
    status::{Problem, ProblemReason},
    value::Value,
};

/// As [`fields::evaluate_fields`].
pub async fn evaluate_fields(
    literal: &Json,
    expressions: &BTreeMap<String, String>,
    scope: &Scope,
    root: &str,
) -> (Value, Vec<Problem>) {
    if expressions.is_empty() {
        return fields::evaluate_fields(literal, expressions, scope, root);
    }
    let owned = (literal.clone(), expressions.clone(), scope.clone(), root.to_owned());
    let evaluate = move || {
        let (literal, expressions, scope, root) = owned;
        fields::evaluate_fields(&literal, &expressions, &scope, &root)
    };
    let cut_short =
        |_| (Value::Unknown, vec![Problem::at(ProblemReason::InvalidExpression, root, "the evaluation was cut short")]);
    tokio::task::spawn_blocking(evaluate).await.unwrap_or_else(cut_short)
}
