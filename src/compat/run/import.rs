//! Whether an import into an empty record finds the object that a step left. It only plans, and stores nothing.

use std::sync::Arc;

use serde_json::{Value as Json, json};

use super::{
    bench::{Bench, set},
    expect::shown,
    results::{Imported, StepResult},
    scenario::ImportCheck,
    step::complaints,
};
use crate::{
    engine::{RecordChange, RecordedObject, Request, Verb},
    manifest::fields::{Scope, evaluate},
    plan::changes::differences,
    runner::{Run, Unit},
    status::{ProblemReason, Secrets, Status},
    value::{Path, Value},
};

/// Settings of the provider's calls, which no remote object holds.
const TIMEOUTS: &str = "timeouts";

pub async fn check(bench: &mut Bench<'_>, run: &Run, unit: &Unit, result: &mut StepResult) {
    let Some(check) = &bench.scenario.import else { return result.imported = Imported::Off };
    let Some(made) = unit.state().record.as_deref().and_then(RecordedObject::of) else { return };
    // The import's own pass knows nothing of the secrets that the provider generated.
    let mut secrets = Secrets::default();
    secrets.learn(&made.view);
    let (imported, lines) = match ways(check, &made, &mut secrets) {
        Ok(ways) => match bench.progress.reminding("importing", find(bench, run.request_for(unit), ways)).await {
            Ok(found) => match disagreements(&made, &found, &check.ignore, &secrets) {
                none if none.is_empty() => (Imported::Held, none),
                lines => (Imported::Failed, lines),
            },
            // A scenario that gives the ID expects an import.
            Err(refusals) if check.id.is_some() => (Imported::Failed, scrubbed_complaints(&refusals, &secrets)),
            Err(refusals) => explain(&refusals, &secrets),
        },
        Err(complaint) => (Imported::Failed, vec![complaint]),
    };
    let lines = lines.iter().map(|line| format!("import: {line}"));
    match imported {
        Imported::Failed => result.findings.failures.extend(lines),
        _ => {
            for line in lines {
                if bench.noted.insert(line.clone()) {
                    result.findings.notes.push(line);
                }
            }
        }
    }
    result.imported = imported;
}

/// The values of `spec.import` to try: the scenario's ID, or else the identity, the spec's fields and the object's id.
fn ways(check: &ImportCheck, made: &RecordedObject, secrets: &mut Secrets) -> Result<Vec<Json>, String> {
    if let Some(text) = &check.id {
        let scope = Scope::from([("self".to_owned(), made.view.clone())]);
        let id = evaluate(&text.clone().into(), &scope, "import.id").map_err(|problem| problem.message)?;
        secrets.learn(&id);
        return Ok(vec![json!({"id": id.to_text().ok_or("import.id: expected it to give text")?})]);
    }
    let parts = made.identity.as_object().into_iter().flatten().filter(|(_, part)| !part.is_null() && *part != "");
    let fields: Json = parts.map(|(name, part)| (name, part.clone())).collect();
    let identity = made.identity.is_object().then(|| json!({"fields": fields}));
    let id = made.view.get("id").to_text().map(|id| json!({"id": id}));
    Ok(identity.into_iter().chain([json!({})]).chain(id).collect())
}

/// The object that the first successful way finds, or what each was told.
async fn find(bench: &Bench<'_>, request: Request, ways: Vec<Json>) -> Result<RecordedObject, Vec<Status>> {
    let mut refusals = Vec::new();
    for way in ways {
        let mut manifest = Json::clone(request.manifest.json());
        set(&mut manifest, &["spec", "import"], way);
        set(&mut manifest, &["spec", "lifecycle", "mode"], "Observe");
        let request = Request { manifest: Arc::new(manifest.into()), record: None, ..request.clone() };
        let outcome = bench.shared.engine.run(Verb::Plan, request).await;
        if let RecordChange::Write(record) = &outcome.record
            && let Some(found) = RecordedObject::of(record)
        {
            return Ok(found);
        }
        refusals.push(outcome.status);
    }
    Err(refusals)
}

fn scrubbed_complaints<'a>(refusals: impl IntoIterator<Item = &'a Status>, secrets: &Secrets) -> Vec<String> {
    refusals.into_iter().flat_map(complaints).map(|line| secrets.scrub(&line)).collect()
}

fn explain(refusals: &[Status], secrets: &Secrets) -> (Imported, Vec<String>) {
    let says = |status: &Status, reason| status.errors().any(|error| error.reason == reason);
    if refusals.iter().any(|status| says(status, ProblemReason::NotAllowed)) {
        return (Imported::Unsupported, vec!["not checked, because the type has no import".to_owned()]);
    }
    let tried = Vec::from_iter(refusals.iter().filter(|status| !says(status, ProblemReason::MissingField)));
    if tried.is_empty() {
        return (Imported::Unnamed, vec!["not checked, because nothing names the object; give import.id".to_owned()]);
    }
    let mut lines = scrubbed_complaints(tried, secrets);
    lines.dedup();
    (Imported::Failed, lines)
}

fn disagreements(made: &RecordedObject, found: &RecordedObject, ignore: &[Path], secrets: &Secrets) -> Vec<String> {
    let shown = |value| secrets.scrub(&shown(value));
    let is_ignored = |path: &Path| {
        path.starts_with(&Path::default().child(TIMEOUTS)) || ignore.iter().any(|ignored| ignored.overlaps(path))
    };
    let matters = |path: &Path| {
        *path == Path::default().child("id") || made.asked.at(&path.before_index()).is_some_and(|it| !it.is_null())
    };
    let changes = differences(&made.view, &found.view.clone().marked_like(&made.view));
    let changes =
        changes.iter().filter(|it| matters(&it.path) && !is_ignored(&it.path) && !alike(&it.before, &it.after));
    let mut lines = Vec::from_iter(changes.map(|it| match it.before.has_secret() || it.after.has_secret() {
        true => format!("{} is sensitive, and comes back with another value", it.path),
        false => format!("{} comes back as {}, and not as {}", it.path, shown(&it.after), shown(&it.before)),
    }));
    if !made.identity.is_null()
        && !found.identity.is_null()
        && !alike(&(&made.identity).into(), &(&found.identity).into())
    {
        lines.push("it finds an object with another identity".to_owned());
    }
    lines
}

/// Equal, but for what the plugin SDK cannot tell from null.
fn alike(a: &Value, b: &Value) -> bool {
    match (a.items().zip(b.items()), a.entries().zip(b.entries())) {
        (Some((a, b)), _) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| alike(a, b)),
        (_, Some((left, right))) => left.keys().chain(right.keys()).all(|key| alike(a.get(key), b.get(key))),
        _ => a == b || a.is_blank() && b.is_blank(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_id_and_what_the_spec_set_must_come_back() {
        let object = |view: Json| RecordedObject {
            view: Value::from(&view).with_secrets([&Path::default().child("key")]),
            identity: Json::Null,
            asked: Value::from(&json!({"off": false, "key": "a", "tags": {"x": "1"}, "timeouts": {"create": "1m"}})),
        };
        let made =
            json!({"id": "1", "off": false, "key": "a", "tags": {"x": "1"}, "timeouts": {"create": "1m"}, "n": 1});
        for (found, ignore, expected) in [
            (json!({"id": "1", "key": "a", "tags": {"x": "1"}, "n": 2}), "n", ""),
            (json!({"id": "1", "key": "a"}), "tags", ""),
            (json!({"id": "1", "key": "a"}), "n", r#"tags.x comes back as null, and not as "1""#),
            (json!({"id": "2", "key": "a"}), "tags", r#"id comes back as "2", and not as "1""#),
            (json!({"id": "1", "key": "b"}), "tags", "key is sensitive, and comes back with another value"),
        ] {
            let lines =
                disagreements(&object(made.clone()), &object(found), &[ignore.parse().unwrap()], &Secrets::default());
            assert_eq!(lines.concat(), expected);
        }
    }
}
