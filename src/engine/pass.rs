//! What every step of a pass is given.

use std::sync::Arc;

use super::{
    Engine, Request, SharedReads, Verb,
    stop::{Step, check, translate},
};
use crate::{
    expression::Work,
    manifest::{Class, ConfigRef, Lifecycle, Manifest, Mode, ObjectRef, Replace},
    plugin::{Borrower, PluginError, Reply},
    schema::Block,
    status::{FOR_PROVIDER, PlanSummary, Problem, Reason, Secrets, audit::AuditEntry, diagnostics::Translator},
    value::Entries,
};

/// One call to the engine. No step changes it: one that needs other values makes a copy for the steps below it.
#[derive(Clone)]
pub struct Pass<'a> {
    pub engine: &'a Engine,
    pub verb: Verb,
    pub request: &'a Request,
    pub manifest: &'a Manifest,
    /// The spec's, with `prevent-destroy` as `replace: Never`. A deletion takes what a broken spec lacks from the record.
    pub lifecycle: Lifecycle,
    pub config_ref: ConfigRef,
    /// Data inputs stay unknown, because no cloud may be called.
    pub is_offline: bool,
    /// A resource input is read from its record, whatever its status says, because no change will be made from it.
    pub reads_records: bool,
    /// The request's forecasts take the place of the inputs that they are about.
    pub reads_forecasts: bool,
    /// The record has a remote object.
    pub has_object: bool,
    /// The record's object was deleted for a source's replacement.
    pub is_evicted: bool,
    /// It has a lease that `borrower` does not know of.
    pub holds_a_process: bool,
    /// The provider configs being resolved, outermost first.
    pub resolving: Vec<ObjectRef>,
    pub borrower: &'a Borrower,
    /// The request's, or else those of this pass and of the operation that it prepares.
    pub reads: Arc<SharedReads>,
}

/// What the steps collect on the way, whichever way the pass ends. They only add to it.
#[derive(Default)]
pub struct Notes {
    pub secrets: Secrets,
    pub warnings: Vec<Problem>,
    /// What the object's expressions have taken.
    pub work: Work,
    /// The inputs that the keys of `writeSecret` read, once they are gathered.
    pub secret_inputs: Entries,
    /// What was looked up although the manifest does not name it.
    pub looked_up: Vec<ObjectRef>,
    /// For [`super::Outcome::assumed_free`].
    pub assumed_free: Vec<String>,
    /// For [`super::Outcome::audit`].
    pub audit: Vec<AuditEntry>,
}

impl<'a> Pass<'a> {
    pub fn new(engine: &'a Engine, verb: Verb, request: &'a Request, borrower: &'a Borrower) -> Self {
        let manifest = &*request.manifest;
        let mut lifecycle = manifest.spec.lifecycle.clone();
        if manifest.prevents_destroy() && !lifecycle.spares_remote() {
            lifecycle.replace = Replace::Never;
        }
        Self {
            engine,
            verb,
            request,
            manifest,
            lifecycle,
            config_ref: manifest.spec.provider_config_ref.clone(),
            is_offline: false,
            reads_records: matches!(verb, Verb::Delete | Verb::PlanDelete) || !request.forecasts.is_empty(),
            reads_forecasts: false,
            has_object: false,
            is_evicted: false,
            holds_a_process: false,
            resolving: Vec::new(),
            borrower,
            reads: request.shared.clone().unwrap_or_default(),
        }
    }

    pub fn id(&self) -> &'a ObjectRef {
        &self.manifest.id
    }

    pub fn is_deleting(&self) -> bool {
        matches!(self.verb, Verb::Delete | Verb::PlanDelete)
    }

    pub fn may_act(&self) -> bool {
        matches!(self.verb, Verb::Apply | Verb::Delete)
    }

    pub fn is_observer(&self) -> bool {
        self.lifecycle.mode == Mode::Observe
    }

    /// In seconds since the Unix epoch.
    pub fn now(&self) -> i64 {
        self.engine.clock.now().as_second()
    }

    pub fn own_config(&self) -> ObjectRef {
        self.config_ref.resolve(self.id().provider_name().unwrap_or_default(), &self.id().namespace)
    }

    pub fn related(&self, id: &ObjectRef) -> Option<&'a Manifest> {
        self.request.related.get(id).map(|found| &*found.object)
    }

    /// The resources that the spec leads to: directly, through provider configs, or as the writers of Secrets.
    pub fn sources(&self) -> Vec<ObjectRef> {
        let resource = |need: ObjectRef| match need.class() {
            Class::Resource | Class::Instance => Some(need),
            Class::Secret => self.related(&need)?.metadata.writer.clone(),
            _ => None,
        };
        self.manifest.needs(|id| self.related(id)).into_iter().filter_map(resource).collect()
    }

    /// What the spec or its provider configs name in other namespaces, whether that is granted or not.
    pub fn foreign_sources(&self) -> Vec<ObjectRef> {
        let configs = self.request.related.values().map(|found| &*found.object).filter(|it| it.id.is_config());
        configs.chain([self.manifest]).flat_map(Manifest::foreign_inputs).collect()
    }

    /// The serial of the newest record that the caller has seen.
    pub fn last_serial(&self) -> Option<u64> {
        self.manifest.status().record_serial.max(self.request.last_serial)
    }

    pub fn is_approved(&self, plan: &PlanSummary) -> bool {
        let mut named = self.manifest.approvals().chain(self.request.approvals.iter().map(String::as_str));
        let was_confirmed = self.request.reviewed.as_ref().is_some_and(|seen| seen.approved && seen.covers(plan));
        !plan.id.is_empty() && (was_confirmed || named.any(|id| id == plan.id))
    }

    pub fn approval_command(&self, plan_id: &str) -> String {
        match &self.request.command {
            Some(command) => format!("{command} --approve {plan_id}"),
            None => (self.engine.policy.approval_command)(self.id(), plan_id),
        }
    }

    pub fn removal_command(&self) -> String {
        let flags = [self.engine.policy.state_flags, &self.request.state_flags].concat();
        format!("tfbridge state rm {}{flags}", self.id().as_arguments())
    }

    /// What must not change between the call that prepares a change and the one that starts it.
    pub fn request_fingerprint(&self) -> serde_json::Value {
        let (may_start, metadata) = (self.may_act() && !self.request.join_only, &self.manifest.metadata);
        let deletion = [self.is_deleting(), self.manifest.is_deleting()];
        serde_json::json!([may_start, deletion, metadata.annotations, metadata.uid, self.manifest.raw_spec()])
    }
}

impl Notes {
    pub fn translator<'t>(&'t self, block: &'t Block, validating: bool) -> Translator<'t> {
        Translator { block, root: FOR_PROVIDER, secrets: &self.secrets, validating }
    }

    /// The value of a provider's reply, or a stop for that reason if it has errors.
    pub fn accept<T>(&mut self, reply: Result<Reply<T>, PluginError>, block: &Block, reason: Reason) -> Step<T> {
        let (value, problems) = translate(reply, &self.translator(block, false))?;
        check(problems, reason, &mut self.warnings)?;
        Ok(value)
    }
}
