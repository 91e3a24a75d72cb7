//! Version 4 of Terraform's state file. It holds secrets.

pub mod address;
mod read;
mod wire;
mod write;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use self::address::Address;
use crate::value::Path;

#[derive(Clone)]
pub struct StateFile {
    pub heading: Heading,
    pub instances: Vec<StateInstance>,
    /// The last results of its data sources, which are only a cache.
    pub data_sources: BTreeMap<Address, Box<RawValue>>,
}

/// What a state file holds besides resources.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Heading {
    pub lineage: String,
    pub serial: u64,
    pub outputs: BTreeMap<String, Box<RawValue>>,
}

/// An entry of [`Heading::outputs`].
#[derive(Serialize, Deserialize)]
pub struct StateOutput {
    pub value: Box<RawValue>,
    #[serde(rename = "type")]
    pub ty: Box<RawValue>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub sensitive: bool,
}

/// All that stands at one address.
#[derive(Clone)]
pub struct StateInstance {
    pub address: Address,
    pub provider: ProviderAddress,
    pub current: Option<Remote>,
    pub deposed: Vec<Remote>,
    /// Addresses of resources, without keys.
    pub dependencies: Vec<String>,
    pub create_before_destroy: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ProviderAddress {
    /// `host/namespace/name`. Terraform 0.12 wrote only the name.
    pub source: String,
    pub alias: Option<String>,
}

/// One remote object.
#[derive(Clone)]
pub struct Remote {
    pub schema_version: i64,
    /// Raw, because numbers must not round.
    pub attributes: Box<RawValue>,
    /// In the provider's spelling.
    pub sensitive: Vec<Path>,
    /// Base64.
    pub private: String,
    /// With its schema version.
    pub identity: Option<(i64, Box<RawValue>)>,
    pub tainted: bool,
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::*;

    const SAMPLE: &str = include_str!("sample.tfstate");

    fn edited(pointer: &str, key: &str, value: Json) -> String {
        let mut state: Json = serde_json::from_str(SAMPLE).unwrap();
        state.pointer_mut(pointer).unwrap()[key] = value;
        state.to_string()
    }

    #[test]
    fn a_state_file_is_written_back_whole() {
        let state = StateFile::parse(SAMPLE).unwrap();
        let paths: Vec<_> = state.instances[0].current.iter().flat_map(|it| &it.sensitive).collect();
        assert_eq!(serde_json::to_value(paths).unwrap(), json!([r#"login[0].keys["a"]"#]));
        let text = state.print().unwrap();
        assert!(text.contains("123456789012345678901234567890"));
        assert_eq!(serde_json::from_str::<Json>(&text).unwrap(), serde_json::from_str::<Json>(SAMPLE).unwrap());
    }

    #[test]
    fn a_resource_keeps_its_module() {
        let text = edited("/resources/0", "module", json!(r#"module.net["a.b"].module.db"#));
        let state = StateFile::parse(&text).unwrap();
        let address = r#"module.net["a.b"].module.db.db_server.main["a"]"#;
        let again = StateFile::parse(&state.print().unwrap()).unwrap();
        assert!(again.instances.iter().any(|it| it.address.to_string() == address));
    }

    #[test]
    fn what_cannot_be_taken_over_is_named_and_no_value_is_quoted() {
        let (resource, instance) = ("/resources/0", "/resources/0/instances/0");
        for (text, expected) in [
            (" \n".to_owned(), "is empty"),
            (SAMPLE[..SAMPLE.len() / 2].to_owned(), "ends too soon"),
            (edited("", "version", json!(3)), "version 3"),
            (edited("", "version", json!(5)), "version 5"),
            (edited("", "serial", json!("hunter2")), "at serial"),
            (json!({"format_version": "1.0", "values": {}}).to_string(), "show -json"),
            (json!({"version": 3, "backend": {}}).to_string(), "state pull"),
            (json!({"encrypted_data": "hunter2"}).to_string(), "encrypted"),
            (edited(resource, "module", json!("net")), "names no module"),
            (edited(resource, "mode", json!("future")), "db_server.main"),
            (edited(resource, "provider", json!("aws")), "db_server.main"),
            (edited(instance, "attributes", Json::Null), r#"db_server.main["a"]"#),
            (edited(instance, "private", json!("hunter2!")), "base64"),
            (edited(instance, "status", json!("future")), "status"),
            (edited("/resources/0/instances/1", "deposed", json!("")), "twice"),
        ] {
            let message = StateFile::parse(&text).err().unwrap().join("\n");
            assert!(message.contains(expected) && !message.contains("hunter2"), "{expected}: {message}");
        }
    }

    #[test]
    fn instances_that_cannot_share_a_resource_are_refused() {
        type Edit = fn(&mut StateInstance);
        let edits: [(Edit, &str); 3] = [
            (|_| (), "twice"),
            (|other| other.address.key = None, "kinds of key"),
            (
                |other| (other.address, other.provider.alias) = (r#"db_server.main["b"]"#.parse().unwrap(), None),
                "provider",
            ),
        ];
        for (edit, expected) in edits {
            let mut state = StateFile::parse(SAMPLE).unwrap();
            let mut other = state.instances[0].clone();
            edit(&mut other);
            state.instances.push(other);
            assert!(state.print().err().unwrap().contains(expected), "{expected}");
        }
    }
}
