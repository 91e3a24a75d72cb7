//! Puts the comparison and the rehearsal into a report. With a rehearsal, only objects and files can fail it.

use serde_json::{Map, Value as Json, json};

use super::{
    cases::{self, counted},
    finding::{Finding, Sort, Subject},
    imports,
    rehearsal::{Rehearsal, Rehearsed},
    subjects::Upgrade,
    verdict::Verdict,
};
use crate::{
    compat::report::{Case, Grade, Group, Report},
    manifest::Class,
    status::Action,
};

pub fn report(upgrade: &Upgrade, subjects: &[Subject], rehearsal: Option<&Rehearsal>, caveats: Vec<String>) -> Report {
    let (old, new) = (&upgrade.old.binary.version, &upgrade.new.binary.version);
    let (mut groups, summary) = match rehearsal {
        Some(rehearsal) => (rehearsal_groups(rehearsal, subjects, old, new), rehearsal_summary(rehearsal)),
        None => (schema_groups(subjects), schema_summary(&Vec::from_iter(subjects))),
    };
    if !caveats.is_empty() {
        let (name, label) = ("Import formats".to_owned(), "not fully compared".to_owned());
        let case = Case { name, grade: Grade::Noted, label, details: caveats.clone(), ..Case::default() };
        groups.push(Group { name: "Probing".to_owned(), cases: vec![case] });
    }
    let mut report = Report { title: format!("{} {old} to {new}", upgrade.name), summary, groups, json: Json::Null };
    let changed = subjects.iter().filter(|subject| !subject.findings.is_empty());
    report.json = json!({
        "provider": upgrade.name,
        "old": old,
        "new": new,
        "passed": !report.has_failed(),
        "caveats": caveats,
        "summary": Counts::of(&Vec::from_iter(subjects)),
        "schemas": Vec::from_iter(changed.map(|subject| subject_json(subject, rehearsal))),
    });
    if let Some(rehearsal) = rehearsal {
        let tally =
            Verdict::ALL.iter().filter_map(|it| Some((json!(it).as_str()?.into(), rehearsal.count(*it).into())));
        report.json["summary"]["objects"] = Map::from_iter(tally).into();
        report.json["objects"] = rehearsal.objects.iter().map(object_json).collect();
        report.json["fileErrors"] = rehearsal.errors.iter().map(ToString::to_string).collect();
    }
    report
}

#[derive(serde::Serialize)]
#[serde(rename_all = "camelCase")]
struct Counts {
    compared: usize,
    broken: usize,
    breaking: usize,
    noted: usize,
    added_types: usize,
    added_fields: usize,
    added_formats: usize,
}

impl Counts {
    fn of(subjects: &[&Subject]) -> Self {
        let count = |test: fn(&&Finding) -> bool| subjects.iter().flat_map(|it| &it.findings).filter(test).count();
        let added_types = subjects.iter().filter(|subject| subject.is_new()).count();
        Self {
            compared: subjects.len() - added_types,
            broken: subjects.iter().filter(|subject| subject.breaks()).count(),
            breaking: count(|it| it.breaking),
            noted: count(|it| !it.breaking && !it.is_addition()),
            added_types,
            added_fields: count(|it| it.is_addition() && it.field != imports::ID) - added_types,
            added_formats: count(|it| it.is_addition() && it.field == imports::ID),
        }
    }
}

fn group<'a>(name: &str, subjects: impl Iterator<Item = &'a Subject>, worst: Grade) -> Group {
    let mut subjects = Vec::from_iter(subjects);
    subjects.sort_by_key(|subject| !subject.breaks());
    Group { name: name.to_owned(), cases: subjects.iter().map(|subject| cases::of_subject(subject, worst)).collect() }
}

fn schema_groups(subjects: &[Subject]) -> Vec<Group> {
    let sorts = [
        ("Provider config", Sort::ProviderConfig),
        ("Kinds", Sort::Resource),
        ("Data sources", Sort::DataSource),
        ("Ephemeral resources", Sort::EphemeralResource),
    ];
    let groups = sorts.map(|(name, sort)| group(name, subjects.iter().filter(|it| it.sort == sort), Grade::Failed));
    groups.into_iter().filter(|group| !group.cases.is_empty()).collect()
}

fn schema_summary(subjects: &[&Subject]) -> String {
    let Counts { compared, broken, breaking, noted, added_types, added_fields, added_formats } = Counts::of(subjects);
    let lead = match breaking {
        0 => format!("No breaking change in {}", counted(compared, "schema")),
        _ => format!("{} in {broken} of {}", counted(breaking, "breaking change"), counted(compared, "schema")),
    };
    let added = [(added_types, "type"), (added_fields, "field"), (added_formats, "import format")];
    let added = Vec::from_iter(added.iter().filter(|(n, _)| *n > 0).map(|(n, noun)| counted(*n, noun)));
    format!("{lead}; {noted} noted. Added: {}.", if added.is_empty() { "nothing".to_owned() } else { added.join(", ") })
}

fn rehearsal_groups(rehearsal: &Rehearsal, subjects: &[Subject], old: &str, new: &str) -> Vec<Group> {
    let objects = rehearsal.objects.iter().map(|object| cases::of_object(object, old, new)).collect();
    let (used, unused): (Vec<_>, Vec<_>) = subjects.iter().partition(|subject| rehearsal.uses(subject));
    let mut groups = vec![
        Group { name: "Objects".to_owned(), cases: objects },
        group("Schemas in use", used.into_iter(), Grade::Noted),
    ];
    if !rehearsal.errors.is_empty() {
        let (name, label) = ("Terraform files".to_owned(), format!("invalid with {new}"));
        let details = rehearsal.errors.iter().map(|error| format!("error: {error}")).collect();
        let case = Case { name, grade: Grade::Failed, label, details, ..Case::default() };
        groups.insert(0, Group { name: "Files".to_owned(), cases: vec![case] });
    }
    // Listing these would bury the objects.
    let changed = unused.iter().filter(|subject| !subject.only_grew()).count();
    if changed > 0 {
        let advice = "A run without manifests lists them, and so does -o json.".to_owned();
        let (name, label) = (counted(changed, "schema"), "changed, and no object is touched".to_owned());
        let case = Case {
            name,
            grade: Grade::Noted,
            label,
            details: vec![schema_summary(&unused), advice],
            ..Case::default()
        };
        groups.push(Group { name: "Other schemas".to_owned(), cases: vec![case] });
    }
    groups
}

fn rehearsal_summary(rehearsal: &Rehearsal) -> String {
    let counts = Verdict::ALL.map(|verdict| (rehearsal.count(verdict), verdict.phrase()));
    let parts = Vec::from_iter(counts.iter().filter(|(n, _)| *n > 0).map(|(n, phrase)| format!("{n} {phrase}")));
    let lead = match rehearsal.objects.iter().map(|object| object.judgement.verdict).max() {
        _ if !rehearsal.errors.is_empty() => "This would break the files. Their objects",
        Some(Verdict::Unjudged) => "Not every object could be judged",
        Some(worst) if worst.fails() => "This would break objects",
        _ => "This breaks no object",
    };
    let mut resources = rehearsal.objects.iter().filter(|object| object.id.class() == Class::Resource);
    let none_exists = resources.all(|object| object.judgement.after.action == Some(Action::Create));
    let doubt = if none_exists { " None of the resources exists: are these the right records?" } else { "" };
    format!("{lead}: {}.{doubt}", parts.join(", "))
}

fn subject_json(subject: &Subject, rehearsal: Option<&Rehearsal>) -> Json {
    let mut item = json!(subject);
    if let Some(rehearsal) = rehearsal {
        item["inUse"] = rehearsal.uses(subject).into();
    }
    item
}

fn object_json(Rehearsed { id, judgement, .. }: &Rehearsed) -> Json {
    let mut item = json!(judgement);
    (item["apiVersion"], item["kind"], item["name"]) = (id.api_version().into(), json!(id.kind), json!(id.name));
    if !id.namespace.is_empty() {
        item["namespace"] = json!(id.namespace);
    }
    item
}
