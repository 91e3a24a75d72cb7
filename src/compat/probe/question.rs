//! Asks a provider to import IDs that name nothing, and reads its refusals.

use std::time::Duration;

use tokio::time::timeout;

use crate::{
    engine::error_text,
    import_id::{self, Format, Refusal, classify},
    plugin::{Lease, PluginError, Reply},
    schema::ResourceSchema,
    value::Value,
};

/// A provider refuses an ID at once. One that takes longer is retrying a call.
const DEADLINE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Answer {
    pub importable: Option<bool>,
    pub stated: Vec<Format>,
    pub trouble: Option<String>,
}

pub struct Attempt {
    pub answer: Answer,
    /// The process died or hung, perhaps through another type's probe.
    pub is_in_doubt: bool,
}

enum Silence {
    Hung,
    Failed(PluginError),
}

/// Stops at the first ID that settles the matter. `reads` is for configured providers only.
pub async fn ask(lease: impl AsyncFn() -> Result<Lease, PluginError>, schema: &ResourceSchema, reads: bool) -> Attempt {
    let mut attempt = Attempt { answer: Answer::default(), is_in_doubt: false };
    for probe in import_id::probes() {
        let refusal = match lease().await {
            Ok(lease) => attempt.try_id(&lease, schema, &probe.id, reads && probe.reads).await,
            Err(error) => {
                attempt.answer.trouble.get_or_insert(error.to_string());
                None
            }
        };
        match refusal {
            Some(Refusal::Unsupported) => return Attempt::settled(false, Vec::new()),
            Some(Refusal::BadId(stated)) if !stated.is_empty() => {
                // Another ID's crash stays on record, once it is known to be this type's own.
                return Attempt { answer: Answer { stated, ..attempt.answer }, ..attempt };
            }
            _ => {}
        }
    }
    attempt
}

impl Attempt {
    fn settled(importable: bool, stated: Vec<Format>) -> Self {
        Self { answer: Answer { importable: Some(importable), stated, trouble: None }, is_in_doubt: false }
    }

    async fn try_id(&mut self, lease: &Lease, schema: &ResourceSchema, id: &str, reads: bool) -> Option<Refusal> {
        let imported = match heard(lease.import(schema, id, &Value::Null)).await {
            Ok(imported) => imported,
            Err(silence) => return self.note(lease, id, silence),
        };
        self.answer.importable = Some(true);
        let stub = imported.value.iter().find(|stub| !stub.state.is_null()).filter(|_| reads && !imported.has_errors());
        let Some(stub) = stub else { return Some(classify(&error_text(&imported.diagnostics), id)) };
        match heard(lease.read(schema, stub)).await {
            Ok(read) => Some(classify(&error_text(&read.diagnostics), id)),
            // It took the ID and waits for an API, as a provider without a network may.
            Err(Silence::Hung) => None,
            Err(silence) => self.note(lease, id, silence),
        }
    }

    fn note(&mut self, lease: &Lease, id: &str, silence: Silence) -> Option<Refusal> {
        let what = match silence {
            Silence::Hung => {
                // It may hold a lock that every later import needs.
                lease.retire();
                format!("no answer in {}", humantime::format_duration(DEADLINE))
            }
            Silence::Failed(error) => error.to_string(),
        };
        self.is_in_doubt |= !lease.is_usable();
        self.answer.trouble.get_or_insert(format!("importing {id:?}: {what}"));
        None
    }
}

async fn heard<T>(call: impl Future<Output = Result<Reply<T>, PluginError>>) -> Result<Reply<T>, Silence> {
    timeout(DEADLINE, call).await.map_err(|_| Silence::Hung)?.map_err(Silence::Failed)
}
