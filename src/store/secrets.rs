//! The records, in the state namespace. Each write is a compare-and-swap: a stale record could make an object twice.

use std::collections::BTreeMap;

use bytes::Bytes;
use k8s_openapi::{
    ByteString,
    api::{coordination::v1::Lease, core::v1::Secret},
};
use kube::{ResourceExt, api::ObjectMeta};
use serde_json::json;
use tokio::sync::Mutex;

use super::{
    envelope::{self, CLAIM_LABEL, Envelope, Labels, MANAGED_BY, RECORD_LABEL, UNFINISHED_ANNOTATION},
    keys::Keys,
};
use crate::{
    cluster::{
        ApiError, Cluster, Objects,
        leases::{Leases, renewed},
        meta,
    },
    graph::Links,
    manifest::ObjectRef,
    system,
};

pub const DEFAULT_STATE_NAMESPACE: &str = "tfbridge";
const DIGEST_KEY_SECRET: &str = "tfbridge-digest-key";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Api(#[from] ApiError),
    #[error("{0}")]
    Unreadable(Unreadable),
}

#[derive(Debug, thiserror::Error)]
#[error("the record in the Secret {secret} cannot be used: {why}")]
pub struct Unreadable {
    secret: String,
    why: String,
}

#[derive(Clone)]
pub struct StoredRecord {
    pub record: Bytes,
    pub unfinished: bool,
    pub version: String,
    pub links: Links,
    worker: Option<String>,
    parts: Vec<String>,
}

impl StoredRecord {
    fn new(head: &ObjectMeta, record: Bytes) -> Self {
        let version = head.resource_version.clone().unwrap_or_default();
        let (unfinished, worker) = (envelope::is_unfinished(head), envelope::worker(head).map(str::to_owned));
        Self { record, unfinished, version, links: envelope::links(head), worker, parts: envelope::part_names(head) }
    }

    pub fn holds(&self, claim: &str) -> bool {
        envelope::holds(&self.links, claim)
    }

    /// A copy that holds no spare memory.
    pub fn compact(&self) -> Self {
        Self { record: Bytes::copy_from_slice(&self.record), ..self.clone() }
    }

    /// As [`meta::version`] gives it.
    pub fn short_version(&self) -> u64 {
        meta::fingerprint(self.version.as_str())
    }

    /// The worker that means to come back to this record.
    pub fn busy_worker(&self) -> Option<&str> {
        if self.unfinished { self.worker.as_deref() } else { None }
    }
}

pub struct Records {
    secrets: Objects<Secret>,
    namespace: String,
    leases: Option<Leases>,
    keys: Keys,
    adopting: Mutex<()>,
}

impl Records {
    pub fn new(cluster: &Cluster, namespace: String, leases: Option<Leases>, keys: Keys) -> Self {
        Self { secrets: cluster.objects(&namespace), namespace, leases, keys, adopting: Mutex::default() }
    }

    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    pub fn keys(&self) -> &Keys {
        &self.keys
    }

    fn unreadable(&self, name: &str, why: impl ToString) -> Error {
        Error::Unreadable(Unreadable { secret: format!("{}/{name}", self.namespace), why: why.to_string() })
    }

    /// Creates a Secret unless one has its name.
    async fn ensure(&self, secret: &Secret) -> Result<(), Error> {
        match self.secrets.create(secret).await {
            Err(error) if !error.is_conflict() => Err(error.into()),
            _ => Ok(()),
        }
    }

    pub async fn existing_digest_key(&self) -> Result<Option<Bytes>, Error> {
        let Some(secret) = self.secrets.get(DIGEST_KEY_SECRET).await? else { return Ok(None) };
        let key = secret.data.and_then(|mut data| data.remove("key"));
        key.map(|key| Some(key.0.into())).ok_or_else(|| self.unreadable(DIGEST_KEY_SECRET, "it has no key"))
    }

    /// The installation's random key, which the first start makes.
    pub async fn digest_key(&self) -> Result<Bytes, Error> {
        loop {
            if let Some(key) = self.existing_digest_key().await? {
                return Ok(key);
            }
            self.offer_digest_key(&system::random_bytes::<32>()).await?;
        }
    }

    /// Has no effect if there is one.
    pub async fn offer_digest_key(&self, key: &[u8]) -> Result<(), Error> {
        let (name, labels) = (Some(DIGEST_KEY_SECRET.into()), envelope::texts([MANAGED_BY]));
        let metadata = ObjectMeta { name, labels, ..ObjectMeta::default() };
        let data = Some([("key".into(), ByteString(key.into()))].into());
        self.ensure(&Secret { metadata, data, immutable: Some(true), ..Secret::default() }).await
    }

    pub async fn read(&self, owner: &ObjectRef) -> Result<Option<StoredRecord>, Error> {
        let Some(head) = self.secrets.get(&envelope::head_name(owner)).await? else { return Ok(None) };
        self.open(owner, head).await.map(Some)
    }

    async fn open(&self, owner: &ObjectRef, head: Secret) -> Result<StoredRecord, Error> {
        let (name, mut parts) = (envelope::head_name(owner), Vec::new());
        for part in envelope::part_names(&head.metadata) {
            let found = self.secrets.get(&part).await?;
            parts.push(found.ok_or_else(|| self.unreadable(&name, format!("its part {part} is missing")))?);
        }
        let envelope = Envelope { head, parts };
        let record = envelope.open(owner, &self.keys).map_err(|why| self.unreadable(&name, why))?;
        Ok(StoredRecord::new(&envelope.head.metadata, record.into()))
    }

    /// Of every record, and of every revision of a Module.
    pub async fn heads(&self) -> Result<Vec<(ObjectRef, ObjectMeta)>, Error> {
        let secrets = self.secrets.list_metadata(RECORD_LABEL).await?;
        Ok(secrets.into_iter().filter_map(|head| Some((envelope::owner_of_head(&head)?, head))).collect())
    }

    /// The same, whole and from one list, so that they are of one moment. Fails if the key of one is missing.
    pub async fn envelopes(&self) -> Result<BTreeMap<ObjectRef, Envelope>, Error> {
        let all = self.secrets.list(RECORD_LABEL).await?;
        let (heads, parts): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|it| envelope::owner_of_head(&it.metadata).is_some());
        let (mut parts, mut envelopes) =
            (BTreeMap::from_iter(parts.into_iter().map(|it| (it.name_any(), it))), BTreeMap::new());
        for head in heads {
            if let Some(Err(error)) = envelope::key_id(&head.metadata).map(|id| self.keys.find(id)) {
                return Err(self.unreadable(&head.name_any(), error));
            }
            let parts = envelope::part_names(&head.metadata).iter().filter_map(|name| parts.remove(name)).collect();
            envelopes.extend(envelope::owner_of_head(&head.metadata).map(|owner| (owner, Envelope { head, parts })));
        }
        Ok(envelopes)
    }

    /// Deletes a record that need not be readable, unless somebody has written since.
    pub async fn discard(&self, Envelope { head, parts }: &Envelope) -> Result<(), ApiError> {
        self.secrets.delete(&head.name_any(), head.metadata.resource_version.as_deref()).await?;
        for part in parts {
            self.secrets.delete(&part.name_any(), None).await?;
        }
        Ok(())
    }

    pub async fn owners_of_kind(&self, kind: &str) -> Result<Vec<ObjectRef>, Error> {
        let heads = self.secrets.list_metadata(&format!("{}={kind}", envelope::KIND_LABEL)).await?;
        Ok(heads.iter().filter_map(envelope::owner_of_head).collect())
    }

    /// Swaps `old` for the new record, and fails if somebody else has written since. Safe to repeat.
    pub async fn write(
        &self,
        owner: &ObjectRef,
        old: Option<&StoredRecord>,
        record: &Bytes,
        labels: Labels<'_>,
    ) -> Result<StoredRecord, Error> {
        let name = envelope::head_name(owner);
        let Envelope { mut head, parts } = self.seal(owner, record, labels)?;
        for part in &parts {
            self.ensure(part).await?;
        }
        let mut result = match old {
            Some(old) => {
                let mut swap = head.clone();
                swap.metadata.resource_version = Some(old.version.clone());
                // One empty entry turns off the tracking of fields, which takes a quarter of the write's time.
                swap.metadata.managed_fields = Some(vec![Default::default()]);
                self.secrets.replace(&swap).await
            }
            None => self.secrets.create(&head).await,
        };
        if result.as_ref().is_err_and(|error| !error.is_passing()) {
            match self.secrets.get(&name).await? {
                // An earlier try went through, and only its answer was lost.
                Some(current) if current.data == head.data => result = Ok(current),
                // The same, and it has been given another key since.
                Some(current) if envelope::key_id(&current.metadata) != self.keys.writing_id() => {
                    match self.open(owner, current.clone()).await {
                        Ok(found) if found.record == record => result = Ok(current),
                        Err(Error::Api(error)) => return Err(error.into()),
                        _ => {}
                    }
                }
                // Somebody deleted the record during a change, and this is the only copy.
                None if old.is_some() => result = self.secrets.create(&head).await,
                _ => {}
            }
        }
        head = result?;
        let stored = StoredRecord::new(&head.metadata, record.clone());
        self.delete_parts(old, &stored.parts).await;
        Ok(stored)
    }

    fn seal(&self, owner: &ObjectRef, record: &[u8], labels: Labels) -> Result<Envelope, Error> {
        let sealed = envelope::seal(owner, record, labels, &self.keys);
        sealed.map_err(|error| self.unreadable(&envelope::head_name(owner), error))
    }

    async fn delete_parts(&self, old: Option<&StoredRecord>, kept: &[String]) {
        for part in old.iter().flat_map(|old| &old.parts).filter(|part| !kept.contains(part)) {
            if let Err(error) = self.secrets.delete(part, None).await {
                tracing::warn!(%error, "cannot delete {part}, a part of an earlier record");
            }
        }
    }

    /// Stores the same record with the first key, unless somebody has written since. Returns false if it is gone:
    /// unlike [`Self::write`], this never brings a record back.
    pub async fn rewrite(&self, owner: &ObjectRef, old: &StoredRecord) -> Result<bool, Error> {
        let Some(current) = self.secrets.get(&envelope::head_name(owner)).await? else { return Ok(false) };
        let mut envelope = self.seal(owner, &old.record, Labels::default())?;
        envelope.describe_as(&current.metadata);
        envelope.head.metadata.resource_version = Some(old.version.clone());
        for part in &envelope.parts {
            self.ensure(part).await?;
        }
        let head = self.secrets.replace(&envelope.head).await?;
        self.delete_parts(Some(old), &envelope::part_names(&head.metadata)).await;
        Ok(true)
    }

    pub async fn mark_finished(&self, owner: &ObjectRef, stored: &mut StoredRecord) -> Result<(), Error> {
        let patch =
            json!({"metadata": {"resourceVersion": stored.version, "annotations": {UNFINISHED_ANNOTATION: null}}});
        let head = self.secrets.patch(&envelope::head_name(owner), &patch).await?;
        *stored = StoredRecord::new(&head.metadata, stored.record.clone());
        Ok(())
    }

    /// Deletes `old`, unless somebody has written since, and then its parts.
    pub async fn remove(&self, owner: &ObjectRef, old: Option<&StoredRecord>) -> Result<(), Error> {
        let Some(old) = old else { return Ok(()) };
        let name = envelope::head_name(owner);
        self.secrets.delete(&name, Some(&old.version)).await?;
        if !old.parts.is_empty() {
            for part in self.secrets.list_metadata(&format!("{RECORD_LABEL}={name}")).await? {
                self.secrets.delete(&part.name.unwrap_or_default(), None).await?;
            }
        }
        Ok(())
    }

    /// Runs `store` while no other adoption can take the claim, in any shard. If a record that is not `known` has the
    /// claim, says whose instead.
    pub async fn adopt<E: From<ApiError>>(
        &self,
        claim: &str,
        known: impl Fn(&ObjectRef) -> bool,
        store: impl Future<Output = Result<(), E>>,
    ) -> Result<Option<ObjectRef>, E> {
        let (_alone, claim) = (self.adopting.lock().await, envelope::digest(claim));
        let store_if_free = async {
            let claimants = self.secrets.list_metadata(&format!("{CLAIM_LABEL}={claim}")).await?;
            match claimants.iter().filter_map(envelope::owner_of_head).find(|other| !known(other)) {
                None => store.await.map(|()| None),
                other => Ok(other),
            }
        };
        let Some(leases) = &self.leases else { return store_if_free.await };
        // Only one create succeeds. The loser tries again later, and then finds the winner's record.
        let lock = renewed(
            Lease::default(),
            &format!("tfbridge.claim-{claim}"),
            &leases.identity,
            leases.duration,
            &*leases.clock,
        );
        let lock = leases.put_expiring(lock).await?;
        let result = store_if_free.await;
        leases.remove(&lock).await;
        result
    }
}
