//! Learns what a type's import IDs look like, from its provider and from the tables.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::OnceCell, time::timeout};

use super::lookup::{Lookup, error_text, look_up};
use crate::{
    engine::{
        pass::{Notes, Pass},
        resolve::{provider, target::Target},
        stop::Step,
    },
    import_id::{self, Format, Refusal, Table, classify},
    install::Binary,
    manifest::ObjectRef,
    plugin::Purpose,
};

/// A provider refuses an ID at once. One that takes longer has accepted it and is retrying a call.
const PROBE_DEADLINE: Duration = Duration::from_secs(15);

/// What a provider answers to IDs that name nothing.
#[derive(Clone)]
pub enum Stated {
    Formats(Vec<Format>),
    Unsupported,
}

type ProbeKey = (Arc<Binary>, ObjectRef, String);
type Probed = Arc<OnceCell<Stated>>;

/// The answers so far, by binary, provider config and type. A probe can hang with its config, so none is shared.
#[derive(Default)]
pub struct Probes(Mutex<HashMap<ProbeKey, Probed>>);

pub async fn stated(pass: &Pass<'_>, target: &Target, notes: &Notes) -> Step<Stated> {
    let connection = &target.connection;
    let key = (connection.provider.binary.clone(), connection.config.clone(), target.schema.type_name.clone());
    let probed = pass.engine.probes.0.lock().entry(key).or_default().clone();
    probed.get_or_try_init(|| probe(pass, target, notes)).await.cloned()
}

async fn probe(pass: &Pass<'_>, target: &Target, notes: &Notes) -> Step<Stated> {
    // A provider that cannot start has said nothing worth remembering.
    provider::lease(pass, &target.connection, Purpose::Import, notes).await?;
    for probe in import_id::probes(fastrand::u64(..)) {
        let probe = if probe.reads { Lookup::id(probe.id) } else { Lookup::id(probe.id).unread() };
        let Ok(Ok(reply)) = timeout(PROBE_DEADLINE, look_up(pass, target, &probe, notes)).await else { continue };
        match classify(&error_text(&reply.diagnostics), &probe.id) {
            Refusal::BadId(formats) if !formats.is_empty() => return Ok(Stated::Formats(formats)),
            Refusal::Unsupported => return Ok(Stated::Unsupported),
            _ => {}
        }
    }
    Ok(Stated::Formats(Vec::new()))
}

/// Those that the provider states, then those of the table.
pub async fn known(pass: &Pass<'_>, target: &Target, table: &Table, notes: &Notes) -> Vec<Format> {
    let stated = match stated(pass, target, notes).await {
        Ok(Stated::Formats(formats)) => formats,
        Ok(Stated::Unsupported) | Err(_) => Vec::new(),
    };
    [&stated, table.formats(&target.schema.type_name)].concat()
}
