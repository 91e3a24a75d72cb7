//! The children that an instance wants.

use std::{collections::HashMap, sync::Arc};

use bytes::Bytes;
use sha2::{Digest, Sha256};

use super::offer::Offer;
use crate::{
    engine::{InstanceRecord, Related, Request, Stop, Verb},
    manifest::{Class, Input, Manifest, ObjectRef, interface::variable_field},
    module::child::{self, Wanted},
    runner::{Context, expand::Expander, surroundings::Surroundings},
    schema::names,
    source::SourceError,
    statefile::StateFile,
    status::{Problem, ProblemReason, Reason},
    terraform::{Facts, Fate, InstanceFacts, Lowered, Purpose},
    value::Value,
};

/// All of them are in one record, and in one status while they wait for an approval.
const MAX_CHILDREN: usize = 1000;

pub struct Expansion {
    pub lowered: Lowered,
    pub wanted: Vec<Wanted>,
    /// What moves to other types do to the records.
    pub records: Vec<(ObjectRef, Option<Bytes>)>,
    pub warnings: Vec<Problem>,
    /// For plans of the children: its store has those records, and its Providers list the module's types.
    pub context: Context,
}

impl Expansion {
    pub fn fates(&self) -> HashMap<ObjectRef, Fate> {
        self.lowered.orphans.iter().filter_map(|orphan| Some((orphan.holder.clone()?, orphan.fate.clone()))).collect()
    }

    /// The children whose records were copied to other types.
    pub fn superseded(&self) -> impl Iterator<Item = &ObjectRef> {
        self.lowered.placements.iter().filter_map(|it| it.holder.as_ref().filter(|holder| **holder != it.object))
    }
}

/// `request` has the instance, and `context` has all that it needs among its surroundings.
pub async fn expand(
    context: &Context,
    offer: &Offer,
    request: &Request,
    record: &InstanceRecord,
    purpose: Purpose,
) -> Result<Expansion, Stop> {
    expand_from(context, offer, request, record, purpose, None).await
}

/// The objects of a state file take the place of the inventory's.
pub async fn expand_from(
    context: &Context,
    offer: &Offer,
    request: &Request,
    record: &InstanceRecord,
    purpose: Purpose,
    state: Option<StateFile>,
) -> Result<Expansion, Stop> {
    let (facts, mut warnings) = instance_facts(context, offer, request, purpose).await?;
    let mut around = Surroundings::clone(&context.surroundings);
    let providers = offer.providers(&context.engine, &|id| Some(context.surroundings.objects.get(id)?.object.clone()));
    around.objects.extend(providers.into_iter().map(|(id, provider)| (id, Related::of(provider))));
    let context = Context { surroundings: Arc::new(around), ..context.clone() };
    let mut existing = record.inventory.existing();
    existing.extend(state.iter().flat_map(|state| &state.instances).map(|it| (it.address.clone(), None)));
    let mut expander = Expander::new(&offer.configuration, context, purpose, state);
    let seed = Sha256::digest(format!("{} seed", record.key()));
    expander.facts = Facts {
        purpose,
        existing,
        time: record.inventory.time.clone(),
        seed: std::array::from_fn(|at| seed[at]),
        is_applying: true,
        instance: Some(facts),
        ..Facts::default()
    };
    let mut result = expander.complete().await;
    if let (Ok(lowered), Some(facts)) = (&result, &mut expander.facts.instance)
        && has_condition_on_inputs(lowered, facts)
    {
        facts.pins_inputs = true;
        result = expander.complete().await;
    }
    let reason = if expander.has_failed_call { Reason::ReadFailed } else { Reason::InvalidSpec };
    let failed = |errors: Vec<SourceError>| errors.iter().map(|error| problem(error, offer, reason)).collect();
    let lowered = result.map_err(|errors| Stop::failed(reason, failed(errors)))?;
    let count = lowered.objects.iter().filter(|object| object.id.class() == Class::Resource).count();
    if count > MAX_CHILDREN {
        let complaint = format!("{count} resources are more than the limit of {MAX_CHILDREN} for an instance");
        return Err(Stop::invalid_spec(ProblemReason::TooLarge, "spec.variables", complaint));
    }
    warnings.extend(lowered.warnings.iter().map(|it| Problem::error(ProblemReason::InvalidValue, "", it).warning()));
    let (wanted, records) = (child::wanted(&lowered), expander.overlay.changes());
    Ok(Expansion { lowered, wanted, records, warnings, context: expander.context })
}

fn problem(error: &SourceError, offer: &Offer, reason: Reason) -> Problem {
    match offer.interface.exposed().map(|(name, _)| variable_field(name)).find(|field| *field == error.field) {
        Some(field) => {
            Problem::at(ProblemReason::InvalidValue, field, format!("{} ({})", error.message, error.location))
        }
        None if reason == Reason::ReadFailed => Problem::error(ProblemReason::ProviderError, "", error.to_string()),
        None => Problem::error(ProblemReason::InvalidValue, "", error.to_string()),
    }
}

/// A child that read such an input itself would take a new value before the condition had seen it.
fn has_condition_on_inputs(lowered: &Lowered, facts: &InstanceFacts) -> bool {
    let inputs = Vec::from_iter(facts.inputs.values().filter_map(|(_, object)| object.as_ref()));
    let reads_one = |needs: std::collections::BTreeSet<ObjectRef>| inputs.iter().any(|input| needs.contains(input));
    !inputs.is_empty() && lowered.conditions.iter().any(|it| reads_one(it.formula.object.parse().direct_needs()))
}

/// With the warnings about them.
async fn instance_facts(
    context: &Context,
    offer: &Offer,
    request: &Request,
    purpose: Purpose,
) -> Result<(InstanceFacts, Vec<Problem>), Stop> {
    let instance: &Manifest = &request.manifest;
    let (configs, mut problems) = offer.configs(instance);
    problems.extend(instance.problems.iter().cloned());
    if !names::is_label(&instance.id.name.replace('.', "-")) {
        let complaint = "the name becomes a label of each child, so it can have at most 63 characters";
        problems.push(Problem::at(ProblemReason::InvalidValue, "metadata.name", complaint));
    }
    if !problems.is_empty() {
        return Err(Stop::failed(Reason::InvalidSpec, problems));
    }
    let (related, shared) = (context.surroundings.objects.clone(), Some(context.reads.clone()));
    let verb = if purpose == Purpose::Validate { Verb::Validate } else { Verb::Plan };
    let (mut variables, values) =
        context.engine.variables(verb, &Request { related, shared, ..request.clone() }).await?;
    let problems = offer.interface.check(&variables);
    if problems.iter().any(Problem::is_error) {
        return Err(Stop::failed(Reason::InvalidSpec, problems));
    }
    variables.extend(offer.revision.variables.iter().map(|(name, value)| (name.clone(), Value::from(value))));
    let object = |name: &String| match instance.spec.inputs.get(name)? {
        input @ Input::Resource(_) => input.target(&instance.id).ok()?,
        _ => None,
    };
    let expressions = instance.spec.expressions.iter();
    let facts = InstanceFacts {
        id: instance.id.clone(),
        variables,
        expressions: expressions.filter_map(|(path, it)| Some((path.parse().ok()?, it.get().ok()?.clone()))).collect(),
        inputs: values.into_iter().map(|(name, value)| (name.clone(), (value, object(&name)))).collect(),
        configs,
        pins_inputs: false,
    };
    Ok((facts, problems))
}
