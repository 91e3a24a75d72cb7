//! Finds texts in another, in any ASCII case and whichever of their characters are escaped.

use std::{cell::OnceCell, collections::HashSet, ops::Range};

use super::escapes::Escaped;

/// A run of backslashes has exponentially many readings, and its author may be another tenant.
const STEPS_PER_BYTE: usize = 64;
const FREE_STEPS: usize = 1 << 16;

pub type Span = Range<usize>;

pub struct Haystack<'a> {
    escaped: Escaped<'a>,
    folded: String,
    /// The characters that can follow each other.
    pairs: OnceCell<HashSet<(char, char)>>,
    /// The offsets at which an escape of something other than a letter or a digit ends.
    breaks: OnceCell<HashSet<usize>>,
}

impl<'a> Haystack<'a> {
    pub fn new(text: &'a str) -> Self {
        let folded = text.to_ascii_lowercase();
        Self { escaped: Escaped::new(text), folded, pairs: OnceCell::new(), breaks: OnceCell::new() }
    }

    pub fn text(&self) -> &'a str {
        self.escaped.text
    }

    /// As in the methods below, the needles are in lower case.
    pub fn contains_any<'n>(&self, needles: impl IntoIterator<Item = &'n str>) -> bool {
        if self.escaped.has_escapes() {
            !self.find(needles).is_empty()
        } else {
            needles.into_iter().any(|needle| self.folded.contains(needle))
        }
    }

    pub fn contains_word<'n>(&self, needles: impl IntoIterator<Item = &'n str>) -> bool {
        let possible = needles.into_iter().filter(|needle| self.escaped.has_escapes() || self.folded.contains(needle));
        self.find(possible).iter().any(|span| self.stands_alone(span))
    }

    pub fn find<'n>(&self, needles: impl IntoIterator<Item = &'n str>) -> Vec<Span> {
        // A long secret has a million pieces, and few of them are worth sorting.
        let has_pairs = |needle: &str| needle.chars().zip(needle.chars().skip(1)).all(|it| self.pairs().contains(&it));
        let may_occur =
            |needle: &&str| self.escaped.is_opaque || needle.len() <= self.folded.len() && has_pairs(needle);
        self.find_as(needles.into_iter().filter(may_occur), |character| character.to_ascii_lowercase())
    }

    /// Where the needles are once each character has gone through `fold`. A search that takes too long finds the whole
    /// text, which errs on the side of hiding.
    pub fn find_as<'n>(&self, needles: impl IntoIterator<Item = &'n str>, fold: fn(char) -> char) -> Vec<Span> {
        let mut needles = Vec::from_iter(needles.into_iter().filter(|needle| !needle.is_empty()));
        needles.sort_unstable();
        needles.dedup();
        let mut steps = if self.escaped.is_opaque { 0 } else { FREE_STEPS + STEPS_PER_BYTE * self.folded.len() };
        let mut found = Vec::new();
        // Each path has an offset in the text, the bytes that it has read, and the needles that start with those.
        let mut paths = Vec::new();
        for (start, _) in self.text().char_indices().take_while(|_| !needles.is_empty()) {
            paths.push((start, 0, needles.as_slice()));
            while let Some((at, read, candidates)) = paths.pop() {
                for (character, end) in self.escaped.readings(at) {
                    let Some(left) = steps.checked_sub(1) else { return Vec::from_iter(Some(0..self.folded.len())) };
                    steps = left;
                    let character = fold(character);
                    let (candidates, read) = (going_on_with(candidates, read, character), read + character.len_utf8());
                    if let Some(shortest) = candidates.first() {
                        found.extend((shortest.len() == read).then_some(start..end));
                        paths.push((end, read, candidates));
                    }
                }
            }
        }
        found
    }

    /// Whether it is no part of a longer word, or of a dotted number such as a version or an address.
    pub fn stands_alone(&self, span: &Span) -> bool {
        let (before, found, after) = (&self.text()[..span.start], &self.text()[span.clone()], &self.text()[span.end..]);
        let is_digit = |character: char| character.is_ascii_digit();
        let starts = !before.ends_with(char::is_alphanumeric) || self.breaks().contains(&span.start);
        let is_dotted = found.starts_with(is_digit)
            && before.strip_suffix('.').is_some_and(|it| it.ends_with(is_digit))
            || found.ends_with(is_digit) && after.strip_prefix('.').is_some_and(|it| it.starts_with(is_digit));
        starts && !after.starts_with(char::is_alphanumeric) && !is_dotted
    }

    fn pairs(&self) -> &HashSet<(char, char)> {
        self.pairs.get_or_init(|| {
            let pairs = self.escaped.all().flat_map(|(_, (first, end))| {
                self.escaped.readings(end).map(move |(next, _)| (first.to_ascii_lowercase(), next.to_ascii_lowercase()))
            });
            pairs.collect()
        })
    }

    fn breaks(&self) -> &HashSet<usize> {
        self.breaks.get_or_init(|| {
            let is_break = |character: char, length| !character.is_alphanumeric() && length > character.len_utf8();
            self.escaped.all().filter(|(at, (it, end))| is_break(*it, end - at)).map(|(_, (_, end))| end).collect()
        })
    }
}

/// Of sorted needles that share their first `read` bytes, those that go on with a character.
fn going_on_with<'s, 'n>(needles: &'s [&'n str], read: usize, character: char) -> &'s [&'n str] {
    let next = |needle: &str| needle[read..].chars().next();
    let from = &needles[needles.partition_point(|needle| next(needle) < Some(character))..];
    &from[..from.partition_point(|needle| next(needle) == Some(character))]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_needle_may_itself_look_escaped() {
        let text = r#"100%41b%40c "DOMAIN\tom%21\" %2541"#;
        for (needle, expected) in [("41b@c", "41b%40c"), (r"tom!\", r"tom%21\"), (" %41", " %2541")] {
            let found = Haystack::new(text).find([needle, "absent"]);
            assert_eq!(Vec::from_iter(found.into_iter().map(|span| &text[span])), [expected]);
        }
    }

    #[test]
    fn a_word_ends_at_punctuation_even_if_that_is_escaped() {
        for (text, expected) in
            [("a 1.", true), ("a%201%20b", true), (r"a\n1", true), ("v1", false), ("3.1.0", false), ("1.5", false)]
        {
            assert_eq!(Haystack::new(text).contains_word(["1"]), expected, "{text}");
        }
    }

    #[test]
    fn a_text_with_too_many_escapes_may_hold_anything() {
        let text = "%20".repeat(200_000);
        assert!(Haystack::new(&text).contains_any(["absent"]));
        assert!(!Haystack::new(&text).contains_any([]));
        assert!(!Haystack::new(&text[..3000]).contains_any(["absent"]));
    }

    #[test]
    fn a_search_that_explodes_finds_everything() {
        let (text, needle) = (format!("ab {}x", "\\".repeat(400)), format!("{}xb", "\\".repeat(60)));
        let found = Haystack::new(&text).find_as([needle.as_str()], |character| character);
        assert_eq!(Vec::from_iter(found.into_iter().map(|span| span.len())), [text.len()]);
    }
}
