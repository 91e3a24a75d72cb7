//! The Secret of `spec.writeSecret`.

use base64::{Engine as _, engine::general_purpose::STANDARD};
use serde_json::{Map, Value as Json, json};

use crate::{
    cluster::{
        ApiError,
        meta::{is_deleting, is_settled, status_of},
    },
    controller::{context::Context, error::Error, index::copies::SeenSecret},
    engine::{ClaimHolder, WrittenSecret},
    manifest::{self, ObjectRef, PREVENT_DESTROY_ANNOTATION, secret_to_write, writer_of, written_by},
    status::{Problem, ProblemReason, Reason},
    value::Value,
};

const FIELD: &str = "spec.writeSecret.name";

pub async fn is_unchanged(context: &Context, seen: Option<&SeenSecret>) -> Result<bool, Error> {
    let Some(seen) = seen else { return Ok(true) };
    Ok(*seen == SeenSecret::of(&seen.key, context.cluster.get(&seen.key).await?.as_ref()))
}

fn is_owned(resource: &ObjectRef, manifest: &Json, secret: &Json) -> bool {
    writer_of(&resource.namespace, secret).is_some_and(|(_, uid)| *uid == manifest["metadata"]["uid"])
}

/// Null if there are no values, as the API server has it.
fn data_of(values: &Value) -> Json {
    let (Value::Map(entries) | Value::Object(entries)) = values.bare() else { return Json::Null };
    let encoded = Map::from_iter(entries.iter().filter_map(|(key, value)| match value.bare() {
        Value::String(text) => Some((key.clone(), STANDARD.encode(text).into())),
        _ => None,
    }));
    if encoded.is_empty() { Json::Null } else { encoded.into() }
}

/// Makes the Secret hold these values, or returns the problem that prevents it.
pub async fn write(
    context: &Context,
    resource: &ObjectRef,
    manifest: &Json,
    wanted: &WrittenSecret,
) -> Result<(SeenSecret, Option<Problem>), Error> {
    let key = ObjectRef::new("", "Secret", &resource.namespace, &wanted.name);
    let data = data_of(&wanted.values);
    let existing = context.cluster.get(&key).await?;
    let untouched = SeenSecret::of(&key, existing.as_ref());
    let owners = written_by(resource, &manifest["metadata"]["uid"]);
    let result = match existing {
        Some(secret) if is_owned(resource, manifest, &secret) && secret["data"] == data => {
            return Ok((untouched, None));
        }
        Some(secret) if is_owned(resource, manifest, &secret) => swap(context, &key, &secret, data, None).await,
        Some(secret) if !is_deleting(manifest) && is_given_up(context, &key, &secret).await? => {
            swap(context, &key, &secret, data, Some(owners)).await
        }
        Some(_) => {
            let complaint = format!("the Secret {} exists and does not belong to {resource}", key.name);
            let problem = Problem::at(ProblemReason::Conflict, FIELD, complaint);
            return Ok((untouched, Some(problem.hint("Choose another name, or delete that Secret."))));
        }
        None => {
            let metadata = json!({"name": key.name, "ownerReferences": owners});
            context.cluster.create(&key, &json!({"metadata": metadata, "data": data})).await
        }
    };
    match result {
        Ok(secret) => Ok((SeenSecret::of(&key, Some(&secret)), None)),
        Err(error) if error.is_passing() || error.is_conflict() => Err(error.into()),
        Err(error) => Ok((untouched, Some(Problem::at(ProblemReason::NotAllowed, FIELD, error)))),
    }
}

/// A patch, because a PUT would take from other managers their labels and annotations.
async fn swap(
    context: &Context,
    key: &ObjectRef,
    secret: &Json,
    data: Json,
    owners: Option<Json>,
) -> Result<Json, ApiError> {
    let removed = secret["data"].as_object().into_iter().flatten().map(|(name, _)| (name.clone(), Json::Null));
    let data = Json::from_iter(removed.chain(data.as_object().cloned().into_iter().flatten()));
    let mut patch = json!({"metadata": {"resourceVersion": secret["metadata"]["resourceVersion"]}, "data": data});
    if let Some(owners) = owners {
        patch["metadata"]["ownerReferences"] = owners;
    }
    context.cluster.patch(key, &patch).await
}

/// Whether its writer is gone, or goes as soon as the Secret's readers have another. Waiting for that would never end.
async fn is_given_up(context: &Context, key: &ObjectRef, secret: &Json) -> Result<bool, Error> {
    let Some((writer, _)) = writer_of(&key.namespace, secret) else { return Ok(false) };
    Ok(context.cluster.get(&writer).await?.is_none_or(|writer| {
        is_deleting(&writer)
            && status_of(&writer).reason() == Some(Reason::WaitingForReaders)
            && !manifest::is_flagged(&writer, PREVENT_DESTROY_ANNOTATION)
    }))
}

/// Gives the Secret to the resource that took the object over, before the garbage collector can see its owner go.
pub async fn pass_on(
    context: &Context,
    resource: &ObjectRef,
    manifest: &Json,
    heirs: &[ClaimHolder],
) -> Result<(), Error> {
    let Some(key) = secret_to_write(manifest) else { return Ok(()) };
    for ClaimHolder { owner, .. } in heirs {
        if let Some(heir) = context.cluster.get(owner).await?
            && secret_to_write(&heir).as_ref() == Some(&key)
            && let Some(secret) = context.cluster.get(&key).await?
            && is_owned(resource, manifest, &secret)
        {
            let owners = written_by(owner, &heir["metadata"]["uid"]);
            swap(context, &key, &secret, secret["data"].clone(), Some(owners)).await?;
        }
    }
    Ok(())
}

/// Deletes the Secrets that a resource wrote under other names, once its current spec has been carried out.
pub async fn remove_earlier(context: &Context, resource: &ObjectRef, manifest: &Json) -> Result<(), Error> {
    let written = Vec::from_iter(context.index.lock().dependencies.secrets_written_by(resource).cloned());
    for key in written {
        if is_settled(manifest)
            && secret_to_write(manifest).as_ref() != Some(&key)
            && let Some(secret) = context.cluster.get(&key).await?
            && is_owned(resource, manifest, &secret)
        {
            context.cluster.delete(&key, secret["metadata"]["resourceVersion"].as_str()).await?;
        }
    }
    Ok(())
}
