//! Which plan waits for an approval, and who approved one, as far as an object's metadata tells.

use serde_json::{Value as Json, json};

use super::{APPROVE_ANNOTATION, GRANTED_ANNOTATION, Manifest, Replace, module::INSTANCE_LABEL};
use crate::status::{Action, Status, audit::Approval};

/// Under which the controller writes.
pub const FIELD_MANAGER: &str = "tfbridge";

fn approvers(managed_fields: &Json) -> impl Iterator<Item = &str> {
    let key = format!("f:{APPROVE_ANNOTATION}");
    let owns = move |entry: &&Json| entry["fieldsV1"]["f:metadata"]["f:annotations"].get(&key).is_some();
    managed_fields.as_array().into_iter().flatten().filter(owns).filter_map(|entry| entry["manager"].as_str())
}

/// As much of `metadata.managedFields` as says who owns the approval.
pub fn approvers_only(managed_fields: &Json) -> Option<Json> {
    let fields = json!({"f:metadata": {"f:annotations": {format!("f:{APPROVE_ANNOTATION}"): {}}}});
    let entries = Vec::from_iter(approvers(managed_fields).map(|name| json!({"manager": name, "fieldsV1": fields})));
    (!entries.is_empty()).then(|| entries.into())
}

impl Manifest {
    /// The id of the plan in this status of it, if that waits and an approval would release it.
    pub fn awaited_approval<'a>(&self, status: &'a Status) -> Option<&'a str> {
        let plan =
            status.plan.as_ref().filter(|plan| !plan.id.is_empty() && !plan.refused && status.awaits_person())?;
        (plan.action != Action::Replace || self.spec.lifecycle.replace != Replace::Never).then_some(&plan.id)
    }

    /// For a plan that is approved. Server-side apply lets several managers own one value, and then all are named.
    pub fn approval_of(&self, plan: &str) -> Approval {
        let managers = Vec::from_iter(approvers(&self.json()["metadata"]["managedFields"]));
        let is_annotated = !managers.is_empty() && self.approvals().any(|id| id == plan);
        Approval { plan: plan.to_owned(), manager: is_annotated.then(|| managers.join(", ")), object: None }
    }

    /// The approval that a child's instance has passed on.
    pub fn granted(&self) -> Option<Approval> {
        let text = self.annotation(GRANTED_ANNOTATION).filter(|text| text.len() <= 1024)?;
        serde_json::from_str(text).ok().filter(|_| self.metadata.labels.contains_key(INSTANCE_LABEL))
    }
}
