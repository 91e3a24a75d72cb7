//! What `explain` says of the kind that a Module offers. These types are its JSON output.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow};
use serde::Serialize;
use serde_json::Value as Json;

use super::suggestion;
use crate::{
    expression::types::Constraint,
    manifest::interface::{Output, Variable},
    runner::instance::offer::Offer,
    schema::names,
    value::Value,
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ModulePage {
    pub class: &'static str,
    pub api_version: String,
    pub kind: String,
    pub module: String,
    pub revision: String,
    /// The keys of `spec.providers` that an instance may set.
    pub providers: Vec<String>,
    /// The field that was asked about, named by its whole path.
    pub field: Option<Field>,
    /// The attributes inside that field.
    pub fields: Vec<Field>,
    pub variables: Vec<Field>,
    pub outputs: Vec<Field>,
}

#[derive(Default, Serialize)]
pub struct Field {
    pub name: String,
    /// An output has none.
    #[serde(rename = "type")]
    pub ty: Option<String>,
    pub description: String,
    pub required: bool,
    /// Absent if there is none, or if it is sensitive.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default: Option<Json>,
    pub sensitive: bool,
    /// What to do instead.
    pub deprecation: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<Field>,
}

type Attributes = BTreeMap<String, (Constraint, Option<Value>)>;

fn attributes_in(constraint: &Constraint) -> Option<&Attributes> {
    match constraint {
        Constraint::Object(attributes) => Some(attributes),
        Constraint::List(item) | Constraint::Set(item) | Constraint::Map(item) => attributes_in(item),
        _ => None,
    }
}

/// Without the attributes of objects, which are fields of their own.
fn type_name(constraint: &Constraint) -> String {
    match constraint {
        Constraint::Object(_) => "object".into(),
        Constraint::List(item) => format!("list({})", type_name(item)),
        Constraint::Set(item) => format!("set({})", type_name(item)),
        Constraint::Map(item) => format!("map({})", type_name(item)),
        Constraint::Tuple(items) => format!("tuple({})", Vec::from_iter(items.iter().map(type_name)).join(", ")),
        other => other.to_string(),
    }
}

fn inside(constraint: &Constraint, sensitive: bool, recursive: bool) -> Vec<Field> {
    let attributes = attributes_in(constraint).into_iter().flatten();
    attributes.map(|(name, (it, default))| Field::typed(name, it, default.as_ref(), sensitive, recursive)).collect()
}

impl Field {
    fn typed(name: &str, constraint: &Constraint, default: Option<&Value>, sensitive: bool, recursive: bool) -> Self {
        Self {
            name: name.to_owned(),
            ty: Some(type_name(constraint)),
            required: default.is_none(),
            default: default.filter(|_| !sensitive).map(Value::reveal),
            sensitive,
            fields: if recursive { inside(constraint, sensitive, true) } else { Vec::new() },
            ..Self::default()
        }
    }

    fn variable(name: &str, variable: &Variable, recursive: bool) -> Self {
        Self {
            description: variable.description.trim().to_owned(),
            deprecation: variable.deprecation.clone(),
            ..Self::typed(name, &variable.constraint, variable.default.as_ref(), variable.is_sensitive, recursive)
        }
    }

    fn output(name: &str, output: &Output) -> Self {
        let description = output.description.trim().to_owned();
        Self { name: name.to_owned(), description, sensitive: output.is_sensitive, ..Self::default() }
    }
}

fn no_field<'a>(owner: &str, name: &str, known: impl Iterator<Item = &'a String>) -> anyhow::Error {
    anyhow!("{owner} has no field {name:?}{}", suggestion(names::nearest(name, known.map(String::as_str))))
}

impl ModulePage {
    /// A name in `path` that neither `variables` nor `outputs` leads is a variable's, or else an output's.
    pub fn new(offer: &Offer, path: &[&str], recursive: bool) -> Result<Self> {
        let (revision, interface) = (&offer.revision, &offer.interface);
        let is_fixed = |key: &str| {
            [Some(key), key.split('.').next()].into_iter().flatten().any(|it| revision.providers.contains_key(it))
        };
        let mut page = Self {
            class: "Instance",
            api_version: format!("{}/{}", names::MODULES_GROUP, names::VERSION),
            kind: revision.kind.clone(),
            module: revision.module.clone(),
            revision: offer.id.clone(),
            providers: interface.configs.keys().filter(|key| !is_fixed(key)).cloned().collect(),
            field: None,
            fields: Vec::new(),
            variables: Vec::new(),
            outputs: Vec::new(),
        };
        let path = Vec::from_iter(path.iter().map(|step| step.split('[').next().unwrap_or(step)));
        let (has_variables, has_outputs, path) = match &path[..] {
            ["spec", "variables", rest @ ..] | ["variables", rest @ ..] => (true, false, rest),
            ["status", "outputs", rest @ ..] | ["outputs", rest @ ..] => (false, true, rest),
            all => (true, true, all),
        };
        let variables = || interface.exposed().filter(|_| has_variables);
        let outputs = || interface.outputs.iter().filter(|_| has_outputs);
        let Some((first, rest)) = path.split_first() else {
            page.variables = variables().map(|(name, it)| Field::variable(name, it, recursive)).collect();
            page.outputs = outputs().map(|(name, it)| Field::output(name, it)).collect();
            return Ok(page);
        };
        let (mut field, mut constraint) =
            match (variables().find(|(name, _)| name == first), outputs().find(|(name, _)| name == first)) {
                (Some((name, it)), _) => (Field::variable(&format!("variables.{name}"), it, false), &it.constraint),
                (_, Some((name, it))) => (Field::output(&format!("outputs.{name}"), it), &Constraint::Any),
                _ if has_variables && interface.variables.contains_key(*first) => {
                    return Err(anyhow!("Module/{} does not expose the variable {first}", page.module));
                }
                _ => {
                    let known = variables().map(|(name, _)| name).chain(outputs().map(|(name, _)| name));
                    return Err(no_field(&page.kind, first, known));
                }
            };
        for step in rest {
            let attributes = attributes_in(constraint);
            let (inner, default) = attributes
                .and_then(|all| all.get(*step))
                .ok_or_else(|| no_field(&field.name, step, attributes.into_iter().flat_map(BTreeMap::keys)))?;
            field = Field::typed(&format!("{}.{step}", field.name), inner, default.as_ref(), field.sensitive, false);
            constraint = inner;
        }
        (page.fields, page.field) = (inside(constraint, field.sensitive, recursive), Some(field));
        Ok(page)
    }
}
