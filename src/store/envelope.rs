//! How a record is laid out in Secrets.
//!
//! The record is gzipped and cut into pieces. The first is in the head Secret, which lists the Secrets that hold
//! the others. Those are named after the contents and never change, so writing the head switches all at once.

use std::io::Read;

use base64::{Engine as _, engine::general_purpose::STANDARD};
use flate2::{
    Compression,
    read::{GzDecoder, GzEncoder},
};
use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};

use crate::{
    graph::Links,
    manifest::{ObjectRef, annotation},
};

const FORMAT: &str = "1";
/// A Secret holds 1 MiB.
const PIECE: usize = 900 << 10;
const FORMAT_ANNOTATION: &str = "tfbridge.dev/format";
const PARTS_ANNOTATION: &str = "tfbridge.dev/parts";
pub const UNFINISHED_ANNOTATION: &str = "tfbridge.dev/unfinished";
const WORKER_ANNOTATION: &str = "tfbridge.dev/worker";
const OWNER_ANNOTATION: &str = "tfbridge.dev/owner";
const CLAIMS_ANNOTATION: &str = "tfbridge.dev/claims";
const READS_ANNOTATION: &str = "tfbridge.dev/reads";
const PREDECESSORS_ANNOTATION: &str = "tfbridge.dev/predecessors";
const EVICTING_ANNOTATION: &str = "tfbridge.dev/evicting";
/// On the head and its parts: the name of the head.
pub const RECORD_LABEL: &str = "tfbridge.dev/record";
/// A digest of the claim by ID.
pub const CLAIM_LABEL: &str = "tfbridge.dev/claim";

/// Short enough for a name or a label.
pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(&Sha256::digest(bytes)[..20])
}

fn identity(owner: &ObjectRef) -> String {
    format!("{}/{}/{}/{}", owner.group, owner.kind, owner.namespace, owner.name)
}

/// It has no uid in it, so that an object restored from a backup finds its record.
pub fn head_name(owner: &ObjectRef) -> String {
    format!("record-{}", digest(identity(owner)))
}

pub struct Envelope {
    pub head: Json,
    pub parts: Vec<Json>,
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

pub fn seal(owner: &ObjectRef, record: &[u8], labels: Labels) -> std::io::Result<Envelope> {
    let Labels { claim, links, worker, unfinished } = labels;
    let mut packed = Vec::new();
    GzEncoder::new(record, Compression::fast()).read_to_end(&mut packed)?;
    let (head_name, contents) = (head_name(owner), digest(&packed));
    let secret = |name: &str, piece: &[u8]| {
        let labels = json!({
            "app.kubernetes.io/managed-by": "tfbridge",
            "tfbridge.dev/namespace": owner.namespace,
            "tfbridge.dev/kind": owner.kind,
            RECORD_LABEL: head_name,
        });
        let annotations = json!({FORMAT_ANNOTATION: FORMAT, OWNER_ANNOTATION: identity(owner)});
        let metadata = json!({"name": name, "labels": labels, "annotations": annotations});
        json!({"metadata": metadata, "type": "tfbridge.dev/record", "data": {"record": STANDARD.encode(piece)}})
    };
    let mut pieces = packed.chunks(PIECE);
    let mut head = secret(&head_name, pieces.next().unwrap_or_default());
    let names = Vec::from_iter((1..=pieces.len()).map(|number| format!("{head_name}-{contents}-{number}")));
    let parts = names.iter().zip(pieces).map(|(name, piece)| secret(name, piece)).collect();
    let metadata = &mut head["metadata"];
    if !names.is_empty() {
        metadata["annotations"][PARTS_ANNOTATION] = names.join(",").into();
    }
    metadata["annotations"][WORKER_ANNOTATION] = worker.into();
    if unfinished {
        metadata["annotations"][UNFINISHED_ANNOTATION] = "true".into();
    }
    if let Some(claim) = claim {
        metadata["labels"][CLAIM_LABEL] = digest(claim).into();
    }
    if let Some(Links { claims, reads, predecessors, is_evicting }) = links {
        let [reads, predecessors] = [reads, predecessors].map(|all| Vec::from_iter(all.iter().map(identity)).join(","));
        let evicting = if *is_evicting { "true" } else { "" }.to_owned();
        let all = [
            (CLAIMS_ANNOTATION, claims.join(",")),
            (READS_ANNOTATION, reads),
            (PREDECESSORS_ANNOTATION, predecessors),
            (EVICTING_ANNOTATION, evicting),
        ];
        for (key, text) in all.into_iter().filter(|(_, text)| !text.is_empty()) {
            metadata["annotations"][key] = text.into();
        }
    }
    Ok(Envelope { head, parts })
}

fn list<'a>(head: &'a Json, key: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    annotation(head, key).into_iter().flat_map(|items| items.split(','))
}

/// The head of a record of format 1 has only the label, which then stands among the claims.
pub fn links(head: &Json) -> Links {
    let label =
        head["metadata"]["labels"][CLAIM_LABEL].as_str().filter(|_| annotation(head, CLAIMS_ANNOTATION).is_none());
    Links {
        claims: list(head, CLAIMS_ANNOTATION).chain(label).map(str::to_owned).collect(),
        reads: list(head, READS_ANNOTATION).filter_map(named).collect(),
        predecessors: list(head, PREDECESSORS_ANNOTATION).filter_map(named).collect(),
        is_evicting: annotation(head, EVICTING_ANNOTATION).is_some(),
    }
}

/// Whether the claim is among those of [`links`].
pub fn holds(links: &Links, claim: &str) -> bool {
    links.claims.iter().any(|held| held == claim) || links.claims.contains(&digest(claim))
}

pub fn part_names(head: &Json) -> Vec<String> {
    list(head, PARTS_ANNOTATION).map(str::to_owned).collect()
}

/// Whether the engine asked to be called again with this record, perhaps to carry out a long change.
pub fn is_unfinished(head: &Json) -> bool {
    annotation(head, UNFINISHED_ANNOTATION).is_some()
}

pub fn worker(head: &Json) -> Option<&str> {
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
pub fn owner_of_head(secret: &Json) -> Option<ObjectRef> {
    named(annotation(secret, OWNER_ANNOTATION)?).filter(|owner| secret["metadata"]["name"] == head_name(owner))
}

impl Envelope {
    pub fn open(&self) -> Result<Vec<u8>, String> {
        match annotation(&self.head, FORMAT_ANNOTATION) {
            Some(FORMAT) => {}
            other => {
                return Err(format!("its format is {}, and this version reads {FORMAT}", other.unwrap_or("absent")));
            }
        }
        let mut packed = Vec::new();
        for secret in std::iter::once(&self.head).chain(&self.parts) {
            let piece = secret["data"]["record"].as_str().unwrap_or_default();
            STANDARD.decode_vec(piece, &mut packed).map_err(|_| "it is not base64")?;
        }
        let mut record = Vec::new();
        GzDecoder::new(&packed[..]).read_to_end(&mut record).map_err(|error| format!("it is damaged ({error})"))?;
        if record.is_empty() { Err("it is empty".into()) } else { Ok(record) }
    }
}

#[cfg(test)]
mod tests {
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
        assert!(owner_of_head(&head) == Some(pet()) && holds(&links(&head), "a claim"));
        assert_eq!(Envelope { head, parts: Vec::new() }.open().unwrap(), b"opaque");
    }

    #[test]
    fn the_head_tells_the_links_of_its_record() {
        let sent = Links {
            claims: vec!["a".into(), "b".into()],
            reads: vec![pet()],
            predecessors: vec![pet()],
            is_evicting: true,
        };
        let labels = Labels { claim: Some("a"), links: Some(&sent), ..Labels::default() };
        assert_eq!(links(&seal(&pet(), b"opaque", labels).unwrap().head), sent);
    }

    #[test]
    fn a_large_record_is_split_and_needs_every_part() {
        let mut record = vec![0; 2 * PIECE];
        fastrand::Rng::with_seed(1).fill(&mut record);
        let mut envelope = seal(&pet(), &record, Labels::default()).unwrap();
        assert_eq!((envelope.parts.len(), part_names(&envelope.head).len()), (2, 2));
        assert!(envelope.open().unwrap() == record);
        envelope.parts.pop();
        assert!(envelope.open().unwrap_err().contains("damaged"));
    }

    #[test]
    fn a_newer_format_is_refused() {
        let mut envelope = seal(&pet(), b"opaque", Labels::default()).unwrap();
        envelope.head["metadata"]["annotations"][FORMAT_ANNOTATION] = "2".into();
        assert_eq!(envelope.open().unwrap_err(), "its format is 2, and this version reads 1");
    }
}
