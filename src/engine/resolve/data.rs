//! Data inputs and ephemeral inputs: checking their arguments, and reading them when the time has come.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde_json::json;

use super::{
    ephemeral, evaluate_fields,
    inputs::{Inputs, field_of},
    provider::{self, Connection, Provider},
};
use crate::{
    engine::{
        Next, Verb,
        pass::{Notes, Pass},
        reads::Keeper,
        stop::{Step, Stop, check, translate},
    },
    manifest::{Class, Compiled, DataInput, Input, ObjectRef, Spec, config},
    plan::id::digest,
    plugin::{Borrower, Lease, provider::Outcome},
    schema::{Block, Field, Schema, names},
    status::{Problem, ProblemReason, Reason, diagnostics::Translator},
    value::Value,
};

/// One data input or ephemeral input of a resource or of a provider config.
pub struct Reading<'a> {
    pub reader: &'a ObjectRef,
    pub spec: &'a Spec,
    pub name: &'a str,
    pub source: &'a DataInput,
}

impl Reading<'_> {
    fn is_ephemeral(&self) -> bool {
        matches!(self.spec.inputs.get(self.name), Some(Input::Ephemeral(_)))
    }

    fn field(&self, rest: &str) -> String {
        format!("{}.{}{rest}", field_of(self.name), if self.is_ephemeral() { "ephemeral" } else { "data" })
    }

    /// The names of the resource inputs that it reads, also through other inputs.
    fn resources(&self) -> impl Iterator<Item = String> {
        let (mut found, mut pending) = (BTreeSet::new(), Vec::from_iter(reads(self.source)));
        while let Some(name) = pending.pop() {
            let query = self.spec.inputs.get(&name).and_then(Input::query);
            if found.insert(name) {
                pending.extend(query.into_iter().flat_map(reads));
            }
        }
        found.into_iter().filter(|name| matches!(self.spec.inputs.get(name), Some(Input::Resource(_))))
    }

    /// Equal for the inputs that may share an answer. A resource that has changed may have changed the answer too.
    fn key(&self, connection: &Connection, arguments: &Value, inputs: &Inputs) -> String {
        // The readers of an ephemeral resource must all get one value, whenever they run.
        let resources = self.resources().filter(|_| !self.is_ephemeral());
        let values =
            BTreeSet::from_iter(resources.filter_map(|name| Some(inputs.scope.get(&name)?.reveal().to_string())));
        let provider = json!([connection.config, connection.provider.binary.to_string(), connection.settings.revealed]);
        digest(&[], &json!([provider, self.source.type_name, arguments.reveal(), values]))
    }
}

pub struct Answer {
    pub view: Value,
    /// It cannot be read yet, so only the arguments that it sets are known.
    pub is_deferred: bool,
}

/// The names of the inputs that its expressions read.
fn reads(source: &DataInput) -> impl Iterator<Item = String> {
    source.expressions.values().flat_map(Compiled::variables)
}

/// The data inputs that are still to be read, each with the names that it reads.
#[derive(Default)]
pub struct Unread<'a>(BTreeMap<&'a String, (&'a DataInput, BTreeSet<String>)>);

impl<'a> Unread<'a> {
    pub fn add(&mut self, name: &'a String, source: &'a DataInput) {
        self.0.insert(name, (source, reads(source).collect()));
    }

    /// Removes one that reads none of the others. Those that are left in the end are in or behind a cycle.
    pub fn take_next(&mut self) -> Option<(&'a String, &'a DataInput)> {
        let (&name, _) = self.0.iter().find(|(_, (_, reads))| !reads.iter().any(|name| self.0.contains_key(name)))?;
        Some((name, self.0.remove(name)?.0))
    }

    pub fn into_names(self) -> impl Iterator<Item = &'a String> {
        self.0.into_keys()
    }
}

pub async fn read(pass: &Pass<'_>, reading: Reading<'_>, inputs: &Inputs, notes: &mut Notes) -> Step<Answer> {
    let source = reading.source;
    let config = source.config(reading.reader, reading.spec);
    let provider = provider::find(pass, &config, notes).await?;
    let schema = allowed_schema(pass, &reading, &provider, &config, notes)?;
    if !reading.is_ephemeral()
        && let Some(input) = source.expressions.values().find_map(|it| reading.spec.ephemeral_read_by(it))
    {
        return Err(Stop::problem(Reason::InvalidSpec, ephemeral::leak(&input, reading.field(".expressions"))));
    }
    let (fields, problems) =
        evaluate_fields(&source.arguments, &source.expressions, &inputs.scope, &reading.field(".expressions")).await;
    let written = config::convert(&schema.block, &fields, &reading.field(".arguments"));
    check([problems, written.problems].concat(), Reason::InvalidSpec, &mut notes.warnings)?;
    notes.secrets.learn_config(&written.view);

    let arguments = schema.block.fill_absent(written.value.clone());
    let is_due = !pass.is_offline
        && inputs.blocked.is_none()
        && inputs.problems.is_empty()
        && arguments.is_known()
        && !reads(source).any(|name| inputs.pending.contains(&name));
    let mut result = None;
    if pass.verb == Verb::Validate {
        let lease = provider::unconfigured(pass, &provider, notes).await?;
        validate(&reading, &lease, &schema, &arguments, notes).await?;
    } else if is_due
        && let connection = provider::connect(pass, provider, &config, notes).await?
        && connection.is_known()
    {
        let lease = lease(pass, &reading, &connection, notes).await?;
        validate(&reading, &lease, &schema, &arguments, notes).await?;
        let (key, type_name) = (reading.key(&connection, &arguments, inputs), &source.type_name);
        let reply = if reading.is_ephemeral() {
            let keeper =
                Keeper { lease: lease.clone(), type_name: type_name.clone(), clock: pass.engine.clock.clone() };
            pass.reads.open(&key, keeper, lease.open(type_name, &schema, &arguments)).await
        } else {
            pass.reads.read(&(key + &pass.request.read_epoch), lease.read_data(type_name, &schema, &arguments)).await
        };
        match accept(&reading, reply, &schema, notes) {
            // It may be looking for what another input is about to make.
            Err(stop) if stop.reason == Reason::WaitingForDependency && !inputs.pending.is_empty() => {}
            fetched => result = Some(fetched?),
        }
    }
    let is_deferred = result.is_none();
    let view = result.unwrap_or_else(|| foreseen(&schema.block, written.value));
    // There is no telling what a data source computes from a secret.
    let is_secret = written.view.has_secret() || reading.is_ephemeral();
    Ok(Answer { view: if is_secret { view.map_children(Value::secret) } else { view }, is_deferred })
}

/// The view of a result of which only the arguments that were written are known.
fn foreseen(block: &Block, written: Value) -> Value {
    let filled = block.map_fields(written.clone(), &|field: &Field, value: Value| match value.is_null() {
        true if field.computed => Value::Unknown,
        true => field.absent(),
        false => value,
    });
    let is_set = |field: &Field| !written.get(&field.name).is_null();
    block.view(&block.object(|field| if is_set(field) { filled.get(&field.name).clone() } else { Value::Unknown }))
}

/// An ephemeral resource keeps its lease. Were that the pass's own, the pass would go on in a side process.
async fn lease(pass: &Pass<'_>, reading: &Reading<'_>, connection: &Connection, notes: &mut Notes) -> Step<Lease> {
    if !reading.is_ephemeral() {
        return provider::main_lease(pass, connection, notes).await;
    }
    let (borrower, holds_a_process) = (&Borrower::new(pass.borrower.priority), pass.borrower.holds_a_lease());
    provider::main_lease(&Pass { borrower, holds_a_process, ..pass.clone() }, connection, notes).await
}

/// The schema of its type, if the reader may use that.
fn allowed_schema(
    pass: &Pass,
    reading: &Reading,
    provider: &Provider,
    config: &ObjectRef,
    notes: &Notes,
) -> Step<Arc<Schema>> {
    let type_name = reading.source.type_name.as_str();
    let (Provider { schemas, spec, .. }, is_ephemeral) = (provider, reading.is_ephemeral());
    let (what, found, list, patterns) = match is_ephemeral {
        true => ("ephemeral resource", schemas.ephemeral(type_name), "ephemeralResources", &spec.ephemeral_resources),
        false => ("data source", schemas.data_source(type_name), "dataSources", &spec.data_sources),
    };
    let Some(schema) = found.map_err(|error| Stop::unavailable(&error, &notes.secrets))? else {
        let complaint = format!("provider {} has no {what} {type_name}", provider.binary);
        let problem = Problem::at(ProblemReason::InvalidValue, reading.field(".type"), complaint);
        let nearest = match is_ephemeral {
            true => names::nearest(type_name, schemas.ephemeral_names()),
            false => names::nearest(type_name, schemas.data_source_names()),
        };
        return Err(Stop::problem(Reason::InvalidSpec, problem.did_you_mean(nearest)));
    };
    let listed = patterns.iter().any(|pattern| wildmatch::WildMatch::new(pattern).matches(type_name));
    if !pass.engine.policy.allows_any_data_source && !listed {
        let complaint = format!("the Provider does not list {type_name} in spec.{list}");
        return Err(Stop::invalid_spec(ProblemReason::NotAllowed, reading.field(".type"), complaint));
    }
    if reading.reader.class() == Class::ClusterProviderConfig && config.class() != Class::ClusterProviderConfig {
        let field = reading.field(".providerConfigRef");
        return Err(Stop::invalid_spec(ProblemReason::NotAllowed, field, "must name a ClusterProviderConfig"));
    }
    Ok(schema)
}

async fn validate(
    reading: &Reading<'_>,
    lease: &Lease,
    schema: &Schema,
    arguments: &Value,
    notes: &mut Notes,
) -> Step<()> {
    let reply = match reading.is_ephemeral() {
        true => lease.validate_ephemeral(&reading.source.type_name, schema, arguments).await,
        false => lease.validate_data(&reading.source.type_name, schema, arguments).await,
    };
    let root = &reading.field(".arguments");
    let ((), problems) = translate(reply, &Translator { root, ..notes.translator(&schema.block, true) })?;
    check(located(reading, problems), Reason::InvalidSpec, &mut notes.warnings)
}

/// The view of a provider's answer. Each reader has its own names for fields, and its own secrets.
fn accept(reading: &Reading, reply: Outcome<Value>, schema: &Schema, notes: &mut Notes) -> Step<Value> {
    let root = &reading.field(".arguments");
    let (state, mut problems) = translate(reply, &Translator { root, ..notes.translator(&schema.block, false) })?;
    if problems.iter().all(|problem| !problem.is_error()) && (state.is_null() || !state.is_known()) {
        problems.push(Problem::error(ProblemReason::ProviderBug, "", "the provider returned no whole result"));
    }
    check(located(reading, problems), Reason::WaitingForDependency, &mut notes.warnings)
        .map_err(|stop| stop.then(Next::Retry))?;
    let view = schema.block.view(&state);
    notes.secrets.learn_input(&view);
    Ok(notes.secrets.mark_fetched(view))
}

/// A problem that names no argument belongs to the input as a whole.
fn located(reading: &Reading, problems: Vec<Problem>) -> Vec<Problem> {
    let locate = |problem: Problem| match problem.field.as_str() {
        "" => {
            Problem { severity: problem.severity, ..Problem::at(problem.reason, reading.field(""), &problem.message) }
        }
        _ => problem,
    };
    problems.into_iter().map(locate).collect()
}
