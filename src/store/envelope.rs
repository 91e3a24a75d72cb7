//! How a record is laid out in Secrets.
//!
//! The record is gzipped, encrypted if there is a key, and cut into pieces. The first is in the head Secret, which lists
//! the Secrets that hold the others. Those are named after the contents and never change,
//! so writing the head switches all at once.

use std::{collections::BTreeMap, io::Read};

use flate2::{
    Compression,
    read::{GzDecoder, GzEncoder},
};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{ResourceExt, api::ObjectMeta};
use sha2::{Digest, Sha256};

use super::keys::{self, Keys, record_name as identity};
use crate::{graph::Links, manifest::ObjectRef};

const PLAIN_FORMAT: &str = "1";
const ENCRYPTED_FORMAT: &str = "2";
/// A Secret holds 1 MiB.
const PIECE: usize = 900 << 10;
pub const SECRET_TYPE: &str = "tfbridge.dev/record";
const KEY: &str = "record";
const FORMAT_ANNOTATION: &str = "tfbridge.dev/format";
const PARTS_ANNOTATION: &str = "tfbridge.dev/parts";
pub const UNFINISHED_ANNOTATION: &str = "tfbridge.dev/unfinished";
const WORKER_ANNOTATION: &str = "tfbridge.dev/worker";
const OWNER_ANNOTATION: &str = "tfbridge.dev/owner";
const CLAIMS_ANNOTATION: &str = "tfbridge.dev/claims";
const READS_ANNOTATION: &str = "tfbridge.dev/reads";
const GRANTED_READS_ANNOTATION: &str = "tfbridge.dev/granted-reads";
const PREDECESSORS_ANNOTATION: &str = "tfbridge.dev/predecessors";
const EVICTING_ANNOTATION: &str = "tfbridge.dev/evicting";
pub const MANAGED_BY: (&str, &str) = ("app.kubernetes.io/managed-by", "tfbridge");
/// On the head and its parts: the name of the head.
pub const RECORD_LABEL: &str = "tfbridge.dev/record";
pub const KIND_LABEL: &str = "tfbridge.dev/kind";
/// The id of the key, if the record is encrypted.
const KEY_LABEL: &str = "tfbridge.dev/key";
/// A digest of the claim by ID.
pub const CLAIM_LABEL: &str = "tfbridge.dev/claim";

/// Short enough for a name or a label.
pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(&Sha256::digest(bytes)[..20])
}

/// It has no uid in it, so that an object restored from a backup finds its record.
pub fn head_name(owner: &ObjectRef) -> String {
    format!("record-{}", digest(identity(owner)))
}

pub struct Envelope {
    pub head: Secret,
    pub parts: Vec<Secret>,
}

/// What the head says about the record, for those who do not open it.
#[derive(Clone, Copy, Default)]
pub struct Labels<'a> {
    pub claim: Option<&'a str>,
    pub links: Option<&'a Links>,
    /// Who wrote it. Empty if that is not known.
    pub worker: &'a str,
    pub unfinished: bool,
}

pub fn seal(owner: &ObjectRef, record: &[u8], labels: Labels, keys: &Keys) -> std::io::Result<Envelope> {
    let Labels { claim, links, worker, unfinished } = labels;
    let mut packed = Vec::new();
    GzEncoder::new(record, Compression::fast()).read_to_end(&mut packed)?;
    let packed = keys.encrypt(&identity(owner), &packed);
    let format = if keys.writing_id().is_some() { ENCRYPTED_FORMAT } else { PLAIN_FORMAT };
    let (head_name, contents) = (head_name(owner), digest(&packed));
    let secret = |name: &str, piece: &[u8]| {
        let labels = [
            MANAGED_BY,
            ("tfbridge.dev/namespace", &owner.namespace),
            (KIND_LABEL, &owner.kind),
            (RECORD_LABEL, &head_name),
        ];
        let annotations = texts([(FORMAT_ANNOTATION, format), (OWNER_ANNOTATION, &identity(owner))]);
        Secret {
            metadata: ObjectMeta {
                name: Some(name.into()),
                labels: texts(labels),
                annotations,
                ..ObjectMeta::default()
            },
            type_: Some(SECRET_TYPE.into()),
            data: Some([(KEY.into(), ByteString(piece.into()))].into()),
            ..Secret::default()
        }
    };
    let mut pieces = packed.chunks(PIECE);
    let mut head = secret(&head_name, pieces.next().unwrap_or_default());
    let names = Vec::from_iter((1..=pieces.len()).map(|number| format!("{head_name}-{contents}-{number}")));
    let parts = names.iter().zip(pieces).map(|(name, piece)| secret(name, piece)).collect();
    head.labels_mut().extend(claim.map(|claim| (CLAIM_LABEL.into(), digest(claim))));
    head.labels_mut().extend(keys.writing_id().map(|id| (KEY_LABEL.into(), id.to_owned())));
    let annotations = head.annotations_mut();
    if !names.is_empty() {
        annotations.insert(PARTS_ANNOTATION.into(), names.join(","));
    }
    annotations.insert(WORKER_ANNOTATION.into(), worker.into());
    if unfinished {
        annotations.insert(UNFINISHED_ANNOTATION.into(), "true".into());
    }
    if let Some(Links { claims, reads, granted_reads, predecessors, is_evicting }) = links {
        let [reads, granted_reads, predecessors] =
            [reads, granted_reads, predecessors].map(|all| Vec::from_iter(all.iter().map(identity)).join(","));
        let evicting = if *is_evicting { "true" } else { "" }.to_owned();
        let all = [
            (CLAIMS_ANNOTATION, claims.join(",")),
            (READS_ANNOTATION, reads),
            (GRANTED_READS_ANNOTATION, granted_reads),
            (PREDECESSORS_ANNOTATION, predecessors),
            (EVICTING_ANNOTATION, evicting),
        ];
        for (key, text) in all.into_iter().filter(|(_, text)| !text.is_empty()) {
            annotations.insert(key.into(), text);
        }
    }
    Ok(Envelope { head, parts })
}

pub fn texts<const N: usize>(entries: [(&str, &str); N]) -> Option<BTreeMap<String, String>> {
    Some(entries.into_iter().map(|(key, text)| (key.to_owned(), text.to_owned())).collect())
}

fn annotation<'a>(head: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    head.annotations.as_ref()?.get(key).map(String::as_str)
}

fn list<'a>(head: &'a ObjectMeta, key: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    annotation(head, key).into_iter().flat_map(|items| items.split(','))
}

/// The head of a record of format 1 has only the label, which then stands among the claims.
pub fn links(head: &ObjectMeta) -> Links {
    let label = match (annotation(head, CLAIMS_ANNOTATION), &head.labels) {
        (None, Some(labels)) => labels.get(CLAIM_LABEL).map(String::as_str),
        _ => None,
    };
    Links {
        claims: list(head, CLAIMS_ANNOTATION).chain(label).map(str::to_owned).collect(),
        reads: list(head, READS_ANNOTATION).filter_map(named).collect(),
        granted_reads: list(head, GRANTED_READS_ANNOTATION).filter_map(named).collect(),
        predecessors: list(head, PREDECESSORS_ANNOTATION).filter_map(named).collect(),
        is_evicting: annotation(head, EVICTING_ANNOTATION).is_some(),
    }
}

/// Whether the claim is among those of [`links`].
pub fn holds(links: &Links, claim: &str) -> bool {
    links.claims.iter().any(|held| held == claim) || links.claims.contains(&digest(claim))
}

pub fn part_names(head: &ObjectMeta) -> Vec<String> {
    list(head, PARTS_ANNOTATION).map(str::to_owned).collect()
}

/// Whether the engine asked to be called again with this record, perhaps to carry out a long change.
pub fn is_unfinished(head: &ObjectMeta) -> bool {
    annotation(head, UNFINISHED_ANNOTATION).is_some()
}

pub fn key_id(head: &ObjectMeta) -> Option<&str> {
    head.labels.as_ref()?.get(KEY_LABEL).map(String::as_str).filter(|id| keys::is_key_id(id))
}

pub fn worker(head: &ObjectMeta) -> Option<&str> {
    annotation(head, WORKER_ANNOTATION).filter(|worker| !worker.is_empty())
}

/// The inverse of [`identity`].
fn named(identity: &str) -> Option<ObjectRef> {
    match Vec::from_iter(identity.split('/'))[..] {
        [group, kind, namespace, name] => Some(ObjectRef::new(group, kind, namespace, name)),
        _ => None,
    }
}

/// `None` for a part.
pub fn owner_of_head(secret: &ObjectMeta) -> Option<ObjectRef> {
    named(annotation(secret, OWNER_ANNOTATION)?).filter(|owner| secret.name == Some(head_name(owner)))
}

impl Envelope {
    /// Says of the record what `old`, an earlier head of the very same record, says.
    pub fn describe_as(&mut self, old: &ObjectMeta) {
        let is_kept = |(key, _): &(String, String)| ![FORMAT_ANNOTATION, PARTS_ANNOTATION, KEY_LABEL].contains(&&**key);
        self.head.labels_mut().extend(old.labels.clone().into_iter().flatten().filter(is_kept));
        self.head.annotations_mut().extend(old.annotations.clone().into_iter().flatten().filter(is_kept));
    }

    pub fn open(&self, owner: &ObjectRef, keys: &Keys) -> Result<Vec<u8>, String> {
        match annotation(&self.head.metadata, FORMAT_ANNOTATION) {
            Some(PLAIN_FORMAT | ENCRYPTED_FORMAT) => {}
            other => {
                let format = other.unwrap_or("absent");
                return Err(format!("its format is {format}, and this version reads up to {ENCRYPTED_FORMAT}"));
            }
        }
        let mut packed = Vec::new();
        for secret in std::iter::once(&self.head).chain(&self.parts) {
            packed.extend(secret.data.iter().filter_map(|data| data.get(KEY)).flat_map(|piece| &piece.0));
        }
        let packed = keys.decrypt(&identity(owner), packed).map_err(|error| error.to_string())?;
        let mut record = Vec::new();
        GzDecoder::new(&packed[..]).read_to_end(&mut record).map_err(|error| format!("it is damaged ({error})"))?;
        if record.is_empty() { Err("it is empty".into()) } else { Ok(record) }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pet() -> ObjectRef {
        ObjectRef::new("random.tfbridge.dev", "Pet", "team", "cat")
    }

    #[test]
    fn a_stored_sample_of_format_1_is_found_and_read() {
        assert_eq!(head_name(&pet()), "record-85ebab1170fd2c53e5aab4cd84c74998d09bf83f");
        let annotations = json!({"tfbridge.dev/format": "1", "tfbridge.dev/owner": "random.tfbridge.dev/Pet/team/cat"});
        let labels = json!({"tfbridge.dev/claim": digest("a claim")});
        let head = json!({"metadata": {"name": head_name(&pet()), "labels": labels, "annotations": annotations}, "data": {"record": "H4sIAAAAAAAAA8svSCwsTQUAhnaLCAYAAAA="}});
        let head: Secret = serde_json::from_value(head).unwrap();
        assert!(owner_of_head(&head.metadata) == Some(pet()) && holds(&links(&head.metadata), "a claim"));
        assert_eq!(Envelope { head, parts: Vec::new() }.open(&pet(), &keys::numbered(&[1])).unwrap(), b"opaque");
    }

    #[test]
    fn a_stored_sample_of_format_2_opens_only_with_its_key_and_under_its_name() {
        let head = serde_json::from_str(include_str!("samples/secret-2.json")).unwrap();
        let (envelope, keys) = (Envelope { head, parts: Vec::new() }, keys::numbered(&[1]));
        assert_eq!(key_id(&envelope.head.metadata), keys.writing_id());
        assert_eq!(envelope.open(&pet(), &keys).unwrap(), b"opaque");
        assert!(envelope.open(&pet(), &Keys::default()).is_err());
        assert!(envelope.open(&pet().with_name("dog"), &keys).is_err());
    }

    #[test]
    fn the_head_tells_the_links_of_its_record() {
        let sent = Links {
            claims: vec!["a".into(), "b".into()],
            reads: vec![pet()],
            granted_reads: vec![pet()],
            predecessors: vec![pet()],
            is_evicting: true,
        };
        let labels = Labels { claim: Some("a"), links: Some(&sent), ..Labels::default() };
        assert_eq!(links(&seal(&pet(), b"opaque", labels, &Keys::default()).unwrap().head.metadata), sent);
    }

    #[test]
    fn a_large_record_is_split_and_needs_every_part() {
        let mut record = vec![0; 2 * PIECE];
        fastrand::Rng::with_seed(1).fill(&mut record);
        for keys in [Keys::default(), keys::numbered(&[1])] {
            let mut envelope = seal(&pet(), &record, Labels::default(), &keys).unwrap();
            // Another try of the same write leaves no further parts behind.
            assert!(seal(&pet(), &record, Labels::default(), &keys).unwrap().parts == envelope.parts);
            assert_eq!((envelope.parts.len(), part_names(&envelope.head.metadata).len()), (2, 2));
            assert!(envelope.open(&pet(), &keys).unwrap() == record);
            envelope.parts.pop();
            assert!(envelope.open(&pet(), &keys).unwrap_err().contains("damaged"));
        }
    }

    #[test]
    fn a_newer_format_is_refused() {
        let mut envelope = seal(&pet(), b"opaque", Labels::default(), &Keys::default()).unwrap();
        envelope.head.annotations_mut().insert(FORMAT_ANNOTATION.into(), "3".into());
        assert_eq!(
            envelope.open(&pet(), &Keys::default()).unwrap_err(),
            "its format is 3, and this version reads up to 2"
        );
    }
}
