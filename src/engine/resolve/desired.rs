//! What the spec asks for, evaluated and checked.

use super::{evaluate::evaluate_fields, write_secret};
use crate::{
    engine::{
        pass::{Pass, Target},
        record::InputChanges,
        stop::{Step, Stop, check, translate},
    },
    manifest::{Mode, config},
    plan::{
        changes::{AppliedConfig, Today},
        id::digest_of_text,
        ignore::Ignored,
    },
    plugin::Lease,
    schema::{Block, ResourceSchema},
    status::{FOR_PROVIDER, Problem, ProblemReason, Reason},
    value::{Path, Value},
};

pub struct DesiredConfig {
    /// A wire value in which absent blocks are null.
    pub written: Value,
    /// The same with the manifest's names and its secret marks.
    pub view: Value,
    /// No expression waits for an apply. `written` also has unknowns for what an observer leaves out.
    pub is_evaluated: bool,
    pub asked: AppliedConfig,
    pub ignored: Ignored,
    /// The mistakes found without a provider.
    pub problems: Vec<Problem>,
    /// The input that is waited for.
    pub blocked: Option<Stop>,
}

impl Pass<'_> {
    pub async fn desired(&mut self, block: &Block) -> DesiredConfig {
        let (object, spec) = (self.object.clone(), self.spec.clone());
        let raw = &self.request.manifest["spec"];
        let inputs = self.inputs(&object, &spec).await;
        let (fields, evaluation) =
            evaluate_fields(&raw["forProvider"], &spec.expressions, &inputs.scope, "spec.expressions").await;
        let mut written = config::convert(block, &fields, FOR_PROVIDER);
        if spec.lifecycle.mode == Mode::Observe {
            written.problems.retain(|problem| problem.reason != ProblemReason::MissingField);
        }
        self.secrets.learn_config(&written.view);
        let (ignored, ignoring) = Ignored::parse(block, &spec.lifecycle.ignore_changes);
        let (ignoring, warnings): (Vec<_>, Vec<_>) = ignoring.into_iter().partition(Problem::is_error);
        self.findings.warnings.extend(warnings);
        // Tried on an object of unknowns, so that a mistyped key is found before anything is made.
        let wanted = spec.write_secret.as_ref().filter(|_| !inputs.scope.work.is_past_limit());
        let keys = wanted.and_then(|it| write_secret::contents(it, block.unknown_view(), &inputs.scope.work).err());
        self.findings.work = inputs.scope.work.clone();
        let mut asked = AppliedConfig::new(block, &written.value, raw);
        let reading = Vec::from_iter(spec.expressions.keys().filter_map(|key| key.parse::<Path>().ok()));
        let last = &mut self.record.last_applied;
        if let Some(stored) = &self.record.current {
            asked.inherited = last.inherited.note_tags(block, &stored.view);
        }
        if last.has_expressions() && last.config != asked.config && inputs.blocked.is_none() {
            let today = Today { reader: object, spec, scope: inputs.scope };
            asked.moved = moved_by_inputs(last.clone(), block.clone(), today, written.view.clone()).await;
        }
        if inputs.blocked.is_none() && fields.is_known() {
            let config = self.record.digest_of(&asked);
            let earlier = self.record.input_changes.take().filter(|earlier| earlier.config == config);
            let is_read = |path: &Path| reading.iter().any(|field| field.before_index().overlaps(path));
            let earlier = earlier.into_iter().flat_map(|earlier| earlier.paths).filter(is_read);
            let unnoticed = Vec::from_iter(earlier.filter(|path| !asked.moved.contains(path)));
            asked.moved.extend(unnoticed);
            if self.record.last_applied.config != asked.config && !asked.moved.is_empty() {
                self.record.input_changes = Some(InputChanges { config, paths: asked.moved.clone() });
            }
        }
        DesiredConfig {
            asked,
            is_evaluated: fields.is_known(),
            written: written.value,
            view: written.view,
            ignored,
            problems: [
                self.spec_problems.clone(),
                inputs.problems,
                evaluation,
                written.problems,
                ignoring,
                keys.unwrap_or_default(),
            ]
            .concat(),
            blocked: inputs.blocked,
        }
    }

    /// Reports our own findings and the provider's together. The provider sees only what the user wrote.
    /// Returns whether it had nothing to say.
    pub async fn validate(&mut self, lease: &Lease, schema: &ResourceSchema, desired: &DesiredConfig) -> Step<bool> {
        let block = &schema.state.block;
        let reply = lease.validate_resource(schema, &block.fill_absent(desired.written.clone())).await;
        let theirs = match translate(reply, &self.translator(block, true)) {
            Ok(((), problems)) => problems,
            Err(stop) => return Err(desired.invalid_or(stop)),
        };
        let is_silent = theirs.is_empty();
        let is_news = |problem: &Problem| desired.problems.iter().all(|own| own.field != problem.field);
        let excused = |problem: &Problem| {
            self.spec.lifecycle.mode == Mode::Observe && problem.reason == ProblemReason::MissingField
        };
        let problems = desired
            .problems
            .iter()
            .cloned()
            .chain(theirs.into_iter().filter(|problem| is_news(problem) && !excused(problem)));
        check(problems.collect(), Reason::InvalidSpec, &mut self.findings.warnings).map(|()| is_silent)
    }

    /// Stands for all that the provider's validation sees. `None` where it has to be asked every time.
    pub fn validation_digest(&self, target: &Target, desired: &DesiredConfig) -> Option<String> {
        // The record holds the key, so it must hold no digest of a write-only value.
        let has_write_only =
            desired.view.has_secret() && target.block().without_write_only(desired.written.clone()) != desired.written;
        if self.record.key.is_empty() || has_write_only || !desired.problems.is_empty() || !desired.written.is_known() {
            return None;
        }
        // Of the settings only the location counts, or each new token would rewrite the record.
        let (binary, location) = (&target.connection.provider.binary, serde_json::json!(target.location));
        let seen = format!("{} {} {location} {}", binary.source, binary.version, desired.asked.config);
        Some(digest_of_text(self.record.key.as_bytes(), &seen))
    }
}

/// Runs expressions where they hold up no other object. If that is cut short, any change may be an input's.
async fn moved_by_inputs(last: AppliedConfig, block: Block, today: Today, now: Value) -> Vec<Path> {
    let work = tokio::task::spawn_blocking(move || last.moved_by_inputs(&block, &today, &now));
    work.await.unwrap_or_else(|_| vec![Path::default()])
}

impl DesiredConfig {
    /// A mistake in the spec is reported ahead of whatever else is in the way.
    pub fn invalid_or(&self, stop: Stop) -> Stop {
        if self.problems.is_empty() { stop } else { Stop::failed(Reason::InvalidSpec, self.problems.clone()) }
    }
}
