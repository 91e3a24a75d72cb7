//! Destroying what a scenario made, one object at a time, and reading each again while what it depends on is still there.

use std::{collections::HashSet, time::Duration};

use anyhow::Result;
use bytes::Bytes;

use super::{
    bench::Bench,
    forgery,
    results::{Findings, Gone},
    step::{approve, complaints, unit},
};
use crate::{
    engine::{Done, RecordSummary, Request, Verb},
    manifest::ObjectRef,
    store::RecordStore,
};

/// A cloud may show a deleted object for a moment.
const PAUSES: [Duration; 3] = [Duration::from_millis(200), Duration::from_millis(600), Duration::from_millis(1200)];

pub const LEFT_IN_PLACE: &str = "left in place, because it was imported or its lifecycle says so";

enum Presence {
    Gone,
    There,
    Unreadable(String),
}

pub async fn subject(bench: &mut Bench<'_>, findings: &mut Findings) -> Result<()> {
    let replaced = std::mem::take(&mut bench.replaced);
    destroy(bench, &bench.scenario.steps[0].subject.id, replaced, findings).await?;
    bench.has_abandoned |= findings.gone.iter().any(|(_, gone)| *gone == Gone::Abandoned);
    Ok(())
}

/// Readers go first, and otherwise the last in the list.
pub async fn given(bench: &mut Bench<'_>, findings: &mut Findings) -> Result<()> {
    let Some(scene) = bench.applied else { return Ok(()) };
    let mut left = Vec::from_iter(bench.scenario.given.iter().map(|object| &object.id));
    // Deleting what is no resource plans nothing, and leaves only the order.
    let run = bench.plan(scene, Some(&ObjectRef::default())).await?;
    let is_read = |id: &ObjectRef, left: &[&ObjectRef]| {
        let mut readers = run.units.iter().enumerate().filter(|(_, unit)| left.contains(&&unit.id));
        readers.any(|(at, _)| run.inputs(at).any(|input| input.id == *id))
    };
    while let Some(at) = left.iter().rposition(|id| !is_read(id, &left)) {
        destroy(bench, left.remove(at), Vec::new(), findings).await?;
    }
    Ok(())
}

/// `earlier` has the records of the objects that this one replaced.
async fn destroy(bench: &Bench<'_>, id: &ObjectRef, earlier: Vec<Bytes>, findings: &mut Findings) -> Result<()> {
    let (Some(scene), Some(record)) = (bench.applied, bench.store.read(id)?) else { return Ok(()) };
    let run = bench.plan(scene, Some(id)).await?;
    let unit = unit(&run, id)?;
    approve(unit);
    run.apply().await;
    let is_abandoned = unit.state().done.contains(&Done::Abandoned);
    let (mut gone, mut deleted) = (Gone::Held, earlier);
    if unit.state().record.is_some() {
        let complaints = complaints(&unit.status());
        findings.failures.extend(complaints.iter().map(|text| format!("{id} was not deleted: {text}")));
        gone = Gone::Failed;
    } else if is_abandoned {
        findings.notes.push(format!("{id} is {LEFT_IN_PLACE}"));
        gone = Gone::Abandoned;
    } else if !bench.scenario.checks_gone {
        gone = Gone::Off;
    }
    if bench.scenario.checks_gone {
        // An old object with the id of a later one reads as that one.
        let mut seen = HashSet::new();
        if gone == Gone::Held {
            deleted.push(record);
        } else {
            seen.extend(remote_id(&record));
        }
        for old in deleted.into_iter().rev() {
            if remote_id(&old).is_none_or(|id| seen.insert(id)) {
                let found = verify(bench, id, &run.request_for(unit), old, findings).await?;
                gone = if gone == Gone::Held || found == Gone::Failed { found } else { gone };
            }
        }
    }
    findings.notes.dedup();
    findings.gone.push((id.clone(), gone));
    Ok(())
}

fn remote_id(record: &[u8]) -> Option<String> {
    RecordSummary::of(record).ok()?.status.id
}

/// Puts the record back if its object is still there, unless a later object has taken its place.
async fn verify(bench: &Bench<'_>, id: &ObjectRef, request: &Request, old: Bytes, out: &mut Findings) -> Result<Gone> {
    let mut presence = read(bench, request, &old).await;
    if matches!(presence, Presence::There) {
        if let Some(why) = why_blind(bench, request, &old).await {
            out.notes.push(format!("whether {id} is gone cannot be checked: {why}"));
            return Ok(Gone::Uncheckable);
        }
        for pause in PAUSES {
            if matches!(presence, Presence::There) {
                tokio::time::sleep(pause).await;
                presence = read(bench, request, &old).await;
            }
        }
    }
    Ok(match presence {
        Presence::Gone => Gone::Held,
        Presence::Unreadable(why) => {
            out.notes.push(format!("whether {id} is gone cannot be checked, because reading it fails: {why}"));
            Gone::Uncheckable
        }
        Presence::There => {
            let name = remote_id(&old).map(|name| format!(" {name:?}")).unwrap_or_default();
            let mut line = format!("{id}: the provider reported the object{name} deleted, and still finds it");
            match bench.store.read(id)? {
                Some(_) => line.push_str("; no record holds it, so delete it yourself"),
                None => bench.store.put(id, Some(&old)).map(drop)?,
            }
            out.failures.push(line);
            Gone::Failed
        }
    })
}

/// Why finding the object proves nothing, if that is so.
async fn why_blind(bench: &Bench<'_>, request: &Request, record: &[u8]) -> Option<&'static str> {
    let Some(forged) = forgery::forged(record) else { return Some("it still reads, but has no id or name to go by") };
    let is_found = matches!(read(bench, request, &forged).await, Presence::There);
    is_found.then_some("the provider also finds an object that never existed")
}

async fn read(bench: &Bench<'_>, request: &Request, record: &Bytes) -> Presence {
    let call = bench.shared.engine.run(Verb::PlanDelete, Request { record: Some(record.clone()), ..request.clone() });
    let outcome = bench.shared.stop.insisted.run_until_cancelled(bench.progress.reminding("reading", call)).await;
    match outcome.unwrap_or_default().status {
        // A deletion is planned only after a good read.
        status if status.plan.is_none() => Presence::Unreadable(complaints(&status).join("; ")),
        status if status.at_provider.is_some() => Presence::There,
        _ => Presence::Gone,
    }
}
