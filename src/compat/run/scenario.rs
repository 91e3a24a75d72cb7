//! The scenario format.

use std::{
    path::{Path as FilePath, PathBuf},
    sync::Arc,
};

use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::{Value as Json, json};

use super::expect::Expect;
use crate::{
    expression::Expression,
    install::Constraint,
    manifest::{
        self, Class,
        stack::{Object, Stack},
    },
    runner::load::{self, Reading, Warn},
    schema::names,
    source::{Lines, Origin, SourceError},
    status::{Action, ProblemReason},
    ui::terminal,
    value::Path,
};

const FORMAT: u64 = 1;
/// The name of the object under test.
const SUBJECT: &str = "subject";

pub struct Scenario {
    pub name: String,
    pub file: Arc<str>,
    /// `NAME`, or a longer source that ends in it.
    pub source: String,
    pub given: Vec<Object>,
    pub import: Option<ImportCheck>,
    /// Whether a deleted object must read as gone.
    pub checks_gone: bool,
    /// At least one.
    pub steps: Vec<Step>,
}

pub struct Step {
    pub name: String,
    pub version: Option<String>,
    pub subject: Object,
    pub expect: Expect,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "false, or an object with id and ignore")]
pub struct ImportCheck {
    /// An expression over `self`.
    pub id: Option<String>,
    pub ignore: Vec<Path>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a scenario, with provider, kind and steps")]
struct WrittenScenario {
    #[serde(rename = "format")]
    _format: Option<Json>,
    #[serde(default, deserialize_with = "text")]
    name: Option<String>,
    provider: String,
    #[serde(default, deserialize_with = "text")]
    version: Option<String>,
    kind: String,
    given: Option<Vec<Json>>,
    import: Option<Json>,
    gone: Option<bool>,
    steps: Vec<WrittenStep>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a step, with spec and expect")]
struct WrittenStep {
    #[serde(default, deserialize_with = "text")]
    name: Option<String>,
    #[serde(default, deserialize_with = "text")]
    version: Option<String>,
    spec: Option<Json>,
    expect: Option<Expect>,
}

/// A number is its own spelling, because the YAML reader keeps any other as text.
pub fn text<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    match Json::deserialize(input)? {
        Json::Null => Ok(None),
        Json::String(text) => Ok(Some(text)),
        Json::Array(_) | Json::Object(_) => Err(serde::de::Error::custom("expected text")),
        scalar => Ok(Some(scalar.to_string())),
    }
}

impl Scenario {
    pub fn provider(&self) -> &str {
        name_in(&self.source)
    }
}

fn name_in(source: &str) -> &str {
    source.rsplit('/').next().unwrap_or(source)
}

pub fn read(paths: &[PathBuf], state: &FilePath) -> Result<Vec<Scenario>, Vec<SourceError>> {
    load::read(paths, state, Reading { plural: "scenarios", extensions: &["yaml", "yml"], document }, &terminal::warn)
}

fn document(json: Json, origin: Origin, named: bool, warn: Warn) -> Result<Option<Scenario>, SourceError> {
    if json.get("apiVersion").is_some() && json.get("steps").is_none() {
        if named {
            return Err(origin.error("", "this is a manifest and not a scenario; give it with --config"));
        }
        warn(&format!("{}: skipped, because it is a manifest and not a scenario", origin.location("")));
        return Ok(None);
    }
    check_format(&json["format"], &origin)?;
    let written: WrittenScenario = typed(&json, "", &origin)?;
    check_blanks(&json, &origin)?;
    if !names::is_label(name_in(&written.provider)) {
        return Err(origin.error("provider", "expected a name in lower case, such as aws or hashicorp/aws"));
    }
    let given = written.given.iter().flatten().enumerate().map(|(at, json)| given(json, at, &origin));
    let (given, steps) = (given.collect::<Result<Vec<_>, _>>()?, steps(&written, &origin)?);
    Stack::new([&given[..], &[steps[0].subject.clone()]].concat()).map_err(|mut errors| errors.remove(0))?;
    Ok(Some(Scenario {
        name: written.name.unwrap_or_else(|| origin.location("").to_string()),
        import: import_check(written.import, &origin)?,
        file: origin.file.name().into(),
        source: written.provider,
        given,
        checks_gone: written.gone.unwrap_or(true),
        steps,
    }))
}

/// Before anything else, because a later format may have keys that this one lacks.
fn check_format(format: &Json, origin: &Origin) -> Result<(), SourceError> {
    match format.as_u64() {
        Some(later) if later > FORMAT => {
            Err(origin.error("format", format!("{later} needs a newer tfbridge; this one reads format {FORMAT}")))
        }
        known if known == Some(FORMAT) || format.is_null() => Ok(()),
        _ => Err(origin.error("format", format!("expected the number {FORMAT}"))),
    }
}

/// `action: null` is easily meant as `None`, and would expect nothing.
fn check_blanks(json: &Json, origin: &Origin) -> Result<(), SourceError> {
    for (at, step) in json["steps"].as_array().into_iter().flatten().enumerate() {
        if let Some((key, _)) = step["expect"].as_object().into_iter().flatten().find(|(_, value)| value.is_null()) {
            return Err(origin.error(&format!("steps[{at}].expect.{key}"), "has no value; give one or leave it out"));
        }
    }
    Ok(())
}

fn typed<T: DeserializeOwned>(json: &Json, root: &str, origin: &Origin) -> Result<T, SourceError> {
    serde_path_to_error::deserialize(json).map_err(|error| {
        let problem = manifest::problem_of(&error, root);
        let message = problem.message.trim_start_matches(['.', ':', ' ']).to_owned();
        let field = problem.field.trim_start_matches('.').to_owned();
        SourceError { location: origin.location(&field), field, message }
    })
}

/// The origin of a part of the document.
fn within(origin: &Origin, field: &str) -> Origin {
    let path: Path = field.parse().unwrap_or_default();
    let lines = path.iter().try_fold(&origin.lines, |lines, step| lines.child(step));
    Origin { file: origin.file.clone(), lines: lines.cloned().unwrap_or_default() }
}

fn given(json: &Json, at: usize, origin: &Origin) -> Result<Object, SourceError> {
    let field = format!("given[{at}]");
    let complaint = "expected a resource, a provider config, a Provider, a Secret or a ConfigMap";
    load::checked(json.clone(), within(origin, &field))?.ok_or_else(|| origin.error(&field, complaint))
}

fn steps(written: &WrittenScenario, origin: &Origin) -> Result<Vec<Step>, SourceError> {
    let mut steps: Vec<Step> = Vec::new();
    check_version(written.version.as_deref(), "version", origin)?;
    for (at, step) in written.steps.iter().enumerate() {
        let (field, last) = (format!("steps[{at}]"), steps.last());
        check_version(step.version.as_deref(), &format!("{field}.version"), origin)?;
        let expect = step.expect.clone().unwrap_or_default();
        check_expectation(&expect, &format!("{field}.expect"), origin)?;
        let subject = match (&step.spec, last) {
            (None, Some(last)) => last.subject.clone(),
            (spec, _) => subject(written, spec.as_ref().unwrap_or(&json!({})), &field, origin)?,
        };
        let version = step.version.as_ref().or(last.map_or(written.version.as_ref(), |last| last.version.as_ref()));
        let name = step.name.clone().unwrap_or_else(|| format!("step {}", at + 1));
        steps.push(Step { name, version: version.cloned(), subject, expect });
    }
    if steps.is_empty() { Err(origin.error("steps", "a scenario needs at least one step")) } else { Ok(steps) }
}

fn subject(written: &WrittenScenario, spec: &Json, step: &str, origin: &Origin) -> Result<Object, SourceError> {
    if !spec.is_object() {
        return Err(origin.error(&format!("{step}.spec"), "expected an object, with forProvider"));
    }
    let api_version = names::api_version(name_in(&written.provider));
    let manifest =
        json!({"apiVersion": api_version, "kind": written.kind, "metadata": {"name": SUBJECT}, "spec": spec});
    let mut own = within(origin, step);
    let kind = Lines { line: within(origin, "kind").lines.line, ..Lines::default() };
    own.lines.children.push((crate::value::Step::Name("kind".to_owned()), kind));
    let resource = load::checked(manifest, own)?.filter(|object| object.id.class() == Class::Resource);
    resource.ok_or_else(|| origin.error("kind", "expected the kind of a resource"))
}

fn check_version(version: Option<&str>, field: &str, origin: &Origin) -> Result<(), SourceError> {
    version.map(str::parse::<Constraint>).transpose().map(drop).map_err(|error| origin.error(field, error))
}

fn check_expectation(expect: &Expect, field: &str, origin: &Origin) -> Result<(), SourceError> {
    if expect.action == Some(Action::Delete) {
        return Err(origin.error(&format!("{field}.action"), "expected None, Create, Update or Replace"));
    }
    match expect.problems.iter().position(|problem| problem.reason == Some(ProblemReason::Other)) {
        Some(at) => Err(origin.error(
            &format!("{field}.problems[{at}].reason"),
            "no such reason; expected one such as InvalidValue, MissingField, UnknownField, Conflict or ProviderError",
        )),
        None => Ok(()),
    }
}

fn import_check(written: Option<Json>, origin: &Origin) -> Result<Option<ImportCheck>, SourceError> {
    let check: ImportCheck = match written {
        Some(Json::Bool(false)) => return Ok(None),
        None | Some(Json::Bool(true)) => ImportCheck::default(),
        Some(json) => typed(&json, "import", origin)?,
    };
    check.id.as_deref().map(Expression::parse).transpose().map_err(|error| origin.error("import.id", error))?;
    Ok(Some(check))
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEAD: &str = "provider: hashicorp/random\nkind: Pet\n";

    fn parsed(text: &str) -> Result<Scenario, String> {
        let file = crate::source::SourceFile::new("f", text);
        let (json, lines) = crate::source::yaml::parse(&file).unwrap().remove(0);
        document(json, Origin { file, lines }, true, &|_| {}).map(Option::unwrap).map_err(|it| it.to_string())
    }

    #[test]
    fn a_step_inherits_its_spec_and_version() {
        let steps = "version: 3.10\nsteps:\n- spec: {forProvider: {length: 1}}\n- {version: 4, name: 7}\n- {}";
        let scenario = parsed(&format!("format: 1\n{HEAD}{steps}")).unwrap();
        let found = scenario.steps.iter().map(|step| (step.name.as_str(), step.version.as_deref().unwrap()));
        assert_eq!(Vec::from_iter(found), [("step 1", "3.10"), ("7", "4"), ("step 3", "4")]);
        let last = &scenario.steps[2].subject;
        assert_eq!(last.manifest["apiVersion"], "random.tfbridge.dev/v1alpha1");
        assert_eq!(last.origin.location("spec.forProvider.length").to_string(), "f:6");
    }

    #[test]
    fn mistakes_name_their_line_and_cause() {
        for (text, expected) in [
            ("format: 2\nnovel: 1", "f:3: format: 2 needs a newer tfbridge"),
            ("format: one", "f:3: format: expected the number 1"),
            ("", "f:1: steps: is required"),
            ("steps: []", "f:3: steps: a scenario needs at least one step"),
            ("step: []", "f:3: step: no such field; did you mean steps?"),
            ("steps:\n- {}\n- expect:\n    acton: None", "f:6: steps[1].expect.acton: no such field; did you mean"),
            ("steps:\n- expect: {action: Delete}", "f:4: steps[0].expect.action: expected None"),
            ("steps:\n- expect: {problems: [{reason: Wrong}]}", "f:4: steps[0].expect.problems[0].reason: no such"),
            ("steps:\n- expect: {action: null}", "f:4: steps[0].expect.action: has no value"),
            ("steps:\n- spec: 1", "f:4: steps[0].spec: expected an object"),
            ("steps:\n- version: newest", "f:4: steps[0].version: "),
            ("steps: [{}]\nimport: {id: 'self.'}", "f:4: import.id: "),
            ("steps: [{}]\nimport: {ignored: []}", "f:4: import.ignored: no such field"),
            ("steps: [{}]\ngiven:\n- {apiVersion: apps/v1, kind: Deployment}", "f:5: given[0]: expected a resource"),
            ("steps: [{}]\ngiven:\n- {apiVersion: v1, kind: Secret}", "f:5: metadata.name: is required"),
        ] {
            let found = parsed(&format!("{HEAD}{text}")).err().unwrap();
            assert!(found.starts_with(expected), "{found}");
        }
    }
}
