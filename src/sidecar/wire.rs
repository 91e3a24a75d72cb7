//! The engine's requests and outcomes as protobuf, both ways.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use bytes::Bytes;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value as Json, json};

use super::{pb, wire_graph::named};
use crate::{
    engine::{Done, Next, Outcome, RecordChange, Related, Request, WrittenSecret},
    graph::Links,
    install::Binary,
    manifest::{Class, Coordinates, Manifest, ObjectRef, input_grant},
    value::Value,
};

/// A message that breaks the API's rules. It never quotes the message.
#[derive(Debug, thiserror::Error)]
#[error("{field}: {complaint}")]
pub struct Malformed {
    field: String,
    complaint: String,
}

impl Malformed {
    pub fn new(field: &str, complaint: impl ToString) -> Self {
        Self { field: field.to_owned(), complaint: complaint.to_string() }
    }
}

pub fn parse<T: DeserializeOwned>(field: &str, text: &str) -> Result<T, Malformed> {
    serde_json::from_str(text).map_err(|error| {
        // Only serde's messages about syntax are free of values.
        if error.is_data() {
            Malformed::new(field, format!("unexpected JSON at line {} column {}", error.line(), error.column()))
        } else {
            Malformed::new(field, format!("not JSON: {error}"))
        }
    })
}

/// Parses a Kubernetes object.
pub fn object(field: &str, text: &str) -> Result<Arc<Manifest>, Malformed> {
    let object: Json = parse(field, text)?;
    let nameless = || Malformed::new(field, "expected an object with apiVersion, kind and metadata.name");
    Ok(Arc::new(Manifest::named(ObjectRef::of(&object).ok_or_else(nameless)?, object.into())))
}

pub fn text(value: &impl Serialize) -> String {
    #[expect(clippy::expect_used, reason = "every map that is sent has text keys")]
    serde_json::to_string(value).expect("it serialises")
}

pub fn record(bytes: Vec<u8>) -> Option<Bytes> {
    (!bytes.is_empty()).then(|| bytes.into())
}

fn unless_empty(text: String) -> Option<String> {
    (!text.is_empty()).then_some(text)
}

impl From<&Binary> for pb::ProviderBinary {
    fn from(binary: &Binary) -> Self {
        Self { name: binary.name.clone(), source: binary.source.clone(), version: binary.version.clone() }
    }
}

impl From<&ObjectRef> for pb::ObjectRef {
    fn from(reference: &ObjectRef) -> Self {
        let Coordinates { group, kind, namespace, name } = Coordinates::clone(reference);
        Self { group, kind, namespace, name }
    }
}

impl From<pb::ObjectRef> for ObjectRef {
    fn from(reference: pb::ObjectRef) -> Self {
        Self::new(&reference.group, &reference.kind, &reference.namespace, &reference.name)
    }
}

/// What only the local runner sets does not travel.
impl From<&Request> for pb::ResourceRequest {
    fn from(request: &Request) -> Self {
        Self {
            manifest: text(request.manifest.json()),
            record: request.record.clone().unwrap_or_default().into(),
            related: request.related.iter().flat_map(|(reference, related)| unfolded(reference, related)).collect(),
            approvals: request.approvals.clone(),
            cycle: request.cycle.iter().map(Into::into).collect(),
            readers: request.readers.iter().map(Into::into).collect(),
            claimed_by: request.claimed_by.clone().unwrap_or_default(),
            digest_key: request.digest_key.to_vec(),
            keep_deposed: request.keep_deposed,
            join_only: request.join_only,
            routine: request.routine,
            checks_result: request.checks_result,
            claim_holders: request.claim_holders.iter().map(Into::into).collect(),
            successors: request.successors.iter().map(Into::into).collect(),
            wants_forecast: request.wants_forecast,
            affected_readers: request.affected_readers.iter().map(Into::into).collect(),
            forecasts: Vec::from_iter(request.forecasts.iter().map(|(source, forecast)| pb::SourceForecast {
                source: Some(source.into()),
                forecast: Some(forecast.into()),
            })),
            evicting: Vec::from_iter(request.evicting.iter().map(|it| related_object(&it.object.id, it))),
            only_listed_types: request.only_listed_types,
            watches_needs: true,
        }
    }
}

/// InputGrants travel one by one, as a caller has them.
fn unfolded(reference: &ObjectRef, related: &Related) -> Vec<pb::RelatedObject> {
    let grant = |item: &Json| pb::RelatedObject { object: text(item), record: Vec::new() };
    match reference.is_input_grants() {
        true => related.object.items().iter().map(grant).collect(),
        false => vec![related_object(reference, related)],
    }
}

fn folded(mut related: Vec<(ObjectRef, Related)>) -> BTreeMap<ObjectRef, Related> {
    let grants = input_grant::gathered(related.iter().map(|(id, found)| (id, found.object.json())));
    related.retain(|(id, _)| id.class() != Class::InputGrant);
    related.into_iter().chain(grants.into_iter().map(|all| (all.id.clone(), Related::of(all)))).collect()
}

fn related_object(reference: &ObjectRef, related: &Related) -> pb::RelatedObject {
    let (api_version, kind) = (json!(reference.api_version()), json!(reference.kind));
    let status = related.status.as_ref().map(|status| json!(status));
    let mut object = BTreeMap::from_iter(
        related.object.json().as_object().into_iter().flatten().map(|(key, value)| (key.as_str(), value)),
    );
    // The items of a Kubernetes list may come without these two, and those of a metadata watch with others.
    object.extend([("apiVersion", &api_version), ("kind", &kind)]);
    object.extend(status.as_ref().map(|status| ("status", status)));
    if !reference.has_record() {
        object.remove("status");
    }
    pb::RelatedObject { object: text(&object), record: related.record.clone().unwrap_or_default().into() }
}

fn related_objects(field: &str, all: Vec<pb::RelatedObject>) -> Result<Vec<(ObjectRef, Related)>, Malformed> {
    let related = all.into_iter().enumerate().map(|(index, related)| {
        let object = object(&format!("{field}[{index}].object"), &related.object)?;
        Ok((object.id.clone(), Related { object, record: record(related.record), ..Related::default() }))
    });
    related.collect()
}

impl TryFrom<pb::ResourceRequest> for Request {
    type Error = Malformed;

    fn try_from(request: pb::ResourceRequest) -> Result<Self, Malformed> {
        let forecast = |it: pb::SourceForecast| Ok((named(it.source), it.forecast.unwrap_or_default().try_into()?));
        Ok(Self {
            manifest: object("manifest", &request.manifest)?,
            record: record(request.record),
            related: folded(related_objects("related", request.related)?),
            approvals: request.approvals,
            cycle: request.cycle.into_iter().map(Into::into).collect(),
            readers: request.readers.into_iter().map(Into::into).collect(),
            claimed_by: unless_empty(request.claimed_by),
            digest_key: request.digest_key.into(),
            keep_deposed: request.keep_deposed,
            join_only: request.join_only,
            routine: request.routine,
            checks_result: request.checks_result,
            claim_holders: request.claim_holders.into_iter().map(Into::into).collect(),
            successors: request.successors.into_iter().map(Into::into).collect(),
            wants_forecast: request.wants_forecast,
            affected_readers: request.affected_readers.into_iter().map(Into::into).collect(),
            forecasts: request.forecasts.into_iter().map(forecast).collect::<Result<_, Malformed>>()?,
            evicting: related_objects("evicting", request.evicting)?.into_iter().map(|(_, source)| source).collect(),
            only_listed_types: request.only_listed_types,
            ..Self::default()
        })
    }
}

impl From<Outcome> for pb::ResourceResponse {
    fn from(outcome: Outcome) -> Self {
        let (record_change, record) = match outcome.record {
            RecordChange::Keep => (pb::RecordChange::Keep, Vec::new()),
            RecordChange::Write(record) => (pb::RecordChange::Write, record.into()),
            RecordChange::Remove => (pb::RecordChange::Remove, Vec::new()),
        };
        let (next, wait) = match outcome.next {
            Next::Retry => (pb::Next::Retry, Duration::ZERO),
            Next::Continue => (pb::Next::Continue, Duration::ZERO),
            Next::Wait(wait) => (pb::Next::Wait, wait),
            Next::Gone => (pb::Next::Gone, Duration::ZERO),
        };
        let done = match outcome.done {
            None => pb::Done::Nothing,
            Some(Done::Imported) => pb::Done::Imported,
            Some(Done::Created) => pb::Done::Created,
            Some(Done::Updated) => pb::Done::Updated,
            Some(Done::Deleted) => pb::Done::Deleted,
            Some(Done::DeletedOld) => pb::Done::DeletedOld,
            Some(Done::Abandoned) => pb::Done::Abandoned,
            Some(Done::HandedOver) => pb::Done::HandedOver,
        };
        Self {
            status: text(&outcome.status),
            record_change: record_change.into(),
            record,
            next: next.into(),
            wait_milliseconds: wait.as_millis().try_into().unwrap_or(u64::MAX),
            operation: outcome.operation.unwrap_or_default(),
            done: done.into(),
            audit: outcome.audit.iter().map(text).collect(),
            secret: outcome.secret.and_then(known_secret),
            claim: outcome.claim.unwrap_or_default(),
            adopted: outcome.adopted,
            needs: outcome.needs.iter().map(Into::into).collect(),
            has_deposed: outcome.has_deposed,
            old_names: outcome.old_names,
            has_former_sources: outcome.has_former_sources,
            predecessors: outcome.links.predecessors.iter().map(Into::into).collect(),
            claims: outcome.links.claims,
            reads: outcome.links.reads.iter().map(Into::into).collect(),
            granted_reads: outcome.links.granted_reads.iter().map(Into::into).collect(),
            is_evicting: outcome.links.is_evicting,
            assumed_free: outcome.assumed_free,
            forecast: outcome.forecast.as_ref().map(Into::into),
            untracked: outcome.untracked,
        }
    }
}

/// A Secret with a value that is not known yet must not be written at all.
fn known_secret(secret: WrittenSecret) -> Option<pb::WrittenSecret> {
    let values = secret.values.entries()?.iter().map(|(key, value)| Some((key.clone(), value.to_text()?)));
    Some(pb::WrittenSecret {
        values: values.collect::<Option<_>>()?,
        name: secret.name,
        r#type: secret.type_name,
        labels: secret.labels.into_iter().collect(),
        annotations: secret.annotations.into_iter().collect(),
    })
}

impl TryFrom<pb::ResourceResponse> for Outcome {
    type Error = Malformed;

    fn try_from(response: pb::ResourceResponse) -> Result<Self, Malformed> {
        // A newer sidecar's `next` and `done` have safe defaults. Its record change has none.
        let next = match response.next() {
            pb::Next::Retry => Next::Retry,
            pb::Next::Continue => Next::Continue,
            pb::Next::Wait => Next::Wait(Duration::from_millis(response.wait_milliseconds)),
            pb::Next::Gone => Next::Gone,
        };
        let done = match response.done() {
            pb::Done::Nothing => None,
            pb::Done::Imported => Some(Done::Imported),
            pb::Done::Created => Some(Done::Created),
            pb::Done::Updated => Some(Done::Updated),
            pb::Done::Deleted => Some(Done::Deleted),
            pb::Done::DeletedOld => Some(Done::DeletedOld),
            pb::Done::Abandoned => Some(Done::Abandoned),
            pb::Done::HandedOver => Some(Done::HandedOver),
        };
        let record = match (pb::RecordChange::try_from(response.record_change), record(response.record)) {
            (Ok(pb::RecordChange::Keep), _) => RecordChange::Keep,
            (Ok(pb::RecordChange::Write), Some(record)) => RecordChange::Write(record),
            (Ok(pb::RecordChange::Write), None) => return Err(Malformed::new("record", "is empty")),
            (Ok(pb::RecordChange::Remove), _) => RecordChange::Remove,
            (Err(error), _) => return Err(Malformed::new("record_change", error)),
        };
        let secret = response.secret.map(|secret| {
            let values = secret.values.into_iter().map(|(key, value)| (key, Value::String(value).secret()));
            WrittenSecret {
                name: secret.name,
                values: Arc::new(Value::Map(values.collect())),
                type_name: secret.r#type,
                labels: secret.labels.into_iter().collect(),
                annotations: secret.annotations.into_iter().collect(),
            }
        });
        Ok(Self {
            status: parse("status", &response.status)?,
            record,
            next,
            operation: unless_empty(response.operation),
            done,
            // An entry that cannot be read must not cost the record that came with it.
            audit: response.audit.iter().filter_map(|entry| parse("audit", entry).ok()).collect(),
            secret,
            claim: unless_empty(response.claim),
            adopted: response.adopted,
            needs: response.needs.into_iter().map(Into::into).collect(),
            has_deposed: response.has_deposed,
            old_names: response.old_names,
            has_former_sources: response.has_former_sources,
            links: Links {
                claims: response.claims,
                reads: response.reads.into_iter().map(Into::into).collect(),
                granted_reads: response.granted_reads.into_iter().map(Into::into).collect(),
                predecessors: response.predecessors.into_iter().map(Into::into).collect(),
                is_evicting: response.is_evicting,
            },
            assumed_free: response.assumed_free,
            forecast: response.forecast.map(TryInto::try_into).transpose()?,
            untracked: response.untracked,
            ..Self::default()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::status::Status;

    fn pet(name: &str) -> ObjectRef {
        ObjectRef::new("random.tfbridge.dev", "Pet", "shop", name)
    }

    #[test]
    fn a_request_arrives_whole_with_the_newer_status_in_its_object() {
        let related = Related {
            object: Arc::new(json!({"metadata": {"name": "a", "namespace": "shop"}, "status": {"id": "old"}}).into()),
            status: Some(Arc::new(Status { id: Some("new".to_owned()), ..Status::default() })),
            record: Some(Bytes::from_static(b"a")),
            planned: None,
        };
        let manifest = json!({"apiVersion": "v1", "kind": "Pet", "metadata": {"name": "b"}, "n": (1_u64 << 53) + 1});
        let sent = Request {
            manifest: Arc::new(manifest.into()),
            related: [(pet("a"), related)].into(),
            approvals: vec!["4f2c".to_owned()],
            cycle: vec![pet("b"), pet("a")],
            readers: vec![pet("c")],
            claimed_by: Some("Pet/d".to_owned()),
            digest_key: Bytes::from_static(b"key"),
            ..Request::default()
        };
        let got = Request::try_from(pb::ResourceRequest::from(&sent)).unwrap();
        assert_eq!(got.related[&pet("a")].object.json()["status"], json!({"id": "new"}));
        assert_eq!(got.related[&pet("a")].record.as_deref(), Some(&b"a"[..]));
        assert_eq!(
            (got.manifest.json(), got.record, got.approvals, got.cycle, got.readers, got.claimed_by, got.digest_key),
            (sent.manifest.json(), None, sent.approvals, sent.cycle, sent.readers, sent.claimed_by, sent.digest_key)
        );
    }

    #[test]
    fn an_outcome_arrives_whole_and_its_secret_stays_marked() {
        let values = Arc::new(Value::Map([("url".to_owned(), Value::from("hunter2").secret())].into()));
        let sent = Outcome {
            status: Status { id: Some("x".to_owned()), ..Status::default() },
            record: RecordChange::Write(Bytes::from_static(b"record")),
            next: Next::Wait(Duration::from_secs(600)),
            operation: Some("op".to_owned()),
            done: Some(Done::DeletedOld),
            secret: Some(WrittenSecret { name: "db".to_owned(), values: values.clone(), ..WrittenSecret::default() }),
            claim: Some("claim".to_owned()),
            adopted: true,
            needs: [pet("a"), ObjectRef::provider("random")].into(),
            ..Outcome::default()
        };
        let got = Outcome::try_from(pb::ResourceResponse::from(sent.clone())).unwrap();
        let secret = got.secret.unwrap();
        assert!(got.record == sent.record && secret.values == values && secret.values.has_secret());
        assert_eq!(
            (got.status, got.next, got.operation, got.done, got.claim, got.adopted, got.needs),
            (sent.status, sent.next, sent.operation, sent.done, sent.claim, sent.adopted, sent.needs)
        );
    }

    #[test]
    fn a_record_change_that_makes_no_sense_is_not_carried_out() {
        for record_change in [pb::RecordChange::Write.into(), 99] {
            let response = pb::ResourceResponse { status: "{}".to_owned(), record_change, ..Default::default() };
            assert!(Outcome::try_from(response).is_err());
        }
    }

    #[test]
    fn errors_quote_nothing() {
        for text in [r#"{"observedGeneration": "hunter2"}"#, r#"{"id": hunter2}"#] {
            assert!(!parse::<Status>("status", text).unwrap_err().to_string().contains("hunter2"));
        }
    }
}
