//! The CRD of Module, and that of the kind which one offers.

use serde_json::{Value as Json, json};

use super::{
    MAX_BYTES, column, condition_column, definition,
    node::{any, described, list, map, object, sentences, typed},
    size_in_kubectl, spec, status, version,
};
use crate::{
    expression::types::Constraint,
    manifest::interface::{Interface, Variable},
    schema::names::{self, KindName},
    status::clipped,
};

/// The label that names the Module of a CRD.
pub const MODULE_LABEL: &str = "tfbridge.dev/module";
/// The longest description and the deepest type, tried in turn until the CRD fits.
const DETAILS: [(usize, usize); 4] = [(usize::MAX, usize::MAX), (200, usize::MAX), (200, 1), (0, 0)];

pub fn module_crd() -> Json {
    let columns = vec![
        condition_column("Ready", "Ready", "status"),
        condition_column("Reason", "Synced", "reason"),
        column("Kind", "string", ".status.kind"),
        column("Revision", "string", ".status.revision"),
        column("Instances", "integer", ".status.instances"),
        column("Waiting", "integer", ".status.waiting"),
    ];
    let version = version("A Terraform module, offered as a kind.", spec::module(), status::module(), columns);
    definition(names::GROUP, &KindName::own(names::MODULE), "Cluster", version)
}

pub fn instance_crd(module: &str, kind: &str, interface: &Interface) -> Json {
    let build = |(longest, depth): (usize, usize)| {
        let cut = |text: String| if longest == 0 { String::new() } else { clipped(&text, longest) };
        let variable = |variable: &Variable| described(of_type(&variable.constraint, depth), &cut(about(variable)));
        let variables = interface.exposed().map(|(name, it)| (name.as_str(), variable(it)));
        let outputs = interface.outputs.iter().filter(|(_, output)| !output.is_sensitive);
        let outputs = outputs.map(|(name, it)| (name.as_str(), any(&cut(sentences([it.description.as_str()])))));
        let spec = spec::instance(object("The module's variables. A null is passed on as null.", variables));
        let status = status::instance(object("The module's outputs, without the sensitive ones and nulls.", outputs));
        let columns = vec![
            condition_column("Ready", "Ready", "status"),
            condition_column("Synced", "Synced", "status"),
            condition_column("Reason", "Synced", "reason"),
            column("Resources", "integer", ".status.resources.total"),
            column("Revision", "string", ".status.revision"),
        ];
        let version = version(&format!("An instance of the Module {module}."), spec, status, columns);
        let mut crd = definition(names::MODULES_GROUP, &KindName::own(kind), "Namespaced", version);
        crd["metadata"]["labels"][MODULE_LABEL] = json!(module);
        crd
    };
    let [fuller @ .., least] = DETAILS;
    fuller.into_iter().map(build).find(|crd| size_in_kubectl(crd) <= MAX_BYTES).unwrap_or_else(|| build(least))
}

/// The CRD neither requires nor defaults a variable, so its description says both.
pub fn about(variable: &Variable) -> String {
    let default = match &variable.default {
        None => "Required.".to_owned(),
        Some(_) if variable.is_sensitive => String::new(),
        Some(value) => format!("Default: {}.", clipped(&value.reveal().to_string(), 200)),
    };
    let deprecation = variable.deprecation.as_ref().map(|advice| format!("Deprecated: {advice}")).unwrap_or_default();
    let secrecy =
        if variable.is_sensitive { "Sensitive: set it from a Secret, with inputs and expressions." } else { "" };
    let text = variable.description.trim();
    let stop = if text.is_empty() || text.ends_with(['.', '!', '?']) { "" } else { "." };
    sentences([&format!("{text}{stop}"), default.as_str(), secrecy, &deprecation])
}

fn of_type(constraint: &Constraint, depth: usize) -> Json {
    let inner = |constraint| of_type(constraint, depth - 1);
    match constraint {
        Constraint::String => typed("string", ""),
        Constraint::Number => typed("number", ""),
        Constraint::Bool => typed("boolean", ""),
        _ if depth == 0 => any(""),
        Constraint::Any => any(""),
        Constraint::List(item) | Constraint::Set(item) => list("", inner(item)),
        Constraint::Tuple(_) => list("", any("")),
        Constraint::Map(item) => map("", inner(item)),
        Constraint::Object(attributes) => {
            object("", attributes.iter().map(|(name, (it, _))| (name.as_str(), inner(it))))
        }
    }
}
