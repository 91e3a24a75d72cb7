//! InputGrant: a namespace's consent to being read from others.

use std::{borrow::Borrow, collections::BTreeMap, sync::Arc};

use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::{Class, Manifest, ObjectRef, Selector, object::group_of, spec::parse_whole};
use crate::{
    schema::names,
    status::{Problem, ProblemReason},
};

pub type Labels = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct InputGrant {
    namespace_selector: Option<Selector>,
    resources: Vec<Shared>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Shared {
    api_version: String,
    kind: String,
    /// All of the kind, if absent.
    name: Option<String>,
}

impl InputGrant {
    /// One with a mistake shares nothing, since a misspelt field would otherwise widen it.
    pub fn parse(object: &Json) -> Result<Self, Vec<Problem>> {
        let grant: Self = parse_whole(&object["spec"])?;
        let mut problems = Vec::new();
        if grant.namespace_selector.is_none() {
            let complaint = "is required; {} selects all namespaces";
            problems.push(Problem::at(ProblemReason::MissingField, "spec.namespaceSelector", complaint));
        }
        for (at, Shared { api_version, kind, name }) in grant.resources.iter().enumerate() {
            if ObjectRef::resource(api_version, kind, "", "").is_none() {
                let complaint = "only managed resources and instances of Modules can be shared";
                problems.push(Problem::at(ProblemReason::NotAllowed, format!("spec.resources[{at}]"), complaint));
            } else if name.as_ref().is_some_and(|name| name.is_empty() || name.contains('*')) {
                let complaint = "expected a name; leave it out to share all of the kind";
                let field = format!("spec.resources[{at}].name");
                problems.push(Problem::at(ProblemReason::InvalidValue, field, complaint));
            }
        }
        if problems.is_empty() { Ok(grant) } else { Err(problems) }
    }

    /// For an object of the grant's own namespace.
    pub fn shares(&self, source: &ObjectRef) -> bool {
        self.resources.iter().any(|Shared { api_version, kind, name }| {
            (group_of(api_version), kind) == (source.group.as_str(), &source.kind)
                && name.as_ref().is_none_or(|name| *name == source.name)
        })
    }

    pub fn selects(&self, namespace: &str, labels: &Labels) -> bool {
        self.namespace_selector.as_ref().is_some_and(|selector| selector.selects_namespace(namespace, labels))
    }
}

impl ObjectRef {
    /// Stands for all the InputGrants of a namespace, whose names no reader knows. Its object has them as `items`.
    pub fn input_grants(namespace: &str) -> Self {
        Self::new(names::GROUP, names::INPUT_GRANT, namespace, "")
    }

    pub fn is_input_grants(&self) -> bool {
        self.name.is_empty() && self.class() == Class::InputGrant
    }

    /// A ClusterProviderConfig needs none, since only an administrator writes one.
    pub fn needs_grant_for(&self, source: &Self) -> bool {
        self.namespace != source.namespace && !self.namespace.is_empty() && source.has_record()
    }
}

impl Manifest {
    pub fn of_input_grants(namespace: &str, items: Vec<Json>) -> Self {
        Self::named(ObjectRef::input_grants(namespace), Arc::new(json!({"items": items})))
    }

    /// The inverse of [`Self::of_input_grants`].
    pub fn items(&self) -> &[Json] {
        self.json()["items"].as_array().map_or(&[], Vec::as_slice)
    }
}

/// The InputGrants among these objects, gathered by namespace.
pub fn gathered<'a>(objects: impl IntoIterator<Item = (&'a ObjectRef, &'a Arc<Json>)>) -> Vec<Manifest> {
    let mut by_namespace: BTreeMap<&str, Vec<Json>> = BTreeMap::new();
    for (id, json) in objects.into_iter().filter(|(id, _)| id.class() == Class::InputGrant) {
        by_namespace.entry(&id.namespace).or_default().push(Json::clone(json));
    }
    by_namespace.into_iter().map(|(namespace, items)| Manifest::of_input_grants(namespace, items)).collect()
}

/// Whether the source's namespace shares it with the reader's. A Namespace that `object` lacks has no labels.
pub fn is_granted<M: Borrow<Manifest>>(
    reader: &ObjectRef,
    source: &ObjectRef,
    object: impl Fn(&ObjectRef) -> Option<M>,
) -> bool {
    let Some(all) = object(&ObjectRef::input_grants(&source.namespace)) else { return false };
    let namespace = object(&ObjectRef::namespace(&reader.namespace));
    let labels = namespace.map(|found| found.borrow().metadata.labels.clone()).unwrap_or_default();
    let mut grants = all.borrow().items().iter().filter_map(|item| InputGrant::parse(item).ok());
    grants.any(|grant| grant.shares(source) && grant.selects(&reader.namespace, &labels))
}

#[cfg(test)]
mod tests {
    use super::*;

    const AWS: &str = "aws.tfbridge.dev/v1alpha1";

    fn vpc(namespace: &str) -> ObjectRef {
        ObjectRef::new("aws.tfbridge.dev", "Vpc", namespace, "main")
    }

    #[test]
    fn a_grant_shares_what_it_lists_with_whom_it_selects() {
        let by_name = |name: &str| json!({"matchLabels": {"kubernetes.io/metadata.name": name}});
        for (selector, shared, expected) in [
            (json!({}), json!({"apiVersion": AWS, "kind": "Vpc", "name": "main"}), true),
            (json!({"matchLabels": {"tier": "app"}}), json!({"apiVersion": AWS, "kind": "Vpc"}), true),
            (by_name("shop"), json!({"apiVersion": AWS, "kind": "Vpc"}), true),
            (by_name("bank"), json!({"apiVersion": AWS, "kind": "Vpc"}), false),
            (json!({}), json!({"apiVersion": AWS, "kind": "Vpc", "name": "other"}), false),
            (json!({}), json!({"apiVersion": AWS, "kind": "Subnet"}), false),
            (json!({}), json!({"apiVersion": "google.tfbridge.dev/v1alpha1", "kind": "Vpc"}), false),
            (json!({}), json!({"apiVersion": AWS, "kind": "Vpc", "nmae": "other"}), false),
            (json!({"matchLabel": {"tier": "app"}}), json!({"apiVersion": AWS, "kind": "Vpc"}), false),
            (Json::Null, json!({"apiVersion": AWS, "kind": "Vpc"}), false),
        ] {
            let grant = json!({"spec": {"namespaceSelector": selector, "resources": [shared]}});
            let labelled = Arc::new(json!({"metadata": {"labels": {"tier": "app"}}}));
            let all = [
                Manifest::of_input_grants("platform", vec![grant.clone()]),
                Manifest::named(ObjectRef::namespace("shop"), labelled),
            ];
            let object = |id: &ObjectRef| all.iter().find(|it| it.id == *id);
            assert_eq!(is_granted(&vpc("shop"), &vpc("platform"), object), expected, "{grant}");
            assert!(!is_granted(&vpc("shop"), &vpc("elsewhere"), object));
        }
    }

    #[test]
    fn every_mistake_names_its_field() {
        let resources =
            json!([{"apiVersion": "v1", "kind": "Secret"}, {"apiVersion": AWS, "kind": "Vpc", "name": "*"}]);
        let problems = InputGrant::parse(&json!({"spec": {"resources": resources}})).unwrap_err();
        let fields = Vec::from_iter(problems.iter().map(|problem| problem.field.as_str()));
        assert_eq!(fields, ["spec.namespaceSelector", "spec.resources[0]", "spec.resources[1].name"]);
    }
}
