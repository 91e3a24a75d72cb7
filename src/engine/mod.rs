//! Takes a manifest, what it reads and its record to a status and the next record.
//!
//! One call is a pass. `verbs` has its course, and calls the steps, each of which uses only those before it here:
//! `record`, `resolve`, `observe`, `import`, `plan` and `apply`. A step is a function. It reads the [`pass::Pass`],
//! adds to the [`pass::Notes`], and changes the record only through the transitions of `record`.

mod api;
mod apply;
mod functions;
mod import;
pub mod moves;
mod observe;
mod outcome;
mod pass;
mod plan;
mod reads;
mod record;
mod resolve;
mod result_check;
mod stop;
#[cfg(test)]
mod tests;
mod verbs;

use std::sync::Arc;

use prometheus_client::registry::Registry;
use tokio::time::Instant;

pub use self::{
    api::*,
    import::error_text,
    reads::SharedReads,
    record::{
        export::export,
        history::history_of,
        inspect::{RecordedObject, is_imported, superseding, with_state_texts},
        instance::{InstanceRecord, public_outputs},
        moving::Movable,
        restoring::{Restorable, telling_id},
        summary::{RecordSummary, recorded_view},
    },
    resolve::{
        inputs::{as_recorded, readable_view},
        write_secret::{contents as secret_contents, follows_forecasts, recorded_inputs, written_secret},
    },
    result_check::QUICK_CHANGE,
    stop::Stop,
    verbs::{delete::rename_time_left, examine::Sighting},
};
use self::{
    apply::operations::Operations,
    outcome::Draft,
    pass::{Notes, Pass},
};
pub use crate::plan::reviewed::ReviewedPlan;
use crate::{
    install::Binary,
    manifest::{Class, ProviderSpec},
    plugin::{Borrower, Providers, RatePriority, Schemas},
    statefile::StateInstance,
    status::Problem,
    system::Clock,
    value::{Entries, Value},
};

/// Cheap to clone.
#[derive(Clone)]
pub struct Engine {
    policy: Policy,
    providers: Arc<dyn Providers>,
    clock: Arc<dyn Clock>,
    operations: Arc<Operations>,
    probes: Arc<import::formats::Probes>,
    settings: Arc<resolve::settings::Recent>,
    accounts: Arc<resolve::target::Accounts>,
}

impl Engine {
    pub fn new(policy: Policy, providers: Arc<dyn Providers>, clock: Arc<dyn Clock>) -> Self {
        let (probes, settings, accounts) = Default::default();
        Self { policy, providers, clock, operations: Arc::new(Operations::new()), probes, settings, accounts }
    }

    /// The names begin with `tfbridge_`, so give it a registry without a prefix.
    pub fn register_metrics(&self, registry: &mut Registry) {
        let help = "Changes that have started and whose result no caller has acknowledged";
        registry.register("tfbridge_unacknowledged_results", help, self.operations.backlog.clone());
    }

    pub fn providers(&self) -> &dyn Providers {
        &*self.providers
    }

    pub fn clock(&self) -> &dyn Clock {
        &*self.clock
    }

    /// The binary and the schemas that a Provider of that name asks for. A missing binary is fetched if that is allowed.
    pub async fn provider(&self, name: &str, spec: &ProviderSpec) -> Result<(Arc<Binary>, Arc<Schemas>), Problem> {
        let env = resolve::provider::environment(&self.policy, Class::ClusterProviderConfig, spec);
        self.providers.find(spec.source.as_deref().unwrap_or(name), spec.version.as_deref(), &env).await
    }

    /// Dropping the future never cancels a change that has started.
    pub async fn run(&self, verb: Verb, request: Request) -> Outcome {
        let began = Instant::now();
        let outcome = self.pass(verb, &request, request.rate_priority()).await;
        match request.checks_result && verb == Verb::Apply && !request.join_only && began.elapsed() < QUICK_CHANGE {
            true => Box::pin(result_check::with_check(self, request, outcome)).await,
            false => outcome,
        }
    }

    async fn pass(&self, verb: Verb, request: &Request, priority: RatePriority) -> Outcome {
        let borrower = Borrower::new(priority);
        let pass = Pass::new(self, verb, request, &borrower);
        let mut draft = Draft::new(&pass);
        let (Ok(stop) | Err(stop)) = Box::pin(verbs::run(&pass, &mut draft)).await;
        conclude(pass, draft, stop).await
    }

    /// Reads the record's object for its claims, with no use for the spec. The outcome's record must not be stored.
    pub async fn survey(&self, request: Request) -> Outcome {
        let borrower = Borrower::default();
        let pass = Pass { reads_records: true, ..Pass::new(self, Verb::Plan, &request, &borrower) };
        let mut draft = Draft::new(&pass);
        let (Ok(stop) | Err(stop)) = Box::pin(verbs::delete::survey(&pass, &mut draft)).await;
        conclude(pass, draft, stop).await
    }

    /// Reads the object of the request's record, or without one, the object that `spec.import` names. No status counts.
    pub async fn examine(&self, request: Request) -> Sighting {
        let (borrower, notes) = (Borrower::default(), &mut Notes::default());
        let pass = Pass { reads_records: true, ..Pass::new(self, Verb::Plan, &request, &borrower) };
        let sighting = match request.record {
            Some(_) => Box::pin(verbs::examine::recorded(&pass, notes)).await,
            None => Box::pin(verbs::examine::named(&pass, notes)).await,
        };
        pass.reads.release().await;
        sighting.unwrap_or_else(|stop| Sighting::Unread(stop.message))
    }

    /// Returns the record, and as `planned` what the readers of this object should be given.
    /// Without an instance there is only the latter. The request's own record is not looked at.
    pub async fn take_over(&self, request: Request, instance: Option<&StateInstance>) -> Outcome {
        let (borrower, request) = (Borrower::default(), Request { record: None, ..request });
        let pass = Pass { is_offline: true, ..Pass::new(self, Verb::Plan, &request, &borrower) };
        let mut draft = Draft::new(&pass);
        let (Ok(stop) | Err(stop)) = Box::pin(verbs::take_over::take_over(&pass, &mut draft, instance)).await;
        conclude(pass, draft, stop).await
    }

    /// Returns the record of the request's resource, made from `source`, that of a resource of another type.
    /// Nothing remote changes, and the request's own record is not looked at. A failure has errors and no record.
    pub async fn move_record(&self, request: Request, source: &[u8]) -> Outcome {
        let (borrower, request) = (Borrower::default(), Request { record: None, ..request });
        let pass = Pass { reads_records: true, ..Pass::new(self, Verb::Plan, &request, &borrower) };
        let mut draft = Draft::new(&pass);
        let moved = Box::pin(verbs::move_record::move_record(&pass, &mut draft, source)).await;
        let stop = moved.unwrap_or_else(|stop| Stop { problems: stop.clone().into_problems(), ..stop });
        conclude(pass, draft, stop).await
    }

    /// Reads the object that the manifest would import or observe, and returns it as `planned`, with the claims that an
    /// import needs as `assumed_free`. The request's own record is not looked at, and none is returned.
    pub async fn find(&self, request: Request) -> Outcome {
        let (borrower, request) = (Borrower::default(), Request { record: None, ..request });
        let pass = Pass::new(self, Verb::Plan, &request, &borrower);
        let mut draft = Draft::new(&pass);
        let (Ok(stop) | Err(stop)) = Box::pin(verbs::discover::find(&pass, &mut draft)).await;
        conclude(pass, draft, stop).await
    }

    /// Lists the objects of the manifest's kind through its provider config. `root` is where a person wrote `arguments`.
    pub async fn list(&self, request: Request, arguments: &Value, root: &str) -> Result<Listing, Vec<Problem>> {
        let borrower = Borrower::default();
        let pass = Pass::new(self, Verb::Plan, &request, &borrower);
        let listing = Box::pin(verbs::discover::list(&pass, arguments, root)).await;
        pass.reads.release().await;
        listing.map_err(Stop::into_problems)
    }

    /// Reads the data input of that name in the manifest's `spec.inputs`. The value is a view with secret marks.
    pub async fn read_data(&self, request: Request, input: &str) -> Result<Value, Vec<Problem>> {
        let borrower = Borrower::new(request.rate_priority());
        let pass = Pass::new(self, Verb::Plan, &request, &borrower);
        let value = resolve::inputs::data_input(&pass, input, &mut Notes::default()).await;
        pass.reads.release().await;
        value.map_err(Stop::into_problems)
    }

    /// The manifest's `forProvider` with the results of its expressions, whatever its kind.
    pub async fn evaluate(&self, request: Request) -> Result<Value, Vec<Problem>> {
        let borrower = Borrower::default();
        let pass = Pass { reads_forecasts: true, ..Pass::new(self, Verb::Plan, &request, &borrower) };
        let fields = resolve::inputs::evaluated_fields(&pass, &mut Notes::default()).await;
        pass.reads.release().await;
        fields.map_err(Stop::into_problems)
    }

    /// An instance's `variables` with the results of its expressions, and the value of each input.
    /// `Verb::Validate` reads no input.
    pub async fn variables(&self, verb: Verb, request: &Request) -> Result<(Entries, Entries), Stop> {
        let borrower = Borrower::new(request.rate_priority());
        let pass = Pass::new(self, verb, request, &borrower);
        verbs::refuse_cycle(&pass)?;
        let found =
            resolve::inputs::evaluated(&pass, &pass.manifest.raw_spec()["variables"], &mut Notes::default()).await;
        pass.reads.release().await;
        found.map(|(variables, inputs)| (variables.entries().cloned().unwrap_or_default(), Entries::clone(&inputs)))
    }

    /// The inputs that the keys of an instance's `writeSecret` read, after the request's forecasts.
    pub async fn secret_inputs(&self, request: &Request) -> Entries {
        let (spec, borrower) = (&request.manifest.spec, Borrower::new(request.rate_priority()));
        if spec.inputs_of_secret().is_empty() {
            return Entries::new();
        }
        let pass = Pass { reads_forecasts: true, ..Pass::new(self, Verb::Plan, request, &borrower) };
        let inputs = Box::pin(resolve::inputs::gather(&pass, pass.id(), spec, &mut Notes::default())).await;
        pass.reads.release().await;
        inputs.for_secret(spec)
    }

    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// Differs from that of any other engine, none of which knows this one's operations.
    pub fn instance(&self) -> &str {
        &self.operations.process
    }

    /// Forgets the result of an operation, because its record is stored.
    pub fn acknowledge(&self, operation: &str) {
        self.operations.acknowledge(operation);
    }

    /// Starts no more changes, and returns when the running ones have finished.
    pub async fn drain(&self) {
        self.operations.drain().await;
    }

    /// How many operations a caller has yet to come back for.
    pub fn unacknowledged(&self) -> usize {
        self.operations.open()
    }

    /// Asks providers to stop what they are doing, so that running changes return what they have.
    pub async fn interrupt(&self) {
        self.providers.interrupt().await;
    }

    /// Stops the providers. Drain first.
    pub async fn shutdown(&self) {
        self.providers.shutdown().await;
    }
}

async fn conclude(pass: Pass<'_>, draft: Draft, stop: Stop) -> Outcome {
    let outcome = draft.finish(&pass, stop);
    pass.reads.release().await;
    outcome
}
