//! Evaluating a manifest that is no resource, over what the run has applied.

use super::{Run, View};
use crate::{
    engine::{Related, Request},
    manifest::{self, stack::Object},
    status::Problem,
    value::Value,
};

impl Run {
    /// The fields of `object`, which may read `secret` besides what is in the stack.
    pub async fn evaluate(&self, object: &Object, secret: Option<&Object>) -> Result<Value, Vec<Problem>> {
        let needs = manifest::needs(&object.manifest, |id| self.stack.objects.get(id).map(|it| it.manifest.clone()));
        let found = needs.into_iter().filter_map(|id| self.related(&id, View::Applied).map(|related| (id, related)));
        let own = secret.map(|it| (it.id.clone(), Related { object: it.manifest.clone(), ..Related::default() }));
        let request =
            Request { manifest: object.manifest.clone(), related: found.chain(own).collect(), ..Request::default() };
        self.context.engine.evaluate(request).await
    }
}
