//! Text in the character encodings that IANA names.

mod tables;

use std::collections::BTreeMap;

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE, WINDOWS_1254};

use crate::expression::{ExpressionError, Result};

/// The crate follows the web, which takes some names for a larger encoding, and writes no UTF-16.
pub enum Charset {
    /// The character of each byte that has one.
    Bytes(Vec<Option<char>>),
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
        let names = tables::NAMES.iter().find(|names| names.split(' ').any(|known| known == lower));
        let found = names.and_then(|names| Self::of(names.split(' ').next()?));
        found.ok_or_else(|| ExpressionError::new("not a supported encoding").quoting(name))
    }

    fn of(name: &str) -> Option<Self> {
        let bytes = |character: &dyn Fn(u8) -> Option<char>| Self::Bytes((0..=u8::MAX).map(character).collect());
        let on_the_web =
            |encoding: &'static Encoding, byte| encoding.decode_without_bom_handling(&[byte]).0.chars().next();
        if let Some((_, last)) = tables::CODE_PAGES.iter().find(|(known, _)| *known == name) {
            let first = ('\0'..).take(256 - last.chars().count());
            return Some(Self::Bytes(first.chain(last.chars()).map(Some).collect()));
        }
        Some(match name {
            "us-ascii" => bytes(&|byte| byte.is_ascii().then_some(byte.into())),
            "iso-8859-1" => bytes(&|byte| Some(byte.into())),
            "iso-8859-9" => bytes(&|byte| if byte < 0xa0 { Some(byte.into()) } else { on_the_web(WINDOWS_1254, byte) }),
            "utf-16" | "utf-16be" | "utf-16le" => {
                Self::Utf16 { is_big_endian: name != "utf-16le", has_mark: name == "utf-16" }
            }
            _ => match Encoding::for_label(name.as_bytes())? {
                // The web fills the gaps of these with control characters.
                encoding if encoding.is_single_byte() => {
                    bytes(&|byte| on_the_web(encoding, byte).filter(|c| !matches!(c, '\u{80}'..='\u{9f}' | '\u{fffd}')))
                }
                encoding => Self::Other(encoding),
            },
        })
    }

    /// `None` if the encoding lacks one of the characters.
    pub fn encode(&self, text: &str) -> Option<Vec<u8>> {
        match self {
            Self::Bytes(characters) => {
                let bytes: BTreeMap<_, u8> = characters.iter().zip(0..=u8::MAX).collect();
                text.chars().map(|c| bytes.get(&Some(c)).copied()).collect()
            }
            Self::Utf16 { is_big_endian, has_mark } => {
                let mark = (*has_mark && !text.is_empty()).then_some(BYTE_ORDER_MARK);
                let bytes = if *is_big_endian { u16::to_be_bytes } else { u16::to_le_bytes };
                Some(mark.into_iter().chain(text.encode_utf16()).flat_map(bytes).collect())
            }
            // The web writes some characters as others that look like them.
            Self::Other(encoding) => Some(encoding.encode(text).0.into_owned())
                .filter(|bytes| encoding.decode_without_bom_handling(bytes).0 == text),
        }
    }

    /// `None` if the bytes are no text in this encoding. OpenTofu takes U+FFFD for a sign of that.
    pub fn decode(&self, bytes: &[u8]) -> Option<String> {
        let (encoding, bytes) = match (self, bytes) {
            (Self::Bytes(characters), _) => return bytes.iter().map(|byte| characters[usize::from(*byte)]).collect(),
            (Self::Utf16 { has_mark: true, .. }, [0xff, 0xfe, rest @ ..]) => (UTF_16LE, rest),
            (Self::Utf16 { has_mark: true, .. }, [0xfe, 0xff, rest @ ..]) => (UTF_16BE, rest),
            (Self::Utf16 { is_big_endian: true, .. }, _) => (UTF_16BE, bytes),
            (Self::Utf16 { .. }, _) => (UTF_16LE, bytes),
            (Self::Other(encoding), _) => (*encoding, bytes),
        };
        Some(encoding.decode_without_bom_handling(bytes).0.into_owned()).filter(|text| !text.contains('\u{fffd}'))
    }
}
