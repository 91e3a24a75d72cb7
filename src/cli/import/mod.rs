//! `tfbridge import`.

pub mod draft;
pub mod naming;
pub mod run;
pub mod search;

use std::{path::PathBuf, process::ExitCode};

use clap::{Args, builder::NonEmptyStringValueParser};

use super::{Common, Format};
use crate::cli::setting::Setting;

#[derive(Args)]
pub struct Import {
    /// As aws.S3Bucket or aws_s3_bucket; S3Bucket is enough if the files name one provider
    #[arg(value_name = "KIND")]
    kind: String,
    /// Files or folders with the Provider, the provider config and what that reads
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The object's import ID
    #[arg(long, value_name = "ID", allow_hyphen_values = true, value_parser = NonEmptyStringValueParser::new())]
    id: String,
    /// The manifest's name [default: made from the ID]
    #[arg(long, value_name = "NAME")]
    name: Option<String>,
    /// The manifest's namespace
    #[arg(short, long, value_name = "NS")]
    namespace: Option<String>,
    /// The ProviderConfig or ClusterProviderConfig to read it with
    #[arg(long, value_name = "NAME", default_value = "default")]
    provider_config: String,
}

impl Import {
    pub async fn run(self, common: &Common) -> anyhow::Result<ExitCode> {
        let Self { kind, paths, id, name, namespace, provider_config } = self;
        let (state, json) = (common.state.clone(), common.output == Format::Json);
        let options = run::ImportOptions { kind, paths, id, name, namespace, provider_config, state, json };
        let engine = common.engine(Setting::Local)?;
        let result = run::execute(&options, &engine).await;
        engine.shutdown().await;
        result
    }
}
