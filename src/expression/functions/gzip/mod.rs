//! gzip with the very bytes that Go's library gives at its default level, so that a Terraform state shows no change.
//!
//! Any deflate stream would unpack the same. Every choice here, down to how ties are broken, is made as Go makes it.

mod block;
mod huffman;
mod matcher;

use std::io::Read;

use flate2::{Crc, read::MultiGzDecoder};

use crate::expression::{ExpressionError, Result, budget::Budget};

/// No name, no time and no operating system.
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
const CHUNK_BYTES: u64 = 1 << 20;

pub fn compress(input: &[u8], budget: &Budget) -> Result<Vec<u8>> {
    let mut out = block::Writer::after(&HEADER);
    matcher::tokenize(input, budget, |tokens, plain| out.block(tokens, plain))?;
    // OpenTofu flushes before it closes, and each of the two writes an empty block.
    out.stored(&[], false);
    out.stored(&[], true);
    let mut crc = Crc::new();
    crc.update(input);
    Ok([&out.bytes[..], &crc.sum().to_le_bytes(), &crc.amount().to_le_bytes()].concat())
}

pub fn decompress(input: &[u8], budget: &Budget) -> Result<Vec<u8>> {
    let (mut decoder, mut out) = (MultiGzDecoder::new(input), Vec::new());
    loop {
        let read = decoder.by_ref().take(CHUNK_BYTES).read_to_end(&mut out);
        let read = read.map_err(|_| ExpressionError::new("the decoded bytes are not gzip"))?;
        budget.spend(read)?;
        budget.check_size(out.len())?;
        if read == 0 {
            return Ok(out);
        }
    }
}
