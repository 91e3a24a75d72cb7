//! The Modules in files, loaded for the commands that describe their kinds.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Result, anyhow, bail, ensure};

use super::{Common, setting::Setting};
use crate::{
    engine::Engine,
    manifest::{Class, module::kind_of, stack::Stack},
    runner::{
        instance::{catalogue::Catalogue, offer::Offer},
        load,
    },
    source::SourceError,
    ui::{errors::report_errors, terminal},
};

/// All of them, or the one that has this name or kind.
pub async fn read(
    paths: &[PathBuf],
    wanted: Option<&str>,
    common: &Common,
    engine: &Engine,
) -> Result<Vec<Arc<Offer>>> {
    let refusal = |errors: Vec<SourceError>| {
        report_errors(&errors);
        anyhow!("the Module cannot be loaded")
    };
    let mut stack = load::load(paths, &common.state, &terminal::warn).and_then(Stack::new).map_err(refusal)?;
    let mut kinds = Vec::new();
    stack.objects.retain(|id, object| {
        let kind = (id.class() == Class::Module).then(|| kind_of(&object.parse()));
        kinds.extend(kind.clone());
        kind.zip(wanted).is_none_or(|(kind, wanted)| kind.eq_ignore_ascii_case(wanted) || id.name == wanted)
    });
    ensure!(!kinds.is_empty(), "the files have no Module");
    let (catalogue, errors) = Catalogue::read(&mut stack, engine, Some(&common.fetcher(Setting::Local)?)).await;
    match Vec::from_iter(catalogue.offers().cloned()) {
        _ if !errors.is_empty() => Err(refusal(errors)),
        offers if offers.is_empty() => {
            bail!(
                "no Module in the files has the kind {:?}; they have {}",
                wanted.unwrap_or_default(),
                kinds.join(", ")
            )
        }
        offers => Ok(offers),
    }
}
