//! A Module and its instances as the user has written them, and the remote objects that they stand for.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value as Json, json};

use super::judge::Ledger;
use crate::{
    manifest::{APPROVE_ANNOTATION, Mode},
    simulation::{
        cloud::Fields,
        repository::{NAMESPACE, PASSWORD},
    },
};

pub const MODULE: &str = "site";

#[derive(Default)]
pub struct Platform {
    pub design: Design,
    pub earlier_designs: Vec<Design>,
    /// The network has `create_before_destroy`.
    pub creates_first: bool,
    /// `rollout: Approve`.
    pub approves_revisions: bool,
    /// Each stays until nothing is left of it.
    pub instances: BTreeMap<&'static str, Instance>,
    /// What a local run is given with `--approve`.
    pub approvals: Vec<String>,
    pub ledger: Ledger,
}

/// One revision of the Module.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Design {
    /// Of the network, whose subnets are replaced with it.
    pub zone: u8,
    /// Of the database.
    pub size: u8,
    /// Part of the database's address. It moves there from all others.
    pub place: u8,
    pub lacks_queue: bool,
}

#[derive(Clone, Default)]
pub struct Instance {
    pub variables: Variables,
    pub earlier_variables: Vec<Variables>,
    pub mode: Mode,
    /// Set only at rest and never taken back, so that no verdict depends on when an edit was seen.
    pub abandons: bool,
    pub is_deleted: bool,
    pub approval: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Variables {
    pub subnets: BTreeSet<char>,
    /// Of the database, whose schema is replaced with it.
    pub zone: u8,
    pub password: u8,
}

impl Design {
    pub const PLACES: u8 = 3;

    fn text(&self, creates_first: bool) -> String {
        let Self { zone, size, place, lacks_queue } = self;
        let queue = r#"resource "sim_queue" "jobs" {
              name  = var.name
              link  = sim_network.net.id
              label = "${var.name}-jobs"
            }"#;
        let queue = if *lacks_queue { "" } else { queue };
        let moved = |from| format!("moved {{\n from = sim_database.db_{from}\n to = sim_database.db_{place}\n}}\n");
        // Two moves may not end at one address, so the others form a chain.
        let others = Vec::from_iter((0..Self::PLACES).filter(|other| other != place));
        let chain =
            format!("moved {{\n from = sim_database.db_{}\n to = sim_database.db_{}\n}}\n", others[0], others[1]);
        let moves = chain + &moved(others[1]);
        format!(
            r#"
            variable "name" {{ type = string }}
            variable "zone" {{ type = string }}
            variable "subnets" {{ type = set(string) }}
            variable "password" {{ sensitive = true }}
            resource "sim_network" "net" {{
              zone  = "z{zone}"
              label = "${{var.name}}-net"
              lifecycle {{ create_before_destroy = {creates_first} }}
            }}
            resource "sim_subnet" "sub" {{
              for_each = var.subnets
              parent   = sim_network.net.id
              label    = "${{var.name}}-sub-${{each.key}}"
            }}
            resource "sim_database" "db_{place}" {{
              name     = var.name
              zone     = var.zone
              size     = "s{size}"
              password = var.password
              label    = "${{var.name}}-db"
            }}
            resource "sim_schema" "tables" {{
              name   = "tables"
              parent = sim_database.db_{place}.id
              link   = sim_network.net.id
              label  = "${{var.name}}-tables"
            }}
            {queue}
            {moves}
            output "subnets" {{ value = {{ for key, subnet in sim_subnet.sub : key => subnet.id }} }}
            output "password" {{
              value     = sim_database.db_{place}.password
              sensitive = true
            }}
            "#
        )
    }
}

/// The label of the object that has this address in that instance.
pub fn label_of(instance: &str, address: &str) -> Option<String> {
    let name = address.split(['.', '_']).nth(2)?;
    Some(format!("{instance}-{}", name.replace("[\"", "-").replace("\"]", "")))
}

/// The instance that a label or the name of a child belongs to.
pub fn instance_of(label: &str) -> &str {
    label.split('-').next().unwrap()
}

/// Whether the child of this name is the one for that label.
pub fn stands_for(child: &str, label: &str) -> bool {
    child.strip_prefix(label).is_some_and(|rest| rest.starts_with('-'))
}

impl Platform {
    pub fn module(&self) -> Json {
        let rollout = if self.approves_revisions { "Approve" } else { "Automatic" };
        json!({
            "apiVersion": "tfbridge.dev/v1alpha1",
            "kind": "Module",
            "metadata": {"name": MODULE},
            "spec": {"files": {"main.tf": self.design.text(self.creates_first)}, "rollout": rollout},
        })
    }

    pub fn manifest(&self, name: &str) -> Json {
        let Instance { variables: Variables { subnets, zone, password }, mode, abandons, approval, .. } =
            &self.instances[name];
        let (zone, password) = (format!("z{zone}"), format!("{PASSWORD}{password}"));
        json!({
            "apiVersion": "modules.tfbridge.dev/v1alpha1",
            "kind": "Site",
            "metadata": {"name": name, "namespace": NAMESPACE, "annotations": {APPROVE_ANNOTATION: approval}},
            "spec": {
                "variables": {"name": name, "zone": zone, "subnets": subnets, "password": password},
                "lifecycle": {"mode": mode, "deletion": if *abandons { "Abandon" } else { "Delete" }, "interval": "2m"},
            },
        })
    }

    pub fn written(&self) -> impl Iterator<Item = &'static str> {
        self.instances.iter().filter(|(_, instance)| !instance.is_deleted).map(|(name, _)| *name)
    }

    /// The objects of an instance that is not deleted. `parent` and `link` are labels in the place of IDs.
    pub fn wanted(&self, name: &str) -> Vec<Fields> {
        let (variables, label) = (&self.instances[name].variables, |role: &str| format!("{name}-{role}"));
        let object = |role: &str| Fields { label: label(role), ..Fields::default() };
        let database = Fields {
            name: name.into(),
            zone: format!("z{}", variables.zone),
            size: format!("s{}", self.design.size),
            password: format!("{PASSWORD}{}", variables.password),
            ..object("db")
        };
        let network = Fields { zone: format!("z{}", self.design.zone), ..object("net") };
        let schema = Fields { name: "tables".into(), parent: label("db"), link: label("net"), ..object("tables") };
        let queue = Fields { name: name.into(), link: label("net"), ..object("jobs") };
        let subnet = |key| Fields { parent: label("net"), ..object(&format!("sub-{key}")) };
        let all = [database, network, schema].into_iter().chain((!self.design.lacks_queue).then_some(queue));
        all.chain(variables.subnets.iter().map(subnet)).collect()
    }

    pub fn wanted_labels(&self) -> BTreeSet<String> {
        self.written().flat_map(|name| self.wanted(name)).map(|fields| fields.label).collect()
    }
}
