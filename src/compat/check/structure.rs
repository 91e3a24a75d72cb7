//! The API server's rules for the schema of a CRD, and for an object under that schema.

use serde_json::Value as Json;

const PRESERVE: &str = "x-kubernetes-preserve-unknown-fields";
const TYPES: [&str; 6] = ["array", "boolean", "integer", "number", "object", "string"];
const JUNCTORS: [&str; 3] = ["allOf", "anyOf", "oneOf"];
const UNSUPPORTED: [&str; 7] =
    ["$ref", "$schema", "additionalItems", "definitions", "dependencies", "id", "patternProperties"];
/// A junctor may only restrict values. All `x-kubernetes-` keys are forbidden in one too.
const NOT_IN_JUNCTORS: [&str; 6] = ["additionalProperties", "default", "description", "nullable", "title", "type"];

/// Why `root`, an `openAPIV3Schema`, is not structural.
pub fn violations(root: &Json) -> Vec<String> {
    let mut walk = Walk::default();
    walk.require(root["type"] == "object", "the root must be an object");
    walk.require(root["nullable"] != true, "the root cannot be nullable");
    walk.require(root.get("additionalProperties").is_none(), "the root cannot be a map");
    let metadata = &root["properties"]["metadata"];
    let is_about_names = keys(metadata).all(|key| ["type", "properties"].contains(&key))
        && keys(&metadata["properties"]).all(|key| ["name", "generateName"].contains(&key));
    walk.require(is_about_names, "of metadata, only name and generateName can be restricted");
    walk.node(root);
    walk.found
}

/// What the API server would refuse in `value`, or silently drop from it.
pub fn losses(root: &Json, value: &Json) -> Vec<String> {
    let mut walk = Walk::default();
    walk.value(root, value);
    walk.found
}

fn entries(object: &Json) -> impl Iterator<Item = (&str, &Json)> {
    object.as_object().into_iter().flatten().map(|(key, value)| (key.as_str(), value))
}

fn keys(object: &Json) -> impl Iterator<Item = &str> {
    entries(object).map(|(key, _)| key)
}

fn restrictions(node: &Json) -> impl Iterator<Item = &Json> {
    JUNCTORS.iter().filter_map(|key| node[key].as_array()).flatten().chain(node.get("not"))
}

#[derive(Default)]
struct Walk<'a> {
    path: Vec<&'a str>,
    found: Vec<String>,
}

impl<'a> Walk<'a> {
    fn require(&mut self, holds: bool, rule: impl std::fmt::Display) {
        if !holds {
            let separator = if self.path.is_empty() { "" } else { ": " };
            self.found.push(format!("{}{separator}{rule}", self.path.join(".")));
        }
    }

    fn inside(&mut self, step: &'a str, work: impl FnOnce(&mut Self)) {
        self.path.push(step);
        work(self);
        self.path.pop();
    }

    fn node(&mut self, node: &'a Json) {
        let (ty, items) = (node["type"].as_str(), node.get("items"));
        let values = node.get("additionalProperties").filter(|values| **values != true);
        let is_open = node[PRESERVE] == true || node["x-kubernetes-int-or-string"] == true;
        self.require(ty.map_or(is_open, |ty| TYPES.contains(&ty)), "it needs a type");
        self.require(node[PRESERVE] != false, format_args!("{PRESERVE} cannot be false"));
        self.require(ty != Some("array") || items.is_some_and(Json::is_object), "an array needs one schema of items");
        self.require(values.is_none() || node.get("properties").is_none(), "it cannot be both an object and a map");
        self.keywords(node);
        restrictions(node).for_each(|restriction| self.restriction(restriction, node));
        for (key, field) in entries(&node["properties"]) {
            self.inside(key, |walk| walk.node(field));
        }
        for element in items.into_iter().chain(values).filter(|element| element.is_object()) {
            self.inside("*", |walk| walk.node(element));
        }
    }

    fn keywords(&mut self, node: &Json) {
        for key in keys(node) {
            let is_unsupported = UNSUPPORTED.contains(&key) || key == "uniqueItems" && node[key] == true;
            self.require(!is_unsupported, format_args!("{key} is not supported"));
        }
    }

    /// `outside` is the node that it restricts.
    fn restriction(&mut self, node: &'a Json, outside: &Json) {
        self.require(!outside.is_null(), "a junctor names it, so it must also be specified outside");
        for key in keys(node) {
            let is_forbidden = NOT_IN_JUNCTORS.contains(&key) || key.starts_with("x-kubernetes-");
            self.require(!is_forbidden, format_args!("{key} cannot be set inside a junctor"));
        }
        self.keywords(node);
        restrictions(node).for_each(|inner| self.restriction(inner, outside));
        for (key, field) in entries(&node["properties"]) {
            self.inside(key, |walk| walk.restriction(field, &outside["properties"][key]));
        }
        if let Some(items) = node.get("items") {
            self.inside("*", |walk| walk.restriction(items, &outside["items"]));
        }
    }

    fn value(&mut self, node: &Json, value: &'a Json) {
        let found = match value {
            Json::Null => return self.require(node["nullable"] == true, "the CRD takes no null"),
            Json::Bool(_) => "boolean",
            Json::Number(number) if node["type"] == "integer" && number.is_i64() => "integer",
            Json::Number(_) => "number",
            Json::String(_) => "string",
            Json::Array(_) => "array",
            Json::Object(_) => "object",
        };
        if let Some(wanted) = node["type"].as_str().filter(|wanted| *wanted != found) {
            return self.require(false, format_args!("the CRD has the type {wanted}, and the manifest {found}"));
        }
        if let Some((schema, items)) = node.get("items").zip(value.as_array()) {
            items.iter().for_each(|item| self.inside("*", |walk| walk.value(schema, item)));
        }
        for (key, inner) in entries(value) {
            self.inside(key, |walk| match node["properties"].get(key).or(node.get("additionalProperties")) {
                Some(schema) => walk.value(schema, inner),
                None => walk.require(node[PRESERVE] == true, "the API server would prune it"),
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn with_field(field: Json) -> Json {
        json!({"type": "object", "properties": {"a": field}})
    }

    #[test]
    fn each_rule_of_a_structural_schema_is_held() {
        let text = json!({"type": "string"});
        for (field, expected) in [
            (json!({PRESERVE: true}), ""),
            (json!({"type": "string", "allOf": [{"enum": ["x"]}]}), ""),
            (json!({"type": "object", "properties": {"id": text}, "not": {"properties": {"id": {}}}}), ""),
            (json!({}), "a: it needs a type"),
            (json!({"type": "null"}), "a: it needs a type"),
            (json!({"type": "array", "items": {}}), "a.*: it needs a type"),
            (json!({"type": "object", "additionalProperties": {}}), "a.*: it needs a type"),
            (json!({"type": "array", "items": [text]}), "a: an array needs one schema of items"),
            (json!({"type": "object", PRESERVE: false}), "a: x-kubernetes-preserve-unknown-fields cannot be false"),
            (
                json!({"type": "object", "properties": {"b": text}, "additionalProperties": text}),
                "a: it cannot be both an object and a map",
            ),
            (json!({"type": "array", "items": text, "uniqueItems": true}), "a: uniqueItems is not supported"),
            (json!({"type": "string", "$ref": "#"}), "a: $ref is not supported"),
            (json!({"type": "string", "anyOf": [{"not": text}]}), "a: type cannot be set inside a junctor"),
            (
                json!({"type": "object", "oneOf": [{"properties": {"b": {}}}]}),
                "a.b: a junctor names it, so it must also be specified outside",
            ),
        ] {
            assert_eq!(violations(&with_field(field)).join("; "), expected);
        }
    }

    #[test]
    fn the_root_has_rules_of_its_own() {
        let labels = json!({"type": "object", "properties": {"labels": {"type": "object"}}});
        for root in [
            json!({PRESERVE: true}),
            json!({"type": "object", "nullable": true}),
            json!({"type": "object", "additionalProperties": {"type": "string"}}),
            json!({"type": "object", "properties": {"metadata": labels}}),
        ] {
            assert_eq!(violations(&root).len(), 1, "{root}");
        }
    }

    #[test]
    fn what_would_be_pruned_or_refused_is_a_loss() {
        let numbers = json!({"type": "array", "items": {"type": "number"}});
        for (field, value, expected) in [
            (json!({PRESERVE: true}), json!({"b": [null]}), ""),
            (json!({"type": "object"}), json!({"b": 1}), "a.b: the API server would prune it"),
            (numbers.clone(), json!([1, "2"]), "a.*: the CRD has the type number, and the manifest string"),
            (numbers, json!([null]), "a.*: the CRD takes no null"),
        ] {
            assert_eq!(losses(&with_field(field), &json!({"a": value})).join("; "), expected);
        }
    }
}
