//! What the spec asks for, evaluated and checked.

use super::{
    ephemeral, evaluate_fields, inputs, target::Target, triggers::evaluate as evaluate_triggers, write_secret,
};
use crate::{
    engine::{
        pass::{Notes, Pass},
        record::Record,
        stop::{Step, Stop, check, translate},
    },
    manifest::config,
    plan::{
        changes::{AppliedConfig, Today},
        id::digest_of_text,
        ignore::Ignored,
        triggers::{self, Fired},
    },
    plugin::{Lease, ResourceState},
    schema::{Block, ResourceSchema},
    status::{FOR_PROVIDER, Problem, ProblemReason, Reason},
    system::blocking,
    value::{Entries, Path, Value},
};

pub struct DesiredConfig {
    /// A wire value in which absent blocks are null.
    pub written: Value,
    /// The same with the manifest's names and its secret marks. Plan ids are made from it, so beside an ephemeral
    /// input it has no write-only values.
    pub view: Value,
    /// No expression waits for an apply. `written` also has unknowns for what an observer leaves out.
    pub is_evaluated: bool,
    /// What a record keeps of it once it is applied.
    pub applied: AppliedConfig,
    pub ignored: Ignored,
    /// The values of `replaceTriggeredBy`. An observer has none.
    triggers: Entries,
    /// The mistakes found without a provider.
    pub problems: Vec<Problem>,
    /// The input that is waited for.
    pub blocked: Option<Stop>,
    /// The new object, if this run has just validated and planned its create.
    pub rehearsed: Option<ResourceState>,
}

impl DesiredConfig {
    /// The triggers that call for a replacement of the record's object.
    pub fn fired<'a>(&'a self, record: &'a Record) -> Vec<Fired<'a>> {
        triggers::fired(&record.last_applied().triggers, &self.triggers)
    }

    /// A mistake in the spec is reported ahead of whatever else is in the way.
    pub fn invalid_or(&self, stop: Stop) -> Stop {
        if self.problems.is_empty() { stop } else { Stop::failed(Reason::InvalidSpec, self.problems.clone()) }
    }
}

/// Never stops, so that all the errors of a spec are reported at once. The record only takes note of causes.
pub async fn evaluate(pass: &Pass<'_>, block: &Block, record: &mut Record, notes: &mut Notes) -> DesiredConfig {
    let (manifest, spec) = (pass.manifest, &pass.manifest.spec);
    let mut inputs = inputs::gather(pass, pass.id(), spec, notes).await;
    let (fields, evaluation) =
        evaluate_fields(manifest.for_provider(), &spec.expressions, &inputs.scope, "spec.expressions").await;
    let mut written = config::convert(block, &fields, FOR_PROVIDER);
    written.problems.retain(|problem| !is_excused(pass, problem));
    notes.secrets.learn_config(&written.view);
    let mut kept_spec = None;
    if let Some(masked) = ephemeral::masked(manifest, block, &mut inputs.scope).await {
        let leaks = ephemeral::leaks(spec, block, &written.value, &masked.value);
        if !leaks.is_empty() {
            written.value = masked.value;
        }
        written.problems.extend(leaks);
        written.view = block.view(&block.without_write_only(written.value.clone())).marked_like(&written.view);
        kept_spec = Some(ephemeral::without_inputs(manifest));
    }
    let (mut triggers, triggering) = evaluate_triggers(spec, &inputs.scope).await;
    triggers.retain(|_, _| !pass.is_observer());
    notes.work = inputs.scope.work.clone();
    let (ignored, ignoring) = Ignored::parse(block, &pass.lifecycle.ignore_changes);
    let (ignoring, warnings): (Vec<_>, Vec<_>) = ignoring.into_iter().partition(Problem::is_error);
    notes.warnings.extend(warnings);
    notes.secret_inputs = inputs.for_secret(spec);
    // Tried on an object of unknowns, so that a mistyped key is found before anything is made.
    let keys = (spec.write_secret.is_some() && !notes.work.is_past_limit())
        .then(|| write_secret::contents(spec, block.unknown_view(), &notes.secret_inputs, &notes.work).err())
        .flatten();
    let mut applied = AppliedConfig::new(block, &written.value, kept_spec.as_ref().unwrap_or(manifest.raw_spec()));
    applied.triggers = triggers::to_keep(&triggers);
    applied.inherited = record.note_default_tags(block);
    if inputs.blocked.is_none() {
        let last = record.last_applied();
        if last.has_expressions() && last.config != applied.config {
            let today = Today { reader: pass.id().clone(), spec: spec.clone(), scope: inputs.scope };
            applied.moved = moved_by_inputs(last.clone(), block.clone(), today, written.view.clone()).await;
        }
        if fields.is_known() {
            let is_read = |path: &Path| spec.computed_fields().iter().any(|field| field.before_index().overlaps(path));
            record.recall_input_changes(&mut applied, is_read);
        }
    }
    let problems = [manifest.problems.clone(), inputs.problems, evaluation, written.problems, ignoring, triggering];
    DesiredConfig {
        written: written.value,
        view: written.view,
        is_evaluated: fields.is_known(),
        applied,
        ignored,
        triggers,
        problems: problems.into_iter().chain(keys).flatten().collect(),
        blocked: inputs.blocked,
        rehearsed: None,
    }
}

/// An observer makes nothing, so it needs none of the required fields.
fn is_excused(pass: &Pass, problem: &Problem) -> bool {
    pass.is_observer() && problem.reason == ProblemReason::MissingField
}

/// If the evaluation is cut short, any change may be an input's.
async fn moved_by_inputs(last: AppliedConfig, block: Block, today: Today, now: Value) -> Vec<Path> {
    blocking(move || last.moved_by_inputs(&block, &today, &now)).await.unwrap_or_else(|_| vec![Path::default()])
}

/// Reports our own findings and the provider's together. The provider sees only what the user wrote.
/// Returns whether it had nothing to say.
pub async fn validate(
    pass: &Pass<'_>,
    lease: &Lease,
    schema: &ResourceSchema,
    desired: &DesiredConfig,
    notes: &mut Notes,
) -> Step<bool> {
    let block = &schema.state.block;
    let reply = lease.validate_resource(schema, &block.fill_absent(desired.written.clone())).await;
    let ((), mut theirs) = translate(reply, &notes.translator(block, true)).map_err(|stop| desired.invalid_or(stop))?;
    let is_silent = theirs.is_empty();
    theirs
        .retain(|problem| !is_excused(pass, problem) && desired.problems.iter().all(|own| own.field != problem.field));
    check([desired.problems.clone(), theirs].concat(), Reason::InvalidSpec, &mut notes.warnings).map(|()| is_silent)
}

/// Stands for all that the provider's validation sees. `None` where it has to be asked every time.
pub fn validation_digest(record: &Record, target: &Target, desired: &DesiredConfig) -> Option<String> {
    // The record holds the key, so it must hold no digest of a write-only value.
    let has_write_only = target.block().without_write_only(desired.written.clone()) != desired.written;
    if record.key().is_empty() || has_write_only || !desired.problems.is_empty() || !desired.written.is_known() {
        return None;
    }
    // Of the settings only the location counts, or each new token would rewrite the record.
    let (binary, location) = (&target.connection.provider.binary, serde_json::json!(target.location));
    let seen = format!("{} {} {location} {}", binary.source, binary.version, desired.applied.config);
    Some(digest_of_text(record.key().as_bytes(), &seen))
}
