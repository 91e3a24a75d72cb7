//! The Secret of `spec.writeSecret`.

use std::collections::BTreeMap;

use k8s_openapi::{ByteString, api::core::v1::Secret, apimachinery::pkg::apis::meta::v1::OwnerReference};
use kube::api::ObjectMeta;
use serde_json::json;

use super::report;
use crate::{
    cluster::{ApiError, Objects},
    controller::{context::Context, error::Error, index::copies::SeenSecret, queue::Requeue, retry::LONG_BACK_OFF},
    engine::WrittenSecret,
    manifest::{Manifest, ObjectRef},
    status::{Problem, ProblemReason, Reason, Status},
    value::Value,
};

const FIELD: &str = "spec.writeSecret.name";

type Data = BTreeMap<String, ByteString>;

fn secrets(context: &Context, key: &ObjectRef) -> Objects<Secret> {
    context.cluster.objects(&key.namespace)
}

pub async fn is_unchanged(context: &Context, seen: Option<&SeenSecret>) -> Result<bool, Error> {
    let Some(seen) = seen else { return Ok(true) };
    Ok(*seen == SeenSecret::of(&seen.key, secrets(context, &seen.key).get(&seen.key.name).await?.as_ref()))
}

fn controller_of(secret: &Secret) -> Option<&OwnerReference> {
    secret.metadata.owner_references.iter().flatten().find(|owner| owner.controller == Some(true))
}

fn is_owned(resource: &Manifest, secret: &Secret) -> bool {
    controller_of(secret).is_some_and(|owner| resource.metadata.uid.as_ref() == Some(&owner.uid))
}

fn owned_by(resource: &Manifest) -> Vec<OwnerReference> {
    let (api_version, ObjectRef { kind, name, .. }) = (resource.id.api_version(), resource.id.clone());
    let uid = resource.metadata.uid.clone().unwrap_or_default();
    vec![OwnerReference { api_version, kind, name, uid, controller: Some(true), block_owner_deletion: None }]
}

fn data_of(values: &Value) -> Data {
    let (Value::Map(entries) | Value::Object(entries)) = values.bare() else { return Data::new() };
    Data::from_iter(entries.iter().filter_map(|(key, value)| match value.bare() {
        Value::String(text) => Some((key.clone(), ByteString(text.as_bytes().into()))),
        _ => None,
    }))
}

/// Makes the Secret hold these values, or returns the problem that prevents it.
pub async fn write(
    context: &Context,
    resource: &Manifest,
    wanted: &WrittenSecret,
) -> Result<(SeenSecret, Option<Problem>), Error> {
    let key = ObjectRef::new("", "Secret", &resource.id.namespace, &wanted.name);
    let data = data_of(&wanted.values);
    let existing = secrets(context, &key).get(&key.name).await?;
    let untouched = SeenSecret::of(&key, existing.as_ref());
    let result = match existing {
        Some(secret) if is_owned(resource, &secret) && secret.data.iter().flatten().eq(&data) => {
            return Ok((untouched, None));
        }
        Some(secret) if is_owned(resource, &secret) => swap(context, &key, &secret, &data, None).await,
        Some(secret) if !resource.is_deleting() && is_given_up(context, &key, &secret).await? => {
            swap(context, &key, &secret, &data, Some(resource)).await
        }
        Some(_) => {
            let complaint = format!("the Secret {} exists and does not belong to {}", key.name, resource.id);
            let problem = Problem::at(ProblemReason::Conflict, FIELD, complaint);
            return Ok((untouched, Some(problem.hint("Choose another name, or delete that Secret."))));
        }
        None => {
            let (name, owner_references) = (Some(key.name.clone()), Some(owned_by(resource)));
            let metadata = ObjectMeta { name, owner_references, ..ObjectMeta::default() };
            secrets(context, &key).create(&Secret { metadata, data: Some(data), ..Secret::default() }).await
        }
    };
    match result {
        Ok(secret) => Ok((SeenSecret::of(&key, Some(&secret)), None)),
        Err(error) if error.is_passing() || error.is_conflict() => Err(error.into()),
        Err(error) => Ok((untouched, Some(Problem::at(ProblemReason::NotAllowed, FIELD, error)))),
    }
}

pub fn report_refusal(context: &Context, status: &mut Status, resource: &Manifest, problem: Problem) -> Requeue {
    report::set_unsynced(context, status, resource, Reason::SecretNotWritten, &problem.message);
    status.problems.push(problem);
    Requeue::BackOff(LONG_BACK_OFF)
}

/// A patch, because a PUT would take from other managers their labels and annotations.
async fn swap(
    context: &Context,
    key: &ObjectRef,
    secret: &Secret,
    data: &Data,
    owner: Option<&Manifest>,
) -> Result<Secret, ApiError> {
    let removed = secret.data.iter().flatten().map(|(name, _)| (name, None));
    let data = BTreeMap::from_iter(removed.chain(data.iter().map(|(name, value)| (name, Some(value)))));
    let mut patch = json!({"metadata": {"resourceVersion": secret.metadata.resource_version}, "data": data});
    if let Some(owner) = owner {
        patch["metadata"]["ownerReferences"] = json!(owned_by(owner));
    }
    secrets(context, key).patch(&key.name, &patch).await
}

/// Whether its writer is gone or has moved, or goes as soon as the Secret's readers have another. Waiting for that would never end.
async fn is_given_up(context: &Context, key: &ObjectRef, secret: &Secret) -> Result<bool, Error> {
    let writer =
        controller_of(secret).and_then(|it| ObjectRef::resource(&it.api_version, &it.kind, &key.namespace, &it.name));
    let Some(writer) = writer else { return Ok(false) };
    Ok(context.cluster.get(&writer).await?.is_none_or(|writer| {
        let reason = writer.status().reason();
        reason == Some(Reason::Moved)
            || (writer.is_deleting() && reason == Some(Reason::WaitingForReaders) && !writer.prevents_destroy())
    }))
}

/// Gives the Secret to the resource that took the object over, before the garbage collector can see its owner go.
pub async fn pass_on(
    context: &Context,
    resource: &Manifest,
    heirs: impl IntoIterator<Item = &ObjectRef>,
) -> Result<(), Error> {
    let Some(key) = resource.secret_to_write() else { return Ok(()) };
    for owner in heirs {
        if let Some(heir) = context.cluster.get(owner).await?
            && heir.secret_to_write().as_ref() == Some(&key)
            && let Some(secret) = secrets(context, &key).get(&key.name).await?
            && is_owned(resource, &secret)
        {
            swap(context, &key, &secret, &secret.data.clone().unwrap_or_default(), Some(&heir)).await?;
        }
    }
    Ok(())
}

/// Deletes the Secrets that a resource wrote under other names, once its current spec has been carried out.
pub async fn remove_earlier(context: &Context, resource: &Manifest) -> Result<(), Error> {
    let written = Vec::from_iter(context.index.lock().dependencies.secrets_written_by(&resource.id).cloned());
    for key in written {
        if resource.is_settled()
            && resource.secret_to_write().as_ref() != Some(&key)
            && let Some(secret) = secrets(context, &key).get(&key.name).await?
            && is_owned(resource, &secret)
        {
            secrets(context, &key).delete(&key.name, secret.metadata.resource_version.as_deref()).await?;
        }
    }
    Ok(())
}
