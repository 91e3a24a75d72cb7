//! What the user has written, as a Git repository would hold it.

use serde_json::{Value as Json, json};

use super::cloud::{Fields, Kind};
use crate::manifest::{APPROVE_ANNOTATION, PREVENT_DESTROY_ANNOTATION, ReplaceOrder};

pub const GROUP: &str = "sim.tfbridge.dev";
pub const NAMESPACE: &str = "team";
pub const OTHER_NAMESPACE: &str = "other";
/// Begins every password, so that a leak can be found.
pub const PASSWORD: &str = "hunter2-";

#[derive(Default)]
pub struct Repository {
    /// Each reads only earlier ones, so there is no cycle.
    pub resources: Vec<Resource>,
    pub sharing: Sharing,
}

/// What the two namespaces let each other read: everything, or nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Sharing {
    /// There is only one namespace.
    #[default]
    Unused,
    Granted,
    Revoked,
    /// After a time in which no reader held a source in the other namespace.
    GrantedAgain,
}

/// One resource through all its renames.
#[derive(Clone)]
pub struct Resource {
    pub kind: Kind,
    pub namespace: &'static str,
    pub renames: u32,
    /// How often it was removed and brought back.
    pub returns: u32,
    pub is_written: bool,
    pub spec: Spec,
    pub earlier_specs: Vec<Spec>,
    pub order: ReplaceOrder,
    /// `replace: Auto`. Like the order it never changes, so no verdict depends on when an edit was seen.
    pub is_automatic: bool,
    /// Only ever lifted, for the same reason.
    pub is_protected: bool,
    pub import: Option<String>,
    pub moved_from: Option<String>,
    /// Every id stays, as it would in Git.
    pub approvals: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Spec {
    pub name: u8,
    pub zone: u8,
    pub size: u8,
    pub password: u8,
    /// The numbers of other resources.
    pub parent: Option<usize>,
    pub link: Option<usize>,
}

/// The number of the resource that has or had this name.
pub fn number_of(name: &str) -> usize {
    name[1..].split('-').next().unwrap().parse().unwrap()
}

impl Spec {
    pub fn sources(&self) -> impl Iterator<Item = usize> {
        self.parent.into_iter().chain(self.link)
    }
}

impl Resource {
    pub fn new(kind: Kind, order: ReplaceOrder, spec: Spec) -> Self {
        let (renames, returns, earlier_specs, is_automatic, is_protected, import, approvals) = Default::default();
        Self {
            kind,
            namespace: NAMESPACE,
            renames,
            returns,
            is_written: true,
            spec,
            earlier_specs,
            order,
            is_automatic,
            is_protected,
            import,
            moved_from: None,
            approvals,
        }
    }

    pub fn specs(&self) -> impl Iterator<Item = &Spec> {
        self.earlier_specs.iter().chain([&self.spec])
    }
}

impl Repository {
    pub fn name(&self, number: usize) -> String {
        format!("r{number}-{}", self.resources[number].renames)
    }

    pub fn written(&self) -> impl Iterator<Item = usize> {
        (0..self.resources.len()).filter(|&number| self.resources[number].is_written)
    }

    pub fn has(&self, name: &str) -> bool {
        self.resources[number_of(name)].is_written && self.name(number_of(name)) == name
    }

    pub fn are_apart(&self, a: usize, b: usize) -> bool {
        self.resources[a].namespace != self.resources[b].namespace
    }

    /// Whether its spec names a source that it may not read.
    pub fn is_cut_off(&self, number: usize) -> bool {
        self.sharing == Sharing::Revoked && self.resources[number].spec.sources().any(|it| self.are_apart(it, number))
    }

    /// The InputGrants, each with whether it is written.
    pub fn grants(&self) -> impl Iterator<Item = (Json, bool)> {
        [NAMESPACE, OTHER_NAMESPACE].into_iter().map(|namespace| {
            let shared =
                Kind::ALL.map(|kind| json!({"apiVersion": format!("{GROUP}/v1alpha1"), "kind": format!("{kind:?}")}));
            let grant = json!({
                "apiVersion": "tfbridge.dev/v1alpha1",
                "kind": "InputGrant",
                "metadata": {"name": "all", "namespace": namespace},
                "spec": {"namespaceSelector": {}, "resources": shared},
            });
            (grant, matches!(self.sharing, Sharing::Granted | Sharing::GrantedAgain))
        })
    }

    /// Without those that come from inputs.
    pub fn fields(&self, number: usize) -> Fields {
        let Resource { kind, spec, .. } = &self.resources[number];
        Fields {
            name: if kind.is_named() { format!("n{}", spec.name) } else { String::new() },
            zone: format!("z{}", spec.zone),
            size: format!("s{}", spec.size),
            password: format!("{PASSWORD}{}", spec.password),
            label: format!("r{number}"),
            ..Fields::default()
        }
    }

    pub fn manifest(&self, number: usize) -> Json {
        let (resource, fields) = (&self.resources[number], self.fields(number));
        let mut lifecycle = json!({"replaceOrder": resource.order});
        if resource.is_automatic {
            (lifecycle["replace"], lifecycle["replaceOn"]) = ("Auto".into(), json!(["Spec", "Input"]));
        }
        let literal = Json::from_iter(fields.entries().filter(|(_, text)| !text.is_empty()));
        let mut spec = json!({"forProvider": literal, "lifecycle": lifecycle});
        for (field, source) in [("parent", resource.spec.parent), ("link", resource.spec.link)] {
            let Some(source) = source else { continue };
            let kind = format!("{:?}", self.resources[source].kind);
            spec["inputs"][field] = json!({"resource": {"kind": kind, "name": self.name(source)}});
            if self.are_apart(source, number) {
                spec["inputs"][field]["resource"]["namespace"] = self.resources[source].namespace.into();
            }
            spec["expressions"][field] = format!("{field}.id").into();
        }
        if let Some(id) = &resource.import {
            spec["import"] = json!({"id": id});
        }
        if let Some(name) = &resource.moved_from {
            spec["movedFrom"] = json!({"name": name});
        }
        let annotations = json!({APPROVE_ANNOTATION: resource.approvals.join(","), PREVENT_DESTROY_ANNOTATION: resource.is_protected.to_string()});
        json!({
            "apiVersion": format!("{GROUP}/v1alpha1"),
            "kind": format!("{:?}", resource.kind),
            "metadata": {"name": self.name(number), "namespace": resource.namespace, "annotations": annotations},
            "spec": spec,
        })
    }
}
