//! What is cut out of a provider's text.
//!
//! Much of such a text can be guessed, so a cut must not spell out what it hides. A secret takes the rest of its word
//! with it. A very short one is likely to be there by chance, so the cuts go by its shape and never by its value.

use std::collections::BTreeSet;

use super::{
    DISTINCTIVE,
    search::{Haystack, Span},
};
use crate::status::spellings::{MIN_EMBEDDED, spellings};

const HIDDEN: &str = "(sensitive)";
/// Without these no message could be read. They stay unless one of them is a secret.
const PROSE: [&str; 33] = [
    "a", "all", "an", "and", "any", "are", "as", "at", "be", "but", "by", "can", "did", "do", "for", "got", "has",
    "if", "in", "is", "it", "may", "no", "not", "of", "on", "one", "or", "set", "the", "to", "use", "was",
];

pub struct Cuts<'a> {
    text: &'a str,
    /// For each byte.
    hidden: Vec<bool>,
}

impl<'a> Cuts<'a> {
    pub(super) fn of<'s>(text: &'a str, secrets: impl Iterator<Item = &'s String>) -> Self {
        let (short, long): (BTreeSet<_>, BTreeSet<_>) =
            secrets.flat_map(|secret| spellings(secret)).partition(|spelling| spelling.len() < MIN_EMBEDDED);
        let haystack = Haystack::new(text);
        let mut cuts = Self { text, hidden: vec![false; text.len()] };
        for span in haystack.find(long.iter().flat_map(|spelling| pieces(spelling))) {
            cuts.hidden[span].fill(true);
        }
        cuts.widen_to_words();
        for span in lookalikes(&haystack, &short) {
            cuts.hidden[span].fill(true);
        }
        cuts
    }

    fn widen_to_words(&mut self) {
        let mut start = 0;
        for word in self.text.as_bytes().split(|byte| !byte.is_ascii_alphanumeric()) {
            let hidden = &mut self.hidden[start..start + word.len()];
            hidden.fill(hidden.contains(&true));
            start += word.len() + 1;
        }
    }

    pub fn is_empty(&self) -> bool {
        !self.hidden.contains(&true)
    }

    /// Leaves a well-known name whole, unless all of it may be a secret.
    pub fn spare(&mut self, name: Span) {
        if self.hidden[name.clone()].contains(&false) {
            self.hidden[name].fill(false);
        }
    }

    pub fn apply(self) -> String {
        let (mut scrubbed, mut hiding) = (String::new(), false);
        for (at, character) in self.text.char_indices() {
            match (self.hidden[at], hiding) {
                (false, _) => scrubbed.push(character),
                (true, false) => scrubbed.push_str(HIDDEN),
                (true, true) => {}
            }
            hiding = self.hidden[at];
        }
        scrubbed
    }
}

/// A long secret may be quoted cut short, or a line at a time.
fn pieces(secret: &str) -> impl Iterator<Item = &str> {
    let length = secret.len().min(DISTINCTIVE);
    let starts = secret.char_indices().map(|(start, _)| start).take_while(move |start| start + length <= secret.len());
    // No piece need reach the end of a secret that has characters of several bytes.
    let last = &secret[secret.floor_char_boundary(secret.len() - length)..];
    starts.map(move |start| &secret[start..secret.ceil_char_boundary(start + length)]).chain([last])
}

/// The words that have digits, letters and other characters in the same places as one of the secrets.
fn lookalikes(haystack: &Haystack, secrets: &BTreeSet<String>) -> Vec<Span> {
    let shapes = Vec::from_iter(secrets.iter().map(|secret| String::from_iter(secret.chars().map(class))));
    let spares_prose = PROSE.iter().all(|word| !secrets.contains(*word));
    let text = haystack.text();
    let is_prose = |span: &Span| PROSE.iter().any(|word| text[span.clone()].eq_ignore_ascii_case(word));
    let mut found = haystack.find_as(shapes.iter().map(String::as_str), class);
    found.retain(|span| haystack.stands_alone(span) && !(spares_prose && is_prose(span)));
    found
}

fn class(character: char) -> char {
    match character {
        _ if character.is_ascii_digit() => '0',
        _ if character.is_alphanumeric() => 'a',
        _ if character.is_whitespace() => ' ',
        _ => '-',
    }
}
