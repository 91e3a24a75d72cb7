//! `rsadecrypt`, and the three forms in which an RSA private key is written.

use base64::{Engine, prelude::BASE64_STANDARD as BASE64};
use rsa::{
    BigUint, Pkcs1v15Encrypt, RsaPrivateKey, pkcs1::DecodeRsaPrivateKey, pkcs8::DecodePrivateKey,
    traits::PublicKeyParts,
};

use super::{Arguments, encoding};
use crate::{
    expression::{ExpressionError, Result, error::fail},
    value::Value,
};

/// Enough for a key of 8,192 bits. The work grows with the cube of a key's size.
const MAX_KEY_BYTES: usize = 5 << 10;

pub fn decrypt(args: &Arguments) -> Result<Value> {
    let message = encoding::base64_bytes(args)?;
    let unreadable = || ExpressionError::new("argument 2: not an RSA private key in PEM form, without a passphrase");
    let key = read(&args.text(1)?).ok_or_else(unreadable)?;
    args.budget.spend(key.size().pow(3) / 64)?;
    let Ok(plain) = key.decrypt(Pkcs1v15Encrypt, &message) else { return fail("the key does not decrypt the text") };
    encoding::utf8(plain)
}

fn read(pem: &str) -> Option<RsaPrivateKey> {
    let (label, rest) = pem.split_once("-----BEGIN ")?.1.split_once("-----")?;
    let body: String = rest.split_once("-----END ")?.0.split_whitespace().collect();
    let bytes = BASE64.decode(body).ok().filter(|bytes| bytes.len() <= MAX_KEY_BYTES)?;
    match label {
        "RSA PRIVATE KEY" => RsaPrivateKey::from_pkcs1_der(&bytes).ok(),
        "PRIVATE KEY" => RsaPrivateKey::from_pkcs8_der(&bytes).ok(),
        "OPENSSH PRIVATE KEY" => read_openssh(&bytes),
        _ => None,
    }
}

/// So many fields that each start with their length, and what follows them.
fn fields<const N: usize>(mut bytes: &[u8]) -> Option<([&[u8]; N], &[u8])> {
    let mut found = [&[][..]; N];
    for field in &mut found {
        let (length, rest) = bytes.split_first_chunk()?;
        (*field, bytes) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
    }
    Some((found, bytes))
}

fn read_openssh(bytes: &[u8]) -> Option<RsaPrivateKey> {
    let ([b"none", _, _], rest) = fields(bytes.strip_prefix(b"openssh-key-v1\0")?)? else { return None };
    // The count of keys comes before the public key, and two check numbers before the private one.
    let ([_, private], _) = fields(rest.get(4..)?)?;
    let ([b"ssh-rsa", n, e, d, _, p, q], _) = fields(private.get(8..)?)? else { return None };
    let [n, e, d, p, q] = [n, e, d, p, q].map(BigUint::from_bytes_be);
    RsaPrivateKey::from_components(n, e, d, vec![p, q]).ok()
}
