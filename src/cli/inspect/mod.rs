//! The commands that look at one object, in the state folder or in a cluster.

pub mod history;
pub mod tree;

use clap::Args;

use super::{
    Common, DEFAULT_WORKSPACE,
    local::state,
    remote::{Records, resolve},
};
use crate::{
    manifest::ObjectRef,
    store::{RecordStore, access::Access, folder::Store},
    ui::terminal,
};

#[derive(Args)]
pub struct Target {
    /// KIND.PROVIDER/NAME where two providers have that kind. In the state folder, also a Terraform address
    #[arg(value_name = "KIND/NAME")]
    resource: String,
    /// Its namespace [default in a cluster: the context's]
    #[arg(short, long, value_name = "NS")]
    namespace: Option<String>,
    /// Look in the cluster, even with --state or if the state folder has a record of that name
    #[arg(long, help_heading = "Cluster options")]
    cluster: bool,
    #[command(flatten)]
    records: Records,
}

enum Place {
    Folder(Store),
    Cluster(Box<Access>),
}

impl Target {
    /// What the flags name. Without any, the state folder if it has the record, and else the cluster.
    async fn find(self, common: &Common, reads_records: bool) -> anyhow::Result<(Place, ObjectRef)> {
        let (address, namespace) = (self.records.address(common), self.namespace.as_deref());
        if !self.cluster && address.kubeconfig.is_none() && address.context.is_none() {
            let store = Store::new(&common.state);
            if common.named_state.is_some() || common.workspace != DEFAULT_WORKSPACE {
                let id = state::find(&store, &self.resource, namespace)?;
                return Ok((Place::Folder(store), id));
            }
            if let Some(id) =
                state::search(&store, Vec::new(), &self.resource, namespace)?.filter(|id| store.path(id).exists())
            {
                terminal::note("this is from the state folder. --cluster looks in the cluster");
                return Ok((Place::Folder(store), id));
            }
        }
        let access = if reads_records { Access::find(&address).await.ok() } else { None };
        let access = match access {
            Some(access) => access,
            None => Access::connect(&address).await?,
        };
        let id = resolve(&access, &self.resource, namespace).await?;
        Ok((Place::Cluster(access.into()), id))
    }
}
