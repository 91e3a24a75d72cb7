//! Which resource stands for each instance.
//!
//! An object that exists keeps the name of its record, whatever its address has become. So a move changes one field of
//! one record, and no crash can leave it half done.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::{
    manifest::ObjectRef,
    statefile::address::Address,
    terraform::{Facts, Placement},
};

#[derive(Default)]
pub struct Names {
    pub of: HashMap<Address, ObjectRef>,
    pub placements: Vec<Placement>,
}

/// For each address that an existing object has from now on, the one that it had. An object's `route` ends before an
/// address that is taken, with a warning.
pub fn origins(facts: &Facts, route: impl Fn(&Address) -> Vec<Address>) -> (BTreeMap<Address, Address>, Vec<String>) {
    let (mut origins, mut warnings) = (BTreeMap::new(), Vec::new());
    let mut routes = Vec::from_iter(facts.existing.keys().map(|from| (route(from), from)));
    // Of two that are bound for one address, the nearer gets it.
    routes.sort_by_key(|(route, _)| route.len());
    for (route, from) in routes {
        let is_taken = |to: &Address| facts.existing.contains_key(to) || origins.contains_key(to);
        let free = route.iter().take_while(|to| !is_taken(to)).count();
        warnings.extend(route.get(free).map(|to| format!("{from} is not moved to {to}, which has an object already")));
        origins.insert(route[..free].last().unwrap_or(from).clone(), from.clone());
    }
    (origins, warnings)
}

impl Names {
    /// `instances` come with the names that they would like. Of several new ones that want the same, none gets it, so
    /// that a name never passes from one instance to another.
    pub fn assign(instances: Vec<(&Address, ObjectRef)>, origins: &BTreeMap<Address, Address>, facts: &Facts) -> Self {
        let mut taken: HashSet<ObjectRef> =
            facts.existing.values().flatten().chain(facts.names.values()).cloned().collect();
        let holder = |address: &Address| facts.existing[origins.get(address)?].as_ref();
        let kept = |address: &Address, wanted: &ObjectRef| {
            let same_kind = holder(address).filter(|it| (&it.group, &it.kind) == (&wanted.group, &wanted.kind));
            same_kind.or(facts.names.get(address)).cloned()
        };
        let mut demand: HashMap<&ObjectRef, usize> = HashMap::new();
        for (_, wanted) in instances.iter().filter(|(address, wanted)| kept(address, wanted).is_none()) {
            *demand.entry(wanted).or_default() += 1;
        }
        let mut names = Self::default();
        for (address, wanted) in &instances {
            let object = kept(address, wanted).unwrap_or_else(|| {
                let distinct = (0..).map(|attempt| wanted.with_name(&facts.object_name(address, Some(attempt))));
                let mut candidates = (demand[wanted] == 1).then(|| wanted.clone()).into_iter().chain(distinct);
                candidates.find(|candidate| !taken.contains(candidate)).unwrap_or_default()
            });
            taken.insert(object.clone());
            // With another provider for the same type, the old resource hands the object over, as after a rename.
            let is_carried =
                |from: &&Address| from.type_name != address.type_name || holder(address).is_none_or(|it| *it == object);
            let placed = |from: &Address| Placement {
                from: from.clone(),
                to: (*address).clone(),
                holder: holder(address).cloned(),
                object: object.clone(),
            };
            names.placements.extend(origins.get(address).filter(is_carried).map(placed));
            names.of.insert((*address).clone(), object);
        }
        names
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assigned(existing: &[(&str, &str)], instances: &[&str]) -> Vec<String> {
        let object = |name: &str| ObjectRef::new("t.tfbridge.dev", "T", "", name);
        let existing = existing.iter().map(|(address, name)| (address.parse().unwrap(), Some(object(name))));
        let facts = Facts { existing: existing.collect(), ..Facts::default() };
        let addresses = Vec::from_iter(instances.iter().map(|text| text.parse::<Address>().unwrap()));
        let wanted = addresses.iter().map(|address| (address, object(&address.object_name())));
        let names = Names::assign(wanted.collect(), &origins(&facts, |_| Vec::new()).0, &facts);
        addresses.iter().map(|address| names.of[address].name.clone()).collect()
    }

    #[test]
    fn a_record_keeps_its_name_and_rivals_get_their_own() {
        let rivals = [r#"t.web["a"]"#, "t.web_a", "t.Web_A", "module.web.t.a"];
        let fresh = assigned(&[], &rivals);
        assert!(HashSet::<&String>::from_iter(&fresh).len() == 4 && !fresh.contains(&"web-a".to_owned()), "{fresh:?}");
        assert_eq!(assigned(&[("t.web_a", "web-a")], &rivals), [&fresh[0], "web-a", &fresh[2], &fresh[3]]);
        assert_eq!(assigned(&[("t.gone", "web-a")], &rivals[..1]), fresh[..1]);
        assert_eq!(assigned(&[], &rivals[..1]), ["web-a"]);
    }
}
