//! Leases in the state namespace. Their times are for people: no decision compares the clocks of two machines.

use std::{sync::Arc, time::Duration};

use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use kube::ResourceExt;
use tokio::time::Instant;

use super::{ApiError, Objects};
use crate::system::Clock;

/// On the Leases that any replica deletes once they have run out.
const EXPIRING_LABEL: &str = "tfbridge.dev/expiring";

#[derive(Clone)]
pub struct Leases {
    pub objects: Objects<Lease>,
    pub clock: Arc<dyn Clock>,
    pub identity: String,
    /// Of the leader's Lease. The other periods follow from it.
    pub duration: Duration,
}

pub fn holder(lease: &Lease) -> &str {
    lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref()).unwrap_or_default()
}

/// `lease`, which may be empty, as held by `holder` from now on.
pub fn renewed(mut lease: Lease, name: &str, holder: &str, duration: Duration, clock: &dyn Clock) -> Lease {
    let (now, is_taken_over) = (MicroTime(clock.now()), self::holder(&lease) != holder);
    let spec = lease.spec.get_or_insert_default();
    if is_taken_over {
        *spec = LeaseSpec {
            holder_identity: Some(holder.into()),
            acquire_time: Some(now.clone()),
            lease_transitions: Some(spec.lease_transitions.map_or(0, |earlier| earlier.saturating_add(1))),
            ..LeaseSpec::default()
        };
    }
    spec.renew_time = Some(now);
    spec.lease_duration_seconds = duration.as_millis().div_ceil(1000).try_into().ok();
    lease.metadata.name = Some(name.into());
    lease
}

/// A version of somebody else's Lease, and when it was first seen.
#[derive(Clone)]
pub struct Sighting {
    version: Option<String>,
    since: Instant,
}

impl Sighting {
    pub fn of(lease: &Lease, earlier: Option<Self>, now: Instant) -> Self {
        let version = lease.resource_version();
        earlier.filter(|earlier| earlier.version == version).unwrap_or(Self { version, since: now })
    }

    /// The holder's own duration counts, since that is what it goes by.
    pub fn has_run_out(&self, lease: &Lease, now: Instant) -> bool {
        let seconds = lease.spec.as_ref().and_then(|spec| spec.lease_duration_seconds?.try_into().ok());
        now - self.since >= Duration::from_secs(seconds.unwrap_or_default())
    }
}

impl Leases {
    pub fn renewal_period(&self) -> Duration {
        self.duration / 5
    }

    /// A call that hangs must leave time for another before the Lease runs out.
    async fn promptly<T>(&self, call: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
        tokio::time::timeout(self.duration / 3, call).await.map_err(ApiError::unanswered)?
    }

    pub async fn get(&self, name: &str) -> Result<Option<Lease>, ApiError> {
        self.promptly(self.objects.get(name)).await
    }

    /// A compare-and-swap on the version that was read, or a create if none was.
    pub async fn put(&self, lease: &Lease) -> Result<Lease, ApiError> {
        match lease.metadata.resource_version {
            None => self.promptly(self.objects.create(lease)).await,
            Some(_) => self.promptly(self.objects.replace(lease)).await,
        }
    }

    pub async fn put_expiring(&self, mut lease: Lease) -> Result<Lease, ApiError> {
        lease.labels_mut().insert(EXPIRING_LABEL.into(), "true".into());
        self.put(&lease).await
    }

    pub async fn expiring(&self) -> Result<Vec<Lease>, ApiError> {
        self.promptly(self.objects.list(&format!("{EXPIRING_LABEL}=true"))).await
    }

    /// Deletes this very version. A failure does no harm: the Lease runs out.
    pub async fn remove(&self, lease: &Lease) {
        let name = lease.name_any();
        if let Err(error) = self.promptly(self.objects.delete(&name, lease.metadata.resource_version.as_deref())).await
        {
            tracing::debug!(%error, "cannot delete Lease/{name}");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::system::SystemClock;

    #[test]
    fn a_lease_runs_out_by_the_observers_clock_alone() {
        let (start, duration) = (Instant::now(), Duration::from_secs(15));
        let mut lease = renewed(Lease::default(), "tfbridge", "a", duration, &SystemClock);
        lease.spec.as_mut().unwrap().renew_time = Some(MicroTime(jiff::Timestamp::UNIX_EPOCH));
        let first = Sighting::of(&lease, None, start);
        assert!(!first.has_run_out(&lease, start + duration / 2));
        assert!(Sighting::of(&lease, Some(first.clone()), start + duration).has_run_out(&lease, start + duration));
        lease.metadata.resource_version = Some("2".into());
        assert!(!Sighting::of(&lease, Some(first), start + duration).has_run_out(&lease, start + duration));
    }

    #[test]
    fn only_a_new_holder_is_a_transition_and_the_duration_is_never_understated() {
        let renew = |lease, holder| renewed(lease, "tfbridge", holder, Duration::from_millis(2500), &SystemClock);
        let spec = renew(renew(renew(Lease::default(), "a"), "a"), "b").spec.unwrap();
        assert_eq!((spec.lease_transitions, spec.lease_duration_seconds), (Some(1), Some(3)));
    }
}
