//! What the Secret of `spec.writeSecret` holds.

use std::{collections::BTreeMap, sync::Arc};

use super::inputs;
use crate::{
    engine::{Related, WrittenSecret, record::Record},
    expression::Work,
    graph::{Effect, Forecast},
    manifest::{
        Manifest, ObjectRef, Spec,
        fields::{Scope, evaluate},
        write_secret::{SELF, field_of_key, is_key_char},
    },
    status::{Problem, ProblemReason},
    value::{Entries, Path, Step, Value},
};

/// The API server parses the key of each of these types, and its complaint would quote the value.
const JSON_KEYS: [(&str, &str); 2] =
    [("kubernetes.io/dockerconfigjson", ".dockerconfigjson"), ("kubernetes.io/dockercfg", ".dockercfg")];

/// What `spec.writeSecret` holds according to the records alone. A key whose input is lacking is left out.
pub fn written_secret(manifest: &Manifest, record: &[u8], inputs: &Entries) -> Option<WrittenSecret> {
    let mut spec = manifest.spec.clone();
    if let Some(keys) = &mut spec.write_secret.as_mut()?.keys {
        keys.retain(|_, key| manifest.spec.inputs_of_key(key).iter().all(|name| inputs.contains_key(name)));
    }
    contents(&spec, Record::decode(record).ok()?.ready_view()?, inputs, &Work::default()).ok()?
}

/// The inputs that the keys read, as far as they can be had with no call to a provider.
pub fn recorded_inputs(manifest: &Manifest, related: &BTreeMap<ObjectRef, Related>) -> Entries {
    let value = |name: &String| {
        let target = manifest.spec.inputs.get(name)?.target(&manifest.id).ok()??;
        inputs::recorded(&manifest.id, &target, related)
    };
    manifest.spec.inputs_of_secret().into_iter().filter_map(|name| value(&name).map(|value| (name, value))).collect()
}

/// Whether these changes of its sources may change the Secret of an object that itself stays as it is.
pub fn follows_forecasts(spec: &Spec, forecasts: &BTreeMap<ObjectRef, Forecast>) -> bool {
    forecasts.values().any(|forecast| forecast.effect != Effect::Unchanged) && !spec.inputs_of_secret().is_empty()
}

/// `None` if no Secret is wanted, or if `inputs` lacks one that a key reads. The Secret then stays as it is.
///
/// `work` is that of the object's other expressions. It stays as it is, because a pass also tries the keys beforehand.
pub fn contents(
    spec: &Spec,
    view: Value,
    inputs: &Entries,
    work: &Work,
) -> Result<Option<WrittenSecret>, Vec<Problem>> {
    let Some(wanted) = &spec.write_secret else { return Ok(None) };
    let (mut values, mut problems) = (Entries::new(), wanted.problems(spec));
    if let Some(keys) = &wanted.keys {
        let mut scope = Scope::default();
        let input = |name: &String| (name.clone(), inputs.get(name).cloned().unwrap_or(Value::Unknown));
        scope.extend(spec.input_names.iter().map(input).chain([(SELF.to_owned(), view)]));
        scope.work = work.fork();
        for (key, text) in keys {
            match evaluate(text, &scope, &field_of_key(key)) {
                Ok(value) => values.extend(as_text(&value).map(|text| (key.clone(), text))),
                Err(problem) => problems.push(problem),
            }
            if scope.work.is_past_limit() && !problems.is_empty() {
                break;
            }
        }
    } else {
        values.extend(view.secret_paths().iter().filter_map(|path| Some((key_of(path), as_text(view.at(path)?)?))));
    }
    for (_, key) in JSON_KEYS.iter().filter(|(type_name, _)| *type_name == wanted.type_name) {
        let text = values.get(*key).and_then(Value::as_str);
        if text.is_some_and(|text| serde_json::from_str::<serde_json::Map<_, _>>(text).is_err()) {
            problems.push(Problem::at(ProblemReason::InvalidValue, field_of_key(key), "expected a JSON object"));
        }
    }
    if !problems.is_empty() {
        return Err(problems);
    }
    Ok(spec.inputs_of_secret().iter().all(|name| inputs.contains_key(name)).then(|| WrittenSecret {
        name: wanted.name.clone(),
        values: Arc::new(Value::Map(values)),
        type_name: wanted.type_name.clone(),
        labels: wanted.labels.clone(),
        annotations: wanted.annotations.clone(),
    }))
}

fn key_of(path: &Path) -> String {
    let parts = path.iter().map(|step| match step {
        Step::Name(name) | Step::Key(name) => name.replace(|c| !is_key_char(c), "_"),
        Step::Index(index) => index.to_string(),
    });
    parts.collect::<Vec<_>>().join(".")
}

/// Lists and objects are written as JSON, and a null is left out.
fn as_text(value: &Value) -> Option<Value> {
    let text = if value.is_known() {
        Value::String(value.to_text().unwrap_or_else(|| value.reveal().to_string()))
    } else {
        Value::Unknown
    };
    (!value.is_null()).then(|| text.secret())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::*;

    /// Of its inputs, only `db` is at hand. Null stands for no Secret.
    fn written(wanted: Json) -> Result<Json, Vec<String>> {
        let view = Value::from(&json!({"port": 1, "none": null, "password": "p", "auth": [{"keys": ["k"]}]}));
        let view = view.with_secrets(&["password", "auth[0].keys"].map(|path| path.parse().unwrap()));
        let object = json!({"configMap": {"name": "x"}});
        let inputs = json!({"db": object, "late": object, "self": object, "once": {"ephemeral": {"type": "x_y"}}});
        let (spec, _) =
            Spec::parse(&json!({"inputs": inputs, "writeSecret": wanted}), crate::manifest::Class::Resource);
        let inputs = Entries::from([("db".to_owned(), Value::from(&json!({"host": "h"})))]);
        contents(&spec, view, &inputs, &Work::default())
            .map(|secret| secret.map(|it| it.values.reveal()).unwrap_or_default())
            .map_err(|problems| problems.into_iter().map(|problem| problem.field).collect())
    }

    #[test]
    fn keys_read_inputs_and_wait_for_those_that_are_lacking() {
        let with = |key: &str| written(json!({"name": "s", "keys": {"url": key}}));
        assert_eq!(with("\"${db.host}:${self.port}\""), Ok(json!({"url": "h:1"})));
        assert_eq!(with("try(late.host, 1)"), Ok(Json::Null));
        for wrong in ["db.gone", "once.id", "other.id"] {
            assert_eq!(with(wrong).unwrap_err(), ["spec.writeSecret.keys.url"], "{wrong}");
        }
    }

    #[test]
    fn a_type_or_metadata_that_could_do_harm_is_refused() {
        let docker = json!({"type": "kubernetes.io/dockerconfigjson", "keys": {".dockerconfigjson": "self.password"}});
        for (mut wanted, field) in [
            (json!({"type": "kubernetes.io/service-account-token"}), "type"),
            (json!({"labels": {"tfbridge.dev/record": "x"}}), "labels[\"tfbridge.dev/record\"]"),
            (json!({"labels": {"app": "two words"}}), "labels.app"),
            (json!({"annotations": {"a/b/c": ""}}), "annotations[\"a/b/c\"]"),
            (docker, "keys[\".dockerconfigjson\"]"),
        ] {
            wanted["name"] = "s".into();
            assert_eq!(written(wanted).unwrap_err(), [format!("spec.writeSecret.{field}")]);
        }
    }

    #[test]
    fn without_keys_every_secret_is_written() {
        assert_eq!(written(json!({"name": "s"})), Ok(json!({"password": "p", "auth.0.keys": "[\"k\"]"})));
    }

    #[test]
    fn keys_are_expressions_over_self() {
        assert_eq!(
            written(json!({"name": "s", "keys": {"port": "self.port", "none": "self.none"}})),
            Ok(json!({"port": "1"}))
        );
        let fields = written(json!({"name": "S", "keys": {"a b": "1", "c": "self.gone"}})).unwrap_err();
        assert_eq!(fields, ["spec.writeSecret.name", "spec.writeSecret.keys[\"a b\"]", "spec.writeSecret.keys.c"]);
    }
}
