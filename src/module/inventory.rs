//! What an instance has, as its record keeps it. These types are part of the record's format.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    manifest::ObjectRef,
    statefile::address::Address,
    status::{Action, audit::Approval},
};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Inventory {
    pub module: String,
    /// The one that its children are written from. Empty before the first.
    pub revision: String,
    /// What `timestamp()` gives, for as long as the instance lives. A new value at each check would never settle.
    pub time: String,
    /// Each is listed before its resource is made, and until that and its record are gone.
    pub children: Vec<Child>,
    pub grants: Vec<Grant>,
    /// Part of every plan id, which makes an approval good only once.
    pub approvals: u64,
    /// The children that the stored outputs were made from.
    pub reads: Vec<ObjectRef>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Child {
    pub address: String,
    pub object: ObjectRef,
    /// The name of the Secret that holds its secret values.
    pub secret: Option<String>,
    /// Its block has `prevent_destroy`.
    pub is_protected: bool,
    /// A move to another type has given its remote object to another child.
    pub is_superseded: bool,
    /// A `removed` block spares its remote object. A deletion of the instance has no module to tell that.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_forgotten: bool,
}

/// What an approval of the instance allows for one resource, until that has happened.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Grant {
    pub object: ObjectRef,
    pub action: Action,
    /// A keyed digest of the manifest or the plan that it was given for.
    pub basis: String,
    pub fields: Vec<String>,
    pub forcing: Vec<String>,
    /// It was listed as going with the replacement of a source.
    pub follows: bool,
    /// The child's own plan that it was spent on.
    pub plan: Option<String>,
    /// Where it came from, for the audit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval: Option<Approval>,
}

impl Child {
    pub fn secret(&self) -> Option<ObjectRef> {
        Some(ObjectRef::new("", "Secret", &self.object.namespace, self.secret.as_ref()?))
    }
}

impl Inventory {
    /// Where two children have one address, the later stands for it.
    pub fn existing(&self) -> BTreeMap<Address, Option<ObjectRef>> {
        let current = self.children.iter().filter(|child| !child.is_superseded);
        current.filter_map(|child| Some((child.address.parse().ok()?, Some(child.object.clone())))).collect()
    }

    /// The children and their Secrets.
    pub fn objects(&self) -> impl Iterator<Item = ObjectRef> {
        self.children.iter().flat_map(|child| child.secret().into_iter().chain([child.object.clone()]))
    }

    /// Lists a child, or notes what has changed about it. A Secret stays listed until it is deleted.
    pub fn put(&mut self, child: Child) {
        match self.children.iter_mut().find(|known| known.object == child.object) {
            Some(known) => *known = Child { secret: child.secret.or(known.secret.take()), ..child },
            None => self.children.push(child),
        }
    }
}
