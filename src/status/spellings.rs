//! The encodings in which a provider or a cloud writes a whole text back.

use std::collections::BTreeSet;

use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD};

/// A shorter text counts only where it stands alone, or half of all text would match it.
pub const MIN_EMBEDDED: usize = 4;
/// Shorter pieces of base64 turn up by chance in keys and certificates.
const MIN_BASE64_PIECE: usize = 8;

/// In lower case, because clouds change the case of names.
pub fn spellings(text: &str) -> BTreeSet<String> {
    let mut all = vec![text.trim().to_owned()];
    if text.len() >= MIN_EMBEDDED {
        all.push(hex::encode(text));
        for encoded in in_base64(text.as_bytes()) {
            all.extend([encoded.replace('+', "-").replace('/', "_"), encoded]);
        }
    }
    all.iter().map(|spelling| spelling.to_ascii_lowercase()).collect()
}

/// Encoded alone, and at each of the three offsets that it can have inside a longer text.
fn in_base64(bytes: &[u8]) -> impl Iterator<Item = String> {
    let whole_groups = |skipped: usize| STANDARD_NO_PAD.encode(bytes[skipped..].as_chunks::<3>().0.as_flattened());
    (0..3).map(whole_groups).filter(|piece| piece.len() >= MIN_BASE64_PIECE).chain([STANDARD_NO_PAD.encode(bytes)])
}
