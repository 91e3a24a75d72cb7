//! Reads objects that the API server takes and a JSON parser may not, such as very deep ones.

use std::collections::BTreeMap;

use serde_json::{Value as Json, value::RawValue};

use crate::status::{Problem, ProblemReason};

/// Stands for a field of the metadata, spec or status. No field of a spec takes text, so the engine applies nothing.
const UNDECODABLE: &str = "tfbridge.dev/undecodable";

/// The object, with a marker for each of its second-level fields that cannot be decoded.
pub fn object(raw: &RawValue) -> Json {
    let fields = |raw: &RawValue, decode: &dyn Fn(&RawValue) -> Json| {
        let fields: BTreeMap<String, &RawValue> = serde_json::from_str(raw.get()).ok()?;
        Some(Json::from_iter(fields.into_iter().map(|(name, value)| (name, decode(value)))))
    };
    // In brackets, so that it is as deep as it will be in the object.
    let field = |raw: &RawValue| {
        serde_json::from_str(&format!("[[{raw}]]"))
            .map_or_else(|_| UNDECODABLE.into(), |[[value]]: [[Json; 1]; 1]| value)
    };
    let section = |raw: &RawValue| fields(raw, &field).unwrap_or_else(|| field(raw));
    serde_json::from_str(raw.get()).ok().or_else(|| fields(raw, &section)).unwrap_or_default()
}

pub fn problem(object: &Json) -> Option<Problem> {
    let (name, _) = object["spec"].as_object()?.iter().find(|(_, value)| *value == UNDECODABLE)?;
    let complaint = "cannot be read: an object may be nested at most 127 levels deep";
    Some(Problem::at(ProblemReason::InvalidValue, format!("spec.{name}"), complaint))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_field_that_is_too_deep_is_lost_and_the_rest_can_be_sent_on() {
        for depth in [1, 125, 126, 127, 128, 9000] {
            let deep = "[".repeat(depth) + &"]".repeat(depth);
            let text =
                format!(r#"{{"kind": "A", "spec": {{"forProvider": {deep}, "lifecycle": {{"mode": "Observe"}}}}}}"#);
            let found = object(&RawValue::from_string(text).unwrap());
            assert_eq!((&found["kind"], &found["spec"]["lifecycle"]["mode"]), (&"A".into(), &"Observe".into()));
            assert_eq!(problem(&found).map(|problem| problem.field), (depth > 125).then(|| "spec.forProvider".into()));
            assert!(serde_json::from_str::<Json>(&found.to_string()).is_ok());
        }
    }
}
