//! What the Secret of `spec.writeSecret` holds.

use std::sync::Arc;

use crate::{
    engine::{WrittenSecret, record::Record},
    expression::Work,
    manifest::{
        Manifest, WriteSecret,
        fields::{Scope, evaluate},
    },
    status::{Problem, ProblemReason},
    value::{Entries, Path, Step, Value},
};

const MAX_NAME: usize = 253;

/// What `spec.writeSecret` holds according to the record alone.
pub fn written_secret(manifest: &Manifest, record: &[u8]) -> Option<WrittenSecret> {
    let wanted = manifest.spec.write_secret.as_ref()?;
    contents(wanted, Record::decode(record).ok()?.ready_view()?, &Work::default()).ok()
}

fn is_key_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-._".contains(c)
}

/// `work` is that of the object's other expressions. It stays as it is, because a pass also tries the keys beforehand.
pub fn contents(wanted: &WriteSecret, view: Value, work: &Work) -> Result<WrittenSecret, Vec<Problem>> {
    let (mut values, mut problems) = (Entries::new(), Vec::new());
    let is_name_char = |c: char| is_key_char(c) && c != '_' && !c.is_ascii_uppercase();
    if wanted.name.is_empty() || wanted.name.len() > MAX_NAME || !wanted.name.chars().all(is_name_char) {
        problems.push(Problem::at(
            ProblemReason::InvalidValue,
            "spec.writeSecret.name",
            "a Secret's name has lower-case letters, digits, - and .",
        ));
    }
    if let Some(keys) = &wanted.keys {
        let mut scope = Scope::from([("self".to_owned(), view)]);
        scope.work = work.fork();
        for (key, text) in keys {
            let field = Path::default().child(key).under("spec.writeSecret.keys");
            if key.is_empty() || key.len() > MAX_NAME || !key.chars().all(is_key_char) {
                problems.push(Problem::at(
                    ProblemReason::InvalidValue,
                    &field,
                    "a Secret's key has letters, digits, -, _ and .",
                ));
            }
            match evaluate(text, &scope, &field) {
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
    if problems.is_empty() {
        Ok(WrittenSecret { name: wanted.name.clone(), values: Arc::new(Value::Map(values)) })
    } else {
        Err(problems)
    }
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

    fn written(spec: Json) -> Result<Json, Vec<String>> {
        let view = Value::from(&json!({"port": 1, "none": null, "password": "p", "auth": [{"keys": ["k"]}]}));
        let view = view.with_secrets(&["password", "auth[0].keys"].map(|path| path.parse().unwrap()));
        let found = contents(&serde_json::from_value(spec).unwrap(), view, &Work::default());
        found
            .map(|secret| secret.values.reveal())
            .map_err(|problems| problems.into_iter().map(|problem| problem.field).collect())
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
