//! `terraform_remote_state`. Reading one takes files, so that is left to the runner.

use crate::{
    schema::Diagnostic,
    value::{Path, Value},
};

pub const NOT_READ: &str = "terraform_remote_state is read only in a local run of .tf files. \
    In a manifest, read the resource itself, or a ConfigMap or a Secret with its values";

const BACKENDS: [&str; 14] = [
    "azurerm",
    "cloud",
    "consul",
    "cos",
    "gcs",
    "http",
    "inmem",
    "kubernetes",
    "local",
    "oci",
    "oss",
    "pg",
    "remote",
    "s3",
];

pub fn validate(config: &Value) -> Vec<Diagnostic> {
    let at = |name: &str, summary: String| Diagnostic {
        path: Path::default().child(name),
        ..Diagnostic::error(summary, "")
    };
    let is_misshapen = |value: &Value| !value.is_null() && !value.is_unknown() && value.entries().is_none();
    let misshapen = ["config", "defaults"].into_iter().filter(|name| is_misshapen(config.get(name)));
    let mut found = Vec::from_iter(misshapen.map(|name| at(name, "expected an object".to_owned())));
    if config.get("backend").as_str().is_some_and(|backend| !BACKENDS.contains(&backend)) {
        found.push(at("backend", format!("expected one of {}", BACKENDS.join(", "))));
    }
    found
}
