//! Finds the manifest of each instance in a state file.

use std::collections::HashMap;

use crate::{
    manifest::ObjectRef,
    statefile::{
        StateInstance,
        address::{Address, Key},
    },
};

/// Fails with the addresses that no manifest has.
pub fn pair(
    instances: Vec<StateInstance>,
    mut manifests: HashMap<Address, ObjectRef>,
) -> Result<HashMap<ObjectRef, StateInstance>, Vec<Address>> {
    let (exact, others): (Vec<_>, Vec<_>) = instances.into_iter().partition(|it| manifests.contains_key(&it.address));
    let (mut paired, mut orphans) = (HashMap::new(), Vec::new());
    for instance in exact.into_iter().chain(others) {
        match manifests.remove(&instance.address).or_else(|| manifests.remove(&implied_move(&instance.address)?)) {
            Some(object) => drop(paired.insert(object, instance)),
            None => orphans.push(instance.address),
        }
    }
    if orphans.is_empty() { Ok(paired) } else { Err(orphans) }
}

/// Terraform moves an instance by itself when `count` is added to its resource or removed.
fn implied_move(address: &Address) -> Option<Address> {
    let key = match address.key {
        None => Some(Key::Index(0)),
        Some(Key::Index(0)) => None,
        Some(_) => return None,
    };
    Some(Address { key, ..address.clone() })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn paired(in_state: &[&str], in_files: &[&str]) -> String {
        let instance = |text: &&str| StateInstance {
            address: text.parse().unwrap(),
            provider: Default::default(),
            current: None,
            deposed: Vec::new(),
            dependencies: Vec::new(),
            create_before_destroy: false,
        };
        let manifest = |text: &&str| (text.parse().unwrap(), ObjectRef::new("", "", "", text));
        match pair(in_state.iter().map(instance).collect(), in_files.iter().map(manifest).collect()) {
            Ok(pairs) => pairs.iter().map(|(object, it)| format!("{} -> {}", it.address, object.name)).collect(),
            Err(orphans) => orphans.iter().map(|address| format!("no {address}")).collect(),
        }
    }

    #[test]
    fn only_the_first_instance_follows_a_count_that_came_or_went() {
        assert_eq!(paired(&["a.b"], &["a.b[0]", "a.b[1]"]), "a.b -> a.b[0]");
        assert_eq!(paired(&["a.b[0]"], &["a.b"]), "a.b[0] -> a.b");
        assert_eq!(paired(&["a.b[1]"], &["a.b"]), "no a.b[1]");
        assert_eq!(paired(&["a.b", "a.b[0]"], &["a.b[0]"]), "no a.b");
        assert_eq!(paired(&["a.b"], &[r#"a.b["x"]"#]), "no a.b");
    }
}
