//! `state mv`: gives a local record to another resource or address. It needs no provider.

use std::{process::ExitCode, sync::Arc};

use anyhow::{Context, bail, ensure};
use clap::Args;
use serde_json::json;

use super::state::{self, Wanted};
use crate::{
    engine::{Movable, RecordSummary},
    manifest::{
        Class, ObjectRef,
        stack::{Object, Stack},
    },
    runner::{Goal, expand::overlay::Overlay, moves},
    source::{Lines, Origin},
    statefile::address::Address,
    store::{RecordStore, folder::Store},
    ui::{
        render,
        terminal::{self, harmless},
    },
};

#[derive(Args)]
pub struct Move {
    /// The resource, the instance or the Terraform address that has the record
    #[arg(value_name = "KIND/NAME")]
    from: String,
    /// The new name or address, of the same kind
    #[arg(value_name = "[KIND/]NAME")]
    to: String,
    /// Its namespace, where several have that name
    #[arg(short, long)]
    namespace: Option<String>,
    /// The new namespace [default: the same]
    #[arg(long, value_name = "NAMESPACE")]
    to_namespace: Option<String>,
}

impl Move {
    pub async fn run(self, store: Store, json: bool) -> anyhow::Result<ExitCode> {
        let _lock = store.lock()?;
        let id = state::find(&store, &self.from, self.namespace.as_deref())?;
        let record = store.read(&id)?.with_context(|| format!("the record of {id} is not here"))?;
        let overlay = Overlay::over(Arc::new(store.clone()), false);
        let [from, to] = match self.from.parse::<Address>() {
            Ok(from) => self.readdress(&overlay, &id, &from, &record)?,
            Err(_) => self.rename(&overlay, &id).await?,
        };
        let backup = store.back_up(&id, &record).context("cannot keep a backup")?.display().to_string();
        overlay.commit().context("cannot write the records; the next apply finishes the move or takes it back")?;
        match json {
            true => terminal::print_json(&json!({"from": from, "to": to, "backup": backup}))?,
            false => terminal::print(&harmless(&format!("Moved {from} to {to}. The earlier record is {backup}\n")))?,
        }
        Ok(ExitCode::SUCCESS)
    }

    /// Terraform files find a record by its address, so it keeps its name.
    fn readdress(
        &self,
        overlay: &Overlay,
        id: &ObjectRef,
        from: &Address,
        record: &[u8],
    ) -> anyhow::Result<[String; 2]> {
        let to: Address = self.to.parse().ok().with_context(|| format!("{:?} is not an address", self.to))?;
        ensure!(to.type_name == from.type_name, "another type takes a provider: use a moved block");
        ensure!(self.to_namespace.is_none(), "--to-namespace: an address has no namespace");
        for other in overlay.list()? {
            let Ok(Some(stored)) = overlay.read(&other) else { continue };
            let is_parent = Movable::open(&stored).is_ok_and(|it| it.children().any(|child| child == id));
            ensure!(!is_parent, "{from} is a child of {other}: use a moved block in its module");
            let address = RecordSummary::of(&stored).ok().and_then(|summary| summary.address);
            ensure!(address.as_ref() != Some(&to), "{to} has a record of its own");
        }
        let moved = Movable::open(record).map_err(anyhow::Error::msg)?.readdressed(&to);
        overlay.stage(id.clone(), Some(moved.encode()));
        Ok([from.to_string(), to.to_string()])
    }

    async fn rename(&self, overlay: &Overlay, id: &ObjectRef) -> anyhow::Result<[String; 2]> {
        let (kind, name) = Wanted::parse(&self.to).map_or((&*id.kind, &*self.to), |it| (it.kind, it.name));
        let is_same = kind.eq_ignore_ascii_case(&id.kind);
        ensure!(is_same || id.class() == Class::Instance, "another kind takes a provider: use spec.movedFrom");
        let namespace = self.to_namespace.as_ref().unwrap_or(&id.namespace);
        let heir = ObjectRef::new(&id.group, if is_same { &id.kind } else { kind }, namespace, name);
        ensure!(heir != *id, "{id} has that name already");
        ensure!(heir.has_valid_names(), "no object can be named {}", render::title(&heir));
        let manifest = json!({
            "apiVersion": heir.api_version(),
            "kind": heir.kind,
            "metadata": {"name": heir.name, "namespace": heir.namespace},
            "spec": {"movedFrom": {"kind": id.kind, "name": id.name, "namespace": id.namespace}},
        });
        let origin = Arc::new(Origin { file: "state mv".into(), lines: Lines::default() });
        let mut stack = Stack::default();
        stack
            .objects
            .insert(heir.clone(), Object { id: heir.clone(), manifest: manifest.into(), origin, compiled: None });
        ensure!(
            overlay.read(&heir)?.is_none_or(|it| Movable::open(&it).is_ok_and(|it| !it.is_owner())),
            "{heir} has a record of its own"
        );
        match moves::stage(overlay, &stack, None, (Goal::Converge, Goal::LeaveAlone)).await?.remove(&heir) {
            Some(Ok(_)) => Ok([id, &heir].map(render::title)),
            Some(Err(stop)) => bail!("{}", stop.message),
            None => bail!("{id} cannot be moved to {heir}"),
        }
    }
}
