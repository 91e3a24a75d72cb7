//! Data inputs: checking their arguments, and reading them when the time has come.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    evaluate_fields,
    inputs::{Inputs, field_of},
    provider::{self, Provider},
};
use crate::{
    engine::{
        Next, Verb,
        pass::{Notes, Pass},
        stop::{Step, Stop, check, translate},
    },
    manifest::{Class, Compiled, DataInput, ObjectRef, Spec, config},
    plugin::Lease,
    schema::{Schema, names},
    status::{Problem, ProblemReason, Reason, diagnostics::Translator},
    value::Value,
};

/// One data input of a resource or of a provider config.
pub struct Reading<'a> {
    pub reader: &'a ObjectRef,
    pub spec: &'a Spec,
    pub name: &'a str,
    pub source: &'a DataInput,
}

impl Reading<'_> {
    fn field(&self, rest: &str) -> String {
        format!("{}.data{rest}", field_of(self.name))
    }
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

/// The result of a data input. Its attributes are unknown while it cannot be read yet.
pub async fn read(pass: &Pass<'_>, reading: Reading<'_>, inputs: &Inputs, notes: &mut Notes) -> Step<Value> {
    let source = reading.source;
    let config = source.config(reading.reader, reading.spec);
    let provider = provider::find(pass, &config, notes).await?;
    let schema = allowed_schema(pass, &reading, &provider, &config, notes)?;
    let (fields, problems) =
        evaluate_fields(&source.arguments, &source.expressions, &inputs.scope, &reading.field(".expressions")).await;
    let written = config::convert(&schema.block, &fields, &reading.field(".arguments"));
    check([problems, written.problems].concat(), Reason::InvalidSpec, &mut notes.warnings)?;
    notes.secrets.learn_config(&written.view);
    let arguments = schema.block.fill_absent(written.value);
    let is_due = !pass.is_offline
        && inputs.blocked.is_none()
        && inputs.problems.is_empty()
        && arguments.is_known()
        && !reads(source).any(|name| inputs.pending.contains(&name));
    let mut view = schema.block.unknown_view();
    if pass.verb == Verb::Validate {
        let lease = provider::unconfigured(pass, &provider, notes).await?;
        validate(&reading, &lease, &schema, &arguments, notes).await?;
    } else if is_due
        && let connection = provider::connect(pass, provider, &config, notes).await?
        && connection.is_known()
    {
        let lease = provider::main_lease(pass, &connection, notes).await?;
        validate(&reading, &lease, &schema, &arguments, notes).await?;
        match fetch(&reading, &lease, &schema, &arguments, notes).await {
            // It may be looking for what another input is about to make.
            Err(stop) if stop.reason == Reason::WaitingForDependency && !inputs.pending.is_empty() => {}
            fetched => view = fetched?,
        }
    }
    // There is no telling what a data source computes from a secret.
    Ok(if written.view.has_secret() { view.map_children(Value::secret) } else { view })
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
    let found = provider.schemas.data_source(type_name).map_err(|error| Stop::unavailable(&error, &notes.secrets))?;
    let Some(schema) = found else {
        let complaint = format!("provider {} has no data source {type_name}", provider.binary);
        let problem = Problem::at(ProblemReason::InvalidValue, reading.field(".type"), complaint);
        let nearest = names::nearest(type_name, provider.schemas.data_source_names());
        return Err(Stop::problem(Reason::InvalidSpec, problem.did_you_mean(nearest)));
    };
    let listed = provider.spec.data_sources.iter().any(|pattern| wildmatch::WildMatch::new(pattern).matches(type_name));
    if !pass.engine.policy.allows_any_data_source && !listed {
        let complaint = format!("the Provider does not list {type_name} in spec.dataSources");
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
    let reply = lease.validate_data(&reading.source.type_name, schema, arguments).await;
    let root = &reading.field(".arguments");
    let ((), problems) = translate(reply, &Translator { root, ..notes.translator(&schema.block, true) })?;
    check(located(reading, problems), Reason::InvalidSpec, &mut notes.warnings)
}

async fn fetch(
    reading: &Reading<'_>,
    lease: &Lease,
    schema: &Schema,
    arguments: &Value,
    notes: &mut Notes,
) -> Step<Value> {
    let reply = lease.read_data(&reading.source.type_name, schema, arguments).await;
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
