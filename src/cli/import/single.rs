//! `import --id`: the manifest of one object, whoever manages it.

use std::process::ExitCode;

use serde_json::json;

use super::{
    context::Context,
    subject::{Subject, document, report},
    titles,
};
use crate::{
    manifest::ObjectRef,
    status::Status,
    ui::{progress::Progress, terminal},
};

pub async fn run(context: &Context<'_>, import_id: &str) -> anyhow::Result<ExitCode> {
    let name = &context.options.name;
    let id = context.id.with_name(name.as_ref().unwrap_or(&context.id.name));
    let mut subject = match Subject::find(context, id.clone(), json!({"id": import_id})).await {
        Ok(subject) => subject,
        Err(status) => return Ok(failure(&id, *status)),
    };
    if let (None, Some(made)) = (name, subject.public_id().as_deref().and_then(titles::of_id)) {
        subject.id.name = made;
    }
    let best = Progress::default().reminding("Trying fields", subject.search(Vec::new())).await?;
    let manifest = subject.written(&best.draft);
    if context.json { terminal::print_json(&manifest) } else { terminal::print(&document(&manifest)?) }?;
    Ok(if best.matches() { ExitCode::SUCCESS } else { failure(&subject.id, best.status) })
}

fn failure(id: &ObjectRef, status: Status) -> ExitCode {
    report(id, status);
    terminal::error("no manifest was found that matches the object");
    ExitCode::FAILURE
}
