//! `approve`: shows a plan that waits in a cluster, and releases exactly that plan.

use std::{
    io::{self, IsTerminal},
    process::ExitCode,
    sync::Arc,
};

use anyhow::{Context, bail, ensure};

use crate::{
    cli::local::state::Wanted,
    manifest::{APPROVE_ANNOTATION, Manifest, ObjectRef},
    runner::{Unit, action::PlannedAction},
    status::{ConditionType, Status},
    store::access::{Access, Address},
    ui::{render, terminal},
};

/// The controller may write the status at any time without changing the plan.
const MAX_TRIES: usize = 8;

pub struct Approval {
    pub address: Address,
    pub resource: String,
    pub namespace: Option<String>,
    /// The plan that the person has already seen.
    pub plan: Option<String>,
    pub yes: bool,
    pub json: bool,
}

pub async fn approve(approval: Approval) -> anyhow::Result<ExitCode> {
    let wanted = Wanted::parse(&approval.resource)?;
    let access = Access::connect(&approval.address).await?;
    let namespace = approval.namespace.as_ref().unwrap_or(&access.default_namespace);
    let id = access.resolve(wanted.kind, wanted.provider, namespace, wanted.name).await?;
    let object = access.object(&id).await?.with_context(|| format!("there is no {id} in the namespace {namespace}"))?;
    let (unit, plan) = waiting_plan(&id, &object)?;
    let shown = render::resources([&unit]);
    if approval.json || !approval.yes && !io::stdout().is_terminal() {
        terminal::tell(&shown);
    } else {
        terminal::print(&shown)?;
    }
    if let Some(expected) = approval.plan.filter(|expected| *expected != plan) {
        bail!("nothing was approved: the plan that waits is {plan}, not {expected}");
    }
    let what = format!("plan {plan}, {} {}", PlannedAction::of(&unit).phrase(), render::title(&id));
    if !approval.yes {
        ensure!(io::stdin().is_terminal(), "nothing was approved: there is no terminal to ask on. Give --yes");
        ensure!(terminal::confirm(&format!("Approve {what}?")).await, "cancelled; nothing was approved");
    }
    annotate(&access, &id, object, &plan).await?;
    if approval.json {
        terminal::print_json(&render::item(&id, &unit.status()))?;
    } else {
        terminal::print(&terminal::harmless(&format!("Approved {what}. The controller now carries it out.\n")))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn waiting_plan(id: &ObjectRef, object: &Arc<Manifest>) -> anyhow::Result<(Unit, String)> {
    let status = Status::clone(object.status());
    ensure!(object.is_observed(), "the controller has not yet planned the latest edit of {id}; try again");
    let synced = status.condition(ConditionType::Synced).map(|it| format!("{} {}", it.reason, it.message));
    let unit = Unit::reported(id.clone(), object.clone(), status);
    let plan = unit.awaited_approval().with_context(|| {
        format!("{id} has no plan that an approval would release: {}", synced.unwrap_or_default().trim_end())
    })?;
    Ok((unit, plan))
}

async fn annotate(access: &Access, id: &ObjectRef, mut object: Arc<Manifest>, plan: &str) -> anyhow::Result<()> {
    for _ in 0..MAX_TRIES {
        if access.annotate(&object, APPROVE_ANNOTATION, plan).await? {
            return Ok(());
        }
        let is_same = |newer: &Arc<Manifest>| {
            newer.metadata.uid == object.metadata.uid
                && waiting_plan(id, newer).is_ok_and(|(_, current)| current == plan)
        };
        let newer = access.object(id).await?.filter(is_same);
        object = newer.context("nothing was approved: the plan changed after it was shown. Run the command again")?;
    }
    bail!("nothing was approved: {id} keeps changing")
}
