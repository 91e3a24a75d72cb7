//! What OpenTofu needs to repeat a step, taken down while the step runs.

use std::sync::Arc;

use serde_json::Value as Json;

use super::config;
use crate::{
    compat::run::bench::set,
    expression::types::to_view,
    install::Binary,
    manifest::{ConfigRef, config::convert, stack::Object},
    plugin::Schemas,
    runner::{Run, Unit, View},
    schema::{Block, ResourceSchema},
    status::Secrets,
    terraform::Formula,
    value::Value,
};

const UNEVALUATED: &str = "its inputs or expressions have no value";

/// It holds secrets.
pub struct Replay {
    pub binary: Arc<Binary>,
    pub schema: Arc<ResourceSchema>,
    pub file: Json,
    pub secrets: Secrets,
}

impl Replay {
    /// Expressions become their values, which hold for as long as the `given` objects do.
    pub async fn prepare(
        run: &Run,
        unit: &Unit,
        binary: Arc<Binary>,
        schemas: &Schemas,
        schema: Option<Arc<ResourceSchema>>,
        secrets: &mut Secrets,
    ) -> Result<Self, &'static str> {
        let (spec, problems) = (&unit.manifest.spec, &unit.manifest.problems);
        if spec.import.is_some() || spec.lifecycle.spares_remote() {
            return Err("it imports or abandons its object");
        }
        let (Some(schema), Ok(settings), true) = (schema, schemas.provider(), problems.is_empty()) else {
            return Err("its mistake has no counterpart in Terraform");
        };
        let provider_config = spec.provider_config_ref.resolve(&binary.name, &unit.id.namespace);
        let written = match run.object(&provider_config) {
            Some(object) => evaluate(run, object, &settings.block, secrets).await?,
            None if spec.provider_config_ref == ConfigRef::default() => Value::Null,
            None => return Err(UNEVALUATED),
        };
        let fields = evaluate(run, run.object(&unit.id).ok_or(UNEVALUATED)?, &schema.state.block, secrets).await?;
        let file = config::file(&binary.name, (&settings.block, &written), &schema, &fields, &spec.lifecycle);
        Ok(Self { binary, schema, file, secrets: secrets.clone() })
    }
}

/// The object's fields. Their secrets are learned, and those of its inputs, which may be only parts of them.
async fn evaluate(run: &Run, object: &Object, block: &Block, secrets: &mut Secrets) -> Result<Value, &'static str> {
    let names = object.parse().spec.input_names;
    let mut inputs = object.clone();
    let manifest = Arc::make_mut(&mut inputs.manifest);
    set(manifest, &["spec", "forProvider"], Json::Null);
    set(manifest, &["spec", "expressions"], Json::from_iter(names.iter().map(|name| (name, name.as_str()))));
    let fields_of = async |object| run.evaluate(&Formula { object, secret: None }, View::Applied).await;
    secrets.learn(&fields_of(inputs).await.map(to_view).map_err(|_| UNEVALUATED)?);
    let fields = fields_of(object.clone()).await.ok().map(to_view).filter(Value::is_known).ok_or(UNEVALUATED)?;
    secrets.learn(&fields);
    secrets.learn(&convert(block, &fields, "").view);
    Ok(fields)
}
