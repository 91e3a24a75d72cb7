//! The commands that reach a cluster from outside.

pub mod approve;
pub mod reconcile;
pub mod records;
pub mod status;
pub mod transfer;

use std::{path::PathBuf, process::ExitCode};

use clap::Args;

use self::transfer::Direction;
use super::{Common, Format, local::state::Wanted};
use crate::{
    manifest::ObjectRef,
    runner::preview::Source,
    store::access::{Access, Address, visible::Visible},
    ui::terminal,
};

#[derive(Args)]
#[command(next_help_heading = "Cluster options")]
pub struct Kube {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the pod's account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context [default: the current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

#[derive(Args)]
pub struct Records {
    #[command(flatten)]
    kube: Kube,
    /// Where the controller keeps its records [default: tfbridge]
    #[arg(long, value_name = "NS", env = "TFBRIDGE_STATE_NAMESPACE", help_heading = "Cluster options")]
    state_namespace: Option<String>,
}

impl From<Kube> for Address {
    fn from(Kube { kubeconfig, context }: Kube) -> Self {
        Self { kubeconfig, context, ..Self::default() }
    }
}

impl Records {
    pub fn address(self, common: &Common) -> Address {
        Address { state_namespace: self.state_namespace, keys: common.state.keys.clone(), ..self.kube.into() }
    }

    /// `None` without `--cluster`.
    pub fn address_if(self, cluster: bool, common: &Common) -> anyhow::Result<Option<Address>> {
        let names_cluster = self.kube.kubeconfig.is_some() || self.kube.context.is_some();
        anyhow::ensure!(cluster || !names_cluster, "--kubeconfig and --context need --cluster");
        Ok(cluster.then(|| self.address(common)))
    }
}

/// Whose records a command is about.
#[derive(Args)]
pub struct Place {
    /// The records of a cluster, and not those in the state folder
    #[arg(long, help_heading = "Cluster options")]
    cluster: bool,
    #[command(flatten)]
    records: Records,
}

impl Place {
    /// `None` for the state folder.
    pub fn address(self, common: &Common) -> anyhow::Result<Option<Address>> {
        self.records.address_if(self.cluster, common)
    }
}

#[derive(Args)]
pub struct Preview {
    /// Plan against a cluster's records, and take from it what the files leave out. Writes nothing there
    #[arg(long, conflicts_with = "prune", help_heading = "Cluster options")]
    cluster: bool,
    /// The namespace of manifests that name none [default: the context's]
    #[arg(short, long, value_name = "NS", requires = "cluster", help_heading = "Cluster options")]
    namespace: Option<String>,
    #[command(flatten)]
    records: Records,
}

impl Preview {
    pub fn source(self, common: &Common) -> anyhow::Result<Option<Source>> {
        let address = self.records.address_if(self.cluster, common)?;
        Ok(address.map(|address| Source { address, namespace: self.namespace }))
    }
}

#[derive(Args)]
pub struct Transfer {
    /// One resource, or an instance with its children; KIND.PROVIDER/NAME where two providers have that kind [default: all]
    #[arg(value_name = "KIND/NAME")]
    resource: Option<String>,
    /// Only the resources of this namespace
    #[arg(short, long, value_name = "NS")]
    namespace: Option<String>,
    /// Replace a different record on the other side, and keep that in the local backups
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    records: Records,
}

impl Transfer {
    pub async fn run(self, direction: Direction, common: &Common) -> anyhow::Result<ExitCode> {
        let Self { resource, namespace, overwrite, records } = self;
        let (address, state, json) = (records.address(common), common.state.clone(), common.output == Format::Json);
        transfer::transfer(transfer::Transfer { direction, address, state, resource, namespace, overwrite, json }).await
    }
}

/// Which namespaces a command is about.
#[derive(Args)]
pub struct Namespaces {
    /// The namespace [default: the context's]
    #[arg(short, long, value_name = "NS")]
    namespace: Option<String>,
    /// All namespaces
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
}

impl Namespaces {
    /// `None` for all.
    fn one<'a>(&'a self, access: &'a Access) -> Option<&'a str> {
        (!self.all_namespaces).then(|| self.namespace.as_deref().unwrap_or(&access.default_namespace))
    }
}

/// The name that a person means by `KIND/NAME`.
pub async fn resolve(access: &Access, wanted: &str, namespace: Option<&str>) -> anyhow::Result<ObjectRef> {
    let Wanted { kind, provider, name } = Wanted::parse(wanted)?;
    access.resolve(kind, provider, namespace.unwrap_or(&access.default_namespace), name).await
}

pub fn absence(id: &ObjectRef) -> String {
    let place = if id.namespace.is_empty() { String::new() } else { format!(" in the namespace {}", id.namespace) };
    format!("there is no {id}{place}")
}

pub fn note_forbidden(visible: &Visible) {
    let Some(first) = visible.forbidden.first() else { return };
    let more = match visible.forbidden.len() - 1 {
        0 => String::new(),
        more => format!(" and {more} more kinds"),
    };
    terminal::note(&format!("this leaves out {}.{}{more}, which you may not list", first.plural, first.group));
}
