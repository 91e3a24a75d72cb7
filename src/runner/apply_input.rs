//! The input through which generated objects read what only an apply knows, such as the time.

use std::sync::Arc;

use serde_json::json;

use super::{Unit, View};
use crate::{
    engine::Related,
    manifest::{ObjectRef, stack::APPLY_INPUT},
    value::Value,
};

fn is_named_by(id: &ObjectRef) -> bool {
    id.name == APPLY_INPUT
}

/// `None` for any other object.
pub fn related(id: &ObjectRef, view: View) -> Option<Related> {
    let marker = || if view == View::Planned { Value::Unknown } else { Value::from(&json!({"begun": "true"})) };
    is_named_by(id).then(|| Related { planned: Some(Arc::new(marker())), ..Related::default() })
}

/// Planned again in the apply, such a unit would wait under an id that no later run has.
pub fn must_keep_plan(unit: &Unit, approvals: &[String]) -> bool {
    unit.needs.iter().any(is_named_by) && unit.awaited_approval().is_some_and(|id| !unit.is_approved(&id, approvals))
}
