//! The characters that a text may stand for.
//!
//! Each encoder escapes its own choice of characters, and one encoder's output passes through the next. Nor can `%41`
//! in a password be told from an escaped `A`. So a text is never decoded: every place keeps all of its readings.

use std::collections::BTreeMap;

/// As in a URL, inside JSON, inside a quoted string.
const MAX_LAYERS: usize = 3;
/// Every escape starts with one of these.
const INTRODUCERS: [char; 5] = ['%', '+', '\\', '&', '\''];
/// Each takes some hundred bytes to remember.
const MAX_INTRODUCERS: usize = 1 << 17;
/// The longest name of an HTML entity.
const MAX_ENTITY: usize = 31;
const CONTROLS: [(&str, char); 8] =
    [("a", '\x07'), ("b", '\x08'), ("e", '\x1b'), ("f", '\x0c'), ("n", '\n'), ("r", '\r'), ("t", '\t'), ("v", '\x0b')];

/// A character, and the offset at which its spelling ends.
pub type Reading = (char, usize);

pub struct Escaped<'a> {
    pub text: &'a str,
    /// It has too many escapes, so none was read and it may hold anything.
    pub is_opaque: bool,
    /// By the offset at which they start.
    escapes: BTreeMap<usize, Vec<Reading>>,
}

impl<'a> Escaped<'a> {
    pub fn new(text: &'a str) -> Self {
        let is_opaque = text.matches(INTRODUCERS).nth(MAX_INTRODUCERS).is_some();
        let mut escaped = Self { text, is_opaque, escapes: BTreeMap::new() };
        if is_opaque {
            return escaped;
        }
        for _ in 0..MAX_LAYERS {
            let found = text.match_indices(INTRODUCERS).map(|(at, _)| (at, escaped.escapes_at(at)));
            let deeper = found.filter(|(_, readings)| !readings.is_empty()).collect();
            if deeper == escaped.escapes {
                break;
            }
            escaped.escapes = deeper;
        }
        escaped
    }

    pub fn has_escapes(&self) -> bool {
        self.is_opaque || !self.escapes.is_empty()
    }

    /// The character at an offset, and those that an escape there stands for.
    pub fn readings(&self, at: usize) -> impl Iterator<Item = Reading> {
        let literal = self.text[at..].chars().next().map(|character| (character, at + character.len_utf8()));
        literal.into_iter().chain(self.escapes.get(&at).into_iter().flatten().copied())
    }

    /// Every reading, with the offset at which it starts.
    pub fn all(&self) -> impl Iterator<Item = (usize, Reading)> {
        self.text.char_indices().flat_map(|(at, _)| self.readings(at).map(move |reading| (at, reading)))
    }

    /// The escapes at an offset, whose own punctuation may be in any of the readings found so far.
    fn escapes_at(&self, at: usize) -> Vec<Reading> {
        let mut found = self.utf8(at);
        for (introducer, next) in self.readings(at) {
            match introducer {
                '+' => found.push((' ', next)),
                // SQL doubles its quotes.
                '\'' => found.extend(self.readings(next).filter(|(second, _)| *second == '\'')),
                '\\' => found.extend(self.after_backslash(next)),
                '&' => found.extend(self.entities(next)),
                _ => {}
            }
        }
        found.sort_unstable();
        found.dedup();
        found
    }

    /// A character whose bytes are escaped one by one.
    fn utf8(&self, at: usize) -> Vec<Reading> {
        let mut found = Vec::new();
        let mut open = vec![(Vec::new(), at)];
        while let Some((start, at)) = open.pop() {
            for (byte, end) in self.bytes(at) {
                let bytes = [start.as_slice(), &[byte]].concat();
                match std::str::from_utf8(&bytes) {
                    Ok(whole) => found.extend(whole.chars().map(|character| (character, end))),
                    Err(error) if error.error_len().is_none() => open.push((bytes, end)),
                    Err(_) => {}
                }
            }
        }
        found
    }

    /// `%c3`, `\xc3` or `\303`.
    fn bytes(&self, at: usize) -> impl Iterator<Item = (u8, usize)> {
        let numbers = self.readings(at).filter_map(|(introducer, next)| match introducer {
            '%' => self.number(next, 2, 16),
            '\\' => self.letter(next, "x").map_or_else(|| self.number(next, 3, 8), |next| self.number(next, 2, 16)),
            _ => None,
        });
        numbers.filter_map(|(number, end)| Some((number.try_into().ok()?, end)))
    }

    fn after_backslash(&self, at: usize) -> Vec<Reading> {
        let mut found = Vec::from_iter(self.readings(at).filter(|(it, _)| *it == ' ' || it.is_ascii_punctuation()));
        found.extend(CONTROLS.iter().filter_map(|(letter, control)| Some((*control, self.letter(at, letter)?))));
        // A text may have been put in one case, so `\u` can stand for `\U`.
        let code_points = [("x", 2), ("u", 4), ("u", 8)].into_iter();
        let code_points = code_points.filter_map(|(letter, digits)| self.number(self.letter(at, letter)?, digits, 16));
        found.extend(code_points.filter_map(|(code, end)| Some((char::from_u32(code)?, end))));
        if let Some((high, next)) = self.utf16_unit(at) {
            let lows = self.after(next, '\\').filter_map(|next| self.utf16_unit(next));
            let pair = |(low, end)| Some((char::decode_utf16([high, low]).next()?.ok()?, end));
            found.extend(lows.filter_map(pair).filter(|(character, _)| character.len_utf16() == 2));
        }
        found
    }

    fn utf16_unit(&self, at: usize) -> Option<(u16, usize)> {
        let (unit, end) = self.number(self.letter(at, "u")?, 4, 16)?;
        Some((unit.try_into().ok()?, end))
    }

    /// `amp;`, `#38;` or `#x26;`.
    fn entities(&self, at: usize) -> Vec<Reading> {
        let mut found = Vec::new();
        for (sign, start) in self.after(at, '#').map(|start| ("#", start)).chain([("", at)]) {
            let end = start + self.text[start..].bytes().take(MAX_ENTITY).take_while(u8::is_ascii_alphanumeric).count();
            for closed in self.after(end, ';') {
                let name = &self.text[start..end];
                let entity = format!("&{sign}{name};");
                let decoded = html_escape::decode_html_entities(&entity);
                found.extend(decoded.parse().map(|character| (character, closed)));
            }
        }
        found
    }

    /// Where the spellings of a character end.
    fn after(&self, at: usize, wanted: char) -> impl Iterator<Item = usize> {
        self.readings(at).filter(move |(character, _)| *character == wanted).map(|(_, end)| end)
    }

    /// The letters and digits of an escape are literal, because no encoder of whole messages escapes those.
    fn letter(&self, at: usize, letter: &str) -> Option<usize> {
        self.text.get(at..=at)?.eq_ignore_ascii_case(letter).then_some(at + 1)
    }

    fn number(&self, at: usize, digits: usize, radix: u32) -> Option<(u32, usize)> {
        let written = self.text.get(at..at + digits).filter(|written| !written.starts_with('+'))?;
        Some((u32::from_str_radix(written, radix).ok()?, at + digits))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_escape_reads_as_its_character() {
        for (character, spellings) in [
            ('@', r"%40 %2540 \x40 \100 \u0040 \U00000040 &#64; &#x40; &#X40; &commat; \@ %26%2364%3B"),
            ('"', r#"\" \\\" \\\\\\\" %5C%22 &quot; &amp;quot; \u0026#34;"#),
            ('é', r"%C3%A9 %c3%A9 %25C3%25A9 \xc3\xa9 \xe9 \303\251 \u00E9 \\u00e9 &eacute;"),
            ('😀', r"\ud83d\uDE00 \\ud83d\\ude00 \U0001F600 %F0%9F%98%80 &#128512;"),
            (' ', r"+ %20 %2B &#43;"),
            ('\n', r"\n \\n %0a %5Cn &#xA;"),
            ('\'', r"'' \' &#39; &apos;"),
        ] {
            for spelling in spellings.split(' ') {
                assert!(Escaped::new(spelling).readings(0).any(|it| it == (character, spelling.len())), "{spelling}");
            }
        }
    }

    #[test]
    fn what_only_starts_like_an_escape_is_literal() {
        for text in ["100%", "%4", "%zz", "%é", "%ff", "%c3", r"\", r"\q", r"\ud83d", "&", "&;", "&nosuch;", "a'b"] {
            assert!(!Escaped::new(text).has_escapes(), "{text}");
        }
    }
}
