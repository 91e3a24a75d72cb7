//! Leases in the state namespace. Their times are for people: no decision compares the clocks of two machines.

use std::time::Duration;

use serde_json::{Value as Json, json};
use tokio::time::Instant;

use super::{ApiError, Cluster, LEASES};
use crate::manifest::ObjectRef;

/// On the Leases that any replica deletes once they have run out.
const EXPIRING_LABEL: &str = "tfbridge.dev/expiring";

#[derive(Clone)]
pub struct Leases {
    pub cluster: Cluster,
    pub namespace: String,
    pub identity: String,
    /// Of the leader's Lease. The other periods follow from it.
    pub duration: Duration,
}

pub fn holder(lease: &Json) -> &str {
    lease["spec"]["holderIdentity"].as_str().unwrap_or_default()
}

/// `lease`, which may be null, as held by `holder` from now on.
pub fn renewed(mut lease: Json, name: &str, holder: &str, duration: Duration) -> Json {
    let now = format!("{:.6}", jiff::Timestamp::now());
    if self::holder(&lease) != holder {
        let transitions = lease["spec"]["leaseTransitions"].as_u64().map_or(0, |earlier| earlier + 1);
        lease["spec"] = json!({"holderIdentity": holder, "acquireTime": now, "leaseTransitions": transitions});
    }
    lease["spec"]["renewTime"] = now.into();
    lease["spec"]["leaseDurationSeconds"] = json!(duration.as_millis().div_ceil(1000));
    lease["metadata"]["name"] = name.into();
    lease
}

/// A version of somebody else's Lease, and when it was first seen.
#[derive(Clone)]
pub struct Sighting {
    version: Json,
    since: Instant,
}

impl Sighting {
    pub fn of(lease: &Json, earlier: Option<Self>, now: Instant) -> Self {
        let version = &lease["metadata"]["resourceVersion"];
        earlier.filter(|earlier| earlier.version == *version).unwrap_or(Self { version: version.clone(), since: now })
    }

    /// The holder's own duration counts, since that is what it goes by.
    pub fn has_run_out(&self, lease: &Json, now: Instant) -> bool {
        now - self.since >= Duration::from_secs(lease["spec"]["leaseDurationSeconds"].as_u64().unwrap_or_default())
    }
}

impl Leases {
    pub fn renewal_period(&self) -> Duration {
        self.duration / 5
    }

    fn key(&self, name: &str) -> ObjectRef {
        ObjectRef::new(LEASES.0, LEASES.1, &self.namespace, name)
    }

    /// A call that hangs must leave time for another before the Lease runs out.
    async fn promptly<T>(&self, call: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
        tokio::time::timeout(self.duration / 3, call).await.map_err(ApiError::unanswered)?
    }

    pub async fn get(&self, name: &str) -> Result<Option<Json>, ApiError> {
        self.promptly(self.cluster.get(&self.key(name))).await
    }

    /// A compare-and-swap on the version that was read, or a create if none was.
    pub async fn put(&self, lease: &Json) -> Result<Json, ApiError> {
        let key = self.key(lease["metadata"]["name"].as_str().unwrap_or_default());
        match lease["metadata"]["resourceVersion"].is_null() {
            true => self.promptly(self.cluster.create(&key, lease)).await,
            false => self.promptly(self.cluster.replace(&key, lease)).await,
        }
    }

    pub async fn put_expiring(&self, mut lease: Json) -> Result<Json, ApiError> {
        lease["metadata"]["labels"][EXPIRING_LABEL] = "true".into();
        self.put(&lease).await
    }

    pub async fn expiring(&self) -> Result<Vec<Json>, ApiError> {
        self.promptly(self.cluster.labelled(LEASES, &self.namespace, EXPIRING_LABEL, "true")).await
    }

    /// Deletes this very version. A failure does no harm: the Lease runs out.
    pub async fn remove(&self, lease: &Json) {
        let key = self.key(lease["metadata"]["name"].as_str().unwrap_or_default());
        let removal = self.cluster.delete(&key, lease["metadata"]["resourceVersion"].as_str());
        if let Err(error) = self.promptly(removal).await {
            tracing::debug!(%error, "cannot delete {key}");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lease_runs_out_by_the_observers_clock_alone() {
        let (start, duration) = (Instant::now(), Duration::from_secs(15));
        let mut lease = renewed(Json::Null, "tfbridge", "a", duration);
        lease["spec"]["renewTime"] = "1999-01-01T00:00:00.000000Z".into();
        let first = Sighting::of(&lease, None, start);
        assert!(!first.has_run_out(&lease, start + duration / 2));
        assert!(Sighting::of(&lease, Some(first.clone()), start + duration).has_run_out(&lease, start + duration));
        lease["metadata"]["resourceVersion"] = "2".into();
        assert!(!Sighting::of(&lease, Some(first), start + duration).has_run_out(&lease, start + duration));
    }

    #[test]
    fn only_a_new_holder_is_a_transition_and_the_duration_is_never_understated() {
        let renew = |lease, holder| renewed(lease, "tfbridge", holder, Duration::from_millis(2500));
        let lease = renew(renew(renew(Json::Null, "a"), "a"), "b");
        assert_eq!(
            (&lease["spec"]["leaseTransitions"], &lease["spec"]["leaseDurationSeconds"]),
            (&json!(1), &json!(3))
        );
    }
}
