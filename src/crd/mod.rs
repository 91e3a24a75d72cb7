//! CustomResourceDefinitions from provider schemas.
//!
//! A CRD types and describes fields, but never prunes, requires or defaults one in a spec: the
//! engine judges the spec as the user wrote it, against the running provider.

mod fields;
mod module;
mod node;
mod select;
mod spec;
mod status;
#[cfg(test)]
mod tests;

use serde_json::{Value as Json, json};

pub use module::{MODULE_LABEL, instance_crd, module_crd};
pub use select::{select, unmatched};

use self::fields::Detail;
use crate::schema::{
    Block,
    names::{self, KindName},
};

/// The label that names the provider of a CRD.
pub const PROVIDER_LABEL: &str = "tfbridge.dev/provider";
pub const TYPE_ANNOTATION: &str = "tfbridge.dev/type";
pub const VERSION_ANNOTATION: &str = "tfbridge.dev/provider-version";

/// `kubectl apply` keeps a copy of a CRD in its annotations, which may hold 256 KiB in all.
pub const MAX_BYTES: usize = 224 * 1024;
const CATEGORY: &str = "tfbridge";
/// It keeps every kind, also where [`unlist`] narrows the other.
const WHOLE_CATEGORY: &str = "tfbridge-all";

/// The provider that a CRD comes from.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    /// The name of the Provider object.
    pub provider: &'a str,
    pub version: &'a str,
}

/// The CRD of the Provider kind.
pub fn provider_crd() -> Json {
    let columns = vec![
        condition_column("Ready", "Ready", "status"),
        condition_column("Reason", "Synced", "reason"),
        column("Version", "string", ".status.version"),
        column("Kinds", "integer", ".status.kinds"),
    ];
    let about = "A Terraform provider, and those of its resource types that this cluster serves.";
    let version = version(about, spec::provider(), status::provider(), columns);
    definition(names::GROUP, &KindName::own(names::PROVIDER), "Cluster", version)
}

pub fn input_grant_crd() -> Json {
    let columns = vec![condition_column("Ready", "Ready", "status"), condition_column("Reason", "Synced", "reason")];
    let about = "Lets other namespaces read resources and instances of this one as inputs.";
    let version = version(about, spec::input_grant(), status::input_grant(), columns);
    definition(names::GROUP, &KindName::own(names::INPUT_GRANT), "Namespaced", version)
}

/// The CRDs of ProviderConfig and ClusterProviderConfig, given the provider's settings.
pub fn config_crds(origin: Origin, settings: &Block) -> [Json; 2] {
    let crd = |kind: &str, scope: &str, reach: &str, spec: fn(Json) -> Json| {
        let about = format!("Settings and credentials of the {} provider, for {reach}.", origin.provider);
        within_budget(|detail| {
            let columns = vec![
                condition_column("Ready", "Ready", "status"),
                condition_column("Reason", "Synced", "reason"),
                column("Last failure", "string", ".status.lastFailure.reason"),
            ];
            let version = version(&about, spec(fields::for_provider(settings, detail)?), status::config(), columns);
            Some(origin.definition(&KindName::own(kind), scope, version))
        })
    };
    [
        crd(names::PROVIDER_CONFIG, "Namespaced", "the resources of one namespace", spec::config),
        crd(names::CLUSTER_PROVIDER_CONFIG, "Cluster", "the namespaces that it selects", spec::cluster_config),
    ]
}

/// The CRD of one resource type, cut to fit if its schema is huge.
pub fn resource_crd(origin: Origin, name: &KindName, block: &Block) -> Json {
    let summary = format!("Manages one {} of the {} provider.", name.type_name, origin.provider);
    let about =
        node::sentences([summary.as_str(), if block.deprecated { "Deprecated." } else { "" }, &block.description]);
    within_budget(|detail| {
        let columns = vec![
            condition_column("Ready", "Ready", "status"),
            condition_column("Synced", "Synced", "status"),
            condition_column("Reason", "Synced", "reason"),
            column("ID", "string", ".status.id"),
        ];
        let spec = spec::resource(fields::for_provider(block, detail)?);
        let version = version(&about, spec, status::resource(fields::at_provider(block, detail)), columns);
        let mut crd = origin.definition(name, "Namespaced", version);
        crd["metadata"]["annotations"][TYPE_ANNOTATION] = json!(name.type_name);
        // A category must start with a letter, which a provider's name need not.
        let is_own = [CATEGORY, WHOLE_CATEGORY].contains(&origin.provider);
        if origin.provider.starts_with(|first: char| first.is_ascii_lowercase()) && !is_own {
            crd["spec"]["names"]["categories"] = json!([CATEGORY, origin.provider, WHOLE_CATEGORY]);
        }
        Some(crd)
    })
}

/// Takes a kind out of `kubectl get tfbridge`, which prints an error for each kind that its user may not list.
pub fn unlist(crd: &mut Json) {
    if let Some(categories) = crd["spec"]["names"]["categories"].as_array_mut() {
        categories.retain(|category| category != CATEGORY);
    }
}

impl Origin<'_> {
    fn definition(self, name: &KindName, scope: &str, version: Json) -> Json {
        let mut crd = definition(&names::group(self.provider), name, scope, version);
        crd["metadata"]["labels"][PROVIDER_LABEL] = json!(self.provider);
        crd["metadata"]["annotations"][VERSION_ANNOTATION] = json!(self.version);
        crd
    }
}

fn definition(group: &str, name: &KindName, scope: &str, version: Json) -> Json {
    let mut crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": format!("{}.{group}", name.plural),
            "labels": {"app.kubernetes.io/part-of": "tfbridge"},
        },
        "spec": {
            "group": group,
            "scope": scope,
            "names": {
                "kind": name.kind,
                "listKind": name.list_kind,
                "singular": name.singular,
                "plural": name.plural,
                "categories": [CATEGORY, WHOLE_CATEGORY],
            },
        },
    });
    crd["spec"]["versions"] = Json::Array(vec![version]);
    crd
}

fn version(about: &str, spec: Json, mut status: Json, mut columns: Vec<Json>) -> Json {
    // Flux takes an object with no status for healthy, and one whose generation is not yet observed for in progress.
    status["default"] = json!({"observedGeneration": -1});
    columns.push(column("Age", "date", ".metadata.creationTimestamp"));
    let mut version = json!({
        "name": names::VERSION,
        "served": true,
        "storage": true,
        "subresources": {"status": {}},
        "additionalPrinterColumns": columns,
        "schema": {"openAPIV3Schema": {"type": "object", "description": about}},
    });
    version["schema"]["openAPIV3Schema"]["properties"] = Json::from_iter([("spec", spec), ("status", status)]);
    version
}

fn column(name: &str, ty: &str, path: &str) -> Json {
    json!({"name": name, "type": ty, "jsonPath": path})
}

fn condition_column(name: &str, condition: &str, field: &str) -> Json {
    column(name, "string", &format!(".status.conditions[?(@.type==\"{condition}\")].{field}"))
}

/// The most detailed CRD that fits. `build` may give up early on one that cannot.
fn within_budget(build: impl Fn(Detail) -> Option<Json>) -> Json {
    let fitting = |detail: Detail| build(detail).filter(|crd| size_in_kubectl(crd) <= MAX_BYTES);
    fitting(Detail::FULL).unwrap_or_else(|| {
        let ladder = Detail::ladder();
        let best = ladder.get(ladder.partition_point(|detail| fitting(*detail).is_none()));
        // With no fields to type, nothing can make the build give up.
        build(best.copied().unwrap_or(Detail::NONE)).unwrap_or_default()
    })
}

/// Go writes these characters as six-byte escapes.
pub fn size_in_kubectl(crd: &Json) -> usize {
    let text = crd.to_string();
    text.len() + 5 * text.matches(['<', '>', '&', '\u{2028}', '\u{2029}']).count()
}
