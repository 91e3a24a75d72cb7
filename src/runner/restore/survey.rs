//! Asks the cloud about the objects of a backup, and about those that the specs name.

use std::sync::Arc;

use futures::{StreamExt, stream};
use serde_json::json;

use super::{rules::finds_itself, scene::Scene};
use crate::{
    engine::{Request, Sighting},
    manifest::{
        Class, ObjectRef,
        stack::{Object, Stack},
    },
    runner::{Context, Goal, Run},
};

/// `stack` has a manifest for every resource, and all that those need.
pub async fn survey(context: &Context, stack: Stack, scene: &mut Scene) -> anyhow::Result<()> {
    let run = Run::of_chosen(context.clone(), stack, |id| id.has_record().then_some(Goal::LeaveAlone))?;
    let request = |id: &ObjectRef| Some(run.request_for(run.unit(id)?));

    let remote = scene.saved.iter().filter(|(_, saved)| saved.has_object() && !saved.is_logical());
    let requests = remote.filter_map(|(id, saved)| Some(Request { record: Some(saved.bytes.clone()), ..request(id)? }));
    let read = async |request: Request| (request.manifest.id.clone(), context.engine.examine(request).await);
    scene.sightings = stream::iter(requests).map(read).buffer_unordered(context.parallelism).collect().await;

    let is_sought = |id: &&ObjectRef| {
        let is_missing = !scene.saved.contains_key(id) || scene.sightings.get(id) == Some(&Sighting::Gone);
        let may_be_made = !scene.is_intact && !scene.was_made(id) && !scene.stored.contains_key(id);
        id.class() == Class::Resource
            && is_missing
            && may_be_made
            && scene.manifest(id).is_some_and(|it| !finds_itself(it))
    };
    let requests = run.units.iter().map(|unit| &unit.id).filter(is_sought).filter_map(|id| {
        Some(Request { manifest: Arc::new(importing(run.object(id)?)?.parse()), record: None, ..request(id)? })
    });
    scene.named = stream::iter(requests).map(read).buffer_unordered(context.parallelism).collect().await;
    Ok(())
}

/// With an import that builds the ID from the spec, and to which no object is no error.
fn importing(object: &Object) -> Option<Object> {
    let mut object = object.clone();
    let spec = Arc::make_mut(&mut object.manifest).get_mut("spec")?.as_object_mut()?;
    spec.insert("import".into(), json!({"ifMissing": "Create"}));
    Some(object)
}
