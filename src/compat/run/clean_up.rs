//! Destroying what a scenario made, one object at a time, and reading each again while what it depends on is still there.

use std::time::Duration;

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
};

/// A cloud may show a deleted object for a moment.
const PAUSES: [Duration; 3] = [Duration::from_millis(200), Duration::from_millis(600), Duration::from_millis(1200)];

enum Presence {
    Gone,
    There,
    Unreadable(String),
}

pub async fn subject(bench: &mut Bench<'_>, findings: &mut Findings) -> Result<()> {
    let replaced = std::mem::take(&mut bench.replaced);
    destroy(bench, &bench.scenario.steps[0].subject.id, replaced, findings).await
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
    if unit.state().record.is_some() {
        let complaints = complaints(&unit.status());
        findings.failures.extend(complaints.iter().map(|text| format!("{id} was not deleted: {text}")));
        findings.gone.push((id.clone(), Gone::Failed));
        return Ok(());
    }
    let gone = if unit.state().done.contains(&Done::Abandoned) {
        findings.notes.push(format!("{id} is left in place, because it was imported or its lifecycle says so"));
        Gone::Abandoned
    } else if bench.scenario.checks_gone {
        let mut worst = Gone::Held;
        for record in [record].into_iter().chain(earlier) {
            if worst == Gone::Held {
                worst = verify(bench, id, &run.request_for(unit), record, findings).await?;
            }
        }
        worst
    } else {
        Gone::Off
    };
    findings.gone.push((id.clone(), gone));
    Ok(())
}

/// Puts the record back if its object is still there.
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
            let name = RecordSummary::of(&old).ok().and_then(|summary| summary.status.id);
            let name = name.map(|name| format!(" {name:?}")).unwrap_or_default();
            out.failures.push(format!("{id}: the provider reported the object{name} deleted, and still finds it"));
            bench.store.put(id, Some(&old))?;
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
