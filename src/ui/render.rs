//! Statuses as text for people, and as the items of a `List`.

use anstyle::Style;
use serde_json::{Value as Json, json};

use super::{
    excerpt,
    terminal::{BOLD, DIM, GREEN, RED, YELLOW, harmless, paint},
};
use crate::{
    manifest::ObjectRef,
    plan::changes::partial::{SENSITIVE, UNKNOWN},
    runner::{
        Unit,
        action::{PlannedAction, Rest, plan_summary},
    },
    status::{
        AT_PROVIDER, Action, Cause, Change, ConditionType, Drift, FOR_PROVIDER, PlanSummary, Problem, Reason, Status,
    },
};

pub const INDENT: &str = "    ";

pub fn item(id: &ObjectRef, status: &Status) -> Json {
    let mut metadata = json!({"name": id.name});
    if !id.namespace.is_empty() {
        metadata["namespace"] = id.namespace.as_str().into();
    }
    json!({"apiVersion": id.api_version(), "kind": id.kind, "metadata": metadata, "status": status})
}

/// With how Terraform files know it, and knew it.
pub fn unit_item(unit: &Unit) -> Json {
    let mut item = item(&unit.id, &unit.status());
    let moved_from = unit.state().moved_from.clone();
    for (key, address) in [("address", unit.address().map(|it| it.to_string())), ("movedFrom", moved_from)] {
        address.into_iter().for_each(|address| item[key] = address.into());
    }
    item
}

/// `Kind/name`, with its namespace unless that is the default.
pub fn title(id: &ObjectRef) -> String {
    match id.namespace.as_str() {
        "" | "default" => id.to_string(),
        namespace => format!("{id} (namespace {namespace})"),
    }
}

/// A heading with its lines below it.
pub(super) fn paragraph(heading: &str, lines: &[String]) -> String {
    let body: String = lines.iter().flat_map(|text| text.lines()).map(|line| format!("{INDENT}{line}\n")).collect();
    format!("{heading}\n{body}\n")
}

pub fn plan(units: &[&Unit], rest: &Rest) -> String {
    let lines = String::from_iter(rest.0.iter().map(|(_, line)| format!("{}\n\n", harmless(line))));
    format!("{}{lines}{}\n", resources(units.iter().copied()), paint(BOLD, &plan_summary(units, rest)))
}

/// A paragraph for each resource about which there is something to say.
pub fn resources<'a>(units: impl IntoIterator<Item = &'a Unit>) -> String {
    units.into_iter().filter_map(resource).collect()
}

pub fn resource(unit: &Unit) -> Option<String> {
    let (action, status) = (PlannedAction::of(unit), unit.status());
    if action == PlannedAction::Unchanged && status.drift.is_empty() && status.problems.is_empty() {
        return None;
    }
    let moved_from = unit.state().moved_from.clone();
    let mut lines = Vec::from_iter(moved_from.map(|from| harmless(&format!("> moved from {from}"))));
    if action.is_change()
        && let Some(plan) = &status.plan
    {
        lines.extend(changes(plan));
        lines.extend(covered(plan, unit.instance.is_none()));
    }
    lines.extend(status.drift.iter().map(drift));
    lines.extend(status.problems.iter().map(|found| problem(unit, found)));
    if action == PlannedAction::Failed
        && let Some(import) = &status.import
    {
        lines.extend(import.formats.iter().map(|format| harmless(&format!("import ID format: {format}"))));
    }
    lines.extend(waiting(&status));
    Some(paragraph(&heading(unit, action, &status), &lines))
}

fn heading(unit: &Unit, action: PlannedAction, status: &Status) -> String {
    let (mark, style) = match action {
        PlannedAction::Create => ("+", GREEN),
        PlannedAction::Import => ("<", GREEN),
        PlannedAction::Update => ("~", YELLOW),
        PlannedAction::Replace => ("-/+", RED),
        PlannedAction::Delete | PlannedAction::DeleteOld => ("-", RED),
        PlannedAction::Forget => ("-", YELLOW),
        PlannedAction::Move => (">", YELLOW),
        PlannedAction::Resume | PlannedAction::Deferred | PlannedAction::Busy | PlannedAction::Paused => ("?", YELLOW),
        PlannedAction::Unchanged | PlannedAction::Differs => ("=", Style::new()),
        PlannedAction::Failed => ("!", RED),
    };
    let phrase = match (action, status.reason()) {
        (PlannedAction::Failed | PlannedAction::Unchanged, Some(reason)) => format!("{reason:?}"),
        (PlannedAction::Forget, _) => "to forget; the remote object stays".to_owned(),
        (PlannedAction::Update | PlannedAction::Replace, _) if unit.state().imports => {
            format!("to import, then {}", action.phrase())
        }
        _ => action.phrase().to_owned(),
    };
    let id = status.id.as_ref().map(|id| paint(DIM, &format!("  id {}", json!(id)))).unwrap_or_default();
    // The name alone does not say where such a resource stands in the files.
    let address = unit.address().filter(|it| !it.module.0.is_empty() || it.object_name() != unit.id.name);
    let address = address.map(|address| harmless(&format!(" ({address})"))).unwrap_or_default();
    format!("{} {}{address}: {}{id}", paint(style.bold(), mark), paint(BOLD, &title(&unit.id)), paint(style, &phrase))
}

fn short(field: &str) -> String {
    harmless(field.strip_prefix(FOR_PROVIDER).and_then(|rest| rest.strip_prefix('.')).unwrap_or(field))
}

/// On one line if that is short.
fn value(json: &Json) -> String {
    let line = json.to_string();
    harmless(&if line.len() <= 80 { line } else { format!("{json:#}").replace('\n', "\n  ") })
}

/// The spec's fields first. Attributes that only the apply will fill share one line.
fn changes(plan: &PlanSummary) -> Vec<String> {
    let (computed, written): (Vec<_>, Vec<_>) =
        plan.changes.iter().partition(|found| found.field.starts_with(AT_PROVIDER));
    let (blank, computed): (Vec<_>, Vec<_>) = computed.into_iter().partition(|found| {
        found.unknown && found.before.is_none() && found.after.is_none() && !found.forces_replacement
    });
    let mut lines: Vec<_> = written.into_iter().chain(computed).map(|found| change(found, plan.action)).collect();
    if !blank.is_empty() {
        let name = |found: &Change| {
            let name = found.field[AT_PROVIDER.len()..].trim_start_matches('.');
            format!("{name}{}", if found.sensitive { " (sensitive)" } else { "" })
        };
        let names: Vec<_> = blank.into_iter().map(name).collect();
        lines.push(paint(DIM, &format!("  known after apply: {}", names.join(", "))));
    }
    lines
}

/// What an instance's plan lists. Its children's own paragraphs, if there are any, have their fields.
fn covered(plan: &PlanSummary, with_fields: bool) -> Vec<String> {
    let resources = plan.resources.iter().flat_map(|resource| {
        let source = resource.replaced_with.as_ref().map(|source| format!(" with {source}")).unwrap_or_default();
        let heading = harmless(&format!("{}: {:?}{source}", resource.address, resource.action));
        let fields = resource.changes.iter().filter(|_| with_fields).map(|it| change(it, resource.action));
        let details = fields.chain(resource.note.as_deref().map(harmless)).map(|line| format!("{INDENT}{line}"));
        Vec::from_iter([heading].into_iter().chain(details))
    });
    resources.chain(plan.outputs.iter().map(|name| harmless(&format!("output {name}: Update")))).collect()
}

/// One side of a change, in which what stands for a hidden part is not quoted like text.
fn side(change: &Change, json: Option<&Json>) -> Option<String> {
    let text = value(json.filter(|json| !json.is_null())?);
    let placeholders = [(change.unknown, UNKNOWN), (change.sensitive, SENSITIVE)].into_iter().filter(|(is, _)| *is);
    Some(placeholders.fold(text, |text, (_, word)| text.replace(&format!("\"{word}\""), word)))
}

pub(super) fn change(change: &Change, action: Action) -> String {
    let [before, after] = [&change.before, &change.after].map(|json| side(change, json.as_ref()));
    let is_hidden = change.sensitive && before.is_none() && after.is_none();
    let after = after.or_else(|| change.unknown.then(|| paint(DIM, UNKNOWN)));
    let hidden = if change.unknown { "(sensitive, known after apply)" } else { SENSITIVE };
    let (mark, values) = match (before, after) {
        _ if is_hidden && action == Action::Create => (paint(GREEN, "+"), paint(DIM, hidden)),
        _ if is_hidden => (paint(YELLOW, "~"), paint(DIM, hidden)),
        (Some(before), Some(after)) => (paint(YELLOW, "~"), format!("{before} -> {after}")),
        (None, Some(after)) => (paint(GREEN, "+"), after),
        (before, None) => (paint(RED, "-"), before.unwrap_or_else(|| "null".to_owned())),
    };
    let cause = match change.cause {
        _ if !matches!(action, Action::Update | Action::Replace) => None,
        Cause::Spec => change.forces_replacement.then_some("edited in the spec"),
        Cause::Input => Some("its input changed"),
        Cause::Remote => Some("changed remotely"),
        Cause::Provider => (change.forces_replacement || !change.unknown).then_some("chosen by the provider"),
    };
    let note = match (change.forces_replacement, cause) {
        (true, Some(cause)) => paint(RED.bold(), &format!("  # forces replacement: {cause}")),
        (false, Some(cause)) => paint(DIM, &format!("  # {cause}")),
        (_, None) => String::new(),
    };
    format!("{mark} {}: {values}{note}", short(&change.field))
}

pub(super) fn drift(drift: &Drift) -> String {
    let shown =
        if drift.sensitive { paint(DIM, SENSITIVE) } else { value(drift.value.as_ref().unwrap_or(&Json::Null)) };
    format!("= {}: {shown}{}", short(&drift.field), paint(DIM, "  # drift: not in the spec, left alone"))
}

/// The location, the field and the message, then the line from the file and the hint.
pub fn problem(unit: &Unit, problem: &Problem) -> String {
    let label = if problem.is_error() { paint(RED.bold(), "error:") } else { paint(YELLOW.bold(), "warning:") };
    let location = unit.origin.as_ref().map(|origin| origin.location(&problem.field));
    let schema = unit.state().schema.clone();
    let block = schema.as_ref().map(|schema| &schema.state.block);
    let excerpt = location.as_ref().and_then(|location| excerpt::of_problem(location, problem, block));
    let location = location.map(|location| format!("{location}: ")).unwrap_or_default();
    let mut text = harmless(&format!("{location}{}", problem.with_field()));
    text.extend(excerpt.map(|excerpt| format!("\n{excerpt}")));
    if let Some(hint) = problem.further_hint() {
        text = format!("{text}\nhint: {}", harmless(hint));
    }
    format!("{label} {}", text.replace('\n', "\n  "))
}

/// Why it is not in sync, unless the changes or the errors have said so.
fn waiting(status: &Status) -> Option<String> {
    let synced = status.condition(ConditionType::Synced)?;
    let is_said =
        synced.is_true() || status.errors().next().is_some() || status.reason() == Some(Reason::ChangesPending);
    (!is_said).then(|| format!("{} {}", paint(YELLOW, &format!("{}:", synced.reason)), harmless(&synced.message)))
}
