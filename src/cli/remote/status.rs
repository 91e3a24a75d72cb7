//! `status`: what is not well in a cluster.

use std::process::ExitCode;

use clap::Args;
use serde_json::{Value as Json, json};

use super::{Kube, Namespaces, note_forbidden};
use crate::{
    cli::{Common, Format},
    graph::health::Health,
    store::access::{Access, visible::Scope},
    system::{Clock, SystemClock},
    ui::{
        findings::{self, Finding},
        terminal,
    },
};

#[derive(Args)]
pub struct Status {
    #[command(flatten)]
    namespaces: Namespaces,
    #[command(flatten)]
    kube: Kube,
}

impl Status {
    pub async fn run(self, common: &Common) -> anyhow::Result<ExitCode> {
        let access = Access::connect(&self.kube.into()).await?;
        let namespace = self.namespaces.one(&access);
        let mut visible = access.visible(namespace.map_or(Scope::All, Scope::Namespace), "").await?;
        if let Some(namespace) = namespace {
            access.look_beyond(namespace, &mut visible).await?;
        }
        let overview = &visible.overview(SystemClock.now());
        let own = visible.objects.iter().filter(|object| namespace.is_none_or(|name| name == object.id.namespace));
        let mut all = Vec::from_iter(own.map(|object| Finding { overview, object }));
        all.sort_by_cached_key(|it| (!it.needs_person(), it.health(), &it.object.id.namespace, &it.object.id));
        let shown = all.iter().filter(|finding| finding.health() != Health::Healthy);
        note_forbidden(&visible);
        if common.output == Format::Json {
            let mut list = terminal::list(shown.map(Finding::item).collect());
            list["counts"] = json!(findings::counts(&all));
            list["forbidden"] =
                Json::from_iter(visible.forbidden.iter().map(|it| format!("{}.{}", it.plural, it.group)));
            terminal::print_json(&list)?;
        } else if all.is_empty() {
            let place = namespace.map(|name| format!(" in the namespace {name}")).unwrap_or_default();
            terminal::print(&format!("No objects{place}.\n"))?;
        } else {
            terminal::print(&format!("{}{}\n", String::from_iter(shown.map(Finding::text)), findings::summary(&all)))?;
        }
        Ok(if all.iter().any(Finding::needs_person) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}
