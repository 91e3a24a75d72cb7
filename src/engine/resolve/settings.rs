//! A provider config's settings in every form that a pass needs. For aws, making them costs more than the rest of a pass.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde_json::Value as Json;

use super::ephemeral;
use crate::{
    manifest::{ObjectRef, config},
    plugin::{Configuration, PluginError},
    schema::Schema,
    status::{FOR_PROVIDER, Problem},
    value::Value,
};

/// They hold credentials, which should not long outlive their provider config.
const KEPT_FOR: Duration = Duration::from_secs(60);

pub struct Settings {
    /// Those that are set, with the manifest's names and their secret marks.
    pub view: Value,
    /// All of them as JSON text, secrets included. No record may keep a digest of it.
    pub revealed: String,
    pub public: Json,
    pub problems: Vec<Problem>,
    pub configuration: Result<Configuration, PluginError>,
}

impl Settings {
    /// Without those that are unknown in the view `masked`, which must reach no claim, record or plan id.
    pub fn lasting(&self, masked: &Value) -> Self {
        let view = ephemeral::lasting(self.view.clone(), masked).without_null_fields();
        let (revealed, problems) = (self.revealed.clone(), self.problems.clone());
        Self { public: view.public(), view, revealed, problems, configuration: self.configuration.clone() }
    }

    fn new(schema: &Schema, fields: &Value) -> Self {
        let written = config::convert(&schema.block, fields, FOR_PROVIDER);
        let view = written.view.without_null_fields();
        let configuration = Configuration::new(&schema.block.fill_absent(written.value), schema);
        Self {
            revealed: view.reveal().to_string(),
            public: view.public(),
            view,
            problems: written.problems,
            configuration,
        }
    }
}

/// The latest settings of each provider config.
#[derive(Default)]
pub struct Recent(Arc<Mutex<HashMap<ObjectRef, Arc<Made>>>>);

struct Made {
    schema: Arc<Schema>,
    fields: Value,

    settings: Arc<Settings>,
}

impl Made {
    fn is_from(&self, schema: &Arc<Schema>, fields: &Value) -> bool {
        Arc::ptr_eq(&self.schema, schema) && self.fields.is_identical(fields)
    }
}

impl Recent {
    /// `fields` is the config's `forProvider` with the results of its expressions.
    pub fn settings(&self, config: &ObjectRef, schema: &Arc<Schema>, fields: Value) -> Arc<Settings> {
        let known = self.0.lock().get(config).cloned();
        if let Some(made) = known.filter(|made| made.is_from(schema, &fields)) {
            return made.settings.clone();
        }
        let settings = Arc::new(Settings::new(schema, &fields));
        let made = Made { schema: schema.clone(), fields, settings: settings.clone() };
        if self.0.lock().insert(config.clone(), Arc::new(made)).is_none() {
            let (all, config) = (self.0.clone(), config.clone());
            tokio::spawn(async move {
                tokio::time::sleep(KEPT_FOR).await;
                all.lock().remove(&config);
            });
        }
        settings
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        schema::{Block, Field},
        value::Type,
    };

    #[tokio::test]
    async fn settings_are_reused_only_for_the_same_schema_values_and_marks() {
        let field = Field { optional: true, ..Field::attribute("token", &Type::String) };
        let schema = || Arc::new(Schema::new(0, Block::new(vec![field.clone()])));
        let (recent, config, old) = (Recent::default(), ObjectRef::default(), schema());
        let get =
            |schema, token: Value| recent.settings(&config, schema, Value::Object([("token".into(), token)].into()));
        let first = get(&old, "a".into());
        assert!(Arc::ptr_eq(&first, &get(&old, "a".into())));
        assert_eq!(get(&old, Value::from("a").secret()).public, serde_json::json!({}));
        let rotated = get(&old, "b".into());
        assert_eq!(rotated.revealed, r#"{"token":"b"}"#);
        assert!(!Arc::ptr_eq(&rotated, &get(&schema(), "b".into())));
    }
}
