//! The keys that encrypt what is stored, and the form that it then has.
//!
//! That form is the line `tfbridge-encrypted 1 KEY_ID`, a nonce, and the output of AES-256-GCM. The associated data are
//! that line and the name under which the contents are stored, so they cannot pass for those of another name.

use std::{borrow::Cow, fs::File, io::Read, path::Path, sync::Arc};

use anyhow::Context;
use base64::{Engine, engine::general_purpose::STANDARD};
use ring::{
    aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey},
    hmac::{self, HMAC_SHA256},
};

use crate::manifest::ObjectRef;

const MAGIC: &str = "tfbridge-encrypted ";
const FORMAT: &str = "1";
const ID_BYTES: usize = 8;
/// The length of the first line.
pub const HEADING: usize = MAGIC.len() + FORMAT.len() + 2 * ID_BYTES + 2;
/// Far more than a key takes, and an end to reading a file that has none.
const MAX_FILE_BYTES: u64 = 1024;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("it is encrypted with the key {wanted}, {}", offer(given))]
    MissingKey { wanted: String, given: Vec<String> },
    #[error("it does not decrypt, so it is damaged or was stored under another name")]
    Damaged,
    #[error("it was encrypted by a newer tfbridge")]
    Newer,
}

fn offer(given: &[String]) -> String {
    match given {
        [] => "and no --state-key-file was given".to_owned(),
        _ => format!("and --state-key-file gave only {}", given.join(", ")),
    }
}

pub struct Key {
    id: String,
    cipher: LessSafeKey,
    nonces: hmac::Key,
}

impl Key {
    pub fn new(secret: &[u8; 32]) -> Self {
        let derive = |purpose: &str| hmac::sign(&hmac::Key::new(HMAC_SHA256, secret), purpose.as_bytes());
        let cipher = UnboundKey::new(&AES_256_GCM, derive("cipher").as_ref()).expect("both have 32 bytes");
        Self {
            id: hex::encode(&derive("id").as_ref()[..ID_BYTES]),
            cipher: LessSafeKey::new(cipher),
            nonces: hmac::Key::new(HMAC_SHA256, derive("nonce").as_ref()),
        }
    }

    /// No error quotes the file.
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let mut text = Vec::new();
        let read = File::open(path).and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut text));
        read.with_context(|| format!("cannot read the key file {}", path.display()))?;
        // It follows a byte order mark, also to UTF-16.
        let text = encoding_rs::UTF_8.decode(&text).0;
        let secret = STANDARD.decode(text.trim()).ok().and_then(|bytes| bytes.try_into().ok());
        secret.map(|secret| Self::new(&secret)).with_context(|| {
            format!("the key file {} must hold 32 bytes in base64, as from `openssl rand -base64 32`", path.display())
        })
    }
}

/// The first key writes, and all read. Without any, contents are written as they are. Cheap to clone.
#[derive(Clone, Default)]
pub struct Keys {
    all: Arc<[Key]>,
    only_reads: bool,
}

impl FromIterator<Key> for Keys {
    fn from_iter<I: IntoIterator<Item = Key>>(keys: I) -> Self {
        Self { all: keys.into_iter().collect(), only_reads: false }
    }
}

impl Keys {
    /// The same keys, of which none writes.
    pub fn only_reading(&self) -> Self {
        Self { only_reads: true, ..self.clone() }
    }

    fn writer(&self) -> Option<&Key> {
        self.all.first().filter(|_| !self.only_reads)
    }

    pub fn writing_id(&self) -> Option<&str> {
        self.writer().map(|key| key.id.as_str())
    }

    pub fn ids(&self) -> impl Iterator<Item = &str> {
        self.all.iter().map(|key| key.id.as_str())
    }

    pub fn find(&self, id: &str) -> Result<&Key, Error> {
        let missing = || Error::MissingKey { wanted: id.to_owned(), given: self.ids().map(str::to_owned).collect() };
        self.all.iter().find(|key| key.id == id).ok_or_else(missing)
    }

    /// The nonce is a keyed digest of the name and the contents. So a write that is tried again has the same bytes, and
    /// different contents share a nonce no more often than with random ones.
    pub fn encrypt<'a>(&self, name: &str, plain: &'a [u8]) -> Cow<'a, [u8]> {
        let Some(key) = self.writer() else { return plain.into() };
        let heading = format!("{MAGIC}{FORMAT} {}\n", key.id);
        let mut digest = hmac::Context::with_key(&key.nonces);
        [&(name.len() as u64).to_be_bytes()[..], name.as_bytes(), plain].iter().for_each(|part| digest.update(part));
        let digest = digest.sign();
        let nonce: [u8; NONCE_LEN] = std::array::from_fn(|at| digest.as_ref()[at]);
        let (mut body, associated) = (plain.to_vec(), Aad::from([&heading, name].concat()));
        let sealed = key.cipher.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), associated, &mut body);
        sealed.expect("nothing that is stored comes near 64 GiB");
        [heading.as_bytes(), &nonce, &body].concat().into()
    }

    /// What is not encrypted comes back as it is.
    pub fn decrypt(&self, name: &str, stored: Vec<u8>) -> Result<Vec<u8>, Error> {
        let Some(id) = key_id(&stored)? else { return Ok(stored) };
        let (key, (heading, rest)) = (self.find(id)?, stored.split_at(HEADING));
        let (nonce, body) = rest.split_first_chunk().ok_or(Error::Damaged)?;
        let (mut body, associated) = (body.to_vec(), Aad::from([heading, name.as_bytes()].concat()));
        let opened = key.cipher.open_in_place(Nonce::assume_unique_for_key(*nonce), associated, &mut body);
        let length = opened.map_err(|_| Error::Damaged)?.len();
        body.truncate(length);
        Ok(body)
    }
}

pub fn is_key_id(text: &str) -> bool {
    text.len() == 2 * ID_BYTES && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// `None` if it is not encrypted. The first [`HEADING`] bytes are enough.
pub fn key_id(stored: &[u8]) -> Result<Option<&str>, Error> {
    let Some(rest) = stored.strip_prefix(MAGIC.as_bytes()) else { return Ok(None) };
    let line = rest.split_inclusive(|byte| *byte == b'\n').next().and_then(|line| str::from_utf8(line).ok());
    match line.and_then(|line| line.split_once(' ')) {
        Some((FORMAT, id)) => id.strip_suffix('\n').filter(|id| is_key_id(id)).map(Some).ok_or(Error::Damaged),
        Some((format, _)) if format.parse::<u32>().is_ok_and(|number| number > 1) => Err(Error::Newer),
        _ => Err(Error::Damaged),
    }
}

/// The name of a record, wherever it is stored.
pub fn record_name(owner: &ObjectRef) -> String {
    format!("{}/{}/{}/{}", owner.group, owner.kind, owner.namespace, owner.name)
}

#[cfg(test)]
pub fn numbered(numbers: &[u8]) -> Keys {
    numbers.iter().map(|number| Key::new(&[*number; 32])).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &[u8] = include_bytes!("samples/encrypted-1");
    const NAME: &str = "random.tfbridge.dev/Pet/team/cat";

    #[test]
    fn the_stored_sample_is_read_by_any_of_the_keys_and_written_by_the_first() {
        assert_eq!(numbered(&[2, 1]).decrypt(NAME, SAMPLE.into()).unwrap(), b"opaque");
        assert_eq!(numbered(&[1, 2]).encrypt(NAME, b"opaque"), SAMPLE);
        assert_eq!(&*numbered(&[1]).only_reading().encrypt(NAME, b"opaque"), b"opaque");
    }

    #[test]
    fn other_contents_and_other_names_get_other_nonces() {
        let nonce = |name, plain| numbered(&[1]).encrypt(name, plain)[HEADING..][..NONCE_LEN].to_vec();
        let all = [nonce("a", b"bc"), nonce("a", b"bd"), nonce("b", b"bc"), nonce("ab", b"c")];
        assert_eq!(std::collections::BTreeSet::from(all).len(), 4);
    }

    #[test]
    fn another_key_name_or_format_is_refused() {
        assert!(matches!(numbered(&[2]).decrypt(NAME, SAMPLE.into()), Err(Error::MissingKey { .. })));
        assert!(matches!(numbered(&[]).decrypt(NAME, SAMPLE.into()), Err(Error::MissingKey { .. })));
        assert_eq!(numbered(&[1]).decrypt("random.tfbridge.dev/Pet/team/dog", SAMPLE.into()), Err(Error::Damaged));
        assert_eq!(numbered(&[1]).decrypt(NAME, b"tfbridge-encrypted 2 anything".into()), Err(Error::Newer));
    }

    #[test]
    fn any_cut_or_changed_bit_is_noticed() {
        for at in MAGIC.len()..SAMPLE.len() {
            assert!(numbered(&[1]).decrypt(NAME, SAMPLE[..at].into()).is_err(), "cut at {at}");
            for bit in 0..8 {
                let mut changed = SAMPLE.to_vec();
                changed[at] ^= 1 << bit;
                assert!(numbered(&[1]).decrypt(NAME, changed).is_err(), "bit {bit} of {at}");
            }
        }
    }
}
