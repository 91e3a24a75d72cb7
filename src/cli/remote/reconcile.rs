//! `reconcile`: asks the controller for a check now, and shows what came of it.

use std::{process::ExitCode, sync::Arc, time::Duration};

use anyhow::{Context, ensure};
use clap::Args;
use tokio::time::Instant;

use super::{Kube, absence, resolve};
use crate::{
    cli::{Common, Format},
    graph::{health::Health, overview::Overview},
    manifest::{Class, Manifest, ObjectRef},
    store::access::Access,
    system::{Clock, SystemClock},
    ui::{findings, render, terminal},
};

const POLL: Duration = Duration::from_millis(250);

#[derive(Args)]
pub struct Reconcile {
    /// The resource or instance; KIND.PROVIDER/NAME where two providers have that kind
    #[arg(value_name = "KIND/NAME")]
    resource: String,
    /// Its namespace [default: the context's]
    #[arg(short, long, value_name = "NS")]
    namespace: Option<String>,
    /// How long to wait for the check, and for any change that it starts. With 0s it only asks
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = humantime::parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    kube: Kube,
}

impl Reconcile {
    pub async fn run(self, common: &Common) -> anyhow::Result<ExitCode> {
        let access = Access::connect(&self.kube.into()).await?;
        let id = resolve(&access, &self.resource, self.namespace.as_deref()).await?;
        ensure!(id.has_record(), "only a resource or an instance is checked on request");
        let before = access.object(&id).await?.with_context(|| absence(&id))?;
        ensure!(access.ask_for_check(&id, &SystemClock.now().to_string()).await?, absence(&id));
        let after = if self.timeout.is_zero() { None } else { Some(checked(&access, &id, self.timeout).await?) };
        let text = match &after {
            None => terminal::harmless(&format!("Asked for a check of {}.\n", render::title(&id))),
            Some(object) => {
                let overview = Overview::of(std::slice::from_ref(object), |_| true, SystemClock.now());
                let (health, state) = (overview.health(&id), findings::state(&overview, &id));
                let more = if health == Health::Healthy { "" } else { " `tfbridge status` has the details." };
                terminal::harmless(&format!("Checked {}: {state}.{more}\n", render::title(&id)))
            }
        };
        match common.output {
            Format::Json => terminal::print_json(&render::item(&id, after.unwrap_or(before).status()))?,
            _ => terminal::print(&text)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// An instance that waits, and names nothing that it waits for, waits for its children.
fn is_busy(object: &Manifest) -> bool {
    match Health::of(object, SystemClock.now()) {
        Health::Waiting => object.id.class() == Class::Instance && object.status().waiting_for.is_empty(),
        health => health == Health::Progressing,
    }
}

/// The object once it is checked and at rest, or as it is at the timeout if it is checked by then.
async fn checked(access: &Access, id: &ObjectRef, timeout: Duration) -> anyhow::Result<Arc<Manifest>> {
    let began = Instant::now();
    loop {
        let object = access.object(id).await?.with_context(|| absence(id))?;
        let is_late = began.elapsed() >= timeout;
        // A later request may have taken the place of this one, and its check serves both.
        if !object.awaits_check() && (is_late || !is_busy(&object)) {
            return Ok(object);
        }
        ensure!(
            !is_late,
            "no controller has checked {id} within {}. The request stands",
            humantime::format_duration(timeout)
        );
        tokio::time::sleep(POLL).await;
    }
}
