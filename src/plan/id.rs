//! Keyed digests: plan ids, and the fingerprint of a provider config.

use hmac::{Hmac, KeyInit, Mac};
use serde_json::Value as Json;
use sha2::Sha256;

const ID_BYTES: usize = 6;
/// Makes each guess at a secret behind an unkeyed plan id cost this many hashes.
const STRETCH_ROUNDS: u32 = 50_000;

fn keyed(key: &[u8], message: &str) -> [u8; 32] {
    #[expect(clippy::expect_used, reason = "HMAC takes keys of any length")]
    let mac = Hmac::<Sha256>::new_from_slice(key).expect("any key length");
    mac.chain_update(message).finalize().into_bytes().into()
}

pub fn digest(key: &[u8], message: &Json) -> String {
    digest_of_text(key, &message.to_string())
}

pub fn digest_of_text(key: &[u8], message: &str) -> String {
    hex::encode(&keyed(key, message)[..16])
}

/// `facts` is all that the id must change with.
pub fn plan_id(key: &[u8], facts: &Json, has_secrets: bool) -> String {
    let mut digest = keyed(key, &facts.to_string());
    if key.is_empty() && has_secrets {
        digest = pbkdf2::pbkdf2_hmac_array::<Sha256, 32>(&digest, b"tfbridge plan id", STRETCH_ROUNDS);
    }
    hex::encode(&digest[..ID_BYTES])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_id_is_stable_and_depends_on_its_key_and_its_facts() {
        let id = plan_id(b"key", &json!(["a"]), true);
        assert_eq!((id.len(), &id), (12, &plan_id(b"key", &json!(["a"]), true)));
        assert_ne!(id, plan_id(b"other", &json!(["a"]), true));
        assert_ne!(id, plan_id(b"key", &json!(["b"]), true));
        assert_ne!(plan_id(b"", &json!(["a"]), true), plan_id(b"", &json!(["a"]), false));
    }
}
