//! The annotations through which users speak to the bridge.

use serde_json::Value as Json;

use crate::{
    schema::names,
    statefile::address::ADDRESS_ANNOTATION,
    status::{Problem, ProblemReason},
};

pub const APPROVE_ANNOTATION: &str = "tfbridge.dev/approve";
pub const PREVENT_DESTROY_ANNOTATION: &str = "tfbridge.dev/prevent-destroy";
pub const PAUSED_ANNOTATION: &str = "tfbridge.dev/paused";
pub const MOVE_TO_ANNOTATION: &str = "tfbridge.dev/move-to";
pub const PROVIDER_META_ANNOTATION: &str = "tfbridge.dev/provider-meta";
/// Each new value asks for a check.
pub const RECONCILE_ANNOTATION: &str = "tfbridge.dev/reconcile-at";
/// On a child, from its instance: the approval that covers its next change. It approves nothing, and is only reported.
pub const GRANTED_ANNOTATION: &str = "tfbridge.dev/granted";
const PREFIX: &str = "tfbridge.dev/";
const FLAGS: [&str; 2] = [PREVENT_DESTROY_ANNOTATION, PAUSED_ANNOTATION];
const TEXTS: [&str; 6] = [
    APPROVE_ANNOTATION,
    MOVE_TO_ANNOTATION,
    ADDRESS_ANNOTATION,
    PROVIDER_META_ANNOTATION,
    RECONCILE_ANNOTATION,
    GRANTED_ANNOTATION,
];

/// A warning for each annotation that looks like ours and has no effect.
pub fn annotation_warnings(object: &Json) -> Vec<Problem> {
    let known = || FLAGS.into_iter().chain(TEXTS);
    let warning = |(key, value): (&String, &Json)| {
        let name = key.strip_prefix(PREFIX)?;
        let field = format!("metadata.annotations[{key:?}]");
        let is_bool = |text: &str| text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false");
        if known().all(|known| known != key) {
            let nearest = names::nearest(name, known().map(|known| &known[PREFIX.len()..]));
            let problem = Problem::at(ProblemReason::UnknownField, field, "no such annotation, so it has no effect");
            Some(problem.did_you_mean(nearest.map(|name| format!("{PREFIX}{name}")).as_deref()))
        } else if FLAGS.contains(&key.as_str()) && !value.is_boolean() && !value.as_str().is_some_and(is_bool) {
            Some(Problem::at(ProblemReason::InvalidValue, field, "has no effect unless it is \"true\""))
        } else {
            None
        }
    };
    let annotations = object["metadata"]["annotations"].as_object().into_iter().flatten();
    annotations.filter_map(warning).map(Problem::warning).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_an_annotation_of_ours_that_does_nothing_is_warned_of() {
        let annotations = json!({
            "example.com/paused": "yes",
            "tfbridge.dev/approve": "x",
            "tfbridge.dev/paused": "yes",
            "tfbridge.dev/prevent-destroy": "False",
            "tfbridge.dev/prevent_destroy": "true",
        });
        let found = annotation_warnings(&json!({"metadata": {"annotations": annotations}}));
        let found = Vec::from_iter(found.iter().map(|problem| (problem.reason, problem.hint.as_str())));
        let near_miss = (ProblemReason::UnknownField, "Did you mean tfbridge.dev/prevent-destroy?");
        assert_eq!(found, [(ProblemReason::InvalidValue, ""), near_miss]);
    }
}
