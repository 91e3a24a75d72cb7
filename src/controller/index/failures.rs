//! What the resources of a provider config show about its login. Validating the config tries none.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

use crate::{
    manifest::ObjectRef,
    status::{Awaited, ConditionType, ProblemReason, Reason, Status, clipped},
};

/// The field of a provider config's status.
pub const LAST_FAILURE: &str = "lastFailure";
const MAX_MESSAGE: usize = 1024;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Failure {
    /// Since when the object has not been Synced.
    since: String,
    object: Awaited,
    reason: String,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shard: Option<String>,
    /// No edit of the resource could mend it. A create may fail for its own spec, and nothing tells that from a login.
    #[serde(skip)]
    is_beyond_spec: bool,
}

impl Failure {
    /// Only one that the login may be to blame for: a plan or a change of an existing object comes after a good read.
    fn of(object: &ObjectRef, status: &Status) -> Option<Self> {
        let is_from_provider = status.errors().any(|it| it.reason == ProblemReason::ProviderError);
        let is_beyond_spec = match status.reason()? {
            Reason::ProviderUnavailable | Reason::ReadFailed => true,
            Reason::ImportFailed | Reason::PlanFailed | Reason::ApplyFailed
                if is_from_provider && !status.implies_record() =>
            {
                false
            }
            _ => return None,
        };
        status.condition(ConditionType::Synced).map(|synced| Self {
            since: synced.last_transition_time.clone(),
            object: object.into(),
            reason: synced.reason.clone(),
            message: clipped(&synced.message, MAX_MESSAGE),
            shard: None,
            is_beyond_spec,
        })
    }
}

/// Whether its last pass read its remote object.
pub fn shows_a_login(status: &Status) -> bool {
    use Reason::*;
    let is_past_read = matches!(
        status.reason(),
        Some(
            UpToDate
                | ChangesPending
                | Applying
                | ApprovalRequired
                | ReplacementRequired
                | PlanFailed
                | ApplyFailed
                | NotConverging
                | SecretNotWritten
        )
    );
    is_past_read && status.is_ready()
}

#[derive(Default)]
pub struct Failures {
    /// By provider config, and then by resource.
    by_config: HashMap<ObjectRef, BTreeMap<ObjectRef, Failure>>,
}

impl Failures {
    /// Returns whether that changes the failures of the config. No status stands for a resource that has left it.
    pub fn put(&mut self, config: &ObjectRef, resource: &ObjectRef, status: Option<&Status>) -> bool {
        // The outcome of another try is not in yet.
        if matches!(status.and_then(Status::reason), Some(Reason::Planning | Reason::Applying)) {
            return false;
        }
        if let Some(failure) = status.and_then(|status| Failure::of(resource, status)) {
            let failing = self.by_config.entry(config.clone()).or_default();
            return failing.insert(resource.clone(), failure.clone()) != Some(failure);
        }
        let Some(failing) = self.by_config.get_mut(config) else { return false };
        let was_failing = failing.remove(resource).is_some();
        if failing.is_empty() {
            self.by_config.remove(config);
        }
        was_failing
    }

    pub fn has_any(&self, config: &ObjectRef) -> bool {
        self.by_config.contains_key(config)
    }

    pub fn any_beyond_spec(&self, config: &ObjectRef) -> bool {
        self.by_config.get(config).is_some_and(|failing| failing.values().any(|failure| failure.is_beyond_spec))
    }

    pub fn last(&self, config: &ObjectRef) -> Option<&Failure> {
        self.by_config.get(config)?.values().max_by_key(|failure| &failure.since)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::status::{Problem, Readiness};

    fn status(readiness: Readiness, reason: Reason, since: &str) -> Status {
        let problems = vec![Problem::error(ProblemReason::ProviderError, "", "no")];
        let mut status = Status { problems, ..Status::default() };
        status.set_ready(readiness, since);
        status.set_synced(reason, "no", since);
        status
    }

    #[test]
    fn the_latest_failure_shows_until_its_resource_has_an_answer() {
        let [config, a, b] = ["config", "a", "b"].map(|name| ObjectRef::new("x.tfbridge.dev", "Thing", "ns", name));
        let mut failures = Failures::default();
        for (resource, readiness, reason, since, shown) in [
            (&a, Readiness::Available, Reason::ApplyFailed, "1", None),
            (&b, Readiness::NotCreated, Reason::ApplyFailed, "2", Some("b")),
            (&a, Readiness::Available, Reason::ReadFailed, "3", Some("a")),
            (&a, Readiness::Available, Reason::UpToDate, "4", Some("b")),
            (&b, Readiness::Creating, Reason::Applying, "2", Some("b")),
            (&b, Readiness::Available, Reason::UpToDate, "5", None),
        ] {
            failures.put(&config, resource, Some(&status(readiness, reason, since)));
            assert_eq!(failures.last(&config).map(|it| it.object.name.as_str()), shown, "{reason:?} at {since}");
        }
        assert!(!failures.has_any(&config));
    }
}
