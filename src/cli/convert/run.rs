//! `convert`. Every refusal comes before the first write.

use std::{path::PathBuf, process::ExitCode};

use anyhow::Context;

use super::records;
use crate::{
    engine::Engine,
    manifest::{
        Class,
        stack::{Object, Stack},
    },
    runner::{converted_secrets::SecretFile, load},
    source::SourceError,
    store::folder::Store,
    terraform::{Output, Variables, emit::yaml::documents},
    ui::{
        errors::report_errors,
        terminal::{self, harmless},
    },
};

pub struct Conversion {
    pub paths: Vec<PathBuf>,
    pub variables: Variables,
    pub state: PathBuf,
    pub from_state: Option<PathBuf>,
    /// Where the Secrets go instead of the state folder.
    pub secrets: Option<PathBuf>,
    pub json: bool,
}

pub async fn convert(conversion: Conversion, engine: Engine) -> anyhow::Result<ExitCode> {
    let result = perform(&conversion, &engine).await;
    engine.shutdown().await;
    Ok(match result {
        Ok(errors) if errors.is_empty() => ExitCode::SUCCESS,
        Ok(errors) => report_errors(&errors),
        Err(error) => {
            terminal::error(&format!("{error:#}"));
            ExitCode::FAILURE
        }
    })
}

async fn perform(conversion: &Conversion, engine: &Engine) -> anyhow::Result<Vec<SourceError>> {
    let (stack, outputs) = match read(conversion, engine).await {
        Ok(read) => read,
        Err(errors) => return Ok(errors),
    };
    let (secrets, mut manifests): (Vec<Object>, Vec<Object>) =
        stack.objects.values().cloned().partition(|object| object.id.class() == Class::Secret);
    manifests.sort_by_cached_key(reading_order);
    let store = Store::new(&conversion.state);
    let _lock = (conversion.from_state.is_some() || conversion.secrets.is_none() && !secrets.is_empty())
        .then(|| store.lock())
        .transpose()?;
    let secrets = SecretFile::prepare(secrets, conversion.secrets.as_deref(), &store)?;
    let records = match &conversion.from_state {
        Some(file) => match records::prepare(file, stack, &outputs, &store, engine).await? {
            Ok(records) => Some(records),
            Err(errors) => return Ok(errors),
        },
        None => None,
    };
    if let Some(secrets) = secrets {
        terminal::note(&secrets.write(&store)?);
    }
    records.map(|records| records.write(&store)).transpose()?;
    let manifests = manifests.iter().map(|object| &*object.manifest);
    match conversion.json {
        true => terminal::print_list(manifests.cloned().collect()),
        false => terminal::print(&harmless(&documents(manifests)?)),
    }
    .context("cannot write to standard output")?;
    Ok(Vec::new())
}

async fn read(conversion: &Conversion, engine: &Engine) -> Result<(Stack, Vec<Output>), Vec<SourceError>> {
    let lowered = load::terraform::lower(&conversion.paths, &conversion.variables, engine, None).await?;
    lowered.warnings.iter().for_each(|warning| terminal::warn(warning));
    let outputs: Vec<_> = lowered.outputs.iter().map(|output| output.object.id.name.as_str()).collect();
    if !outputs.is_empty() {
        let advice = "Read status.atProvider, or use spec.writeSecret";
        terminal::note(&format!(
            "manifests have no outputs, so these are left out: {}\n  {advice}",
            outputs.join(", ")
        ));
    }
    Ok((Stack::new(lowered.objects)?, lowered.outputs))
}

/// Providers, their configs, and then the resources as they stand in the files.
fn reading_order(object: &Object) -> impl Ord + use<> {
    let rank = match object.id.class() {
        Class::Provider => 0,
        Class::Resource => 2,
        _ => 1,
    };
    (rank, object.origin.file.name().to_owned(), object.origin.lines.line, records::address_of(object))
}
