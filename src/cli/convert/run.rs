//! `convert`. Every refusal comes before the first write.

use std::{path::PathBuf, process::ExitCode, sync::Arc};

use anyhow::Context as _;
use bytes::Bytes;

use super::{
    module::{self, AsModule},
    records,
};
use crate::{
    engine::Engine,
    manifest::{Class, ObjectRef, stack::Object},
    runner::{
        Context,
        converted_secrets::SecretFile,
        expand::Expander,
        load::{self, terraform::Root},
    },
    source::SourceError,
    statefile::StateFile,
    store::folder::{Folder, Store},
    terraform::{Lowered, Purpose, emit::yaml::documents},
    ui::{
        errors::report_errors,
        progress::Progress,
        signals,
        terminal::{self, harmless},
    },
};

pub struct Conversion {
    pub root: Root,
    pub state: Folder,
    pub from_state: Option<PathBuf>,
    /// Where the Secrets go instead of the state folder.
    pub secrets: Option<PathBuf>,
    pub as_module: Option<AsModule>,
    pub json: bool,
}

pub struct Converted {
    /// The manifests to print, and their Secrets.
    pub objects: Vec<Object>,
    /// Has the resources.
    pub lowered: Lowered,
    /// A state file, and the records that were made from it.
    pub taken_over: Option<(StateFile, Vec<(ObjectRef, Bytes)>)>,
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
    let (store, progress) = (Store::new(&conversion.state), Progress::default());
    let stop = signals::watch(engine.clone(), progress.clone()).context("cannot watch for signals")?;
    let context = Context::for_reading(engine.clone(), Arc::new(store.clone()), Arc::new(progress), stop);
    let read = match &conversion.as_module {
        Some(wanted) => module::read(conversion, wanted, context.clone()).await,
        None => read(conversion, context.clone()).await,
    };
    context.reads.close().await.iter().for_each(|warning| terminal::warn(warning));
    anyhow::ensure!(!context.stop.asked.is_cancelled(), "interrupted; nothing was written");
    let Converted { objects, lowered, taken_over } = match read {
        Ok(read) => read,
        Err(errors) => return Ok(errors),
    };
    let (secrets, mut manifests): (Vec<Object>, Vec<Object>) =
        objects.into_iter().partition(|object| object.id.class() == Class::Secret);
    manifests.sort_by_cached_key(reading_order);
    let _lock = (conversion.from_state.is_some() || conversion.secrets.is_none() && !secrets.is_empty())
        .then(|| store.lock())
        .transpose()?;
    let secrets = SecretFile::prepare(secrets, conversion.secrets.as_deref(), &store)?;
    let records = match conversion.from_state.as_deref().zip(taken_over) {
        Some((file, (state, records))) => match records::prepare((file, state), records, &lowered, &store)? {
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

async fn read(conversion: &Conversion, context: Context) -> Result<Converted, Vec<SourceError>> {
    let root = &conversion.root;
    let configuration = root.load(&context.engine, None).await?;
    let state = conversion.from_state.as_deref().map(load::state::read).transpose()?;
    let mut expander = Expander::new(&configuration, context, Purpose::Convert, state);
    expander.remote_states = &root.remote_states;
    let lowered = expander.lower().await?;
    lowered.warnings.iter().for_each(|warning| terminal::warn(warning));
    let outputs: Vec<_> = lowered.outputs.iter().map(|output| output.formula.object.id.name.as_str()).collect();
    if !outputs.is_empty() {
        let advice = "Read status.atProvider, or use spec.writeSecret";
        terminal::note(&format!(
            "manifests have no outputs, so these are left out: {}\n  {advice}",
            outputs.join(", ")
        ));
    }
    let taken_over = expander.state.take().map(|state| (state, expander.staged_records()));
    Ok(Converted { objects: lowered.objects.clone(), lowered, taken_over })
}

/// Providers, their configs, and then the resources as they stand in the files.
fn reading_order(object: &Object) -> impl Ord + use<> {
    let rank = match object.id.class() {
        Class::Provider => 0,
        Class::Resource | Class::Module => 2,
        Class::Instance => 3,
        _ => 1,
    };
    (rank, object.origin.file.name().to_owned(), object.origin.lines.line, records::address_of(object))
}
