//! Which objects a controller serves.

use std::{collections::BTreeMap, str::FromStr, sync::LazyLock};

use kube::core::{Expression, SelectorExt};
use regex::Regex;

use crate::{
    cluster::{is_name, meta::IN_USE_DOMAIN},
    manifest::ObjectRef,
};

const MAX_NAME: usize = 63;

#[derive(Clone, Default)]
pub struct Shard {
    pub name: Option<String>,
    /// Empty for all.
    pub namespaces: Vec<String>,
    pub selector: Selector,
}

impl Shard {
    pub fn parse_name(text: &str) -> Result<String, String> {
        let valid = is_name(text) && text.len() <= MAX_NAME && !text.contains('.') && !text.ends_with('-');
        let rule = || format!("use up to {MAX_NAME} lower-case letters, digits and inner hyphens");
        valid.then(|| text.to_owned()).ok_or_else(rule)
    }

    pub fn lease(&self) -> String {
        self.name.as_ref().map_or_else(|| "tfbridge".to_owned(), |name| format!("tfbridge-{name}"))
    }

    /// Each installation and each shard has its own, so that none releases what another still needs.
    pub fn in_use_finalizer(&self, state_namespace: &str) -> String {
        let prefix = self.name.as_ref().map(|name| format!("{name}.")).unwrap_or_default();
        format!("{prefix}{IN_USE_DOMAIN}{state_namespace}")
    }

    pub fn watches(&self, object: &ObjectRef) -> bool {
        object.namespace.is_empty() || self.namespaces.is_empty() || self.namespaces.contains(&object.namespace)
    }

    pub fn is_one_of_several(&self) -> bool {
        self.name.is_some() || !self.selector.0.is_empty()
    }
}

pub fn is_in_use_finalizer(finalizer: &str) -> bool {
    finalizer.contains(IN_USE_DOMAIN)
}

/// A label selector as kubectl takes it. It is matched here and not by the API server, because a shard has to
/// see the inputs and readers that other shards serve.
#[derive(Clone, Default)]
pub struct Selector(Vec<Expression>);

impl Selector {
    /// Of the labels that it looks at.
    pub fn keys(&self) -> Vec<String> {
        use Expression::*;
        let key = |(In(key, _)
                   | NotIn(key, _)
                   | Equal(key, _)
                   | NotEqual(key, _)
                   | Exists(key)
                   | DoesNotExist(key)): &Expression| key.clone();
        self.0.iter().map(key).collect()
    }

    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.0.iter().all(|term| term.matches(labels))
    }
}

static TERM: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
    Regex::new(
        r"(?x-u) ^ \s*
        (?: ! \s* (?<absent>[\w./-]+)
          | (?<key>[\w./-]+) (?: \s* (?<sign>==?|!=) \s* (?<value>[\w.-]*)
                               | \s+ (?<word>in|notin) \s* \( (?<values> \s*[\w.-]+\s* (?:,\s*[\w.-]+\s*)* ) \) )? )
        \s* (?: (?<more>,) | $ )",
    )
});

impl FromStr for Selector {
    type Err = String;

    fn from_str(mut rest: &str) -> Result<Self, String> {
        let (pattern, mut terms) = (TERM.as_ref().map_err(ToString::to_string)?, Vec::new());
        loop {
            let found = pattern.captures(rest).ok_or_else(|| {
                format!("expected KEY, !KEY, KEY=VALUE, KEY!=VALUE, KEY in (A,B) or KEY notin (A,B) at {rest:?}")
            })?;
            let part = |name| found.name(name).map_or("", |part| part.as_str());
            let (key, value) = (part("key").to_owned(), part("value").to_owned());
            let values = part("values").split(',').map(|value| value.trim().to_owned()).collect();
            terms.push(match (part("sign"), part("word")) {
                ("=" | "==", _) => Expression::Equal(key, value),
                ("!=", _) => Expression::NotEqual(key, value),
                (_, "in") => Expression::In(key, values),
                (_, "notin") => Expression::NotIn(key, values),
                _ if key.is_empty() => Expression::DoesNotExist(part("absent").to_owned()),
                _ => Expression::Exists(key),
            });
            match found.name("more") {
                Some(comma) => rest = &rest[comma.end()..],
                None => return Ok(Self(terms)),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selectors_mean_what_they_do_to_kubectl() {
        let labels = [("example.com/shard", "a"), ("tier", "db")].map(|(key, value)| (key.into(), value.into())).into();
        let matches = |text: &str| text.parse::<Selector>().unwrap().matches(&labels);
        for text in ["example.com/shard=a", "tier == db", "tier", "!x", "x!=1", "tier in (web, db),x notin (1)"] {
            assert!(matches(text), "{text}");
        }
        for text in ["tier=", "tier!=db", "!tier", "x", "tier notin (db)", "tier=db, x in (1)"] {
            assert!(!matches(text), "{text}");
        }
        for text in ["", "a,", "a b", "a=b=c", "!a=b", "a in ()", "a in (b", "a>1", "a: b"] {
            assert!(text.parse::<Selector>().is_err(), "{text}");
        }
    }
}
