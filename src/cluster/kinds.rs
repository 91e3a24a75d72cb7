//! Kinds that are known only at run time, and their URLs.

use k8s_openapi::NamespaceResourceScope;
use kube::{
    Resource,
    api::{ApiResource, DynamicObject, GroupVersionKind},
};

use crate::{manifest::ObjectRef, schema::names};

#[derive(Clone, Debug)]
pub struct Kind {
    pub group: String,
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
}

/// A namespaced kind of Kubernetes' own.
pub trait BuiltIn: Resource<DynamicType = (), Scope = NamespaceResourceScope> {}

impl<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>> BuiltIn for K {}

impl Kind {
    /// The core kinds that a manifest can need.
    pub fn inputs() -> [Self; 3] {
        [("Secret", "secrets", true), ("ConfigMap", "configmaps", true), ("Namespace", "namespaces", false)].map(
            |(kind, plural, namespaced)| Self {
                group: String::new(),
                kind: kind.into(),
                plural: plural.into(),
                namespaced,
            },
        )
    }

    pub fn includes(&self, object: &ObjectRef) -> bool {
        object.kind == self.kind && object.group == self.group
    }

    pub fn resource(&self) -> ApiResource {
        let version = if self.group.is_empty() { "v1" } else { names::VERSION };
        ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(&self.group, version, &self.kind), &self.plural)
    }

    /// Builds requests for its objects in one namespace, or in all.
    pub fn collection(&self, namespace: Option<&str>) -> kube::core::Request {
        let namespace = if self.namespaced { namespace } else { None };
        kube::core::Request::new(DynamicObject::url_path(&self.resource(), namespace))
    }
}

/// Whether an object could have this name. Users write names, and they go into URLs.
pub fn is_name(text: &str) -> bool {
    let plain = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit();
    text.len() <= 253 && text.starts_with(plain) && text.chars().all(|letter| plain(letter) || "-.".contains(letter))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_real_names_reach_a_url() {
        for name in ["a", "0.db-login"] {
            assert!(is_name(name), "{name}");
        }
        for name in ["", "..", "a/b", "a?watch=1", "a%2Fb", "A", "a b", &"a".repeat(254)] {
            assert!(!is_name(name), "{name}");
        }
    }
}
