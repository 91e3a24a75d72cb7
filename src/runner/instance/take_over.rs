//! Makes the records of an instance and its children from a state file. Nothing here writes.

use std::sync::Arc;

use bytes::Bytes;

use super::{
    expansion::{self, Expansion},
    offer::Offer,
    outputs,
};
use crate::{
    engine::{InstanceRecord, Related, Request, Stop},
    manifest::{Manifest, ObjectRef, stack::Stack},
    runner::{Context, Goal, Run, View, surroundings::Surroundings},
    statefile::{StateFile, StateOutput},
    status::Reason,
    terraform::{Lowered, Purpose},
    value::Value,
};

pub struct TakenOver {
    pub lowered: Lowered,
    /// The instance's own comes last. There are none without a state file.
    pub records: Vec<(ObjectRef, Bytes)>,
}

/// `stack` has all that the instance reads, and no resource. Without a state file, the instance is only checked.
pub async fn take_over(
    context: Context,
    stack: &Stack,
    offer: &Offer,
    instance: Arc<Manifest>,
    state: Option<StateFile>,
) -> Result<TakenOver, Stop> {
    let objects = stack.objects.iter().map(|(id, object)| (id.clone(), Related::of(object.parse())));
    let around = Arc::new(Surroundings { objects: objects.collect(), ..Surroundings::default() });
    let context = Context { store: around.clone(), surroundings: around, ..context };
    let mut record = InstanceRecord::open(&instance.id, None).map_err(Stop::invalid_record)?;
    record.take_in(&instance, &context.engine.clock().now_text());
    let heading = state.as_ref().map(|state| state.heading.clone());
    let request = Request { manifest: instance.clone(), ..Request::default() };
    let Expansion { mut lowered, wanted, records, context, .. } =
        expansion::expand_from(&context, offer, &request, &record, Purpose::Convert, state).await?;
    let Some(heading) = heading else { return Ok(TakenOver { lowered, records: Vec::new() }) };

    let inventory = &mut record.inventory;
    (inventory.module, inventory.revision) = (offer.revision.module.clone(), offer.id.clone());
    wanted.iter().for_each(|wanted| inventory.put(wanted.entry()));
    inventory.reads = outputs::sources(&lowered).into_iter().collect();

    // No cloud is called, so an output that reads a data source is as Terraform last wrote it.
    lowered.outputs.iter_mut().for_each(|output| output.is_provisional |= output.reads_data());
    let stack = Stack::new(lowered.objects.clone()).map_err(|it| Stop::new(Reason::InvalidSpec, it[0].to_string()))?;
    let goal = |id: &ObjectRef| id.has_record().then_some(Goal::Converge);
    let run = Run::of_chosen(context.clone(), stack, goal);
    let run = run.map_err(|error| Stop::new(Reason::InvalidSpec, format!("{error:#}")))?;
    let mut values = run.outputs(&lowered, View::Recorded, &mut Vec::new()).await;
    for output in lowered.outputs.iter().filter(|output| output.is_provisional) {
        let name = &output.formula.object.id.name;
        let written = || {
            let entry: StateOutput = serde_json::from_str(heading.outputs.get(name)?.get()).ok()?;
            let value = Value::from(&serde_json::from_str::<serde_json::Value>(entry.value.get()).ok()?);
            Some(if entry.sensitive || output.is_sensitive { value.secret() } else { value })
        };
        if let Some((entries, value)) = values.entries_mut().zip(written()) {
            entries.insert(name.clone(), value);
        }
    }
    record.outputs = values.is_known().then_some(values);

    let own = record.seal(None, context.engine.clock().now()).map(|(bytes, _)| (instance.id.clone(), bytes));
    let children = records.into_iter().filter_map(|(id, record)| Some((id, record?)));
    Ok(TakenOver { lowered, records: children.chain(own).collect() })
}
