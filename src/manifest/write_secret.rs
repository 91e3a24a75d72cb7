//! `spec.writeSecret`, and what is wrong with one whatever the values.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::{Compiled, Expressions, Spec};
use crate::{
    schema::names,
    status::{Problem, ProblemReason},
    value::Path,
};

/// What a key calls the object itself. It hides an input of that name.
pub const SELF: &str = "self";
const MAX_NAME: usize = 253;
const MAX_LABEL: usize = 63;
/// Kubernetes makes a login of such a Secret, which the author of the manifest may have no right to create.
const LOGIN_TYPES: [&str; 2] = ["kubernetes.io/service-account-token", "bootstrap.kubernetes.io/token"];

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WriteSecret {
    pub name: String,
    /// Expressions over `self` and the inputs. Without them, every sensitive attribute is written.
    pub keys: Option<Expressions>,
    #[serde(default, rename = "type")]
    pub type_name: String,
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    #[serde(default)]
    pub annotations: BTreeMap<String, String>,
}

pub fn is_key_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-._".contains(c)
}

pub fn field_of_key(key: &str) -> String {
    Path::default().child(key).under("spec.writeSecret.keys")
}

fn is_name(text: &str) -> bool {
    let is_name_char = |c: char| is_key_char(c) && c != '_' && !c.is_ascii_uppercase();
    !text.is_empty() && text.len() <= MAX_NAME && text.chars().all(is_name_char)
}

fn is_label_text(text: &str) -> bool {
    let is_end = |c: char| c.is_ascii_alphanumeric();
    text.len() <= MAX_LABEL && text.chars().all(is_key_char) && text.starts_with(is_end) && text.ends_with(is_end)
}

fn complaint_about_metadata_key(key: &str) -> Option<&'static str> {
    let (prefix, name) = key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    // Records and children are recognised by such labels.
    if prefix.is_some_and(|prefix| prefix == names::GROUP || prefix.ends_with(&format!(".{}", names::GROUP))) {
        return Some("this prefix is tfbridge's own");
    }
    let is_valid = prefix.is_none_or(is_name) && is_label_text(name);
    (!is_valid).then_some("a key is [DOMAIN/]NAME, with up to 63 letters, digits and inner -, _ and . in the name")
}

impl Spec {
    /// The names of the inputs that one key of `writeSecret` reads.
    pub fn inputs_of_key(&self, key: &Compiled) -> BTreeSet<String> {
        key.variables().into_iter().filter(|name| name != SELF && self.input_names.contains(name)).collect()
    }

    /// The same for all its keys.
    pub fn inputs_of_secret(&self) -> BTreeSet<String> {
        let keys = self.write_secret.iter().flat_map(|wanted| wanted.keys.iter().flatten());
        keys.flat_map(|(_, key)| self.inputs_of_key(key)).collect()
    }
}

impl WriteSecret {
    pub fn problems(&self, spec: &Spec) -> Vec<Problem> {
        let mut problems = Vec::new();
        let mut invalid =
            |field: &str, complaint: &str| problems.push(Problem::at(ProblemReason::InvalidValue, field, complaint));
        if !is_name(&self.name) {
            invalid("spec.writeSecret.name", "a Secret's name has lower-case letters, digits, - and .");
        }
        if LOGIN_TYPES.contains(&self.type_name.as_str()) {
            invalid("spec.writeSecret.type", "a Secret of this type is a login to the cluster, and is never written");
        }
        for (key, expression) in self.keys.iter().flatten() {
            if key.is_empty() || key.len() > MAX_NAME || !key.chars().all(is_key_char) {
                invalid(&field_of_key(key), "a Secret's key has letters, digits, -, _ and .");
            }
            if let Some(name) = spec.ephemeral_read_by(expression).filter(|name| name != SELF) {
                invalid(&field_of_key(key), &format!("{name} is ephemeral, and so cannot be kept in a Secret"));
            }
        }
        for (part, entries) in [("labels", &self.labels), ("annotations", &self.annotations)] {
            for (key, value) in entries {
                let field = Path::default().child(part).child(key).under("spec.writeSecret");
                if let Some(complaint) = complaint_about_metadata_key(key) {
                    invalid(&field, complaint);
                } else if part == "labels" && !value.is_empty() && !is_label_text(value) {
                    invalid(&field, "a label has up to 63 letters, digits and inner -, _ and .");
                }
            }
        }
        problems
    }
}
