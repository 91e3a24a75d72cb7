//! Where a provider config points, as opposed to how it logs in and behaves.

use std::collections::{BTreeMap, BTreeSet};

use heck::ToSnakeCase;
use serde::Serialize;
use serde_json::Value as Json;
use wildmatch::WildMatch;

use super::table::Rules;
use crate::{schema::Block, value::Value};

/// For a provider that the table lacks: a setting with a word that starts like one of these is no location.
const NOT_LOCATION: [&str; 22] = [
    "access",
    "agent",
    "auth",
    "backoff",
    "cert",
    "client",
    "connect",
    "credential",
    "debug",
    "insecure",
    "key",
    "log",
    "max",
    "pass",
    "proxy",
    "rate",
    "retr",
    "secret",
    "skip",
    "timeout",
    "token",
    "user",
];

/// It may hold secrets.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Location {
    pub(super) servers: BTreeSet<String>,
    pub(super) scopes: BTreeMap<String, Json>,
    pub account: Option<String>,
}

impl Location {
    /// Without the account, unless the settings state it. `None` while a part of it is unknown.
    pub fn of(rules: &Rules, schema: &Block, settings: &Value) -> Option<Self> {
        let defaults = Vec::from_iter(rules.defaults.iter().map(|(key, text)| (key, Value::from(text.as_str()))));
        let mut all = BTreeMap::from_iter(defaults.iter().map(|(key, value)| (*key, value)));
        all.extend(settings.entries().into_iter().flatten().filter(|(_, value)| !value.is_blank()));
        let mut location = Self::default();
        for (key, value) in all {
            if rules.servers.iter().any(|glob| WildMatch::new(glob).matches(key)) {
                let servers = texts(known(value)?).into_iter().map(|text| server(&text));
                location.servers.extend(servers.filter(|server| !is_vendors(rules, server)));
            } else if is_scope(rules, schema, key) {
                location.scopes.insert(key.clone(), known(value)?.reveal());
            }
        }
        if let Some(account) = &rules.account {
            let arns = texts(known(settings.get(&account.role))?);
            let mut roles = arns.iter().filter(|arn| arn.starts_with("arn:") && arn.contains(":role/"));
            location.account = roles.next_back().and_then(|arn| arn.split(':').nth(4)).map(str::to_owned);
        }
        Some(location)
    }
}

fn known(value: &Value) -> Option<&Value> {
    value.is_known().then_some(value)
}

fn is_scope(rules: &Rules, schema: &Block, key: &str) -> bool {
    if rules.is_listed {
        return rules.scopes.iter().chain(&rules.field_scopes).any(|scope| scope == key);
    }
    let is_telling = |word: &str| NOT_LOCATION.iter().any(|start| word.starts_with(start));
    schema.by_key(key).is_some_and(|field| !field.sensitive) && !key.to_snake_case().split('_').any(is_telling)
}

fn texts(value: &Value) -> Vec<String> {
    let children = value.items().into_iter().flatten().chain(value.entries().into_iter().flat_map(BTreeMap::values));
    value.to_text().filter(|text| !text.is_empty()).into_iter().chain(children.flat_map(texts)).collect()
}

/// The host and port of a URL or of a host name, in one spelling.
fn server(text: &str) -> String {
    let text = text.trim().to_ascii_lowercase();
    let authority = text.split_once("://").map_or(&*text, |(_, rest)| rest.split('/').next().unwrap_or_default());
    let authority = authority.trim_end_matches(":443").trim_end_matches('.');
    match authority.strip_prefix("localhost").filter(|port| port.is_empty() || port.starts_with(':')) {
        Some(port) => format!("127.0.0.1{port}"),
        None => authority.to_owned(),
    }
}

fn is_vendors(rules: &Rules, server: &str) -> bool {
    let is_under =
        |domain: &String| server.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
    rules.vendor_domains.iter().any(is_under)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{schema::Field, value::Type};

    #[test]
    #[rustfmt::skip]
    fn only_the_settings_that_say_where_count() {
        let field = |name| Field { sensitive: name == "pin", ..Field::attribute(name, &Type::String) };
        let schema = Block::new(["base_url", "api_token", "max_retries", "pin"].map(field).into());
        let role = |account: u8, name: &str| json!({"assumeRole": [{"roleArn": format!("arn:aws:iam::{account}:role/{name}")}]});
        for (prefix, one, other, is_same) in [
            ("postgresql", json!({"host": "db", "username": "a"}), json!({"host": "DB.", "port": 5432, "connectTimeout": 9}), true),
            ("postgresql", json!({"host": "localhost"}), json!({"host": "127.0.0.1"}), true),
            ("postgresql", json!({"host": "db"}), json!({"host": "db", "port": 5433}), false),
            ("aws", json!({"region": "a", "token": "1"}), json!({"region": "a", "token": "2", "maxRetries": 1}), true),
            ("aws", json!({"region": "a"}), json!({"region": "b"}), false),
            ("aws", role(1, "a"), role(1, "b"), true),
            ("aws", role(1, "a"), role(2, "a"), false),
            ("aws", json!({}), json!({"endpoints": [{"s3": "https://s3-fips.us-east-1.amazonaws.com"}]}), true),
            ("aws", json!({"endpoints": [{"s3": "http://a:9000"}]}), json!({"endpoints": [{"s3": "http://a:9000/", "sts": "http://a:9000"}]}), true),
            ("aws", json!({"endpoints": [{"s3": "http://a:9000"}]}), json!({"endpoints": [{"s3": "http://b:9000"}]}), false),
            ("kubernetes", json!({"host": "a", "token": "1"}), json!({"host": "a", "token": "2"}), true),
            ("acme", json!({"baseUrl": "a", "apiToken": "1", "pin": "1"}), json!({"baseUrl": "a", "maxRetries": "1"}), true),
            ("acme", json!({"baseUrl": "a"}), json!({"baseUrl": "b"}), false),
        ] {
            let location = |settings: &Json| Location::of(Rules::of(prefix), &schema, &settings.into()).unwrap();
            assert_eq!(location(&one) == location(&other), is_same, "{one} {other}");
        }
    }

    #[test]
    fn an_unknown_login_leaves_the_location_known() {
        let of = |key: &str| {
            Location::of(
                Rules::of("postgresql"),
                &Block::default(),
                &Value::Object([(key.into(), Value::Unknown)].into()),
            )
        };
        assert!(of("password").is_some() && of("host").is_none());
    }
}
