//! The Secret of `spec.writeSecret`.

use std::collections::BTreeMap;

use k8s_openapi::{ByteString, api::core::v1::Secret, apimachinery::pkg::apis::meta::v1::OwnerReference};
use kube::{ResourceExt, api::ObjectMeta};
use serde_json::{Value as Json, json};

use super::report;
use crate::{
    cluster::{ApiError, Objects},
    controller::{
        context::Context, election::shard::is_in_use_finalizer, error::Error, index::copies::SeenSecret,
        queue::Requeue, retry::LONG_BACK_OFF,
    },
    engine::WrittenSecret,
    manifest::{Manifest, ObjectRef},
    status::{Problem, ProblemReason, Reason, Status},
    value::Value,
};

const FIELD: &str = "spec.writeSecret.name";
/// Lists the labels and annotations that came from the spec, so that they can go when it drops them.
const WRITTEN_ANNOTATION: &str = "tfbridge.dev/written";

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
    let (api_version, kind, name) = (resource.id.api_version(), resource.id.kind.clone(), resource.id.name.clone());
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

fn whole(resource: &Manifest, wanted: &WrittenSecret) -> Secret {
    let (labels, mut annotations) = (wanted.labels.clone(), wanted.annotations.clone());
    if !labels.is_empty() || !annotations.is_empty() {
        let keys = json!({"labels": Vec::from_iter(labels.keys()), "annotations": Vec::from_iter(annotations.keys())});
        annotations.insert(WRITTEN_ANNOTATION.to_owned(), keys.to_string());
    }
    let metadata = ObjectMeta {
        name: Some(wanted.name.clone()),
        owner_references: Some(owned_by(resource)),
        labels: Some(labels),
        annotations: Some(annotations),
        ..ObjectMeta::default()
    };
    let type_name = if wanted.type_name.is_empty() { "Opaque" } else { &wanted.type_name };
    Secret { metadata, data: Some(data_of(&wanted.values)), type_: Some(type_name.to_owned()), ..Secret::default() }
}

/// A merge patch, which leaves other managers their labels and annotations. Empty if nothing differs.
fn differences(found: &Secret, wanted: &Secret) -> Json {
    let written = found.annotations().get(WRITTEN_ANNOTATION).and_then(|text| serde_json::from_str::<Json>(text).ok());
    let was_written = |part: &str, key: &String| {
        let keys = written.as_ref().and_then(|written| written[part].as_array());
        key == WRITTEN_ANNOTATION || keys.is_some_and(|keys| keys.iter().any(|it| it == key))
    };
    let mut patch = json!({});
    for (part, old, new) in
        [("labels", found.labels(), wanted.labels()), ("annotations", found.annotations(), wanted.annotations())]
    {
        let keys = old.keys().filter(|key| was_written(part, key)).chain(new.keys());
        for key in keys.filter(|key| old.get(*key) != new.get(*key)) {
            patch["metadata"][part][key] = json!(new.get(key));
        }
    }
    let value = |secret: &Secret, key: &String| json!(secret.data.as_ref().and_then(|data| data.get(key)));
    for (key, _) in found.data.iter().chain(&wanted.data).flatten() {
        if value(found, key) != value(wanted, key) {
            patch["data"][key] = value(wanted, key);
        }
    }
    patch
}

async fn update(
    context: &Context,
    key: &ObjectRef,
    found: Secret,
    wanted: &Secret,
    heir: Option<&Manifest>,
) -> Result<Secret, ApiError> {
    if found.type_.is_some() && found.type_ != wanted.type_ {
        return make_anew(context, key, &found, wanted).await;
    }
    let patch = differences(&found, wanted);
    if patch == json!({}) && heir.is_none() { Ok(found) } else { swap(context, key, &found, patch, heir).await }
}

/// The type of a Secret cannot change. The old one stays if the API server would refuse the new one.
async fn make_anew(context: &Context, key: &ObjectRef, old: &Secret, new: &Secret) -> Result<Secret, ApiError> {
    let secrets = secrets(context, key);
    secrets.try_create(new).await?;
    secrets.delete(&key.name, old.metadata.resource_version.as_deref()).await?;
    // The provider configs that use it get the new one.
    if let Some(held) = secrets.get(&key.name).await?.filter(|held| held.uid() == old.uid()) {
        let others = Vec::from_iter(held.finalizers().iter().filter(|name| !is_in_use_finalizer(name)));
        swap(context, key, &held, json!({"metadata": {"finalizers": others}}), None).await?;
    }
    secrets.create(new).await
}

/// Makes the Secret what is wanted, or returns the problem that prevents it.
pub async fn write(
    context: &Context,
    resource: &Manifest,
    wanted: &WrittenSecret,
) -> Result<(SeenSecret, Option<Problem>), Error> {
    let key = ObjectRef::new("", "Secret", &resource.id.namespace, &wanted.name);
    let wanted = whole(resource, wanted);
    let existing = secrets(context, &key).get(&key.name).await?;
    let untouched = SeenSecret::of(&key, existing.as_ref());
    let result = match existing {
        Some(secret) if is_owned(resource, &secret) => update(context, &key, secret, &wanted, None).await,
        Some(secret) if !resource.is_deleting() && is_given_up(context, &key, &secret).await? => {
            update(context, &key, secret, &wanted, Some(resource)).await
        }
        Some(_) => {
            let complaint = format!("the Secret {} exists and does not belong to {}", key.name, resource.id);
            let problem = Problem::at(ProblemReason::Conflict, FIELD, complaint);
            return Ok((untouched, Some(problem.hint("Choose another name, or delete that Secret."))));
        }
        None => secrets(context, &key).create(&wanted).await,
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

/// Applies the patch to that version of the Secret.
async fn swap(
    context: &Context,
    key: &ObjectRef,
    secret: &Secret,
    mut patch: Json,
    owner: Option<&Manifest>,
) -> Result<Secret, ApiError> {
    patch["metadata"]["resourceVersion"] = json!(secret.metadata.resource_version);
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
            swap(context, &key, &secret, json!({}), Some(&heir)).await?;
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
