//! The calls about Modules and their instances as protobuf, both ways.

use bytes::Bytes;
use serde_json::json;

use super::{
    pb,
    wire::{Malformed, parse, text},
    wire_graph::named,
};
use crate::{
    engine::Stop,
    manifest::{ObjectRef, Rollout},
    module::rollout::Write,
    runner::instance::service::{InstanceOutcome, InstanceRequest, Offered, Serving},
    status::Reason,
};

impl From<Result<Offered, Stop>> for pb::GetModuleResponse {
    fn from(result: Result<Offered, Stop>) -> Self {
        match result {
            Ok(Offered { revision, id, kind, crd, types, packages }) => Self {
                problems: "[]".into(),
                reason: format!("{:?}", Reason::UpToDate),
                revision: revision.into(),
                revision_id: id,
                kind,
                crd: text(&crd),
                types: text(&types),
                packages: text(&packages),
            },
            Err(stop) => {
                Self { reason: format!("{:?}", stop.reason), problems: text(&stop.into_problems()), ..Self::default() }
            }
        }
    }
}

pub fn offered(response: pb::GetModuleResponse) -> Result<Result<Offered, Stop>, Malformed> {
    if response.revision.is_empty() {
        let reason = parse("reason", &json!(response.reason).to_string())?;
        return Ok(Err(Stop::failed(reason, parse("problems", &response.problems)?)));
    }
    Ok(Ok(Offered {
        crd: parse("crd", &response.crd)?,
        types: parse("types", &response.types)?,
        packages: parse("packages", &response.packages)?,
        revision: response.revision.into(),
        id: response.revision_id,
        kind: response.kind,
    }))
}

fn object_record((object, record): (&ObjectRef, &Bytes)) -> pb::ObjectRecord {
    pb::ObjectRecord { object: Some(object.into()), record: record.to_vec() }
}

fn record_of(message: pb::ObjectRecord) -> (ObjectRef, Bytes) {
    (named(message.object), message.record.into())
}

impl From<&InstanceRequest> for pb::ExpandRequest {
    fn from(asked: &InstanceRequest) -> Self {
        let Serving { name, rollout, revision_id, revision } = asked.module.clone().unwrap_or_default();
        Self {
            request: Some((&asked.request).into()),
            looked_up: asked.looked_up.iter().map(Into::into).collect(),
            stray_records: asked.strays.iter().map(object_record).collect(),
            module: name,
            approves_rollout: rollout == Rollout::Approve,
            revision_id,
            revision: revision.map(Into::into),
            stirring: asked.stirring.iter().map(Into::into).collect(),
            inherited_labels: asked.shard_labels.clone(),
            forecast_only: false,
        }
    }
}

impl TryFrom<pb::ExpandRequest> for InstanceRequest {
    type Error = Malformed;

    fn try_from(message: pb::ExpandRequest) -> Result<Self, Malformed> {
        let serving = Serving {
            name: message.module,
            rollout: if message.approves_rollout { Rollout::Approve } else { Rollout::Automatic },
            revision_id: message.revision_id,
            revision: message.revision.map(Into::into),
        };
        Ok(Self {
            request: message.request.ok_or_else(|| Malformed::new("request", "is required"))?.try_into()?,
            looked_up: message.looked_up.into_iter().map(Into::into).collect(),
            strays: message.stray_records.into_iter().map(record_of).collect(),
            module: Some(serving).filter(|serving| !serving.name.is_empty()),
            stirring: message.stirring.into_iter().map(Into::into).collect(),
            shard_labels: message.inherited_labels,
        })
    }
}

impl From<InstanceOutcome> for pb::ExpandResponse {
    fn from(InstanceOutcome { outcome, wants_revision, records, writes }: InstanceOutcome) -> Self {
        let write = |write| match write {
            Write::Put(object) => pb::ObjectWrite { put: text(&object), ..Default::default() },
            Write::Delete(id, resource_version) => {
                pb::ObjectWrite { delete: Some((&id).into()), resource_version, put: String::new() }
            }
        };
        Self {
            response: Some(outcome.into()),
            wants_revision,
            records: records.iter().map(|(id, record)| object_record((id, record))).collect(),
            writes: writes.into_iter().map(write).collect(),
        }
    }
}

impl TryFrom<pb::ExpandResponse> for InstanceOutcome {
    type Error = Malformed;

    fn try_from(message: pb::ExpandResponse) -> Result<Self, Malformed> {
        let write = |write: pb::ObjectWrite| match write.delete {
            Some(id) => Ok(Write::Delete(id.into(), write.resource_version)),
            None => parse("put", &write.put).map(Write::Put),
        };
        Ok(Self {
            outcome: message.response.ok_or_else(|| Malformed::new("response", "is required"))?.try_into()?,
            wants_revision: message.wants_revision,
            records: message.records.into_iter().map(record_of).collect(),
            writes: message.writes.into_iter().map(write).collect::<Result<_, _>>()?,
        })
    }
}
