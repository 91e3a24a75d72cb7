//! Manifests as a person would write them.

use serde::{Serialize, Serializer};
use serde_json::Value as Json;
use serde_saphyr::{DoubleQuoted, LitStr, SerializeError, SingleQuoted};

/// The keys that come first in a mapping, by the path to it. The others follow in alphabetical order.
fn leading(path: &[&str]) -> &'static [&'static str] {
    match path {
        [] => &["apiVersion", "kind", "metadata"],
        ["metadata"] => &["name", "namespace", "labels"],
        ["spec"] => {
            &["source", "version", "providerConfigRef", "forProvider", "variables", "inputs", "expressions", "import"]
        }
        ["spec", "forProvider"] => &["name"],
        ["spec", "inputs", _, "data"] => &["type", "providerConfigRef"],
        _ => &[],
    }
}

pub fn documents<'a>(manifests: impl IntoIterator<Item = &'a Json>) -> Result<String, SerializeError> {
    let document = |json| {
        let options = serde_saphyr::ser_options! { prefer_block_scalars: false };
        Ok(format!("---\n{}", serde_saphyr::to_string_with_options(&Tidy { json, path: Vec::new() }, options)?))
    };
    manifests.into_iter().map(document).collect()
}

struct Tidy<'a> {
    json: &'a Json,
    path: Vec<&'a str>,
}

impl Serialize for Tidy<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let inside = |key, json| Tidy { json, path: self.path.iter().copied().chain([key]).collect() };
        match self.json {
            Json::Object(entries) => {
                let first = leading(&self.path);
                let mut entries: Vec<_> = entries.iter().collect();
                entries.sort_by_key(|(key, _)| (first.iter().position(|it| it == key).unwrap_or(first.len()), *key));
                out.collect_map(entries.into_iter().map(|(key, json)| (Key(key), inside(key.as_str(), json))))
            }
            Json::Array(items) => out.collect_seq(items.iter().map(|json| inside("", json))),
            Json::String(text) if suits_a_block(text) => LitStr(text).serialize(out),
            Json::String(text) if text.contains('"') && text.chars().all(is_printable) && !text.contains('\'') => {
                SingleQuoted(text).serialize(out)
            }
            Json::String(text) => Key(text).serialize(out),
            other => other.serialize(out),
        }
    }
}

/// Text on one line, in quotes wherever a reader of YAML 1.1 or 1.2 could take it for anything else.
struct Key<'a>(&'a str);

impl Serialize for Key<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let is_wordy = self.0.starts_with(|c: char| c.is_alphabetic() || c == '/') && self.0.chars().all(is_printable);
        if is_wordy { self.0.serialize(out) } else { DoubleQuoted(self.0).serialize(out) }
    }
}

/// Any other character goes between double quotes, where it can be escaped for a terminal.
fn is_printable(c: char) -> bool {
    c == ' ' || c.is_ascii_graphic() || c.is_alphanumeric()
}

fn suits_a_block(text: &str) -> bool {
    text.trim_end().contains('\n')
        && !text.starts_with(char::is_whitespace)
        && !text.ends_with("\n\n")
        && text.split('\n').all(|line| line.chars().all(is_printable) && !line.ends_with(' '))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn keys_come_in_a_natural_order_and_text_stays_text() {
        let manifest = json!({
            "spec": {
                "lifecycle": {"unsetFields": "Enforce"},
                "expressions": {"value": r#""db-${pet.id}""#},
                "forProvider": {"mode": "0644", "name": "on", "script": "a\n  b\n", "tags": {"1.10": "x"}},
            },
            "metadata": {"annotations": {}, "name": "db"},
            "kind": "File",
            "apiVersion": "local.tfbridge.dev/v1alpha1",
        });
        let expected = r#"---
apiVersion: local.tfbridge.dev/v1alpha1
kind: File
metadata:
  name: db
  annotations: {}
spec:
  forProvider:
    name: "on"
    mode: "0644"
    script: |
      a
        b
    tags:
      "1.10": x
  expressions:
    value: '"db-${pet.id}"'
  lifecycle:
    unsetFields: Enforce
"#;
        assert_eq!(documents([&manifest]).unwrap(), expected);
    }

    proptest! {
        #[test]
        fn any_text_reads_back(key in "[a1:#'\" <\n\u{202e}-]{0,5}", text in "[a1:#'\" \t\r\n\\\\\u{1b}\u{85}\u{2028}é-]{0,7}") {
            let manifest = json!({"spec": {&key: [&text, {&key: &text}], "z": &text}});
            prop_assert_eq!(serde_saphyr::from_str::<Json>(&documents([&manifest]).unwrap()).unwrap(), manifest);
        }
    }
}
