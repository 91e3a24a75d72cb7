//! The way back to Terraform: what a record keeps for it, and records as the instances of a state file.

use std::collections::{BTreeSet, HashMap};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Record, object::RemoteObject};
use crate::{
    manifest::{DEFAULT_NAMESPACE, Mode, ObjectRef, ReplaceOrder},
    schema::Block,
    statefile::{
        ProviderAddress, Remote, StateInstance,
        address::{self, ADDRESS_ANNOTATION, Address},
    },
    status::Action,
    value::{Path, Value},
};

/// How Terraform knows an object. A text is empty where nothing is known.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct InTerraform {
    pub address: String,
    /// Of its provider.
    pub source: String,
    pub alias: String,
    /// In the provider's spelling. Unlike a record's secret paths these leave out echoes, because Terraform plans
    /// an update wherever the marks in its state differ from its own.
    pub sensitive: Vec<Path>,
}

impl InTerraform {
    pub fn inherit(&mut self, instance: &StateInstance) {
        self.source.clone_from(&instance.provider.source);
        self.alias = instance.provider.alias.clone().unwrap_or_default();
        self.sensitive = instance.current.iter().chain(&instance.deposed).flat_map(|it| it.sensitive.clone()).collect();
    }

    /// Adds the marks of the schema and of `config`, a view. Marks that neither has go once the object matches the spec.
    /// Where Terraform marked a value more or less finely, its mark stands.
    pub fn note_marks(&mut self, block: &Block, state: &Value, config: &Value, is_settled: bool) {
        let wire = |view: &Path| Some(block.wire_path(view).ok()?.0);
        // Terraform marks a set as a whole, and `view_path` stops at one.
        let outside_sets = |view: &Path| wire(&block.view_path(&wire(view)?));
        let marks = [config.secret_paths(), block.view(state).secret_paths()].concat();
        let marks: Vec<Path> = marks.iter().filter_map(outside_sets).filter(|path| !path.is_empty()).collect();
        // Terraform also marks what is null.
        let holds_nothing = |path: &Path| state.at(path).is_some_and(Value::is_null);
        self.sensitive.retain(|old| !is_settled || holds_nothing(old) || marks.iter().any(|mark| mark.overlaps(old)));
        for mark in marks {
            if self.sensitive.iter().all(|old| !old.overlaps(&mark)) {
                self.sensitive.push(mark);
            }
        }
    }
}

/// Fails with every record that a state file cannot express, and why.
pub fn export(records: &[(ObjectRef, Bytes)]) -> Result<Vec<StateInstance>, Vec<(ObjectRef, String)>> {
    let (mut placed, mut refused) = (Vec::new(), Vec::new());
    let mut owners: HashMap<Address, &ObjectRef> = HashMap::new();
    for (id, bytes) in records {
        match Record::decode(bytes).and_then(|record| Ok((record.terraform_address(id)?, record))) {
            Ok((_, record)) if record.current.is_none() && record.deposed.is_empty() => {}
            Ok((address, record)) => {
                refused.extend(owners.insert(address.clone(), id).map(|other| (id.clone(), clash(&address, other))));
                placed.push((address, record));
            }
            Err(why) => refused.push((id.clone(), why)),
        }
    }
    let resources = owners.iter().map(|(address, id)| (*id, address.block().to_string()));
    let resources = resources.collect();
    let instances = placed.into_iter().map(|(address, record)| record.instance(address, &resources));
    if refused.is_empty() { Ok(instances.collect()) } else { Err(refused) }
}

fn clash(address: &Address, other: &ObjectRef) -> String {
    format!(
        "{other} in namespace {} has the address {address} too. \
        Give one of them another in the annotation {ADDRESS_ANNOTATION}, and apply",
        other.namespace
    )
}

impl Record {
    fn terraform_address(&self, id: &ObjectRef) -> Result<Address, String> {
        if self.object != *id {
            return Err(format!("the record is that of {}", self.object));
        }
        if self.intent().is_some_and(|intent| intent.action == Action::Create) {
            return Err("a create was started and its result is not recorded, so Terraform could make the object \
                twice. `tfbridge plan` says how to go on"
                .to_owned());
        }
        if self.lifecycle.mode == Mode::Observe {
            return Err("it is only observed, and Terraform would change or destroy it. \
                Forget it with `tfbridge state rm`"
                .to_owned());
        }
        if self.terraform.address.is_empty() {
            let prefix = if id.namespace == DEFAULT_NAMESPACE { String::new() } else { format!("{}-", id.namespace) };
            let name = address::identifier(&format!("{prefix}{}", id.name));
            return Ok(Address {
                module: Default::default(),
                mode: Default::default(),
                type_name: self.type_name.clone(),
                name,
                key: None,
            });
        }
        match self.terraform.address.parse::<Address>() {
            Ok(address) if address.type_name == self.type_name => Ok(address),
            Ok(address) => Err(format!("{ADDRESS_ANNOTATION} is {address}, but its type is {}", self.type_name)),
            Err(why) => Err(format!("{ADDRESS_ANNOTATION}: {why}")),
        }
    }

    fn instance(&self, address: Address, resources: &HashMap<&ObjectRef, String>) -> StateInstance {
        let own = address.block().to_string();
        let dependencies: BTreeSet<&String> = self.reads.iter().filter_map(|read| resources.get(read)).collect();
        StateInstance {
            address,
            provider: self.provider_address(),
            current: self.current.as_ref().map(|stored| self.remote(stored)),
            deposed: self.deposed.iter().map(|stored| self.remote(stored)).collect(),
            dependencies: dependencies.into_iter().filter(|other| **other != own).cloned().collect(),
            create_before_destroy: self.lifecycle.replace_order == ReplaceOrder::CreateFirst,
        }
    }

    fn provider_address(&self) -> ProviderAddress {
        let stored = self.current.iter().chain(&self.deposed).map(|stored| &stored.provider_source);
        let source = [&self.terraform.source].into_iter().chain(stored).find(|source| !source.is_empty());
        let (config, alias) = (&self.provider_config.name, &self.terraform.alias);
        let is_original = !alias.is_empty() && address::config_name(Some(alias)) == *config;
        let alias = if is_original { Some(alias.clone()) } else { address::alias_of(config) };
        ProviderAddress { source: source.cloned().unwrap_or_default(), alias }
    }

    fn remote(&self, stored: &RemoteObject) -> Remote {
        Remote {
            schema_version: stored.schema_version,
            attributes: stored.state.clone(),
            sensitive: self.terraform.sensitive.clone(),
            private: stored.private.clone(),
            identity: stored.identity.as_ref().map(|identity| (identity.version, identity.value.clone())),
            tainted: stored.tainted,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample(edit: impl FnOnce(&mut Record)) -> (ObjectRef, Bytes) {
        let mut record = Record::decode(include_bytes!("samples/record-1.json")).unwrap();
        record.conclude();
        edit(&mut record);
        (record.object.clone(), record.encode())
    }

    #[test]
    fn a_record_keeps_its_address_or_gets_one() {
        let group = sample(|record| {
            (record.object, record.type_name) = (record.reads.remove(0), "aws_db_subnet_group".into());
            record.terraform = InTerraform::default();
        });
        let [database, group] = &export(&[sample(|_| ()), group]).ok().unwrap()[..] else { panic!() };
        assert_eq!(database.address.to_string(), r#"aws_db_instance.main["eu"]"#);
        assert_eq!(database.provider.to_string(), r#"provider["registry.opentofu.org/hashicorp/aws"].production"#);
        assert_eq!(database.dependencies, ["aws_db_subnet_group.shop_private"]);
        assert!(database.create_before_destroy && database.current.as_ref().unwrap().tainted);
        assert_eq!(database.deposed.len(), 1);
        assert_eq!(group.provider.to_string(), r#"provider["registry.terraform.io/hashicorp/aws"].production"#);
    }

    #[test]
    fn what_a_state_file_cannot_express_is_refused() {
        let (id, _) = sample(|_| ());
        for (records, expected) in [
            (vec![(id.clone(), Bytes::from_static(include_bytes!("samples/record-1.json")))], "a create was started"),
            (vec![(id.clone(), Bytes::from_static(b"{"))], "corrupt"),
            (vec![(id, sample(|record| record.object.name = "other".into()).1)], "that of DbInstance/other"),
            (vec![sample(|record| record.lifecycle.mode = Mode::Observe)], "only observed"),
            (vec![sample(|record| record.terraform.address = "main".into())], "not an address"),
            (vec![sample(|record| record.terraform.address = "aws_vpc.main".into())], "its type is"),
            (vec![sample(|_| ()), sample(|record| record.object.name = "copy".into())], "has the address"),
        ] {
            assert!(export(&records).err().unwrap()[0].1.contains(expected), "{expected}");
        }
    }
}
