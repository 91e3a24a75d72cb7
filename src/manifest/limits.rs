//! How much one spec may ask for. The work that a spec causes is bounded only within these.

use serde_json::Value as Json;

use crate::status::{Problem, ProblemReason};

/// More than twice what etcd stores.
const MAX_SPEC_MIB: usize = 4;
const VALUE_BYTES: usize = 4;
const MAX_LEVELS: usize = 64;
const MAX_INPUTS: usize = 256;
const MAX_EXPRESSIONS: usize = 1024;

/// The first limit that a spec passes.
pub fn excess(spec: &Json) -> Option<Problem> {
    let count = |map: &Json| map.as_object().map_or(0, serde_json::Map::len);
    let (inputs, of_data) = (count(&spec["inputs"]), children(&spec["inputs"]));
    let expressions = count(&spec["expressions"])
        + count(&spec["writeSecret"]["keys"])
        + count(&spec["lifecycle"]["replaceTriggeredBy"])
        + of_data.flat_map(children).map(|input| count(&input["expressions"])).sum::<usize>();
    let (field, complaint) = if is_deeper(spec, MAX_LEVELS) {
        ("spec", format!("it is nested deeper than the limit of {MAX_LEVELS} levels"))
    } else if size(spec) > MAX_SPEC_MIB << 20 {
        ("spec", format!("it is larger than the limit of {MAX_SPEC_MIB} MiB"))
    } else if inputs > MAX_INPUTS {
        ("spec.inputs", format!("{inputs} inputs are more than the limit of {MAX_INPUTS}"))
    } else if expressions > MAX_EXPRESSIONS {
        ("spec.expressions", format!("{expressions} expressions are more than the limit of {MAX_EXPRESSIONS}"))
    } else {
        return None;
    };
    Some(Problem::at(ProblemReason::InvalidValue, field, complaint))
}

fn children(value: &Json) -> impl Iterator<Item = &Json> {
    value.as_array().into_iter().flatten().chain(value.as_object().into_iter().flat_map(serde_json::Map::values))
}

/// Close to its length as JSON, and quick enough for every parse.
fn size(value: &Json) -> usize {
    let keys: usize = value.as_object().into_iter().flat_map(serde_json::Map::keys).map(String::len).sum();
    VALUE_BYTES + keys + value.as_str().map_or(0, str::len) + children(value).map(size).sum::<usize>()
}

fn is_deeper(value: &Json, levels: usize) -> bool {
    children(value).any(|child| levels == 0 || is_deeper(child, levels - 1))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_limit_is_the_last_value_that_passes() {
        fn map(count: usize) -> Json {
            (0..count).map(|n| (n.to_string(), "1")).collect()
        }
        let spread = |count| {
            let data = json!({"d": {"data": {"expressions": map(1)}}});
            json!({"expressions": map(count - 2), "inputs": data, "writeSecret": {"keys": map(1)}})
        };
        let check = |limit: usize, said: &str, spec: &dyn Fn(usize) -> Json| {
            assert_eq!(excess(&spec(limit)), None, "{said}");
            assert!(excess(&spec(limit + 1)).unwrap().message.contains(said), "{said}");
        };
        check(64, "64 levels", &|levels| (0..levels).fold(json!(1), |inner, _| json!({"a": inner})));
        check(4 << 20, "4 MiB", &|bytes| json!({"a": "x".repeat(bytes - 2 * VALUE_BYTES - 1)}));
        check(256, "257 inputs", &|count| json!({"inputs": map(count)}));
        check(1024, "1025 expressions", &spread);
    }
}
