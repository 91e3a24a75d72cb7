//! The file of `state backup`: JSON, gzipped, and encrypted as a whole if there is a key. It holds secrets.

use std::{
    collections::BTreeMap,
    io::{Read, Write},
};

use anyhow::{Context, anyhow, ensure};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde::{Deserialize, Serialize};

use super::keys::Keys;
use crate::manifest::ObjectRef;

const FORMAT: u32 = 1;
/// Under this it is encrypted. The name of a record has slashes.
const NAME: &str = "backup";
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const FOREIGN: &str = "it is not a file from `tfbridge state backup`";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Backup {
    tfbridge_backup: u32,
    pub time: String,
    pub source: Source,
    /// With the revisions of Modules.
    pub records: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub object: ObjectRef,
    pub record: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Source {
    Folder {
        workspace: String,
        /// By the name of the file.
        converted: BTreeMap<String, String>,
        /// The records that were given away, and the cluster that has each.
        pushed: Vec<(ObjectRef, String)>,
    },
    Cluster {
        /// See [`super::access::Access::identity`].
        identity: Option<String>,
        state_namespace: String,
        /// In hex.
        digest_key: String,
        has_encrypted_records: bool,
    },
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Heading {
    tfbridge_backup: u32,
}

impl Backup {
    pub fn new(time: String, source: Source, records: Vec<Entry>) -> Self {
        Self { tfbridge_backup: FORMAT, time, source, records }
    }

    pub fn encode(&self, keys: &Keys) -> anyhow::Result<Vec<u8>> {
        let mut packed = GzEncoder::new(Vec::new(), Compression::default());
        packed.write_all(&serde_json::to_vec(self)?)?;
        Ok(keys.encrypt(NAME, &packed.finish()?).into_owned())
    }

    /// No error quotes the file.
    pub fn decode(stored: Vec<u8>, keys: &Keys) -> anyhow::Result<Self> {
        ensure!(!stored.is_empty(), "it is empty");
        let (packed, mut text) = (keys.decrypt(NAME, stored)?, Vec::new());
        ensure!(packed.starts_with(&GZIP_MAGIC), "{FOREIGN}, or it was unpacked or saved as text");
        GzDecoder::new(&packed[..]).read_to_end(&mut text).map_err(|error| anyhow!("it is damaged ({error})"))?;
        let Heading { tfbridge_backup: format } = serde_json::from_slice(&text).ok().context(FOREIGN)?;
        ensure!(format == FORMAT, "its format is {format}, and this version reads {FORMAT}");
        serde_json::from_slice(&text).ok().filter(Self::has_valid_names).context("it is damaged")
    }

    /// In a state folder they become paths.
    fn has_valid_names(&self) -> bool {
        let Source::Folder { converted, pushed, .. } = &self.source else { return true };
        let mut ids = self.records.iter().map(|entry| &entry.object).chain(pushed.iter().map(|(id, _)| id));
        let is_file = |name: &String| !name.is_empty() && !name.starts_with('.') && !name.contains('/');
        ids.all(ObjectRef::has_valid_names) && converted.keys().all(is_file)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::keys::numbered;

    const SAMPLES: &str = include_str!("samples/backup-1.jsonl");

    fn packed(text: &str) -> Vec<u8> {
        let mut packed = GzEncoder::new(Vec::new(), Compression::default());
        packed.write_all(text.as_bytes()).unwrap();
        packed.finish().unwrap()
    }

    fn refusal(stored: Vec<u8>) -> String {
        Backup::decode(stored, &numbered(&[1])).err().unwrap().to_string()
    }

    #[test]
    fn the_samples_of_format_1_are_read_and_written_the_same() {
        assert_eq!(SAMPLES.lines().count(), 2);
        for sample in SAMPLES.lines() {
            let encrypted = Backup::decode(packed(sample), &Keys::default()).unwrap().encode(&numbered(&[1])).unwrap();
            assert!(Backup::decode(encrypted.clone(), &numbered(&[2])).is_err());
            let read = Backup::decode(encrypted, &numbered(&[2, 1])).unwrap();
            assert_eq!(serde_json::to_string(&read).unwrap(), sample);
        }
    }

    #[test]
    fn a_cut_a_newer_format_and_a_name_that_leaves_the_folder_are_refused() {
        let sample = SAMPLES.lines().next().unwrap();
        let whole = packed(sample);
        (GZIP_MAGIC.len()..whole.len()).for_each(|at| assert!(refusal(whole[..at].into()).contains("damaged"), "{at}"));
        assert_eq!(refusal(packed(r#"{"tfbridgeBackup": 2}"#)), "its format is 2, and this version reads 1");
        for name in ["cat", "secrets.yaml"] {
            assert_eq!(refusal(packed(&sample.replace(name, "../up"))), "it is damaged");
        }
    }
}
