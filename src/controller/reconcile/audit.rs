//! The log line, the Event and the count of each change.

use serde_json::{Value as Json, json};

use super::report;
use crate::{
    controller::context::Context,
    manifest::Manifest,
    plan::changes::partial::{SENSITIVE, UNKNOWN},
    status::{
        Change,
        audit::{AuditEntry, AuditResult},
    },
};

/// On an Event: the entry as JSON, since the message is cut short.
const AUDIT_ANNOTATION: &str = "tfbridge.dev/audit";

fn headline(result: AuditResult) -> &'static str {
    match result {
        AuditResult::Imported => "Imported the remote object",
        AuditResult::Created => "Created the remote object",
        AuditResult::Updated => "Updated the remote object",
        AuditResult::Deleted => "Deleted the remote object",
        AuditResult::DeletedOld => "Deleted the remote object that was replaced",
        AuditResult::Abandoned => "Left the remote object in place",
        AuditResult::HandedOver => "Left the remote object to the resource that manages it",
        AuditResult::MovedFrom => "Took over the record of another resource",
        AuditResult::Failed => "A change to the remote object failed",
        AuditResult::Unknown => "The result of a change to the remote object was lost",
        AuditResult::Approved => "Took an approval for the children",
        AuditResult::Revised => "Took up a revision of the Module",
        AuditResult::Removed => "Removed a child",
    }
}

fn field(change: &Change) -> String {
    let side = |value: &Option<Json>, is_unknown: bool| match value {
        Some(value) => value.to_string(),
        None if change.sensitive => SENSITIVE.to_owned(),
        None if is_unknown => UNKNOWN.to_owned(),
        None => "null".to_owned(),
    };
    format!("{}: {} -> {}", change.field, side(&change.before, false), side(&change.after, change.unknown))
}

/// The fields come last, because an Event cuts it short.
fn note(entry: &AuditEntry) -> String {
    let (lead, grounds) = (headline(entry.result), entry.grounds().join(", "));
    let covered = entry.resources.iter().map(|it| format!("{}: {:?}", it.address, it.action));
    let more = (entry.omitted > 0).then(|| format!("{} more", entry.omitted));
    let details = entry
        .address
        .iter()
        .chain(&entry.from)
        .cloned()
        .chain(entry.changes.iter().map(field))
        .chain(covered)
        .chain(more);
    let head = if grounds.is_empty() { lead.to_owned() } else { format!("{lead} ({grounds})") };
    Vec::from_iter([head].into_iter().chain(details)).join("; ")
}

pub async fn publish(context: &Context, object: &Manifest, entry: &AuditEntry) {
    let (approval, is_listed) = (entry.approval.as_ref(), !entry.resources.is_empty());
    tracing::info!(
        audit = true,
        action = ?entry.action,
        result = ?entry.result,
        cause = entry.cause.map(tracing::field::debug),
        plan = entry.plan.as_deref(),
        approved_plan = approval.map(|it| it.plan.as_str()),
        approved_by = approval.and_then(|it| it.manager.as_deref()),
        approved_on = approval.and_then(|it| it.object.as_deref()),
        id = entry.id.as_deref(),
        address = entry.address.as_deref(),
        from = entry.from.as_deref(),
        changes = %json!(entry.changes),
        resources = is_listed.then(|| tracing::field::display(json!(entry.resources))),
        omitted = (entry.omitted > 0).then_some(entry.omitted),
        "{}",
        headline(entry.result)
    );
    if let Some(cause) = entry.cause {
        *context.changes.lock().entry((entry.result, cause)).or_default() += 1;
    }
    let reason = match entry.result {
        AuditResult::Failed => "ChangeFailed".to_owned(),
        AuditResult::Unknown => "ChangeOutcomeUnknown".to_owned(),
        result => format!("{result:?}"),
    };
    let annotation = (AUDIT_ANNOTATION.to_owned(), json!(entry).to_string());
    report::event_with(context, object, entry.has_failed(), (&reason, &note(entry)), Some(annotation)).await;
}
