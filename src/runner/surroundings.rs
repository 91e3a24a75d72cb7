//! What a run reads and does not manage, where its caller has looked all of that up beforehand.

use std::{collections::BTreeMap, io, path::PathBuf};

use bytes::Bytes;

use super::{Run, Unit};
use crate::{
    engine::{Outcome, Related, recorded_view},
    manifest::{Class, ObjectRef},
    module::child::is_written,
    status::Status,
    store::RecordStore,
};

#[derive(Clone, Default)]
pub struct Surroundings {
    pub objects: BTreeMap<ObjectRef, Related>,
    /// The records whose resources are gone.
    pub strays: BTreeMap<ObjectRef, Bytes>,
}

impl Surroundings {
    pub fn record(&self, id: &ObjectRef) -> Option<&Bytes> {
        self.objects.get(id).and_then(|found| found.record.as_ref()).or(self.strays.get(id))
    }
}

/// Only for plans.
impl RecordStore for Surroundings {
    fn path(&self, id: &ObjectRef) -> PathBuf {
        format!("of {id}").into()
    }

    fn list(&self) -> anyhow::Result<Vec<ObjectRef>> {
        Ok(Vec::new())
    }

    fn read(&self, id: &ObjectRef) -> io::Result<Option<Bytes>> {
        Ok(self.record(id).cloned())
    }
}

impl Run {
    /// The plan of a unit that a cluster keeps in sync with this very spec, which takes no call.
    pub(super) fn plan_at_rest(&self, at: usize) -> Option<Outcome> {
        let (unit, around): (&Unit, _) = (&self.units[at], &self.context.surroundings.objects);
        let live = around.get(&unit.id).filter(|live| live.object.is_settled())?;
        let own = unit.needs.iter().filter(|id| id.class() == Class::Secret).chain([&unit.id]);
        let mut own = own.filter_map(|id| self.stack.objects.get(id));
        let is_at_rest = own.all(|object| around.get(&object.id).is_some_and(|live| is_written(object, &live.object)))
            && self.inputs(at).all(|input| !input.has_changes() && input.state().is_synced());
        let planned = is_at_rest.then(|| recorded_view(live.record.as_ref()?))??;
        let status = Status { observed_generation: None, problems: Vec::new(), ..Status::clone(live.object.status()) };
        Some(Outcome { status, planned: Some(planned.into()), ..Outcome::default() })
    }
}
