//! Asks a provider to import IDs that name nothing, and reads its refusals.

use std::time::Duration;

use tokio::time::timeout;

use crate::{
    engine::error_text,
    import_id::{Format, Probe, Refusal, classify},
    plugin::{Lease, PluginError, Reply},
    schema::ResourceSchema,
    value::Value,
};

/// A provider refuses an ID at once. One that takes longer is retrying a call.
const DEADLINE: Duration = Duration::from_secs(10);
/// A panic's message, its signal, and the top frame of its stack.
const REPORT_LINES: usize = 4;

#[derive(Default)]
pub struct Answer {
    pub importable: Option<bool>,
    pub stated: Vec<Format>,
    pub trouble: Option<String>,
}

/// The IDs for one type, and what came of them so far.
pub struct Question<'a> {
    schema: &'a ResourceSchema,
    /// A read is for configured providers only.
    may_read: bool,
    pub answer: Answer,
}

enum Silence {
    Hung,
    Failed(PluginError),
}

impl<'a> Question<'a> {
    pub fn new(schema: &'a ResourceSchema, may_read: bool) -> Self {
        Self { schema, may_read, answer: Answer::default() }
    }

    /// Whether a further ID could teach anything.
    pub fn is_open(&self) -> bool {
        self.answer.importable != Some(false) && self.answer.stated.is_empty()
    }

    /// Returns false if the process died or hung, perhaps through another type's probe.
    pub async fn put(&mut self, lease: &Lease, probe: &Probe) -> bool {
        let what = match self.refusal(lease, probe).await {
            Ok(text) => {
                match classify(&text, &probe.id) {
                    Refusal::Unsupported => self.answer.importable = Some(false),
                    Refusal::BadId(stated) => self.answer.stated = stated,
                    Refusal::NotFound | Refusal::Other => {}
                }
                return true;
            }
            Err(Silence::Hung) => {
                // It may hold a lock that every later import needs.
                lease.retire();
                format!("no answer in {}", humantime::format_duration(DEADLINE))
            }
            Err(Silence::Failed(error)) => {
                Vec::from_iter(error.to_string().lines().take(REPORT_LINES).map(str::trim)).join("\n")
            }
        };
        self.answer.trouble.get_or_insert(format!("importing {:?}: {what}", probe.id));
        lease.is_usable()
    }

    /// Empty if the provider had no complaint.
    async fn refusal(&mut self, lease: &Lease, probe: &Probe) -> Result<String, Silence> {
        let imported = heard(lease.import(self.schema, &probe.id, &Value::Null)).await?;
        self.answer.importable = Some(true);
        let reads = self.may_read && probe.reads && !imported.has_errors();
        let stub = imported.value.iter().find(|stub| reads && !stub.state.is_null());
        let Some(stub) = stub else { return Ok(error_text(&imported.diagnostics)) };
        match heard(lease.read(self.schema, stub)).await {
            // It took the ID and waits for an API, as a provider without a network may.
            Err(Silence::Hung) => Ok(String::new()),
            read => Ok(error_text(&read?.diagnostics)),
        }
    }
}

async fn heard<T>(call: impl Future<Output = Result<Reply<T>, PluginError>>) -> Result<Reply<T>, Silence> {
    timeout(DEADLINE, call).await.map_err(|_| Silence::Hung)?.map_err(Silence::Failed)
}
