//! The spec of a Module, and the marks that tie an instance's children to it.

use std::{
    collections::BTreeMap,
    path::{Component, Path},
};

use heck::ToUpperCamelCase;
use serde::Deserialize;
use serde_json::{Map, Value as Json};

use super::{ConfigRef, Manifest, Mode, Rollout, Spec, spec::parse_whole};
use crate::{
    schema::names,
    status::{Problem, ProblemReason},
    value,
};

/// On a child and on its Secret: the name of the instance.
pub const INSTANCE_LABEL: &str = "tfbridge.dev/instance";
/// While a child has it, its remote object is not deleted. The garbage collector, for one, has no approval.
pub const HELD_FINALIZER: &str = "tfbridge.dev/held-by-instance";
/// The fields of `lifecycle` that an instance has, and passes on to its children.
pub const INSTANCE_LIFECYCLE: [&str; 3] = ["mode", "deletion", "interval"];
/// With `List` added, a kind must still fit in a DNS label.
const MAX_KIND: usize = 59;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ModuleSpec {
    pub source: Option<String>,
    pub version: Option<String>,
    /// Text, by its path.
    pub files: BTreeMap<String, String>,
    /// Never empty once it is parsed.
    pub kind: String,
    pub variables: Map<String, Json>,
    pub expose: Option<Vec<String>>,
    pub providers: BTreeMap<String, ConfigRef>,
    pub rollout: Rollout,
}

impl ModuleSpec {
    pub fn parse(module: &Manifest) -> Result<Self, Vec<Problem>> {
        let spec = Self { kind: kind_of(module), ..parse_whole(module.raw_spec())? };
        let mut problems = Vec::new();
        let mut check = |holds: bool, field: &str, complaint: &str| {
            problems.extend((!holds).then(|| Problem::at(ProblemReason::InvalidValue, field, complaint)));
        };
        check(names::is_label(&module.id.name), "metadata.name", "use up to 63 lower-case letters, digits and '-'");
        let is_kind = spec.kind.starts_with(|first: char| first.is_ascii_uppercase())
            && spec.kind.chars().all(|letter| letter.is_ascii_alphanumeric());
        let rule = format!("use up to {MAX_KIND} letters and digits, and begin with a capital");
        check(is_kind && spec.kind.len() <= MAX_KIND, "spec.kind", &rule);
        check(spec.source.is_some() == spec.files.is_empty(), "spec.source", "give either source or files");
        check(spec.version.is_none() || spec.source.is_some(), "spec.version", "only a source has a version");
        for name in spec.files.keys() {
            let is_inside = Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
            let field = value::Path::default().child(name).under("spec.files");
            check(is_inside && !name.is_empty(), &field, "expected a path such as main.tf or child/main.tf");
        }
        if problems.is_empty() { Ok(spec) } else { Err(problems) }
    }
}

/// The kind that a Module asks for, whatever else is wrong with it.
pub fn kind_of(module: &Manifest) -> String {
    let named = module.raw_spec()["kind"].as_str().filter(|kind| !kind.is_empty());
    named.map_or_else(|| module.id.name.to_upper_camel_case(), str::to_owned)
}

/// A value that cannot be read counts as `Approve`.
pub fn rollout_of(module: &Manifest) -> Rollout {
    let named = Option::deserialize(&module.raw_spec()["rollout"]);
    named.map_or(Rollout::Approve, Option::unwrap_or_default)
}

/// What a resource's spec may have, and an instance's may not.
pub(super) fn instance_problems(json: &Json, spec: &Spec) -> Vec<Problem> {
    let mut problems = Vec::new();
    let of_resources = serde_json::json!(spec.lifecycle);
    for key in json["lifecycle"].as_object().into_iter().flat_map(Map::keys) {
        let is_parsed = of_resources.get(key).is_some() && !json["lifecycle"][key].is_null();
        if is_parsed && !INSTANCE_LIFECYCLE.contains(&key.as_str()) {
            let complaint = "an instance has only mode, deletion and interval; the module decides the rest";
            problems.push(Problem::at(ProblemReason::NotAllowed, format!("spec.lifecycle.{key}"), complaint));
        }
    }
    if spec.lifecycle.mode == Mode::Observe {
        problems.push(Problem::at(ProblemReason::InvalidValue, "spec.lifecycle.mode", "expected Manage or Approve"));
    }
    for name in spec.ephemeral_inputs() {
        let field = value::Path::default().child(name).under("spec.inputs");
        problems.push(Problem::at(ProblemReason::NotAllowed, field, "an instance would have to store this value"));
    }
    problems
}
