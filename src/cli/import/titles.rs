//! What the new resources are called.

use std::collections::{HashMap, HashSet};

use crate::{plan::id::digest_of_text, schema::names, value::Value};

/// Leaves room in a label for what tells two names apart.
const MAX_STEM: usize = 52;
const SUFFIX: usize = 6;

fn words(text: &str) -> String {
    let text = text.to_lowercase();
    Vec::from_iter(text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty())).join("-")
}

fn last_part(id: &str) -> &str {
    id.rsplit('/').find(|part| !part.is_empty()).unwrap_or_default()
}

/// From the last part of a path or an ARN.
pub fn of_id(id: &str) -> Option<String> {
    Some(words(last_part(id))).filter(|name| names::is_label(name))
}

/// What an object would like to be called.
pub struct Wish {
    /// It may be too long.
    stem: String,
    /// The same in every run, so that a name does not depend on which other objects there are.
    digest: Option<String>,
}

impl Wish {
    /// `id` is absent if it holds a secret.
    pub fn of(view: &Value, id: Option<&str>, kind: &str) -> Self {
        let public = view.public();
        let named = ["/name", "/metadata/name", "/tags/Name"].into_iter().filter_map(|at| public.pointer(at)?.as_str());
        let by_id = id.map(|id| last_part(public["id"].as_str().filter(|own| id.contains(own)).unwrap_or(id)));
        let stem = named.chain(by_id).chain([kind]).map(words).find(|stem| !stem.is_empty()).unwrap_or_default();
        Self { stem, digest: id.map(|id| digest_of_text(&[], id)) }
    }
}

/// A name for each wish that is not `taken`. Of several that want the same, none gets it.
pub fn assign(wishes: &[Wish], mut taken: HashSet<String>) -> Vec<String> {
    let mut demand = HashMap::<&str, usize>::new();
    wishes.iter().for_each(|wish| *demand.entry(&wish.stem).or_default() += 1);
    let name = |Wish { stem, digest }: &Wish| {
        let short = stem[..stem.len().min(MAX_STEM)].trim_end_matches('-');
        let plain = (demand[stem.as_str()] == 1 && names::is_label(stem)).then(|| stem.clone());
        let marked = digest.iter().map(|digest| format!("{short}-{}", &digest[..SUFFIX]));
        let mut all = plain.into_iter().chain(marked).chain((1..).map(|number| format!("{short}-{number}")));
        all.find(|name| taken.insert(name.clone())).unwrap_or_default()
    };
    wishes.iter().map(name).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::*;

    fn named(objects: &[(Json, Option<&str>)], taken: &[&str]) -> Vec<String> {
        let wishes = Vec::from_iter(objects.iter().map(|(view, id)| Wish::of(&Value::from(view), *id, "Thing")));
        assign(&wishes, taken.iter().map(|name| name.to_string()).collect())
    }

    #[test]
    fn a_name_comes_from_the_object_or_else_from_its_id() {
        let objects = [
            (json!({"name": "/app/DB_url"}), Some("x")),
            (json!({"tags": {"Name": "Main"}}), Some("vpc-1")),
            (json!({"id": "vpc-2", "name": "网"}), Some("vpc-2/eu-west-1")),
            (json!({"id": "none"}), Some("a/b")),
            (json!({}), None),
        ];
        assert_eq!(named(&objects, &[]), ["app-db-url", "main", "vpc-2", "b", "thing"]);
    }

    #[test]
    fn names_are_distinct_and_valid_in_any_order() {
        let object = |name: &str, id| (json!({"name": name}), id);
        let long = "x".repeat(70);
        let mut objects = [object("a_b", Some("1")), object("A-B", Some("2")), object(&long, Some("3"))];
        let first = named(&objects, &[]);
        assert!(first[0] != first[1] && first.iter().all(|name| names::is_label(name) && name != "a-b"));
        assert_eq!(named(&objects[..1], &["a-b"]), first[..1]);
        objects.reverse();
        assert!(named(&objects, &[]).iter().eq(first.iter().rev()));
        assert_eq!(named(&[object("a", None), object("a", None)], &["a-1"]), ["a-2", "a-3"]);
    }
}
