//! From the names in a manifest to values and a running provider.

mod data;
pub mod desired;
mod ephemeral;
pub mod inputs;
pub mod provider;
pub mod settings;
mod shared;
pub mod target;
mod triggers;
pub mod write_secret;

use serde_json::Value as Json;

use crate::{
    manifest::{
        Expressions,
        fields::{self, Scope},
    },
    status::{Problem, ProblemReason},
    system::blocking,
    value::Value,
};

/// As [`fields::evaluate_fields`], but off the async threads: a server may have only one, which all objects share.
pub async fn evaluate_fields(
    literal: &Json,
    expressions: &Expressions,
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
    blocking(evaluate).await.unwrap_or_else(cut_short)
}
