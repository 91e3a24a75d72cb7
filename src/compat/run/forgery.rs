//! The state of an object that never existed. A provider that reads it back cannot tell whether an object is gone.

use bytes::Bytes;
use jiff::{SignedDuration, Timestamp};

use crate::engine;

/// Only these change, because another field may say where the provider connects to.
const NAMING_FIELDS: [&str; 2] = ["id", "name"];
const SCRAMBLED: usize = 8;
const ALPHABETS: [&str; 5] = ["123456789", "abcdef", "ABCDEF", "ghijklmnopqrstuvwxyz", "GHIJKLMNOPQRSTUVWXYZ"];

/// `None` if the state has no field that names it.
pub fn forged(record: &[u8]) -> Option<Bytes> {
    engine::with_state_texts(record, |name, text| NAMING_FIELDS.contains(&name).then(|| another(text))?)
}

/// A different text of the same form, because providers parse IDs. Only the end of its last part changes.
fn another(text: &str) -> Option<String> {
    if let Ok(time) = text.parse::<Timestamp>() {
        return Some(time.checked_sub(SignedDuration::from_secs(1)).ok()?.to_string());
    }
    let mut characters = Vec::from_iter(text.chars());
    for character in characters.iter_mut().rev().take(SCRAMBLED).take_while(|it| !"/:".contains(**it)) {
        let alphabet = ALPHABETS.iter().find(|alphabet| alphabet.contains(*character));
        let alphabet = alphabet.or((*character == '0').then_some(&ALPHABETS[0])).unwrap_or(&"");
        let others = Vec::from_iter(alphabet.chars().filter(|other| other != character));
        *character = fastrand::choice(others).unwrap_or(*character);
    }
    Some(String::from_iter(characters)).filter(|other| other != text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_forged_name_differs_and_keeps_its_form() {
        assert_eq!(another("2030-01-01T00:00:00Z").unwrap(), "2029-12-31T23:59:59Z");
        assert_eq!([another(""), another("-"), another("a/")], [None, None, None]);
        for (text, form) in [("vpc-0a1b2c3d", "^vpc-[0-9a-f]{8}$"), ("https://h:80/q", "^https://h:80/[g-z]$")] {
            let other = another(text).unwrap();
            assert!(other != text && regex::Regex::new(form).unwrap().is_match(&other), "{other}");
        }
    }
}
