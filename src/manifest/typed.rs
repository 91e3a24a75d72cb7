//! An object as the bridge reads it, parsed once.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
};

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value as Json;

use super::{
    APPROVE_ANNOTATION, ObjectRef, PAUSED_ANNOTATION, PREVENT_DESTROY_ANNOTATION, ProviderSpec, RECONCILE_ANNOTATION,
    Replace, Spec, Trees,
    module::{HELD_FINALIZER, INSTANCE_LABEL},
};
use crate::status::{Problem, ProblemReason, Reason, Status, clipped};

/// The fields of `lifecycle` whose value cannot ask to keep the object.
const HARMLESS: [&str; 8] = [
    "interval",
    "ignoreChanges",
    "replace",
    "replaceOn",
    "replaceOrder",
    "replaceTriggeredBy",
    "recreate",
    "unsetFields",
];

/// Parsing never fails: what is wrong with a spec is in `problems`, and anything else that is malformed is absent.
#[derive(Clone, Default)]
pub struct Manifest {
    pub id: ObjectRef,
    pub metadata: Metadata,
    /// Empty unless it is a resource, an instance or a provider config.
    pub spec: Spec,
    /// The errors in `spec`, outside `forProvider`.
    pub problems: Vec<Problem>,
    status: OnceLock<Arc<Status>>,
    json: Arc<Json>,
}

#[derive(Clone, Default)]
pub struct Metadata {
    pub uid: Option<String>,
    pub generation: Option<i64>,
    pub resource_version: String,
    pub deleted_at: Option<Timestamp>,
    pub finalizers: Vec<String>,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    /// The resource or instance that controls it. A Secret of `writeSecret` has one, and so has an instance's child.
    pub writer: Option<ObjectRef>,
}

impl From<Json> for Manifest {
    fn from(json: Json) -> Self {
        Arc::new(json).into()
    }
}

impl From<Arc<Json>> for Manifest {
    fn from(json: Arc<Json>) -> Self {
        Self::named(ObjectRef::of(&json).unwrap_or_default(), json)
    }
}

impl Manifest {
    /// For an object that may lack its `apiVersion` and `kind`, as the items of a list do.
    pub fn named(id: ObjectRef, json: Arc<Json>) -> Self {
        Self::with_trees(id, json, None)
    }

    /// `trees` are those of an object that was generated from .tf files.
    pub(super) fn with_trees(id: ObjectRef, json: Arc<Json>, trees: Option<&Trees>) -> Self {
        let has_spec = id.has_record() || id.is_config();
        let (spec, mut problems): (Spec, Vec<_>) = match trees {
            _ if !has_spec => Default::default(),
            Some(trees) => Spec::parse_generated(&json["spec"], id.class(), trees),
            None => Spec::parse(&json["spec"], id.class()),
        };
        problems.extend(spec.moved_from.as_ref().and_then(|source| source.resolve(&id).err()));
        Self { metadata: Metadata::parse(&json["metadata"], &id), id, spec, problems, status: OnceLock::new(), json }
    }

    /// The whole object, to send it on or to show it.
    pub fn json(&self) -> &Arc<Json> {
        &self.json
    }

    /// The spec as it was written, for digests and for records.
    pub fn raw_spec(&self) -> &Json {
        &self.json["spec"]
    }

    pub fn for_provider(&self) -> &Json {
        &self.json["spec"]["forProvider"]
    }

    pub fn provider_spec(&self) -> Result<ProviderSpec, Vec<Problem>> {
        ProviderSpec::parse(&self.json)
    }

    pub fn raw_status(&self) -> &Json {
        &self.json["status"]
    }

    pub fn status(&self) -> &Arc<Status> {
        self.status.get_or_init(|| Status::deserialize(self.raw_status()).unwrap_or_default().into())
    }

    /// The same object with the status of a newer copy.
    pub fn with_status_of(&self, newer: &Self) -> Self {
        let mut json = Json::clone(&self.json);
        json["status"] = newer.raw_status().clone();
        Self { json: json.into(), status: newer.status.clone(), ..self.clone() }
    }

    /// Whether the status is about the current spec.
    pub fn is_observed(&self) -> bool {
        self.status().observed_generation == self.metadata.generation
    }

    /// Whether it has no status but its CRD's default, and is not being deleted.
    pub fn is_new(&self) -> bool {
        let mut fields = self.raw_status().as_object().into_iter().flatten();
        fields.all(|(field, _)| field == "observedGeneration") && !self.is_deleting()
    }

    /// Whether nothing in it speaks of a record, be it its own or one to take over.
    pub fn starts_afresh(&self) -> bool {
        self.is_new() && self.spec.moved_from.is_none()
    }

    /// Whether the status says that the current spec has been carried out.
    pub fn is_settled(&self) -> bool {
        self.is_observed() && self.status().reason().is_some_and(Reason::is_synced) && !self.is_deleting()
    }

    pub fn created_at(&self) -> Option<Timestamp> {
        self.json()["metadata"]["creationTimestamp"].as_str()?.parse().ok()
    }

    pub fn is_deleting(&self) -> bool {
        self.metadata.deleted_at.is_some()
    }

    pub fn has_finalizer(&self, name: &str) -> bool {
        self.metadata.finalizers.iter().any(|own| own == name)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata.annotations.get(key).map(String::as_str)
    }

    fn is_flagged(&self, key: &str) -> bool {
        self.annotation(key).is_some_and(|text| text.eq_ignore_ascii_case("true"))
    }

    /// Whether an instance of a Module has made it.
    pub fn is_child(&self) -> bool {
        self.has_finalizer(HELD_FINALIZER) || self.metadata.labels.contains_key(INSTANCE_LABEL)
    }

    pub fn is_paused(&self) -> bool {
        self.is_flagged(PAUSED_ANNOTATION)
    }

    /// The latest request for a check, as a status repeats it.
    pub fn reconcile_request(&self) -> Option<String> {
        self.annotation(RECONCILE_ANNOTATION).filter(|_| self.id.has_record()).map(|text| clipped(text, 256))
    }

    /// Whether that request has no answer yet.
    pub fn awaits_check(&self) -> bool {
        self.reconcile_request().is_some_and(|asked| self.status().last_handled_reconcile_at != Some(asked))
    }

    pub fn prevents_destroy(&self) -> bool {
        self.is_flagged(PREVENT_DESTROY_ANNOTATION)
    }

    /// Whether no approval lets a replacement destroy its remote object.
    pub fn is_protected(&self) -> bool {
        self.prevents_destroy() || self.spec.lifecycle.replace == Replace::Never
    }

    /// Whether a mistake in the spec may be a mistyped or misplaced `deletion: Abandon`, which must not end in a deletion.
    pub fn may_mean_to_keep(&self) -> bool {
        // Another controller's way to say "keep it", such as `managementPolicies`, is an unknown field here.
        let is_unclear = |problem: &Problem| match problem.field.strip_prefix("spec.lifecycle") {
            Some(rest) => !HARMLESS.iter().any(|key| rest.split(['.', '[']).nth(1) == Some(key)),
            None => problem.reason == ProblemReason::UnknownField,
        };
        self.problems.iter().any(is_unclear) && !self.spec.lifecycle.spares_remote()
    }

    /// The plan ids that its annotation approves.
    pub fn approvals(&self) -> impl Iterator<Item = &str> {
        self.annotation(APPROVE_ANNOTATION).unwrap_or_default().split([',', ' '])
    }
}

impl Metadata {
    fn parse(json: &Json, id: &ObjectRef) -> Self {
        let text = |json: &Json| json.as_str().map(str::to_owned);
        // A local file may have `paused: true` without quotes.
        let entry = |(key, value): (&String, &Json)| {
            Some((key.clone(), text(value).or_else(|| Some(value.as_bool()?.to_string()))?))
        };
        let texts = |map: &Json| map.as_object().into_iter().flatten().filter_map(entry).collect();
        let writer = || {
            let owner = json["ownerReferences"].as_array()?.iter().find(|owner| owner["controller"] == true)?;
            ObjectRef::resource(
                owner["apiVersion"].as_str()?,
                owner["kind"].as_str()?,
                &id.namespace,
                owner["name"].as_str()?,
            )
        };
        Self {
            uid: text(&json["uid"]),
            generation: json["generation"].as_i64(),
            resource_version: text(&json["resourceVersion"]).unwrap_or_default(),
            deleted_at: json["deletionTimestamp"].as_str().map(|time| time.parse().unwrap_or_default()),
            finalizers: json["finalizers"].as_array().into_iter().flatten().filter_map(text).collect(),
            labels: texts(&json["labels"]),
            annotations: texts(&json["annotations"]),
            writer: writer(),
        }
    }
}
