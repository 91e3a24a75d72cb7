//! `tfbridge import`. It only reads and plans, and keeps no record.

mod bulk;
mod context;
mod draft;
mod filter;
mod ids;
mod known;
mod links;
mod naming;
mod search;
mod single;
mod subject;
mod titles;

use std::{path::PathBuf, process::ExitCode};

use clap::{ArgGroup, Args, builder::NonEmptyStringValueParser};

use self::{context::Context, filter::Filter};
use super::{Common, remote::Records, setting::Setting};
use crate::{engine::Engine, runner::preview::Source, ui::errors::report_errors};

#[derive(Args)]
pub struct Import {
    #[command(flatten)]
    options: Options,
    /// Also skip and read a cluster's resources, and take from it what the files leave out. Writes nothing there
    #[arg(long, help_heading = "Cluster options")]
    cluster: bool,
    #[command(flatten)]
    records: Records,
}

#[derive(Args)]
#[command(group(ArgGroup::new("objects").required(true).args(["id", "ids", "all"])))]
struct Options {
    /// As aws.S3Bucket or aws_s3_bucket; S3Bucket is enough if the files name one provider
    #[arg(value_name = "KIND")]
    kind: String,
    /// Files or folders with the Provider, the provider config and what that reads, and the manifests written so far
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The import ID of one object
    #[arg(long, value_name = "ID", allow_hyphen_values = true, value_parser = NonEmptyStringValueParser::new())]
    id: Option<String>,
    /// The objects with the import IDs in this file, one on each line, that nothing manages; - is standard input
    #[arg(long, value_name = "FILE")]
    ids: Option<PathBuf>,
    /// Every object that the provider lists and nothing manages
    #[arg(long)]
    all: bool,
    /// An argument of the provider's list, or a field of the object such as tags.team, where * is any text. Repeatable
    #[arg(long = "filter", value_name = "FIELD=VALUE", conflicts_with = "id")]
    filters: Vec<Filter>,
    /// The manifest's name, with --id [default: made from the ID]
    #[arg(long, value_name = "NAME", conflicts_with_all = ["ids", "all"])]
    name: Option<String>,
    /// The manifests' namespace
    #[arg(short, long, value_name = "NS")]
    namespace: Option<String>,
    /// The ProviderConfig or ClusterProviderConfig to read with
    #[arg(long, value_name = "NAME", default_value = "default")]
    provider_config: String,
}

impl Import {
    pub async fn run(self, common: &Common) -> anyhow::Result<ExitCode> {
        let address = self.records.address_if(self.cluster, common)?;
        let cluster = address.map(|address| Source { address, namespace: self.options.namespace.clone() });
        let engine = common.engine(if self.cluster { Setting::Preview } else { Setting::Local })?;
        let result = self.options.run(common, &engine, cluster).await;
        engine.shutdown().await;
        result
    }
}

impl Options {
    async fn run(&self, common: &Common, engine: &Engine, cluster: Option<Source>) -> anyhow::Result<ExitCode> {
        let ids = match self.ids.as_deref().map(ids::read).transpose() {
            Ok(ids) => ids,
            Err(error) => return Ok(report_errors(&[error])),
        };
        let context = match Context::read(self, common, engine, cluster).await? {
            Ok(context) => context,
            Err(errors) => return Ok(report_errors(&errors)),
        };
        match &self.id {
            Some(id) => single::run(&context, id).await,
            None => bulk::run(&context, ids).await,
        }
    }
}
