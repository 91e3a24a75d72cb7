//! What `compat check` says.

use serde::Serialize;
use serde_json::{Value as Json, json};

use super::{Checked, TypeResult};
use crate::compat::{
    probe::{ImportFacts, Probing},
    report::{Case, Grade, Group, Report},
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Summary {
    types: usize,
    passed: usize,
    importable: usize,
    import_format_known: usize,
}

pub fn of(checked: &Checked) -> Report {
    let Checked { request, protocol, configs, types, imports } = checked;
    let facts = |verdict: &TypeResult| imports.types.get(&verdict.name.type_name);
    let summary = Summary {
        types: types.len(),
        passed: types.iter().filter(|verdict| verdict.problems.is_empty()).count(),
        importable: imports.types.values().filter(|facts| facts.importable == Some(true)).count(),
        import_format_known: imports.types.values().filter(|facts| !facts.sources().is_empty()).count(),
    };
    let group = |name: &str, verdicts: &[TypeResult]| Group {
        name: name.to_owned(),
        cases: verdicts.iter().map(|verdict| case(verdict, facts(verdict))).collect(),
    };
    let items = |verdicts: &[TypeResult]| Json::from_iter(verdicts.iter().map(|verdict| item(verdict, facts(verdict))));
    let binary = &request.binary;
    Report {
        title: format!("{binary}, protocol {protocol}"),
        summary: sentences(checked, &summary),
        groups: vec![group("Provider configs", configs), group("Resource types", types)],
        json: json!({
            "provider": {"name": request.provider, "source": binary.source, "version": binary.version, "protocol": protocol},
            "seed": request.seed,
            "cluster": request.cluster.is_some(),
            "probing": probing(&imports.probing),
            "summary": summary,
            "configs": items(configs),
            "items": items(types),
        }),
    }
}

fn sentences(checked: &Checked, summary: &Summary) -> String {
    let Summary { types, passed, importable, import_format_known } = summary;
    let judge = if checked.request.cluster.is_some() { ", with the API server as a judge" } else { "" };
    let has_bad_config = checked.configs.iter().any(|verdict| !verdict.problems.is_empty());
    let configs = if has_bad_config { " The provider's settings fail." } else { "" };
    let imports = match checked.imports.probing {
        Probing::Skipped(_) => "The import format".to_owned(),
        _ => format!("{importable} can be imported, and the format"),
    };
    let caveat = checked.imports.probing.caveat().map(|caveat| format!("\n{caveat}")).unwrap_or_default();
    format!("{passed} of {types} types pass{judge}.{configs} {imports} is known for {import_format_known}.{caveat}")
}

fn probing(probing: &Probing) -> Json {
    match probing {
        Probing::Full => json!({"state": "Full"}),
        Probing::Unconfigured(why) => json!({"state": "Unconfigured", "message": why}),
        Probing::Skipped(why) => json!({"state": "Skipped", "message": why}),
    }
}

fn notes(verdict: &TypeResult, facts: Option<&ImportFacts>) -> Vec<String> {
    verdict.notes.iter().chain(facts.and_then(|facts| facts.trouble.as_ref())).cloned().collect()
}

fn case(verdict: &TypeResult, facts: Option<&ImportFacts>) -> Case {
    let TypeResult { name, problems, time, .. } = verdict;
    let notes = notes(verdict, facts);
    let (grade, label) = match (problems.is_empty(), notes.is_empty()) {
        (false, _) => (Grade::Failed, "failed"),
        (true, false) => (Grade::Noted, "passed, with a note"),
        (true, true) => (Grade::Passed, "passed"),
    };
    let problems = problems.iter().map(|problem| format!("{:?}: {}", problem.check, problem.message));
    let formats = facts.iter().flat_map(|facts| facts.formats()).map(|format| format!("import format {format}"));
    let mut details: Vec<_> = problems.chain(notes).collect();
    if grade == Grade::Passed {
        details.extend(formats);
    }
    Case {
        name: if name.type_name.is_empty() { &name.kind } else { &name.type_name }.clone(),
        grade,
        label: label.to_owned(),
        details,
        time: *time,
    }
}

fn item(verdict: &TypeResult, facts: Option<&ImportFacts>) -> Json {
    let mut item = json!({
        "kind": verdict.name.kind,
        "plural": verdict.name.plural,
        "passed": verdict.problems.is_empty(),
        "crdBytes": verdict.crd_bytes,
        "problems": verdict.problems,
        "notes": notes(verdict, facts),
    });
    if let Some(facts) = facts {
        item["type"] = json!(verdict.name.type_name);
        item["import"] = json!({
            "importable": facts.importable,
            "formats": facts.formats(),
            "identity": facts.identity,
            "sources": facts.sources(),
        });
    }
    item
}
