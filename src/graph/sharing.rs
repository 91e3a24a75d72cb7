//! Which reads across namespaces count, by the InputGrants and the labels of Namespaces.

use std::collections::{BTreeMap, HashMap};

use crate::manifest::{
    Class, Manifest, ObjectRef,
    input_grant::{InputGrant, Labels},
};

#[derive(Default)]
pub struct Sharing {
    grants: BTreeMap<ObjectRef, InputGrant>,
    labels: HashMap<String, Labels>,
}

impl Sharing {
    /// Takes in an InputGrant or a Namespace, or that it is gone. Returns whether that is news.
    pub fn set(&mut self, key: &ObjectRef, object: Option<&Manifest>) -> bool {
        match key.class() {
            Class::InputGrant => match object.and_then(|object| InputGrant::parse(object.json()).ok()) {
                Some(grant) => self.grants.insert(key.clone(), grant.clone()) != Some(grant),
                None => self.grants.remove(key).is_some(),
            },
            Class::Namespace => match object.map(|object| &object.metadata.labels) {
                Some(labels) => self.labels.insert(key.name.clone(), labels.clone()).as_ref() != Some(labels),
                None => self.labels.remove(&key.name).is_some(),
            },
            _ => false,
        }
    }

    /// Gives it no labels, unless it has some.
    pub fn imply_namespace(&mut self, name: &str) {
        if !self.labels.contains_key(name) {
            self.labels.insert(name.to_owned(), Labels::new());
        }
    }

    fn of<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = &'a InputGrant> {
        let all = ObjectRef::input_grants(namespace);
        self.grants.range(all..).take_while(move |(key, _)| key.namespace == namespace).map(|(_, grant)| grant)
    }

    pub fn has_grants(&self, namespace: &str) -> bool {
        self.of(namespace).next().is_some()
    }

    /// A namespace whose labels are not known may be selected, so its readers still hold their sources.
    pub fn allows(&self, reader: &ObjectRef, source: &ObjectRef) -> bool {
        let selects = |grant: &InputGrant| {
            self.labels.get(&reader.namespace).is_none_or(|labels| grant.selects(&reader.namespace, labels))
        };
        !reader.needs_grant_for(source) || self.of(&source.namespace).any(|it| it.shares(source) && selects(it))
    }
}
