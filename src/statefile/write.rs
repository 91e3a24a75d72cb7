//! Writing a state file.

use std::mem::discriminant;

use super::{Remote, StateFile, StateInstance, address::Address, wire};

/// Terraform wants a version here. Every release from this one on reads the file.
const WRITTEN_BY: &str = "1.0.0";

impl StateFile {
    /// Refuses instances that Terraform could not hold side by side.
    pub fn print(&self) -> Result<String, String> {
        let mut instances: Vec<&StateInstance> = self.instances.iter().collect();
        instances.sort_by_key(|instance| &instance.address);
        let resource_of = |instance: &StateInstance| Address { key: None, ..instance.address.clone() };
        let resources = instances.chunk_by(|a, b| resource_of(a) == resource_of(b));
        let file = wire::File {
            version: wire::VERSION,
            terraform_version: WRITTEN_BY.to_owned(),
            serial: self.heading.serial,
            lineage: self.heading.lineage.clone(),
            outputs: self.heading.outputs.clone(),
            resources: resources.map(resource).collect::<Result<_, _>>()?,
        };
        serde_json::to_string_pretty(&file).map(|text| text + "\n").map_err(|error| error.to_string())
    }
}

fn resource(instances: &[&StateInstance]) -> Result<wire::Resource, String> {
    instances.array_windows().try_for_each(|[a, b]| check_siblings(a, b))?;
    let first = instances[0];
    Ok(wire::Resource {
        module: first.address.module.to_string(),
        mode: wire::MANAGED.to_owned(),
        type_name: first.address.type_name.clone(),
        name: first.address.name.clone(),
        provider: first.provider.to_string(),
        instances: instances.iter().flat_map(|instance| objects(instance)).collect(),
    })
}

fn check_siblings(a: &StateInstance, b: &StateInstance) -> Result<(), String> {
    let kind = |instance: &StateInstance| instance.address.key.as_ref().map(discriminant);
    let fault = match () {
        () if a.address == b.address => return Err(format!("{} would be there twice", a.address)),
        () if kind(a) != kind(b) => "different kinds of key",
        () if a.provider.alias != b.provider.alias => "different provider configurations",
        () => return Ok(()),
    };
    Err(format!("{} and {} are one resource to Terraform, but have {fault}", a.address, b.address))
}

fn objects(instance: &StateInstance) -> impl Iterator<Item = wire::Object> {
    let current = instance.current.iter().map(|remote| object(instance, remote, String::new()));
    let deposed =
        instance.deposed.iter().zip(1u32..).map(|(remote, key)| object(instance, remote, format!("{key:08x}")));
    current.chain(deposed)
}

fn object(instance: &StateInstance, remote: &Remote, deposed: String) -> wire::Object {
    let (identity_schema_version, identity) = remote.identity.clone().unzip();
    wire::Object {
        index_key: instance.address.key.clone(),
        status: if remote.tainted { wire::TAINTED } else { "" }.to_owned(),
        deposed,
        schema_version: remote.schema_version,
        attributes: Some(remote.attributes.clone()),
        sensitive_attributes: Some(remote.sensitive.iter().map(|path| path.iter().map(Into::into).collect()).collect()),
        identity_schema_version,
        identity,
        private: remote.private.clone(),
        dependencies: instance.dependencies.clone(),
        create_before_destroy: instance.create_before_destroy,
    }
}
