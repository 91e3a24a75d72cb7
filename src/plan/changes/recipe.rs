//! The expressions of an apply, kept so that they can be evaluated again on later inputs.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use crate::{
    expression::types::to_view,
    manifest::{
        Class, Compiled, Expressions, Input, ObjectRef, Spec,
        fields::{Scope, evaluate_fields},
    },
    value::{Path, Step, Value},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Recipe {
    /// As in the spec.
    inputs: Json,
    expressions: Expressions,
    /// The lists of `forProvider` whose items the expressions complete.
    #[serde(skip_serializing_if = "Json::is_null")]
    literals: Json,
    /// The fields whose expressions are left out, because their text could be a write-only value.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    withheld: Vec<Path>,
}

/// A resource's spec as it is now, and the values of its inputs.
pub struct Today {
    pub reader: ObjectRef,
    pub spec: Spec,
    pub scope: Scope,
}

/// What an input reads, however it is named and spelt.
#[derive(PartialEq)]
enum Source {
    Object(ObjectRef),
    Data { type_name: String, config: ObjectRef, arguments: Value },
}

/// The field that an expression sets, or the list or set in which it sets something.
pub fn field_of(target: &str) -> Option<Path> {
    Some(target.parse::<Path>().ok()?.before_index()).filter(|field| !field.is_empty())
}

impl Recipe {
    /// `None` for a spec without expressions.
    pub fn new(spec: &Json, has_write_only: impl Fn(&Path) -> bool) -> Option<Self> {
        let expressions = spec["expressions"].as_object().filter(|expressions| !expressions.is_empty())?;
        let mut recipe = Self { inputs: spec["inputs"].clone(), ..Self::default() };
        for (target, text) in expressions {
            let (Some(field), Some(text)) = (field_of(target), text.as_str()) else { continue };
            if has_write_only(&field) {
                recipe.withheld.push(field);
                continue;
            }
            recipe.expressions.insert(target.clone(), text.to_owned().into());
            let keys = || field.iter().filter_map(Step::text);
            let literal = keys().fold(&spec["forProvider"], |json, key| &json[key]);
            if literal.is_array() {
                *keys().fold(&mut recipe.literals, |json, key| &mut json[key]) = literal.clone();
            }
        }
        Some(recipe)
    }

    pub fn withheld(&self) -> &[Path] {
        &self.withheld
    }

    /// The fields as these expressions would set them today, and those of them that read no input or one which is still
    /// there. Any other input is unknown.
    pub fn replay(&self, today: &Today) -> (Value, Vec<Path>) {
        let (then, _) = Spec::parse(&json!({"inputs": self.inputs}), Class::Resource);
        let mut scope = today.values_of(&then.inputs);
        let is_replayable = |text: &Compiled| {
            let names = text.variables();
            names.is_empty() || names.iter().any(|it| scope.contains_key(it))
        };
        let replayed = self.expressions.iter().filter(|(_, text)| is_replayable(text));
        let replayed = replayed.filter_map(|(target, _)| field_of(target)).collect();
        for name in then.input_names {
            scope.entry(name).or_insert(Value::Unknown);
        }
        (evaluate_fields(&self.literals, &self.expressions, &scope, "").0, replayed)
    }
}

impl Today {
    /// The values of those earlier inputs whose sources the spec still reads.
    fn values_of(&self, inputs: &BTreeMap<String, Input>) -> Scope {
        let present = |(name, input)| Some((self.source(input, &self.scope)?, self.scope.get(name)?));
        let present: Vec<(Source, &Value)> = self.spec.inputs.iter().filter_map(present).collect();
        let mut waiting = Vec::from_iter(inputs.iter().map(|(name, input)| (name, input, reads(input))));
        let mut found = Scope::default();
        while let Some(next) = waiting.iter().position(|(.., reads)| reads.iter().all(|it| found.contains_key(it))) {
            let (name, input, _) = waiting.swap_remove(next);
            let source = self.source(input, &found);
            let same = present.iter().find(|(present, _)| Some(present) == source.as_ref());
            found.extend(same.map(|(_, value)| (name.clone(), Value::clone(value))));
        }
        found
    }

    fn source(&self, input: &Input, scope: &Scope) -> Option<Source> {
        let Input::Data(data) = input else { return input.target(&self.reader).ok()?.map(Source::Object) };
        let arguments = to_view(evaluate_fields(&data.arguments, &data.expressions, scope, "").0).without_null_fields();
        Some(Source::Data {
            type_name: data.type_name.clone(),
            config: data.config(&self.reader, &self.spec),
            arguments: if arguments.is_blank() { Value::Null } else { arguments },
        })
    }
}

/// The other inputs that an input reads.
fn reads(input: &Input) -> BTreeSet<String> {
    input.query().into_iter().flat_map(|query| query.expressions.values()).flat_map(Compiled::variables).collect()
}
