//! Evaluating a manifest that is no resource, over what the run has applied.

use std::sync::Arc;

use super::{Run, View};
use crate::{
    engine::{Related, Request},
    manifest::stack::Object,
    status::Problem,
    value::Value,
};

impl Run {
    /// The fields of `object`, which may read `secret` besides what is in the stack.
    pub async fn evaluate(&self, object: &Object, secret: Option<&Object>) -> Result<Value, Vec<Problem>> {
        let manifest = Arc::new(object.parse());
        let needs = manifest.needs(|id| self.others.get(id).cloned());
        let found = needs.into_iter().filter_map(|id| self.related(&id, View::Applied).map(|related| (id, related)));
        let own = secret.map(|it| (it.id.clone(), Related::of(it.parse())));
        let request = Request { manifest, related: found.chain(own).collect(), ..Request::default() };
        self.context.engine.evaluate(request).await
    }
}
