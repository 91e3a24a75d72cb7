//! From what a user wrote to a value of the provider's schema, with every mistake on the way.

use unicode_normalization::UnicodeNormalization;

use crate::{
    expression::types::{is_set, to_wire},
    schema::{Block, Field, Shape},
    status::{Problem, ProblemReason},
    value::{Path, Step, Type, Value},
};

/// A configuration as it was written.
pub struct Written {
    /// A wire value in which absent blocks are still null. It is unknown wherever there is a problem,
    /// so that the provider can check the rest.
    pub value: Value,
    /// The same with the manifest's names, marked wherever the schema or an input says secret.
    pub view: Value,
    /// These never quote a value.
    pub problems: Vec<Problem>,
}

/// `root` is where `given` stands in the manifest.
pub fn convert(block: &Block, given: &Value, root: &str) -> Written {
    let mut converter = Converter { root, path: Path::default(), problems: Vec::new() };
    let marked = if given.is_null() {
        converter.object(block, &Value::Object(Default::default()))
    } else {
        converter.object(block, given)
    };
    Written { view: block.view(&marked), value: marked.unmarked(), problems: converter.problems }
}

struct Converter<'a> {
    root: &'a str,
    path: Path,
    problems: Vec<Problem>,
}

fn keeping_mark(given: &Value, converted: Value) -> Value {
    if matches!(given, Value::Secret(_)) { converted.secret() } else { converted }
}

fn described(value: &Value) -> &'static str {
    match value.bare() {
        Value::Bool(_) => "a bool",
        Value::Number(_) => "a number",
        Value::String(_) => "text",
        Value::List(_) | Value::Set(_) => "a list",
        Value::Null => "null",
        _ => "an object",
    }
}

impl Converter<'_> {
    fn problem(&self, reason: ProblemReason, complaint: impl std::fmt::Display) -> Problem {
        Problem::at(reason, self.path.under(self.root), complaint)
    }

    fn refuse(&mut self, reason: ProblemReason, complaint: impl std::fmt::Display) -> Value {
        self.problems.push(self.problem(reason, complaint));
        Value::Unknown
    }

    fn mismatch(&mut self, expected: impl std::fmt::Display, given: &Value) -> Value {
        self.refuse(ProblemReason::InvalidValue, format!("expected {expected}, found {}", described(given)))
    }

    /// The keys of a secret are secret too, so problems inside one are reported at the secret itself.
    fn inside<T>(&mut self, outer: &Value, step: Step, work: impl FnOnce(&mut Self) -> T) -> T {
        let (depth, reported) = (self.path.len(), self.problems.len());
        self.path.0.push(step);
        let result = work(self);
        self.path.0.truncate(depth);
        if matches!(outer, Value::Secret(_)) && self.problems.len() > reported {
            self.problems.truncate(reported);
            self.refuse(ProblemReason::InvalidValue, "the secret value does not fit this field");
        }
        result
    }

    fn object(&mut self, block: &Block, given: &Value) -> Value {
        let Some(entries) = given.entries() else { return self.mismatch("an object", given) };
        for (key, _) in entries.iter().filter(|(key, value)| !value.is_null() && block.by_key(key).is_none()) {
            self.inside(given, Step::Name(key.clone()), |this| {
                this.problems.push(
                    this.problem(ProblemReason::UnknownField, "this provider version has no such field")
                        .did_you_mean(block.suggest(key)),
                );
            });
        }
        block.object(|field| {
            self.inside(given, Step::Name(field.key.clone()), |this| this.field(field, given.get(&field.key)))
        })
    }

    fn field(&mut self, field: &Field, given: &Value) -> Value {
        if given.is_null() {
            return if field.required { self.refuse(ProblemReason::MissingField, "is required") } else { Value::Null };
        }
        if field.is_computed_only() {
            self.refuse(ProblemReason::InvalidValue, "is set by the provider; read it from status.atProvider");
            return Value::Null;
        }
        if field.is_wrapped() && !given.is_unknown() && given.items().is_none() {
            let only = vec![self.value(field.written_shape(), given)];
            return if matches!(field.shape, Shape::Set(_)) { Value::set(only) } else { Value::List(only) };
        }
        let value = self.value(&field.shape, given);
        if field.is_block() { self.counted(field, value) } else { value }
    }

    fn counted(&mut self, field: &Field, blocks: Value) -> Value {
        let Some(items) = blocks.items() else { return blocks };
        if items.iter().any(Value::is_null) {
            self.refuse(ProblemReason::InvalidValue, "an item is null")
        } else if items.len() < field.min_items {
            self.refuse(ProblemReason::MissingField, format!("needs at least {} items", field.min_items))
        } else if field.max_items > 0 && items.len() > field.max_items {
            self.refuse(
                ProblemReason::InvalidValue,
                format!("takes at most {} items, found {}", field.max_items, items.len()),
            )
        } else {
            blocks
        }
    }

    fn value(&mut self, shape: &Shape, given: &Value) -> Value {
        let converted = match (shape, given.bare()) {
            (_, empty @ (Value::Null | Value::Unknown)) => empty.clone(),
            (Shape::String, Value::String(text)) => Value::String(text.nfc().collect()),
            (Shape::String, other) => other.to_text().map_or_else(|| self.mismatch("a string", given), Value::String),
            (Shape::Number, Value::Number(_)) | (Shape::Bool, Value::Bool(_)) => given.bare().clone(),
            (Shape::Number, Value::String(text)) => {
                text.parse().map_or_else(|_| self.mismatch("a number", given), Value::Number)
            }
            (Shape::Bool, Value::String(text)) if text == "true" || text == "false" => Value::Bool(text == "true"),
            // The type of a dynamic value has no room for marks, so one secret inside hides it all.
            (Shape::Dynamic, _) if given.has_secret() => self.dynamic(given).secret(),
            (Shape::Dynamic, _) => self.dynamic(given),
            (Shape::Object(block), _) => self.object(block, given),
            (Shape::List(item), Value::List(_) | Value::Set(_)) => {
                Value::List(self.items(std::iter::repeat(&**item), given))
            }
            (Shape::Set(item), Value::List(_) | Value::Set(_)) => {
                Value::set(self.items(std::iter::repeat(&**item), given))
            }
            (Shape::Tuple(shapes), Value::List(items)) if shapes.len() == items.len() && !is_set(given) => {
                Value::List(self.items(shapes.iter(), given))
            }
            (Shape::Tuple(shapes), _) => self.mismatch(format!("a list of {} items", shapes.len()), given),
            (Shape::Map(item), Value::Map(entries) | Value::Object(entries)) => {
                let converted = entries.iter().map(|(key, value)| {
                    (key.nfc().collect(), self.inside(given, Step::Key(key.clone()), |this| this.value(item, value)))
                });
                Value::Map(converted.collect())
            }
            _ => self.mismatch(shape.ty(), given),
        };
        keeping_mark(given, converted)
    }

    fn dynamic(&mut self, given: &Value) -> Value {
        let wire = to_wire(given.clone().unmarked(), &Type::Dynamic);
        wire.unwrap_or_else(|_| self.refuse(ProblemReason::InvalidValue, "has no type that a provider can be sent"))
    }

    fn items<'s>(&mut self, shapes: impl Iterator<Item = &'s Shape>, given: &Value) -> Vec<Value> {
        let items = given.items().unwrap_or_default().iter().zip(shapes).enumerate();
        items
            .map(|(index, (item, shape))| self.inside(given, Step::Index(index), |this| this.value(shape, item)))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::schema::fixtures::{pool, written_as};

    fn converted(json: serde_json::Value) -> Written {
        convert(&pool().block, &Value::from(&json), "spec.forProvider")
    }

    #[test]
    fn names_single_blocks_and_primitives_are_converted() {
        let written = converted(
            json!({"name": 5, "enabled": "true", "nodeConfig": {"diskSizeGb": "20"}, "labels": {"a_b": null}, "gone": null}),
        );
        let expected =
            json!({"name": "5", "enabled": true, "node_config": [{"disk_size_gb": 20}], "labels": {"a_b": null}});
        assert_eq!((written.value, written.problems), (written_as(&pool(), expected), vec![]));
    }

    #[test]
    fn an_empty_list_differs_from_an_absent_block() {
        assert!(converted(json!({"name": "a"})).value.get("rule").is_null());
        assert_eq!(converted(json!({"name": "a", "rule": []})).value.get("rule"), &Value::Set(vec![]));
    }

    #[test]
    fn all_mistakes_are_reported_at_once_without_their_values() {
        let written = converted(
            json!({"arn": "x", "nodeConfig": {"disk_size_gb": 1, "tags": "canary"}, "rule": [{"fromPort": "canary"}, {}]}),
        );
        let messages: Vec<_> = written.problems.iter().map(|problem| problem.message.as_str()).collect();
        assert_eq!(
            messages,
            [
                "spec.forProvider.arn: is set by the provider; read it from status.atProvider",
                "spec.forProvider.name: is required",
                "spec.forProvider.nodeConfig.disk_size_gb: this provider version has no such field; did you mean diskSizeGb?",
                "spec.forProvider.nodeConfig.tags: expected a list, found text",
                "spec.forProvider.rule[0].fromPort: expected a number, found text",
                "spec.forProvider.rule[1].fromPort: is required",
            ]
        );
    }

    #[test]
    fn marks_reach_the_view_and_not_the_wire() {
        let given = Value::from(&json!({"name": "a", "password": "p", "nodeConfig": {"image": "i"}}))
            .with_secrets([&"nodeConfig.image".parse().unwrap()]);
        let written = convert(&pool().block, &given, "");
        assert_eq!(written.view.public(), json!({"name": "a", "nodeConfig": {}}));
        assert!(!written.value.has_secret());
    }

    #[test]
    fn a_dynamic_field_is_sent_with_the_type_of_its_expression() {
        let text = r#"{s = toset([sensitive("a")]), m = tomap({}), n = tostring(null), t = [1]}"#;
        let given = crate::expression::Expression::parse(text).unwrap().evaluate(&Default::default()).unwrap();
        let sent = Converter { root: "", path: Path::default(), problems: Vec::new() }.value(&Shape::Dynamic, &given);
        assert!(matches!(sent, Value::Secret(_)));
        let stored = crate::value::json::encode(&sent.unmarked(), &Type::Dynamic).unwrap();
        let ty = json!({"m": ["map", "dynamic"], "n": "string", "s": ["set", "string"], "t": ["tuple", ["number"]]});
        let expected = json!({"value": {"m": {}, "n": null, "s": ["a"], "t": [1]}, "type": ["object", ty]});
        assert_eq!(serde_json::from_str::<serde_json::Value>(stored.get()).unwrap(), expected);
    }

    #[test]
    fn the_keys_of_a_secret_are_not_named() {
        let given = Value::from(&json!({"name": "a", "nodeConfig": {"canary": 1}}))
            .with_secrets([&"nodeConfig".parse().unwrap()]);
        let problems = convert(&pool().block, &given, "spec").problems;
        assert_eq!(
            problems,
            [Problem::at(ProblemReason::InvalidValue, "spec.nodeConfig", "the secret value does not fit this field")]
        );
    }
}
