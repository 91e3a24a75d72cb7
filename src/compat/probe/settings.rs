//! Settings that get a provider through its configuration, and are good for nothing else.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Context, ensure};
use serde_json::{Map, Value as Json, json};

use crate::{
    manifest::config,
    plugin::{Diagnostic, Schemas},
    schema::{Block, Field, Schema, Shape},
    status::diagnostics::full_text,
    value::Value,
};

const BUILT_IN: &str = include_str!("../../../providers/probe-settings.yaml");

type Fields = Map<String, Json>;

/// What the user adds to the dummy settings, written as in `forProvider`.
#[derive(Default)]
pub struct Settings(pub Fields);

pub struct Dummies {
    schema: Arc<Schema>,
    fields: Fields,
}

impl Settings {
    /// The user's settings, over the built-in ones, over a placeholder for each that the schema requires.
    pub(super) fn over_dummies(&self, provider: &str, schemas: &Schemas) -> anyhow::Result<Dummies> {
        let (declared, schema) = (schemas.read_declared_settings()?, schemas.provider()?);
        let mut built_in: BTreeMap<String, Fields> = serde_saphyr::from_str(BUILT_IN).context("built-in settings")?;
        let mut fields = required(&declared.block);
        let fits = |(key, _): &(String, Json)| schema.block.by_key(key).is_some();
        fields.extend(built_in.remove(provider).unwrap_or_default().into_iter().filter(fits));
        fields.extend(self.0.clone());
        let dummies = Dummies { schema, fields };
        let is_users = |field: &str| self.0.keys().any(|key| field.split(['.', '[']).nth(1) == Some(key));
        let errors = dummies.written().problems.into_iter().filter(|problem| is_users(&problem.field));
        let errors: Vec<String> = errors.map(|problem| problem.message).collect();
        ensure!(errors.is_empty(), "{}", errors.join("\n"));
        Ok(dummies)
    }
}

impl Dummies {
    fn written(&self) -> config::Written {
        config::convert(&self.schema.block, &Value::from(&Json::Object(self.fields.clone())), "settings")
    }

    /// A wire value. A dummy that does not fit this release is left out.
    pub fn config(&self) -> Value {
        self.schema.block.fill_absent(self.written().value.unknown_as_null())
    }

    /// Sets what a rejection names, and each switch that skips a check. Returns whether any was new.
    pub fn add_for(&mut self, rejection: &[Diagnostic]) -> bool {
        let errors = || rejection.iter().filter(|said| said.is_error);
        let text = errors().map(full_text).collect::<Vec<_>>().join(" ").to_lowercase();
        let words: Vec<&str> = text.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
        let is_named = |field: &Field| {
            let is_at_fault = errors().any(|said| said.path.first().and_then(|step| step.text()) == Some(&field.name));
            is_at_fault || words.contains(&field.name.as_str()) || is_spelled_out(&field.name, &text)
        };
        let is_wanted = |field: &&Field| match field.shape {
            Shape::Bool => field.name.starts_with("skip_"),
            Shape::String | Shape::Number => is_named(field),
            _ => false,
        };
        let before = self.fields.len();
        for field in self.schema.block.fields().iter().filter(is_wanted) {
            self.fields.entry(&field.key).or_insert_with(|| placeholder(&field.name, &field.shape));
        }
        self.fields.len() > before
    }
}

/// `api_key` in "API key is missing", or in the name of a variable such as `ACME_API_KEY`.
fn is_spelled_out(name: &str, text: &str) -> bool {
    name.contains('_') && text.contains(&name.replace('_', " ")) || text.contains(&format!("_{name}"))
}

fn required(block: &Block) -> Fields {
    let fields = block.fields().iter().filter(|field| field.required);
    fields.map(|field| (field.key.clone(), placeholder(&field.name, field.written_shape()))).collect()
}

fn placeholder(name: &str, shape: &Shape) -> Json {
    let is_url = name.split('_').any(|word| ["url", "uri", "endpoint", "address"].contains(&word));
    match shape {
        Shape::String if is_url => json!("https://probe.invalid"),
        Shape::String | Shape::Dynamic => json!("probe"),
        Shape::Number => json!(1),
        Shape::Bool => json!(name.starts_with("skip_")),
        Shape::Object(block) => Json::Object(required(block)),
        Shape::List(item) | Shape::Set(item) => json!([placeholder(name, item)]),
        Shape::Map(item) => json!({"probe": placeholder(name, item)}),
        Shape::Tuple(items) => items.iter().map(|item| placeholder(name, item)).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schema::{
        Nesting,
        fixtures::{STRING, attribute},
    };

    #[test]
    fn what_is_required_gets_a_placeholder_at_any_depth() {
        let login = Block::new(vec![attribute("user", STRING, "r"), attribute("note", STRING, "o")]);
        let block = Block::new(vec![
            attribute("api_url", STRING, "r"),
            Field::block("features", Nesting::List, Block::default(), 1, 1),
            Field::block("login", Nesting::Set, login, 1, 0),
        ]);
        let expected = json!({"apiUrl": "https://probe.invalid", "features": {}, "login": [{"user": "probe"}]});
        assert_eq!(Json::Object(required(&block)), expected);
    }

    #[test]
    fn a_rejection_adds_the_settings_that_it_names_once() {
        let mut fields = ["api_key", "token", "region"].map(|name| attribute(name, STRING, "o")).to_vec();
        fields.push(attribute("skip_login", r#""bool""#, "o"));
        let schema = Arc::new(Schema::new(0, Block::new(fields)));
        for (text, added) in [
            ("An API key is needed", "apiKey skipLogin"),
            ("set ACME_TOKEN", "skipLogin token"),
            ("\"region\": required field is not set", "region skipLogin"),
            ("regional tokens failed", "skipLogin"),
        ] {
            let (mut dummies, said) =
                (Dummies { schema: schema.clone(), fields: Map::new() }, [Diagnostic::error(text, "")]);
            assert!(dummies.add_for(&said) && !dummies.add_for(&said));
            assert_eq!(dummies.fields.keys().cloned().collect::<Vec<_>>().join(" "), added);
        }
    }
}
