//! `tfbridge convert`.

pub mod export;
pub mod heading;
pub mod outputs;
pub mod records;
pub mod run;

use std::{path::PathBuf, process::ExitCode};

use clap::Args;

use self::run::Conversion;
use super::{Common, Format};
use crate::cli::{setting::Setting, variables::TerraformFlags};

#[derive(Args)]
pub struct Convert {
    /// Terraform files, or a folder of them
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    terraform: TerraformFlags,
    /// Also write a local record for everything in this state file; - is standard input
    #[arg(long, value_name = "FILE")]
    from_state: Option<PathBuf>,
    /// Write the Secrets to this new file [default: keep them in the state folder]
    #[arg(long, value_name = "FILE")]
    secrets: Option<PathBuf>,
}

impl Convert {
    pub async fn run(self, common: &Common) -> anyhow::Result<ExitCode> {
        let Self { paths, terraform, from_state, secrets } = self;
        let (state, json) = (common.state.clone(), common.output == Format::Json);
        run::convert(
            Conversion { root: terraform.root(paths, common)?, state, from_state, secrets, json },
            common.engine(Setting::Local)?,
        )
        .await
    }
}
