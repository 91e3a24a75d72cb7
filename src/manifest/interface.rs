//! What a module shows to those who write its instances.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

use crate::{
    expression::types::Constraint,
    schema::names,
    status::{Problem, ProblemReason},
    value::{Entries, Path, Value},
};

#[derive(Default)]
pub struct Interface {
    pub variables: BTreeMap<String, Variable>,
    pub outputs: BTreeMap<String, Output>,
    /// The provider configs that its blocks use, by `aws` or `aws.west`.
    pub configs: BTreeMap<String, UsedConfig>,
    /// By the name of their Provider.
    pub types: BTreeMap<String, Types>,
}

pub struct Variable {
    pub description: String,
    pub constraint: Constraint,
    pub default: Option<Value>,
    pub is_sensitive: bool,
    pub deprecation: Option<String>,
    pub exposure: Exposure,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exposure {
    Exposed,
    /// The Module sets it.
    Fixed,
    /// It keeps its default.
    Hidden,
}

pub struct Output {
    pub description: String,
    pub is_sensitive: bool,
}

pub struct UsedConfig {
    pub provider: String,
    /// Of the ProviderConfig that serves unless another is chosen.
    pub default_name: String,
}

/// The types of one provider that a module uses.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Types {
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub resources: BTreeSet<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub data_sources: BTreeSet<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub ephemeral_resources: BTreeSet<String>,
}

impl Types {
    pub fn add(&mut self, other: Self) {
        self.resources.extend(other.resources);
        self.data_sources.extend(other.data_sources);
        self.ephemeral_resources.extend(other.ephemeral_resources);
    }

    /// The Provider as if it listed these too.
    pub fn switched_on(&self, mut provider: Json) -> Json {
        if !provider["spec"].is_object() && !provider["spec"].is_null() {
            return provider;
        }
        for (list, types) in serde_json::json!(self).as_object().into_iter().flatten() {
            let all = [&provider["spec"][list], types].into_iter().filter_map(Json::as_array).flatten();
            provider["spec"][list] = all.cloned().collect();
        }
        provider
    }
}

pub fn variable_field(name: &str) -> String {
    Path::default().child(name).under("spec.variables")
}

impl Interface {
    pub fn exposed(&self) -> impl Iterator<Item = (&String, &Variable)> {
        self.variables.iter().filter(|(_, variable)| variable.exposure == Exposure::Exposed)
    }

    fn undeclared<'a>(field: String, name: &str, known: impl Iterator<Item = &'a String>) -> Problem {
        let problem = Problem::at(ProblemReason::UnknownField, field, "the module has no such variable");
        problem.did_you_mean(names::nearest(name, known.map(String::as_str)))
    }

    fn misfit(name: &str, variable: &Variable, value: &Value) -> Option<Problem> {
        let complaint = variable.constraint.convert(value).err()?;
        let problem = Problem::at(ProblemReason::InvalidValue, variable_field(name), complaint);
        Some(problem.secret_if(variable.is_sensitive))
    }

    /// Takes in a Module's `variables` and `expose`, and returns what is wrong with them.
    pub fn restrict(&mut self, fixed: &Map<String, Json>, expose: Option<&[String]>) -> Vec<Problem> {
        let mut problems = Vec::new();
        for (name, value) in fixed {
            problems.extend(match self.variables.get(name) {
                Some(variable) => Self::misfit(name, variable, &value.into()),
                None => Some(Self::undeclared(variable_field(name), name, self.variables.keys())),
            });
        }
        for (position, name) in expose.unwrap_or_default().iter().enumerate() {
            let field = format!("spec.expose[{position}]");
            if fixed.contains_key(name) {
                problems.push(Problem::at(
                    ProblemReason::Conflict,
                    field,
                    format!("{name} is fixed in spec.variables"),
                ));
            } else if !self.variables.contains_key(name) {
                problems.push(Self::undeclared(field, name, self.variables.keys()));
            }
        }
        for (name, variable) in &mut self.variables {
            if fixed.contains_key(name) {
                variable.exposure = Exposure::Fixed;
            } else if expose.is_some_and(|exposed| !exposed.contains(name)) {
                variable.exposure = Exposure::Hidden;
                let complaint = format!("{name} has no default: list it here, or set it in spec.variables");
                let problem = Problem::at(ProblemReason::MissingField, "spec.expose", complaint);
                problems.extend(variable.default.is_none().then_some(problem));
            }
        }
        problems
    }

    /// What is wrong with an instance's values, and a warning for each deprecated variable that it sets.
    pub fn check(&self, given: &Entries) -> Vec<Problem> {
        let problem = |(name, value): (&String, &Value)| {
            let refusal = |why| Some(Problem::at(ProblemReason::NotAllowed, variable_field(name), why));
            let Some(variable) = self.variables.get(name) else {
                return Some(Self::undeclared(variable_field(name), name, self.exposed().map(|(name, _)| name)));
            };
            let deprecated = |advice| Problem::at(ProblemReason::Deprecated, variable_field(name), advice).warning();
            match variable.exposure {
                Exposure::Fixed => refusal("the Module fixes this variable"),
                Exposure::Hidden => refusal("the Module does not expose this variable"),
                Exposure::Exposed => {
                    Self::misfit(name, variable, value).or(variable.deprecation.as_ref().map(deprecated))
                }
            }
        };
        let missing = self.exposed().filter(|(name, it)| it.default.is_none() && !given.contains_key(*name));
        let missing =
            missing.map(|(name, _)| Problem::at(ProblemReason::MissingField, variable_field(name), "is required"));
        given.iter().filter_map(problem).chain(missing).collect()
    }

    /// A problem for each key of a `spec.providers` that names no config of the module.
    pub fn unknown_configs<'a>(&self, keys: impl Iterator<Item = &'a String>) -> Vec<Problem> {
        let problem = |key: &String| {
            let field = Path::default().child(key).under("spec.providers");
            let problem = Problem::at(ProblemReason::UnknownField, field, "the module uses no such provider");
            problem.did_you_mean(names::nearest(key, self.configs.keys().map(String::as_str)))
        };
        keys.filter(|key| !self.configs.contains_key(*key)).map(problem).collect()
    }
}
