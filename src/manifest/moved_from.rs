//! `spec.movedFrom`, and the consent that a move to another namespace takes.

use serde::Deserialize;

use super::{MOVE_TO_ANNOTATION, Manifest, ObjectRef, object::group_of};
use crate::status::{Problem, ProblemReason};

pub const FIELD: &str = "spec.movedFrom";

/// What it leaves out is the object's own.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct MovedFrom {
    name: String,
    kind: Option<String>,
    api_version: Option<String>,
    namespace: Option<String>,
}

impl MovedFrom {
    pub(super) fn resolve(&self, own: &ObjectRef) -> Result<ObjectRef, Problem> {
        let source = ObjectRef::new(
            self.api_version.as_deref().map_or(own.group.as_str(), group_of),
            self.kind.as_ref().unwrap_or(&own.kind),
            self.namespace.as_ref().unwrap_or(&own.namespace),
            &self.name,
        );
        let complaint = if source.class() != own.class() {
            "a resource can take over only from a resource, and an instance only from an instance"
        } else if !source.has_valid_names() {
            "no object can have that name, namespace or kind"
        } else if source == *own {
            "it names this object itself"
        } else {
            return Ok(source);
        };
        Err(Problem::at(ProblemReason::InvalidValue, FIELD, complaint))
    }
}

impl Manifest {
    /// The object whose record it takes over.
    pub fn moved_from(&self) -> Option<ObjectRef> {
        self.spec.moved_from.as_ref()?.resolve(&self.id).ok()
    }

    /// Also true if [`Self::moved_from`] can make nothing of it.
    pub fn has_moved_from(&self) -> bool {
        !self.raw_spec()["movedFrom"].is_null()
    }

    /// The other namespace that may take its record.
    pub fn moves_to(&self) -> Option<&str> {
        self.annotation(MOVE_TO_ANNOTATION).map(str::trim).filter(|it| !it.is_empty() && *it != self.id.namespace)
    }
}
