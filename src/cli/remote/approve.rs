//! `approve`: shows the plans that wait in a cluster, and releases exactly those plans.

use std::{
    io::{self, IsTerminal},
    process::ExitCode,
    sync::Arc,
};

use anyhow::{Context, bail, ensure};
use clap::Args;

use super::{Kube, Namespaces, absence, note_forbidden, resolve};
use crate::{
    cli::{Common, Format},
    manifest::{Class, Manifest},
    runner::{Unit, action::PlannedAction},
    status::{ConditionType, Status},
    store::access::{Access, visible::Scope},
    ui::{render, terminal},
};

/// The controller may write the status at any time without changing the plan.
const MAX_TRIES: usize = 8;

#[derive(Args)]
pub struct Approve {
    /// The resource; KIND.PROVIDER/NAME where two providers have that kind
    #[arg(value_name = "KIND/NAME", required_unless_present = "selector", conflicts_with = "all_namespaces")]
    resource: Option<String>,
    /// Approve only if the waiting plan has this id
    #[arg(value_name = "PLAN_ID")]
    plan: Option<String>,
    /// Instead, all the resources and instances with these labels, such as team=shop,tier!=db
    #[arg(short = 'l', long, value_name = "SELECTOR", conflicts_with = "resource")]
    selector: Option<String>,
    #[command(flatten)]
    namespaces: Namespaces,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    kube: Kube,
}

struct Waiting {
    unit: Unit,
    plan: String,
}

impl Waiting {
    fn of(object: &Arc<Manifest>) -> anyhow::Result<Self> {
        let (id, status) = (&object.id, Status::clone(object.status()));
        ensure!(object.is_observed(), "the controller has not yet planned the latest edit of {id}; try again");
        let synced = status.condition(ConditionType::Synced).map(|it| format!("{} {}", it.reason, it.message));
        let unit = Unit::reported(id.clone(), object.clone(), status);
        let plan = unit.awaited_approval().with_context(|| {
            format!("{id} has no plan that an approval would release: {}", synced.unwrap_or_default().trim_end())
        })?;
        Ok(Self { unit, plan })
    }

    fn describe(&self) -> String {
        format!("plan {}, {} {}", self.plan, PlannedAction::of(&self.unit).phrase(), render::title(&self.unit.id))
    }

    async fn release(&self, access: &Access) -> anyhow::Result<()> {
        let (id, mut object) = (&self.unit.id, self.unit.manifest.clone());
        for _ in 0..MAX_TRIES {
            if access.approve(&object, &self.plan).await? {
                return Ok(());
            }
            let is_same = |newer: &Arc<Manifest>| {
                newer.metadata.uid == object.metadata.uid && Self::of(newer).is_ok_and(|it| it.plan == self.plan)
            };
            let newer = access.object(id).await?.filter(is_same);
            object = newer.context("the plan changed after it was shown. Run the command again")?;
        }
        bail!("{id} keeps changing")
    }
}

impl Approve {
    pub async fn run(self, common: &Common) -> anyhow::Result<ExitCode> {
        let Self { resource, plan, selector, namespaces, yes, kube } = self;
        let (access, json) = (Access::connect(&kube.into()).await?, common.output == Format::Json);
        let namespace = namespaces.one(&access);
        let waiting = match &resource {
            Some(wanted) => {
                let id = resolve(&access, wanted, namespace).await?;
                vec![Waiting::of(&access.object(&id).await?.with_context(|| absence(&id))?)?]
            }
            None => select(&access, namespace, &selector.unwrap_or_default()).await?,
        };
        let shown = render::resources(waiting.iter().map(|it| &it.unit));
        if json || !yes && !io::stdout().is_terminal() {
            terminal::tell(&shown);
        } else {
            terminal::print(&shown)?;
        }
        if let Some((expected, found)) = plan.zip(waiting.first()).filter(|(expected, it)| *expected != it.plan) {
            bail!("nothing was approved: the plan that waits is {}, not {expected}", found.plan);
        }
        let can_ask = yes || waiting.is_empty() || io::stdin().is_terminal();
        ensure!(can_ask, "nothing was approved: there is no terminal to ask on. Give --yes");
        let mut chosen = Vec::new();
        for it in &waiting {
            chosen.extend((yes || terminal::confirm(&format!("Approve {}?", it.describe())).await).then_some(it));
        }
        ensure!(waiting.is_empty() || !chosen.is_empty(), "cancelled; nothing was approved");
        let mut items = Vec::new();
        for it in &chosen {
            match it.release(&access).await {
                Err(error) if resource.is_some() => return Err(error.context("nothing was approved")),
                Err(error) => terminal::error(&format!("{} was not approved: {error:#}", render::title(&it.unit.id))),
                Ok(()) => {
                    items.push(render::item(&it.unit.id, &it.unit.status()));
                    if !json {
                        let line = format!("Approved {}. The controller now carries it out.\n", it.describe());
                        terminal::print(&terminal::harmless(&line))?;
                    }
                }
            }
        }
        let code = if items.len() == chosen.len() { ExitCode::SUCCESS } else { ExitCode::FAILURE };
        match (json, items.first().filter(|_| resource.is_some())) {
            (true, Some(only)) => terminal::print_json(only)?,
            (true, None) => terminal::print_list(items)?,
            (false, _) if waiting.is_empty() => terminal::print("No plan waits for an approval.\n")?,
            (false, _) => {}
        }
        Ok(code)
    }
}

/// A child is left to its instance, whose plan lists it.
async fn select(access: &Access, namespace: Option<&str>, selector: &str) -> anyhow::Result<Vec<Waiting>> {
    // An unset variable in a script would otherwise approve everything.
    ensure!(!selector.trim().is_empty(), "the selector is empty");
    let mut visible = access.visible(namespace.map_or(Scope::All, Scope::Namespace), selector).await?;
    note_forbidden(&visible);
    visible.objects.retain(|object| object.id.has_record());
    visible.objects.sort_by(|a, b| (&a.id.namespace, &a.id).cmp(&(&b.id.namespace, &b.id)));
    ensure!(!visible.objects.is_empty(), "no resource or instance has the labels {selector}");
    let mut all = Vec::new();
    for object in &visible.objects {
        let instance = object.metadata.writer.as_ref().filter(|owner| owner.class() == Class::Instance);
        match (Waiting::of(object), instance) {
            (Ok(waiting), None) => all.push(waiting),
            (Ok(_), Some(instance)) if visible.objects.iter().all(|it| it.id != *instance) => {
                terminal::note(&format!("{} is a child: approve {instance}", render::title(&object.id)));
            }
            (Err(error), None) if !object.is_observed() => terminal::note(&error.to_string()),
            _ => {}
        }
    }
    Ok(all)
}
