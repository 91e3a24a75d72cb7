//! Installs the CRDs of a Provider, and says how that went.

use std::time::Duration;

use serde_json::{Value as Json, value::RawValue};
use sha2::{Digest, Sha256};

use super::report;
use crate::{
    cluster::{ApiError, Cluster, decode},
    controller::{
        context::Context,
        error::Error,
        queue::Requeue,
        retry::{self, SHORT_BACK_OFF},
    },
    crd,
    manifest::{self, Manifest, ObjectRef},
    status::{Problem, ProblemReason, Readiness, Reason, Status},
};

const DIGEST_ANNOTATION: &str = "tfbridge.dev/digest";
/// How often to look for a newer binary, where the version is not pinned.
pub const RECHECK: Duration = Duration::from_secs(600);
const SERVING_PATIENCE: Duration = Duration::from_secs(20);

pub async fn install_own_crds(cluster: &Cluster, listed: &[String]) -> Result<(), Error> {
    for crd in [crd::provider_crd(), crd::input_grant_crd(), crd::module_crd()] {
        install(cluster, crd, listed).await?;
    }
    Ok(())
}

/// Writes a CRD unless the cluster has this very one, or is deleting it.
async fn install(cluster: &Cluster, mut crd: Json, listed: &[String]) -> Result<(), ApiError> {
    let name = crd["metadata"]["name"].as_str().unwrap_or_default().to_owned();
    if !listed.is_empty() && !listed.contains(&name) {
        crd::unlist(&mut crd);
    }
    let digest = hex::encode(&Sha256::digest(crd.to_string())[..16]);
    let stays = |stored: Manifest| stored.is_deleting() || stored.annotation(DIGEST_ANNOTATION) == Some(&digest);
    if cluster.crd_metadata(&name).await?.is_some_and(stays) {
        return Ok(());
    }
    crd["metadata"]["annotations"][DIGEST_ANNOTATION] = digest.into();
    cluster.apply_crd(&name, &crd).await?;
    tracing::info!("installed the CRD {name}");
    Ok(())
}

/// Returns how many kinds of resources are served. A CRD that is refused stops no other.
pub async fn install_all(
    Context { cluster, listed_kinds, .. }: &Context,
    crds: Vec<Box<RawValue>>,
    field: &str,
    problems: &mut Vec<Problem>,
) -> Result<usize, Error> {
    let problem = |message| Problem::at(ProblemReason::ProviderError, field, message);
    let mut installed = Vec::new();
    for crd in crds {
        let crd = decode::object(&crd);
        let text = |value: &Json| value.as_str().unwrap_or_default().to_owned();
        let kind = ObjectRef::new(&text(&crd["spec"]["group"]), &text(&crd["spec"]["names"]["kind"]), "", "");
        match install(cluster, crd, listed_kinds).await {
            Ok(()) => installed.push(kind),
            Err(error) if error.is_passing() => return Err(error.into()),
            Err(error) => problems.push(problem(format!("the CRD of {} is not installed: {error}", kind.kind))),
        }
    }
    let is_served = |kind: &ObjectRef| cluster.kind(&kind.group, &kind.kind).is_some();
    retry::eventually(SERVING_PATIENCE, || installed.iter().all(is_served)).await;
    let (served, unserved): (Vec<_>, Vec<_>) = installed.into_iter().partition(is_served);
    problems.extend(unserved.iter().map(|kind| problem(format!("the API server does not serve {}", kind.kind))));
    Ok(served.iter().filter(|kind| kind.class() == manifest::Class::Resource).count())
}

pub async fn reconcile(context: &Context, key: &ObjectRef) -> Result<Requeue, Error> {
    let Some(provider) = context.cluster.get(key).await? else { return Ok(Requeue::Never) };
    let mut found = context.bridge.crds(provider.json()).await?;
    let version = |text: Option<&str>| semver::Version::parse(text?).ok();
    // Where the version is not pinned, the shard with the newest binary provides the CRDs.
    if report::is_served_elsewhere(context, &provider)
        && version(found.version.as_deref()) < version(provider.raw_status()["version"].as_str())
    {
        return Ok(Requeue::After(RECHECK));
    }
    let kinds = install_all(context, found.crds, "spec.resources", &mut found.problems).await?;

    let mut status = Status {
        observed_generation: provider.metadata.generation,
        problems: found.problems,
        ..Status::clone(provider.status())
    };
    let failure = status.errors().next().map(|problem| problem.message.clone());
    let (reason, requeue) = match &failure {
        None => (Reason::UpToDate, Requeue::After(RECHECK)),
        Some(_) if provider.provider_spec().is_err() => (Reason::InvalidSpec, Requeue::Never),
        Some(_) => (Reason::ProviderUnavailable, Requeue::BackOff(SHORT_BACK_OFF)),
    };
    let now = context.clock.now_text();
    status.set_ready(if found.version.is_some() { Readiness::Available } else { Readiness::Missing }, &now);
    status.set_synced(reason, &failure.unwrap_or_default(), &now);
    let details = found.version.into_iter().flat_map(|version| [("version", version.into()), ("kinds", kinds.into())]);
    report::status_with(context, &provider, status, details.collect()).await?;
    Ok(requeue)
}
