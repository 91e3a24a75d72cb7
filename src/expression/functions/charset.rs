//! Text in the character encodings that IANA names.

use encoding_rs::Encoding;

use crate::expression::{ExpressionError, Result};

/// The crate follows the web, which reads the first two as Windows-1252 and writes no UTF-16.
pub enum Charset {
    /// The characters up to this one, a byte each.
    Lowest(char),
    Utf16 {
        is_big_endian: bool,
        has_mark: bool,
    },
    Other(&'static Encoding),
}

const BYTE_ORDER_MARK: u16 = 0xfeff;

impl Charset {
    pub fn named(name: &str) -> Result<Self> {
        let lower = name.trim().to_ascii_lowercase();
        Ok(match lower.as_str() {
            "us-ascii" | "us" | "iso646-us" | "ansi_x3.4-1968" | "csascii" => Self::Lowest('\x7f'),
            "iso-8859-1" | "iso_8859-1" | "iso_8859-1:1987" | "latin1" | "l1" | "ibm819" | "cp819" | "csisolatin1" => {
                Self::Lowest('\u{ff}')
            }
            "utf-16" | "utf-16be" | "utf-16le" => {
                Self::Utf16 { is_big_endian: lower != "utf-16le", has_mark: lower == "utf-16" }
            }
            _ => {
                // The web also takes some names for a larger encoding, whose bytes would differ.
                let is_same = |it: &&'static Encoding| {
                    it.output_encoding() == *it
                        && (!it.name().starts_with("windows-") || it.name() == lower)
                        && !["utf8", "gb2312"].contains(&lower.as_str())
                };
                let found = Encoding::for_label(lower.as_bytes()).filter(is_same);
                Self::Other(found.ok_or_else(|| ExpressionError::new("not a supported encoding").quoting(name))?)
            }
        })
    }

    /// `None` if the encoding lacks one of the characters.
    pub fn encode(&self, text: &str) -> Option<Vec<u8>> {
        match *self {
            Self::Lowest(last) => text.chars().map(|c| (c <= last).then_some(c as u8)).collect(),
            Self::Utf16 { is_big_endian, has_mark } => {
                let mark = (has_mark && !text.is_empty()).then_some(BYTE_ORDER_MARK);
                let bytes = if is_big_endian { u16::to_be_bytes } else { u16::to_le_bytes };
                Some(mark.into_iter().chain(text.encode_utf16()).flat_map(bytes).collect())
            }
            Self::Other(encoding) => {
                let (bytes, _, is_lossy) = encoding.encode(text);
                (!is_lossy).then(|| bytes.into_owned())
            }
        }
    }

    /// `None` if the bytes are no text in this encoding.
    pub fn decode(&self, bytes: &[u8]) -> Option<String> {
        let (encoding, bytes) = match (self, bytes) {
            (Self::Lowest(last), _) => {
                return bytes.iter().map(|byte| Some(char::from(*byte)).filter(|c| c <= last)).collect();
            }
            (Self::Utf16 { has_mark: true, .. }, [0xff, 0xfe, rest @ ..]) => (encoding_rs::UTF_16LE, rest),
            (Self::Utf16 { has_mark: true, .. }, [0xfe, 0xff, rest @ ..]) => (encoding_rs::UTF_16BE, rest),
            (Self::Utf16 { is_big_endian: true, .. }, _) => (encoding_rs::UTF_16BE, bytes),
            (Self::Utf16 { .. }, _) => (encoding_rs::UTF_16LE, bytes),
            (Self::Other(encoding), _) => (*encoding, bytes),
        };
        encoding.decode_without_bom_handling_and_without_replacement(bytes).map(Into::into)
    }
}
