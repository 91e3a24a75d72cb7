//! Finding secrets where no mark came with them: echoed in another attribute, or quoted in a provider's text.

mod cuts;
mod escapes;
mod search;

use std::collections::BTreeSet;

use self::{cuts::Cuts, search::Haystack};
use super::spellings::{MIN_EMBEDDED, spellings};
use crate::value::Value;

/// From this length on, a match is no coincidence. Shorter secrets, such as user names, tend to be ordinary words.
const DISTINCTIVE: usize = 12;

type Texts = BTreeSet<String>;

/// The texts of the secrets that one pass over a resource has met.
///
/// All are scrubbed from messages. The likelier one is to come back in an attribute, the less it takes to match there.
#[derive(Clone, Default)]
pub struct Secrets {
    /// In the object's configuration or state. They match anywhere.
    own: Texts,
    /// In the provider's settings. A short one matches as a whole word.
    settings: Texts,
    /// In an input, but not passed on. Only a distinctive one matches.
    nearby: Texts,
    /// The keys of secret maps. They match other keys.
    keys: Texts,
    /// What is said openly, in lower case. Finding that in an attribute gives nothing away.
    open: Texts,
}

/// The texts in a view, by whether they are marked.
#[derive(Default)]
struct Contents {
    secret: Texts,
    secret_keys: Texts,
    open: Texts,
}

impl Contents {
    fn of(view: &Value) -> Self {
        let mut contents = Self::default();
        contents.add(view, false);
        contents
    }

    fn add(&mut self, value: &Value, secret: bool) {
        match value {
            Value::Secret(inner) => return self.add(inner, true),
            Value::String(_) | Value::Number(_) => {
                let text = value.to_text().filter(|text| !text.trim().is_empty());
                if secret { &mut self.secret } else { &mut self.open }.extend(text);
            }
            Value::Map(entries) => {
                let keys = entries.keys().filter(|key| !key.trim().is_empty()).cloned();
                if secret { &mut self.secret_keys } else { &mut self.open }.extend(keys);
            }
            _ => {}
        }
        let entries = value.entries().into_iter().flat_map(|entries| entries.values());
        value.items().into_iter().flatten().chain(entries).for_each(|item| self.add(item, secret));
    }
}

impl Secrets {
    /// Remembers what is marked in the view of an object.
    pub fn learn(&mut self, view: &Value) {
        if view.has_secret() {
            let contents = Contents::of(view);
            self.own.extend(contents.secret);
            self.keys.extend(contents.secret_keys);
        }
    }

    /// Remembers what is marked in an input, which may never reach a provider.
    pub fn learn_input(&mut self, view: &Value) {
        if view.has_secret() {
            self.nearby.extend(Contents::of(view).secret);
        }
    }

    /// Remembers both what a configuration hides and what it says openly.
    pub fn learn_config(&mut self, view: &Value) {
        let sent = self.send(view);
        self.own.extend(sent);
    }

    /// The same for the settings of a provider.
    pub fn learn_credentials(&mut self, view: &Value) {
        let sent = self.send(view);
        self.settings.extend(sent);
    }

    /// The secrets in a view that goes to a provider, with those of the inputs that they were built from.
    fn send(&mut self, view: &Value) -> Texts {
        let Contents { mut secret, secret_keys, open } = Contents::of(view);
        let built = Vec::from_iter(secret.iter().chain(&secret_keys).map(|text| Haystack::new(text)));
        let is_part = |part: &&String| {
            let needles = spellings(part);
            built.iter().any(|text| holds_any(text, &needles))
        };
        if !built.is_empty() {
            let parts = Vec::from_iter(self.nearby.iter().filter(is_part).cloned());
            secret.extend(parts);
        }
        self.keys.extend(secret_keys);
        self.open.extend(open.iter().map(|text| text.to_ascii_lowercase()));
        secret
    }

    /// Marks every value in an object's state that holds a known secret.
    pub fn mark_echoes(&self, view: Value) -> Value {
        let (long, short): (Vec<_>, Vec<_>) = self.settings.iter().partition(|text| text.len() >= DISTINCTIVE);
        let nearby = self.nearby.iter().filter(|text| text.len() >= DISTINCTIVE);
        self.mark(view, self.own.iter().chain(long).chain(nearby), short)
    }

    /// The same for the result of a data source, which may have fetched any secret of the inputs.
    pub fn mark_fetched(&self, view: Value) -> Value {
        self.mark(self.mark_echoes(view), &self.nearby, [])
    }

    fn mark<'a>(
        &self,
        view: Value,
        anywhere: impl IntoIterator<Item = &'a String>,
        as_words: impl IntoIterator<Item = &'a String>,
    ) -> Value {
        let sent = self.own.iter().chain(&self.settings).map(|text| text.to_ascii_lowercase());
        let needles = Needles {
            anywhere: self.needles(anywhere),
            words: self.needles(as_words),
            whole: sent.filter(|text| !self.open.contains(text)).collect(),
            keys: self.needles(&self.keys),
        };
        let is_idle =
            [&needles.anywhere, &needles.words, &needles.whole, &needles.keys].iter().all(|set| set.is_empty());
        if is_idle { view } else { needles.mark(view) }
    }

    fn needles<'a>(&self, texts: impl IntoIterator<Item = &'a String>) -> Texts {
        let is_open = |text: &str| self.open.iter().any(|open| holds(open, text));
        texts.into_iter().filter(|text| !is_open(&text.to_ascii_lowercase())).flat_map(|text| spellings(text)).collect()
    }

    /// Takes every known secret out of a provider's text or a value, and every distinctive piece of one.
    ///
    /// Never for our own words: a cut in a text that anyone can look up gives the secret away.
    pub fn scrub(&self, text: &str) -> String {
        self.cuts(text).apply()
    }

    pub(super) fn cuts<'a>(&self, text: &'a str) -> Cuts<'a> {
        let sent = || [&self.own, &self.settings, &self.keys].into_iter().flatten();
        // A very short secret costs every word like it, and a provider cannot quote one that it never got.
        let may_be_quoted = |secret: &&String| {
            let word = secret.trim().to_ascii_lowercase();
            word.len() >= MIN_EMBEDDED || sent().any(|text| text.to_ascii_lowercase().contains(&word))
        };
        Cuts::of(text, sent().chain(self.nearby.iter().filter(may_be_quoted)))
    }

    /// Whether a map's key may be shown in a path. One that the user wrote openly always may.
    pub(super) fn shows_key(&self, key: &str) -> bool {
        self.open.contains(&key.to_ascii_lowercase()) || self.cuts(key).is_empty()
    }
}

fn holds(text: &str, needle: &str) -> bool {
    if needle.len() < MIN_EMBEDDED { text == needle } else { text.contains(needle) }
}

/// As [`holds`], also through escapes.
fn holds_any(text: &Haystack, needles: &Texts) -> bool {
    equals_any(text, needles) || text.contains_any(embeddable(needles))
}

fn equals_any(text: &Haystack, needles: &Texts) -> bool {
    needles.iter().any(|needle| text.text().eq_ignore_ascii_case(needle))
}

fn embeddable(needles: &Texts) -> impl Iterator<Item = &str> {
    needles.iter().map(String::as_str).filter(|needle| needle.len() >= MIN_EMBEDDED)
}

struct Needles {
    anywhere: Texts,
    words: Texts,
    /// A copy of a secret gives it away even if it is part of some open text.
    whole: Texts,
    keys: Texts,
}

impl Needles {
    fn are_in(&self, text: &str) -> bool {
        let text = Haystack::new(text);
        equals_any(&text, &self.whole)
            || holds_any(&text, &self.anywhere)
            || equals_any(&text, &self.words)
            || text.contains_word(embeddable(&self.words))
    }

    fn mark(&self, value: Value) -> Value {
        let is_secret_key = |key: &String| self.are_in(key) || self.keys.contains(&key.to_ascii_lowercase());
        let is_echo = match &value {
            Value::Secret(_) => return value,
            Value::String(text) => self.are_in(text),
            // Small numbers are everywhere.
            Value::Number(_) => value.to_text().is_some_and(|text| text.len() >= MIN_EMBEDDED && self.are_in(&text)),
            Value::Map(entries) => entries.keys().any(is_secret_key),
            _ => false,
        };
        if is_echo { value.secret() } else { value.map_children(|item| self.mark(item)) }
    }
}

#[cfg(test)]
mod tests {
    use proptest::test_runner::{Config as ProptestConfig, RngSeed};
    use serde_json::json;

    use super::*;

    fn knowing(texts: &[&str]) -> Secrets {
        let mut secrets = Secrets::default();
        texts.iter().for_each(|text| secrets.learn(&Value::from(*text).secret()));
        secrets
    }

    #[test]
    fn a_quoted_secret_is_scrubbed_in_any_spelling() {
        let secrets = knowing(&["p@ss \"word\"", "v", "line one is long\nline two is long"]);
        for (text, expected) in [
            (r#"got p@ss "word"!"#, "got (sensitive)!"),
            (r#"got "P@SS \"word\"""#, r#"got "(sensitive)""#),
            ("https://me:p%40ss%20%22word%22@host", "https://me:(sensitive)@host"),
            ("body cEBzcyAid29yZCI=", "body (sensitive)="),
            ("invalid value 'v' für éé", "invalid value '(sensitive)' für éé"),
            ("near: line two is long", "near: (sensitive)"),
            ("cut: line one is l...", "cut: (sensitive)..."),
        ] {
            assert_eq!(secrets.scrub(text), expected);
        }
    }

    /// One of the ways in which an encoder may write a character.
    fn escaped(character: char, way: u8) -> String {
        let bytes = |write: fn(u8) -> String| String::from_iter(character.to_string().bytes().map(write));
        match (way, character) {
            (0, _) => bytes(|byte| format!("%{byte:02X}")),
            (1, _) => bytes(|byte| format!("%{byte:02x}")),
            (2, _) => bytes(|byte| format!("\\x{byte:02x}")),
            (3, _) => character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect(),
            (4, _) => format!("&#{};", u32::from(character)),
            (5, ' ') => "+".to_owned(),
            (5, '"' | '\\' | '/') => format!("\\{character}"),
            _ => character.to_string(),
        }
    }

    proptest::proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn any_mix_of_escapes_is_scrubbed_and_marked(
            secret in r#"[q%][%&;#+\\"/ 41nué😀]{2,20}[z\\]"#,
            ways in proptest::collection::vec(0..9_u8, 22),
            in_json: bool,
        ) {
            let written = String::from_iter(secret.chars().zip(ways).map(|(character, way)| escaped(character, way)));
            let written = if in_json { json!(written).to_string() } else { format!("\"{written}\"") };
            let (secrets, text) = (knowing(&[&secret]), format!("got {written} here"));
            let scrubbed = secrets.scrub(&text).replace('"', "");
            proptest::prop_assert_eq!(scrubbed, "got (sensitive) here", "{}", text);
            proptest::prop_assert!(secrets.mark_echoes(text.as_str().into()).has_secret());
        }
    }

    #[test]
    fn the_cuts_for_a_very_short_secret_do_not_depend_on_its_value() {
        let text = "v3.1.0 at 127.0.0.1:5432: the pin is not 1 or 7, got 'abc' (EOF) in user:9@x";
        for (secrets, expected) in [
            (["1", "5"], "v3.1.0 at 127.0.0.1:5432: the pin is not # or #, got 'abc' (EOF) in user:#@x"),
            (["abc", "xyz"], "v3.1.0 at 127.0.0.1:5432: the # is not 1 or 7, got '#' (#) in user:9@x"),
            (["or", "no"], "v3.1.0 # 127.0.0.1:5432: the pin # not 1 # 7, got 'abc' (EOF) # user:9@x"),
        ] {
            for secret in secrets {
                assert_eq!(knowing(&[secret]).scrub(text), expected.replace('#', "(sensitive)"));
            }
        }
    }

    #[test]
    fn a_very_short_secret_counts_only_once_it_is_sent() {
        let mut secrets = Secrets::default();
        secrets.learn_input(&Value::from("1").secret());
        assert_eq!(secrets.scrub("bad item 1"), "bad item 1");
        secrets.learn_config(&Value::from("first,1").secret());
        assert_eq!(secrets.scrub("bad item 1"), "bad item (sensitive)");
    }

    #[test]
    fn a_secret_takes_the_rest_of_its_word_with_it() {
        assert_eq!(knowing(&["postgres"]).scrub("no PostgreSQL server"), "no (sensitive) server");
    }

    #[test]
    fn echoes_are_marked_in_values_and_in_keys() {
        let state = Value::Object(
            [
                ("url".to_owned(), "db://hunter2@host".into()),
                ("name".to_owned(), "vv".into()),
                ("tags".to_owned(), Value::Map([("hunter2".to_owned(), "x".into())].into())),
            ]
            .into(),
        );
        assert_eq!(knowing(&["hunter2", "v"]).mark_echoes(state).public(), json!({"name": "vv"}));
    }

    #[test]
    fn how_much_must_match_depends_on_where_a_secret_went() {
        let secret = |text: &str| Value::from(text).secret();
        let mut secrets = Secrets::default();
        ["hunter2", "Standard", "long-and-unused"].iter().for_each(|text| secrets.learn_input(&secret(text)));
        secrets.learn_config(&Value::List(vec![secret("for hunter2"), secret("54321"), secret("swordfish-99")]));
        secrets.learn_credentials(&secret("admin"));
        for (value, is_echo) in [
            (json!("arn:HUNTER2"), true),
            (json!(54321), true),
            (json!("eD1zd29yZGZpc2gtOTk7"), true),
            (json!("role/admin"), true),
            (json!("administrator"), false),
            (json!("Standard"), false),
            (json!("is long-and-unused"), true),
        ] {
            assert_eq!(secrets.mark_echoes(Value::from(&value)).has_secret(), is_echo, "{value}");
        }
        assert!(secrets.mark_fetched("Standard".into()).has_secret());
    }

    #[test]
    fn the_keys_of_a_secret_map_are_secret_in_other_maps() {
        let map = |text: &str| Value::Map([("derived".to_owned(), text.into())].into());
        let mut secrets = Secrets::default();
        secrets.learn_config(&map("a").secret());
        assert_eq!(secrets.mark_echoes(map("b")).public(), json!(null));
        assert_eq!(secrets.scrub("bad key derived"), "bad key (sensitive)");
    }

    #[test]
    fn what_the_spec_says_openly_is_no_echo() {
        let mut secrets = knowing(&["admin"]);
        secrets.learn_config(&Value::from(&json!({"name": "admin-role"})));
        assert_eq!(secrets.mark_echoes("arn:role/admin-role".into()).public(), json!("arn:role/admin-role"));
        assert!(secrets.mark_echoes("admin".into()).has_secret());
    }
}
