//! Lets every gRPC library connect over a unix socket.
//!
//! gRPC's C core (Python, C++, Ruby) and some Go clients send the socket's path as `:authority`.
//! The h2 crate resets such a stream before any handler sees it, so the header is replaced on the
//! way in. Header compression has state, which is why every header block must be written anew.
//! A client whose first request needs none of this is passed through as it is.

use std::io;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use loona_hpack::encoder::encode_integer;
use tokio_util::codec::Decoder;

const PREFACE_LEN: usize = 24;
const FRAME_HEAD_LEN: usize = 9;
/// HTTP/2's default, which the server keeps, for a frame and for a list of headers.
const MAX_PAYLOAD: usize = 16 * 1024;
const MAX_HEADER_TABLE: usize = 4096;

const HEADERS: u8 = 0x1;
const CONTINUATION: u8 = 0x9;
const END_STREAM: u8 = 0x1;
const END_HEADERS: u8 = 0x4;
const PADDED: u8 = 0x8;
const PRIORITY: u8 = 0x20;
const PRIORITY_LEN: usize = 5;

/// Splits what a client sends into HTTP/2 frames, and passes on all but headers unchanged.
pub struct LocalAuthority {
    past_preface: bool,
    /// `None` before the first header block.
    needs_mending: Option<bool>,
    table: loona_hpack::Decoder<'static>,
    unfinished: Option<HeaderBlock>,
}

struct HeaderBlock {
    stream: u32,
    flags: u8,
    compressed: Vec<u8>,
}

impl Default for LocalAuthority {
    fn default() -> Self {
        let mut table = loona_hpack::Decoder::new();
        table.set_max_allowed_table_size(MAX_HEADER_TABLE);
        Self { past_preface: false, needs_mending: None, table, unfinished: None }
    }
}

impl Decoder for LocalAuthority {
    type Item = Bytes;
    type Error = io::Error;

    fn decode(&mut self, input: &mut BytesMut) -> io::Result<Option<Bytes>> {
        if !self.past_preface {
            self.past_preface = input.len() >= PREFACE_LEN;
            return Ok(self.past_preface.then(|| input.split_to(PREFACE_LEN).freeze()));
        }
        if self.needs_mending == Some(false) {
            return Ok((!input.is_empty()).then(|| input.split().freeze()));
        }
        while let Some(frame) = next_frame(input)? {
            if let Some(frame) = self.pass(frame)? {
                return Ok(Some(frame));
            }
        }
        Ok(None)
    }
}

impl LocalAuthority {
    /// `None` while a header block is incomplete.
    fn pass(&mut self, frame: Bytes) -> io::Result<Option<Bytes>> {
        let mut rest = &frame[3..];
        let (kind, flags, stream) = (rest.get_u8(), rest.get_u8(), rest.get_u32());
        let block = match (kind, self.unfinished.take()) {
            (HEADERS, None) => {
                let fragment = fragment(flags, rest).ok_or_else(|| broken("a header frame is too short"))?;
                HeaderBlock { stream, flags, compressed: fragment.to_vec() }
            }
            (CONTINUATION, Some(mut block)) if block.stream == stream => {
                block.compressed.extend_from_slice(rest);
                block
            }
            (_, Some(_)) => return Err(broken("a header block was interrupted")),
            (_, None) => return Ok(Some(frame)),
        };
        if block.compressed.len() > MAX_PAYLOAD {
            return Err(broken("the headers are too large"));
        }
        if flags & END_HEADERS == 0 {
            self.unfinished = Some(block);
            return Ok(None);
        }
        self.rewrite(&block).map(Some)
    }

    fn rewrite(&mut self, block: &HeaderBlock) -> io::Result<Bytes> {
        let (mut literals, mut is_sound) = (Vec::new(), false);
        let decoded = self.table.decode_with_cb(&block.compressed, |name, value| {
            is_sound |= *name == *b":authority" && http::uri::Authority::try_from(&*value).is_ok();
            if literals.len() <= MAX_PAYLOAD {
                put_literal(&mut literals, &name, if *name == *b":authority" { b"localhost" } else { &value });
            }
        });
        decoded.map_err(|_| broken("the headers cannot be decompressed"))?;
        if literals.len() > MAX_PAYLOAD {
            return Err(broken("the headers are too large"));
        }
        let headers = if *self.needs_mending.get_or_insert(!is_sound) { &literals } else { &block.compressed };
        Ok(frame(HEADERS, block.flags & END_STREAM | END_HEADERS, block.stream, headers))
    }
}

fn next_frame(input: &mut BytesMut) -> io::Result<Option<Bytes>> {
    let Some(mut head) = input.get(..FRAME_HEAD_LEN) else { return Ok(None) };
    let payload = head.get_uint(3) as usize;
    if payload > MAX_PAYLOAD {
        return Err(broken("a frame is too large"));
    }
    Ok((input.len() >= FRAME_HEAD_LEN + payload).then(|| input.split_to(FRAME_HEAD_LEN + payload).freeze()))
}

/// The payload of a header frame without its padding and priority.
fn fragment(flags: u8, mut payload: &[u8]) -> Option<&[u8]> {
    let padding = if flags & PADDED == 0 { 0 } else { payload.try_get_u8().ok()? };
    let start = if flags & PRIORITY == 0 { 0 } else { PRIORITY_LEN };
    payload.get(start..payload.len().checked_sub(padding.into())?)
}

/// HPACK's "literal header field without indexing", with a new name.
fn put_literal(block: &mut Vec<u8>, name: &[u8], value: &[u8]) {
    block.push(0);
    for text in [name, value] {
        block.extend(encode_integer(text.len(), 7));
        block.extend_from_slice(text);
    }
}

fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Bytes {
    let mut frame = BytesMut::with_capacity(FRAME_HEAD_LEN + payload.len());
    frame.put_uint(payload.len() as u64, 3);
    frame.put_slice(&[kind, flags]);
    frame.put_u32(stream);
    frame.put_slice(payload);
    frame.freeze()
}

fn broken(complaint: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, complaint)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The frames that come out when these go in a byte at a time.
    fn passed(frames: &[Bytes]) -> io::Result<Vec<Bytes>> {
        let (mut codec, mut input, mut output) = (LocalAuthority::default(), BytesMut::new(), Vec::new());
        for byte in b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".iter().chain(frames.iter().flatten()) {
            input.put_u8(*byte);
            output.extend(codec.decode(&mut input)?);
        }
        Ok(output.split_off(1))
    }

    #[test]
    fn only_the_authority_changes_however_the_headers_are_framed() {
        let mut encoder = loona_hpack::Encoder::new();
        let headers = [(&b":authority"[..], &b"tmp%2Fbridge.sock"[..]), (b"x-team", b"core")];
        let (first, indexed) = (encoder.encode(headers), encoder.encode(headers));
        let padded = [&[2][..], &[0; PRIORITY_LEN], &first[..4], &[0, 0]].concat();
        let data = frame(0, END_STREAM, 1, b"body");
        let output = passed(&[
            frame(HEADERS, PADDED | PRIORITY, 1, &padded),
            frame(CONTINUATION, END_HEADERS, 1, &first[4..]),
            data.clone(),
            frame(HEADERS, END_HEADERS | END_STREAM, 3, &indexed),
        ]);
        let plain = b"\x00\x0a:authority\x09localhost\x00\x06x-team\x04core";
        let expected =
            [frame(HEADERS, END_HEADERS, 1, plain), data, frame(HEADERS, END_HEADERS | END_STREAM, 3, plain)];
        assert_eq!(output.unwrap(), expected);
    }

    #[test]
    fn a_client_with_a_sound_authority_is_passed_through() {
        let mut encoder = loona_hpack::Encoder::new();
        let sent = [1, 3]
            .map(|stream| frame(HEADERS, END_HEADERS, stream, &encoder.encode([(&b":authority"[..], &b"bridge"[..])])));
        assert_eq!(passed(&sent).unwrap().concat(), sent.concat());
    }

    #[test]
    fn broken_frames_end_the_connection() {
        let full = [0; MAX_PAYLOAD];
        for frames in [
            vec![frame(HEADERS, END_HEADERS | PADDED, 1, &[9, 0])],
            vec![frame(HEADERS, END_HEADERS, 1, &[0xff, 0x7f])],
            vec![frame(HEADERS, 0, 1, &[]), frame(CONTINUATION, END_HEADERS, 3, &[])],
            vec![frame(HEADERS, 0, 1, &full), frame(CONTINUATION, 0, 1, &[0])],
            vec![frame(0, 0, 1, &[0; MAX_PAYLOAD + 1])],
        ] {
            assert!(passed(&frames).is_err());
        }
    }
}
