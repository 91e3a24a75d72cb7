//! One call to the engine for one object: what it works with, and what every verb does first.

use std::{collections::BTreeMap, sync::Arc};

use serde::Deserialize;

use super::{
    Done, Engine, Request, Verb,
    apply::operations::Found,
    record::Record,
    report::Opened,
    resolve::provider::{Connection, Provider},
    stop::{Step, Stop, check, translate},
};
use crate::{
    claim::{Claims, Location},
    expression::Work,
    graph::Forecast,
    manifest::{self, Class, ObjectRef, Spec},
    plugin::{Borrower, Lease, PluginError, RatePriority, Reply},
    schema::{Block, ResourceSchema, names},
    statefile::address::ADDRESS_ANNOTATION,
    status::{
        Action, Drift, FOR_PROVIDER, PlanSummary, Problem, ProblemReason, Reason, Secrets, Status,
        diagnostics::Translator,
    },
    value::Value,
};

pub struct Pass<'a> {
    pub engine: &'a Engine,
    pub verb: Verb,
    pub request: &'a Request,
    pub object: ObjectRef,
    pub spec: Spec,
    /// Mistakes outside `forProvider`.
    pub spec_problems: Vec<Problem>,
    /// The next record.
    pub record: Record,
    /// What the record of the request held, if there is one.
    pub opened: Option<Opened>,
    /// The status in the manifest.
    pub last_status: Status,
    /// Whether `record` may take the place of the one in the request.
    pub may_write: bool,
    /// Data inputs stay unknown, because no cloud may be called.
    pub offline: bool,
    /// A resource input is read from its record, whatever its status says, because no change will be made from it.
    pub reads_records: bool,
    /// What takes the place of some inputs.
    pub forecasts: Option<&'a BTreeMap<ObjectRef, Forecast>>,
    pub secrets: Secrets,
    /// The provider configs being resolved, outermost first.
    pub resolving: Vec<ObjectRef>,
    pub findings: Findings,
    pub borrower: Borrower,
}

/// What a pass has to report besides how it ended.
#[derive(Default)]
pub struct Findings {
    pub warnings: Vec<Problem>,
    pub plan: Option<PlanSummary>,
    pub drift: Vec<Drift>,
    pub import_formats: Vec<String>,
    pub done: Option<Done>,
    pub operation: Option<String>,
    pub adopted: bool,
    pub has_former_sources: bool,
    pub planned: Option<Value>,
    /// What the object's expressions have taken.
    pub work: Work,
    pub forecast: Option<Forecast>,
    pub assumed_free: Vec<String>,
    /// The claim by name of the object that the plan would make.
    pub reserves: Option<String>,
    /// Who has the object that a deletion lets go of, in words.
    pub keeper: Option<String>,
    /// What was looked up although the manifest does not name it.
    pub needs: Vec<ObjectRef>,
}

/// A resource type on a configured, running provider.
#[derive(Clone)]
pub struct Target {
    pub schema: Arc<ResourceSchema>,
    pub connection: Connection,
    pub lease: Lease,
    pub location: Arc<Location>,
}

impl Target {
    pub fn block(&self) -> &Block {
        &self.schema.state.block
    }
}

impl<'a> Pass<'a> {
    pub fn new(engine: &'a Engine, verb: Verb, request: &'a Request) -> Self {
        let object = ObjectRef::of(&request.manifest).unwrap_or_default();
        let (spec, spec_problems) = Spec::parse(&request.manifest, object.class());
        let (record, secrets) = (Record::new(object.clone()), Secrets::default());
        let findings = Findings { warnings: manifest::annotation_warnings(&request.manifest), ..Findings::default() };
        Self {
            engine,
            verb,
            request,
            object,
            spec,
            spec_problems,
            record,
            opened: None,
            last_status: Status::deserialize(&request.manifest["status"]).unwrap_or_default(),
            may_write: false,
            offline: false,
            reads_records: matches!(verb, Verb::Delete | Verb::PlanDelete) || !request.forecasts.is_empty(),
            forecasts: None,
            secrets,
            resolving: Vec::new(),
            findings,
            borrower: Borrower::new(if request.routine { RatePriority::Routine } else { RatePriority::Normal }),
        }
    }

    pub async fn run(&mut self) -> Step<Stop> {
        if self.verb == Verb::Validate {
            self.refuse_excess()?;
        }
        match (self.object.class(), self.verb) {
            (Class::Resource, Verb::Validate) => return self.validate_resource().await,
            (Class::ProviderConfig | Class::ClusterProviderConfig, Verb::Validate) => {
                return self.validate_config().await;
            }
            (Class::Resource, _) => {}
            _ => {
                let complaint = format!(
                    "expected a managed resource, with a name and an apiVersion such as {}",
                    names::api_version("aws")
                );
                return Err(Stop::problem(
                    Reason::InvalidSpec,
                    Problem::at(ProblemReason::UnknownKind, "apiVersion", complaint),
                ));
            }
        }
        self.open_record()?;
        self.follow_intent().await?;
        if self.request.join_only {
            return Ok(Stop::new(Reason::ChangesPending, "No change is under way."));
        }
        if manifest::is_flagged(&self.request.manifest, manifest::PREVENT_DESTROY_ANNOTATION)
            && !self.spec.lifecycle.spares_remote()
        {
            self.spec.lifecycle.replace = manifest::Replace::Never;
        }
        self.remember_spec();
        if self.is_paused() {
            return Ok(Stop::new(
                Reason::Paused,
                format!("Nothing is read, changed or deleted while {} is \"true\".", manifest::PAUSED_ANNOTATION),
            ));
        }
        if self.is_deleting() {
            return self.delete().await;
        }
        if let Some(evictor) = self.evictor() {
            return self.make_way(evictor).await;
        }
        self.refuse_excess()?;
        if self.verb == Verb::Plan && !self.request.forecasts.is_empty() {
            return self.foresee().await;
        }
        self.reconcile().await
    }

    fn refuse_excess(&self) -> Step<()> {
        self.spec.excess.clone().map_or(Ok(()), |problem| Err(Stop::problem(Reason::InvalidSpec, problem)))
    }

    pub fn is_deleting(&self) -> bool {
        matches!(self.verb, Verb::Delete | Verb::PlanDelete)
    }

    pub fn may_act(&self) -> bool {
        matches!(self.verb, Verb::Apply | Verb::Delete)
    }

    pub fn is_paused(&self) -> bool {
        manifest::is_flagged(&self.request.manifest, manifest::PAUSED_ANNOTATION)
    }

    /// After [`Self::follow_intent`], an intent that is still there is a create whose result is lost.
    pub fn create_is_lost(&self) -> bool {
        self.record.intent.is_some()
    }

    /// Goes back to the record of the request.
    pub fn forget_changes(&mut self) {
        let stored = self.request.record.as_deref().and_then(|bytes| Record::decode(bytes).ok());
        self.record = stored.unwrap_or_else(|| Record::new(self.object.clone()));
        self.findings.done = None;
        self.may_write = false;
    }

    /// Carries out, joins or gives up the change that the record announces.
    async fn follow_intent(&mut self) -> Step<()> {
        let Some(intent) = self.record.intent.clone().filter(|intent| intent.failure.is_none()) else { return Ok(()) };
        let operations = &self.engine.operations;
        if !self.may_act() && operations.is_open(&intent.operation) {
            return Err(Stop::new(Reason::Applying, "A change is under way."));
        }
        match operations.find(&intent.operation, &self.request_fingerprint()) {
            Found::Started(result) => {
                if let Some(finished) = result.await {
                    self.record = finished.record.clone();
                    self.findings.done = finished.done;
                    self.findings.operation = Some(intent.operation);
                    let Some(holder) = self.opponent(finished.new_claims.clone()) else {
                        return Err(finished.stop.clone());
                    };
                    // The state stays: without it, the next pass would create and overwrite again.
                    self.record.current.iter_mut().for_each(|stored| stored.claims = Claims::default());
                    return Err(holder.conflict("manages the remote object on which the create landed"));
                }
            }
            Found::NeverStarted => {
                self.record.withdraw_intent();
                return Ok(());
            }
            Found::Unknown => {}
        }
        // A read shows what became of an update or a delete.
        self.record.intent.take_if(|intent| intent.action != Action::Create);
        Ok(())
    }

    /// What must not change between the call that prepares a change and the one that starts it.
    pub fn request_fingerprint(&self) -> serde_json::Value {
        let manifest = &self.request.manifest;
        serde_json::json!([
            self.may_act() && !self.request.join_only,
            self.is_deleting(),
            manifest["metadata"]["annotations"],
            manifest["metadata"]["uid"],
            manifest["spec"]
        ])
    }

    /// Keeps what a deletion needs if the manifest is gone or broken by then.
    pub fn remember_spec(&mut self) {
        if self.spec_problems.is_empty() && !self.is_deleting() {
            self.record.lifecycle = self.spec.lifecycle.clone();
            if let Some(address) = manifest::annotation(&self.request.manifest, ADDRESS_ANNOTATION) {
                address.clone_into(&mut self.record.terraform.address);
            }
        }
    }

    /// The resources that the spec leads to: directly, through provider configs, or as the writers of Secrets.
    pub fn reads(&self) -> Vec<ObjectRef> {
        let object = |wanted: &ObjectRef| self.request.related.get(wanted).map(|found| &found.object);
        let resource = |need: ObjectRef| match need.class() {
            Class::Resource => Some(need),
            Class::Secret => Some(manifest::writer_of(&need.namespace, object(&need)?)?.0),
            _ => None,
        };
        manifest::needs(&self.request.manifest, object).into_iter().filter_map(resource).collect()
    }

    /// The schema of this object's type, if this provider can take on its state.
    pub fn resource_schema(&mut self, provider: &Provider) -> Step<Arc<ResourceSchema>> {
        let kind = &self.object.kind.clone();
        // The record's type holds, even if a later provider gives the kind to another.
        let recorded = Some(self.record.type_name.as_str()).filter(|_| !self.record.is_empty());
        let found =
            recorded.or_else(|| provider.schemas.type_of_kind(kind)).map(|name| provider.schemas.resource(name));
        let schema = found.transpose().map_err(|error| Stop::unavailable(&error, &self.secrets))?.flatten();
        self.refuse_older_provider(provider, schema.as_deref())?;
        let schema = schema.ok_or_else(|| {
            let suggestion = names::nearest(kind, provider.schemas.kinds().iter().map(|known| known.kind.as_str()));
            let problem = Problem::at(
                ProblemReason::UnknownKind,
                "kind",
                format!("provider {} has no kind {kind}", provider.binary),
            );
            Stop::problem(Reason::InvalidSpec, problem.did_you_mean(suggestion))
        })?;
        self.record.type_name.clone_from(&schema.type_name);
        // A flat binary does not say who publishes it.
        if self.record.terraform.source.is_empty() && !provider.binary.source.contains('/') {
            self.record.terraform.source = provider.spec.source.clone().unwrap_or_default();
        }
        Ok(schema)
    }

    pub fn translator<'t>(&'t self, block: &'t Block, validating: bool) -> Translator<'t> {
        Translator { block, root: FOR_PROVIDER, secrets: &self.secrets, validating }
    }

    /// The value of a provider's reply, or a stop for that reason if it has errors.
    pub fn accept<T>(&mut self, reply: Result<Reply<T>, PluginError>, block: &Block, reason: Reason) -> Step<T> {
        let (value, problems) = translate(reply, &self.translator(block, false))?;
        check(problems, reason, &mut self.findings.warnings)?;
        Ok(value)
    }
}

pub fn invalid_record(complaint: impl Into<String>) -> Stop {
    let problem = Problem::error(ProblemReason::InvalidRecord, "", complaint);
    Stop::problem(
        Reason::InvalidRecord,
        problem.hint("The record is left as it is. Restore it from a backup, or remove it and import the object."),
    )
}
